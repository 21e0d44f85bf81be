"""Inputs on which tabular learners are known to go wrong, for the booster and the networks."""

import datetime as dt
from contextlib import nullcontext

import numpy as np
import pandas as pd
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from numpy.testing import assert_allclose, assert_array_equal
from scipy import sparse

import tabwise as tw

N = 200


class Booster:
    """The defaults, as users get them."""

    length = "n_estimators"
    tolerance = 0

    def regressor(self, **parameters):
        return tw.BoostRegressor(**parameters)

    def classifier(self, **parameters):
        return tw.BoostClassifier(**parameters)


class Network:
    """A small network, trained briefly."""

    length = "max_epochs"
    tolerance = 1e-5  # Its arithmetic is in float32.

    def regressor(self, **parameters):
        return tw.NeuralRegressor(**self._small() | parameters)

    def classifier(self, **parameters):
        return tw.NeuralClassifier(**self._small() | parameters)

    def _small(self):
        network = tw.networks.MLP(n_blocks=2, d_block=32, dropout=0.0)
        training = {"max_epochs": 20, "batch_size": 64, "learning_rate": 0.02}
        return {"network": network, "n_jobs": 1, **training}


@pytest.fixture(scope="module", params=[Booster, Network], ids=["boost", "neural"])
def family(request):
    return request.param()


def make_data():
    rng = np.random.default_rng(0)
    km, hours = rng.normal(size=N).round(2), rng.integers(0, 24, N)
    cities, days = rng.choice(["Lima", "Oslo", "Pune"], N), rng.integers(0, 365, N)
    columns = {
        "km, total": [None if i % 17 == 0 else value for i, value in enumerate(km.tolist())],
        "x[0]<1": (hours < 12).tolist(),
        'hour "local"\n': hours.tolist(),
        "città": [None if i % 19 == 0 else city for i, city in enumerate(cities.tolist())],
        "day": [dt.datetime(2024, 1, 1) + dt.timedelta(days=day) for day in days.tolist()],
    }
    signal = km + 2 * (cities == "Oslo") - 2 * (cities == "Pune") + hours / 12 + days / 365
    # Multiples of 1/64, so that adding 1e9 rounds nothing.
    return columns, np.round(64 * (signal + rng.normal(0, 0.3, N))) / 64


COLUMNS, Y = make_data()
FRAME = pd.DataFrame(COLUMNS)


@pytest.fixture(scope="module")
def model(family):
    fitted = family.regressor().fit(FRAME, Y)
    assert fitted.score(FRAME, Y) > 0.8
    return fitted


def test_the_frame_library_does_not_matter(family, model, make_frame):
    expected = model.predict(FRAME)
    assert_array_equal(model.predict(make_frame(COLUMNS)), expected)
    assert_array_equal(family.regressor().fit(make_frame(COLUMNS), Y).predict(FRAME), expected)


@settings(max_examples=15)
@given(
    order=st.permutations([*COLUMNS, "extra"]),
    rows=st.lists(st.integers(0, N - 1), min_size=1, max_size=5),
    hour_type=st.sampled_from(["int8", "float32", "UInt64", "str", "category", object]),
    day_type=st.sampled_from(["M8[s]", "M8[ns]", "str", object]),
)
def test_order_extras_batch_and_dtype_do_not_matter(
    family, model, order, rows, hour_type, day_type
):
    part = FRAME.assign(extra="x").iloc[rows][order]
    part = part.astype({'hour "local"\n': hour_type, "day": day_type, "x[0]<1": "str"})
    assert_allclose(model.predict(part), model.predict(FRAME)[rows], 0, family.tolerance)


def test_threads_do_not_matter(family):
    one, two = (family.regressor(n_jobs=n).fit(FRAME, Y).predict(FRAME) for n in (1, 2))
    assert_allclose(one, two, 0, 100 * family.tolerance)


def test_the_units_of_a_column_do_not_matter(family, model):
    rescaled = FRAME.assign(**{"km, total": FRAME["km, total"] * 2.0**-70})
    predictions = family.regressor().fit(rescaled, Y).predict(rescaled)
    assert_allclose(predictions, model.predict(FRAME), 0, 1e-9 + 100 * family.tolerance)


def test_a_missing_column_is_named(model):
    with pytest.raises(ValueError, match="lacks the column 'km, total'"):
        model.predict(FRAME.drop(columns="km, total"))


def test_a_row_that_knows_only_its_own_level(family, model):
    expected = model.predict(FRAME)
    for i in range(6):
        row = FRAME.iloc[[i]].astype({"città": "category"})
        assert_allclose(model.predict(row), expected[i], 0, family.tolerance)
        record = {name: values[i] for name, values in COLUMNS.items()}
        assert_allclose(model.predict(record), expected[i], 0, family.tolerance)


def test_every_new_level_gets_the_same_answer(model):
    first, last = (model.predict(FRAME.assign(città=name)) for name in ("Accra", "Zagreb"))
    assert np.isfinite(first).all()
    assert_array_equal(first, last)


def test_odd_names_survive_a_file(model, tmp_path):
    model.save(tmp_path / "m.tw")
    loaded = tw.load(tmp_path / "m.tw")
    assert loaded.feature_names_in_.tolist() == list(COLUMNS)
    assert_array_equal(loaded.predict(FRAME.iloc[:, ::-1]), model.predict(FRAME))


@pytest.mark.parametrize("first", [20180128, 2**62])
def test_neighbouring_integers_stay_apart(family, first):
    steps = np.arange(400) % 4
    fitted = family.regressor().fit((first + steps)[:, None], steps)
    assert_allclose(fitted.predict(first + np.arange(4)[:, None]), range(4), atol=0.25)


@pytest.mark.parametrize(("scale", "shift"), [(1, 1e9), (1e-5, 0), (1e30, 0)])
def test_predictions_follow_the_units_of_the_target(family, model, scale, shift):
    predictions = family.regressor().fit(FRAME, Y * scale + shift).predict(FRAME)
    assert_allclose((predictions - shift) / scale, model.predict(FRAME), atol=1e-3)


@pytest.mark.parametrize("heavy", [0, 1, 500])
def test_one_huge_weight_does_not_hide_the_obvious_split(family, heavy):
    x, weights = np.resize([1.0, -1.0], 1000), np.ones(1000)
    weights[heavy] = 1e6
    fitted = family.regressor().fit(x[:, None], x, sample_weight=weights)
    assert_allclose(fitted.predict([[1], [-1]]), [1, -1], atol=0.25)


def test_a_row_of_weight_zero_counts_nowhere(family, model):
    junk = FRAME.iloc[:40].assign(**{"km, total": np.linspace(-9, 9, 40), "città": "Accra"})
    X, y = pd.concat([junk, FRAME]), np.concatenate([np.full(40, 1e6), Y])
    fitted = family.regressor().fit(X, y, sample_weight=np.arange(40 + N) >= 40)
    assert_allclose(fitted.predict(X), model.predict(X), 0, 1e-9 + 100 * family.tolerance)


@pytest.mark.parametrize("constant", [0, 0.1, -1e30])
def test_a_constant_target(family, constant):
    fitted = family.regressor().fit(FRAME, np.full(N, constant))
    assert_allclose(fitted.predict(FRAME), constant, rtol=1e-12)


@pytest.mark.filterwarnings("ignore:The class True is never predicted")
def test_only_constant_columns(family):
    X = pd.DataFrame({"a": np.ones(N), "b": "x", "c": np.nan})
    assert_allclose(family.regressor().fit(X, Y).predict(X), Y.mean(), rtol=1e-6)
    probabilities = family.classifier().fit(X, np.arange(N) % 4 == 0).predict_proba(X)
    assert_allclose(probabilities[:, 1], 0.25, rtol=1e-5)


def test_infinity_is_an_extreme_value_and_not_a_gap(family):
    x = np.resize([-np.inf, -1, 1, np.inf, np.nan], 500)
    y = np.resize([0, 0, 1, 1, -1], 500)
    fitted = family.regressor().fit(x[:, None], y)
    assert_allclose(fitted.predict(x[:5, None]), y[:5], atol=0.25)


@pytest.mark.parametrize("n_rows", [1, 2, 3])
def test_a_tiny_table(family, n_rows):
    predictions = family.regressor().fit(FRAME[:n_rows], Y[:n_rows]).predict(FRAME)
    assert np.abs(predictions - Y[:n_rows].mean()).max() <= 10 * np.ptp(Y[:n_rows]) + 1e-9


def test_no_rows_to_predict(model):
    assert model.predict(FRAME[:0]).shape == (0,)


@pytest.mark.filterwarnings("ignore:The model leans on the date")  # Its one row has a date.
@pytest.mark.parametrize("n_common", [1, 2])
def test_a_class_with_one_row(family, n_common):
    labels = np.where((Y > 1) & (n_common == 2), "high", "low").astype(object)
    labels[7] = "rare"
    with pytest.warns(UserWarning, match="all of one class") if n_common == 1 else nullcontext():
        fitted = family.classifier().fit(FRAME, labels)
    probabilities = fitted.predict_proba(FRAME)
    assert fitted.classes_.tolist() == ["high", "low", "rare"][2 - n_common :]
    assert_allclose(probabilities.sum(axis=1), 1, rtol=1e-6)
    assert fitted.score(FRAME, labels) > 0.85


def test_a_class_within_one_group_is_neither_scored_nor_ruled_out():
    X, new = np.random.default_rng(0).normal(size=(2, 400, 4))
    groups = np.arange(400) // 8
    with pytest.warns(UserWarning, match="all of one class.*None are held out"):
        fitted = tw.BoostClassifier().fit(X, groups == 3, groups=groups)
    assert fitted.validation_score_ == {}
    assert fitted.predict_proba(new)[:, 1].mean() > 0.25 * 8 / 400
    with pytest.warns(UserWarning, match="all of one class.*flatters"):
        tw.BoostClassifier(validation=2, n_estimators=5).fit(X, groups == 3, groups=groups)


@pytest.mark.filterwarnings("ignore:.*auc")
def test_auc_on_one_class_is_not_made_up(family):
    labels = Y > 1
    fitted = family.classifier(eval_metric="auc")
    fitted.fit(FRAME, labels, eval_set=(FRAME[labels], labels[labels]))
    assert np.isnan(fitted.validation_score_["auc"])
    assert np.isnan(fitted.evals_result_["eval_0"]["auc"]).all()
    assert fitted.score(FRAME, labels) > 0.85


@pytest.mark.parametrize(
    ("argument", "value"),
    [(name, value) for name in ("y", "sample_weight") for value in (np.nan, np.inf)]
    + [("sample_weight", -1)],
)
def test_a_bad_target_or_weight_is_named_with_its_row(family, argument, value):
    for estimator in family.regressor(), family.classifier():
        arguments = {"y": (Y > 1) * 1.0, "sample_weight": np.ones(N)}
        arguments[argument][41] = value
        with pytest.raises(ValueError, match=f"{argument} is .* in row 41"):
            estimator.fit(FRAME, **arguments)


def test_a_failed_fit_does_not_mix_two_models(family):
    fitted = family.regressor().fit(FRAME, Y)
    before = fitted.predict(FRAME)
    with pytest.raises(ValueError, match="row 0"):
        fitted.fit(FRAME.iloc[:, ::-1], np.full(N, np.nan))
    assert_array_equal(fitted.predict(FRAME), before)


def test_every_route_uses_the_best_round(family, tmp_path):
    noisy = Y + np.random.default_rng(1).normal(0, 2, N)
    X, y = FRAME[100:], noisy[100:]
    fitted = family.regressor(eval_metric="rmse", **{family.length: 300})
    fitted.fit(FRAME[:100], noisy[:100], eval_set=(X, y))
    curve = fitted.evals_result_["eval_0"]["rmse"]
    assert fitted.best_iteration_ == np.argmin(curve) + 1 < len(curve)
    fitted.save(tmp_path / "m.tw")
    routes = [
        fitted.predict(X),
        tw.load(tmp_path / "m.tw").predict(X),
        np.concatenate([fitted.predict(row) for row in X.to_dict("records")]),
    ]
    if isinstance(family, Booster):
        routes += [fitted.predict_raw(X), list(fitted.staged_predict(X))[-1]]
    for predictions in routes:
        assert np.sqrt(np.mean((predictions - y) ** 2)) == pytest.approx(min(curve), rel=1e-5)


def test_sparse_and_dense_forms_predict_the_same(family):
    X = np.random.default_rng(0).poisson(0.5, (N, 4)) * [1.0, -1.0, 0.5, 1.0]
    y = X[:, 0] + X[:, 1]
    for form in np.asarray, sparse.csr_array:
        fitted = family.regressor().fit(form(X), y)
        assert fitted.score(X, y) > 0.5
        for other in sparse.csr_array, sparse.csc_matrix, sparse.coo_array:
            assert_allclose(fitted.predict(other(X)), fitted.predict(X), 0, family.tolerance)


def test_inputs_are_never_written_to(family):
    X, weights = np.random.default_rng(0).normal(size=(N, 3)), np.linspace(1, 2, N)
    originals = X, Y, weights
    given = [array.copy() for array in originals]
    family.regressor().fit(*given).predict(given[0])
    np.testing.assert_equal(given, list(originals))
