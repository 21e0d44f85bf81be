"""SciPy matrices, checked before anything reads through their indices.

SciPy trusts the index arrays of a matrix, and so do our kernels, although users can set them to
anything. The checks use NumPy alone for that reason.
"""

from typing import Any

import numpy as np

from tabwise.table.raw import native


def checked_matrix(matrix: Any) -> Any:
    """A CSR or CSC array of floats with sorted, distinct indices. The argument is not changed."""
    from scipy import sparse

    if matrix.dtype.kind == "c":
        raise ValueError("Complex data not supported: X is a sparse matrix of complex numbers.")
    if matrix.format not in ("csr", "csc"):
        matrix = _to_csr(matrix)
    by_row = matrix.format == "csr"
    n_major, n_minor = matrix.shape if by_row else matrix.shape[::-1]
    n_stored = _check_compressed(matrix, n_major, n_minor)
    parts = (matrix.data[:n_stored], matrix.indices[:n_stored], matrix.indptr)
    # A new object, so that SciPy looks at the order of the indices and not at a stale flag.
    result = (sparse.csr_array if by_row else sparse.csc_array)(
        tuple(np.ascontiguousarray(native(part)) for part in parts), shape=matrix.shape
    )
    if not result.has_canonical_format:
        result = result.copy()
        result.sum_duplicates()
    result.data = _as_floats(result.data)
    return result


def _as_floats(data: np.ndarray) -> np.ndarray:
    if data.dtype.kind == "f":
        return data
    # float32 holds every integer up to 2**24 exactly, and counts are rarely larger.
    small = data.size == 0 or max(int(data.max()), -int(data.min())) <= 2**24
    return data.astype(np.float32 if small else np.float64)


def _to_csr(matrix: Any) -> Any:
    if matrix.format == "coo":
        for indices, size in zip(matrix.coords, matrix.shape, strict=True):
            _require(indices.shape == matrix.data.shape, "it has not one index pair per value")
            _check_indices(indices, size)
    elif matrix.format == "bsr":
        height, width = matrix.blocksize
        _check_compressed(matrix, matrix.shape[0] // height, matrix.shape[1] // width)
    elif matrix.format == "lil":
        lengths = [len(row) for row in matrix.rows]
        fits = len(lengths) == matrix.shape[0] and lengths == [len(row) for row in matrix.data]
        _require(fits, "its rows and data differ in length")
    elif matrix.format == "dia":
        fits = matrix.data.ndim == 2 and matrix.offsets.shape == matrix.data.shape[:1]
        _require(fits, "it has not one offset per diagonal")
    return matrix.tocsr()


def _check_compressed(matrix: Any, n_major: int, n_minor: int) -> int:
    """Check the three arrays of a compressed matrix, and return its number of stored values."""
    starts, indices, data = matrix.indptr, matrix.indices, matrix.data
    _require(starts.dtype.kind in "iu", "indptr does not hold integers")
    _require(starts.shape == (n_major + 1,), f"indptr does not have {n_major + 1} entries")
    _require(starts[0] == 0 and (starts[1:] >= starts[:-1]).all(), "indptr does not rise from 0")
    _require(data.ndim == (3 if matrix.format == "bsr" else 1), "data has the wrong shape")
    _require(indices.shape == data.shape[:1], "indices and data differ in length")
    n_stored = int(starts[-1])
    _require(n_stored <= len(indices), "indptr points past the end of the data")
    _check_indices(indices[:n_stored], n_minor)
    return n_stored


def _check_indices(indices: np.ndarray, size: int) -> None:
    _require(indices.dtype.kind in "iu", "its indices are not integers")
    inside = indices.size == 0 or (indices.min() >= 0 and indices.max() < size)
    _require(inside, f"an index is outside 0 to {size - 1}")


def _require(condition: Any, fault: str) -> None:
    if not condition:
        raise ValueError(f"X is a malformed sparse matrix: {fault}.")
