"""Plots a table of results as dots: one line for each row, one colour for each column."""

from pathlib import Path

import pandas as pd
import pyarrow as pa
from matplotlib.figure import Figure

from tocsin.demo.detection_chart import BLUE, GREEN, RED, YELLOW

_STYLES = ((BLUE, "o"), (RED, "s"), (GREEN, "^"), (YELLOW, "D"))


def plot_results(results: pd.DataFrame, columns: list[str], label: str, path: Path) -> pa.Table:
    """Plot `columns` of `results` on an axis named `label` to `path`. Return them in Arrow."""
    figure = Figure(figsize=(8, 1.6 + 0.28 * len(results)), layout="constrained")
    axes = figure.subplots()
    for column, (color, marker) in zip(columns, _STYLES, strict=False):
        axes.plot(results[column], results.iloc[:, 0], marker, color=color, label=column)
    axes.set(xlabel=label, ylim=(len(results) - 0.5, -0.5))
    axes.grid(alpha=0.3)
    figure.legend(loc="outside upper center", ncols=len(columns), frameon=False)
    path.parent.mkdir(parents=True, exist_ok=True)
    figure.savefig(path, dpi=120)
    return pa.Table.from_pandas(results)
