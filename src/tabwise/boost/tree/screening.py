"""Rule out a range of thresholds for a fifth of the cost of scoring them.

Most columns hold no threshold as good as the best so far. With H' = H + λ on each side, and sums
G and H' over both, the two sides' scores add up to

    G²/H' + d² H' / (H'far H'near),  where d = Gfar - H'far G/H'.

Comparing that with a bound takes no division, and float32 is precise enough. The L1 penalty only
lowers a score, so leaving it out rules out nothing that could win. The screen errs on that side
alone, and so never changes a tree.
"""

import numpy as np

from tabwise.boost.data.randomness import N_INTEGERS, quick_integer
from tabwise.boost.tree.layout import Group
from tabwise.boost.tree.state import (
    COUNT,
    GRADIENT,
    HESSIAN,
    PRIORITY_MASK,
    Growth,
    gain_share,
    leaf_score,
    node_key,
    untried_share,
)
from tabwise.jit import helper, ops

# Bounds the error of d as a share of G, and that of H'near as a share of H'.
_ERROR = 2.0**-20
# With an error e in d, the true d² is at most d² / m + e² / (1 - m). Another such margin m covers
# the scan's own errors, which stay below 1% of the least gain that counts.
_MARGIN = 63 / 64
_LOWEST_DRAW = -(2**31)


@helper
def may_beat(
    growth: Growth, leaf: int, group: Group, slots: tuple[int, int, int], key: int
) -> bool:
    """False only if no threshold that the scan would try beats the split that has this key.

    ``slots`` are the first, the stop, and that of the missing rows if they go far, or else -1.
    """
    gain, untried, node = ops.bits_float(key & ~PRIORITY_MASK), 0.0, node_key(growth, leaf)
    if group.only_feature >= 0:  # The noise is then the same for all slots.
        gain /= gain_share(growth.feature_noise, node, group.only_feature)
        base = growth.layout.store.features[group.only_feature].base_slot
        untried = untried_share(growth, base + 1)
    lowest_draw, place = int((untried - 0.5) * N_INTEGERS) - 1, growth.leaves[leaf].histogram
    draws = node, max(lowest_draw, _LOWEST_DRAW)
    if growth.is_narrow:
        return _screen(growth, growth.narrow[place], leaf, slots, gain, draws)
    return _screen(growth, growth.histograms[place], leaf, slots, gain, draws)


@helper
def _screen(
    growth: Growth,
    sums: np.ndarray,
    leaf: int,
    slots: tuple[int, int, int],
    gain: float,
    draws: tuple[int, int],
) -> bool:
    (start, stop, missing), (node, lowest_draw) = slots, draws
    counts, hessians, gradients = sums[COUNT], sums[HESSIAN], sums[GRADIENT]
    total, limits = growth.totals[leaf], growth.limits
    both = total[HESSIAN] + 2 * limits.l2
    mean = total[GRADIENT] / both
    bound = _MARGIN * (_MARGIN * gain + (leaf_score(growth, leaf) - mean * total[GRADIENT])) / both
    if not bound > 0:
        return True
    extra_count = counts[missing] if missing >= 0 else 0
    extra_hessian = np.float32((hessians[missing] if missing >= 0 else 0) + limits.l2)
    extra_gradient = np.float32(gradients[missing] if missing >= 0 else 0)
    # The missing rows' sums may all but cancel a slot's, and leave their own rounding errors.
    error = _ERROR * (abs(total[GRADIENT]) + abs(extra_gradient))
    slope, slack = np.float32(-mean), np.float32(-error * error / (1 - _MARGIN))
    falling, highest = np.float32(-bound), np.float32(bound * both * (1 - _ERROR))
    # Rounding keeps numbers in order, so it shuts out no count that is allowed.
    fewest = np.float32(limits.min_rows - extra_count)
    most = np.float32(total[COUNT] - limits.min_rows - extra_count)
    priority = growth.priority
    signs = np.int32(0)  # Signs combine faster than comparisons do.
    for slot in range(start, stop):
        far, count = np.float32(hessians[slot]) + extra_hessian, np.float32(counts[slot])
        deviation = np.float32(gradients[slot]) + ops.multiply_add(far, slope, extra_gradient)
        needed = ops.multiply_add(far, ops.multiply_add(far, falling, highest), slack)
        shortfall = ops.multiply_add(deviation, -deviation, needed)
        outside = ops.float_bits(count - fewest) | ops.float_bits(most - count)
        if lowest_draw > _LOWEST_DRAW:
            outside |= -int(quick_integer(node, priority[slot]) < np.int32(lowest_draw))
        signs = np.int32(signs | np.int32(ops.float_bits(shortfall) & ~outside))
    return bool(signs < 0)
