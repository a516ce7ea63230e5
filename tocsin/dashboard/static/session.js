// The server's configuration, and the user's preferences in localStorage.

import { REQUEST_TIMEOUT_MS, getJson } from "./api.js";

export const serverConfig = {};

/** Loads /api/config into `serverConfig`. Throws ApiError on failure. */
export async function loadServerConfig() {
  Object.assign(serverConfig, await getJson("config", {}, AbortSignal.timeout(REQUEST_TIMEOUT_MS)));
}

/** Returns the stored preference `name`, or null. */
export function getPreference(name) {
  try {
    return localStorage.getItem(`tocsin.${name}`);
  } catch {
    return null; // localStorage is disabled
  }
}

/** Stores `value` as the preference `name`. */
export function setPreference(name, value) {
  try {
    localStorage.setItem(`tocsin.${name}`, value);
  } catch {
    // localStorage is disabled, so the preference is not persisted.
  }
}

/** Returns the `by` field of a write request, which names the author if no user is signed in. */
export function getAuthorField() {
  const name = getPreference("name");
  return !serverConfig.user && name ? { by: name } : {};
}
