"""Predict the held-out rows, from which intervals, thresholds and calibration are learned."""

from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np

from tabwise.boost.data.dataset import Dataset
from tabwise.boost.data.share import Gatherer
from tabwise.boost.loop.fold import Fold
from tabwise.forest.model import TreeModel
from tabwise.table import Schema, SparseTable, Table
from tabwise.table.batches import batches, in_memory, stack
from tabwise.validation.folds import Split
from tabwise.validation.times import read_times

# Enough for a quarter of a point of an interval's coverage, at little cost to a fit.
SAMPLE_ROWS = 20_000


@dataclass(frozen=True)
class Holdout:
    """Every fold's held-out rows, one fold after another, scored by that fold's model."""

    raw: np.ndarray  # By (row, output), with the rows' offset.
    y: np.ndarray
    weights: np.ndarray | None  # Without class_weight.
    table: Table | SparseTable | None  # The user's columns, if they were asked for.
    trained_until: np.ndarray | None  # With time_column, the last time that each row's model saw.
    splits: list[Split] | None = None  # Each fold's rows, where a blend is to train on them too.


def score_rows(model: TreeModel, data: Dataset, n_threads: int) -> np.ndarray:
    """The raw scores of this process's rows, by (row, output) and without their offset."""
    scores = np.zeros((data.table.n_rows, model.forest.n_outputs))
    for where, batch in batches(data.table):
        scores[where] = model.raw_scores(batch, n_threads)
    return scores


def predict_holdout(
    models: Sequence[TreeModel],
    folds: Sequence[Fold],
    schema: Schema,
    time_column: str | int | None,
    most_rows: float,
    with_table: bool,
    n_threads: int,
) -> Holdout:
    """Beyond ``most_rows`` in all, every so many rows are taken."""
    step = 1 + int(sum(fold.held_out.n_rows for fold in folds) // most_rows)
    parts, tables = [], []
    for model, fold in zip(models, folds, strict=False):
        data = fold.held_out
        data = data if step == 1 else data.take(np.arange(0, data.n_rows, step))
        raw = score_rows(model, data, n_threads) + (0 if data.offset is None else data.offset)
        until = None
        if time_column is not None:
            until = np.full(len(raw), last_time(fold.data, schema, time_column))
        arrays = [raw, data.y, data.sample_weights, until]
        parts.append(Gatherer(data.share)(arrays, lambda *whole: whole))
        if with_table:
            tables.append(_own_columns(in_memory(data.gathered().table), schema.n_columns))
    raw, y, weights, until = (
        None if pieces[0] is None else np.concatenate(pieces) for pieces in zip(*parts, strict=True)
    )
    assert raw is not None
    assert y is not None
    return Holdout(raw, y, weights, in_memory(stack(tables)) if tables else None, until)


def last_time(data: Dataset, schema: Schema, time_column: str | int) -> float:
    times = read_times(schema, data.table, time_column)
    assert times is not None
    return float(data.share.collective.max(times.max(initial=-np.inf)))


def _own_columns(table: Table | SparseTable, n_columns: int) -> Table | SparseTable:
    if table.n_columns == n_columns:
        return table
    if isinstance(table, SparseTable):
        return SparseTable(table.matrix[:, :n_columns])
    return Table(table.columns[:n_columns])
