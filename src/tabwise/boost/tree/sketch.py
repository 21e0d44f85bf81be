"""Shorten the gradients of many outputs, so that one tree can be grown for them all.

Splits are chosen on a few random projections of each row's gradients, which keep the gains on
average (SketchBoost: Iosipoi and Vakhrushev, 2022), and on the mean of its Hessians. The leaves'
values still come from every output's own sums.
"""

import numpy as np

from tabwise.boost.data.segments import BLOCK, block_start
from tabwise.jit import Program, Struct, Team, Worker, kernel
from tabwise.jit.struct import Floats2

MOST_PLANES = 7  # With the Hessian, four sweeps over the rows for each histogram.


class _Sketching(Struct):
    gradients: Floats2
    hessians: Floats2
    mixture: Floats2  # By (plane, output). The last plane is the Hessian's.
    planes: Floats2


def count_planes(n_outputs: int) -> int:
    """Odd, because histograms sum the Hessian and the gradients two at a time."""
    return min(n_outputs | 1, MOST_PLANES)


class Sketch:
    def __init__(self, gradients: np.ndarray, hessians: np.ndarray, team: Team) -> None:
        n_outputs, n_rows = gradients.shape
        n_planes, self._team = count_planes(n_outputs), team
        self.planes = np.empty((n_planes + 1, n_rows), np.float32)
        self._state = _Sketching(
            gradients=gradients,
            hessians=hessians,
            mixture=np.eye(n_planes + 1, n_outputs, dtype=np.float32),
            planes=self.planes,
        )
        self._state.mixture[-1] = 1 / n_outputs
        self.is_random = n_planes < n_outputs

    def __call__(self, rng: np.random.Generator) -> tuple[np.ndarray, np.ndarray]:
        """The gradients by (plane, row), and the Hessians as one such plane."""
        self.draw(rng)
        self._team.run(mix, self._state)
        return self.planes[:-1], self.planes[-1:]

    def draw(self, rng: np.random.Generator) -> None:
        """Choose the next projections."""
        if self.is_random:
            shape = self._state.mixture[:-1].shape
            self._state.mixture[:-1] = (2 * rng.integers(2, size=shape) - 1) / np.sqrt(shape[0])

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
