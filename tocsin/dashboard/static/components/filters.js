// Form controls bound to URL parameters. A filter is `{ name, element, getValue, setValue }`.

import { createSelect, h, isolateBidi, renderField, setChildren, setOptions } from "../dom.js";
import { buildHref, getCurrentRoute, pushUrlParameters } from "../router.js";
import { getZoneAbbreviation, inputValueToIso, isoToInputValue, parseTimestamp } from "../time.js";
import { listTopicOptions } from "./topics.js";

// The parameters that a map or a link sets have a removable chip instead of a form control.
const CHIP_RENDERERS = {
  bbox: () => "An area of the map",
  event: (id) => ["Event ", isolateBidi(id)],
};

/** Creates a search field for the URL parameter `name`, with `label` and `placeholder`. */
export function createTextFilter(name, label, placeholder) {
  const input = h("input", { type: "search", name, placeholder, dir: "auto", autocomplete: "off" });
  return {
    name,
    element: renderField(label, input),
    getValue: () => input.value.trim(),
    setValue: (value = "") => (input.value = value),
  };
}

/** Creates a <select> for the URL parameter `name`, with `label` and [value, label] `options`. */
export function createSelectFilter(name, label, options) {
  const select = createSelect({ name, onchange: () => select.form.requestSubmit() }, options);
  return {
    name,
    element: renderField(label, select),
    getValue: () => select.value,
    setValue: (value) => setOptions(select, options, value),
    setOptions(newOptions) {
      options = newOptions;
      setOptions(select, options, select.value);
    },
  };
}

/** Creates the filter for the URL parameter `topic`. */
export function createTopicFilter() {
  return createSelectFilter("topic", "Topic", [["", "All topics"], ...listTopicOptions()]);
}

/** Creates the filters for the URL parameters `since` and `until`. */
export function createTimeRangeFilters() {
  return [createTimestampFilter("since", "From"), createTimestampFilter("until", "To")];
}

function createTimestampFilter(name, label) {
  const input = h("input", { type: "datetime-local", name, max: "9999-12-31T23:59" });
  const caption = h("span");
  let urlValue;
  return {
    name,
    element: h("label.field.timestamp", caption, input),
    getValue() {
      // A local time is ambiguous when DST ends, so an unedited field keeps the URL's value.
      const isUnedited = input.value && input.value === isoToInputValue(urlValue);
      return isUnedited ? urlValue : inputValueToIso(input.value);
    },
    setValue(value) {
      urlValue = value;
      input.value = isoToInputValue(value);
      setChildren(caption, `${label} (${getZoneAbbreviation(parseTimestamp(value) || undefined)})`);
    },
  };
}

/**
 * Creates a form that writes the values of `filters`, and `extraChanges`, to the URL on submit.
 * Its `update(parameters)` shows the URL parameters in the controls.
 */
export function createFilterBar(filters, extraChanges = {}) {
  const onsubmit = (event) => {
    event.preventDefault();
    const values = Object.fromEntries(filters.map(({ name, getValue }) => [name, getValue()]));
    pushUrlParameters({ ...values, ...extraChanges });
  };
  const clearLink = h("a.button.quiet", { href: buildHref(getCurrentRoute().path) }, "Clear");
  const fields = filters.map(({ element }) => element);
  const buttons = h("div.row", h("button.primary", "Apply"), clearLink);
  const form = h("form.filters", { onsubmit }, fields, buttons);
  const summary = h("summary");
  // On a phone the fields would fill the screen, so they start collapsed.
  const details = h("details", { open: matchMedia("(min-width: 761px)").matches }, summary, form);
  const chips = h("div.row.chips");
  const filterBar = h("search.filter-bar", details, chips);
  filterBar.update = (parameters) => {
    for (const { name, setValue } of filters) setValue(parameters[name]);
    const activeCount = filters.filter(({ name }) => parameters[name]).length;
    setChildren(summary, "Filters", activeCount > 0 && h("span.count", activeCount));
    clearLink.hidden = Object.keys(parameters).length === 0;
    const chipNames = Object.keys(CHIP_RENDERERS).filter((name) => parameters[name]);
    chips.replaceChildren(...chipNames.map((name) => renderFilterChip(name, parameters[name])));
  };
  return filterBar;
}

function renderFilterChip(name, value) {
  const onclick = () => pushUrlParameters({ [name]: null });
  const removeIcon = h("span", { "aria-label": "remove" }, "✕");
  return h("button.chip", { onclick }, CHIP_RENDERERS[name](value), removeIcon);
}
