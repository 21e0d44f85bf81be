"""The automatic preset on 47 real tables, beside the peers' defaults.

    python -m benchmarks.accuracy [loss] [time] [time_larger] [overhead] [serving] [paper]
                                  [ablation] [--fresh]

`loss` compares test losses with the peers' recorded ones. `time` fits the suite's random tables
with tabwise and CatBoost in turn, and `time_larger` the other eleven. `overhead` gives the share of
a one-thread fit of the random tables that is spent outside our kernels. `serving` compares
prediction time and file size with the default models of another version, whose ``src`` folder
TABWISE_BASELINE names. `ablation` draws other test rows. Finished fits are kept in benchmarks/runs.
"""

import json
import os
import pickle
import subprocess
import sys
import tempfile
import time
import timeit
from collections.abc import Mapping
from pathlib import Path
from statistics import geometric_mean, median
from typing import Any
from unittest.mock import patch

import tabwise
from benchmarks import suite
from benchmarks.harness import THREADS, Results, fit, loss_on, print_table, run_reports
from benchmarks.tables import DATA, Part, Problem, real, real_part
from tabwise.boost.warmup import warm_up
from tabwise.jit import Kernel

LARGER = json.loads((DATA / "peer-scores.json").read_text())
SWITCHES = [
    {"additive_start": False},
    {"ensemble": False},
    {"column_pairs": 0},
    {"validation": 0.2},
    {"refit": False},
]
ABLATION_SEED, ABLATION_ROWS = 3, 6_000
_FIT_BASELINE = """import pickle, sys, tabwise
name, X, y = pickle.load(sys.stdin.buffer)
getattr(tabwise, name)().fit(X, y).save(sys.argv[1])"""


def booster(task: str, **settings: Any) -> Any:
    kind = tabwise.BoostRegressor if task == "regression" else tabwise.BoostClassifier
    return kind(**{"n_jobs": THREADS, "verbose": 0} | settings)


def measure(problem: Problem, settings: dict[str, Any]) -> dict[str, float]:
    model = booster(problem.task, **settings)
    seconds = fit(model, problem.train)
    return {"seconds": seconds, "loss": loss_on(model, problem.test, problem.task)}


def larger_loss(results: Results, name: str) -> float:
    return float(results.get(name, lambda: measure(real(name), {}))["loss"])


def report_loss(results: Results, repeats: int) -> None:
    groups: dict[str, dict[str, float]] = {}
    for kind in ("random", "time", "text"):
        ratios = groups[kind] = {}
        for name, (problem, settings) in suite.tables(kind).items():
            peers = suite.peer_losses(name)
            theirs = peers["catboost"] if kind == "random" else min(peers.values())
            ratios[name] = results.get(name, measure, problem, settings)["loss"] / theirs
    groups["larger"] = {
        name: larger_loss(results, name) / peers["catboost"]["loss"]
        for name, peers in LARGER.items()
    }
    rows = [[kind, name, f"{r:.3f}"] for kind, own in groups.items() for name, r in own.items()]
    print_table(["Kind", "Table", "Our loss over CatBoost's, or the best peer's"], rows)
    groups["random and larger"] = groups["random"] | groups["larger"]
    groups["all"] = groups["random and larger"] | groups["time"] | groups["text"]
    rows = [[kind, *summary(own)] for kind, own in groups.items()]
    print_table(["Tables", "Geometric mean", "Median", "Below 1", "Highest"], rows)


def summary(ratios: Mapping[str, float]) -> list[str]:
    values, highest = list(ratios.values()), max(ratios, key=ratios.__getitem__)
    centres = [f"{centre(values):.3f}" for centre in (geometric_mean, median)]
    n_below = sum(value < 1 for value in values)
    return [*centres, f"{n_below} of {len(values)}", f"{ratios[highest]:.3f}, `{highest}`"]


def side_by_side(problem: Problem) -> list[float]:
    import catboost

    X, levels = suite.for_catboost(problem.train.X)
    kind = "Regressor" if problem.task == "regression" else "Classifier"
    peer = getattr(catboost, f"CatBoost{kind}")(
        cat_features=levels, thread_count=THREADS, verbose=0, allow_writing_files=False
    )
    return [fit(booster(problem.task), problem.train), fit(peer, Part(X, problem.train.y))]


def report_time(results: Results, repeats: int) -> None:
    tables = suite.tables("random").items()
    print_times({name: results.get(f"{name} timed", side_by_side, t) for name, (t, _) in tables})


def report_time_larger(results: Results, repeats: int) -> None:
    def timed(name: str) -> list[float]:
        return side_by_side(real(name))

    print_times({name: results.get(f"{name} timed", timed, name) for name in LARGER})


def print_times(times: Mapping[str, list[float]]) -> None:
    rows = [[name, f"{a:.2f}", f"{b:.2f}", f"{b / a:.1f}"] for name, (a, b) in times.items()]
    mean = geometric_mean(b / a for a, b in times.values())
    header = ["Table", "tabwise, s", "CatBoost, s", "Ratio"]
    print_table(header, [*rows, ["Geometric mean", "", "", f"{mean:.2f}"]])


def share_outside_kernels(problem: Problem) -> float:
    """That is Python, NumPy and BLAS."""
    call, seconds = Kernel.__call__, []

    def timed(*arguments: Any) -> None:
        started = time.perf_counter()
        call(*arguments)
        seconds.append(time.perf_counter() - started)

    with patch.object(Kernel, "__call__", timed):
        total = fit(booster(problem.task, n_jobs=1), problem.train)
    return 1 - sum(seconds) / total


def report_overhead(results: Results, repeats: int) -> None:
    shares = {
        name: results.get(f"{name} overhead", share_outside_kernels, problem)
        for name, (problem, _) in suite.tables("random").items()
    }
    rows = [*shares.items(), ("Median", median(shares.values()))]
    print_table(["Table", "Outside kernels"], [(name, f"{share:.0%}") for name, share in rows])


def over_baseline(problem: Problem, source: str, repeats: int) -> list[float]:
    """Our time for the test rows and for one row, and our file's size, over the other version's."""
    ours, X = booster(problem.task).fit(problem.train.X, problem.train.y), problem.test.X
    with tempfile.TemporaryDirectory() as folder:
        paths = Path(folder, "ours.tw"), Path(folder, "baseline.tw")
        ours.save(paths[0])
        subprocess.run(
            [sys.executable, "-c", _FIT_BASELINE, paths[1]],
            input=pickle.dumps((type(ours).__name__, problem.train.X, problem.train.y)),
            env=os.environ | {"PYTHONPATH": source},
            check=True,
        )
        models, sizes = [tabwise.load(p) for p in paths], [p.stat().st_size for p in paths]
    ratios = []
    for rows in (X, X.iloc[0].to_dict()):
        timers = [timeit.Timer(lambda model=m, rows=rows: model.predict(rows)) for m in models]
        turns = [[timer.timeit(3) for timer in timers] for _ in range(3 * repeats)]
        ratios.append(min(own for own, _ in turns) / min(other for _, other in turns))
    return [*ratios, sizes[0] / sizes[1]]


def report_serving(results: Results, repeats: int) -> None:
    if not (source := os.environ.get("TABWISE_BASELINE")):
        print("serving is left out: TABWISE_BASELINE is not set.\n")
        return
    found = {
        name: results.get(f"{name} served", over_baseline, problem, source, repeats)
        for name, (problem, _) in suite.tables("random").items()
    }
    rows = [
        [what, *summary({name: ratios[k] for name, ratios in found.items()})]
        for k, what in enumerate(["Time for the test rows", "Time for one row", "File size"])
    ]
    print_table(["Over the baseline", "Geometric mean", "Median", "Below 1", "Highest"], rows)


def report_paper(results: Results, repeats: int) -> None:
    def adult() -> float:
        rows, test = real_part("adult", "train", "val"), real_part("adult", "test")
        return float(booster("binary").fit(rows.X, rows.y).score(test.X, test.y))

    rows = [["California RMSE", larger_loss(results, "california")]]
    rows.append(["Adult accuracy", results.get("accuracy", adult)])
    print_table(["", "tabwise"], [[what, f"{value:.4f}"] for what, value in rows])


def report_ablation(results: Results, repeats: int) -> None:
    def loss(name: str, switch: dict[str, Any]) -> float:
        return float(results.get(f"{name} {switch}", measure, tables[name], switch)["loss"])

    drawn = suite.tables("random", ABLATION_SEED).items()
    tables = {name: own for name, (own, _) in drawn if len(own.train.y) < ABLATION_ROWS}
    rows = []
    for switch in SWITCHES:
        ratios = {name: loss(name, switch) / loss(name, {}) for name in tables}
        rows.append(
            [", ".join(f"`{k}={value!r}`" for k, value in switch.items()), *summary(ratios)]
        )
    print_table(["Loss over the default's", "Geometric mean", "Median", "Below 1", "Highest"], rows)


if __name__ == "__main__":
    warm_up()
    timed = [report_time, report_time_larger, report_overhead, report_serving]
    run_reports("accuracy", __doc__, [report_loss, *timed, report_paper, report_ablation])
