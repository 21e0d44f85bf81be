"""The search for thresholds with noise, and for vector leaves.

In each node, every feature's gains are discounted at random, and some thresholds are left out. That
makes the trees differ more, as CatBoost's noise and extremely randomised trees do. The draws are
keyed on the tree, the node and the user's column, so storage and threads still change nothing.
"""

from tabwise.boost.growth import (
    COUNT,
    GRADIENT,
    HESSIAN,
    Growth,
    gain_share,
    leaf_score,
    node_key,
    shrunk,
)
from tabwise.boost.randomness import quick_uniform
from tabwise.boost.search import extra_far, make_key, make_search
from tabwise.jit import Worker, helper

STRETCH = 256  # Slots scored at a time, which is a byte column's most.


@helper
def _scan_noisy(
    growth: Growth, worker: Worker, leaf: int, start: int, stop: int, missing: int
) -> int:
    histogram, limits = growth.histograms[growth.leaves[leaf].histogram], growth.limits
    total, score, l1, l2 = growth.totals[leaf], leaf_score(growth, leaf), limits.l1, limits.l2
    least_rows = limits.min_rows - extra_far(histogram, COUNT, missing)
    most_rows = least_rows + total[COUNT] - 2 * limits.min_rows
    extra_hessian, total_hessian = extra_far(histogram, HESSIAN, missing), total[HESSIAN]
    min_hessian, demotion = limits.min_hessian, missing >= 0
    node = node_key(growth, leaf)
    feature_noise, threshold_noise = growth.feature_noise, growth.threshold_noise
    far_squares, near_squares = growth.workspace[worker.index, 0], growth.workspace[worker.index, 1]
    best = 0
    for first in range(start, stop, STRETCH):
        size = min(STRETCH, stop - first)
        for plane in range(GRADIENT, len(total)):
            gradients, whole = histogram[plane][first:], total[plane]
            extra = extra_far(histogram, plane, missing)
            for i in range(size):
                far, near = (
                    shrunk(gradients[i] + extra, l1),
                    shrunk(whole - (gradients[i] + extra), l1),
                )
                far_squares[i] = far * far + (far_squares[i] if plane > GRADIENT else 0.0)
                near_squares[i] = near * near + (near_squares[i] if plane > GRADIENT else 0.0)
        counts, hessians = histogram[COUNT][first:], histogram[HESSIAN][first:]
        priority, features = growth.priority[first:], growth.layout.feature_of_slot[first:]
        for i in range(size):
            far_hessian = hessians[i] + extra_hessian
            near_hessian = total_hessian - far_hessian
            is_valid = (counts[i] >= least_rows) & (counts[i] <= most_rows)
            is_valid &= (far_hessian >= min_hessian) & (near_hessian >= min_hessian)
            far_hessian += l2
            near_hessian += l2
            both = far_squares[i] * near_hessian + near_squares[i] * far_hessian
            gain = both / (far_hessian * near_hessian) - score
            gain *= gain_share(feature_noise, node, features[i])
            is_valid &= quick_uniform(node, priority[i]) >= threshold_noise
            best = max(best, make_key(gain, priority[i] - demotion) * is_valid)
    return best


search_noisy = make_search(_scan_noisy, "search_noisy")
