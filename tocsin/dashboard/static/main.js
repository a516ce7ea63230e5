// Entry point: runs the session and renders the view that matches the URL.

import { postJson, sleep } from "./api.js";
import { showAlertBanners } from "./components/alert-banners.js";
import { updateHealthBar } from "./components/health-bar.js";
import { renderEmptyState } from "./components/panel.js";
import { updateDocumentTitle } from "./document-title.js";
import { createSelect, h, isolateBidi, setChildren } from "./dom.js";
import { liveState, pollLiveState, subscribeToLiveState } from "./live-state.js";
import { buildHref, getCurrentRoute } from "./router.js";
import { loadServerConfig, serverConfig } from "./session.js";
import { LOCAL_TIME_ZONE, getTimeZone, refreshTimeElements, setTimeZone } from "./time.js";
import { mountEventDetailView } from "./views/event-detail.js";
import { mountEventListView } from "./views/event-list.js";
import { mountExploreView } from "./views/explore.js";
import { mountModelsView } from "./views/models.js";
import { mountNowView } from "./views/now.js";
import { mountPlaybackView } from "./views/playback.js";
import { mountReviewView } from "./views/review.js";
import { promptForSignIn } from "./views/sign-in.js";
import { mountStoriesView } from "./views/stories.js";

// `mount(main, { id, parameters, signal })` renders a view, which runs until `signal` aborts. If it
// returns a function, that receives changed URL parameters. Otherwise the view is mounted again.
const ROUTES = [
  { path: "", title: "Now", mount: mountNowView },
  { path: "events", title: "Events", mount: mountEventListView },
  { path: "events/", title: "Event", mount: mountEventDetailView, tab: "events" },
  { path: "explore", title: "Explore", mount: mountExploreView },
  { path: "playback", title: "Playback", mount: mountPlaybackView, tab: "explore" },
  { path: "stories", title: "Stories", mount: mountStoriesView, tab: "explore" },
  { path: "review", title: "Review", mount: mountReviewView },
  { path: "models", title: "Models", mount: mountModelsView },
];
const NOT_FOUND_ROUTE = { title: "Not found", mount: mountNotFoundView };
const RECONNECT_DELAY_MS = 2000;

const main = document.querySelector("main");
const nav = document.querySelector("nav");
const settings = document.querySelector("#settings");
let currentView = null;

function showCurrentRoute() {
  const { path, parameters } = getCurrentRoute();
  const hasPathChanged = currentView && currentView.path !== path;
  if (currentView?.update && !hasPathChanged) return currentView.update(parameters);
  const [, prefix, id] = path.match(/^([^/]*\/?)(.*)$/);
  const route = ROUTES.find((candidate) => candidate.path === prefix) ?? NOT_FOUND_ROUTE;
  currentView?.controller.abort();
  updateDocumentTitle({ name: route.title });
  showNavigation(route.tab ?? prefix);
  const controller = new AbortController();
  const update = route.mount(main, { id, parameters, signal: controller.signal });
  currentView = { path, controller, update };
  if (hasPathChanged) {
    scrollTo(0, 0);
    main.focus({ preventScroll: true });
  }
}

function showNavigation(activePath) {
  const renderLink = ({ path, title }) =>
    h("a", { href: buildHref(path), "aria-current": path === activePath && "page" }, title);
  setChildren(nav, ROUTES.filter((route) => !route.tab).map(renderLink));
}

function unmountView() {
  currentView?.controller.abort();
  currentView = null;
}

function remountView() {
  unmountView();
  showCurrentRoute();
}

function mountNotFoundView() {
  const link = h("a", { href: buildHref("") }, "Go to Now");
  setChildren(main, renderEmptyState("There is no such view", link));
}

function showSettings() {
  const zoneOptions = [...new Set([LOCAL_TIME_ZONE, "UTC"])].map((name) => [
    name,
    name === "UTC" ? name : `${name.split("/").at(-1).replaceAll("_", " ")} time`,
  ]);
  const onchange = ({ target }) => {
    setTimeZone(target.value);
    updateHealthBar();
    remountView();
  };
  const zoneSelect = createSelect(
    { "aria-label": "Time zone", onchange },
    zoneOptions,
    getTimeZone(),
  );
  const errorMessage = h("span", { role: "alert" });
  const signOut = () =>
    postJson("sign-out", {}).then(
      () => location.reload(),
      () => settings.prepend(setChildren(errorMessage, "You are still signed in.")),
    );
  setChildren(
    settings,
    zoneOptions.length > 1 && zoneSelect,
    serverConfig.user && h("span.user", isolateBidi(serverConfig.user)),
    serverConfig.sign_in && h("button", { onclick: signOut }, "Sign out"),
  );
}

async function connectToServer() {
  for (;;) {
    try {
      await loadServerConfig();
      liveState.error = null;
      return;
    } catch (error) {
      liveState.error = error.status === 401 ? null : error;
      updateHealthBar();
      await (liveState.error ? sleep(RECONNECT_DELAY_MS) : promptForSignIn(main));
    }
  }
}

/** Runs until the server responds with HTTP 401. */
async function runSession() {
  await connectToServer();
  const controller = new AbortController();
  const { signal } = controller;
  showSettings();
  subscribeToLiveState(updateHealthBar, signal);
  showAlertBanners(signal);
  addEventListener("hashchange", showCurrentRoute, { signal });
  addEventListener("signedout", () => controller.abort(), { signal });
  matchMedia("(prefers-color-scheme: dark)").addEventListener("change", remountView, { signal });
  const polling = pollLiveState(signal);
  showCurrentRoute();
  await polling;
  unmountView();
  for (const element of [main, nav, settings]) element.replaceChildren();
}

document.querySelector("#skip").addEventListener("click", () => main.focus());
setInterval(refreshTimeElements, 1000);
for (;;) await runSession();
