// Panels, their common elements, and asynchronous content with loading, empty and error states.

import { sleep } from "../api.js";
import { h, setChildren } from "../dom.js";

const IDLE_POLL_INTERVAL_MS = 300;

/** Renders `children` in a section with the heading `title`. */
export function renderPanel(title, ...children) {
  return h("section.panel", { "aria-label": title }, h("h2", title), children);
}

/** Renders `text` as a badge. `tone` is "good", "warn", "bad", "info" or "plain". */
export function renderBadge(tone, text) {
  return h("span.badge", { "data-tone": tone }, text);
}

/** Renders `facts`, which are [term, value, detail] triples, as a description list. */
export function renderFactList(facts) {
  const renderFact = ([term, value, detail]) =>
    h("div", h("dt", term), h("dd", value, h("small", detail)));
  return h("dl.facts", facts.map(renderFact));
}

/** Renders the placeholder for content that is loading. */
export function renderSkeleton() {
  return h("div.skeleton", { role: "status", "aria-label": "Loading" });
}

/** Renders the placeholder for absent content, with a `title` and an optional `hint`. */
export function renderEmptyState(title, ...hint) {
  return h("div.state", h("p.state-title", title), hint.length > 0 && h("p", hint));
}

/** Renders the message of `error`, with a button that calls `onRetry`. */
export function renderLoadError(error, onRetry) {
  const title = h("p.state-title", "This could not be loaded");
  const retryButton = h("button", { onclick: onRetry }, "Try again");
  return h("div.state.failed", { role: "alert" }, title, h("p", error.message), retryButton);
}

/**
 * Creates an element that shows `render(await load(signal))`, or the error. `onError` must clear
 * anything that `render` drew outside the element, which would otherwise look current.
 *
 * Its `reload()` aborts a load in progress. Its `refresh()` is for timers, and keeps the content
 * on failure. A response with `retry` is rendered and requested again. Only a reload's first
 * response replaces content that has focus or an open form; other responses wait until it is idle.
 */
export function createAsyncContent(signal, load, render, onError) {
  const element = h("div.async-content", renderSkeleton());
  let activeController, renderedKey;
  const isInUse = () => element.matches(":focus-within") || element.querySelector("form");

  async function loadAndRender({ isBackground }) {
    activeController?.abort();
    const controller = new AbortController();
    activeController = controller;
    const loadSignal = AbortSignal.any([signal, controller.signal]);
    if (!isBackground) {
      element.ariaBusy = "true";
      renderedKey = null;
    }
    try {
      for (let shouldLoad = true, waitForIdle = isBackground; shouldLoad; waitForIdle = true) {
        while (waitForIdle && isInUse() && !loadSignal.aborted) await sleep(IDLE_POLL_INTERVAL_MS);
        const response = await load(loadSignal);
        if (loadSignal.aborted) return;
        if (waitForIdle && isInUse()) continue;
        const key = JSON.stringify(response);
        if (key !== renderedKey) {
          const content = await render(response);
          if (loadSignal.aborted) return;
          setChildren(element, content);
        }
        element.ariaBusy = null;
        renderedKey = key;
        shouldLoad = response.retry;
      }
    } catch (error) {
      if (error.status === undefined) console.error(error); // not an ApiError, so a bug
      if (loadSignal.aborted || isBackground) return;
      renderedKey = null;
      onError?.();
      setChildren(element, renderLoadError(error, element.reload));
    } finally {
      if (activeController === controller) {
        element.ariaBusy = null;
        activeController = null;
      }
    }
  }

  element.reload = () => loadAndRender({ isBackground: false });
  element.refresh = () => activeController || loadAndRender({ isBackground: true });
  // Deferred until the view has attached the element and read its URL parameters.
  queueMicrotask(() => activeController || element.reload());
  return element;
}
