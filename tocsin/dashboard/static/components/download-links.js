// Links that download files from the API.

import { buildApiUrl } from "../api.js";
import { h } from "../dom.js";

/** Renders a button with `label` that downloads the API route `path` with `parameters`. */
export function renderDownloadLink(label, path, parameters) {
  return h("a.button", { href: buildApiUrl(path, parameters), download: true }, label);
}

/** Renders the CSV and GeoJSON links for `table` ("posts" or "events") filtered by `parameters`. */
export function renderExportLinks(table, parameters) {
  return [
    renderDownloadLink("Export CSV", `export/${table}.csv`, parameters),
    renderDownloadLink("Export GeoJSON", `export/${table}.geojson`, parameters),
  ];
}
