"""The parameters and the `fit` that `AutoClassifier` and `AutoRegressor` share."""

import math
import time
import warnings
from collections.abc import Callable, Iterator, Mapping, Sequence
from dataclasses import KW_ONLY, dataclass, replace
from typing import TYPE_CHECKING, Any, Self

import numpy as np
from sklearn.base import is_classifier

from tabwise.callbacks import Callback, Step
from tabwise.estimator.decisions import DecisionMixin
from tabwise.study.blending.auto import baseline, leaderboard
from tabwise.study.blending.auto.portfolio import choose_candidates
from tabwise.study.blending.auto.scheduler import Entry, Scheduler
from tabwise.study.blending.auto.settings import Settings
from tabwise.study.blending.auto.trainer import Trainer
from tabwise.study.blending.base import BaseBlend
from tabwise.study.blending.inputs import Sample, learn_labels, read_eval_sets
from tabwise.study.inner_fits import inner_fit
from tabwise.study.options import RandomState
from tabwise.support.extras import is_installed, require
from tabwise.support.progress import progress_bar
from tabwise.support.types import (
    Columns,
    EvalSet,
    Splitter,
    TableLike,
    TargetLike,
    VectorLike,
)
from tabwise.table import Encoded, Schema
from tabwise.table.alignment import warn_if_misaligned
from tabwise.table.targets import class_weights
from tabwise.validation.drift import TrainingSummary
from tabwise.validation.leaks import warn_of_leaks
from tabwise.validation.metrics import Metric, MetricLike
from tabwise.validation.splits import eval_pairs
from tabwise.validation.times import read_times, warn_if_leaning_on_dates

if TYPE_CHECKING:
    import polars as pl

# Kept back for the last model to stop and for scoring the blend: a share of the limit, and seconds.
_CLOSING_SHARE, _CLOSING_SECONDS = 0.03, 0.2
_NO_TIME = "time_limit ran out before even the first model was trained in full. Raise it."
_NO_TORCH = (
    "PyTorch is not installed, so only boosters are blended. Install it with: pip install "
    "'tabwise[neural]', or set use_networks=False."
)


@dataclass(repr=False, eq=False)
class AutoModel(BaseBlend):
    time_limit: float = 300
    _: KW_ONLY
    use_networks: bool | None = None
    validation: int | float | Splitter | None = None
    eval_metric: MetricLike | Sequence[MetricLike] | None = None
    monotone_constraints: Mapping[str | int, int] | Sequence[int] | None = None
    categorical_features: Columns | None = None
    text_features: Columns | bool | None = None
    time_column: str | int | None = None
    n_jobs: int | None = None
    random_state: RandomState = 0
    verbose: int | None = None

    def fit(
        self,
        X: TableLike,
        y: TargetLike,
        sample_weight: VectorLike | None = None,
        *,
        groups: VectorLike | None = None,
        eval_set: EvalSet | None = None,
        eval_sample_weight: VectorLike | None = None,
        callbacks: Callback | Sequence[Callback] | None = None,
        offset: VectorLike | None = None,
        eval_offset: VectorLike | None = None,
    ) -> Self:
        """Train on a table as it is. A fit that fails leaves the model as it was.

        Parameters
        ----------
        X : table
            The rows, with any types of column.
        y : vector
            Labels or numbers. A regressor also takes several columns of numbers.
        sample_weight : vector, optional
            How much each row counts.
        groups : vector, optional
            Ids whose rows stay on one side of every split.
        eval_set : pair (X, y), or a list of pairs, optional
            Rows that are scored and never trained on. The last takes the place of the folds.
        eval_sample_weight, eval_offset : vector, or a list with one for each eval set, optional
            Those of `eval_set`.
        callbacks : callable or list of callables, optional
            Each gets a `tabwise.callbacks.Step` whenever the weights are new, and returns True to
            stop.
        offset : vector, optional
            Added to each booster's raw score, here and when predicting. Networks take none.

        Returns
        -------
        self
        """
        started, settings = time.monotonic(), Settings.of(self)
        listed = [callbacks] if callable(callbacks) else list(callbacks or ())
        if not all(map(callable, listed)):
            raise TypeError("callbacks must be a function or a list of functions.")
        warn_if_misaligned(X, y=y, sample_weight=sample_weight, groups=groups, offset=offset)
        for X_eval, y_eval in eval_pairs(eval_set):
            warn_if_misaligned(X_eval, y=y_eval)
        schema, table = Schema.learn(X, self.categorical_features, self.text_features)
        labels = learn_labels(y, table.n_rows) if is_classifier(self) else None
        whole = Sample.read(Encoded(schema, table), y, sample_weight, offset, labels)
        name = type(self).__name__
        sets = read_eval_sets(eval_set, eval_sample_weight, eval_offset, schema, labels, name)
        metrics = settings.metrics(whole.targets.task)
        for metric in metrics:
            metric.check(whole.targets.y, weights=whole.targets.weights)
        if type(X) is not Encoded:
            warn_of_leaks(schema, table, whole.targets.y, self.time_column)
        self._check_eval_sets(whole, sets, groups)
        if isinstance(self, DecisionMixin):
            self._check_decisions(labels)

        why_no_networks = self._why_no_networks(settings, whole)
        has_own_split = bool(sets) or self.validation is not None
        candidates = choose_candidates(whole, why_no_networks, has_own_split)
        closing = min(_CLOSING_SHARE * self.time_limit + _CLOSING_SECONDS, self.time_limit / 4)
        deadline = started + self.time_limit - closing
        deciding = f"eval_{len(sets) - 1}" if sets else "validation"
        curves: dict[str, list[float]] = {metric.name: [] for metric in metrics}

        def on_stage(scheduler: Scheduler) -> bool:
            scores = {metric.name: scheduler.score(metric, scheduler.n_folds) for metric in metrics}
            for key, score in scores.items():
                curves[key].append(score)
            step = Step(self, len(curves[metrics[0].name]), {deciding: scores})
            wishes = [callback(step) for callback in listed]
            return any(wishes)

        with progress_bar("Seconds", math.ceil(self.time_limit), self.verbose) as bar, inner_fit():
            trainer = Trainer(settings, _counting_seconds(started, bar.advance))
            first = self._fit_baseline(trainer, whole, sets, groups, deadline)
            if not (folds := first.folds).splits:
                return self._conclude_alone(first.entry, whole)
            scheduler = Scheduler(first.entry, candidates, folds, trainer, deadline, on_stage)
            scheduler.run()
        if first.was_cut:
            warnings.warn(_NO_TIME, stacklevel=2)
        self._conclude(scheduler, metrics, {deciding: curves}, time.monotonic() - started)
        # Thresholds and calibration are to undo the distortion of class_weight.
        as_given = folds if sets else replace(folds, pool=whole)
        held = as_given.held_out(scheduler.n_folds, scheduler.has_refitted_all)
        self._learn_from_held_out(held, scheduler.blended_scores(scheduler.n_folds))
        for i, other in reversed(list(enumerate(sets[:-1]))):
            raw = self._raw(other.rows, other.offset)
            scores = {metric.name: [other.targets.score(metric, raw)] for metric in metrics}
            self._record({f"eval_{i}": scores} | self.evals_result_)
        if not (sets or folds.is_forward) and (importances := self._importances()) is not None:
            warn_if_leaning_on_dates(schema, importances)
        return self

    @property
    def leaderboard_(self) -> "pl.DataFrame":
        """The blend and every candidate: scores, weight, folds, seconds, and why one is out."""
        self._check_fitted()
        return leaderboard.to_frame(self._leaderboard)

    def _with_class_weights(self, sample: Sample) -> Sample:
        if sample.labels is None:
            return sample
        targets, given = sample.targets, getattr(self, "class_weight", None)
        weights = class_weights(given, sample.labels, targets.y, targets.weights)
        return replace(sample, targets=replace(targets, weights=weights))

    def _check_eval_sets(self, whole: Sample, sets: list[Sample], groups: object) -> None:
        if any(each.targets.y.shape[1:] != whole.targets.y.shape[1:] for each in sets):
            raise ValueError("eval_set's y has other columns than y.")
        if any((each.offset is None) != (whole.offset is None) for each in sets):
            raise ValueError("Give both offset and each eval set's eval_offset, or neither.")
        for name, value in {"validation": self.validation, "groups": groups}.items():
            if sets and value is not None:
                message = f"{name} has no effect: eval_set is given, so no rows are held out."
                warnings.warn(message, stacklevel=3)

    def _fit_baseline(
        self,
        trainer: Trainer,
        whole: Sample,
        sets: list[Sample],
        groups: VectorLike | None,
        deadline: float,
    ) -> baseline.Baseline:
        times = read_times(whole.rows.schema, whole.rows.table, self.time_column)
        whole = self._with_class_weights(whole)
        if sets:
            return baseline.with_eval_set(trainer, whole, sets[-1], times, deadline)
        return baseline.with_own_folds(trainer, whole, self.validation, groups, times, deadline)

    def _why_no_networks(self, settings: Settings, whole: Sample) -> str:
        if name := settings.beyond_networks or ("offset" if whole.offset is not None else None):
            if self.use_networks:
                raise ValueError(f"use_networks is True, but networks take no {name}.")
            return f"networks take no {name}"
        if self.use_networks:
            require("torch", "neural")
        elif self.use_networks is not None:
            return "use_networks is False"
        elif not is_installed("torch"):
            warnings.warn(_NO_TORCH, stacklevel=3)
            return "PyTorch is not installed"
        return ""

    def _conclude_alone(self, booster: Entry, whole: Sample) -> Self:
        if isinstance(self, DecisionMixin):
            self._check_decisions(whole.labels, has_held_out_rows=False)
        self._adopt_members(whole.rows, [booster.refitted], np.ones(1))
        self._learn_from_held_out(None, None)
        self._record({})
        self._leaderboard = leaderboard.single_booster(booster.seconds)
        return self

    def _conclude(
        self, scheduler: Scheduler, metrics: list[Metric], curves: Any, seconds: float
    ) -> None:
        members, weights = [], []
        # Forward in time, only the first fold's models have seen nearly all rows.
        step = scheduler.n_folds if scheduler.folds.is_forward else 1
        for entry in scheduler.running:
            if entry.weight:
                own = [fit.model for fit in entry.fits[::step]]
                own = own if entry.refitted is None else [entry.refitted]
                members += own
                weights += [entry.weight / len(own)] * len(own)
        self._adopt_members(scheduler.folds.whole.rows, members, np.array(weights))
        self._record(curves)
        self._leaderboard = leaderboard.from_scheduler(scheduler, metrics[0], seconds)

    def _adopt_members(self, rows: Encoded, members: list[Any], weights: np.ndarray) -> None:
        self._adopt(rows.schema, members, weights)
        self._summary = TrainingSummary.learn(rows.schema, rows.table, self._importances())
        for member in members:
            member._summary = None  # The file needs one, and not one for each fold.

    def _importances(self) -> np.ndarray | None:
        """The boosters' shares of the gain, by weight."""
        pairs = zip(self.weights_, self.estimators_, strict=True)
        parts = [w * each.feature_importances_ for w, each in pairs if hasattr(each, "forest_")]
        return np.sum(parts, axis=0) if parts else None

    def _members(self, X: Any) -> Iterator[tuple[float, Any, Any]]:
        for weight, member, rows in super()._members(X):
            member.n_jobs = self.n_jobs
            yield weight, member, rows

    def __setstate__(self, state: dict[str, Any]) -> None:
        if "_standings" in state:  # The leaderboard's name in pickles of the first release.
            state["_leaderboard"] = state.pop("_standings")
        super().__setstate__(state)

    def _get_state(self) -> tuple[dict[str, Any], dict[str, np.ndarray]]:
        state, arrays = super()._get_state()
        return state | {"leaderboard": self._leaderboard}, arrays

    def _set_state(self, state: dict[str, Any], arrays: dict[str, np.ndarray]) -> None:
        super()._set_state(state, arrays)
        self._leaderboard = leaderboard.checked(state["leaderboard"])


def _counting_seconds(started: float, advance: Callable[[str], None]) -> Callable[[str], None]:
    """A function to call often with a note. It advances a bar once for each second that passed."""
    n_counted = 0

    def count(note: str) -> None:
        nonlocal n_counted
        while time.monotonic() >= started + n_counted + 1:
            n_counted += 1
            advance(note)

    return count
