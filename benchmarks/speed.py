"""The booster's speed on dense tables, beside LightGBM and XGBoost.

python -m benchmarks.speed [fit] [scaling] [memory] [startup] [adult] [--repeats N] [--fresh]
"""

import os
import statistics
import subprocess
import sys
import tempfile
import time
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path
from typing import Any

import pandas as pd

from benchmarks import tables
from benchmarks.harness import Results, entrant, fit, peak_megabytes, print_table, race, run_reports
from tabwise.boost.warmup import warm_up

LARGE = [("1Mx28", 31), ("1Mx28", 255), ("200kx200", 63)]
CASES = [*LARGE, ("20kx28", 31), ("covertype_subset", 31), ("flights", 31)]
LIBRARIES = ("tabwise", "lightgbm", "xgboost", "lightgbm_quantized")
PHASES = ("binning", "gradients", "rounding", "growing", "leaves")
STARTUP = """
from sklearn.datasets import load_breast_cancer
from {} import {} as Model
X, y = load_breast_cancer(return_X_y=True)
Model().fit(X, y).predict(X)
"""


def _race(table: str, leaves: int, repeats: int) -> dict[str, Any]:
    problem = tables.load(table)
    models = {name: entrant(name, problem.task, num_leaves=leaves) for name in LIBRARIES}
    return race(models, problem, repeats if (table, leaves) in LARGE else 2 * repeats + 1)


def report_fit(results: Results, repeats: int) -> None:
    rows, phases, leads = [], [], []
    for table, leaves in CASES:
        found = results.get(f"fit {table} {leaves}", _race, table, leaves, repeats)
        ours = found["tabwise"]
        ratios = [found[name]["seconds"] / ours["seconds"] for name in LIBRARIES[1:]]
        leads.append(min(ratios[:2]))
        losses = [f"{found[name]['loss']:.4f}" for name in LIBRARIES]
        rows.append(
            [table, leaves, f"{ours['seconds']:.2f}", *(f"{r:.2f}" for r in ratios), *losses]
        )
        shares = [ours["phases"][phase] / sum(ours["phases"].values()) for phase in PHASES]
        phases.append([table, leaves, *(f"{share:.0%}" for share in [*shares, 1 - sum(shares)])])
    times = [f"{name} / ours" for name in LIBRARIES[1:]]
    print_table(["Table", "Leaves", "Our seconds", *times, *(f"{n} loss" for n in LIBRARIES)], rows)
    print(f"Over the faster of LightGBM and XGBoost: {statistics.geometric_mean(leads):.2f}x\n")
    print_table(["Table", "Leaves", *PHASES, "other"], phases)


def _thread_gains(table: str, leaves: int, repeats: int) -> list[float]:
    """What a second core gains in one fit, and in two fits at once, which share nothing.

    Shared cores slow one another down, so the second is about the most that the machine allows.
    """
    train, rounds = tables.load(table).train, []
    one, other, two = (entrant("tabwise", "binary", num_leaves=leaves, n_jobs=n) for n in (1, 1, 2))
    warm_up()
    for _ in range(repeats):
        alone, together = fit(one, train), fit(two, train)
        with ThreadPoolExecutor(2) as pool:
            apart = statistics.mean(pool.map(fit, (one, other), (train, train)))
        rounds.append((alone / together, 2 * alone / apart))
    return [statistics.median(gains) for gains in zip(*rounds, strict=True)]


def _row_cost(small: str, large: str, repeats: int) -> float:
    parts = [tables.load(table).train for table in (small, large)]
    model = entrant("tabwise", "binary")
    fit(model, parts[0])
    pairs = [[fit(model, part) for part in parts] for _ in range(repeats)]
    return statistics.median(slow / quick for quick, slow in pairs)


def report_scaling(results: Results, repeats: int) -> None:
    gains = [results.get(f"cores {t} {n}", _thread_gains, t, n, repeats) for t, n in LARGE]
    rows = [[*case, *(f"{g:.2f}" for g in own)] for case, own in zip(LARGE, gains, strict=True)]
    print_table(["Table", "Leaves", "Gain of two threads", "Of two separate fits"], rows)
    cost = results.get("rows", _row_cost, "100kx28", "1Mx28", repeats)
    print(f"1M rows take {cost:.1f} times as long as 100k.\n")


def report_memory(results: Results, repeats: int) -> None:
    rows = []
    for table, leaves in LARGE:
        settings = {"num_leaves": leaves}
        peaks = [
            results.get(f"memory {table} {leaves} {name}", peak_megabytes, name, table, settings)
            for name in LIBRARIES[:2]
        ]
        rows.append([table, leaves, *(f"{peak:.0f}" for peak in peaks)])
    print_table(["Table", "Leaves", "Our MB", "LightGBM's MB"], rows)


def _process_seconds(module: str, model: str, cache: str) -> float:
    command = [sys.executable, "-c", STARTUP.format(module, model)]
    started = time.perf_counter()
    subprocess.run(
        command, check=True, capture_output=True, env=os.environ | {"NUMBA_CACHE_DIR": cache}
    )
    return time.perf_counter() - started


def _startup() -> list[float]:
    """Seconds of our first run, our second, and LightGBM's."""
    with tempfile.TemporaryDirectory() as cache:
        models = [("tabwise", "BoostClassifier")] * 2 + [("lightgbm", "LGBMClassifier")]
        return [_process_seconds(*model, cache) for model in models]


def report_startup(results: Results, repeats: int) -> None:
    runs = [results.get(f"startup {repeat}", _startup) for repeat in range(repeats)]
    first, later, peer = map(statistics.median, zip(*runs, strict=True))
    rows = [
        ["First", f"{first:.1f}", f"{first / peer:.2f}"],
        ["Later", f"{later:.2f}", f"{later / peer:.2f}"],
    ]
    print_table(["Run", "Our seconds", "Ours / LightGBM's"], rows)


def _adult_accuracy() -> float:
    frame = pd.read_parquet(tables.DATA / "adult.parquet")
    frame["income"] = frame["income"].map({0: "<=50K", 1: ">50K"})
    is_test = frame.pop("split") == "test"
    with tempfile.TemporaryDirectory() as folder:
        frame[~is_test].to_csv(Path(folder, "train.csv"), index=False, na_rep="?")
        frame[is_test].drop(columns="income").to_csv(
            Path(folder, "test.csv"), index=False, na_rep="?"
        )
        for command in (
            "fit train.csv --target income -o m.tw",
            "predict m.tw test.csv -o out.csv",
        ):
            tabwise = [sys.executable, "-m", "tabwise", *command.split()]
            subprocess.run(tabwise, check=True, capture_output=True, cwd=folder)
        predicted = pd.read_csv(Path(folder, "out.csv"))["prediction"].to_numpy()
    return float((predicted == frame["income"][is_test].to_numpy()).mean())


def report_adult(results: Results, repeats: int) -> None:
    print(f"Adult from the command line: accuracy {results.get('adult', _adult_accuracy):.4f}\n")


if __name__ == "__main__":
    reports = [report_fit, report_scaling, report_memory, report_startup, report_adult]
    run_reports("speed", __doc__, reports)
