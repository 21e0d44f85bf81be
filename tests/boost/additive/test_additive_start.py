"""The additive start alone: beside closed forms, scikit-learn, and the truth that made the rows."""

import lightgbm
import numpy as np
import pandas as pd
import pytest
from numpy.testing import assert_allclose, assert_array_equal
from scipy import sparse
from sklearn.linear_model import BayesianRidge, LogisticRegression
from sklearn.metrics import log_loss

import tabwise as tw
from tabwise.boost.additive.basis import Block, Family
from tabwise.boost.additive.newton import Design
from tabwise.boost.additive.regression import Likelihood, fit_coefficients
from tabwise.boost.additive.trend import continue_trend
from tabwise.forest.additive import CURVE, LEVELS, Additive, Term
from tabwise.support.clock import Deadline
from tabwise.table import Table
from tests.boost.samples import classifier, regressor
from tests.onnx_runner import run_onnx

NO_TREES = {"additive_start": True, "n_estimators": 1, "learning_rate": 1e-12}


def houses(n_rows=600, seed=0):
    """A curve, a line with gaps, a category and noise, with the truth that they add up to."""
    rng = np.random.default_rng(seed)
    age, area, town = (
        rng.uniform(-2, 2, n_rows),
        rng.normal(size=n_rows),
        rng.integers(0, 6, n_rows),
    )
    area[rng.random(n_rows) < 0.1] = np.nan
    towns = pd.Categorical([f"town {k}" for k in town])
    X = pd.DataFrame({"age": age, "area": area, "town": towns, "noise": rng.normal(size=n_rows)})
    truth = np.sin(2 * age) + np.nan_to_num(area, nan=2.0) + np.cos(town)
    return X, truth + rng.normal(0, 0.3, n_rows), truth


def solve(inputs, y):
    block = Block(Term(LEVELS, 0, np.zeros(0)), inputs, None, np.full(inputs.shape[1], Family.OWN))
    squares = Likelihood(lambda s: (s - y[:, None], np.ones_like(s)), 1, None, False)
    return fit_coefficients(Design([block]), squares, Deadline())[1:, 0]


@pytest.mark.parametrize("noise", [0.5, 5.0])
def test_one_group_gets_the_penalty_of_bayesian_ridge(noise):
    rng = np.random.default_rng(0)
    X = rng.normal(size=(150, 40))
    y = X @ rng.normal(0, 0.5, 40) + rng.normal(0, noise, 150)
    # Only ours counts the constant's degree of freedom.
    assert_allclose(solve(X, y), BayesianRidge().fit(X, y).coef_, atol=0.01)


@pytest.mark.parametrize("seed", range(4))
def test_rare_classes_that_rare_flags_point_to_are_fitted_as_by_logistic_regression(seed):
    rng = np.random.default_rng(seed)
    soil, height = rng.choice(12, 4000, p=(p := 0.55 ** np.arange(12)) / p.sum()), rng.random(4000)
    y = (height + rng.normal(0, 0.2, 4000) > 0.5).astype(int)
    for rare, (first, second) in enumerate([(7, 8), (8, 9), (6, 7)], start=2):
        y[np.isin(soil, [first, second]) & (rng.random(4000) < 0.5)] = rare
    X = np.c_[height, np.eye(12)[soil]]
    ours, peer = classifier(**NO_TREES).fit(X, y), LogisticRegression(C=100, max_iter=999).fit(X, y)
    assert log_loss(y, ours.predict_proba(X)) < 1.05 * log_loss(y, peer.predict_proba(X))


@pytest.mark.parametrize("objective", ["poisson", "gamma", "tweedie"])
@pytest.mark.parametrize("seed", range(3))
def test_a_rare_flag_with_a_huge_effect_on_a_log_scale_is_approached_steadily(objective, seed):
    rng = np.random.default_rng(seed)
    X = np.c_[rng.normal(size=3000), rng.random(3000) < 0.004]
    truth = np.exp(0.5 * X[:, 0] + 6 * X[:, 1])
    model = regressor(objective=objective, **NO_TREES).fit(X, truth * rng.gamma(20, 1 / 20, 3000))
    assert np.abs(np.log(model.predict(X) / truth)).mean() < 0.2


def test_a_few_large_effects_among_sparse_inputs_are_not_shrunk_with_the_rest():
    rng = np.random.default_rng(0)
    X, truth = (rng.random((1000, 300)) < 0.02) * 1.0, np.r_[np.full(5, 2.0), np.zeros(295)]
    y = X @ truth + rng.normal(size=1000)
    ours, ridge = solve(sparse.csr_array(X), y), BayesianRidge().fit(X, y).coef_
    assert np.square(ours - truth).sum() < 0.6 * np.square(ridge - truth).sum()


@pytest.mark.parametrize("objective", ["squared_error", "mae", "huber", "poisson", "gamma"])
def test_it_finds_the_truth_under_each_loss_with_an_offset(objective):
    (X, y, truth), (new, _, expected) = houses(2000), houses(seed=1)
    rng = np.random.default_rng(2)
    offset = rng.normal(0, 0.5, len(y))
    means = np.exp(truth + offset)
    targets = {"poisson": rng.poisson(means), "gamma": rng.gamma(9, means / 9)}
    model = regressor(objective=objective, **NO_TREES)
    model.fit(X, targets.get(objective, y + offset), offset=offset)
    assert np.abs(model.predict_raw(new, np.zeros(len(new))) - expected).mean() < 0.08


def test_it_finds_log_odds_and_follows_weights():
    X, _, truth = houses(4000)
    is_heavy = np.arange(4000) % 2 == 0
    y = np.random.default_rng(1).logistic(np.where(is_heavy, truth, -truth)) > 0
    model = classifier(**NO_TREES).fit(X, y, np.where(is_heavy, 1000.0, 1.0))
    assert np.abs(model.predict_raw(X) - truth).mean() < 0.25


@pytest.mark.parametrize("direction", [1, -1])
def test_a_monotone_curve_stays_monotone_far_beyond_the_rows(direction):
    X, y, _ = houses()
    model = regressor(additive_start=True, monotone_constraints={"age": direction})
    along = X.iloc[[0] * 200].assign(age=np.linspace(-9, 9, 200))
    steps = direction * np.diff(model.fit(X, y).predict(along))
    assert steps.min() >= -1e-12
    assert steps.sum() > 0.2


def test_terms_equal_numpys_interpolation():
    rng = np.random.default_rng(0)
    knots, values, effects = np.sort(rng.normal(size=7)), *rng.normal(size=(2, 8, 2))
    x, codes = np.r_[rng.normal(0, 2, 50), knots, np.nan], rng.integers(-2, 6, 58, np.int32)
    terms = Term(CURVE, 0, values, knots), Term(LEVELS, 1, effects)
    scores = np.zeros((58, 2))
    Additive(terms).add_to(scores, Table([x, codes]))
    curves = np.column_stack([np.interp(x, knots, own[:-1]) for own in values.T])
    assert_allclose(scores, np.where(np.isnan(x)[:, None], values[-1], curves) + effects[codes])


def test_shap_values_are_each_columns_centred_effect():
    X, y, _ = houses(2000)
    explanation = regressor(**NO_TREES).fit(X, y).explain(X)
    truth = np.sin(2 * X["age"])
    assert np.abs(explanation.values[:, 0] - (truth - truth.mean())).mean() < 0.04
    assert np.abs(explanation.values[:, 3]).mean() < 0.02
    assert_allclose(explanation.values.mean(axis=0), 0, atol=1e-6)


def test_importances_weigh_the_start_as_they_do_trees():
    X, y, _ = houses(2000)
    settings = {"n_estimators": 200, "learning_rate": 0.03, "num_leaves": 6}
    alone, started = (regressor(additive_start=s, **settings).fit(X, y) for s in (False, True))
    assert_allclose(started.importances()[:3], alone.importances()[:3], rtol=0.15)
    assert started.feature_importances_[3] < 0.02


@pytest.mark.filterwarnings("ignore:LightGBM takes a category that it has not seen")
@pytest.mark.parametrize("n_classes", [0, 2, 3])
def test_every_route_adds_the_start(n_classes, tmp_path):
    (X, y, _), new = houses(), houses(80, seed=1)[0]
    new.loc[0, "age"], new.loc[1, "age"], new.loc[2, "town"] = 1e3, np.nan, np.nan
    make = classifier if n_classes else regressor
    model = make(additive_start=True).fit(
        X, np.digitize(y, [0, 1][: n_classes - 1]) if n_classes else y
    )
    raw, explanation = model.predict_raw(new), model.explain(new, interactions=True)
    assert_allclose(explanation.values.sum(axis=1) + explanation.base_values, raw)
    assert_allclose(explanation.interaction_values.sum(axis=2), explanation.values, atol=1e-12)
    assert_array_equal([model.predict_raw(row)[0] for row in new.to_dict("records")], raw)
    model.save(tmp_path / "m.tw")
    assert_array_equal(tw.load(tmp_path / "m.tw").predict_raw(new), raw)

    model.export(tmp_path / "m.txt")
    peer = lightgbm.Booster(model_file=tmp_path / "m.txt")
    assert_allclose(peer.predict(new, raw_score=True), raw, atol=1e-9)
    assert_allclose(tw.load(tmp_path / "m.txt").predict_raw(new), raw, atol=1e-9)
    model.export(tmp_path / "m.onnx")
    name, predict = ("probabilities", "predict_proba") if n_classes else ("prediction", "predict")
    expected = getattr(model, predict)(new)
    assert_allclose(run_onnx(tmp_path / "m.onnx", new)[name], expected, atol=1e-5)
    assert_allclose(list(getattr(model, f"staged_{predict}")(new))[-1], expected)


@pytest.mark.parametrize(
    ("heights", "least", "most"),
    [(np.arange(9.0), 8, 8), (np.sin(np.linspace(0, 2.4, 9)), -0.1, 0.1)],
    ids=["steady growth", "a hump"],
)
def test_a_trend_goes_on_as_far_as_it_was_steady(heights, least, most):
    term = Term(CURVE, 0, np.r_[0, heights, 0, 0][:, None], np.r_[-8, np.arange(9.0), 16])
    assert least <= continue_trend(term).values[-2, 0] - heights[-1] <= most


def test_a_long_rise_still_counts_after_a_pause():
    heights = np.minimum(np.arange(17.0), 12)
    term = Term(CURVE, 0, np.r_[0, heights, 0, 0][:, None], np.r_[-16, np.arange(17.0), 32])
    # Between the pause's flat line and the whole span's rise of 12.
    assert 6 < continue_trend(term).values[-2, 0] - heights[-1] < 10


def test_effects_that_cancel_still_do_a_little_beyond_the_rows():
    rng = np.random.default_rng(0)
    level, gap = rng.normal(size=(2, 200))
    X = np.c_[level, level + 0.2 * gap]
    model = regressor(**NO_TREES).fit(X, gap + rng.normal(0, 0.01, 200))
    beyond = level.max() + np.linspace(0, 1.5, 30)
    assert_allclose(model.predict(np.c_[beyond, beyond + 0.2]), 1, atol=0.05)
