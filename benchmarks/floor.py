"""The least time in which this machine could grow a forest's trees, by their algorithm.

That is the cells summed and the rows partitioned, each times its cost in a bare loop over data that
is already in the cache. Searching for splits counts as free.
"""

import time
from collections.abc import Callable
from functools import cache
from typing import Any

import numba
import numpy as np

_ROWS, _COLUMNS = 2048, 12  # Their codes and cells fit the caches nearest the core.


@numba.njit
def _sum_cells(codes: np.ndarray, cells: np.ndarray) -> None:
    for row in range(len(codes)):
        for column in range(_COLUMNS):
            cells[column, codes[row, column]] += row


@numba.njit
def _partition(codes: np.ndarray, rows: np.ndarray, target: np.ndarray) -> None:
    middle, back = np.uint64(0), np.uint64(len(rows) - 1)
    for row in rows:
        goes_far = np.uint64(codes[row, 0] >> 7)
        target[middle] = target[back] = row
        middle += np.uint64(1) - goes_far
        back -= goes_far


def _least_seconds(loop: Callable[..., None], *arguments: np.ndarray) -> float:
    times = []
    for _ in range(2000):
        started = time.perf_counter()
        loop(*arguments)
        times.append(time.perf_counter() - started)
    return min(times)


@cache
def unit_costs() -> tuple[float, float]:
    """The seconds of one cell, and of one row."""
    codes = np.random.default_rng(0).integers(256, size=(_ROWS, _COLUMNS), dtype=np.uint8)
    cells, rows = np.zeros((_COLUMNS, 256), np.int64), np.arange(_ROWS, dtype=np.uint64)
    summing = _least_seconds(_sum_cells, codes, cells)
    return summing / codes.size, _least_seconds(_partition, codes, rows, rows.copy()) / _ROWS


def growing_seconds(forest: Any) -> float:
    """On one core. Each root and each smaller child is summed, in every column."""
    n_summed = n_partitioned = 0
    for tree in range(forest.n_trees):
        first, stop = forest.tree_start[tree : tree + 2]
        in_leaf, in_split = forest.leaf_count[first + tree : stop + tree + 1], {}
        for split in reversed(range(stop - first)):
            sides = [in_split[c] if c >= 0 else in_leaf[~c] for c in forest.children[first + split]]
            in_split[split] = sum(sides)
            n_summed += min(sides)
        n_summed += in_leaf.sum()
        n_partitioned += sum(in_split.values())
    cell, row = unit_costs()
    return float(n_summed * forest.n_features * cell + n_partitioned * row)
