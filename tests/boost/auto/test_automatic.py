"""The parts of the automatic preset, each beside the same fit without it."""

import itertools
import time

import lightgbm
import numpy as np
import pandas as pd
import pytest
from numpy.testing import assert_allclose, assert_array_equal
from sklearn.metrics import log_loss
from threadpoolctl import threadpool_info

from tabwise import BoostClassifier, BoostRegressor, load
from tabwise.boost.tree import local_builder
from tests.boost.samples import assert_same_forest, classifier, mixed, numbers, regressor
from tests.onnx_runner import run_onnx


def shops(n_rows=1500, seed=0):
    """A ratio, an hour of the day and a category of 100 levels each matter."""
    rng = np.random.default_rng(seed)
    shop, seconds = rng.integers(0, 100, n_rows), rng.integers(0, 10**8, n_rows)
    X = pd.DataFrame(
        {
            "debt": rng.lognormal(0, 2, n_rows),
            "noise": rng.normal(size=n_rows),
            "when": pd.to_datetime(seconds, unit="s"),
            "shop": [f"shop {each}" for each in shop],
        }
    )
    ratio = rng.uniform(0.5, 1.5, n_rows)
    X["income"] = X["debt"] / ratio
    is_morning = seconds % 86_400 < 43_200
    return X, 3 * ratio + is_morning + np.sin(shop) + 0.1 * rng.normal(size=n_rows)


@pytest.fixture(scope="module")
def derived():
    return regressor(column_pairs=6, category_statistics=True, n_estimators=60).fit(*shops())


def test_pairs_and_cycles_find_what_single_splits_cannot(derived):
    without = regressor(category_statistics=True, n_estimators=60).fit(*shops())
    assert without.score(*shops(seed=1)) < 0.7 < 0.9 < derived.score(*shops(seed=1))


def test_the_units_of_columns_do_not_change_the_pairs(derived):
    (X, y), (new, _) = shops(), shops(seed=1)
    scaled = regressor(column_pairs=6, category_statistics=True, n_estimators=60)
    scaled.fit(X.assign(debt=X["debt"] * 1024), y)
    assert_allclose(scaled.predict(new.assign(debt=new["debt"] * 1024)), derived.predict(new))


def test_credit_returns_to_the_users_columns(derived):
    X = shops(40, seed=1)[0]
    explanation = derived.explain(X, interactions=True)
    assert_allclose(explanation.values.sum(axis=1) + explanation.base_values, derived.predict(X))
    assert_allclose(explanation.interaction_values.sum(axis=2), explanation.values, atol=1e-9)
    assert derived.importances().sum() == pytest.approx(derived.forest_.gain.sum())
    assert X.columns[derived.feature_importances_.argmin()] == "noise"


def test_every_route_computes_the_derived_columns(derived, tmp_path):
    X = shops(60, seed=1)[0]
    X.loc[0, "shop"], X.loc[1, "shop"], X.loc[2, "income"], X.loc[3, "debt"] = "new", None, 0, None
    expected = derived.predict(X)
    derived.save(tmp_path / "m.tw")
    derived.export(tmp_path / "m.onnx")
    assert_array_equal(load(tmp_path / "m.tw").predict(X), expected)
    assert_allclose([derived.predict(row)[0] for row in X.to_dict("records")], expected)
    assert_allclose(list(derived.staged_predict(X))[-1], expected)
    assert_allclose(run_onnx(tmp_path / "m.onnx", X)["prediction"], expected, atol=1e-5)
    with pytest.raises(ValueError, match="column_pairs"):
        regressor(column_pairs=1).fit(*numbers()).export(tmp_path / "m.txt")


def test_statistics_of_levels_do_not_leak_the_target():
    rng = np.random.default_rng(0)
    X, y = pd.DataFrame({"id": rng.integers(0, 1000, 3000).astype(str)}), rng.normal(size=3000)
    model = regressor(category_statistics=True, n_estimators=50).fit(X, y)
    # Each level's own mean would explain a third of the variance.
    assert model.score(X, y) < 0.05


def test_statistics_of_levels_follow_the_weights():
    level, is_heavy = np.arange(4000) % 100, np.arange(4000) < 2000
    X, y = pd.DataFrame({"id": level.astype(str)}), np.where(is_heavy, 1, -1) * np.sin(level)
    y += np.random.default_rng(0).normal(0, 0.01, 4000)  # Or the rows would be copies.
    model = regressor(category_statistics=True, n_estimators=50)
    model.fit(X, y, np.where(is_heavy, 100.0, 1.0))
    assert model.score(X[is_heavy], y[is_heavy]) > 0.9


def test_a_warm_start_keeps_the_derived_columns(derived):
    (X, y), (new, y_new) = shops(), shops(seed=1)
    model = regressor(column_pairs=6, category_statistics=True, n_estimators=30, warm_start=True)
    model.fit(X, y).set_params(n_estimators=60).fit(X, y)
    assert_same_forest(model, derived)
    model.set_params(n_estimators=61).fit(new, y_new)
    assert_allclose(list(model.staged_predict(X))[59], derived.predict(X))


@pytest.mark.parametrize("n_classes", [3, 12])
def test_a_vector_leaf_holds_each_classs_newton_step(n_classes):
    X, y = numbers()
    y = np.searchsorted(np.quantile(y, np.arange(1, n_classes) / n_classes), y)
    model = classifier(vector_leaves=True, n_estimators=1, num_leaves=6, learning_rate=1.0)
    leaves = model.fit(X, y).apply(X)
    assert leaves.shape == (len(X), 1)
    shares, factor = np.bincount(y) / len(y), n_classes / (n_classes - 1)
    for leaf in range(6):
        inside = leaves[:, 0] == leaf
        step = (np.eye(n_classes)[y[inside]].mean(axis=0) - shares) / (shares * (1 - shares))
        found = model.predict_raw(X[inside][:1])[0] - np.log(shares)
        assert_allclose(found, step / factor, atol=1e-4)


def test_vector_leaves_learn_and_leave_in_both_formats(tmp_path):
    (X, y), (new, y_new) = (
        (X, np.digitize(y, [-1, 0, 1])) for X, y in (numbers(), numbers(seed=1))
    )
    apart, model = (classifier(vector_leaves=v, n_estimators=40).fit(X, y) for v in (False, True))
    expected = model.predict_proba(new)
    assert log_loss(y_new, expected) < 1.05 * log_loss(y_new, apart.predict_proba(new))
    model.export(tmp_path / "m.onnx")
    model.export(tmp_path / "m.txt")
    assert_allclose(run_onnx(tmp_path / "m.onnx", new)["probabilities"], expected, atol=1e-5)
    assert_allclose(lightgbm.Booster(model_file=tmp_path / "m.txt").predict(new), expected)


def test_noise_changes_the_splits_but_not_their_recorded_gains():
    X, y = mixed()
    settings = {"n_estimators": 1, "num_leaves": 2, "feature_noise": 0.99, "threshold_noise": 0.5}
    features = set()
    for seed in range(8):
        model = regressor(random_state=seed, **settings).fit(X, y)
        side = model.apply(X)[:, 0] == 0
        gain = side.sum() * (1 - side.mean()) * (y[side].mean() - y[~side].mean()) ** 2
        assert model.forest_.gain[0] == pytest.approx(gain, rel=0.05)
        features.add(model.forest_.feature[0])
    assert len(features) > 1


def test_threshold_noise_does_not_hide_a_flag():
    X = numbers()[0]
    X[:, 2] = X[:, 2] > 0
    settings = {"n_estimators": 20, "num_leaves": 2, "learning_rate": 0.01, "threshold_noise": 0.95}
    settings |= {"additive_start": False, "colsample_bytree": 1.0}
    automatic, plain = (
        BoostRegressor(preset=preset, **settings).fit(X, X[:, 2]) for preset in ("auto", "plain")
    )
    assert (automatic.forest_.feature == 2).all()
    assert (plain.forest_.feature == 2).mean() < 0.3


@pytest.mark.parametrize("metric", [None, "accuracy"])
def test_classes_without_overlap_end_the_search_early(metric):
    X = numbers(600, 4)[0].round()
    settings = {"n_estimators": 400, "learning_rate": 0.3, "early_stopping_rounds": 20}
    settings |= {"additive_start": False, "reg_lambda": 1.0, "min_child_weight": 0.0}
    automatic, plain = (
        BoostClassifier(preset=preset, eval_metric=metric, **settings).fit(
            X[:400], X[:400, 0] > 0, eval_set=(X[400:], X[400:, 0] > 0)
        )
        for preset in ("auto", "plain")
    )
    assert automatic.best_iteration_ < plain.best_iteration_ / 2
    assert log_loss(X[400:, 0] > 0, automatic.predict_proba(X[400:])) < 0.002


def test_crosses_stay_when_the_pairs_of_numbers_are_dropped():
    rng = np.random.default_rng(8)  # Useless pairs are dropped only where they happen to hurt.
    customer, channel = rng.integers(0, 60, 1500), rng.integers(0, 3, 1500)
    X = pd.DataFrame({"customer": pd.Categorical(customer), "channel": pd.Categorical(channel)})
    X["a"], X["b"] = rng.normal(size=(2, 1500))
    y = 0.35 * rng.normal(size=(60, 3))[customer, channel] + rng.normal(size=1500)
    model = BoostRegressor(ensemble=False).fit(X, y)
    assert model.params_["column_pairs"] == 1
    assert "effect of customer with channel" in model.derived_columns_
    assert_same_forest(BoostRegressor(**model.params_).fit(X, y), model)


def test_a_table_too_wide_for_the_start_gets_one_set_of_trees():
    X, y = numbers(45, 610)
    assert BoostRegressor(num_leaves=2).fit(X, y).params_["ensemble"] is False


def test_the_whole_preset_is_the_same_at_any_thread_count():
    X, y = mixed(5000)
    settings = {"n_estimators": 8, "validation": 0.2, "column_pairs": 4, "threshold_noise": 0.5}
    fits = (BoostClassifier(n_jobs=n, **settings).fit(X, np.digitize(y, [0, 1])) for n in (1, 3))
    assert_same_forest(*fits)


def test_starts_learned_side_by_side_are_those_learned_in_turn():
    X, y = mixed(1500)
    settings = {"n_estimators": 2, "validation": 3, "additive_start": True, "refit": False}
    limits = threadpool_info()
    one, three = (BoostClassifier(n_jobs=n, **settings).fit(X, y > 0) for n in (1, 3))
    assert_array_equal(one.predict_proba(X), three.predict_proba(X))
    assert all(limit in threadpool_info() for limit in limits)


def test_given_values_are_never_left_to_trials():
    given = {"num_leaves": 5, "threshold_noise": 0.1, "learning_rate": 0.3, "column_pairs": 2}
    model = BoostRegressor(**given).fit(*shops())
    assert model.params_["pilot_runs"]
    assert given.items() <= model.params_.items()
    assert np.diff(model.forest_.tree_start).max() == 4


@pytest.mark.parametrize("limit", [3, 30, 300, 10_000])
def test_the_time_limit_bounds_the_whole_fit(limit, monkeypatch):
    ticks = itertools.count()  # A clock that advances by a second whenever it is read.
    monkeypatch.setattr(time, "perf_counter", lambda: next(ticks))
    model = BoostRegressor(time_limit=limit, validation=2, verbose=0).fit(*shops())
    assert next(ticks) < limit + 150  # Each run that has begun takes one round.
    assert model.score(*shops(seed=1)) > (0.8 if limit == 10_000 else 0)


@pytest.mark.parametrize(
    ("settings", "message"),
    [
        ({"vector_leaves": True}, "vector_leaves needs the log loss"),
        ({"feature_noise": 0.5, "monotone_constraints": {0: 1}}, "feature_noise cannot"),
        ({"threshold_noise": 1.0}, "threshold_noise must be"),
        ({"time_limit": 5, "checkpoint": "unused"}, "takes no checkpoint"),
        ({"validation_repeats": 2, "refit": False}, "needs refit=True"),
        ({"validation_stride": 2, "refit": False}, "validation_stride needs refit=True"),
    ],
)
def test_parts_that_cannot_work_together_are_refused(settings, message):
    with pytest.raises(ValueError, match=message):
        BoostRegressor(**settings).fit(*numbers(200))


def test_a_stride_finds_the_rounds_with_a_shorter_run_of_longer_steps():
    X, y = numbers(600)
    held, steps = {"validation": 0.2, "n_estimators": 900}, []
    model = regressor(**held, learning_rate=0.05, validation_stride=3, early_stopping_rounds=30)
    model.fit(X, y, callbacks=steps.append)
    quick = regressor(**held, learning_rate=0.05 * 3**0.84, early_stopping_rounds=10).fit(X, y)
    curve, measured = (each.evals_result_["validation"]["rmse"] for each in (model, quick))
    assert curve[2::3] == measured
    assert_allclose(curve, np.interp(range(len(curve)), range(2, len(curve), 3), measured))
    assert [(s.iteration, s.scores["validation"]["rmse"]) for s in steps] == [*enumerate(curve, 1)]
    assert model.best_iteration_ == 3 * quick.best_iteration_ == np.argmin(curve) + 1 < 900
    whole = regressor(learning_rate=0.05, n_estimators=model.best_iteration_).fit(X, y)
    assert_same_forest(model, whole)


def test_a_stride_ends_on_the_very_round_that_is_asked_for():
    X, y = numbers(600)
    model = regressor(validation=0.2, validation_stride=4, n_estimators=14)
    assert model.fit(X, y, callbacks=lambda step: step.iteration == 6).best_iteration_ == 6
    curves = model.fit(X, y).evals_result_
    assert model.best_iteration_ == len(curves["validation"]["rmse"]) == 14


def test_without_time_to_refit_the_strides_own_model_is_described(monkeypatch):
    now = [0]
    monkeypatch.setattr(time, "perf_counter", lambda: now[0])

    def run_out_of_time(step):
        now[0] = 100 * (step.iteration == 12)

    model = regressor(validation=0.2, validation_stride=4, n_estimators=40, time_limit=9)
    model.fit(*numbers(600), callbacks=run_out_of_time)
    same = regressor(validation=0.2, n_estimators=3, learning_rate=model.params_["learning_rate"])
    assert_same_forest(model, same.fit(*numbers(600)))
    assert model.evals_result_ == same.evals_result_


@pytest.mark.parametrize(
    ("large_table", "rounds", "n_planes"), [(500, None, 3), (501, None, 5), (500, 5, 5)]
)
def test_a_large_fit_that_stops_early_takes_few_projections(
    monkeypatch, large_table, rounds, n_planes
):
    found, make = set(), local_builder.Sketch
    monkeypatch.setattr(local_builder, "Sketch", lambda *a: found.add(a[2]) or make(*a))
    monkeypatch.setattr("tabwise.boost.auto.presets.LARGE_TABLE", large_table)
    X, _ = numbers(1000)
    y = X.argmax(axis=1)
    model = BoostClassifier(n_estimators=rounds, vector_leaves=True).fit(X[:500], y[:500])
    assert found == {n_planes}
    assert model.score(X[500:], y[500:]) > 0.7  # Chance would give 0.2.
    assert_same_forest(BoostClassifier(**model.params_).fit(X[:500], y[:500]), model)
