"""A sum of trees, as flat arrays."""

from dataclasses import dataclass

import numpy as np


@dataclass(frozen=True, eq=False)
class Forest:
    """Trees over ``n_features`` encoded columns, whose sum is a raw score for each output.

    Tree ``t`` owns the splits ``tree_start[t]:tree_start[t + 1]``, the first being its root, and
    one leaf more than that, from ``tree_start[t] + t`` on. A tree without splits is one leaf.
    Children are numbered within their tree: ``c >= 0`` is a later split, and ``c < 0`` is leaf
    ``~c``.

    A split on a number sends ``value <= threshold`` left, compared as float64. A split with
    levels is categorical: those codes go left, and all others right, unseen levels included. A
    missing value (NaN, or the code -1) goes left if ``missing_left``. A categorical split may have
    no levels, when it asks only whether the value is missing; its threshold, like that of every
    categorical split, is NaN.

    A leaf holds ``leaf_value.shape[1]`` numbers, which are added to the outputs from
    ``tree_output[t]`` on. That width is 1, or the number of outputs when one tree serves them all.
    Scores are summed in float64, from ``base_score``, in tree order.
    """

    n_features: int
    trees_per_round: int
    base_score: np.ndarray  # float64 (outputs,)

    tree_start: np.ndarray  # int64 (trees + 1,)
    tree_output: np.ndarray  # int32 (trees,)

    feature: np.ndarray  # int32 (splits,)
    threshold: np.ndarray  # float64 (splits,); may be infinite
    missing_left: np.ndarray  # bool (splits,)
    children: np.ndarray  # int32 (splits, 2): left, right
    gain: np.ndarray  # float64 (splits,)
    level_start: np.ndarray  # int64 (splits + 1,): split s has levels[level_start[s]:...[s + 1]]
    levels: np.ndarray  # int32, ascending within a split

    leaf_value: np.ndarray  # float64 (leaves, width)
    leaf_count: np.ndarray  # int64 (leaves,): the training rows that the tree was grown on

    @property
    def n_trees(self) -> int:
        return len(self.tree_output)

    @property
    def n_outputs(self) -> int:
        return len(self.base_score)

    @property
    def n_rounds(self) -> int:
        return self.n_trees // self.trees_per_round
