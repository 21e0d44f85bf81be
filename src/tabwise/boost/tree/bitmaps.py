"""A set of rows as a bit for each row of a shard.

A column's codes are compared a vector at a time, so dividing a bitmap costs a small fraction of a
cycle for each row of the table, where dividing a list costs several for each row of the leaf.
Bit ``i`` of vector ``k`` stands for the row ``first_rows[k] + i``.
"""

import math

import numpy as np

from tabwise.jit import helper, lanes, ops
from tabwise.jit.lanes import N_LANES

WORD_BITS = 64
VECTOR_WORDS = N_LANES // WORD_BITS
_LINE, _VECTORS_AHEAD = 64, 16  # The hardware's own prefetcher loses track at each new block.
_UNROLLED = 4
_ROWS_AT_ONCE = 1024  # Their numbers stay in L1 until their digits are fetched.
N_FOUND = _ROWS_AT_ONCE + 2 * N_LANES  # One more vector, and what is written past its last row.


@helper
def mark_all(bitmap: np.ndarray, first_rows: np.ndarray, n_rows: int) -> None:
    for k in range(len(first_rows)):
        for part in range(VECTOR_WORDS):
            n_left = max(n_rows - first_rows[k] - part * WORD_BITS, 0)
            bitmap[k * VECTOR_WORDS + part] = -1 if n_left >= WORD_BITS else (1 << n_left) - 1


@helper
def mark_codes(
    bitmap: np.ndarray,
    first_rows: np.ndarray,
    codes: np.ndarray,
    ranges: np.ndarray,
    spare: np.ndarray,
) -> None:
    """Mark the rows whose code is in a range. Only the first range may hold several codes."""
    low, high = ranges[0, 0], ranges[0, 1]
    for k in range(len(first_rows)):
        soon = first_rows[min(k + _VECTORS_AHEAD, len(first_rows) - 1)]
        for line in range(0, N_LANES, _LINE):
            ops.prefetch(codes, soon + line)
        own = codes[first_rows[k] :]
        if len(own) < N_LANES:
            for i in range(len(own)):
                spare[i] = own[i]
            own = spare
        vector = lanes.load(own)
        # Zero in the lanes that match. If the loop carried conditions in place of these bytes, LLVM
        # would take them apart lane by lane on AVX2, at ten times the cost.
        misses = lanes.equal(lanes.within(vector, low, high), lanes.splat(0))
        for i in range(1, len(ranges)):
            misses = lanes.least(misses, lanes.minus(vector, lanes.splat(ranges[i, 0])))
        lanes.store_bits(bitmap[k * VECTOR_WORDS :], lanes.equal(misses, lanes.splat(0)))


@helper
def divide_bits(near: np.ndarray, far: np.ndarray) -> int:
    """Keep in ``far`` only rows of ``near``, and take them out of that. Return how many."""
    n_far = 0
    for word in range(len(near)):
        far[word] = both = near[word] & far[word]
        near[word] ^= both
        n_far += ops.count_bits(both)
    return n_far


@helper
def write_marked(
    bitmap: np.ndarray, first_rows: np.ndarray, by_row: np.ndarray, value: int, spare: np.ndarray
) -> None:
    for k in range(len(first_rows)):
        lanes.store(spare, lanes.load_bits(bitmap[k * VECTOR_WORDS :]))
        own = by_row[first_rows[k] : first_rows[k] + N_LANES]
        for i in range(len(own)):
            own[i] ^= (own[i] ^ value) & np.int8(spare[i])  # As a condition it would be a branch.


@helper
def list_bits(
    bitmap: np.ndarray,
    first_rows: np.ndarray,
    digits: np.ndarray,
    entries: np.ndarray,
    found: np.ndarray,
) -> None:
    """Fill ``entries``, which has a place for each marked row, with the rows and their digits.

    A loop that ended with each word's last bit would be mispredicted once a word. So it goes on
    for as many bits as nearly all words have, and the next word's rows overwrite the surplus.
    """
    mean = len(entries) / max(len(bitmap), 1)
    usual = min(int(mean + 1.5 * math.sqrt(mean)) + 1, WORD_BITS)
    n_found = n_listed = 0
    for k in range(len(first_rows)):
        for part in range(VECTOR_WORDS):
            word, first = bitmap[k * VECTOR_WORDS + part], first_rows[k] + part * WORD_BITS
            n_bits = ops.count_bits(word)
            place, stop = n_found, n_found + max(n_bits, usual)
            while place < stop:
                for i in range(_UNROLLED):
                    found[place + i] = row = first + ops.lowest_bit(word)
                    ops.prefetch(digits, row)
                    word &= word - 1
                place += _UNROLLED
            n_found += n_bits
        if n_found >= _ROWS_AT_ONCE or k == len(first_rows) - 1:
            for i in range(n_found):
                entries[n_listed + i] = digits[found[i]] << 32 | found[i]
            n_listed, n_found = n_listed + n_found, 0
