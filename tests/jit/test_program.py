import numpy as np
import pytest

from tabwise.jit import Program, Struct, Team, Worker, kernel, share, side_by_side
from tabwise.jit.program import Calls
from tabwise.jit.struct import Longs


class Numbers(Struct):
    values: Longs
    total: int
    program: Calls


@kernel
def add_total(state: Numbers, worker: Worker):
    first, last = share(len(state.values), worker)
    for i in range(first, last):
        state.values[i] += state.total


@kernel
def find_total(state: Numbers, worker: Worker):
    state.total = 0
    for i in range(len(state.values)):
        state.total += state.values[i]
    state.program.is_stopped = state.total < 0


def record(values, team):
    program = Program(team)
    state = Numbers(values=values, program=program.state)
    program.lead(find_total, state)
    program.run(add_total, state)
    return program


def replay(programs, team):
    for program in side_by_side(programs, team):
        program.replay()


@pytest.mark.parametrize("sizes", [[1], [3], [1] * 7, [1, 2, 1]], ids=str)
def test_each_program_runs_once_for_each_replay(sizes):
    arrays = [np.arange(10) + k for k in range(len(sizes))]
    expected = np.array(arrays)
    with Team(3) as abreast, Team(max(sizes)) as shared:
        teams = [shared if size > 1 else Team(1) for size in sizes]
        programs = list(map(record, arrays, teams))
        for _ in range(5):
            replay(programs, abreast)
            expected += expected.sum(axis=1, keepdims=True)
    np.testing.assert_array_equal(arrays, expected)


def test_a_kernel_can_stop_its_own_program():
    arrays = [np.array([1, -2]), np.array([1, 2])]
    with Team(2) as team:
        replay([record(values, Team(1)) for values in arrays], team)
    assert np.array(arrays).tolist() == [[1, -2], [4, 5]]
