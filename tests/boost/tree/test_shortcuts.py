"""What saves work in growing a tree must not change it: screening, joint codes and batches."""

import numpy as np
import pytest
from sklearn.base import clone

import tabwise as tw
from tabwise.boost.binning import joint_codes
from tabwise.boost.tree import grower
from tabwise.boost.tree.numeric_splits import make_search, scan_vector
from tabwise.jit import helper
from tests.boost.samples import assert_same_forest, classifier, mixed, regressor, scattered


@helper
def scan(growth, work, leaf, start, stop, missing):
    return scan_vector(growth, work, leaf, start, stop, missing)


UNSCREENED = make_search(scan, "unscreened")


def draw_fit(seed):
    """Near ties, pure leaves far from zero, outliers, gaps and penalties, each at random."""
    rng = np.random.default_rng(seed)
    n_rows = int(rng.choice([200, 5000]))
    X = rng.normal(size=(n_rows, 1)) + rng.normal(size=(n_rows, 9)) * rng.choice([0.01, 1])
    y = rng.choice([0, 1e3]) * (X[:, 8] > 0) + X[:, 4] + rng.standard_t(rng.choice([1, 9]), n_rows)
    X[rng.random(X.shape) < rng.choice([0, 0.3])] = np.nan
    weights = rng.lognormal(0, 4, n_rows) if rng.random() < 0.3 else None
    choices = {
        "reg_alpha": [0.0, 5.0],
        "reg_lambda": [0.0, 100.0],
        "min_child_samples": [1, 20],
        "feature_noise": [0.0, 0.5],
        "threshold_noise": [0.0, 0.9],
        "colsample_bytree": [1.0, 0.7, 0.3],
    }
    settings = {name: values[rng.integers(len(values))] for name, values in choices.items()}
    if seed % 3 == 2:
        classes = np.digitize(y, np.quantile(y, np.linspace(0.1, 0.8, rng.choice([2, 4, 11]))))
        return classifier(num_leaves=40, vector_leaves=True, **settings), (X, classes, weights)
    if seed % 3:
        return classifier(num_leaves=40, **settings), (X, y > np.median(y), weights)
    return regressor(num_leaves=40, **settings), (X, y, weights)


@pytest.mark.parametrize("seed", range(36))
def test_the_screen_rules_out_no_split_that_would_win(seed, monkeypatch):
    (screened, arguments), (unscreened, _) = draw_fit(seed), draw_fit(seed)
    screened.fit(*arguments)
    monkeypatch.setattr(grower, "_choose_search", lambda shape: UNSCREENED)
    assert_same_forest(screened, unscreened.fit(*arguments))


@pytest.mark.parametrize("pool_bytes", [0, 200_000, 2**29])
@pytest.mark.parametrize(
    "settings",
    [
        {},
        {"objective": "mae", "sampling": "uniform", "subsample": 0.6},
        {"grow_policy": "depthwise", "colsample_bytree": 0.5},
        {"interaction_constraints": [[0, 1], [1, 2, 3]], "monotone_constraints": {0: 1}},
    ],
    ids=["plain", "medians of a sample", "by depth", "constraints"],
)
@pytest.mark.parametrize("table", [mixed, scattered])
def test_batches_of_trials_leave_the_tree_that_single_splits_grow(
    table, settings, pool_bytes, monkeypatch
):
    X, y = table(6000)
    single = regressor(num_leaves=30, n_jobs=1, **settings).fit(X, y)
    monkeypatch.setattr("tabwise.boost.loop.rounds._CELLS_PER_THREAD", 1)
    monkeypatch.setattr(grower, "_BATCH_CYCLES", 10**9)
    monkeypatch.setattr(grower, "POOL_BYTES", pool_bytes)
    assert_same_forest(single, regressor(num_leaves=30, n_jobs=5, **settings).fit(X, y))


def test_cells_that_fill_up_at_different_times_lose_no_row():
    """Each column's commonest code has another share of more rows than narrow sums can hold."""
    rng = np.random.default_rng(0)
    shares = np.array([0.97, 0.3, 0.13, 0.01])
    X = np.where(rng.random((300_000, 4)) < shares, 1, rng.integers(2, 200, (300_000, 4)))
    for column in range(4):
        is_common = X[:, column] == 1
        model = tw.BoostRegressor(preset="plain", n_estimators=1, num_leaves=2).fit(X, is_common)
        assert model.forest_.feature.tolist() == [column]
        assert sorted(model.forest_.leaf_count) == sorted(np.bincount(is_common))


def test_the_later_planes_of_a_vector_leaf_do_not_overflow_their_cells():
    """Fifty copies of each row make fifty times the gain, though one cell then sums 100,000."""
    rng = np.random.default_rng(0)
    X = rng.integers(1, 3, (4000, 2)).astype(float)
    y = np.where(rng.random(4000) < 0.2, rng.integers(4, size=4000), 3 * (X[:, 1] - 1)).astype(int)
    model = classifier(n_estimators=1, num_leaves=2, vector_leaves=True, n_jobs=1)
    gain = model.fit(X, y).forest_.gain[0]
    copied = model.fit(np.tile(X, (50, 1)), np.tile(y, 50)).forest_
    assert copied.gain[0] == pytest.approx(50 * gain, rel=1e-3)


@pytest.mark.parametrize("seed", range(8))
def test_joint_codes_change_no_tree(seed, monkeypatch):
    rng = np.random.default_rng(seed)
    n_rows, n_values = int(rng.choice([900, 9000])), rng.choice([2, 3, 5, 16, 100, 300], 24)
    X = (n_values * rng.random((n_rows, 24)) ** rng.choice([1, 3], 24)).round() - 1
    y = np.sin(X) @ rng.normal(size=24) + rng.standard_t(rng.choice([1, 9]), n_rows)
    X[:, :6][rng.random((n_rows, 6)) < 0.1] = np.nan
    settings = {"colsample_bytree": rng.choice([1, 0.3]), "n_jobs": 1 + seed % 3}
    settings |= {"categorical_features": [0, 7, 8], "feature_noise": rng.choice([0, 0.5])}
    fit = classifier(vector_leaves=True, **settings) if seed % 2 else regressor(**settings)
    y = np.digitize(y, [-2, 0, 2]) if seed % 2 else y
    apart = clone(fit).fit(X, y)
    monkeypatch.setattr(joint_codes, "FEWEST_ROWS", 0)
    assert_same_forest(apart, fit.fit(X, y))
