// DOM construction. A string child always becomes a text node, so no post is parsed as HTML.

const SVG_NAMESPACE = "http://www.w3.org/2000/svg";

/**
 * Hyperscript: creates an HTML element from `selector`, as in `h("a.button", { href }, "Open")`.
 * `content` is an optional attribute object, whose `on…` keys are listeners, and then the children.
 */
export function h(selector, ...content) {
  const [tagName, ...classNames] = selector.split(".");
  return initializeElement(document.createElement(tagName), classNames, content);
}

/** Creates an SVG element. `selector` and `content` are as for `h`. */
export function createSvgElement(selector, ...content) {
  const [tagName, ...classNames] = selector.split(".");
  return initializeElement(document.createElementNS(SVG_NAMESPACE, tagName), classNames, content);
}

/** Replaces the children of `element` with the flattened `children`, omitting falsy ones but 0. */
export function setChildren(element, ...children) {
  element.replaceChildren(...children.flat(Infinity).filter((child) => child || child === 0));
  return element;
}

/** Wraps untrusted `text` in <bdi>, so that its direction cannot reorder the surrounding text. */
export function isolateBidi(text) {
  return h("bdi", text);
}

/** Renders `children` as a link to `url`, or as plain text unless `url` is HTTP or HTTPS. */
export function renderExternalLink(url, ...children) {
  if (!/^https?:\/\//i.test(url ?? "")) return h("span", children);
  return h("a", { href: url, target: "_blank", rel: "noopener noreferrer" }, children);
}

/** Renders the form `control` under its `label`. */
export function renderField(label, control) {
  return h("label.field", h("span", label), control);
}

/** Creates a <select> with `attributes`. `options` and `value` are as for `setOptions`. */
export function createSelect(attributes, options, value) {
  return setOptions(h("select", attributes), options, value);
}

/** Sets the [value, label] `options` of `select` and selects `value`, adding it if it is absent. */
export function setOptions(select, options, value) {
  const selectedValue = value ?? options[0][0];
  const renderOption = ([optionValue, label]) => h("option", { value: optionValue }, label);
  const isListed = options.some(([optionValue]) => optionValue === selectedValue);
  const extraOption = !isListed && renderOption([selectedValue, selectedValue]);
  setChildren(select, options.map(renderOption), extraOption);
  select.value = selectedValue;
  return select;
}

/** Renders `rows`. `columns` are [heading, getCell] pairs; a heading ending in # is numeric. */
export function renderTable(columns, rows) {
  const renderCell = (tagName, heading, content) =>
    h(heading.endsWith("#") ? `${tagName}.number` : tagName, content);
  const headerCells = columns.map(([heading]) =>
    renderCell("th", heading, heading.replace("#", "")),
  );
  const bodyRows = rows.map((row) => {
    const cells = columns.map(([heading, getCell]) => renderCell("td", heading, getCell(row)));
    return h("tr", cells);
  });
  return h("div.scrollable", h("table", h("thead", h("tr", headerCells)), h("tbody", bodyRows)));
}

/** Returns the color that the CSS custom property `name` has in the current theme. */
export function getCssColor(name) {
  return getComputedStyle(document.documentElement).getPropertyValue(name).trim();
}

/** Escapes `text` for a library that parses its strings as HTML. */
export function escapeHtml(text) {
  return h("span", text).innerHTML;
}

function initializeElement(element, classNames, content) {
  if (classNames.length) element.classList.add(...classNames);
  const attributes = content[0]?.constructor === Object ? content.shift() : {};
  for (const [name, value] of Object.entries(attributes)) {
    if (value == null || value === false) continue;
    if (name.startsWith("on")) element.addEventListener(name.slice(2), value);
    // The CSP forbids the style attribute, but allows style.setProperty.
    else if (name === "style")
      for (const declaration of Object.entries(value)) element.style.setProperty(...declaration);
    else element.setAttribute(name, value === true ? "" : value);
  }
  return setChildren(element, content);
}
