// The form that corrects a post's label.

import { postJson } from "../api.js";
import { createSelect, h, renderField } from "../dom.js";
import { HEAD_NAMES } from "../format.js";
import { getAuthorField } from "../session.js";
import { createSaveStatus, saveWithStatus } from "./save-status.js";
import { listTopicOptions } from "./topics.js";

const UNRELATED = "-"; // not a valid topic name

/** Stores `label` for `post` and returns the API's response. An empty `label` withdraws it. */
export function saveLabel(post, label) {
  const { post_key, created_at } = post;
  return postJson("labels", { post_key, created_at, ...label, ...getAuthorField() });
}

/** Creates the form for `post`. Calls `onClose` with the saved post, or with nothing on cancel. */
export function createLabelForm(post, onClose) {
  const isPositive = (head) => post.label?.[head] ?? post[head] >= 0.5;
  const options = [...listTopicOptions(), [UNRELATED, "Not about a hazard"]];
  const initialTopic = (isPositive("related") && (post.label?.topic ?? post.topic)) || UNRELATED;
  const topicSelect = createSelect({ onchange: updateCheckboxVisibility }, options, initialTopic);
  const checkboxes = ["firsthand", "informative"].map((name) =>
    h("input", { type: "checkbox", name, checked: isPositive(name) }),
  );
  const checkboxFields = checkboxes.map((input) => h("label.check", input, HEAD_NAMES[input.name]));
  const saveStatus = createSaveStatus();
  const submitLabel = (label) =>
    saveWithStatus(saveStatus, async () => onClose((await saveLabel(post, label)).post));
  // The form stays open during a save, so that it can show a failure.
  const cancelForm = () => saveStatus.ariaBusy || onClose();

  function updateCheckboxVisibility() {
    for (const field of checkboxFields) field.hidden = topicSelect.value === UNRELATED;
  }

  function onsubmit(event) {
    event.preventDefault();
    if (topicSelect.value === UNRELATED) return submitLabel({ related: false });
    const flags = Object.fromEntries(checkboxes.map(({ name, checked }) => [name, checked]));
    return submitLabel({ related: true, topic: topicSelect.value, ...flags });
  }

  updateCheckboxVisibility();
  return h(
    "form.label-form",
    { onsubmit, onkeydown: ({ key }) => key === "Escape" && cancelForm(), "aria-label": "Label" },
    h("div.row", renderField("This post is about", topicSelect), checkboxFields),
    h(
      "div.row",
      h("button.primary", "Save label"),
      h("button", { type: "button", onclick: cancelForm }, "Cancel"),
      post.label?.source === "analyst" &&
        h("button.quiet", { type: "button", onclick: () => submitLabel({}) }, "Withdraw my label"),
    ),
    saveStatus,
  );
}
