"""The interface between the boosting loop and whatever grows its trees.

The loop asks for one step of trees after another, and reads scores. A `TreeBuilder` owns all that
touches single rows: their gradients, their samples, their leaves and their scores. So the rows may
lie in this process (`tabwise.boost.tree.local_builder` and `compiled_builder`), on many workers
(`tabwise.boost.distributed.builder`) or on a GPU (`tabwise.boost.cuda.builder`), and the loop is
the same.
"""

from collections.abc import Callable, Sequence
from dataclasses import dataclass
from typing import Protocol

import numpy as np

from tabwise.boost.data.dataset import Dataset
from tabwise.boost.objectives.losses import Loss
from tabwise.boost.tree.binned import BinnedRows
from tabwise.boost.tree.settings import TreeSettings
from tabwise.jit import Program, Team
from tabwise.support.clock import Stopwatch


@dataclass(frozen=True)
class GrownTrees:
    """One tree or several. Each array holds one tree's entries after another's."""

    splits: np.ndarray  # Of `tabwise.boost.tree.splits.Split`, with gains in the user's units.
    levels: np.ndarray  # The codes that the splits list.
    values: np.ndarray  # By (leaf, width).
    counts: np.ndarray  # By leaf.
    n_splits: Sequence[int]  # By tree.


@dataclass(frozen=True)
class BuilderInputs:
    """Scores are by (output, row), from before the first new tree. The builder may change them."""

    data: Dataset
    binned: BinnedRows
    loss: Loss
    settings: TreeSettings
    training_scores: np.ndarray  # With the rows' offset.
    watched_scores: Sequence[np.ndarray]  # For each table that is scored and not trained on.
    n_abreast: int = 1  # How many builders' programs the caller can replay at once.


class TreeBuilder(Protocol):
    """Every builder must grow the same trees, bit for bit, from the same inputs."""

    def begin_step(self, number: int) -> Program | None:
        """Grow a tree for each output, or one for all, and add their values to all scores.

        A builder may instead return a program that does so, for the caller to replay. That is the
        same one in every step. It stops if the gradients are not finite.
        """

    def take_trees(self) -> list[GrownTrees]:
        """Hand over the trees that have been grown since the last call."""

    def training_scores(self) -> np.ndarray: ...

    def watched_scores(self) -> Sequence[np.ndarray]: ...


MakeBuilder = Callable[[BuilderInputs, Team, Stopwatch], TreeBuilder]


def divergence(step: int) -> FloatingPointError:
    return FloatingPointError(f"The fit diverged in round {step + 1}: lower learning_rate.")
