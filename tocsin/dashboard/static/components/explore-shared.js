// Components shared by the Explore tabs: the heading, the post filters and the paginated posts.

import { getJson } from "../api.js";
import { h, setChildren } from "../dom.js";
import { formatLanguageName, formatPercent } from "../format.js";
import { buildHref, getCurrentRoute } from "../router.js";
import {
  createSelectFilter,
  createTextFilter,
  createTimeRangeFilters,
  createTopicFilter,
} from "./filters.js";
import { createAsyncContent, renderEmptyState, renderLoadError } from "./panel.js";
import { renderPostItem, renderPostList } from "./posts.js";

const TAB_TITLES = { explore: "Posts", playback: "Playback", stories: "Stories" };
const ALL_LANGUAGES_OPTION = ["", "All languages"];
const PAGE_SIZE = 20;

/** Creates the heading with `actions`. Its `update(parameters)` adds those to the tab links. */
export function createExploreHeading(...actions) {
  const tabs = h("nav.tabs", { "aria-label": "Explore" });
  const heading = h("header.heading", h("h1", "Explore"), tabs, actions);
  heading.update = (parameters) => {
    const links = Object.entries(TAB_TITLES).map(([path, title]) => {
      const href = buildHref(path, { ...parameters, at: null });
      return h("a", { href, "aria-current": path === getCurrentRoute().path && "page" }, title);
    });
    setChildren(tabs, links);
  };
  return heading;
}

/** Returns the post `filters`, and `setLanguages(languages)`, which sets the language options. */
export function createPostFilters() {
  const languageFilter = createSelectFilter("lang", "Language", [ALL_LANGUAGES_OPTION]);
  const filters = [
    createTextFilter("q", "Words", '"a phrase" -not'),
    createTextFilter("place", "Place", "Napa, or US"),
    createTopicFilter(),
    languageFilter,
    createSelectFilter("scope", "Posts", [
      ["", "With a topic"],
      ["all", "All posts"],
    ]),
    ...createTimeRangeFilters(),
  ];
  function setLanguages(languages) {
    const tags = languages.map(({ name }) => name).filter(Boolean);
    const options = tags.map((tag) => [tag, formatLanguageName(tag)]);
    languageFilter.setOptions([ALL_LANGUAGES_OPTION, ...options]);
  }
  return { filters, setLanguages };
}

/** Renders the `searched` fraction if `complete` is false, else null. `retry` means in progress. */
export function renderPartialSearchNotice({ complete, searched, retry }) {
  if (complete !== false) return null;
  const percent = formatPercent(searched);
  const message = retry
    ? `Still searching, newest posts first: ${percent} done.`
    : `Only the newest ${percent} was searched. Shorten the period to search it all.`;
  return h("p.notice", { role: "status" }, message);
}

/** Creates a paginated list of the posts that match `getParameters()`, until `signal` aborts. */
export function createPaginatedPosts(signal, getParameters) {
  const fetchPage = (requestSignal, cursor) =>
    getJson("posts", { ...getParameters(), limit: PAGE_SIZE, cursor }, requestSignal);

  async function fetchFirstPage(requestSignal) {
    const page = await fetchPage(requestSignal);
    // A full page needs no search of older posts.
    return page.posts.length === PAGE_SIZE ? { ...page, complete: true, retry: false } : page;
  }

  return createAsyncContent(signal, fetchFirstPage, (firstPage) => {
    const notice = renderPartialSearchNotice(firstPage);
    if (!firstPage.posts.length && !firstPage.next)
      return (
        notice ?? renderEmptyState("No post matches", "Widen the period, or take a filter away.")
      );
    const list = renderPostList(firstPage.posts);
    const footer = h("div.pages");

    function updateFooter(page) {
      const label = page.posts.length < PAGE_SIZE ? "Search further back" : "More posts";
      const moreButton = page.next && h("button", { onclick: () => appendPage(page.next) }, label);
      setChildren(footer, page === firstPage && notice, moreButton);
    }

    async function appendPage(cursor) {
      setChildren(footer, h("span.muted", "Loading…"));
      try {
        const page = await fetchPage(signal, cursor);
        const items = page.posts.map(renderPostItem);
        list.append(...items);
        updateFooter(page);
        (items[0] ?? footer).querySelector("button")?.focus({ preventScroll: true });
      } catch (error) {
        footer.replaceChildren(renderLoadError(error, () => appendPage(cursor)));
      }
    }

    updateFooter(firstPage);
    return [list, footer];
  });
}
