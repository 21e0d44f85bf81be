"""`tabwise.boost.tree.leaf_quantiles` for leaves whose rows lie in several processes."""

import numpy as np

from tabwise.boost.data.share import Share
from tabwise.boost.data.totals import fine_scale, select, sum_by, whole_masses
from tabwise.boost.tree.leaf_quantiles import SUM_RANGE
from tabwise.boost.tree.shards import Partition


class DistributedLeafQuantiles:
    """Gives the same values as one process would, and exchanges only sums."""

    def __init__(self, partition: Partition, delta: float, share: Share) -> None:
        self._partition, self._delta, self._share = partition, delta, share

    def __call__(
        self,
        targets: np.ndarray,
        scores: np.ndarray,
        weights: np.ndarray,
        level: float,
        leaf_counts: np.ndarray,
    ) -> np.ndarray:
        collective, n_leaves = self._share.collective, len(leaf_counts)
        if not leaf_counts.any():
            return np.zeros(n_leaves)
        scale = fine_scale(
            float(collective.max(weights.max(initial=0))), self._share.count(len(weights))
        )
        in_sample = getattr(self._partition, "kept", None)
        rows = slice(None) if in_sample is None else np.flatnonzero(in_sample)
        leaves = self._partition.leaf_of_row[rows].astype(np.intp)
        residuals, masses = (targets - scores)[rows] + 0.0, whole_masses(weights[rows], scale)
        totals = sum_by(leaves, masses, n_leaves, collective)
        values, reached = select(residuals, masses, leaves, level * totals, collective)
        if (is_met := reached == level * totals).any():
            above, next_above = residuals > values[leaves], np.full(n_leaves, np.inf)
            np.minimum.at(next_above, leaves[above], residuals[above])
            next_above = collective.min(next_above)
            values = np.where(is_met & (next_above < np.inf), values / 2 + next_above / 2, values)
        if self._delta > 0:
            deviations = np.clip(residuals - values[leaves], -self._delta, self._delta)
            reach = np.zeros(n_leaves)
            np.maximum.at(reach, leaves, np.abs(deviations))
            reach = collective.max(reach)
            terms = deviations / np.where(reach > 0, reach, 1)[leaves] * (masses / totals[leaves])
            summed = sum_by(leaves, (terms * SUM_RANGE).astype(np.int64), n_leaves, collective)
            values += summed / SUM_RANGE * reach
        return values
