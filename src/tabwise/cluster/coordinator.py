"""Run one function on every worker that has rows, and begin again when a worker is lost."""

import pickle
import warnings
from collections.abc import Callable, Mapping, Sequence
from concurrent.futures import CancelledError
from contextlib import suppress
from typing import Any

import cloudpickle
from distributed import Client, Future, KilledWorker, get_client

from tabwise.cluster import ClusterError
from tabwise.cluster.actor import DaskCollective, WorkerActor
from tabwise.cluster.links import Interrupted
from tabwise.cluster.placement import POLL_SECONDS, Placement, Shard, list_workers, wait_for

Work = Callable[[list[Shard], DaskCollective], Any]
# Losses in a row with nothing gained between them, as when the data is too large for the workers.
_MOST_RETRIES = 3
_LOSSES = (Interrupted, KilledWorker, OSError, CancelledError)


class _Raised(Exception):
    """Carries an error of the work or of a handler past the `except` for lost workers."""


def current_client() -> Client:
    try:
        client = get_client()
    except ValueError:
        raise ValueError(
            "Training on a Dask collection needs a cluster. Connect first, with "
            "dask.distributed.Client(address), or start one on this machine with Client()."
        ) from None
    if client.asynchronous:
        raise ValueError("Training on a Dask collection needs a client that is not asynchronous.")
    return client


def run_on_workers(
    client: Client,
    placements: Sequence[Placement],
    make_work: Callable[[], Work],
    handlers: Mapping[str, Callable[..., Any]],
    progress: Callable[[], object],
) -> Any:
    """The leader's result. The work is made anew for each attempt, so it can start where the last
    one stopped. ``progress()`` must change whenever that would be further on."""
    handlers = {"warn": warnings.warn, **handlers}
    n_retries, reached = 0, progress()
    while True:
        attempt = _Attempt(client, placements)
        try:
            return attempt.run(cloudpickle.dumps(make_work()), handlers)
        except _Raised as carrier:
            raise carrier.args[0] from carrier.args[0].__cause__
        except _LOSSES as error:
            n_retries, reached = 1 + n_retries * (progress() == reached), progress()
            if n_retries > _MOST_RETRIES:
                raise ClusterError(
                    f"A worker was lost {n_retries} times with no progress in between. They "
                    f"may be short of memory, or unable to reach one another. Last: {error}"
                ) from error
        finally:
            attempt.stop()


class _Attempt:
    def __init__(self, client: Client, placements: Sequence[Placement]) -> None:
        self._client, self._placements = client, placements
        self._futures: dict[str, Future] = {}  # Of the actors, by worker.
        self._actors: list[Any] = []

    def run(self, work: bytes, handlers: Mapping[str, Callable[..., Any]]) -> Any:
        self._start_actors()
        addresses = pickle.dumps([(worker, future.key) for worker, future in self._futures.items()])
        runs = [self._call(rank, "run", work, rank, addresses) for rank in range(len(self._actors))]
        answers: list[Any] = []
        while True:
            is_done = runs[0].done()  # Asked first, so that no message is left behind.
            collected = self._call(0, "collect", pickle.dumps(answers))
            while not collected.done():
                self._check(runs)
                with suppress(TimeoutError):
                    collected.result(timeout=2 * POLL_SECONDS)
            answers = []
            for name, arguments, must_answer in map(pickle.loads, pickle.loads(collected.result())):
                try:
                    answer = handlers[name](*arguments)
                except Exception as error:
                    raise _Raised(error) from None
                if must_answer:
                    answers.append(answer)
            if is_done:
                return self._outcome(runs[0])
            self._check(runs)

    def stop(self) -> None:
        stopping = []
        for rank in range(len(self._actors)):
            with suppress(*_LOSSES):
                stopping.append(self._call(rank, "stop"))
        for call in stopping:
            with suppress(Exception):  # Releasing the actor stops it too, a moment later.
                call.result(timeout=POLL_SECONDS)
        self._actors.clear()
        self._futures.clear()

    def _start_actors(self) -> None:
        client, placements = self._client, self._placements
        try:
            wait_for(client, [future for each in placements for future in each.futures()])
        except _LOSSES as error:
            raise ClusterError(f"A partition cannot be computed again: {error}") from error
        if not list_workers(client):
            wait_for(client, [client.submit(int, pure=False)])
        if not (workers := list_workers(client)):
            raise Interrupted("no worker is left")
        assigned = [placement.assign(workers) for placement in placements]
        for worker in workers:
            if any(worker in each for each in assigned):
                shards = [
                    placement.shard(worker, indices.get(worker, []))
                    for placement, indices in zip(placements, assigned, strict=True)
                ]
                self._futures[worker] = client.submit(
                    WorkerActor, shards, actor=True, workers=[worker], pure=False
                )
        wait_for(client, list(self._futures.values()), self._check_workers)
        self._actors = client.gather(list(self._futures.values()))

    def _call(self, rank: int, method: str, *arguments: Any) -> Any:
        try:
            return getattr(self._actors[rank], method)(*arguments)
        except RuntimeError as error:  # Dask's word for an actor that is lost.
            raise Interrupted(str(error)) from error

    def _check_workers(self) -> None:
        if gone := self._futures.keys() - set(list_workers(self._client)):
            raise Interrupted(f"the worker {min(gone)} is gone")

    def _check(self, runs: list[Any]) -> None:
        # Once the leader has finished, the others no longer matter.
        n_needed = 1 if runs[0].done() else len(runs)
        for worker, future in list(self._futures.items())[:n_needed]:
            if future.status != "finished":
                raise Interrupted(f"the worker {worker} is gone")
        for run in runs[1:n_needed]:
            if run.done():
                self._outcome(run)

    def _outcome(self, run: Any) -> Any:
        result, error = pickle.loads(run.result())
        if error is None:
            return result
        raise error if isinstance(error, Interrupted) else _Raised(error)
