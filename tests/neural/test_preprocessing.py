import numpy as np
import polars as pl
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from hypothesis.extra.numpy import arrays
from sklearn.preprocessing import QuantileTransformer, StandardScaler

from tabwise.neural import preprocessing
from tabwise.neural.preprocessing import METHODS, Preprocessor
from tabwise.table import Schema


def learn(X, method="quantile"):
    schema, table = Schema.learn(X)
    preprocessor = Preprocessor.learn(table, schema, method)
    restored = Preprocessor.from_arrays(preprocessor.to_arrays(), schema)
    return lambda new=X: restored.transform(schema.encode(new))


@pytest.fixture
def X():
    return np.random.default_rng(0).lognormal(size=(6000, 2))


def test_quantile_matches_scikit_learn_away_from_the_ends(X):
    expected = QuantileTransformer(n_quantiles=200, output_distribution="normal").fit_transform(X)
    inner = np.abs(expected) < 2.3
    np.testing.assert_allclose(learn(X)()[0][inner], expected[inner], atol=0.03)


def test_standard_matches_scikit_learn_and_none_changes_nothing(X):
    expected = StandardScaler().fit(X).transform(2 * X)
    np.testing.assert_allclose(learn(X, "standard")(2 * X)[0], expected, rtol=1e-5, atol=1e-6)
    np.testing.assert_allclose(learn(X, "none")(2 * X)[0], 2 * X, rtol=1e-6)


def test_tied_values_take_their_middle_rank():
    X = np.repeat([[0.0], [1.0]], 500, axis=0)
    assert np.unique(learn(X)()[0]) == pytest.approx([-0.67449, 0.67449], abs=1e-5)


@pytest.mark.parametrize("method", ["quantile", "standard"])
@pytest.mark.parametrize(("scale", "shift"), [(1e-200, 0), (1e200, 0), (3.7, 1e7)])
def test_units_do_not_matter(X, method, scale, shift):
    np.testing.assert_allclose(
        learn(X * scale + shift, method)()[0], learn(X, method)()[0], atol=1e-5
    )


def test_gaps_get_the_mean_and_an_indicator_and_constant_columns_are_dropped():
    X = np.array([[1, 5, 7, np.nan], [3, 5, np.nan, np.nan], [np.nan, 5, 7, np.nan]])
    np.testing.assert_allclose(learn(X, "none")()[0], [[1, 0, 0], [3, 0, 1], [2, 1, 0]])


def test_a_missing_level_is_its_own_only_if_training_had_it():
    transform = learn(pl.DataFrame({"gaps": ["a", "b", None], "whole": ["a", "b", "a"]}))
    new = pl.DataFrame({"gaps": ["b", None, "new"], "whole": ["b", None, "new"]})
    assert transform(new)[1].tolist() == [[2, 1], [0, -1], [-1, -1]]


def test_only_the_commonest_levels_get_a_slot(monkeypatch):
    monkeypatch.setattr(preprocessing, "MAX_LEVELS", 2)
    assert learn(pl.DataFrame({"c": list("abbcc")}))()[1].ravel().tolist() == [-1, 0, 0, 1, 1]


def test_a_column_too_large_to_leave_unscaled_is_named():
    with pytest.raises(ValueError, match=r"'big'.*quantile"):
        learn(pl.DataFrame({"big": [0.0, 1e30]}), "none")


@settings(max_examples=300, deadline=None, derandomize=True)
@given(
    arrays(np.float64, st.tuples(st.integers(1, 12), st.just(1)), elements=st.floats()),
    st.sampled_from(METHODS[:2]),
)
def test_any_floats_map_to_finite_numbers_in_the_same_order(X, method):
    probe = np.sort(np.r_[X[~np.isnan(X)], -np.inf, -1e308, 0, 1e-320, 1e308, np.inf])
    transform = learn(X, method)
    assert np.isfinite(transform()[0]).all()
    mapped = transform(probe[:, None])[0]
    assert np.isfinite(mapped).all()
    assert (np.diff(mapped, axis=0) >= 0).all()
