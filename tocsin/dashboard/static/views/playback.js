// The Playback view: animates the post locations and the alerts of a past time range.

import { getJson } from "../api.js";
import { renderEventList } from "../components/event-cards.js";
import { EventMap, selectTopPlaces } from "../components/event-map.js";
import {
  createExploreHeading,
  createPaginatedPosts,
  createPostFilters,
  renderPartialSearchNotice,
} from "../components/explore-shared.js";
import { createFilterBar } from "../components/filters.js";
import { createAsyncContent, renderEmptyState, renderPanel } from "../components/panel.js";
import { createSvgElement, h, setChildren } from "../dom.js";
import { formatCount } from "../format.js";
import { replaceUrlParameters } from "../router.js";
import { formatDuration, formatTime, parseTimestamp, toIsoString } from "../time.js";

const FRAME_INTERVAL_MS = 350;

/** Renders the view in `main` until `signal` aborts. Returns a function to set new `parameters`. */
export function mountPlaybackView(main, { parameters, signal }) {
  let query, pausedAt, frameRange, timer, paginatedPosts, renderedEventsKey;
  const heading = createExploreHeading();
  const { filters, setLanguages } = createPostFilters();
  const filterBar = createFilterBar(filters, { at: null });
  const map = new EventMap("Map of the posts of this moment", signal);
  const [alertsContainer, postsContainer] = [h("div"), h("div")];
  const playButton = h("button.primary.play", "Play");
  const fetchFrames = (requestSignal) => getJson("playback", query, requestSignal);
  const player = createAsyncContent(signal, fetchFrames, renderPlayer, clearPlayback);

  function stopTimer() {
    clearInterval(timer);
    timer = undefined;
    setChildren(playButton, "Play");
  }

  function pausePlayback() {
    stopTimer();
    pausedAt = frameRange.since;
    replaceUrlParameters({ at: pausedAt });
    showFramePosts();
  }

  function clearPlayback() {
    stopTimer();
    map.showPlaces([]);
    map.showEvents([]);
    setChildren(alertsContainer, h("p.muted", "None."));
    setChildren(postsContainer, h("p.muted", "None."));
  }

  function showFramePosts() {
    paginatedPosts ??= createPaginatedPosts(signal, () => ({ ...query, ...frameRange }));
    setChildren(postsContainer, paginatedPosts);
    paginatedPosts.reload();
  }

  /** Shows the `events` that were alerted before `endMs`, with the status that they had then. */
  function showEventsAsOf(events, endMs) {
    const getStatus = (event) => (parseTimestamp(event.closed_at) < endMs ? "closed" : "open");
    const alertedEvents = events
      .filter((event) => parseTimestamp(event.alerted_at) < endMs)
      .map((event) => ({ ...event, status: getStatus(event) }));
    const key = JSON.stringify(alertedEvents);
    if (key === renderedEventsKey) return;
    renderedEventsKey = key;
    map.showEvents(alertedEvents);
    alertedEvents.sort((a, b) => parseTimestamp(b.alerted_at) - parseTimestamp(a.alerted_at));
    const list = alertedEvents.length ? renderEventList(alertedEvents) : h("p.muted", "None yet.");
    setChildren(alertsContainer, list);
  }

  function renderPlayer(response) {
    stopTimer();
    setLanguages(response.languages);
    renderedEventsKey = undefined;
    const { frames, places, events, step_seconds: stepSeconds } = response;
    const placeTotals = places.map((place) => ({ ...place, posts: 0 }));
    let maxCount = 1;
    for (const [index, count] of frames.flatMap((frame) => frame.places)) {
      placeTotals[index].posts += count;
      maxCount = Math.max(maxCount, count);
    }
    map.fitToPoints([...selectTopPlaces(placeTotals), ...events]);
    const notice = renderPartialSearchNotice(response);
    if (!frames.some((frame) => frame.posts)) {
      clearPlayback();
      return notice ?? renderEmptyState("Nothing to play", "No stored post matches these filters.");
    }
    const pausedAtMs = parseTimestamp(pausedAt);
    const startIndex = frames.findLastIndex((frame) => parseTimestamp(frame.at) <= pausedAtMs);
    const range = { min: 0, max: frames.length - 1, value: Math.max(startIndex, 0) };
    const slider = h("input", { type: "range", ...range, "aria-label": "Moment" });
    const clock = h("p.clock");
    const histogram = renderFrameHistogram(frames, events, stepSeconds);

    function showFrame() {
      const frame = frames[slider.value];
      const endMs = parseTimestamp(frame.at) + stepSeconds * 1000;
      frameRange = { since: frame.at, until: toIsoString(endMs) };
      const framePlaces = frame.places.map(([index, posts]) => ({ ...places[index], posts }));
      map.showPlaces(framePlaces, { maxCount });
      showEventsAsOf(events, endMs);
      slider.ariaValueText = formatTime(frame.at);
      const postCount = ` ${formatCount(frame.posts, "post")} in ${formatDuration(stepSeconds)}`;
      setChildren(clock, h("strong", formatTime(frame.at)), h("span.muted", postCount));
      const playedPercent = (100 * (slider.valueAsNumber + 1)) / frames.length;
      histogram.style.setProperty("--played", `${playedPercent}%`);
    }

    slider.oninput = showFrame;
    slider.onchange = pausePlayback;
    playButton.onclick = () => {
      if (timer) return pausePlayback();
      if (slider.value === slider.max) slider.value = 0;
      setChildren(playButton, "Pause");
      setChildren(postsContainer, h("p.muted", "Pause to read them."));
      timer = setInterval(() => {
        slider.stepUp();
        showFrame();
        if (slider.value === slider.max) pausePlayback();
      }, FRAME_INTERVAL_MS);
    };
    showFrame();
    showFramePosts();
    return [notice, h("div.player", playButton, h("div.track", clock, histogram, slider))];
  }

  function applyParameters({ at: timestamp, ...filterParameters }) {
    stopTimer();
    query = filterParameters;
    pausedAt = timestamp;
    heading.update(query);
    filterBar.update(query);
    player.reload();
  }

  const playerPanel = h("section.panel.sticky", { "aria-label": "Playback" }, player, map.element);
  const alertsPanel = renderPanel("Alerts so far", alertsContainer);
  const postsPanel = renderPanel("Posts of this moment", postsContainer);
  const columns = h("div.columns.wide-first", playerPanel, h("div.stack", alertsPanel, postsPanel));
  setChildren(main, h("div.page", heading, filterBar, columns));
  signal.addEventListener("abort", stopTimer);
  applyParameters(parameters);
  return applyParameters;
}

/** Renders the slider's track: a bar for each of `frames`, and a line for each of `events`. */
function renderFrameHistogram(frames, events, stepSeconds) {
  const maxCount = Math.max(...frames.map(({ posts }) => posts));
  const bars = frames.map(({ posts }, index) => `M${index} 1v${-posts / maxCount}h0.85V1z`);
  const startMs = parseTimestamp(frames[0].at);
  const toFrameOffset = (timestamp) => (parseTimestamp(timestamp) - startMs) / 1000 / stepSeconds;
  const alertLines = events.map((event) => `M${toFrameOffset(event.alerted_at)} 0v1`);
  const viewport = { viewBox: `0 0 ${frames.length} 1`, preserveAspectRatio: "none" };
  const renderLayer = (selector, subpaths) =>
    createSvgElement(selector, viewport, createSvgElement("path", { d: subpaths.join("") }));
  const layers = [
    renderLayer("svg", bars),
    renderLayer("svg.played", bars),
    renderLayer("svg.alert-lines", alertLines),
  ];
  return h("div.histogram", { "aria-hidden": "true" }, layers);
}
