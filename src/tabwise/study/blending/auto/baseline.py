"""The default booster, with which every automatic blend begins, and the folds that it chose.

It is fitted just as it would be alone. Its own held-out scores then serve the blend, so none of its
folds is trained twice, and a blend that falls back to it is exactly that model.
"""

import time
from dataclasses import dataclass

import numpy as np

from tabwise.study.blending.auto import portfolio
from tabwise.study.blending.auto.scheduler import Entry
from tabwise.study.blending.auto.trainer import Fitted, Trainer
from tabwise.study.blending.folds import Folds, is_forward, split_sample, with_every_class
from tabwise.study.blending.inputs import Sample
from tabwise.support.types import Splitter, VectorLike
from tabwise.validation.folds import Split

# Where a table is so large that the booster needs all the time, it is the best use of it.
_TIME_SHARE = 0.95
# Its share even if compiling the engine has used up the limit.
_LEAST_SHARE = 0.1


@dataclass(frozen=True)
class Baseline:
    """``folds`` has no splits if no rows can be spared."""

    entry: Entry
    folds: Folds
    was_cut: bool


def with_eval_set(
    trainer: Trainer, whole: Sample, held: Sample, times: np.ndarray | None, deadline: float
) -> Baseline:
    split = np.arange(len(whole.targets.y)), held.targets.weighted_rows()
    folds = Folds(whole, held, [split], times=times)
    seconds = _seconds(trainer, whole, deadline)
    fitted = trainer.fit(portfolio.DEFAULT_BOOSTER, whole, folds.held(0), 0, seconds)
    return Baseline(
        Entry(portfolio.DEFAULT_BOOSTER, [fitted], seconds=fitted.seconds), folds, fitted.was_cut
    )


def with_own_folds(
    trainer: Trainer,
    whole: Sample,
    validation: int | float | Splitter | None,
    groups: VectorLike | None,
    times: np.ndarray | None,
    deadline: float,
) -> Baseline:
    seconds, started = _seconds(trainer, whole, deadline), time.monotonic()
    model, by_fold = trainer.fit_default(
        portfolio.DEFAULT_BOOSTER, whole, validation, groups, seconds
    )
    was_cut = time.monotonic() - started >= seconds
    entry = Entry(portfolio.DEFAULT_BOOSTER, refitted=model)
    if by_fold is None:
        folds = split_sample(whole, validation, groups, times, trainer.settings.seed)
        entry.fits = _repeat_folds(trainer, folds, deadline)
    else:
        folds, entry.fits = _adopt_folds(whole, by_fold, times)
    entry.seconds = time.monotonic() - started
    return Baseline(entry, folds, was_cut)


def _seconds(trainer: Trainer, whole: Sample, deadline: float) -> float:
    least = _LEAST_SHARE * (deadline - time.monotonic())
    trainer.warm_up_boosters(whole)
    return max(_TIME_SHARE * (deadline - time.monotonic()), least)


def _adopt_folds(
    whole: Sample, by_fold: list[tuple[Split, np.ndarray]], times: np.ndarray | None
) -> tuple[Folds, list[Fitted]]:
    goes_forward = is_forward([split for split, _ in by_fold], times)
    splits, fits = [], []
    for (train, held), scores in by_fold[::-1] if goes_forward else by_fold:
        if (split := with_every_class(whole.targets, train, held)) is not None:
            splits.append(split)
            fits.append(Fitted(None, scores[np.searchsorted(held, split[1])], False, 0.0))
    return Folds(whole, whole, splits, goes_forward, times), fits


def _repeat_folds(trainer: Trainer, folds: Folds, deadline: float) -> list[Fitted]:
    """Where weights are counts, the booster splits each row, and other models cannot follow it."""
    fits, n_folds = [], len(folds.splits)
    for fold in range(n_folds):
        seconds = _TIME_SHARE * (deadline - time.monotonic()) / (n_folds - fold)
        sides = folds.training(fold), folds.held(fold)
        fits.append(trainer.fit(portfolio.DEFAULT_BOOSTER, *sides, fold, seconds))
    return fits
