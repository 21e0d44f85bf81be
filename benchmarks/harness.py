"""What the boosting benchmarks share: the entrants, interleaved timing, and resumable results."""

import argparse
import gc
import json
import statistics
import subprocess
import sys
import time
from collections.abc import Callable, Iterable, Mapping, Sequence
from contextlib import AbstractContextManager
from pathlib import Path
from typing import Any
from unittest.mock import patch

import numpy as np
from sklearn.metrics import log_loss, root_mean_squared_error

from benchmarks.tables import Part, Problem

RUNS = Path(__file__).parent / "runs"
THREADS = 2


class Results:
    """Measurements kept in ``runs/NAME.json``, so that a stopped run goes on where it was."""

    def __init__(self, name: str, fresh: bool) -> None:
        self._path = RUNS / f"{name}.json"
        self._known = {} if fresh or not self._path.exists() else json.loads(self._path.read_text())

    def get(self, key: str, measure: Callable[..., Any], *arguments: Any) -> Any:
        if key not in self._known:
            self._known[key] = measure(*arguments)
            RUNS.mkdir(exist_ok=True)
            draft = self._path.with_suffix(".draft")
            draft.write_text(json.dumps(self._known))
            draft.replace(self._path)
        return self._known[key]


def entrant(library: str, task: str, **settings: Any) -> Any:
    """A model with LightGBM's default values but for ``settings``, which use LightGBM's names."""
    settings = {"n_estimators": 100, "num_leaves": 31, "n_jobs": THREADS} | settings
    kind = {"regression": "Regressor", "ranking": "Ranker"}.get(task, "Classifier")
    if library == "tabwise":
        import tabwise

        return getattr(tabwise, f"Boost{kind}")(preset="plain", verbose=0, **settings)
    if library.startswith("lightgbm"):
        import lightgbm

        if library == "lightgbm_quantized":
            settings["use_quantized_grad"] = True
        return getattr(lightgbm, f"LGBM{kind}")(verbose=-1, **settings)
    if library == "bonsai":
        import bonsai

        equal = {"n_iters": settings["n_estimators"], "max_leaves": settings["num_leaves"]}
        equal |= {"learning_rate": 0.1, "max_depth": 64, "n_threads": settings["n_jobs"]}
        equal["params"] = {"tree.lambda_l2": 0.0, "tree.min_child_hess": 1e-3}
        return getattr(bonsai, f"Bonsai{kind}")(**equal)
    import xgboost

    # XGBoost cannot bound a leaf's rows, only its Hessian.
    equal = {"tree_method": "hist", "grow_policy": "lossguide", "max_depth": 0, "max_bin": 255}
    equal |= {"learning_rate": 0.1, "reg_lambda": 0, "min_child_weight": 1e-3}
    equal |= {"max_leaves": settings.pop("num_leaves"), "enable_categorical": True}
    return getattr(xgboost, f"XGB{kind}")(**equal | settings)


def directed_by_python() -> AbstractContextManager[Any]:
    """Within this, our fits call each step of a tree from Python, where it can be timed."""
    return patch("tabwise.boost.tree.compiled_builder._MOST_ROWS", 0)


def fit_arguments(part: Part) -> dict[str, Any]:
    """What all the libraries' ``fit`` take besides X and y."""
    if part.qid is None:
        return {}
    return {"group": np.diff(np.flatnonzero(np.r_[True, np.diff(part.qid) != 0, True]))}


def _table_for(model: Any, X: Any) -> Any:
    """bonsai has no categorical splits, so it gets the levels' codes as numbers, off the clock."""
    if not (type(model).__name__.startswith("Bonsai") and hasattr(X, "dtypes")):
        return X
    columns = [c.cat.codes if c.dtype == "category" else c for _, c in X.items()]
    return np.column_stack(columns).astype(np.float32)


def fit(model: Any, part: Part) -> float:
    """Fit, and return the seconds that it took."""
    X, extra = _table_for(model, part.X), fit_arguments(part)
    gc.collect()
    started = time.perf_counter()
    model.fit(X, part.y, **extra)
    return time.perf_counter() - started


def loss_on(model: Any, part: Part, task: str) -> float:
    """RMSE, log loss, or NDCG@10."""
    if task == "regression":
        return float(root_mean_squared_error(part.y, model.predict(part.X)))
    if task == "ranking":
        from tabwise.validation.metrics import ndcg

        return ndcg(part.y, model.predict(part.X), part.qid, 10)
    probabilities = model.predict_proba(_table_for(model, part.X)).astype(np.float64)
    probabilities /= probabilities.sum(axis=1, keepdims=True)
    return float(log_loss(part.y, probabilities, labels=np.arange(probabilities.shape[1])))


def race(models: Mapping[str, Any], problem: Problem, repeats: int) -> dict[str, dict[str, Any]]:
    """Fit the models in turn, ``repeats`` times over. Give each one's median time and test loss."""
    from tabwise.boost.warmup import warm_up

    warm_up()
    seconds: dict[str, list[float]] = {name: [] for name in models}
    for _ in range(repeats):
        for name, model in models.items():
            seconds[name].append(fit(model, problem.train))
    return {
        name: {
            "seconds": statistics.median(seconds[name]),
            "loss": loss_on(model, problem.test, problem.task),
            "phases": getattr(model, "_seconds", {}),
        }
        for name, model in models.items()
    }


def peak_megabytes(library: str, table: str, settings: Mapping[str, Any]) -> float:
    """How far a fit raises the memory of a fresh process that has its imports and its table."""
    command = [sys.executable, "-m", "benchmarks.memory", library, table, json.dumps(settings)]
    return float(subprocess.run(command, check=True, capture_output=True, text=True).stdout)


def print_table(header: Sequence[str], rows: Iterable[Sequence[Any]]) -> None:
    """In Markdown, ready for the manual."""
    for row in (header, ["---"] * len(header), *rows):
        print("|", " | ".join(map(str, row)), "|")
    print(flush=True)


def run_reports(
    name: str, description: str | None, reports: Sequence[Callable[[Results, int], None]]
) -> None:
    """The command line of a benchmark whose parts are functions named ``report_PART``."""
    by_name = {report.__name__.removeprefix("report_"): report for report in reports}
    parser = argparse.ArgumentParser(description=description)
    parser.add_argument("parts", nargs="*", default=list(by_name))
    parser.add_argument("--repeats", type=int, default=3)
    parser.add_argument("--fresh", action="store_true", help="forget earlier results")
    arguments = parser.parse_args()
    if unknown := [part for part in arguments.parts if part not in by_name]:
        parser.error(f"there is no part {unknown[0]!r}; choose from {', '.join(by_name)}")
    results = Results(name, arguments.fresh)
    for part in arguments.parts:
        by_name[part](results, arguments.repeats)
