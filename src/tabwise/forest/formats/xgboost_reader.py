"""Read XGBoost's JSON format, in which a tree is parallel lists over all of its nodes."""

from itertools import pairwise
from typing import Any

import numpy as np

from tabwise.forest.formats.foreign import (
    ForeignModel,
    Tree,
    Unsupported,
    adopt_categories,
    build_forest,
    levels_in_splits,
)
from tabwise.table import Schema

_PLAIN = ("squarederror", "linear", "squaredlogerror", "pseudohubererror", "absoluteerror")
_OBJECTIVES = {
    "binary:logistic": ("classes", "logistic"),
    "binary:logitraw": ("regression", "identity"),
    "reg:logistic": ("regression", "logistic"),
    **dict.fromkeys(("multi:softprob", "multi:softmax"), ("classes", "softmax")),
    **dict.fromkeys(("rank:ndcg", "rank:map", "rank:pairwise"), ("ranking", "identity")),
    **{f"reg:{name}": ("regression", "identity") for name in (*_PLAIN, "quantileerror")},
    **dict.fromkeys(
        ("count:poisson", "reg:gamma", "reg:tweedie", "survival:cox", "survival:aft"),
        ("regression", "exp"),
    ),
}

# XGBoost keeps sums of Hessians and no counts. Only their ratios matter, so they become shares of
# this many rows.
_NOTIONAL_ROWS = 2**40
_MOST_OUTPUTS = 2**20


def read_xgboost(document: dict[str, Any]) -> ForeignModel:
    """Raise `Unsupported` for a model that cannot be represented."""
    learner = document["learner"]
    booster, objective = learner["gradient_booster"], learner["objective"]["name"]
    if booster["name"] not in ("gbtree", "dart"):
        raise Unsupported(f"the booster {booster['name']!r}")
    if objective not in _OBJECTIVES:
        raise Unsupported(f"the objective {objective!r}")
    task, link = _OBJECTIVES[objective]
    model, settings = booster.get("gbtree", booster)["model"], learner["learner_model_param"]
    n_outputs = max(int(settings["num_class"]), int(settings.get("num_target", 1)))
    if not 0 < n_outputs <= _MOST_OUTPUTS:
        raise ValueError("its number of outputs is out of range")
    weights = booster.get("weight_drop", [1.0] * len(model["trees"]))
    trees = [
        _read_tree(*parts)
        for parts in zip(model["trees"], model["tree_info"], weights, strict=True)
    ]
    n_served = max((tree.output + tree.leaf_value.shape[1] for tree in trees), default=1)
    if trees and n_outputs != n_served:
        raise ValueError("its trees do not match its number of outputs")
    per_round = int(model["gbtree_model_param"].get("num_parallel_tree", 1))
    per_round *= n_served // trees[0].leaf_value.shape[1] if trees else 1
    attributes = learner.get("attributes", {})
    if "scikit_learn" in attributes and "best_iteration" in attributes:
        # XGBoost's scikit-learn estimators predict from the best round; its Booster from the last.
        trees = trees[: (int(attributes["best_iteration"]) + 1) * per_round]
    schema = _read_schema(learner, model, trees)
    base_score = np.broadcast_to(_base_margin(settings["base_score"], link), n_outputs)
    forest = build_forest(trees, schema.n_columns, per_round, base_score, absent_is_missing=True)
    task = "labels" if objective == "binary:logistic" and n_outputs > 1 else task
    return ForeignModel("XGBoost", objective, task, link, forest, schema)


def _singles(values: Any) -> np.ndarray:
    """XGBoost's numbers are float32, written with just enough digits to say which."""
    return np.array(values, np.float32).astype(np.float64)


def _base_margin(text: str, link: str) -> np.ndarray:
    score = _singles(text.strip("[]").split(","))
    if link == "logistic":
        return np.log(score / (1 - score))
    return np.log(score) if link == "exp" else score


def _as_thresholds(conditions: np.ndarray) -> np.ndarray:
    """The largest float64 ``x`` for which XGBoost's test, ``float32(x) < condition``, holds."""
    below = np.nextafter(conditions.astype(np.float32), np.float32(-np.inf))
    # Rounding treats infinity as if it were the next power of two.
    middle = (
        np.clip(conditions, -(2.0**128), 2.0**128) + np.maximum(below, -(2.0**128), dtype=float)
    ) / 2
    return np.where(middle.astype(np.float32) < conditions, middle, np.nextafter(middle, -np.inf))


def _reachable(left: np.ndarray, right: np.ndarray) -> np.ndarray:
    """The nodes from the root down, level by level. Pruning leaves others behind in the lists."""
    levels, n_seen = [np.zeros(1, np.int64)], 1
    while len(splits := levels[-1][left[levels[-1]] != -1]):
        levels.append(np.concatenate((left[splits], right[splits])))
        n_seen += len(levels[-1])
        if n_seen > len(left) or levels[-1].min() < 0:
            raise ValueError("a tree's nodes do not form a tree")
    return np.concatenate(levels)


def _read_tree(tree: dict[str, Any], output: int, weight: float) -> Tree:
    left, right = (np.array(tree[f"{side}_children"], np.int64) for side in ("left", "right"))
    nodes = _reachable(left, right)
    splits, leaves = nodes[left[nodes] != -1], nodes[left[nodes] == -1]
    number = np.zeros(len(left), np.int32)
    number[splits], number[leaves] = np.arange(len(splits)), ~np.arange(len(leaves))
    conditions = _singles(tree["split_conditions"])
    width = int(tree["tree_param"].get("size_leaf_vector", 1))
    if width <= 1:
        leaf_value = conditions[leaves, None]
    elif "leaf_weights" in tree:
        leaf_value = _singles(tree["leaf_weights"]).reshape(-1, width)[right[leaves]]
    else:
        raise Unsupported("vector leaves from before XGBoost 3.2")
    cover = _singles(tree["sum_hessian"])[leaves]
    result = Tree(
        output=output,
        feature=np.array(tree["split_indices"], np.int32)[splits],
        threshold=_as_thresholds(conditions[splits]),
        missing_left=np.array(tree["default_left"], bool)[splits],
        children=np.column_stack((number[left[splits]], number[right[splits]])),
        gain=_singles(tree["loss_changes"])[splits],
        levels={},
        leaf_value=leaf_value * weight,
        leaf_count=np.rint(cover / (cover.sum() or 1) * _NOTIONAL_ROWS).astype(np.int64),
    )
    lists = (tree.get(f"categories_{key}", []) for key in ("nodes", "segments", "sizes"))
    for node, start, size in zip(*lists, strict=True):
        if node in splits:
            split = int(number[node])
            result.levels[split] = np.array(tree["categories"][start : start + size], np.int64)
            result.threshold[split] = np.nan
            result.mirror(split)  # XGBoost sends the listed categories right.
    return result


def _read_schema(learner: dict[str, Any], model: dict[str, Any], trees: list[Tree]) -> Schema:
    codes = levels_in_splits(trees)
    for column, kind in enumerate(learner.get("feature_types", [])):
        if kind == "c":
            codes.setdefault(column, set())
    # Since 3.1 the file holds a data frame's categories. Before, and for arrays, it has only codes.
    stored = dict(enumerate(model.get("cats", {}).get("enc", [])))
    values: dict[int, dict[int, Any]] = {}
    for column, mentioned in codes.items():
        categories = _read_categories(stored[column], column) if column in stored else []
        values[column] = dict(enumerate(categories)) or {code: code for code in mentioned}
    n_columns = int(learner["learner_model_param"]["num_feature"])
    return adopt_categories(trees, n_columns, learner.get("feature_names") or None, values)


def _read_categories(entry: dict[str, Any], column: int) -> list[Any]:
    if "offsets" not in entry:
        return list(entry["values"])
    text = bytes(value & 0xFF for value in entry["values"])
    if not text.isascii():
        # XGBoost counts the characters of pandas' strings but stores that many bytes.
        raise Unsupported(
            f"categories outside ASCII, which XGBoost does not save whole, in column {column}"
        )
    return [text[start:stop].decode() for start, stop in pairwise(entry["offsets"])]
