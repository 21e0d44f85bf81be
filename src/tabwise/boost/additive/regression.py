"""Fit a linear model under ridge penalties, and choose those penalties from the same rows.

Coefficients come in **groups**, such as one column's ramps, and each group has its own penalty.
Newton steps for the coefficients alternate with MacKay's (1992) update of the penalties, which
raises the marginal likelihood and so needs no held-out rows. A group's penalty becomes

    dispersion * (its effective number of coefficients) / (the sum of their squares).

A group of a few coefficients says little about their size, so it also borrows from its family.
Among words, or many levels, a few matter far more than the rest. So each of those has a penalty of
its own, which borrows from its group in the same way. That amounts to a prior of Student's t.

`tabwise.boost.additive.newton` solves for each step.
"""

from collections.abc import Callable
from dataclasses import dataclass

import numpy as np

from tabwise.boost.additive.newton import Design, NewtonSystem
from tabwise.support.clock import Deadline

# Many more steps make the penalties fit the noise of a small table of classes. Squared error on
# dense inputs goes on, as its steps are cheap and nearly collinear columns need them.
_N_STEPS, _N_CHEAP_STEPS = 6, 12
_FIRST_PENALTY = 15.0  # In rows: each coefficient starts with the Hessian of this many against it.
_LEAST_PENALTY, _MOST_PENALTY = 1e-6, 1e7
_BORROWED = 2.0  # A group counts as having this many more coefficients, of its family's size.
_BORROWED_BY_ONE = 1.0  # The same for one sparse coefficient and its group.
_MOST_HALVINGS = 20
# A rare class has tiny Hessians, and so takes huge steps. They would make it certain on other
# classes' rows, whose Hessians then vanish too. So no step moves a logit this far the wrong way.
_MOST_AGAINST = 10.0

Differentiate = Callable[[np.ndarray], tuple[np.ndarray, np.ndarray]]
"""From scores by (row, output) to the gradients and Hessians there, in the same shape."""


@dataclass(frozen=True)
class Likelihood:
    differentiate: Differentiate
    n_outputs: int
    dispersion: float | None  # The gradients' variance over the Hessians' mean, if it is known.
    shares_penalties: bool  # Between the outputs, as the classes of one target do.
    is_of_classes: bool = False


def fit_coefficients(design: Design, likelihood: Likelihood, deadline: Deadline) -> np.ndarray:
    """The coefficients by (input, output). The first input is the constant."""
    n_outputs = likelihood.n_outputs
    coefficients = np.zeros((len(design.groups), n_outputs))
    scores = np.zeros((design.n_rows, n_outputs))
    gradients, hessians = likelihood.differentiate(scores)
    unit = hessians.mean() or 1.0
    by_group = np.full((len(design.family_of_group), n_outputs), _FIRST_PENALTY * unit)
    systems = [NewtonSystem(design) for _ in range(n_outputs)]
    is_pinned = np.zeros(coefficients.shape, bool)
    factors = np.ones(coefficients.shape)  # Each coefficient's penalty over its group's.
    for step_number in range(_N_CHEAP_STEPS):
        penalties = np.where(is_pinned, _MOST_PENALTY * unit, by_group[design.groups] * factors)
        penalties[0] = _LEAST_PENALTY * unit
        descent = -(design.transposed_times(gradients) + penalties * coefficients)
        solved = [
            system.solve(hessians[:, k], penalties[:, k], descent[:, k])
            for k, system in enumerate(systems)
        ]
        step, freedom = (np.stack(part, axis=1) for part in zip(*solved, strict=True))

        change = design.times(step)
        if likelihood.is_of_classes:
            against = (change * np.sign(gradients)).max(axis=0)
            shares = _MOST_AGAINST / np.maximum(against, _MOST_AGAINST)
            step, change = step * shares, change * shares
        found = _search_line(likelihood, scores, change, coefficients, step, penalties)
        if found is None:
            break
        length, gradients, hessians = found
        coefficients += length * step
        scores += length * change
        is_quadratic = systems[0].has_seen(hessians[:, 0])
        is_cheap = is_quadratic and design.sparse is None
        if deadline.has_passed or (step_number + 1 == _N_STEPS and not is_cheap):
            break

        is_pinned |= coefficients * design.directions[:, None] < 0
        # A first step on a curved loss falls short, which would make every effect look small.
        if step_number > 0 or is_quadratic:
            dispersions = likelihood.dispersion or _dispersions(gradients, hessians, freedom)
            sizes = np.square(coefficients) / dispersions
            if likelihood.shares_penalties:
                sizes, freedom = (each.sum(axis=1, keepdims=True) for each in (sizes, freedom))
            by_group = _update_penalties(design, sizes * factors, freedom)
            by_group = np.clip(by_group, _LEAST_PENALTY * unit, _MOST_PENALTY * unit)
            own = (freedom + _BORROWED_BY_ONE) / (
                sizes * by_group[design.groups] + _BORROWED_BY_ONE
            )
            factors[design.n_dense :] = own[design.n_dense :]
    return np.where(coefficients * design.directions[:, None] < 0, 0.0, coefficients)


def _search_line(
    likelihood: Likelihood,
    scores: np.ndarray,
    change: np.ndarray,
    coefficients: np.ndarray,
    step: np.ndarray,
    penalties: np.ndarray,
) -> tuple[float, np.ndarray, np.ndarray] | None:
    """The longest of 1, 1/2, 1/4, ... of a step that is sure to lower the penalised loss, with the
    gradients and Hessians at its end. ``change`` is what the whole step adds to the scores.

    A user's objective gives only derivatives. But a convex loss's slope never falls, so each half
    of a step adds at most its length times the slope at its end. The last slope alone would not do:
    where Hessians vanish the step is huge, and a log loss climbs for most of it at a bounded slope.
    """

    def at(length: float) -> tuple[float, np.ndarray, np.ndarray]:
        gradients, hessians = likelihood.differentiate(scores + length * change)
        pull = penalties * (coefficients + length * step)
        slope = float(np.vdot(gradients, change) + np.vdot(pull, step))
        return slope if np.isfinite(hessians).all() else np.inf, gradients, hessians

    length, end = 1.0, at(1.0)
    for _ in range(_MOST_HALVINGS):
        if end[0] <= 0 or end[0] + (middle := at(length / 2))[0] <= 0:
            return length, end[1], end[2]
        length, end = length / 2, middle
    return None


def _dispersions(gradients: np.ndarray, hessians: np.ndarray, freedom: np.ndarray) -> np.ndarray:
    """For squared error, the variance of the noise. The fit has used up some of the rows."""
    rows_left = np.maximum(len(gradients) - freedom.sum(axis=0), 1)
    typical_hessians = np.maximum(hessians.mean(axis=0), 1e-30)
    return np.maximum(np.square(gradients).sum(axis=0) / rows_left / typical_hessians, 1e-30)


def _update_penalties(design: Design, sizes: np.ndarray, freedom: np.ndarray) -> np.ndarray:
    """``sizes`` are the squared coefficients over the dispersion, by (input, output). ``freedom``
    has a single column if the outputs share their penalties."""

    def totals(keys: np.ndarray, values: np.ndarray) -> np.ndarray:
        return np.stack([np.bincount(keys, column) for column in values.T], axis=1)

    size = totals(design.groups, sizes) + 1e-30
    count = np.maximum(totals(design.groups, freedom), 1e-9)
    families = design.family_of_group
    usual_size = (totals(families, size) / totals(families, count))[families]
    return (count + _BORROWED) / (size + _BORROWED * usual_size)
