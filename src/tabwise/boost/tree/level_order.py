"""Find the few levels at each end of a category's order, without sorting all of them.

A sort, a heap or a sorted list would mispredict a branch or two for each level that it moves. Here
a value's place is the number of smaller ones, and counting those vectorises. That costs the square
of their number, so a long list is first **sieved**: its values are dealt into piles, and if the
piles' own smallest values are put in order, the k-th is a bound for the k smallest of all.
"""

import numpy as np

from tabwise.boost.tree.splits import MAX_FAR_LEVELS
from tabwise.jit import helper

_N_PILES = 2 * MAX_FAR_LEVELS  # A sieve then always drops some values, and usually most.
_MOST_COUNTED = 3 * MAX_FAR_LEVELS
_STEP = 16  # Lists are padded to this, which is what a vectorised loop takes at a time.
PADDING = _N_PILES  # The room that a list needs past its end.


@helper
def list_smallest(
    values: np.ndarray, codes: np.ndarray, size: int, found: np.ndarray, spare: np.ndarray
) -> None:
    """Fill ``found`` with the codes of the smallest of ``size`` values, from the smallest on. Equal
    ones keep their order. ``values`` and ``codes`` are overwritten."""
    while size > _MOST_COUNTED:
        size = _sieve(values, codes, size, spare)
    padded, n_tied = values[: _pad(values, size, _STEP)], spare[:size]
    for i in range(size):
        n_tied[i] = 0
    for i in range(size):
        n_below = _count_below(padded, values[i])
        place = n_below + int(n_tied[n_below])
        n_tied[n_below] += 1
        spare[_MOST_COUNTED + place] = codes[i]
    for place in range(len(found)):
        found[place] = spare[_MOST_COUNTED + place]


@helper
def _sieve(values: np.ndarray, codes: np.ndarray, size: int, spare: np.ndarray) -> int:
    """Keep fewer values, with the `MAX_FAR_LEVELS` smallest among them. Return how many."""
    least = spare[:_N_PILES]
    for pile in range(_N_PILES):
        least[pile] = values[pile]
    for first in range(_N_PILES, _pad(values, size, _N_PILES), _N_PILES):
        dealt = values[first:]
        for pile in range(_N_PILES):
            # Without the zero, LLVM would store under a mask, which AMD does slowly.
            least[pile] = min(least[pile], dealt[pile]) + 0.0
    bound = -np.inf
    for pile in range(_N_PILES):
        is_early = _count_below(least, least[pile]) < MAX_FAR_LEVELS
        bound = max(bound, least[pile] if is_early else -np.inf)
    n_kept = n_equal = 0
    for i in range(size):
        if values[i] <= bound:
            value = values[n_kept] = values[i]
            codes[n_kept] = codes[i]
            n_equal += value == bound
            n_kept += (value < bound) | (n_equal <= MAX_FAR_LEVELS)
    return n_kept


@helper
def _pad(values: np.ndarray, size: int, step: int) -> int:
    for i in range(step):
        values[size + i] = np.inf
    return (size + step - 1) // step * step


@helper
def _count_below(values: np.ndarray, bound: float) -> int:
    count = 0
    for i in range(len(values)):
        count += values[i] < bound
    return count
