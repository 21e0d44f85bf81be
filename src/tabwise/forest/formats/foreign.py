"""What the readers share: a model as they hand it over, and building its forest tree by tree."""

import warnings
from collections.abc import Sequence
from dataclasses import dataclass
from typing import Any, NamedTuple

import numpy as np

from tabwise.forest.forest import Forest
from tabwise.table import UNSEEN, Schema
from tabwise.table.frames import is_instance
from tabwise.table.levels import number_levels
from tabwise.table.limits import MAX_LEVELS

# So many rows with none but unknown categories are no accident.
_SUSPICIOUS_ROWS = 20


class Unsupported(ValueError):
    """A sound model that tabwise cannot represent. The message names what it has."""


class ForeignModel(NamedTuple):
    """A model of another library. ``task`` is "classes", "labels", "regression" or "ranking"."""

    library: str
    objective: str
    task: str
    link: str
    forest: Forest
    schema: Schema


@dataclass
class Tree:
    """One tree in `Forest`'s terms. ``levels`` has an entry for each categorical split."""

    output: int
    feature: np.ndarray
    threshold: np.ndarray
    missing_left: np.ndarray
    children: np.ndarray
    gain: np.ndarray
    levels: dict[int, np.ndarray]
    leaf_value: np.ndarray
    leaf_count: np.ndarray

    def __post_init__(self) -> None:
        by_split = (self.feature, self.threshold, self.missing_left, self.children, self.gain)
        sizes = {*map(len, by_split), len(self.leaf_value) - 1, len(self.leaf_count) - 1}
        if len(sizes) > 1:
            raise ValueError("the lists of a tree differ in length")

    def mirror(self, split: int) -> None:
        """Swap a split's children, so that missing values still reach the same one."""
        self.children[split] = self.children[split, ::-1]
        self.missing_left[split] ^= True


def levels_in_splits(trees: Sequence[Tree]) -> dict[int, set[int]]:
    """For each column that is split as a category, the codes that its splits mention."""
    mentioned: dict[int, set[int]] = {}
    for tree in trees:
        for split, levels in tree.levels.items():
            mentioned.setdefault(int(tree.feature[split]), set()).update(levels.tolist())
    return mentioned


def adopt_categories(
    trees: Sequence[Tree],
    n_columns: int,
    names: list[str] | None,
    values: dict[int, dict[int, Any]],
) -> Schema:
    """Make the schema, and renumber the trees' levels by it.

    ``values[column][code]`` is the value for which the other library uses that code.
    """
    columns, renumbered = [], {}
    for column, by_code in values.items():
        levels, _ = number_levels(list(by_code.values()))
        if len(levels) != len(by_code) or set(levels) != set(by_code.values()):
            raise Unsupported(f"categories of mixed types, in column {column}")
        if len(levels) > MAX_LEVELS:
            raise Unsupported(f"more than {MAX_LEVELS:,} categories, in column {column}")
        position = {level: code for code, level in enumerate(levels)}
        renumbered[column] = {code: position[value] for code, value in by_code.items()}
        # A category needs a level, even if no split asks for one.
        entry = {"kind": "category", "levels": list(levels) or [0], "origin": 0, "empty": False}
        columns.append({"position": column, **entry})
    for tree in trees:
        for split, codes in tree.levels.items():
            new = renumbered[int(tree.feature[split])]
            tree.levels[split] = np.sort([new[code] for code in codes.tolist() if code in new])
    return Schema.from_json({"n_columns": n_columns, "names": names, "columns": columns})


def build_forest(
    trees: Sequence[Tree],
    n_features: int,
    trees_per_round: int,
    base_score: np.ndarray,
    zero_is_missing: Sequence[int] = (),
    absent_is_missing: bool = False,
) -> Forest:
    """Join the trees, and check the result in full."""

    def joined(parts: list[Any], dtype: type, *shape: int) -> np.ndarray:
        return np.concatenate([np.zeros((0, *shape), dtype), *parts]).astype(dtype)

    tree_start = np.cumsum([0, *(len(tree.feature) for tree in trees)], dtype=np.int64)
    n_levels = np.zeros(tree_start[-1] + 1, np.int64)
    for first, tree in zip(tree_start[:-1], trees, strict=True):
        for split, levels in tree.levels.items():
            n_levels[first + split + 1] = len(levels)
    widths = {tree.leaf_value.shape[1] for tree in trees} or {1}
    if len(widths) > 1:
        raise Unsupported("both single and vector leaves")
    arrays: dict[str, Any] = {
        "base_score": np.asarray(base_score, np.float64),
        "tree_start": tree_start,
        "tree_output": np.array([tree.output for tree in trees], np.int32),
        "feature": joined([tree.feature for tree in trees], np.int32),
        "threshold": joined([tree.threshold for tree in trees], np.float64),
        "missing_left": joined([tree.missing_left for tree in trees], np.bool_),
        "children": joined([tree.children for tree in trees], np.int32, 2),
        "gain": joined([tree.gain for tree in trees], np.float64),
        "level_start": np.cumsum(n_levels),
        "levels": joined([t.levels[s] for t in trees for s in sorted(t.levels)], np.int32),
        "leaf_value": joined([tree.leaf_value for tree in trees], np.float64, *widths),
        "leaf_count": joined([tree.leaf_count for tree in trees], np.int64),
        "zero_is_missing": np.array(sorted(zero_is_missing), np.int32),
    }
    settings = {
        "n_features": n_features,
        "trees_per_round": trees_per_round,
        "absent_is_missing": absent_is_missing,
    }
    return Forest.from_arrays(settings, arrays)


def check_input(forest: Forest, schema: Schema, X: Any, table: Any) -> None:
    """Catch columns that the model's own library would have read in another way."""
    if forest.absent_is_missing and is_instance(X, "scipy.sparse", "sparray", "spmatrix"):
        raise ValueError(
            "This XGBoost model has categories, so it needs dense rows, with NaN where it is to "
            "see an absent entry."
        )
    if table.n_rows < _SUSPICIOUS_ROWS:
        return
    for column in np.flatnonzero(schema.is_categorical).tolist():
        codes, spec = table.columns[column], schema.column(column)
        has_codes = len(spec.levels) > 1 and not isinstance(spec.levels[0], str)
        if has_codes and codes.max() < 0 and (codes == UNSEEN).sum() >= _SUSPICIOUS_ROWS:
            warnings.warn(
                f"No value of column {spec.name!r} is one of the imported model's categories, "
                f"which are numbers such as {spec.levels[0]}. Pass the codes it was trained with.",
                UserWarning,
                stacklevel=2,
            )
