"""The automatic blend against the default booster and AutoGluon, on the suite's random tables.

    python -m benchmarks.blends.auto [auto] [autogluon] [--fresh]

Each has one thread and 60 seconds on the clock, so run it on an idle core. Finished fits are kept
in benchmarks/runs. AutoGluon holds pandas back, so install `autogluon.tabular` beside the benchmark
tools in an environment of its own.
"""

import tempfile
from typing import Any

import numpy as np

import tabwise as tw
from benchmarks import suite
from benchmarks.accuracy import booster, summary
from benchmarks.harness import Results, fit, loss_on, print_table, run_reports
from benchmarks.tables import Problem

SECONDS = 60


class AutoGluon:
    """Its default preset, told the loss that it is scored by."""

    def __init__(self, task: str) -> None:
        self.task, self.folder = task, tempfile.TemporaryDirectory()

    def fit(self, X: Any, y: np.ndarray) -> None:
        from autogluon.tabular import TabularPredictor

        kind, metric = "regression", "rmse"
        if self.task != "regression":
            kind, metric = "multiclass" if y.max() > 1 else "binary", "log_loss"
        # Unless told, it drops the classes of fewer than ten rows.
        options = {"learner_kwargs": {"label_count_threshold": 1}, "verbosity": 0}
        predictor = TabularPredictor("target", kind, metric, self.folder.name, **options)
        predictor.fit(X.assign(target=y), time_limit=SECONDS, num_cpus=1)
        self.predict = predictor.predict
        self.predict_proba = lambda rows: predictor.predict_proba(rows).to_numpy()


def entrant(name: str, task: str) -> Any:
    if name == "autogluon":
        return AutoGluon(task)
    if name == "auto":
        return (tw.AutoRegressor if task == "regression" else tw.AutoClassifier)(SECONDS, n_jobs=1)
    return booster(task, n_jobs=1)


def measure(name: str, problem: Problem) -> dict[str, Any]:
    model = entrant(name, problem.task)
    result: dict[str, Any] = {"seconds": fit(model, problem.train)}
    if name == "auto":
        result["leaderboard"] = model.leaderboard_.to_dicts()
    return result | {"loss": loss_on(model, problem.test, problem.task)}


def against_booster(results: Results, name: str) -> None:
    ratios, rows = {}, []
    for table, (problem, _) in suite.tables("random").items():
        alone, own = (results.get(f"{table} {e}", measure, e, problem) for e in ("booster", name))
        ratios[table] = own["loss"] / alone["loss"]
        members = [row for row in own.get("leaderboard", [])[1:] if row["weight"]]
        weights = ", ".join(f"{row['model']} {row['weight']:.2f}" for row in members)
        rows.append([table, f"{ratios[table]:.3f}", f"{own['seconds']:.0f}", weights])
    print_table(["Table", "Loss over the booster's", "Seconds", "Weights"], rows)
    print_table(["", "Geometric mean", "Median", "Below 1", "Highest"], [[name, *summary(ratios)]])


def report_auto(results: Results, repeats: int) -> None:
    # PyTorch loads much of itself only at its first step.
    tw.NeuralRegressor("mlp", max_epochs=1).fit(np.eye(2), np.arange(2))
    against_booster(results, "auto")


def report_autogluon(results: Results, repeats: int) -> None:
    against_booster(results, "autogluon")


if __name__ == "__main__":
    from tabwise.boost.warmup import warm_up

    warm_up()
    run_reports("auto", __doc__, [report_auto, report_autogluon])
