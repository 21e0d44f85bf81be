"""From rows to calls of an estimator's `fit`, and of `cross_validate`."""

import os
import time
from typing import TYPE_CHECKING, Any

import numpy as np
import polars as pl
from sklearn.base import clone

import tabwise
from tabwise.cli import terminal
from tabwise.cli.inputs.folders import training_table
from tabwise.cli.inputs.rows import Rows, naming_lines
from tabwise.table.options import quoted
from tabwise.validation.cross_validation import CrossValidation
from tabwise.validation.folds import make_folds
from tabwise.validation.times import as_times

if TYPE_CHECKING:
    from tabwise.cli.inputs.targets import Task
    from tabwise.cli.inputs.training import TrainingData

# The share of the rows that --time and --group-by hold out where the fit itself would hold none.
_HELD_SHARE = 0.2


def cross_validate(
    estimator: Any, examples: "TrainingData", task: "Task", n_folds: int, metrics: list[str] | None
) -> CrossValidation:
    rows = examples.rows
    unsaved = {"checkpoint": None} if hasattr(estimator, "checkpoint") else {}
    with terminal.compile_notice(), naming_lines(rows, examples.spell):
        return tabwise.cross_validate(
            clone(estimator).set_params(**unsaved),
            rows.X,
            task.y,
            validation=n_folds,
            metrics=metrics,
            time=rows.extras["time"].values if "time" in rows.extras else None,
            verbose=1,
            **row_arguments(rows, task),
        )


def row_arguments(rows: Rows, task: "Task") -> dict[str, Any]:
    arguments = {"sample_weight": rows.numbers("weight"), "offset": rows.offset()}
    if "group_by" in rows.extras:
        arguments["groups"] = ids(rows.extras["group_by"].values)
    if task.name == "ranking":
        arguments["qid"] = ids(rows.extras["query"].values)
    return {name: value for name, value in arguments.items() if value is not None}


def train(estimator: Any, examples: "TrainingData", task: "Task", client: Any = None) -> float:
    """Fit with a progress bar, here or on a Dask client's cluster, and return the seconds taken."""
    rows = examples.rows
    arguments = row_arguments(rows, task)
    # These serve this one fit, and do not belong in the saved model.
    before = {name: getattr(estimator, name) for name in ("verbose", "validation")}
    if estimator.verbose is None:
        estimator.verbose = 1
    if "time" in rows.extras and estimator.time_column is None:
        estimator.validation = _later_rows(rows, estimator.validation, arguments)
    elif rows.extras.keys() & {"time", "group_by"} and _holds_out_no_rows(estimator):
        estimator.validation = _HELD_SHARE
    if (checkpoint := getattr(estimator, "checkpoint", None)) is not None:
        before["checkpoint"] = None
        if isinstance(checkpoint, str) and os.path.exists(checkpoint):
            terminal.remark(f"Resuming from {checkpoint}.")
    started = time.perf_counter()
    try:
        with terminal.compile_notice(), naming_lines(rows):
            estimator.fit(training_table(rows.X, client), task.y, **arguments)
    except ValueError as error:
        raise ValueError(examples.spell(str(error))) from error
    estimator.set_params(**before)
    return time.perf_counter() - started


def ids(values: pl.Series) -> np.ndarray:
    return values.rank("dense").to_numpy().astype(np.int64)


def _holds_out_no_rows(estimator: Any) -> bool:
    """Whether it is a booster with no early stopping to hold rows out for."""
    given = estimator.get_params(deep=False)
    if "n_estimators" not in given or given["validation"] is not None:
        return False
    if given["early_stopping_rounds"] is not None:
        return given["early_stopping_rounds"] == 0
    return given["preset"] == "plain" or given["n_estimators"] is not None


def _later_rows(rows: Rows, validation: Any, arguments: dict[str, Any]) -> Any:
    """A splitter by a time that was dropped from the features, so that the model cannot see it."""
    from sklearn.model_selection import check_cv

    column = rows.extras["time"]
    with naming_lines(rows):
        folds = make_folds(
            len(rows),
            _HELD_SHARE if validation is None else validation,
            groups=arguments.get("groups", arguments.get("qid")),
            times=as_times(column.values, len(rows), "--time"),
            seed=0,
        )
    if not folds:
        raise ValueError(f"--time needs at least two different times in {quoted(column.name)}.")
    return check_cv(folds)
