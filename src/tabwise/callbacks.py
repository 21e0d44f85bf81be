"""Callbacks: functions that `fit` calls after each round or epoch."""

from collections.abc import Callable
from dataclasses import dataclass
from typing import Any


@dataclass(frozen=True)
class Step:
    """What a callback is given. It returns True to stop the training."""

    model: Any
    """The estimator that is being fitted."""
    iteration: int
    """The round or epoch that has just ended, counted from 1."""
    scores: dict[str, dict[str, float]]
    """{set: {metric: value}}. The sets are "validation", or "eval_0", "eval_1" and so on."""


Callback = Callable[[Step], bool | None]
