// The Stories view: bursts of posts that discovery found outside the known topics.

import { getJson } from "../api.js";
import { createExploreHeading, renderPartialSearchNotice } from "../components/explore-shared.js";
import { createFilterBar, createTimeRangeFilters } from "../components/filters.js";
import { createAsyncContent, renderEmptyState } from "../components/panel.js";
import { renderByline, renderPostText } from "../components/posts.js";
import { h, isolateBidi, setChildren } from "../dom.js";
import { formatCount } from "../format.js";
import { buildHref } from "../router.js";
import { formatDuration, parseTimestamp, renderTime, toIsoString } from "../time.js";

const MAX_STORIES = 60;
const MAX_KEYWORDS = 6;
const MAX_EXAMPLE_POSTS = 3;

/** Renders the view in `main` until `signal` aborts. Returns a function to set new `parameters`. */
export function mountStoriesView(main, { parameters, signal }) {
  let timeRange;
  const heading = createExploreHeading();
  const filterBar = createFilterBar(createTimeRangeFilters());
  const fetchStories = (requestSignal) =>
    getJson("stories", { ...timeRange, limit: MAX_STORIES }, requestSignal);
  const list = createAsyncContent(signal, fetchStories, renderStories);

  function applyParameters(newParameters) {
    const isTimeRangeEntry = ([name]) => name === "since" || name === "until";
    timeRange = Object.fromEntries(Object.entries(newParameters).filter(isTimeRangeEntry));
    heading.update(newParameters);
    filterBar.update(timeRange);
    list.reload();
  }

  setChildren(main, h("div.page", heading, filterBar, list));
  applyParameters(parameters);
  return applyParameters;
}

function renderStories({ stories, ...progress }) {
  if (stories.length) return h("div.cards", stories.map(renderStoryCard));
  if (!progress.complete) return renderPartialSearchNotice(progress);
  const command = h("code", "tocsin discover --home");
  const hint = [
    "A story is a burst of posts that no topic names. ",
    command,
    " finds and stores them.",
  ];
  return h("div.panel", renderEmptyState("No story in this period", hint));
}

function renderStoryCard(story) {
  const { keywords, started_at: since, method } = story;
  const endMs = parseTimestamp(story.ended_at);
  const duration = formatDuration(Math.round((endMs - parseTimestamp(since)) / 1000));
  const size = `${formatCount(story.posts, "post")} by ${formatCount(story.authors, "author")}`;
  const title = keywords
    .slice(0, MAX_KEYWORDS)
    .map((keyword, index) => [index > 0 && h("span.muted", " · "), isolateBidi(keyword)]);
  const examples = story.typical
    .slice(0, MAX_EXAMPLE_POSTS)
    .map((post) => h("li.post", renderByline(post), renderPostText(post.text)));
  const until = toIsoString(endMs + 1000);
  const href = buildHref("explore", { scope: "all", q: keywords[0], since, until });
  return h(
    "article.panel.story",
    h("h2", title),
    h("p.lead", renderTime(since), `, for ${duration}. ${size}. Method: ${method}.`),
    h("ul.posts", examples),
    keywords.length > 0 && h("a.more", { href }, "Posts with “", isolateBidi(keywords[0]), "”"),
  );
}
