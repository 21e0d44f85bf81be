"""A file from which a killed fit goes on to the very model that it would have reached.

It is written between iterations, in the model file's format, and holds a digest of the data and
parameters so that no other fit resumes from it.
"""

import hashlib
import json
import os
import time
from collections.abc import Iterable
from contextlib import suppress
from typing import Any

import numpy as np

from tabwise.neural.model import section, tensors, to_section
from tabwise.neural.training.history import History
from tabwise.neural.training.iterations import Iteration
from tabwise.persistence.archive import StrPath, check_writable, read_archive, write_archive
from tabwise.portable import to_portable

# After a write, this many times its duration must pass before the next: it costs at most 2%.
_WORK_PER_WRITE = 50


def digest(parameters: dict[str, Any], arrays: Iterable[np.ndarray]) -> str:
    hashed = hashlib.sha256(json.dumps(to_portable(parameters)).encode())
    for array in arrays:
        hashed.update(repr(array.shape).encode())
        hashed.update(np.ascontiguousarray(array).reshape(-1).data)
    return hashed.hexdigest()


def predates_presets(path: Any) -> bool:
    """Whether there is a checkpoint from when the papers' protocol was the only one."""
    is_file = isinstance(path, str | os.PathLike) and os.path.isfile(path)
    return is_file and read_archive(path)[0].get("preset") is None


class Checkpoint:
    """`preset` is None for a file that predates presets, so that a second kill leaves it so."""

    def __init__(self, path: StrPath, fit_digest: str, preset: str | None) -> None:
        check_writable(path)
        if os.path.exists(path) and not os.path.isfile(path):
            raise ValueError(f"checkpoint={os.fspath(path)!r} must be an ordinary file.")
        self.path, self.fit_digest, self.preset = path, fit_digest, preset
        self._next_write = 0.0

    def resume(self, iteration: Iteration) -> History:
        """Put the iteration and its module where the file has them, if there is a file."""
        if not os.path.exists(self.path):
            return History()
        manifest, arrays = read_archive(self.path)
        written_by = manifest.get("checkpoint_of"), manifest.get("preset")
        if written_by != (self.fit_digest, self.preset):
            raise ValueError(
                f"{os.fspath(self.path)!r} is not a checkpoint of this fit: the data or the "
                "parameters differ. Remove it to start again, or give checkpoint another path."
            )
        iteration.optimizer.module.load_state_dict(tensors(section(arrays, "module")))
        iteration.restore(tensors(section(arrays, "routine")))
        best_weights = tensors(section(arrays, "best"))
        return History(manifest["losses"], manifest["scores"], manifest["best"], best_weights)

    def write_if_due(self, iteration: Iteration, history: History) -> None:
        started = time.monotonic()
        if started < self._next_write:
            return
        manifest = {
            "checkpoint_of": self.fit_digest,
            "preset": self.preset,
            "losses": history.losses,
            "scores": history.scores,
            "best": history.best,
        }
        arrays = (
            to_section(iteration.optimizer.module.state_dict(), "module")
            | to_section(iteration.state(), "routine")
            | to_section(history.best_weights, "best")
        )
        write_archive(self.path, manifest, arrays)
        ended = time.monotonic()
        self._next_write = ended + _WORK_PER_WRITE * (ended - started)

    def remove(self) -> None:
        with suppress(FileNotFoundError):
            os.unlink(self.path)
