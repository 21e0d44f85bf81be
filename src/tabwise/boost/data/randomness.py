"""Random draws that depend on (seed, round, purpose, row) and never on the thread or the order."""

import hashlib
from functools import lru_cache

import numpy as np

from tabwise.jit import helper, ops

# Odd multipliers with well-mixed bits, from the SplitMix64 generator.
_SPREAD, _MIX = np.uint64(0x9E3779B97F4A7C15), np.uint64(0xBF58476D1CE4E5B9)
_SPREAD_32, _MIX_32 = 0x735A2D97, 0x7FEB352D  # Their like for 32 bits, from Wellons's search.
_HALF = np.uint64(32)
_LOW_HALF = 2**32 - 1
N_INTEGERS = 2**32  # That `quick_integer` can give.
_UNIFORM_BITS = 24
_UNIFORM_MASK = (1 << _UNIFORM_BITS) - 1
_UNIFORM_STEP = 2.0**-_UNIFORM_BITS
# A float64's bits for 1, the top 16 bits of its fraction, and the mean of what those can make.
_ONE_BITS, _FRACTION_MASK, _MIDDLE = 1023 << 52, 0xFFFF << 36, 1.5 - 2.0**-17


@lru_cache(maxsize=256)  # The folds of a run ask for the same keys in turn.
def stream_key(seed: int, purpose: str, *position: int) -> int:
    """The key of one independent stream of draws."""
    text = f"{seed} {purpose} {' '.join(map(str, position))}"
    return int.from_bytes(hashlib.blake2b(text.encode(), digest_size=7).digest())


def generator(seed: int, purpose: str, *position: int) -> np.random.Generator:
    """A NumPy generator for one stream."""
    return np.random.default_rng(stream_key(seed, purpose, *position))


def scramble(key: int, items: np.ndarray) -> np.ndarray:
    """A random uint64 for each uint64 item."""
    bits = (items + np.uint64(key)) * _SPREAD
    bits = (bits ^ bits >> _HALF) * _MIX
    return (bits ^ bits >> _HALF) * _SPREAD


def spread_sample(n_rows: int, size: int) -> np.ndarray:
    """About ``size`` ascending rows: one from each equal stretch, so no period can fool it."""
    if n_rows <= size:
        return np.arange(n_rows)
    bounds = np.arange(size + 1) * n_rows // size
    return np.random.default_rng(0).integers(bounds[:-1], bounds[1:])


@helper
def mixed_bits(key: int, item: int) -> int:
    """Sixty-four random bits for an item."""
    bits = (np.uint64(item) + np.uint64(key)) * _SPREAD
    bits = (bits ^ (bits >> _HALF)) * _MIX
    return int(np.int64((bits ^ (bits >> _HALF)) * _SPREAD))


@helper
def quick_integer(bits: int, item: int) -> np.int32:
    """Any int32, for one 32-bit multiplication, given well-mixed ``bits``.

    This is multiply-shift hashing: two items' numbers are independent, but not three.
    """
    return np.int32(item * (bits >> 32) + (bits + (1 << 31)))


@helper
def quick_uniform(bits: int, item: int) -> float:
    """`quick_integer` as a number in [0, 1)."""
    return quick_integer(bits, item) / N_INTEGERS + 0.5


@helper
def row_id(ids: np.ndarray, row: int) -> int:
    """See `tabwise.boost.data.share`."""
    return ids[row] if len(ids) else row


@helper
def two_uniforms(key: int, row: int) -> tuple[float, float]:
    """Two independent numbers in [0, 1) for a row. Free of branches, so loops vectorise."""
    bits = mixed_bits(key, row)
    # The high bits of a product are its best mixed.
    first = np.int32(bits >> 40 & _UNIFORM_MASK)
    second = np.int32(bits >> 16 & _UNIFORM_MASK)
    return first * _UNIFORM_STEP, second * _UNIFORM_STEP


@helper
def two_offsets(key: int, row: int) -> tuple[float, float]:
    """Two independent numbers of 16 bits for a row, spread evenly between -1/2 and 1/2.

    It takes half the time of `two_uniforms`, as AVX2 has products of 32-bit factors.
    """
    bits = (row + key & _LOW_HALF) * _SPREAD_32
    bits = ((bits ^ bits >> 29 ^ key >> 24) & _LOW_HALF) * _MIX_32
    # The middle bits of a product are its best mixed. They become the fraction of a float.
    first = ops.bits_float(bits << 4 & _FRACTION_MASK | _ONE_BITS)
    second = ops.bits_float(bits << 20 & _FRACTION_MASK | _ONE_BITS)
    return first - _MIDDLE, second - _MIDDLE
