// The browser tab's title: the number of unseen alerts, then the name of the view.

const titleFields = { name: "", unseenCount: 0 };

/** Applies `changes`, which has `name`, `unseenCount` or both, to the title. */
export function updateDocumentTitle(changes) {
  const { name, unseenCount } = Object.assign(titleFields, changes);
  document.title = `${unseenCount ? `(${unseenCount}) ` : ""}${name} · tocsin`;
}
