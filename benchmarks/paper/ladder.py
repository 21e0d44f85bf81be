"""The paper's ladder from exact splits to EFB with GOSS, and our speed and memory on sparse tables.

The paper's own baseline runs too: LightGBM by column and without bundling, as it was in 2017.
"""

import statistics
from typing import Any

import numpy as np

from benchmarks.harness import Results, peak_megabytes, print_table
from benchmarks.paper import plots
from benchmarks.paper.curves import ROUNDS, milliseconds_a_round, trace

ENTRANTS: dict[str, tuple[str, dict[str, Any]]] = {
    "Exact": (
        "tabwise",
        {"max_bin": "exact", "grow_policy": "depthwise", "bundle_features": False},
    ),
    "Baseline": ("tabwise", {"bundle_features": False}),
    "EFB": ("tabwise", {}),
    "EFB + GOSS": ("tabwise", {"top_rate": 0.1, "other_rate": 0.1}),
    "LightGBM": ("lightgbm", {}),
    "LightGBM, no EFB": ("lightgbm", {"enable_bundle": False, "force_col_wise": True}),
    "XGBoost": ("xgboost", {}),
}
# These fits would take many minutes each.
_LEFT_OUT = {(table, "LightGBM, no EFB") for table in ROUNDS if table.startswith("like_")}
_LEFT_OUT |= {("like_kdd", "LightGBM"), ("like_kdd", "XGBoost")}
_RIVALS = ("EFB", "LightGBM")
SPARSE = [t for t in ROUNDS if t != "covertype_subset" and (t, "LightGBM") not in _LEFT_OUT]
_ROUNDS_SECONDS = 7  # After this long in their rounds, the slow entrants are stopped.
_ENOUGH_SECONDS = 4  # An entrant that has run this long in all is not repeated, but for the rivals.
_RIVALS_SECONDS = 12


def _race(results: Results, table: str, repeats: int) -> dict[str, dict[str, Any]]:
    """Fit the entrants in turn. Give each one's median seconds, with the curve of its first fit."""
    fits: dict[str, list[Any]] = {name: [] for name in ENTRANTS if (table, name) not in _LEFT_OUT}
    for repeat in range(repeats):
        for name, done in fits.items():
            is_rival = name in _RIVALS
            if sum(fit["seconds"] for fit in done) < (
                _RIVALS_SECONDS if is_rival else _ENOUGH_SECONDS
            ):
                key, limit = (
                    f"ladder {table} {name} {repeat}",
                    np.inf if is_rival else _ROUNDS_SECONDS,
                )
                done.append(results.get(key, trace, table, *ENTRANTS[name], repeat == 0, limit))
    return {
        name: done[0]
        | {
            "seconds": statistics.median(fit["seconds"] for fit in done),
            "round": statistics.median(map(milliseconds_a_round, done)),
            "is_whole": all(len(fit["ends"]) == ROUNDS[table] for fit in done),
        }
        for name, done in fits.items()
    }


def _final_score(fit: dict[str, Any]) -> float:
    return fit["scores"][-1][1]


def report_ladder(results: Results, repeats: int) -> None:
    races = {table: _race(results, table, repeats) for table in ROUNDS}
    for title, show in (
        ("Milliseconds a round", lambda fit: f"{fit['round']:,.1f}"),
        ("Seconds a fit", lambda fit: f"{fit['seconds']:.2f}" if fit["is_whole"] else "stopped"),
        ("Test score", lambda fit: f"{_final_score(fit):.4f}" if fit["is_whole"] else "stopped"),
    ):
        rows = [
            [f"`{table}`", *(show(race[name]) if name in race else "" for name in ENTRANTS)]
            for table, race in races.items()
        ]
        print_table([title, *ENTRANTS], rows)
    plots.time_and_accuracy(races, list(ENTRANTS))


def report_sparse(results: Results, repeats: int) -> None:
    rows, leads = [], []
    for table in SPARSE:
        race = _race(results, table, repeats)
        ours, theirs = (race[name] for name in _RIVALS)
        leads.append([theirs[measure] / ours[measure] for measure in ("seconds", "round")])
        change = _final_score(ours) / _final_score(theirs) - 1
        peaks = [results.get(f"memory {table} {name}", _peak, table, name) for name in _RIVALS]
        ratios = (f"{lead:.2f}" for lead in leads[-1])
        rows.append([f"`{table}`", *ratios, f"{change:+.2%}", *(f"{p:.0f}" for p in peaks)])
    means = (f"{statistics.geometric_mean(each):.2f}" for each in zip(*leads, strict=True))
    header = ["Table", "Its time / ours", "Rounds only", "Our score / its", "Our MB", "Its MB"]
    print_table(header, [*rows, ["Geometric mean", *means, "", "", ""]])


def _peak(table: str, name: str) -> float:
    library, settings = ENTRANTS[name]
    return peak_megabytes(library, table, settings | {"n_estimators": ROUNDS[table]})
