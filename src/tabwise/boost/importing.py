"""Open LightGBM's and XGBoost's model files as tabwise's own estimators."""

import json
import re

import numpy as np

from tabwise.boost.estimators import BoostClassifier, BoostRanker, BoostRegressor
from tabwise.boost.serving import ForestModel
from tabwise.forest.formats.foreign import ForeignModel, Unsupported
from tabwise.forest.formats.lightgbm_reader import read_lightgbm
from tabwise.forest.formats.xgboost_reader import read_xgboost
from tabwise.table.targets import Labels


def import_model(content: bytes) -> ForestModel:
    """Raise `Unsupported`, or whatever reading malformed text or JSON raises."""
    # Overflow and the like leave values that the forest's own check refuses.
    with np.errstate(all="ignore"):
        return _as_estimator(_read(content))


def _read(content: bytes) -> ForeignModel:
    if content.startswith((b"{L", b"binf")):
        raise Unsupported("XGBoost's binary encoding (save it under a name that ends in .json)")
    text = content.decode("utf-8-sig")
    if re.match(r"tree\r?\n", text):
        return read_lightgbm(text)
    document = json.loads(text)
    if "learner" in document:
        return read_xgboost(document)
    if "tree_info" in document:
        raise Unsupported("the form of LightGBM's dump_model (use save_model)")
    raise ValueError("it is JSON, but not from XGBoost's save_model")


def _as_estimator(foreign: ForeignModel) -> ForestModel:
    forest = foreign.forest
    model: ForestModel
    if foreign.task in ("classes", "labels"):
        model = classifier = BoostClassifier()
        # Neither format holds the labels that the user had.
        classes = Labels(np.arange(max(2, forest.n_outputs)))
        classifier._labels = classes if foreign.task == "classes" else None
    else:
        model = BoostRanker() if foreign.task == "ranking" else BoostRegressor()
    model._set_schema(foreign.schema)
    model.forest_, model.link_, model.best_iteration_ = forest, foreign.link, forest.n_rounds
    model.evals_result_, model.validation_score_ = {}, {}
    model.params_ = {"imported_from": foreign.library, "objective": foreign.objective}
    model._check_columns()
    return model
