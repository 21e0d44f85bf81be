"""Monotone and interaction constraints.

A split on a monotone feature must order its two values the right way, and then bounds them at
their middle, so that no later split can undo it. A leaf may use a feature only if one set of
interacting features holds both it and every feature on the leaf's path.
"""

import math

import numpy as np

from tabwise.boost.tree.layout import SlotLayout
from tabwise.boost.tree.numeric_splits import make_key, make_search
from tabwise.boost.tree.state import (
    COUNT,
    GRADIENT,
    HESSIAN,
    Constraints,
    Growth,
    Leaf,
    extra_far,
    shrunk,
)
from tabwise.jit import Worker, helper, kernel


def make_constraints(
    layout: SlotLayout, monotone: np.ndarray | None, sets: np.ndarray | None, max_leaves: int
) -> Constraints:
    """``monotone`` is -1, 0 or 1 for each feature; ``sets`` is a mask by (set, feature)."""
    state = Constraints(direction=np.zeros(layout.n_slots, np.int8))
    if monotone is not None:
        features = layout.store.features[layout.feature_of_slot]
        code = np.arange(layout.n_slots) - features["base_slot"]
        sign = np.where(code <= features["n_low"], -1, 1) * (code != features["missing_code"])
        state.direction[:] = sign * monotone[layout.feature_of_slot]
    if sets is not None:
        state.sets = sets.astype(np.uint8)
        state.allowed = np.ones((max_leaves, sets.shape[1]), np.uint8)
        state.live_sets = np.ones((max_leaves, len(sets)), np.uint8)
    return state


def reset_root(state: Constraints) -> None:
    """Let a new tree's root use any feature. Every feature is in some set."""
    if hasattr(state, "sets"):
        state.allowed[0] = state.live_sets[0] = 1


@helper
def bounded_step(gradient: float, hessian: float, l1: float, leaf: Leaf) -> tuple[float, float]:
    """The best value within the leaf's bounds, and its score. ``hessian`` includes L2."""
    pull = -math.copysign(shrunk(gradient, l1), gradient)
    value = min(max(pull / hessian, leaf.lower), leaf.upper)
    return value, 2 * (-gradient * value - l1 * abs(value)) - hessian * value * value


@helper
def scan_constrained(
    growth: Growth, work: np.ndarray, index: int, start: int, stop: int, missing: int
) -> int:
    leaf, total, limits = growth.leaves[index], growth.totals[index], growth.limits
    histogram, constraints = growth.histograms[leaf.planes], growth.constraints
    l1, l2, min_rows, min_hessian = limits.l1, limits.l2, limits.min_rows, limits.min_hessian
    _, score = bounded_step(total[GRADIENT], total[HESSIAN] + l2, l1, leaf)
    extra_count = extra_far(histogram, COUNT, missing)
    extra_hessian = extra_far(histogram, HESSIAN, missing)
    extra_gradient = extra_far(histogram, GRADIENT, missing)
    best = 0
    for slot in range(start, stop):
        count = histogram[COUNT, slot] + extra_count
        hessian = histogram[HESSIAN, slot] + extra_hessian
        gradient = histogram[GRADIENT, slot] + extra_gradient
        far, far_score = bounded_step(gradient, hessian + l2, l1, leaf)
        near, near_score = bounded_step(
            total[GRADIENT] - gradient, total[HESSIAN] - hessian + l2, l1, leaf
        )
        is_valid = (count >= min_rows) & (total[COUNT] - count >= min_rows)
        is_valid &= (hessian >= min_hessian) & (total[HESSIAN] - hessian >= min_hessian)
        is_valid &= (far - near) * constraints.direction[slot] >= 0
        if len(constraints.allowed):
            is_valid &= constraints.allowed[index, growth.layout.feature_of_slot[slot]] > 0
        key = make_key(far_score + near_score - score, growth.priority[slot] - (missing >= 0))
        best = max(best, key * is_valid)
    return best


search_constrained = make_search(scan_constrained, "search_constrained")


@kernel
def constrain_children(growth: Growth, worker: Worker) -> None:
    """Pass the constraints down through the newest trial."""
    constraints, limits, newest = growth.constraints, growth.limits, growth.n_leaves - 1
    split = growth.partition.tree.splits[newest - 1]
    near, far = growth.leaves[split.leaf], growth.leaves[newest]
    slot = growth.layout.store.features[split.feature].base_slot + split.last_code
    direction = constraints.direction[slot] if split.last_code else 0
    if direction:
        middle = 0.0
        for side in range(2):
            total = growth.totals[newest if side else split.leaf]
            value, _ = bounded_step(total[GRADIENT], total[HESSIAN] + limits.l2, limits.l1, near)
            middle += value / 2
        if direction > 0:
            near.upper = far.lower = middle
        else:
            near.lower = far.upper = middle

    if len(constraints.sets):
        live, allowed = constraints.live_sets[split.leaf], constraints.allowed[split.leaf]
        for feature in range(len(allowed)):
            allowed[feature] = 0
        for k in range(len(live)):
            members = constraints.sets[k]
            live[k] &= members[split.feature]
            constraints.live_sets[newest, k] = live[k]
            for feature in range(len(allowed) * live[k]):
                allowed[feature] |= members[feature]
        for feature in range(len(allowed)):
            constraints.allowed[newest, feature] = allowed[feature]


def enforce_monotone(
    splits: np.ndarray, direction: np.ndarray, values: np.ndarray, weights: np.ndarray
) -> None:
    """Clip final leaf values so that each split's ``direction`` holds, whatever loss set them.

    The search bounds Newton steps from rounded sums, but the final values come from exact sums,
    or are medians or quantiles.
    """
    near_leaves = splits["leaf"].tolist()
    sums, masses = (values * weights).tolist(), weights.tolist()
    means = []
    for far, near in reversed(list(enumerate(near_leaves, 1))):
        means.append((sums[near] / masses[near], sums[far] / masses[far]))
        sums[near] += sums[far]
        masses[near] += masses[far]
    lower, upper = [-math.inf] * len(values), [math.inf] * len(values)
    for far, (near, sign) in enumerate(zip(near_leaves, direction.tolist(), strict=True), 1):
        low, high = lower[far], upper[far] = lower[near], upper[near]
        middle = sum(min(max(mean, low), high) / 2 for mean in means.pop())
        if sign > 0:
            upper[near] = lower[far] = middle
        elif sign < 0:
            lower[near] = upper[far] = middle
    np.clip(values, lower, upper, out=values)
