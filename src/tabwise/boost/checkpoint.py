"""Keep a fit's progress on disk, so that the same call resumes to the same model.

A fit is a fixed sequence of runs. The file holds each run's forest and history so far, and the
training scores of the run in progress.
"""

import hashlib
import json
import os
import time
from collections.abc import Iterable, Iterator
from contextlib import suppress
from dataclasses import dataclass, fields
from typing import Any

import numpy as np

from tabwise.boost.dataset import Dataset
from tabwise.boost.monitor import History
from tabwise.forest.forest import Forest
from tabwise.portable import to_portable
from tabwise.storage import StrPath, check_writable, read_archive, write_archive
from tabwise.table import SparseTable

_LEAST_SECONDS = 1.0
_WORK_PER_WRITE = 20  # Writing takes at most a twentieth of the time.


@dataclass(frozen=True)
class Progress:
    forest: Forest
    history: History
    scores: np.ndarray | None = None  # None once the run has ended.


class Checkpoint:
    """With no path it stores nothing."""

    def __init__(
        self, path: StrPath | None, parameters: dict[str, Any], datasets: Iterable[Dataset]
    ) -> None:
        self._path, self._runs, self._current = path, list[Progress](), -1
        self._next_write = np.inf if path is None else time.monotonic() + _LEAST_SECONDS
        if path is not None:
            self._fingerprint = _fingerprint(parameters, datasets)
            if os.path.exists(path):
                self._read(path)
            check_writable(path)

    @property
    def is_due(self) -> bool:
        return time.monotonic() >= self._next_write

    def begin_run(self) -> Progress | None:
        """Move on to the fit's next run, and return how far it had come, if it had begun."""
        self._current += 1
        return self._runs[self._current] if self._current < len(self._runs) else None

    def note(self, progress: Progress) -> None:
        """Remember the current run's progress, and write the file if that is due."""
        if self._path is None:
            return
        self._runs[self._current :] = [progress]
        if self.is_due:
            started = time.monotonic()
            self._write(self._path)
            now = time.monotonic()
            self._next_write = now + max(_LEAST_SECONDS, _WORK_PER_WRITE * (now - started))

    def remove(self) -> None:
        if self._path is not None:
            with suppress(FileNotFoundError):
                os.remove(self._path)

    def _write(self, path: StrPath) -> None:
        runs, arrays = [], dict[str, np.ndarray]()
        for number, progress in enumerate(self._runs):
            forest, parts = progress.forest.to_arrays()
            if progress.scores is not None:
                parts["scores"] = progress.scores
            arrays |= {f"{number}_{part}": array for part, array in parts.items()}
            runs.append([forest, json.dumps(progress.history)])
        write_archive(path, {"checkpoint_of": self._fingerprint, "runs": runs}, arrays)

    def _read(self, path: StrPath) -> None:
        manifest, arrays = read_archive(path)
        if manifest.get("checkpoint_of") != self._fingerprint:
            raise ValueError(
                f"checkpoint={os.fspath(path)!r} is not a checkpoint of this data with these "
                "parameters. Remove the file, or name another."
            )
        for number, (forest, history) in enumerate(manifest["runs"]):
            prefix = f"{number}_"
            parts = {k.removeprefix(prefix): v for k, v in arrays.items() if k.startswith(prefix)}
            trees = Forest.from_arrays(forest, parts)
            self._runs.append(Progress(trees, json.loads(history), parts.get("scores")))


def _fingerprint(parameters: dict[str, Any], datasets: Iterable[Dataset]) -> str:
    digest = hashlib.sha256(repr(to_portable(parameters)).encode())
    for data in datasets:
        for array in _arrays(data):
            digest.update(f"{array.dtype}{array.shape}".encode())
            digest.update(
                array.tobytes() if array.dtype != object else repr(array.tolist()).encode()
            )
    return digest.hexdigest()


def _arrays(data: Dataset) -> Iterator[np.ndarray]:
    if isinstance(data.table, SparseTable):
        yield from (data.table.matrix.indptr, data.table.matrix.indices, data.table.matrix.data)
    else:
        yield from data.table.columns
    yield from (np.asarray(getattr(data, field.name)) for field in fields(data)[1:])
