"""The automatic blend against the default booster and FLAML, on the tables under 30,000 rows.

    python -m benchmarks.blends.auto [TABLE ...] [--seconds 300]

Each is fitted on a table's training and validation rows and scored on its test rows. The blend and
FLAML run at the same time, each in a fresh process on a core of its own.
"""

import argparse
import json
import math
import os
import re
import statistics
import subprocess
import sys
import time
from typing import Any

import tabwise as tw
from benchmarks import tables
from benchmarks.harness import Results, loss_on, print_table

TABLES = ("ames", "polish_bankruptcy", "higgs_subset", "california", "letter")
ENTRANTS = ("auto", "flaml")
_MOST_BUDGETS = 2.5  # An entrant that is still running by then is stopped, and has no loss.
_ONE_THREAD = dict.fromkeys(("OMP_NUM_THREADS", "OPENBLAS_NUM_THREADS", "POLARS_MAX_THREADS"), "1")


def measure(entrant: str, table: str, seconds: float) -> dict[str, Any]:
    problem = tables.real(table)
    is_regression = problem.task == "regression"
    kind = "Regressor" if is_regression else "Classifier"
    if entrant == "flaml":
        from flaml import AutoML

        task, metric = ("regression", "rmse") if is_regression else ("classification", "log_loss")
        model = AutoML(task=task, metric=metric, time_budget=seconds, n_jobs=1, seed=0, verbose=0)
    elif entrant == "auto":
        model = getattr(tw, f"Auto{kind}")(seconds, n_jobs=1)
    else:
        model = getattr(tw, f"Boost{kind}")(n_jobs=1)
    started = time.perf_counter()
    model.fit(problem.train.X, problem.train.y)
    result: dict[str, Any] = {"seconds": time.perf_counter() - started}
    if entrant == "auto":
        result["leaderboard"] = model.leaderboard_.to_dicts()
    return result | {"loss": loss_on(model, problem.test, problem.task)}


def side_by_side(table: str, seconds: float) -> dict[str, Any]:
    from tabwise.boost.warmup import warm_up

    warm_up()
    command = [sys.executable, "-m", __spec__.name, table, "--seconds", str(seconds), "--entrant"]
    processes = {
        name: subprocess.Popen(
            [*command, name], stdout=subprocess.PIPE, env=os.environ | _ONE_THREAD
        )
        for name in ENTRANTS
    }
    if hasattr(os, "sched_setaffinity"):
        for process, core in zip(processes.values(), os.sched_getaffinity(0), strict=False):
            os.sched_setaffinity(process.pid, [core])
    deadline = time.monotonic() + _MOST_BUDGETS * seconds
    return {name: _result(process, deadline) for name, process in processes.items()}


def _result(process: subprocess.Popen[bytes], deadline: float) -> dict[str, Any]:
    try:
        output = process.communicate(timeout=max(deadline - time.monotonic(), 1))[0]
    except subprocess.TimeoutExpired:
        process.kill()
        return {"seconds": math.inf, "loss": math.nan}
    # FLAML's learners write to the same stream.
    if not (found := re.search(rb'\{"seconds".*\}', output)):
        raise RuntimeError(f"An entrant gave no result: {output!r}")
    return json.loads(found[0])


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("tables", nargs="*", default=TABLES)
    parser.add_argument("--seconds", type=float, default=300)
    parser.add_argument("--entrant", choices=ENTRANTS, help="run one alone, and print JSON")
    parser.add_argument("--booster", action="store_true", help="fit only the default booster")
    parser.add_argument("--fresh", action="store_true", help="forget earlier results")
    arguments = parser.parse_args()
    seconds = arguments.seconds
    if arguments.entrant:
        print(json.dumps(measure(arguments.entrant, arguments.tables[0], seconds)))
        return
    results, rows, ratios = Results("auto", arguments.fresh), [], []
    for table in arguments.tables:
        booster = results.get(f"{table} booster", measure, "booster", table, seconds)["loss"]
        if arguments.booster:
            continue
        timed = results.get(f"{table} {seconds:g}", side_by_side, table, seconds)
        auto, flaml = (timed[name] for name in ENTRANTS)
        ratios.append([auto["loss"] / booster, flaml["loss"] / booster])
        networks = ("mlp", "resnet", "tabm", "ft_transformer")
        board = auto["leaderboard"]
        share = sum(r["weight"] for r in board if r["model"].startswith(networks))
        losses = (f"{loss:.4f}" for loss in (booster, auto["loss"], flaml["loss"]))
        rows.append(
            [
                table,
                *losses,
                *(f"{ratio:.3f}" for ratio in ratios[-1]),
                f"{auto['seconds']:.0f}",
                f"{flaml['seconds']:.0f}",
                f"{share / board[0]['weight']:.0%}",
            ]
        )
    if rows:
        means = [f"{statistics.geometric_mean(each):.3f}" for each in zip(*ratios, strict=True)]
        header = ["Table", "Booster", "Auto", "FLAML", "Auto / booster", "FLAML / booster"]
        header += ["Auto, s", "FLAML, s", "Networks' weight"]
        print_table(header, [*rows, ["Geometric mean", "", "", "", *means, "", "", ""]])


if __name__ == "__main__":
    main()
