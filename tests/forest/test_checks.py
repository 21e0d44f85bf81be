import numpy as np
import pytest

from tabwise.forest.forest import Forest
from tabwise.forest.predict import predict_raw
from tabwise.table import Table
from tests.forest.random_forests import naive_scores, random_columns, random_forest

FOREST = random_forest(0, outputs=2)
LAST = len(FOREST.feature) - 1
CATEGORY = int(np.argmax(np.diff(FOREST.level_start)))


def altered(name, position, value):
    state, arrays = FOREST.to_arrays()
    arrays[name] = arrays[name].copy()
    arrays[name][position] = value
    return Forest.from_arrays(state, arrays)


@pytest.mark.parametrize(
    ("name", "position", "value", "message"),
    [
        ("children", (LAST, 0), 0, "before its parent"),
        ("children", (LAST, 0), -99, "out of range"),
        ("children", (LAST, 0), FOREST.children[LAST, 1], "share a child"),
        ("feature", 0, 5, "feature is out of range"),
        ("feature", CATEGORY, 0, "both as a number and as a category"),
        ("threshold", CATEGORY, 1.0, "both a threshold and levels"),
        ("levels", FOREST.level_start[CATEGORY], 99, "do not ascend"),
        ("levels", 0, -1, "negative"),
        ("level_start", 1, 10**9, "disordered"),
        ("tree_start", -1, 3, "disordered"),
        ("tree_output", 0, 2, "out of range"),
        ("leaf_value", 0, np.nan, "NaN"),
        ("base_score", 0, np.inf, "infinite"),
        ("leaf_count", 0, -1, "negative"),
    ],
)
def test_each_fault_is_named(name, position, value, message):
    with pytest.raises(ValueError, match=message):
        altered(name, position, value)


def test_absent_retyped_and_shortened_parts():
    state, arrays = FOREST.to_arrays()
    for name, array in arrays.items():
        faults = [array.astype(np.float32), array[None]] + [array[:-1]] * bool(len(array))
        for fault in faults:
            with pytest.raises(ValueError, match="damaged"):
                Forest.from_arrays(state, arrays | {name: fault})
    for name in state:
        with pytest.raises(ValueError, match=name):
            Forest.from_arrays(state | {name: "1"}, arrays)
    with pytest.raises(ValueError, match="absent"):
        Forest.from_arrays(state, {})


def test_whatever_passes_the_check_predicts_correctly():
    rng, columns, n_passed = np.random.default_rng(0), random_columns(0, 3), 0
    for name in rng.choice(["children", "tree_start", "tree_output", "level_start", "levels"], 400):
        array = getattr(FOREST, name)
        position = tuple(rng.integers(array.shape))
        try:
            forest = altered(name, position, array[position] + rng.choice([-2, -1, 1, 2]))
        except ValueError:
            continue
        n_passed += 1
        np.testing.assert_array_equal(
            predict_raw(forest, Table(columns)), naive_scores(forest, columns)
        )
    assert 10 < n_passed < 200
