"""An evaluation of batches of rows, of which only the outcomes are kept."""

import json
import math
from collections.abc import Iterable
from dataclasses import replace

import numpy as np
import polars as pl

from tabwise.cli.inputs.rows import Rows, naming_lines
from tabwise.evaluation import Evaluation
from tabwise.evaluation.outcomes import Outcomes, predict
from tabwise.evaluation.scorer import Scorer
from tabwise.support.types import Model
from tabwise.table.files.categories import LevelMatcher
from tabwise.table.options import listed
from tabwise.validation.groups import encode_groups


def evaluate_batches(model: Model, scorer: Scorer, batches: Iterable[Rows]) -> Evaluation:
    """A kept column, if the batches have one, gives the segments."""
    parts, queries, segments = [], [], []
    for rows in filter(len, batches):
        with naming_lines(rows):
            found = predict(model, rows.X, rows.offset())
            truth = _truth(rows, scorer.classes)
            parts.append(Outcomes(truth, found.values, found.chosen, rows.numbers("weight")))
            scorer.check(parts[-1])
        queries += [rows.extras["query"].values] if scorer.task == "ranking" else []
        segments += [column.values for column in rows.kept]
    if not parts:
        raise ValueError("there are no rows to score.")
    outcomes = Outcomes.join(parts)
    if queries:
        outcomes = replace(outcomes, queries=encode_groups(pl.concat(queries), len(outcomes)))
    return Evaluation(scorer, outcomes, pl.concat(segments) if segments else None)


def _truth(rows: Rows, classes: np.ndarray | None) -> np.ndarray:
    """Class codes; or numbers, with a column for each target."""
    if classes is None:
        return np.column_stack([t.values.cast(pl.Float64).to_numpy() for t in rows.targets])
    if len(rows.targets) > 1:
        raise ValueError("the model predicts one target, so give one --target.")
    target, labels = rows.targets[0], classes.tolist()
    codes = LevelMatcher(labels).codes(target.values.cast(pl.String))
    advice = f"The model's classes are {listed(labels)}."
    rows.require(target, codes.is_not_null(), "has the unknown class {}", advice)
    return codes.to_numpy()


def as_json(evaluation: Evaluation) -> str:
    """JSON has no NaN, so a score that is undefined is null."""

    def defined(row: dict[str, object]) -> dict[str, object]:
        return {
            k: None if isinstance(v, float) and not math.isfinite(v) else v for k, v in row.items()
        }

    found = defined({"rows": evaluation.n_rows, **evaluation.scores})
    if evaluation.segments is not None:
        found["segments"] = list(map(defined, evaluation.segments.to_dicts()))
    return json.dumps(found)
