// A Leaflet map of events and post locations. Leaflet parses strings as HTML, so it is passed only
// elements and escaped text.

import { escapeHtml, getCssColor, h, isolateBidi } from "../dom.js";
import { formatCount, formatPlaceName } from "../format.js";
import { buildEventPath, buildHref } from "../router.js";
import { serverConfig } from "../session.js";
import { createBasemapLayer } from "./basemap.js";
import { isActiveEvent, renderEventTitle } from "./event-cards.js";
import { getTopicStyle, renderTopicIcon } from "./topics.js";

const WORLD_BOUNDS = [
  [-45, -150],
  [65, 160],
];
const WORLD_VIEW = { bounds: WORLD_BOUNDS, maxZoom: 2 };
const MAX_BASEMAP_ZOOM = 11;
const MAX_TILE_SERVER_ZOOM = 18;
const AREA_STYLE = { weight: 1.5, dashArray: "4 4", fillOpacity: 0.08, interactive: false };

/** A map, inside `element`, with layers of event markers, place circles and areas. */
export class EventMap {
  /**
   * Creates a map with the ARIA `label`, which is removed when `signal` aborts. Unless
   * `scrollWheelZoom` is true, the wheel zooms only while the map has focus.
   */
  constructor(label, signal, { scrollWheelZoom = false } = {}) {
    this.element = h("div.map", { role: "region", "aria-label": label });
    const map = L.map(this.element, {
      minZoom: 1,
      maxZoom: serverConfig.tiles ? MAX_TILE_SERVER_ZOOM : MAX_BASEMAP_ZOOM,
      scrollWheelZoom,
      zoomAnimation: false, // an animation throws if a change of view removes the map during it
      trackResize: false,
    });
    map.attributionControl.setPrefix("Leaflet");
    this.leafletMap = map;
    this.areaLayer = L.layerGroup().addTo(map);
    this.placeLayer = L.layerGroup().addTo(map);
    this.eventLayer = L.layerGroup().addTo(map);
    this.markersByEventId = new Map();
    this.pendingView = WORLD_VIEW;
    createTileLayer().addTo(map);
    L.control.scale({ imperial: false }).addTo(map);
    if (!scrollWheelZoom) {
      map.on("focus", () => map.scrollWheelZoom.enable());
      map.on("blur", () => map.scrollWheelZoom.disable());
    }
    const resizeObserver = new ResizeObserver(() => this.#applyPendingView());
    resizeObserver.observe(this.element);
    signal.addEventListener("abort", () => {
      resizeObserver.disconnect();
      map.remove();
    });
  }

  /** Fits the view to the `{ lat, lon }` `points`, up to `maxZoom`, or else to the world. */
  fitToPoints(points, maxZoom = 9) {
    const locatedPoints = points.filter(hasCoordinates);
    const longitudes = locatedPoints.map(({ lon }) => lon);
    const computeRange = (values) => Math.max(...values) - Math.min(...values);
    // Points on both sides of the antimeridian span a smaller range in longitudes from 0 to 360.
    const wrappedRange = computeRange(longitudes.map(toPositiveLongitude));
    this.crossesAntimeridian = wrappedRange < Math.min(computeRange(longitudes) - 1, 90);
    const bounds = locatedPoints.map((point) => this.#toLatLng(point));
    this.pendingView = bounds.length ? { bounds, maxZoom } : WORLD_VIEW;
    this.#applyPendingView();
  }

  /** Shows a marker for each of `events`. An unchanged marker is reused, so it keeps its focus. */
  showEvents(events) {
    const staleMarkers = this.markersByEventId;
    this.markersByEventId = new Map();
    this.areaLayer.clearLayers();
    const stackKeys = [];
    for (const event of events.filter(hasCoordinates)) {
      const latLng = this.#toLatLng(event);
      const isActive = isActiveEvent(event);
      // Active events in one place, such as a storm and its flood, are stacked to avoid overlap.
      const stackKey = isActive && (event.place ?? String(latLng));
      const stackIndex = stackKeys.filter((other) => other && other === stackKey).length;
      stackKeys.push(stackKey);
      const key = JSON.stringify([latLng, event.place, isActive, stackIndex]);
      let entry = staleMarkers.get(event.id);
      if (entry?.key === key) staleMarkers.delete(event.id);
      else entry = { key, marker: createMarker(event, latLng, stackIndex).addTo(this.eventLayer) };
      this.markersByEventId.set(event.id, entry);
      if (event.radius_km && isActive) {
        const { color } = getTopicStyle(event.topic);
        const circle = L.circle(latLng, { radius: event.radius_km * 1000, color, ...AREA_STYLE });
        circle.addTo(this.areaLayer).bringToBack();
      }
    }
    for (const { marker } of staleMarkers.values()) this.eventLayer.removeLayer(marker);
  }

  /** Shows `places` as circles, which are largest at `maxCount` posts. A click calls `onSelect`. */
  showPlaces(places, { onSelect, maxCount = Math.max(...places.map(({ posts }) => posts)) } = {}) {
    const [color, fillColor] = ["--surface", "--accent"].map(getCssColor);
    const style = { color, weight: 1, fillColor, fillOpacity: 0.6 };
    this.placeLayer.clearLayers();
    for (const place of sortByPostCount(places)) {
      const radius = 3 + 19 * Math.sqrt(place.posts / maxCount);
      const circle = L.circleMarker(this.#toLatLng(place), { radius, ...style });
      circle.bindTooltip(() =>
        h("span", isolateBidi(formatPlaceName(place)), `: ${formatCount(place.posts, "post")}`),
      );
      if (onSelect) circle.on("click", () => onSelect(place));
      circle.addTo(this.placeLayer);
    }
  }

  /** Opens the tooltip of the event `eventId`, and closes all others. */
  highlightEvent(eventId) {
    for (const [id, { marker }] of this.markersByEventId) {
      if (id === eventId) marker.openTooltip();
      else marker.closeTooltip();
    }
  }

  /** Returns the visible area in the format of the API's `bbox`: "west,south,east,north". */
  getBoundingBox() {
    const bounds = this.leafletMap.getBounds();
    const wrapLongitude = (lon) => L.Util.wrapNum(lon, [-180, 180], true);
    const spansWorld = bounds.getEast() - bounds.getWest() >= 360;
    const west = spansWorld ? -180 : wrapLongitude(bounds.getWest());
    const east = spansWorld ? 180 : wrapLongitude(bounds.getEast());
    const edges = [west, Math.max(bounds.getSouth(), -90), east, Math.min(bounds.getNorth(), 90)];
    return edges.map((degrees) => degrees.toFixed(2)).join(",");
  }

  /** Outlines `bbox` and fits the view to it. Returns false if `bbox` is missing or invalid. */
  showBoundingBox(bbox = "") {
    const [west, south, east, north] = bbox.split(",").map(Number);
    this.areaLayer.clearLayers();
    if (![west, south, east, north].every(Number.isFinite)) return false;
    this.crossesAntimeridian = west > east;
    const southWest = this.#toLatLng({ lat: south, lon: west });
    const bounds = [southWest, this.#toLatLng({ lat: north, lon: east })];
    const style = { color: getCssColor("--accent"), weight: 2, fill: false, interactive: false };
    L.rectangle(bounds, style).addTo(this.areaLayer);
    const maxZoom = Math.max(this.leafletMap.getZoom() ?? 0, 9);
    this.pendingView = { bounds, padding: [0, 0], maxZoom };
    this.#applyPendingView();
    return true;
  }

  #toLatLng({ lat, lon }) {
    return [lat, this.crossesAntimeridian ? toPositiveLongitude(lon) : lon];
  }

  /** Leaflet can fit bounds only once the element is attached and has a size. */
  #applyPendingView() {
    if (!this.element.clientHeight) return;
    this.leafletMap.invalidateSize({ animate: false });
    if (!this.pendingView) return;
    const { bounds, ...options } = this.pendingView;
    this.pendingView = null;
    const margin = this.element.clientHeight / 12;
    this.leafletMap.fitBounds(bounds, { padding: [margin, margin], animate: false, ...options });
  }
}

/** Returns the largest `places`, which hold 70% of the posts, so outliers do not widen the view. */
export function selectTopPlaces(places) {
  let remainingCount = 0.7 * places.reduce((sum, { posts }) => sum + posts, 0);
  return sortByPostCount(places).filter(({ posts }) => {
    remainingCount -= posts;
    return remainingCount + posts > 0;
  });
}

/** Returns a copy of `places` in descending order of post count. */
export function sortByPostCount(places) {
  return places.toSorted((a, b) => b.posts - a.posts);
}

/** Returns whether `point`, an event or a place, has been located. */
export function hasCoordinates(point) {
  return point.lat != null;
}

function toPositiveLongitude(lon) {
  return lon < 0 ? lon + 360 : lon;
}

function createTileLayer() {
  if (!serverConfig.tiles) return createBasemapLayer();
  return L.tileLayer(serverConfig.tiles.url, {
    attribution: `${escapeHtml(serverConfig.tiles.attribution)} · GeoNames (CC BY)`,
    maxZoom: MAX_TILE_SERVER_ZOOM,
    referrerPolicy: "strict-origin", // public tile servers reject a request with no Referer
  });
}

function createMarker(event, latLng, stackIndex) {
  const isActive = isActiveEvent(event);
  const title = h("span", renderEventTitle(event));
  const href = buildHref(buildEventPath(event.id));
  const link = h(
    "a.pin",
    { href, "aria-label": title.textContent, "data-active": isActive },
    renderTopicIcon(event.topic),
    h("span.pin-name", isolateBidi(event.place)),
  );
  const size = isActive ? 34 : 24;
  const offsetY = stackIndex * size;
  const iconAnchor = [size / 2, size / 2 - offsetY];
  const icon = L.divIcon({ html: link, className: "", iconSize: [size, size], iconAnchor });
  const zIndexOffset = isActive ? 500 : 0;
  const marker = L.marker(latLng, { icon, keyboard: false, riseOnHover: true, zIndexOffset });
  link.addEventListener("focus", () => marker.openTooltip());
  link.addEventListener("blur", () => marker.closeTooltip());
  return marker.bindTooltip(title, { direction: "top", offset: [0, offsetY - size / 2] });
}
