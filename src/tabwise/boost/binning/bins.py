"""Learn, for each feature, the map from its values to small integer codes.

Code 0 is a feature's default: the bin that holds zero, or the levels too rare to split on. It is
never stored in a sparse form and never summed, since it is the node's total less the rest. The
other codes run from the outside in, so that a running sum of codes is always one side of a split:

    bins    0   1   2*  3   4   5   missing         (* holds zero)
    codes   1   2   0   5   4   3   6

Dense and sparse forms of one table get the same bins.
"""

from collections.abc import Iterator
from concurrent.futures import ThreadPoolExecutor
from dataclasses import replace
from functools import partial

import numpy as np

from tabwise.boost.binning.bin_search import Grid, make_grid
from tabwise.boost.binning.cuts import CutRule, Cuts, cut_columns, join_cuts
from tabwise.boost.binning.sorting import sort_rows
from tabwise.boost.binning.sparse_cuts import (
    SCARCE,
    Sample,
    cut_non_zeros,
    cut_sparse,
    find_non_zeros,
)
from tabwise.boost.data.randomness import spread_sample
from tabwise.boost.data.segments import starts
from tabwise.boost.data.share import WHOLE, Share
from tabwise.jit import Struct, Worker, kernel
from tabwise.jit.columns import Columns, describe_columns, read_value
from tabwise.jit.struct import Bytes, Doubles, Doubles2, Ints, Longs
from tabwise.support.memo import Memo
from tabwise.table import SparseTable, Table
from tabwise.table.batches import AnyTable, batches

# Edges come from a sample that gives each bin at least 250 rows.
_SAMPLE_ROWS, _SAMPLE_ROWS_PER_BIN = 64_000, 250
_CELLS_PER_TASK = 800_000  # Bounds the float64 copy that each thread holds.
_CELLS_PER_THREAD = 50_000  # Fewer are sorted before a thread has started.
_N_RULES = 4
_ROWS_PER_VISIT = 256  # A row-major table's cache lines stay hot while its columns take turns.
MIN_LEVEL_ROWS = 10  # A rarer level's gradients say too little to place it in an order.


class Bins(Struct):
    """All arrays are by feature, but for ``edges``, the grid and ``level_code``."""

    n_bins: Longs  # Without the missing bin, whose code this therefore is.
    n_low: Longs  # Bins below the default.
    edge_start: Longs
    edges: Doubles  # A value at most edge b lies in bin b or below.
    grid: Grid
    level_start: Longs
    level_code: Ints
    is_categorical: Bytes
    is_used: Bytes  # False for a column that no split could use.
    density: Doubles  # About what share of rows has a code other than 0.


class TableCuts:
    """The cuts of one table's numeric columns, which are learned once for each rule.

    They also serve any part of its rows, and a table that has more columns after these.
    """

    def __init__(self, table: AnyTable, n_levels: np.ndarray, share: Share = WHOLE) -> None:
        self._table, self._share, self._numeric = table, share, np.flatnonzero(n_levels == 0)
        self._by_rule = Memo[Cuts](_N_RULES)

    def of(self, rule: CutRule, n_threads: int) -> Cuts:
        learn = partial(_learn_cuts, self._table, self._numeric, rule, n_threads, self._share)
        return self._by_rule.get(rule, learn)


def learn_bins(
    table: AnyTable,
    n_levels: np.ndarray,
    rule: CutRule,
    n_threads: int,
    share: Share = WHOLE,
    known: TableCuts | None = None,
) -> Bins:
    """Learn bins from training rows, but for the numeric columns whose cuts are ``known``.

    ``n_levels`` is 0 for a numeric column.
    """
    rule, numeric = rule.for_bins(), np.flatnonzero(n_levels == 0)
    first = known.of(rule, n_threads) if known else join_cuts([])
    others = _learn_cuts(table, numeric[len(first.n_edges) :], rule, n_threads, share)
    bins = _numeric_bins(len(n_levels), numeric, join_cuts([first, others]))
    _add_levels(bins, table, n_levels, min(MIN_LEVEL_ROWS, rule.min_leaf), share)
    return bins


def _learn_cuts(
    table: AnyTable, features: np.ndarray, rule: CutRule, n_threads: int, share: Share
) -> Cuts:
    """``features`` are all the numeric columns from one of them on."""
    if not len(features):
        return join_cuts([])
    if rule.max_bin == 256:
        rule = replace(rule, max_bin=255)  # The missing bin is then the 256th, and a byte will do.
    n_rows = share.count(table.n_rows)
    ids = spread_sample(n_rows, max(_SAMPLE_ROWS, _SAMPLE_ROWS_PER_BIN * (rule.max_bin or n_rows)))
    sample = Sample(share.find(ids)[0], len(ids), n_rows)
    if isinstance(table, SparseTable):
        matrix = table.matrix[:, features[0] :] if features[0] else table.matrix
        parts = cut_sparse(matrix, sample, rule, n_threads, share.collective)
    else:
        n_cells = len(features) * sample.size
        n_threads = min(n_threads, 1 + n_cells // _CELLS_PER_THREAD) if share.is_whole else 1
        n_tasks = -(-n_cells // _CELLS_PER_TASK)
        if isinstance(table, Table) and share.is_whole:
            n_tasks = -(-n_tasks // n_threads) * n_threads
            cut = partial(_cut_dense, table_columns(table), n_rows, sample.rows, rule)
        else:
            found = find_non_zeros(table, features, sample, share.collective)
            cut = partial(cut_non_zeros, found, sample, rule, share.collective)
        tasks = np.array_split(features, min(n_tasks, len(features)))
        with ThreadPoolExecutor(n_threads) as pool:  # Sorting and kernels both release the GIL.
            parts = list((pool.map if n_threads > 1 else map)(cut, tasks))
    cuts = join_cuts(parts)
    return cuts if rule.coarse is None else _coarsened(features, cuts, *rule.coarse)


def table_columns(table: Table) -> np.ndarray:
    """Describe a table's columns to a kernel."""
    return describe_columns(table.columns if table.matrix is None else table.matrix)


def _coarsened(features: np.ndarray, cuts: Cuts, column: int, n_bins: int) -> Cuts:
    """Merge neighbouring bins of ``column``, if it is among these features."""
    if column not in features:
        return cuts
    k = int(np.searchsorted(features, column))
    first, n_fine = cuts.n_edges[:k].sum(), cuts.n_edges[k] + 1
    kept = np.unique(np.arange(n_bins) * n_fine // n_bins)[1:] - 1
    edges = np.r_[cuts.edges[:first], cuts.edges[first + kept], cuts.edges[first + n_fine - 1 :]]
    return replace(cuts, edges=edges, n_edges=np.where(features == column, len(kept), cuts.n_edges))


def _numeric_bins(n_features: int, numeric: np.ndarray, cuts: Cuts) -> Bins:
    n_edges, density = np.zeros(n_features, np.int64), np.zeros(n_features)
    is_used, edges = np.zeros(n_features, np.uint8), cuts.edges
    n_edges[numeric], density[numeric] = cuts.n_edges, cuts.density
    is_used[numeric] = (cuts.n_edges > 0) | (cuts.has_missing & (cuts.density < 1))
    edge_start = starts(n_edges)
    return Bins(
        n_bins=n_edges + 1,
        n_low=np.diff(starts(edges < 0)[edge_start]),
        edge_start=edge_start,
        edges=edges,
        grid=make_grid(edges, edge_start),
        is_used=is_used,
        density=density,
    )


def _add_levels(
    bins: Bins, table: AnyTable, n_levels: np.ndarray, min_rows: int, share: Share
) -> None:
    bins.is_categorical = (n_levels > 0).astype(np.uint8)
    bins.level_start = level_start = starts(n_levels)
    bins.level_code = np.zeros(level_start[-1], np.int32)
    features, all_counts = np.flatnonzero(n_levels), np.zeros(level_start[-1], np.int64)
    for _, batch in batches(table) if len(features) else ():
        for feature in features:
            column = batch.columns[feature]
            found = np.bincount(column[column >= 0])
            all_counts[level_start[feature] :][: len(found)] += found
    all_counts, n_rows = share.collective.sum(all_counts), share.count(table.n_rows)
    for feature in features:
        counts = all_counts[level_start[feature] : level_start[feature + 1]]
        kept = np.flatnonzero(counts >= min_rows)
        bins.level_code[level_start[feature] + kept] = np.arange(1, len(kept) + 1)
        n_coded = counts[kept].sum() + n_rows - counts.sum()
        bins.n_bins[feature] = len(kept) + 1
        bins.density[feature] = n_coded / n_rows
        bins.is_used[feature] = n_coded > 0 and counts.max() < n_rows


class _Gathering(Struct):
    columns: Columns
    rows: Longs
    values: Doubles2


@kernel
def _gather(state: _Gathering, worker: Worker) -> None:
    for start in range(0, len(state.rows), _ROWS_PER_VISIT):
        rows = state.rows[start : start + _ROWS_PER_VISIT]
        for j in range(len(state.columns)):
            column, values = state.columns[j], state.values[j][start:]
            for i in range(len(rows)):
                values[i] = read_value(column, rows[i])


def _gathered(columns: np.ndarray, rows: np.ndarray) -> np.ndarray:
    state = _Gathering(columns=columns, rows=rows, values=np.empty((len(columns), len(rows))))
    _gather(state)
    return state.values


def _cut_dense(
    columns: np.ndarray, n_rows: int, sample: np.ndarray, rule: CutRule, features: np.ndarray
) -> Cuts:
    columns = columns[features]
    sampled = _gathered(columns, sample)
    sort_rows(sampled)
    values, lengths = sampled.ravel(), np.full(len(features), len(sample))
    represented = lengths.copy()
    if len(sample) < n_rows:
        scarce = np.flatnonzero([np.count_nonzero(column != 0) < SCARCE for column in sampled])
        if len(scarce):
            pieces = list(sampled)
            for j, found in zip(scarce, _non_zeros(columns[scarce], n_rows), strict=True):
                pieces[j], lengths[j], represented[j] = found, len(found), n_rows
            values = np.concatenate(pieces)
    return cut_columns(values, starts(lengths), represented, n_rows, rule)


def _non_zeros(columns: np.ndarray, n_rows: int) -> Iterator[np.ndarray]:
    """Each column's non-zero values in all rows, sorted."""
    found = []
    for start in range(0, n_rows, _SAMPLE_ROWS):
        block = _gathered(columns, np.arange(start, min(start + _SAMPLE_ROWS, n_rows)))
        found.append([column[column != 0] for column in block])
    return (np.sort(np.concatenate(pieces)) for pieces in zip(*found, strict=True))
