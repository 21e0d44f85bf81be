"""Iterations until a limit is reached or the scores stop improving, and back to the best one."""

import math
import time
import warnings
from collections.abc import Callable, Sequence
from dataclasses import dataclass

import numpy as np
import torch

from tabwise.neural import inference
from tabwise.neural.devices import seed_iteration
from tabwise.neural.model import Model
from tabwise.neural.preprocessing import UNKNOWN
from tabwise.neural.training.checkpoint import Checkpoint
from tabwise.neural.training.datasets import Dataset
from tabwise.neural.training.history import History, Scores
from tabwise.neural.training.iterations import Iteration
from tabwise.neural.training.stopping import Stopping
from tabwise.neural.training.unknown_levels import learn_unknown_levels
from tabwise.support.progress import progress_bar
from tabwise.validation.metrics import Metric

# A training loss this many times that of a network whose outputs are all zero has blown up.
_EXPLODED = 10


class Scorer:
    """Scores the module as it is now on each named set. The first set decides when to stop."""

    def __init__(self, model: Model, sets: dict[str, Dataset], metrics: Sequence[Metric]) -> None:
        self.model, self.sets, self.metrics = model, sets, metrics
        self.inputs = {name: model.preprocessor.transform(sets[name].table) for name in sets}

    @property
    def has_unknown_levels(self) -> bool:
        return any((x_cat == UNKNOWN).any() for _, x_cat in self.inputs.values())

    def keep_metrics_of(self, history: History) -> None:
        """A resumed fit goes on with the metrics that it began with, which may be fewer."""
        if recorded := history.best_scores():
            self.metrics = [metric for metric in self.metrics if metric.name in recorded]

    def __call__(self) -> Scores | None:
        """None if a prediction is not finite."""
        scores = {}
        for name, data in self.sets.items():
            predicted = inference.predict(self.model.module, self.model.task, self.inputs[name])
            if not np.isfinite(predicted).all():
                return None
            predicted = self.model.add_trend(predicted, data.table)
            scores[name] = {m.name: m(data.y, predicted, data.weights) for m in self.metrics}
        return scores


@dataclass(frozen=True)
class TrainingLoop:
    """`on_iteration` returns True to stop."""

    iteration: Iteration
    scorer: Scorer
    max_iterations: int
    stopping: Stopping
    deadline: float
    seed: int
    checkpoint: Checkpoint | None
    on_iteration: Callable[[History, Scores], bool]
    verbose: int | None

    def run(self) -> History:
        history = self.checkpoint.resume(self.iteration) if self.checkpoint else History()
        self.scorer.keep_metrics_of(history)
        # With early stopping, the limit says nothing about how long a fit will take.
        total = None if 0 < self.stopping.patience < self.max_iterations else self.max_iterations
        title = f"{self.iteration.optimizer.network.name} {self.iteration.unit}s"
        with progress_bar(title, total, self.verbose) as bar:
            for _ in history.losses:
                bar.advance()
            while (scores := self._iterate(history)) is not None:
                bar.advance(_note(history))
                if self.on_iteration(history, scores) or self._is_over(history):
                    break
                if self.checkpoint:
                    self.checkpoint.write_if_due(self.iteration, history)
        if self.checkpoint:
            self.checkpoint.remove()
        self._report_divergence(history, has_overflowed=scores is None)
        self.iteration.optimizer.module.load_state_dict(history.best_weights)
        if self.scorer.model.preprocessor.categories:
            learn_unknown_levels(self.iteration, self.seed, self.deadline)
            if self.scorer.has_unknown_levels:
                history.rescore_best(self.scorer() or {})
        self.scorer.model.module.zero_grad()
        self.scorer.model.module.eval().cpu()
        return history

    def _iterate(self, history: History) -> Scores | None:
        """Train and score once more. None if the network has diverged."""
        optimizer, number = self.iteration.optimizer, history.n_iterations + 1
        seed_iteration(self.seed, number, optimizer.device)
        with torch.enable_grad():
            loss = self.iteration.run(number, self.deadline)
        weights = optimizer.module.state_dict().values()
        is_finite = math.isfinite(loss) and all(weight.isfinite().all() for weight in weights)
        scores = self.scorer() if is_finite else None
        if scores is not None:
            history.record(loss, scores)
            if self.stopping.keeps_last(history, self.scorer.metrics):
                history.keep(optimizer.module)
        return scores

    def _is_over(self, history: History) -> bool:
        return (
            history.n_iterations >= self.max_iterations
            or self.stopping.is_due(history, self.scorer.metrics)
            or time.monotonic() >= self.deadline
        )

    def _report_divergence(self, history: History, has_overflowed: bool) -> None:
        optimizer, unit = self.iteration.optimizer, self.iteration.unit
        untrained = self.iteration.task.loss_at_zero(optimizer.rows.targets, optimizer.rows.weights)
        advice = (
            f"Set learning_rate below {optimizer.learning_rate:g}, and see that the columns are "
            'scaled (preprocessing="quantile").'
        )
        if not history.best:
            raise ValueError(f"Training diverged in its first {unit}. {advice}")
        if has_overflowed:
            at = history.n_iterations + 1
            message = f"Training diverged in {unit} {at}; {unit} {history.best} is kept. {advice}"
            warnings.warn(message, stacklevel=2)
        elif min(history.losses[history.best - 1 :]) > _EXPLODED * untrained:
            message = f"Training diverged: its loss is far above an untrained network's. {advice}"
            warnings.warn(message, stacklevel=2)


def _note(history: History) -> str:
    for metric, value in history.best_scores().items():
        return f"{metric} {value:.5g} at {history.best}"
    return f"loss {history.losses[-1]:.5g}"
