"""What EFB gains and loses as gamma, the share of rows that a bundle may get wrong, rises.

Proposition 2.1 bounds the change in the root's best variance gain by ((1 - gamma) n)^(-2/3). The
first tree's root takes a full column, which wins its conflicts, so the gain is also measured on
the gradients of later rounds, where rarer columns lead.
"""

import numpy as np

from benchmarks.harness import Results, entrant, print_table
from benchmarks.paper.curves import ROUNDS, milliseconds_a_round, problem_of, trace

TABLES = ("reviews_bow", "flights_one_hot", "like_kdd")
GAMMAS = (0.0, 1e-5, 1e-4, 1e-3, 1e-2)
_N_STAGES = 10


def _best_gains(gradients: np.ndarray, table: str, gamma: float) -> list[float]:
    """For each column of gradients, the best split's gain in variance."""
    stumps = entrant(
        "tabwise", "regression", n_estimators=1, num_leaves=2, max_conflict_rate=gamma, n_jobs=1
    )
    gains = stumps.fit(problem_of(table).train.X, gradients).forest_.gain
    assert len(gains) == gradients.shape[1]
    return (gains / len(gradients)).tolist()


def _root_gains(table: str) -> dict[str, object]:
    train = problem_of(table).train
    model = entrant("tabwise", "binary", n_estimators=ROUNDS[table], n_jobs=1).fit(train.X, train.y)
    step = ROUNDS[table] // _N_STAGES
    stages = enumerate(model.staged_predict_proba(train.X), 1)
    predictions = [train.y.mean(), *(p[:, 1] for n, p in stages if n % step == 0)]
    gradients = np.stack([p - train.y for p in predictions], axis=1)
    return {"n": len(train.y), "gains": [_best_gains(gradients, table, gamma) for gamma in GAMMAS]}


def report_conflicts(results: Results, repeats: int) -> None:
    rows = []
    for table in TABLES:
        found = results.get(f"root gains {table}", _root_gains, table)
        gains = np.array(found["gains"])
        for gamma, changes in zip(GAMMAS[1:], np.abs(gains[1:] - gains[0]), strict=True):
            bound = ((1 - gamma) * found["n"]) ** (-2 / 3)
            figures = (f"{value:.1e}" for value in (changes[0], changes.max(), bound))
            rows.append([table, f"{gamma:g}", *figures, f"{(changes / gains[0]).max():.1%}"])
    header = ["Table", "Gamma", "First round", "Worst round", "Bound", "Worst, relative"]
    print_table(header, rows)


def report_gamma(results: Results, repeats: int) -> None:
    rows = []
    for table in TABLES:
        fits = [
            results.get(
                f"gamma {table} {g}", trace, table, "tabwise", {"max_conflict_rate": g}, True
            )
            for g in GAMMAS
        ]
        rows.append([table, "ms a round", *(f"{milliseconds_a_round(fit):.1f}" for fit in fits)])
        rows.append(["", "log loss", *(f"{fit['scores'][-1][1]:.4f}" for fit in fits)])
    print_table(["Table", "Gamma", *(f"{gamma:g}" for gamma in GAMMAS)], rows)
