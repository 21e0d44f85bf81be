"""Score one row with none of a batch's setting up: the walk's state is built once and kept."""

import numpy as np

from tabwise.forest.forest import Forest
from tabwise.forest.rows import Rows, zero_bands
from tabwise.forest.slots import used_features
from tabwise.forest.walk import Walk, plan_walk, walk
from tabwise.jit.columns import describe_columns


def score_row(forest: Forest, row: np.ndarray) -> np.ndarray:
    """The raw scores of a 1-D array of encoded values, of shape (1, outputs)."""
    # Taking a state off the list is atomic, so threads that call at once each get their own.
    idle = forest.prepared(_idle_states)
    try:
        state, values = idle.pop()
    except IndexError:
        state, values = _new_state(forest)
    values[0] = row[forest.prepared(used_features)]
    state.scores[0] = forest.base_score
    walk(state)
    scores = state.scores.copy()
    idle.append((state, values))
    return scores


def _idle_states(forest: Forest) -> list[tuple[Walk, np.ndarray]]:
    return []


def _new_state(forest: Forest) -> tuple[Walk, np.ndarray]:
    zero_band = forest.prepared(zero_bands)
    values = np.zeros((1, len(zero_band)))
    rows = Rows(stop=1, columns=describe_columns(values), zero_band=zero_band)
    state = plan_walk(forest, rows, range(forest.n_trees), 1)
    state.scores = np.zeros((1, forest.n_outputs))
    return state, values
