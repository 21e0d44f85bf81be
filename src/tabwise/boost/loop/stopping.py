"""Know which round was best, and when more rounds will not help."""

import math
from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np

from tabwise.boost.objectives.losses import Loss
from tabwise.validation.metrics import Metric

# Where the classes can be told apart without error, the log loss falls for ever. Once it is this
# share of the first round's, more rounds would only add to a certainty that no holdout can check.
_SEPARATED = 0.002


@dataclass(frozen=True)
class StoppingRule:
    """Rounds are compared by ``criterion``, and those that it finds equal by ``tie_break``."""

    criterion: Metric
    tie_break: Metric | None = None

    @classmethod
    def of(cls, first_metric: Metric, loss: Loss, periods: Sequence[int] = ()) -> "StoppingRule":
        """``periods`` are the numbers of rows in the folds, if those go forward in time."""
        if first_metric.name != loss.metric().name:
            return cls(first_metric, loss.metric())
        criterion = first_metric
        if loss.task == "regression" and loss.link != "sorted" and loss.n_outputs > 1:
            criterion = _balanced(criterion)
        if periods and (loss.name == "squared_error" or loss.link == "exp"):
            criterion = _levelled(criterion, periods, is_log_scale=loss.link == "exp")
        return cls(criterion)

    @property
    def is_stepped(self) -> bool:
        """Whether the criterion counts predicted classes, so can be flat while the model learns."""
        return self.criterion.takes_chosen or self.criterion.of_counts is not None


def _balanced(metric: Metric) -> Metric:
    """The geometric mean over the targets, in which the units of a large one weigh nothing."""

    def score(y: np.ndarray, prediction: np.ndarray, weights: np.ndarray | None) -> float:
        scores = [metric(*pair, weights) for pair in zip(y.T, prediction.T, strict=True)]
        return float(np.exp(np.log(np.maximum(scores, np.finfo(float).tiny)).mean()))

    return Metric(f"balanced {metric.name}", score)


def _levelled(metric: Metric, periods: Sequence[int], is_log_scale: bool) -> Metric:
    """The score once each period's predictions have been moved to its true mean.

    How far the level drifts in a period is one draw of luck, which no number of rounds changes.
    Left in, it would favour whichever round happens to lean its way.
    """
    firsts = np.cumsum(periods) - periods

    def score(y: np.ndarray, prediction: np.ndarray, weights: np.ndarray | None) -> float:
        shares = np.ones(len(y)) if weights is None else weights / weights.max()
        masses = np.add.reduceat(shares, firsts)
        true, predicted = (
            np.repeat(np.add.reduceat(values.T * shares, firsts, -1) / masses, periods, -1).T
            for values in (y, prediction)
        )
        if is_log_scale:  # A period of zeros alone would leave nothing to predict.
            return metric(y, prediction * np.where(true > 0, true / predicted, 1), weights)
        return metric(y, prediction + (true - predicted), weights)

    return Metric(f"levelled {metric.name}", score)


class BestRound:
    """Follows the rule's scores. Rounds are counted from the first that this run added."""

    def __init__(self, rule: StoppingRule) -> None:
        self._rule = rule
        self.n_scored = self.n_best = self._n_last_gain = 0
        self._best, self._best_tie_break = (math.inf, math.inf), math.inf
        self._first_log_loss = self._log_loss = math.nan

    @property
    def loss(self) -> float:
        """The best value of the criterion, negated if higher is better."""
        return self._best[0]

    def note(self, criterion: float, tie_break: float) -> None:
        self.n_scored += 1
        rule = self._rule
        if (rule.tie_break or rule.criterion).name == "log_loss":
            self._log_loss = tie_break if rule.tie_break else criterion
            if self.n_scored == 1:
                self._first_log_loss = self._log_loss
        scores = as_loss(rule.criterion, criterion), as_loss(rule.tie_break, tie_break)
        # While nothing is defined, as AUC is not on one class, no round is worse than another.
        if scores < self._best or self._best == (math.inf, math.inf):
            self._best, self.n_best, self._n_last_gain = scores, self.n_scored, self.n_scored
        if scores[1] < self._best_tie_break and rule.is_stepped:
            self._best_tie_break, self._n_last_gain = scores[1], self.n_scored

    def is_stale(self, patience: int, stops_if_separated: bool = False) -> bool:
        if patience and stops_if_separated and self._log_loss < _SEPARATED * self._first_log_loss:
            return True
        return 0 < patience <= self.n_scored - self._n_last_gain


def as_loss(metric: Metric | None, value: float) -> float:
    """A score as a number of which less is better. An undefined one is the worst."""
    if metric is None or math.isnan(value):
        return math.inf
    return -value if metric.higher_is_better else value
