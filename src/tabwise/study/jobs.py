"""The unit of work: one fit for a seed, or one on each fold for a trial.

A job needs nothing but its arguments and writes nowhere, so it runs alike here and on a worker.
"""

import math
import pickle
import time
from collections.abc import Callable, Sequence
from contextlib import nullcontext
from dataclasses import dataclass, field, replace
from typing import Any

import numpy as np

from tabwise.boost.auto.reuse import Reuse
from tabwise.study.inner_fits import inner_fit
from tabwise.study.learners import Learner
from tabwise.study.problem import Features, Prediction, Problem

COMPLETE, PRUNED, FAILED, UNFINISHED = "complete", "pruned", "failed", "unfinished"
# A first prediction pays for imports and caches, which matters only if predicting is quick.
_QUICK_SECONDS = 2.0
_LONGEST_ERROR = 500
_REUSE = "what trials share"


@dataclass(frozen=True)
class Job:
    learner: Learner
    params: dict[str, Any]
    seed: int | None
    n_jobs: int | None
    # From the best loss so far at each round. It returns True to prune the fit.
    should_prune: Callable[[Sequence[float]], bool] | None = None
    seconds: float = math.inf  # A fit that has rounds is stopped after this long.
    keep_below: float = -math.inf  # The model comes back if its loss is below this.
    # Trials share bins and the like. Other fits do not, since they are timed beside the peers'.
    is_trial: bool = False


@dataclass
class Outcome:
    state: str
    score: float = math.nan  # On the validation rows; with folds, the mean of theirs.
    seconds: float = 0.0
    curve: np.ndarray = field(default_factory=lambda: np.zeros(0))
    error: str | None = None
    model: Any = None
    fold_scores: list[float] = field(default_factory=list)  # Empty with a single split.
    settled: dict[str, float] = field(default_factory=dict)  # See `Learner.settled`.
    # These three are only for a job that was given test rows.
    prediction: Prediction | None = None
    predict_seconds: float = math.nan
    size: int | None = None


class _Monitor:
    def __init__(self, job: Job, problem: Problem) -> None:
        self._should_prune, self._loss = job.should_prune, problem.loss
        self._deadline = time.monotonic() + job.seconds
        self._best_so_far: list[float] = []
        self.curve: list[float] = []
        self.state = COMPLETE

    def __call__(self, score: float) -> bool:
        self.curve.append(score)
        before = self._best_so_far[-1] if self._best_so_far else math.inf
        self._best_so_far.append(min(before, self._loss(score)))
        if self._should_prune is not None and self._should_prune(self._best_so_far):
            self.state = PRUNED
        elif time.monotonic() > self._deadline:
            self.state = UNFINISHED
        return self.state != COMPLETE


def run_job(job: Job, problem: Problem, test: Features | None = None) -> Outcome:
    """Fit and score. Whatever the estimator raises is an outcome too."""
    started = time.perf_counter()
    try:
        with inner_fit():
            return _run_folds(job, problem) if problem.other_folds else _run(job, problem, test)
    except Exception as error:
        return failure(error, time.perf_counter() - started)


def end_trials(problem: Problem) -> None:
    """Free what the trials have shared."""
    for fold in problem.folds:
        fold.train.features.forms.pop(_REUSE, None)


def failure(error: BaseException, seconds: float = 0.0) -> Outcome:
    text = " ".join(f"{type(error).__name__}: {error}".split())
    return Outcome(FAILED, seconds=seconds, error=text[:_LONGEST_ERROR])


def refit(job: Job, whole: Problem, settled: dict[str, float]) -> Any:
    """A model of all rows, with what early stopping settled on the folds."""
    estimator = job.learner.configure(job.params, job.seed, job.n_jobs)
    with inner_fit():
        job.learner.refit(estimator, whole, settled)
    return job.learner.for_users(estimator, whole)


def _run_folds(job: Job, problem: Problem) -> Outcome:
    """Pruning goes by the first fold's curve, so a hopeless trial costs less than one fit."""
    deadline, outcomes = time.monotonic() + job.seconds, list[Outcome]()
    job, state = replace(job, keep_below=-math.inf), COMPLETE
    for fold in problem.folds:
        seconds = deadline - time.monotonic()
        if outcomes and seconds <= 0:
            state = UNFINISHED
        if state != COMPLETE:
            break
        outcomes.append(_run(replace(job, seconds=seconds), fold, None))
        job, state = replace(job, should_prune=None), outcomes[-1].state
    scores, first = [each.score for each in outcomes], outcomes[0]
    return Outcome(
        state,
        math.fsum(scores) / len(scores),
        sum(each.seconds for each in outcomes),
        first.curve,
        fold_scores=scores,
        settled={n: float(np.mean([each.settled[n] for each in outcomes])) for n in first.settled},
    )


def _run(job: Job, problem: Problem, test: Features | None) -> Outcome:
    learner = job.learner
    estimator = learner.configure(job.params, job.seed, job.n_jobs)
    # Encoding is done once for all fits, so it is no part of this one's time.
    learner.inputs(problem, problem.train.features)
    learner.inputs(problem, problem.validation.features)
    watch, started = _Monitor(job, problem), time.perf_counter()
    reuse = problem.train.features.forms.setdefault(_REUSE, Reuse()) if job.is_trial else None
    with learner.time_limit(estimator, job.seconds), reuse.active() if reuse else nullcontext():
        learner.fit(estimator, problem, watch)
    outcome = Outcome(watch.state, seconds=time.perf_counter() - started)
    outcome.settled = learner.settled(estimator)
    if not np.isnan(watch.curve).all():
        outcome.curve = np.array(watch.curve, np.float64)
    if test is not None:
        outcome.size = _size(estimator)  # Before a prediction adds caches to it.
    prediction = _predict(job, estimator, problem, problem.validation.features)
    outcome.score = problem.score(problem.validation, prediction)
    if not math.isfinite(outcome.score):
        raise ValueError(f"{problem.metric.name} is {outcome.score} on the validation rows.")
    if test is not None:
        learner.inputs(problem, test)
        timings: list[float] = []
        while len(timings) < 2 and sum(timings) < _QUICK_SECONDS:
            started = time.perf_counter()
            outcome.prediction = _predict(job, estimator, problem, test)
            timings.append(time.perf_counter() - started)
        outcome.predict_seconds = min(timings)
    if outcome.state != PRUNED and problem.loss(outcome.score) < job.keep_below:
        outcome.model = learner.for_users(estimator, problem)
    return outcome


def _predict(job: Job, estimator: Any, problem: Problem, rows: Features) -> Prediction:
    inputs = job.learner.inputs(problem, rows)
    prediction = job.learner.predict(estimator, problem.labels, inputs, rows.offset)
    if not np.isfinite(prediction.values).all():
        raise ValueError("Some of its predictions are NaN or infinite.")
    return prediction


def _size(estimator: Any) -> int | None:
    """The bytes of its pickle: the one measure that every library has. It is only counted."""
    try:
        return len(pickle.dumps(estimator, pickle.HIGHEST_PROTOCOL))
    except (pickle.PicklingError, AttributeError, TypeError):
        return None
