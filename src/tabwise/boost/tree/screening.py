"""Rule out most thresholds for a fifth of the cost of scoring them.

Most columns hold no threshold as good as the best so far, and the others only a short stretch.
With H' = H + λ on each side, and sums
G and H' over both, the two sides' scores add up to

    G²/H' + d² H' / (H'far H'near),  where d = Gfar - H'far G/H'.

Vector leaves have a G and a d for each plane, whose squares add up. Comparing that with a bound
takes no division, and float32 is precise enough. The L1 penalty only lowers a score, so leaving it
out rules out nothing that could win. The screen errs on that side alone, and so never changes a
tree.
"""

from collections.abc import Callable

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

_BLOCK_SLOTS, _N_BLOCKS = 8, 32  # An int32 has a bit for each block of a byte column's slots.

# (growth, leaf, group, slots, key) -> the start and stop of the slots that may beat the split with
# this key. Those given are the start, the stop, and that of missing rows if they go far, or -1.
Screen = Callable[[Growth, int, Group, tuple[int, int, int], int], tuple[int, int]]


def make_block_bits(n_slots: int) -> np.ndarray:
    """By a slot's distance from the start, the bit of its block. The last block has no end."""
    blocks = np.minimum(np.arange(n_slots) // _BLOCK_SLOTS, _N_BLOCKS - 1)
    return (1 << blocks).astype(np.int32)


def make_screen(most_planes: int) -> Screen:
    """For up to this many planes of gradients. The loop over them unrolls, since that is a constant
    to the compiler, and the loop over slots around it can then vectorise."""

    @helper
    def narrow_down(
        growth: Growth, leaf: int, group: Group, slots: tuple[int, int, int], key: int
    ) -> tuple[int, int]:
        gain, untried, node = ops.bits_float(key & ~PRIORITY_MASK), 0.0, node_key(growth, leaf)
        if group.only_feature >= 0:  # The noise is then the same for all slots.
            gain /= gain_share(growth.feature_noise, node, group.only_feature)
            base = growth.layout.store.features[group.only_feature].base_slot
            untried = untried_share(growth, base + 1)
        lowest_draw, place = int((untried - 0.5) * N_INTEGERS) - 1, growth.leaves[leaf].histogram
        draws = node, max(lowest_draw, _LOWEST_DRAW)
        if growth.is_narrow:
            return screen(growth, growth.narrow[place], leaf, slots, gain, draws)
        return screen(growth, growth.histograms[place], leaf, slots, gain, draws)

    @helper
    def screen(
        growth: Growth,
        sums: np.ndarray,
        leaf: int,
        slots: tuple[int, int, int],
        gain: float,
        draws: tuple[int, int],
    ) -> tuple[int, int]:
        (start, stop, missing), (node, lowest_draw) = slots, draws
        counts, hessians = sums[COUNT], sums[HESSIAN]
        total, limits, priority = growth.totals[leaf], growth.limits, growth.priority
        has_gaps, gaps = np.float32(missing >= 0), max(missing, start)
        both, squares, errors = total[HESSIAN] + 2 * limits.l2, 0.0, 0.0
        for plane in range(GRADIENT, len(total) if most_planes > 1 else GRADIENT + 1):
            squares += total[plane] * total[plane]
            # The missing rows' sums may all but cancel a slot's, and leave their own errors.
            error = _ERROR * (abs(total[plane]) + has_gaps * abs(np.float64(sums[plane, gaps])))
            errors += error * error
        bound = _MARGIN * (_MARGIN * gain + (leaf_score(growth, leaf) - squares / both)) / both
        if not bound > 0:
            return start, stop
        extra_count = np.float64(counts[gaps]) * has_gaps
        extra_hessian = np.float32(np.float64(hessians[gaps]) * has_gaps + limits.l2)
        slack = np.float32(-errors / (1 - _MARGIN))
        falling, highest = np.float32(-bound), np.float32(bound * both * (1 - _ERROR))
        # Rounding keeps numbers in order, so it shuts out no count that is allowed.
        fewest = np.float32(limits.min_rows - extra_count)
        most = np.float32(total[COUNT] - limits.min_rows - extra_count)
        block_bits, blocks = growth.block_bits, np.int32(0)
        for slot in range(start, stop):
            far, count = np.float32(hessians[slot]) + extra_hessian, np.float32(counts[slot])
            shortfall = ops.multiply_add(far, ops.multiply_add(far, falling, highest), slack)
            for k in range(most_planes):
                plane = min(GRADIENT + k, len(total) - 1) if k else GRADIENT
                slope, extra = np.float32(-total[plane] / both), np.float32(sums[plane, gaps])
                expected = ops.multiply_add(far, slope, has_gaps * extra)
                deviation = np.float32(sums[plane, slot]) + expected
                counted = deviation * np.float32(plane == GRADIENT + k)
                shortfall = ops.multiply_add(counted, -deviation, shortfall)
            outside = ops.float_bits(count - fewest) | ops.float_bits(most - count)
            if lowest_draw > _LOWEST_DRAW:
                outside |= -int(quick_integer(node, priority[slot]) < np.int32(lowest_draw))
            # Signs combine faster than comparisons do.
            sign = np.int32(ops.float_bits(shortfall) & ~outside) >> 31
            blocks = np.int32(blocks | np.int32(sign & block_bits[slot - start]))
        return _span(int(blocks), start, stop)

    return narrow_down


@helper
def _span(blocks: int, start: int, stop: int) -> tuple[int, int]:
    """From the first to the last of the blocks whose bits are set."""
    if blocks == 0:
        return start, start
    n_blocks = ops.lowest_bit(blocks)
    first = start + _BLOCK_SLOTS * n_blocks
    while blocks >> n_blocks > 0:
        n_blocks += 1
    return first, stop if blocks < 0 else min(start + _BLOCK_SLOTS * n_blocks, stop)


@helper
def unscreened(
    growth: Growth, leaf: int, group: Group, slots: tuple[int, int, int], key: int
) -> tuple[int, int]:
    return slots[0], slots[1]
