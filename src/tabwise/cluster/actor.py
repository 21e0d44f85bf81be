"""A worker's side of a distributed function: a Dask actor, whose thread runs the work.

Actors form a tree. To reduce, each waits for its children's parts, passes them on with its own to
its parent, and hands the reply down. So a reduction is one round trip for each level, over the
`Link`s between workers, and neither the scheduler nor the client takes part.
"""

import asyncio
import pickle
import queue
import threading
import traceback
from collections.abc import Awaitable, Callable
from concurrent.futures import Future
from contextlib import suppress
from typing import Any, TypeVar

import cloudpickle
from distributed import Worker, get_worker
from distributed.comm import Comm, connect

from tabwise.cluster.links import POLL_SECONDS, Interrupted, Link, from_frames, to_frames
from tabwise.support.collective import Collective

T = TypeVar("T")
R = TypeVar("R")

FAN_IN = 4  # With 64 workers, three levels, and no link carries more than four parts.
_ACCEPT = "tabwise_link"  # The name of a handler that is added to each worker.

Addresses = list[tuple[str, str]]  # By rank: the worker's address, and the actor's key.


class WorkerActor:
    """Its coroutines run on the worker's event loop, and so never wait for a thread of its pool."""

    def __init__(self, shards: Any) -> None:
        self.shards, self.worker = shards, get_worker()
        self.arrivals = [queue.SimpleQueue[Link]() for _ in range(FAN_IN)]  # By child.
        # Each is pickled at once: a handler's name, its arguments, and whether it must answer.
        self.messages = queue.SimpleQueue[bytes]()
        self.answers = queue.SimpleQueue[Any]()
        self.is_urgent = asyncio.Event()
        self._key = self.worker.get_current_task()
        self._is_running, self._is_stopped = False, asyncio.Event()
        self._holding: list[asyncio.Task[None]] = []  # The loop keeps only weak references.
        self.worker.handlers[_ACCEPT] = _make_acceptor(self.worker)

    async def run(self, work: bytes, rank: int, addresses: bytes) -> bytes:
        """Call ``work(shards, collective)``. Return the leader's result or error, as a pair."""
        outcome, loop = Future[bytes](), asyncio.get_running_loop()

        def perform() -> None:
            try:
                collective = DaskCollective(self, loop, rank, pickle.loads(addresses))
                result = pickle.loads(work)(self.shards, collective)
                outcome.set_result(cloudpickle.dumps((None if rank else result, None)))
            except BaseException as error:
                outcome.set_result(_pickled_failure(error))

        self._is_running = outcome.set_running_or_notify_cancel()  # A thread cannot be cancelled.
        threading.Thread(target=perform, name="tabwise", daemon=True).start()
        try:
            return await asyncio.wrap_future(outcome)
        finally:
            self.shards, self._is_running = None, False
            self.is_urgent.set()

    async def collect(self, answers: bytes) -> bytes:
        """Take the client's answers, and return the messages for it."""
        for answer in pickle.loads(answers):
            self.answers.put(answer)
        if self.shards is not None:
            with suppress(TimeoutError):
                await asyncio.wait_for(self.is_urgent.wait(), POLL_SECONDS)
        self.is_urgent.clear()
        return pickle.dumps([self.messages.get() for _ in range(self.messages.qsize())])

    async def stop(self) -> None:
        self._is_stopped.set()

    async def link_to(self, address: str, key: str, child: int) -> Link:
        """Connect to the actor ``key``, as this one of its children."""
        try:
            comm = await connect(address, **self.worker.connection_args)
            await comm.write({"op": _ACCEPT, "key": key, "child": child, "reply": False})
            await comm.read()
        except OSError as error:
            raise Interrupted(f"{self.worker.address} cannot reach {address}: {error}") from error
        link = Link.over(comm, self.check)
        self._holding.append(asyncio.create_task(self.hold(link)))
        return link

    async def hold(self, link: Link) -> None:
        """Close a link once the client has the outcome. If it closed with the work, a neighbour
        could report a broken link before this actor had reported the error behind that."""
        try:
            while not self._is_called_off:
                with suppress(TimeoutError):
                    await asyncio.wait_for(self._is_stopped.wait(), POLL_SECONDS)
            while self._is_running:
                await asyncio.sleep(POLL_SECONDS)
        finally:
            link.close()

    def check(self) -> None:
        if self._is_called_off:
            raise Interrupted

    @property
    def _is_called_off(self) -> bool:
        # When a client dies, the scheduler releases its actors.
        return self._is_stopped.is_set() or self._key not in self.worker.state.actors


def _make_acceptor(worker: Worker) -> Callable[..., Awaitable[None]]:
    async def accept(comm: Comm, key: str, child: int) -> None:
        """Dask reads no more from ``comm`` until this returns."""
        actor: Any = worker.state.actors.get(key)
        if actor is None:
            comm.abort()
            return
        await comm.write("accepted")
        actor.arrivals[child].put(link := Link.over(comm, actor.check))
        await actor.hold(link)

    return accept


class DaskCollective(Collective):
    """What the work's thread sees of the other workers and of the client."""

    def __init__(
        self, actor: WorkerActor, loop: asyncio.AbstractEventLoop, rank: int, addresses: Addresses
    ) -> None:
        self.rank, self.size = rank, len(addresses)
        self._actor, self._loop = actor, loop
        self.n_threads: int = actor.worker.state.nthreads
        self.n_meetings = 0
        if rank:
            parent, child = divmod(rank - 1, FAN_IN)
            linking = actor.link_to(*addresses[parent], child)
            self._parent = self._wait(asyncio.run_coroutine_threadsafe(linking, loop).result)
        arrivals = actor.arrivals[: max(0, self.size - 1 - FAN_IN * rank)]
        self._children: list[Link] = [self._wait(each.get) for each in arrivals]

    @property
    def n_bytes(self) -> int:
        """On the link to the first child."""
        return self._children[0].n_bytes if self._children else 0

    def combine(
        self, part: T, decide: Callable[[list[T]], R], merge: Callable[[list[T]], T] | None = None
    ) -> R:
        self.n_meetings += 1
        parts = [part, *(each for link in self._children for each in from_frames(link.receive()))]
        if self.rank == 0:
            decision = decide(parts)
            told = to_frames(decision) if self._children else []
        else:
            self._parent.send(to_frames([merge(parts)] if merge and self._children else parts))
            decision = from_frames(told := self._parent.receive())
        for link in self._children:
            link.send(told)
        return decision

    def warn(self, text: str | Warning, stacklevel: int = 1) -> None:
        self.tell_client("warn", text)

    def tell_client(self, handler: str, *arguments: Any) -> None:
        """Have the client call one of its handlers soon. Only the leader is heard."""
        self._actor.check()
        if self.rank == 0:
            self._actor.messages.put(pickle.dumps((handler, arguments, False)))

    def ask_client(self, handler: str, *arguments: Any) -> Any:
        """Have the client call one of its handlers now, and give every actor the answer."""

        def ask() -> Any:
            self._actor.messages.put(pickle.dumps((handler, arguments, True)))
            self._loop.call_soon_threadsafe(self._actor.is_urgent.set)
            return self._wait(self._actor.answers.get)

        return self.agree(ask)

    def _wait(self, receive: Callable[..., T]) -> T:
        while True:
            self._actor.check()
            with suppress(TimeoutError, queue.Empty):
                return receive(timeout=POLL_SECONDS)


def _pickled_failure(error: BaseException) -> bytes:
    trace = "".join(traceback.format_exception(error))
    error.add_note(f"On a worker:\n{trace}")
    with suppress(Exception):  # A user's own error may hold anything.
        pickle.loads(pickled := cloudpickle.dumps((None, error)))
        return pickled
    return pickle.dumps((None, RuntimeError(trace)))
