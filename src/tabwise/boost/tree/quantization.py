"""Round gradients and Hessians to whole units, which makes their sums exact in any order.

Rounding is stochastic, so sums are unbiased. The unit is normally set by the largest value. When
that would leave a typical row only a few units, because of an outlier or a huge weight, the unit
follows the typical row instead and the large values get more digits.
"""

import numpy as np

from tabwise.boost.data.randomness import row_id, two_offsets
from tabwise.boost.data.share import WHOLE, Share
from tabwise.boost.data.totals import power_above
from tabwise.boost.tree.magnitudes import Measured
from tabwise.boost.tree.packing import (
    DIGIT_BITS,
    DIGIT_MAX,
    HEAVY,
    low_digit,
    make_addend,
    make_entry,
)
from tabwise.boost.tree.shards import ROW_MASK, first_rows_of, start_root, take_shard
from tabwise.boost.tree.state import COUNT, GRADIENT, HESSIAN, Growth, Pass
from tabwise.jit import Struct, Team, Worker, helper, kernel, ops
from tabwise.jit.lanes import N_LANES
from tabwise.jit.struct import Bytes, Floats, Floats2, Ints, Longs2, aligned_zeros

_TYPICAL_UNITS = 16  # Rounding then adds 0.1% to the variance of a sum.
_EXACT_SUM = 2.0**52
_WHOLE = 1.5 * 2**52  # The low bits of floats around this count in ones.
_WHOLE_BITS = int(np.float64(_WHOLE).view(np.int64))
_LINE_WORDS = 8
_MOST_DIGITS = 4  # They cover `_EXACT_SUM`.


class Rounding(Struct):
    growth: Growth
    gradients: Floats2  # By (plane, row). Their number is odd, so with the Hessian they pair up.
    hessians: Floats
    kept: Bytes  # Empty when every row is in the sample.
    ids: Ints
    key: int
    per_gradient: float  # Units in 1.
    per_hessian: float
    totals: Longs2  # By (thread, plane).


class FixedPoint:
    """Prepares the root of each tree: its entries, totals and passes."""

    def __init__(self, growth: Growth, team: Team, share: Share = WHOLE) -> None:
        self._team, self._n_planes = team, growth.totals.shape[1]
        width = (self._n_planes // _LINE_WORDS + 1) * _LINE_WORDS
        self.state = Rounding(
            growth=growth, ids=share.ids, totals=aligned_zeros((team.size, width), np.int64)
        )
        passes = [
            (plane, plane + 1, 2.0 ** (DIGIT_BITS * digit), digit > 0)
            for digit in range(_MOST_DIGITS)
            for plane in range(HESSIAN, self._n_planes, 2)
        ]
        growth.passes = np.array(passes, Pass.dtype())

    def keep_only(self, kept: np.ndarray) -> None:
        """Grow trees only on the rows flagged in ``kept``, which may change between trees."""
        self.state.kept = kept

    def reserve_all_digits(self, n_rows: int) -> None:
        """For a caller that runs the kernels itself. Pages that stay untouched take no memory."""
        growth = self.state.growth
        growth.addends = np.empty((len(growth.passes) - 1, n_rows), np.int64)

    def round(self, rows: Measured, units: tuple[float, float], key: int) -> None:
        """``units`` are those of gradients and of Hessians."""
        state, growth = self.state, self.state.growth
        state.gradients, state.hessians = rows.gradients, rows.hessians[0]
        state.key = key
        set_units(state, (rows.largest_gradient, rows.largest_hessian), units)
        self._write_digits(growth.n_passes)
        growth.totals[0] = state.totals.sum(axis=0)[: self._n_planes]

    def _write_digits(self, n_passes: int) -> None:
        state, growth = self.state, self.state.growth
        self._team.run(round_rows, state)
        if n_passes > 1:
            if len(getattr(growth, "addends", ())) < n_passes - 1:
                growth.addends = np.empty((n_passes - 1, len(state.hessians)), np.int64)
            self._team.run(fill_addends, state)


@helper
def set_units(state: Rounding, largest: tuple[float, float], units: tuple[float, float]) -> None:
    """Both pairs are of gradients and of Hessians."""
    state.per_gradient, state.per_hessian = 1 / units[0], 1 / units[1]
    n_digits = _count_digits(max(largest[0] / units[0], largest[1] / units[1]))
    state.growth.n_passes = n_digits * (state.growth.totals.shape[1] // 2)


@helper
def choose_unit(largest: float, typical: float, n_rows: int) -> float:
    """A power of two, so that scaling by it rounds nothing."""
    if largest == 0:
        return 1.0
    one_digit = power_above(largest / (DIGIT_MAX - 1))
    if typical == 0 or typical >= _TYPICAL_UNITS * one_digit:
        return one_digit
    finest = power_above(largest * n_rows / _EXACT_SUM)
    return max(finest, power_above(typical / _TYPICAL_UNITS) / 2)


@helper
def _count_digits(units: float) -> int:
    n_digits = 1
    while units + 1 > DIGIT_MAX:
        units, n_digits = units / (1 << DIGIT_BITS), n_digits + 1
    return n_digits


@helper
def rounded(hessian: float, gradient: float, key: int, row: int) -> tuple[int, int]:
    first, second = two_offsets(key, row)
    return _nearest(hessian + first), _nearest(gradient + second)


@helper
def _nearest(value: float) -> int:
    """AVX2 cannot convert floats to 64-bit integers, but a sum with `_WHOLE` holds one."""
    return ops.float_bits(value + _WHOLE) - _WHOLE_BITS


@kernel
def round_rows(state: Rounding, worker: Worker) -> None:
    partition, kept, n_rows = state.growth.partition, state.kept, len(state.hessians)
    per_hessian, per_gradient, key = state.per_hessian, state.per_gradient, state.key
    hessians, gradients, entries = state.hessians, state.gradients[0], partition.entries
    shard = take_shard(partition, worker)
    position, first_rows = shard.start, first_rows_of(partition, shard)
    ids, digits = state.ids, partition.digits
    hessian_sum = gradient_sum = 0
    for k in range(len(first_rows)):
        start = first_rows[k]
        block = entries[position : position + min(N_LANES, n_rows - start)]
        for i in range(len(block)):  # Apart, so that the next loop has no branch.
            block[i] = row_id(ids, start + i)
        for i in range(len(block)):
            row = start + i
            hessian, gradient = rounded(
                hessians[row] * per_hessian, gradients[row] * per_gradient, key, block[i]
            )
            hessian_sum += hessian  # A row outside the sample has zeros here.
            gradient_sum += gradient
            block[i] = entry = make_entry(row, hessian, gradient)
            digits[row] = entry >> 32
        if len(kept):
            for i in range(len(block)):
                entries[position] = block[i]
                position += kept[start + i]
        else:
            position += len(block)
    start_root(partition, shard, position, 1)
    totals = state.totals[worker.index]
    totals[COUNT] = position - shard.start
    totals[HESSIAN], totals[GRADIENT] = hessian_sum, gradient_sum


@kernel
def fill_addends(state: Rounding, worker: Worker) -> None:
    """Store what entries have no room for: further gradients, and the digits of heavy rows."""
    growth, totals = state.growth, state.totals[worker.index]
    root, entries = growth.partition.spans[worker.index, 0], growth.partition.entries
    n_pairs = (len(state.gradients) + 1) // 2
    n_digits = growth.n_passes // n_pairs
    if n_digits == 1:
        _fill_single_digits(state, worker)
        return
    for pair in range(n_pairs):
        middles, tops = (
            state.gradients[2 * pair - 1] if pair else state.hessians,
            state.gradients[2 * pair],
        )
        per_middle = state.per_gradient if pair else state.per_hessian
        key, middle_sum, top_sum = state.key ^ pair << 32, 0, 0
        for i in range(root.start, root.stop):
            row = entries[i] & ROW_MASK
            middle, top = middles[row] * per_middle, tops[row] * state.per_gradient
            is_heavy = max(abs(middle), abs(top)) >= DIGIT_MAX - 1
            if n_pairs == 1 and not is_heavy:
                continue
            entries[i] |= HEAVY * is_heavy
            growth.partition.digits[row] = entries[i] >> 32
            middle_units, top_units = rounded(middle, top, key, row_id(state.ids, row))
            middle_sum += middle_units
            top_sum += top_units
            for index in range(pair, growth.n_passes, n_pairs):
                middle_digit, top_digit = low_digit(middle_units), low_digit(top_units)
                if index:
                    growth.addends[index - 1, row] = make_addend(middle_digit, top_digit)
                middle_units = middle_units - middle_digit >> DIGIT_BITS
                top_units = top_units - top_digit >> DIGIT_BITS
        if pair:
            totals[HESSIAN + 2 * pair], totals[GRADIENT + 2 * pair] = middle_sum, top_sum


@helper
def _fill_single_digits(state: Rounding, worker: Worker) -> None:
    """With no heavy row to look for, the loop can run over whole blocks, and so vectorises."""
    partition, totals = state.growth.partition, state.totals[worker.index]
    per_gradient = state.per_gradient
    first_rows = first_rows_of(partition, partition.shards[worker.index])
    for pair in range(1, (len(state.gradients) + 1) // 2):
        middles, tops = state.gradients[2 * pair - 1], state.gradients[2 * pair]
        key, middle_sum, top_sum = state.key ^ pair << 32, 0, 0
        for k in range(len(first_rows)):
            start = first_rows[k]
            block = state.growth.addends[pair - 1][start : start + N_LANES]
            for i in range(len(block)):
                block[i] = row_id(state.ids, start + i)
            for i in range(len(block)):
                middle, top = rounded(
                    middles[start + i] * per_gradient, tops[start + i] * per_gradient, key, block[i]
                )
                middle_sum += middle
                top_sum += top
                block[i] = make_addend(middle, top)
        totals[HESSIAN + 2 * pair], totals[GRADIENT + 2 * pair] = middle_sum, top_sum
