"""What the presets make of the parameters that the user left unset.

The automatic preset's values here are where `tabwise.boost.auto.trials` start from.
"""

import math
from dataclasses import replace

import numpy as np

from tabwise.boost.auto.level_statistics import MANY_LEVELS
from tabwise.boost.data.dataset import Dataset
from tabwise.boost.objectives.losses import Loss
from tabwise.boost.settings import Settings
from tabwise.table import Schema

SMALL_TABLE = 1_000  # Below this many rows, two held-out scores differ mostly by noise.
LARGE_TABLE = 10_000  # From this many, one holdout can tell trees of two shapes apart.
MOST_ROUNDS = 5_000
THRESHOLD_NOISE = 0.9

# On a log scale, a Newton step beyond this comes from a vanishing Hessian and overshoots.
_LOG_STEP = 20.0
_N_FOLDS, _N_FOLDS_IN_TIME = 5, 3
_HOLDOUT_SHARE = 1 / _N_FOLDS
# About this many held-out rows make a score to be trusted. More would only be taken from training.
_FEWEST_HELD, _MOST_HELD = 4_000, 50_000
_FEWEST_ROWS_TO_HOLD_OUT = 40  # Below this, even the score of all rows in turn is mostly noise.
_PRIOR_ROWS = 4.0  # The L2 penalty is the Hessian of this many typical rows.
_LEAF_ROWS, _ROWS_PER_LEAF_ROW = 8, 60
_ROWS_TO_SAMPLE = 50_000  # On fewer, sampling saves no time, and hides rare levels and values.
_CLASS_STEP = 2.0  # A leaf of one class would otherwise claim certainty in a single round.
_PAIRS = 24
_MOST_ADDITIVE_OUTPUTS = 100  # Each output is a linear model to solve for.


def fill(
    settings: Settings,
    schema: Schema,
    data: Dataset,
    loss: Loss,
    has_eval_set: bool,
    needs_holdout: bool,
) -> Settings:
    """Settle every parameter but those that trials choose. A given value always wins."""
    is_log_scale = loss.link in ("logistic", "softmax", "exp") and loss.name != "custom"
    settings = settings.unless_given(max_delta_step=_LOG_STEP * is_log_scale, sampling="none")
    # Only the additive start reads words, so text calls for it under either preset.
    settings = settings.unless_given(additive_start=bool(schema.vocabularies))
    if settings.preset == "auto":
        settings = _stopping(_trees(settings, data, loss), data.n_rows, has_eval_set)
        if settings.is_first_format:
            settings = _first_format(settings, data.n_rows, has_eval_set)
        else:
            settings = _structure(settings, schema, data.n_rows, loss)
            # Fewer projections make trees quicker and more varied, but a small table's are noisy
            # enough as it is. It takes more rounds, so their number must be free.
            is_coarse = data.n_rows >= LARGE_TABLE and settings.early_stopping_rounds > 0
            settings = replace(settings, has_coarse_sketch=is_coarse)
    wants_holdout = settings.early_stopping_rounds or settings.validation_repeats > 1
    if has_eval_set or settings.validation is not None or not (wants_holdout or needs_holdout):
        return settings
    if not wants_holdout:  # The rows are held out only to learn a threshold, so none are lost.
        settings = settings.unless_given(refit=True)
    return _holdout(settings, data.n_rows)


def patience(learning_rate: float, stride: int = 1) -> int:
    """Rounds to wait for a better score: the same distance at any rate, and a dozen real steps."""
    return max(int(np.clip(2 / learning_rate, 20, 100)), 12 * stride)


def _trees(settings: Settings, data: Dataset, loss: Loss) -> Settings:
    hessian, n_rows = loss.typical_hessian(data), data.n_rows
    has_many_classes = loss.link == "softmax" and loss.name == "log_loss" and loss.n_outputs > 2
    settings = settings.unless_given(
        min_child_samples=int(
            np.clip(n_rows // _ROWS_PER_LEAF_ROW, 1 + (n_rows >= 20), _LEAF_ROWS)
        ),
        min_child_weight=1e-3 * hessian,
        reg_lambda=_PRIOR_ROWS * hessian * min(1.0, n_rows / SMALL_TABLE),
        colsample_bytree=0.7 if data.table.n_columns > 4 else 1.0,
        feature_noise=0.0 if settings.has_constraints else 0.5,
        category_statistics=True,
        vector_leaves=has_many_classes and not settings.has_constraints,
    )
    if loss.name == "log_loss":
        settings = settings.unless_given(max_delta_step=_CLASS_STEP)
    if not settings.is_given("num_leaves", "max_depth"):
        settings = replace(settings, max_depth=6 if n_rows >= SMALL_TABLE else 4)
    fewest_rows = SMALL_TABLE if settings.is_first_format else _ROWS_TO_SAMPLE
    if n_rows >= fewest_rows and not settings.is_given("sampling"):
        settings = replace(settings, sampling="mvs", subsample=0.5)
    return settings


def _stopping(settings: Settings, n_rows: int, has_eval_set: bool) -> Settings:
    settings = settings.unless_given(refit=True)
    # A number of rounds that the user gives is exact, unless they also ask for validation.
    has_rounds = settings.is_given("n_estimators")
    stops_early = has_eval_set or settings.is_given("validation", "validation_repeats")
    stops_early |= n_rows >= _FEWEST_ROWS_TO_HOLD_OUT and not has_rounds
    if settings.is_given("early_stopping_rounds"):
        stops_early = settings.early_stopping_rounds > 0
    if not stops_early:
        return settings
    if not has_rounds:
        settings = settings.unless_given(
            n_estimators=MOST_ROUNDS, learning_rate=0.05, pilot_runs=True
        )
        has_pairs = n_rows >= SMALL_TABLE and settings.pilot_runs
        settings = settings.unless_given(column_pairs=_PAIRS * has_pairs)
    rate = settings.learning_rate if settings.is_given("learning_rate") else 0.05
    return settings.unless_given(early_stopping_rounds=patience(rate))


def _structure(settings: Settings, schema: Schema, n_rows: int, loss: Loss) -> Settings:
    """Whether the trees get an additive start, and whether others grow beside them without one."""
    is_usual_loss = loss.name not in ("custom", "lambdarank")
    is_suitable = is_usual_loss and loss.n_outputs <= _MOST_ADDITIVE_OUTPUTS
    settings = settings.unless_given(ensemble=is_suitable and settings.pilot_runs)
    # Where no trial will weigh it, a large table of plain numbers is better left to the trees.
    needs_it = settings.time_column is not None or schema.n_levels.max() > MANY_LEVELS
    is_useful = bool(settings.ensemble or needs_it or n_rows < LARGE_TABLE)
    settings = settings.unless_given(
        additive_start=settings.additive_start or (is_suitable and is_useful)
    )
    if settings.ensemble and n_rows < SMALL_TABLE and not settings.has_constraints:
        settings = settings.unless_given(threshold_noise=THRESHOLD_NOISE)
    if settings.additive_start and not settings.ensemble:
        # The start has the levels' own effects, and leaves the trees to find their interactions.
        settings = settings.unless_given(category_statistics=False)
    return settings


def _holdout(settings: Settings, n_rows: int) -> Settings:
    """The fewer the rows, the more of them are held out in turn."""
    share = min(_HOLDOUT_SHARE, _MOST_HELD / n_rows)
    is_free = not (settings.is_first_format or settings.is_given("validation_repeats"))
    has_folds = settings.preset == "auto" and is_free
    if settings.time_column is not None:
        # Errors grow with the horizon, so even a large table holds out a long stretch.
        has_folds &= n_rows * _HOLDOUT_SHARE < _MOST_HELD
        return replace(settings, validation=_N_FOLDS_IN_TIME if has_folds else _HOLDOUT_SHARE)
    n_repeats = math.ceil(_FEWEST_HELD / (share * n_rows)) if has_folds else 1
    if n_repeats >= _N_FOLDS - 1 and n_rows >= _N_FOLDS:
        return replace(settings, validation=_N_FOLDS)
    if n_repeats > 1 and settings.refit:
        return replace(settings, validation=share, validation_repeats=min(n_repeats, _N_FOLDS))
    return replace(settings, validation=share)


def _first_format(settings: Settings, n_rows: int, has_eval_set: bool) -> Settings:
    """The values that a checkpoint of format version 1 was written under, where they differ."""
    settings = settings.unless_given(
        min_child_samples=int(np.clip(n_rows // 10, 1, _LEAF_ROWS)),
        pilot_runs=settings.pilot_runs and n_rows >= SMALL_TABLE,
    )
    if n_rows >= SMALL_TABLE:
        settings = settings.unless_given(max_bin=int(np.clip(n_rows // 64, 100, 255)))
    holds_out = settings.early_stopping_rounds and not has_eval_set
    if holds_out and settings.refit and not settings.is_given("validation"):
        n_repeats = min(math.ceil(2_000 / (_HOLDOUT_SHARE * n_rows)), 4)
        settings = settings.unless_given(validation_repeats=n_repeats)
    return settings
