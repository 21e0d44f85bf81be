"""Shorten the gradients of many outputs, so that one tree can be grown for them all.

Splits are chosen on a few random projections of each row's gradients, which keep the gains on
average (SketchBoost: Iosipoi and Vakhrushev, 2022), and on the mean of its Hessians. The leaves'
values still come from every output's own sums.
"""

from functools import lru_cache

import numpy as np

from tabwise.boost.data.segments import BLOCK, block_start
from tabwise.jit import Program, Struct, Team, Worker, kernel
from tabwise.jit.struct import Floats2

# With the Hessian, these take two and four sweeps over the rows for each histogram.
FEW_PLANES, MOST_PLANES = 3, 7


class _Sketching(Struct):
    gradients: Floats2
    hessians: Floats2
    mixture: Floats2  # By (plane, output). The last plane is the Hessian's.
    planes: Floats2


def count_planes(n_outputs: int, is_coarse: bool) -> int:
    """Odd, because histograms sum the Hessian and the gradients two at a time."""
    return min(n_outputs | 1, FEW_PLANES if is_coarse else MOST_PLANES)


@lru_cache(maxsize=8)  # The folds of a run ask for the same ones in turn.
def _projections(key: int, shape: tuple[int, int]) -> np.ndarray:
    return (2 * np.random.default_rng(key).integers(2, size=shape) - 1) / np.sqrt(shape[0])


class Sketch:
    def __init__(
        self, gradients: np.ndarray, hessians: np.ndarray, n_planes: int, team: Team
    ) -> None:
        n_outputs, n_rows = gradients.shape
        self._team = team
        self.planes = np.empty((n_planes + 1, n_rows), np.float32)
        self._state = _Sketching(
            gradients=gradients,
            hessians=hessians,
            mixture=np.eye(n_planes + 1, n_outputs, dtype=np.float32),
            planes=self.planes,
        )
        self._state.mixture[-1] = 1 / n_outputs
        self.is_random = n_planes < n_outputs

    def __call__(self, key: int) -> tuple[np.ndarray, np.ndarray]:
        """The gradients by (plane, row), and the Hessians as one such plane."""
        self.draw(key)
        self._team.run(mix, self._state)
        return self.planes[:-1], self.planes[-1:]

    def draw(self, key: int) -> None:
        """Choose the next projections."""
        if self.is_random:
            self._state.mixture[:-1] = _projections(key, self._state.mixture[:-1].shape)

    def record(self, program: Program) -> None:
        program.run(mix, self._state)


@kernel
def mix(state: _Sketching, worker: Worker) -> None:
    n_planes, n_rows = state.planes.shape
    for turn in range(worker.index * BLOCK, n_rows, worker.count * BLOCK):
        start = block_start(turn, n_rows, worker)
        for plane in range(n_planes):
            sources = state.gradients if plane < n_planes - 1 else state.hessians
            mixed = state.planes[plane][start : start + BLOCK]
            for i in range(len(mixed)):
                mixed[i] = 0.0
            for output in range(len(sources)):
                factor, source = state.mixture[plane, output], sources[output][start:]
                for i in range(len(mixed) * (factor != 0)):
                    mixed[i] += factor * source[i]
