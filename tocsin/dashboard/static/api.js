// Client of the JSON API. URLs are relative, so a proxy can serve the page under a path prefix.

import { buildQueryString } from "./router.js";

/** For routes that respond within 5 s, so a longer wait means that the connection is lost. */
export const REQUEST_TIMEOUT_MS = 15_000;

/** A request that failed or got no response. */
export class ApiError extends Error {
  /** `status` is the HTTP status code, or 0 if there was no response. */
  constructor(message, status) {
    super(message);
    this.status = status;
  }
}

/** Returns the URL of the API route `path`, with `parameters` as its query string. */
export function buildApiUrl(path, parameters = {}) {
  return `api/${path}${buildQueryString(parameters)}`;
}

/** GETs `path` with the query `parameters`. Throws ApiError on failure or if `signal` aborts. */
export function getJson(path, parameters, signal) {
  return fetchJson(buildApiUrl(path, parameters), { signal });
}

/** POSTs `body` as JSON to `path`. Throws ApiError on failure. */
export function postJson(path, body) {
  const headers = { "Content-Type": "application/json" };
  return fetchJson(buildApiUrl(path), { method: "POST", headers, body: JSON.stringify(body) });
}

/** GETs `path` with exponential backoff until `isReady(body)` is true or `signal` aborts. */
export async function pollUntilReady(path, signal, isReady = (body) => body.ready !== false) {
  for (let delayMs = 200; ; delayMs = Math.min(delayMs * 1.5, 2000)) {
    const body = await getJson(path, {}, signal);
    if (isReady(body)) return body;
    await sleep(delayMs);
  }
}

/** Resolves after `milliseconds`. */
export function sleep(milliseconds) {
  return new Promise((resolve) => setTimeout(resolve, milliseconds));
}

async function fetchJson(url, options) {
  let response, text;
  try {
    response = await fetch(url, options);
    text = await response.text();
  } catch {
    throw new ApiError("The server did not answer.", 0);
  }
  const { status } = response;
  if (status === 401) dispatchEvent(new Event("signedout"));
  const isJson = response.headers.get("Content-Type")?.includes("json");
  if (response.ok && isJson) return JSON.parse(text);
  const message = isJson && JSON.parse(text).error;
  throw new ApiError(message || `The server's answer (${status}) is not tocsin's.`, status);
}
