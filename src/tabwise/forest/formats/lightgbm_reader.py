"""Read LightGBM's text format: a header, then a block of ``key=value`` lines for each tree."""

import json
import re
from typing import Any

import numpy as np

from tabwise.forest.formats.foreign import (
    ForeignModel,
    Tree,
    Unsupported,
    adopt_categories,
    build_forest,
    levels_in_splits,
)
from tabwise.forest.rows import ZERO_BAND
from tabwise.table import Schema

# The bits of a split's `decision_type`. With neither of the last two, NaN is read as zero.
CATEGORICAL, DEFAULT_LEFT, ZERO_IS_MISSING, NAN_IS_MISSING = 1, 2, 4, 8

_OBJECTIVES = {
    "binary": ("classes", "logistic"),
    "cross_entropy": ("classes", "logistic"),
    "multiclass": ("classes", "softmax"),
    "multiclassova": ("classes", "logistic"),
    **dict.fromkeys(("lambdarank", "rank_xendcg"), ("ranking", "identity")),
    **dict.fromkeys(("poisson", "gamma", "tweedie"), ("regression", "exp")),
    **dict.fromkeys(
        ("regression", "regression_l1", "huber", "fair", "quantile", "mape", "custom"),
        ("regression", "identity"),
    ),
}


def read_lightgbm(text: str) -> ForeignModel:
    """Raise `Unsupported` for a model that cannot be represented."""
    body, found, tail = text.replace("\r\n", "\n").partition("\nend of trees")
    if not found:
        raise ValueError("it is cut short")
    header, *blocks = map(_read_block, re.split(r"\nTree=\d+\n", body))
    if "tree_sizes" in header and len(header["tree_sizes"].split()) != len(blocks):
        raise ValueError("some of its trees are absent")
    objective, *options = header.get("objective", "").split() or ["custom"]
    if objective not in _OBJECTIVES:
        raise Unsupported(f"the objective {objective!r}")
    if "sqrt" in options:
        raise Unsupported("reg_sqrt")
    n_outputs = int(header["num_tree_per_iteration"])
    if not 0 < n_outputs <= len(text):
        raise ValueError("num_tree_per_iteration is out of range")
    # Both a steeper sigmoid and a random forest's average amount to scaling the leaves.
    scale = next((float(o.partition(":")[2]) for o in options if o.startswith("sigmoid:")), 1.0)
    if "average_output" in header and blocks:
        scale /= len(blocks) / n_outputs
    trees = [_read_tree(block, k % n_outputs, scale) for k, block in enumerate(blocks)]
    zero_is_missing = _columns_with_missing_zeros(blocks)
    schema = _read_schema(header, tail, trees)
    forest = build_forest(trees, schema.n_columns, n_outputs, np.zeros(n_outputs), zero_is_missing)
    return ForeignModel("LightGBM", objective, *_OBJECTIVES[objective], forest, schema)


def _read_block(text: str) -> dict[str, str]:
    return dict(line.partition("=")[::2] for line in text.split("\n"))


def _numbers(block: dict[str, str], key: str, dtype: type = np.int32) -> np.ndarray:
    return np.array(block.get(key, "").split(), dtype)


def _read_tree(block: dict[str, str], output: int, scale: float) -> Tree:
    if block.get("is_linear", "0") != "0":
        raise Unsupported("linear trees (linear_tree)")
    decision, threshold = _numbers(block, "decision_type"), _numbers(block, "threshold", float)
    is_category = decision & CATEGORICAL != 0
    boundaries, words = _numbers(block, "cat_boundaries"), _numbers(block, "cat_threshold", int)
    levels = {}
    for split in np.flatnonzero(is_category).tolist():
        # The "threshold" is the position of a bit set, in words of 32 bits.
        start, stop = boundaries[int(threshold[split]) :][:2]
        bits = np.unpackbits(words[start:stop].astype("<u4").view(np.uint8), bitorder="little")
        levels[split] = np.flatnonzero(bits)
    has_default = decision & (ZERO_IS_MISSING | NAN_IS_MISSING) != 0
    missing_left = np.where(has_default, decision & DEFAULT_LEFT != 0, threshold >= 0)
    # LightGBM reads a value within the band as zero, so no threshold can cut the band in two.
    edge = np.where(threshold < 0, np.nextafter(-ZERO_BAND, -1), ZERO_BAND)
    threshold = np.where(np.abs(threshold) <= ZERO_BAND, edge, threshold)
    leaf_count = _numbers(block, "leaf_count", np.int64)
    return Tree(
        output=output,
        feature=_numbers(block, "split_feature"),
        threshold=np.where(is_category, np.nan, threshold),
        missing_left=missing_left & ~is_category,
        children=np.column_stack((_numbers(block, "left_child"), _numbers(block, "right_child"))),
        gain=_numbers(block, "split_gain", float),
        levels=levels,
        leaf_value=_numbers(block, "leaf_value", float)[:, None] * scale,
        leaf_count=leaf_count if len(decision) else np.ones(1, np.int64),
    )


def _columns_with_missing_zeros(blocks: list[dict[str, str]]) -> list[int]:
    with_zero, without = set[int](), set[int]()
    for block in blocks:
        feature, decision = _numbers(block, "split_feature"), _numbers(block, "decision_type")
        is_zero = decision & (ZERO_IS_MISSING | CATEGORICAL) == ZERO_IS_MISSING
        with_zero.update(feature[is_zero].tolist())
        without.update(feature[~is_zero].tolist())
    if both := with_zero & without:
        raise Unsupported(f"zero_as_missing in only some splits of column {min(both)}")
    return sorted(with_zero)


def _read_schema(header: dict[str, str], tail: str, trees: list[Tree]) -> Schema:
    names, infos = header["feature_names"].split(" "), header["feature_infos"].split(" ")
    if not len(names) == len(infos) == int(header["max_feature_idx"]) + 1:
        raise ValueError("its lists of features differ in length")
    # An info is "none" for a constant column, "[min:max]" for a number, or a category's codes.
    codes = levels_in_splits(trees)
    for column, info in enumerate(infos):
        if info != "none" and not info.startswith("["):
            codes.setdefault(column, set()).update(set(map(int, info.split(":"))) - {-1})
    values: dict[int, dict[int, Any]] = {j: {code: code for code in codes[j]} for j in codes}
    line = re.search(r"^pandas_categorical:(.*)$", tail, re.M)
    lists = (json.loads(line[1]) if line else None) or []
    for column, categories in zip(_place_lists(lists, infos, codes), lists, strict=True):
        values[column] = dict(enumerate(categories))
        if column not in codes:
            _split_ordered_by_level(trees, column, len(categories))
    is_named = len(set(names)) == len(names) and any(
        name != f"Column_{j}" for j, name in enumerate(names)
    )
    return adopt_categories(trees, len(names), names if is_named else None, values)


def _place_lists(lists: list[list[Any]], infos: list[str], codes: dict[int, set[int]]) -> list[int]:
    """The columns that pandas' lists of categories belong to: the file gives only their order.

    They are the categorical columns, unless some of those were plain integers, or some lists are of
    ordered categories, which LightGBM splits as numbers. Then just one placing may fit the codes.
    """
    if not lists:
        return []
    categorical = {column: max(codes[column], default=0) for column in sorted(codes)}
    anything = {j: categorical.get(j, _largest_code(info)) for j, info in enumerate(infos)}
    for largest in (categorical, anything):
        placings = _placings([len(categories) for categories in lists], largest)
        if len(placings) == 1:
            return placings[0]
        if placings and len(lists) > len(categorical):
            placings = _placings([len(categories) for categories in lists], largest, set(codes))
            if len(placings) == 1:
                return placings[0]
        if placings:
            break
    raise Unsupported(
        "pandas categories that the file does not tie to columns (train with every categorical "
        "column, and no other, as an unordered pandas category)"
    )


def _largest_code(info: str) -> float:
    """The largest value of a numeric column, or infinity if it cannot hold codes."""
    if info == "none":
        return -1
    ends = [float(end) for end in info.strip("[]").split(":")]
    return ends[-1] if all(end >= 0 and end.is_integer() for end in ends) else np.inf


def _placings(
    sizes: list[int], largest: dict[int, Any], required: set[int] | None = None
) -> list[list[int]]:
    """Up to two ways to give each list, in order, a column whose codes it covers."""
    ways: list[list[list[int]]] = [[[]], *([] for _ in sizes)]  # By the number of lists placed.
    for column, code in largest.items():
        longer = [
            [[*way, column] for way in ways[k]] if code < size else []
            for k, size in enumerate(sizes)
        ]
        skipping = [[] for _ in ways] if required and column in required else ways
        ways = [(a + b)[:2] for a, b in zip(skipping, [[], *longer], strict=True)]
    return ways[-1]


def _split_ordered_by_level(trees: list[Tree], column: int, n_levels: int) -> None:
    """Restate ``code <= threshold`` by levels. Unseen ones go right, so missing ones must too."""
    for tree in trees:
        for split in np.flatnonzero(tree.feature == column).tolist():
            is_left = np.arange(n_levels) <= tree.threshold[split]
            if tree.missing_left[split]:
                tree.mirror(split)
                is_left = ~is_left
            tree.threshold[split], tree.levels[split] = np.nan, np.flatnonzero(is_left)
