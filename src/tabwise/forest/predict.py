"""Raw scores and leaves for a table.

Every route adds the same float64 leaves in the same order, so a row's score has the same bits
whatever the batch, the route and the number of threads.
"""

from collections.abc import Iterator
from functools import partial

import numpy as np

from tabwise.forest.forest import Forest
from tabwise.forest.rows import describe_rows, run_on_rows
from tabwise.forest.single import score_row
from tabwise.forest.sweep import can_sweep, plan_sweep, sweep_dense, sweep_sparse
from tabwise.forest.walk import Walk, plan_walk, walk
from tabwise.jit import Kernel
from tabwise.jit.lanes import N_LANES
from tabwise.table import SparseTable, Table

_WALKS_PER_GRAIN = 40_000  # One row in one tree takes some 25 ns.
_WALKS_PER_COMPILATION = 50_000_000
_SWEPT_PER_GRAIN = 50_000_000  # Rows times leaves.
_FEWEST_SWEPT = 16  # A sweep costs the same for one row as for a full block.
_ROWS_PER_PROGRAM = 512  # Building a sweep's program takes as long as walking these.
_LEAVES_AT_ONCE = 1 << 24  # Bounds the memory of staged predictions.


def predict_raw(forest: Forest, table: Table | SparseTable, n_threads: int = 1) -> np.ndarray:
    """Return float64 scores of shape (rows, outputs)."""
    if isinstance(table, Table) and (table.n_rows, table.n_columns) == (1, forest.n_features):
        matrix = table.matrix
        row = np.concatenate(table.columns, dtype=np.float64) if matrix is None else matrix[0]
        return score_row(forest, row)
    scores = np.tile(forest.base_score, (table.n_rows, 1))
    sweep = sweep_sparse if isinstance(table, SparseTable) else sweep_dense
    if _should_sweep(forest, table.n_rows, sweep):
        rows = describe_rows(forest, table)
        grain = N_LANES + _SWEPT_PER_GRAIN // (1 + len(forest.leaf_value))
        run_on_rows(sweep, partial(plan_sweep, forest, rows, scores), rows, n_threads, grain)
    else:
        _walk(forest, table, range(forest.n_trees), n_threads, "scores", scores)
    return scores


def add_trees(
    forest: Forest, first: int, table: Table | SparseTable, scores: np.ndarray, n_threads: int = 1
) -> None:
    """Add the trees from ``first`` on, one after another, to scores of shape (rows, outputs)."""
    _walk(forest, table, range(first, forest.n_trees), n_threads, "scores", scores)


def predict_leaves(forest: Forest, table: Table | SparseTable, n_threads: int = 1) -> np.ndarray:
    """Return the leaf that each row reaches, numbered within its tree: int32 (rows, trees)."""
    leaves = np.empty((table.n_rows, forest.n_trees), np.int32)
    _walk(forest, table, range(forest.n_trees), n_threads, "leaves", leaves)
    leaves -= forest.leaf_start[:-1].astype(np.int32)
    return leaves


def staged_raw(
    forest: Forest, table: Table | SparseTable, n_threads: int = 1
) -> Iterator[np.ndarray]:
    """Yield the scores after each round."""
    scores = np.tile(forest.base_score, (table.n_rows, 1))
    width, step = forest.leaf_value.shape[1], max(1, _LEAVES_AT_ONCE // max(1, table.n_rows))
    for first in range(0, forest.n_trees, step):
        trees = range(first, min(first + step, forest.n_trees))
        leaves = np.empty((table.n_rows, len(trees)), np.int32)
        _walk(forest, table, trees, n_threads, "leaves", leaves)
        for tree, reached in zip(trees, leaves.T, strict=True):
            output = forest.tree_output[tree]
            scores[:, output : output + width] += forest.leaf_value[reached]
            if (tree + 1) % forest.trees_per_round == 0:
                yield scores.copy()


def _rows_asked(forest: Forest) -> list[int]:
    return [0]


def _should_sweep(forest: Forest, n_rows: int, sweep: Kernel) -> bool:
    """Walk until the time spent on walking would have paid for getting the sweep ready."""
    if n_rows < _FEWEST_SWEPT or not forest.prepared(can_sweep):
        return False
    asked = forest.prepared(_rows_asked)
    asked[0] += n_rows
    if asked[0] * forest.n_trees >= _WALKS_PER_COMPILATION:
        return True
    return asked[0] >= _ROWS_PER_PROGRAM and sweep.is_compiled


def _walk(
    forest: Forest,
    table: Table | SparseTable,
    trees: range,
    n_threads: int,
    field: str,
    result: np.ndarray,
) -> None:
    rows = describe_rows(forest, table)

    def make_state(size: int) -> Walk:
        state = plan_walk(forest, rows, trees, size)
        setattr(state, field, result)
        return state

    run_on_rows(walk, make_state, rows, n_threads, 1 + _WALKS_PER_GRAIN // (1 + len(trees)))
