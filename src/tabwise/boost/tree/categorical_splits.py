"""Find the best categorical split of each leaf of a pair.

Levels are ordered by their smoothed mean gradient, and the far side is a stretch from either end
of that order (Fisher, 1958). Rare and unseen levels stay on the near side. A feature with few
levels tries each alone instead.
"""

import numpy as np

from tabwise.boost.binning.store import Feature
from tabwise.boost.tree.constraints import bounded_step
from tabwise.boost.tree.level_order import list_smallest
from tabwise.boost.tree.numeric_splits import make_key
from tabwise.boost.tree.splits import MAX_FAR_LEVELS
from tabwise.boost.tree.state import (
    COUNT,
    GRADIENT,
    HESSIAN,
    Growth,
    gain_share,
    groups_of,
    leaf_score,
    node_key,
    planes_of,
    shrunk,
)
from tabwise.jit import Worker, helper, kernel, ops

FEW_LEVELS = 4
# Rows of a thread's workspace.
_LOW_MEANS, _HIGH_MEANS, _LOW_CODES, _HIGH_CODES, _SPARE, _SUMS, N_WORK_ROWS = range(7)


@kernel
def search_levels(growth: Growth, worker: Worker) -> None:
    """Follows the search for thresholds, which completed the task's groups."""
    layout, task, allowed = growth.layout, growth.tasks[worker.index], growth.constraints.allowed
    pair, groups = growth.pairs[task.pair], groups_of(growth, task)
    for j in range(len(groups)):
        group = layout.groups[groups[j]]
        for k in range(group.first_special, group.last_special):
            index = layout.special[k]
            feature = layout.store.features[index]
            for side in range(2 * feature.is_categorical * growth.features_on[index]):
                leaf = pair.large if side else pair.small
                is_open = leaf >= 0 and growth.leaves[leaf].is_open
                if is_open and (len(allowed) == 0 or allowed[leaf, index]):
                    search_feature(growth, worker.index, task.finder, side, leaf, index)


@helper
def search_feature(
    growth: Growth, thread: int, finder: int, side: int, leaf: int, index: int
) -> None:
    feature = growth.layout.store.features[index]
    claimed = gain_share(growth.feature_noise, node_key(growth, leaf), index)
    histogram, limits = planes_of(growth, leaf), growth.limits
    work, best = growth.workspace[thread], growth.best[finder]
    priority, sums = growth.layout.priority[feature.base_slot + 1], work[_SUMS]
    is_few = feature.n_codes <= FEW_LEVELS
    n_ordered = 1 if is_few else _order_levels(growth, histogram, feature, work)
    min_group = 0.0 if is_few else limits.min_group_rows
    l2 = limits.l2 if is_few else limits.l2 + limits.level_l2
    for attempt in range(feature.n_codes if is_few else 2):
        codes = work[_HIGH_CODES if attempt else _LOW_CODES]
        if is_few:
            codes[0] = attempt + 1
        for plane in range(len(histogram)):
            sums[plane] = 0.0
        rows_when_tried = 0.0
        for i in range(n_ordered):
            for plane in range(len(histogram)):
                sums[plane] += histogram[plane, feature.base_slot + int(codes[i])]
            # Trying only after each sizeable group of rows leaves less room to fit noise.
            n_near = growth.totals[leaf, COUNT] - sums[COUNT]
            if min(sums[COUNT] - rows_when_tried, n_near) < min_group:
                continue
            rows_when_tried = sums[COUNT]
            key = make_key(claimed * _gain(growth, leaf, sums, l2), priority)
            if key > best[side]:
                best[side], best[2 + side] = key, i + 1
                for k in range(i + 1):
                    growth.best_levels[finder, side, k] = int(codes[k])


@helper
def _order_levels(growth: Growth, histogram: np.ndarray, feature: Feature, work: np.ndarray) -> int:
    """List the codes at both ends of the order, and return how many of each may be used."""
    limits, base, stop = growth.limits, feature.base_slot, feature.n_codes + 1
    counts, hessians = histogram[COUNT][base:], histogram[HESSIAN][base:]
    gradients, smoothing = histogram[GRADIENT][base:], limits.level_smoothing
    means, codes, min_rows, n_usable = work[_LOW_MEANS], work[_LOW_CODES], limits.min_level_rows, 0
    # Most levels of a large category are too rare in most leaves, so they are dropped first.
    usable = work[_SPARE]  # It holds the codes' own bits, which spares two conversions.
    for code in range(1, stop):
        usable[n_usable] = ops.bits_float(code)
        n_usable += counts[code] >= min_rows
    for k in range(n_usable):
        code = ops.float_bits(usable[k])
        mean = gradients[code] / (hessians[code] + smoothing)
        means[k] = mean = mean if mean == mean else 0.0  # A NaN has no place in an order.
        codes[k] = work[_HIGH_CODES, k] = code
        work[_HIGH_MEANS, k] = -mean
    n_kept = min(MAX_FAR_LEVELS, (n_usable + 1) // 2)
    for end in range(2 * (n_kept > 0)):
        own = work[_LOW_CODES + end]
        list_smallest(work[_LOW_MEANS + end], own, n_usable, own[:n_kept], work[_SPARE])
    return n_kept


@helper
def _gain(growth: Growth, index: int, far: np.ndarray, l2: float) -> float:
    """The gain of a split with these sums on its far side, or -1 if it breaks a limit."""
    leaf, total, limits = growth.leaves[index], growth.totals[index], growth.limits
    near_hessian = total[HESSIAN] - far[HESSIAN]
    if min(far[COUNT], total[COUNT] - far[COUNT]) < limits.min_rows:
        return -1.0
    if min(far[HESSIAN], near_hessian) < limits.min_hessian:
        return -1.0
    if leaf.lower > -np.inf or leaf.upper < np.inf:
        near_gradient = total[GRADIENT] - far[GRADIENT]
        return (
            bounded_step(far[GRADIENT], far[HESSIAN] + l2, limits.l1, leaf)[1]
            + bounded_step(near_gradient, near_hessian + l2, limits.l1, leaf)[1]
            - bounded_step(total[GRADIENT], total[HESSIAN] + limits.l2, limits.l1, leaf)[1]
        )
    both = 0.0
    for plane in range(GRADIENT, len(total)):
        far_size = shrunk(far[plane], limits.l1)
        near_size = shrunk(total[plane] - far[plane], limits.l1)
        far_score = far_size * far_size / (far[HESSIAN] + l2)
        both += far_score + near_size * near_size / (near_hessian + l2)
    return both - leaf_score(growth, index)
