// Formats numbers and names for display.

const NUMBER_FORMAT = new Intl.NumberFormat("en");
const LANGUAGE_NAMES = new Intl.DisplayNames("en", { type: "language" });

/** The display name of each of the classifier's output heads. */
export const HEAD_NAMES = {
  related: "Related",
  informative: "Informative",
  firsthand: "First-hand",
};

/** Formats `value` with thousands separators. */
export function formatNumber(value) {
  return NUMBER_FORMAT.format(value);
}

/** Formats `count` followed by `noun`, which is pluralized unless `count` is 1. */
export function formatCount(count, noun) {
  return `${formatNumber(count)} ${noun}${count === 1 ? "" : "s"}`;
}

/** Formats `fraction` as a whole percentage, or as a dash if it is null or undefined. */
export function formatPercent(fraction) {
  return fraction == null ? "–" : `${Math.round(fraction * 100)}%`;
}

/** Converts the snake_case `name` to sentence case. */
export function toSentenceCase(name) {
  return name.charAt(0).toUpperCase() + name.slice(1).replaceAll("_", " ");
}

/** Returns the English name for the BCP 47 language `tag`, or `tag` itself if it is invalid. */
export function formatLanguageName(tag) {
  try {
    return LANGUAGE_NAMES.of(tag);
  } catch {
    return tag; // a post's language tag is not validated
  }
}

/** Formats a place as its `name` and `country`, or as `lat` and `lon` if it has no name. */
export function formatPlaceName({ name, country, lat, lon }) {
  if (!name) return `${lat.toFixed(1)}°, ${lon.toFixed(1)}°`;
  return country ? `${name}, ${country}` : name;
}
