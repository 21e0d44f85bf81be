"""The `TreeBuilder` for a GPU.

It is the CPU's builder with every step over rows moved to the device. Units, limits and leaf values
are still worked out on the host, by the same code, from totals that are exact.
"""

from collections.abc import Callable, Sequence
from dataclasses import replace
from typing import TypeVar, cast

import numpy as np

from tabwise.boost.cuda import routing
from tabwise.boost.cuda.batches import DeviceFixedPoint
from tabwise.boost.cuda.device import Device
from tabwise.boost.cuda.grower import DeviceGrower
from tabwise.boost.cuda.row_kernels import Taking, take_rows
from tabwise.boost.cuda.team import DeviceTeam, copy_fields
from tabwise.boost.data.share import Probe, Share
from tabwise.boost.objectives.losses import Derivatives
from tabwise.boost.tree.builder import BuilderInputs
from tabwise.boost.tree.grower import Grower, Shape
from tabwise.boost.tree.layout import SlotLayout, build_layout
from tabwise.boost.tree.leaf_quantiles import FindQuantiles, LeafQuantiles
from tabwise.boost.tree.local_builder import LocalBuilder
from tabwise.boost.tree.quantization import FixedPoint
from tabwise.boost.tree.routing import route_lists
from tabwise.boost.tree.shards import Partition
from tabwise.jit import Team
from tabwise.support.clock import Stopwatch

R = TypeVar("R")


class CudaBuilder(LocalBuilder):
    def __init__(
        self, device: Device, inputs: BuilderInputs, host: Team, stopwatch: Stopwatch
    ) -> None:
        self._host, self._device = host, DeviceTeam(device)
        super().__init__(inputs, cast(Team, self._device), stopwatch)
        team, state = self._device, self._derivatives.state
        for array in (inputs.training_scores, *inputs.watched_scores):
            team.keep(array)
        for array in (state.gradients, state.hessians, self._growth.partition.leaf_of_row):
            team.reserve(array)
        team.reserve(self._leaf_sums.state.banks)  # Unused here, and so not sent with each launch.
        if self._sampler is not None:
            team.reserve(self._sampler.kept)
        if self._settings.vector_leaves:
            team.reserve(self._sketch.planes)
        self._watched_layouts = {}
        for partition, _ in self._watched:
            team.reserve(partition.leaf_of_row)
            layout = build_layout(partition.store, host, self._settings.bins_folder)
            self._watched_layouts[partition] = routing.resident_layout(layout, team)

    def training_scores(self) -> np.ndarray:
        return self._device.pull(self._inputs.training_scores)

    def watched_scores(self) -> Sequence[np.ndarray]:
        return [self._device.pull(scores) for scores in self._inputs.watched_scores]

    def _bind_loss(self) -> Derivatives:
        if self._loss.kernel is not None:
            bound = super()._bind_loss()
            for array in copy_fields(bound.state, "targets classes weights").values():
                self._device.keep(array)
            return bound
        # Ranking and a user's own function are differentiated on the host.
        team, scores = self._device, self._inputs.training_scores
        bound = self._loss.bind(self._inputs.data, scores, self._host)

        def update() -> None:
            team.pull(scores)
            bound.update()
            team.push(bound.state.gradients)
            team.push(bound.state.hessians)

        return replace(bound, update=update)

    def _make_probe(self, share: Share, ids: np.ndarray) -> Probe:
        return _DeviceProbe(ids, self._device)

    def _make_grower(self, layout: SlotLayout, shape: Shape) -> Grower:
        grower = DeviceGrower(layout, shape, self._host, self._device)
        self._batches = grower.batches
        return grower

    def _make_fixed_point(self) -> FixedPoint:
        fixed_point = DeviceFixedPoint(self._growth, self._team)
        fixed_point.batches = self._batches
        return fixed_point

    def _make_leaf_quantiles(self, partition: Partition) -> FindQuantiles:
        """Selection needs each leaf's rows in a list, so it runs on the host."""
        team, host, sampled = self._device, self._host, self._settings.sampling is not None
        on_host = LeafQuantiles(partition, self._loss.huber_delta, host)
        batches = self._batches

        def find(
            targets: np.ndarray,
            scores: np.ndarray,
            weights: np.ndarray,
            level: float,
            leaf_counts: np.ndarray,
        ) -> np.ndarray:
            if sampled:
                # `route_lists` takes the rows that are not flagged.
                partition.kept = 1 - team.pull(batches.kept)
            host.run(route_lists, partition)
            return on_host(targets, team.pull(scores), team.pull(weights), level, leaf_counts)

        return find

    def _note_leaves(self) -> None:
        routing.route(self._growth.partition, self._batches.layout, self._device)

    def _route(self, partition: Partition) -> None:
        if partition is not self._growth.partition:  # `_note_leaves` has taken all of its rows.
            routing.route(partition, self._watched_layouts[partition], self._device)


class _DeviceProbe(Probe):
    def __init__(self, ids: np.ndarray, team: DeviceTeam) -> None:
        self.rows, self._team, self.size = team.keep(ids), team, len(ids)

    def __call__(self, arrays: Sequence[np.ndarray], decide: Callable[..., R]) -> R:
        return decide(*map(self._take, arrays))

    def _take(self, array: np.ndarray) -> np.ndarray:
        values = np.atleast_2d(array)
        taken = np.empty((len(values), self.size), np.float32)
        state = Taking(values=values, rows=self.rows, taken=taken)
        self._team.launch(state, [(take_rows, self._team.count_blocks(self.size))], [taken])
        return taken.reshape(*array.shape[:-1], self.size)
