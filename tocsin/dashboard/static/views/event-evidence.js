// An event's evidence sections: post origins, themes, authors to follow, and official reports.

import {
  EventMap,
  hasCoordinates,
  selectTopPlaces,
  sortByPostCount,
} from "../components/event-map.js";
import { renderPostText } from "../components/posts.js";
import { h, isolateBidi, renderExternalLink } from "../dom.js";
import { formatCount, formatNumber, formatPercent } from "../format.js";
import { formatDuration, renderTime } from "../time.js";

const MAX_RANKED_PLACES = 6;
const MIN_FIT_RADIUS_KM = 40;
const KM_PER_DEGREE_LATITUDE = 111;
const SIDE_TITLES = { inside: "From inside the region", outside: "From outside" };

/**
 * Creates the map of the post origins of `getEvent()`, which is removed when `signal` aborts.
 * Returns its `element`, and `renderOrigins(response)`, which updates it and renders the rankings.
 */
export function createOriginsMap(signal, getEvent) {
  const map = new EventMap("Map of where the posts come from", signal);
  let fittedPlace;
  map.fitToPoints([getEvent()], 7);

  function renderOrigins({ overview, origins, named }) {
    const event = getEvent();
    if (fittedPlace !== event.place)
      map.fitToPoints(hasCoordinates(event) ? computeEventBounds(event) : selectTopPlaces(origins));
    fittedPlace = event.place;
    map.showEvents([event]);
    map.showPlaces(origins);
    const rankings = [
      renderPlaceRanking("Sent from", origins),
      renderPlaceRanking("Places named", named),
    ];
    return [
      overview.region && renderOriginSummary(overview),
      origins.length === 0 && h("p.lead", "None of its posts says where it was sent from."),
      h("div.sides", rankings),
    ];
  }

  return { element: map.element, renderOrigins };
}

function computeEventBounds({ lat, lon, radius_km: radiusKm }) {
  const degrees = Math.max(radiusKm ?? 0, MIN_FIT_RADIUS_KM) / KM_PER_DEGREE_LATITUDE;
  return [-degrees, degrees].map((offset) => ({ lat: lat + offset, lon }));
}

function renderOriginSummary({ posts, sides }) {
  const [inside, outside, guessed] = [sides.inside, sides.outside, sides.guessed_inside].map(
    formatNumber,
  );
  return h(
    "p.lead",
    `Of ${formatCount(posts, "post")}, `,
    `${inside} are from inside the region and ${outside} from outside. `,
    sides.guessed_inside > 0 && ` Of the rest, ${guessed} are guessed to be from inside.`,
  );
}

function renderPlaceRanking(title, places) {
  const topPlaces = sortByPostCount(places.slice(0, MAX_RANKED_PLACES));
  const rows = topPlaces.map(({ name, posts }) => [isolateBidi(name), posts]);
  return rows.length > 0 && h("div", h("h3", title), renderRanking(rows));
}

/** Renders `themes`, which has one list for `inside` the region and one for `outside`. */
export function renderThemes(themes) {
  const columns = Object.entries(SIDE_TITLES)
    .filter(([side]) => themes[side].length)
    .map(([side, title]) => h("div", h("h3", title), h("ul.lines", themes[side].map(renderTheme))));
  if (!columns.length) return h("p.muted", "There are too few different posts so far.");
  const caption = h("p.lead", "The side of a post without coordinates or a place tag is a guess.");
  return [caption, h("div.sides", columns)];
}

function renderTheme({ words, share, example }) {
  const terms = words.map((word, index) => [index > 0 && ", ", isolateBidi(word)]);
  const title = h("p.theme", h("strong", terms), h("span.muted", formatPercent(share)));
  return h("li", title, h("blockquote", renderPostText(example.text)));
}

/** Renders the `authors` to follow, each with an example post. */
export function renderAuthors({ authors }) {
  if (!authors.length) return h("p.muted", "Nobody stands out yet.");
  return h("ul.lines", authors.map(renderAuthor));
}

function renderAuthor({ author, posts, reposted, located, example }) {
  const byline = h(
    "p.byline",
    h("span.author", isolateBidi(author)),
    h("span", formatCount(posts, "post")),
    !located && h("span", "whereabouts guessed"),
    reposted > 0 && h("span", `reposted by ${formatNumber(reposted)}`),
  );
  return h("li", byline, h("blockquote", renderPostText(example.text)));
}

/** Renders official `reports`. `leadSeconds` is how long the alert preceded the first, or null. */
export function renderReports(reports, leadSeconds) {
  if (!reports.length) return h("p.muted", "None matches so far.");
  const list = h("ul.lines", reports.map(renderReport));
  if (leadSeconds == null) return list;
  const duration = formatDuration(Math.round(Math.abs(leadSeconds)));
  const order = leadSeconds < 0 ? "after" : "before";
  return [h("p.lead", `The alert came ${duration} ${order} the first report.`), list];
}

function renderReport(report) {
  const link = renderExternalLink(report.url, isolateBidi(report.title || report.id));
  const startTime = h("span", "Began ", renderTime(report.started_at));
  const issueTime = report.issued_at && h("span", "issued ", renderTime(report.issued_at));
  return h("li", link, h("p.byline", startTime, issueTime));
}

/** Renders `rows`, which are [name, count] pairs, as an ordered list with a bar for each count. */
export function renderRanking(rows) {
  const maxCount = Math.max(...rows.map(([, count]) => count));
  const items = rows.map(([name, count]) => {
    const style = { "--share": `${(100 * count) / maxCount}%` };
    const bar = h("span.meter", { style, "aria-hidden": "true" });
    return h("li", h("span", name), bar, h("span.number", formatNumber(count)));
  });
  return h("ol.ranking", items);
}
