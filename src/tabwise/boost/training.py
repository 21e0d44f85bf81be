"""A whole fit: hold rows out, stop early, and train again on all rows."""

import warnings
from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass, replace
from typing import Any

import numpy as np

from tabwise.boost.dataset import Dataset
from tabwise.boost.monitor import History, respond
from tabwise.boost.resolution import make_settings
from tabwise.boost.runs import Context, Run, Scores, execute
from tabwise.forest.forest import Forest
from tabwise.forest.predict import predict_raw
from tabwise.table import Schema
from tabwise.table.holdout import split_holdout


@dataclass(frozen=True)
class Trained:
    forest: Forest
    history: History
    scores: dict[str, float]
    holdout: tuple[Any, np.ndarray, np.ndarray] | None  # Rows, predictions before a refit, targets.


def train(
    data: Dataset,
    eval_sets: Sequence[Dataset],
    schema: Schema,
    values: Mapping[str, Any],
    context: Context,
    start: Forest | None,
    on_round: Callable[[int, Scores], bool] | None,
) -> Trained:
    settings = make_settings(values, schema, context.loss)
    whole = Run("boosting", data, schema.n_levels, settings, values["n_estimators"], start=start)
    sets = {f"eval_{i}": each for i, each in enumerate(eval_sets)}
    part = data
    if not sets and values["validation"] is not None:
        kept, held = _split(data, values, context)
        if len(held):
            part, sets = data.take(kept), {"validation": data.take(held)}
        else:
            warnings.warn("There are too few rows or groups to hold any out.", stacklevel=4)
            whole = replace(whole, n_rounds=min(whole.n_rounds, 100))
    patience = values["early_stopping_rounds"] if sets else 0
    outcome = execute(
        replace(whole, data=part, sets=sets, patience=patience, on_round=on_round), context
    )
    forest, holdout = outcome.forest, None
    if sets and context.loss.task == "regression":
        held_out = list(sets.values())[-1]
        raw = predict_raw(forest, held_out.table, context.n_threads)
        holdout = held_out.table, respond(context.loss, raw, held_out), held_out.y
    if part is not data and values["refit"]:
        del part, sets
        forest = execute(replace(whole, name="refitting", n_rounds=forest.n_rounds), context).forest
    return Trained(forest, outcome.history, outcome.scores, holdout)


def _split(data: Dataset, values: Mapping[str, Any], context: Context) -> tuple[np.ndarray, ...]:
    has_classes = context.loss.task in ("binary", "multiclass") and data.y.ndim == 1
    kept, held = split_holdout(
        data.n_rows,
        values["validation"],
        strata=data.y if has_classes else None,
        groups=data.queries if data.groups is None else data.groups,
        seed=values["random_state"],
    )
    if data.queries is not None and np.isin(data.queries[held], data.queries[kept]).any():
        raise ValueError(
            "validation puts rows of one query on both sides. Give a share, or a splitter that "
            "keeps groups together."
        )
    return kept, held
