"""The device's side of a growing tree: its rows, their digits and the histograms.

One call sends a batch of splits, and brings back the candidate splits of their children. It takes
nine launches at most, however many leaves it has.
"""

import math

import numpy as np

from tabwise.boost.cuda import histograms, search
from tabwise.boost.cuda.partition import divide_rows
from tabwise.boost.cuda.routing import resident_layout
from tabwise.boost.cuda.row_kernels import Rounding, round_rows
from tabwise.boost.cuda.state import Batch, cut
from tabwise.boost.cuda.team import DeviceTeam, copy_fields
from tabwise.boost.tree.quantization import FixedPoint
from tabwise.boost.tree.splits import MAX_FAR_LEVELS
from tabwise.boost.tree.state import COUNT, Constraints, Growth
from tabwise.jit import Struct

_LEVEL_SCRATCH_BYTES = 2**24
_SUMMED_CHUNKS = 4  # Emptying a block's cells costs about as much as adding 256 rows to them.
_BY_LEAF = ("leaves", "candidates", "candidate_levels", "far_totals", "totals")
_BY_TREE = (
    "limits features_on columns passes noise_key feature_noise threshold_noise fewest_thresholds "
    "by_depth"
)
_NONE = np.zeros(0, np.int64)


class Batches:
    """``growth`` is the host's, and the device's is made of the parts that kernels use."""

    def __init__(self, growth: Growth, team: DeviceTeam) -> None:
        self._growth, self._team = growth, team
        self.layout = resident_layout(growth.layout, team)
        self._n_rows, features = growth.layout.store.n_rows, growth.layout.store.features
        self._start = np.zeros(len(growth.leaves), np.int64)  # Of each leaf's rows.

        stretches = _numeric_stretches(features, team.geometry.stretch_slots)
        categorical = np.flatnonzero(features["is_categorical"] * features["n_codes"])
        n_scanning = team.count_threads(growth.pool_size * len(stretches))
        n_ordering = min(
            team.count_threads(growth.pool_size * max(len(categorical), 1)),
            max(1, _LEVEL_SCRATCH_BYTES // growth.workspace[0].nbytes),
        )
        constraints = copy_fields(growth.constraints, "direction")
        own = Growth(
            layout=self.layout,
            constraints=Constraints(**{k: team.keep(array) for k, array in constraints.items()}),
            priority=self.layout.priority,
            histograms=team.reserve(growth.histograms[: growth.pool_size]),
            best=team.reserve(np.empty((n_ordering, growth.best.shape[1]), np.int64)),
            best_levels=team.reserve(np.empty((n_ordering, 1, MAX_FAR_LEVELS), np.int32)),
            workspace=team.reserve(np.empty((n_ordering, *growth.workspace.shape[1:]))),
        )
        self._digits = np.empty((0, self._n_rows, 2), np.int16)
        self._state = Batch(
            growth=own,
            rows=team.reserve(np.empty(2 * self._n_rows, np.int32)),
            n_lanes=math.isqrt(team.geometry.block_threads),
            stretches=team.keep(stretches),
            categorical=team.keep(categorical),
            squares=team.reserve(np.empty((n_scanning, 2, team.geometry.stretch_slots))),
            is_constrained=growth.constrain_step != 0,
        )

    def round(self, rounding: Struct, n_passes: int) -> None:
        """Do for `FixedPoint`, whose state this is, what its own kernels do on the CPU."""
        team, batch = self._team, self._state
        if len(self._digits) < n_passes:
            team.release(self._digits)
            self._digits = team.reserve(np.empty((n_passes, self._n_rows, 2), np.int16))
        batch.digits = self._digits[:n_passes]
        names = "gradients hessians kept key per_gradient per_hessian totals"
        state = Rounding(digits=batch.digits, rows=batch.rows, **copy_fields(rounding, names))
        batch.kept = self.kept = getattr(state, "kept", np.zeros(0, np.uint8))
        state.totals.fill(0)
        team.launch(state, [(round_rows, team.count_blocks(self._n_rows))], [state.totals])

    def search_root(self) -> None:
        """`round` has listed all rows in the first half. A sample is moved to the second."""
        root, n_rows = np.zeros(1, np.int64), self._n_rows
        n_kept, start = self._count_rows(root), np.zeros(1, np.int64)
        self._start[0] = n_moved = n_rows if n_kept[0] < n_rows else 0
        self._divide(_NONE, start, np.array([n_moved]), n_kept)
        self._search(root, _NONE, _NONE, root)

    def search_pairs(self, pairs: np.ndarray) -> None:
        """Divide the rows of the trials that made these `Pair`s, and search them."""
        leaves, built, large = self._growth.leaves, pairs["small"], pairs["large"]
        trials = np.unique(leaves["parent"][built])
        near, far = self._growth.partition.tree.splits["leaf"][trials], trials + 1
        start, n_near = self._start[near], self._count_rows(near)
        self._divide(trials, start, n_near + self._count_rows(far), n_near)
        self._start[near], self._start[far] = self._state.cursors.T
        children = np.concatenate([near, far])
        searched = children[leaves["is_open"][children] > 0]
        self._search(built, large[large >= 0], built[large >= 0], searched)

    def _count_rows(self, leaves: np.ndarray) -> np.ndarray:
        return self._growth.totals[leaves, COUNT].astype(np.int64)

    def _divide(
        self, splits: np.ndarray, start: np.ndarray, n_rows: np.ndarray, n_near: np.ndarray
    ) -> None:
        batch, tree = self._state, self._growth.partition.tree
        batch.splits, batch.levels = tree.splits[splits], tree.levels[splits]
        batch.divided = cut(np.arange(len(start)), start, n_rows, self._team.geometry.chunk_rows)
        target = (start + self._n_rows) % (2 * self._n_rows)
        batch.cursors = np.stack([target, target + n_near], axis=1)

    def _search(
        self, built: np.ndarray, large: np.ndarray, small: np.ndarray, searched: np.ndarray
    ) -> None:
        batch, team, own = self._state, self._team, self._refresh()
        place, size = own.leaves["histogram"], _SUMMED_CHUNKS * team.geometry.chunk_rows
        batch.built, batch.derived = place[built], np.stack([place[large], place[small]], axis=1)
        batch.summed = cut(batch.built, self._start[built], self._count_rows(built), size)
        batch.searched, batch.keys = searched, np.zeros_like(searched)

        blocks, (_, n_planes, width) = team.count_blocks, own.histograms.shape
        n_tiles = -(-len(own.columns) // histograms.TILE_COLUMNS)
        launches = [
            (divide_rows, len(batch.divided)),
            (histograms.clear, blocks(len(built) * width)),
            (histograms.sum_columns, len(batch.summed) * len(batch.digits) * n_tiles),
            (histograms.sum_listed, len(batch.summed) * hasattr(self.layout, "row_slots")),
            (histograms.accumulate, blocks(len(built) * n_planes * len(self.layout.runs))),
            (histograms.subtract, blocks(len(large) * width)),
            (search.search_thresholds, blocks(len(searched) * len(batch.stretches))),
            (search.search_levels, blocks(len(searched) * len(batch.categorical))),
            (search.record_candidates, blocks(len(searched))),
        ]
        team.launch(
            batch, launches, [own.leaves, own.candidates, own.candidate_levels, own.far_totals]
        )

    def _refresh(self) -> Growth:
        growth, own = self._growth, self._state.growth
        for name, value in copy_fields(growth, _BY_TREE).items():
            setattr(own, name, value)
        for name in _BY_LEAF:
            setattr(own, name, getattr(growth, name)[: growth.n_leaves])
        if hasattr(growth.constraints, "allowed"):
            own.constraints.allowed = growth.constraints.allowed[: growth.n_leaves]
        return own


class DeviceFixedPoint(FixedPoint):
    batches: Batches

    def _write_digits(self, n_passes: int) -> None:
        self.batches.round(self.state, n_passes)


def _numeric_stretches(features: np.ndarray, size: int) -> np.ndarray:
    """Each feature's slots as they are, then those before its missing rows' slot once more."""
    index = np.flatnonzero(features["is_categorical"] == 0)
    numeric = features[index]
    lengths = np.concatenate([numeric["n_codes"], np.maximum(numeric["missing_code"] - 1, 0)])
    starts = np.tile(numeric["base_slot"] + 1, 2)
    return cut(np.concatenate([2 * index, 2 * index + 1]), starts, lengths, size)
