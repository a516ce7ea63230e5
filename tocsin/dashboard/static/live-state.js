// Long-polls /api/now and shares the events, the health and the connection state with every view.

import { REQUEST_TIMEOUT_MS, getJson, sleep } from "./api.js";
import { getServerTime, syncServerClock } from "./time.js";

const RETRY_DELAY_MS = 1000;

/** `error` is set while polling fails. `events` and `health` are then as of `updatedAt`. */
export const liveState = { events: null, health: null, updatedAt: null, error: null };

const emitter = new EventTarget();

/** Calls `listener` after every poll until `signal` aborts, and at once if a poll has finished. */
export function subscribeToLiveState(listener, signal) {
  emitter.addEventListener("change", listener, { signal });
  if (liveState.events || liveState.error) listener();
}

/** Updates `liveState` and notifies its subscribers until `signal` aborts. */
export async function pollLiveState(signal) {
  let token;
  while (!signal.aborted) {
    // A browser allows six connections per server, so a background tab must not long-poll.
    const after = document.hidden || liveState.error ? undefined : token;
    const requestSignal = AbortSignal.any([signal, AbortSignal.timeout(REQUEST_TIMEOUT_MS)]);
    try {
      const response = await getJson("now", { after }, requestSignal);
      syncServerClock(response.now);
      token = response.token;
      const { events, health } = response;
      Object.assign(liveState, { events, health, updatedAt: getServerTime(), error: null });
    } catch (error) {
      liveState.error = error;
    }
    if (signal.aborted) break;
    emitter.dispatchEvent(new Event("change"));
    if (document.hidden || liveState.error) await sleep(RETRY_DELAY_MS);
  }
  Object.assign(liveState, { events: null, health: null, error: null });
}
