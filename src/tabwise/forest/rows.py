"""How kernels read the columns that a forest uses, from a dense table or a sparse one."""

from collections.abc import Callable

import numpy as np

from tabwise.forest.forest import Forest, for_kernels
from tabwise.forest.slots import feature_slots, used_features
from tabwise.jit import Kernel, Struct, Team, helper, ops
from tabwise.jit.columns import Columns, describe_columns, read_value
from tabwise.jit.struct import Doubles, Ints, Longs
from tabwise.table import SparseTable, Table

# LightGBM's idea of zero: the float32 nearest to 1e-35, and all that is smaller in size.
ZERO_BAND = float(np.float32(1e-35))


class Rows(Struct):
    """Rows ``start:stop`` of a table, which is sparse if it has ``row_starts``."""

    start: int
    stop: int
    columns: Columns  # One for each slot; or just one, a sparse table's stored values.
    zero_band: Doubles  # By slot: a value of at most this size is missing. Mostly negative.
    n_taken: Longs  # One counter, for `take_block`.
    row_starts: Longs
    indices: Ints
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
    rows = Rows(stop=table.n_rows, zero_band=zero_band, n_taken=np.zeros(1, np.int64))
    if isinstance(table, SparseTable):
        matrix = table.matrix.tocsr()
        arrays = [matrix.data]
        rows.columns = describe_columns(arrays)
        rows.row_starts = for_kernels(matrix.indptr, np.int64)
        rows.indices = for_kernels(matrix.indices, np.int32)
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
            rows.start, rows.stop, rows.n_taken[0] = start, min(start + step, n_rows), 0
            team.run(work, state)


@helper
def read_feature(rows: Rows, column: int, position: int, slot: int) -> float:
    """Read one value of the feature in ``slot`` from ``rows.columns[column]``."""
    value = read_value(rows.columns[column], position)
    return np.nan if -rows.zero_band[slot] <= value <= rows.zero_band[slot] else value


@helper
def take_block(rows: Rows, size: int) -> int:
    """Claim the next rows and return the first, so that a thread that is held up does fewer."""
    return rows.start + ops.atomic_add(rows.n_taken, 0, size)


@helper
def read_row(rows: Rows, row: int, values: np.ndarray) -> None:
    """Fill ``values``, by slot. One loop serves both kinds of table, which compiles sooner."""
    is_sparse, start, stop = len(rows.row_starts) > 0, 0, len(rows.zero_band)
    if is_sparse:
        for slot in range(stop):
            values[slot] = rows.absent[slot]
        start, stop = rows.row_starts[row], rows.row_starts[row + 1]
    for k in range(start, stop):
        column, position, slot = (0, k, rows.slots[rows.indices[k]]) if is_sparse else (k, row, k)
        if slot >= 0:
            values[slot] = read_feature(rows, column, position, slot)
