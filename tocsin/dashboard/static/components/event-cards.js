// An event's title, badges and card, shared by the views.

import { h, isolateBidi } from "../dom.js";
import { formatCount } from "../format.js";
import { buildEventPath, buildHref } from "../router.js";
import { renderAge, renderTime } from "../time.js";
import { renderBadge } from "./panel.js";
import { formatTopicName, renderTopicIcon } from "./topics.js";

/** Renders an event's title from its `topic` and `place`. */
export function renderEventTitle({ topic, place }) {
  const topicName = formatTopicName(topic);
  return place ? [`${topicName} near `, isolateBidi(place)] : `${topicName}, place unknown`;
}

/** Renders badges for an event's `status`, `corroboration`, `review`, `weak` and `delayed`. */
export function renderEventBadges({ status, corroboration, review, weak, delayed }) {
  const isCorroborated = corroboration === "confirmed";
  return h(
    "span.badges",
    status === "open" ? renderBadge("bad", "Open") : renderBadge("plain", "Closed"),
    isCorroborated && renderBadge("good", "✓ Official report"),
    review === "confirmed" && renderBadge("good", "✓ Confirmed by an analyst"),
    review === "dismissed" && renderBadge("plain", "✕ Dismissed"),
    !isCorroborated && review === "unreviewed" && renderBadge("warn", "Unconfirmed"),
    weak && renderBadge("plain", "Weak signal"),
    delayed && renderBadge("plain", "Found late"),
  );
}

/** Returns whether `event` is open and not dismissed. */
export function isActiveEvent(event) {
  return event.status === "open" && event.review !== "dismissed";
}

/** Renders `events` as a list of cards. */
export function renderEventList(events) {
  const items = events.map((event) => h("li", renderEventCard(event)));
  return h("ul.events", items);
}

/** Updates the content of the cards in `container` from `events`, keeping their <a> elements. */
export function refreshEventCards(container, events) {
  for (const card of container.querySelectorAll(".event")) {
    const event = events.find(({ id }) => id === card.dataset.id);
    card.replaceChildren(...renderEventCard(event).children);
  }
}

function renderEventCard(event) {
  const href = buildHref(buildEventPath(event.id));
  const postCount = h("span", formatCount(event.posts, "post"));
  return h(
    "a.event",
    { href, "data-id": event.id, "data-active": isActiveEvent(event) },
    renderTopicIcon(event.topic),
    h("span.event-title", renderEventTitle(event)),
    h("span.event-facts", renderTime(event.alerted_at), " · ", postCount),
    h("span.event-foot", renderEventBadges(event), renderAge(event.alerted_at)),
  );
}
