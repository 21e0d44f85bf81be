"""A grown tree's leaf values, and their addition to the scores.

Values do not come from the rounded sums that chose the splits. The rows are summed again in much
finer units, which is still exact in any order.
"""

from typing import Annotated

import numpy as np

from tabwise.boost.data.segments import BLOCK, block_start
from tabwise.boost.data.share import Share
from tabwise.boost.data.totals import fine_scale
from tabwise.boost.tree.magnitudes import Measured
from tabwise.boost.tree.shards import LeafNumbers
from tabwise.jit import Struct, Team, Worker, kernel
from tabwise.jit.struct import Doubles2, Floats2, Layout

_LINE_PAIRS = 4  # Keeps the sums of two threads off one cache line.
# Where one leaf has most rows, each addition would wait for the last. So rows take turns at banks.
_N_BANKS = 4


class Summing(Struct):
    leaf_of_row: LeafNumbers
    gradients: Floats2
    hessians: Floats2
    per_gradient: float
    per_hessian: float
    n_leaves: int
    sums: Annotated[np.ndarray, Layout(np.int64, 4)]  # By (thread, output, leaf, which of two).
    banks: Annotated[np.ndarray, Layout(np.int64, 3)]  # By (thread, leaf and bank, which of two).


class LeafSums:
    """Sums gradients and Hessians by (leaf, output)."""

    def __init__(
        self, leaf_of_row: np.ndarray, max_leaves: int, width: int, team: Team, share: Share
    ) -> None:
        self._team, self._share = team, share
        sums = np.zeros((team.size, width, max_leaves + _LINE_PAIRS, 2), np.int64)
        banks = np.zeros((team.size, _N_BANKS * max_leaves + _LINE_PAIRS, 2), np.int64)
        self.state = Summing(leaf_of_row=leaf_of_row, sums=sums, banks=banks)

    def __call__(self, rows: Measured, n_leaves: int) -> tuple[np.ndarray, np.ndarray]:
        state, n_rows = self.state, self._share.count(rows.gradients.shape[1])
        state.gradients, state.hessians, state.n_leaves = rows.gradients, rows.hessians, n_leaves
        state.per_gradient = per_gradient = fine_scale(rows.largest_gradient, n_rows)
        state.per_hessian = per_hessian = fine_scale(rows.largest_hessian, n_rows)
        self._team.run(sum_by_leaf, state)
        gradients, hessians = self._share.collective.sum(state.sums[:, :, :n_leaves].sum(axis=0)).T
        return gradients / per_gradient, hessians / per_hessian


@kernel
def sum_by_leaf(state: Summing, worker: Worker) -> None:
    width, n_rows = state.gradients.shape
    per_gradient, per_hessian = state.per_gradient, state.per_hessian
    for output in range(width):
        sums, banks = state.sums[worker.index, output], state.banks[worker.index]
        gradients, hessians = state.gradients[output], state.hessians[output]
        for turn in range(worker.index * BLOCK, n_rows, worker.count * BLOCK):
            start = block_start(turn, n_rows, worker)
            for row in range(start, min(start + BLOCK, n_rows)):
                pair = banks[state.leaf_of_row[row] * _N_BANKS + (row & _N_BANKS - 1)]
                pair[0] += np.int64(gradients[row] * per_gradient)
                pair[1] += np.int64(hessians[row] * per_hessian)
        for leaf in range(state.n_leaves):
            for kind in range(2):
                total = 0
                for bank in range(leaf * _N_BANKS, (leaf + 1) * _N_BANKS):
                    total += banks[bank, kind]
                    banks[bank, kind] = 0
                sums[leaf, kind] = total


class ScoreUpdate(Struct):
    leaf_of_row: LeafNumbers
    values: Doubles2  # By (leaf, output), for the outputs from `first_output` on.
    first_output: int
    scores: Doubles2


@kernel
def add_values(state: ScoreUpdate, worker: Worker) -> None:
    """Add to each row's scores the values of its leaf."""
    n_rows = state.scores.shape[1]
    for output in range(state.values.shape[1]):
        scores = state.scores[state.first_output + output]
        for turn in range(worker.index * BLOCK, n_rows, worker.count * BLOCK):
            start = block_start(turn, n_rows, worker)
            for row in range(start, min(start + BLOCK, n_rows)):
                scores[row] += state.values[state.leaf_of_row[row], output]
