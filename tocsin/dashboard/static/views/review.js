// The Review view: the classifier's most uncertain posts, labelled one at a time by keyboard.

import { getJson } from "../api.js";
import { renderPartialSearchNotice } from "../components/explore-shared.js";
import {
  createFilterBar,
  createSelectFilter,
  createTimeRangeFilters,
} from "../components/filters.js";
import { saveLabel } from "../components/label-form.js";
import { createAsyncContent, renderEmptyState, renderPanel } from "../components/panel.js";
import { formatLabel, renderByline, renderPostText } from "../components/posts.js";
import { createSaveStatus, saveWithStatus } from "../components/save-status.js";
import { listTopicOptions, renderTopicIcon } from "../components/topics.js";
import { h, isolateBidi, setChildren } from "../dom.js";
import { formatCount, formatPercent } from "../format.js";
import { buildHref } from "../router.js";

const BATCH_SIZE = 20;
const MAX_API_LIMIT = 500;
const QUESTIONS = {
  related: "Is this about a real hazard?",
  firsthand: "Is the author experiencing it now?",
  informative: "Does it tell a responder something?",
};
const HEAD_OPTIONS = [
  ["", "Related?"],
  ["firsthand", "First-hand?"],
  ["informative", "Informative?"],
];

/** Renders the view in `main` until `signal` aborts. Returns a function to set new `parameters`. */
export function mountReviewView(main, { parameters, signal }) {
  let queue = [];
  let choices = [];
  const skippedKeys = new Set();
  const headFilter = createSelectFilter("head", "Question", HEAD_OPTIONS);
  const filterBar = createFilterBar([headFilter, ...createTimeRangeFilters()]);
  const question = h("div", { "aria-live": "polite" });
  const saveStatus = createSaveStatus();
  const historyList = h("ul.lines");
  const labelCount = h("p.lead");
  const content = createAsyncContent(signal, fetchQueue, renderQueue);
  const panelAttributes = { tabindex: 0, onkeydown, "aria-label": "The post to label" };
  const labelPanel = h("section.panel.desk", panelAttributes, content, saveStatus);

  async function fetchQueue(requestSignal) {
    const limit = Math.min(BATCH_SIZE + skippedKeys.size, MAX_API_LIMIT);
    const response = await getJson("unsure", { ...parameters, limit }, requestSignal);
    queue = response.posts.filter((post) => !skippedKeys.has(post.post_key));
    // A retry must not replace the post that the user is about to label.
    return { ...response, retry: response.retry && !queue.length };
  }

  function renderQueue(response) {
    if (queue.length) {
      showNextPost();
      return question;
    }
    const hint = "Every stored post of this period has a label or was skipped.";
    return (
      renderPartialSearchNotice(response) ?? renderEmptyState("Nothing is left to review", hint)
    );
  }

  function showNextPost() {
    const [post] = queue;
    const head = parameters.head ?? "related";
    const hadFocus = labelPanel.contains(document.activeElement);
    choices = listLabelChoices(head).map((choice) => ({
      ...choice,
      onclick: () => saveWithStatus(saveStatus, () => labelPost(post, choice.label)),
    }));
    choices.push({ key: "s", text: "Skip", onclick: () => skipPost(post) });
    setChildren(
      question,
      h("div.post", { "data-key": post.post_key }, renderByline(post), renderPostText(post.text)),
      h("h2", QUESTIONS[head], h("span.muted", ` The filter says ${formatPercent(post[head])}.`)),
      h("div.row.answers", choices.map(renderChoiceButton)),
    );
    if (hadFocus) labelPanel.focus({ preventScroll: true });
  }

  function dequeuePost(post) {
    queue = queue.filter((queuedPost) => queuedPost !== post);
    if (queue.length) return showNextPost();
    choices = [];
    labelPanel.focus({ preventScroll: true });
    content.reload();
  }

  function skipPost(post) {
    skippedKeys.add(post.post_key);
    dequeuePost(post);
  }

  async function labelPost(post, label) {
    // `keep` preserves the other heads of an existing label.
    const response = await saveLabel(post, { ...label, keep: true });
    const onclick = () => saveWithStatus(saveStatus, () => undoLabel(post, response.before, item));
    const labelText = h("span", isolateBidi(formatLabel(response.post.label)));
    const footer = h("div.post-foot", labelText, h("button.quiet", { onclick }, "Undo"));
    const item = h("li", h("p.text.truncated", { dir: "auto" }, post.text), footer);
    historyList.prepend(item);
    updateLabelCount();
    dequeuePost(post);
  }

  async function undoLabel(post, previousLabel, historyItem) {
    await saveLabel(post, previousLabel);
    historyItem.remove();
    updateLabelCount();
    queue.unshift(post);
    showNextPost();
    setChildren(content, question);
    labelPanel.focus();
  }

  function updateLabelCount() {
    const count = historyList.childElementCount;
    const subject = count ? formatCount(count, "label") : "Each answer is";
    const link = h("a", { href: buildHref("models") }, "next retraining");
    setChildren(labelCount, `${subject} stored for the `, link, ".");
  }

  function onkeydown({ key, ctrlKey, metaKey, altKey, repeat }) {
    if (ctrlKey || metaKey || altKey || repeat || content.ariaBusy) return;
    choices.find((choice) => choice.key === key.toLowerCase())?.onclick();
  }

  function applyParameters(newParameters) {
    parameters = newParameters;
    choices = [];
    filterBar.update(parameters);
    content.reload();
  }

  const subtitle = h("p.lead", "The posts that the filter is least sure of teach it the most.");
  const heading = h("header.heading", h("div", h("h1", "Review"), subtitle));
  const historyPanel = renderPanel("Your answers", labelCount, historyList);
  const columns = h("div.columns.wide-first", labelPanel, historyPanel);
  setChildren(main, h("div.page", heading, filterBar, columns));
  updateLabelCount();
  // Deferred, because main.js focuses <main> after it mounts a view.
  setTimeout(() => labelPanel.focus({ preventScroll: true }));
  applyParameters(parameters);
  return applyParameters;
}

function renderChoiceButton({ key, text, topic, onclick }) {
  const icon = topic && renderTopicIcon(topic);
  const shortcut = key && h("kbd", { "aria-hidden": "true" }, key);
  return h("button", { onclick, "aria-keyshortcuts": key }, icon, text, shortcut);
}

/** Returns the choices for `head`, each with a shortcut `key`, its `text` and its `label`. */
function listLabelChoices(head) {
  if (head !== "related") {
    return [
      { key: "y", text: "Yes", label: { [head]: true } },
      { key: "n", text: "No", label: { [head]: false } },
      { key: "u", text: "Not about a hazard", label: { related: false } },
    ];
  }
  const topicChoices = listTopicOptions().map(([topic, text], index) => {
    const key = index < 9 ? String(index + 1) : null;
    return { key, text, topic, label: { related: true, topic } };
  });
  return [{ key: "n", text: "No", label: { related: false } }, ...topicChoices];
}
