"""Check trees that come from a file. Kernels test no bounds, so nothing else protects them."""

from typing import TYPE_CHECKING

import numpy as np

if TYPE_CHECKING:
    from tabwise.forest.forest import Forest

SETTINGS = {"n_features": int, "trees_per_round": int, "absent_is_missing": bool}

# Each array's type and rank.
ARRAYS = {
    "base_score": (np.float64, 1),
    "tree_start": (np.int64, 1),
    "tree_output": (np.int32, 1),
    "feature": (np.int32, 1),
    "threshold": (np.float64, 1),
    "missing_left": (np.bool_, 1),
    "children": (np.int32, 2),
    "gain": (np.float64, 1),
    "level_start": (np.int64, 1),
    "levels": (np.int32, 1),
    "leaf_value": (np.float64, 2),
    "leaf_count": (np.int64, 1),
    "zero_is_missing": (np.int32, 1),
}

_INT32_LIMIT = 2**31


def check_forest(forest: "Forest") -> None:
    """Raise ValueError unless ``forest`` keeps every promise in `Forest`'s description."""
    _check_types(forest)
    _check_shapes(forest)
    _check_outputs(forest)
    _check_splits(forest)
    _check_children(forest)


def _require(holds: object, fault: str) -> None:
    if not holds:
        raise ValueError(f"the trees are damaged: {fault}")


def _within(values: np.ndarray, limit: int) -> bool:
    return bool(((values >= 0) & (values < limit)).all())


def _are_offsets(starts: np.ndarray, n_ranges: int, total: int) -> bool:
    if len(starts) != n_ranges + 1:
        return False
    return bool(starts[0] == 0 and starts[-1] == total and (starts[:-1] <= starts[1:]).all())


def _check_types(forest: "Forest") -> None:
    for name, kind in SETTINGS.items():
        _require(type(getattr(forest, name)) is kind, f"{name} is no {kind.__name__}")
    for name, (dtype, ndim) in ARRAYS.items():
        array = getattr(forest, name)
        _require(array.dtype == dtype and array.ndim == ndim, f"{name} has the wrong type or rank")


def _check_shapes(forest: "Forest") -> None:
    n_splits = len(forest.feature)
    n_leaves = n_splits + forest.n_trees
    _require(0 < forest.n_features < _INT32_LIMIT, "n_features is out of range")
    _require(n_leaves < _INT32_LIMIT, "there are too many leaves")
    _require(
        0 < forest.trees_per_round < _INT32_LIMIT and forest.n_trees % forest.trees_per_round == 0,
        "trees_per_round does not divide the trees",
    )
    for name in ("threshold", "missing_left", "gain"):
        _require(len(getattr(forest, name)) == n_splits, f"{name} has the wrong length")
    _require(forest.children.shape == (n_splits, 2), "children has the wrong shape")
    for name in ("leaf_value", "leaf_count"):
        _require(len(getattr(forest, name)) == n_leaves, f"{name} has the wrong length")
    _require(_are_offsets(forest.tree_start, forest.n_trees, n_splits), "tree_start is disordered")
    _require(
        _are_offsets(forest.level_start, n_splits, len(forest.levels)), "level_start is disordered"
    )


def _check_outputs(forest: "Forest") -> None:
    width = forest.leaf_value.shape[1]
    _require(forest.n_outputs > 0, "base_score is empty")
    _require(width in (1, forest.n_outputs), "leaf_value has the wrong width")
    _require(
        _within(forest.tree_output, forest.n_outputs - width + 1), "tree_output is out of range"
    )
    for name in ("base_score", "leaf_value", "gain"):
        _require(not np.isnan(getattr(forest, name)).any(), f"{name} holds NaN")
    for name in ("base_score", "leaf_value"):
        _require(np.isfinite(getattr(forest, name)).all(), f"{name} is infinite")
    _require((forest.leaf_count >= 0).all(), "leaf_count is negative")


def _check_splits(forest: "Forest") -> None:
    for name in ("feature", "zero_is_missing"):
        _require(_within(getattr(forest, name), forest.n_features), f"{name} is out of range")
    _require((forest.missing_left.view(np.uint8) <= 1).all(), "missing_left is not true or false")
    n_levels, is_categorical = np.diff(forest.level_start), np.isnan(forest.threshold)
    _require(not n_levels[~is_categorical].any(), "a split has both a threshold and levels")
    _require(
        not np.isin(forest.feature[is_categorical], forest.feature[~is_categorical]).any(),
        "a column is split both as a number and as a category",
    )
    _require((forest.levels >= 0).all(), "a level is negative")
    split = np.repeat(np.arange(len(n_levels)), n_levels)
    _require(((np.diff(forest.levels) > 0) | (np.diff(split) > 0)).all(), "levels do not ascend")


def _check_children(forest: "Forest") -> None:
    """A tree's splits have as many children as it has nodes below the root.

    So if no child repeats, every node has one parent; and if each parent comes before its
    children, there is no cycle.
    """
    sizes = np.diff(forest.tree_start)
    tree = np.repeat(np.arange(forest.n_trees), sizes)[:, None]
    first, size, children = forest.tree_start[tree], sizes[tree], forest.children
    own = np.arange(len(children))[:, None] - first
    is_leaf = children < 0
    in_range = np.where(is_leaf, ~children <= size, (children > own) & (children < size))
    _require(in_range.all(), "a child is out of range, or comes before its parent")
    node = np.where(is_leaf, len(children) + first + tree + ~children, first + children)
    _require((np.bincount(node.ravel()) <= 1).all(), "two splits share a child")
