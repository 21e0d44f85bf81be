import json
from decimal import Decimal

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from sklearn.model_selection import GroupShuffleSplit, KFold, PredefinedSplit, TimeSeriesSplit

from tabwise.portable import Unsaved, from_portable, to_portable


def saved(value):
    return from_portable(json.loads(json.dumps(to_portable(value))))


KEYS = st.one_of(
    st.none(),
    st.booleans(),
    st.integers(),
    st.floats(allow_nan=False),
    st.sampled_from(["type", "value", "", "é", b"\xff", Decimal("1.10")]),
    st.dates() | st.datetimes() | st.times() | st.timedeltas(),
)
VALUES = st.recursive(
    KEYS | st.sets(KEYS, max_size=2),
    lambda inner: st.lists(inner) | st.tuples(inner, inner) | st.dictionaries(KEYS, inner),
    max_leaves=8,
)


@given(VALUES)
def test_plain_data_comes_back_equal(value):
    assert saved(value) == value
    assert type(saved(value)) is type(value)


def test_numpy_values():
    assert saved({np.int8(1): np.float32(0.5), np.str_("a"): np.True_}) == {1: 0.5, "a": True}
    assert saved(np.datetime64(5, "ns")) == np.datetime64(5, "ns")
    np.testing.assert_array_equal(saved(np.eye(2, dtype="i1")), np.eye(2, dtype="i1"), strict=True)
    assert saved(np.array(["a", "b"])).tolist() == ["a", "b"]


def test_a_random_state_goes_on_where_it_was():
    state = np.random.RandomState(3)
    state.normal(size=5)
    assert saved(state).normal(size=3).tolist() == state.normal(size=3).tolist()


@pytest.mark.parametrize(
    "splitter",
    [
        KFold(3, shuffle=True, random_state=1),
        TimeSeriesSplit(2, gap=1),
        GroupShuffleSplit(2, test_size=0.3, random_state=0),
        PredefinedSplit([0, -1, 1] * 4),
    ],
    ids=lambda splitter: type(splitter).__name__,
)
def test_splitters_split_as_before(splitter):
    rows = np.arange(12)
    groups = rows // 2 if isinstance(splitter, GroupShuffleSplit) else None
    before, after = (list(s.split(rows, groups=groups)) for s in (splitter, saved(splitter)))
    np.testing.assert_equal(after, before)


def test_code_is_replaced_by_a_note_that_survives_another_save():
    class Mine(KFold):
        pass

    note = saved(saved(Mine()))
    assert isinstance(note, Unsaved)
    assert "Mine" in note.description
    with pytest.raises(ValueError, match=r"lambda.*set_params"):
        saved(saved(lambda y, p: 0))(0, 0)


@pytest.mark.parametrize(
    "data",
    [
        {},
        {"type": "eval", "value": "1"},
        {"type": ["dict"], "value": []},
        {"type": "dict", "value": [[[], 1]]},
        {"type": "splitter", "value": ["cross_val_score", to_portable({})]},
        {"type": "tabwise", "value": ["load", to_portable({"path": "x"})]},
        {"type": "tabwise", "value": ["__class__", to_portable({})]},
        {"type": "array", "value": ["U999999999", ["a"]]},
        {"type": "array", "value": ["float16", [1e300]]},
        {"type": "decimal", "value": "x"},
        {"type": "random_state", "value": to_portable({"state": {"pos": 999, "key": [0] * 624}})},
    ],
)
def test_malformed_data_is_refused(data):
    with pytest.raises(ValueError, match="malformed"):
        from_portable(data)
