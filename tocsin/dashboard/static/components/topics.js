// Topic names and styles. A color (Okabe-Ito palette) is always paired with an icon or a name.

import { createSvgElement, h } from "../dom.js";
import { toSentenceCase } from "../format.js";
import { serverConfig } from "../session.js";

const BUILTIN_STYLES = new Map([
  ["earthquake", { color: "#c85200", hatch: "" }],
  ["flood", { color: "#0072b2", hatch: "/" }],
  ["wildfire", { color: "#b57d00", hatch: "x" }],
  ["storm", { color: "#b0578a", hatch: "\\" }],
  ["landslide", { color: "#008563", hatch: "." }],
  ["other", { color: "#5a6675", hatch: "+" }],
]);
const CUSTOM_STYLES = [
  { color: "#7a7000", hatch: "-" },
  { color: "#6b5bb5", hatch: "|" },
];
const NO_TOPIC_STYLE = { color: "#a3adb8", hatch: "" };
const ICON_PATHS = new Map([
  ["earthquake", "M3 12h4l2-6 3 13 3-11 2 4h4"],
  ["flood", "M4 9q2-3 4 0t4 0 4 0 4 0M4 16q2-3 4 0t4 0 4 0 4 0"],
  ["wildfire", "M12 4c1 4 5 6 5 11a5 5 0 0 1-10 0q0-3 2-5l2 2q2-4 1-8z"],
  ["storm", "M13 4l-6 9h5l-1 7 6-9h-5z"],
  ["landslide", "M5 6v13h14zM14 7h.1M18 11h.1"],
  ["other", "M12 6v8M12 18h.1"],
]);

/** Returns the `{ color, hatch }` of `topic`. Custom topics cycle through CUSTOM_STYLES. */
export function getTopicStyle(topic) {
  if (!topic || topic === "none") return NO_TOPIC_STYLE;
  const customTopics = serverConfig.topics.filter((name) => !BUILTIN_STYLES.has(name));
  const customIndex = Math.max(customTopics.indexOf(topic), 0);
  return BUILTIN_STYLES.get(topic) ?? CUSTOM_STYLES[customIndex % CUSTOM_STYLES.length];
}

/** Returns the display name of `topic`. */
export function formatTopicName(topic) {
  if (topic === "other") return "Other hazard";
  return topic && topic !== "none" ? toSentenceCase(topic) : "No topic";
}

/** Returns the model's topics as [value, label] options for a <select>. */
export function listTopicOptions() {
  return serverConfig.topics.map((topic) => [topic, formatTopicName(topic)]);
}

/** Renders the icon of `topic`, or its initial if it has no icon. */
export function renderTopicIcon(topic) {
  const path = ICON_PATHS.get(topic);
  const glyph = path
    ? createSvgElement("svg", { viewBox: "0 0 24 24" }, createSvgElement("path", { d: path }))
    : formatTopicName(topic)[0];
  const style = { "--topic": getTopicStyle(topic).color };
  return h("span.topic-icon", { style, "aria-hidden": "true" }, glyph);
}
