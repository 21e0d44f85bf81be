"""The automatic preset: averaged weights, when it stops, and what a name stands for."""

import numpy as np
import pytest
import torch
from numpy.testing import assert_array_equal

import tabwise as tw
from tabwise import networks
from tabwise.neural.training.history import History
from tabwise.neural.training.stopping import Stopping
from tabwise.validation.metrics import get_metric
from tests.neural.samples import classifier, mixed_table, regressor
from tests.neural.test_training import interrupt_at

X, y = mixed_table()
X_new, y_new = mixed_table(100, seed=1)


def test_the_model_is_the_weighted_mean_of_the_papers_updates(monkeypatch):
    visited, update = [], torch.optim.AdamW.step

    def record(adamw):
        update(adamw)
        visited.append(adamw.param_groups[0]["params"][-1].detach().clone())

    numbers = X.drop("colour")
    averaged = regressor(patience=0).fit(numbers, y).module_.head.bias.item()
    monkeypatch.setattr(torch.optim.AdamW, "step", record)
    last = regressor(patience=0, preset="paper").fit(numbers, y).module_.head.bias.item()
    assert last == visited[-1].item() != averaged
    rising_powers = np.prod(np.arange(1.0, len(visited) + 1)[:, None] + np.arange(8), axis=1)
    assert averaged == pytest.approx(np.average(torch.cat(visited), weights=rising_powers), 1e-4)


def test_the_mean_of_a_wandering_networks_weights_is_better():
    options = {"max_epochs": 25, "patience": 0, "learning_rate": 0.1}
    averaged, last = (regressor(preset=name, **options).fit(X, y) for name in ("auto", "paper"))
    assert averaged.score(X_new, y_new) > last.score(X_new, y_new)


def follow(stopping, losses):
    """The epoch that is kept, and the last that is run."""
    history, metrics = History(), [get_metric("rmse", "regression")]
    for loss in losses:
        history.record(0.0, {"validation": {"rmse": loss}})
        if stopping.keeps_last(history, metrics):
            history.best = history.n_iterations
        if stopping.is_due(history, metrics):
            break
    return history.best, history.n_iterations


def test_it_stops_soon_after_the_curve_turns_or_once_it_only_creeps():
    by_loss, by_other = (Stopping.for_averaged_weights(100, 500, flag) for flag in (True, False))
    turning, creeping = 1 + abs(np.arange(1, 200) - 5), 1 - 1e-4 * np.arange(199)
    assert follow(by_loss, turning) == (5, 9)
    assert follow(Stopping(16), turning) == (5, 22)
    assert follow(by_loss, 1 + abs(np.arange(1, 200) - 60)) == (60, 81)
    assert follow(by_loss, creeping) == (5, 5)
    assert follow(by_other, creeping) == follow(Stopping(16), creeping) == (199, 199)


def test_a_small_tables_first_epochs_are_not_kept():
    assert follow(Stopping.for_averaged_weights(8, 20, True), np.arange(1, 99)) == (8, 22)


def test_a_name_stands_for_the_presets_size_and_a_configuration_for_its_own():
    def count_members(network, **parameters):
        model = tw.NeuralRegressor(network, max_epochs=1).set_params(**parameters)
        return len(model.fit(X[:4].drop("colour"), y[:4]).module_.head_weight)

    assert count_members("tabm") == count_members("tabm", network__d_block=4) == 8
    assert count_members("tabm", preset="paper", network__d_block=4) == 32
    assert count_members(networks.TabM(d_block=4)) == 32
    with pytest.raises(ValueError, match="preset must be one of"):
        count_members("tabm", preset="plain")


def test_heads_that_divide_the_published_width_still_work_on_the_name():
    model = tw.NeuralRegressor("ft_transformer", max_epochs=1).set_params(network__n_heads=6)
    assert model.fit(X[:4], y[:4]).module_.blocks[0].attention.d_head == 192 // 6


def test_a_checkpoint_of_the_other_preset_is_refused(tmp_path):
    path = tmp_path / "fit.checkpoint"
    with pytest.raises(KeyboardInterrupt):
        regressor(checkpoint=path, preset="paper").fit(X, y, callbacks=interrupt_at(2))
    with pytest.raises(ValueError, match="not a checkpoint of this fit"):
        regressor(checkpoint=path).fit(X, y)


@pytest.mark.parametrize(("n_rows", "n_bins"), [(20, 2), (640, 10), (5_000, 48)])
def test_automatic_bins_follow_the_rows(n_rows, n_bins):
    module = networks.PiecewiseLinear(bins="auto").build(1, 2)
    module.initialize(torch.randn(n_rows, 1))
    assert module.slopes.count_nonzero() == n_bins


@pytest.mark.parametrize("has_it", [False, True])
@pytest.mark.parametrize("preset", ["auto", "paper"])
@pytest.mark.parametrize("name", ["tabm", "mlp"])
def test_bfloat16_is_used_unasked_only_where_it_pays(name, preset, has_it, monkeypatch):
    monkeypatch.setattr("tabwise.neural.devices.cpu_has_bfloat16", lambda: has_it)
    unset, off = (
        regressor(name, max_epochs=1, preset=preset, mixed_precision=on).fit(X[:70], y[:70])
        for on in (None, False)
    )
    differs = (unset.predict(X_new) != off.predict(X_new)).any()
    assert differs == (has_it and preset == "auto" and name == "tabm")


def test_a_small_table_is_trained_on_again_in_full_for_the_best_number_of_epochs():
    model = classifier(max_epochs=None).fit(X, y > 0)
    first = classifier(max_epochs=None, validation=0.25).fit(X, y > 0)
    assert model.evals_result_ == first.evals_result_
    second = classifier(max_epochs=first.best_iteration_, patience=0).fit(X, y > 0)
    assert_array_equal(model.predict_proba(X_new), second.predict_proba(X_new))


def test_a_callback_that_stops_the_fit_also_stops_the_second_training():
    stopped = regressor(max_epochs=None).fit(X, y, callbacks=lambda step: step.iteration == 3)
    short = regressor(max_epochs=3, validation=0.25).fit(X, y)
    assert_array_equal(stopped.predict(X_new), short.predict(X_new))
