"""Leaf values for losses without a useful Hessian: a weighted quantile of the leaf's residuals.

Huber's loss adds to the median the mean of the clipped deviations from it (Friedman, 2001).
Weights and deviations are summed as integers, so the order of the rows does not matter.
"""

from collections.abc import Callable

import numpy as np

from tabwise.boost.data.totals import fine_scale
from tabwise.boost.tree.partition import list_all_leaves
from tabwise.boost.tree.shards import ROW_MASK, Partition
from tabwise.jit import Struct, Team, Worker, helper, kernel, ops
from tabwise.jit.struct import Doubles, Floats, Longs

SUM_RANGE = 2.0**61
_SCRAMBLE = 2654435761  # Picks pivots that no ordering of the rows can make bad.

FindQuantiles = Callable[[np.ndarray, np.ndarray, np.ndarray, float, np.ndarray], np.ndarray]
"""From the rows' targets, scores and weights, a level and the leaves' sizes, to their values."""


class _Quantiles(Struct):
    partition: Partition
    targets: Doubles
    scores: Doubles
    weights: Floats
    per_weight: float
    level: float
    delta: float
    leaf_start: Longs
    next_leaf: Longs
    residuals: Doubles
    masses: Longs
    values: Doubles


class LeafQuantiles:
    """Computes leaf values from the rows that the partition lists."""

    def __init__(self, partition: Partition, delta: float, team: Team) -> None:
        n_rows, self._team = partition.store.n_rows, team
        self._state = _Quantiles(
            partition=partition,
            delta=delta,
            residuals=np.empty(n_rows),
            masses=np.empty(n_rows, np.int64),
        )

    def __call__(
        self,
        targets: np.ndarray,
        scores: np.ndarray,
        weights: np.ndarray,
        level: float,
        leaf_counts: np.ndarray,
    ) -> np.ndarray:
        state = self._state
        state.targets, state.scores, state.weights, state.level = targets, scores, weights, level
        state.per_weight = fine_scale(float(weights.max()), len(weights))
        state.leaf_start = np.concatenate(([0], np.cumsum(leaf_counts)))
        state.next_leaf, state.values = np.zeros(1, np.int64), np.zeros(len(leaf_counts))
        list_all_leaves(state.partition, self._team)
        self._team.run(_leaf_quantiles, state)
        return state.values


@kernel
def _leaf_quantiles(state: _Quantiles, worker: Worker) -> None:
    partition = state.partition
    while True:
        leaf = ops.atomic_add(state.next_leaf, 0, 1)
        if leaf >= len(state.values):
            return
        start, stop = state.leaf_start[leaf], state.leaf_start[leaf + 1]
        residuals, masses = state.residuals[start:stop], state.masses[start:stop]
        n_rows = total = 0
        for tried in range(partition.tree.n_splits + 1):
            for shard in range(worker.count * (partition.leaf_numbers[tried] == leaf)):
                span = partition.spans[shard, tried]
                for i in range(span.start, span.stop):
                    row = partition.entries[i] & ROW_MASK
                    residuals[n_rows] = state.targets[row] - state.scores[row] + 0.0  # Never -0.0.
                    masses[n_rows] = max(np.int64(state.weights[row] * state.per_weight), 1)
                    total += masses[n_rows]
                    n_rows += 1
        if n_rows:
            value = _select(residuals, masses, state.level * total)
            if state.delta > 0:
                value += _mean_deviation(residuals, masses, total, value, state.delta)
            state.values[leaf] = value


@helper
def _select(values: np.ndarray, masses: np.ndarray, wanted: float) -> float:
    """The least value with ``wanted`` mass at or below it, by quickselect. If that mass is met
    exactly, the middle between it and the next."""
    start, stop, below, next_above = 0, len(values), 0, np.inf
    while True:
        pivot = values[start + (start + stop) * _SCRAMBLE % (stop - start)]
        less_stop, less_mass = _move_to_front(values, masses, start, stop, pivot, False)
        if less_stop > start and below + less_mass >= wanted:
            stop, next_above = less_stop, pivot
            continue
        start, equal_mass = _move_to_front(values, masses, less_stop, stop, pivot, True)
        below += less_mass + equal_mass
        if below >= wanted or start == stop:
            for i in range(start, stop):
                next_above = min(next_above, values[i])
            return pivot / 2 + next_above / 2 if below == wanted and next_above < np.inf else pivot


@helper
def _move_to_front(
    values: np.ndarray, masses: np.ndarray, start: int, stop: int, pivot: float, or_equal: bool
) -> tuple[int, int]:
    """Bring values below the pivot forward, without a branch. Return their end and their mass."""
    front, mass = start, 0
    for i in range(start, stop):
        value, own = values[i], masses[i]
        is_below = (value < pivot) | or_equal & (value == pivot)
        values[i], masses[i] = values[front], masses[front]
        values[front], masses[front] = value, own
        front += is_below
        mass += own * is_below
    return front, mass


@helper
def _mean_deviation(
    values: np.ndarray, masses: np.ndarray, total: int, centre: float, delta: float
) -> float:
    reach = 0.0
    for i in range(len(values)):
        reach = max(reach, min(abs(values[i] - centre), delta))
    summed = np.int64(0)
    for i in range(len(values) * (reach > 0)):
        deviation = min(max(values[i] - centre, -delta), delta)
        summed += np.int64(deviation / reach * (masses[i] / total) * SUM_RANGE)
    return summed / SUM_RANGE * reach
