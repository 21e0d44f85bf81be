import datetime as dt
import enum
import json
from decimal import Decimal

import numpy as np
import pandas as pd
import polars as pl
import pyarrow as pa
import pytest
from hypothesis import given
from hypothesis.extra import numpy as arrays
from numpy.testing import assert_allclose, assert_array_equal
from sklearn.exceptions import DataConversionWarning
from sklearn.utils.class_weight import compute_sample_weight

from tabwise.table.targets import Labels, check_weights, class_weights, numeric_target


def saved(labels):
    return Labels.from_json(json.loads(json.dumps(labels.to_json())))


def objects(*values):
    return np.fromiter(values, object)


@pytest.mark.parametrize(
    "classes",
    [
        np.array([False, True]),
        np.int8([-128, 127]),
        np.uint64([1, 2**64 - 1]),
        np.array([-1.0, 1e300]),
        np.float32([0.1, 1.5]),
        np.array(["", "ü"]),
        np.array([b"a", b"\xff"]),
        np.array(["2020-01-01", "2021-01-01"], "M8[ns]"),
        np.array([1, 2], "m8[D]"),
        objects("a", "b"),
        objects(1, "a"),
        objects(2**70, 2**70 + 1),
        objects((1, "a"), (2, "b")),
        objects(Decimal("0.1"), Decimal(1)),
        objects(dt.date(2020, 1, 1), dt.date(2021, 1, 1)),
    ],
    ids=repr,
)
def test_labels_keep_their_type_through_a_file(classes):
    y = classes[[1, 0, 0, 1] * 2]
    labels, codes = Labels.learn(y)
    assert codes.dtype == np.int32
    for each in labels, saved(labels):
        assert each.classes.dtype == classes.dtype
        assert_array_equal(each.classes[codes], y)
        assert_array_equal(each.classes, classes)
        assert_array_equal(each.encode(y), codes)


@given(arrays.arrays(arrays.integer_dtypes() | arrays.unsigned_integer_dtypes(), 9))
def test_labels_agree_with_numpy(y):
    for values in y, y.astype(np.float64):
        labels, codes = Labels.learn(values)
        classes, inverse = np.unique(values, return_inverse=True)
        assert_array_equal(saved(labels).classes, classes)
        assert_array_equal(codes, inverse)


@pytest.mark.parametrize("values", [["b", "a", "b"], [5, 2, 5], [True, False, True]])
def test_labels_from_any_library(make_frame, values):
    for y in make_frame({"y": values})["y"], pd.Categorical(values), values:
        labels, codes = Labels.learn(y)
        assert labels.classes.tolist() == sorted(set(values))
        assert (labels.classes.dtype.kind in "OU") == isinstance(values[0], str)
        assert_array_equal(codes, [1, 0, 1])


def test_unused_levels_are_not_classes():
    for y in pd.Categorical(["b"], ["a", "b"]), pl.Series(["b"], dtype=pl.Enum(["a", "b"])):
        assert Labels.learn(y)[0].classes.tolist() == ["b"]


def test_a_label_that_a_file_cannot_hold_is_saved_as_text():
    Colour = enum.Enum("Colour", ["RED", "BLUE"])
    labels, codes = Labels.learn([Colour.RED, Colour.BLUE])
    assert labels.classes[codes].tolist() == [Colour.RED, Colour.BLUE]
    with pytest.warns(UserWarning, match="saved as text"):
        assert saved(labels).classes[codes].tolist() == ["Colour.RED", "Colour.BLUE"]


@pytest.mark.parametrize(
    "y",
    [
        [1, np.nan, 0],
        [1.0, np.inf, 0.0],
        objects(1, np.float32("inf"), 0),
        ["a", np.nan, "b"],
        pd.array([True, None, False]),
        pd.Series(["a", None, "b"]),
        pd.Categorical(["a", None, "b"]),
        pl.Series([1, None, 2]),
        pa.array(["a", None, "b"]),
        np.ma.array([1, 2, 3], mask=[0, 1, 0]),
        np.array(["2020", "NaT", "2021"], "M8[Y]"),
    ],
)
def test_a_missing_label_is_named(y):
    with pytest.raises(ValueError, match=r"missing \(NaN\) or infinite in row 1"):
        Labels.learn(y)


@pytest.mark.parametrize(
    ("y", "message"),
    [
        (None, "requires y to be passed, but the target y is None"),
        (np.linspace(0, 1, 50), "Unknown label type: continuous"),
        ([0.5, 1.5], "Unknown label type: continuous"),
        (objects([1], [2, 3]), "Unknown label type"),
        (np.arange(10_001), "the limit is 10,000"),
        (np.ones((3, 2)), "1d array"),
        ("churn", "1d array"),
        ([1j], "Complex data"),
        ([], "0 samples"),
    ],
)
def test_bad_labels(y, message):
    with pytest.raises(ValueError, match=message):
        Labels.learn(y)


def test_a_column_vector_of_labels_warns():
    with pytest.warns(DataConversionWarning, match="A column-vector y was passed"):
        assert_array_equal(Labels.learn(pd.DataFrame({"y": ["b", "a"]}))[1], [1, 0])


def test_later_labels_are_matched_by_value():
    labels, _ = Labels.learn([3, 7])
    assert_array_equal(labels.encode(["7", 3.0]), [1, 0])
    with pytest.raises(ValueError, match="the label 5 in row 1"):
        labels.encode([3, 5])
    with pytest.raises(ValueError, match="X has 3 rows but y has 2"):
        labels.encode([3, 7], 3)


@pytest.mark.parametrize(
    "data",
    [
        None,
        {"dtype": "<i8"},
        {"dtype": "<i8", "classes": []},
        {"dtype": "<i8", "classes": [1, 1]},
        {"dtype": "<i8", "classes": [0.5]},
        {"dtype": "|i1", "classes": [300]},
        {"dtype": "<U1", "classes": ["ab"]},
        {"dtype": "<U99999999", "classes": ["a"]},
        {"dtype": "|V8", "classes": [1]},
        {"dtype": "|O", "classes": [None]},
        {"dtype": "|O", "classes": [[1]]},
    ],
)
def test_bad_saved_labels(data):
    with pytest.raises(ValueError, match="class labels are invalid"):
        Labels.from_json(data)


def test_numeric_targets(make_frame):
    frame = make_frame({"a": [1, 2], "b": [0.5, 1.5]})
    assert_array_equal(numeric_target(frame["a"], 2), np.array([1.0, 2.0]), strict=True)
    assert_array_equal(numeric_target(frame, 2), [[1, 0.5], [2, 1.5]])
    assert_array_equal(numeric_target([Decimal("0.5"), "2", True], 3), [0.5, 2, 1])


@pytest.mark.parametrize(
    ("y", "message"),
    [
        ([1, np.nan], r"missing \(NaN\) in row 1"),
        ([1, pd.NA], r"missing \(NaN\) in row 1"),
        ([[1, 2], [3, -np.inf]], "infinite in row 1"),
        ([["1", "2"], ["x", "4"]], "'x' in row 1"),
        ([1, 2, 3], "X has 2 rows but y has 3"),
        ([[1], [1, 2]], "differ in length"),
        (np.ones((2, 1, 1)), "shape"),
        (np.array([1, 2], "M8[D]"), "must hold numbers"),
    ],
)
def test_bad_numeric_targets(y, message):
    with pytest.raises(ValueError, match=message):
        numeric_target(y, 2)


@pytest.mark.parametrize(
    ("weights", "message"),
    [
        ([1, -1], "sample_weight is negative in row 1"),
        ([1, np.nan], "sample_weight is missing .* in row 1"),
        ([0, 0], "sample_weight is zero in every row"),
        ([1e308, 1e308], "Scale it down"),
        ([[1], [1]], "one number for each row"),
        ([1], "sample_weight has 1"),
    ],
)
def test_bad_weights(weights, message):
    with pytest.raises(ValueError, match=message):
        check_weights(weights, 2)


def test_weights():
    assert check_weights(None, 2) is None
    assert_array_equal(check_weights(3, 2), [3, 3])
    weights = np.array([0.0, 2.0])
    assert check_weights(weights, 2) is weights


@pytest.mark.parametrize("class_weight", ["balanced", {"a": 3, "c": 0.5}])
def test_class_weights_agree_with_scikit_learn_on_repeated_rows(class_weight):
    y, repeats = np.array(list("abcaab")), np.array([1, 2, 3, 1, 4, 1])
    labels, codes = Labels.learn(y)
    assert_allclose(
        class_weights(class_weight, labels, codes, None), compute_sample_weight(class_weight, y)
    )
    repeated = compute_sample_weight(class_weight, np.repeat(y, repeats))
    totals = np.bincount(np.repeat(np.arange(6), repeats), repeated)
    assert_allclose(class_weights(class_weight, labels, codes, repeats * 1.0), totals)


@pytest.mark.parametrize(
    "class_weight", ["even", {"z": 1}, {"a": -1}, {"a": "2"}, {"a": 0, "b": 0}]
)
def test_bad_class_weights(class_weight):
    with pytest.raises(ValueError, match="class_weight"):
        class_weights(class_weight, *Labels.learn(["a", "b"]), None)
