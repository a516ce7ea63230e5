// An analyst's actions on an event: the verdict buttons and the notes panel.

import { postJson } from "../api.js";
import { renderPanel } from "../components/panel.js";
import { renderPostText } from "../components/posts.js";
import { createSaveStatus, saveWithStatus } from "../components/save-status.js";
import { h, isolateBidi, renderField, setChildren } from "../dom.js";
import { getAuthorField, getPreference, serverConfig, setPreference } from "../session.js";
import { renderTime } from "../time.js";

const VERDICT_TEXTS = {
  confirmed: { label: "Confirm", question: "Confirm this event?" },
  dismissed: { label: "Dismiss", question: "Dismiss this as a false alert?" },
};

// Unsent notes by event path. They survive a remount, as on navigation, sign-in or a theme change.
const noteDrafts = new Map();

/**
 * Creates the verdict buttons of the event at `eventPath`. A saved verdict calls `onChange` with
 * the updated event. The element's `update(event)` disables the button of the current verdict.
 */
export function createVerdictButtons(eventPath, onChange) {
  const saveStatus = createSaveStatus();
  const buttons = Object.entries(VERDICT_TEXTS).map(([verdict, { label }]) =>
    h("button", { value: verdict, onclick: () => openConfirmDialog(verdict) }, label),
  );
  // The Enter key that opened the dialog may still be repeating.
  const onkeydown = (event) => event.repeat && event.preventDefault();
  const dialog = h("dialog", { "aria-label": "Verdict", onkeydown });

  // A verdict is delivered to the receivers, so an accidental click must not submit one.
  function openConfirmDialog(verdict) {
    const { label, question } = VERDICT_TEXTS[verdict];
    const dialogButtons = h(
      "div.row",
      h("button.primary", { onclick: () => submitVerdict(verdict) }, `${label} the event`),
      h("button", { onclick: () => dialog.close() }, "Cancel"),
    );
    const hint =
      "The receivers that were alerted will be told. You can give the other verdict later.";
    saveStatus.replaceChildren();
    setChildren(dialog, h("h2", question), h("p", hint), dialogButtons, saveStatus);
    dialog.showModal();
  }

  async function submitVerdict(verdict) {
    const isSaved = await saveWithStatus(saveStatus, async () => {
      const { event } = await postJson(`${eventPath}/review`, { verdict });
      onChange(event);
    });
    if (isSaved) {
      dialog.close();
      buttons.find((button) => !button.disabled).focus();
    } else if (dialog.isConnected && !dialog.open) dialog.showModal(); // to show the error
  }

  const element = h("div.actions", buttons, dialog);
  element.update = ({ review }) => {
    for (const button of buttons) button.disabled = button.value === review;
    buttons[0].classList.toggle("primary", review === "unreviewed");
  };
  return element;
}

/** Creates the notes panel of the event at `eventPath`. Its `addNotes(notes)` appends new ones. */
export function createNotesPanel(eventPath) {
  const list = h("ul.lines.notes");
  const saveStatus = createSaveStatus();
  const renderedIds = new Set();
  const oninput = () => noteDrafts.set(eventPath, textarea.value);
  const draft = noteDrafts.get(eventPath);
  const textarea = h("textarea", { rows: 2, required: true, dir: "auto", oninput }, draft);
  const nameAttributes = { autocomplete: "name", maxlength: 60, dir: "auto" };
  const nameInput = h("input", { value: getPreference("name"), ...nameAttributes });

  function addNotes(notes) {
    for (const note of notes.filter(({ id }) => !renderedIds.has(id))) {
      renderedIds.add(note.id);
      const author = note.author && h("span.author", isolateBidi(note.author));
      const byline = h("p.byline", author, renderTime(note.recorded_at));
      list.append(h("li", byline, renderPostText(note.text)));
    }
  }

  function onsubmit(event) {
    event.preventDefault();
    if (!serverConfig.user) setPreference("name", nameInput.value.trim());
    saveWithStatus(saveStatus, async () => {
      const text = textarea.value;
      const { note } = await postJson(`${eventPath}/notes`, { text, ...getAuthorField() });
      addNotes([note]);
      if (textarea.value === text) textarea.value = "";
      if (noteDrafts.get(eventPath) === text) noteDrafts.delete(eventPath);
      return "Saved.";
    });
  }

  const noteField = renderField("A note for colleagues", textarea);
  const nameField = !serverConfig.user && renderField("Your name", nameInput);
  const submitRow = h("div.row", nameField, h("button", "Add note"));
  const form = h("form.note-form", { onsubmit }, noteField, submitRow, saveStatus);
  return Object.assign(renderPanel("Notes", list, form), { addNotes });
}
