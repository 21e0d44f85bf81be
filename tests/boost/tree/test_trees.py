"""Single trees against a naive grower and against LightGBM, and the steps inside them."""

import lightgbm
import numpy as np
import pytest
from sklearn.tree import DecisionTreeRegressor

from tabwise.boost.binning.bins import learn_bins
from tabwise.boost.binning.cuts import CutRule
from tabwise.boost.binning.store import Bundling, build_store
from tabwise.boost.tree import grower
from tabwise.boost.tree.layout import build_layout
from tabwise.boost.tree.magnitudes import Measure
from tabwise.boost.tree.partition import note_leaves
from tabwise.boost.tree.quantization import FixedPoint
from tabwise.jit import Team
from tabwise.table import Schema
from tests.boost.binning.test_binning import stored_codes
from tests.boost.samples import assert_same_forest, classifier, mixed, regressor, scattered

ONE_TREE = {"n_estimators": 1, "learning_rate": 1.0}


def prebinned(seed, n_rows=1500, missing=0.0):
    rng = np.random.default_rng(seed)
    X = rng.integers(-8, 12, (n_rows, 4)).astype(float)
    y = np.sin(X[:, 0] / 3) * 3 + X[:, 1] * X[:, 2] / 30 + rng.normal(size=n_rows)
    X[rng.random(X.shape) < missing] = np.nan
    return X, y, rng.uniform(0.5, 2, n_rows)


def naive_tree(X, gradients, hessians, n_leaves, min_rows, l1, l2):
    """Each row's leaf value, and the gains in order, trying every threshold and both sides."""

    def step(rows):
        total = gradients[rows].sum()
        return -np.sign(total) * max(abs(total) - l1, 0) / (hessians[rows].sum() + l2)

    def score(rows):
        return step(rows) ** 2 * (hessians[rows].sum() + l2)

    def best(rows):
        options = [(0.0, rows, rows)]
        for column in X[rows].T:
            for value in np.unique(column[~np.isnan(column)]):
                for left in (column <= value, ~(column > value)):
                    if min_rows <= left.sum() <= len(rows) - min_rows:
                        gain = score(rows[left]) + score(rows[~left]) - score(rows)
                        options.append((gain, rows[left], rows[~left]))
        return (*max(options, key=lambda option: option[0]), rows)

    leaves, gains = [best(np.arange(len(X)))], []
    while len(leaves) < n_leaves:
        leaves.sort(key=lambda leaf: leaf[0])
        gain, left, right, _ = leaves.pop()
        gains.append(gain)
        leaves += [best(left), best(right)]
    values = np.zeros(len(X))
    for *_, rows in leaves:
        values[rows] = step(rows)
    return values, gains


@pytest.mark.parametrize(("seed", "l1", "l2"), [(0, 0, 0), (1, 0, 30), (2, 15, 1), (3, 0, 0)])
def test_a_tree_equals_the_naive_one(seed, l1, l2):
    X, y, w = prebinned(seed, missing=0.15)
    model = regressor(**ONE_TREE, num_leaves=12, min_child_samples=25, reg_alpha=l1, reg_lambda=l2)
    model.fit(X, y, w)
    mean = np.average(y, weights=w)
    values, gains = naive_tree(X, (mean - y) * w, w, 12, 25, l1, l2)
    np.testing.assert_allclose(model.predict(X), mean + values, atol=1e-6)
    np.testing.assert_allclose(model.forest_.gain, gains, rtol=2e-3)
    np.testing.assert_array_equal(model.forest_.leaf_count, np.bincount(model.apply(X)[:, 0]))


@pytest.mark.parametrize("missing", [0, 0.1])
@pytest.mark.parametrize(
    "limits",
    [{}, {"max_depth": 3}, {"min_child_weight": 40.0}, {"min_child_samples": 70}],
    ids=str,
)
def test_a_tree_equals_lightgbms(limits, missing):
    # Not with penalties: LightGBM then drops a column below a leaf where it gained nothing.
    X, y, _ = prebinned(4, missing=missing)
    settings = ONE_TREE | {"num_leaves": 15} | limits
    peer = lightgbm.LGBMRegressor(**settings, verbose=-1, n_jobs=1).fit(X, y)
    np.testing.assert_allclose(
        regressor(**settings).fit(X, y).predict(X), peer.predict(X), atol=1e-5
    )
    labels = y > 0.5
    peer = lightgbm.LGBMClassifier(**settings, verbose=-1, n_jobs=1).fit(X, labels)
    ours = classifier(**settings).fit(X, labels)
    np.testing.assert_allclose(ours.predict_proba(X), peer.predict_proba(X), atol=1e-5)


def test_growth_stops_at_the_least_gain():
    X, y, w = prebinned(7)
    _, gains = naive_tree(X, (np.average(y, weights=w) - y) * w, w, 20, 20, 0, 0)
    model = regressor(**ONE_TREE, min_split_gain=40.0).fit(X, y, w)
    np.testing.assert_allclose(
        model.forest_.gain, gains[: np.argmax(np.less(gains, 40))], rtol=2e-3
    )


def test_the_trees_of_several_classes_equal_lightgbms():
    X, y, _ = prebinned(5)
    labels, settings = np.digitize(y, [-1, 1]), {"n_estimators": 2, "num_leaves": 5}
    peer = lightgbm.LGBMClassifier(**settings, verbose=-1, n_jobs=1).fit(X, labels)
    ours = classifier(**settings).fit(X, labels)
    np.testing.assert_allclose(ours.predict_proba(X), peer.predict_proba(X), atol=1e-5)


def test_exact_and_depthwise_equals_a_plain_decision_tree():
    rng = np.random.default_rng(0)
    X = rng.normal(size=(900, 3)).astype(np.float32)
    y = np.sign(X[:, 0]) * 4 + np.abs(X[:, 1]) + (X[:, 2] > 0.3) * 2
    model = regressor(**ONE_TREE, max_bin="exact", grow_policy="depthwise", max_depth=3).fit(X, y)
    peer = DecisionTreeRegressor(max_depth=3, min_samples_leaf=20).fit(X, y)
    np.testing.assert_allclose(model.predict(X), peer.predict(X), atol=1e-5)


def test_depthwise_fills_a_level_before_the_next():
    X = np.arange(800.0)[:, None]
    y = np.exp(X[:, 0] / 200)
    children = (
        regressor(**ONE_TREE, num_leaves=4, grow_policy="depthwise").fit(X, y).forest_.children
    )
    assert (children[0] > 0).all()


def test_a_categorical_split_finds_the_best_set_of_levels():
    rng = np.random.default_rng(0)
    level = rng.integers(0, 12, 6000)
    is_high = np.isin(level, [1, 4, 5, 10])
    X = np.where(level == 4, np.nan, level)[:, None]
    model = regressor(**ONE_TREE, num_leaves=2, categorical_features=[0]).fit(X, is_high * 3.0)
    np.testing.assert_allclose(model.predict(X), is_high * 3.0, atol=1e-6)
    assert model.predict([[99.0]])[0] == pytest.approx(0, abs=1e-6)


def test_missing_values_follow_the_majority_if_training_had_none():
    X = np.arange(100.0)[:, None]
    for cut, expected in ((25, 1), (75, 0)):
        model = regressor(**ONE_TREE).fit(X, 1.0 * (X[:, 0] >= cut))
        assert model.predict([[np.nan]])[0] == pytest.approx(expected, abs=1e-6)


def test_rounding_noise_splits_no_pure_leaf():
    X = np.random.default_rng(0).integers(0, 99, (5000, 8))
    model = regressor().fit(X, np.pi * (X[:, 3] > 30))
    assert model.importances("split").tolist() == [0, 0, 0, 10, 0, 0, 0, 0]


@pytest.mark.parametrize("outlier", [1e4, 1e9])
def test_an_outlier_does_not_erase_the_other_rows(outlier):
    X, y, _ = prebinned(6)
    X[0, 3], y[0] = 50, outlier
    # A function as the objective starts from zero, so the other rows' gradients stay small.
    model = regressor(
        **ONE_TREE, min_child_samples=1, num_leaves=6, objective=lambda y, raw: (raw - y, 1.0)
    )
    values, _ = naive_tree(X, -y, np.ones(len(y)), 6, 1, 0, 0)
    assert np.corrcoef(model.fit(X, y).predict(X)[1:], values[1:])[0, 1] > 0.98


def test_a_full_pool_of_histograms_changes_nothing(monkeypatch):
    X, y = mixed()
    roomy = regressor(num_leaves=40).fit(X, y)
    monkeypatch.setattr(grower, "POOL_BYTES", 0)
    assert_same_forest(roomy, regressor(num_leaves=40).fit(X, y))


@pytest.mark.parametrize("n_threads", [1, 3])
@pytest.mark.parametrize("largest", [50, 2**40], ids=["one digit", "three digits"])
@pytest.mark.parametrize("X", [mixed(14_000)[0], scattered(14_000, 60)[0]], ids=["dense", "sparse"])
def test_histograms_and_partitions_hold_the_exact_sums(X, largest, n_threads):
    rng = np.random.default_rng(1)
    schema, table = Schema.learn(X)
    bins = learn_bins(table, schema.n_levels, CutRule(255, 1), 1)
    gradients = rng.integers(-8000, 8000, table.n_rows).astype(np.float32)
    hessians = rng.integers(1, 8000, table.n_rows).astype(np.float32)
    gradients[:40:2], hessians[1:40:2] = -largest, largest
    with Team(n_threads) as team:
        store = build_store(table, bins, Bundling(True, joins=True), team)
        tree = grower.Grower(build_layout(store, team), grower.Shape(12), team)
        state, rounding = tree.state, FixedPoint(tree.state, team)
        state.limits.min_rows, state.limits.min_hessian = 300, 1
        rounding.round(Measure(team)(gradients[None], hessians[None]), (1.0, 1.0), key=0)
        tree.grow()
        team.run(note_leaves, state.partition)

    planes = np.stack([np.ones(table.n_rows), hessians, gradients])
    codes = [stored_codes(store, j) for j in range(table.n_columns)]
    leaf_of_row = np.zeros(table.n_rows, int)
    for s, split in enumerate(state.tree.splits[: state.tree.n_splits]):
        far = [*range(split["first_code"], split["last_code"] + 1)]
        far += [*state.tree.levels[s, : split["n_levels"]]]
        far += [bins.n_bins[split["feature"]]] * split["missing_far"]
        is_far = np.isin(codes[split["feature"]], far) & (codes[split["feature"]] > 0)
        leaf_of_row[(leaf_of_row == split["leaf"]) & is_far] = s + 1
    np.testing.assert_array_equal(state.partition.leaf_of_row, leaf_of_row)
    np.testing.assert_array_equal(state.counts, np.bincount(leaf_of_row))
    assert state.tree.n_splits == 11
    state.partition.leaf_numbers = np.arange(state.n_leaves)  # Now by the leaves of the trials.
    with Team(n_threads) as team:
        team.run(note_leaves, state.partition)
    leaf_of_row = state.partition.leaf_of_row
    assert state.is_narrow == (largest < 8000)
    pool = state.narrow if state.is_narrow else state.histograms
    assert (state.leaves["histogram"] >= 0).any()
    for leaf, place in enumerate(state.leaves["histogram"][: state.n_leaves]):
        rows = leaf_of_row == leaf
        np.testing.assert_array_equal(state.totals[leaf], planes[:, rows].sum(axis=1))
        for feature, own in zip(store.features, codes, strict=True) if place >= 0 else ():
            n_codes, n_low = feature["n_codes"], feature["n_low"]
            sums = np.stack([np.bincount(own[rows], p[rows], n_codes + 1)[1:] for p in planes])
            if not feature["is_categorical"]:
                for run in (slice(n_low), slice(n_low, n_codes - (feature["missing_code"] > 0))):
                    sums[:, run] = sums[:, run].cumsum(axis=1)
            found = pool[place][:, feature["base_slot"] + 1 :][:, :n_codes]
            np.testing.assert_array_equal(found, sums)


def test_rounding_is_unbiased():
    schema, table = Schema.learn(np.zeros((50_000, 1)))
    team, bins = Team(1), learn_bins(table, schema.n_levels, CutRule(255, 1), 1)
    layout = build_layout(build_store(table, bins, Bundling(), team), team)
    state = grower.Grower(layout, grower.Shape(2), team).state
    rounding = FixedPoint(state, team)
    gradients, hessians = (np.full((1, 50_000), value, np.float32) for value in (-0.3, 0.01))
    rounding.round(Measure(team)(gradients, hessians), (1.0, 1.0), key=123)
    assert abs(state.totals[0, 1] - 500) < 4 * np.sqrt(500)
    assert abs(state.totals[0, 2] + 15_000) < 4 * np.sqrt(50_000 * 0.21)
