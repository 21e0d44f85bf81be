"""The work around a model is the same for a booster, a network, a blend and the automatic blend."""

import numpy as np
import pandas as pd
import pytest
from numpy.testing import assert_allclose, assert_array_equal
from sklearn.base import clone
from sklearn.metrics import f1_score

import tabwise as tw
from tabwise.study.blending.auto import portfolio
from tests.onnx_runner import run_onnx

FAMILIES = ["booster", "network", "blend", "auto"]
_TREES = {"n_estimators": 30, "learning_rate": 0.2, "validation": 3, "n_jobs": 1}
_NETWORK = {"max_epochs": 15, "learning_rate": 0.02, "batch_size": 64, "n_jobs": 1}


@pytest.fixture(scope="module", autouse=True)
def one_candidate():
    with pytest.MonkeyPatch.context() as patch:
        patch.setattr(portfolio, "PORTFOLIO", [portfolio.Candidate("brief", {"n_estimators": 5})])
        yield


def make(family, kind, **parameters):
    if family == "booster":
        return getattr(tw, f"Boost{kind}")(**_TREES, **parameters)
    if family == "network":
        network = tw.networks.MLP(n_blocks=1, d_block=16, dropout=0.0)
        return getattr(tw, f"Neural{kind}")(network, validation=0.3, **_NETWORK, **parameters)
    if family == "blend":
        members = [make(each, kind) for each in ("booster", "network")]
        return getattr(tw, f"Blend{kind}")(members, validation=2, **parameters)
    return getattr(tw, f"Auto{kind}")(1000, use_networks=False, n_jobs=1, **parameters)


def reloaded(model, folder):
    model.save(folder / "m.tw")
    return tw.load(folder / "m.tw")


def customers(n_rows, seed):
    rng = np.random.default_rng(seed)
    X = pd.DataFrame({"fee": rng.uniform(10, 90, n_rows), "age": rng.uniform(18, 80, n_rows)})
    X["plan"] = rng.choice(["free", "paid"], n_rows)
    log_odds = -3.2 + (X["fee"] - 50) / 15 + (X["plan"] == "free") / 2
    return X, np.where(log_odds + rng.logistic(size=n_rows) > 0, "yes", "no")


X, Y = customers(900, seed=0)
X_NEW, Y_NEW = customers(600, seed=1)


@pytest.fixture(scope="module", params=FAMILIES)
def fitted(request):
    return make(request.param, "Classifier", threshold="f1", calibration="sigmoid").fit(X, Y)


@pytest.fixture(scope="module")
def loaded(fitted, tmp_path_factory):
    return reloaded(fitted, tmp_path_factory.mktemp("model"))


def test_a_threshold_and_a_calibration_reach_the_file_and_onnx(fitted, loaded, tmp_path):
    probabilities = fitted.predict_proba(X_NEW)
    labels = np.where(probabilities[:, 1] >= fitted.threshold_, "yes", "no")
    assert 0.1 < loaded.threshold_ == fitted.threshold_ < 0.45
    assert_array_equal(loaded.predict(X_NEW), labels)
    loaded.export(tmp_path / "m.onnx")
    exported = run_onnx(tmp_path / "m.onnx", X_NEW)
    assert_allclose(exported["probabilities"], probabilities, atol=1e-5)
    assert_array_equal(exported["prediction"], labels)
    expected = f1_score(Y_NEW, labels, pos_label="yes")
    assert tw.evaluate(loaded, X_NEW, Y_NEW, metrics="f1").scores["f1"] == pytest.approx(expected)


def test_a_column_in_cents_comes_first_and_chance_draws_no_finding(loaded):
    assert loaded.check(X_NEW)["finding"].null_count() == 3
    report = loaded.check(X_NEW.assign(fee=100 * X_NEW["fee"], age=X_NEW["age"] + 20))
    assert report.drop_nulls("finding")["column"].to_list() == ["fee", "age"]
    assert "another unit" in report["finding"][0]


def test_reasons_and_importance_name_the_column_that_decides(loaded):
    extreme = X_NEW[(X_NEW["fee"] - 50).abs() > 35]
    assert set(loaded.explain(extreme).reasons(1)["reason_1"]) == {"fee"}
    assert tw.permutation_importance(loaded, X_NEW, Y_NEW, n_repeats=1)["column"][0] == "fee"


@pytest.mark.parametrize("family", FAMILIES)
def test_a_leak_is_warned_of_once_at_the_users_line(family):
    model = make(family, "Classifier").set_params(validation=0.3)
    with pytest.warns(UserWarning, match="'left' looks like a copy of the target") as heard:
        model.fit(X[:300].assign(left=Y[:300] == "yes"), Y[:300])
    assert [each.filename for each in heard] == [__file__]


def wandering(n_days=400):
    """Neighbouring days tell each other's level, which no model can foresee."""
    rng = np.random.default_rng(0)
    level = np.repeat(rng.normal(0, 10, n_days // 20), 20)
    table = pd.DataFrame({"day": np.arange(n_days) / 2, "noise": rng.normal(size=n_days)})
    order = rng.permutation(n_days)
    return table.iloc[order].reset_index(drop=True), (level + rng.normal(size=n_days))[order]


DAYS, LEVELS = wandering()
# Both are beyond what a model shows on rows that are drawn at random.
LEAST_FORECAST_ERROR, LEAST_WIDTH = 6, 14


def test_without_a_time_column_the_score_is_no_forecasts():
    model = make("booster", "Regressor").fit(DAYS, LEVELS)
    assert model.validation_score_["rmse"] < LEAST_FORECAST_ERROR
    assert np.ptp(model.predict_interval({"day": 210.0, "noise": 0.0})) < LEAST_WIDTH


@pytest.mark.parametrize("family", FAMILIES)
def test_with_a_time_column_scores_and_intervals_come_from_later_rows(family, tmp_path):
    model = clone(make(family, "Regressor", time_column="day")).fit(DAYS, LEVELS)
    loaded, later = reloaded(model, tmp_path), {"day": [210.0], "noise": [0.0]}
    assert loaded.time_column == "day"
    assert loaded.validation_score_["rmse"] > LEAST_FORECAST_ERROR
    assert_array_equal(loaded.predict_interval(later), model.predict_interval(later))
    assert np.ptp(loaded.predict_interval(later)) > LEAST_WIDTH


@pytest.mark.parametrize("validation", [None, 2])
def test_a_time_column_passes_through_tune(validation, tmp_path):
    model = tw.BoostRegressor(time_column="day")
    study = tw.tune(model, DAYS, LEVELS, n_trials=2, validation=validation, n_jobs=1)
    assert study.best_score > LEAST_FORECAST_ERROR
    best = reloaded(study.best_model, tmp_path)
    assert best.time_column == "day"
    assert np.ptp(best.predict_interval({"day": 210.0, "noise": 0.0})) > LEAST_WIDTH


def test_a_blend_goes_by_the_time_column_of_its_members():
    members = [make("booster", "Regressor", time_column="day")]
    implied, stated = (
        tw.BlendRegressor(members, validation=2, time_column=column) for column in (None, "day")
    )
    assert tw.cross_validate(implied, DAYS, LEVELS, validation=2).method == "forward in time"
    later = DAYS.assign(day=DAYS["day"] + 200)
    assert_array_equal(*(m.fit(DAYS, LEVELS).predict_interval(later) for m in (implied, stated)))
    assert implied.check(later)["finding"].null_count() == 2
