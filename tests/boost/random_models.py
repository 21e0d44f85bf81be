"""Estimators around random forests, which hold cases that training seldom makes."""

import numpy as np
import pandas as pd

import tabwise as tw
from tabwise.table import Schema
from tabwise.table.targets import Labels
from tests.forest.random_forests import random_columns, random_forest

N_LEVELS = (0, 0, 5, 0, 70)
LEVELS = {2: ["a", "b", "c", "d", "é"], 4: list(range(0, 210, 3))}
NAMES = ["size", "net price", "city", "prediction", "store"]


def as_model(forest, kind="Regressor", link="identity", classes=None, names=NAMES):
    model = getattr(tw, f"Boost{kind}")(n_jobs=1)
    columns = [
        {"position": j, "kind": "category", "levels": levels, "origin": 0, "empty": False}
        for j, levels in (LEVELS if names else {}).items()
    ]
    schema = {"n_columns": forest.n_features, "names": names, "columns": columns}
    model._set_schema(Schema.from_json(schema))
    model.forest_, model.link_, model.best_iteration_ = forest, link, forest.n_rounds
    model.evals_result_, model.validation_score_, model.params_ = {}, {}, {}
    if kind == "Classifier":
        model._labels = None if classes is None else Labels(np.array(classes))
    return model


def random_model(kind="Regressor", link="identity", classes=None, seed=0, **shape):
    return as_model(random_forest(seed, N_LEVELS, **shape), kind, link, classes)


def random_frame(n_rows, seed=0):
    columns = random_columns(seed, n_rows, N_LEVELS)
    columns[2] = np.array([*LEVELS[2], "new", None], object)[columns[2]]
    columns[4] = np.array([*LEVELS[4], 1, np.nan])[columns[4]]
    return pd.DataFrame(dict(zip(NAMES, columns, strict=True)))


# Every way in which a booster turns scores into predictions.
KINDS = [
    {},
    {"link": "exp"},
    {"kind": "Ranker"},
    {"outputs": 3, "width": 3},
    {"outputs": 3, "link": "sorted"},
    {"kind": "Classifier", "link": "logistic", "classes": [False, True]},
    {"kind": "Classifier", "link": "logistic", "outputs": 2},
    {"kind": "Classifier", "link": "softmax", "classes": ["x", "y", "z"], "outputs": 3},
    {"kind": "Classifier", "link": "softmax", "classes": [2, 5, 9], "outputs": 3, "width": 3},
    {"n_trees": 0},
    {"max_leaves": 1},
]
