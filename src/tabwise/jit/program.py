"""A list of kernel calls that is recorded once and replayed without Python.

Calling a kernel from Python costs some microseconds, and holds the GIL in between. Where the
kernels themselves take no longer than that, a program saves most of the time, and lets a team run
several programs side by side.
"""

from collections.abc import Sequence
from typing import Annotated

import numpy as np

from tabwise.jit import ops
from tabwise.jit.kernel import ALONE, Kernel, kernel
from tabwise.jit.struct import Layout, Longs, Struct
from tabwise.jit.team import Team, fan_out_at
from tabwise.jit.worker import Worker


class _Call(Struct):
    kernel: int
    state: int
    is_shared: int  # Between the team's threads, or else run by the leader alone.


class Calls(Struct):
    calls: Annotated[np.ndarray, Layout(_Call)]
    is_stopped: int  # A kernel may set this, to skip all calls after its own.


class _Abreast(Struct):
    programs: Longs  # The address of each one's `Calls`.
    is_claimed: Longs
    replay: int
    alone: Worker


class Program:
    """`run` and `lead` record what a `Team` would do. The states must be for ``team``'s size."""

    def __init__(self, team: Team) -> None:
        self.team, self.state = team, Calls()
        self._recorded: list[tuple[Kernel, Struct, bool]] = []
        self._inner: list[Program] = []  # Kept alive.
        self._is_ready = False

    def run(self, work: Kernel, state: Struct) -> None:
        self._record(work, state, is_shared=True)

    def lead(self, work: Kernel, state: Struct) -> None:
        self._record(work, state, is_shared=False)

    def run_abreast(self, programs: Sequence["Program"]) -> None:
        """Have the team replay programs that are each for a single thread."""
        self._inner += programs
        state = _Abreast(
            programs=np.array([program._ready().address for program in programs], np.int64),
            is_claimed=np.zeros(len(programs), np.int64),
            replay=_replay.address,
            alone=ALONE,
        )
        self.lead(_free_programs, state)
        self.run(_replay_abreast, state)

    def replay(self) -> None:
        self.team.lead(_replay, self._ready())

    def _record(self, work: Kernel, state: Struct, is_shared: bool) -> None:
        work.check(state)
        self._recorded.append((work, state, is_shared))  # This also keeps the state alive.
        self._is_ready = False

    def _ready(self) -> Calls:
        if not self._is_ready:
            calls = [(work.address, state.address, s) for work, state, s in self._recorded]
            self.state.calls, self._is_ready = np.array(calls, _Call.dtype()), True
        return self.state


def side_by_side(programs: Sequence[Program], team: Team) -> list[Program]:
    """Programs to replay in turn, in place of these. Those for a single thread become one."""
    single = [program for program in programs if program.team.size == 1]
    if len(single) <= 1:
        return list(programs)
    joined = Program(team)
    joined.run_abreast(single)
    return [joined, *(program for program in programs if program.team.size > 1)]


@kernel
def _free_programs(state: _Abreast, worker: Worker) -> None:
    for k in range(len(state.is_claimed)):
        state.is_claimed[k] = 0


@kernel
def _replay(state: Calls, worker: Worker) -> None:
    for i in range(len(state.calls)):
        call = state.calls[i]
        if state.is_stopped:
            return
        if call.is_shared:
            fan_out_at(call.kernel, call.state, worker)
        else:
            ops.call(call.kernel, call.state, worker)


@kernel
def _replay_abreast(state: _Abreast, worker: Worker) -> None:
    # A thread keeps to the same programs, whose data its core has cached, and then helps others.
    n_programs = len(state.programs)
    first = n_programs * worker.index // worker.count
    for turn in range(n_programs):
        k = (first + turn) % n_programs
        if ops.atomic_replace(state.is_claimed, k, 0, 1):
            ops.call(state.replay, state.programs[k], state.alone)
