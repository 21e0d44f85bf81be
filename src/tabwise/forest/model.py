"""All that a booster has learned: derived columns, an additive part and trees."""

from collections.abc import Sequence
from dataclasses import dataclass, field, replace

import numpy as np

from tabwise.forest.additive import Additive
from tabwise.forest.derived import Derived
from tabwise.forest.editing import average
from tabwise.forest.forest import Forest
from tabwise.forest.predict import predict_raw
from tabwise.table import SparseTable, Table


@dataclass(frozen=True)
class TreeModel:
    """The forest reads the user's columns and then the derived ones."""

    forest: Forest
    derived: Derived = field(default_factory=Derived)
    additive: Additive = field(default_factory=Additive)

    def raw_scores(self, table: Table | SparseTable, n_threads: int = 1) -> np.ndarray:
        """By (row, output). The table may have its derived columns already."""
        is_extended = table.n_columns == self.forest.n_features
        extended = table if is_extended else self.derived.extend(table)
        return sum_scores(self.forest, self.additive, extended, n_threads)


def sum_scores(
    forest: Forest, additive: Additive, table: Table | SparseTable, n_threads: int
) -> np.ndarray:
    """The trees plus the additive part, on a table that has its derived columns.

    It is no method, because making a `TreeModel` would add a tenth to the time for one row.
    """
    scores = predict_raw(forest, table, n_threads)
    if additive.terms:
        additive.add_to(scores, table, n_threads)
    return scores


def average_models(models: Sequence[TreeModel], weights: Sequence[float]) -> TreeModel:
    """One model whose raw scores are the weighted sum of these models'."""
    if len(models) == 1:
        return models[0]
    forests, derived = [model.forest for model in models], models[0].derived
    if derived.lookups and any(model.derived is not derived for model in models):
        # Each has its own statistics of the levels, so each keeps its own derived columns.
        n_columns, n_each = forests[0].n_features - len(derived), len(derived)
        derived = sum((model.derived for model in models[1:]), derived)
        for k, forest in enumerate(forests):
            feature = forest.feature + np.int32(k * n_each) * (forest.feature >= n_columns)
            forests[k] = replace(forest, feature=feature, n_features=n_columns + len(derived))
    scaled = (model.additive.scaled(weight) for model, weight in zip(models, weights, strict=True))
    return TreeModel(average(forests, weights), derived, sum(scaled, Additive()))
