"""One set of trees while it grows on one fold: its forest so far, and its builder."""

from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np

from tabwise.boost.data.dataset import Dataset
from tabwise.boost.loop.assembly import empty_forest, extend
from tabwise.boost.loop.fold import Fold
from tabwise.boost.objectives.losses import Loss
from tabwise.boost.tree.builder import BuilderInputs, MakeBuilder, divergence
from tabwise.boost.tree.settings import TreeSettings
from tabwise.forest.additive import Additive
from tabwise.forest.editing import first_rounds
from tabwise.forest.forest import Forest
from tabwise.forest.predict import add_trees, predict_raw
from tabwise.jit import Program, Team, side_by_side
from tabwise.support.clock import Stopwatch
from tabwise.table.batches import batches


@dataclass(frozen=True)
class Member:
    """How to grow one of the sets of trees that a model averages."""

    weight: float
    trees: TreeSettings
    has_additive_start: bool
    uses_statistics: bool

    def additive(self, fold: Fold) -> Additive:
        return fold.start.additive if fold.start and self.has_additive_start else Additive()

    def first_forest(self, fold: Fold, loss: Loss, steps_per_round: int) -> Forest:
        """A forest without trees, which predicts the best constant."""
        if fold.start and self.has_additive_start:
            base_score = fold.start.base_score
        else:  # A logarithm's last bit can vary with the CPU, so the leader's counts.
            base_score = fold.data.share.collective.agree(loss.start(fold.data).copy)
        width = loss.n_outputs if self.trees.vector_leaves else 1
        return empty_forest(fold.n_features, base_score, width, steps_per_round)


@dataclass(frozen=True)
class Beginning:
    """The forest that a booster goes on from. Its last rounds may be a cut-off run's."""

    forest: Forest
    n_earlier_rounds: int  # Those from before the run.
    training_scores: np.ndarray | None = None  # If the cut-off run kept them.


class Booster:
    """A **step** adds a tree for each output, or one for all. A round is usually one step."""

    def __init__(
        self,
        fold: Fold,
        member: Member,
        beginning: Beginning,
        loss: Loss,
        make_builder: MakeBuilder,
        team: Team,
        n_abreast: int,
        stopwatch: Stopwatch,
    ) -> None:
        self._forest = forest = beginning.forest
        self._trees_per_step = forest.n_outputs // forest.leaf_value.shape[1]
        self.n_steps = forest.n_trees // self._trees_per_step
        stopwatch.lap("reading")
        binned = fold.binned(member.trees, member.uses_statistics, team)
        self._bins = binned.bins
        stopwatch.lap("binning")

        additive, scores = member.additive(fold), beginning.training_scores
        if scores is None:
            scores = _scores(beginning, additive, fold.data, fold.data.offset, team.size)
        watched = [_scores(beginning, additive, s, None, team.size) for s in fold.sets.values()]
        inputs = BuilderInputs(fold.data, binned, loss, member.trees, scores, watched, n_abreast)
        self._builder = make_builder(inputs, team, stopwatch)
        stopwatch.lap("setting up")

    @property
    def steps_per_round(self) -> int:
        return self._forest.trees_per_round // self._trees_per_step

    @property
    def n_rounds(self) -> int:
        return self.n_steps // self.steps_per_round

    def begin_step(self) -> Program | None:
        self.n_steps += 1
        return self._builder.begin_step(self.n_steps - 1)

    def forest(self) -> Forest:
        self._forest = extend(self._forest, self._builder.take_trees(), self._bins)
        return self._forest

    def training_scores(self) -> np.ndarray:
        return self._builder.training_scores()

    def watched_scores(self) -> Sequence[np.ndarray]:
        return self._builder.watched_scores()


class Rounds:
    """Advances boosters together, side by side on ``team`` where their builders allow that."""

    def __init__(self, boosters: Sequence[Booster], team: Team) -> None:
        self._boosters, self._team = boosters, team
        self._joined: list[Program] = []

    @property
    def go_abreast(self) -> bool:
        """Whether the last round ran on this team, whose threads are then the ones awake."""
        return any(joined.team is self._team for joined in self._joined)

    def add_one(self) -> None:
        for _ in range(self._boosters[0].steps_per_round):
            programs = [program for booster in self._boosters if (program := booster.begin_step())]
            self._joined = self._joined or side_by_side(programs, self._team)
            for joined in self._joined:
                joined.replay()
            if any(program.state.is_stopped for program in programs):
                raise divergence(self._boosters[0].n_steps - 1)


def _scores(
    beginning: Beginning,
    additive: Additive,
    data: Dataset,
    offset: np.ndarray | None,
    n_threads: int,
) -> np.ndarray:
    """By (output, row). The parts are added in the order of an unbroken run, to round as it did."""
    forest = earlier = beginning.forest
    if offset is not None:
        earlier = first_rounds(forest, beginning.n_earlier_rounds)
    scores = np.repeat(forest.base_score[:, None], data.table.n_rows, axis=1)
    if not (forest.n_trees or len(additive)):  # The table need not be read.
        return scores if offset is None else np.add(scores, offset.T, out=scores)
    for where, batch in batches(data.table):
        if len(additive):
            by_row = np.tile(forest.base_score, (batch.n_rows, 1))
            additive.add_to(by_row, batch, n_threads)
            if earlier.n_trees:
                add_trees(earlier, 0, batch, by_row, n_threads)
        else:
            by_row = predict_raw(earlier, batch, n_threads)
        if offset is not None:
            by_row += offset[where]
        if forest.n_trees > earlier.n_trees:
            add_trees(forest, earlier.n_trees, batch, by_row, n_threads)
        scores[:, where] = by_row.T
    return scores
