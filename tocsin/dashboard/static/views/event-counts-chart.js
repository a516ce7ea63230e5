// The chart of an event's post counts against their forecast.

import { renderEmptyState } from "../components/panel.js";
import { createBarSeries, createLineSeries } from "../components/time-chart.js";
import { getTopicStyle } from "../components/topics.js";
import { getCssColor } from "../dom.js";
import { formatNumber } from "../format.js";
import { formatDuration } from "../time.js";

/** Draws the API's `timeline` of `event` in `chart`, and returns the element to show. */
export async function drawCountsChart(chart, timeline, event) {
  const { times, step_seconds: stepSeconds, posts, count, forecast, outage } = timeline;
  if (!times.length) return renderEmptyState("No counts are stored for this time");
  const [barColor, lineColor] = ["--faint", "--ink"].map(getCssColor);
  const lineStyle = { color: lineColor, shape: "hv", marker: { size: 2 }, yhoverformat: ".2f" };
  const series = [
    createBarSeries("Posts on the topic", posts, { color: barColor, isBackground: true }),
    createBarSeries("Counted as first-hand", count, { color: getTopicStyle(event.topic).color }),
    createLineSeries("Forecast", forecast, lineStyle),
  ];
  const step = formatDuration(stepSeconds);
  const maxCount = formatNumber(Math.max(...posts));
  const summary = `Posts in each ${step} against the forecast. The most is ${maxCount}.`;
  const annotations = [{ timestamp: timeline.alerted_at, text: "Alert" }];
  const yAxis = { title: { text: `posts in ${step}`, font: { size: 12 } } };
  return chart.draw({ summary, times, stepSeconds, series, outage, annotations, yAxis });
}
