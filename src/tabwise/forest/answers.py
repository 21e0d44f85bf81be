"""Every categorical split's answer for every code, a bit each, set if the code goes left.

The bits are stored by code and not by split. So all that one row can be asked about a column lies
in a few neighbouring cache lines, where a set of bits for each split would cost a miss at every
step. Codes that no split lists share their bits with the unseen ones.
"""

from typing import NamedTuple

import numpy as np

from tabwise.forest.forest import Forest
from tabwise.forest.slots import split_slots, starts, used_features
from tabwise.jit import Struct, helper
from tabwise.jit.struct import Bytes, Longs
from tabwise.table import MISSING, UNSEEN

BITS = 8


class Answers(Struct):
    """In slot ``s``, a code's bits start at byte ``offsets[code_start[s] + code - UNSEEN]``."""

    slots: Longs  # Those that are categorical.
    code_start: Longs
    offsets: Longs
    table: Bytes  # Its first byte is zero, and belongs to no code.


class Questions(NamedTuple):
    answers: Answers
    bit: np.ndarray  # By split: its place among its slot's splits, or -1 if it is numeric.
    n_bytes: np.ndarray  # By slot: the bytes that a code has.


def tabulate_answers(forest: Forest) -> Questions:
    """Use as ``forest.prepared(tabulate_answers)``."""
    slot, n_slots = split_slots(forest), len(forest.prepared(used_features))
    splits = np.flatnonzero(np.isnan(forest.threshold))
    splits = splits[np.argsort(slot[splits], kind="stable")]
    n_splits = np.bincount(slot[splits], minlength=n_slots)
    bit, n_bytes = np.full(len(slot), -1), -(-n_splits // BITS)
    bit[splits] = np.arange(len(splits)) - starts(n_splits)[slot[splits]]

    # The pairs of a split and a code that goes left there.
    with_missing = splits[forest.missing_left[splits]]
    asked = np.append(np.repeat(np.arange(len(slot)), np.diff(forest.level_start)), with_missing)
    codes = np.append(forest.levels, np.full(len(with_missing), MISSING, np.int64)) - UNSEEN
    n_codes = (n_splits > 0) * (MISSING - UNSEEN + 1)
    np.maximum.at(n_codes, slot[asked], codes + 1)
    code_start = starts(n_codes)
    entries = code_start[slot[asked]] + codes

    unseen_entry = np.repeat(code_start[:-1], n_codes)
    has_own = np.zeros(code_start[-1], bool)
    has_own[entries] = has_own[unseen_entry] = True
    offsets = 1 + starts(has_own * np.repeat(n_bytes, n_codes))
    table = np.zeros(offsets[-1], np.uint8)
    offsets = np.where(has_own, offsets[:-1], offsets[unseen_entry])
    # No bit is set twice, so adding is the same as `or`, which NumPy does far more slowly.
    byte, place = np.divmod(bit, BITS)
    np.add.at(table, offsets[entries] + byte[asked], (1 << place).astype(np.uint8)[asked])
    answers = Answers(
        slots=np.flatnonzero(n_splits), code_start=code_start, offsets=offsets, table=table
    )
    return Questions(answers, bit, n_bytes)


@helper
def find_answers(answers: Answers, slot: int, code: float) -> int:
    """The byte at which a code's bits start. NaN is missing too."""
    first, entry = answers.code_start[slot], (code if code == code else MISSING) - UNSEEN
    is_listed = 0 < entry < answers.code_start[slot + 1] - first
    return answers.offsets[first + np.int64(entry) if is_listed else first]
