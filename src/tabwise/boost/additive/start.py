"""Learn the additive start from a fit's rows, under the fit's own loss."""

from collections.abc import Callable, Sequence
from concurrent.futures import ThreadPoolExecutor
from dataclasses import dataclass, replace
from functools import cache

import numpy as np
from threadpoolctl import ThreadpoolController

from tabwise.boost.additive.basis import MOST_NUMBERS, Block, make_blocks
from tabwise.boost.additive.newton import Design
from tabwise.boost.additive.regression import Likelihood, fit_coefficients
from tabwise.boost.additive.trend import continue_trend
from tabwise.boost.data.dataset import Dataset
from tabwise.boost.data.randomness import spread_sample
from tabwise.boost.objectives.losses import Custom, Loss
from tabwise.forest.additive import LEVELS, WORDS, Additive, Term
from tabwise.forest.forest import LARGEST_GAIN
from tabwise.jit import Team
from tabwise.support.clock import Deadline
from tabwise.support.collective import ALONE
from tabwise.table import Schema, SparseTable
from tabwise.table.batches import in_memory

_NUMBER_INPUTS = 400  # For one output. More outputs get fewer, since each is solved for.
# A step costs rows * inputs ** 2 * outputs, and this is about a tenth of a second of that. A few
# hundred coefficients need no more rows than it allows; thousands of levels or words do.
_WORK_PER_STEP = 3e9
_FEWEST_ROWS, _MOST_ROWS, _MOST_CELLS = 5_000, 200_000, 16_000_000
_MANY_LEVELS = 1_000
# With fewer rows, folds would only queue for the GIL. With more, each one's inputs take 100 MB.
_ROWS_ABREAST = range(1_000, 50_000)


@dataclass(frozen=True)
class Start:
    """The scores before the first tree are ``base_score`` plus the additive terms."""

    base_score: np.ndarray
    additive: Additive


def learn_starts(
    folds: Sequence[Dataset], learn: Callable[[Dataset], Start], loss: Loss, n_threads: int
) -> list[Start]:
    """Apply a partial `learn_start` to each fold's rows, side by side where that is safe and pays.

    A cluster must take them in order, and a user's objective may not bear threads.
    """
    does_pay = all(data.share.is_whole and data.n_rows in _ROWS_ABREAST for data in folds)
    if not does_pay or isinstance(loss, Custom) or min(n_threads, len(folds)) <= 1:
        return [learn(data) for data in folds]
    # BLAS's limit is the whole process's, so the first thread to finish must not lift it.
    with _blas().limit(limits=1, user_api="blas"), ThreadPoolExecutor(n_threads) as pool:
        return list(pool.map(learn, folds))


def learn_start(
    data: Dataset,
    schema: Schema,
    loss: Loss,
    monotone: np.ndarray | None,
    time_position: int | None,
    deadline: Deadline,
) -> Start:
    """``data`` has the user's columns first. On a cluster, the leader's result counts."""
    collective = data.share.collective
    base_score = collective.agree(loss.start(data).copy)
    if isinstance(data.table, SparseTable) and schema.n_columns > MOST_NUMBERS:
        return Start(base_score, Additive())
    n_inputs = int(_NUMBER_INPUTS / max(1, loss.n_outputs / 4) ** 0.5)
    sample = _sample(data, schema, loss, n_inputs)

    def learn() -> Start:
        table = in_memory(sample.table)
        table = table.to_dense() if isinstance(table, SparseTable) else table
        blocks = make_blocks(table, schema, n_inputs, monotone, time_position)
        if not blocks:
            return Start(base_score, Additive())
        design, scores = Design(blocks), _Scores(sample, loss, base_score)
        # On one thread, BLAS adds up in the same order whatever the machine has.
        with _blas().limit(limits=1, user_api="blas"), np.errstate(all="ignore"):
            found = fit_coefficients(design, scores.likelihood, replace(deadline, collective=ALONE))
            start = scores.describe(design, found, data.n_rows)
        parts = [start.base_score, *(term.values for term in start.additive.terms)]
        is_finite = all(np.isfinite(part).all() for part in parts)
        return start if is_finite else Start(base_score, Additive())

    return collective.agree(learn)


@cache
def _blas() -> ThreadpoolController:
    return ThreadpoolController()  # Finding the libraries takes milliseconds.


def _sample(data: Dataset, schema: Schema, loss: Loss, n_inputs: int) -> Dataset:
    n_numbers = min(int((~schema.is_categorical).sum()), MOST_NUMBERS)
    width = 1 + min(16 * n_numbers, n_inputs + n_numbers) + min(schema.n_levels.sum(), 300)
    n_rows = min(_MOST_ROWS, _MOST_CELLS // max(width, schema.n_columns))
    if not (schema.vocabularies or schema.n_levels.sum() > _MANY_LEVELS):
        n_rows = min(n_rows, int(_WORK_PER_STEP / (width**2 * loss.n_outputs)))
    rows = spread_sample(data.n_rows, max(n_rows, _FEWEST_ROWS))
    if data.queries is not None:  # Whole queries, or their pairs would be lost.
        rows = np.arange(len(rows))
    return _without_copies((data if len(rows) == data.n_rows else data.take(rows)).gathered())


def _without_copies(data: Dataset) -> Dataset:
    """Copies become one heavier row. Apart, their agreement would pass for a lack of noise."""
    if data.repeats is None:
        return data
    keys = np.c_[
        data.repeats, data.y, np.zeros((len(data.y), 0)) if data.offset is None else data.offset
    ]
    _, firsts, kinds = np.unique(keys, axis=0, return_index=True, return_inverse=True)
    order = np.argsort(firsts)
    weights = np.bincount(kinds.ravel(), data.weights).astype(np.float64)
    return replace(data.take(firsts[order]), weights=weights[order])


class _Scores:
    """The loss as a function of the linear model's scores, in units that make it about 1."""

    def __init__(self, data: Dataset, loss: Loss, base_score: np.ndarray) -> None:
        self._data, self._loss, self._base_score = data, loss, base_score
        self._weights = data.weights_or_ones
        self._before = np.repeat(base_score[:, None], len(data.y), axis=1)
        if data.offset is not None:
            self._before += data.offset.T
        self._scores = self._before.copy()
        self._derivatives = derivatives = loss.bind(data, self._scores, Team(1))
        derivatives.update()
        self._unit = derivatives.step_scale.copy()
        self._hessian_unit = derivatives.hessian_scale.copy()
        weights = self._weights / self._weights.max()
        if loss.levels is not None:
            spread = np.abs(data.y.T - self._before).mean(axis=1)
            self._unit = np.where(spread > 0, spread, 1.0)
        is_classes = loss.name == "log_loss"
        self.likelihood = Likelihood(
            self._differentiate if loss.levels is None else self._differentiate_robustly,
            loss.n_outputs,
            # Unequal weights leave the information of fewer rows (Kish's design effect).
            float(np.square(weights).sum() / weights.sum()) if is_classes else None,
            shares_penalties=loss.link in ("softmax", "sorted"),
            is_of_classes=is_classes,
        )

    def _differentiate(self, scores: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
        derivatives = self._derivatives
        self._scores[:] = self._before + (scores * self._unit).T
        derivatives.update()
        # A custom objective's scales change with every call.
        factor = derivatives.hessian_scale / self._hessian_unit
        gradients = derivatives.state.gradients.T * (factor * derivatives.step_scale / self._unit)
        return gradients, derivatives.state.hessians.T * factor

    def _differentiate_robustly(self, scores: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
        """Losses of quantiles have no curvature. Huber's loss finds the centre in their place, by
        reweighted least squares, and gives outliers as little say as they do."""
        errors = scores - (self._data.y - self._before.T) / self._unit
        errors -= np.median(errors, axis=0)  # The constant is left to `describe`.
        bend = np.maximum(np.median(np.abs(errors), axis=0), 1e-9)
        hessians = (self._weights / self._weights.max())[:, None] / np.maximum(
            abs(errors) / bend, 1
        )
        return errors * hessians, hessians

    def describe(self, design: Design, coefficients: np.ndarray, n_all_rows: int) -> Start:
        """The terms, each centred on these rows, and the constant that is left."""
        # Single precision hides the last bits, which may differ between processors.
        coefficients = coefficients.astype(np.float32).astype(np.float64)
        shares = self._weights / self._weights.max()
        shares /= shares.sum()
        curvature = self._loss.typical_hessian(self._data) * n_all_rows
        constant, *parts, _ = np.split(coefficients, design.ends)
        base_score, terms, total = self._base_score + constant[0] * self._unit, [], 0.0
        for block, own in zip(design.blocks, parts, strict=True):
            effects = block.inputs @ own
            mean = shares @ effects
            spread = shares @ np.square(effects - mean) * np.square(self._unit)
            gain = min(float(spread.sum()) * curvature, LARGEST_GAIN)
            terms.append(_centred(block, own * self._unit, mean * self._unit, gain))
            base_score, total = base_score + mean * self._unit, total + (effects - mean)
        if self._loss.levels is not None:
            offset = total * self._unit + (0 if self._data.offset is None else self._data.offset)
            base_score = self._loss.start(replace(self._data, offset=offset))
        return Start(base_score, Additive(_nonzero(terms)))


def _centred(block: Block, coefficients: np.ndarray, mean: np.ndarray, gain: float) -> Term:
    values = block.to_values @ coefficients
    values[-1 if block.term.kind == WORDS else slice(None)] -= mean
    if block.term.kind == LEVELS:  # What the rows never showed counts as average.
        values[abs(block.to_values).sum(axis=1) == 0] = 0.0
    term = replace(block.term, values=values, gain=gain)
    return continue_trend(term) if block.is_trend else term


def _nonzero(terms: Sequence[Term]) -> tuple[Term, ...]:
    return tuple(sorted((t for t in terms if t.values.any()), key=lambda term: term.column))
