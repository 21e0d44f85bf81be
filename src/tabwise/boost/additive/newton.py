"""Solve for one Newton step of a linear model under ridge penalties.

Dense inputs are solved for by Cholesky's method, among the rows if those are far fewer. With sparse
inputs too, that factor and their diagonal precondition conjugate gradients.
"""

from collections.abc import Callable, Sequence

import numpy as np
from scipy import linalg, sparse

from tabwise.boost.additive.basis import Block, Family

_CONJUGATE_STEPS = 12  # Each Newton step starts where the last ended, so a few will do.
# The inputs' Hessian is most of a step's cost. An older one still gives a good step while the rows'
# Hessians have changed by less than this share.
_STALE_HESSIANS = 0.15
_LEAST_RIDGE = 1e-12  # Of an input's own Hessian, so that rounding never outweighs a tiny penalty.
_LEAST_RIDGE_AMONG_ROWS = 1e-8  # There the step is a difference, which loses more digits.
# Solving among the rows takes 2 * rows**2 * inputs operations, against 2 / 3 * inputs**3.
_FEW_ROWS = 0.55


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


class NewtonSystem:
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
        if design.sparse is None and design.n_rows < _FEW_ROWS * n_dense:
            self._hessians = hessians
            return _solve_among_rows(design.dense * np.sqrt(hessians)[:, None], penalties, descent)
        if self._is_stale(hessians):
            weighted = design.dense * np.sqrt(hessians)[:, None]
            self._hessians, self._gram = hessians, weighted.T @ weighted
            if design.sparse is not None:
                self._diagonal = design.sparse.power(2).T @ hessians
        ridge = penalties[:n_dense] + _LEAST_RIDGE * self._gram.diagonal()
        inverse = _inverse_factor(self._gram.copy(), ridge)
        variances = _column_squares(inverse)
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


def _solve_among_rows(
    weighted: np.ndarray, penalties: np.ndarray, descent: np.ndarray
) -> tuple[np.ndarray, np.ndarray]:
    """Woodbury's identity: the inverse of I + U'U is I - U'(I + UU')^-1 U."""
    scales = (penalties + _LEAST_RIDGE_AMONG_ROWS * _column_squares(weighted)) ** -0.5
    scaled, wanted = weighted * scales, descent * scales
    half = linalg.blas.dtrmm(1.0, _inverse_factor(scaled @ scaled.T, 1.0), scaled, lower=1)
    return scales * (wanted - half.T @ (half @ wanted)), _column_squares(half)


def _inverse_factor(gram: np.ndarray, ridge: np.ndarray | float) -> np.ndarray:
    """The inverse of the lower Cholesky factor of ``gram``, which is lost, plus a diagonal."""
    gram.flat[:: len(gram) + 1] += ridge
    # The transpose is the same matrix, in the order that spares LAPACK a copy.
    factor = linalg.cholesky(gram.T, lower=True, overwrite_a=True, check_finite=False)
    return linalg.lapack.dtrtri(factor, lower=1, overwrite_c=1)[0]


def _column_squares(matrix: np.ndarray) -> np.ndarray:
    return np.einsum("ij,ij->j", matrix, matrix)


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
