"""Score held-out rows after each round."""

import math
from collections.abc import Iterator, Sequence
from typing import Any

import numpy as np

from tabwise.boost.data.dataset import Dataset
from tabwise.boost.data.share import Gatherer
from tabwise.boost.loop.blocked_metrics import in_blocks, respond
from tabwise.boost.loop.fold import Fold
from tabwise.boost.loop.held_out_loss import HeldOutLoss
from tabwise.boost.loop.stopping import BestRound, StoppingRule, as_loss
from tabwise.boost.objectives.losses import Loss
from tabwise.jit import Team
from tabwise.validation.metrics import Metric

History = dict[str, dict[str, list[float]]]
"""By set and metric, the score after each round."""
Scores = dict[str, dict[str, float]]


class Monitor:
    """Every fold has sets of the same names. Folds that hold out different rows are scored as one
    table of out-of-fold predictions. Repeated holdouts may share rows, and get their mean score.

    The last set decides. It is also scored by whatever else the stopping rule needs, which
    `history` holds for a checkpoint's sake and `reported` leaves out.
    """

    def __init__(
        self, folds: Sequence[Fold], metrics: Sequence[Metric], loss: Loss, history: History
    ) -> None:
        periods = [fold.held_out.n_rows for fold in folds if fold.is_forecast and fold.sets]
        self._rule = rule = StoppingRule.of(metrics[0], loss, periods)
        self._asked = [metric.name for metric in metrics]
        needed = [m for m in (rule.criterion, rule.tie_break) if m and m.name not in self._asked]
        self._sets = list(folds[0].sets)
        self._metrics = {
            name: [*metrics, *needed] if name == self._sets[-1] else metrics for name in self._sets
        }
        self._repeats = [
            [k for k, fold in enumerate(folds) if fold.repeat == repeat]
            for repeat in sorted({fold.repeat for fold in folds})
        ]
        self._scorers = {
            name: [
                _Scorer([folds[k].sets[name] for k in own], loss, self._metrics[name])
                for own in self._repeats
            ]
            for name in self._sets
        }
        self.history = history or {name: {} for name in self._sets}
        self.best = BestRound(rule)
        for name, curves in self.history.items():
            n_rounds = len(curves.get(self._asked[0], ()))
            # A first-format checkpoint has only those asked for.
            for metric in self._metrics[name]:
                curves.setdefault(metric.name, [math.nan] * n_rounds)
        for index in range(n_rounds if self._sets else 0):
            self._note(index)

    def record(
        self, scores: Sequence[Sequence[np.ndarray]], stride: int, team: Team
    ) -> Iterator[Scores]:
        """Score the raw scores of each fold's sets, by (output, row). Note and yield the values of
        the ``stride`` rounds that this step stands for, which approach them in a line."""
        latest = [
            self._measure(name, self._metrics[name], [of_fold[k] for of_fold in scores], team)
            for k, name in enumerate(self._sets)
        ]
        for n_left in range(stride, 0, -1):
            for name, values in zip(self._sets, latest, strict=True):
                for metric, value in zip(self._metrics[name], values, strict=True):
                    curve = self.history[name][metric.name]
                    is_between = n_left > 1 and curve and math.isfinite(value - curve[-1])
                    curve.append(curve[-1] + (value - curve[-1]) / n_left if is_between else value)
            if self._sets:
                self._note(-1)
            yield {s: {m: own[m][-1] for m in self._asked} for s, own in self.history.items()}

    def loss_of(self, scores: Sequence[np.ndarray]) -> float:
        """The criterion of each fold's raw scores on the last set, negated if higher is better."""
        criterion = self._rule.criterion
        return as_loss(criterion, self._measure(self._sets[-1], [criterion], scores, Team(1))[0])

    def reported(self) -> History:
        return {name: {m: own[m] for m in self._asked} for name, own in self.history.items()}

    def scores_after(self, n_rounds: int) -> dict[str, float]:
        """The deciding set's scores after that many of this run's rounds."""
        if not self._sets or n_rounds == 0:
            return {}
        return {name: self.history[self._sets[-1]][name][n_rounds - 1] for name in self._asked}

    def _measure(
        self, name: str, metrics: Sequence[Metric], scores: Sequence[np.ndarray], team: Team
    ) -> list[float]:
        pairs = zip(self._scorers[name], self._repeats, strict=True)
        by_repeat = [scorer([scores[k] for k in own], metrics, team) for scorer, own in pairs]
        return list(map(_mean_where_defined, zip(*by_repeat, strict=True)))

    def _note(self, index: int) -> None:
        curves, rule = self.history[self._sets[-1]], self._rule
        tie_break = curves[rule.tie_break.name][index] if rule.tie_break else math.nan
        self.best.note(curves[rule.criterion.name][index], tie_break)


def _mean_where_defined(values: Sequence[float]) -> float:
    """A holdout without a row of a rare class has no AUC, but the others still have."""
    defined = [value for value in values if not math.isnan(value)]
    return sum(value / len(defined) for value in defined) if defined else math.nan


class _Scorer:
    """The leader scores whole sets in the order of their rows, so any metric comes out the same."""

    def __init__(self, sets: Sequence[Dataset], loss: Loss, metrics: Sequence[Metric]) -> None:
        self._loss = loss
        self._gatherers, parts = [Gatherer(data.share) for data in sets], list[Any]()
        for k, (gather, data) in enumerate(zip(self._gatherers, sets, strict=True)):
            # A splitter may hold out a query twice, and two models' scores do not rank together.
            queries = None if data.queries is None else data.queries * np.int64(len(sets)) + k
            gather([data.y, data.weights, data.offset, queries], lambda *own: parts.append(own))
        self._whole = [_joined(pieces) for pieces in zip(*parts, strict=True)]  # In the leader.
        self._shared = {
            metric.name: HeldOutLoss.of(metric, loss.link, loss.n_outputs, *self._whole[:2])
            or in_blocks(metric, loss, self._whole[0], self._whole[1], self._whole[3])
            for metric in (metrics if self._whole else ())
        }

    def __call__(
        self, raw: Sequence[np.ndarray], metrics: Sequence[Metric], team: Team
    ) -> list[float]:
        parts: list[np.ndarray] = []
        for gather, own in zip(self._gatherers[:-1], raw, strict=False):
            gather([own], parts.append, axis=1)

        def score_all(last: np.ndarray) -> list[float]:
            y, weights, offset, queries = self._whole
            scores, values, prediction = _joined([*parts, last], axis=1), [], None
            with np.errstate(over="ignore"):
                scores = scores if offset is None else scores + offset.T
            for metric in metrics:
                shared = self._shared[metric.name]
                if shared is None or (value := shared(scores, team)) is None:
                    if prediction is None:
                        prediction = respond(self._loss, scores.T)
                    value = metric.score(self._loss.task, y, prediction, weights, qid=queries)
                values.append(value)
            return values

        return self._gatherers[-1]([raw[-1]], score_all, axis=1)


def _joined(pieces: Sequence[Any], axis: int = 0) -> Any:
    return pieces[0] if len(pieces) == 1 or pieces[0] is None else np.concatenate(pieces, axis)
