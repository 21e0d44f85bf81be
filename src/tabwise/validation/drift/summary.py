"""What a model keeps of its training table: a histogram, the range and the gaps of each column.

Each column is summarised alone, so no row can be rebuilt, and of a text only its length is used.
Ranges and gaps come from all rows, since one stray value matters there. Histograms come from a
fixed sample, so that they cost the same on any number of rows.
"""

from collections.abc import Mapping
from dataclasses import dataclass
from typing import Any, NamedTuple, Self

import numpy as np

from tabwise.support.collective import ALONE, Collective
from tabwise.table import Schema, SparseTable, Table
from tabwise.table.batches import AnyTable, batches, positions
from tabwise.validation.drift.extremes import Extremes

# Of a wider table, the columns that the model uses most are kept. This bounds time and file size.
MOST_COLUMNS = 2_000
# Twenty bins place any shift to within a twentieth of the rows.
N_BINS = 20
# 10,000 rows give a share to within a point. Wide tables get fewer, down to 1,000.
_MOST_SAMPLED_ROWS, _MOST_SAMPLED_CELLS = 10_000, 2_000_000
# These two edges enclose a bin for zero alone.
_AROUND_ZERO = np.array([-np.finfo(np.float64).tiny, 0.0])
_PREFIX = "summary/"


class ColumnSummary(NamedTuple):
    """One column of the training rows, as it was encoded."""

    missing: float
    """The share of rows without a value."""
    size: float
    """The median magnitude of the numbers that are not zero, or 0 if there are none."""
    edges: np.ndarray
    """Ascending. For numbers, the upper edge of each bin, from the least value to the greatest.
    For a category, the codes of its commonest levels, then infinity for all the others."""
    counts: np.ndarray
    """How many of the sampled rows each bin has."""

    def draw(self, n_rows: int, rng: np.random.Generator, is_categorical: bool) -> np.ndarray:
        """Values that are distributed about as the column's were, with NaN for a gap."""
        edges, counts = self.edges, self.counts
        # The last edge is no level, or among many distinct numbers is likely to be an outlier.
        if is_categorical or len(edges) > N_BINS:
            edges, counts = edges[:-1], counts[:-1]
        if not counts.any():
            return np.full(n_rows, np.nan)
        shares = np.append(counts / counts.sum() * (1 - self.missing), self.missing)
        # Evenly spaced quantiles in a random order: every share is then right to within a row.
        quantiles = (rng.permutation(n_rows) + 0.5) / n_rows
        return np.append(edges, np.nan)[np.searchsorted(np.cumsum(shares)[:-1], quantiles)]


@dataclass(frozen=True, eq=False)
class TrainingSummary:
    """A `ColumnSummary` for each column, by its position in the schema."""

    n_rows: int
    columns: dict[int, ColumnSummary]

    @classmethod
    def learn(
        cls,
        schema: Schema,
        table: AnyTable,
        importances: np.ndarray | None = None,
        collective: Collective = ALONE,
        ids: np.ndarray | None = None,
    ) -> Self:
        """Summarise an encoded table in one pass.

        ``importances`` has an entry for each column, and picks those to keep if there are more
        than `MOST_COLUMNS`. On a cluster every process calls this with its own rows, whose numbers
        in the whole table are ``ids``; the result is that of one process with all the rows.
        """
        kept = _choose_columns(schema.n_columns, importances)
        is_categorical = schema.is_categorical[kept]
        n_rows = int(collective.sum(table.n_rows))
        sampled = _choose_rows(n_rows, len(kept))
        if collective.size > 1:
            assert ids is not None
            sampled = np.flatnonzero(np.isin(ids, sampled))
        extremes, samples = Extremes(len(kept)), [np.zeros((len(kept), 0))]
        for where, batch in batches(table):
            extremes.include(batch, kept, is_categorical)
            is_whole = batch is table
            rows = sampled if is_whole else np.flatnonzero(np.isin(positions(where), sampled))
            samples.append(_read_sample(batch, rows, kept))
        low, high = collective.min(extremes.low), collective.max(extremes.high)
        missing = collective.sum(extremes.n_missing) / n_rows

        def summarise(parts: list[np.ndarray]) -> dict[int, ColumnSummary]:
            sample = np.concatenate(parts, axis=1)
            return {
                int(j): _of_levels(sample[k], float(missing[k]))
                if is_categorical[k]
                else _of_numbers(sample[k], float(missing[k]), low[k], high[k])
                for k, j in enumerate(kept)
            }

        return cls(n_rows, collective.combine(np.concatenate(samples, axis=1), summarise))

    def to_arrays(self) -> dict[str, np.ndarray]:
        """For the model file."""
        columns = self.columns.values()
        arrays = {
            "n_rows": np.array([self.n_rows], np.int64),
            "columns": np.array([[j, len(c.edges)] for j, c in self.columns.items()], np.int64),
            "measures": np.array([[c.missing, c.size] for c in columns], np.float64),
            "edges": np.concatenate([c.edges for c in columns]),
            "counts": np.concatenate([c.counts for c in columns]),
        }
        return {_PREFIX + name: array for name, array in arrays.items()}

    @classmethod
    def from_arrays(cls, arrays: Mapping[str, np.ndarray], schema: Schema) -> Self | None:
        """Undo `to_arrays`, or give None for a model file without a summary."""
        if not any(name.startswith(_PREFIX) for name in arrays):
            return None

        def read(name: str, dtype: type, *shape: int) -> np.ndarray:
            array = arrays.get(_PREFIX + name, np.zeros(()))
            _require(array.dtype == dtype and array.shape == shape)
            return array

        n_kept = np.size(arrays.get(_PREFIX + "columns", ())) // 2
        (n_rows,) = read("n_rows", np.int64, 1).tolist()
        kept, lengths = read("columns", np.int64, n_kept, 2).T
        measures = read("measures", np.float64, n_kept, 2)
        _require(n_rows > 0 and n_kept > 0 and (measures >= 0).all() and measures[:, 0].max() <= 1)
        _require(kept.min() >= 0 and kept.max() < schema.n_columns and (np.diff(kept) > 0).all())
        _require(lengths.min() >= 0 and lengths.max() <= 2 * N_BINS)
        ends = np.cumsum(lengths)
        all_edges = np.split(read("edges", np.float64, ends[-1]), ends[:-1])
        all_counts = np.split(read("counts", np.uint16, ends[-1]), ends[:-1])
        columns = {}
        for j, measure, edges, counts in zip(kept, measures, all_edges, all_counts, strict=True):
            _require(not np.isnan(edges).any() and (edges[1:] > edges[:-1]).all())
            if n_levels := schema.n_levels[j]:
                _require(len(edges) > 0 and np.isin(edges[:-1], np.arange(n_levels)).all())
            columns[int(j)] = ColumnSummary(float(measure[0]), float(measure[1]), edges, counts)
        return cls(n_rows, columns)


def _require(condition: Any) -> None:
    if not condition:
        raise ValueError("its summary of the training rows is damaged")


def _choose_columns(n_columns: int, importances: np.ndarray | None) -> np.ndarray:
    if n_columns > MOST_COLUMNS and importances is not None and importances.any():
        used = np.flatnonzero(importances)
        return np.sort(used[np.argsort(-importances[used], kind="stable")[:MOST_COLUMNS]])
    return np.arange(min(n_columns, MOST_COLUMNS))


def _choose_rows(n_rows: int, n_columns: int) -> np.ndarray:
    size = min(_MOST_SAMPLED_ROWS, _MOST_SAMPLED_CELLS // n_columns)
    if n_rows <= size:
        return np.arange(n_rows)
    # At random, since evenly spaced rows could fall in step with a cycle, such as the weekdays.
    return np.sort(np.random.default_rng(0).choice(n_rows, size, replace=False))


def _read_sample(table: Table | SparseTable, rows: np.ndarray, kept: np.ndarray) -> np.ndarray:
    """By (column, row)."""
    if isinstance(table, SparseTable):
        values = table.matrix[rows, :][:, kept].toarray().T
    elif table.matrix is not None:
        values = table.matrix[np.ix_(rows, kept)].T
    else:
        values = np.array([table.columns[j][rows] for j in kept], np.float64)
    return np.add(values, 0.0, dtype=np.float64, order="C")  # Adding zero turns -0.0 into 0.0.


def _of_numbers(sample: np.ndarray, missing: float, low: float, high: float) -> ColumnSummary:
    if low > high:  # It has no value at all.
        return ColumnSummary(missing, 0.0, np.zeros(0), np.zeros(0, np.uint16))
    values = np.sort(sample[~np.isnan(sample)])
    # Bins are spent on the other values, which would otherwise share one in a sparse column.
    others = values[values != 0]
    ranks = ((np.arange(N_BINS) + 0.5) * len(others) / N_BINS).astype(np.intp)
    zero = _AROUND_ZERO[int(low >= 0) :] if len(others) < len(values) else np.zeros(0)
    edges = np.unique(np.concatenate([[low, high], others[ranks] if len(others) else [], zero]))
    return ColumnSummary(
        missing, median_size(others), edges + 0.0, count_in_bins(values, edges).astype(np.uint16)
    )


def _of_levels(sample: np.ndarray, missing: float) -> ColumnSummary:
    codes, counts = np.unique(sample[sample >= 0], return_counts=True)
    commonest = np.sort(np.argsort(-counts, kind="stable")[:N_BINS])
    counts = np.append(counts[commonest], counts.sum() - counts[commonest].sum())
    return ColumnSummary(
        missing, 0.0, np.append(codes[commonest], np.inf), counts.astype(np.uint16)
    )


def count_in_bins(ordered: np.ndarray, edges: np.ndarray) -> np.ndarray:
    """For each edge, how many of the sorted values are at most it and above the edge before."""
    return np.diff(np.searchsorted(ordered, edges, side="right"), prepend=0)


def median_size(values: np.ndarray) -> float:
    """The median magnitude, as one of the values, or 0 if there are none."""
    middle = len(values) // 2
    return float(np.partition(np.abs(values), middle)[middle]) if len(values) else 0.0
