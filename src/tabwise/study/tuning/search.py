"""One search: propose trials, have them run, and record each, until the budget is spent."""

import itertools
import json
import math
import time
from collections.abc import Iterator
from dataclasses import dataclass, field
from typing import Any

from tabwise.study.jobs import COMPLETE, FAILED, UNFINISHED, Job, Outcome, end_trials
from tabwise.study.learners import Learner, is_seed
from tabwise.study.options import Options
from tabwise.study.problem import Problem
from tabwise.study.specs import describe_params
from tabwise.study.store import Store, Stored
from tabwise.study.tuning.pruning import make_pruner
from tabwise.study.tuning.sampler import Proposal, Sampler
from tabwise.study.tuning.spaces import SpaceLike, built_in_space, users_space
from tabwise.study.workers import Workers
from tabwise.support.progress import progress_bar

_SERIES, _RUNNING = "trials", "running"
# A trial during which the process died this often is taken to be the cause.
_MOST_CRASHES = 2
# With nothing but failures by then, the fault lies in the model or the table.
_MOST_FAILURES_AT_FIRST = 20
_DEFAULTS = Proposal({}, {}, {})


class NoResult(RuntimeError):
    """Every trial of a search failed."""


@dataclass
class Trial:
    number: int
    proposal: Proposal
    started: float  # On the search's clock, which stands still between two calls.
    ended: float = 0.0
    n_attempts: int = 1
    outcome: Outcome = field(default_factory=lambda: Outcome(_RUNNING))

    def summary(self) -> dict[str, Any]:
        outcome = self.outcome
        return {
            "number": self.number,
            "state": outcome.state,
            "score": None if math.isnan(outcome.score) else outcome.score,
            "fold_scores": outcome.fold_scores,
            "rounds": len(outcome.curve) or None,
            "seconds": outcome.seconds,
            "elapsed": self.ended,
            "error": outcome.error,
            "params": describe_params(self.proposal.params),
        }


class Search:
    """With a built-in space, trial 0 is the model as given, so tuning cannot make it worse."""

    def __init__(
        self,
        learner: Learner,
        space: SpaceLike | None,
        problem: Problem,
        options: Options,
        store: Store,
    ) -> None:
        self._learner, self._problem, self._options = learner, problem, options
        self._store, self._is_built_in = store, space is None
        if space is not None:
            space = users_space(space)
        elif learner.family is not None:
            space = built_in_space(learner.family, learner.fixed, problem)
        else:
            raise ValueError(f"{learner.name!r} has no built-in search space. Give one as space=.")
        # A misspelt parameter would fail every trial, so it is refused now.
        learner.configure(Sampler(space, 0).ask(0).params, None, None)
        self._sampler = Sampler(space, options.seed)
        self._crashes: dict[int, int] = {}
        self._trials: dict[int, Trial] = {}
        self.best_model: Any = None
        self._deadline = math.inf  # Of this call alone, on the same clock.
        self._spent = self._origin = 0.0  # The seconds of earlier calls, and the clock's zero.
        self._restore()

    @property
    def trials(self) -> list[Trial]:
        return [self._trials[number] for number in sorted(self._trials)]

    @property
    def best(self) -> Trial | None:
        """One that ran out of time counts only if none finished."""
        for state in (COMPLETE, UNFINISHED):
            if trials := [trial for trial in self.trials if trial.outcome.state == state]:
                return min(trials, key=lambda trial: self._problem.loss(trial.outcome.score))
        return None

    def job_for(self, params: dict[str, Any], **limits: Any) -> Job:
        has_seed = any(map(is_seed, [*self._learner.fixed, *params]))
        seed = None if has_seed else self._options.seed
        return Job(self._learner, params, seed, self._options.n_jobs, **limits)

    def run(self, workers: Workers, keeps_model: bool, seconds: float = math.inf) -> Trial:
        """Spend what is left of the budget, but at most `seconds`, and return the best trial."""
        options = self._options
        self._origin = time.monotonic() - self._spent
        self._deadline = self._spent + seconds
        total = options.n_trials and options.n_trials - len(self._trials)
        try:
            with progress_bar(f"Tuning {self._learner.name}", total, options.verbose) as bar:
                for trial, outcome in workers.run(self._jobs(keeps_model)):
                    self._finish(trial, outcome)
                    bar.advance(f"best {self.best.outcome.score:.5g}" if self.best else "")
        except BaseException:
            # The process lives, so these trials are not to blame.
            for trial in self.trials:
                if trial.outcome.state == _RUNNING:
                    self._store.remove(_SERIES, trial.number)
            raise
        finally:
            end_trials(self._problem)
        if (best := self.best) is None:
            raise NoResult(
                f"None of the {len(self._trials)} trials of {self._learner.name!r} gave a result. "
                f"The first ended with {self.trials[0].outcome.error}"
            )
        return best

    def _clock(self) -> float:
        return time.monotonic() - self._origin

    def _jobs(self, keeps_model: bool) -> Iterator[tuple[Trial, Job]]:
        options = self._options
        for number in itertools.islice(itertools.count(), options.n_trials):
            if number in self._trials:
                continue
            now = self._clock()
            seconds = (options.seconds or math.inf) - now
            n_failed = sum(trial.outcome.state == FAILED for trial in self._trials.values())
            best = self.best
            if self._trials and seconds <= 0:
                self._record_as_spent(now)
                return
            if (seconds := min(seconds, self._deadline - now)) <= 0 and self._trials:
                return
            if best is None and n_failed >= _MOST_FAILURES_AT_FIRST:
                return
            is_default = self._is_built_in and number == 0
            proposal = _DEFAULTS if is_default else self._sampler.ask(number)
            n_attempts = self._crashes.get(number, 0) + 1
            trial = self._trials[number] = Trial(number, proposal, now, 0.0, n_attempts)
            self._write(trial)
            finished = [t.outcome for t in self._trials.values() if t.outcome.state == COMPLETE]
            curves = [self._problem.loss(outcome.curve) for outcome in finished]
            to_beat = min((self._problem.loss(each.score) for each in finished), default=math.inf)
            pruner = make_pruner(curves) if options.pruning else None
            limits = {
                "should_prune": pruner and pruner.should_prune,
                "seconds": seconds,
                "keep_below": to_beat if keeps_model else -math.inf,
            }
            yield trial, self.job_for(proposal.params, is_trial=True, **limits)

    def _record_as_spent(self, now: float) -> None:
        """The budget may end between two trials. A later call must not find some of it left."""
        if all(trial.outcome.state != _RUNNING for trial in self._trials.values()):
            last = max(self._trials.values(), key=lambda trial: trial.ended)
            if last.ended < (self._options.seconds or math.inf):
                last.ended = now
                self._write(last)

    def _finish(self, trial: Trial, outcome: Outcome) -> None:
        model, outcome.model = outcome.model, None
        trial.outcome, trial.ended = outcome, self._clock()
        self._write(trial)
        self._sampler.tell(trial.number, *self._result(outcome))
        if trial is self.best:
            self.best_model = model

    def _result(self, outcome: Outcome) -> tuple[float | None, bool]:
        loss = None if outcome.state == FAILED else self._problem.loss(outcome.score)
        return loss, outcome.state == COMPLETE

    def _write(self, trial: Trial) -> None:
        record = trial.summary() | {
            "draws": trial.proposal.draws,
            "ranges": trial.proposal.ranges,
            "started": trial.started,
            "attempts": trial.n_attempts,
            "settled": trial.outcome.settled,
        }
        self._store.write(_SERIES, trial.number, record, trial.outcome.curve)

    def _restore(self) -> None:
        options = self._options
        stored = self._store.read(_SERIES)
        if all(each.record["state"] == FAILED for each in stored.values()):
            # There is nothing to lose, and the cause may have been mended since.
            for number in stored:
                self._store.remove(_SERIES, number)
            stored = {}
        search = {"space": self._is_built_in, "pruning": bool(options.pruning)}
        self._store.require(search | {"random_state": int(options.seed)}, _SERIES)
        # A smaller budget than before sees only the trials that it would have paid for.
        seconds, n_trials = options.seconds or math.inf, options.n_trials or math.inf
        trials = [self._read(number, each) for number, each in stored.items() if number < n_trials]
        trials = [trial for trial in trials if trial.started < seconds or trial.number == 0]
        self._spent = max((trial.ended for trial in trials), default=0.0)
        for trial in trials:
            state = trial.outcome.state
            if state == _RUNNING and trial.n_attempts >= _MOST_CRASHES:
                error = f"The process died during it, {trial.n_attempts} times."
                trial.outcome, trial.ended = Outcome(FAILED, error=error), trial.started
                self._write(trial)
            elif state == _RUNNING:
                self._crashes[trial.number] = trial.n_attempts
                continue
            elif state == UNFINISHED and self._spent < seconds:
                continue
            self._trials[trial.number] = trial
            if trial.proposal.draws:
                self._sampler.recall(trial.proposal, *self._result(trial.outcome))

    def _read(self, number: int, stored: Stored) -> Trial:
        record = stored.record
        # A built-in space draws plain values, and may differ from one release to the next.
        proposal = Proposal(record["params"], record["draws"], record["ranges"])
        if not self._is_built_in:
            replayed = self._sampler.replay(proposal.draws, number)
            if replayed is None or not _is_same(replayed, proposal):
                raise self._store.mismatch("space")
            proposal = replayed
        score = math.nan if record["score"] is None else record["score"]
        outcome = Outcome(record["state"], score, record["seconds"], stored.curve, record["error"])
        outcome.fold_scores = record.get("fold_scores", [])
        outcome.settled = record.get("settled", {})
        times = record["started"], record["elapsed"]
        return Trial(number, proposal, *times, record["attempts"], outcome)


def _is_same(replayed: Proposal, stored: Proposal) -> bool:
    params = json.dumps(describe_params(replayed.params), sort_keys=True)
    return params == json.dumps(stored.params, sort_keys=True) and replayed.ranges == stored.ranges
