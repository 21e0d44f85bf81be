"""Pickles, checkpoints and a command's model that the release wrote still open and answer alike.

Its ordinary model files are in tests/saved and tests/study/blending/saved, and its studies in
tests/study/saved.
"""

import json
import lzma
import pickle
import shutil

import numpy as np
import polars as pl
import pytest
from sklearn.base import clone

import tabwise as tw
from tabwise.cli import main
from tests.released import cases, surface
from tests.released.cases import N_DONE, N_ITERATIONS, SAVED

# The models are tiny and barely trained, on a table that has a column of many levels.
pytestmark = pytest.mark.filterwarnings(
    "ignore:The class.* never predicted", "ignore::tabwise.validation.leaks.LeakWarning"
)

ANSWERS, ATTRIBUTES, CURVES, LOANS = (
    json.loads((SAVED / f"{name}.json").read_text())
    for name in ("answers", "attributes", "curves", "loans")
)


def unpickle(name):
    return pickle.loads(lzma.decompress((SAVED / f"{name}.pickle.xz").read_bytes()))


def assert_answers_as_released(model, name):
    found = cases.answers(model)
    for method, expected in ANSWERS[name].items():
        if method == "predict" and "Classifier" in name:
            assert found[method] == expected
        else:  # A network's float32 sums depend on the CPU.
            np.testing.assert_allclose(found[method], expected, 1e-4, 1e-5, err_msg=method)


@pytest.mark.parametrize("name", ANSWERS)
def test_a_pickle_answers_as_it_did_even_after_it_is_saved_again(name, tmp_path):
    model = unpickle(name)
    assert_answers_as_released(model, name)
    model.save(tmp_path / "model.tw")
    assert_answers_as_released(tw.load(tmp_path / "model.tw"), name)
    assert_answers_as_released(pickle.loads(pickle.dumps(model)), name)


@pytest.mark.parametrize("name", ANSWERS)
def test_a_pickle_has_every_parameter_of_its_class(name):
    model = unpickle(name)
    assert model.get_params().keys() == clone(model).get_params().keys()
    assert repr(clone(model)) == repr(model)


@pytest.mark.parametrize("name", ATTRIBUTES)
def test_a_pickle_keeps_its_attributes_and_takes_the_default_of_new_parameters(name):
    model, fresh = unpickle(name), cases.estimators()[name]
    assert set(ATTRIBUTES[name]) <= set(surface.fitted_attributes(model))
    assert repr(model) == repr(unpickle("unfitted")[name]) == repr(fresh)


@pytest.mark.parametrize("name", ["BoostClassifier", "BoostRanker", "BlendRegressor"])
def test_a_pickle_can_be_fitted_again(name):
    expected = cases.answers(cases.fit(cases.estimators()[name]))
    assert cases.answers(cases.fit(unpickle(name))) == expected


def test_a_pickled_explanation_keeps_its_values():
    expected = ANSWERS["BoostClassifier"]["credit"]
    np.testing.assert_array_equal(unpickle("explanation").values, expected)


@pytest.mark.parametrize("kind", CURVES)
def test_a_checkpoint_resumes_where_it_stopped(kind, tmp_path):
    checkpoint, steps = shutil.copy(SAVED / f"{kind}.checkpoint", tmp_path), []
    model = cases.fit(cases.interruptible(kind, checkpoint), callbacks=steps.append)
    assert [step.iteration for step in steps] == list(range(N_DONE + 1, N_ITERATIONS + 1))
    curve, released = model.evals_result_["validation"]["rmse"], CURVES[kind]["rmse"]
    assert curve[:N_DONE] == released[:N_DONE]
    np.testing.assert_allclose(curve, released, rtol=1e-3)


def test_a_networks_checkpoint_can_be_interrupted_again(tmp_path):
    def interrupt(step):
        if step.iteration > N_DONE + 1:
            raise KeyboardInterrupt

    checkpoint, steps = shutil.copy(SAVED / "named.checkpoint", tmp_path), []
    with pytest.raises(KeyboardInterrupt):
        cases.fit(cases.interruptible("named", checkpoint), callbacks=interrupt)
    model = cases.fit(clone(cases.interruptible("named", checkpoint)), callbacks=steps.append)
    assert steps[0].iteration == N_DONE + 2
    curve = model.evals_result_["validation"]["rmse"]
    np.testing.assert_allclose(curve, CURVES["named"]["rmse"], rtol=1e-3)


def test_a_study_of_a_named_network_goes_on_at_the_size_it_had(tmp_path):
    storage = shutil.copy(SAVED / "named.db", tmp_path)
    study = cases.tune_named_network(storage, n_trials=3)
    assert len(study.to_frame()) == 3
    assert (study.best_model.network.k, study.best_model.preset) == (32, "paper")


def test_a_commands_model_remembers_its_target_percent_signs_and_order_of_dates(tmp_path, capsys):
    model, new, out = SAVED / "loans.tw", tmp_path / "new.csv", tmp_path / "out.csv"
    new.write_text(cases.NEW_LOANS)
    assert main(["predict", str(model), str(new), "-o", str(out)]) == 0
    np.testing.assert_allclose(pl.read_csv(out)["prediction"], LOANS["prediction"])
    capsys.readouterr()
    assert main(["evaluate", str(model), str(new), "--metric", "mae", "--json"]) == 0
    errors = np.abs(np.subtract(LOANS["prediction"], [115, 45, 145]))
    assert json.loads(capsys.readouterr().out)["mae"] == pytest.approx(errors.mean())
