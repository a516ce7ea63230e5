// The Explore view: a timeline, a map and a post list, which share the same filters.

import { getJson } from "../api.js";
import { renderExportLinks } from "../components/download-links.js";
import { EventMap, selectTopPlaces } from "../components/event-map.js";
import {
  createExploreHeading,
  createPaginatedPosts,
  createPostFilters,
  renderPartialSearchNotice,
} from "../components/explore-shared.js";
import { createFilterBar } from "../components/filters.js";
import { createAsyncContent, renderEmptyState, renderPanel } from "../components/panel.js";
import { TimeChart, createBarSeries } from "../components/time-chart.js";
import { formatTopicName, getTopicStyle } from "../components/topics.js";
import { h, isolateBidi, setChildren } from "../dom.js";
import { formatCount, formatNumber, formatPlaceName } from "../format.js";
import { pushUrlParameters } from "../router.js";
import { MS_PER_MINUTE, formatDuration, renderTime, toIsoString } from "../time.js";

const MAX_PLACE_CHIPS = 8;
const NAMED_PLACE_MARGIN_DEGREES = 0.005;
const GRID_CELL_MARGIN_DEGREES = 0.05; // half of the step to which the API rounds coordinates

/** Renders the view in `main` until `signal` aborts. Returns a function to set new `parameters`. */
export function mountExploreView(main, { parameters, signal }) {
  const { filters, setLanguages } = createPostFilters();
  const filterBar = createFilterBar(filters);
  const exportLinks = h("div.actions");
  const placeChips = h("div.row.chips");
  const heading = createExploreHeading(exportLinks);
  const map = new EventMap("Map of the posts", signal);
  const chart = new TimeChart(signal, { onSelectRange: filterByTimeRange });
  const posts = createPaginatedPosts(signal, () => parameters);
  const fetchOverview = (requestSignal) => getJson("explore", parameters, requestSignal);
  const overview = createAsyncContent(signal, fetchOverview, renderOverview, clearPlaces);

  function clearPlaces() {
    map.showPlaces([]);
    placeChips.replaceChildren();
  }

  function showPlaces({ places, total }) {
    if (!map.showBoundingBox(parameters.bbox)) map.fitToPoints(selectTopPlaces(places));
    map.showPlaces(places, { onSelect: filterByPlace });
    const chips = places.slice(0, MAX_PLACE_CHIPS).map(renderPlaceChip);
    const emptyMessage = total > 0 && h("span.muted", "None of these posts has a place.");
    setChildren(placeChips, chips.length ? chips : emptyMessage);
  }

  async function renderOverview(response) {
    setLanguages(response.languages);
    showPlaces(response);
    const notice = renderPartialSearchNotice(response);
    if (!response.total)
      return (
        notice ?? renderEmptyState("Nothing to count", "No stored post matches these filters.")
      );
    const { times, step_seconds: stepSeconds, outage, series: countsByTopic } = response.timeline;
    const series = Object.entries(countsByTopic)
      .filter(([, counts]) => counts.some(Boolean))
      .map(([topic, counts]) =>
        createBarSeries(formatTopicName(topic), counts, getTopicStyle(topic)),
      );
    const total = formatCount(response.total, "post");
    const caption = h(
      "p.lead",
      h("strong.total", response.complete ? total : `At least ${total}`),
      [" from ", renderTime(response.since), " to ", renderTime(response.until)],
      `, in steps of ${formatDuration(stepSeconds)}.`,
      h("span.mouse-only", " Drag across the chart to choose a period."),
    );
    const summary = `Timeline of ${total}`;
    const timeline = await chart.draw({ summary, times, stepSeconds, outage, series, height: 190 });
    return [caption, notice, timeline];
  }

  function applyParameters(newParameters) {
    parameters = newParameters;
    heading.update(parameters);
    filterBar.update(parameters);
    setChildren(exportLinks, renderExportLinks("posts", parameters));
    overview.reload();
    posts.reload();
  }

  const filterByVisibleArea = () => pushUrlParameters({ bbox: map.getBoundingBox() });
  const areaButton = h("button.over-map", { onclick: filterByVisibleArea }, "Search this area");
  const placesPanel = renderPanel(
    "Places",
    h("div.map-container", map.element, areaButton),
    placeChips,
  );
  placesPanel.classList.add("sticky");
  const columns = h("div.columns", placesPanel, renderPanel("Posts", posts));
  setChildren(main, h("div.page", heading, filterBar, renderPanel("Timeline", overview), columns));
  applyParameters(parameters);
  return applyParameters;
}

function renderPlaceChip(place) {
  const name = isolateBidi(formatPlaceName(place));
  const postCount = h("span.muted", formatNumber(place.posts));
  return h("button.chip", { onclick: () => filterByPlace(place) }, name, postCount);
}

function filterByTimeRange(startMs, endMs) {
  pushUrlParameters({
    since: toIsoString(Math.floor(startMs / MS_PER_MINUTE) * MS_PER_MINUTE),
    until: toIsoString(Math.ceil(endMs / MS_PER_MINUTE) * MS_PER_MINUTE),
  });
}

/** Filters by coordinates too, because `name` can match several places or part of another name. */
function filterByPlace({ lat, lon, name }) {
  const margin = name ? NAMED_PLACE_MARGIN_DEGREES : GRID_CELL_MARGIN_DEGREES;
  const edges = [
    Math.max(lon - margin, -180),
    Math.max(lat - margin, -90),
    Math.min(lon + margin, 180),
    Math.min(lat + margin, 90),
  ];
  pushUrlParameters({ place: name, bbox: edges.map((degrees) => degrees.toFixed(3)).join(",") });
}
