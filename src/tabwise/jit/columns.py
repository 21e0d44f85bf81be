"""Let one kernel read a user's columns where they lie, whatever their dtypes and strides."""

from collections.abc import Sequence
from typing import Annotated

import numpy as np

from tabwise.jit import ops
from tabwise.jit.kernel import helper
from tabwise.jit.struct import Layout, Struct

_DTYPES = [np.dtype(name) for name in ("f4", "f8", "i8", "i4", "i2", "i1", "u4", "u2", "u1")]
_FLOAT32, _FLOAT64, _INT64, _INT32, _INT16, _INT8, _UINT32, _UINT16, _UINT8 = range(len(_DTYPES))


class Column(Struct):
    """Where a column's first value lies, the bytes from one to the next, and their type."""

    first: int
    stride: int
    kind: int


Columns = Annotated[np.ndarray, Layout(Column)]


def describe_columns(columns: Sequence[np.ndarray] | np.ndarray) -> np.ndarray:
    """Describe 1-D arrays, or the columns of a matrix. The caller keeps them alive."""
    if isinstance(columns, np.ndarray):
        described = Column.array(columns.shape[1])
        row_stride, column_stride = columns.strides
        described["first"] = columns.ctypes.data + column_stride * np.arange(columns.shape[1])
        described["stride"], described["kind"] = row_stride, _DTYPES.index(columns.dtype)
        return described
    fields = [(c.ctypes.data, c.strides[0], _DTYPES.index(c.dtype)) for c in columns]
    return np.array(fields, Column.dtype())


@helper
def read_value(column: Column, row: int) -> float:
    """Read one value. In a loop over rows, the tests of the type are predictable or hoisted."""
    address, kind = column.first + row * column.stride, column.kind
    if kind == _FLOAT32:
        return np.float64(ops.load(address, np.float32))
    if kind == _FLOAT64:
        return ops.load(address, np.float64)
    if kind == _INT64:
        value = ops.load(address, np.int64)
    elif kind == _INT32:
        value = ops.load(address, np.int32)
    elif kind == _UINT8:
        value = ops.load(address, np.uint8)
    elif kind == _INT16:
        value = ops.load(address, np.int16)
    elif kind == _INT8:
        value = ops.load(address, np.int8)
    elif kind == _UINT32:
        value = ops.load(address, np.uint32)
    else:
        value = ops.load(address, np.uint16)
    return np.float64(value)
