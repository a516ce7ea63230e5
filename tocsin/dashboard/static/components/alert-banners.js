// Banners, on every view, for the alerts that were raised after the page was opened.

import { updateDocumentTitle } from "../document-title.js";
import { h, setChildren } from "../dom.js";
import { formatCount } from "../format.js";
import { liveState, subscribeToLiveState } from "../live-state.js";
import { buildEventPath, buildHref, getCurrentRoute } from "../router.js";
import { renderTime } from "../time.js";
import { renderEventTitle } from "./event-cards.js";
import { renderTopicIcon } from "./topics.js";

const MAX_BANNERS = 2;

const container = document.querySelector("#alerts");
const unseenEvents = new Map(); // by id, oldest first
let knownAlertKeys, renderedKey;

/** Shows a banner for each new alert until `signal` aborts. */
export function showAlertBanners(signal) {
  subscribeToLiveState(collectNewAlerts, signal);
  const isCurrentEvent = ({ id }) => getCurrentRoute().path === buildEventPath(id);
  const markCurrentEventSeen = () => markSeen([...unseenEvents.values()].filter(isCurrentEvent));
  addEventListener("hashchange", markCurrentEventSeen, { signal });
  signal.addEventListener("abort", () => {
    container.replaceChildren();
    renderedKey = undefined;
  });
}

function collectNewAlerts() {
  if (!liveState.events) return;
  knownAlertKeys ??= new Set(liveState.events.map(getAlertKey));
  for (const event of liveState.events.toReversed()) {
    const isNew = !knownAlertKeys.has(getAlertKey(event));
    if (isNew) unseenEvents.delete(event.id); // reinsertion makes it the newest
    if (isNew || unseenEvents.has(event.id)) unseenEvents.set(event.id, event);
    knownAlertKeys.add(getAlertKey(event));
  }
  updateBanners();
}

/** A weak signal keeps its `id` when a burst confirms it, and must then be announced again. */
function getAlertKey({ id, weak }) {
  return `${id} ${weak}`;
}

function markSeen(events) {
  for (const { id } of events) unseenEvents.delete(id);
  updateBanners();
}

function updateBanners() {
  updateDocumentTitle({ unseenCount: unseenEvents.size });
  const events = [...unseenEvents.values()].reverse();
  const key = JSON.stringify(events.map((event) => [getAlertKey(event), event.place]));
  if (key === renderedKey) return;
  renderedKey = key;
  const overflow = events.slice(MAX_BANNERS);
  const link = h("a", { href: buildHref("") }, `and ${formatCount(overflow.length, "more alert")}`);
  const overflowBanner = overflow.length > 0 && renderBanner(overflow, link);
  setChildren(container, events.slice(0, MAX_BANNERS).map(renderEventBanner), overflowBanner);
}

function renderEventBanner(event) {
  const href = buildHref(buildEventPath(event.id));
  const prefix = event.weak ? "New weak signal: " : "New alert: ";
  const link = h("a", { href, onclick: () => markSeen([event]) }, prefix, renderEventTitle(event));
  const message = h("span", link, " ", renderTime(event.alerted_at));
  return renderBanner([event], renderTopicIcon(event.topic), message);
}

function renderBanner(events, ...children) {
  const onclick = () => {
    markSeen(events);
    document.querySelector("main").focus({ preventScroll: true });
  };
  return h("div.banner", children, h("button", { onclick }, "Seen"));
}
