// The view of one event: its detection statistics, its evidence, and the analyst's actions.

import { getJson, pollUntilReady } from "../api.js";
import { renderDownloadLink } from "../components/download-links.js";
import { renderEventBadges, renderEventTitle } from "../components/event-cards.js";
import {
  createAsyncContent,
  renderEmptyState,
  renderFactList,
  renderLoadError,
  renderPanel,
  renderSkeleton,
} from "../components/panel.js";
import { renderPostList } from "../components/posts.js";
import { TimeChart } from "../components/time-chart.js";
import { renderTopicIcon } from "../components/topics.js";
import { updateDocumentTitle } from "../document-title.js";
import { h, setChildren } from "../dom.js";
import { formatCount, formatNumber, formatPercent } from "../format.js";
import { liveState, subscribeToLiveState } from "../live-state.js";
import { buildEventPath, buildHref, pushUrlParameters } from "../router.js";
import {
  MS_PER_MINUTE,
  formatDuration,
  getTimeZone,
  parseTimestamp,
  renderAge,
  renderTime,
  toIsoString,
} from "../time.js";
import { createNotesPanel, createVerdictButtons } from "./event-actions.js";
import { drawCountsChart } from "./event-counts-chart.js";
import { createOriginsMap, renderAuthors, renderReports, renderThemes } from "./event-evidence.js";
import { renderRepostNetwork } from "./event-repost-network.js";

const REFRESH_INTERVAL_MS = 15_000;
const MAX_FIRST_POSTS = 5;
const PLAYBACK_LEAD_MS = 10 * MS_PER_MINUTE;

/** Renders the event with the URL-encoded `id` in `main`, until `signal` aborts. */
export function mountEventDetailView(main, { id, signal }) {
  async function loadEvent() {
    setChildren(main, h("div.page", renderSkeleton()));
    try {
      const response = await getJson(`events/${id.replaceAll("/", "%2F")}`, {}, signal);
      if (!signal.aborted) mountLoadedEvent(main, response, signal);
    } catch (error) {
      if (error.status === undefined) throw error;
      if (signal.aborted) return;
      const content = error.status === 404 ? renderNotFound() : renderLoadError(error, loadEvent);
      setChildren(main, h("div.page", h("h1.visually-hidden", "Event"), content));
    }
  }

  loadEvent();
}

function renderNotFound() {
  const link = h("a", { href: buildHref("events") }, "See all events");
  return renderEmptyState("There is no such event", "A later run may have withdrawn it. ", link);
}

function mountLoadedEvent(main, initialResponse, signal) {
  let { event, first_posts: firstPosts } = initialResponse;
  let renderedReportsKey;
  const path = buildEventPath(event.id);
  const [heading, facts, reports] = [h("div.event-heading"), h("div"), h("div")];
  const verdictButtons = createVerdictButtons(path, showEvent);
  const notesPanel = createNotesPanel(path);
  const chart = new TimeChart(signal);
  const originsMap = createOriginsMap(signal, () => event);
  const createSection = (route, render) => {
    const fetchSection = (requestSignal) => pollUntilReady(`${path}/${route}`, requestSignal);
    return createAsyncContent(signal, fetchSection, render);
  };
  const sections = {
    counts: createSection("timeline", (timeline) => drawCountsChart(chart, timeline, event)),
    firstPosts: createAsyncContent(
      signal,
      async () => firstPosts.slice(0, MAX_FIRST_POSTS),
      (posts) =>
        posts.length ? renderPostList(posts) : renderEmptyState("They are no longer stored"),
    ),
    usefulPosts: createSection("posts", ({ posts }) =>
      posts.length ? renderPostList(posts) : h("p.muted", "None so far."),
    ),
    origins: createSection("origins", originsMap.renderOrigins),
    themes: createSection("themes", renderThemes),
    authors: createSection("authors", renderAuthors),
    network: createSection("network", renderRepostNetwork),
  };

  function showEvent(latestEvent) {
    event = latestEvent;
    const title = h("h1", renderEventTitle(event));
    updateDocumentTitle({ name: title.textContent });
    const alertTime = [renderTime(event.alerted_at), ", ", renderAge(event.alerted_at)];
    const subtitle = h("p.lead", "Alert at ", alertTime, " ", renderEventBadges(event));
    setChildren(heading, renderTopicIcon(event.topic), h("div", title, subtitle));
    setChildren(facts, renderEventFacts(event));
    verdictButtons.update(event);
  }

  function showEvidence(response) {
    firstPosts = response.first_posts;
    notesPanel.addNotes(response.notes);
    const leadSeconds = response.event.lead_seconds;
    const key = JSON.stringify([response.reports, leadSeconds]);
    if (key !== renderedReportsKey)
      setChildren(reports, renderReports(response.reports, leadSeconds));
    renderedReportsKey = key;
  }

  // A closed event is refreshed too, because its posts can be labelled or deleted.
  async function refreshEvent() {
    const eventBeforeRequest = event;
    try {
      const response = await getJson(path, {}, signal);
      // A verdict that was saved during the request is newer than this response.
      if (event === eventBeforeRequest) showEvent(response.event);
      showEvidence(response);
      for (const section of Object.values(sections)) section.refresh();
    } catch (error) {
      if (error.status === undefined) throw error;
      // Remounting shows that the event was withdrawn. The health bar reports other failures.
      if (error.status === 404) pushUrlParameters({});
    }
  }

  const since = toIsoString(parseTimestamp(event.started_at) - PLAYBACK_LEAD_MS);
  const playbackHref = buildHref("playback", { topic: event.topic, since, until: event.closed_at });
  const playbackLink = h("a.more", { href: playbackHref }, "Play it back");
  const exploreHref = buildHref("explore", { event: event.id });
  const exploreLink = h("a.more", { href: exploreHref }, "Explore all its posts");
  const mainColumn = h(
    "div.stack",
    renderPanel("Counts against the forecast", sections.counts),
    renderPanel("First posts", sections.firstPosts),
    renderPanel("Most useful posts", sections.usefulPosts, exploreLink),
    renderPanel("Themes", sections.themes),
    renderPanel("Whom to follow", sections.authors),
  );
  const sideColumn = h(
    "div.stack",
    renderPanel("Where the posts come from", originsMap.element, sections.origins, playbackLink),
    renderPanel("Official reports", reports),
    notesPanel,
    renderBriefPanel(path),
    renderPanel("Retweet network", sections.network),
  );
  const columns = h("div.columns.wide-first.interleaved", mainColumn, sideColumn);
  setChildren(main, h("div.page", h("header.heading", heading, verdictButtons), facts, columns));
  showEvent(event);
  showEvidence(initialResponse);

  subscribeToLiveState(() => {
    const liveEvent = liveState.events?.find(({ id }) => id === event.id);
    if (!liveEvent || JSON.stringify(liveEvent) === JSON.stringify(event)) return;
    if (liveEvent.corroboration !== event.corroboration) refreshEvent();
    showEvent(liveEvent);
  }, signal);
  const timer = setInterval(() => document.hidden || refreshEvent(), REFRESH_INTERVAL_MS);
  signal.addEventListener("abort", () => clearInterval(timer));
}

function renderBriefPanel(eventPath) {
  const renderLink = (label, format) =>
    renderDownloadLink(label, `${eventPath}/brief`, { format, zone: getTimeZone() });
  return renderPanel(
    "Brief",
    h("p.lead", "A situation report in one file, to pass on."),
    h("div.row", renderLink("Download as HTML", "html"), renderLink("As Markdown", "markdown")),
  );
}

function renderEventFacts(event) {
  const { observed, radius_km: radiusKm, place_confidence: confidence } = event;
  const latencyMs = parseTimestamp(event.alerted_at) - parseTimestamp(event.started_at);
  const expected = event.expected < 0.01 ? "under 0.01" : event.expected?.toFixed(2);
  const evidenceDetail = `first-hand posts, ${expected} expected`;
  const radius = radiusKm == null ? "Unknown" : `${formatNumber(radiusKm)} km`;
  const agreement = confidence != null && `${formatPercent(confidence)} of located authors agree`;
  const facts = [
    ["Time to alert", formatDuration(Math.round(latencyMs / 1000)), "after the first post"],
    observed != null && ["Evidence at the alert", observed.toFixed(1), evidenceDetail],
    ["Witnesses’ posts", formatNumber(event.posts), `by ${formatCount(event.authors, "author")}`],
    ["Reach", radius, agreement || "too few posts agree on a place"],
    ["Last post", renderAge(event.last_post_at), renderTime(event.last_post_at)],
  ];
  return renderFactList(facts.filter(Boolean));
}
