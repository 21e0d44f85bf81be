"""The plots of the analyses."""

from collections.abc import Mapping, Sequence
from pathlib import Path
from typing import Any

import numpy as np
from matplotlib.figure import Figure

from benchmarks.harness import RUNS
from tabwise.report.canvas import HIGH, LOW, NEUTRAL

COLOURS = (LOW, HIGH, NEUTRAL)


def panels(n_panels: int, height: float = 3.4) -> tuple[Figure, Sequence[Any]]:
    figure = Figure(figsize=(4.2 * n_panels + 0.6, height), layout="constrained")
    axes = figure.subplots(1, n_panels, squeeze=False)[0]
    for ax in axes:
        ax.spines[["top", "right"]].set_visible(False)
    return figure, list(axes)


def dots(
    ax: Any, scores: Mapping[str, Sequence[float]], colours: Sequence[str], title: str
) -> None:
    """A row for each model, with a dot for each seed and a bar at their mean."""
    for row, (values, colour) in enumerate(zip(scores.values(), colours, strict=True)):
        ax.plot(values, [row] * len(values), "o", color=colour, alpha=0.6)
        ax.plot(np.mean(values), row, "|", color=colour, markersize=14)
    ax.set_yticks(range(len(scores)), list(scores))
    ax.set(ylim=(len(scores) - 0.5, -0.5), xlabel=title)
    ax.locator_params(axis="x", nbins=5)
    ax.grid(axis="y", color="0.92")


def save(figure: Figure, name: str) -> Path:
    RUNS.mkdir(exist_ok=True)
    path = RUNS / f"{name}.png"
    figure.savefig(path, dpi=110)
    print(f"Drew {path}.")
    return path
