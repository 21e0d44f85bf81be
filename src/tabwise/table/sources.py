"""Whatever was passed as X, as a shape, names and a way to read one column.

Columns are read on demand, so an extra column at predict time can be of any type.
"""

import os
import sys
from collections.abc import Callable, Mapping, Sequence
from typing import Any, NamedTuple

import numpy as np

from tabwise.table.frames import from_arrow, from_pandas, from_polars, from_vector, is_instance
from tabwise.table.limits import MAX_COLUMNS, MAX_ROWS
from tabwise.table.raw import Raw, from_array, from_objects, native
from tabwise.table.sparse import checked_matrix
from tabwise.table.values import quote

_SMALL_FRAME_CELLS = 2**16


class Source(NamedTuple):
    n_rows: int
    n_columns: int
    read: Callable[[int], Raw]
    names: list[str] | None = None
    block: np.ndarray | None = None
    """The whole table, if it is one 2-D array of floats or integers."""
    sparse: Any = None
    """The whole table, if it is a sparse matrix."""


def open_source(X: Any) -> Source:
    if isinstance(X, np.ndarray):
        return _from_array(X)
    if is_instance(X, "pandas", "DataFrame"):
        return _from_pandas(X)
    if is_instance(X, "polars", "LazyFrame"):
        X = X.collect()
    if is_instance(X, "polars", "DataFrame"):
        return Source(X.height, X.width, lambda j: from_polars(X.to_series(j)), X.columns)
    if is_instance(X, "pyarrow", "Table", "RecordBatch"):
        return Source(X.num_rows, X.num_columns, lambda j: from_arrow(X.column(j)), X.schema.names)
    if is_instance(X, "scipy.sparse", "sparray", "spmatrix"):
        return _from_sparse(X)
    if isinstance(X, Mapping):
        return _from_mapping(X)
    if isinstance(X, list | tuple):
        return _from_rows(X)
    return _from_other(X)


def _from_pandas(frame: Any) -> Source:
    names = [str(name) for name in frame.columns.tolist()]
    if _is_cheap_as_array(frame):
        return _from_array(frame.to_numpy())._replace(names=names)
    columns = [series for _, series in frame.items()]  # Several times quicker than iloc.
    return Source(len(frame), len(names), lambda j: from_pandas(columns[j]), names)


def _is_cheap_as_array(frame: Any) -> bool:
    """Whether a frame is floats of one type, and either small or one block of memory already.

    pandas takes over ten microseconds to hand out a column, which adds up for a wide frame.
    """
    dtypes = set(frame.dtypes.tolist())
    if len(dtypes) != 1 or dtypes.pop() not in (np.float32, np.float64):
        return False
    if frame.size <= _SMALL_FRAME_CELLS:
        return True
    return np.may_share_memory(frame.iloc[:1].to_numpy(), frame.iloc[:, 0].to_numpy())


def _from_other(X: Any) -> Source:
    if isinstance(X, str | os.PathLike):
        raise TypeError(f"X is {quote(X)}, not a table. Read a file with tabwise.read_table first.")
    if hasattr(X, "__arrow_c_stream__") and len(getattr(X, "shape", (0, 0))) == 2:
        import polars as pl

        return open_source(pl.DataFrame(X))
    if is_instance(X, "narwhals", "DataFrame", "LazyFrame"):
        return open_source(sys.modules["narwhals"].to_native(X))
    if is_instance(X, "pandas", "Series") and X.index.inferred_type == "string":
        raise ValueError(
            "X is a pandas Series, which could be a row or a column. Reshape your data: "
            "X.to_dict() for one row, X.to_frame() for one column."
        )
    if not hasattr(X, "__array__"):
        raise TypeError(
            "X must be an array, a data frame, a sparse matrix, a list of rows or a dict of "
            f"columns, not {type(X).__name__}."
        )
    source = _from_array(np.asarray(X))
    names = getattr(X, "columns", None)
    if names is not None and len(names) == source.n_columns:
        return source._replace(names=[str(name) for name in names])
    return source


def _check_shape(shape: tuple[int, ...]) -> None:
    if len(shape) != 2:
        raise ValueError(
            f"X must have rows and columns, but it is {len(shape)}-D, with shape {shape}. "
            "Reshape your data: X.reshape(-1, 1) for one column, X.reshape(1, -1) for one row."
        )
    if shape[0] > MAX_ROWS or shape[1] > MAX_COLUMNS:
        raise ValueError(
            f"X has shape {shape}; the limits are {MAX_ROWS:,} rows and {MAX_COLUMNS:,} columns."
        )


def _from_array(array: np.ndarray) -> Source:
    fields = array.dtype.names
    if fields is not None and array.ndim == 1:
        return _from_mapping({field: array[field] for field in fields})
    if fields is not None or not np.ma.is_masked(array):
        array = np.asarray(array)  # np.matrix, for one, has no 1-D columns.
    _check_shape(array.shape)
    if array.dtype.kind == "c":
        raise ValueError("Complex data not supported: X holds complex numbers.")
    block = None
    if array.dtype.kind in "fiu" and type(array) is np.ndarray:
        array = native(array)
        block = None if array.dtype == np.uint64 else array  # Kernels do not read that dtype.
    n_rows, n_columns = array.shape
    return Source(n_rows, n_columns, lambda j: from_array(array[:, j]), block=block)


def _from_sparse(X: Any) -> Source:
    _check_shape(X.shape)
    matrix = checked_matrix(X)
    by_column: list[Any] = []

    def read(j: int) -> Raw:
        if not by_column:
            by_column.append(matrix.tocsc())
        return from_array(by_column[0][:, [j]].toarray().ravel())

    return Source(int(X.shape[0]), int(X.shape[1]), read, sparse=matrix)


def is_vector(value: Any) -> bool:
    """Whether this holds several values, as opposed to being one."""
    if isinstance(value, str | bytes | Mapping | np.generic):
        return False
    return hasattr(value, "__len__") and getattr(value, "ndim", 1) > 0


def _from_mapping(columns: Mapping[Any, Any]) -> Source:
    """A dict of columns, or one row as a dict of values."""
    names, vectors = [str(name) for name in columns], list(columns.values())
    if not vectors or not all(map(is_vector, vectors)):
        return _from_records([columns])
    n_rows = len(vectors[0])
    for name, vector in zip(names, vectors, strict=True):
        shape = getattr(vector, "shape", (len(vector),))
        if shape != (n_rows,):
            raise ValueError(f"Column {quote(name)} has shape {shape}; expected ({n_rows},).")
    return Source(n_rows, len(names), lambda j: from_vector(vectors[j]), names)


def _from_records(records: Sequence[Mapping[Any, Any]]) -> Source:
    """Rows as dicts. A key that some rows lack is missing in those rows."""
    keys = list({key: None for record in records for key in record})

    def read(j: int) -> Raw:
        return from_objects([record.get(keys[j]) for record in records])

    return Source(len(records), len(keys), read, [str(key) for key in keys])


def _from_rows(rows: Sequence[Any]) -> Source:
    if not rows or not (is_vector(rows[0]) or isinstance(rows[0], Mapping)):
        _check_shape((len(rows),))
    # Named tuples and pandas rows know their columns' names, so these are not matched by position.
    rows = [_as_record(row) for row in rows]
    if all(isinstance(row, Mapping) for row in rows):
        return _from_records(rows)
    n_columns = len(rows[0])
    for i, row in enumerate(rows):
        if not is_vector(row) or len(row) != n_columns:
            raise ValueError(
                f"Row {i} of X is {quote(row)}, but every row must be a list of {n_columns} "
                "values, or else every row a dict."
            )
    return Source(len(rows), n_columns, lambda j: from_objects([row[j] for row in rows]))


def _as_record(row: Any) -> Any:
    if type(row) is list:
        return row
    if hasattr(row, "_asdict"):
        return row._asdict()
    return row.to_dict() if is_instance(row, "pandas", "Series") else row
