"""The range and the gaps of columns, over all the rows of a table, without copying it."""

from collections.abc import Iterator
from typing import Any

import numpy as np

from tabwise.jit import Struct, Worker, kernel
from tabwise.jit.struct import Doubles, Longs
from tabwise.table import SparseTable, Table

_CHUNK_ENTRIES = 2**18  # Values that are read at a time, which then stay in the cache.
_FOLDED_ROWS = 32


class _Stored(Struct):
    """A chunk of a sparse table's entries, and by column what all chunks have held so far."""

    values: Doubles
    columns: Longs
    slot_of_column: Longs  # Its place in the arrays below, or -1 if it is not wanted.
    low: Doubles
    high: Doubles
    n_stored: Longs
    n_missing: Longs


@kernel
def _include_stored(state: _Stored, worker: Worker) -> None:
    values, columns, slot_of_column = state.values, state.columns, state.slot_of_column
    low, high, n_stored, n_missing = state.low, state.high, state.n_stored, state.n_missing
    for i in range(len(values)):
        value, slot = values[i], slot_of_column[columns[i]]
        if slot >= 0:
            n_stored[slot] += 1
            if value < low[slot]:
                low[slot] = value
            if value > high[slot]:
                high[slot] = value
            if np.isnan(value):
                n_missing[slot] += 1


class Extremes:
    """The least and greatest value of some columns, and their gaps, over the batches so far."""

    def __init__(self, n_columns: int) -> None:
        self.low, self.high = np.full(n_columns, np.inf), np.full(n_columns, -np.inf)
        self.n_missing = np.zeros(n_columns, np.int64)

    def include(
        self, table: Table | SparseTable, kept: np.ndarray, is_categorical: np.ndarray
    ) -> None:
        if isinstance(table, SparseTable):
            self._include_sparse(table, kept)
        elif table.matrix is not None and not is_categorical.any():
            for block in _blocks(table.matrix):
                self._include_numbers(block[:, kept] if len(kept) < table.n_columns else block, ...)
        else:
            for k, j in enumerate(kept):
                if is_categorical[k]:
                    self.n_missing[k] += np.count_nonzero(table.columns[j] < 0)
                else:
                    self._include_numbers(table.columns[j], k)

    def _include_numbers(self, values: np.ndarray, where: Any) -> None:
        low, high = _by_column(np.minimum, values), _by_column(np.maximum, values)
        if np.isnan(low).any():  # Both are NaN where there is a gap.
            self.n_missing[where] += np.isnan(values).sum(axis=0)
            low, high = _by_column(np.fmin, values), _by_column(np.fmax, values)
        self.low[where] = np.fmin(self.low[where], low)
        self.high[where] = np.fmax(self.high[where], high)

    def _include_sparse(self, table: SparseTable, kept: np.ndarray) -> None:
        matrix = table.matrix
        state = _Stored(low=self.low, high=self.high, n_missing=self.n_missing)
        state.n_stored = np.zeros(len(kept), np.int64)
        state.slot_of_column = np.full(table.n_columns, -1, np.int64)
        state.slot_of_column[kept] = np.arange(len(kept))
        for start in range(0, matrix.nnz, _CHUNK_ENTRIES):
            stop = min(start + _CHUNK_ENTRIES, matrix.nnz)
            state.values = matrix.data[start:stop].astype(np.float64)
            if matrix.format == "csr":
                state.columns = matrix.indices[start:stop].astype(np.int64)
            else:
                first, last = matrix.indptr.searchsorted([start, stop - 1], side="right")
                sizes = np.diff(matrix.indptr[first - 1 : last + 1].clip(start, stop))
                state.columns = np.repeat(np.arange(first - 1, last, dtype=np.int64), sizes)
            _include_stored(state)
        has_zeros = state.n_stored < table.n_rows
        np.minimum(self.low, 0.0, out=self.low, where=has_zeros)
        np.maximum(self.high, 0.0, out=self.high, where=has_zeros)


def _blocks(matrix: np.ndarray) -> Iterator[np.ndarray]:
    """Runs of rows that fit in the cache."""
    size = _FOLDED_ROWS * max(_CHUNK_ENTRIES // _FOLDED_ROWS // matrix.shape[1], 1)
    return (matrix[start : start + size] for start in range(0, len(matrix), size))


def _by_column(operation: np.ufunc, values: np.ndarray) -> np.ndarray:
    """NumPy is slow on short rows, so where it can this first takes many as one long row."""
    if values.ndim == 2 and values.flags.c_contiguous and len(values) % _FOLDED_ROWS == 0:
        long_rows = values.reshape(-1, _FOLDED_ROWS * values.shape[1])
        values = operation.reduce(long_rows).reshape(_FOLDED_ROWS, -1)
    return operation.reduce(values)
