"""The kernels that go through all rows once, and which of the CPU's each stands for.

Most are the CPU's own (see `tabwise.boost.cuda.porting`). The others differ in how they total: the
CPU has a total for each thread, while here many threads add atomically to each of a few copies.
"""

from typing import Annotated

import numpy as np
from numba import cuda

from tabwise.boost.cuda.device import DeviceKernel
from tabwise.boost.cuda.porting import as_numba_array
from tabwise.boost.objectives import gradients
from tabwise.boost.tree import leaf_values, magnitudes, row_sampling, sketch
from tabwise.boost.tree.leaf_values import Summing
from tabwise.boost.tree.magnitudes import MAGNITUDE_MASK, Measuring
from tabwise.boost.tree.packing import DIGIT_BITS, low_digit
from tabwise.boost.tree.quantization import rounded
from tabwise.boost.tree.state import COUNT, GRADIENT, HESSIAN
from tabwise.jit import Kernel, Struct, Worker, ops
from tabwise.jit.struct import Bytes, Floats, Floats2, Ints, Layout, Longs, Longs2

Digits = Annotated[np.ndarray, Layout(np.int16, 3)]  # By (pass, row, which of its two planes).


def measure(state: Measuring, worker: Worker) -> None:
    copy = as_numba_array(state.largest[worker.index % len(state.largest)])
    for kind in range(2):
        values, largest = state.hessians if kind else state.gradients, 0
        for output in range(len(values)):
            for row in range(worker.index, values.shape[1], worker.count):
                largest = max(largest, ops.float_bits(values[output, row]) & MAGNITUDE_MASK)
        if largest:
            cuda.atomic.max(copy, kind, largest)


def sum_by_leaf(state: Summing, worker: Worker) -> None:
    copy = state.sums[worker.index % len(state.sums)]
    for output in range(len(state.gradients)):
        gradients, hessians = state.gradients[output], state.hessians[output]
        for row in range(worker.index, len(gradients), worker.count):
            if gradients[row] or hessians[row]:  # A row outside the sample has zeros here.
                pair = as_numba_array(copy[output, state.leaf_of_row[row]])
                cuda.atomic.add(pair, 0, np.int64(gradients[row] * state.per_gradient))
                cuda.atomic.add(pair, 1, np.int64(hessians[row] * state.per_hessian))


class Rounding(Struct):
    """The first seven are as in `tabwise.boost.tree.quantization`."""

    gradients: Floats2
    hessians: Floats
    kept: Bytes
    key: int
    per_gradient: float
    per_hessian: float
    totals: Longs2
    digits: Digits
    rows: Ints


def round_rows(state: Rounding, worker: Worker) -> None:
    """Write each row's digits, list all rows, and total the root."""
    copy = as_numba_array(state.totals[worker.index % len(state.totals)])
    n_pairs, n_rows, n_kept = (len(state.gradients) + 1) // 2, len(state.hessians), 0
    if worker.index >= n_rows:
        return
    for row in range(worker.index, n_rows, worker.count):
        state.rows[row] = row
        n_kept += state.kept[row] if len(state.kept) else 1
    cuda.atomic.add(copy, COUNT, n_kept)
    for pair in range(n_pairs):
        middles = state.gradients[2 * pair - 1] if pair else state.hessians
        per_middle = state.per_gradient if pair else state.per_hessian
        tops, key, middle_sum, top_sum = state.gradients[2 * pair], state.key ^ pair << 32, 0, 0
        for row in range(worker.index, n_rows, worker.count):
            middle, top = rounded(
                middles[row] * per_middle, tops[row] * state.per_gradient, key, row
            )
            middle_sum += middle
            top_sum += top
            for index in range(pair, len(state.digits), n_pairs):
                state.digits[index, row, 0] = low_digit(middle)
                state.digits[index, row, 1] = low_digit(top)
                middle = middle - low_digit(middle) >> DIGIT_BITS
                top = top - low_digit(top) >> DIGIT_BITS
        cuda.atomic.add(copy, HESSIAN + 2 * pair, middle_sum)
        cuda.atomic.add(copy, GRADIENT + 2 * pair, top_sum)


class Taking(Struct):
    values: Floats2
    rows: Longs
    taken: Floats2


def take_rows(state: Taking, worker: Worker) -> None:
    for output in range(len(state.values)):
        for i in range(worker.index, len(state.rows), worker.count):
            state.taken[output, i] = state.values[output, state.rows[i]]


_UNCHANGED = (
    gradients.huber_gradients,
    gradients.pinball_gradients,
    gradients.logistic_gradients,
    gradients.binary_gradients,
    gradients.tweedie_gradients,
    gradients.softmax_gradients,
    row_sampling.sample,
    sketch.mix,
    leaf_values.add_values,
)
# With the name of the field that the twin adds to, if there is one.
TWINS: dict[Kernel, tuple[DeviceKernel, str | None]] = {
    **{kernel: (kernel.function, None) for kernel in _UNCHANGED},
    magnitudes.measure: (measure, "largest"),
    leaf_values.sum_by_leaf: (sum_by_leaf, "sums"),
}
