import numpy as np
import pytest

from tabwise.boost.tree.level_order import PADDING, list_smallest
from tabwise.boost.tree.splits import MAX_FAR_LEVELS
from tabwise.jit import Struct, Worker, kernel
from tabwise.jit.struct import Doubles


class Listing(Struct):
    values: Doubles
    codes: Doubles
    size: int
    n_wanted: int
    spare: Doubles


@kernel
def run(state: Listing, worker: Worker):
    list_smallest(state.values, state.codes, state.size, state.codes[: state.n_wanted], state.spare)


KINDS = {
    "random": lambda rng, size: rng.normal(size=size),
    "rising": lambda rng, size: np.arange(size),
    "falling": lambda rng, size: -np.arange(size),
    "equal": lambda rng, size: np.zeros(size),
    "few values": lambda rng, size: rng.choice([-0.0, 0.0, 1, 2], size, p=[0.01, 0.01, 0.9, 0.08]),
    "in step with the piles": lambda rng, size: np.arange(size) % 64 + rng.random(size),
    "infinite": lambda rng, size: rng.choice([-np.inf, 1, np.inf], size, p=[0.01, 0.02, 0.97]),
}


@pytest.mark.parametrize("kind", KINDS)
def test_the_smallest_are_the_first_of_a_stable_sort(kind):
    rng = np.random.default_rng(0)
    for size in [*range(1, 200), 1000, 4096, 200_001]:
        values, n_wanted = KINDS[kind](rng, size), min(MAX_FAR_LEVELS, (size + 1) // 2)
        room = max(size + PADDING, 256)
        state = Listing(size=size, n_wanted=n_wanted, spare=rng.random(room))
        state.values, state.codes = np.r_[values, rng.random(room - size)], np.arange(room * 1.0)
        run(state)
        assert (
            state.codes[:n_wanted].tolist() == np.argsort(values, stable=True)[:n_wanted].tolist()
        )
