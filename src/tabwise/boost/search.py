"""Find the best threshold of the two newest leaves.

With sums G and H on each side, a split gains G²/(H + λ) for both sides, less that of the leaf.
Each thread completes the histograms of its own groups and searches them while they are in cache.
"""

from collections.abc import Callable

import numpy as np

from tabwise.boost.growth import (
    COUNT,
    GRADIENT,
    HESSIAN,
    PRIORITY_MASK,
    Growth,
    leaf_score,
    shrunk,
)
from tabwise.boost.layout import Group
from tabwise.jit import Kernel, Worker, helper, kernel, ops, share

# (growth, worker, leaf, first slot, stop, the slot of missing rows sent far or -1) -> best key
Scan = Callable[[Growth, Worker, int, int, int, int], int]


def make_search(scan: Scan, name: str) -> Kernel:
    """The search step for one way of scoring thresholds. Only the way in use is compiled."""

    def search(growth: Growth, worker: Worker) -> None:
        best, layout = growth.best[worker.index], growth.layout
        best[0] = best[1] = 0
        for kind in range(2):
            groups = growth.listed_groups if kind else growth.columns
            first, last = share(len(groups), worker)
            for j in range(first, last):
                group = layout.groups[groups[j]]
                _complete(growth, group, worker.count)
                for side in range(2 * group.has_numeric):
                    leaf = growth.large if side else growth.small
                    if leaf < 0 or not growth.leaves[leaf].is_open:
                        continue
                    counts = growth.histograms[growth.leaves[leaf].histogram, COUNT]
                    # First every slot as it is, then each feature's slots with its missing rows.
                    start, stop, missing = group.start, group.stop, -1
                    for k in range(group.first_special - 1, group.last_special):
                        if k >= group.first_special:
                            feature = layout.store.features[layout.special[k]]
                            start = feature.base_slot + 1
                            stop = missing = feature.base_slot + feature.missing_code
                            if feature.is_categorical or counts[missing] == 0:
                                continue
                        key = scan(growth, worker, leaf, start, stop, missing)
                        best[side] = max(best[side], key)

    search.__name__, search.__module__ = name, scan.__module__  # These key the cache.
    return kernel(search)


@helper
def _complete(growth: Growth, group: Group, n_threads: int) -> None:
    """Add up the threads' parts of the small leaf, and take it from its parent for the large."""
    histograms, start, stop = growth.histograms, group.start, group.stop
    small = growth.leaves[growth.small].histogram
    n_parts = n_threads - 1 if growth.by_rows else 0
    for part in range(n_parts + (growth.large >= 0)):
        if part < n_parts:
            target, source, sign = small, growth.pool_size + part, 1.0
        else:
            target, source, sign = growth.leaves[growth.large].histogram, small, -1.0
        for plane in range(histograms.shape[1]):
            sums, others = histograms[target, plane], histograms[source, plane]
            for slot in range(start, stop):
                sums[slot] += sign * others[slot]


@helper
def extra_far(histogram: np.ndarray, plane: int, missing: int) -> float:
    """What the missing rows add to the far side."""
    return histogram[plane, missing] if missing >= 0 else 0.0


@helper
def make_key(gain: float, priority: int) -> int:
    """Negative if the gain or the priority is."""
    return ops.float_bits(gain) & ~PRIORITY_MASK | priority


@helper
def _scan_plain(
    growth: Growth, worker: Worker, leaf: int, start: int, stop: int, missing: int
) -> int:
    histogram, limits = growth.histograms[growth.leaves[leaf].histogram], growth.limits
    counts, hessians, gradients = histogram[COUNT], histogram[HESSIAN], histogram[GRADIENT]
    total, score, l1 = growth.totals[leaf], leaf_score(growth, leaf), limits.l1
    # Whatever does not depend on the slot is folded into these bounds and offsets.
    least_rows = limits.min_rows - extra_far(histogram, COUNT, missing)
    most_rows = least_rows + total[COUNT] - 2 * limits.min_rows
    extra_hessian = extra_far(histogram, HESSIAN, missing)
    extra_gradient = extra_far(histogram, GRADIENT, missing)
    total_hessian, total_gradient = total[HESSIAN], total[GRADIENT]
    min_hessian, l2, priority, demotion = (
        limits.min_hessian,
        limits.l2,
        growth.priority,
        missing >= 0,
    )
    best = 0
    for slot in range(start, stop):
        far_hessian, far_gradient = hessians[slot] + extra_hessian, gradients[slot] + extra_gradient
        near_hessian = total_hessian - far_hessian
        is_valid = (counts[slot] >= least_rows) & (counts[slot] <= most_rows)
        is_valid &= (far_hessian >= min_hessian) & (near_hessian >= min_hessian)
        far, near = shrunk(far_gradient, l1), shrunk(total_gradient - far_gradient, l1)
        far_hessian += l2
        near_hessian += l2
        # Over one denominator, since a division costs as much as all the rest.
        both = (far * far * near_hessian + near * near * far_hessian) / (far_hessian * near_hessian)
        best = max(best, make_key(both - score, priority[slot] - demotion) * is_valid)
    return best


search_plain = make_search(_scan_plain, "search_plain")
