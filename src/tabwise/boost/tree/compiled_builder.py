"""The `TreeBuilder` for all but the largest tables, whose steps run without Python.

Python takes up to a millisecond to direct a tree, as long as a small one takes to grow. This
builder records the `LocalBuilder`'s kernels once, as a `Program`, with small serial kernels in the
places where Python works out units and leaf values. It grows the same trees, and the builders of
several folds can run side by side.
"""

import copy

import numpy as np

from tabwise.boost.data.randomness import stream_key
from tabwise.boost.objectives.losses import Derivatives
from tabwise.boost.tree.builder import BuilderInputs, GrownTrees, TreeBuilder
from tabwise.boost.tree.feature_sampling import draw_features
from tabwise.boost.tree.grower import grow_tree
from tabwise.boost.tree.leaf_values import ScoreUpdate, add_values, sum_by_leaf
from tabwise.boost.tree.local_builder import LocalBuilder
from tabwise.boost.tree.magnitudes import measure
from tabwise.boost.tree.partition import note_leaves
from tabwise.boost.tree.quantization import (
    fill_addends,
    round_rows,
)
from tabwise.boost.tree.routing import route
from tabwise.boost.tree.row_sampling import Sampler
from tabwise.boost.tree.splits import MAX_FAR_LEVELS, Split, listed_levels
from tabwise.boost.tree.tree_jobs import (
    N_EXPONENTS,
    Record,
    TreeJob,
    finish_tree,
    plant_tree,
    prepare_tree,
)
from tabwise.jit import Program, Team
from tabwise.support.clock import Stopwatch

# Beyond this many rows in all of a step's trees, Python's share of its time is under a percent. A
# replay would also be long enough to keep Ctrl-C waiting.
_MOST_ROWS = 4_000_000
_MOST_ROWS_FOR_ONE_THREAD = 100_000  # Threads share a larger tree well, and so its memory too.
_MOST_TREES_PER_STEP = 32  # Each has its own states, which take time to set up.
_RECORDED_LEAVES = 1024  # Python collects the trees when there may be this many leaves.


def make_local_builder(inputs: BuilderInputs, team: Team, stopwatch: Stopwatch) -> TreeBuilder:
    """A `CompiledBuilder` if no step of these trees needs NumPy, and a `LocalBuilder` otherwise."""
    loss, settings = inputs.loss, inputs.settings
    n_rows, n_trees = inputs.data.n_rows, 1 if settings.vector_leaves else loss.n_outputs
    is_small = n_rows * n_trees <= _MOST_ROWS and n_trees <= _MOST_TREES_PER_STEP
    has_goss = settings.sampling is not None and settings.sampling.method == "goss"
    shape = settings.shape
    has_constraints = shape.monotone is not None or shape.interaction_sets is not None
    if not (is_small and loss.takes_newton_steps) or has_goss or has_constraints:
        return LocalBuilder(inputs, team, stopwatch)
    is_abreast = n_rows <= _MOST_ROWS_FOR_ONE_THREAD and inputs.n_abreast >= team.size
    return CompiledBuilder(inputs, Team(1) if is_abreast else team, stopwatch)


class CompiledBuilder(LocalBuilder):
    def __init__(self, inputs: BuilderInputs, team: Team, stopwatch: Stopwatch) -> None:
        super().__init__(inputs, team, stopwatch)
        self._program = program = Program(team)
        self._record, self._n_recorded = self._make_record(), 0
        program.run(self._derivatives.kernel, self._derivatives.state)
        if self._sampler is not None:
            self._sampler.record(program)
        if self._settings.vector_leaves:
            self._sketch.record(program)
        # Threads share a small tree badly, so a step of several gives each thread whole trees.
        parts: list[tuple[LocalBuilder, Program]] = [(self, program)]
        n_parts = min(self._n_each, team.size)
        if inputs.data.n_rows <= _MOST_ROWS_FOR_ONE_THREAD and 1 < n_parts >= team.size / 2:
            parts = [(_OneThread(self), Program(Team(1))) for _ in range(n_parts)]
        for builder, _ in parts:
            builder._fixed_point.reserve_all_digits(inputs.data.n_rows)
        self._jobs = [self._record_tree(k, *parts[k % len(parts)]) for k in range(self._n_each)]
        if len(parts) > 1:
            program.run_abreast([own for _, own in parts])

    def begin_step(self, number: int) -> Program:
        if self._n_recorded == self._n_fitting:
            self._empty_record()
        self._record.first_tree = self._n_recorded * self._n_each
        seed, self._n_recorded = self._settings.seed, self._n_recorded + 1
        if self._sampler is not None:
            self._sampler.state.key = stream_key(seed, "rows", number)
        if self._settings.vector_leaves and self._sketch.is_random:
            self._sketch.draw(stream_key(seed, "sketch", number))
        for output, job in enumerate(self._jobs):
            job.rounding.key = stream_key(seed, "rounding", number, output)
            if self._features is not None:
                job.drawing.key = stream_key(seed, "features", number, output)
        return self._program

    def take_trees(self) -> list[GrownTrees]:
        self._empty_record()
        return super().take_trees()

    def _make_record(self) -> Record:
        self._n_each = self._loss.n_outputs // self._width
        max_leaves = self._settings.shape.max_leaves
        self._n_fitting = max(1, _RECORDED_LEAVES // (self._n_each * max_leaves))
        shape = (self._n_fitting * self._n_each, max_leaves)
        return Record(
            splits=Split.array(*shape),
            levels=np.empty((*shape, MAX_FAR_LEVELS), np.int32),
            values=np.empty((*shape, self._width)),
            counts=np.empty(shape, np.int64),
            n_splits=np.empty(shape[0], np.int64),
        )

    def _empty_record(self) -> None:
        record, n_trees, self._n_recorded = self._record, self._n_recorded * self._n_each, 0
        if n_trees == 0:
            return
        n_splits, places = record.n_splits[:n_trees, None], np.arange(record.counts.shape[1])
        at_splits, at_leaves = np.nonzero(places < n_splits), np.nonzero(places <= n_splits)
        splits = record.splits[at_splits]
        levels = listed_levels(splits, record.levels, at_splits)
        leaves = record.values[at_leaves], record.counts[at_leaves]
        self._trees.append(GrownTrees(splits, levels, *leaves, n_splits[:, 0].tolist()))

    def _record_tree(self, index: int, builder: LocalBuilder, program: Program) -> TreeJob:
        """The tree is grown in the memory of ``builder``."""
        growth, job = builder._growth, self._make_job(index, builder)
        job.program = program.state
        program.run(measure, job.own)
        if job.searched is not job.own:
            program.run(measure, job.searched)
        program.lead(prepare_tree, job)
        program.run(round_rows, job.rounding)
        program.run(fill_addends, job.rounding)
        program.lead(plant_tree, job)
        program.lead(grow_tree, growth)
        program.run(note_leaves, growth.partition)
        program.run(sum_by_leaf, job.summing)
        program.lead(finish_tree, job)
        if self._sampler is not None:
            program.run(route, growth.partition)
        for partition, update in [(None, builder._update), *builder._watched]:
            if partition is not None:
                program.run(route, partition)
            own = ScoreUpdate(leaf_of_row=update.leaf_of_row, scores=update.scores)
            own.values, own.first_output = job.values, index * self._width
            program.run(add_values, own)
        return job

    def _make_job(self, index: int, builder: LocalBuilder) -> TreeJob:
        settings, derivatives, growth = self._settings, self._derivatives, builder._growth
        output = index * self._width
        gradients, hessians = self._rows_of(output)
        own = searched = builder._measure.new_state(gradients, hessians)
        if settings.vector_leaves:
            searched = builder._measure.new_state(
                self._sketch.planes[:-1], self._sketch.planes[-1:]
            )
        rounding, summing = (
            copy.copy(builder._fixed_point.state),
            copy.copy(builder._leaf_sums.state),
        )
        rounding.gradients, rounding.hessians = searched.gradients, searched.hessians[0]
        summing.gradients, summing.hessians = gradients, hessians
        n_leaves = summing.n_leaves = settings.shape.max_leaves
        job = TreeJob(
            index=index,
            step=self._program.state,
            own=own,
            searched=searched,
            rounding=rounding,
            summing=summing,
            penalties=self._penalties,
            step_scale=derivatives.step_scale[output],
            hessian_scale=derivatives.hessian_scale[output],
            light_weight=self._light_weight,
            n_by_exponent=np.zeros(N_EXPONENTS, np.int32),
            is_sampled=self._sampler is not None,
            max_delta_step=settings.max_delta_step or np.inf,
            learning_rate=settings.learning_rate,
            values=np.zeros((n_leaves, self._width)),
            record=self._record,
        )
        if not self._loss.has_bounded_gradients:
            job.probe = self._probe.rows
        if builder._features is not None:
            job.drawing, job.draw_step = copy.copy(builder._features.state), draw_features.address
            growth.columns, job.n_columns = job.drawing.columns, growth.length_of("columns")
        return job


class _OneThread(LocalBuilder):
    """Memory in which one thread grows trees, on the gradients and the sample of ``owner``."""

    def __init__(self, owner: LocalBuilder) -> None:
        self._owner = owner
        super().__init__(owner._inputs, Team(1), owner._stopwatch)

    def _bind_loss(self) -> Derivatives:
        return self._owner._derivatives

    def _make_sampler(self) -> Sampler | None:
        return self._owner._sampler
