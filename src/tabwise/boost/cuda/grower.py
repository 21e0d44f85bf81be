"""Grow one tree on a device, many leaves at a time.

Launching kernels for each split would take longer than their work, so the batches of
`tabwise.boost.tree.next_splits` are as large as they can be. The host chooses them, which is serial
and touches no row, and the children's candidates come back.
"""

from tabwise.boost.cuda.batches import Batches
from tabwise.boost.cuda.team import DeviceTeam
from tabwise.boost.tree.grower import Grower, Shape
from tabwise.boost.tree.layout import SlotLayout
from tabwise.boost.tree.next_splits import choose
from tabwise.jit import Team


class DeviceGrower(Grower):
    def __init__(self, layout: SlotLayout, shape: Shape, host: Team, team: DeviceTeam) -> None:
        super().__init__(layout, shape, host, max_batch=shape.max_leaves)
        self.batches = Batches(self.state, team)

    def grow(self) -> None:
        growth = self.state
        self._reset()
        choose(growth)
        self.batches.search_root()
        choose(growth)
        while not growth.is_finished:
            self.batches.search_pairs(growth.pairs[: growth.n_pairs])
            choose(growth)
