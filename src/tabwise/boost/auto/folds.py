"""Choose the rows to hold out, with `tabwise.validation`'s splits, wherever the rows lie."""

from collections.abc import Sequence
from dataclasses import replace
from functools import partial
from typing import Any

import numpy as np

from tabwise.boost.binning.bins import TableCuts
from tabwise.boost.data.dataset import Dataset
from tabwise.boost.data.randomness import stream_key
from tabwise.boost.data.share import Gatherer
from tabwise.boost.loop.fold import Fold
from tabwise.boost.settings import Settings
from tabwise.table import Schema
from tabwise.validation import hashing
from tabwise.validation.counts import are_counts, split_counts
from tabwise.validation.folds import Split, is_share, is_splitter, make_folds
from tabwise.validation.repeats import find_repeats, repeats_among
from tabwise.validation.times import read_times


def with_repeats(data: Dataset) -> Dataset:
    """Mark the rows that are copies of each other. Queries keep their rows together anyway."""
    if data.queries is not None:
        return data
    if data.share.is_whole:
        return replace(data, repeats=find_repeats(data.table, data.y))

    def if_any_equal(hashes: np.ndarray, y: np.ndarray) -> Any:
        return (hashes, y) if hashing.has_equal_values(hashes) else None

    if found := Gatherer(data.share)([hashing.hash_rows(data.table), data.y], if_any_equal):
        hashes, y = found
        codes = repeats_among(hashes, y, lambda rows: data.take(rows).gathered().table)
        return replace(data, repeats=None if codes is None else data.share.own(codes))
    return data


def hold_out(
    as_given: Dataset, data: Dataset, schema: Schema, settings: Settings, has_classes: bool
) -> list[Fold]:
    """The folds of ``validation``, or none if no row can be spared.

    A splitter sees the rows as the user gave them, since it may go by their positions.
    """
    if is_splitter(settings.validation):
        data = as_given if as_given.n_rows != data.n_rows or data.queries is not None else data
    elif has_classes and _is_table_of_counts(data, settings):
        return _split_counts(data, schema, settings)
    times = read_times(schema, data.table, settings.time_column)
    arrays = [data.y if has_classes else None, data.groups, data.queries, times, data.repeats]
    folds = []
    for repeat, sides in Gatherer(data.share)(arrays, partial(_split, data.n_rows, settings)):
        training, holdout = (
            data.keep(data.share.own(np.unpackbits(side, count=data.n_rows).view(bool))).canonical()
            for side in sides
        )
        if training.n_rows == 0 or holdout.n_rows == 0:
            raise ValueError("validation leaves one side with only rows of weight zero.")
        sets = {"validation": holdout}
        folds.append(Fold(training, schema.n_levels, sets, repeat, times is not None, sides))
    return folds[-1:] if settings.is_first_format and is_splitter(settings.validation) else folds


def with_cuts(folds: Sequence[Fold], whole: Fold, settings: Settings) -> list[Fold]:
    """The automatic preset's random folds share the bin edges of all rows, which know nothing of
    the target. Other folds learn their own, since later rows have values that earlier ones lack."""
    is_random = settings.time_column is None and not is_splitter(settings.validation)
    if is_random and settings.preset == "auto" and not settings.is_first_format:
        return [replace(fold, cuts=whole.cuts) for fold in folds]
    return [replace(f, cuts=TableCuts(f.data.table, f.n_levels, f.data.share)) for f in folds]


def hold_one_class(folds: Sequence[Fold]) -> bool:
    """Whether all held-out rows have the same class, as where the other has one row or group."""
    own = np.unique(np.concatenate([fold.held_out.y for fold in folds])).tolist()
    return len(folds[0].data.share.collective.union(own)) == 1


def list_splits(folds: Sequence[Fold], as_given: Dataset, settings: Settings) -> list[Split] | None:
    """The folds as positions among the user's rows, in one process. None if they split counts."""
    counts = as_given.weights_or_ones > 0
    rows = np.arange(len(counts)) if is_splitter(settings.validation) else np.flatnonzero(counts)
    splits = []
    for fold in folds:
        if fold.sides is None:
            return None
        train, held = np.unpackbits(fold.sides, axis=1, count=len(rows)).view(bool) & counts[rows]
        splits.append((rows[train], rows[held]))
    return splits


def _split(
    n_rows: int,
    settings: Settings,
    classes: np.ndarray | None,
    groups: np.ndarray | None,
    queries: np.ndarray | None,
    times: np.ndarray | None,
    repeats: np.ndarray | None,
) -> list[tuple[int, np.ndarray]]:
    """For each fold: its repeat, and bits for the rows trained on and for those held out."""
    if queries is not None and times is not None:  # A query happens when its last row does.
        ends = np.full(queries.max() + 1, -np.inf)
        np.maximum.at(ends, queries, times)
        times = ends[queries]
    packed = []
    for repeat in range(settings.validation_repeats):
        for kept, held in make_folds(
            n_rows,
            settings.validation,
            strata=classes,
            groups=queries if groups is None else groups,
            times=times,
            repeats=repeats,
            seed=stream_key(settings.random_state, "holdout", repeat),
        ):
            if queries is not None and np.isin(queries[held], queries[kept]).any():
                raise ValueError(
                    "validation puts rows of one query on both sides. Give a share, or a splitter "
                    "that keeps groups together."
                )
            sides = np.zeros((2, n_rows), bool)
            sides[0, kept] = sides[1, held] = True
            packed.append((repeat, np.packbits(sides, axis=1)))
    return packed


def _is_table_of_counts(data: Dataset, settings: Settings) -> bool:
    """Whether each row stands for as many rows as its weight says."""
    if data.weights is None or data.groups is not None or settings.time_column is not None:
        return False
    arrays = [hashing.hash_rows(data.table), data.y, data.sample_weights]
    return not settings.is_first_format and Gatherer(data.share)(arrays, are_counts)


def _split_counts(data: Dataset, schema: Schema, settings: Settings) -> list[Fold]:
    """Hold out a part of every count, as a split of the rows that it stands for would."""
    validation: Any = settings.validation
    shares = [validation] if is_share(validation) else [1 / validation] * validation
    folds, counts, weights = [], data.sample_weights, data.weights
    assert counts is not None
    assert weights is not None
    for repeat in range(settings.validation_repeats):
        seed = stream_key(settings.random_state, "holdout", repeat)
        for of_all in Gatherer(data.share)(
            [counts], partial(split_counts, shares=shares, seed=seed)
        ):
            held = data.share.own(of_all)
            training, holdout = (
                replace(data, weights=weights / counts * part, unclassed_weights=part).canonical()
                for part in (counts - held, held.astype(np.float64))
            )
            if training.n_rows and holdout.n_rows:
                folds.append(Fold(training, schema.n_levels, {"validation": holdout}, repeat))
    return folds
