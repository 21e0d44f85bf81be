"""The folds that all members of a blend share, and their out-of-fold scores."""

from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np

from tabwise.study.blending.inputs import HeldOut, Sample
from tabwise.study.blending.scores import Targets
from tabwise.support.types import Splitter, VectorLike
from tabwise.validation.folds import Split, make_folds
from tabwise.validation.repeats import find_repeats

N_FOLDS = 5
# In time, each further fold is older and says less about the rows to come.
_N_FOLDS_IN_TIME = 3
_MOST_HELD = 50_000  # In one fold. More would only be taken from training.
FEWEST_ROWS = 100  # Below this, held-out scores are mostly noise.


@dataclass(frozen=True)
class Folds:
    """Each split has sorted rows of ``whole`` to train on, and of ``pool`` to score."""

    whole: Sample
    pool: Sample
    splits: Sequence[Split]
    is_forward: bool = False  # Each scores later rows than it trains on. The latest comes first.
    times: np.ndarray | None = None  # Of the rows of ``whole``.

    def training(self, fold: int) -> Sample:
        return self.whole.take(self.splits[fold][0])

    def held(self, fold: int) -> Sample:
        return self.pool.take(self.splits[fold][1])

    def scored_rows(self, n_folds: int) -> np.ndarray:
        """The rows of ``pool`` that the first folds hold out."""
        return self._count_rows(n_folds)[0]

    def held_out(self, n_folds: int, is_refitted: bool) -> HeldOut:
        """Those rows, for a blend of models of all rows, or else of the first fold's."""
        sample, times = self.pool.take(self.scored_rows(n_folds)), self.times
        if times is None:
            return HeldOut(sample)
        splits = self.splits[:n_folds]
        ends = [np.full((len(held), 1), times[train].max()) for train, held in splits]
        final_until = times.max() if is_refitted else ends[0][0, 0]
        return HeldOut(sample, self.join(ends)[:, 0], float(final_until))

    def targets(self, n_folds: int) -> Targets:
        """Those of `scored_rows`."""
        return self.pool.targets.take(self.scored_rows(n_folds))

    def join(self, scores: Sequence[np.ndarray]) -> np.ndarray:
        """The first folds' scores by `scored_rows`. A row held several times gets the mean."""
        rows, counts = self._count_rows(len(scores))
        total = np.zeros((len(rows), scores[0].shape[1]))
        for (_, held), each in zip(self.splits, scores, strict=False):
            total[np.searchsorted(rows, held)] += each
        return total / counts[:, None]

    def _count_rows(self, n_folds: int) -> tuple[np.ndarray, np.ndarray]:
        listed = np.concatenate([held for _, held in self.splits[:n_folds]])
        return np.unique(listed, return_counts=True)


def split_sample(
    whole: Sample,
    validation: int | float | Splitter | None,
    groups: VectorLike | None,
    times: np.ndarray | None,
    seed: int,
) -> Folds:
    """There may be no split, if too few rows, groups or times can be spared."""
    targets, n_wanted = whole.targets, None
    n_rows, counted = len(targets.y), targets.weighted_rows()
    if validation is None and len(counted) < FEWEST_ROWS:
        return Folds(whole, whole, [])
    if validation is None:
        n_wanted = N_FOLDS if times is None else _N_FOLDS_IN_TIME
        validation = max(n_wanted, len(counted) // _MOST_HELD)
    drawn = make_folds(
        n_rows,
        validation,
        strata=targets.y if targets.n_classes else None,
        groups=groups,
        times=times,
        repeats=find_repeats(whole.rows.table, targets.y),
        seed=seed,
    )
    goes_forward = is_forward(drawn, times)
    wanted = (drawn[::-1] if goes_forward else drawn)[:n_wanted]
    splits = [own for split in wanted if (own := with_every_class(targets, *split)) is not None]
    return Folds(whole, whole, splits, goes_forward, times)


def is_forward(splits: Sequence[Split], times: np.ndarray | None) -> bool:
    return times is not None or all(train[-1] < held[0] for train, held in splits)


def with_every_class(targets: Targets, train: np.ndarray, held: np.ndarray) -> Split | None:
    """The split, made fit for members that must know the same classes. None if a side is empty."""
    # Rows of weight zero teach nothing, but may be all that there is of a class.
    is_trained = np.ones(len(targets.y), bool)
    is_trained[targets.weighted_rows()] = False
    if is_trained[train].all():
        return None
    is_trained[train] = True
    if targets.n_classes:
        # A class that first occurs later lends its first row.
        unknown = np.flatnonzero(~np.isin(targets.y, targets.y[is_trained]))
        is_trained[unknown[np.unique(targets.y[unknown], return_index=True)[1]]] = True
    held = held[~is_trained[held]]
    return (np.flatnonzero(is_trained), held) if len(held) else None
