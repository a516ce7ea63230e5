// The built-in basemap: draws the server's vector tiles on canvases, in the theme's colors.

import { getCssColor, h } from "../dom.js";

const TILE_SIZE_PX = 512;
const TILE_EXTENT = 1024; // the range of the coordinates in a tile
const LABEL_MARGIN_PX = 14;
const ATTRIBUTION = "GSHHG · GeoNames (CC BY)";

const BasemapLayer = L.GridLayer.extend({
  createTile({ x, y, z }, done) {
    const scale = Math.min(devicePixelRatio, 2);
    const canvas = h("canvas", { width: TILE_SIZE_PX * scale, height: TILE_SIZE_PX * scale });
    const context = canvas.getContext("2d");
    context.scale(scale, scale);
    // These tiles are twice Leaflet's default size, so their zoom level is one lower.
    fetch(`outline/${z - 1}/${x}/${y}.json`)
      .then((response) => response.json())
      .then((tile) => drawTile(context, tile))
      .then(() => done(null, canvas), done);
    return canvas;
  },
});

/** Creates the Leaflet layer of the built-in basemap. */
export function createBasemapLayer() {
  const bounds = [
    [-85, -Infinity],
    [85, Infinity],
  ];
  const options = { tileSize: TILE_SIZE_PX, attribution: ATTRIBUTION, updateWhenZooming: false };
  return new BasemapLayer({ ...options, bounds });
}

function drawTile(context, { shores, borders, states, towns }) {
  const [landColor, seaColor] = ["--land", "--sea"].map(getCssColor);
  Object.assign(context, {
    lineJoin: "round",
    strokeStyle: getCssColor("--coast"),
    lineWidth: 0.7,
  });
  for (const { water, ring } of shores) {
    const path = buildPath([ring]);
    context.fillStyle = water ? seaColor : landColor;
    context.fill(path);
    context.stroke(path);
  }
  context.stroke(buildPath(states));
  Object.assign(context, { strokeStyle: getCssColor("--border-line"), lineWidth: 1 });
  context.stroke(buildPath(borders));
  Object.assign(context, {
    strokeStyle: landColor,
    lineWidth: 3,
    fillStyle: getCssColor("--muted"),
  });
  drawTownLabels(context, towns);
}

function toPixels(tileCoordinate) {
  return (tileCoordinate * TILE_SIZE_PX) / TILE_EXTENT;
}

/** Each of `polylines` is a flat array of alternating x and y coordinates. */
function buildPath(polylines) {
  const path = new Path2D();
  for (const polyline of polylines) {
    for (let index = 0; index < polyline.length; index += 2) {
      path[index ? "lineTo" : "moveTo"](toPixels(polyline[index]), toPixels(polyline[index + 1]));
    }
  }
  return path;
}

/** Labels `towns`, largest first, skipping overlaps and keeping each label inside the tile. */
function drawTownLabels(context, towns) {
  context.font = `11px ${getComputedStyle(document.body).fontFamily}`;
  context.textBaseline = "middle";
  const drawnLabels = [];
  for (const [name, ...coordinates] of towns) {
    const [x, y] = coordinates.map(toPixels);
    const width = context.measureText(name).width + 6;
    const left = x + width < TILE_SIZE_PX - LABEL_MARGIN_PX ? x : x - width;
    const isOverlapping = (other) =>
      Math.abs(other.y - y) < 2.5 * LABEL_MARGIN_PX &&
      left < other.right + 2 * LABEL_MARGIN_PX &&
      other.left < left + width + 2 * LABEL_MARGIN_PX;
    if (drawnLabels.some(isOverlapping)) continue;
    drawnLabels.push({ y, left, right: left + width });
    const textX = left === x ? x + 5 : left;
    const textY = Math.min(Math.max(y, 8), TILE_SIZE_PX - 8);
    context.strokeText(name, textX, textY);
    context.fillText(name, textX, textY);
    context.fillRect(x - 1.5, y - 1.5, 3, 3);
  }
}
