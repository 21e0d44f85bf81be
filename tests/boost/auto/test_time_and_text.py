"""The automatic preset on later rows and on words."""

import numpy as np
import pandas as pd
import pytest
from numpy.testing import assert_allclose, assert_array_equal
from sklearn.base import clone
from sklearn.metrics import roc_auc_score, root_mean_squared_error

import tabwise as tw
from tabwise.boost.loop.stopping import StoppingRule
from tabwise.boost.objectives.losses import SquaredError
from tests.boost.samples import regressor
from tests.onnx_runner import run_onnx


def sales(n_days, growth=0.05, yearly=10.0):
    """Growth, a weekend, a summer and a peak in December, for two shops. The noise is 1."""
    days = pd.date_range("2020-11-01", periods=n_days).repeat(2)
    X = pd.DataFrame({"day": days, "shop": ["north", "south"] * n_days})
    year = np.sin(2 * np.pi * days.day_of_year / 365.25) + (days.month == 12)
    y = 100 + growth * (days - days[0]).days + yearly * year + 8 * (days.day_of_week > 4)
    noise = np.random.default_rng(0).normal(size=len(X))
    return X, np.asarray(y) + 20 * (X["shop"] == "north").to_numpy() + noise


@pytest.fixture(scope="module")
def forecaster():
    X, y = sales(900)
    return clone(tw.BoostRegressor(time_column="day")).fit(X[:900], y[:900]), X[900:], y[900:]


def test_the_trend_goes_on_and_seasons_repeat_after_little_more_than_a_year(forecaster):
    model, X, y = forecaster
    assert root_mean_squared_error(y, model.predict(X)) < 2.5  # A flat forecast is off by 12.
    low, high = model.predict_interval(X, coverage=0.9).T
    assert ((low <= y) & (y <= high)).mean() >= 0.9


def test_a_forecaster_is_saved_and_exported(forecaster, tmp_path):
    model, X, _ = forecaster
    model.save(tmp_path / "m.tw")
    model.export(tmp_path / "m.onnx")
    assert tw.load(tmp_path / "m.tw").time_column == "day"
    assert_array_equal(tw.load(tmp_path / "m.tw").predict(X), model.predict(X))
    assert_allclose(run_onnx(tmp_path / "m.onnx", X)["prediction"], model.predict(X), atol=1e-4)


@pytest.mark.parametrize("n_days", [120, 210, 300])
def test_part_of_a_year_does_not_run_away(n_days):
    X, y = sales(n_days + 90, growth=0.0)
    model = regressor(time_column="day", additive_start=True).fit(X[: 2 * n_days], y[: 2 * n_days])
    assert np.abs(model.predict(X) - y).max() < 25  # The season's own range is 27.


def test_only_later_rows_are_scored_whatever_their_order():
    order, held = np.random.default_rng(0).permutation(300), []

    def metric(y_true, y_pred):
        held.append(y_true)
        return 0.0

    X = pd.DataFrame({"week": order})
    tw.BoostRegressor(time_column="week", eval_metric=metric, n_estimators=1, validation=3).fit(
        X, order
    )
    assert sorted(held[0]) == list(range(150, 300))


def test_a_numbered_time_is_never_paired():
    X = pd.DataFrame(np.random.default_rng(0).uniform(1, 2, (500, 3)), columns=["week", "a", "b"])
    y = X["week"] / X["a"] + X["b"]
    timed, timeless = (
        regressor(column_pairs=8, validation=0.2, time_column=name).fit(X, y).derived_columns_
        for name in ("week", None)
    )
    assert any("week" in name for name in timeless)
    assert timed
    assert not any("week" in name for name in timed)


def test_stopping_in_time_ignores_each_periods_level():
    y, errors = np.arange(5.0), np.array([1.0, -1, 2, 0, -2])
    loss = SquaredError(1)
    criterion = StoppingRule.of(loss.metric(), loss, periods=[2, 3]).criterion
    assert criterion(y, y + errors + [7, 7, -3, -3, -3]) == pytest.approx(np.sqrt(2))


def test_leaning_on_a_date_without_time_column_warns():
    with pytest.warns(UserWarning, match="pass time_column='day'"):
        tw.BoostRegressor(n_estimators=20, validation=0.2).fit(*sales(300))


def reviews(n_rows, seed=0):
    rng = np.random.default_rng(seed)
    words = rng.choice([f"word{k}" for k in range(300)], (n_rows, 12))
    liked = rng.random(n_rows) < 0.5
    verdicts = np.where(liked ^ (rng.random(n_rows) < 0.1), "superb", "dreadful")
    texts = [" ".join([*own, verdict]) for own, verdict in zip(words, verdicts, strict=True)]
    return pd.DataFrame({"review": texts, "price": rng.normal(size=n_rows)}), liked


def test_free_text_is_learned_credited_and_kept_out_of_the_file(tmp_path):
    (X, y), (new, y_new) = reviews(300), reviews(500, seed=1)
    model = tw.BoostClassifier().fit(X, y)
    assert roc_auc_score(y_new, model.predict_raw(new)) > 0.87  # The flipped verdicts allow 0.9.
    assert set(model.top_words("review", 2)["term"]) == {"superb", "dreadful"}
    explanation = model.explain(new)
    assert_allclose(
        explanation.values.sum(axis=1) + explanation.base_values, model.predict_raw(new)
    )
    assert model.feature_importances_[0] > 0.8
    model.save(tmp_path / "m.tw")
    again = tw.load(tmp_path / "m.tw")
    assert_array_equal(again.predict_raw(new), model.predict_raw(new))
    assert X["review"][0] not in str(again.schema_.to_json())
    for name in ("m.onnx", "m.txt"):
        with pytest.raises(ValueError, match="'review'"):
            model.export(tmp_path / name)
