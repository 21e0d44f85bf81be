import pickle
from pathlib import Path

import numpy as np
import pytest
from numpy.testing import assert_allclose, assert_array_equal
from sklearn.base import clone
from sklearn.frozen import FrozenEstimator
from sklearn.linear_model import Ridge
from sklearn.metrics import f1_score
from sklearn.model_selection import KFold, cross_val_predict
from sklearn.utils.estimator_checks import parametrize_with_checks

import tabwise as tw
from tabwise.persistence.archive import ModelFileError, read_archive, write_archive
from tabwise.study.blending.auto import portfolio
from tabwise.study.blending.auto.portfolio import Candidate
from tabwise.validation.metrics import Objective
from tests.onnx_runner import run_onnx
from tests.study.blending.samples import TASKS, answers, booster, kind, network, table, target
from tests.study.tiny import claims

X, y = table(300)
X_new, y_new = table(400, seed=1)
R = "regression"


@pytest.fixture(scope="module", params=TASKS)
def blend(request):
    task = request.param
    model = kind("Blend", task)([booster(task), network(task)], weights=[3, 1], n_seeds=2)
    return model.fit(X, target(y, task)), task


def test_it_is_the_weighted_mean_of_models_fitted_by_hand(blend):
    model, task = blend
    alone = [make(task, random_state=seed) for make in (booster, network) for seed in (0, 1)]
    parts = np.array([answers(each.fit(X, target(y, task)), X_new) for each in alone])
    weights = [3, 3, 1, 1]
    if hasattr(model, "classes_"):
        expected = np.exp(np.average(np.log(parts), 0, weights))
        expected /= expected.sum(axis=1, keepdims=True)
        assert_array_equal(model.predict(X_new), alone[0].classes_[expected.argmax(axis=1)])
    else:
        expected = np.average(parts, 0, weights)
    assert_allclose(answers(model, X_new), expected, rtol=1e-6, atol=1e-9)


def test_it_survives_saving_and_pickling(blend, tmp_path):
    model, _ = blend
    model.save(tmp_path / "m.tw")
    loaded = tw.load(tmp_path / "m.tw")
    assert repr(loaded) == repr(model)
    assert_array_equal(answers(loaded, X_new[X_new.columns[::-1]]), answers(model, X_new))
    assert_array_equal(answers(pickle.loads(pickle.dumps(model)), X_new), answers(model, X_new))
    loaded.save(tmp_path / "again.tw")
    assert (tmp_path / "again.tw").read_bytes() == (tmp_path / "m.tw").read_bytes()


def test_explanations_add_up(blend):
    model, _ = blend
    explanation = model.explain(X_new[:20])
    total = explanation.values.sum(axis=1) + explanation.base_values
    assert_allclose(total, model.predict_raw(X_new[:20]), atol=1e-6)
    sizes = np.abs(np.atleast_3d(explanation.values)).sum(axis=(0, 2))
    assert explanation.feature_names[sizes.argmax()] == "size"


def test_onnx_predicts_the_same(blend, tmp_path):
    model, _ = blend
    model.export(tmp_path / "m.onnx")
    outputs = run_onnx(tmp_path / "m.onnx", X_new)
    found = outputs.get("probabilities", outputs["prediction"])
    assert_allclose(found, answers(model, X_new), rtol=1e-4, atol=1e-4 * found.std())
    with pytest.raises(ValueError, match="only to ONNX"):
        model.export(tmp_path / "m.txt")


@pytest.mark.parametrize("parameters", [{"objective": "poisson"}, {"quantiles": [0.45, 0.5, 0.55]}])
def test_members_with_a_link_are_blended_and_explained_after_it(parameters, tmp_path):
    model = tw.BlendRegressor(booster(R, **parameters), n_seeds=2).fit(X, np.exp(y / 3))
    predicted = model.predict(X_new)
    assert_allclose(predicted, np.mean([m.predict(X_new) for m in model.estimators_], axis=0))
    explanation = model.explain(X_new)
    assert_allclose(explanation.values.sum(axis=1) + explanation.base_values, predicted)
    model.export(tmp_path / "m.onnx")
    assert_allclose(run_onnx(tmp_path / "m.onnx", X_new)["prediction"], predicted, atol=1e-5)
    assert model.calibrate(X_new, np.exp(y_new / 3)).predict_interval(X).shape == (len(X), 2)


def test_learned_weights_drop_a_useless_member_and_calibrate_intervals():
    useless = booster(R, n_estimators=1, learning_rate=0.01, additive_start=False)
    members = [useless, booster(R, n_estimators=30)]
    model = tw.BlendRegressor(members, weights="learned").fit(X, y, eval_set=(X_new, y_new))
    assert model.estimators_[-1].n_estimators == 30
    assert model.weights_[-1] > 0.95
    rmse = np.sqrt(np.mean((model.predict(X_new) - y_new) ** 2))
    assert model.validation_score_ == {"rmse": pytest.approx(rmse)}
    X_test, y_test = table(2_000, seed=2)
    low, high = model.predict_interval(X_test, 0.8).T
    assert np.mean((low <= y_test) & (y_test <= high)) == pytest.approx(0.8, abs=0.05)


def test_folds_score_the_blend_as_scikit_learn_does_and_the_members_learn_all_rows():
    members, folds = [booster(R), booster(R, num_leaves=3)], KFold(3)
    model = tw.BlendRegressor(members, validation=folds).fit(X, y)
    plain = tw.BlendRegressor(members)
    rmse = np.sqrt(np.mean((cross_val_predict(plain, X, y, cv=folds) - y) ** 2))
    assert model.validation_score_ == {"rmse": pytest.approx(rmse)}
    assert_array_equal(model.predict(X_new), plain.fit(X, y).predict(X_new))


def test_a_threshold_finds_its_own_held_out_rows():
    # It is never half sure.
    member = booster("binary", n_estimators=2, learning_rate=0.1, additive_start=False)
    model = tw.BlendClassifier(member, threshold="f1").fit(X, y > 3)
    assert model.predict_proba(X_new)[:, 1].max() < 0.5
    assert f1_score(y_new > 3, model.predict(X_new)) > 0.5
    frozen = FrozenEstimator(model.estimators_[0])
    with pytest.raises(ValueError, match="Give an eval_set"):
        tw.BlendClassifier(frozen, threshold="f1").fit(X, y > 3)


def test_an_offset_reaches_every_member_and_the_export(tmp_path):
    X, y, offset = claims()
    model = tw.BlendRegressor(booster(R, objective="poisson"), n_seeds=2).fit(X, y, offset=offset)
    expected = np.mean([member.predict(X, offset) for member in model.estimators_], axis=0)
    assert_allclose(model.predict(X, offset), expected)
    assert Objective.of(model) == Objective.of(clone(model)) == Objective("poisson")
    model.export(tmp_path / "m.onnx")
    found = run_onnx(tmp_path / "m.onnx", X, offset=offset[:, None])["prediction"]
    assert_allclose(found, expected, rtol=1e-5)
    with pytest.raises(ValueError, match="NeuralRegressor takes none"):
        tw.BlendRegressor([network(R)]).fit(X, y, offset=offset)


def test_without_an_eval_set_intervals_come_from_the_members():
    model = tw.BlendRegressor(booster(R, validation=0.3), n_seeds=2).fit(X, y)
    bounds = model.predict_interval(X_new, 0.8)
    assert_allclose(bounds.mean(axis=1), model.predict(X_new))
    assert 0.7 < np.mean((bounds[:, 0] <= y_new) & (y_new <= bounds[:, 1])) < 0.95


def test_fitted_models_with_other_categories_can_be_blended(tmp_path):
    few = (X["colour"] != "blue").to_numpy()
    fitted = [booster(R).fit(X, y), booster(R).fit(X[few], y[few])]
    expected = (fitted[0].predict(X_new) + fitted[1].predict(X_new)) / 2
    model = tw.BlendRegressor([FrozenEstimator(each) for each in fitted]).fit(X, y)
    fitted[0].fit(X, -y)
    model.save(tmp_path / "m.tw")
    assert_allclose(tw.load(tmp_path / "m.tw").predict(X_new), expected)
    with pytest.raises(ValueError, match="different ways"):
        model.export(tmp_path / "m.onnx")


def test_a_blend_can_be_a_member(tmp_path):
    inner = tw.BlendRegressor(booster(R), n_seeds=2)
    model = tw.BlendRegressor(inner, n_seeds=2).fit(X, y)
    flat = tw.BlendRegressor(booster(R), n_seeds=4).fit(X, y)
    model.save(tmp_path / "m.tw")
    assert_allclose(tw.load(tmp_path / "m.tw").predict(X_new), flat.predict(X_new))
    assert_allclose(model.explain(X_new[:5]).values, flat.explain(X_new[:5]).values)


def test_seeds_that_change_nothing_are_reported():
    with pytest.warns(UserWarning, match="n_seeds has no effect"):
        tw.BlendRegressor(booster(R, preset="plain", subsample=None), n_seeds=2).fit(X, y)


@pytest.mark.parametrize(
    ("estimators", "parameters", "message"),
    [
        ([], {}, "empty"),
        ([booster(R), Ridge()], {}, "Member 1 is a Ridge"),
        (booster("binary"), {}, "not a tabwise regressor"),
        (booster(R), {"n_seeds": 0}, "n_seeds"),
        (booster(R), {"weights": [1, 2]}, "each of the 1"),
        (booster(R), {"weights": [np.nan]}, "weights must"),
        (booster(R), {"weights": "learned"}, "eval_set"),
        (booster(R), {"validation": 1}, "number of folds"),
        (booster(R), {"time_column": "day"}, "time_column"),
        (booster(R), {"random_state": -1}, "random_state"),
        (booster(R, checkpoint="x"), {}, "checkpoint"),
        ([booster(R), booster(R, quantiles=[0.1, 0.9])], {}, "number of outputs"),
    ],
)
def test_bad_parameters(estimators, parameters, message):
    with pytest.raises(ValueError, match=message):
        tw.BlendRegressor(estimators, **parameters).fit(X, y)


def test_fitted_members_must_agree():
    def blend_of(cls, *fitted):
        return cls([FrozenEstimator(each) for each in fitted]).fit(X, y)

    with pytest.raises(ValueError, match="Member 1 has other columns"):
        blend_of(tw.BlendRegressor, booster(R).fit(X, y), booster(R).fit(X[X.columns[::-1]], y))
    with pytest.raises(ValueError, match="Member 1 has other classes"):
        blend_of(tw.BlendClassifier, *(booster("binary").fit(X, k + (y > 0)) for k in (0, 1)))


@pytest.mark.parametrize(
    "damage",
    [
        lambda state, arrays: arrays.update(weights=np.array([0.5, np.nan])),
        lambda state, arrays: state["members"].pop(),
        lambda state, arrays: state["members"][0].update(estimator="BoostRanker"),
        lambda state, arrays: state["members"][1].update(estimator="load"),
        lambda state, arrays: state.update(scores={"eval_0": {"rmse": []}}),
    ],
)
def test_a_damaged_file_is_refused(damage, tmp_path):
    tw.BlendRegressor(booster(R, n_estimators=2), n_seeds=2).fit(X, y).save(tmp_path / "m.tw")
    manifest, arrays = read_archive(tmp_path / "m.tw")
    damage(manifest["state"], arrays)
    write_archive(tmp_path / "m.tw", manifest, arrays)
    with pytest.raises(ModelFileError):
        tw.load(tmp_path / "m.tw")


@pytest.mark.parametrize("name", ["blend_classifier", "auto_regressor"])
def test_files_of_the_first_release_still_open(name):
    stem = Path(__file__).parent / "saved" / name
    model = tw.load(stem.with_suffix(".tw"))
    assert_allclose(answers(model, X_new[:10]), np.loadtxt(stem.with_suffix(".txt")), rtol=1e-4)


TREES_ALONE = {"additive_start": False}  # The checks make hundreds of fits.
ROWS_COUNT = "the booster counts rows, so a weight of 2 is not two rows"


@pytest.mark.filterwarnings("ignore::sklearn.exceptions.SkipTestWarning", "ignore:n_seeds")
@pytest.mark.filterwarnings("ignore:The class.* never predicted")  # Under extreme class weights.
@parametrize_with_checks(
    [
        tw.BlendClassifier(booster("binary", **TREES_ALONE), n_seeds=2),
        tw.BlendRegressor([booster(R, **TREES_ALONE), booster(R, num_leaves=4, **TREES_ALONE)]),
        tw.AutoClassifier(use_networks=False, n_jobs=1),
        tw.AutoRegressor(use_networks=False, n_jobs=1),
    ],
    expected_failed_checks=lambda model: {
        f"check_sample_weight_equivalence_on_{form}_data": ROWS_COUNT
        for form in ("dense", "sparse")
    },
)
def test_scikit_learns_checks(estimator, check, monkeypatch):
    trees = {"pilot_runs": False, "learning_rate": 0.4, **TREES_ALONE}
    monkeypatch.setattr("tabwise.boost.auto.presets.MOST_ROUNDS", 10)
    monkeypatch.setattr(portfolio, "DEFAULT_BOOSTER", Candidate("boost", trees))
    monkeypatch.setattr(portfolio, "PORTFOLIO", [Candidate("stumps", trees | {"max_depth": 1})])
    check(estimator)
