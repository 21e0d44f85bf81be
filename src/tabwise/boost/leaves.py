"""A grown tree's leaf values, and their addition to the scores.

Values do not come from the rounded sums that chose the splits. The rows are summed again in much
finer units, which is still exact in any order.
"""

import math

import numpy as np

from tabwise.boost.partition import BLOCK, LeafNumbers
from tabwise.jit import Struct, Team, Worker, kernel
from tabwise.jit.struct import Doubles, Floats, Longs3

_SUM_RANGE = 2.0**61
_LINE_PAIRS = 4  # Keeps the sums of two threads off one cache line.


class _Summing(Struct):
    leaf_of_row: LeafNumbers
    gradients: Floats
    hessians: Floats
    per_gradient: float
    per_hessian: float
    n_leaves: int
    sums: Longs3  # By (thread, leaf, gradient or Hessian).


class LeafSums:
    """Sums gradients and Hessians by leaf."""

    def __init__(self, leaf_of_row: np.ndarray, max_leaves: int, team: Team) -> None:
        self._team = team
        sums = np.zeros((team.size, max_leaves + _LINE_PAIRS, 2), np.int64)
        self._state = _Summing(leaf_of_row=leaf_of_row, sums=sums)

    def __call__(
        self,
        gradients: np.ndarray,
        hessians: np.ndarray,
        largest: tuple[float, float],
        n_leaves: int,
    ) -> tuple[np.ndarray, np.ndarray]:
        state = self._state
        state.gradients, state.hessians, state.n_leaves = gradients, hessians, n_leaves
        state.per_gradient = fine_scale(largest[0], len(gradients))
        state.per_hessian = fine_scale(largest[1], len(gradients))
        self._team.run(_sum_by_leaf, state)
        sums = state.sums[:, :n_leaves].sum(axis=0)
        return sums[:, 0] / state.per_gradient, sums[:, 1] / state.per_hessian


def fine_scale(largest: float, n_rows: int) -> float:
    """The largest power of two by which these rows can be scaled and summed in an int64."""
    return math.ldexp(_SUM_RANGE, -math.frexp(largest * n_rows)[1])


@kernel
def _sum_by_leaf(state: _Summing, worker: Worker) -> None:
    sums, n_rows = state.sums[worker.index], len(state.gradients)
    per_gradient, per_hessian = state.per_gradient, state.per_hessian
    for leaf in range(state.n_leaves):
        sums[leaf, 0] = sums[leaf, 1] = 0
    for start in range(worker.index * BLOCK, n_rows, worker.count * BLOCK):
        for row in range(start, min(start + BLOCK, n_rows)):
            pair = sums[state.leaf_of_row[row]]
            pair[0] += np.int64(state.gradients[row] * per_gradient)
            pair[1] += np.int64(state.hessians[row] * per_hessian)


class ScoreUpdate(Struct):
    leaf_of_row: LeafNumbers
    values: Doubles
    scores: Doubles


@kernel
def add_values(state: ScoreUpdate, worker: Worker) -> None:
    """Add to each row's score the value of its leaf."""
    scores, n_rows = state.scores, len(state.scores)
    for start in range(worker.index * BLOCK, n_rows, worker.count * BLOCK):
        for row in range(start, min(start + BLOCK, n_rows)):
            scores[row] += state.values[state.leaf_of_row[row]]
