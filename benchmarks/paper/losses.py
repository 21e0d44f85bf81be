"""Each regression loss beside LightGBM's, scored by that same loss on the test rows."""

from collections.abc import Callable
from functools import partial
from typing import Any

import numpy as np
from scipy.special import huber
from sklearn.metrics import mean_absolute_error, mean_pinball_loss, mean_tweedie_deviance

from benchmarks import tables
from benchmarks.harness import Results, entrant, print_table
from benchmarks.tables import Part

TABLES = ("diamonds", "car_claim_count", "car_claim_cost")
LOSSES = ("mae", "huber", "quantile", "poisson", "gamma", "tweedie")
_POWERS = {"poisson": 1, "tweedie": 1.5, "gamma": 2}
_LEVEL = 0.9


def _setting(loss: str, y: np.ndarray) -> tuple[dict[str, Any], dict[str, Any], Callable]:
    """Our parameters, LightGBM's, and the score."""
    if loss == "huber":
        # In the target's units: at LightGBM's 0.9, 100 rounds move a price by 9 at most.
        delta = float(y.std())
        return {"huber_delta": delta}, {"alpha": delta}, lambda y, p: huber(delta, y - p).mean()
    if loss == "quantile":
        return {"quantiles": _LEVEL}, {"alpha": _LEVEL}, partial(mean_pinball_loss, alpha=_LEVEL)
    if loss == "mae":
        return {}, {}, mean_absolute_error
    return {}, {}, partial(mean_tweedie_deviance, power=_POWERS[loss])


def _positive(part: Part) -> Part:
    kept = part.y > 0
    return Part(part.X[kept], part.y[kept])


def _compare(table: str, loss: str) -> list[float]:
    problem = tables.real(table)
    train, test = problem.train, problem.test
    if loss == "gamma":  # It models the size of a claim, which does not grow with exposure.
        train, test = _positive(train), _positive(test)
    our_settings, their_settings, score = _setting(loss, train.y)
    make = partial(entrant, task="regression", objective=loss, n_jobs=1)
    ours, theirs = make("tabwise", **our_settings), make("lightgbm", **their_settings)
    if train.exposure is None or loss not in _POWERS:
        predictions = [model.fit(train.X, train.y).predict(test.X) for model in (ours, theirs)]
    else:
        ours.fit(train.X, train.y, offset=np.log(train.exposure))
        # Given init_score, LightGBM starts from 0, so it gets the mean rate as a start too.
        rate = train.y.sum() / train.exposure.sum()
        theirs.fit(train.X, train.y, init_score=np.log(rate * train.exposure))
        predictions = [
            ours.predict(test.X, offset=np.log(test.exposure)),
            theirs.predict(test.X) * rate * test.exposure,
        ]
    return [float(score(test.y, prediction)) for prediction in predictions]


def report_losses(results: Results, repeats: int) -> None:
    rows = []
    for table in TABLES:
        for loss in LOSSES:
            ours, theirs = results.get(f"loss {table} {loss}", _compare, table, loss)
            rows.append([table, loss, f"{ours:.5g}", f"{theirs:.5g}", f"{ours / theirs - 1:+.1%}"])
    print_table(["Table", "Loss", "Ours", "LightGBM's", "Difference"], rows)
