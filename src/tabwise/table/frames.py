"""One column of pandas, Polars or Arrow as a raw column, with no copy where its memory allows.

Each library is read through its own interface, and only if the caller has imported it already.
That keeps what narwhals would lose: the codes of categories, periods and sparse dtypes.
"""

import sys
from typing import Any

import numpy as np

from tabwise.table.raw import (
    Coded,
    Numbers,
    Raw,
    Times,
    UnusableType,
    coded,
    from_array,
    from_dictionary,
    from_objects,
    native,
)
from tabwise.table.values import to_seconds


def is_instance(value: Any, module: str, *class_names: str) -> bool:
    """isinstance() that imports nothing: an object cannot come from a library that isn't loaded."""
    library = sys.modules.get(module)
    return any(isinstance(value, getattr(library, name, ())) for name in class_names)


def from_vector(vector: Any) -> Raw:
    """Read any library's series or array, or a list."""
    if isinstance(vector, np.ndarray):
        return from_array(vector)
    if is_instance(vector, "pandas", "Series", "Index", "Categorical"):
        return from_pandas(sys.modules["pandas"].Series(vector, copy=False))
    if is_instance(vector, "polars", "Series"):
        return from_polars(vector)
    if is_instance(vector, "pyarrow", "Array", "ChunkedArray"):
        return from_arrow(vector)
    return from_objects(list(vector))


def from_pandas(series: Any) -> Raw:
    pd = sys.modules["pandas"]
    dtype = series.dtype
    if isinstance(dtype, np.dtype):
        return from_array(series.to_numpy())
    array = series.array
    if isinstance(dtype, pd.CategoricalDtype):
        levels = dtype.categories
        return from_dictionary(array.codes, len(levels), lambda slots: levels[slots].tolist())
    if isinstance(dtype, pd.ArrowDtype):
        return from_arrow(array.__arrow_array__())
    if isinstance(dtype, pd.SparseDtype):
        return from_array(np.asarray(array))
    if isinstance(dtype, pd.DatetimeTZDtype):
        return _zoned(array.tz_convert(None).to_numpy())
    if isinstance(dtype, pd.PeriodDtype):
        return from_array(array.to_timestamp().to_numpy())
    if dtype.kind in "fiub" and hasattr(dtype, "numpy_dtype"):
        gaps = np.asarray(array.isna())
        if not gaps.any():
            return Numbers(array.to_numpy(dtype.numpy_dtype))
        return Numbers(array.to_numpy(dtype.numpy_dtype, na_value=dtype.type(0)), gaps)
    if getattr(dtype, "storage", None) == "python":
        return from_objects(np.asarray(array, object))
    codes, distinct = array.factorize()
    return coded(codes, distinct.tolist())


def _zoned(utc: np.ndarray) -> Times:
    return Times("datetime", to_seconds(utc), is_zoned=True)


def from_polars(series: Any) -> Raw:
    pl = sys.modules["polars"]
    dtype = series.dtype
    if dtype.is_float():
        return Numbers(native(series.to_numpy()))
    if dtype == pl.Boolean or (dtype.is_integer() and "128" not in str(dtype)):
        if not series.null_count():
            return Numbers(series.to_numpy())
        return Numbers(series.fill_null(strategy="zero").to_numpy(), series.is_null().to_numpy())
    if dtype == pl.String:
        distinct = series.drop_nulls().unique()
        return coded(_polars_codes(series.cast(pl.Enum(distinct))), distinct.to_list())
    if dtype in (pl.Categorical, pl.Enum):
        distinct = series.unique().drop_nulls()
        return Coded(_polars_codes(series), distinct.to_list(), _polars_codes(distinct), True)
    if dtype == pl.Time:
        return from_array(series.to_physical().cast(pl.Duration("ns")).to_numpy())
    if dtype.is_temporal():
        return (_zoned if getattr(dtype, "time_zone", None) else from_array)(series.to_numpy())
    holds_tags = dtype in (pl.List, pl.Array) and not dtype.inner.is_float()
    if dtype.is_nested() and not holds_tags:
        raise UnusableType(str(dtype))
    return from_objects(series.to_list())


def _polars_codes(series: Any) -> np.ndarray:
    return series.to_physical().cast(sys.modules["polars"].Int64).fill_null(-1).to_numpy()


def from_arrow(array: Any) -> Raw:
    pa = sys.modules["pyarrow"]
    if isinstance(array, pa.ChunkedArray):
        array = _one_chunk(array)
    types, dtype = pa.types, array.type
    if types.is_dictionary(dtype):
        return _from_arrow_dictionary(array)
    if types.is_floating(dtype):
        return Numbers(native(array.to_numpy(zero_copy_only=False)))
    if types.is_integer(dtype) or types.is_boolean(dtype):
        if not array.null_count:
            return Numbers(native(array.to_numpy(zero_copy_only=False)))
        filled = array.fill_null(False if types.is_boolean(dtype) else 0)
        gaps = array.is_null().to_numpy(zero_copy_only=False)
        return Numbers(filled.to_numpy(zero_copy_only=False), gaps)
    if types.is_time(dtype):
        ticks = array.cast(pa.time64("ns")).view(pa.duration("ns"))
        return Times("duration", to_seconds(ticks.to_numpy(zero_copy_only=False)))
    if types.is_timestamp(dtype) or types.is_date(dtype) or types.is_duration(dtype):
        times = array.to_numpy(zero_copy_only=False)
        return _zoned(times) if getattr(dtype, "tz", None) else from_array(times)
    if types.is_string(dtype) or types.is_large_string(dtype):
        return _from_arrow_dictionary(array.dictionary_encode())._replace(declared=False)
    is_list = isinstance(dtype, pa.ListType | pa.LargeListType | pa.FixedSizeListType)
    holds_tags = is_list and not types.is_map(dtype) and not types.is_floating(dtype.value_type)
    if types.is_nested(dtype) and not (holds_tags or types.is_run_end_encoded(dtype)):
        raise UnusableType(str(dtype))
    return from_objects(array.to_pylist())


def _one_chunk(chunks: Any) -> Any:
    pa = sys.modules["pyarrow"]
    if chunks.num_chunks == 1:
        return chunks.chunk(0)
    if pa.types.is_string(chunks.type):  # One chunk of this type holds 2 GB at most.
        chunks = chunks.cast(pa.large_string())
    return chunks.combine_chunks()


def _from_arrow_dictionary(array: Any) -> Coded:
    codes = array.indices.cast("int64").fill_null(-1).to_numpy()
    levels = array.dictionary
    return from_dictionary(codes, len(levels), lambda slots: levels.take(slots).to_pylist())
