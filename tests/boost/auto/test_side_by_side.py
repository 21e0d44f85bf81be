"""Steps of a small fit run at the same time where that is safe, and give the same model."""

import threading
import time

import numpy as np
import pytest

from tabwise import BoostClassifier, BoostRegressor
from tabwise.boost.additive import start
from tabwise.boost.auto import pairs, trials
from tests.boost.samples import assert_same_forest, mixed, numbers


@pytest.fixture
def threads(monkeypatch):
    """For each trial, whether it ran on the caller's thread."""
    found, execute, caller = [], trials.execute, threading.get_ident()

    def noting(run, context):
        found.append(threading.get_ident() == caller)
        return execute(run, context)

    monkeypatch.setattr(trials, "execute", noting)
    return found


@pytest.mark.parametrize("kind", [BoostRegressor, BoostClassifier])
def test_the_model_is_that_of_one_thread(threads, kind):
    X, y = mixed(1100)
    y = y > 0 if kind is BoostClassifier else y
    alone = kind(n_jobs=1, validation=2).fit(X, y)
    assert all(threads)
    threads.clear()
    together = kind(n_jobs=3, validation=2).fit(X, y)
    assert threads.count(False) == threads.count(True) >= 2
    assert_same_forest(alone, together)
    assert alone.evals_result_ == together.evals_result_
    assert np.array_equal(alone.predict(X), together.predict(X))


@pytest.mark.parametrize("name", ["time_limit", "checkpoint", "objective", "eval_metric"])
def test_what_needs_its_steps_in_order_gets_them(threads, tmp_path, name):
    values = {
        "time_limit": 1e3,
        "checkpoint": tmp_path / "fit",
        "objective": lambda y, raw: (raw - y, np.ones(len(y))),
        "eval_metric": [lambda y, predicted: float(np.abs(y - predicted).mean())],
    }
    BoostRegressor(n_jobs=3, validation=0.2, **{name: values[name]}).fit(*numbers(1100))
    assert len(threads) >= 2
    assert all(threads)


def test_an_interruption_ends_the_other_step_too(monkeypatch):
    def interrupt(run, context):
        raise KeyboardInterrupt

    def wait_to_be_cancelled(design, likelihood, deadline):
        give_up = time.monotonic() + 10
        while not deadline.has_passed and time.monotonic() < give_up:
            time.sleep(0.01)
        was_cancelled.append(deadline.has_passed)
        return fit_coefficients(design, likelihood, deadline)

    was_cancelled, fit_coefficients = [], start.fit_coefficients
    monkeypatch.setattr(pairs, "execute", interrupt)
    monkeypatch.setattr(start, "fit_coefficients", wait_to_be_cancelled)
    with pytest.raises(KeyboardInterrupt):
        BoostRegressor(n_jobs=2).fit(*numbers(1100))
    assert was_cancelled == [True] * 5
