"""Random forests and tables that hold every awkward case, and the plainest way to predict."""

import numpy as np

from tabwise.forest.forest import Forest

GRID = np.array([-np.inf, -2.0, -0.5, -0.0, 0.1, 1.0, 1.5, 3.0, np.inf])


def random_forest(
    seed, n_levels=(0, 0, 5, 0, 70), n_trees=12, max_leaves=9, outputs=1, width=1, grid=GRID
):
    """Trees of 1 to ``max_leaves`` leaves. A column with levels is categorical."""
    rng = np.random.default_rng(seed)
    sizes = rng.integers(0, max_leaves, n_trees)
    sizes[-1:] = max_leaves - 1
    feature = rng.integers(0, len(n_levels), sizes.sum()).astype(np.int32)
    counts = np.asarray(n_levels)[feature]
    levels = [np.flatnonzero(rng.random(count) < rng.random()) for count in counts]
    per_round = outputs // width
    forest = Forest(
        n_features=len(n_levels),
        trees_per_round=per_round,
        base_score=rng.normal(size=outputs),
        tree_start=np.concatenate([[0], np.cumsum(sizes)]).astype(np.int64),
        tree_output=(np.arange(n_trees) % per_round).astype(np.int32),
        feature=feature,
        threshold=np.where(counts > 0, np.nan, rng.choice(grid, len(feature))),
        missing_left=rng.random(len(feature)) < 0.5,
        children=np.concatenate([np.zeros((0, 2), np.int32), *(_grow(rng, n) for n in sizes)]),
        gain=rng.random(len(feature)),
        level_start=np.cumsum([0, *map(len, levels)]).astype(np.int64),
        levels=np.concatenate([[], *levels]).astype(np.int32),
        leaf_value=rng.normal(size=(len(feature) + n_trees, width)),
        leaf_count=rng.integers(1, 50, len(feature) + n_trees),
    )
    return Forest.from_arrays(*forest.to_arrays())


def _grow(rng, n_splits):
    children = np.zeros((n_splits, 2), np.int32)
    for split in range(n_splits):
        leaf = rng.integers(split + 1)
        children[children == ~leaf] = split
        children[split] = ~leaf, ~(split + 1)
    return children


def random_columns(seed, n_rows, n_levels=(0, 0, 5, 0, 70), grid=GRID):
    """Values on and beside the thresholds, gaps, and missing and unseen codes."""
    rng = np.random.default_rng(seed)
    values = np.concatenate([grid, np.nextafter(grid, np.inf), [np.nan, np.nan, 0.0]])
    return [
        rng.integers(-2, count, n_rows).astype(np.int32) if count else rng.choice(values, n_rows)
        for count in n_levels
    ]


def is_left(forest, split, value):
    if not np.isnan(forest.threshold[split]):
        return forest.missing_left[split] if np.isnan(value) else value <= forest.threshold[split]
    levels = forest.levels[forest.level_start[split] : forest.level_start[split + 1]]
    return forest.missing_left[split] if value == -1 else value in levels


def naive_leaves(forest, columns):
    leaves = np.zeros((len(columns[0]), forest.n_trees), int)
    for row, tree in np.ndindex(leaves.shape):
        first = forest.tree_start[tree]
        node = 0 if forest.tree_start[tree + 1] > first else -1
        while node >= 0:
            left = is_left(forest, first + node, columns[forest.feature[first + node]][row])
            node = forest.children[first + node, 0 if left else 1]
        leaves[row, tree] = ~node
    return leaves


def naive_scores(forest, columns):
    scores = np.tile(forest.base_score, (len(columns[0]), 1))
    width = forest.leaf_value.shape[1]
    for tree, leaves in enumerate(naive_leaves(forest, columns).T):
        output = forest.tree_output[tree]
        scores[:, output : output + width] += forest.leaf_value[forest.leaf_start[tree] + leaves]
    return scores
