"""An estimator's parameters, checked, with whatever is unset filled in."""

import math
import os
from collections.abc import Sequence
from dataclasses import dataclass
from numbers import Integral
from typing import Any, Self

import torch
from sklearn.base import clone, is_classifier
from sklearn.utils import check_random_state

from tabwise.estimator.published import at_published_sizes
from tabwise.neural.checks import check_choice, check_count, check_number
from tabwise.neural.devices import choose_device, uses_bfloat16
from tabwise.neural.networks import NETWORKS, GrowNet, Network
from tabwise.neural.networks.base import at_auto_size
from tabwise.neural.networks.config import resolve
from tabwise.neural.preprocessing import METHODS
from tabwise.neural.tasks import Regression, Task
from tabwise.neural.training.stopping import Stopping
from tabwise.support.types import Splitter, StrPath
from tabwise.validation.metrics import Metric, MetricLike, get_metric, get_metrics

PRESETS = ("auto", "paper")
DEFAULT_PATIENCE = 16
# Where nothing else ends a fit: with early stopping, and without it.
_EPOCHS_WITH_STOPPING = 1000
_EPOCHS_WITHOUT_STOPPING = 100


@dataclass(frozen=True)
class Settings:
    """What a fit reads in place of the estimator. Methods fill in what depends on the rows."""

    is_classifier: bool
    network: Network
    preset: str
    preprocessing: str
    learning_rate: float
    weight_decay: float
    batch_size: int | None
    max_epochs: int | None
    patience: int | None
    time_limit: float
    device: torch.device
    bfloat16: bool
    seed: int
    time_column: str | int | None
    validation: float | Splitter | None
    eval_metric: MetricLike | Sequence[MetricLike] | None
    checkpoint: StrPath | None
    resumes_paper: bool  # The checkpoint was begun before there were presets.
    verbose: int | None

    @classmethod
    def of(cls, estimator: Any, resumes_paper: bool = False) -> Self:
        has_classes = is_classifier(estimator)
        check_choice("preset", estimator.preset, PRESETS)
        preset = estimator.preset
        if resumes_paper:
            estimator, preset = at_published_sizes(estimator), "paper"
        network = clone(named_network(estimator.network, preset))
        network.adapt_to_task(has_classes)
        recipe = network.recipe
        usual_rate = (has_classes and recipe.classifier_learning_rate) or recipe.learning_rate
        if preset == "auto":
            usual_rate = recipe.averaged_learning_rate or usual_rate
        _check_optional(estimator)
        check_choice("preprocessing", estimator.preprocessing, METHODS)
        device, decay = choose_device(estimator.device), estimator.weight_decay
        return cls(
            is_classifier=has_classes,
            network=network,
            preset=preset,
            preprocessing=estimator.preprocessing,
            learning_rate=float(estimator.learning_rate or usual_rate),
            weight_decay=float(recipe.weight_decay if decay is None else decay),
            batch_size=estimator.batch_size,
            max_epochs=estimator.max_epochs,
            patience=estimator.patience,
            time_limit=estimator.time_limit or math.inf,
            device=device,
            bfloat16=uses_bfloat16(
                estimator.mixed_precision, device, preset == "auto" and recipe.is_bound_by_products
            ),
            seed=_seed(estimator.random_state, estimator.checkpoint),
            time_column=estimator.time_column,
            validation=estimator.validation,
            eval_metric=estimator.eval_metric,
            checkpoint=estimator.checkpoint,
            resumes_paper=resumes_paper,
            verbose=estimator.verbose,
        )

    @property
    def averages_weights(self) -> bool:
        """RealMLP's schedule and GrowNet's stages are part of the method, under either preset."""
        has_own_protocol = self.network.recipe.n_epochs or isinstance(self.network, GrowNet)
        return self.preset == "auto" and not has_own_protocol

    def metrics_for(self, task: Task) -> list[Metric]:
        """The user's, then the task's own loss, which decides where theirs tie or are undefined."""
        metrics = get_metrics(self.eval_metric, task.name)
        if self.eval_metric is None and isinstance(task, Regression) and task.d_out > 1:
            # In their own units, the largest target alone would decide when to stop.
            metrics.insert(0, Metric("standardized_rmse", task.standardized_rmse))
        if task.default_metric not in [metric.name for metric in metrics]:
            metrics.append(get_metric(task.default_metric, task.name))
        return metrics

    def batch_size_for(self, n_rows: int) -> int:
        """Unset: the paper's sizes, and less for small tables, which need more steps per epoch."""
        if self.batch_size is not None:
            return int(self.batch_size)
        if n_rows > 40_000:
            return 1024 if n_rows > 200_000 else 512
        return min(max(n_rows // 16, 32), 256)

    def stopping_for(self, n_held: int, n_batches: int, task: Task) -> Stopping:
        """`n_held` counts the rows that decide. It is 0 if nothing is scored."""
        if self.patience and not n_held:
            raise ValueError(
                f"patience={self.patience} needs rows to score, and this fit holds none out. "
                "Give eval_set or validation, or leave patience unset."
            )
        if self.patience is not None or not n_held:
            return Stopping(int(self.patience or 0))
        if self.averages_weights:
            is_by_loss = self.eval_metric is None or self.eval_metric == task.default_metric
            return Stopping.for_averaged_weights(n_batches, n_held, is_by_loss)
        if self.network.recipe.n_epochs:  # A schedule is best at its end.
            return Stopping(self.max_iterations(stops_early=True))
        return Stopping(DEFAULT_PATIENCE)

    def max_iterations(self, stops_early: bool) -> int:
        if isinstance(self.network, GrowNet):
            # Only the first stage has no corrective epochs.
            corrective = self.network.corrective_epochs
            affordable = ((self.max_epochs or math.inf) + corrective) / (
                self.network.stage_epochs + corrective
            )
            return max(1, int(min(self.network.n_stages, affordable)))
        default = _EPOCHS_WITH_STOPPING if stops_early else _EPOCHS_WITHOUT_STOPPING
        return int(self.max_epochs or self.network.recipe.n_epochs or default)


def named_network(network: Any, preset: Any) -> Network:
    """A configuration as it is, or the one that a name stands for under this preset."""
    found: Network = resolve("network", network, NETWORKS)
    is_resized = isinstance(network, str) and preset != "paper"
    return at_auto_size(found) if is_resized and found.auto_options else found


def _check_optional(estimator: Any) -> None:
    for name, low in (("batch_size", 2), ("max_epochs", 1), ("patience", 0)):
        if getattr(estimator, name) is not None:
            check_count(name, getattr(estimator, name), low)
    for name, ends in (("learning_rate", "()"), ("weight_decay", "[)"), ("time_limit", "(]")):
        if getattr(estimator, name) is not None:
            check_number(name, getattr(estimator, name), ends=ends)
    if estimator.verbose is not None and not isinstance(estimator.verbose, bool):
        check_count("verbose", estimator.verbose, low=0)
    if not isinstance(estimator.checkpoint, str | os.PathLike | None):
        raise ValueError(f"checkpoint must be a path, not {estimator.checkpoint!r}.")


def _seed(random_state: Any, checkpoint: Any) -> int:
    if isinstance(random_state, Integral):
        check_count("random_state", random_state, low=0)
        return int(random_state)
    if checkpoint is not None:
        raise ValueError("checkpoint needs a whole number as random_state, to repeat the same fit.")
    try:
        return int(check_random_state(random_state).randint(2**31))
    except ValueError:
        raise ValueError(
            f"random_state must be a whole number, a RandomState or None, not {random_state!r}."
        ) from None
