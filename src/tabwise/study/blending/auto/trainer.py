"""Fit one of the automatic blend's candidates within its time."""

import time
from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass
from typing import Any

import numpy as np

import tabwise
from tabwise.boost.arguments import Rows
from tabwise.boost.settings import has_constraints
from tabwise.forest.links import apply_link
from tabwise.study.blending.auto.portfolio import Candidate
from tabwise.study.blending.auto.settings import Settings
from tabwise.study.blending.inputs import Sample
from tabwise.support.types import Splitter, VectorLike
from tabwise.validation.folds import Split

# What is set for one fit, and does not carry over to the next.
_PER_FIT = (
    *("n_estimators", "early_stopping_rounds", "eval_metric", "time_limit", "random_state"),
    *("validation", "validation_repeats", "validation_stride", "refit"),
)
_LEAST_SECONDS = 1e-3  # A time limit must be above zero.
_PROBE_ROWS = 256
# A network that cannot make so many passes is not worth starting. This also keeps the passes that
# score it, which no limit interrupts, to a small part of its time.
_FEWEST_EPOCHS = 10
_SCORING_SHARE = 0.08
_LEAST_ROUNDS = 0.8  # A refit that time cuts to a smaller share of its rounds is discarded.


class TooSlow(Exception):
    """The candidate would not learn enough in its time."""


@dataclass(frozen=True)
class Fitted:
    model: Any
    scores: np.ndarray  # Of the held-out rows.
    was_cut: bool
    seconds: float


@dataclass(frozen=True)
class Trainer:
    settings: Settings
    on_iteration: Callable[[str], None]  # Gets the candidate's name.

    def warm_up_boosters(self, whole: Sample) -> None:
        """Load or compile the engine, so that this does not pass for a model's own cost."""
        few = _few_rows(whole)
        model = self._make("Boost", few, 0, {"n_estimators": 1, "sampling": "mvs"})
        few.scores(few.fit(model, few))

    def warm_up_networks(self) -> None:
        """Likewise for PyTorch, which loads much of itself only at its first step."""
        model = tabwise.NeuralRegressor("mlp", max_epochs=1, n_jobs=self.settings.n_jobs, verbose=0)
        model.fit(np.eye(2), np.arange(2))

    def fit_default(
        self,
        candidate: Candidate,
        whole: Sample,
        validation: int | float | Splitter | None,
        groups: VectorLike | None,
        limit: float,
    ) -> tuple[Any, list[tuple[Split, np.ndarray]] | None]:
        """The default booster, and each of its folds with the scores of the rows held out.

        None in place of the folds if they are not made of whole rows.
        """
        model = self._make("Boost", whole, 0, candidate.parameters)
        if validation is not None:
            model.set_params(validation=validation)
        model.set_params(eval_metric=self.settings.eval_metric)
        model.set_params(time_limit=max(limit, _LEAST_SECONDS))
        rows = Rows(whole.rows, whole.y, whole.targets.weights, whole.offset, groups=groups)
        fitted = model._fit(
            rows, [], lambda _: self.on_iteration(candidate.name), lists_splits=True
        )
        holdout = fitted.trained.holdout
        if holdout is None or holdout.splits is None:
            return model, [] if holdout is None else None
        scores = holdout.raw if whole.labels is not None else apply_link(model.link_, holdout.raw)
        ends = np.cumsum([len(held) for _, held in holdout.splits])
        return model, list(zip(holdout.splits, np.split(scores, ends[:-1]), strict=True))

    def fit(
        self, candidate: Candidate, train: Sample, held: Sample, seed: int, limit: float
    ) -> Fitted:
        """``seed`` counts the candidate's earlier models."""
        deadline = time.monotonic() + limit
        if candidate.is_network:
            model = self._make("Neural", train, seed, candidate.parameters)
            if seed == 0:
                self._probe(model, train, deadline)
            deadline -= _SCORING_SHARE * limit
        else:
            model = self._make("Boost", train, seed, self._parameters(candidate))
        started = time.monotonic()
        model.set_params(time_limit=max(deadline - started, _LEAST_SECONDS))
        model.set_params(eval_metric=self.settings.eval_metric)
        train.fit(model, held, callbacks=[lambda _: self.on_iteration(candidate.name)])
        was_cut, scores = time.monotonic() >= deadline, held.scores(model)
        return Fitted(model, scores, was_cut, max(time.monotonic() - started, _LEAST_SECONDS))

    def refit(self, models: Sequence[Any], whole: Sample, seed: int, limit: float) -> Any:
        """A booster like ``models``, on all rows. None if it does not finish."""
        n_rounds = round(np.mean([model.best_iteration_ for model in models]))
        exact = {"n_estimators": n_rounds, "time_limit": limit}
        model = self._make("Boost", whole, seed, _choices(models[0]) | exact)
        whole.fit(model, callbacks=[lambda _: self.on_iteration("all rows")])
        return model if model.best_iteration_ >= _LEAST_ROUNDS * n_rounds else None

    def _parameters(self, candidate: Candidate) -> dict[str, Any]:
        own = dict(candidate.parameters)
        if has_constraints(self.settings.booster_parameters):
            own.pop("threshold_noise", None)  # Constraints rule it out.
        return own

    def _make(self, family: str, sample: Sample, seed: int, parameters: Mapping[str, Any]) -> Any:
        cls = getattr(tabwise, family + ("Regressor" if sample.labels is None else "Classifier"))
        model = cls(n_jobs=self.settings.n_jobs, random_state=self.settings.seed + seed, verbose=0)
        shared = self.settings.of_members(family == "Boost")
        shared = {name: value for name, value in shared.items() if hasattr(model, name)}
        return model.set_params(**{**parameters, **shared})

    def _probe(self, model: Any, train: Sample, deadline: float) -> None:
        """Time a step on a few rows, since only that tells what this machine can do."""
        few, n_rows = _few_rows(train), len(train.targets.weighted_rows())
        target = np.arange(len(few.y))  # Any that varies will do.
        moments: list[float] = []
        probe = tabwise.NeuralRegressor(model.network, n_jobs=self.settings.n_jobs, verbose=0)
        probe.set_params(max_epochs=3, patience=0, batch_size=_PROBE_ROWS)
        probe.set_params(time_limit=max(deadline - time.monotonic(), _LEAST_SECONDS))
        probe.fit(few.rows, target, callbacks=[lambda _: moments.append(time.monotonic())])
        per_row = np.diff(moments).min(initial=np.inf) / len(target)
        if _FEWEST_EPOCHS * per_row * n_rows > deadline - time.monotonic():
            raise TooSlow


def _few_rows(sample: Sample) -> Sample:
    rows = sample.targets.weighted_rows()
    size = min(len(rows), _PROBE_ROWS)
    return sample.take(np.sort(np.random.default_rng(0).choice(rows, size, replace=False)))


def _choices(booster: Any) -> dict[str, Any]:
    chosen = {name: value for name, value in booster.params_.items() if name not in _PER_FIT}
    return chosen | {"pilot_runs": False}
