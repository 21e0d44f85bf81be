"""A lasting connection between the threads that run the work on two Dask workers.

Dask makes the connection, to the worker's usual port and under its usual TLS. But a message through
Dask wakes four threads and is copied several times, which takes longer than summing the histograms
that it holds. So once a connection over TCP stands, the two threads use its socket directly.
"""

import asyncio
import pickle
import socket
import struct
from collections.abc import Callable, Coroutine, Sequence
from contextlib import suppress
from typing import Any

from distributed.comm import Comm
from distributed.comm.tcp import TCP
from distributed.protocol import to_serialize

from tabwise.support.spare_memory import SpareMemory

POLL_SECONDS = 0.2  # How often a waiting thread looks up.
_SMALL_BYTES = 2**16  # Copying this much costs no more than another call to the system.

Frames = Sequence[memoryview]


class Interrupted(Exception):
    """Another actor was lost, or the client has called the work off."""


def to_frames(value: Any) -> Frames:
    """A pickle, and after it the memory of each array that it names, which is not copied."""
    arrays: list[pickle.PickleBuffer] = []
    pickled = pickle.dumps(value, pickle.HIGHEST_PROTOCOL, buffer_callback=arrays.append)
    return [memoryview(pickled), *(array.raw() for array in arrays)]


def from_frames(frames: Frames) -> Any:
    return pickle.loads(frames[0], buffers=frames[1:])


class Link:
    """Sends through Dask's event loop, as any of its transports can.

    It is made and closed on that loop, and used on one other thread. ``check`` raises
    `Interrupted` if waiting has become pointless.
    """

    def __init__(self, comm: Comm, check: Callable[[], None]) -> None:
        self._comm, self._check, self._loop = comm, check, asyncio.get_running_loop()
        self.n_bytes = 0  # In both directions.

    @staticmethod
    def over(comm: Comm, check: Callable[[], None]) -> "Link":
        """The fastest link that this connection allows. Nothing may be on its way through it."""
        return _SocketLink(comm, check) if isinstance(comm, TCP) else Link(comm, check)

    def send(self, frames: Frames) -> None:
        self._guarded(self._send, frames)
        self.n_bytes += sum(map(len, frames))

    def receive(self) -> Frames:
        frames = self._guarded(self._receive)
        self.n_bytes += sum(map(len, frames))
        return frames

    def close(self) -> None:
        self._comm.abort()

    def _guarded(self, action: Callable[..., Any], *arguments: Any) -> Any:
        self._check()
        try:
            return action(*arguments)
        except OSError as error:
            raise Interrupted(f"the link to {self._comm.peer_address} broke: {error}") from error

    def _send(self, frames: Frames) -> None:
        self._on_loop(self._comm.write([to_serialize(bytes(frame)) for frame in frames]))

    def _receive(self) -> Frames:
        return [memoryview(bytearray(frame)) for frame in self._on_loop(self._comm.read())]

    def _on_loop(self, step: Coroutine[Any, Any, Any]) -> Any:
        done = asyncio.run_coroutine_threadsafe(step, self._loop)
        while not done.done():
            self._check()
            with suppress(TimeoutError):
                done.exception(POLL_SECONDS)
        return done.result()


class _SocketLink(Link):
    """A message is its number of frames, their sizes, and then the frames."""

    def __init__(self, comm: TCP, check: Callable[[], None]) -> None:
        super().__init__(comm, check)
        assert comm.stream is not None
        self._socket, self._memory = comm.stream.socket, SpareMemory()
        comm.stream.io_loop.remove_handler(self._socket)  # Or the loop would read it too.
        self._socket.settimeout(POLL_SECONDS)
        if hasattr(socket, "TCP_USER_TIMEOUT"):
            # Dask has Linux drop a connection whose data stay unread for long, but here the reader
            # may just be busy. The client notices a worker that is really lost.
            self._socket.setsockopt(socket.IPPROTO_TCP, socket.TCP_USER_TIMEOUT, 0)

    def _send(self, frames: Frames) -> None:
        waiting = struct.pack(f"<{1 + len(frames)}q", len(frames), *map(len, frames))
        for frame in frames:
            if len(frame) > _SMALL_BYTES or len(waiting) > _SMALL_BYTES:
                self._move(self._socket.send, memoryview(waiting))
                self._move(self._socket.send, frame)
                waiting = b""
            else:
                waiting += frame
        self._move(self._socket.send, memoryview(waiting))

    def _receive(self) -> Frames:
        (n_frames,) = self._read_numbers(1)
        return [self._read(size) for size in self._read_numbers(n_frames)]

    def _read_numbers(self, count: int) -> tuple[int, ...]:
        self._move(self._socket.recv_into, words := memoryview(bytearray(8 * count)))
        return struct.unpack(f"<{count}q", words)

    def _read(self, n_bytes: int) -> memoryview:
        frame = self._memory.take(n_bytes)
        self._move(self._socket.recv_into, frame)
        return frame

    def _move(self, transfer: Callable[[memoryview], int], left: memoryview) -> None:
        while left:
            try:
                n_moved = transfer(left)
            except TimeoutError:
                self._check()
                continue
            if n_moved == 0:
                raise ConnectionError("its other end has closed")
            left = left[n_moved:]
