"""Turn the best key that the search found in a leaf into the leaf's candidate split."""

from tabwise.boost.tree.layout import TOP_PRIORITY
from tabwise.boost.tree.planes import widen
from tabwise.boost.tree.splits import MAX_LEAVES
from tabwise.boost.tree.state import (
    COUNT,
    GRADIENT,
    HESSIAN,
    PRIORITY_BITS,
    PRIORITY_MASK,
    Growth,
    gain_share,
    leaf_score,
    node_key,
    planes_of,
)
from tabwise.jit import helper, ops

# Rounding gives each row a variance of at most 1/4 unit², and the best of many thresholds gains
# up to some 20 variances from that alone. A split must gain 32, so that a pure leaf stays whole.
_ROUNDING_GAIN = 8.0
_FLOAT_ERROR = 1e-13  # A gain is a difference of scores, and inherits their relative error.


@helper
def record_found(growth: Growth, index: int, side: int, finder: int) -> None:
    """Set the leaf's candidate and urgency from ``growth.best[finder, side]``."""
    leaf, total, key = growth.leaves[index], growth.totals[index], growth.best[finder, side]
    gain, rank = ops.bits_float(key & ~PRIORITY_MASK), TOP_PRIORITY - (key & PRIORITY_MASK)
    if growth.feature_noise > 0 and gain > 0:  # Limits and importances are about the true gain.
        feature = growth.layout.feature_of_slot[growth.layout.slot_of_rank[rank >> 1]]
        gain /= gain_share(growth.feature_noise, node_key(growth, index), feature)
    hessian = total[HESSIAN] + growth.limits.l2
    score = leaf_score(growth, index)
    noise = _ROUNDING_GAIN * (len(total) - GRADIENT + score / hessian) * total[COUNT] / hessian
    if gain > max(growth.limits.min_gain, noise + _FLOAT_ERROR * score):
        leaf.urgency = (key >> PRIORITY_BITS) + (growth.by_depth * (MAX_LEAVES - leaf.depth) << 32)
        growth.candidates[index].gain = gain
        _describe(growth, index, side, finder, rank)
    else:
        leaf.urgency = 0


@helper
def _describe(growth: Growth, leaf: int, side: int, finder: int, rank: int) -> None:
    split, far = growth.candidates[leaf], growth.far_totals[leaf]
    histogram = planes_of(growth, leaf)
    slot, counts = growth.layout.slot_of_rank[rank >> 1], histogram[COUNT]
    split.leaf, split.parent = leaf, growth.leaves[leaf].parent
    split.feature = growth.layout.feature_of_slot[slot]
    feature = growth.layout.store.features[split.feature]
    base, code = feature.base_slot, slot - feature.base_slot
    split.first_code = split.last_code = split.n_levels = 0
    split.missing_far = rank & 1

    # The codes whose sums make up the far side.
    parts, n_parts = growth.best_levels[finder, side], growth.best[finder, 2 + side]
    if not feature.is_categorical:
        widen(growth, leaf, base + 1, base + 1 + feature.n_codes)
        parts[0], parts[1], n_parts = code, feature.missing_code, 1 + split.missing_far
    for plane in range(len(far)):
        far[plane] = 0.0
    for i in range(n_parts):
        for plane in range(len(far)):
            far[plane] += histogram[plane, base + parts[i]]
        if parts[i] == feature.missing_code:
            split.missing_far = 1
        elif feature.is_categorical:
            growth.candidate_levels[leaf, split.n_levels] = parts[i]
            split.n_levels += 1

    if not feature.is_categorical and code != feature.missing_code:
        is_low = code <= feature.n_low
        run_end = feature.n_low if is_low else feature.n_codes - (feature.missing_code > 0)
        # Cut an empty stretch of bins in the middle, as a tree on the exact values would.
        last = code
        while last < run_end and counts[base + last + 1] == counts[slot]:
            last += 1
        split.first_code, split.last_code = 1 if is_low else feature.n_low + 1, (code + last) >> 1
    if feature.missing_code == 0 or counts[base + feature.missing_code] == 0:
        # With no missing row to learn from, they will follow the majority, or the unseen levels.
        is_majority = 2 * far[COUNT] > growth.totals[leaf, COUNT]
        split.missing_far = is_majority and not feature.is_categorical
