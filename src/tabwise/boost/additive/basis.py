"""Turn each column into inputs of a linear model, so that the model is a sum of `Term`s.

A number becomes a straight line, plus a ramp between each two of its quantiles. Penalising the
ramps' heights makes the curve a random walk around the line, as a smoothing spline does. A season
is a sum of waves, a category has an input for each level, and a text has its bag of words.
"""

from collections.abc import Sequence
from dataclasses import dataclass, replace
from enum import IntEnum
from typing import Any

import numpy as np
from scipy import sparse

from tabwise.forest.additive import CURVE, LEVELS, WORDS, Term
from tabwise.forest.derived import EXTRA_ENTRIES
from tabwise.table import Schema, Table
from tabwise.validation.metrics.sums import starts_run

DAY = 86_400.0
WEEK, YEAR = 7 * DAY, 365.2425 * DAY

# Solving costs the cube of the number of dense inputs, so numbers and categories each get a share.
MOST_NUMBERS, _DENSE_LEVELS = 600, 300
_MOST_RAMPS = 16
_MANY_LEVELS = 60  # With more, a column's inputs are kept sparse.
_REACH_IN_TIME = 100.0  # A curve in time goes on beyond the rows for this many times their range.
_LEAST_REACH = 0.05
# For each season: its knots, and the cycles that the rows must span. Waves that are fitted to part
# of a cycle can do anything in the rest.
_SEASONS = {DAY: (24, 2.0), WEEK: (7, 2.0), YEAR: (52, 0.95)}
_MOST_HARMONICS = 12


class Family(IntEnum):
    """Inputs of one family are expected to have effects of similar sizes."""

    LINE, RAMP, LEVEL, GAP, WAVE, HARMONIC, OWN = range(7)


@dataclass(frozen=True)
class Block:
    """One term's inputs."""

    term: Term  # Without its values.
    inputs: Any  # By (row, input): a dense array, or a sparse one for many levels or words.
    to_values: Any  # By (entry of the term, input): from coefficients to the term's values.
    families: np.ndarray  # By input.
    direction: int = 0  # The sign that the coefficients of its ramps must have, if any.
    is_trend: bool = False  # Whether it is a curve in time.

    @property
    def is_dense(self) -> bool:
        return isinstance(self.inputs, np.ndarray)


def make_blocks(
    table: Table,
    schema: Schema,
    n_inputs: int,
    monotone: np.ndarray | None,
    time_position: int | None,
) -> list[Block]:
    """``n_inputs`` is about how many the numbers may have between them."""
    blocks: list[Block | None] = []
    numbers = np.flatnonzero(~schema.is_categorical).tolist()
    if len(numbers) > MOST_NUMBERS:
        numbers = [] if time_position not in numbers else [time_position]
    columns = {j: np.asarray(table.columns[j], np.float64) for j in numbers}
    ordered = {j: np.sort(column[np.isfinite(column)]) for j, column in columns.items()}
    n_curved = sum(np.count_nonzero(v[1:] != v[:-1]) > 2 for v in ordered.values())
    n_ramps = int(np.clip(min(n_inputs // (n_curved or 1), table.n_rows**0.5 / 2), 1, _MOST_RAMPS))
    for j, column in columns.items():
        direction = 0 if monotone is None else int(monotone[j])
        is_date = schema.column(j).kind == "datetime"
        periods = seasons(ordered[j]) if is_date and not direction else []
        # A curve that could bend within a season would take over a peak that should repeat.
        n_own = min(n_ramps, max(1, int(np.ptp(ordered[j]) / periods[-1]))) if periods else n_ramps
        with np.errstate(all="ignore"):  # A column near float64's limits gets no curve.
            reach = _REACH_IN_TIME if j == time_position else _reach(ordered[j])
            curve = _curve(j, column, ordered[j], n_own, reach, direction)
        blocks.append(curve and replace(curve, is_trend=is_date or j == time_position))
        blocks += [_season(j, column, period) for period in periods]

    categories = np.flatnonzero(schema.is_categorical)
    categories = categories[np.argsort(schema.n_levels[categories], kind="stable")]
    sizes = schema.n_levels[categories]
    are_dense = (sizes <= _MANY_LEVELS) & (np.cumsum(sizes) <= _DENSE_LEVELS)
    for j, n_levels, is_dense in zip(categories.tolist(), sizes, are_dense, strict=True):
        blocks.append(_levels(j, table.columns[j], n_levels + EXTRA_ENTRIES, is_dense))
    blocks += [_words(j, bag) for j, bag in table.bags.items()]
    return [block for block in blocks if block is not None and len(block.families)]


def seasons(ordered_seconds: np.ndarray) -> list[float]:
    """The periods that these sorted times are long enough and fine enough to show."""
    steps = np.diff(ordered_seconds)
    if not steps.any():
        return []
    span, step = ordered_seconds[-1] - ordered_seconds[0], np.median(steps[steps > 0])
    return [
        period
        for period, (_, n_cycles) in _SEASONS.items()
        if span >= n_cycles * period and 3 * step < period
    ]


def _reach(ordered: np.ndarray) -> float:
    """How far a curve goes on beyond the rows, as a share of their range.

    Stopping at their ends would break the balance between correlated columns, whose large effects
    cancel. Going on for ever would trust any typo. So it goes as far as the middle 80% of the
    values spread, which is little where the range is made of outliers.
    """
    if len(ordered) == 0:
        return _LEAST_REACH
    tenth = len(ordered) // 10
    return float(np.fmax((ordered[-1 - tenth] - ordered[tenth]) / np.ptp(ordered), _LEAST_REACH))


def _curve(
    j: int, column: np.ndarray, ordered: np.ndarray, n_ramps: int, reach: float, direction: int
) -> Block | None:
    if not len(ordered) or ordered[0] == ordered[-1]:
        return None
    inner = _choose_knots(ordered, n_ramps)
    width = inner[-1] - inner[0]
    knots = np.concatenate([[inner[0] - reach * width], inner, [inner[-1] + reach * width]])
    if not (np.isfinite(knots[-1] - knots[0]) and (np.diff(knots) > 0).all()):
        return None
    scaled = (ordered - inner[0]) / width
    line = ((knots - inner[0]) / width - scaled.mean()) / scaled.std()
    # Scaled so that a column's ramps together vary about as much as its line.
    n_ramps = len(inner) - 1
    ramps = (np.arange(len(knots))[:, None] >= np.arange(n_ramps) + 2) * (2 / n_ramps**0.5)
    # A random walk strays further over a long stretch, such as the tail of a skewed column.
    ramps *= np.sqrt(np.maximum(np.diff(inner) / width * n_ramps, 1))
    if direction:  # With a line of its own, a monotone curve could never flatten out.
        shapes, families = ramps, [Family.RAMP] * n_ramps
    elif n_ramps == 1:
        shapes, families = line[:, None], [Family.LINE]
    else:
        shapes, families = np.column_stack([line, ramps]), [Family.LINE] + [Family.RAMP] * n_ramps
    term = Term(CURVE, j, np.zeros(0), knots)
    return replace(_interpolated(term, column, shapes, families), direction=direction)


def _choose_knots(ordered: np.ndarray, n_ramps: int) -> np.ndarray:
    """Quantiles of the rows; and of the distinct values too, where a few values fill most rows."""

    def quantiles(values: np.ndarray, n_parts: int) -> np.ndarray:
        return values[np.arange(n_parts + 1) * (len(values) - 1) // n_parts]

    distinct = ordered[starts_run(ordered)]
    if len(distinct) <= n_ramps + 1:
        return distinct
    knots = np.unique(quantiles(ordered, n_ramps))
    if len(knots) <= n_ramps // 2 + 1:
        knots = np.union1d(knots, quantiles(distinct, n_ramps // 2 + 1))
    return knots


def _season(j: int, seconds: np.ndarray, period: float) -> Block:
    """The slowest wave has a penalty of its own, since it is often far the largest."""
    n_knots = _SEASONS[period][0]
    phases = np.arange(n_knots + 1) / n_knots
    harmonics = np.arange(1, min((n_knots - 1) // 2, _MOST_HARMONICS) + 1)
    angles = 2 * np.pi * phases[:, None] * harmonics
    waves = np.stack([np.sin(angles), np.cos(angles)], axis=2) / harmonics[:, None]
    families = [Family.WAVE] * 2 + [Family.HARMONIC] * (2 * len(harmonics) - 2)
    term = Term(CURVE, j, np.zeros(0), phases * period, period)
    with np.errstate(invalid="ignore"):
        remainders = seconds - np.floor(seconds / period) * period
    return _interpolated(term, remainders, waves.reshape(len(phases), -1), families)


def _interpolated(
    term: Term, column: np.ndarray, shapes: np.ndarray, families: Sequence[Family]
) -> Block:
    """The block whose inputs have the values ``shapes`` at the term's knots."""
    is_missing, n_knots = np.isnan(column), len(term.knots)
    places = np.interp(column[~is_missing], term.knots, np.arange(n_knots))
    segments = np.minimum(places.astype(np.intp), n_knots - 2)
    beyond = places - segments
    # Centred, so that a gap counts as an average value unless the training rows had gaps too.
    masses = np.bincount(segments, 1 - beyond, n_knots) + np.bincount(segments + 1, beyond, n_knots)
    centre = (masses[:, None] * shapes).sum(axis=0) / len(places)
    to_values = np.zeros((n_knots + 1, len(centre)))
    to_values[:-1] = shapes - centre
    inputs = (shapes[1:] - shapes[:-1]).take(segments, axis=0)
    inputs *= beyond[:, None]
    inputs += to_values.take(segments, axis=0)
    if is_missing.any():
        present, inputs = inputs, np.zeros((len(column), len(centre) + 1))
        inputs[~is_missing, :-1], inputs[is_missing, -1] = present, 1.0
        to_values = np.c_[to_values, np.arange(n_knots + 1) == n_knots]
        families = [*families, Family.GAP]
    return Block(term, inputs, to_values, np.array(families))


def _levels(j: int, codes: np.ndarray, n_entries: int, is_dense: bool) -> Block:
    entries = codes % n_entries
    counts = np.bincount(entries, minlength=n_entries)
    # Where most levels have one row, as an identifier's do, they would only soak up what the
    # trees should learn.
    is_identifier = np.count_nonzero(counts == 1) > len(codes) / 2
    kept = np.flatnonzero((counts > is_identifier) & (counts < len(codes)))
    term = Term(LEVELS, j, np.zeros(0))
    if not is_dense:
        ones = np.ones(len(kept)), (kept, np.arange(len(kept)))
        to_values = sparse.csr_array(ones, shape=(n_entries, len(kept)))
        return Block(term, to_values[entries], to_values, np.full(len(kept), Family.OWN))
    indicators = (np.arange(n_entries)[:, None] == kept).astype(np.float64)
    if len(kept) == 2 and not is_identifier:  # One contrast does for two levels.
        indicators = (indicators[:, :1] - indicators[:, 1:]) * 0.5**0.5
    # A level that the rows lack stays at zero, which centring makes the average.
    seen = counts > 0
    indicators[seen] -= counts @ indicators / len(codes)
    families = np.full(indicators.shape[1], Family.LEVEL)
    return Block(term, indicators.take(entries, axis=0), indicators, families)


def _words(j: int, bag: Any) -> Block:
    n_terms = bag.shape[1]
    to_values = sparse.eye_array(n_terms + 1, n_terms, format="csr")
    term = Term(WORDS, j, np.zeros(0))
    return Block(term, bag.astype(np.float64), to_values, np.full(n_terms, Family.OWN))
