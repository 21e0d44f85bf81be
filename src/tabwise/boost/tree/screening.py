"""Rule out a range of thresholds for a third of the cost of scoring them.

Most columns hold no threshold as good as the best so far. With H' = H + λ on each side, and sums
G and H' over both, the two sides' scores add up to

    G²/H' + d² H' / (H'far H'near),  where d = Gfar - H'far G/H'.

Comparing that with a bound takes no division. The L1 penalty only lowers a score, so leaving it out
rules out nothing that could win. The screen errs on that side alone, and so never changes a tree.
"""

from tabwise.boost.tree.state import COUNT, GRADIENT, HESSIAN, Growth, extra_far, leaf_score
from tabwise.jit import helper, ops

# Covers the rounding errors here and in the scan. They are at their worst, some 4% of a gain, for
# the least gain that counts and the lightest side that the sums can hold.
_MARGIN = 15 / 16


@helper
def may_gain(growth: Growth, leaf: int, start: int, stop: int, missing: int, gain: float) -> bool:
    """False only if no allowed threshold among these slots gains as much as ``gain``."""
    histogram, limits = growth.histograms[growth.leaves[leaf].histogram], growth.limits
    counts, hessians, gradients = histogram[COUNT], histogram[HESSIAN], histogram[GRADIENT]
    total, both = growth.totals[leaf], growth.totals[leaf, HESSIAN] + 2 * limits.l2
    mean = total[GRADIENT] / both
    bound = (_MARGIN * gain + (leaf_score(growth, leaf) - mean * total[GRADIENT])) / both
    extra_hessian = extra_far(histogram, HESSIAN, missing) + limits.l2
    extra_gradient = extra_far(histogram, GRADIENT, missing)
    middle = total[COUNT] / 2 - extra_far(histogram, COUNT, missing)
    reach = total[COUNT] / 2 - limits.min_rows + 0.25  # Counts are whole, so this admits no more.
    signs = 0
    for slot in range(start, stop):
        far = hessians[slot] + extra_hessian
        deviation = ops.multiply_add(far, -mean, gradients[slot] + extra_gradient)
        shortfall = ops.multiply_add(deviation, -deviation, bound * far * (both - far))
        imbalance = abs(counts[slot] - middle) - reach
        signs |= ops.float_bits(shortfall) & ops.float_bits(imbalance)  # Both must be negative.
    return signs < 0
