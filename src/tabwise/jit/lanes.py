"""Vectors of `N_LANES` unsigned bytes that a kernel keeps in registers.

They are generic LLVM vectors, which become four AVX-512 registers, eight of AVX2, sixteen of
NEON, or plain loops. As in `tabwise.jit.ops`, these functions only declare the operations.
"""

from typing import Any

import numpy as np

from tabwise.jit.ops import _kernels_only

N_LANES = 256


def splat(value: int) -> Any:
    """The low byte of ``value`` in every lane."""
    _kernels_only()


def load(array: np.ndarray) -> Any:
    """The first `N_LANES` elements of an array of bytes."""
    _kernels_only()


def store(array: np.ndarray, vector: Any) -> None:
    """Write to the first `N_LANES` elements of an array of bytes."""
    _kernels_only()


def load_bits(words: np.ndarray) -> Any:
    """255 in the lanes whose bit is set, as `store_bits` writes them, and 0 in the others."""
    _kernels_only()


def store_bits(words: np.ndarray, condition: Any) -> None:
    """Write a bit for each lane, the first lowest, to the start of an array of int64."""
    _kernels_only()


def both(first: Any, second: Any) -> Any:
    """Bitwise and."""
    _kernels_only()


def equal(first: Any, second: Any) -> Any:
    """255 in the lanes that are equal, and 0 in the others."""
    _kernels_only()


def greater(first: Any, second: Any) -> Any:
    """255 in the lanes where ``first`` is greater, and 0 in the others."""
    _kernels_only()


def within(vector: Any, low: int, high: int) -> Any:
    """255 in the lanes from ``low`` to ``high``, which is no less, and 0 in the others."""
    _kernels_only()


def minus(first: Any, second: Any) -> Any:
    """The difference, which wraps around below zero."""
    _kernels_only()


def least(first: Any, second: Any) -> Any:
    """The smaller in each lane."""
    _kernels_only()


def where(condition: Any, chosen: Any, otherwise: Any) -> Any:
    """``chosen`` in the lanes where ``condition`` is 255, and ``otherwise`` where it is 0."""
    _kernels_only()
