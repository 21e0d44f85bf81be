"""The rows of a fit: those to train on, and the named sets to score."""

import numbers
import warnings
from dataclasses import dataclass, replace

import numpy as np

from tabwise.neural.settings import Settings
from tabwise.support.types import VectorLike
from tabwise.table import SparseTable, Table
from tabwise.validation.counts import are_counts, split_counts
from tabwise.validation.folds import ONE_CLASS_HELD, is_share, is_splitter
from tabwise.validation.groups import encode_groups, merge_groups
from tabwise.validation.hashing import hash_rows
from tabwise.validation.repeats import find_repeats
from tabwise.validation.splits import split_holdout

DEFAULT_HOLDOUT = 0.1
# Below this, a holdout is too small to tell a better epoch from a worse one.
MIN_ROWS_FOR_HOLDOUT = 100
MAX_COLUMNS = 100_000
# Networks read dense rows. A sparse table may grow to this many cells, 2 GiB in float32.
MAX_SPARSE_CELLS = 2**29
_HEAVIEST_ROW = 1e20


@dataclass(frozen=True)
class Dataset:
    """`y` holds numbers or class codes."""

    table: Table | SparseTable
    y: np.ndarray
    weights: np.ndarray | None
    """`sample_weights` times the weight of the row's class."""
    sample_weights: np.ndarray | None
    groups: np.ndarray | None = None
    """Codes of the rows that must stay together in any further split."""

    def take(self, rows: np.ndarray) -> "Dataset":
        vectors = self.weights, self.sample_weights, self.groups
        taken = (None if vector is None else vector[rows] for vector in vectors)
        return Dataset(self.table.take(rows), self.y[rows], *taken)

    def weighted_rows(self) -> np.ndarray:
        return np.arange(len(self.y)) if self.weights is None else np.flatnonzero(self.weights)

    def class_factors(self, n_classes: int) -> np.ndarray:
        """What `class_weight` has multiplied the rows of each class by."""
        factors = np.ones(n_classes)
        if self.weights is not None:
            own = np.ones(len(self.y)) if self.sample_weights is None else self.sample_weights
            factors[self.y[own > 0]] = self.weights[own > 0] / own[own > 0]
        return factors

    def relative_weights(self) -> np.ndarray:
        """Weights whose median is one, in a range that float32 can add up."""
        if self.weights is None:
            return np.ones(len(self.y))
        median = np.quantile(self.weights[self.weights > 0], 0.5, method="lower")
        with np.errstate(over="ignore"):
            return np.minimum(self.weights / median, _HEAVIEST_ROW)


def check_size(table: Table | SparseTable) -> None:
    if table.n_columns > MAX_COLUMNS:
        raise ValueError(
            f"The table has {table.n_columns:,} columns, and the limit for networks is "
            f"{MAX_COLUMNS:,}. Select columns, or use the booster."
        )
    if isinstance(table, SparseTable) and table.n_rows * table.n_columns > MAX_SPARSE_CELLS:
        raise ValueError(
            f"Networks read dense rows, and this sparse table would have {table.n_rows:,} x "
            f"{table.n_columns:,} cells; the limit is {MAX_SPARSE_CELLS:,}. Select columns, or use "
            "the booster, which keeps it sparse."
        )


def split(
    data: Dataset,
    settings: Settings,
    *,
    has_eval_set: bool,
    needs_holdout: bool,
    groups: VectorLike | None,
    times: np.ndarray | None,
) -> tuple[Dataset, Dataset | None]:
    """The training rows, and the holdout if there is one. Rows of weight zero are in neither.

    `needs_holdout` says that something besides early stopping is learned from held-out rows.
    """
    kept, validation = data.weighted_rows(), settings.validation
    is_at_random = groups is None and times is None
    if validation is None:
        is_large = len(kept) >= MIN_ROWS_FOR_HOLDOUT or not is_at_random
        is_wanted = needs_holdout or (settings.patience != 0 and is_large)
        validation = DEFAULT_HOLDOUT if is_wanted and not has_eval_set else 0
    holds_out = not (isinstance(validation, numbers.Real) and validation == 0)
    has_text = isinstance(data.table, Table) and bool(data.table.bags)
    if not holds_out and groups is not None and not has_text:
        warnings.warn("groups has no effect: this fit holds no rows out.", stacklevel=2)
    if not holds_out and times is not None and not has_eval_set:
        warnings.warn("time_column has no effect: this fit holds no rows out.", stacklevel=2)

    # A splitter or groups speak of the user's rows. A plain share is drawn from the kept rows, so
    # that a row of weight zero is the same as no row.
    if groups is None and not is_splitter(validation) and len(kept) < len(data.y):
        data, times = data.take(kept), None if times is None else times[kept]
        kept = np.arange(len(kept))
    may_be_counts = is_at_random and is_share(validation) and data.sample_weights is not None
    if may_be_counts and are_counts(hash_rows(data.table), data.y, data.sample_weights):
        return _split_counts(data, float(validation), settings.seed)
    n_rows = len(data.y)
    repeats = find_repeats(data.table, data.y) if holds_out or has_text else None
    if has_text:
        given = None if groups is None else encode_groups(groups, n_rows)
        data = replace(data, groups=merge_groups(given, repeats))
    if not holds_out:
        return (data if len(kept) == n_rows else data.take(kept)), None
    sides = split_holdout(
        n_rows,
        validation,
        strata=data.y if settings.is_classifier else None,
        groups=groups,
        times=times,
        repeats=repeats,
        seed=settings.seed,
    )
    train, held = (np.intersect1d(side, kept, assume_unique=True) for side in sides)
    if not len(train):
        raise ValueError("validation leaves no training row with a weight above zero.")
    if settings.is_classifier and len(np.unique(data.y[held])) == 1 < len(np.unique(data.y[train])):
        warnings.warn(f"{ONE_CLASS_HELD} Their score flatters the model.", stacklevel=4)
    return data.take(train), data.take(held) if len(held) else None


def _split_counts(data: Dataset, share: float, seed: int) -> tuple[Dataset, Dataset | None]:
    """Hold out a share of the cases that each row stands for, as if each had a row of its own."""
    counts, weights = data.sample_weights, data.weights
    assert counts is not None
    assert weights is not None
    held = split_counts(counts, [share], seed)[0]
    if not 0 < held.sum() < counts.sum():
        return data, None
    train, holdout = (
        replace(data, weights=weights / counts * part, sample_weights=part).take(
            np.flatnonzero(part)
        )
        for part in (counts - held, held)
    )
    return train, holdout
