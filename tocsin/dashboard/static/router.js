// Hash routing. The URL fragment holds all of a view's state, as in #/explore?topic=flood.

/** Encodes the non-empty `parameters` as "?name=value", or returns "" if there are none. */
export function buildQueryString(parameters) {
  const entries = Object.entries(parameters).filter(([, value]) => value != null && value !== "");
  const query = new URLSearchParams(entries).toString();
  return query && `?${query.replaceAll("%3A", ":").replaceAll("%2C", ",")}`;
}

/** Returns the URL fragment of the view at `path` with `parameters`. */
export function buildHref(path, parameters = {}) {
  return `#/${path}${buildQueryString(parameters)}`;
}

/** Returns the path of the event `id`, which is the same for its view and its API route. */
export function buildEventPath(id) {
  return `events/${encodeURIComponent(id)}`;
}

/** Parses the URL fragment into `{ path, parameters }`. */
export function getCurrentRoute() {
  const [, path, query] = location.hash.match(/^#?\/?([^?]*)\??(.*)$/);
  return { path, parameters: Object.fromEntries(new URLSearchParams(query)) };
}

/** Merges `changes` into the URL parameters as a new history entry, and updates the view. */
export function pushUrlParameters(changes) {
  const previousUrl = location.href;
  location.hash = buildUpdatedHref(changes);
  // Applying the same filters again must still reload the data.
  if (location.href === previousUrl) dispatchEvent(new HashChangeEvent("hashchange"));
}

/** Merges `changes` into the URL parameters with no history entry and no update of the view. */
export function replaceUrlParameters(changes) {
  history.replaceState(null, "", buildUpdatedHref(changes));
}

function buildUpdatedHref(changes) {
  const { path, parameters } = getCurrentRoute();
  return buildHref(path, { ...parameters, ...changes });
}
