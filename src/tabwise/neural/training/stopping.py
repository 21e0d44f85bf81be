"""When more epochs are not worth their time."""

import math
from collections.abc import Sequence
from dataclasses import dataclass
from typing import Self

from tabwise.neural.training.history import History
from tabwise.validation.metrics import Metric

# Averaged weights give a smooth curve, so a short wait tells that it has turned: this many epochs
# and this many updates at least. A long fit waits for a share of its length.
_FEWEST_EPOCHS, _FEWEST_UPDATES, _SHARE_OF_FIT = 3, 100, 0.25
# Such a curve can also creep down for hours. Less than this share of the loss in a wait is no gain.
_LEAST_GAIN = 0.005
# Fewer held-out rows than this can favour a network that has learned nothing yet. So there, the
# epochs within this many updates are not compared.
_FEW_ROWS, _UNJUDGED_UPDATES = 100, 64


@dataclass(frozen=True)
class Stopping:
    """`patience` is 0 to keep the last iteration."""

    patience: int
    share_of_fit: float = 0.0
    least_gain: float = 0.0
    first_judged: int = 1

    @classmethod
    def for_averaged_weights(cls, n_batches: int, n_held: int, is_by_loss: bool) -> Self:
        """A metric that the user chose is taken as it is: a small share of an AUC can be much."""
        patience = max(_FEWEST_EPOCHS, math.ceil(_FEWEST_UPDATES / n_batches))
        if not is_by_loss:
            return cls(patience, _SHARE_OF_FIT)
        first_judged = math.ceil(_UNJUDGED_UPDATES / n_batches) if n_held < _FEW_ROWS else 1
        return cls(patience, _SHARE_OF_FIT, _LEAST_GAIN, first_judged)

    def keeps_last(self, history: History, metrics: Sequence[Metric]) -> bool:
        is_judged = self.patience and history.n_iterations > self.first_judged
        return not is_judged or history.has_improved(metrics)

    def is_due(self, history: History, metrics: Sequence[Metric]) -> bool:
        wait = 1 + max(self.patience, int(self.share_of_fit * history.n_iterations))
        if history.n_iterations - history.best >= wait:
            return True
        if not self.least_gain or history.n_iterations < self.first_judged + wait:
            return False
        losses = next(iter(history.scores.values()))[metrics[0].name][self.first_judged - 1 :]
        return min(losses) > (1 - self.least_gain) * min(losses[:-wait])
