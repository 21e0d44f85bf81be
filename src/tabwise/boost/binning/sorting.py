"""Sort the samples that bin edges come from.

NumPy's vectorised sort is the quickest, except on AMD's Zen 4, which runs one of its instructions
slowly: there it took a tenth of a wide table's fit. That CPU gets a radix sort, which skips the low
digits that are zero in all values, as most are when they came from float32 or small integers.
"""

import numpy as np
from llvmlite.binding import get_host_cpu_name

from tabwise.jit import Struct, Worker, kernel
from tabwise.jit.struct import Ints, Longs, Longs2

_DIGIT_BITS = 12  # Three digits cover a float32, and their counters fit the L1 cache.
_N_BUCKETS = 2**_DIGIT_BITS
_FEWEST_VALUES = 2 * _N_BUCKETS  # With fewer, clearing the counters costs more than it saves.
_SIGN = np.int64(-(2**63))
_INFINITY = np.int64(0x7FF << 52)
_NAN = np.int64(0x7FF8 << 48)


class _Sorting(Struct):
    bits: Longs2
    spare: Longs
    buckets: Ints


def sort_rows(values: np.ndarray) -> None:
    """Sort each row of a float64 matrix in place, with NaN last."""
    if values.shape[1] >= _FEWEST_VALUES and get_host_cpu_name() == "znver4":
        radix_sort_rows(values)
    else:
        values.sort(axis=1)


def radix_sort_rows(values: np.ndarray) -> None:
    spare, buckets = np.empty(values.shape[1], np.int64), np.empty(_N_BUCKETS, np.int32)
    _sort(_Sorting(bits=values.view(np.int64), spare=spare, buckets=buckets))


@kernel
def _sort(state: _Sorting, worker: Worker) -> None:
    buckets = state.buckets
    for row in range(len(state.bits)):
        source, target, used_bits = state.bits[row], state.spare, np.int64(0)
        for i in range(len(source)):
            bits = _NAN if source[i] & ~_SIGN > _INFINITY else source[i]
            used_bits |= bits
            # As unsigned integers these sort like the floats, and keep their trailing zeros.
            source[i] = -bits if bits < 0 else bits | _SIGN
        shift = 0
        while shift < 63 and used_bits >> shift & 1 == 0:
            shift += 1
        for low in range(shift, 64, _DIGIT_BITS):
            mask = _N_BUCKETS - 1 >> max(0, low + _DIGIT_BITS - 64)
            for bucket in range(_N_BUCKETS):
                buckets[bucket] = 0
            for i in range(len(source)):
                buckets[source[i] >> low & mask] += 1
            position = 0
            for bucket in range(_N_BUCKETS):
                position, buckets[bucket] = position + buckets[bucket], position
            for i in range(len(source)):
                bucket = source[i] >> low & mask
                target[buckets[bucket]] = source[i]
                buckets[bucket] += 1
            source, target = target, source
        for i in range(len(source)):
            state.bits[row, i] = source[i] & ~_SIGN if source[i] < 0 else -source[i] | _SIGN
