"""Choose the edges that cut sorted columns into bins of about equal row counts.

A value that alone would fill a bin gets its own, and the other values share the remaining bins.
Each edge lies halfway between two neighbouring values.
"""

from collections.abc import Sequence
from dataclasses import dataclass, replace

import numpy as np

from tabwise.jit import Struct, Worker, helper, kernel
from tabwise.jit.struct import Doubles, Longs

_SMALLEST_BIN = 3  # Finer bins cost time and tell nothing.
# LightGBM's default. Larger leaves would rule out a few more edges. Ignoring that lets a search's
# trials share their bins.
_MOST_MIN_LEAF = 20


@dataclass(frozen=True)
class CutRule:
    """At most ``max_bin`` bins (None: one for each value), for leaves of ``min_leaf`` rows."""

    max_bin: int | None
    min_leaf: int
    coarse: tuple[int, int] | None = None  # A column that gets fewer bins, and how many.

    def for_bins(self) -> "CutRule":
        """All of the rule that bins depend on."""
        return replace(self, min_leaf=min(self.min_leaf, _MOST_MIN_LEAF))


@dataclass(frozen=True)
class Cuts:
    """For some columns: how many edges each has, those edges, and two facts about its rows."""

    n_edges: np.ndarray
    edges: np.ndarray
    density: np.ndarray  # The share of rows outside the bin that holds zero.
    has_missing: np.ndarray


def join_cuts(parts: Sequence[Cuts]) -> Cuts:
    """The columns of each part after those of the last."""
    none = Cuts(np.zeros(0, np.int64), np.zeros(0), np.zeros(0), np.zeros(0, bool))
    fields = zip(*(vars(part).values() for part in (none, *parts)), strict=True)
    return Cuts(*map(np.concatenate, fields))


class _Cutting(Struct):
    values: Doubles  # Each column's values in ascending order, NaN last.
    value_start: Longs
    n_rows: Longs  # For each column. Rows beyond its listed values hold zero.
    min_leaf: Longs
    max_bin: int
    min_bin_rows: int
    distinct: Doubles
    counts: Longs
    edges: Doubles
    n_edges: Longs
    zero_bin_rows: Longs
    n_missing: Longs


def cut_columns(
    values: np.ndarray, value_start: np.ndarray, n_rows: np.ndarray, n_all_rows: int, rule: CutRule
) -> Cuts:
    """Cut sorted columns, each of which stands for a sample of ``n_rows`` of all rows."""
    lengths = np.diff(value_start)
    longest = int(lengths.max(initial=0)) + 1
    max_bin = rule.max_bin or longest
    state = _Cutting(
        values=values,
        value_start=value_start,
        n_rows=n_rows,
        min_leaf=rule.min_leaf * n_rows // n_all_rows,
        max_bin=max_bin,
        min_bin_rows=min(_SMALLEST_BIN, rule.min_leaf) if rule.max_bin else 1,
        distinct=np.empty(longest),
        counts=np.empty(longest, np.int64),
        edges=np.empty(np.minimum(lengths, max_bin).sum()),
        n_edges=np.zeros_like(n_rows),
        zero_bin_rows=np.zeros_like(n_rows),
        n_missing=np.zeros_like(n_rows),
    )
    _cut(state)
    edges = state.edges[: state.n_edges.sum()].copy()
    return Cuts(state.n_edges, edges, 1 - state.zero_bin_rows / n_rows, state.n_missing > 0)


@kernel
def _cut(state: _Cutting, worker: Worker) -> None:
    n_written = 0
    for column in range(len(state.n_rows)):
        n_distinct = _count_distinct(state, column)
        state.n_edges[column] = _place_edges(state, column, n_distinct, state.edges[n_written:])
        n_written += state.n_edges[column]


@helper
def _count_distinct(state: _Cutting, column: int) -> int:
    """Fill ``distinct`` and ``counts``, with the unlisted zeros in their place."""
    position, stop = state.value_start[column], state.value_start[column + 1]
    zeros = state.n_rows[column] - (stop - position)
    while position < stop and state.values[stop - 1] != state.values[stop - 1]:
        state.n_missing[column] += 1
        stop -= 1
    n_distinct = 0
    while position < stop or zeros > 0:
        if zeros > 0 and (position == stop or state.values[position] >= 0):
            value, count, zeros = 0.0, zeros, 0
        else:
            value, count = state.values[position], 1
            position += 1
        if n_distinct > 0 and value == state.distinct[n_distinct - 1]:
            state.counts[n_distinct - 1] += count
        else:
            state.distinct[n_distinct], state.counts[n_distinct] = value, count
            n_distinct += 1
    return n_distinct


@helper
def _place_edges(state: _Cutting, column: int, n_distinct: int, edges: np.ndarray) -> int:
    counts, n_rows = state.counts, state.n_rows[column] - state.n_missing[column]
    all_fit = n_distinct <= state.max_bin
    crowd = n_rows / state.max_bin
    light_rows, light_bins = n_rows, state.max_bin
    for i in range(n_distinct):
        if counts[i] >= crowd:
            light_rows -= counts[i]
            light_bins -= 1
    # No leaf can hold the rows beyond an edge this near the end, unless missing rows join them.
    margin = 0 if state.n_missing[column] else state.min_leaf[column]

    n_edges = rows_below = rows_in_bin = 0
    target = light_rows / max(light_bins, 1)
    state.zero_bin_rows[column] = -1
    for i in range(n_distinct - 1):
        rows_below += counts[i]
        rows_in_bin += counts[i]
        is_heavy = counts[i] >= crowd
        if not is_heavy:
            light_rows -= counts[i]
        before_heavy = counts[i + 1] >= crowd and 2 * rows_in_bin >= target
        is_due = all_fit or is_heavy or before_heavy or rows_in_bin >= target
        is_useful = rows_in_bin >= state.min_bin_rows and margin <= rows_below <= n_rows - margin
        if is_due and is_useful and n_edges < state.max_bin - 1:
            low, high = state.distinct[i], state.distinct[i + 1]
            middle = low / 2 + high / 2
            # Beside infinity, or between adjacent floats, the middle separates nothing.
            edges[n_edges] = (middle if low <= middle < high else low) + 0.0  # Never -0.0.
            if edges[n_edges] >= 0 and state.zero_bin_rows[column] < 0:
                state.zero_bin_rows[column] = rows_in_bin
            if not is_heavy:
                light_bins -= 1
                target = light_rows / max(light_bins, 1)
            n_edges += 1
            rows_in_bin = 0
    if state.zero_bin_rows[column] < 0:
        state.zero_bin_rows[column] = n_rows - rows_below + rows_in_bin
    return n_edges
