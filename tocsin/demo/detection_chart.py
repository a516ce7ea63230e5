"""Draws counts, forecast, error, likelihood and alerts, like Figure 6 of Nguyen et al."""

from collections.abc import Sequence
from pathlib import Path
from statistics import mode
from typing import Any

import numpy as np
import pyarrow as pa
from matplotlib.dates import ConciseDateFormatter
from matplotlib.figure import Figure

from tocsin.columnar.conversion import filter_rows
from tocsin.detection.event import Event

# Okabe and Ito's palette, which color-blind readers can distinguish.
BLUE, GREEN, RED, YELLOW = "#0072B2", "#009E73", "#D55E00", "#E69F00"
_BAR_WIDTH = np.timedelta64(1, "m")
_LABEL_COORDINATES = ("data", "axes fraction")
_MIN_LIKELIHOOD = 1e-12


def save_detection_chart(
    scores: pa.Table, events: Sequence[Event], path: Path, title: str = ""
) -> None:
    """Plot to `path` the `scores` of the topic of `events[0]`, else of the most frequent topic."""
    topics = scores["topic"].to_pylist()
    topic = events[0].topic if events else mode(topics or ["no topic"])
    rows = filter_rows(scores, np.array([name == topic for name in topics], bool))
    starts = rows["interval"].to_numpy().astype("datetime64[s]")
    column = {name: rows[name].to_numpy() for name in rows.column_names}

    figure = Figure(figsize=(10, 6.5), layout="constrained")
    panels: Any = figure.subplots(4, sharex=True, height_ratios=[5, 2, 2, 1])
    counts, errors, likelihoods, candidates = panels
    bar_style = {"width": _BAR_WIDTH, "align": "edge"}
    counts.bar(starts, column["count"], color=BLUE, label="counted", **bar_style)
    counts.hlines(column["forecast"], starts, starts + _BAR_WIDTH, GREEN, lw=2.5, label="forecast")
    errors.bar(starts, column["error"], color=RED, **bar_style)
    likelihood = np.maximum(column["likelihood"], _MIN_LIKELIHOOD)
    likelihoods.plot(starts + _BAR_WIDTH.astype("m8[s]") / 2, likelihood, ".", color="black")
    likelihoods.set(yscale="log", ylim=(_MIN_LIKELIHOOD / 10, 30))
    candidates.bar(starts, column["candidate"], color=YELLOW, **bar_style)
    candidates.set(yticks=[], xlabel="UTC")

    for event in (event for event in events if event.topic == topic):
        alerted_at = np.datetime64(event.alerted_at.replace(tzinfo=None))
        for panel in panels:
            panel.axvline(alerted_at, color="black", linestyle="--", linewidth=1)
        text = f"alert at {event.alerted_at:%H:%M:%S} "
        counts.annotate(text, (alerted_at, 0.97), xycoords=_LABEL_COORDINATES, ha="right", va="top")
    labels = ("posts a minute", "error", "likelihood", "candidate")
    for panel, label in zip(panels, labels, strict=True):
        panel.set_ylabel(label)
        panel.spines[["top", "right"]].set_visible(False)
    formatter = ConciseDateFormatter(candidates.xaxis.get_major_locator())  # type: ignore[no-untyped-call]
    candidates.xaxis.set_major_formatter(formatter)
    counts.set_title(title or topic.capitalize(), loc="left")
    counts.legend(loc="upper left", frameon=False)
    path.parent.mkdir(parents=True, exist_ok=True)
    figure.savefig(path, dpi=120)
