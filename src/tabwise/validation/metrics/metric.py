"""What a metric is, and how it is applied to each shape of prediction."""

from collections.abc import Callable
from dataclasses import dataclass
from typing import Any, Literal

import numpy as np

from tabwise.support.errors import RowError
from tabwise.validation.metrics.decisions import CountScore
from tabwise.validation.metrics.sums import Weights

Domain = Literal["any", "of zero or more", "above zero", "other than zero"]


@dataclass(frozen=True)
class Metric:
    """A named score. `get_metric` makes these."""

    name: str
    function: Callable[..., float]
    higher_is_better: bool = False
    takes_chosen: bool = False
    """Whether it may judge the classes that were chosen, and so depend on a threshold."""
    of_counts: CountScore | None = None
    """For a metric of the chosen classes alone: the same score, from their totals."""
    domain: Domain = "any"
    """The targets that it is defined for."""
    is_mean_over_queries: bool = False

    def __call__(
        self,
        y: np.ndarray,
        prediction: np.ndarray,
        weights: Weights = None,
        *,
        chosen: np.ndarray | None = None,
        **extra: Any,
    ) -> float:
        """The score, or NaN if the rows do not define it, as for AUC on one class.

        For classes, `y` holds codes, the prediction is probabilities of shape (rows, classes), and
        `chosen` the codes that the model predicted, if those may not be the likeliest. A ranking
        metric also takes `qid=`, an id per row.
        """
        if chosen is not None and self.takes_chosen:
            extra["chosen"] = chosen
        if weights is not None and not weights.all():
            # A row of weight zero counts nowhere, even if its prediction is not finite.
            kept = weights > 0
            y, prediction, weights = y[kept], prediction[kept], weights[kept]
            extra = {name: np.asarray(value)[kept] for name, value in extra.items()}
        return float(self.function(y, prediction, weights, **extra)) if len(y) else np.nan

    def check(self, y: np.ndarray, name: str = "y", weights: Weights = None) -> None:
        """Refuse a target that this metric is not defined for. Call it once, before any work."""
        if self.domain == "any":
            return
        is_bad = {"of zero or more": y < 0, "above zero": y <= 0, "other than zero": y == 0}[
            self.domain
        ]
        if weights is not None:
            is_bad = (is_bad.T & (weights > 0)).T
        if is_bad.any():
            place = tuple(np.argwhere(is_bad)[0])
            advice = " 'wape' allows zeros." if self.domain == "other than zero" else ""
            rule = f", but the metric {self.name!r} needs values {self.domain}.{advice}"
            raise RowError(f"{name} is {y[place]:g} in ", int(place[0]), rule)

    def score(
        self,
        task: str,
        y: np.ndarray,
        prediction: np.ndarray,
        weights: Weights = None,
        *,
        chosen: np.ndarray | None = None,
        qid: np.ndarray | None = None,
    ) -> float:
        """As a call, for whatever a model's `predict` or `predict_proba` gives.

        Several labels, which are columns of 0 and 1 in `y`, get the mean of their scores. Several
        quantiles are each compared with the one target. For two classes, the probability of the
        second is enough.
        """
        prediction = prediction[:, None] if prediction.ndim == 1 else prediction
        if task == "multiclass" or (task == "binary" and y.size < prediction.size):
            return self(y, prediction, weights, chosen=chosen)
        y = y[:, None] if y.ndim == 1 else y
        if task == "binary":
            picks = [None] * y.shape[1] if chosen is None else chosen.reshape(y.shape).T
            scores = [
                self(label, np.stack([1 - p, p]).T, weights, chosen=picked)
                for label, p, picked in zip(y.T, prediction.T, picks, strict=True)
            ]
            return sum(scores) / len(scores)
        y = np.broadcast_to(y, prediction.shape)
        if prediction.shape[1] == 1:
            y, prediction = y[:, 0], prediction[:, 0]
        return (
            self(y, prediction, weights, qid=qid)
            if task == "ranking"
            else self(y, prediction, weights)
        )
