import gc
import signal
import threading

import numpy as np
import pytest

from tabwise.jit import Struct, Team, Worker, count_threads, fan_out, kernel, ops, share
from tabwise.jit.kernel import KernelError
from tabwise.jit.struct import Longs


class Relay(Struct):
    values: Longs
    mistakes: Longs
    n_steps: int
    failing: int
    step: int


@kernel
def advance(state: Relay, worker: Worker) -> None:
    if worker.index == state.failing:
        raise KernelError()
    start, stop = share(len(state.values), worker)
    for i in range(start, stop):
        state.values[i] += 1


@kernel
def relay(state: Relay, worker: Worker) -> None:
    for step in range(1, state.n_steps + 1):
        fan_out(state.step, state, worker)
        for i in range(len(state.values)):
            state.mistakes[0] += state.values[i] != step


def make_relay(n_steps, failing=-1):
    values, mistakes = np.zeros(23, np.int64), np.zeros(1, np.int64)
    return Relay(
        values=values, mistakes=mistakes, n_steps=n_steps, failing=failing, step=advance.address
    )


@pytest.mark.parametrize("size", [1, 2, 7])
def test_each_part_of_each_job_is_done_once_and_before_the_next(size):
    state, before = make_relay(200_000), threading.active_count()
    with Team(size) as team:
        team.lead(relay, state)
        team.run(advance, state)
    assert (state.values == 200_001).all()
    assert state.mistakes[0] == 0
    assert threading.active_count() == before


def test_threads_that_never_get_a_core_hold_nobody_up(monkeypatch):
    state, finished = make_relay(100), threading.Event()
    monkeypatch.setattr(Team, "_help", lambda *_: finished.wait())
    with Team(4) as team:
        team.lead(relay, state)
        finished.set()
    assert (state.values == 100).all()


@kernel
def meet(state: Relay, worker: Worker) -> None:
    """Ends only if all parts run at once, or after many seconds."""
    ops.atomic_add(state.values, 0, 1)
    for _ in range(20_000):
        if ops.atomic_load(state.values, 0) % worker.count == 0:
            return
        ops.sleep_while(state.values, 1, 0)
    state.mistakes[0] = 1


def test_long_jobs_get_every_thread():
    state = make_relay(0)
    with Team(5) as team:
        for _ in range(10):
            team.run(meet, state)
    assert (state.values[0], state.mistakes[0]) == (50, 0)


@pytest.mark.parametrize("failing", [0, 2])
def test_one_part_failing_ends_the_team(failing):
    with pytest.raises(KernelError, match="relay"), Team(3) as team:
        team.lead(relay, make_relay(5, failing))
    with pytest.raises(KernelError, match="advance"), Team(3) as team:
        team.run(advance, make_relay(5, failing))


def test_thread_counts(monkeypatch):
    monkeypatch.setattr("tabwise.jit.team.cpu_count", lambda: 8)
    monkeypatch.delenv("OMP_NUM_THREADS", raising=False)
    assert [count_threads(n) for n in (None, -1, -2, -20, 3)] == [8, 8, 7, 1, 3]
    monkeypatch.setenv("OMP_NUM_THREADS", "2")
    assert [count_threads(n) for n in (None, 3)] == [2, 3]


def test_a_python_function_is_applied_by_several_threads_and_keeps_the_order():
    meeting = threading.Barrier(2, timeout=60)

    def square(number):
        if number >= 48:  # These are taken first, and so by two threads.
            meeting.wait()
        return number * number

    with Team(3) as team:
        assert team.map(square, range(50)) == [number * number for number in range(50)]
        assert team.map(square, []) == []


@pytest.mark.parametrize("error", [ValueError, IndexError, KeyboardInterrupt])
def test_a_python_functions_error_reaches_the_caller_and_leaves_the_team_usable(error):
    def fail(number):
        if number == 3:
            raise error("mine")

    with Team(3) as team:
        with pytest.raises(error, match="mine"):
            team.map(fail, range(9))
        team.lead(relay, state := make_relay(5))
    assert state.values.tolist() == [5] * 23


def test_all_threads_apply_a_python_function_under_the_callers_errstate():
    meeting = threading.Barrier(2, timeout=60)

    def setting(_):
        meeting.wait()
        return np.geterr()["divide"]

    with Team(2) as team, np.errstate(divide="raise"):
        assert team.map(setting, range(2)) == ["raise", "raise"]


@pytest.mark.skipif(not hasattr(signal, "setitimer"), reason="needs a timer that sends a signal")
def test_ctrl_c_at_any_moment_of_a_python_job_reaches_the_caller():
    def keep_mapping(team, seconds):
        signal.setitimer(signal.ITIMER_REAL, seconds)
        for _ in range(20_000):
            team.map(np.sort, [values] * 4)

    rng = np.random.default_rng(0)
    values, usual = rng.random(2000), signal.signal(signal.SIGALRM, signal.default_int_handler)
    gc.disable()  # Python itself loses an interrupt that falls in a callback of the collector.
    try:
        for seconds in rng.uniform(0.001, 0.003, 100):
            with Team(2) as team:
                team.map(np.sort, [values] * 4)
                with pytest.raises(KeyboardInterrupt):
                    keep_mapping(team, seconds)
    finally:
        signal.setitimer(signal.ITIMER_REAL, 0)
        signal.signal(signal.SIGALRM, usual)
        gc.enable()
