"""The booster's speed on dense tables, beside LightGBM, XGBoost and bonsai.

python -m benchmarks.speed [fit] [sparse] [growth] [memory] [startup] [adult]
                           [--repeats N] [--fresh]

XGBoost 3.4 needs Python 3.12 or later.
"""

import os
import statistics
import subprocess
import sys
import tempfile
import time
from pathlib import Path
from typing import Any

import numpy as np
import pandas as pd

from benchmarks import floor, tables
from benchmarks.harness import (
    THREADS,
    Results,
    directed_by_python,
    entrant,
    fit,
    peak_megabytes,
    print_table,
    race,
    run_reports,
)

LARGE = [("800kx24", 127), ("120kx240", 63)]
CASES = [*LARGE, ("25kx30", 31), ("covertype_subset", 63), ("flights", 63), ("jannis_subset", 63)]
PEERS = ("lightgbm", "xgboost", "bonsai")
PHASES = ("binning", "gradients", "rounding", "growing", "leaves")
STARTUP = """
from sklearn.datasets import load_breast_cancer
from {} import {} as Model
X, y = load_breast_cancer(return_X_y=True)
Model().fit(X, y).predict(X)
"""


def _race(table: str, leaves: int, peers: tuple[str, ...], repeats: int) -> dict[str, Any]:
    problem = tables.load(table)
    models = {name: entrant(name, problem.task, num_leaves=leaves) for name in ("tabwise", *peers)}
    found = race(models, problem, repeats)
    found["tabwise"]["floor"] = floor.growing_seconds(models["tabwise"].forest_) / THREADS
    with directed_by_python():
        fit(models["tabwise"], problem.train)
    found["tabwise"]["phases"] = models["tabwise"]._seconds
    return found


def report_fit(results: Results, repeats: int) -> None:
    rows, phases, leads = [], [], []
    for table, leaves in CASES:
        found = results.get(f"fit {table} {leaves}", _race, table, leaves, PEERS, repeats)
        ours = found["tabwise"]
        ratios = [found[name]["seconds"] / ours["seconds"] for name in PEERS]
        leads.append(min(ratios))
        losses = [f"{found[name]['loss']:.4f}" for name in ("tabwise", *PEERS)]
        rows.append([table, leaves, *(f"{x:.2f}" for x in (ours["seconds"], *ratios)), *losses])
        seconds = [ours["phases"].get(phase, 0) for phase in PHASES]
        seconds += [sum(ours["phases"].values()) - sum(seconds), ours["floor"]]
        phases.append([table, *(f"{each:.2f}" for each in seconds)])
    times, losses = [f"{n} / ours" for n in PEERS], [f"{n} loss" for n in ("our", *PEERS)]
    print_table(["Table", "Leaves", "Our seconds", *times, *losses], rows)
    print(f"Over the fastest peer: {statistics.geometric_mean(leads):.2f}x\n")
    print_table(["Seconds", *PHASES, "other", "floor of growing"], phases)
    print("The phases are from a further fit, which Python directs and so is a little slower.\n")


def report_sparse(results: Results, repeats: int) -> None:
    found = results.get("sparse", _race, "like_allstate", 31, ("lightgbm",), repeats)
    rows = [[name, f"{own['seconds']:.2f}", f"{own['loss']:.4f}"] for name, own in found.items()]
    print_table(["Allstate-like", "Seconds", "Log loss"], rows)


def _tenfold(kind: str, repeats: int) -> float:
    """How many times as long a fit takes with ten times the rows, classes or levels."""
    rng, parts = np.random.default_rng(0), []
    for factor in (1, 10):
        n_rows = 100_000 * factor if kind == "rows" else 50_000
        X = pd.DataFrame(rng.standard_normal((n_rows, 20), np.float32)).add_prefix("x")
        signal = X["x0"] * X["x1"] + X["x2"] + rng.normal(size=n_rows)
        for name in ("a", "b", "c") if kind == "levels" else ():
            X[name] = pd.Categorical(levels := rng.integers(100 * factor, size=n_rows))
            signal += rng.normal(size=100 * factor)[levels]
        y = pd.qcut(signal, 5 * factor if kind == "classes" else 2, labels=False)
        parts.append(tables.Part(X, y.to_numpy()))
    model = entrant("tabwise", "binary", n_estimators=30)
    fit(model, parts[0])
    pairs = [[fit(model, part) for part in parts] for _ in range(repeats)]
    return statistics.median(slow / quick for quick, slow in pairs)


def report_growth(results: Results, repeats: int) -> None:
    kinds = {"rows": "100,000", "classes": "5", "levels": "100"}
    costs = {kind: results.get(f"tenfold {kind}", _tenfold, kind, repeats) for kind in kinds}
    rows = [[kind, start, f"{costs[kind]:.1f}"] for kind, start in kinds.items()]
    print_table(["Ten times the", "From", "Times as long"], rows)


def report_memory(results: Results, repeats: int) -> None:
    rows = []
    for table, leaves in LARGE:
        settings = {"num_leaves": leaves}
        peaks = [
            results.get(f"memory {table} {leaves} {name}", peak_megabytes, name, table, settings)
            for name in ("tabwise", "lightgbm")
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
    reports = [
        report_fit,
        report_sparse,
        report_growth,
        report_memory,
        report_startup,
        report_adult,
    ]
    run_reports("speed", __doc__, reports)
