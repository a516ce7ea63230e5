// Parses and formats timestamps, in the browser's time zone or in UTC. A `timestamp` parameter is
// an ISO 8601 string or epoch milliseconds. Every displayed time includes its zone.

import { h } from "./dom.js";
import { getPreference, setPreference } from "./session.js";

export const LOCAL_TIME_ZONE = Intl.DateTimeFormat().resolvedOptions().timeZone;
export const MS_PER_MINUTE = 60_000;
const SECONDS_PER_DAY = 86_400;
const DURATION_UNITS = [
  ["year", 365.25 * SECONDS_PER_DAY],
  ["day", SECONDS_PER_DAY],
  ["h", 3600],
  ["min", 60],
  ["s", 1],
];

const formatterCache = new Map();
let timeZone = getPreference("zone") === "UTC" ? "UTC" : LOCAL_TIME_ZONE;
let clockSkewMs = 0;
let lastRefreshDate;

/** Returns the IANA name of the selected time zone. */
export function getTimeZone() {
  return timeZone;
}

/** Selects the time zone `name` and stores it as a preference. */
export function setTimeZone(name) {
  setPreference("zone", name);
  timeZone = name;
  formatterCache.clear();
}

/** Records the skew between `serverTime` and the browser's clock, which may be wrong. */
export function syncServerClock(serverTime) {
  clockSkewMs = new Date(serverTime) - Date.now();
}

/** Returns the current time on the server's clock, in epoch milliseconds. */
export function getServerTime() {
  return Date.now() + clockSkewMs;
}

/** Returns the selected zone's short name at `timestamp`, such as "PST". */
export function getZoneAbbreviation(timestamp = getServerTime()) {
  const formatter = getFormatter("zone", { timeZoneName: "short" }, "en-US");
  const parts = formatter.formatToParts(new Date(timestamp));
  return parts.find((part) => part.type === "timeZoneName").value;
}

/** Formats `timestamp` as "1 Mar 2024, 13:25:04 UTC", omitting the date if it is today. */
export function formatTime(timestamp) {
  const date = formatDate(timestamp);
  const datePrefix = date === formatDate(getServerTime()) ? "" : `${date}, `;
  const timeOfDay = getFormatter("time", { timeStyle: "medium" }).format(new Date(timestamp));
  return `${datePrefix}${timeOfDay} ${getZoneAbbreviation(timestamp)}`;
}

/** Renders the ISO 8601 `timestamp` as a <time> element. */
export function renderTime(timestamp) {
  return h("time", { datetime: timestamp, title: timestamp }, formatTime(timestamp));
}

/** Renders the ISO 8601 `timestamp` as "3 min ago". `refreshTimeElements` keeps it current. */
export function renderAge(timestamp) {
  return h("time.age", { datetime: timestamp, title: formatTime(timestamp) }, formatAge(timestamp));
}

/** Updates every age. After midnight, also adds the date to the previous day's times. */
export function refreshTimeElements() {
  const today = formatDate(getServerTime());
  const selector = lastRefreshDate === today ? "time.age" : "time";
  lastRefreshDate = today;
  for (const element of document.querySelectorAll(selector)) {
    const format = element.matches(".age") ? formatAge : formatTime;
    const text = format(element.dateTime);
    if (element.textContent !== text) element.textContent = text;
  }
}

/** Formats `seconds` in the largest unit that divides it evenly or fits into it at least twice. */
export function formatDuration(seconds) {
  const isSuitable = ([, size]) => seconds >= 2 * size || (seconds > 0 && seconds % size === 0);
  const [unit, unitSeconds] = DURATION_UNITS.find(isSuitable) ?? DURATION_UNITS.at(-1);
  const count = Math.floor(seconds / unitSeconds);
  const isPlural = unitSeconds >= SECONDS_PER_DAY && count > 1;
  return `${count} ${unit}${isPlural ? "s" : ""}`;
}

/** Formats `timestamp` as ISO 8601 in UTC, truncated to seconds. */
export function toIsoString(timestamp) {
  return new Date(timestamp).toISOString().replace(/\.\d+Z$/, "Z");
}

/** Returns the selected zone's offset from UTC at `timestamp`, positive to the east. */
export function getUtcOffsetMs(timestamp) {
  return timeZone === "UTC" ? 0 : -new Date(timestamp).getTimezoneOffset() * MS_PER_MINUTE;
}

/** Converts the ISO 8601 `text` to a datetime-local input value, or to "" if it is invalid. */
export function isoToInputValue(text) {
  const epochMs = parseTimestamp(text);
  return Number.isNaN(epochMs) ? "" : toIsoString(epochMs + getUtcOffsetMs(epochMs)).slice(0, 16);
}

/** Converts the datetime-local input `value` to ISO 8601. An empty `value` stays empty. */
export function inputValueToIso(value) {
  return value && toIsoString(timeZone === "UTC" ? `${value}Z` : value);
}

/** Parses the ISO 8601 `text` to epoch milliseconds, or NaN. As in the API, the default is UTC. */
export function parseTimestamp(text) {
  // URL decoding turns the "+" of an offset into a space.
  const [date, timeOfDay, ...offset] = (text ?? "").split(/[T ]/);
  if (!timeOfDay) return Date.parse(date);
  const time = [timeOfDay, ...offset].join("+");
  return Date.parse(`${date}T${time}${/[Z+-]/.test(time) ? "" : "Z"}`);
}

function formatDate(timestamp) {
  const formatter = getFormatter("date", { day: "numeric", month: "short", year: "numeric" });
  return formatter.format(new Date(timestamp));
}

function formatAge(timestamp) {
  const seconds = Math.floor((getServerTime() - new Date(timestamp)) / 1000);
  return seconds < 5 ? "just now" : `${formatDuration(seconds)} ago`;
}

function getFormatter(cacheKey, options, locale = "en-GB") {
  if (!formatterCache.has(cacheKey))
    formatterCache.set(cacheKey, new Intl.DateTimeFormat(locale, { ...options, timeZone }));
  return formatterCache.get(cacheKey);
}
