"""A team of ordinary threads that share out one kernel at a time.

A job is a kernel that is run once for each of the team's parts. Thread ``i`` does part ``i``
whenever it can, as its core's cache holds that part's data. But the leader, which is the caller's
thread, goes on to any part that nobody has begun. So a thread that has lost its core to another
process holds nobody up, and the result does not depend on who did what. In return, the parts of
one job must never wait for each other.

The threads live for one ``with`` block and wait inside native code, so handing them a job costs
about a microsecond and never touches the GIL. Nothing outlives the block, which is what makes
teams safe across a fork, beside OpenMP, and in several Python threads at once.
"""

import ctypes
import os
import threading
from collections.abc import Callable, Iterator, Sequence
from contextlib import suppress
from contextvars import copy_context
from typing import Any, Self, TypeVar

import numpy as np
from joblib import cpu_count

from tabwise.jit import ops
from tabwise.jit.kernel import Kernel, KernelError, Native, helper, kernel
from tabwise.jit.struct import Struct, aligned_zeros
from tabwise.jit.worker import Worker

T = TypeVar("T")
R = TypeVar("R")

# `Worker.signals` is a cache line about the job, a line about the threads, and a line for each
# part, so that a write to one does not slow the threads that watch another.
_LINE = 8
_JOB, _KERNEL, _STATE = 0, 1, 2  # `_JOB` counts the jobs so far.
_CLOSED, _SLEEPERS, _RESTING, _LEADER_SLEEPS = range(_LINE, _LINE + 4)
# A part's signal counts up: during job j it is 2j - 2 if free, 2j - 1 if begun and 2j if done.
_PARTS = 2 * _LINE
_CROWDED_UNTIL = _PARTS + 1  # Part 0 is always the leader's, so its line is private.

# A waiting thread spins for some microseconds, which covers most waits. Then it yields, in case
# the thread that it waits for needs its core. After some milliseconds it sleeps.
_SPINS = 300
_YIELDS = 20_000
# On a busy machine a yield hands another process a whole time slice, which is a thousand times as
# long as a small job. A yield of this many microseconds is taken as the sign of that.
_SLOW_YIELD = 1_000
# A thread then keeps out of the way for this many times as long as the yield took, so a passing
# disturbance costs little, and a lasting one is looked at only now and then.
_REST_FACTOR, _LONGEST_REST = 16, 200_000


@helper
def share(n_items: int, worker: Worker) -> tuple[int, int]:
    """The start and stop of this worker's equal share of ``range(n_items)``."""
    return n_items * worker.index // worker.count, n_items * (worker.index + 1) // worker.count


@helper
def fan_out(address: int, state: Struct, worker: Worker) -> None:
    """In a kernel under `Team.lead`, do what `Team.run` does, for the kernel at ``address``."""
    fan_out_at(address, ops.address_of(state), worker)


@helper
def fan_out_at(address: int, state: int, worker: Worker) -> None:
    """`fan_out`, given the address of the state."""
    if worker.count == 1:
        ops.call(address, state, worker)
    else:
        worker.signals[_KERNEL], worker.signals[_STATE] = address, state
        ops.call(worker.hand_out, worker, worker)


@kernel
def _hand_out(leader: Worker, _: Worker) -> None:
    """Announce the job that the signals describe, take part, and wait until it is done."""
    signals = leader.signals
    job = _announce(signals)
    ops.call(signals[_KERNEL], signals[_STATE], leader)
    _do_other_parts(job, leader)
    for part in range(1, leader.count):
        _await_part(signals, _PARTS + _LINE * part, 2 * job)


@kernel
def _offer(leader: Worker, _: Worker) -> None:
    """Announce the job, for a leader that takes part from Python."""
    _announce(leader.signals)


@kernel
def _withdraw(leader: Worker, _: Worker) -> None:
    """End an offered job. Parts that nobody has begun count as done, and the others are awaited."""
    signals = leader.signals
    job = ops.atomic_load(signals, _JOB)
    for part in range(1, leader.count):
        ops.atomic_replace(signals, _PARTS + _LINE * part, 2 * job - 2, 2 * job)
        _await_part(signals, _PARTS + _LINE * part, 2 * job)


@helper
def _announce(signals: np.ndarray) -> int:
    job = ops.atomic_add(signals, _JOB, 1) + 1
    if ops.atomic_load(signals, _SLEEPERS):
        ops.wake(signals, _JOB)
    return job


@kernel
def _serve(worker: Worker, _: Worker) -> None:
    """Do this thread's part of every job, until the team closes."""
    signals, job = worker.signals, 0
    while True:
        job = _await_job(job, worker)
        if ops.atomic_load(signals, _CLOSED):
            return
        _do_part_if_free(job, worker)
        # Looking at every part costs cache misses, so it is left to the leader while all is well.
        if ops.atomic_load(signals, _RESTING):
            _do_other_parts(job, worker)


@helper
def _do_part_if_free(job: int, worker: Worker) -> None:
    signals, place = worker.signals, _PARTS + _LINE * worker.index
    # Once a part is claimed, the job cannot end, so its description cannot change.
    if ops.atomic_replace(signals, place, 2 * job - 2, 2 * job - 1):
        ops.call(signals[_KERNEL], signals[_STATE], worker)
        ops.atomic_add(signals, place, 1)
        if ops.atomic_load(signals, _LEADER_SLEEPS):
            ops.wake(signals, place)


@helper
def _do_other_parts(job: int, worker: Worker) -> None:
    own = worker.index
    for step in range(1, worker.count):
        part = (own + step) % worker.count
        if part > 0 and ops.atomic_load(worker.signals, _PARTS + _LINE * part) == 2 * job - 2:
            worker.index = part
            _do_part_if_free(job, worker)
            worker.index = own


@helper
def _await_part(signals: np.ndarray, place: int, done: int) -> None:
    attempts = 0
    while ops.atomic_load(signals, place) != done:
        attempts += 1
        if attempts < _SPINS:
            ops.pause()
        elif ops.atomic_load(signals, _CLOSED):
            raise KernelError()
        elif attempts < _YIELDS and ops.microseconds() >= signals[_CROWDED_UNTIL]:
            signals[_CROWDED_UNTIL] = _yield_core()
        else:
            # The scheduler lets a thread that wakes go first, unlike one that has yielded.
            ops.atomic_add(signals, _LEADER_SLEEPS, 1)
            ops.sleep_while(signals, place, done - 1)
            ops.atomic_add(signals, _LEADER_SLEEPS, -1)


@helper
def _await_job(last: int, worker: Worker) -> int:
    signals, attempts = worker.signals, 0
    while ops.atomic_load(signals, _JOB) == last:
        attempts += 1
        if attempts < _SPINS:
            ops.pause()
        elif attempts >= _YIELDS:
            ops.atomic_add(signals, _SLEEPERS, 1)
            ops.sleep_while(signals, _JOB, last)
            ops.atomic_add(signals, _SLEEPERS, -1)
        else:
            rest_until = _yield_core()
            if rest_until:
                _rest(rest_until, worker)
    return ops.atomic_load(signals, _JOB)


@helper
def _yield_core() -> int:
    """Offer the core to others. If one took it for long, return when a rest should end, else 0."""
    started = ops.microseconds()
    ops.yield_thread()
    now = ops.microseconds()
    if now - started < _SLOW_YIELD:
        return 0
    return now + min(_REST_FACTOR * (now - started), _LONGEST_REST)


@helper
def _rest(until: int, worker: Worker) -> None:
    """Leave short jobs to the others. A part still free after a whole nap is worth doing."""
    signals = worker.signals
    ops.atomic_add(signals, _RESTING, 1)
    while ops.microseconds() < until and not ops.atomic_load(signals, _CLOSED):
        job = ops.atomic_load(signals, _JOB)
        ops.sleep_while(signals, _CLOSED, 0)
        if ops.atomic_load(signals, _PARTS + _LINE * worker.index) == 2 * job - 2:
            break
    ops.atomic_add(signals, _RESTING, -1)


@kernel
def _dismiss(leader: Worker, _: Worker) -> None:
    """Close the team, and rouse its threads to see that."""
    ops.atomic_add(leader.signals, _CLOSED, 1)
    ops.atomic_add(leader.signals, _JOB, 1)
    ops.wake(leader.signals, _CLOSED)
    ops.wake(leader.signals, _JOB)


class Team:
    """``size`` threads, the caller's among them: ``with Team(4) as team: team.run(f, state)``."""

    def __init__(self, size: int) -> None:
        self.size = size
        self._signals = aligned_zeros(_PARTS + _LINE * size, np.int64)
        self._leader = Worker(index=0, count=size, signals=self._signals)
        self._threads: list[threading.Thread] = []

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *exception: object) -> None:
        self._close()

    def run(self, work: Kernel, state: Struct) -> None:
        """Run ``work`` once for each part, and return when all have finished."""
        if self.size == 1:
            work(state, self._leader)
            return
        work.check(state)
        self._signals[_KERNEL], self._signals[_STATE] = work.address, state.address
        self._lead(_hand_out, self._leader, work)

    def map(self, function: Callable[[T], R], items: Sequence[T]) -> list[R]:
        """Apply a Python function that spends its time without the GIL, as NumPy's loops do.

        A pool of further threads would have to fight this team's waiting ones for the cores.
        """
        if self.size == 1 or len(items) == 1:
            return list(map(function, items))
        results: list[Any] = [None] * len(items)
        errors: list[BaseException] = []
        waiting, context = list(enumerate(items)), copy_context()  # It holds NumPy's `errstate`.

        def take_items() -> None:
            for index, item in _popped(waiting):
                results[index] = function(item)

        def help_out(*_: object) -> int:
            try:
                context.copy().run(take_items)
            except BaseException as error:  # Native code cannot pass it on.
                errors.append(error)
                waiting.clear()
            return 0

        self._offered = Native(help_out)  # It must outlive an interrupted wait for the threads.
        self._signals[_KERNEL] = ctypes.cast(self._offered, ctypes.c_void_p).value
        try:
            self.lead(_offer, self._leader)
            take_items()  # Ctrl-C would be lost if the leader too were called from native code.
        finally:
            waiting.clear()
            self.lead(_withdraw, self._leader)
        if errors:
            raise errors[0]
        return results

    def lead(self, work: Kernel, state: Struct) -> None:
        """Run ``work`` on the caller's thread alone. It shares out its steps with `fan_out`."""
        self._lead(work, state, work)

    def _lead(self, entry: Kernel, state: Struct, work: Kernel) -> None:
        if self.size > 1 and not self._threads:
            self._start()
        try:
            entry(state, self._leader)
        except KernelError:
            self._close()
            raise KernelError(f"kernel {work.function.__name__} failed") from None

    def _start(self) -> None:
        # Compile here, where Ctrl-C and errors reach the caller.
        self._leader.hand_out, *_ = (work.address for work in (_hand_out, _serve, _dismiss))
        for index in range(1, self.size):
            worker = Worker(index=index, count=self.size, signals=self._signals)
            thread = threading.Thread(target=self._help, args=(worker,), daemon=True)
            thread.start()
            self._threads.append(thread)

    def _help(self, worker: Worker) -> None:
        with suppress(KernelError):  # The leader will find the team closed, and report it.
            _serve(worker)
        self._signals[_CLOSED] = 1

    def _close(self) -> None:
        if self._threads:
            _dismiss(self._leader)
        for thread in self._threads:
            thread.join()


def _popped(items: list[T]) -> Iterator[T]:
    """Take items from a list that other threads take from too."""
    with suppress(IndexError):
        while True:
            yield items.pop()


def count_threads(n_jobs: int | None) -> int:
    """Read ``n_jobs``: None or -1 is every usable CPU, -2 all but one, and so on."""
    if n_jobs is not None and n_jobs > 0:
        return int(n_jobs)
    usable = cpu_count()  # It honours affinity and cgroup quotas.
    # joblib sets this in its worker processes, to their share of the machine.
    limit = os.environ.get("OMP_NUM_THREADS", "")
    if limit.isdecimal() and int(limit) > 0:
        usable = min(usable, int(limit))
    return max(1, usable + 1 + (n_jobs or -1))
