"""The serial kernels that stand in for Python around each tree of a `CompiledBuilder`."""

from typing import Annotated

import numpy as np

from tabwise.boost.data.totals import fine_scale
from tabwise.boost.tree.feature_sampling import Drawing
from tabwise.boost.tree.leaf_values import Summing
from tabwise.boost.tree.magnitudes import Measuring
from tabwise.boost.tree.penalties import Penalties, newton_step, set_limits
from tabwise.boost.tree.quantization import Rounding, choose_unit, set_units
from tabwise.boost.tree.splits import Split
from tabwise.jit import Struct, Worker, helper, kernel, ops
from tabwise.jit.program import Calls
from tabwise.jit.struct import Doubles2, Doubles3, Floats, Ints, Layout, Longs, Longs2

_FRACTION_BITS, _LEAST_POWER, N_EXPONENTS = 23, 2.0**-127, 256  # Of a float32.


class Record(Struct):
    """The latest steps' trees. Each array is by (tree, split or leaf, ...)."""

    splits: Annotated[np.ndarray, Layout(Split, 2)]
    levels: Annotated[np.ndarray, Layout(np.int32, 3)]
    values: Doubles3
    counts: Longs2
    n_splits: Longs
    first_tree: int  # Of the step in hand.


class TreeJob(Struct):
    """What one tree of a step is grown from."""

    index: int  # Among the step's trees.
    step: Calls
    program: Calls  # The step, or the part of it that one thread replays.
    own: Measuring  # The tree's own gradients,
    searched: Measuring  # and those that choose its splits.
    rounding: Rounding
    drawing: Drawing
    draw_step: int
    n_columns: Longs  # The length of `Growth.columns`.
    summing: Summing
    penalties: Penalties
    step_scale: float
    hessian_scale: float
    probe: Longs  # The rows that show a typical size. Empty if `light_weight` does.
    light_weight: float
    n_by_exponent: Ints
    is_sampled: int
    max_delta_step: float
    learning_rate: float
    gain_scale: float
    values: Doubles2
    record: Record


@kernel
def prepare_tree(job: TreeJob, worker: Worker) -> None:
    """Choose the tree's units and its features."""
    rounding, growth, n_rows = job.rounding, job.rounding.growth, len(job.rounding.hessians)
    own_gradient, own_hessian = _largest(job.own, 0), _largest(job.own, 1)
    if not own_gradient + own_hessian < np.inf:
        job.step.is_stopped = job.program.is_stopped = 1
        return
    job.summing.per_gradient = fine_scale(own_gradient, n_rows)
    job.summing.per_hessian = fine_scale(own_hessian, n_rows)
    gradient, hessian = _largest(job.searched, 0), _largest(job.searched, 1)
    typical = gradient * job.light_weight, hessian * job.light_weight
    if len(job.probe):
        typical = _typical_size(job, rounding.gradients[0]), _typical_size(job, rounding.hessians)
    units = choose_unit(gradient, typical[0], n_rows), choose_unit(hessian, typical[1], n_rows)
    set_units(rounding, (gradient, hessian), units)
    scales = job.step_scale, job.hessian_scale
    job.gain_scale = set_limits(growth.limits, job.penalties, scales, units)
    growth.noise_key = rounding.key
    if job.draw_step:
        ops.call(job.draw_step, job.drawing, worker)
        job.n_columns[0] = job.drawing.n_columns


@helper
def _largest(state: Measuring, kind: int) -> float:
    bits = 0
    for thread in range(len(state.largest)):
        bits = max(bits, state.largest[thread, kind])
    return np.float64(ops.bits_single(bits))


@helper
def _typical_size(job: TreeJob, values: Floats) -> float:
    """The power of two at or below the median size that is not zero, which is all that
    `choose_unit` asks of the median. So counting does for sorting."""
    counts, n_left = job.n_by_exponent, 0
    for exponent in range(N_EXPONENTS):
        counts[exponent] = 0
    for i in range(len(job.probe)):
        value = values[job.probe[i]]
        counts[ops.float_bits(value) >> _FRACTION_BITS & N_EXPONENTS - 1] += value != 0
        n_left += value != 0
    n_left = (n_left + 1) // 2
    size = _LEAST_POWER * (n_left > 0)
    for exponent in range(N_EXPONENTS):
        n_left -= counts[exponent]
        if n_left <= 0:
            break
        size *= 2
    return size


@kernel
def plant_tree(job: TreeJob, worker: Worker) -> None:
    growth, by_thread = job.rounding.growth, job.rounding.totals
    for plane in range(growth.totals.shape[1]):
        total = 0
        for thread in range(len(by_thread)):
            total += by_thread[thread, plane]
        growth.totals[0, plane] = total
    growth.n_leaves = 0


@kernel
def finish_tree(job: TreeJob, worker: Worker) -> None:
    """Set the leaves' values, and add the tree to the record."""
    growth, summing, scales = job.rounding.growth, job.summing, (job.step_scale, job.hessian_scale)
    tree, record = growth.tree, job.record
    index = record.first_tree + job.index
    record.n_splits[index] = tree.n_splits
    for s in range(tree.n_splits):
        record.splits[index, s] = tree.splits[s]
        record.splits[index, s].gain *= job.gain_scale
        for i in range(tree.splits[s].n_levels):
            record.levels[index, s, i] = tree.levels[s, i]
    is_noise = job.is_sampled and tree.n_splits == 0
    for leaf in range(tree.n_splits + 1):
        count = len(job.rounding.hessians) if is_noise else growth.counts[leaf]
        record.counts[index, leaf] = count
        for output in range(job.values.shape[1]):
            gradient = hessian = 0
            for thread in range(len(summing.sums)):
                gradient += summing.sums[thread, output, leaf, 0]
                hessian += summing.sums[thread, output, leaf, 1]
            sums = gradient / summing.per_gradient, hessian / summing.per_hessian
            value = newton_step(sums[0], sums[1], job.penalties, scales)
            value = min(max(value, -job.max_delta_step), job.max_delta_step)
            job.values[leaf, output] = 0.0 if is_noise else value * job.learning_rate
            record.values[index, leaf, output] = job.values[leaf, output]
