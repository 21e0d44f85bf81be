"""Small tables and shortcuts for the booster's tests."""

import numpy as np
import pandas as pd
from scipy import sparse

from tabwise import BoostClassifier, BoostRegressor


def regressor(**parameters):
    return BoostRegressor(**{"preset": "plain", "n_estimators": 10} | parameters)


def classifier(**parameters):
    return BoostClassifier(**{"preset": "plain", "n_estimators": 10} | parameters)


def numbers(n_rows=1000, n_columns=5, seed=0):
    rng = np.random.default_rng(seed)
    X = rng.normal(size=(n_rows, n_columns))
    return X, X[:, 0] + np.sin(2 * X[:, 1]) + X[:, 2] * X[:, 3] + 0.3 * rng.normal(size=n_rows)


def mixed(n_rows=3000, seed=0):
    """Every way of storing a feature: plain, with gaps, bundled, few and many levels."""
    rng = np.random.default_rng(seed)
    X, y = numbers(n_rows, seed=seed)
    frame = pd.DataFrame(X, columns=list("abcde"))
    frame.loc[rng.random(n_rows) < 0.2, "b"] = np.nan
    kind, few, many = (rng.integers(0, n, n_rows) for n in (6, 3, max(8, n_rows // 25)))
    for k in range(6):
        frame[f"kind_{k}"] = (kind == k) * rng.integers(-2, 3, n_rows)
    frame["few"] = pd.Categorical(np.where(rng.random(n_rows) < 0.1, None, few.astype(str)))
    frame["many"] = pd.Categorical(many)
    return frame, y + frame["kind_1"].to_numpy() + (few == 1) + np.sin(many) + frame[
        "b"
    ].isna().to_numpy()


def scattered(n_rows=3000, n_columns=120, seed=0):
    """Sparse columns of very different densities, with negative and missing values."""
    rng = np.random.default_rng(seed)
    present = rng.random((n_rows, n_columns)) < np.geomspace(0.8, 0.005, n_columns)
    X = present * rng.integers(-3, 6, present.shape).astype(float)
    y = X @ rng.normal(size=n_columns) + rng.normal(size=n_rows)
    X[present & (rng.random(present.shape) < 0.03)] = np.nan
    return sparse.csr_array(X), y


def assert_same_forest(first, second):
    ours, theirs = first.forest_.to_arrays()[1], second.forest_.to_arrays()[1]
    assert len(first.forest_.feature) > 0
    for name in ours:
        assert ours[name].tobytes() == theirs[name].tobytes(), name
