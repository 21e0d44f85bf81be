"""The columns that a forest reads. A position among them is a *slot*.

Kernels work by slot, so a model that reads a hundred of a million columns pays for a hundred.
"""

import numpy as np

from tabwise.forest.forest import Forest


def used_features(forest: Forest) -> np.ndarray:
    """The columns that some split reads, ascending."""
    is_used = np.zeros(forest.n_features, bool)
    is_used[forest.feature] = True
    return np.flatnonzero(is_used)


def feature_slots(forest: Forest) -> np.ndarray:
    """Each column's slot, or -1."""
    used = forest.prepared(used_features)
    slots = np.full(forest.n_features, -1, np.int32)
    slots[used] = np.arange(len(used))
    return slots


def split_slots(forest: Forest) -> np.ndarray:
    """The slot that each split reads."""
    return forest.prepared(feature_slots)[forest.feature].astype(np.int64)


def starts(sizes: np.ndarray) -> np.ndarray:
    """Where consecutive runs of these sizes start, and then where the last ends."""
    return np.concatenate(([0], np.cumsum(sizes, dtype=np.int64)))
