"""Folds, trials and the fits of a search share their preparation, and that changes no model."""

import pickle
from functools import partial

import numpy as np
import pytest
from sklearn.model_selection import KFold

import tabwise as tw
from tabwise.boost.auto import pipeline
from tabwise.boost.auto.reuse import Reuse
from tabwise.boost.binning import bins
from tabwise.boost.loop import fold
from tabwise.table import Encoded, Schema
from tests.boost.samples import assert_same_forest, mixed, numbers, scattered


def record_calls(monkeypatch, module, name):
    calls, function = [], getattr(module, name)
    monkeypatch.setattr(module, name, lambda *a, **k: calls.append(a) or function(*a, **k))
    return calls


@pytest.mark.parametrize(
    ("settings", "n_rows"),
    [
        ({}, [600]),
        ({"validation": KFold(3)}, [400, 400, 400, 600]),
        ({"preset": "plain", "validation": 0.25, "refit": True}, [450, 600]),
    ],
)
def test_the_default_fit_cuts_its_columns_once(monkeypatch, settings, n_rows):
    calls = record_calls(monkeypatch, bins, "_learn_cuts")
    tw.BoostRegressor(n_jobs=1, **settings).fit(*numbers(600))
    assert [table.n_rows for table, features, *_ in calls if len(features)] == n_rows


def test_no_period_has_the_bins_of_a_later_one(monkeypatch):
    calls = record_calls(monkeypatch, bins, "_learn_cuts")
    X, y = numbers(600)
    tw.BoostRegressor(time_column=4, n_jobs=1).fit(X, y)
    sizes = {table.n_rows for table, features, *_ in calls if len(features)}
    assert len(sizes) == 4  # Three folds, and the refit.


@pytest.mark.parametrize("make", [mixed, partial(scattered, n_columns=20)], ids=["mixed", "sparse"])
def test_fits_that_share_are_those_that_do_not(make):
    X, y = make(1500)
    rows = Encoded(*Schema.learn(X))
    train, held = rows.take(slice(1200)), rows.take(slice(1200, None))
    rng, reuse = np.random.default_rng(0), Reuse()
    choices = {
        "min_child_samples": [2, 25, 60],
        "max_bin": [16, 255],
        "column_pairs": [0, 3],
        "additive_start": [False, True],
        "category_statistics": [False, True],
        "monotone_constraints": [None, {0: 1}],
        "random_state": [0, 1],
        "objective": ["squared_error", "huber"],
        "sign": [1, -1],
        "weights": [None, 1 + rng.random(1200)],
        "offset": [None, rng.random(1200)],
    }
    chosen = {name: values[0] for name, values in choices.items()}
    for name in rng.permutation([*choices] * 3):  # One change at a time finds what a key lacks.
        values = choices[name]
        chosen[name] = values[([v is chosen[name] for v in values].index(True) + 1) % len(values)]
        settings = chosen | {"n_estimators": 3, "n_jobs": 1}
        sign, weights, offset = (settings.pop(each) for each in ("sign", "weights", "offset"))
        given = {"eval_set": (held, y[1200:]), "sample_weight": weights, "offset": offset}
        given["eval_offset"] = None if offset is None else np.zeros(300)
        alone = tw.BoostRegressor(**settings).fit(train, sign * y[:1200], **given)
        with reuse.active():
            sharing = tw.BoostRegressor(**settings).fit(train, sign * y[:1200], **given)
        assert_same_forest(alone, sharing)
        assert alone.evals_result_ == sharing.evals_result_
    assert len(pickle.dumps(reuse)) < 100


def test_a_search_bins_once_and_learns_one_start(monkeypatch):
    binnings = record_calls(monkeypatch, fold, "bin_rows")
    starts = record_calls(monkeypatch, pipeline, "learn_starts")
    model = tw.BoostRegressor(n_estimators=5, additive_start=True)
    space = {"min_child_samples": (20, 100), "learning_rate": (0.05, 0.5)}
    study = tw.tune(model, *numbers(), space=space, n_trials=6)
    assert (len(study.to_frame()), len(binnings), len(starts)) == (6, 1, 1)
    assert not any(isinstance(f, Reuse) for f in study._problem.train.features.forms.values())
