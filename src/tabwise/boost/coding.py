"""Turn a table's values into the codes of `tabwise.boost.bins`."""

from dataclasses import dataclass
from functools import partial
from itertools import chain
from typing import Any

import numpy as np

from tabwise.boost.bins import Bins, table_columns
from tabwise.boost.guide import find_bins
from tabwise.boost.segments import starts
from tabwise.boost.slabs import Slab, map_slabs
from tabwise.jit import Struct, Team, Worker, helper, kernel, share
from tabwise.jit.columns import Columns, read_value
from tabwise.jit.struct import Bytes, Bytes2, Doubles, Doubles2, Ints, Ints2, Longs, Longs2
from tabwise.table import MISSING, Table
from tabwise.table.batches import AnyTable, batches, positions

_BLOCK = 256  # Rows coded at a time: their values, positions and cache lines all stay in L1.
_CELLS_AT_ONCE = 8_000_000  # Bounds the int32 codes held while columns are turned into lists.


@dataclass(frozen=True)
class CodeLists:
    """For each feature, its rows whose code is not 0, and those codes."""

    start: np.ndarray
    rows: np.ndarray
    codes: np.ndarray

    def of(self, feature: int) -> tuple[np.ndarray, np.ndarray]:
        span = slice(self.start[feature], self.start[feature + 1])
        return self.rows[span], self.codes[span]


class _DenseCoding(Struct):
    bins: Bins
    columns: Columns
    features: Longs
    n_rows: int
    byte_codes: Bytes2  # One of these two is filled: whichever is not empty.
    int_codes: Ints2
    has_missing: Bytes
    values: Doubles2  # Scratch, by thread.
    positions: Longs2


class DenseCoder:
    """Codes the columns of one dense table, and notes which of them have missing values."""

    def __init__(self, bins: Bins, table: AnyTable, team: Team) -> None:
        self.has_missing = np.zeros(table.n_columns, np.uint8)
        self._bins, self._table, self._team = bins, table, team

    def fill(self, features: np.ndarray, codes: np.ndarray) -> None:
        """Write the codes of ``features`` into the first rows of the uint8 ``codes``."""
        for where, batch in batches(self._table):
            if isinstance(self._table, Table):
                self._code(batch, features, codes)
            else:
                own = np.empty((len(features), batch.n_rows), np.uint8)
                self._code(batch, features, own)
                codes[: len(features), where] = own

    def lists(self, features: np.ndarray) -> CodeLists:
        """List the codes of the ascending ``features``. Every other feature's list is empty."""
        counts = np.zeros(self._table.n_columns, np.int64)
        found: dict[int, list[tuple[np.ndarray, np.ndarray]]] = {j: [] for j in features.tolist()}
        for where, batch in batches(self._table) if len(features) else ():
            numbers, n_at_once = positions(where), max(1, _CELLS_AT_ONCE // batch.n_rows)
            buffer = np.empty((min(n_at_once, len(features)), batch.n_rows), np.int32)
            for start in range(0, len(features), n_at_once):
                some = features[start : start + n_at_once]
                self._code(batch, some, buffer)
                for feature, column in zip(some.tolist(), buffer, strict=False):
                    rows = np.flatnonzero(column != 0)
                    found[feature].append((numbers[rows], column[rows]))
                    counts[feature] += len(rows)
        pieces = [(np.empty(0, np.int32),) * 2, *chain.from_iterable(found.values())]
        return CodeLists(starts(counts), *map(np.concatenate, zip(*pieces, strict=True)))

    def _code(self, batch: Table, features: np.ndarray, codes: np.ndarray) -> None:
        state = _DenseCoding(
            bins=self._bins,
            columns=table_columns(batch),
            features=features,
            n_rows=batch.n_rows,
            has_missing=self.has_missing,
            values=np.empty((self._team.size, _BLOCK)),
            positions=np.empty((self._team.size, _BLOCK), np.int64),
        )
        setattr(state, "byte_codes" if codes.dtype == np.uint8 else "int_codes", codes)
        self._team.run(_code_dense, state)


@kernel
def _code_dense(state: _DenseCoding, worker: Worker) -> None:
    first_row, last_row = share(state.n_rows, worker)
    for start in range(first_row, last_row, _BLOCK):
        n_rows = min(_BLOCK, last_row - start)
        values = state.values[worker.index][:n_rows]
        codes = state.positions[worker.index][:n_rows]
        for j in range(len(state.features)):
            feature = state.features[j]
            column = state.columns[feature]
            for i in range(n_rows):
                values[i] = read_value(column, start + i)
            if _code_values(state.bins, feature, values, codes):
                state.has_missing[feature] = 1
            if len(state.byte_codes):
                as_bytes = state.byte_codes[j][start:]
                for i in range(n_rows):
                    as_bytes[i] = codes[i]
            else:
                as_ints = state.int_codes[j][start:]
                for i in range(n_rows):
                    as_ints[i] = codes[i]


@helper
def _code_values(bins: Bins, feature: int, values: np.ndarray, codes: np.ndarray) -> int:
    """Write the code of each value, and return how many are missing."""
    n_bins, n_low, n_missing = bins.n_bins[feature], bins.n_low[feature], 0
    if bins.is_categorical[feature]:
        level_code = bins.level_code[bins.level_start[feature] :]
        for i in range(len(values)):
            level = int(values[i])
            n_missing += level == MISSING
            codes[i] = level_code[level] if level >= 0 else n_bins * (level == MISSING)
        return n_missing

    find_bins(bins.guide, feature, bins.edges[bins.edge_start[feature] :], values, codes)
    for i in range(len(values)):
        found, is_missing = codes[i], values[i] != values[i]
        code = (found < n_low) * (found + 1) + (found > n_low) * (n_low + n_bins - found)
        codes[i] = n_bins if is_missing else code
        n_missing += is_missing
    return n_missing


class _SparseCoding(Struct):
    """Codes a slab, and moves the entries whose code is not 0 to the front."""

    bins: Bins
    features: Longs
    start: Longs
    rows: Ints
    values: Doubles
    codes: Ints
    found: Longs  # Scratch.
    counts: Longs  # These two are for all features.
    has_missing: Bytes


def code_sparse(bins: Bins, matrix: Any, team: Team) -> tuple[CodeLists, np.ndarray]:
    """List every feature of a sparse matrix, and say which have missing values."""
    counts, has_missing = np.zeros(matrix.shape[1], np.int64), np.zeros(matrix.shape[1], np.uint8)
    # Memory that stays unwritten costs nothing.
    rows, stop = np.empty(matrix.nnz, np.int32), 0
    codes = np.empty(matrix.nnz, np.min_scalar_type(bins.n_bins.max()))
    code_slab = partial(_code_slab, bins, counts, has_missing)
    for slab_rows, slab_codes in map_slabs(code_slab, matrix, team.size):
        start, stop = stop, stop + len(slab_rows)
        rows[start:stop], codes[start:stop] = slab_rows, slab_codes
    return CodeLists(starts(counts), rows[:stop], codes[:stop]), has_missing


def _code_slab(
    bins: Bins, counts: np.ndarray, has_missing: np.ndarray, slab: Slab
) -> tuple[np.ndarray, np.ndarray]:
    state = _SparseCoding(bins=bins, counts=counts, has_missing=has_missing, **vars(slab))
    state.codes, state.found = np.empty_like(slab.rows), np.empty(_BLOCK, np.int64)
    _code_sparse(state)
    n_coded = counts[slab.features].sum()
    return slab.rows[:n_coded], state.codes[:n_coded]


@kernel
def _code_sparse(state: _SparseCoding, worker: Worker) -> None:
    rows, codes, found, n_coded = state.rows, state.codes, state.found, 0
    for j in range(len(state.features)):
        feature, stop, n_before = state.features[j], state.start[j + 1], n_coded
        if not state.bins.is_used[feature]:
            continue
        for start in range(state.start[j], stop, _BLOCK):
            values = state.values[start : min(start + _BLOCK, stop)]
            if _code_values(state.bins, feature, values, found):
                state.has_missing[feature] = 1
            for i in range(len(values)):
                rows[n_coded], codes[n_coded] = rows[start + i], found[i]
                n_coded += found[i] != 0
        state.counts[feature] = n_coded - n_before
