"""Share the scoring of a large held-out set among threads, for the metrics that have no kernel.

Most metrics are means over rows or over queries. Each fixed block is then scored by the metric's
own function, so the number of threads changes no bit. The AUC of two classes is a count of pairs.
"""

from collections.abc import Callable
from functools import partial
from itertools import pairwise

import numpy as np

from tabwise.boost.objectives.losses import Loss
from tabwise.forest.links import apply_link
from tabwise.jit import Team
from tabwise.validation.metrics import Metric, probabilities, regression
from tabwise.validation.metrics.sums import starts_run

# NumPy holds the GIL for some microseconds of each call, and lets it go for the rest. A block must
# be long enough for that rest to dominate. A metric that sorts takes longer for each row.
_BLOCK_ROWS, _SORTED_BLOCK_ROWS = 49_152, 4_096
_ROW_MEANS = (
    regression.mae,
    regression.mse,
    regression.mape,
    regression.msle,
    regression.pinball,
    regression.huber,
    probabilities.brier,
)

Score = Callable[[np.ndarray, Team], float]
"""From raw scores by (output, row) to the metric."""


def in_blocks(
    metric: Metric,
    loss: Loss,
    y: np.ndarray,
    weights: np.ndarray | None,
    queries: np.ndarray | None,
) -> Score | None:
    """None if the metric cannot be divided, or the set is too small. No weight may be zero, and
    each query's rows must lie together."""
    function = getattr(metric.function, "func", metric.function)
    is_ranked = queries is not None and metric.is_mean_over_queries
    is_auc = function is probabilities.auc and loss.n_outputs == 1 and weights is None
    n_blocks = len(y) // (_SORTED_BLOCK_ROWS if is_ranked or is_auc else _BLOCK_ROWS)
    if n_blocks < 2:
        return None
    if is_auc:
        return partial(_auc, loss, [np.flatnonzero(y.ravel() == k) for k in range(2)])
    # A deviance replaces a prediction of zero or less by a share of the mean of all targets.
    is_deviance = function is regression.deviance and loss.link == "exp"
    if not (is_ranked or is_deviance or function in _ROW_MEANS):
        return None

    bounds = np.arange(n_blocks + 1) * len(y) // n_blocks
    masses = np.ones(len(y)) if weights is None else weights / weights.max()
    if queries is not None and is_ranked:  # A query weighs the mean of its rows.
        firsts = np.append(np.flatnonzero(starts_run(queries)), len(y))
        bounds = np.unique(firsts[np.searchsorted(firsts, bounds)])
        masses /= np.repeat(np.diff(firsts), np.diff(firsts))
    shares = np.add.reduceat(masses, bounds[:-1]) / masses.sum()
    blocks = [slice(*pair) for pair in pairwise(bounds)]

    def score_block(raw: np.ndarray, rows: slice) -> float:
        own, qid = (None if each is None else each[rows] for each in (weights, queries))
        return metric.score(loss.task, y[rows], respond(loss, raw[:, rows].T), own, qid=qid)

    return lambda raw, team: float((shares * team.map(partial(score_block, raw), blocks)).sum())


def respond(loss: Loss, raw: np.ndarray) -> np.ndarray:
    """The predictions for raw scores by (row, output)."""
    with np.errstate(over="ignore"):
        return apply_link(loss.link, raw)


def _auc(loss: Loss, rows_by_class: list[np.ndarray], raw: np.ndarray, team: Team) -> float:
    def ordered(rows: np.ndarray) -> np.ndarray:
        return np.sort(respond(loss, raw[0].take(rows)[:, None]).ravel())

    few, many = sorted(by_class := team.map(ordered, rows_by_class), key=len)
    if len(few) == 0 or np.isnan(few[-1]) or np.isnan(many[-1]):
        return np.nan

    def count_halves(some: np.ndarray) -> int:
        """A score below one of these counts twice, and an equal one once."""
        return int(many.searchsorted(some, "left").sum() + many.searchsorted(some, "right").sum())

    n_halves = 2 * len(few) * len(many)
    n_won = sum(team.map(count_halves, np.array_split(few, team.size)))
    return (n_won if few is by_class[1] else n_halves - n_won) / n_halves
