"""Find the best threshold of each leaf of a pair.

With sums G and H on each side, a split gains G²/(H + λ) for both sides, less that of the leaf.
Each thread completes the histograms of its own groups and searches them while they are in cache.

With noise, each node discounts every feature's gains at random and leaves some thresholds out. That
makes the trees differ more, as CatBoost's noise and extremely randomised trees do. The draws are
keyed on the tree, the node and the user's column, so storage and threads still change nothing.
"""

from collections.abc import Callable

import numpy as np

from tabwise.boost.data.randomness import quick_uniform
from tabwise.boost.tree.layout import Group
from tabwise.boost.tree.planes import add_planes, count_at, widen
from tabwise.boost.tree.screening import Screen, make_screen, unscreened
from tabwise.boost.tree.sketch import FEW_PLANES, MOST_PLANES
from tabwise.boost.tree.state import (
    COUNT,
    GRADIENT,
    HESSIAN,
    PRIORITY_MASK,
    Growth,
    Pair,
    extra_far,
    gain_share,
    groups_of,
    leaf_score,
    node_key,
    planes_of,
    shrunk,
    untried_share,
)
from tabwise.jit import Kernel, Worker, helper, kernel, ops

STRETCH = 256  # Slots of a vector leaf that are scored at a time: a byte column's most.
# (growth, scratch, leaf, first slot, stop, the slot of missing rows sent far or -1) -> best key
Scan = Callable[[Growth, np.ndarray, int, int, int, int], int]


def make_search(scan: Scan, name: str, screen: Screen = unscreened) -> Kernel:
    """The search step for one way of scoring thresholds. Only the way in use is compiled."""

    def search(growth: Growth, worker: Worker) -> None:
        layout, task = growth.layout, growth.tasks[worker.index]
        pair, groups = growth.pairs[task.pair], groups_of(growth, task)
        best, work = growth.best[task.finder], growth.workspace[worker.index]
        for j in range(len(groups)):
            group = layout.groups[groups[j]]
            _complete(growth, pair, group)
            for side in range(2):
                leaf = pair.large if side else pair.small
                if leaf < 0 or not growth.leaves[leaf].is_open:
                    continue
                if group.has_categorical:
                    widen(growth, leaf, group.start, group.stop)
                # First every slot as it is, then each feature's slots with its missing rows.
                start, stop, missing = group.start, group.stop, -1
                for k in range(group.first_special - group.has_numeric, group.last_special):
                    if k >= group.first_special:
                        feature = layout.store.features[layout.special[k]]
                        start = feature.base_slot + 1
                        stop = missing = feature.base_slot + feature.missing_code
                        if feature.is_categorical or count_at(growth, leaf, missing) == 0:
                            continue
                    if best[side] > 0:
                        start, stop = screen(
                            growth, leaf, group, (start, stop, missing), best[side]
                        )
                    if start < stop:
                        widen(growth, leaf, start, stop)
                        if missing >= 0:
                            widen(growth, leaf, missing, missing + 1)
                        found = scan(growth, work, leaf, start, stop, missing)
                        best[side] = max(best[side], found)

    search.__name__, search.__module__ = name, scan.__module__  # These key the cache.
    return kernel(search)


@helper
def _complete(growth: Growth, pair: Pair, group: Group) -> None:
    """Add up the threads' parts of the small leaf, and take it from its parent for the large."""
    for part in range(pair.first_part, pair.last_part + (pair.large >= 0)):
        is_part = part < pair.last_part
        target = pair.place if is_part else growth.leaves[pair.large].histogram
        add_planes(growth, target, part if is_part else pair.place, group, not is_part)


@helper
def make_key(gain: float, priority: int) -> int:
    """Negative if the gain or the priority is."""
    return ops.float_bits(gain) & ~PRIORITY_MASK | priority


@helper
def _sum_squares(
    growth: Growth, work: np.ndarray, leaf: int, first: int, size: int, missing: int
) -> None:
    """Put each side's squared gradients, over all planes but the first, in ``work``."""
    histogram, total = planes_of(growth, leaf), growth.totals[leaf]
    far_squares, near_squares = work[0], work[1]
    l1 = growth.limits.l1
    for i in range(size):
        far_squares[i] = near_squares[i] = 0.0
    for plane in range(GRADIENT + 1, len(total)):
        gradients, whole = histogram[plane][first:], total[plane]
        extra = extra_far(histogram, plane, missing)
        for i in range(size):
            far, near = shrunk(gradients[i] + extra, l1), shrunk(whole - (gradients[i] + extra), l1)
            far_squares[i] += far * far
            near_squares[i] += near * near


def _make_scan(is_noisy: bool, is_vector: bool) -> Scan:
    """The flags are constants to the compiler, so a scan pays only for what it uses."""

    @helper
    def scan(
        growth: Growth, work: np.ndarray, leaf: int, start: int, stop: int, missing: int
    ) -> int:
        histogram, limits = planes_of(growth, leaf), growth.limits
        counts, hessians, gradients = histogram[COUNT], histogram[HESSIAN], histogram[GRADIENT]
        total, score, l1, l2 = growth.totals[leaf], leaf_score(growth, leaf), limits.l1, limits.l2
        # Whatever does not depend on the slot is read here, or folded into bounds and offsets.
        least_rows = limits.min_rows - extra_far(histogram, COUNT, missing)
        most_rows = least_rows + total[COUNT] - 2 * limits.min_rows
        extra_hessian = extra_far(histogram, HESSIAN, missing)
        extra_gradient = extra_far(histogram, GRADIENT, missing)
        total_hessian, total_gradient = total[HESSIAN], total[GRADIENT]
        min_hessian, priority, demotion = limits.min_hessian, growth.priority, missing >= 0
        if is_noisy:
            node, features = node_key(growth, leaf), growth.layout.feature_of_slot
            feature_noise = growth.feature_noise
        if is_vector:
            far_squares, near_squares = work[0], work[1]
        best = 0
        while start < stop:
            end = min(start + STRETCH, stop) if is_vector else stop
            if is_vector:
                _sum_squares(growth, work, leaf, start, end - start, missing)
            for slot in range(start, end):
                far_hessian = hessians[slot] + extra_hessian
                far_gradient = gradients[slot] + extra_gradient
                near_hessian = total_hessian - far_hessian
                is_valid = (counts[slot] >= least_rows) & (counts[slot] <= most_rows)
                is_valid &= (far_hessian >= min_hessian) & (near_hessian >= min_hessian)
                far, near = shrunk(far_gradient, l1), shrunk(total_gradient - far_gradient, l1)
                far, near = far * far, near * near
                if is_vector:
                    far += far_squares[slot - start]
                    near += near_squares[slot - start]
                far_hessian += l2
                near_hessian += l2
                # Over one denominator, since a division costs as much as all the rest.
                both = (far * near_hessian + near * far_hessian) / (far_hessian * near_hessian)
                gain = both - score
                if is_noisy:
                    gain *= gain_share(feature_noise, node, features[slot])
                    is_valid &= quick_uniform(node, priority[slot]) >= untried_share(growth, slot)
                best = max(best, make_key(gain, priority[slot] - demotion) * is_valid)
            start = end
        return best

    return scan


scan_vector = _make_scan(is_noisy=True, is_vector=True)  # It covers the other two's cases.
_screen = make_screen(1)
search_plain = make_search(_make_scan(is_noisy=False, is_vector=False), "search_plain", _screen)
search_noisy = make_search(_make_scan(is_noisy=True, is_vector=False), "search_noisy", _screen)
search_short_vector = make_search(scan_vector, "search_short_vector", make_screen(FEW_PLANES))
search_vector = make_search(scan_vector, "search_vector", make_screen(MOST_PLANES))
