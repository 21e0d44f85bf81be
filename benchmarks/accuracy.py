"""The automatic preset on eleven real tables, beside the peers' defaults.

    python -m benchmarks.accuracy [time] [test] [paper] [ablation] [--fresh]

`time` fits each table once with tabwise and then with CatBoost, and `test` reuses those fits.
`ablation` never reads the test rows. Finished fits are kept in benchmarks/runs.
"""

import json
from statistics import geometric_mean
from typing import Any

import numpy as np
from sklearn.model_selection import train_test_split

import tabwise
from benchmarks.harness import THREADS, Results, fit, loss_on, print_table, run_reports
from benchmarks.tables import DATA, Part, Problem, real, real_part
from tabwise.boost.warmup import warm_up

PEERS = json.loads((DATA / "peer-scores.json").read_text())
# The ablation leaves out the two largest tables, and cuts the others down to this many rows.
ABLATION_TABLES = [name for name in PEERS if name not in ("flights", "covertype_subset")]
ABLATION_ROWS = 8_000
SWITCHES = [
    {"column_pairs": 0},
    {"category_statistics": False},
    {"vector_leaves": False},
    {"feature_noise": 0.0, "threshold_noise": 0.0},
    {"sampling": "none"},
    {"pilot_runs": False, "column_pairs": 24},
    {"validation_repeats": 1},
    {"validation_stride": 1},
    {"refit": False},
]


def booster(task: str, **settings: Any) -> Any:
    kind = tabwise.BoostRegressor if task == "regression" else tabwise.BoostClassifier
    return kind(**{"n_jobs": THREADS, "verbose": 0} | settings)


def measure(problem: Problem, settings: dict[str, Any]) -> dict[str, Any]:
    model = booster(problem.task, **settings)
    seconds = fit(model, problem.train)
    loss = loss_on(model, problem.test, problem.task)
    return {"seconds": seconds, "loss": loss, "chosen": model.params_}


def side_by_side(name: str) -> dict[str, float]:
    import catboost

    problem = real(name)
    X = problem.train.X
    levels = list(X.select_dtypes("category"))
    as_text = X.astype(dict.fromkeys(levels, object)).fillna(dict.fromkeys(levels, "missing"))
    kind = "Regressor" if problem.task == "regression" else "Classifier"
    peer = getattr(catboost, f"CatBoost{kind}")(
        cat_features=levels, thread_count=THREADS, verbose=0, allow_writing_files=False
    )
    return measure(problem, {}) | {"catboost": fit(peer, Part(as_text, problem.train.y))}


def report_test(results: Results, repeats: int) -> None:
    peers, rows = list(PEERS[next(iter(PEERS))]), []
    for name, scores in PEERS.items():
        ours = results.get(name, lambda name: measure(real(name), {}), name)["loss"]
        losses = [ours, *(scores[peer]["loss"] for peer in peers)]
        rows.append([name, ours, *(loss / scores["catboost"]["loss"] for loss in losses)])
    means = [f"{geometric_mean(column):.3f}" for column in list(zip(*rows, strict=True))[2:]]
    rows = [[name, f"{ours:.5g}", *(f"{r:.3f}" for r in ratios)] for name, ours, *ratios in rows]
    print_table(["Table", "Our loss", "tabwise", *peers], [*rows, ["Geometric mean", "", *means]])


def report_time(results: Results, repeats: int) -> None:
    times = {}
    for name in PEERS:
        both = results.get(f"{name} timed", side_by_side, name)
        results.get(name, lambda fitted: fitted, both)
        times[name] = both["seconds"], both["catboost"]
    rows = [[name, f"{a:.1f}", f"{b:.1f}", f"{b / a:.1f}"] for name, (a, b) in times.items()]
    mean = geometric_mean(b / a for a, b in times.values())
    header = ["Table", "tabwise, s", "CatBoost, s", "Ratio"]
    print_table(header, [*rows, ["Geometric mean", "", "", f"{mean:.1f}"]])


def report_paper(results: Results, repeats: int) -> None:
    def adult() -> float:
        rows, test = real_part("adult", "train", "val"), real_part("adult", "test")
        return float(booster("binary").fit(rows.X, rows.y).score(test.X, test.y))

    california = results.get("california", measure, real("california"), {})["loss"]
    rows = [["California RMSE", california], ["Adult accuracy", results.get("accuracy", adult)]]
    print_table(["", "tabwise"], [[what, f"{value:.4f}"] for what, value in rows])


def resplit(name: str, seed: int = 0, most_rows: int = ABLATION_ROWS) -> Problem:
    """A table's training and validation rows, divided anew."""
    problem = real(name)
    X, y = problem.train.X, problem.train.y
    strata = None if problem.task == "regression" else y
    size = min(most_rows, int(0.7 * len(y)))
    parts = train_test_split(np.arange(len(y)), train_size=size, stratify=strata, random_state=seed)
    return Problem(problem.task, *(Part(X.iloc[rows], y[rows]) for rows in parts))


def report_ablation(results: Results, repeats: int) -> None:
    def ratio(name: str, switch: dict[str, Any]) -> float:
        problem = resplit(name)
        whole = results.get(f"{name} whole", measure, problem, {"n_jobs": 1})
        if all(whole["chosen"][key] == value for key, value in switch.items()):
            return 1.0  # The preset does without it here.
        without = results.get(f"{name} {switch}", measure, problem, {"n_jobs": 1} | switch)
        return float(without["loss"] / whole["loss"])

    rows = []
    for switch in SWITCHES:
        ratios = [ratio(name, switch) for name in ABLATION_TABLES]
        cells = [f"{100 * (each - 1):+.1f}" for each in (geometric_mean(ratios), *ratios)]
        rows.append([", ".join(f"`{key}={value!r}`" for key, value in switch.items()), *cells])
    print_table(["Change of loss, %, with", "All", *ABLATION_TABLES], rows)


if __name__ == "__main__":
    warm_up()
    run_reports("accuracy", __doc__, [report_time, report_test, report_paper, report_ablation])
