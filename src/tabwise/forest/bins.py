"""Turn rows into columns of bytes, so that every split is ``byte & mask > limit``: go right.

A numeric feature's distinct thresholds are cut into ladders of up to 255 rungs. A value's byte
is the number of rungs below it. Each ladder has two columns, in which a missing value is 0 and
255, for the splits that send it left and right. A categorical feature has a column for every
eight of its splits, looked up by the code: a split's bit is set if the code goes right.
"""

from dataclasses import dataclass

import numpy as np

from tabwise.forest.forest import Forest
from tabwise.forest.nodes import MISSING_CODE, feature_slots, used_features
from tabwise.jit import Struct, helper
from tabwise.jit.struct import Bytes, Doubles, Longs

_RUNGS = 255
_BITS = 8
# A lookup has an entry for each code, after these two. Codes past its end count as unseen.
_UNSEEN_ENTRY, _MISSING_ENTRY, _FIRST_LEVEL_ENTRY = range(3)


class Binning(Struct):
    """Slot ``s`` fills byte columns ``first_column[s]:first_column[s + 1]``."""

    first_column: Longs
    n_entries: Longs  # By slot: the length of each of its lookups, or 0 if it is numeric.
    start: Longs  # By column: where its ladder or lookup starts.
    first_stride: Longs  # By column: a ladder is padded with infinity to twice this, less one.
    rungs: Doubles
    lookups: Bytes


@dataclass
class ByteTests:
    """For each split, ``column``, ``mask`` and ``limit``."""

    column: np.ndarray
    mask: np.ndarray
    limit: np.ndarray


def lookup_bytes(forest: Forest) -> int:
    """A bound on the size of `Binning.lookups`."""
    n_splits = np.count_nonzero(np.isnan(forest.threshold))
    return int(n_splits) // _BITS * int(forest.levels.max(initial=0))


def plan_bins(forest: Forest) -> tuple[Binning, ByteTests]:
    """Work out the byte columns, and restate each split as a test on one of them."""
    n_slots = len(forest.prepared(used_features))
    slot = forest.prepared(feature_slots)[forest.feature].astype(np.int64)
    is_category = np.isnan(forest.threshold)
    # Every categorical split counts as distinct.
    key = np.where(is_category, np.arange(len(slot)), forest.threshold)
    rank, n_distinct = _rank_within(slot, key, n_slots)

    n_entries = np.zeros(n_slots, np.int64)
    n_entries[slot[is_category]] = _FIRST_LEVEL_ENTRY
    level_split = np.repeat(np.arange(len(slot)), np.diff(forest.level_start))
    np.maximum.at(n_entries, slot[level_split], forest.levels + np.int64(_FIRST_LEVEL_ENTRY + 1))
    n_columns = np.where(n_entries > 0, -(-n_distinct // _BITS), 2 * -(-n_distinct // _RUNGS))
    first_column = _starts(n_columns)

    numeric_column = 2 * (rank // _RUNGS) + ~forest.missing_left
    tests = ByteTests(
        column=first_column[slot] + np.where(is_category, rank // _BITS, numeric_column),
        mask=np.where(is_category, 1 << rank % _BITS, 255).astype(np.uint8),
        limit=np.where(is_category, 0, rank % _RUNGS).astype(np.uint8),
    )
    binning = Binning(first_column=first_column, n_entries=n_entries)
    lookup_sizes = np.repeat(n_entries, n_columns)
    ladder = tests.column - ~forest.missing_left
    ladder_start = _fill_ladders(binning, ladder, tests.limit, forest.threshold)
    binning.start = np.where(lookup_sizes > 0, _starts(lookup_sizes)[:-1], ladder_start)
    binning.lookups = _fill_lookups(forest, tests, level_split, binning.start, lookup_sizes.sum())
    return binning, tests


def _starts(sizes: np.ndarray) -> np.ndarray:
    return np.concatenate(([0], np.cumsum(sizes, dtype=np.int64)))


def _rank_within(group: np.ndarray, key: np.ndarray, n_groups: int) -> tuple[np.ndarray, ...]:
    """Each key's rank among its group's distinct keys, and how many each group has."""
    keys, key_rank = np.unique(key, return_inverse=True)
    pairs, pair_rank = np.unique(group * len(keys) + key_rank, return_inverse=True)
    n_distinct = np.bincount(pairs // max(1, len(keys)), minlength=n_groups)
    return pair_rank - _starts(n_distinct)[group], n_distinct


def _fill_ladders(
    binning: Binning, ladder: np.ndarray, rung: np.ndarray, threshold: np.ndarray
) -> np.ndarray:
    """Set the rungs and strides, and return each column's start. ``ladder`` is the first column."""
    is_numeric = ~np.isnan(threshold)
    ladder, rung = ladder[is_numeric], rung[is_numeric].astype(np.int64)
    heights = np.zeros(binning.first_column[-1], np.int64)
    np.maximum.at(heights, ladder, rung + 1)
    padded = np.int64(1) << np.frexp(heights)[1]  # The next power of two above the height.
    starts = _starts(padded - 1)
    binning.first_stride, binning.rungs = padded // 2, np.full(starts[-1], np.inf)
    binning.rungs[starts[ladder] + rung] = threshold[is_numeric]
    return starts[:-1]


def _fill_lookups(
    forest: Forest, tests: ByteTests, level_split: np.ndarray, start: np.ndarray, size: int
) -> np.ndarray:
    goes_left = np.zeros(size, np.uint8)
    entries = start[tests.column[level_split]] + _FIRST_LEVEL_ENTRY + forest.levels
    # No bit is set twice, so adding is the same as `or`, which NumPy does far more slowly.
    np.add.at(goes_left, entries, tests.mask[level_split])
    chosen = np.isnan(forest.threshold) & forest.missing_left
    np.add.at(goes_left, start[tests.column[chosen]] + _MISSING_ENTRY, tests.mask[chosen])
    return ~goes_left


@helper
def bin_values(
    binning: Binning, slot: int, values: np.ndarray, bins: np.ndarray, first_lane: int
) -> None:
    """Write the bytes of one slot's ``values`` to ``bins[column, first_lane:]``."""
    first, stop = binning.first_column[slot], binning.first_column[slot + 1]
    n_entries, rungs, lookups = binning.n_entries[slot], binning.rungs, binning.lookups
    if n_entries:
        for lane in range(len(values)):
            code = values[lane] if values[lane] == values[lane] else MISSING_CODE
            is_known = MISSING_CODE <= code < n_entries - _FIRST_LEVEL_ENTRY
            entry = int(code) + _FIRST_LEVEL_ENTRY if is_known else _UNSEEN_ENTRY
            start = binning.start[first] + entry
            for column in range(first, stop):
                bins[column, first_lane + lane] = lookups[start + (column - first) * n_entries]
        return
    for ladder in range((stop - first) >> 1):
        column = first + 2 * ladder
        start, first_stride = binning.start[column], binning.first_stride[column]
        for lane in range(len(values)):
            value, position, stride = values[lane], start, first_stride
            while stride:
                position += stride * (rungs[position + stride - 1] < value)
                stride >>= 1
            bins[column, first_lane + lane] = position - start
            bins[column + 1, first_lane + lane] = position - start if value == value else _RUNGS
