"""Distil a default FT-Transformer on California Housing into an MLP and a booster.

    python -m benchmarks.blends.distillation [--teacher FILE] [--untimed]

The teacher is one that `benchmarks.neural.accuracy` saved. Each student is compared with the same
estimator fitted on the labels, which stops early on the validation rows, as the teacher did.
"""

import argparse
import statistics
import time
from pathlib import Path
from typing import Any

from sklearn.base import clone

import tabwise as tw
from benchmarks import tables
from benchmarks.harness import RUNS, Results, loss_on, print_table

STUDENTS = ("mlp", "boost")
TRAIN, VALIDATION, TEST = (tables.real_part("california", s) for s in ("train", "val", "test"))
_N_TIMINGS = 5


def student_file(name: str) -> Path:
    return RUNS / f"distilled-{name}.tw"


def teach(teacher: Any, name: str) -> dict[str, float]:
    result = tw.distill(teacher, TRAIN.X, name)
    RUNS.mkdir(exist_ok=True)
    result.student.save(student_file(name))
    alone = clone(result.student).fit(TRAIN.X, TRAIN.y, eval_set=(VALIDATION.X, VALIDATION.y))
    return {
        "distilled": loss_on(result.student, TEST, "regression"),
        "alone": loss_on(alone, TEST, "regression"),
        "r2": result.fidelity["r2"],
    }


def speed_ups(teacher: Any) -> dict[str, float]:
    """On the test rows and one thread, as the median ratio over turns."""
    models = {"teacher": teacher} | {name: tw.load(student_file(name)) for name in STUDENTS}
    seconds: dict[str, list[float]] = {name: [] for name in models}
    for _ in range(_N_TIMINGS):
        for name, model in models.items():
            started = time.perf_counter()
            model.set_params(n_jobs=1).predict(TEST.X)
            seconds[name].append(time.perf_counter() - started)
    return {
        name: statistics.median(t / s for t, s in zip(seconds["teacher"], own, strict=True))
        for name, own in seconds.items()
    }


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--teacher", default=RUNS / "neural" / "california-ft_transformer-1.tw")
    parser.add_argument("--untimed", action="store_true", help="leave out the speed")
    parser.add_argument("--fresh", action="store_true", help="forget earlier results")
    arguments = parser.parse_args()
    teacher, results = tw.load(arguments.teacher), Results("distillation", arguments.fresh)
    scores = {name: results.get(name, teach, teacher, name) for name in STUDENTS}
    speeds = {} if arguments.untimed else results.get("speed", speed_ups, teacher)
    print(f"The teacher's test RMSE is {loss_on(teacher, TEST, 'regression'):.4f}.\n")
    print_table(
        ["Student", "Distilled", "On the labels", "Fidelity, R²", "Speed-up"],
        (
            [
                name,
                *(f"{each[key]:.4f}" for key in ("distilled", "alone", "r2")),
                f"{speeds[name]:.0f}" if speeds else "not measured",
            ]
            for name, each in scores.items()
        ),
    )


if __name__ == "__main__":
    main()
