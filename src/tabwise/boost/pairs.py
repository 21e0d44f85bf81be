"""Propose derived columns: arithmetic on pairs of the most useful numbers, and cycles of dates.

A tree cuts along one axis at a time, so it needs many splits to follow a ratio or a difference.
Sums and differences are scaled by the columns' spreads, so the columns' units do not matter.
"""

from itertools import combinations

import numpy as np

from tabwise.boost.grower import Shape
from tabwise.forest.derived import CYCLE, PRODUCT, RATIO, RECIPE, SUM, Derived, dense_columns
from tabwise.table import Schema, SparseTable, Table

_MOST_COLUMNS = 32  # All their pairs get a ratio and a difference,
_BEST_COLUMNS = 10  # and the pairs among this many get the other forms too.
_SLOPES = (1.0, 0.25, -0.25, 4.0, -4.0)
_FEWEST_VALUES = 5  # A tree crosses coarser columns cheaply by itself.
_LEAST_DENSITY = 0.2
_DAY = 86_400.0
_PERIODS = (_DAY, 7 * _DAY, 365.2425 * _DAY)


def propose(table: Table | SparseTable, gains: np.ndarray, schema: Schema, shape: Shape) -> Derived:
    """Candidates among the user's columns, by their ``gains``, that no constraint forbids."""
    is_free = ~schema.is_categorical
    if shape.monotone is not None:
        is_free &= shape.monotone[: schema.n_columns] == 0
    ranked = np.argsort(-gains, kind="stable")
    ranked = ranked[(is_free & (gains > 0))[ranked]][: 2 * _MOST_COLUMNS].tolist()
    spreads = dict(zip(ranked, map(_spread, dense_columns(table, ranked)), strict=True))
    columns = [j for j in ranked if spreads[j] > 0][:_MOST_COLUMNS]

    is_date = np.zeros(schema.n_columns, bool)
    if isinstance(table, Table) and table.matrix is None:
        is_date[:] = [schema.column(j).kind == "datetime" for j in range(schema.n_columns)]
    recipes = [(CYCLE, j, j, p) for j in np.flatnonzero(is_date & is_free) for p in _PERIODS]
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


def _spread(column: np.ndarray) -> float:
    """The range of the middle 80% of the values, or 0 for a column not worth pairing."""
    values = np.sort(column[np.isfinite(column)])
    is_dense = np.count_nonzero(values) >= _LEAST_DENSITY * len(column)
    if not is_dense or np.count_nonzero(values[1:] != values[:-1]) + 1 < _FEWEST_VALUES:
        return 0.0
    return float(values[-1 - len(values) // 10]) - float(values[len(values) // 10])
