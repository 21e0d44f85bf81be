"""Whole fits give the CPU's model, byte for byte."""

import gc
import weakref

import numpy as np
import pytest
from sklearn.base import clone

import tabwise as tw
from tabwise.boost.cuda import grower
from tests.boost.samples import (
    assert_same_forest,
    classifier,
    mixed,
    numbers,
    regressor,
    scattered,
)


@pytest.fixture
def check(device, monkeypatch):
    """Fit on both, and return the device's model."""
    launches, launch = [], device.launch
    monkeypatch.setattr(device, "launch", lambda *a: launches.append(a) or launch(*a))

    def check(model, X, y, **arguments):
        on_cpu = clone(model).fit(X, y, **arguments)
        assert not launches
        model.set_params(device="cuda").fit(X, y, **arguments)
        assert launches
        assert_same_forest(model, on_cpu)
        assert model.evals_result_ == on_cpu.evals_result_
        assert model.params_ == on_cpu.params_
        offset = {name: value for name, value in arguments.items() if name == "offset"}
        assert model.predict(X, **offset).tobytes() == on_cpu.predict(X, **offset).tobytes()
        return model

    return check


def classes(y, n_classes):
    return np.digitize(y, np.quantile(y, np.arange(1, n_classes) / n_classes))


def test_bundles_categories_gaps_weights_and_early_stopping(check, n_rows, size):
    X, y = mixed(n_rows + 40)
    weights = np.random.default_rng(0).lognormal(0, 3, n_rows)
    # The eval set has gaps in a column that had none, and a target that soon stops the fit.
    held = X[n_rows:].assign(a=X["a"].where(X["c"] > 0))
    model = regressor(**size | {"n_estimators": 50}, early_stopping_rounds=1, reg_alpha=0.1)
    check(model, X[:n_rows], y[:n_rows], sample_weight=weights, eval_set=(held, -y[n_rows:]))
    assert model.best_iteration_ < 50


def test_two_classes_with_goss_and_constraints(check, n_rows, size):
    X, y = numbers(n_rows)
    model = classifier(
        **size,
        sampling="goss",
        other_rate=0.5,
        colsample_bytree=0.8,
        monotone_constraints={0: 1, 1: -1},
        interaction_constraints=[[0, 1], [2, 3, 4]],
    )
    check(model, X, y > 0)


def test_a_tree_for_each_class_by_depth(check, n_rows, size):
    X, y = numbers(n_rows, 4)
    model = classifier(**size | {"num_leaves": 3}, grow_policy="depthwise")
    check(model, X, classes(y, 3))


def test_vector_leaves_with_mvs_and_noise(check, n_rows, size):
    X, y = numbers(n_rows, 4)
    noise = {"feature_noise": 0.5, "threshold_noise": 0.3}
    check(classifier(**size, **noise, vector_leaves=True, sampling="mvs"), X, classes(y, 8))


def test_the_automatic_presets_noise_spares_coarse_columns(check, n_rows, size):
    X, y = numbers(n_rows, 4)
    model = regressor(**size, preset="auto", additive_start=False, threshold_noise=0.9)
    check(model, X.round(), y)


def test_counts_on_a_sparse_table_with_an_offset(check, n_rows, size):
    X, y = scattered(n_rows, 24)
    counts, offset = np.round(np.abs(y)), np.linspace(0, 1, n_rows)
    model = regressor(**size, objective="poisson", bundle_features=False, validation=0.2)
    check(model, X, counts, offset=offset)


@pytest.mark.parametrize(
    "parameters",
    [
        {"objective": "quantile", "quantiles": 0.3, "subsample": 0.7},
        {"objective": lambda y, raw: (3 * (raw - y), np.full(len(y), 3.0))},
    ],
    ids=["leaf quantiles", "custom objective"],
)
def test_steps_that_run_on_the_host(check, n_rows, size, parameters):
    check(regressor(**size, **parameters), *numbers(n_rows, 4))


def test_ranking(check, n_rows, size):
    X, y = numbers(n_rows, 4)
    check(tw.BoostRanker(preset="plain", **size), X, classes(y, 3), qid=np.arange(n_rows) // 8)


def test_the_automatic_preset(check, n_rows, size):
    X, y = mixed(n_rows)
    model = tw.BoostRegressor(**size | {"num_leaves": 3}, validation=2)
    check(model, X[["a", "b", "c", "few"]], y)


@pytest.mark.parametrize("pool_bytes", [0, 2**29], ids=["two histograms", "enough histograms"])
def test_trials_that_are_dropped_leave_no_trace(check, n_rows, size, pool_bytes, monkeypatch):
    monkeypatch.setattr("tabwise.boost.tree.grower.POOL_BYTES", pool_bytes)
    n_dropped, grow = [], grower.DeviceGrower.grow

    def counting(self):
        grow(self)
        n_dropped.append(self.state.partition.tree.n_splits - self.state.tree.n_splits)

    monkeypatch.setattr(grower.DeviceGrower, "grow", counting)
    size |= {"n_estimators": 1, "num_leaves": 2 * size["num_leaves"], "min_child_samples": 1}
    X, y = numbers(n_rows, 4)
    check(regressor(**size), X, np.exp(y / 2))
    assert (n_dropped[0] > 0) == (pool_bytes > 0)


def test_the_cpu_resumes_a_checkpoint_of_the_device(device, n_rows, size, tmp_path, monkeypatch):
    monkeypatch.setattr("tabwise.boost.loop.checkpoint.Checkpoint.is_due", True)
    X, y = numbers(n_rows, 4)
    size |= {"n_estimators": 3}
    model, rounds = regressor(**size, device="cuda", checkpoint=tmp_path / "fit"), []

    def interrupt(step):
        rounds.append(step)
        if len(rounds) == 2:
            raise KeyboardInterrupt

    with pytest.raises(KeyboardInterrupt):
        model.fit(X, y, callbacks=interrupt)
    model.set_params(device="cpu").fit(X, y, callbacks=interrupt)
    assert len(rounds) == 4
    assert_same_forest(model, regressor(**size).fit(X, y))


def test_a_fit_frees_the_device_without_the_garbage_collector(device, monkeypatch):
    X, y = numbers(20, 4)
    model = regressor(n_estimators=1, num_leaves=2, min_child_samples=2, device="cuda")
    model.fit(X, y)  # Compiling leaves cycles behind.
    allocated, allocate = weakref.WeakSet(), device.allocate

    def noting(n_bytes):
        allocated.add(memory := allocate(n_bytes))
        return memory

    monkeypatch.setattr(device, "allocate", noting)
    held = []
    gc.disable()
    try:
        model.fit(X, y, callbacks=lambda step: held.append(len(allocated)))
        assert held[0] > 0
        assert len(allocated) == 0
    finally:
        gc.enable()
