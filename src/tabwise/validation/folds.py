"""Split rows into those to train on and those to score. Every estimator and study does so here.

A score is honest only if the held-out rows are as new to the model as its future rows will be. So
the rows of a group stay together, as do copies of a row, and where rows have times the model is
scored on later rows than it was trained on.
"""

import numbers
import warnings
from collections.abc import Iterator
from typing import Any

import numpy as np

from tabwise.portable import Unsaved
from tabwise.support.types import Splitter, VectorLike
from tabwise.table.values import quote
from tabwise.validation.groups import encode_groups, merge_groups

Split = tuple[np.ndarray, np.ndarray]
"""The rows to train on and the rows to score, as sorted positions."""
_Masks = tuple[np.ndarray, np.ndarray]

# Folds in time share out this much of the rows, the latest. A model that is trained on less than
# the rest says little about one that is trained on all.
_LATER_SHARE = 0.5

# On such rows the loss falls for as long as the model grows surer that no other class exists.
ONE_CLASS_HELD = (
    "The rows to hold out are all of one class. The other classes have too few rows, or lie only "
    "in times or groups that are not held out."
)


def make_folds(
    n_rows: int,
    validation: int | float | Splitter,
    *,
    strata: VectorLike | None = None,
    groups: VectorLike | None = None,
    times: np.ndarray | None = None,
    repeats: np.ndarray | None = None,
    seed: int,
    train_every_class: bool = True,
) -> list[Split]:
    """The training rows and held-out rows of each fold.

    Parameters
    ----------
    n_rows : int
        The number of rows to split.
    validation : int, float or splitter
        A number of folds, the share of rows for a single holdout, or a scikit-learn splitter, all
        of whose splits are used as it gives them.
    strata : vector, optional
        Each row's class. Folds drawn at random have about the same share of each.
    groups : vector, optional
        Ids. No group is both trained on and held out in one fold.
    times : array, optional
        Numbers in the order of time, from `read_times`. Each fold then holds out a stretch of the
        later half of the rows and trains on all before it, and the last holds the latest. Equal
        times stay together. With `groups`, only the groups that are new in a stretch are scored.
    repeats : array, optional
        The codes of `find_repeats`, so that copies of a row stay together.
    seed : int
        For the random draws.
    train_every_class : bool
        Whether to move a row, with its group, to the training side for each class that has none
        there. Later rows are never moved: a fold in time that would train on one class is dropped.

    Returns
    -------
    list of (train_rows, held_rows)
        Neither side is empty, so there are fewer folds than asked for, or none, where there are
        too few rows, groups or distinct times.

    Examples
    --------
    >>> for train, held in make_folds(8, 2, times=np.arange(8), seed=0):
    ...     print(train, held)
    [0 1 2 3] [4 5]
    [0 1 2 3 4 5] [6 7]
    """
    classes = None if strata is None else encode_groups(strata, n_rows, "y")
    given_groups = None if groups is None else encode_groups(groups, n_rows)
    together = merge_groups(given_groups, repeats)
    rng = np.random.default_rng(seed)
    if isinstance(validation, Unsaved):
        raise validation.error("validation")
    if is_splitter(validation):
        masks = _ask_splitter(validation, n_rows, strata, groups, times, repeats)
    elif times is not None:
        masks = _forward_in_time(times, _shares_after_cuts(validation, n_rows), together)
    elif is_share(validation):
        share = float(validation)
        if together is None:
            held = _draw_rows(n_rows, classes, share, rng)
        elif given_groups is None:
            held = _draw_copies(together, classes, share, rng)
        else:
            held = _draw_groups(together, share, rng)
        masks = iter([(~held, held)])
    else:
        n_folds = _count_folds(validation, n_rows)
        fold_of_row = _deal(n_rows, n_folds, classes, together, rng)
        masks = ((fold_of_row != fold, fold_of_row == fold) for fold in range(n_folds))

    folds = []
    for train, held in masks:
        if classes is not None and train_every_class:
            if times is None:
                _return_lost_classes(train, held, classes, together)
            elif train.any() and classes[train].min() == classes[train].max():
                continue
        if train.any() and held.any():
            folds.append((np.flatnonzero(train), np.flatnonzero(held)))
    return folds


def is_splitter(validation: object) -> bool:
    return hasattr(validation, "split") and not isinstance(validation, str | bytes)


def is_share(validation: object) -> bool:
    return isinstance(validation, numbers.Real) and 0 < float(validation) < 1


def _count_folds(validation: Any, n_rows: int) -> int:
    if not isinstance(validation, numbers.Integral) or isinstance(validation, bool):
        raise ValueError(
            "validation must be a number of folds, a fraction between 0 and 1 or a scikit-learn "
            f"splitter, not {quote(validation)}."
        )
    if not 2 <= int(validation) <= n_rows:
        raise ValueError(
            f"validation={validation} is a number of folds, which must be from 2 to the "
            f"{n_rows:,} rows of X."
        )
    return int(validation)


def _shuffled_by_class(
    n_items: int, classes: np.ndarray | None, rng: np.random.Generator
) -> np.ndarray:
    order = rng.permutation(n_items)
    if classes is None:
        return order
    # NumPy's stable sort of 16-bit integers is a radix sort, several times quicker.
    keys = classes.astype(np.uint16) if classes.max() < 2**16 else classes
    return order[np.argsort(keys[order], kind="stable")]


def _rarest_class_of_groups(groups: np.ndarray, classes: np.ndarray | None) -> np.ndarray | None:
    """Stratify a group by its rarest class, which is the one that a fold might otherwise lack."""
    if classes is None:
        return None
    rarity = np.argsort(np.argsort(-np.bincount(classes), kind="stable"))
    rarest = np.zeros(groups.max() + 1, np.intp)
    np.maximum.at(rarest, groups, rarity[classes])
    return rarest


def _draw_rows(
    n_rows: int, classes: np.ndarray | None, share: float, rng: np.random.Generator
) -> np.ndarray:
    held = np.zeros(n_rows, bool)
    n_held = min(max(round(share * n_rows), 1), n_rows - 1)
    if n_held > 0:
        # Evenly spaced picks from rows sorted by class give each its share, to within one row.
        picks = ((np.arange(n_held) + 0.5) * (n_rows / n_held)).astype(np.intp)
        held[_shuffled_by_class(n_rows, classes, rng)[picks]] = True
    return held


def _draw_copies(
    repeats: np.ndarray, classes: np.ndarray | None, share: float, rng: np.random.Generator
) -> np.ndarray:
    """Draw among the distinct rows, as if there were no copies, and let the copies follow."""
    distinct_classes = _rarest_class_of_groups(repeats, classes)
    return _draw_rows(int(repeats.max()) + 1, distinct_classes, share, rng)[repeats]


def _draw_groups(groups: np.ndarray, share: float, rng: np.random.Generator) -> np.ndarray:
    sizes = np.bincount(groups)
    order = rng.permutation(len(sizes))
    wanted = share * len(groups)
    # A group far larger than the holdout would take most of the training rows with it.
    fitting = order[sizes[order] <= 2 * wanted]
    order = fitting if len(fitting) else order[[np.argmin(sizes[order])]]
    n_held = int(np.argmin(np.abs(np.cumsum(sizes[order]) - wanted))) + 1
    is_held = np.zeros(len(sizes), bool)
    is_held[order[: min(n_held, len(sizes) - 1)]] = True
    return is_held[groups]


def _deal(
    n_rows: int,
    n_folds: int,
    classes: np.ndarray | None,
    groups: np.ndarray | None,
    rng: np.random.Generator,
) -> np.ndarray:
    """Each row's fold. Shuffled rows, or whole groups, are dealt out in turn, class by class."""
    if groups is None:
        folds = np.empty(n_rows, np.int32)
        folds[_shuffled_by_class(n_rows, classes, rng)] = np.arange(n_rows) % n_folds
        return folds
    sizes, rarest = np.bincount(groups), _rarest_class_of_groups(groups, classes)
    order = rng.permutation(len(sizes))
    order = order[np.argsort(-sizes[order], kind="stable")]
    if rarest is not None:
        order = order[np.argsort(-rarest[order], kind="stable")]
    # The largest groups come first and the direction turns after each round, so that no fold gets
    # the largest of every round. Dealing starts at the last fold, which keeps a giant group out of
    # the first, for callers that have time for only one.
    rounds, places = np.divmod(np.arange(len(sizes)), n_folds)
    folds = np.empty(len(sizes), np.int32)
    folds[order] = np.where(rounds % 2, places, n_folds - 1 - places)
    return folds[groups]


def _shares_after_cuts(validation: Any, n_rows: int) -> np.ndarray:
    """For each fold in time, the share of rows that come after its training rows."""
    if is_share(validation):
        return np.array([float(validation)])
    n_folds = _count_folds(validation, n_rows)
    return _LATER_SHARE * np.arange(n_folds, 0, -1) / n_folds


def _forward_in_time(
    times: np.ndarray, shares_after: np.ndarray, groups: np.ndarray | None
) -> Iterator[_Masks]:
    distinct, counts = np.unique(times, return_counts=True)
    n_after = len(times) - np.cumsum(counts)[:-1]  # For a cut after each time but the last.
    shares_after = shares_after[max(len(shares_after) - len(n_after), 0) :]
    cuts: list[int] = []
    for n_left, share in zip(range(len(shares_after), 0, -1), shares_after, strict=True):
        # The nearest cut that follows the one before and leaves one for each fold to come.
        first, end = cuts[-1] + 1 if cuts else 0, len(n_after) - n_left + 1
        cuts.append(first + int(np.argmin(np.abs(n_after[first:end] - share * len(times)))))
    n_scored = 0
    for cut, next_cut in zip(cuts, [*cuts[1:], -1], strict=False):
        train = times <= distinct[cut]
        held = ~train & (times <= distinct[next_cut])
        if groups is not None:
            held &= ~_shares_a_group(groups, train)
        n_scored += int(held.sum())
        yield train, held
    if cuts and not n_scored:
        raise ValueError(
            "groups and time_column together ask for a score on groups that are new in the later "
            "rows, but every group has earlier rows too. To forecast for the same groups, leave "
            "groups out."
        )


def _shares_a_group(groups: np.ndarray, chosen: np.ndarray) -> np.ndarray:
    """For each row, whether its group has a chosen row."""
    has_chosen = np.zeros(groups.max() + 1, bool)
    has_chosen[groups[chosen]] = True
    return has_chosen[groups]


def _ask_splitter(
    splitter: Splitter,
    n_rows: int,
    strata: VectorLike | None,
    groups: VectorLike | None,
    times: np.ndarray | None,
    repeats: np.ndarray | None,
) -> Iterator[_Masks]:
    """The user's splits stand as they are, with a warning if their scores will be too good."""
    try:
        ids = None if groups is None else np.asarray(groups)
        splits = list(splitter.split(np.zeros((n_rows, 1), np.uint8), strata, ids))
    except (ValueError, TypeError) as error:
        raise ValueError(f"validation={quote(splitter)} cannot split the rows: {error}") from error
    if not splits:
        raise ValueError(f"validation={quote(splitter)} gives no split.")
    fault = None
    for train_rows, held_rows in splits:
        train, held = np.zeros(n_rows, bool), np.zeros(n_rows, bool)
        try:
            train[train_rows], held[held_rows] = True, True
        except IndexError:
            message = f"validation gives rows that are not among the {n_rows} of X."
            raise ValueError(message) from None
        if (train & held).any() or not train.any() or not held.any():
            raise ValueError("validation must give training and holdout rows, with no row in both.")
        if times is not None and times[train].max() > times[held].min():
            fault = "trains on rows that time_column puts after held-out ones"
        elif repeats is not None and _shares_a_group(repeats, train)[held].any():
            fault = "holds out copies of rows that it trains on"
        yield train, held
    if fault:
        warnings.warn(
            f"validation={quote(splitter)} {fault}, so the scores will be too good. Give a number "
            "of folds or a share, which avoid that.",
            UserWarning,
            stacklevel=3,
        )


def _return_lost_classes(
    train: np.ndarray, held: np.ndarray, classes: np.ndarray, groups: np.ndarray | None
) -> None:
    """Move a row, with its group, to the training side for each class that has none there."""
    candidates = np.flatnonzero(~_shares_a_group(classes, train))
    if len(candidates):
        rows = candidates[np.unique(classes[candidates], return_index=True)[1]]
        moved = rows if groups is None else np.isin(groups, groups[rows])
        train[moved], held[moved] = True, False
