"""A table's codes, stored for training.

A feature lives in one of two forms. A **byte column** holds one feature, or a bundle of them.
What is too sparse or has too many codes for that is **listed**: for each code, the rows that have
it. Every stored code has a **slot**, its place in a histogram. Byte columns are summed in
**groups**: one alone, or several by their joint code.
"""

from dataclasses import dataclass
from itertools import chain
from typing import Annotated

import numpy as np

from tabwise.boost.binning import joint_codes
from tabwise.boost.binning.bins import Bins
from tabwise.boost.binning.bundling import BYTE_CODES, WORTHWHILE_DENSITY, find_bundles
from tabwise.boost.binning.code_lists import CodeLists, code_at, row_scratch, rows_of
from tabwise.boost.binning.dense_codes import DenseCoder
from tabwise.boost.binning.joint_codes import Digit, join_columns
from tabwise.boost.binning.memory import zero_bytes
from tabwise.boost.binning.sparse_codes import code_sparse
from tabwise.boost.data.segments import starts
from tabwise.boost.data.share import WHOLE, Share
from tabwise.jit import Struct, Team, Worker, kernel, share
from tabwise.jit.struct import Bytes2, Ints, Ints2, Layout, Longs
from tabwise.persistence.archive import StrPath
from tabwise.table import SparseTable
from tabwise.table.batches import AnyTable, BatchedTable

SLOT_ALIGNMENT = 8  # A byte column's slots start on a cache line and fill whole vectors.
_BUNDLE_DENSITY = 0.6  # A fuller feature has little room to share.
_FRUGAL_DENSITY = 0.125  # While it waits for a bundle, a fuller one takes over a byte a row.
_LIST_OVERHEAD = 12  # Visiting a row's list costs about as much as this many byte columns.


class Feature(Struct):
    """Where a feature's codes are. Code c has slot ``base_slot + c``."""

    column: int  # Its byte column, or -1.
    group: int  # That column's group, or -1.
    offset: int  # Its byte column holds ``offset + c``.
    base_slot: int
    n_codes: int  # Besides 0.
    n_low: int
    missing_code: int  # 0 if no row of this table is missing.
    is_categorical: int


class Store(Struct):
    n_rows: int
    features: Annotated[np.ndarray, Layout(Feature)]
    columns: Bytes2
    digits: Annotated[np.ndarray, Layout(Digit)]  # The byte columns, group after group.
    digit_start: Longs  # By group.
    group_slot: Longs  # Where each group's slots start; listed slots follow the last.
    first_listed_slot: int
    slot_start: Longs  # Listed slot s has ``slot_rows[slot_start[s]:slot_start[s + 1]]``,
    slot_rows: Ints  # counting s from ``first_listed_slot``.


@dataclass(frozen=True)
class Bundling:
    """Whether to bundle, the share of rows that a bundle may lose to conflicts, and whether byte
    columns may have joint codes."""

    enabled: bool = False
    conflict_rate: float = 0.0
    joins: bool = False


def build_store(
    table: AnyTable,
    bins: Bins,
    bundling: Bundling,
    team: Team,
    folder: StrPath | None = None,
    rows: Share = WHOLE,
) -> Store:
    """Code and store a table. Rows that are only routed through trees need no bundling.

    Processes agree on each feature's codes, but bundle their own ``rows`` as they see fit.
    """
    is_used, fits_byte = bins.is_used > 0, bins.n_bins <= BYTE_CODES
    if isinstance(table, SparseTable):
        lists, has_missing = code_sparse(bins, table.matrix, team)
        direct = np.empty(0, np.int64)
    else:
        coder = DenseCoder(bins, table, team)
        is_frugal = (
            rows.collective.max(isinstance(table, BatchedTable)) and not bundling.conflict_rate
        )
        fullest = _FRUGAL_DENSITY if is_frugal else _BUNDLE_DENSITY
        may_share = is_used & (bins.density <= fullest) & (bins.n_bins < BYTE_CODES)
        may_share &= bundling.enabled and may_share.sum() > 1
        direct = np.flatnonzero(is_used & fits_byte & ~may_share)
        lists = coder.lists(np.flatnonzero(is_used & ~fits_byte | may_share))
        has_missing = coder.has_missing

    is_pending = rows.collective.max(np.diff(lists.start) > 0)
    has_missing[:] = rows.collective.max(has_missing)
    pending = np.flatnonzero(is_pending & fits_byte)
    bundles = _choose_bundles(
        lists, pending, bins.n_bins - 1 + has_missing, max(table.n_rows, 1), bundling
    )
    columns = zero_bytes((len(direct) + len(bundles), table.n_rows), folder)
    if len(direct):
        coder.fill(direct, columns)
        has_missing = rows.collective.max(has_missing)
    is_pending[direct] = True

    features = Feature.array(len(is_used))
    features["column"] = features["group"] = -1
    features["column"][direct] = np.arange(len(direct))
    features["n_codes"] = (bins.n_bins - 1 + has_missing) * is_pending
    features["n_low"], features["is_categorical"] = bins.n_low, bins.is_categorical
    features["missing_code"] = bins.n_bins * has_missing
    for column, bundle in enumerate(bundles, len(direct)):
        features["column"][bundle] = column
        features["offset"][bundle] = starts(features["n_codes"][bundle])[:-1]
    store = Store(n_rows=table.n_rows, features=features, columns=columns)
    _fill_bundles(store, lists, bundles, team)
    _assign_slots(store, bundling.joins and table.n_rows >= joint_codes.FEWEST_ROWS)
    _list_by_slot(store, lists, team)
    return store


def _choose_bundles(
    lists: CodeLists, features: np.ndarray, n_codes: np.ndarray, n_rows: int, bundling: Bundling
) -> list[np.ndarray]:
    """The features of each byte column to make from lists. The others stay listed."""
    density = np.diff(lists.start) / n_rows
    if bundling.enabled and len(features) > 1:
        bundles = find_bundles(lists, features, n_codes, n_rows, bundling.conflict_rate)
    elif len(features) <= _LIST_OVERHEAD:
        bundles = list(features[:, None])
    else:
        bundles = list(features[density[features] >= WORTHWHILE_DENSITY, None])
    full = [bundle for bundle in bundles if density[bundle].sum() >= WORTHWHILE_DENSITY]
    are_all_placed = sum(map(len, bundles)) == len(features)
    return bundles if are_all_placed and len(bundles) - len(full) <= _LIST_OVERHEAD else full


def _assign_slots(store: Store, joins: bool) -> None:
    features = store.features
    in_column = features["column"] >= 0
    column = features["column"][in_column]
    bases = np.bincount(column, features["n_codes"][in_column], len(store.columns)).astype(int) + 1
    groups = join_columns(bases) if joins else [[each] for each in range(len(bases))]
    order, sizes = np.fromiter(chain(*groups), int), np.fromiter(map(len, groups), int)
    slots = starts(-(-bases[order] // SLOT_ALIGNMENT) * SLOT_ALIGNMENT)
    store.digits = digits = Digit.array(len(order))
    digits["column"], digits["base"], digits["slot"] = order, bases[order], slots[:-1]
    store.digit_start = starts(sizes)
    store.group_slot, store.first_listed_slot = slots[store.digit_start], slots[-1]
    digit = np.argsort(order)[column]
    features["group"][in_column] = np.repeat(np.arange(len(groups)), sizes)[digit]
    listed_start = starts(features["n_codes"] * ~in_column)
    features["base_slot"] = store.first_listed_slot + listed_start[:-1] - 1
    features["base_slot"][in_column] = slots[digit] + features["offset"][in_column]
    store.slot_start = np.zeros(listed_start[-1] + 1, np.int64)


class _Storing(Struct):
    store: Store
    lists: CodeLists
    features: Longs
    scratch: Ints2
    destination: Longs  # Where each of `features` starts in `slot_rows`, if they are listed.


def _storing(store: Store, lists: CodeLists, features: np.ndarray, team: Team) -> _Storing:
    scratch = row_scratch(lists, features, team.size)
    return _Storing(store=store, lists=lists, features=features, scratch=scratch)


def _fill_bundles(store: Store, lists: CodeLists, bundles: list[np.ndarray], team: Team) -> None:
    if bundles:
        # In a conflict, the fuller feature is written last.
        features = np.concatenate([bundle[::-1] for bundle in bundles])
        team.run(_write_columns, _storing(store, lists, features, team))


@kernel
def _write_columns(state: _Storing, worker: Worker) -> None:
    store, lists = state.store, state.lists
    for position in range(len(state.features)):
        index = state.features[position]
        feature, start = store.features[index], lists.start[index]
        if feature.column % worker.count == worker.index:
            column, offset = store.columns[feature.column], feature.offset
            rows = rows_of(lists, index, state.scratch[worker.index])
            for i in range(len(rows)):
                column[rows[i]] = offset + code_at(lists, start + i)


def _list_by_slot(store: Store, lists: CodeLists, team: Team) -> None:
    listed = np.flatnonzero((store.features["column"] < 0) & (store.features["n_codes"] > 0))
    destination = starts(np.diff(lists.start)[listed])
    store.slot_rows = np.empty(destination[-1], np.int32)
    # The kernel passes over the last features if only other processes have rows in them.
    n_reached = np.searchsorted(destination[:-1], destination[-1])
    store.slot_start[store.features["n_codes"][listed[:n_reached]].sum() :] = destination[-1]
    if len(listed):
        state = _storing(store, lists, listed, team)
        state.destination = destination
        team.run(_sort_by_code, state)


@kernel
def _sort_by_code(state: _Storing, worker: Worker) -> None:
    """A counting sort of each feature's rows."""
    store, lists = state.store, state.lists
    first, last = share(len(store.slot_rows), worker)
    for position in range(len(state.features)):
        end = state.destination[position]
        if not first <= end < last:
            continue
        index = state.features[position]
        feature, start = store.features[index], lists.start[index]
        rows = rows_of(lists, index, state.scratch[worker.index])
        bounds = store.slot_start[feature.base_slot + 1 - store.first_listed_slot :]
        for i in range(len(rows)):
            bounds[code_at(lists, start + i) - 1] += 1
        for slot in range(feature.n_codes):
            end += bounds[slot]
            bounds[slot] = end
        for i in range(len(rows) - 1, -1, -1):  # Filling backwards leaves each slot's start.
            slot = code_at(lists, start + i) - 1
            bounds[slot] -= 1
            store.slot_rows[bounds[slot]] = rows[i]
