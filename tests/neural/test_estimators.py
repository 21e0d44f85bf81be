"""Every network through the estimators: it learns, it is saved, and it follows scikit-learn."""

import pickle
import subprocess
import sys

import numpy as np
import pytest
import torch
from sklearn.base import clone
from sklearn.inspection import permutation_importance
from sklearn.model_selection import GridSearchCV
from sklearn.utils.estimator_checks import parametrize_with_checks

import tabwise as tw
from tabwise import networks
from tests.neural.samples import SMALL, classifier, mixed_table, regressor

X, y = mixed_table(500)
X_new, y_new = mixed_table(300, seed=1)


def test_the_samples_cover_every_network():
    assert SMALL.keys() == networks.NETWORKS.keys()


@pytest.mark.parametrize("name", SMALL)
def test_learns_numbers_survives_saving_and_ignores_the_batch(name, tmp_path):
    model = regressor(name, max_epochs=12).fit(X, y)
    assert model.score(X_new, y_new) > 0.85
    predicted = model.predict(X_new)
    model.save(tmp_path / "model.tw")
    loaded = tw.load(tmp_path / "model.tw")
    np.testing.assert_array_equal(loaded.predict(X_new), predicted)
    assert repr(loaded) == repr(model)
    assert loaded.evals_result_ == model.evals_result_
    assert loaded.validation_score_ == model.validation_score_
    np.testing.assert_array_equal(pickle.loads(pickle.dumps(model)).predict(X_new), predicted)
    np.testing.assert_array_equal(model.predict(X_new[::-1]), predicted[::-1])
    np.testing.assert_array_equal(model.predict(X_new[7:8]), predicted[7:8])


@pytest.mark.parametrize("name", SMALL)
@pytest.mark.parametrize("cuts", [[0], [-1, 1]])
def test_learns_classes(name, cuts, tmp_path):
    labels = np.array(["low", "middle", "high"])
    model = classifier(name, max_epochs=12).fit(X, labels[np.digitize(y, cuts)])
    model.save(tmp_path / "model.tw")
    loaded = tw.load(tmp_path / "model.tw")
    assert loaded.score(X_new, labels[np.digitize(y_new, cuts)]) > 0.8
    np.testing.assert_array_equal(loaded.predict_proba(X_new), model.predict_proba(X_new))
    assert loaded.predict_proba(X_new).sum(1) == pytest.approx(1)


@pytest.mark.parametrize(
    ("name", "options"),
    [
        ("mlp", {"embedding": networks.Periodic(sigma=0.1, n_frequencies=8)}),
        ("mlp", {"embedding": networks.PiecewiseLinear(bins="tree", activation=True)}),
        ("tabm", {"mini": True, "embedding": "none", "max_one_hot": 0}),
        ("dcn2", {"stacked": True}),
        ("ft_transformer", {"prenorm": False, "feature_biases": False}),
        ("ft_transformer", {"linformer_ratio": 0.8, "linformer_sharing": "layerwise"}),
    ],
)
def test_variants_learn_and_survive_saving(name, options, tmp_path):
    model = regressor(name, max_epochs=10)
    model.network.set_params(**options)
    model.fit(X, y).save(tmp_path / "model.tw")
    assert model.score(X_new, y_new) > 0.85
    np.testing.assert_array_equal(tw.load(tmp_path / "model.tw").predict(X), model.predict(X))


def test_the_default_is_tabm_with_piecewise_linear_embeddings():
    module = tw.NeuralRegressor(max_epochs=1).fit(X[:20], y[:20]).module_
    assert isinstance(module, networks.TabMModule)
    assert module.inputs.numbers.n_bins == 48


@pytest.mark.parametrize("name", SMALL)
def test_mixed_precision_gives_nearly_the_same_model(name):
    exact, mixed = (
        regressor(name, max_epochs=1, mixed_precision=on).fit(X[:70], y[:70]).predict(X_new)
        for on in (False, True)
    )
    assert 0 < np.abs(exact - mixed).mean() < 0.15 * y.std()


def test_several_targets_keep_their_own_scales():
    both = np.c_[y, 5 - 1e6 * y]
    assert regressor(max_epochs=10).fit(X, both).score(X, both) > 0.9


def test_nested_parameters_reach_through_names():
    model = tw.NeuralRegressor(max_epochs=1).set_params(
        network__k=2, network__d_block=8, network__embedding__n_bins=5
    )
    assert clone(model).fit(X, y).module_.inputs.numbers.weight.shape == (3, 5, 8)
    grid = {"network": ["mlp"], "network__d_block": [1, 32]}
    search = GridSearchCV(regressor(), grid, cv=2).fit(X, y)
    assert search.best_estimator_.module_.head.in_features == 32


def test_changing_the_configuration_after_fitting_leaves_the_model_whole(tmp_path):
    model = regressor().fit(X, y)
    model.set_params(network__d_block=7).save(tmp_path / "model.tw")
    np.testing.assert_array_equal(tw.load(tmp_path / "model.tw").predict(X), model.predict(X))


def test_the_module_reads_what_preprocess_gives():
    model = classifier().fit(X, y > 0)
    logits = model.module_(*map(torch.from_numpy, model.preprocess(X_new)))
    expected = model.predict_proba(X_new)[:, 1:]
    np.testing.assert_allclose(logits.sigmoid().detach(), expected, atol=1e-5)


def test_attention_finds_the_noise_column_as_permutation_does():
    frame = X.to_pandas()
    model = regressor("ft_transformer", max_epochs=15).fit(frame, y)
    importances = model.attention_importances(frame)
    permuted = permutation_importance(model, frame, y, n_repeats=1, random_state=0)
    assert importances.sum() == pytest.approx(1)
    assert importances.argmin() == permuted.importances_mean.argmin() == 1


@pytest.mark.parametrize(
    ("network", "message"),
    [
        ("mlp", "ft_transformer"),
        (networks.FTTransformer(d_token=8, linformer_ratio=0.5), "linformer"),
    ],
)
def test_attention_importances_are_refused_where_undefined(network, message):
    with pytest.raises(ValueError, match=message):
        regressor(network=network, max_epochs=1).fit(X, y).attention_importances(X)


@pytest.mark.parametrize(
    "change",
    [
        {"network": "transformer"},
        {"network": networks.MLP},
        {"network__dropout": 1.0},
        {"network__n_blocks": 2.5},
        {"network__embedding": "fourier"},
        {"preprocessing": "minmax"},
        {"learning_rate": 0},
        {"weight_decay": float("nan")},
        {"batch_size": 1},
        {"max_epochs": 0},
        {"patience": -1},
        {"patience": 3, "validation": 0},
        {"time_limit": "soon"},
        {"validation": 1.5},
        {"eval_metric": "auc"},
        {"device": "cuda:99"},
        {"mixed_precision": "yes"},
        {"n_jobs": 0},
        {"random_state": -1},
        {"checkpoint": 3},
    ],
    ids=str,
)
def test_a_bad_parameter_is_named(change):
    with pytest.raises(ValueError, match=next(iter(change)).removeprefix("network__")):
        regressor().set_params(**change).fit(X, y)


def test_without_pytorch_one_line_names_the_install_command():
    code = "import sys, tabwise; sys.modules['torch'] = None; tabwise.NeuralClassifier()"
    result = subprocess.run([sys.executable, "-c", code], capture_output=True, text=True)
    assert result.stderr.splitlines()[-1].endswith("pip install 'tabwise[neural]'")


def expected_failures(estimator):
    reason = "a weight of 2 and a repeated row fall into different batches"
    return {
        f"check_sample_weight_equivalence_on_{kind}_data": reason for kind in ("dense", "sparse")
    }


@parametrize_with_checks(
    [regressor(max_epochs=8), classifier(max_epochs=8)], expected_failed_checks=expected_failures
)
def test_scikit_learn_conventions(estimator, check):
    check(estimator)
