"""How kernels read the columns that a forest uses, from a dense table or a sparse one."""

from collections.abc import Callable

import numpy as np

from tabwise.forest.forest import Forest
from tabwise.forest.slots import feature_slots, used_features
from tabwise.jit import Kernel, Struct, Team, helper
from tabwise.jit.columns import Columns, describe_columns, read_value
from tabwise.jit.struct import Doubles, Ints
from tabwise.table import SparseTable, Table

# LightGBM's idea of zero: the float32 nearest to 1e-35, and all that is smaller in size.
ZERO_BAND = float(np.float32(1e-35))

# Positions in `Rows.columns` when the table is sparse.
ROW_STARTS, INDICES, VALUES = map(np.int64, range(3))  # A Python int would compile helpers anew.


class Rows(Struct):
    """Rows ``start:stop`` of a table. A dense table has one of ``columns`` for each slot."""

    start: int
    stop: int
    columns: Columns
    zero_band: Doubles  # By slot: a value of at most this size is missing. Mostly negative.
    is_sparse: int
    slots: Ints  # By column of a sparse table.
    absent: Doubles  # By slot: the value of an entry that a sparse table does not store.


def zero_bands(forest: Forest) -> np.ndarray:
    """`Rows.zero_band` for this forest."""
    is_listed = np.isin(forest.prepared(used_features), forest.zero_is_missing)
    return np.where(is_listed, ZERO_BAND, -1.0)


def describe_rows(forest: Forest, table: Table | SparseTable) -> Rows:
    """Point kernels at ``table`` where it lies. Only a CSC matrix is copied, to CSR."""
    if table.n_columns != forest.n_features:
        raise ValueError(f"the trees read {forest.n_features} columns, not {table.n_columns}")
    used, zero_band = forest.prepared(used_features), forest.prepared(zero_bands)
    rows = Rows(stop=table.n_rows, zero_band=zero_band)
    if isinstance(table, SparseTable):
        matrix = table.matrix.tocsr()
        arrays = [matrix.indptr, matrix.indices, matrix.data]
        rows.columns, rows.is_sparse = describe_columns(arrays), True
        rows.slots = forest.prepared(feature_slots)
        rows.absent = np.where((zero_band > 0) | forest.absent_is_missing, np.nan, 0.0)
    elif table.matrix is not None:
        arrays = [table.matrix]
        rows.columns = describe_columns(table.matrix)[used]
    else:
        columns = table.columns
        arrays = [columns[feature] for feature in used]
        rows.columns = describe_columns(arrays)
    rows.__dict__["arrays"] = arrays  # Keeps alive the memory that `columns` points to.
    return rows


def run_on_rows(
    work: Kernel, make_state: Callable[[int], Struct], rows: Rows, n_threads: int, grain: int
) -> None:
    """Run ``work`` on ``make_state(team size)`` until it has seen all of ``rows``.

    ``grain`` is how many rows make starting a thread worthwhile, which is about a millisecond's
    work. Python gets control back every few hundred grains, so that Ctrl-C works.
    """
    n_rows = rows.stop
    size = max(1, min(n_threads, n_rows // grain))
    state, step = make_state(size), 256 * grain * size
    with Team(size) as team:
        for start in range(0, n_rows, step):
            rows.start, rows.stop = start, min(start + step, n_rows)
            team.run(work, state)


@helper
def read_feature(rows: Rows, column: int, position: int, slot: int) -> float:
    """Read one value of the feature in ``slot`` from ``rows.columns[column]``."""
    value = read_value(rows.columns[column], position)
    return np.nan if -rows.zero_band[slot] <= value <= rows.zero_band[slot] else value


@helper
def read_index(rows: Rows, column: int, position: int) -> int:
    """Read from a sparse table's `ROW_STARTS` or `INDICES`."""
    return int(read_value(rows.columns[column], position))


@helper
def read_row(rows: Rows, row: int, values: np.ndarray) -> None:
    """Fill ``values``, by slot."""
    n_slots = len(rows.zero_band)
    if not rows.is_sparse:
        for slot in range(n_slots):
            values[slot] = read_feature(rows, slot, row, slot)
        return
    for slot in range(n_slots):
        values[slot] = rows.absent[slot]
    for entry in range(read_index(rows, ROW_STARTS, row), read_index(rows, ROW_STARTS, row + 1)):
        slot = rows.slots[read_index(rows, INDICES, entry)]
        if slot >= 0:
            values[slot] = read_feature(rows, VALUES, entry, slot)
