"""A small mixed table, and models that fit it in milliseconds."""

import numpy as np
import pandas as pd

import tabwise as tw


def table(n_rows, seed=0):
    rng = np.random.default_rng(seed)
    X = pd.DataFrame(
        {
            "size": rng.normal(size=n_rows),
            "gappy": np.where(rng.random(n_rows) < 0.1, np.nan, rng.normal(size=n_rows)),
            "colour": rng.choice(["red", "green", "blue"], n_rows),
            "count": rng.integers(0, 5, n_rows),
        }
    )
    signal = 2 * X["size"] + X["gappy"].fillna(1).abs() + 2 * (X["colour"] == "red") - 1.5
    return X, signal.to_numpy() + rng.normal(0, 0.5, n_rows)


def target(y, task):
    if task == "regression":
        return y
    if task == "several":
        return np.column_stack([y, -100 * y])
    return np.array(["low", "mid", "high"])[np.digitize(y, [0] if task == "binary" else [-1, 1])]


def kind(family, task):
    return getattr(tw, family + ("Classifier" if task in ("binary", "multiclass") else "Regressor"))


def booster(task, **parameters):
    defaults = {"n_estimators": 15, "learning_rate": 0.3, "subsample": 0.7, "n_jobs": 1}
    return kind("Boost", task)(**defaults | parameters)


def network(task, **parameters):
    config = tw.networks.MLP(n_blocks=1, d_block=16, d_category=2)
    defaults = {"max_epochs": 4, "learning_rate": 0.03, "n_jobs": 1}
    return kind("Neural", task)(config, **defaults | parameters)


def answers(model, X):
    return getattr(model, "predict_proba", model.predict)(X)


TASKS = ["regression", "several", "binary", "multiclass"]
