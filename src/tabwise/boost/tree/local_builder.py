"""The `TreeBuilder` for rows in this process.

For each tree it rounds the gradients to integers, grows the splits, sets the leaves' values and
adds them to the scores.
"""

import math
from collections.abc import Sequence
from dataclasses import replace

import numpy as np

from tabwise.boost.binning.bins import MIN_LEVEL_ROWS
from tabwise.boost.data.randomness import spread_sample, stream_key
from tabwise.boost.data.share import Probe, Share
from tabwise.boost.data.totals import ranked, total
from tabwise.boost.objectives.losses import Derivatives
from tabwise.boost.tree.builder import BuilderInputs, GrownTrees, divergence
from tabwise.boost.tree.constraints import enforce_monotone
from tabwise.boost.tree.feature_sampling import FeatureDraws
from tabwise.boost.tree.grower import Grower, Shape
from tabwise.boost.tree.layout import SlotLayout
from tabwise.boost.tree.leaf_quantiles import FindQuantiles, LeafQuantiles
from tabwise.boost.tree.leaf_values import LeafSums, ScoreUpdate, add_values
from tabwise.boost.tree.magnitudes import Measure, Measured
from tabwise.boost.tree.partition import make_partition, note_leaves
from tabwise.boost.tree.penalties import Penalties, newton_step, set_limits
from tabwise.boost.tree.quantization import FixedPoint, choose_unit
from tabwise.boost.tree.routing import route
from tabwise.boost.tree.row_sampling import Sampler
from tabwise.boost.tree.settings import TreeSettings
from tabwise.boost.tree.shards import Partition
from tabwise.boost.tree.sketch import Sketch
from tabwise.boost.tree.splits import far_side_is_left, listed_levels
from tabwise.jit import Program, Team
from tabwise.support.clock import Stopwatch

_PROBE_ROWS = 256  # Enough to tell a typical gradient's order of magnitude.
_LIGHT_QUANTILE = 0.1
# LightGBM's rows between two tried splits of a category's levels. A small table has fewer.
_GROUP_ROWS, _GROUP_SHARE = 100, 0.05


class LocalBuilder:
    """Grows trees on this process's threads."""

    def __init__(self, inputs: BuilderInputs, team: Team, stopwatch: Stopwatch) -> None:
        self._inputs, self._team, self._stopwatch = inputs, team, stopwatch
        self._bins, layout = inputs.binned.bins, inputs.binned.layout
        self._loss = loss = inputs.loss
        self._share = share = inputs.data.share
        self._settings = settings = _within_rows(inputs.settings, inputs.data.n_rows)
        self._derivatives = derivatives = self._bind_loss()
        self._grower = self._make_grower(layout, settings.shape)
        self._growth = growth = self._grower.state
        self._tree, leaf_of_row = growth.tree, growth.partition.leaf_of_row
        self._fixed_point = self._make_fixed_point()
        self._measure, state = Measure(team, share.collective), derivatives.state
        self._width = loss.n_outputs if settings.vector_leaves else 1
        if settings.vector_leaves:
            self._sketch = Sketch(state.gradients, state.hessians, settings.shape.n_gradients, team)
        self._leaf_sums = LeafSums(leaf_of_row, settings.shape.max_leaves, self._width, team, share)
        if loss.levels is not None:
            self._leaf_quantiles = self._make_leaf_quantiles(growth.partition)
        self._sampler = self._make_sampler()
        if self._sampler is not None:
            self._fixed_point.keep_only(self._sampler.kept)
            growth.partition.kept = self._sampler.kept

        self._n_rows = n_rows = share.count(layout.store.n_rows)
        self._features = None
        if settings.colsample_bytree < 1:
            usable = np.flatnonzero(self._bins.is_used)
            self._features = FeatureDraws(growth, usable, settings.colsample_bytree)
        self._probe = self._make_probe(share, spread_sample(n_rows, _PROBE_ROWS))
        mean_weight = self._light_weight = 1.0
        if (weights := getattr(derivatives.state, "weights", None)) is not None:
            mean_weight = float(total(weights, share)[0]) / n_rows
            self._light_weight = ranked(weights, int(_LIGHT_QUANTILE * (n_rows - 1)), share)
        self._penalties = Penalties(
            min_child_weight=settings.min_child_weight,
            min_split_gain=settings.min_split_gain,
            reg_lambda=settings.reg_lambda,
            reg_alpha=settings.reg_alpha,
            mean_weight=mean_weight,
        )
        limits, min_rows = growth.limits, settings.cut_rule.min_leaf
        limits.min_rows, limits.min_level_rows = min_rows, min(MIN_LEVEL_ROWS, min_rows)
        limits.min_group_rows = min(_GROUP_ROWS, _GROUP_SHARE * n_rows)

        self._update = ScoreUpdate(leaf_of_row=leaf_of_row, scores=inputs.training_scores)
        self._trees: list[GrownTrees] = []
        self._watched = []
        for store, scores in zip(inputs.binned.watched, inputs.watched_scores, strict=True):
            partition = make_partition(store, self._tree, team.size)
            update = ScoreUpdate(leaf_of_row=partition.leaf_of_row, scores=scores)
            self._watched.append((partition, update))

    def begin_step(self, number: int) -> Program | None:
        self._derivatives.update()
        self._stopwatch.lap("gradients")
        if self._sampler is not None:
            self._sampler.draw(stream_key(self._settings.seed, "rows", number))
            self._stopwatch.lap("sampling")
        for output in range(0, self._loss.n_outputs, self._width):
            self._add_tree(number, output)
        return None

    def take_trees(self) -> list[GrownTrees]:
        trees, self._trees = self._trees, []
        return trees

    def training_scores(self) -> np.ndarray:
        return self._inputs.training_scores

    def watched_scores(self) -> Sequence[np.ndarray]:
        return self._inputs.watched_scores

    # The other builders replace some of these steps.

    def _bind_loss(self) -> Derivatives:
        return self._loss.bind(self._inputs.data, self._inputs.training_scores, self._team)

    def _make_sampler(self) -> Sampler | None:
        rule, state = self._settings.sampling, self._derivatives.state
        rows = state.gradients, state.hessians
        return Sampler(rule, *rows, self._team, self._share, self._make_probe) if rule else None

    def _make_probe(self, share: Share, ids: np.ndarray) -> Probe:
        return Probe(share, ids)

    def _make_fixed_point(self) -> FixedPoint:
        return FixedPoint(self._growth, self._team, self._share)

    def _make_grower(self, layout: SlotLayout, shape: Shape) -> Grower:
        return Grower(layout, shape, self._team)

    def _make_leaf_quantiles(self, partition: Partition) -> FindQuantiles:
        return LeafQuantiles(partition, self._loss.huber_delta, self._team)

    def _note_leaves(self) -> None:
        self._team.run(note_leaves, self._growth.partition)

    def _route(self, partition: Partition) -> None:
        self._team.run(route, partition)

    def _add_tree(self, number: int, output: int) -> None:
        self._trees.append(tree := self._grow(number, output))
        self._add_to_scores(tree.values, output, self._update)
        self._stopwatch.lap("leaves")
        for partition, update in self._watched:
            self._route(partition)
            self._add_to_scores(tree.values, output, update)
            self._stopwatch.lap("validation")

    def _rows_of(self, output: int) -> tuple[np.ndarray, np.ndarray]:
        """The gradients and Hessians of the outputs that this one's tree serves."""
        state, outputs = self._derivatives.state, slice(output, output + self._width)
        if self._width == self._loss.n_outputs:
            return state.gradients, state.hessians
        return state.gradients[outputs], state.hessians[outputs]

    def _add_to_scores(self, values: np.ndarray, output: int, update: ScoreUpdate) -> None:
        update.values, update.first_output = values, output
        self._team.run(add_values, update)

    def _grow(self, number: int, output: int) -> GrownTrees:
        settings, growth, state = self._settings, self._growth, self._derivatives.state
        own = searched = self._measure(*self._rows_of(output))
        if not math.isfinite(own.largest_gradient + own.largest_hessian):
            raise divergence(number)
        if settings.vector_leaves:
            searched = self._measure(*self._sketch(stream_key(settings.seed, "sketch", number)))
        units = self._choose_units(searched)
        key = growth.noise_key = stream_key(settings.seed, "rounding", number, output)
        self._fixed_point.round(searched, units, key)
        derivatives = self._derivatives
        scales = float(derivatives.step_scale[output]), float(derivatives.hessian_scale[output])
        gain_scale = set_limits(growth.limits, self._penalties, scales, units)
        if self._features is not None:
            self._features.draw(stream_key(settings.seed, "features", number, output))
        self._stopwatch.lap("rounding")
        self._grower.grow()
        self._stopwatch.lap("growing")

        splits = self._tree.splits[: self._tree.n_splits].copy()
        splits["gain"] *= gain_scale
        counts = growth.counts[: len(splits) + 1].copy()
        self._note_leaves()
        if self._loss.levels is None:
            gradients, hessians = self._leaf_sums(own, len(counts))
            values = self._loss.shorten(newton_step(gradients, hessians, self._penalties, scales))
        else:  # This loss's Hessians are the rows' weights.
            targets = state.targets[output % len(state.targets)]
            level = self._loss.levels[output]
            values = self._leaf_quantiles(
                targets, state.scores[output], own.hessians[0], level, counts
            )[:, None]
        values = self._finish(values, splits, counts)
        if self._sampler is not None:
            self._route(growth.partition)
        levels = listed_levels(splits, self._tree.levels, slice(len(splits)))
        return GrownTrees(splits, levels, values, counts, [len(splits)])

    def _choose_units(self, rows: Measured) -> tuple[float, float]:
        gradient, hessian = rows.largest_gradient, rows.largest_hessian
        if self._loss.has_bounded_gradients:
            # A small gradient then belongs to a row that is well fitted, and only weights matter.
            typical = [gradient * self._light_weight, hessian * self._light_weight]
        else:
            typical = self._probe([rows.gradients[0], rows.hessians[0]], _typical_sizes)
        n_rows = self._n_rows
        return choose_unit(gradient, typical[0], n_rows), choose_unit(hessian, typical[1], n_rows)

    def _finish(self, values: np.ndarray, splits: np.ndarray, counts: np.ndarray) -> np.ndarray:
        settings = self._settings
        if settings.max_delta_step:
            values.clip(-settings.max_delta_step, settings.max_delta_step, out=values)
        if settings.shape.monotone is not None and len(splits):
            sign = np.where(far_side_is_left(splits, self._bins), -1, 1) * (splits["last_code"] > 0)
            enforce_monotone(
                splits, sign * settings.shape.monotone[splits["feature"]], values[:, 0], counts
            )
        if self._sampler is not None and not len(splits):
            values[:], counts[:] = 0.0, self._n_rows  # It would only add the sample's noise.
        return np.multiply(values, settings.learning_rate, order="C")


def _within_rows(settings: TreeSettings, n_rows: int) -> TreeSettings:
    """Allow no more leaves than the rows can fill, since memory is set aside for each."""
    most_leaves = min(settings.shape.max_leaves, max(1, n_rows // settings.cut_rule.min_leaf))
    return replace(settings, shape=replace(settings.shape, max_leaves=most_leaves))


def _typical_sizes(*arrays: np.ndarray) -> list[float]:
    """The median size in each, leaving out zeros."""
    typical = []
    for sizes in map(np.abs, arrays):
        sizes.sort()
        n_zeros = len(sizes) - np.count_nonzero(sizes)
        typical.append(float(sizes[(n_zeros + len(sizes) - 1) // 2]))
    return typical
