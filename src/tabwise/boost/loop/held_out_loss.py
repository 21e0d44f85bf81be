"""The default metrics of a large held-out set, straight from raw scores and on all threads.

NumPy would take several serial passes for the link and the metric, which on many cores would soon
outlast the round itself. Rows are summed in fixed blocks, so the number of threads changes no bit.
"""

import math
from collections.abc import Callable

import numpy as np

from tabwise.jit import Kernel, Struct, Team, Worker, helper, kernel, share
from tabwise.jit.struct import Doubles, Doubles2
from tabwise.validation.metrics import Metric, rmse
from tabwise.validation.metrics.probabilities import LEAST_PROBABILITY, log_loss

_FEWEST_SCORES = 10_000  # With fewer, the kernel would not repay the time to compile it.
_BLOCK_ROWS = 256
_LARGEST_LOG_LOSS = -math.log(LEAST_PROBABILITY)
_LEAST_MEAN = 1e-200  # Below this, squares may have vanished.


class _Losses(Struct):
    scores: Doubles2  # By (output, row).
    targets: Doubles2  # The same, or one row of class codes.
    weights: Doubles  # Empty if all are equal.
    sums: Doubles  # By block.


class HeldOutLoss:
    """Scores one set by one metric."""

    def __init__(self, work: Kernel, targets: np.ndarray, weights: np.ndarray | None) -> None:
        n_targets, n_rows = targets.shape
        self._work = work
        self._state = _Losses(targets=targets, sums=np.zeros(-(-n_rows // _BLOCK_ROWS)))
        self._total_weight = float(targets.size)
        if weights is not None:
            self._state.weights = np.asarray(weights / weights.max(), np.float64)
            self._total_weight = n_targets * float(self._state.weights.sum())

    @classmethod
    def of(
        cls, metric: Metric, link: str, n_outputs: int, y: np.ndarray, weights: np.ndarray | None
    ) -> "HeldOutLoss | None":
        """None if there is no kernel for this metric and link, or it would not pay."""
        work = _KERNELS.get((metric.function, link))
        if work is None or len(y) * n_outputs < _FEWEST_SCORES:
            return None
        targets = np.ascontiguousarray(y.reshape(len(y), -1).T, np.float64)
        has_all_targets = len(targets) == n_outputs or work is _sum_softmax_losses
        has_weight = weights is None or weights.any()
        return cls(work, targets, weights) if has_all_targets and has_weight else None

    def __call__(self, scores: np.ndarray, team: Team) -> float | None:
        """None at the ends of the range of floats, where only the metric itself takes care."""
        self._state.scores = np.ascontiguousarray(scores, np.float64)
        team.run(self._work, self._state)
        with np.errstate(over="ignore"):
            mean = float(self._state.sums.sum()) / self._total_weight
        if not _LEAST_MEAN < mean < math.inf:
            return None
        return math.sqrt(mean) if self._work is _sum_squared_errors else mean


@helper
def _rows_of(state: _Losses, block: int) -> tuple[int, int]:
    return block * _BLOCK_ROWS, min((block + 1) * _BLOCK_ROWS, state.scores.shape[1])


@helper
def _weighted(state: _Losses, row: int, loss: float) -> float:
    return loss * state.weights[row] if len(state.weights) else loss


@helper
def _bounded(loss: float) -> float:
    return _LARGEST_LOG_LOSS if loss > _LARGEST_LOG_LOSS else loss  # NaN stays NaN.


@kernel
def _sum_squared_errors(state: _Losses, worker: Worker) -> None:
    for block in range(*share(len(state.sums), worker)):
        total = 0.0
        for output in range(len(state.scores)):
            for row in range(*_rows_of(state, block)):
                error = state.scores[output, row] - state.targets[output, row]
                total += _weighted(state, row, error * error)
        state.sums[block] = total


@kernel
def _sum_logistic_losses(state: _Losses, worker: Worker) -> None:
    for block in range(*share(len(state.sums), worker)):
        total = 0.0
        for output in range(len(state.scores)):
            for row in range(*_rows_of(state, block)):
                against = (1 - 2 * state.targets[output, row]) * state.scores[output, row]
                total += _weighted(state, row, _bounded(math.log(1 + math.exp(against))))
        state.sums[block] = total


@kernel
def _sum_softmax_losses(state: _Losses, worker: Worker) -> None:
    scores = state.scores
    for block in range(*share(len(state.sums), worker)):
        total = 0.0
        for row in range(*_rows_of(state, block)):
            # This is 1 over the true class's probability. If it overflows, the bound holds anyway.
            of_truth, odds = scores[int(state.targets[0, row]), row], 0.0
            for output in range(len(scores)):
                odds += math.exp(scores[output, row] - of_truth)
            total += _weighted(state, row, _bounded(math.log(odds)))
        state.sums[block] = total


_KERNELS: dict[tuple[Callable[..., float], str], Kernel] = {
    (rmse, "identity"): _sum_squared_errors,
    (log_loss, "logistic"): _sum_logistic_losses,
    (log_loss, "softmax"): _sum_softmax_losses,
}
