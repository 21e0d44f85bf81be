"""Ordinary inputs on which holdouts, categories, stopping and warm starts could mislead."""

import numpy as np
import pandas as pd
import pytest
from numpy.testing import assert_allclose, assert_array_equal
from sklearn.metrics import balanced_accuracy_score, log_loss, r2_score, root_mean_squared_error
from sklearn.model_selection import KFold

import tabwise as tw
from tests.boost.samples import mixed, numbers, regressor
from tests.onnx_runner import run_onnx


def toss(log_odds, seed=1):
    return np.random.default_rng(seed).logistic(log_odds) > 0


def named(codes):
    return [f"no. {code}" for code in codes]


@pytest.mark.parametrize("resample", ["stacked", "bootstrapped"])
def test_copies_of_rows_do_not_flatter_the_score(resample):
    X = numbers(3000)[0]
    y, rng = toss(X[:, 0] + X[:, 1]), np.random.default_rng(2)
    rows = np.tile(np.arange(400), 2) if resample == "stacked" else rng.integers(0, 400, 900)
    copied, once = (tw.BoostClassifier().fit(X[own], y[own]) for own in (rows, np.unique(rows)))
    assert copied.validation_score_ == pytest.approx(once.validation_score_, abs=0.03)
    found, expected = (log_loss(y[400:], own.predict_proba(X[400:])) for own in (copied, once))
    assert found < 1.1 * expected  # Uneven copies are uneven weights, which cost a little.


def test_counts_as_weights_are_split_like_the_rows_that_they_stand_for():
    rng = np.random.default_rng(0)
    cells = pd.DataFrame({"region": named(np.arange(40) // 5), "band": np.arange(40) % 5})
    rate = rng.uniform(0.1, 0.9, 40)  # Each cell has its own, so holding out cells learns nothing.
    hits = rng.binomial(500, rate)
    X, y = pd.concat([cells, cells]), np.repeat([1, 0], 40)
    model = tw.BoostClassifier().fit(X, y, np.r_[hits, 500 - hits])
    assert np.abs(model.predict_proba(cells)[:, 1] - rate).mean() < 0.03


@pytest.mark.parametrize(("n_levels", "n_each"), [(20, 7), (60, 4)])
def test_levels_of_a_few_rows_are_learned_and_a_new_one_is_average(n_levels, n_each):
    rng, codes = np.random.default_rng(0), np.arange(n_levels).repeat(n_each)
    X, truth = pd.DataFrame({"shop": named(codes)}), rng.normal(0, 3, n_levels)[codes]
    model = tw.BoostRegressor().fit(X, truth + rng.normal(0, 0.3, len(truth)))
    assert r2_score(truth, model.predict(X)) > 0.95
    assert abs(model.predict({"shop": "new"})[0] - truth.mean()) < 0.5


def test_trees_send_an_unseen_level_with_the_most_ordinary_one():
    rng = np.random.default_rng(0)
    codes, effects = rng.integers(0, 7, 700), np.array([0, 100, 50, 10, 90, 20, 80])
    model = regressor(category_statistics=True, n_estimators=60)
    model.fit(pd.DataFrame({"shop": named(codes)}), effects[codes] + rng.normal(size=700))
    assert model.predict({"shop": "new"}) == model.predict({"shop": "no. 2"})


def test_many_levels_keep_their_interaction_with_a_number():
    rng = np.random.default_rng(0)
    codes, x = rng.integers(0, 60, 3000), rng.normal(size=3000)
    X = pd.DataFrame({"product": named(codes), "x": x})
    y = rng.choice([-1, 1], 60)[codes] * x + rng.normal(0, 0.3, 3000)
    assert tw.BoostRegressor().fit(X[:2400], y[:2400]).score(X[2400:], y[2400:]) > 0.8


def test_many_levels_are_crossed_with_a_small_category_on_every_route(tmp_path):
    rng = np.random.default_rng(0)
    customer, channel = rng.integers(0, 200, 4000), rng.integers(0, 3, 4000)
    X = pd.DataFrame({"customer": named(customer), "channel": named(channel)})
    X["other"] = named(rng.integers(0, 3, 4000))
    y = rng.normal(size=(200, 3))[customer, channel] + rng.normal(0, 0.5, 4000)
    settings = {"n_estimators": 60, "warm_start": True, "additive_start": False}
    crossed, plain = (
        tw.BoostRegressor(column_pairs=n, **settings).fit(X[:3000], y[:3000]) for n in (4, 0)
    )
    new, y_new = X[3000:].reset_index(drop=True), y[3000:]
    assert plain.score(new, y_new) < 0.4 < 0.65 < crossed.score(new, y_new)
    assert [name for name in crossed.derived_columns_ if " with " in name] == [
        "effect of customer with channel"
    ]
    crossed.set_params(n_estimators=120).fit(X[:2999], y[:2999])
    assert crossed.score(new, y_new) > 0.65
    new.loc[0, "customer"], new.loc[1, "channel"] = "new", None
    crossed.save(tmp_path / "m.tw")
    crossed.export(tmp_path / "m.onnx")
    expected = crossed.predict(new)
    assert_array_equal(tw.load(tmp_path / "m.tw").predict(new), expected)
    assert_allclose(run_onnx(tmp_path / "m.onnx", new)["prediction"], expected, atol=1e-5)


def test_a_metric_that_is_flat_at_first_does_not_end_training():
    X = numbers(4000)[0]
    y = toss(5 * X[:, 0] - 8)
    model = tw.BoostClassifier(
        eval_metric="balanced_accuracy", ensemble=False, additive_start=False
    )
    model.fit(X[:2000], y[:2000])
    by_true_odds = balanced_accuracy_score(y[2000:], 5 * X[2000:, 0] > 8)
    assert balanced_accuracy_score(y[2000:], model.predict(X[2000:])) > by_true_odds - 0.03


def test_class_weight_reaches_the_eval_set():
    X = numbers(1200)[0]
    y = toss(2 * X[:, 0] - 3)
    model = tw.BoostClassifier(preset="plain", n_estimators=5, class_weight={True: 9, False: 1})
    model.fit(X[:800], y[:800], eval_set=(X[800:], y[800:]))
    expected = log_loss(y[800:], model.predict_proba(X[800:]), sample_weight=1 + 8 * y[800:])
    assert model.validation_score_["log_loss"] == pytest.approx(expected)


def test_a_small_target_is_learned_beside_a_large_one():
    X, y = numbers(1600)
    Y = np.c_[y, np.random.default_rng(1).normal(0, 1000, 1600)]
    predictions = tw.BoostRegressor().fit(X[:800], Y[:800]).predict(X[800:])
    assert r2_score(y[800:], predictions[:, 0]) > 0.75


def test_a_warm_start_on_a_grown_table_leaks_no_targets():
    rng = np.random.default_rng(0)
    codes, x = rng.integers(0, 500, 3000), rng.normal(size=3000)
    X, y = pd.DataFrame({"customer": named(codes), "x": x}), x + rng.normal(size=3000)
    y += rng.normal(0, 0.7, 500)[codes]
    errors = []
    for n_rows in (1300, 1299):
        model = regressor(n_estimators=50, category_statistics=True, warm_start=True)
        model.fit(X[:1300], y[:1300]).set_params(n_estimators=120).fit(X[:n_rows], y[:n_rows])
        errors.append(root_mean_squared_error(y[1300:], model.predict(X[1300:])))
    assert errors[1] < 1.02 * errors[0]


def test_a_warm_start_names_what_it_cannot_learn():
    X = pd.DataFrame({"shop": named(np.arange(90) % 3), "x": np.sin(np.arange(90)), "late": np.nan})
    y = numbers(90)[1]
    model = regressor(warm_start=True).fit(X, y)
    with pytest.warns(UserWarning, match="new categories in 'shop'"):
        model.set_params(n_estimators=12).fit(X.assign(shop=named(np.arange(90) % 4)), y)
    with pytest.warns(UserWarning, match="'late' had no values in the first fit"):
        model.set_params(n_estimators=14).fit(X.assign(late=X["x"]), y)


def test_noise_gets_little_credit_through_derived_pairs():
    X = numbers(1500, 4)[0]
    y = 5 * X[:, 0] + 0.5 * X[:, 1] + np.random.default_rng(1).normal(0, 0.3, 1500)
    model = regressor(column_pairs=24, n_estimators=60).fit(X, y)
    credit = np.abs(model.explain(X[:300]).values).mean(axis=0)
    assert credit[2:].max() < credit[1] / 2


@pytest.mark.filterwarnings("ignore:The class.* never predicted")
@pytest.mark.parametrize(
    ("n_rows", "n_classes", "given"),
    [
        (30, 0, {}),
        (300, 3, {}),
        (1000, 0, {"learning_rate": 0.3}),
        (400, 2, {"refit": False}),
        (400, 0, {"time_column": "e"}),
        (400, 0, {"monotone_constraints": {"a": 1}, "learning_rate": 0.3}),
    ],
    ids=str,
)
def test_params_repeat_the_model_on_other_threads(n_rows, n_classes, given):
    X, y = mixed(n_rows)
    kind = tw.BoostClassifier if n_classes else tw.BoostRegressor
    y = np.digitize(y, [0, 1][: n_classes - 1]) if n_classes else y
    model = kind(n_jobs=1, **given).fit(X, y)
    again = kind(n_jobs=3, **model.params_).fit(X, y)
    assert_array_equal(again.predict_raw(X), model.predict_raw(X))
    curve = next(iter(model.evals_result_.get("validation", {"": []}).values()))
    assert model.measured_rounds_ == list(range(1, len(curve) + 1))


def test_without_a_refit_the_model_is_the_mean_of_the_folds():
    X, y = numbers(300)
    model = regressor(validation=KFold(3), additive_start=True).fit(X, y)
    each = [regressor(additive_start=True).fit(X[rows], y[rows]) for rows, _ in KFold(3).split(X)]
    assert_allclose(model.predict(X), np.mean([own.predict(X) for own in each], axis=0))
    held = np.concatenate([own.predict(X[k * 100 :][:100]) for k, own in enumerate(each)])
    assert model.validation_score_["rmse"] == pytest.approx(root_mean_squared_error(y, held))
