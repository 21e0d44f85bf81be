"""The table, models and calls behind the files in saved/.

Release 0.1.0 ran this module to write them, and the tests run it again to compare. It therefore
uses nothing that the release lacks.
"""

from pathlib import Path

import numpy as np

import tabwise as tw

SAVED = Path(__file__).parent / "saved"

_STEPS = np.arange(330)
X = {
    "top": np.where(_STEPS % 13 == 0, np.nan, _STEPS * 37 % 101 + 1.0),
    "bottom": _STEPS * 53 % 89 + 1,
    "word": [None if i % 11 == 0 else "abcde"[i % 5] for i in _STEPS],
    "shop": [f"shop {i % 55}" for i in _STEPS],
    "day": (_STEPS * 7 % 97).astype("M8[D]"),
}
Y = np.log(np.nan_to_num(X["top"], nan=1) / X["bottom"]) + _STEPS % 5 + _STEPS % 55 / 20
GRADES = np.digitize(Y, [2, 4])
LABELS = np.array(["low", "mid", "high"])[GRADES]
QUERIES = _STEPS // 10


def first_rows(n_rows):
    return {name: column[:n_rows] for name, column in X.items()}


def fit(model, **arguments):
    """Fit any estimator on the target that suits it."""
    kind = type(model).__name__
    if kind.startswith("Auto"):  # It keeps dozens of members, so it gets few rows.
        y = LABELS == "low" if kind.endswith("Classifier") else Y
        return model.fit(first_rows(40), y[:40], **arguments)
    if kind.endswith("Ranker"):
        return model.fit(X, GRADES, qid=QUERIES, **arguments)
    return model.fit(X, LABELS if kind.endswith("Classifier") else Y, **arguments)


def estimators():
    """One small, unfitted estimator of each class."""
    # The default preset, with a pair of columns, level statistics and a holdout for intervals.
    trees = {"n_estimators": 4, "num_leaves": 6, "column_pairs": 2, "validation": 0.2, "n_jobs": 1}
    tabm = {"network": tw.networks.TabM(k=2, n_blocks=1, d_block=4), "max_epochs": 2, "n_jobs": 1}
    auto = {"time_limit": 2, "use_networks": False, "validation": 0.3, "n_jobs": 1}
    models = [
        tw.BoostClassifier(**trees),
        tw.BoostRegressor(**trees),
        tw.BoostRanker(**trees),
        tw.NeuralClassifier(**tabm),
        tw.NeuralRegressor(**tabm),
        tw.BlendClassifier([tw.BoostClassifier(**trees), tw.NeuralClassifier(**tabm)]),
        tw.BlendRegressor([tw.BoostRegressor(**trees), tw.NeuralRegressor(**tabm)]),
        tw.AutoClassifier(**auto),
        tw.AutoRegressor(**auto),
    ]
    return {type(model).__name__: model for model in models}


def answers(model):
    """All that a fitted model says of a few rows, as JSON data."""
    rows = first_rows(4)
    found = {"raw": model.predict_raw(rows), "credit": model.explain(rows).values}
    for method in ("predict", "predict_proba", "predict_interval"):
        if hasattr(model, method):
            found[method] = getattr(model, method)(rows)
    return {name: values.tolist() for name, values in found.items()}


def named_network(**parameters):
    """Options set on a name, which stood for the published size then."""
    small = {"network__n_blocks": 1, "network__d_block": 4, "network__embedding__d_embedding": 2}
    return tw.NeuralRegressor("tabm", **parameters).set_params(**small, network__d_category=2)


def tune_named_network(storage, n_trials):
    X = np.random.default_rng(0).normal(size=(60, 2))
    model, space = named_network(max_epochs=2), {"learning_rate": (1e-3, 1e-1)}
    return tw.tune(model, X, X[:, 0], space=space, n_trials=n_trials, storage=storage, n_jobs=1)


def interruptible(kind, checkpoint):
    """The estimator whose fit was interrupted after `N_DONE` of its `N_ITERATIONS`."""
    common = {"validation": 0.2, "checkpoint": checkpoint, "n_jobs": 1}
    if kind == "booster":
        return tw.BoostRegressor(preset="plain", n_estimators=N_ITERATIONS, num_leaves=6, **common)
    if kind == "named":
        return named_network(max_epochs=N_ITERATIONS, **common)
    network = tw.networks.MLP(n_blocks=1, d_block=4, d_category=2)
    return tw.NeuralRegressor(network, max_epochs=N_ITERATIONS, **common)


N_DONE, N_ITERATIONS = 2, 5

# Days above 12 show that the day comes first.
LOANS = "rate;opened;repaid\n" + "".join(
    f"{i * 37 % 90 + 5},5%;{i % 28 + 1:02}/{i * 5 % 12 + 1:02}/2024;"
    f"{i * 37 % 90 + 10 * (i * 5 % 12)}\n"
    for i in range(120)
)
# Alone, these rows show neither which part is the day nor that the rates are percentages.
NEW_LOANS = "rate;opened;repaid\n10;01/12/2024;115\n50;12/01/2024;45\n90;03/07/2024;145\n"
