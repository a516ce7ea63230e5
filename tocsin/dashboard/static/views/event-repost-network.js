// An event's repost network, as a graph and as a ranking of the most reposted accounts.

import { createSvgElement, h, isolateBidi } from "../dom.js";
import { formatCount } from "../format.js";
import { renderRanking } from "./event-evidence.js";

const GRAPH_SIZE = { x: 400, y: 250 };
const GRAPH_MARGIN = 22;
const MAX_RANKED_ACCOUNTS = 5;
const LAYOUT_ITERATIONS = 200;

/** Renders the graph of `nodes` and `edges`, the top `sources`, and the two totals. */
export function renderRepostNetwork({ nodes, edges, sources, reposts, accounts }) {
  if (!edges.length) return h("p.muted", "None of its posts is a repost.");
  const topSources = sources.slice(0, MAX_RANKED_ACCOUNTS);
  const positions = computeForceLayout(nodes, edges);
  const maxRepostCount = Math.max(...nodes.map(({ reposted }) => reposted));
  const renderEdge = ({ source, target }) => {
    const [start, end] = [positions.get(source), positions.get(target)];
    return createSvgElement("line", { x1: start.x, y1: start.y, x2: end.x, y2: end.y });
  };
  const renderNode = ({ name, reposted }) => {
    const { x, y } = positions.get(name);
    const rank = topSources.findIndex((source) => source.name === name) + 1;
    const radius = Math.max(3 + 13 * Math.sqrt(reposted / maxRepostCount), rank ? 8 : 0);
    return createSvgElement(
      reposted ? "g.source" : "g",
      createSvgElement("title", name),
      createSvgElement("circle", { cx: x, cy: y, r: radius }),
      rank > 0 && createSvgElement("text", { x, y }, String(rank)),
    );
  };
  const viewBox = `0 0 ${GRAPH_SIZE.x} ${GRAPH_SIZE.y}`;
  const graph = createSvgElement(
    "svg.network",
    { viewBox, role: "img", "aria-label": "The core of the retweet network" },
    edges.map(renderEdge),
    nodes.toSorted((a, b) => a.reposted - b.reposted).map(renderNode),
  );
  const rows = topSources.map(({ name, reposted }, index) => [
    [h("span.muted", `${index + 1} `), isolateBidi(name)],
    reposted,
  ]);
  const totals = `${formatCount(reposts, "repost")} among ${formatCount(accounts, "account")}`;
  const caption = h("p.lead", `${totals}. The most reposted, and by how many:`);
  return [caption, graph, renderRanking(rows)];
}

/** Maps each node's name to its Fruchterman-Reingold position. Deterministic across refreshes. */
function computeForceLayout(nodes, edges) {
  const points = nodes.map((_, index) => ({
    x: Math.sqrt(index) * Math.cos(2.4 * index),
    y: Math.sqrt(index) * Math.sin(2.4 * index),
  }));
  const positions = new Map(nodes.map(({ name }, index) => [name, points[index]]));
  const computeRepulsion = (distance) => 1 / distance ** 2;
  const computeAttraction = (distance) => -distance;
  for (let remaining = LAYOUT_ITERATIONS; remaining > 0; remaining--) {
    // Gravity keeps disconnected components near the center.
    for (const point of points) Object.assign(point, { dx: -0.6 * point.x, dy: -1.2 * point.y });
    for (const source of points)
      for (const target of points) applyForce(source, target, computeRepulsion);
    for (const { source, target } of edges) {
      applyForce(positions.get(source), positions.get(target), computeAttraction);
      applyForce(positions.get(target), positions.get(source), computeAttraction);
    }
    const temperature = remaining / LAYOUT_ITERATIONS;
    for (const point of points) {
      const stepSize = Math.min(temperature / (Math.hypot(point.dx, point.dy) + 0.01), 1);
      point.x += point.dx * stepSize;
      point.y += point.dy * stepSize;
    }
  }
  scaleToViewBox(points);
  return positions;
}

function applyForce(source, target, computeStrength) {
  const [x, y] = [target.x - source.x, target.y - source.y];
  const strength = computeStrength(Math.hypot(x, y) + 0.01);
  target.dx += x * strength;
  target.dy += y * strength;
}

function scaleToViewBox(points) {
  for (const [axis, size] of Object.entries(GRAPH_SIZE)) {
    const values = points.map((point) => point[axis]);
    const [min, max] = [Math.min(...values), Math.max(...values)];
    const scale = Math.min((size - 2 * GRAPH_MARGIN) / (max - min), 70);
    for (const point of points) point[axis] = size / 2 + (point[axis] - (min + max) / 2) * scale;
  }
}
