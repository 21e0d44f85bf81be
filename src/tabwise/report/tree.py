"""Draw the top of one tree, from left to right, so that labels have room at any width."""

import numbers
from collections.abc import Callable
from typing import TYPE_CHECKING, NamedTuple

import numpy as np

from tabwise.forest.forest import Forest
from tabwise.report.canvas import HIGH, LOW, NEUTRAL, axes, number, position, text
from tabwise.table import ColumnSpec

if TYPE_CHECKING:
    from matplotlib.axes import Axes

_DEEPEST = 7  # 128 leaves are about as many as a page can show.
_MOST_LISTED = 3


class _Box(NamedTuple):
    depth: int
    y: float
    label: str
    colour: str
    branches: list[tuple["_Box", str]]


def plot_tree(
    forest: Forest,
    index: int,
    describe: Callable[[int], ColumnSpec],
    max_depth: int,
    ax: "Axes | None",
) -> "Axes":
    index = position(index, forest.n_trees, "index")
    if not isinstance(max_depth, numbers.Integral) or not 0 < max_depth <= _DEEPEST:
        raise ValueError(f"max_depth must be from 1 to {_DEEPEST}, not {max_depth!r}.")
    boxes = _lay_out(forest, index, describe, max_depth)
    n_levels, n_rows = 1 + max(box.depth for box in boxes), 1 + max(box.y for box in boxes)
    ax = axes(ax, 0.8 + 0.55 * n_rows, 2.3 * n_levels)
    for box in boxes:
        frame = {"boxstyle": "round,pad=0.35", "facecolor": "white", "edgecolor": box.colour}
        ax.text(box.depth, box.y, box.label, ha="center", va="center", fontsize=8, bbox=frame)
        for child, answer in box.branches:
            xs, ys = [box.depth, box.depth, child.depth], [box.y, child.y, child.y]
            ax.plot(xs, ys, color=NEUTRAL, linewidth=1, zorder=0)
            side = "bottom" if child.y < box.y else "top"
            y = child.y + (0.04 if side == "top" else -0.04)
            ax.text(box.depth + 0.02, y, answer, va=side, fontsize=7, color="#555555")
    ax.set(xlim=(-0.5, n_levels - 0.5), ylim=(n_rows - 0.4, -0.6))
    ax.set_title(f"Tree {index:,} of {forest.n_trees:,}", loc="left")
    ax.set_axis_off()
    return ax


def _lay_out(
    forest: Forest, tree: int, describe: Callable[[int], ColumnSpec], max_depth: int
) -> list[_Box]:
    first, stop = forest.tree_start[tree : tree + 2]
    leaves = slice(*forest.leaf_start[tree : tree + 2])
    values, shares = forest.leaf_value[leaves], forest.leaf_count[leaves].astype(np.float64)
    shares /= shares.sum() or 1
    ends: list[_Box] = []
    splits: list[_Box] = []

    def place(node: int, depth: int) -> _Box:
        if node < 0 or depth == max_depth:
            below = _leaves_below(forest.children[first:stop], node)
            label, colour = f"{len(below)} more leaves", NEUTRAL
            if node < 0:
                label = _listed([number(value, "+") for value in values[~node]])
                colour = NEUTRAL if values.shape[1] > 1 else HIGH if values[~node, 0] > 0 else LOW
            ends.append(
                _Box(depth, len(ends), f"{label}\n{shares[below].sum():.1%} of rows", colour, [])
            )
            return ends[-1]
        split = first + node
        yes, no = (place(child, depth + 1) for child in forest.children[split])
        answers = (
            ["yes, or missing", "no"] if forest.missing_left[split] else ["yes", "no, or missing"]
        )
        label = _question(forest, split, describe(forest.feature[split]))
        branches = list(zip((yes, no), answers, strict=True))
        splits.append(_Box(depth, (yes.y + no.y) / 2, label, "black", branches))
        return splits[-1]

    place(0 if stop > first else -1, 0)
    return splits + ends


def _leaves_below(children: np.ndarray, node: int) -> list[int]:
    nodes = [node]
    for each in nodes:
        nodes.extend(children[each].tolist() if each >= 0 else ())
    return [~each for each in nodes if each < 0]


def _listed(labels: list[str]) -> str:
    more = len(labels) - _MOST_LISTED
    return ", ".join(labels[:_MOST_LISTED]) + (f" +{more:,}" if more > 0 else "")


def _question(forest: Forest, split: int, spec: ColumnSpec) -> str:
    name, threshold = text(spec.name, 26), float(forest.threshold[split])
    if spec.levels:
        codes = forest.levels[slice(*forest.level_start[split : split + 2])]
        return f"{name}\nin {{{_listed([text(spec.levels[code], 9) for code in codes])}}}"
    if spec.kind == "datetime" and np.isfinite(threshold):
        return f"{name}\n≤ {np.datetime_as_string(np.datetime64(int(threshold), 's'), 'auto')}"
    if spec.origin and np.isfinite(threshold):
        return f"{name}\n≤ {spec.origin + int(np.floor(threshold))}"
    return f"{name}\n≤ {round(threshold, 30) + 0.0:.9g}" + " s" * (spec.kind == "duration")
