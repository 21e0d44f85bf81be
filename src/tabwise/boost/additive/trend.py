"""Continue a curve in time beyond the training rows.

The curve is taken for a random walk with drift. Its forecast is then its last level plus the drift,
and its own ups and downs say how far the drift can be trusted: steady growth goes on in full, while
a hump or a wandering level ends nearly flat. The fit's penalties cannot tell that, because they
take neighbouring rows' errors for independent, and so believe every slope.
"""

from dataclasses import replace

import numpy as np

from tabwise.forest.additive import Term

_FEWEST_SEGMENTS = 3  # To judge how much the slope varies.
_CAUTION = 2.0  # A drift of this many standard errors is halved.
# The drift is the mean of a recent one and that of the whole span, since either may be what goes
# on. In each, a segment that is this share of the span older counts half.
_HALF_LIVES = (0.15, np.inf)


def continue_trend(term: Term) -> Term:
    """The term's first and last knots lie beyond the rows. Give them the trend's values."""
    knots, heights = term.knots[1:-1], term.values[1:-2]
    drift = np.mean([_drift(knots, heights, half_life) for half_life in _HALF_LIVES], axis=0)
    values, reaches = term.values.copy(), np.diff(term.knots)[[0, -1]] / np.ptp(knots)
    values[0], values[-2] = heights[0] - reaches[0] * drift, heights[-1] + reaches[1] * drift
    return replace(term, values=values)


def _drift(knots: np.ndarray, heights: np.ndarray, half_life: float) -> np.ndarray:
    """Each output's rise over a whole span, shrunk by as much as the segments disagree with it."""
    lengths, rises = np.diff(knots)[:, None] / np.ptp(knots), np.diff(heights, axis=0)
    weights = 0.5 ** ((knots[-1] - knots[1:, None]) / np.ptp(knots) / half_life)
    drift = (weights * rises).sum(axis=0) / (weights * lengths).sum()
    if len(rises) < _FEWEST_SEGMENTS:
        return drift
    variance = (np.square(rises - drift * lengths) / lengths).sum(axis=0) / (len(rises) - 1)
    return np.nan_to_num(drift / (1 + _CAUTION**2 * variance / np.square(drift)))
