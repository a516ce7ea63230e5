// The Models view: the active model version, its scores, its history, and drift.

import { getJson, pollUntilReady } from "../api.js";
import {
  createAsyncContent,
  renderBadge,
  renderEmptyState,
  renderFactList,
  renderPanel,
} from "../components/panel.js";
import { TimeChart, createLineSeries } from "../components/time-chart.js";
import { formatTopicName, getTopicStyle } from "../components/topics.js";
import { getCssColor, h, renderTable, setChildren } from "../dom.js";
import { HEAD_NAMES, formatCount, formatNumber, formatPercent, toSentenceCase } from "../format.js";
import { buildHref } from "../router.js";
import { renderTime } from "../time.js";

const TEST_SET_TITLES = { corpus: "Held-out corpus", labels: "Your labels" };
// Each is a Plotly marker symbol and its character in the legend.
const MARKER_SYMBOLS = [
  ["circle", "●"],
  ["square", "■"],
  ["diamond", "◆"],
  ["triangle-up", "▲"],
  ["x", "✖"],
  ["star", "★"],
];
const SCORE_COLUMNS = [
  ["Question", (row) => HEAD_NAMES[row.head]],
  ["Posts#", (row) => formatNumber(row.posts)],
  ["AUC#", (row) => row.auc?.toFixed(3) ?? "–"],
  ["Precision#", (row) => formatPercent(row.precision)],
  ["Recall#", (row) => formatPercent(row.recall)],
];
const DRIFT_COLUMNS = [
  ["Week to", (row) => renderTime(row.until)],
  [
    "Topic",
    (row) => [formatTopicName(row.topic), " ", row.drifted && renderBadge("warn", "Drifted")],
  ],
  ["Filter right#", (row) => formatPercent(row.filter_accuracy)],
  ["Pool right#", (row) => formatPercent(row.pool_accuracy)],
];

/** Renders the view in `main` until `signal` aborts. */
export function mountModelsView(main, { signal }) {
  const [driftChart, passRateChart] = [new TimeChart(signal), new TimeChart(signal)];
  const fetchModel = (requestSignal) => getJson("model", {}, requestSignal);
  const fetchScores = (requestSignal) =>
    pollUntilReady("model", requestSignal, (model) => model.scores);
  const scores = createAsyncContent(signal, fetchScores, renderScoreTables);

  function renderModel(model) {
    const renderChartPanel = (title, drawChart) =>
      renderPanel(
        title,
        createAsyncContent(signal, async () => model, drawChart),
      );
    const versionsPanel = renderPanel("Versions", renderDecisionList(model.decisions));
    const tableColumn = h("div.stack", renderPanel("Scores", scores), versionsPanel);
    const chartColumn = h(
      "div.stack",
      renderChartPanel("Drift", () => drawDriftChart(driftChart, model.drift)),
      renderChartPanel("What the filter passes", () =>
        drawPassRateChart(passRateChart, model.days),
      ),
    );
    const reason = model.retraining_requested;
    const notice = reason && h("p.notice", `Retraining has been requested: ${reason}`);
    const columns = h("div.columns", tableColumn, chartColumn);
    return h("div.stack", renderModelFacts(model), notice, columns);
  }

  const content = createAsyncContent(signal, fetchModel, renderModel);
  setChildren(main, h("div.page", h("header.heading", h("h1", "Models")), content));
}

function renderModelFacts({ version, shipped, topics, labels }) {
  const reviewLink = h("a", { href: buildHref("review") }, "Label some more");
  const progress = `${formatNumber(labels.new)} of ${formatNumber(labels.needed)}`;
  return renderFactList([
    ["Version in use", h("code", version), shipped ? "as it came with tocsin" : "your own"],
    ["Topics", topics.length, topics.join(", ")],
    ["Labelled posts", formatNumber(labels.posts), reviewLink],
    ["New labels", progress, "that the next retraining needs"],
  ]);
}

function renderScoreTables({ scores }) {
  const tables = Object.entries(TEST_SET_TITLES).map(([testSet, title]) => {
    const rows = scores.filter((row) => row.set === testSet && row.posts);
    if (!rows.length) return [h("h3", title), h("p.muted", "There are none to test on yet.")];
    return [h("h3", title), renderTable(SCORE_COLUMNS, rows)];
  });
  const caption =
    "The corpus is model-written, so real posts will score lower. " +
    "Corrections are hard cases, so they will too.";
  return [h("p.lead", caption), tables];
}

function renderDecisionList(decisions) {
  if (!decisions.length) return h("p.muted", "No model has been trained in this home.");
  const newestFirst = decisions.toSorted((a, b) => Date.parse(b.at) - Date.parse(a.at));
  return h("ul.lines", newestFirst.map(renderDecision));
}

function renderDecision({ at: decidedAt, action, version, reasons }) {
  const badge = renderBadge(action === "promoted" ? "good" : "plain", toSentenceCase(action));
  const paragraphs = reasons.map((reason) => h("p.muted", reason));
  return h("li", h("p.byline", badge, h("code", version), renderTime(decidedAt)), paragraphs);
}

/** `rows` has one drift measurement for each week and topic. */
async function drawDriftChart(chart, rows) {
  if (!rows.length) {
    const hint = [h("code", "tocsin drift"), " compares each week's posts with those before."];
    return renderEmptyState("No week has been examined", hint);
  }
  const times = [...new Set(rows.map(({ until }) => until))].sort();
  const topics = [...new Set(rows.map(({ topic }) => topic))];
  const series = topics.map((topic, index) => {
    const findRow = (until) => rows.find((row) => row.topic === topic && row.until === until);
    const divergences = times.map((until) => findRow(until)?.divergence ?? null);
    const [symbol, character] = MARKER_SYMBOLS[index % MARKER_SYMBOLS.length];
    const { color } = getTopicStyle(topic);
    const style = { color, marker: { symbol, size: 8 }, yhoverformat: ".3f" };
    return createLineSeries(`${character} ${formatTopicName(topic)}`, divergences, style);
  });
  const driftTimes = new Set(rows.filter((row) => row.drifted).map(({ until }) => until));
  const annotations = [...driftTimes].map((timestamp) => ({ timestamp, text: "Drift" }));
  const weekCount = formatCount(times.length, "week");
  const summary = `Divergence in ${weekCount}, with drift in ${driftTimes.size}`;
  const latestRows = rows.filter(({ until }) => until === times.at(-1));
  return [
    h("p.lead", "How far each week's posts are from those before."),
    await chart.draw({ summary, times, series, annotations, height: 200, utc: true }),
    renderTable(DRIFT_COLUMNS, latestRows),
  ];
}

/** Draws the fraction of the posts of each of `days` that were related, and first-hand. */
async function drawPassRateChart(chart, days) {
  if (!days.length) return renderEmptyState("No post is stored");
  const computeRates = (head) => days.map((day) => day[head] / day.posts);
  if (days.length === 1) {
    const [{ day, posts, related, firsthand }] = days;
    const text =
      `Of the ${formatCount(posts, "post")} of ${day} (UTC), ${formatPercent(related / posts)} ` +
      `were related and ${formatPercent(firsthand / posts)} first-hand.`;
    return h("p", `${text} A chart appears with the second day.`);
  }
  const times = days.map(({ day }) => `${day}T00:00:00Z`);
  const createRateSeries = (head, style) => {
    const options = { marker: { size: 5 }, yhoverformat: ".1%", ...style };
    return createLineSeries(HEAD_NAMES[head], computeRates(head), options);
  };
  const series = [
    createRateSeries("related", { color: getCssColor("--accent") }),
    createRateSeries("firsthand", { color: getCssColor("--ink"), dashed: true }),
  ];
  const annotations = times
    .filter((_, index) => index > 0 && days[index].model_version !== days[index - 1].model_version)
    .map((timestamp) => ({ timestamp, text: "New model" }));
  const caption =
    "The share of each day's posts. A lasting change with no event behind it is a sign of drift.";
  const summary = `Shares of related and first-hand posts over ${days.length} days`;
  const layout = { height: 200, yAxis: { tickformat: ".0%" }, utc: true };
  return [
    h("p.lead", caption),
    await chart.draw({ summary, times, series, annotations, ...layout }),
  ];
}
