"""Read a sparse table by column, a slab of adjacent columns at a time.

Turning a whole CSR matrix into CSC would take more memory than the rest of a fit, on one thread.
"""

from collections.abc import Callable, Iterator
from concurrent.futures import ThreadPoolExecutor
from dataclasses import dataclass
from functools import partial
from typing import Any, TypeVar

import numpy as np

from tabwise.boost.segments import starts
from tabwise.jit import Struct, Worker, helper, kernel
from tabwise.jit.columns import Columns, describe_columns, read_value
from tabwise.jit.struct import Doubles, Ints, Longs, Longs2

_MOST_SLABS = 24  # Each one visits every row of a CSR matrix.
_FEWEST_ENTRIES = 100_000  # A smaller slab is not worth a task.
_BLOCK = 128

T = TypeVar("T")


@dataclass(frozen=True)
class Slab:
    """Column ``features[j]`` has the entries ``start[j]:start[j + 1]``, by rising row."""

    features: np.ndarray
    start: np.ndarray
    rows: np.ndarray
    values: np.ndarray


class _Turning(Struct):
    row_start: Longs
    columns: Ints
    data: Columns  # Just one, in whichever type holds the values.
    first: int
    next_place: Longs  # For each column from `first` on.
    rows: Ints
    values: Doubles
    spans: Longs2  # Scratch: for each row of a block, its entries in the slab.


def map_slabs(function: Callable[[Slab], T], matrix: Any, n_threads: int) -> Iterator[T]:
    """Apply ``function`` to the slabs of a CSR or CSC matrix, and yield the results in order."""
    is_by_row = matrix.format == "csr"
    start = matrix.indptr.astype(np.int64)
    if is_by_row:
        columns, data = matrix.indices.astype(np.int32, copy=False), describe_columns([matrix.data])
        turning = partial(_Turning, row_start=start, columns=columns, data=data)
        counts = np.zeros(matrix.shape[1], np.int64)
        _count(turning(next_place=counts))
        start = starts(counts)
    size = max(_FEWEST_ENTRIES, matrix.nnz // _MOST_SLABS)
    bounds = np.union1d(start.searchsorted(np.arange(0, matrix.nnz, size)), [0, matrix.shape[1]])

    def apply(first: int, stop: int) -> T:
        own, span = start[first : stop + 1] - start[first], slice(start[first], start[stop])
        if is_by_row:
            rows, values = np.empty(own[-1], np.int32), np.empty(own[-1])
            state = turning(first=first, next_place=own[:-1].copy(), rows=rows, values=values)
            state.spans = np.empty((_BLOCK, 2), np.int64)
            _turn(state)
        else:
            rows, values = matrix.indices[span].astype(np.int32), matrix.data[span].astype(float)
        return function(Slab(np.arange(first, stop), own, rows, values))

    with ThreadPoolExecutor(n_threads) as pool:  # NumPy and kernels both release the GIL.
        yield from (pool.map if n_threads > 1 else map)(apply, bounds[:-1], bounds[1:])


@kernel
def _count(state: _Turning, worker: Worker) -> None:
    columns, counts = state.columns, state.next_place
    for i in range(state.row_start[len(state.row_start) - 1]):
        counts[columns[i]] += 1


@kernel
def _turn(state: _Turning, worker: Worker) -> None:
    row_start, columns, data, first = state.row_start, state.columns, state.data[0], state.first
    next_place, rows, values = state.next_place, state.rows, state.values
    # Rows are searched a block at a time, so that no search waits on a mispredicted loop.
    for block in range(0, len(row_start) - 1, len(state.spans)):
        spans = state.spans[: len(row_start) - 1 - block]
        for j in range(len(spans)):
            start, stop = row_start[block + j], row_start[block + j + 1]
            spans[j, 0] = _first_from(columns, start, stop, first)
            spans[j, 1] = _first_from(columns, start, stop, first + len(next_place))
        for j in range(len(spans)):
            for i in range(spans[j, 0], spans[j, 1]):
                place = next_place[columns[i] - first]
                rows[place], values[place] = block + j, read_value(data, i)
                next_place[columns[i] - first] = place + 1


@helper
def _first_from(columns: np.ndarray, start: int, stop: int, column: int) -> int:
    """A row's first entry in ``column`` or beyond: a binary search without branches."""
    length = stop - start
    while length > 1:
        half = length >> 1
        start += half * (columns[start + half] < column)
        length -= half
    return start + (columns[start] < column) if length else start
