// The Events view: a paginated list and a map of the stored events.

import { getJson } from "../api.js";
import { renderExportLinks } from "../components/download-links.js";
import { renderEventList } from "../components/event-cards.js";
import { EventMap } from "../components/event-map.js";
import {
  createFilterBar,
  createSelectFilter,
  createTimeRangeFilters,
  createTopicFilter,
} from "../components/filters.js";
import { createAsyncContent, renderEmptyState } from "../components/panel.js";
import { h, setChildren } from "../dom.js";
import { formatNumber } from "../format.js";
import { buildHref } from "../router.js";

const PAGE_SIZE = 30;
const STATUS_OPTIONS = [
  ["", "Open or closed"],
  ["open", "Open"],
  ["closed", "Closed"],
];

/** Renders the view in `main` until `signal` aborts. Returns a function to set new `parameters`. */
export function mountEventListView(main, { parameters, signal }) {
  const map = new EventMap("Map of these events", signal);
  const statusFilter = createSelectFilter("status", "Status", STATUS_OPTIONS);
  const filters = [...createTimeRangeFilters(), createTopicFilter(), statusFilter];
  const filterBar = createFilterBar(filters, { offset: null });
  const exportLinks = h("div.actions");
  const fetchPage = (requestSignal) =>
    getJson("events", { ...parameters, limit: PAGE_SIZE }, requestSignal);
  const list = createAsyncContent(signal, fetchPage, renderPage, () => map.showEvents([]));

  function renderPage({ events, total }) {
    map.fitToPoints(events);
    map.showEvents(events);
    if (!events.length) return renderEmptyState("No event", "None is stored for these filters.");
    const start = Number(parameters.offset ?? 0);
    const end = start + events.length;
    const renderPageLink = (label, offset) =>
      h(
        "a.button",
        { href: buildHref("events", { ...parameters, offset: offset || null }) },
        label,
      );
    const pagination = h(
      "div.row.pages",
      h("span.muted", `${formatNumber(start + 1)}–${formatNumber(end)} of ${formatNumber(total)}`),
      start > 0 && renderPageLink("Newer", Math.max(start - PAGE_SIZE, 0)),
      end < total && renderPageLink("Older", start + PAGE_SIZE),
    );
    return [renderEventList(events), pagination];
  }

  function applyParameters(newParameters) {
    parameters = newParameters;
    filterBar.update(parameters);
    setChildren(exportLinks, renderExportLinks("events", { ...parameters, offset: null }));
    list.reload();
  }

  const heading = h("header.heading", h("h1", "Events"), exportLinks);
  const columns = h("div.columns", list, h("div.panel.sticky.flush", map.element));
  setChildren(main, h("div.page", heading, filterBar, columns));
  applyParameters(parameters);
  return applyParameters;
}
