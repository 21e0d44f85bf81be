"""Each library's own dtypes."""

import datetime as dt
from decimal import Decimal

import numpy as np
import pandas as pd
import polars as pl
import pyarrow as pa
import pytest
from numpy.testing import assert_array_equal

from tabwise.table import MISSING, Schema


def learn(vector):
    library = type(vector).__module__.partition(".")[0]
    frame = {"pandas": pd.DataFrame, "polars": pl.DataFrame, "pyarrow": pa.table}[library]
    schema, table = Schema.learn(frame({"a": vector}))
    return schema.column(0), table.columns[0]


def describe(vector):
    return f"{type(vector).__name__}-{vector.type if hasattr(vector, 'type') else vector.dtype}"


WORDS = ["b", None, "a", "b"]


@pytest.mark.parametrize(
    "vector",
    [
        *(pd.Series(WORDS, dtype=d) for d in [object, "str", "string[python]", "string[pyarrow]"]),
        pd.Series(WORDS, dtype=pd.ArrowDtype(pa.dictionary(pa.int8(), pa.string()))),
        pd.Categorical(WORDS, categories=["z", "b", "a"], ordered=True),
        pd.arrays.SparseArray(np.array(WORDS, object)),
        *(pl.Series(WORDS, dtype=d) for d in [pl.String, pl.Categorical, pl.Enum(["z", "b", "a"])]),
        pl.Series(WORDS).cast(pl.Binary),
        pl.concat([pl.Series(WORDS[:1]), pl.Series(WORDS[1:])], rechunk=False),
        *(pa.array(WORDS, t) for t in [pa.string(), pa.large_string(), pa.string_view()]),
        pa.array(["z", *WORDS]).dictionary_encode()[1:],
        pa.array(WORDS).dictionary_encode(null_encoding="encode"),
        pa.DictionaryArray.from_arrays([0, None, 1, 2], ["b", "a", "b"]),
        pa.chunked_array([WORDS[:1], [], WORDS[1:]]),
        pa.chunked_array([pa.array(part).dictionary_encode() for part in (WORDS[:2], WORDS[2:])]),
    ],
    ids=describe,
)
def test_text(vector):
    spec, codes = learn(vector)
    assert spec.levels == ("a", "b")
    assert_array_equal(codes, [1, MISSING, 0, 1])


@pytest.mark.parametrize(
    "vector",
    [
        pd.Categorical([10, None, 9], categories=[10, 11, 9]),
        pd.Categorical([10.0, None, 9.0]),
        pa.array([10, None, 9]).dictionary_encode(),
    ],
    ids=describe,
)
def test_categoricals_of_numbers(vector):
    spec, codes = learn(vector)
    assert spec.levels == (9, 10)
    assert_array_equal(codes, [1, MISSING, 0])


def test_intervals_are_categories():
    assert learn(pd.cut([1, 5], [0, 2, 9]))[0].levels == ("(0, 2]", "(2, 9]")


def test_codes_outside_a_dictionary_are_refused():
    with pytest.raises(TypeError, match="codes outside"):
        learn(pd.Categorical.from_codes([0, 5], ["a"], validate=False))


NUMBERS = [3, None, 100]
DECIMALS = [Decimal("3.00"), None, Decimal(100)]


@pytest.mark.parametrize(
    "vector",
    [
        *(pd.Series(NUMBERS, dtype=d) for d in ["Int8", "UInt64", "Float32", "int16[pyarrow]"]),
        pd.arrays.SparseArray([3, np.nan, 100], fill_value=3),
        pd.Series(DECIMALS),
        *(pl.Series(NUMBERS, dtype=d) for d in [pl.Int8, pl.UInt64, pl.Int128, pl.Float32]),
        pl.Series([3, np.nan, 100], dtype=pl.Float16),
        pl.Series(DECIMALS),
        pl.Series(NUMBERS, dtype=pl.Object),
        pa.array(DECIMALS),
        pa.array(np.float16([3, np.nan, 100])),
        pa.chunked_array([NUMBERS[:1], NUMBERS[1:]]),
        pa.RunEndEncodedArray.from_arrays([1, 2, 3], NUMBERS),
    ],
    ids=describe,
)
def test_numbers(vector):
    spec, numbers = learn(vector)
    assert spec.kind == "number"
    assert_array_equal(numbers, [3, np.nan, 100])


MIDNIGHT = [dt.datetime(1970, 2, 1), None]
ZONED = pd.Series(MIDNIGHT).dt.tz_localize("UTC").dt.tz_convert("Asia/Kolkata")


@pytest.mark.parametrize(
    "vector",
    [
        *(pd.Series(MIDNIGHT).dt.as_unit(unit) for unit in ["s", "ms", "us", "ns"]),
        pd.Series(MIDNIGHT).dt.to_period("M"),
        pd.Series(MIDNIGHT).dt.date,
        ZONED,
        ZONED.astype(object),
        pl.from_pandas(ZONED),
        pl.Series(MIDNIGHT).cast(pl.Date),
        pa.array(ZONED),
        pa.array(MIDNIGHT).cast(pa.date32()),
        pa.array(MIDNIGHT).cast(pa.date64()),
    ],
    ids=describe,
)
def test_datetimes(vector):
    spec, seconds = learn(vector)
    assert spec.kind == "datetime"
    assert_array_equal(seconds, [31 * 86_400, np.nan])


@pytest.mark.parametrize("values", [[dt.time(1, 0, 1), None], [dt.timedelta(seconds=3601), None]])
@pytest.mark.parametrize("make", [pd.Series, pl.Series, pa.array])
def test_durations(make, values):
    spec, seconds = learn(make(values))
    assert spec.kind == "duration"
    assert_array_equal(seconds, [3601, np.nan])


@pytest.mark.parametrize(
    "vector",
    [
        pl.Series([None]),
        pl.Series([None], dtype=pl.String),
        pl.Series([None], dtype=pl.Categorical),
        pl.Series([None], dtype=pl.Boolean),
        pa.nulls(1),
        pa.nulls(1, pa.int64()),
        pd.Categorical([None]),
        pd.Series([pd.NaT]),
    ],
    ids=describe,
)
def test_no_values(vector):
    assert learn(vector)[0].empty
