// The health bar. It is always visible, so that an outage is not mistaken for an absence of events.

import { h, isolateBidi, setChildren } from "../dom.js";
import { liveState } from "../live-state.js";
import { serverConfig } from "../session.js";
import { getTimeZone, renderAge, renderTime, toIsoString } from "../time.js";

const HEALTH_SUMMARIES = {
  ok: { tone: "good", title: "Watching" },
  degraded: { tone: "warn", title: "Partly watching" },
  down: { tone: "bad", title: "Not watching" },
};
const STREAM_TONES = { running: "good", stalled: "bad", stopped: "bad" };
const SOURCE_TONES = { ok: "good", silent: "bad" };
const TONE_ICONS = { good: "✓", warn: "!", bad: "✕", plain: "?" };
const ISO_TIMESTAMP_PATTERN = /(\d{4}-\d\d-\d\dT[\d:.]+Z)/;

const healthBar = document.querySelector("#health");
// This live region is never replaced, so that a screen reader announces each change.
const summaryElement = h("strong.health-summary", { role: "status" });
const detailsElement = h("div.details");
let renderedKey;

/** Renders `liveState` in the health bar, if it has changed. */
export function updateHealthBar() {
  const { health, error } = liveState;
  const key = JSON.stringify([health, error?.message, getTimeZone()]);
  if (key === renderedKey) return;
  renderedKey = key;
  healthBar.hidden = !health && !error;
  if (healthBar.hidden) return;
  if (!summaryElement.isConnected) setChildren(healthBar, summaryElement, detailsElement);
  const { tone, title, details } = error ? describePollError(error) : describeHealth(health);
  healthBar.dataset.tone = tone;
  if (!summaryElement.textContent.endsWith(title))
    setChildren(summaryElement, renderStatusIcon(tone), title);
  setChildren(detailsElement, details);
}

function describePollError({ status, message }) {
  const updatedAt = liveState.updatedAt && renderTime(toIsoString(liveState.updatedAt));
  const staleNotice = updatedAt && [
    "This page is as of ",
    updatedAt,
    ", and shows no newer alert. ",
  ];
  const title = status ? "The server has a fault" : "No connection to the server";
  const details = h("span", status > 0 && `${message} `, staleNotice, "Trying again…");
  return { tone: "bad", title, details };
}

function describeHealth({ state, stream, sources, problems }) {
  if (stream.state === "never") {
    const lastPostAt = serverConfig.last_post_at;
    const storedNotice = lastPostAt && [" Stored posts end at ", renderTime(lastPostAt), "."];
    const details = h("span", "No stream has run in this home.", storedNotice);
    return { tone: "warn", title: "Not watching", details };
  }
  const lastPostAge = stream.last_post_at && ["last post ", renderAge(stream.last_post_at)];
  const details = [
    renderIndicator(STREAM_TONES[stream.state], `Stream ${stream.state}`, lastPostAge),
    sources.map(renderSourceIndicator),
    problems.length > 0 && h("span.problems", localizeTimestamps(problems.join(" "))),
  ];
  return { ...HEALTH_SUMMARIES[state], details };
}

/** Renders the timestamps in `text` as <time>. Invalid matches, as in a file name, stay text. */
function localizeTimestamps(text) {
  const parts = text.split(ISO_TIMESTAMP_PATTERN); // the matches have odd indices
  return parts.map((part, index) => (index % 2 && Date.parse(part) ? renderTime(part) : part));
}

function renderSourceIndicator({ name, state, heard_at: heartbeatAt }) {
  const detail = heartbeatAt && ["heard ", renderAge(heartbeatAt)];
  return renderIndicator(SOURCE_TONES[state], [isolateBidi(name), ` ${state}`], detail);
}

function renderIndicator(tone = "plain", name, detail) {
  const label = h("span", name, detail && h("span.muted", " · ", detail));
  return h("span.indicator", { "data-tone": tone }, renderStatusIcon(tone), label);
}

function renderStatusIcon(tone) {
  return h("span.status-icon", { "aria-hidden": "true" }, TONE_ICONS[tone]);
}
