// Time series charts. Plotly is large, so it is loaded only when the first chart is drawn.

import { ApiError } from "../api.js";
import { escapeHtml, getCssColor, h, setChildren } from "../dom.js";
import { getUtcOffsetMs, getZoneAbbreviation, toIsoString } from "../time.js";

const PLOTLY_CONFIG = { displayModeBar: false, showTips: false, doubleClick: false };
const FULL_HEIGHT = { yref: "paper", y0: 0, y1: 1 };
const HATCH_STYLE = {
  fillmode: "overlay",
  fgcolor: "#fff",
  fgopacity: 0.6,
  size: 6,
  solidity: 0.25,
};

let plotlyPromise;

function loadPlotly() {
  plotlyPromise ??= new Promise((resolve, reject) => {
    const onerror = () => {
      plotlyPromise = null;
      reject(new ApiError("The server did not send the chart library.", 0));
    };
    document.head.append(h("script", { src: "vendor/plotly.js", onload: resolve, onerror }));
  });
  return plotlyPromise;
}

/** A Plotly chart with a time axis and an HTML legend, both inside `element`. */
export class TimeChart {
  /** The chart is purged when `signal` aborts. A drag calls `onSelectRange(startMs, endMs)`. */
  constructor(signal, { onSelectRange } = {}) {
    this.plot = h("div.chart", { role: "img" });
    this.legend = h("ul.legend");
    this.element = h("div", this.legend, this.plot);
    this.signal = signal;
    this.onSelectRange = onSelectRange;
    const resizeObserver = new ResizeObserver(() => {
      if (this.plot.clientWidth !== this.width) this.#plotFigure();
    });
    resizeObserver.observe(this.plot);
    signal.addEventListener("abort", () => {
      resizeObserver.disconnect();
      window.Plotly?.purge(this.plot);
    });
  }

  /**
   * Draws `series` (from `createBarSeries` or `createLineSeries`) at `times`, and returns the
   * chart's element. `summary` is its ARIA label and `stepSeconds` the bar width. `annotations`
   * are `{ timestamp, text }`. `outage` is true for each step without data. `yAxis` overrides
   * Plotly's axis options, and `utc` ignores the selected time zone.
   */
  async draw({
    summary,
    times,
    stepSeconds,
    series,
    annotations = [],
    outage = [],
    yAxis = {},
    height = 240,
    utc = false,
  }) {
    await loadPlotly();
    if (this.signal.aborted) return this.element;
    // Plotly has no time zones. One offset for the whole axis keeps it linear across a DST change.
    this.utcOffsetMs = utc ? 0 : getUtcOffsetMs(times.at(-1));
    const zoneName = utc ? "UTC" : getZoneAbbreviation(times.at(-1));
    const x = times.map((timestamp) => this.#toAxisTime(timestamp));
    const [ink, muted, rule, surface] = ["--ink", "--muted", "--rule", "--surface"].map(
      getCssColor,
    );
    const barSize = { width: stepSeconds * (times.length > 200 ? 1000 : 880), offset: 0 };
    const traces = series.map(({ trace }) => ({
      x,
      ...(trace.type === "bar" && barSize),
      ...trace,
    }));
    const outageShapes = findTrueRuns(outage).map(([firstIndex, lastIndex]) => ({
      ...FULL_HEIGHT,
      type: "rect",
      x0: x[firstIndex],
      x1: this.#toAxisTime(times[lastIndex], stepSeconds),
      layer: "below",
      fillcolor: muted,
      opacity: 0.2,
      line: { width: 0 },
    }));
    const annotationLines = annotations.map(({ timestamp }) => ({
      ...FULL_HEIGHT,
      type: "line",
      x0: this.#toAxisTime(timestamp),
      x1: this.#toAxisTime(timestamp),
      line: { color: ink, width: 1.5, dash: "dot" },
    }));
    const hasSmallCounts = stepSeconds && series.every(({ trace }) => trace.y.every((y) => y < 4));
    const layout = {
      height,
      margin: { l: 8, r: 8, t: annotations.length ? 22 : 6, b: 8 },
      font: { family: getComputedStyle(document.body).fontFamily, size: 12, color: muted },
      paper_bgcolor: "transparent",
      plot_bgcolor: "transparent",
      showlegend: false,
      barmode: series.some(({ isBackground }) => isBackground) ? "overlay" : "stack",
      hovermode: "x unified",
      hoverlabel: { bgcolor: surface, bordercolor: rule, font: { color: ink } },
      // On a touch screen a drag must scroll the page.
      dragmode: this.onSelectRange && matchMedia("(pointer: fine)").matches ? "select" : false,
      selectdirection: "h",
      xaxis: {
        type: "date",
        fixedrange: true,
        automargin: true,
        showgrid: false,
        linecolor: rule,
        ticks: "outside",
        tickcolor: rule,
        tickangle: 0,
        unifiedhovertitle: { text: `%{x|%-d %b %Y, %H:%M} ${zoneName}` },
        ...(stepSeconds && { range: [x[0], this.#toAxisTime(times.at(-1), stepSeconds)] }),
      },
      yaxis: {
        fixedrange: true,
        automargin: true,
        rangemode: "tozero",
        gridcolor: rule,
        zeroline: false,
        nticks: 5,
        ...(hasSmallCounts && { dtick: 1 }), // avoids fractional ticks
        ...yAxis,
      },
      shapes: [...outageShapes, ...annotationLines],
      annotations: annotations.map(({ timestamp, text }) => ({
        x: this.#toAxisTime(timestamp),
        yref: "paper",
        y: 1,
        yanchor: "bottom",
        xanchor: "left",
        xshift: -4,
        showarrow: false,
        text: escapeHtml(text),
        font: { color: ink },
      })),
    };
    this.figure = { traces, layout };
    this.plot.style.height = `${height}px`;
    this.#plotFigure();
    this.plot.ariaLabel = summary;
    const outageKey = h("span.key", { style: { "--key": muted, opacity: 0.3 } });
    setChildren(
      this.legend,
      series.map(({ legendKey, name }) => h("li", legendKey, name)),
      outageShapes.length > 0 && h("li", outageKey, "No data: outage"),
      h("li.zone", `Times in ${zoneName}`),
    );
    return this.element;
  }

  /** Plotly can lay out a figure only once the element is attached and has a width. */
  #plotFigure() {
    if (!this.figure || !this.plot.clientWidth) {
      this.width = null;
      return;
    }
    const isFirstPlot = !this.plot.on; // Plotly adds the method `on`
    this.width = this.plot.clientWidth;
    const { traces, layout } = this.figure;
    Plotly.react(this.plot, traces, { ...layout, width: this.width }, { ...PLOTLY_CONFIG });
    if (!isFirstPlot || !this.onSelectRange) return;
    this.plot.on("plotly_selected", (selection) => {
      if (selection?.range) this.onSelectRange(...selection.range.x.map((x) => this.#toEpochMs(x)));
    });
  }

  /** Converts `timestamp` plus `extraSeconds` to local time with no zone suffix. */
  #toAxisTime(timestamp, extraSeconds = 0) {
    return toIsoString(Date.parse(timestamp) + this.utcOffsetMs + extraSeconds * 1000).slice(0, -1);
  }

  #toEpochMs(axisTime) {
    const [date, timeOfDay = "00:00"] = axisTime.split(" ");
    return Date.parse(`${date}T${timeOfDay}Z`) - this.utcOffsetMs;
  }
}

/** Creates bars `name` of heights `y`. All bars are stacked, unless a series `isBackground`. */
export function createBarSeries(name, y, { color, hatch = "", isBackground = false }) {
  const marker = { color, pattern: { shape: hatch, ...HATCH_STYLE } };
  const trace = { type: "bar", name: escapeHtml(name), y, marker, yhoverformat: ",.3~f" };
  const legendKey = h("span.key", { style: { "--key": color }, "data-hatch": hatch });
  return { name, legendKey, isBackground, trace };
}

/** Creates the line `name` through the values `y`. `options` are added to the Plotly trace. */
export function createLineSeries(name, y, { color, dashed = false, shape = "linear", ...options }) {
  const line = { color, width: 1.75, dash: dashed ? "dash" : "solid", shape };
  const trace = { type: "scatter", mode: "lines+markers", name: escapeHtml(name), y, line };
  const style = { "--key": color, "border-top-style": dashed ? "dashed" : "solid" };
  return { name, legendKey: h("span.key.line", { style }), trace: { ...trace, ...options } };
}

/** Returns the [first, last] indices of each run of true values in `mask`. */
function findTrueRuns(mask) {
  const runs = [];
  mask.forEach((isSet, index) => {
    if (isSet && mask[index - 1]) runs.at(-1)[1] = index;
    else if (isSet) runs.push([index, index]);
  });
  return runs;
}
