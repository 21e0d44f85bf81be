"""The `TreeBuilder` for small tables, whose steps run without Python.

On a few thousand rows a tree takes about as long as the Python that directs it. This builder
records the `LocalBuilder`'s kernels once, as a `Program`, with small serial kernels in the places
where Python works out units and leaf values. It grows the same trees, and the builders of several
folds can run side by side.
"""

import copy

import numpy as np

from tabwise.boost.data.randomness import generator, stream_key
from tabwise.boost.data.totals import fine_scale
from tabwise.boost.tree.builder import BuilderInputs, GrownTrees, TreeBuilder
from tabwise.boost.tree.feature_sampling import Drawing, draw_features
from tabwise.boost.tree.grower import grow_tree
from tabwise.boost.tree.leaf_values import ScoreUpdate, Summing, add_values, sum_by_leaf
from tabwise.boost.tree.local_builder import LocalBuilder
from tabwise.boost.tree.magnitudes import Measuring, measure
from tabwise.boost.tree.partition import note_leaves, route
from tabwise.boost.tree.penalties import Penalties, newton_step, set_limits
from tabwise.boost.tree.quantization import (
    Rounding,
    choose_unit,
    fill_addends,
    round_rows,
    set_units,
)
from tabwise.boost.tree.splits import MAX_FAR_LEVELS, Split, Splits
from tabwise.jit import Program, Struct, Team, Worker, helper, kernel, ops
from tabwise.jit.program import Calls
from tabwise.jit.struct import Doubles2, Floats, Ints, Longs
from tabwise.support.clock import Stopwatch

# Beyond these, Python's share of a tree is a few percent, and the timers of its phases are useful.
_MOST_ROWS = 100_000
_MOST_TREES_PER_STEP = 32  # Each has its own states, which take time to set up.
_RECORDED_LEAVES = 1024  # Python collects the trees when there may be this many leaves.
_FRACTION_BITS, _EXPONENT_BIAS, _N_EXPONENTS = 23, 127, 256  # Of a float32.


def make_local_builder(inputs: BuilderInputs, team: Team, stopwatch: Stopwatch) -> TreeBuilder:
    """A `CompiledBuilder` if no step of these trees needs NumPy, and a `LocalBuilder` otherwise."""
    loss, settings = inputs.loss, inputs.settings
    is_small = inputs.data.n_rows <= _MOST_ROWS and (
        settings.vector_leaves or loss.n_outputs <= _MOST_TREES_PER_STEP
    )
    has_goss = settings.sampling is not None and settings.sampling.method == "goss"
    shape = settings.shape
    has_constraints = shape.monotone is not None or shape.interaction_sets is not None
    if not (is_small and loss.takes_newton_steps) or has_goss or has_constraints:
        return LocalBuilder(inputs, team, stopwatch)
    return CompiledBuilder(inputs, Team(1) if inputs.n_abreast >= team.size else team, stopwatch)


class _Record(Struct):
    """The latest steps' trees, in the arrays of `GrownTrees`, and how much of each is in use."""

    splits: Splits
    levels: Ints
    values: Doubles2
    counts: Longs
    sizes: Longs
    n_splits: int
    n_levels: int
    n_trees: int


class _TreeJob(Struct):
    """What one tree of a step is grown from."""

    program: Calls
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
    record: _Record


class CompiledBuilder(LocalBuilder):
    def __init__(self, inputs: BuilderInputs, team: Team, stopwatch: Stopwatch) -> None:
        super().__init__(inputs, team, stopwatch)
        self._program = program = Program(team)
        self._record, self._n_recorded = self._make_record(), 0
        self._fixed_point.reserve_all_digits(inputs.data.n_rows)
        program.run(self._derivatives.kernel, self._derivatives.state)
        if self._sampler is not None:
            self._sampler.record(program)
        if self._settings.vector_leaves:
            self._sketch.record(program)
        self._jobs = [self._record_tree(k) for k in range(0, self._loss.n_outputs, self._width)]

    def begin_step(self, number: int) -> Program:
        if self._n_recorded == self._n_fitting:
            self._empty_record()
        seed, self._n_recorded = self._settings.seed, self._n_recorded + 1
        if self._sampler is not None:
            self._sampler.state.key = stream_key(seed, "rows", number)
        if self._settings.vector_leaves and self._sketch.is_random:
            self._sketch.draw(generator(seed, "sketch", number))
        for output, job in enumerate(self._jobs):
            job.rounding.key = stream_key(seed, "rounding", number, output)
            if self._features is not None:
                job.drawing.key = stream_key(seed, "features", number, output)
        return self._program

    def take_trees(self) -> list[GrownTrees]:
        self._empty_record()
        return super().take_trees()

    def _make_record(self) -> _Record:
        n_each, max_leaves = self._loss.n_outputs // self._width, self._settings.shape.max_leaves
        self._n_fitting = max(1, _RECORDED_LEAVES // (n_each * max_leaves))
        n_trees = self._n_fitting * n_each
        return _Record(
            splits=Split.array(n_trees * max_leaves),
            levels=np.empty(n_trees * max_leaves * MAX_FAR_LEVELS, np.int32),
            values=np.empty((n_trees * max_leaves, self._width)),
            counts=np.empty(n_trees * max_leaves, np.int64),
            sizes=np.empty(n_trees, np.int64),
        )

    def _empty_record(self) -> None:
        record = self._record
        n_leaves = record.n_splits + record.n_trees
        splits = record.splits[: record.n_splits].copy(), record.levels[: record.n_levels].copy()
        leaves = record.values[:n_leaves].copy(), record.counts[:n_leaves].copy()
        if record.n_trees:
            self._trees.append(
                GrownTrees(*splits, *leaves, record.sizes[: record.n_trees].tolist())
            )
        record.n_splits = record.n_levels = record.n_trees = self._n_recorded = 0

    def _record_tree(self, output: int) -> _TreeJob:
        program, growth, job = self._program, self._growth, self._make_job(output)
        program.run(measure, job.own)
        if job.searched is not job.own:
            program.run(measure, job.searched)
        program.lead(_prepare_tree, job)
        program.run(round_rows, job.rounding)
        program.run(fill_addends, job.rounding)
        program.lead(_plant_tree, job)
        program.lead(grow_tree, growth)
        program.run(note_leaves, growth.partition)
        program.run(sum_by_leaf, job.summing)
        program.lead(_finish_tree, job)
        if self._sampler is not None:
            route(growth.partition, program)
        for partition, update in [(None, self._update), *self._watched]:
            if partition is not None:
                route(partition, program)
            own = ScoreUpdate(leaf_of_row=update.leaf_of_row, scores=update.scores)
            own.values, own.first_output = job.values, output
            program.run(add_values, own)
        return job

    def _make_job(self, output: int) -> _TreeJob:
        settings, derivatives, growth = self._settings, self._derivatives, self._growth
        gradients, hessians = self._rows_of(output)
        own = searched = self._measure.new_state(gradients, hessians)
        if settings.vector_leaves:
            searched = self._measure.new_state(self._sketch.planes[:-1], self._sketch.planes[-1:])
        rounding, summing = copy.copy(self._fixed_point.state), copy.copy(self._leaf_sums.state)
        rounding.gradients, rounding.hessians = searched.gradients, searched.hessians[0]
        summing.gradients, summing.hessians = gradients, hessians
        n_leaves = summing.n_leaves = settings.shape.max_leaves
        job = _TreeJob(
            program=self._program.state,
            own=own,
            searched=searched,
            rounding=rounding,
            summing=summing,
            penalties=self._penalties,
            step_scale=derivatives.step_scale[output],
            hessian_scale=derivatives.hessian_scale[output],
            light_weight=self._light_weight,
            n_by_exponent=np.zeros(_N_EXPONENTS, np.int32),
            is_sampled=self._sampler is not None,
            max_delta_step=settings.max_delta_step or np.inf,
            learning_rate=settings.learning_rate,
            values=np.zeros((n_leaves, self._width)),
            record=self._record,
        )
        if not self._loss.has_bounded_gradients:
            job.probe = self._probe.rows
        if self._features is not None:
            job.drawing, job.draw_step = copy.copy(self._features.state), draw_features.address
            growth.columns, job.n_columns = job.drawing.columns, growth.length_of("columns")
        return job


@kernel
def _prepare_tree(job: _TreeJob, worker: Worker) -> None:
    """Choose the tree's units and its features."""
    rounding, growth, n_rows = job.rounding, job.rounding.growth, len(job.rounding.hessians)
    own_gradient, own_hessian = _largest(job.own, 0), _largest(job.own, 1)
    if not own_gradient + own_hessian < np.inf:
        job.program.is_stopped = 1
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
    return np.float64(np.int32(bits).view(np.float32))


@helper
def _typical_size(job: _TreeJob, values: Floats) -> float:
    """The power of two at or below the median size that is not zero, which is all that
    `choose_unit` asks of the median. So counting does for sorting."""
    counts, n_left = job.n_by_exponent, 0
    for exponent in range(_N_EXPONENTS):
        counts[exponent] = 0
    for i in range(len(job.probe)):
        value = values[job.probe[i]]
        counts[ops.float_bits(value) >> _FRACTION_BITS & _N_EXPONENTS - 1] += value != 0
        n_left += value != 0
    n_left = (n_left + 1) // 2
    size = 2.0**-_EXPONENT_BIAS * (n_left > 0)
    for exponent in range(_N_EXPONENTS):
        n_left -= counts[exponent]
        if n_left <= 0:
            break
        size *= 2
    return size


@kernel
def _plant_tree(job: _TreeJob, worker: Worker) -> None:
    growth, by_thread = job.rounding.growth, job.rounding.totals
    for plane in range(growth.totals.shape[1]):
        total = 0
        for thread in range(len(by_thread)):
            total += by_thread[thread, plane]
        growth.totals[0, plane] = total
    growth.n_leaves = 0


@kernel
def _finish_tree(job: _TreeJob, worker: Worker) -> None:
    """Set the leaves' values, and add the tree to the record."""
    growth, summing, scales = job.rounding.growth, job.summing, (job.step_scale, job.hessian_scale)
    tree, record = growth.tree, job.record
    first_leaf = record.n_splits + record.n_trees
    record.sizes[record.n_trees] = tree.n_splits
    record.n_trees += 1
    for s in range(tree.n_splits):
        record.splits[record.n_splits] = tree.splits[s]
        record.splits[record.n_splits].gain *= job.gain_scale
        record.n_splits += 1
        for i in range(tree.splits[s].n_levels):
            record.levels[record.n_levels] = tree.levels[s, i]
            record.n_levels += 1
    is_noise = job.is_sampled and tree.n_splits == 0
    for leaf in range(tree.n_splits + 1):
        count = len(job.rounding.hessians) if is_noise else growth.counts[leaf]
        record.counts[first_leaf + leaf] = count
        for output in range(job.values.shape[1]):
            gradient = hessian = 0
            for thread in range(len(summing.sums)):
                gradient += summing.sums[thread, output, leaf, 0]
                hessian += summing.sums[thread, output, leaf, 1]
            sums = gradient / summing.per_gradient, hessian / summing.per_hessian
            value = newton_step(sums[0], sums[1], job.penalties, scales)
            value = min(max(value, -job.max_delta_step), job.max_delta_step)
            job.values[leaf, output] = 0.0 if is_noise else value * job.learning_rate
            record.values[first_leaf + leaf, output] = job.values[leaf, output]
