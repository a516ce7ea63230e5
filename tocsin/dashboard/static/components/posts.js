// Renders a post with its classification and the button that corrects its label.

import { h, isolateBidi, renderExternalLink, setChildren } from "../dom.js";
import { HEAD_NAMES, formatPercent, formatPlaceName } from "../format.js";
import { renderTime } from "../time.js";
import { createLabelForm } from "./label-form.js";
import { renderBadge } from "./panel.js";
import { formatTopicName, renderTopicIcon } from "./topics.js";

// Keyed by `placed_by`. Only the first two give the location that the post was sent from.
const PLACE_PREFIXES = {
  coordinates: "from",
  place: "from",
  text: "names",
  author_location: "profile says",
};
const LABEL_SOURCE_SUFFIXES = { report: " by a report", import: " in a file" };

/** Renders the `text` of a post or a note in its own writing direction. */
export function renderPostText(text) {
  return h("p.text", { dir: "auto" }, text);
}

/** Renders the author, time, place and source link of `post`. */
export function renderByline(post) {
  const { place_name: name, place_country: country, place_lat: lat, place_lon: lon } = post;
  const author = post.handle ?? post.author;
  const place = post.placed_by && isolateBidi(formatPlaceName({ name, country, lat, lon }));
  return h(
    "p.byline",
    author && h("span.author", isolateBidi(author)),
    renderTime(post.created_at),
    place && h("span", `${PLACE_PREFIXES[post.placed_by]} `, place),
    post.url && renderExternalLink(post.url, "Original"),
  );
}

/** Renders `posts` as a list. */
export function renderPostList(posts) {
  return h("ul.posts", posts.map(renderPostItem));
}

/** Renders `post` as a list item whose button opens the label form. */
export function renderPostItem(post) {
  const classification = h(
    "span.classification",
    { "aria-live": "polite" },
    renderClassification(post),
  );
  const formContainer = h("div");
  const button = h("button.quiet", { "aria-expanded": "false", onclick }, "Correct label");

  function onclick() {
    const isSaving = formContainer.querySelector("[aria-busy]");
    if (!isSaving) setFormOpen(button.ariaExpanded === "false");
  }

  function setFormOpen(isOpen) {
    button.ariaExpanded = String(isOpen);
    setChildren(formContainer, isOpen && createLabelForm(post, closeForm));
    (formContainer.querySelector("select") ?? button).focus();
  }

  function closeForm(savedPost) {
    post = savedPost ?? post;
    setChildren(classification, renderClassification(post));
    setFormOpen(false);
  }

  const content = [renderByline(post), renderPostText(post.text)];
  const footer = h("div.post-foot", classification, button);
  return h("li.post", { "data-key": post.post_key }, content, footer, formContainer);
}

/** Formats `label` as text, such as "flood, not first-hand". */
export function formatLabel(label) {
  if (label.related === false) return "not about a hazard";
  const subject = label.topic ?? (label.related && "about a hazard");
  const flags = ["firsthand", "informative"]
    .filter((head) => label[head] != null)
    .map((head) => `${label[head] ? "" : "not "}${HEAD_NAMES[head].toLowerCase()}`);
  return [subject, ...flags].filter(Boolean).join(", ");
}

function renderClassification({ label, topic, related, firsthand, informative }) {
  if (label) {
    const source = LABEL_SOURCE_SUFFIXES[label.source] ?? "";
    return renderBadge("info", `Labelled${source}: ${formatLabel(label)}`);
  }
  if (!topic) return `No topic · related ${formatPercent(related)}`;
  const topicName = h("span.topic-name", `${formatTopicName(topic)} · `);
  const scores = [
    `first-hand ${formatPercent(firsthand)}`,
    `informative ${formatPercent(informative)}`,
  ];
  return [renderTopicIcon(topic), h("span", topicName, scores.join(" · "))];
}
