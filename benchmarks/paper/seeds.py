"""Test scores over several seeds. Nothing here is timed, so one thread will do."""

import json
import statistics
from typing import Any

from benchmarks.harness import Results, entrant, fit, loss_on
from benchmarks.paper.curves import problem_of


def seeded_scores(
    results: Results, table: str, library: str, settings: dict[str, Any], n_seeds: int
) -> list[float]:
    key = f"score {table} {library} {json.dumps(settings)}"
    return [
        results.get(f"{key} {seed}", _score, table, library, settings | {"random_state": seed})
        for seed in range(n_seeds)
    ]


def _score(table: str, library: str, settings: dict[str, Any]) -> float:
    problem = problem_of(table)
    model = entrant(library, problem.task, n_jobs=1, **settings)
    fit(model, problem.train)
    return loss_on(model, problem.test, problem.task)


def mean_and_spread(scores: list[float]) -> str:
    return f"{statistics.mean(scores):.4f} ± {statistics.stdev(scores):.4f}"
