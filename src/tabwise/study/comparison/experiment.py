"""All models on one table: tune them, fit every seed, and only then score the test rows.

With folds, each has its own training, validation and test rows, and its own tuning, so that no
choice is made on rows that score it.

Under a time limit, tuning gets at most half. Then every model is fitted once, with an equal share
of the time, and one that this cuts short is fitted again with what the others left. Further seeds
are fitted only for all models together, so that each is judged on the same number.
"""

import json
import math
import time
from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass, field, replace
from typing import Any

import numpy as np

from tabwise.study.dataset import Dataset
from tabwise.study.jobs import UNFINISHED, Job, Outcome
from tabwise.study.learners import Learner
from tabwise.study.options import Options
from tabwise.study.peers import PEERS
from tabwise.study.peers.base import can_all_stop_on
from tabwise.study.problem import Part, Prediction, Problem
from tabwise.study.specs import ModelSpec, describe_params, with_metric
from tabwise.study.store import Store
from tabwise.study.tuning.search import NoResult, Search
from tabwise.study.tuning.spaces import SpaceLike
from tabwise.study.workers import Workers, workers_for
from tabwise.support.progress import Bar, progress_bar
from tabwise.validation.metrics import Objective

_TUNING_SHARE = 0.5
# A fit that was cut short is repeated only if it can have this many times as long.
_LEAST_GAIN_IN_TIME = 1.5
_NO_TIME = "time_limit ran out before its turn."


@dataclass(frozen=True)
class Fit:
    """One seed of a model on one fold."""

    record: dict[str, Any]
    curve: np.ndarray
    prediction: Prediction  # For the test rows.


@dataclass(eq=False)
class Run:
    """One model with one set of parameters on one fold, over all seeds."""

    fold: int
    learner: Learner
    params: dict[str, Any]
    fits: dict[int, Fit] = field(default_factory=dict)  # By seed.
    model: Any = None  # Of the first seed, if this call fitted it.
    errors: list[str] = field(default_factory=list)
    limit: float = math.inf  # The seconds at which its first seed was cut short.

    @property
    def series(self) -> str:
        """The name of its fits in the store."""
        return json.dumps(describe_params(self.params), sort_keys=True)


@dataclass
class Variant:
    """One row of the results: a model with its default or its tuned parameters."""

    learner: Learner
    name: str
    runs: list[Run] = field(default_factory=list)  # By fold. Empty if tuning gave no result.
    searches: list[dict[str, Any]] = field(default_factory=list)  # Likewise, if it was tuned.
    error: str | None = None


@dataclass(frozen=True)
class Results:
    name: str
    folds: list[tuple[Problem, Part]]  # Each one's test rows are beside its problem.
    variants: list[Variant]
    n_jobs: int | None


class Experiment:
    """Making one checks the table and the models, and fits nothing."""

    def __init__(
        self,
        name: str,
        dataset: Dataset,
        specs: Sequence[ModelSpec],
        spaces: Mapping[str, SpaceLike],
        options: Options,
        store: Store,
    ) -> None:
        self._name, self._options, self._store = name, options, store
        folds, source = dataset.for_comparison(), dataset.source
        if store.is_first_format:
            specs = [spec.for_first_format() for spec in specs]
        learners = [spec.bind(folds[0][0], source.time_column) for spec in specs]
        self._folds = [
            (with_metric(problem, learners, source.metric, store.is_first_format), test)
            for problem, test in folds
        ]
        first = self._folds[0][0]
        dataset.check(first, [test for _, test in folds])
        self._learners = [_stopping_fairly(learner, first) for learner in learners]
        self._searches: dict[str, list[Search]] = {}
        for k, (problem, test) in enumerate(self._folds):
            self._store_of(k).require(problem.conditions() | {"test rows": problem.digest(test)})
            for spec, learner in zip(specs, self._learners, strict=True):
                own, space = self._store_of(k, spec.name), spaces.get(spec.name)
                own.require({"parameters": spec.identity})
                if options.is_tuning and (learner.family or space is not None):
                    search = Search(learner, space, problem, options, own)
                    self._searches.setdefault(spec.name, []).append(search)

    @property
    def tunes(self) -> bool:
        return bool(self._searches)

    def run(self, n_seeds: int, client: Any, deadline: float) -> Results:
        workers = [workers_for(problem, client) for problem, _ in self._folds]
        tuning_deadline = time.monotonic() + _TUNING_SHARE * _seconds_until(deadline)
        variants: list[Variant] = []
        for learner in self._learners:
            runs = [Run(k, learner, {}) for k in range(len(self._folds))]
            variants.append(Variant(learner, "default", runs))
            if learner.name in self._searches:
                variants.append(self._tune(variants[-1], workers, tuning_deadline))
        runs = list(dict.fromkeys(run for variant in variants for run in variant.runs))
        for run in runs:
            self._restore(run, n_seeds)
        self._fit_seeds(runs, workers, n_seeds, deadline)
        for problem, test in self._folds:
            for part in (problem.train, problem.validation, test):
                part.features.forms.clear()
        return Results(self._name, self._folds, variants, self._options.n_jobs)

    def _store_of(self, fold: int, model: str = "") -> Store:
        """The first fold goes by the table's name, so that other folds of it are noticed."""
        return self._store.of(f"{self._name} (fold {fold})" if fold else self._name, model)

    def _tune(self, default: Variant, workers: list[Workers], deadline: float) -> Variant:
        searches, tuned = (
            self._searches.pop(default.learner.name),
            Variant(default.learner, "tuned"),
        )
        for search, untuned in zip(searches, default.runs, strict=True):
            n_left = len(searches) - untuned.fold + sum(map(len, self._searches.values()))
            seconds = _seconds_until(deadline) / n_left
            if seconds <= 0 and not (default.learner.can_stop or search.best):
                return Variant(default.learner, "tuned", error=_NO_TIME)
            try:
                best = search.run(workers[untuned.fold], keeps_model=False, seconds=seconds)
            except NoResult as error:
                return Variant(default.learner, "tuned", error=str(error))
            params, trials = best.proposal.params, [trial.summary() for trial in search.trials]
            # Where the defaults won, both variants share their fits.
            tuned.runs.append(Run(untuned.fold, default.learner, params) if params else untuned)
            tuned.searches.append(
                {
                    "seconds": max(trial["elapsed"] for trial in trials),
                    "best_trial": best.number,
                    "ran_out_of_time": best.outcome.state == UNFINISHED,
                    "trials": trials,
                }
            )
        return tuned

    def _restore(self, run: Run, n_seeds: int) -> None:
        n_rows = len(self._folds[run.fold][1].y)
        for seed, stored in self._store_of(run.fold, run.learner.name).read(run.series).items():
            if seed < n_seeds:
                prediction = _unpack(stored.prediction, n_rows, stored.record)
                run.fits[seed] = Fit(stored.record, stored.curve, prediction)

    def _fit_seeds(
        self, runs: list[Run], workers: list[Workers], n_seeds: int, deadline: float
    ) -> None:
        def missing(seeds: Sequence[int]) -> list[tuple[Run, int]]:
            # Seed by seed, so that a change in the machine's load weighs on all models alike.
            return [(run, seed) for seed in seeds for run in runs if seed not in run.fits]

        title = f"Fitting seeds on {self._name}" if self._name else "Fitting seeds"
        with progress_bar(title, len(missing(range(n_seeds))), self._options.verbose) as bar:
            if deadline == math.inf:
                self._fit(missing(range(n_seeds)), workers, deadline, bar)
                return
            self._fit(missing([0]), workers, deadline, bar)
            cut = [run for run in runs if run.limit < math.inf]
            if _seconds_until(deadline) > _LEAST_GAIN_IN_TIME * sum(run.limit for run in cut):
                self._fit([(run, 0) for run in cut], workers, deadline, None)
            for seed in range(1, n_seeds):
                wanted = [(run, seed) for run, _ in missing([seed]) if run.fits]
                if wanted and sum(_cost(run) for run, _ in wanted) > _seconds_until(deadline):
                    break
                self._fit(wanted, workers, deadline, bar)

    def _fit(
        self,
        wanted: list[tuple[Run, int]],
        workers: list[Workers],
        deadline: float,
        bar: Bar | None,
    ) -> None:
        wanted = sorted(wanted, key=lambda each: each[0].fold)

        def jobs(fold: int) -> Iterator[tuple[tuple[Run, Job], Job]]:
            for place, (run, seed) in enumerate(wanted):
                if run.fold != fold:
                    continue
                left = _seconds_until(deadline)
                if left <= 0 and (place or fold) and not run.learner.can_stop:
                    run.errors += [_NO_TIME] * (seed == 0)
                    continue
                seconds = min(run.limit, left) if seed else left / (len(wanted) - place)
                keep_below = -math.inf if seed else math.inf
                n_jobs = self._options.n_jobs
                job = Job(run.learner, run.params, seed, n_jobs, None, seconds, keep_below)
                yield (run, job), job

        for fold, (_, test) in enumerate(self._folds):
            for (run, job), outcome in workers[fold].run(jobs(fold), test.features):
                self._record(run, job, outcome)
                if bar is not None:
                    bar.advance(run.learner.name)

    def _record(self, run: Run, job: Job, outcome: Outcome) -> None:
        """Failures and fits that were cut short are not stored, so a later call tries again."""
        if outcome.error is not None:
            run.errors.append(outcome.error)
            return
        seed, prediction, was_cut = job.seed, outcome.prediction, outcome.state == UNFINISHED
        assert seed is not None
        assert prediction is not None
        if seed == 0:
            run.model, run.limit = outcome.model, job.seconds if was_cut else math.inf
        elif was_cut and run.limit == math.inf:
            return  # It would pull down the mean of the seeds that were fitted in full.
        record = {
            "state": outcome.state,
            "score": outcome.score,
            "seconds": outcome.seconds,
            "predict_seconds": outcome.predict_seconds,
            "size": outcome.size,
            "has_chosen": prediction.chosen is not None,
        }
        run.fits[seed] = Fit(record, outcome.curve, prediction)
        if not was_cut:
            store = self._store_of(run.fold, run.learner.name)
            store.write(run.series, seed, record, outcome.curve, _pack(prediction))


def _stopping_fairly(learner: Learner, problem: Problem) -> Learner:
    """A model stops on the comparison's metric only where every library could do the same."""
    follows_metric = learner.objective == Objective() and can_all_stop_on(problem, PEERS)
    return replace(learner, stops_on_loss=not follows_metric)


def _seconds_until(deadline: float) -> float:
    return deadline - time.monotonic()


def _cost(run: Run) -> float:
    """The seconds that one more seed should take. It predicts three times: see `run_job`."""
    record = run.fits[max(run.fits)].record
    return record["seconds"] + 3 * record["predict_seconds"]


def _pack(prediction: Prediction) -> np.ndarray:
    values, chosen = prediction
    return values if chosen is None else np.column_stack([values, chosen])


def _unpack(stored: np.ndarray, n_rows: int, record: Mapping[str, Any]) -> Prediction:
    values = stored if len(stored) == n_rows else stored.reshape(n_rows, -1)
    if record.get("has_chosen"):
        return Prediction(values[:, :-1], values[:, -1].astype(np.intp))
    return Prediction(values)
