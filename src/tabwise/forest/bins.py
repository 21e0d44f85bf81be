"""Turn rows into columns of bytes, so that every split is ``byte & mask > limit``: go right.

A numeric feature's distinct thresholds are cut into ladders of up to 255 rungs. A value's byte
is the number of rungs below it. Each ladder has two columns, in which a missing value is 0 and
255, for the splits that send it left and right. A categorical feature has a column for every
eight of its splits, which holds their answers, inverted.
"""

from typing import NamedTuple

import numpy as np

from tabwise.forest.answers import BITS, Answers, find_answers, tabulate_answers
from tabwise.forest.forest import Forest
from tabwise.forest.slots import split_slots, starts
from tabwise.jit import Struct, helper, ops
from tabwise.jit.struct import Doubles, Longs

_RUNGS = 255


class Binning(Struct):
    """Slot ``s`` fills byte columns ``first_column[s]:first_column[s + 1]``."""

    first_column: Longs
    answers: Answers
    start: Longs  # By column: where its ladder starts.
    first_stride: Longs  # By column: a ladder is padded with infinity to twice this, less one.
    rungs: Doubles


class ByteTests(NamedTuple):
    """Each has an entry for each split."""

    column: np.ndarray
    mask: np.ndarray
    limit: np.ndarray


def plan_bins(forest: Forest) -> tuple[Binning, ByteTests]:
    """Work out the byte columns, and restate each split as a test on one of them."""
    answers, bit, n_bytes = forest.prepared(tabulate_answers)
    slot, is_number = split_slots(forest), bit < 0
    threshold, rank = forest.threshold[is_number], np.zeros(len(slot), np.int64)
    rank[is_number], n_distinct = _rank_within(slot[is_number], threshold, len(n_bytes))
    first_column = starts(n_bytes + 2 * -(-n_distinct // _RUNGS))
    ladder, rung = first_column[slot] + 2 * (rank // _RUNGS), rank % _RUNGS
    tests = ByteTests(
        column=ladder + np.where(is_number, ~forest.missing_left, bit // BITS),
        mask=np.where(is_number, 255, 1 << bit % BITS).astype(np.uint8),
        limit=rung.astype(np.uint8),
    )
    binning = Binning(first_column=first_column, answers=answers)
    _fill_ladders(binning, ladder[is_number], rung[is_number], threshold)
    return binning, tests


def _rank_within(group: np.ndarray, key: np.ndarray, n_groups: int) -> tuple[np.ndarray, ...]:
    """Each key's rank among its group's distinct keys, and how many each group has."""
    keys, key_rank = np.unique(key, return_inverse=True)
    pairs, pair_rank = np.unique(group * len(keys) + key_rank, return_inverse=True)
    n_distinct = np.bincount(pairs // max(1, len(keys)), minlength=n_groups)
    return pair_rank - starts(n_distinct)[group], n_distinct


def _fill_ladders(
    binning: Binning, ladder: np.ndarray, rung: np.ndarray, threshold: np.ndarray
) -> None:
    """A ladder is known by the first of its two columns."""
    heights = np.zeros(binning.first_column[-1], np.int64)
    np.maximum.at(heights, ladder, rung + 1)
    padded = np.int64(1) << np.frexp(heights)[1]  # The next power of two above the height.
    start = starts(padded - 1)
    binning.start, binning.first_stride = start[:-1], padded // 2
    binning.rungs = np.full(start[-1], np.inf)
    binning.rungs[start[ladder] + rung] = threshold


@helper
def bin_values(
    binning: Binning, slot: int, values: np.ndarray, bins: np.ndarray, first_lane: int
) -> None:
    """Write the bytes of one slot's ``values``, which it may spoil, to ``bins[:, first_lane:]``."""
    first, stop = binning.first_column[slot], binning.first_column[slot + 1]
    answers = binning.answers
    if answers.code_start[slot] < answers.code_start[slot + 1]:
        for lane in range(len(values)):
            values[lane] = ops.bits_float(find_answers(answers, slot, values[lane]))
        for column in range(first, stop):
            table, found = answers.table[column - first :], bins[column][first_lane:]
            for lane in range(len(values)):
                found[lane] = ~table[ops.float_bits(values[lane])]
        return
    for ladder in range((stop - first) >> 1):
        column = first + 2 * ladder
        rungs, stride = binning.rungs[binning.start[column] :], binning.first_stride[column]
        low, high = bins[column][first_lane:], bins[column + 1][first_lane:]
        for lane in range(len(values)):
            low[lane] = 0
        # All the rows' binary searches advance together, so that no load waits for another.
        while stride:
            for lane in range(len(values)):
                probe = low[lane] + stride
                low[lane] = ops.choose(rungs[probe - 1] < values[lane], probe, low[lane])
            stride >>= 1
        for lane in range(len(values)):
            high[lane] = ops.choose(values[lane] == values[lane], low[lane], _RUNGS)
