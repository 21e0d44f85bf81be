"""How the automatic blend spends the time that the default booster has left.

The other candidates take their turns on the booster's own folds. After each, the weights are
learned again. Time that is still left goes to more seeds of those that have a weight, for as long
as they improve the blend.
"""

import time
from collections.abc import Callable, Sequence
from dataclasses import dataclass, field
from typing import Any

import numpy as np

from tabwise.boost.loop.stopping import as_loss
from tabwise.study.blending.auto.portfolio import Candidate
from tabwise.study.blending.auto.trainer import Fitted, TooSlow, Trainer
from tabwise.study.blending.folds import Folds
from tabwise.study.blending.weights import learn_weights
from tabwise.validation.metrics import Metric

_REFIT_COST = 1.3  # In fits of one fold. It has a quarter more rows.
# So many scored rows can tell that a candidate will get no weight, which saves its other folds.
_ROWS_TO_JUDGE = 1_000
# Weights that are learned on few rows follow their noise. So the default booster is given as much
# weight in advance as this many rows would have.
_ROWS_FOR_BOOSTER = 200
# Another seed of each fold must lower the blend's loss by this share for a further one to follow.
_LEAST_GAIN = 0.002
_MOST_MODELS = 15  # Of one candidate. Each slows prediction.
# A network that diverges or is too large must not end the whole fit.
_FAILURES = (ValueError, RuntimeError, MemoryError, FloatingPointError)


@dataclass(eq=False)
class Entry:
    """A candidate's record."""

    candidate: Candidate
    fits: list[Fitted] = field(default_factory=list)  # Fold by fold, and then again for each seed.
    refitted: Any = None  # A model of all rows, which stands in for those of the folds.
    weight: float = 0.0
    seconds: float = 0.0
    note: str = ""

    @property
    def cost(self) -> float:
        """The seconds that one more fold should take."""
        return float(np.mean([fit.seconds for fit in self.fits]))


class Scheduler:
    def __init__(
        self,
        booster: Entry,
        others: Sequence[Candidate],
        folds: Folds,
        trainer: Trainer,
        deadline: float,
        on_stage: Callable[["Scheduler"], bool],
    ) -> None:
        """``booster`` has its scores for every fold.

        ``on_stage`` is called whenever the weights are new, and returns True to stop.
        """
        self.entries, self.folds = [booster, *map(Entry, others)], folds
        self.running = [booster]  # Those that have every fold.
        self.n_folds = len(folds.splits)
        self._trainer, self._deadline, self._on_stage = trainer, deadline, on_stage
        self._metrics = trainer.settings.metrics(folds.whole.targets.task)
        self._is_stopped = False

    def run(self) -> None:
        self._weigh()
        for entry in self.entries[1:]:
            if self._is_stopped:
                entry.note = "stopped by a callback"
            elif entry.candidate.exclusion:
                entry.note = entry.candidate.exclusion
            elif self._run_folds(entry):
                self.running.append(entry)
                self._weigh()
                self._refit(entry)
        self._add_seeds()
        for entry in self.running:
            if not entry.weight:
                entry.note = entry.note or "did not improve the blend"

    def scores(self, entry: Entry, n_folds: int) -> np.ndarray:
        seeds = (entry.fits[fold :: self.n_folds] for fold in range(n_folds))
        return self.folds.join([np.mean([fit.scores for fit in own], axis=0) for own in seeds])

    def blended_scores(self, n_folds: int) -> np.ndarray:
        weighted = (entry for entry in self.running if entry.weight)
        total: Any = sum(entry.weight * self.scores(entry, n_folds) for entry in weighted)
        return total

    def score(self, metric: Metric, n_folds: int, entry: Entry | None = None) -> float:
        """Of one entry, or of the blend, on the rows of the first folds."""
        raw = self.blended_scores(n_folds) if entry is None else self.scores(entry, n_folds)
        return self.folds.targets(n_folds).score(metric, raw)

    @property
    def has_refitted_all(self) -> bool:
        return all(entry.refitted is not None for entry in self.running if entry.weight)

    @property
    def _seconds_left(self) -> float:
        return self._deadline - time.monotonic()

    def _loss(self, entry: Entry | None = None) -> float:
        return as_loss(self._metrics[0], self.score(self._metrics[0], self.n_folds, entry))

    def _learn_weights(self, entries: Sequence[Entry], n_folds: int) -> np.ndarray:
        scores = [self.scores(entry, n_folds) for entry in entries]
        targets, objective = self.folds.targets(n_folds), self._trainer.settings.objective
        return learn_weights(scores, targets, objective, self.folds.whole.offset is not None)

    def _weigh(self) -> None:
        """The booster stands alone unless the blend scores better than it does."""
        booster, *others = self.running
        if others:
            weights = self._learn_weights(self.running, self.n_folds)
            trust = 1 / (1 + _ROWS_FOR_BOOSTER / len(self.folds.scored_rows(self.n_folds)))
            for entry, weight in zip(self.running, weights, strict=True):
                entry.weight = float(trust * weight + (1 - trust) * (entry is booster))
        if not any(entry.weight for entry in others) or not self._loss() < self._loss(booster):
            for entry in self.running:
                entry.weight = float(entry is booster)
        self._is_stopped = self._on_stage(self)

    def _run_folds(self, entry: Entry) -> bool:
        """Each fold may take its share of all the time that is left. False if the entry is out."""
        n_extra = _REFIT_COST * self._can_refit(entry)
        if self._seconds_left < entry.candidate.least_seconds:
            entry.note = "no time"
            return False
        if entry.candidate.is_network:
            self._trainer.warm_up_networks()
        for n_done in range(1, self.n_folds + 1):
            if not self._try(entry, self._seconds_left / (self.n_folds + 1 - n_done + n_extra)):
                return False
            is_telling = len(self.folds.scored_rows(n_done)) >= _ROWS_TO_JUDGE
            is_due = is_telling and n_done < self.n_folds
            if is_due and not self._learn_weights([*self.running, entry], n_done)[-1]:
                entry.note = "did not improve the blend"
                return False
        entry.note = "cut short by time" if any(fit.was_cut for fit in entry.fits) else ""
        return True

    def _add_seeds(self) -> None:
        """One more model for each fold at a time, to whoever has the most weight for its cost."""
        waiting = [entry for entry in self.running if entry.refitted is None]
        while not self._is_stopped and (affordable := list(filter(self._can_repeat, waiting))):
            entry = max(affordable, key=lambda each: each.weight / each.cost / len(each.fits))
            before, n_fits = self._loss(), len(entry.fits)
            limits = (self._seconds_left / n_left for n_left in range(self.n_folds, 0, -1))
            is_complete = all(self._try(entry, seconds) for seconds in limits)
            if is_complete:
                self._weigh()
            else:
                del entry.fits[n_fits:]
            if not before - self._loss() > _LEAST_GAIN * abs(before):
                waiting.remove(entry)

    def _can_repeat(self, entry: Entry) -> bool:
        has_room = len(entry.fits) + self.n_folds <= _MOST_MODELS
        return entry.weight > 0 and has_room and entry.cost * self.n_folds <= self._seconds_left

    def _try(self, entry: Entry, seconds: float) -> bool:
        """Add the entry's next model."""
        started, n_fits = time.monotonic(), len(entry.fits)
        try:
            fold = n_fits % self.n_folds
            sides = self.folds.training(fold), self.folds.held(fold)
            seconds -= time.monotonic() - started
            entry.fits.append(self._trainer.fit(entry.candidate, *sides, n_fits, seconds))
        except TooSlow:
            entry.note = "no time"
        except _FAILURES as error:
            entry.note = f"failed: {error}"
        entry.seconds += time.monotonic() - started
        return len(entry.fits) > n_fits

    def _can_refit(self, entry: Entry) -> bool:
        """A network's best epoch does not carry over, and an eval set leaves no rows to add."""
        return self.folds.pool is self.folds.whole and not entry.candidate.is_network

    def _refit(self, entry: Entry) -> None:
        started, seconds = time.monotonic(), self._seconds_left
        is_wanted = entry.weight and self._can_refit(entry) and not self._is_stopped
        if is_wanted and entry.cost <= seconds:
            models = [fit.model for fit in entry.fits]
            entry.refitted = self._trainer.refit(models, self.folds.whole, self.n_folds, seconds)
            entry.seconds += time.monotonic() - started
