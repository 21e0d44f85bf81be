"""Plots of a fitted model: its importances and its learning curves."""

from collections.abc import Sequence
from typing import TYPE_CHECKING

import numpy as np

from tabwise.report.canvas import LOW, NEUTRAL, axes, largest, number, row_axes, text

if TYPE_CHECKING:
    from matplotlib.axes import Axes

_TITLES = {"gain": "Total gain", "split": "Number of splits"}


def plot_importances(
    totals: np.ndarray, names: Sequence[str], kind: str, max_columns: int | None, ax: "Axes | None"
) -> "Axes":
    shown = largest(totals, max_columns)
    ax = row_axes(ax, [text(names[j]) for j in shown])
    bars = ax.barh(range(len(shown)), totals[shown], color=LOW, height=0.7)
    ax.bar_label(bars, [number(total) for total in totals[shown]], padding=3, fontsize="small")
    ax.margins(x=0.14)
    ax.set_xlabel(_TITLES.get(kind, kind))
    return ax


def plot_learning_curves(
    results: dict[str, dict[str, list[float]]], best: int, metric: str | None, ax: "Axes | None"
) -> "Axes":
    metrics = list(dict.fromkeys(name for curves in results.values() for name in curves))
    if not metrics:
        raise ValueError("This fit scored no rows. Fit with eval_set= or validation=.")
    if metric is not None and metric not in metrics:
        raise ValueError(f"metric must be one of {metrics}, not {metric!r}.")
    metric, ax = metric or metrics[0], axes(ax)
    for name, curves in results.items():
        curve = curves.get(metric, [])
        marker = "o" if len(curve) == 1 else None
        ax.plot(range(1, len(curve) + 1), curve, label=text(name), marker=marker)
    ax.axvline(best, color=NEUTRAL, linestyle="--", linewidth=1, label=f"kept: {best:,}")
    ax.locator_params(axis="x", integer=True)
    ax.set(xlabel="Iteration", ylabel=text(metric))
    ax.legend(frameon=False)
    return ax
