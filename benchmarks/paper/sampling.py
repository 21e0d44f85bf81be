"""GOSS against uniform sampling (the paper's SGB) and MVS: accuracy at equal shares, and speed."""

from typing import Any

import numpy as np

from benchmarks.harness import Results, entrant, print_table, race
from benchmarks.paper import plots
from benchmarks.paper.curves import problem_of
from benchmarks.paper.seeds import mean_and_spread, seeded_scores

# The paper's seven pairs (a, b).
RATES = [(0.05, 0.05), (0.05, 0.1), (0.1, 0.1), (0.15, 0.1), (0.2, 0.1), (0.25, 0.1), (0.15, 0.25)]
N_SEEDS = {"reviews_rank": 5, "covertype_subset": 3}
METHODS = ("SGB", "GOSS", "MVS")
_SPEED_TABLE = "500kx60"


def _settings(method: str, top: float, other: float) -> dict[str, Any]:
    if method == "GOSS":
        return {"top_rate": top, "other_rate": other}
    return {"sampling": "uniform" if method == "SGB" else "mvs", "subsample": round(top + other, 2)}


def report_sampling(results: Results, repeats: int) -> None:
    found = {}
    for table, n_seeds in N_SEEDS.items():
        scores = {
            method: [
                seeded_scores(results, table, "tabwise", _settings(method, *rates), n_seeds)
                for rates in RATES
            ]
            for method in METHODS
        }
        unsampled = float(np.mean(seeded_scores(results, table, "tabwise", {}, n_seeds)))
        rows = [
            [f"{a + b:.2f} ({a}, {b})", *(mean_and_spread(scores[method][i]) for method in METHODS)]
            for i, (a, b) in enumerate(RATES)
        ]
        print(f"{table}, {n_seeds} seeds; all rows give {unsampled:.4f}\n")
        print_table(["Share (a, b)", *METHODS], rows)
        found[table] = scores, unsampled
    plots.share_and_accuracy([a + b for a, b in RATES], found)


def _race_methods(repeats: int) -> dict[str, Any]:
    settings = {"All rows": {}} | {method: _settings(method, 0.1, 0.1) for method in METHODS}
    models = {name: entrant("tabwise", "binary", **each) for name, each in settings.items()}
    return race(models, problem_of(_SPEED_TABLE), repeats)


def report_goss(results: Results, repeats: int) -> None:
    found = results.get("goss", _race_methods, repeats)
    unsampled = found["All rows"]["seconds"]
    rows = [
        [name, f"{fit['seconds']:.2f}", f"{unsampled / fit['seconds']:.2f}", f"{fit['loss']:.4f}"]
        for name, fit in found.items()
    ]
    print_table([_SPEED_TABLE, "Seconds", "Speed-up", "Test log loss"], rows)
