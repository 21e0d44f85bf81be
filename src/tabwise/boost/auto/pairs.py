"""Choose derived columns: arithmetic on pairs of the most useful numbers, and cycles of dates.

A tree cuts along one axis at a time, so it needs many splits to follow a ratio or a difference.
Sums and differences are scaled by the columns' spreads, so the columns' units do not matter. All
candidates compete in a short run on a sample of the training rows, and those that gain most stay.
Pairs of categories come from `tabwise.boost.auto.crosses`.
"""

from dataclasses import replace
from itertools import combinations

import numpy as np

from tabwise.boost.additive.basis import DAY, WEEK, YEAR
from tabwise.boost.auto.crosses import choose_crosses, learn_crosses
from tabwise.boost.auto.level_statistics import MANY_LEVELS, with_level_statistics
from tabwise.boost.auto.words_and_seasons import seasons_of_time
from tabwise.boost.data.randomness import spread_sample
from tabwise.boost.loop.fold import Fold
from tabwise.boost.loop.members import make_members, make_shape
from tabwise.boost.loop.rounds import Context, Run, execute
from tabwise.boost.objectives.losses import Loss
from tabwise.boost.settings import Settings
from tabwise.boost.tree.grower import Shape
from tabwise.forest.derived import (
    CROSS_EFFECT,
    CYCLE,
    PRODUCT,
    RATIO,
    RECIPE,
    SUM,
    Derived,
    dense_columns,
)
from tabwise.table import Schema, SparseTable, Table
from tabwise.table.batches import in_memory

_MOST_COLUMNS = 32  # All their pairs get a ratio and a difference,
_BEST_COLUMNS = 10  # and the pairs among this many get the other forms too.
_SLOPES = (1.0, 0.25, -0.25, 4.0, -4.0)
_FEWEST_VALUES = 5  # A tree crosses coarser columns cheaply by itself.
_LEAST_DENSITY = 0.2
_SCREENING_ROWS, _SCREENING_ROUNDS = 10_000, 50
_SCREENING_COLUMNS = 300  # For each tree.
_CREDIT_ROWS = 2_000


def choose_pairs(fold: Fold, schema: Schema, settings: Settings, context: Context) -> Derived:
    """Up to ``column_pairs`` derived columns, for `with_pairs`. The fold has none yet."""
    crosses = Derived()
    if settings.preset == "auto" and not (settings.has_constraints or settings.is_first_format):
        many, seed = np.flatnonzero(schema.n_levels > MANY_LEVELS), settings.random_state
        crosses = choose_crosses(fold.data, schema.n_levels, many, context.loss, seed)
        crosses = Derived(crosses.recipes[: settings.column_pairs])
    if not (n_left := settings.column_pairs - len(crosses)):
        return crosses
    return _choose_numbers(fold, schema, replace(settings, column_pairs=n_left), context) + crosses


def with_pairs(fold: Fold, pairs: Derived, loss: Loss, seed: int) -> Fold:
    """Append the chosen columns. Crosses get their effects from the fold's own training rows."""
    is_cross = pairs.recipes["kind"] == CROSS_EFFECT
    if not is_cross.any():
        return fold.with_columns(pairs)
    shares = None if pairs.shares is None else pairs.shares[~is_cross]
    fold = fold.with_columns(Derived(pairs.recipes[~is_cross], (), shares))
    crosses = pairs.recipes[is_cross]
    return fold.with_columns(*learn_crosses(fold.data, fold.n_levels, crosses, loss, seed))


def _choose_numbers(fold: Fold, schema: Schema, settings: Settings, context: Context) -> Derived:
    loss, screening = context.loss, _screening_settings(settings, context.loss)
    columns = np.flatnonzero((schema.n_levels > MANY_LEVELS) & screening.category_statistics)
    fold = with_level_statistics(replace(fold, sets={}), columns, loss, settings.random_state)
    sample = spread_sample(fold.data.n_rows, _SCREENING_ROWS)
    if fold.data.queries is not None:  # Whole queries, or their pairs would be lost.
        sample = np.arange(len(sample))
    fold = replace(fold, data=fold.data.take(sample), cuts=None)

    def gains(name: str, fold: Fold) -> np.ndarray:
        share = min(0.7, _SCREENING_COLUMNS / max(len(fold.derived), 1))
        members = make_members(
            replace(screening, colsample_bytree=share), schema, loss, fold.derived
        )
        run = Run(name, [fold], members, _SCREENING_ROUNDS, is_trial=True)
        return execute(run, context).models[0].forest.importances("gain")

    shape = make_shape(screening, schema, loss, fold.derived)
    table = in_memory(fold.data.gathered().table)
    by_column = gains("columns", fold)[: schema.n_columns].copy()
    if settings.time_column is not None:
        # Later rows would take a pair with the time beyond all that the trees have seen. A date
        # is only ever paired with another, as a duration.
        j = schema.position(settings.time_column, "time_column")
        by_column[j] *= schema.column(j).kind == "datetime"
    candidates = _propose(table, by_column, schema, shape)
    known = seasons_of_time(schema, settings).recipes
    candidates = Derived(candidates.recipes[~np.isin(candidates.recipes, known)])
    if not len(candidates) or context.deadline.has_passed:
        return Derived()
    found = gains("pairs", fold.with_columns(candidates))[-len(candidates) :]
    best = np.argsort(-found, kind="stable")[: settings.column_pairs]
    chosen = Derived(candidates.recipes[best[found[best] > 0]])
    table = table.take(spread_sample(table.n_rows, _CREDIT_ROWS))
    return replace(chosen, shares=_shares_of_credit(chosen, table))


def _screening_settings(settings: Settings, loss: Loss) -> Settings:
    """They ignore all that trials may change later, so that `params_` finds the same pairs."""
    settings = replace(
        settings,
        learning_rate=0.2,
        max_bin=32,
        threshold_noise=0.0,
        sampling="none",
        additive_start=False,
        ensemble=False,
    )
    if settings.is_first_format or not (settings.pilot_runs or settings.preset == "auto"):
        return settings
    has_classes = loss.link == "softmax" and loss.name == "log_loss"
    return replace(
        settings,
        num_leaves=31,
        max_depth=6,
        category_statistics=True,
        vector_leaves=has_classes and loss.n_outputs > 2 and not settings.has_constraints,
    )


def _propose(
    table: Table | SparseTable, gains: np.ndarray, schema: Schema, shape: Shape
) -> Derived:
    """Candidates among the user's columns, by their ``gains``, that no constraint forbids."""
    is_free = ~schema.is_categorical
    if shape.monotone is not None:
        is_free &= shape.monotone[: schema.n_columns] == 0
    ranked = np.argsort(-gains, kind="stable")
    ranked = ranked[is_free[ranked]].tolist()
    useful = [j for j in ranked[: 2 * _MOST_COLUMNS] if gains[j] > 0]
    spreads = _spreads(table, useful)
    columns = [j for j in useful if spreads[j] > 0][:_MOST_COLUMNS]

    is_date = np.zeros(schema.n_columns, bool)
    if isinstance(table, Table) and table.matrix is None:
        is_date[:] = [schema.column(j).kind == "datetime" for j in range(schema.n_columns)]
    dates = np.flatnonzero(is_date & is_free).tolist()
    recipes = [(CYCLE, j, j, period) for j in dates for period in (DAY, WEEK, YEAR)]
    for a, b in combinations(columns, 2):
        if (
            shape.interaction_sets is not None
            and not shape.interaction_sets[:, [a, b]].all(1).any()
        ):
            continue
        slope = spreads[a] / spreads[b]
        if is_date[a] and is_date[b]:
            recipes.append((SUM, a, b, -1.0))
        elif 0 < slope < np.inf and not (is_date[a] or is_date[b]):
            recipes += [(RATIO, a, b, 0.0), (SUM, a, b, -slope)]
            if b in columns[:_BEST_COLUMNS]:
                recipes += [(PRODUCT, a, b, 0.0), *((SUM, a, b, s * slope) for s in _SLOPES)]
    return Derived(np.array(recipes, RECIPE))


def _shares_of_credit(derived: Derived, table: Table | SparseTable) -> np.ndarray:
    """For each pair, how much of its order comes from its first column.

    A column that is all but a copy of a useful one would otherwise hand half of the credit to its
    partner. Each source is shuffled in turn, and gets the share of the disorder that this causes.
    """
    shares, order = [], np.random.default_rng(0).permutation(table.n_rows)
    for kind, j, k, factor in derived.recipes.tolist():
        a, b = dense_columns(table, [j, k])
        alone = Derived(np.array([(kind, 0, int(j != k), factor)], RECIPE))
        shuffled = Table([np.concatenate([a, a[order], a]), np.concatenate([b, b, b[order]])])
        values = alone.compute(shuffled).reshape(3, -1)
        # Searching in order is several times as fast, as the branches are then predictable.
        rising = values.argsort(axis=1)
        ordered, ranks = np.take_along_axis(values, rising, 1), np.empty_like(rising)
        np.put_along_axis(ranks, rising, np.searchsorted(ordered[0], ordered), 1)
        disorder = np.square(ranks[1:] - ranks[0]).sum(axis=1) + 1
        shares.append(disorder[0] / disorder.sum())
    return np.array(shares, np.float64)


def _spreads(table: Table | SparseTable, columns: list[int]) -> dict[int, float]:
    return dict(zip(columns, map(_spread, dense_columns(table, columns)), strict=True))


def _spread(column: np.ndarray) -> float:
    """The range of the middle 80% of the values, or 0 for a column not worth pairing."""
    values = np.sort(column[np.isfinite(column)])
    is_dense = np.count_nonzero(values) >= _LEAST_DENSITY * len(column)
    if not is_dense or np.count_nonzero(values[1:] != values[:-1]) + 1 < _FEWEST_VALUES:
        return 0.0
    return float(values[-1 - len(values) // 10]) - float(values[len(values) // 10])
