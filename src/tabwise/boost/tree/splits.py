"""A tree while it is trained: a list of splits over codes.

Split ``s`` divides one leaf. The near side keeps that leaf's number and the far side becomes
leaf ``s + 1``, so replaying the list in order routes any rows.
"""

from typing import Annotated

import numpy as np

from tabwise.boost.binning.bins import Bins
from tabwise.jit import Struct
from tabwise.jit.struct import Ints2, Layout

MAX_LEAVES = 2**16  # A row's leaf is kept in 16 bits.
MAX_FAR_LEVELS = 32  # A split that names more levels than this mostly fits noise.


class Split(Struct):
    """The far side is a range of codes or a list of them, and perhaps the missing rows."""

    leaf: int
    feature: int
    first_code: int
    last_code: int  # Inclusive.
    n_levels: int
    missing_far: int
    gain: float
    parent: int  # The split above, or -1.


Splits = Annotated[np.ndarray, Layout(Split)]


class Tree(Struct):
    n_splits: int
    splits: Splits
    levels: Ints2  # The codes that each categorical split lists.


def empty_tree(max_leaves: int) -> Tree:
    return Tree(
        splits=Split.array(max_leaves), levels=np.zeros((max_leaves, MAX_FAR_LEVELS), np.int32)
    )


def listed_levels(
    splits: np.ndarray, levels: np.ndarray, where: tuple[np.ndarray, ...] | slice
) -> np.ndarray:
    """The codes that the splits list, end to end. Theirs are the rows ``levels[where]``."""
    n_levels = splits["n_levels"]
    if not n_levels.any():
        return np.zeros(0, np.int32)
    return levels[where][np.arange(MAX_FAR_LEVELS) < n_levels[:, None]]


def far_side_is_left(splits: np.ndarray, bins: Bins) -> np.ndarray:
    """Whether it holds the lower values, or the named levels."""
    code, feature = splits["last_code"], splits["feature"]
    return (code > 0) & (code <= bins.n_low[feature]) | (bins.is_categorical[feature] > 0)
