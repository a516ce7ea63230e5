// The Now view: the open and the most recently closed events, on a map and in a list.

import { isActiveEvent, refreshEventCards, renderEventList } from "../components/event-cards.js";
import { EventMap, hasCoordinates } from "../components/event-map.js";
import { renderEmptyState, renderSkeleton } from "../components/panel.js";
import { h, setChildren } from "../dom.js";
import { liveState, subscribeToLiveState } from "../live-state.js";
import { buildHref } from "../router.js";
import { serverConfig } from "../session.js";

/** Renders the view in `main`, and updates it from `liveState` until `signal` aborts. */
export function mountNowView(main, { signal }) {
  const map = new EventMap("Map of events", signal, { scrollWheelZoom: true });
  const onHover = ({ target }) => map.highlightEvent(target.closest(".event")?.dataset.id);
  const listeners = { onmouseover: onHover, onfocusin: onHover, onmouseleave: onHover };
  const list = h("div.now-list", listeners, renderSkeleton());
  setChildren(main, h("div.now", list, map.element));
  let renderedKey, listLayoutKey, mappedIds;

  subscribeToLiveState(() => {
    const { events, health, error } = liveState;
    if (!events) return;
    const healthState = !error && health.state;
    const key = JSON.stringify([events, healthState]);
    if (key === renderedKey) return;
    renderedKey = key;
    updateList(events, healthState);
    updateMap(events);
  }, signal);

  function updateList(events, healthState) {
    // Post counts change every second, and replacing a card during a click would lose the click.
    const key = JSON.stringify([
      events.map((event) => [event.id, isActiveEvent(event)]),
      healthState,
    ]);
    if (key === listLayoutKey) return refreshEventCards(list, events);
    listLayoutKey = key;
    const activeEvents = events.filter(isActiveEvent);
    const pastEvents = events.filter((event) => !isActiveEvent(event));
    const { activeElement } = document;
    const focusedHref = list.contains(activeElement) && activeElement.getAttribute("href");
    const allEventsLink = h("a.more", { href: buildHref("events") }, "All events");
    setChildren(
      list,
      h("h1", "Open events ", h("span.count", activeEvents.length)),
      activeEvents.length
        ? renderEventList(activeEvents)
        : renderNoOpenEvents(healthState, pastEvents),
      pastEvents.length > 0 && [h("h2", "Earlier"), renderEventList(pastEvents), allEventsLink],
    );
    const links = [...list.querySelectorAll("a")];
    links.find((link) => link.getAttribute("href") === focusedHref)?.focus({ preventScroll: true });
  }

  /** Refits the map only for a new event, so that the user's pan and zoom are otherwise kept. */
  function updateMap(events) {
    const locatedEvents = events.filter(hasCoordinates);
    const activeEvents = locatedEvents.filter(isActiveEvent);
    const eventsToFit = activeEvents.length ? activeEvents : locatedEvents;
    const shouldRefit = !mappedIds || eventsToFit.some(({ id }) => !mappedIds.has(id));
    if (shouldRefit) map.fitToPoints(eventsToFit, 6);
    mappedIds = new Set(locatedEvents.map(({ id }) => id));
    map.showEvents(events);
  }
}

function renderNoOpenEvents(healthState, pastEvents) {
  if (healthState === "ok") {
    const hint = "The stream is running. A new alert will appear here by itself.";
    return renderEmptyState("No open event", hint);
  }
  const hasNeverStreamed = liveState.health.stream.state === "never";
  if (hasNeverStreamed && !serverConfig.last_post_at && !pastEvents.length) {
    return renderEmptyState(
      "Nothing is stored yet",
      ["Start ", h("code", "tocsin stream"), " on this home for live alerts, "],
      ["or store a recording with ", h("code", "tocsin run"), "."],
    );
  }
  const reason =
    healthState === "degraded"
      ? "Not all is well with the stream"
      : "Nothing is being watched from here";
  const hint = `${reason}, so this does not mean that all is calm.`;
  return renderEmptyState("No open event is known", hint);
}
