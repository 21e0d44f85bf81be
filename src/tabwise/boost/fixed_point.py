"""Round gradients and Hessians to whole units, which makes their sums exact in any order.

Rounding is stochastic, so sums are unbiased. The unit is normally set by the largest value. When
that would leave a typical row only a few units, because of an outlier or a huge weight, the unit
follows the typical row instead and the large values get more digits.
"""

import math

import numpy as np

from tabwise.boost.growth import COUNT, GRADIENT, HESSIAN, Growth
from tabwise.boost.lanes import DIGIT_BITS, DIGIT_MAX, HEAVY, low_digit, make_addend, make_entry
from tabwise.boost.partition import BLOCK, ROW_MASK, start_root
from tabwise.boost.randomness import two_uniforms
from tabwise.jit import Struct, Team, Worker, helper, kernel, ops
from tabwise.jit.struct import Bytes, Floats, Ints2, Longs2, aligned_zeros

_TYPICAL_UNITS = 16  # Rounding then adds 0.1% to the variance of a sum.
_EXACT_SUM = 2.0**52
_LINE_WORDS = 8
_MAGNITUDE_MASK = 2**31 - 1


class _Rounding(Struct):
    growth: Growth
    gradients: Floats
    hessians: Floats
    kept: Bytes  # Empty when every row is in the sample.
    key: int
    per_gradient: float  # Units in 1.
    per_hessian: float
    largest: Ints2  # By thread: the float32 bits of the largest Hessian and gradient.
    totals: Longs2  # By (thread, plane).


class FixedPoint:
    """Prepares the root of each tree: its entries, totals and passes."""

    def __init__(self, growth: Growth, team: Team) -> None:
        self._team = team
        self._state = _Rounding(
            growth=growth,
            largest=aligned_zeros((team.size, 2 * _LINE_WORDS), np.int32),
            totals=aligned_zeros((team.size, _LINE_WORDS), np.int64),
        )
        for index in range(len(growth.passes)):
            growth.passes[index] = (HESSIAN, GRADIENT, 2.0 ** (DIGIT_BITS * index), index > 0)

    def keep_only(self, kept: np.ndarray) -> None:
        """Grow trees only on the rows flagged in ``kept``, which may change between trees."""
        self._state.kept = kept

    def measure(self, gradients: np.ndarray, hessians: np.ndarray) -> tuple[float, float]:
        """Take the next tree's rows, and return the size of their largest gradient and Hessian."""
        state = self._state
        state.gradients, state.hessians = gradients, hessians
        self._team.run(_measure, state)
        hessian, gradient = state.largest.max(axis=0)[:2].view(np.float32).tolist()
        return gradient, hessian

    def round(self, largest: tuple[float, float], units: tuple[float, float], key: int) -> None:
        """Round the rows last measured. Both pairs are (gradient, Hessian)."""
        state, growth = self._state, self._state.growth
        state.key, state.per_gradient, state.per_hessian = key, 1 / units[0], 1 / units[1]
        growth.n_passes = n_digits = _count_digits(
            max(largest[0] / units[0], largest[1] / units[1])
        )
        self._team.run(_round, state)
        if n_digits > 1:
            if len(getattr(growth, "addends", ())) < n_digits - 1:
                growth.addends = np.empty((n_digits - 1, len(state.gradients)), np.int64)
            self._team.run(_carry_digits, state)
        growth.totals[0] = state.totals.sum(axis=0)[: GRADIENT + 1]


def choose_unit(largest: float, typical: float, n_rows: int) -> float:
    """A power of two, so that scaling by it rounds nothing."""
    if largest == 0:
        return 1.0
    one_digit = _power_above(largest / (DIGIT_MAX - 1))
    if typical == 0 or typical >= _TYPICAL_UNITS * one_digit:
        return one_digit
    finest = _power_above(largest * n_rows / _EXACT_SUM)
    return max(finest, _power_above(typical / _TYPICAL_UNITS) / 2)


def _power_above(value: float) -> float:
    return math.ldexp(1.0, math.frexp(value)[1])


def _count_digits(units: float) -> int:
    n_digits = 1
    while units + 1 > DIGIT_MAX:
        units, n_digits = units / 2**DIGIT_BITS, n_digits + 1
    return n_digits


@kernel
def _measure(state: _Rounding, worker: Worker) -> None:
    # Sizes are compared as integers, which vectorises and lets a NaN come out on top.
    hessian = gradient = 0
    for start in range(worker.index * BLOCK, len(state.gradients), worker.count * BLOCK):
        for row in range(start, min(start + BLOCK, len(state.gradients))):
            hessian = max(hessian, ops.float_bits(state.hessians[row]) & _MAGNITUDE_MASK)
            gradient = max(gradient, ops.float_bits(state.gradients[row]) & _MAGNITUDE_MASK)
    state.largest[worker.index, 0], state.largest[worker.index, 1] = hessian, gradient


@helper
def _rounded(hessian: float, gradient: float, key: int, row: int) -> tuple[int, int]:
    first, second = two_uniforms(key, row)
    return np.int64(np.floor(hessian + first)), np.int64(np.floor(gradient + second))


@kernel
def _round(state: _Rounding, worker: Worker) -> None:
    partition, kept, n_rows = state.growth.partition, state.kept, len(state.gradients)
    per_hessian, per_gradient, key = state.per_hessian, state.per_gradient, state.key
    hessians, gradients, entries = state.hessians, state.gradients, partition.entries[0]
    position = partition.shard_start[worker.index]
    hessian_sum = gradient_sum = 0
    for start in range(worker.index * BLOCK, n_rows, worker.count * BLOCK):
        block = entries[position : position + min(BLOCK, n_rows - start)]
        for i in range(len(block)):
            row = start + i
            hessian, gradient = _rounded(
                hessians[row] * per_hessian, gradients[row] * per_gradient, key, row
            )
            hessian_sum += hessian  # A row outside the sample has zeros here.
            gradient_sum += gradient
            block[i] = make_entry(row, hessian, gradient)
        if len(kept):
            for i in range(len(block)):
                entries[position] = block[i]
                position += kept[start + i]
        else:
            position += len(block)
    start_root(partition, worker.index, position)
    totals = state.totals[worker.index]
    totals[COUNT] = position - partition.shard_start[worker.index]
    totals[HESSIAN], totals[GRADIENT] = hessian_sum, gradient_sum


@kernel
def _carry_digits(state: _Rounding, worker: Worker) -> None:
    """Flag the rows whose values did not fit their entries, and store their higher digits."""
    growth = state.growth
    root, entries = growth.partition.spans[worker.index, 0], growth.partition.entries[0]
    for i in range(root.start, root.stop):
        row = entries[i] & ROW_MASK
        hessian = state.hessians[row] * state.per_hessian
        gradient = state.gradients[row] * state.per_gradient
        if max(hessian, abs(gradient)) < DIGIT_MAX - 1:
            continue
        entries[i] |= HEAVY
        middle, top = _rounded(hessian, gradient, state.key, row)
        for digit in range(growth.n_passes - 1):
            middle, top = (
                middle - low_digit(middle) >> DIGIT_BITS,
                top - low_digit(top) >> DIGIT_BITS,
            )
            growth.addends[digit, row] = make_addend(low_digit(middle), low_digit(top))
