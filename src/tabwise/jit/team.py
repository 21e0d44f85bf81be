"""A team of ordinary threads that run one kernel at a time and meet at atomic barriers.

The threads live for one ``with`` block and wait inside native code, so handing them a kernel
costs about a microsecond and never touches the GIL. Nothing outlives the block, which is what
makes teams safe across a fork, beside OpenMP, and in several Python threads at once.
"""

import os
import threading
from contextlib import suppress
from typing import Self

import numpy as np
from joblib import cpu_count

from tabwise.jit import ops
from tabwise.jit.kernel import Kernel, KernelError, helper, kernel
from tabwise.jit.struct import Struct, aligned_zeros
from tabwise.jit.worker import Worker

# Positions in `Worker.signals`, a cache line apart so that waiting does not slow arriving.
_ARRIVED, _GENERATION, _CLOSED, _SLEEPERS, _CROWDED_UNTIL, _N_SIGNALS = 0, 8, 16, 17, 18, 24

# A waiting thread spins for some microseconds, which covers most barriers. Then it yields, in
# case the thread that it waits for needs its core. After some milliseconds it sleeps.
_SPINS = 300
_YIELDS = 20_000
# On a busy machine, a yield hands another process a whole time slice, which is a thousand times
# the work between two barriers. After a yield that slow, threads sleep instead for a while: the
# scheduler lets a thread that wakes go first. Both are in microseconds.
_SLOW_YIELD, _CROWDED_SPELL = 1_000, 50_000


@helper
def sync(worker: Worker) -> None:
    """Wait until every member of the team has come here."""
    if worker.count == 1:
        return
    signals = worker.signals
    generation = ops.atomic_load(signals, _GENERATION)
    if ops.atomic_add(signals, _ARRIVED, 1) == (generation + 1) * worker.count - 1:
        ops.atomic_add(signals, _GENERATION, 1)
        if ops.atomic_load(signals, _SLEEPERS):
            ops.wake(signals, _GENERATION)
        return
    attempts = 0
    while ops.atomic_load(signals, _GENERATION) == generation:
        attempts += 1
        if attempts < _SPINS:
            ops.pause()
        elif ops.atomic_load(signals, _CLOSED):
            raise KernelError()
        else:
            _give_way(signals, generation, attempts < _YIELDS)


@helper
def _give_way(signals: np.ndarray, generation: int, may_yield: bool) -> None:
    now = ops.microseconds()
    if may_yield and now >= ops.atomic_load(signals, _CROWDED_UNTIL):
        ops.yield_thread()
        if ops.microseconds() > now + _SLOW_YIELD:
            signals[_CROWDED_UNTIL] = now + _CROWDED_SPELL
    else:
        ops.atomic_add(signals, _SLEEPERS, 1)
        ops.sleep_while(signals, _GENERATION, generation)
        ops.atomic_add(signals, _SLEEPERS, -1)


@helper
def share(n_items: int, worker: Worker) -> tuple[int, int]:
    """The start and stop of this worker's equal share of ``range(n_items)``."""
    return n_items * worker.index // worker.count, n_items * (worker.index + 1) // worker.count


class _Job(Struct):
    kernel: int
    state: int


@kernel
def _take_part(job: _Job, worker: Worker) -> None:
    """The leader runs the current job and returns. The others stay for the next."""
    while True:
        sync(worker)
        ops.call(job.kernel, job.state, worker)
        sync(worker)
        if worker.index == 0:
            return


class Team:
    """``size`` threads, the caller's among them: ``with Team(4) as team: team.run(f, state)``."""

    def __init__(self, size: int) -> None:
        self.size = size
        self._signals = aligned_zeros(_N_SIGNALS, np.int64)
        self._leader = Worker(index=0, count=size, signals=self._signals)
        self._job = _Job()
        self._threads: list[threading.Thread] = []

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *exception: object) -> None:
        self._close()

    def run(self, work: Kernel, state: Struct) -> None:
        """Run ``work`` on every member, and return when all have finished."""
        if self.size == 1:
            work(state, self._leader)
            return
        work.check(state)
        self._job.kernel, self._job.state = work.address, state.address
        if not self._threads:
            self._start()
        try:
            _take_part(self._job, self._leader)
        except KernelError:
            self._close()
            raise KernelError(f"kernel {work.function.__name__} failed") from None

    def _start(self) -> None:
        _ = _take_part.address  # Compile here, where Ctrl-C and errors reach the caller.
        for index in range(1, self.size):
            worker = Worker(index=index, count=self.size, signals=self._signals)
            thread = threading.Thread(target=self._serve, args=(worker,), daemon=True)
            thread.start()
            self._threads.append(thread)

    def _serve(self, worker: Worker) -> None:
        with suppress(KernelError):  # Either the team closed, or the leader will now report.
            _take_part(self._job, worker)
        self._signals[_CLOSED] = 1

    def _close(self) -> None:
        self._signals[_CLOSED] = 1
        for thread in self._threads:
            thread.join()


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
