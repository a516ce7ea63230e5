// The status line of a write request.

import { h, setChildren } from "../dom.js";

/** Creates an empty status line for `saveWithStatus`. */
export function createSaveStatus() {
  return h("p.outcome", { role: "status" });
}

/**
 * Runs `save` and shows its result or error in `statusLine`. Returns whether it succeeded.
 * Does nothing while another save with the same `statusLine` is in progress.
 */
export async function saveWithStatus(statusLine, save) {
  if (statusLine.ariaBusy) return false;
  statusLine.ariaBusy = "true";
  try {
    setChildren(statusLine, "Saving…");
    setChildren(statusLine, await save());
    return true;
  } catch (error) {
    setChildren(statusLine, h("span.error", `Not saved. ${error.message}`));
    return false;
  } finally {
    statusLine.ariaBusy = null;
  }
}
