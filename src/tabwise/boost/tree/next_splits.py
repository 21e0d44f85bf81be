"""Choose the splits to make next. This is the one step of growing that is serial.

Leaf-wise order names only one split for certain, which is too little work for many threads, for a
GPU or for a round trip between processes. So a **batch** also tries the splits that this order is
likely to want soon. All these **trials** form a tree of their own, and the real tree takes one only
when its turn comes. The real tree is therefore the same for batches of any size.

Histograms live in a bounded pool. When it is full the least urgent leaf loses its own, and both its
children are summed from their rows if its turn ever comes.
"""

import numpy as np

from tabwise.boost.tree.packing import NARROW_ROWS
from tabwise.boost.tree.state import COUNT, HESSIAN, Growth, has_one_digit
from tabwise.jit import Worker, helper, kernel, ops

# A split far down the order is likely to be pushed out of the tree by the children of those before
# it, so only this share of the splits still to make is tried.
_REACH = 0.5
_PATHS = 2**31 - 1  # A prime, so that even the first turns of a long path still count.


@kernel
def choose(growth: Growth, worker: Worker) -> None:
    """Take in the last batch, and list the next one's pairs. With no leaves, begin a tree."""
    if growth.n_leaves == 0:
        _plant(growth)
    else:
        _record_batch(growth)
    while growth.n_pairs == 0:
        leaf = _take_trials(growth)
        if leaf < 0:
            _finish(growth)
            return
        n_left, work = growth.max_leaves - 1 - growth.tree.n_splits, 0
        for n_tried in range(1, growth.max_batch + 1):
            work += _try_split(growth, leaf, n_left > 1, worker) + growth.slot_rows
            is_full = n_tried == growth.max_batch or work >= growth.batch_rows
            leaf = -1 if is_full else _likely_leaf(growth, n_left)
            if leaf < 0:
                break
    n_searched = 0
    for k in range(growth.n_pairs):
        pair = growth.pairs[k]
        pair.place = growth.leaves[pair.small].histogram = _take_histogram(growth)
        for side in range(1 + (pair.large >= 0)):
            searched = growth.leaves[pair.large if side else pair.small]
            searched.planes = n_searched if growth.is_narrow else searched.histogram
            n_searched += 1


@helper
def _plant(growth: Growth) -> None:
    root = growth.leaves[0]
    root.depth, root.parent, root.histogram, root.is_open, root.urgency = 0, -1, -1, 1, 0
    root.path, root.lower, root.upper = 1, -np.inf, np.inf
    growth.n_leaves, growth.tree.n_splits, growth.partition.tree.n_splits = 1, 0, 0
    growth.node_of_leaf[0] = growth.is_finished = growth.n_pairs = 0
    fits = has_one_digit(growth) and growth.totals[0, COUNT] < NARROW_ROWS
    growth.is_narrow, growth.n_free = fits and len(growth.narrow) > 0, growth.pool_size
    for place in range(growth.pool_size):
        growth.free[place] = place
    _add_node(growth, 0, 0)
    _add_pair(growth, 0, -1)


@helper
def _add_node(growth: Growth, number: int, leaf: int) -> None:
    node, growth.leaves[leaf].node = growth.nodes[number], number
    node.leaf, node.n_rows = leaf, int(growth.totals[leaf, COUNT])
    node.urgency, node.trial = 0, -1


@helper
def _add_pair(growth: Growth, small: int, large: int) -> None:
    pair = growth.pairs[growth.n_pairs]
    pair.small, pair.large, pair.n_rows = small, large, int(growth.totals[small, COUNT])
    pair.first_part = pair.last_part = 0
    growth.n_pairs += 1


@helper
def _record_batch(growth: Growth) -> None:
    for k in range(growth.n_pairs):
        pair = growth.pairs[k]
        for side in range(1 + (pair.large >= 0)):
            index = pair.large if side else pair.small
            leaf = growth.leaves[index]
            growth.nodes[leaf.node].urgency = leaf.urgency
            if leaf.urgency == 0:
                _free_histogram(growth, index)
    growth.n_pairs = 0


@helper
def _take_trials(growth: Growth) -> int:
    """Extend the tree in leaf-wise order, as far as trials reach. Return the leaf of the trials
    that it wants split next, or -1 if it is finished."""
    tree, trials, nodes = growth.tree, growth.partition.tree, growth.nodes
    while tree.n_splits < growth.max_leaves - 1:
        wanted, urgency = 0, 0
        for leaf in range(tree.n_splits + 1):
            if nodes[growth.node_of_leaf[leaf]].urgency > urgency:
                wanted, urgency = leaf, nodes[growth.node_of_leaf[leaf]].urgency
        node = nodes[growth.node_of_leaf[wanted]]
        if urgency == 0 or node.trial < 0:
            return node.leaf if urgency else -1
        index = growth.split_of_trial[node.trial] = tree.n_splits
        tree.splits[index] = trials.splits[node.trial]
        split = tree.splits[index]
        for i in range(split.n_levels):
            tree.levels[index, i] = trials.levels[node.trial, i]
        split.leaf, tree.n_splits = wanted, index + 1
        split.parent = growth.split_of_trial[split.parent] if index else -1
        growth.node_of_leaf[wanted] = 2 * node.trial + 1
        growth.node_of_leaf[tree.n_splits] = 2 * node.trial + 2
    return -1


@helper
def _likely_leaf(growth: Growth, n_left: int) -> int:
    """The most urgent leaf of the trials, if the tree's ``n_left`` last splits will probably
    include its own. Otherwise -1."""
    leaves, trials, wanted = growth.leaves, growth.partition.tree, 0
    for leaf in range(growth.n_leaves):
        if leaves[leaf].urgency > leaves[wanted].urgency:
            wanted = leaf
    urgency, n_ahead = leaves[wanted].urgency, 0
    for number in range(2 * trials.n_splits + 1):
        node = growth.nodes[number]
        if node.urgency >= urgency and node.trial >= 0:
            n_ahead += growth.split_of_trial[node.trial] < 0
    # There must still be room for each split that becomes certain.
    has_room = trials.n_splits + n_left < len(trials.splits)
    return wanted if urgency and has_room and n_ahead < _REACH * n_left else -1


@helper
def _try_split(growth: Growth, near: int, may_go_on: bool, worker: Worker) -> int:
    """Split a leaf of the trials, and list its children's pairs. Return the smaller one's rows."""
    trials, leaves, totals = growth.partition.tree, growth.leaves, growth.totals
    trial, far = trials.n_splits, growth.n_leaves
    trials.splits[trial] = growth.candidates[near]
    for i in range(growth.candidates[near].n_levels):
        trials.levels[trial, i] = growth.candidate_levels[near, i]
    trials.n_splits, growth.n_leaves = far, far + 1
    growth.nodes[leaves[near].node].trial, growth.split_of_trial[trial] = trial, -1
    for plane in range(totals.shape[1]):
        totals[far, plane] = growth.far_totals[near, plane]
        totals[near, plane] -= totals[far, plane]
    leaves[near].depth += 1
    leaves[near].parent, leaves[near].urgency = trial, 0
    leaves[near].path = 2 * leaves[near].path % _PATHS
    leaves[far] = leaves[near]
    leaves[far].path += 1
    if growth.constrain_step:
        ops.call(growth.constrain_step, growth, worker)

    small, large = (far, near) if totals[far, COUNT] <= totals[near, COUNT] else (near, far)
    leaves[small].histogram = -1
    is_derived = leaves[large].histogram >= 0
    for side in range(2):
        child = far if side else near
        _add_node(growth, 2 * trial + 1 + side, child)
        has_room = may_go_on and leaves[child].depth < growth.max_depth
        has_rows = totals[child, COUNT] >= 2 * growth.limits.min_rows
        has_weight = totals[child, HESSIAN] >= 2 * growth.limits.min_hessian
        leaves[child].is_open = has_room and has_rows and has_weight
        if leaves[child].is_open and not is_derived:
            _add_pair(growth, child, -1)
    if is_derived and (leaves[small].is_open or leaves[large].is_open):
        _add_pair(growth, small, large)
    elif is_derived:
        _free_histogram(growth, large)
    return int(totals[small, COUNT])


@helper
def _finish(growth: Growth) -> None:
    """Name the tree's leaf for each leaf of the trials. A trial that the tree did not take leaves
    its rows in the leaf that it split."""
    trials, numbers = growth.partition.tree, growth.partition.leaf_numbers
    for trial in range(trials.n_splits):
        split = growth.split_of_trial[trial]
        numbers[trial + 1] = split + 1 if split >= 0 else numbers[trials.splits[trial].leaf]
    for leaf in range(growth.tree.n_splits + 1):
        growth.counts[leaf] = growth.nodes[growth.node_of_leaf[leaf]].n_rows
    growth.is_finished = 1


@helper
def _take_histogram(growth: Growth) -> int:
    if growth.n_free:  # The one freed last is the likeliest to be in cache.
        growth.n_free -= 1
        return growth.free[growth.n_free]
    leaves, victim = growth.leaves, -1
    for leaf in range(growth.n_leaves):
        is_idle = leaves[leaf].histogram >= 0 and leaves[leaf].urgency > 0  # So not in the batch.
        if is_idle and (victim < 0 or leaves[leaf].urgency < leaves[victim].urgency):
            victim = leaf
    place, leaves[victim].histogram = leaves[victim].histogram, -1
    return place


@helper
def _free_histogram(growth: Growth, leaf: int) -> None:
    growth.free[growth.n_free] = growth.leaves[leaf].histogram
    growth.leaves[leaf].histogram = -1
    growth.n_free += 1
