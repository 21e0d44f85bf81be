"""Find the largest gradient and Hessian, from which fixed-point units are chosen."""

from typing import NamedTuple

import numpy as np

from tabwise.boost.data.segments import BLOCK, block_start
from tabwise.jit import Struct, Team, Worker, kernel, ops
from tabwise.jit.struct import Floats2, Ints2, aligned_zeros
from tabwise.support.collective import ALONE, Collective

MAGNITUDE_MASK = 2**31 - 1
_LINE_INTS = 16  # Keeps the results of two threads off one cache line.


class Measured(NamedTuple):
    """Arrays by (output, row), and the largest size in each. That is NaN if any value is."""

    gradients: np.ndarray
    hessians: np.ndarray
    largest_gradient: float
    largest_hessian: float


class Measuring(Struct):
    gradients: Floats2
    hessians: Floats2
    largest: Ints2  # By thread: the bits of two float32.


class Measure:
    def __init__(self, team: Team, collective: Collective = ALONE) -> None:
        self._team, self._collective = team, collective
        self._state = self.new_state(*np.zeros((2, 0, 0), np.float32))

    def new_state(self, gradients: np.ndarray, hessians: np.ndarray) -> Measuring:
        largest = aligned_zeros((self._team.size, _LINE_INTS), np.int32)
        return Measuring(gradients=gradients, hessians=hessians, largest=largest)

    def __call__(self, gradients: np.ndarray, hessians: np.ndarray) -> Measured:
        state = self._state
        state.gradients, state.hessians = gradients, hessians
        self._team.run(measure, state)
        largest = self._collective.max(state.largest.max(axis=0)[:2]).view(np.float32)
        return Measured(gradients, hessians, *largest.tolist())


@kernel
def measure(state: Measuring, worker: Worker) -> None:
    # Sizes are compared as integers, which vectorises and lets a NaN come out on top.
    for kind in range(2):
        values, largest = state.hessians if kind else state.gradients, 0
        n_outputs, n_rows = values.shape
        for output in range(n_outputs):
            for turn in range(worker.index * BLOCK, n_rows, worker.count * BLOCK):
                start = block_start(turn, n_rows, worker)
                for row in range(start, min(start + BLOCK, n_rows)):
                    largest = max(largest, ops.float_bits(values[output, row]) & MAGNITUDE_MASK)
        state.largest[worker.index, kind] = largest
