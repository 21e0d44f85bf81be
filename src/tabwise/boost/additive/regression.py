"""Fit a linear model under ridge penalties, and choose those penalties from the same rows.

Coefficients come in **groups**, such as one column's ramps, and each group has its own penalty.
Newton steps for the coefficients alternate with MacKay's (1992) update of the penalties, which
raises the marginal likelihood and so needs no held-out rows. A group's penalty becomes

    dispersion * (its effective number of coefficients) / (the sum of their squares).

A group of a few coefficients says little about their size, so it also borrows from its family.
Among words, or many levels, a few matter far more than the rest. So each of those has a penalty of
its own, which borrows from its group in the same way. That amounts to a prior of Student's t.

Dense inputs are solved for by Cholesky's method. With sparse inputs too, that factor and their
diagonal precondition conjugate gradients.
"""

from collections.abc import Callable, Sequence
from dataclasses import dataclass

import numpy as np
from scipy import linalg, sparse

from tabwise.boost.additive.basis import Block, Family
from tabwise.support.clock import Deadline

# Many more steps make the penalties fit the noise of a small table of classes. Squared error on
# dense inputs goes on, as its steps are cheap and nearly collinear columns need them.
_N_STEPS, _N_CHEAP_STEPS = 6, 12
_FIRST_PENALTY = 15.0  # In rows: each coefficient starts with the Hessian of this many against it.
_LEAST_PENALTY, _MOST_PENALTY = 1e-6, 1e7
_BORROWED = 2.0  # A group counts as having this many more coefficients, of its family's size.
_BORROWED_BY_ONE = 1.0  # The same for one sparse coefficient and its group.
_CONJUGATE_STEPS = 12  # Each Newton step starts where the last ended, so a few will do.
_MOST_HALVINGS = 20
# A rare class has tiny Hessians, and so takes huge steps. They would make it certain on other
# classes' rows, whose Hessians then vanish too. So no step moves a logit this far the wrong way.
_MOST_AGAINST = 10.0
# The inputs' Hessian is most of a step's cost. An older one still gives a good step while the rows'
# Hessians have changed by less than this share.
_STALE_HESSIANS = 0.15

Differentiate = Callable[[np.ndarray], tuple[np.ndarray, np.ndarray]]
"""From scores by (row, output) to the gradients and Hessians there, in the same shape."""


@dataclass(frozen=True)
class Likelihood:
    differentiate: Differentiate
    n_outputs: int
    dispersion: float | None  # The gradients' variance over the Hessians' mean, if it is known.
    shares_penalties: bool  # Between the outputs, as the classes of one target do.
    is_of_classes: bool = False


class Design:
    """All blocks' inputs side by side: a constant, the dense blocks, then the sparse ones."""

    def __init__(self, blocks: Sequence[Block]) -> None:
        self.blocks = blocks = sorted(blocks, key=lambda block: not block.is_dense)
        dense = [block.inputs for block in blocks if block.is_dense]
        others = [block.inputs for block in blocks if not block.is_dense]
        self.n_rows = blocks[0].inputs.shape[0]
        self.dense = np.hstack([np.ones((self.n_rows, 1)), *dense])
        self.sparse = sparse.hstack(others, format="csr") if others else None
        self.n_dense = self.dense.shape[1]
        sizes = [1, *(len(block.families) for block in blocks)]
        self.ends = np.cumsum(sizes)

        # The constant, like each sparse block, is a family of its own.
        owners = np.repeat(np.arange(len(sizes)), sizes)
        families = np.concatenate([[Family.OWN], *(block.families for block in blocks)])
        directions = np.array([0, *(block.direction for block in blocks)])
        self.directions = directions[owners] * (families == Family.RAMP)
        families = np.where(families == Family.OWN, Family.OWN + owners, families)
        keys = owners * (families.max() + 1) + families
        _, firsts, self.groups = np.unique(keys, return_index=True, return_inverse=True)
        self.family_of_group = np.unique(families[firsts], return_inverse=True)[1]

    def times(self, coefficients: np.ndarray) -> np.ndarray:
        product = self.dense @ coefficients[: self.n_dense]
        if self.sparse is not None:
            product += self.sparse @ coefficients[self.n_dense :]
        return product

    def transposed_times(self, by_row: np.ndarray) -> np.ndarray:
        product = self.dense.T @ by_row
        return product if self.sparse is None else np.r_[product, self.sparse.T @ by_row]


def fit_coefficients(design: Design, likelihood: Likelihood, deadline: Deadline) -> np.ndarray:
    """The coefficients by (input, output). The first input is the constant."""
    n_outputs = likelihood.n_outputs
    coefficients = np.zeros((len(design.groups), n_outputs))
    scores = np.zeros((design.n_rows, n_outputs))
    gradients, hessians = likelihood.differentiate(scores)
    unit = hessians.mean() or 1.0
    by_group = np.full((len(design.family_of_group), n_outputs), _FIRST_PENALTY * unit)
    systems = [_NewtonSystem(design) for _ in range(n_outputs)]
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


class _NewtonSystem:
    """One output's equations, (inputs' Hessian + penalties) @ step = descent."""

    def __init__(self, design: Design) -> None:
        self._design = design
        self._hessians = self._gram = self._diagonal = np.zeros(0)
        # Hutchinson's estimate of a diagonal: solve for random signs, and multiply by them.
        self._signs = np.random.default_rng(0).choice([-1.0, 1.0], len(design.groups))
        self._signs[: design.n_dense] = 0
        self._solved_signs = np.zeros(len(design.groups))

    def has_seen(self, hessians: np.ndarray) -> bool:
        return np.array_equal(hessians, self._hessians)

    def _is_stale(self, hessians: np.ndarray) -> bool:
        if len(self._hessians) == 0:
            return True
        return bool(np.abs(hessians - self._hessians).sum() > _STALE_HESSIANS * hessians.sum())

    def solve(
        self, hessians: np.ndarray, penalties: np.ndarray, descent: np.ndarray
    ) -> tuple[np.ndarray, np.ndarray]:
        """The step, and the degree of freedom, from 0 to 1, that each coefficient has left."""
        design, n_dense = self._design, self._design.n_dense
        if self._is_stale(hessians):
            weighted = design.dense * np.sqrt(hessians)[:, None]
            self._hessians, self._gram = hessians, weighted.T @ weighted
            if design.sparse is not None:
                self._diagonal = design.sparse.power(2).T @ hessians
        # The second part keeps rounding errors from outweighing a tiny penalty.
        ridge = penalties[:n_dense] + 1e-12 * self._gram.diagonal()
        factor = linalg.cholesky(self._gram + np.diag(ridge), lower=True, check_finite=False)
        inverse = linalg.lapack.dtrtri(factor, lower=1)[0]
        variances = np.square(inverse).sum(axis=0)
        if design.sparse is None:
            return inverse.T @ (inverse @ descent), 1 - penalties * variances

        def multiply(vectors: np.ndarray) -> np.ndarray:
            by_row = design.times(vectors) * hessians[:, None]
            return design.transposed_times(by_row) + penalties[:, None] * vectors

        def precondition(vectors: np.ndarray) -> np.ndarray:
            scales = self._diagonal + penalties[n_dense:]
            dense = inverse.T @ (inverse @ vectors[:n_dense])
            return np.r_[dense, vectors[n_dense:] / scales[:, None]]

        guesses = np.c_[np.zeros(len(descent)), self._solved_signs]
        wanted = np.c_[descent, self._signs]
        step, self._solved_signs = _conjugate_gradients(multiply, precondition, wanted, guesses).T
        # The estimate is good only for a group's total, which the diagonal then shares out.
        own, groups = slice(n_dense, None), design.groups[n_dense:]
        estimate = np.bincount(groups, 1 - (penalties * self._signs * self._solved_signs)[own])
        alone = self._diagonal / (self._diagonal + penalties[own])
        shares = np.clip(estimate / np.maximum(np.bincount(groups, alone), 1e-30), 0, 1)
        return step, np.r_[1 - penalties[:n_dense] * variances, alone * shares[groups]]


def _conjugate_gradients(
    multiply: Callable[[np.ndarray], np.ndarray],
    precondition: Callable[[np.ndarray], np.ndarray],
    wanted: np.ndarray,
    guesses: np.ndarray,
) -> np.ndarray:
    """Solve for all columns at once, which reads the inputs half as often as SciPy's would."""
    solutions, residuals = guesses, wanted - multiply(guesses)
    directions = precondition(residuals)
    sizes = (residuals * directions).sum(axis=0)
    for _ in range(_CONJUGATE_STEPS):
        products = multiply(directions)
        lengths = sizes / np.maximum((directions * products).sum(axis=0), 1e-300)
        solutions += lengths * directions
        residuals -= lengths * products
        scaled, last_sizes = precondition(residuals), sizes
        sizes = (residuals * scaled).sum(axis=0)
        directions = scaled + directions * (sizes / np.maximum(last_sizes, 1e-300))
    return solutions
