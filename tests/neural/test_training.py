"""Stopping, weights, checkpoints and failures of the training loop."""

import itertools
from concurrent.futures import ThreadPoolExecutor

import numpy as np
import pytest
import torch
from sklearn.exceptions import NotFittedError
from sklearn.metrics import root_mean_squared_error
from sklearn.model_selection import TimeSeriesSplit

import tabwise as tw
from tabwise import networks
from tabwise.neural import inference
from tabwise.neural.training import checkpoint, optimizer
from tests.neural.samples import classifier, mixed_table, regressor

X, y = mixed_table()
X_new, y_new = mixed_table(100, seed=1)


def interrupt_at(iteration):
    def callback(step):
        if step.iteration == iteration:
            raise KeyboardInterrupt

    return [callback]


@pytest.mark.parametrize("name", ["resnet", "grownet"])
def test_early_stopping_keeps_the_best_iteration_on_every_route(name, tmp_path):
    contrary = (X_new, -y_new)
    model = regressor(name, patience=2, max_epochs=50).fit(X, y, eval_set=[contrary, (X, y)])
    curve = model.evals_result_["eval_0"]["rmse"]
    assert model.best_iteration_ == np.argmin(curve) + 1
    assert len(curve) == model.n_iter_ == model.best_iteration_ + 3
    assert model.validation_score_ == {"rmse": min(curve)}
    model.save(tmp_path / "model.tw")
    for route in (model, tw.load(tmp_path / "model.tw")):
        assert root_mean_squared_error(-y_new, route.predict(X_new)) == pytest.approx(min(curve))


def test_the_first_metric_decides_in_its_own_direction():
    model = classifier(eval_metric=["accuracy", "auc"]).fit(X, y > 0, eval_set=(X_new, y_new < 0))
    scores = model.evals_result_["eval_0"]
    assert list(scores) == ["accuracy", "auc", "log_loss"]
    assert model.best_iteration_ == np.argmax(scores["accuracy"]) + 1


def test_an_eval_set_is_not_trained_on_and_its_weights_count():
    weights = np.arange(100.0)
    alone = regressor(patience=0).fit(X, y)
    watched = regressor(patience=0).fit(X, y, eval_set=(X_new, y_new), eval_sample_weight=weights)
    np.testing.assert_array_equal(watched.predict(X), alone.predict(X))
    expected = root_mean_squared_error(y_new, alone.predict(X_new), sample_weight=weights)
    assert watched.validation_score_["rmse"] == pytest.approx(expected)
    assert alone.validation_score_ == {}


def test_a_splitter_chooses_the_holdout():
    split = regressor(validation=TimeSeriesSplit(2)).fit(X, y)
    given = regressor().fit(X[:200], y[:200], eval_set=(X[200:], y[200:]))
    assert split.evals_result_["validation"] == given.evals_result_["eval_0"]


def test_groups_stay_on_one_side():
    groups, held = np.arange(300) // 30, []
    metric = lambda truth, predicted: held.append(truth) or 0.0  # noqa: E731
    regressor(max_epochs=1, eval_metric=metric).fit(X, groups.astype(float), groups=groups)
    assert np.unique(held[0], return_counts=True)[1].tolist() == [30]


def test_arguments_that_can_have_no_effect_say_so():
    with pytest.warns(UserWarning, match="groups has no effect"):
        regressor().fit(X, y, groups=np.arange(300), eval_set=(X_new, y_new))
    with pytest.warns(UserWarning, match="eval_metric has no effect"):
        regressor(eval_metric="mae", validation=0).fit(X, y)


def test_weights_pull_the_prediction_to_the_weighted_mean():
    x, target = np.tile([[0.0], [0], [1], [1]], (64, 1)), np.tile([0, 1], 128)
    weights = np.tile([1.0, 3, 3, 1], 64)
    options = {"network": networks.MLP(d_block=16, dropout=0), "max_epochs": 40, "patience": 0}
    options["batch_size"] = 256
    weighted = regressor(**options).fit(x, target, weights * 1e-30)
    assert weighted.predict([[0], [1]]) == pytest.approx([0.75, 0.25], abs=0.03)
    by_class = classifier(class_weight={1: 3}, **options).fit(x, target)
    assert by_class.predict_proba([[0], [1]])[:, 1] == pytest.approx(0.75, abs=0.03)


def test_working_in_pieces_gives_the_same_model(monkeypatch):
    config = networks.TabM(k=4, d_block=32, dropout=0)
    model = regressor(network=config, max_epochs=1, mixed_precision=False)
    whole = model.fit(X, y).predict(X)
    monkeypatch.setattr(optimizer, "floats_per_piece", lambda device: 2000)
    pieces = model.fit(X, y).predict(X)
    assert 0 < np.abs(whole - pieces).max() < 1e-3


def test_prediction_works_through_a_table_in_bounded_blocks(monkeypatch):
    model, sizes = regressor().fit(X, y), []
    expected = model.predict(X)
    monkeypatch.setattr(inference, "_CHUNK_CELLS", 3 * 140)
    model.module_.register_forward_hook(lambda module, inputs, outputs: sizes.append(len(outputs)))
    np.testing.assert_array_equal(model.predict(X), expected)
    assert sizes == [128] * 5


def test_weight_decay_spares_the_tokens_of_a_transformer():
    free, decayed = (
        regressor("ft_transformer", weight_decay=decay, batch_size=300, max_epochs=1)
        .fit(X, y)
        .module_
        for decay in (0, 50)
    )
    assert torch.equal(free.inputs.numbers.weight, decayed.inputs.numbers.weight)
    assert decayed.head[2].weight.norm() < 0.6 * free.head[2].weight.norm()


def test_a_callback_can_predict_and_stop_without_changing_the_training():
    def callback(step):
        torch.rand(5)
        error = root_mean_squared_error(y_new, step.model.predict(X_new))
        assert step.scores == {"eval_0": {"rmse": pytest.approx(error)}}
        return step.iteration == 3

    stopped = regressor("resnet").fit(X, y, eval_set=(X_new, y_new), callbacks=[callback])
    plain = regressor("resnet", max_epochs=3).fit(X, y, eval_set=(X_new, y_new))
    assert stopped.evals_result_ == plain.evals_result_


def test_the_time_limit_ends_an_epoch_midway(monkeypatch):
    monkeypatch.setattr("time.monotonic", itertools.count().__next__)
    model = regressor("resnet", batch_size=2, time_limit=20).fit(X, y)
    assert model.n_iter_ == 1
    assert 10 < model.module_.head[0].num_batches_tracked <= 20


def test_the_seed_alone_decides_and_the_callers_state_is_kept():
    before = torch.get_rng_state()
    with ThreadPoolExecutor(2) as pool:
        first, second, other = pool.map(
            lambda seed: regressor(random_state=seed, n_jobs=1).fit(X, y).predict(X), [0, 0, 1]
        )
    with torch.no_grad():
        third = regressor().fit(X, y).predict(X)
    np.testing.assert_array_equal(first, second)
    np.testing.assert_array_equal(first, third)
    assert not np.array_equal(first, other)
    assert torch.equal(torch.get_rng_state(), before)


def test_progress_is_shown_only_when_asked(capfd):
    regressor().fit(X, y)
    assert capfd.readouterr() == ("", "")
    regressor(verbose=1).fit(X, y)
    assert "rmse" in capfd.readouterr().err


@pytest.mark.parametrize("name", ["tabm", "tabnet", "grownet", "realmlp"])
def test_an_interrupted_fit_resumes_to_the_same_model(name, tmp_path, monkeypatch):
    monkeypatch.setattr(checkpoint, "_WORK_PER_WRITE", 0)
    path, seen = tmp_path / "fit.checkpoint", []
    model = regressor(name, max_epochs=7, checkpoint=path)
    with pytest.raises(KeyboardInterrupt):
        model.fit(X, y, callbacks=interrupt_at(3))
    model.fit(X, y, callbacks=[lambda step: seen.append(step.iteration)])
    whole = regressor(name, max_epochs=7).fit(X, y)
    assert seen[0] == 3
    assert not path.exists()
    assert model.evals_result_ == whole.evals_result_
    np.testing.assert_array_equal(model.predict(X), whole.predict(X))


def test_another_fits_checkpoint_is_refused_and_kept(tmp_path):
    path = tmp_path / "fit.checkpoint"
    with pytest.raises(KeyboardInterrupt):
        regressor(checkpoint=path).fit(X, y, callbacks=interrupt_at(2))
    content = path.read_bytes()
    for changes, target in (({"learning_rate": 0.02}, y), ({}, y[::-1])):
        with pytest.raises(ValueError, match="not a checkpoint of this fit"):
            regressor(checkpoint=path, **changes).fit(X, target)
    assert path.read_bytes() == content


def test_an_unwritable_checkpoint_is_found_before_training(tmp_path):
    with pytest.raises(FileNotFoundError):
        regressor(checkpoint=tmp_path / "absent" / "file").fit(X, y, callbacks=interrupt_at(1))


def test_an_interrupted_fit_leaves_the_estimator_as_it_was():
    model = regressor()
    with pytest.raises(KeyboardInterrupt):
        model.fit(X, y, callbacks=interrupt_at(1))
    with pytest.raises(NotFittedError):
        model.predict(X)
    expected = model.fit(X, y).predict(X)
    with pytest.raises(KeyboardInterrupt):
        model.fit(X.drop("colour"), -y, callbacks=interrupt_at(1))
    np.testing.assert_array_equal(model.predict(X), expected)


def test_divergence_says_what_to_change():
    with pytest.raises(ValueError, match=r"diverged in its first epoch\. Set learning_rate below"):
        regressor(learning_rate=1e20).fit(X, y)
    with pytest.warns(UserWarning, match=r"far above an untrained network's\. Set learning_rate"):
        regressor(learning_rate=100).fit(X, y)


def test_a_late_divergence_keeps_the_best_epoch():
    def spoil(step):
        if step.iteration == 2:
            step.model.module_.head.weight.data.fill_(np.inf)

    with pytest.warns(UserWarning, match="diverged in epoch 3; epoch 2 is kept"):
        model = regressor().fit(X, y, callbacks=[spoil])
    np.testing.assert_array_equal(model.predict(X), regressor(max_epochs=2).fit(X, y).predict(X))


@pytest.mark.parametrize("name", ["ft_transformer", "autoint"])
def test_a_table_too_wide_for_attention_gets_advice_that_works(name):
    wide = np.random.default_rng(0).normal(size=(4, 1100))
    with pytest.raises(ValueError, match=r"too wide.*linformer_ratio=0.12.*resnet"):
        regressor(name).fit(wide, y[:4])
    networks.FTTransformer(d_token=8, linformer_ratio=0.12).build(1100)


def test_a_network_too_large_for_memory_is_refused():
    with pytest.raises(ValueError, match="parameters, and the limit is"):
        regressor(network=networks.MLP(d_block=60_000)).fit(X, y)
