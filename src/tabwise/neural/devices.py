"""Where and how PyTorch runs: the device, its precision, its threads and its random state."""

import threading
from collections.abc import Iterator
from contextlib import contextmanager
from typing import Any

import joblib
import llvmlite.binding as llvm
import numpy as np
import torch

from tabwise.neural.checks import check_count, check_flag

# PyTorch has one random generator per device and process. Fits on different threads take turns,
# or each would draw the other's numbers.
_RANDOM_STATE_LOCK = threading.RLock()


def is_present(name: Any) -> bool:
    try:
        device = torch.device(name)
    except (RuntimeError, TypeError):
        return False
    if device.type == "cuda":
        return (device.index or 0) < torch.cuda.device_count()
    return device.type == "cpu" or (device.type == "mps" and torch.backends.mps.is_available())


def choose_device(name: Any) -> torch.device:
    present = [kind for kind in ("cuda", "mps", "cpu") if is_present(kind)]
    if name == "auto":
        return torch.device(present[0])
    if not isinstance(name, str) or not is_present(name):
        choices = ", ".join(map(repr, ["auto", *present]))
        raise ValueError(f"device must be one of {choices} on this machine, not {name!r}.")
    return torch.device(name)


def uses_bfloat16(mixed_precision: bool | None, device: torch.device, pays_on_cpu: bool) -> bool:
    """Unset, it is on only where the hardware has it. Emulated, it is many times slower."""
    if mixed_precision is not None:
        check_flag("mixed_precision", mixed_precision)
        return bool(mixed_precision)
    if device.type == "cpu":
        return pays_on_cpu and cpu_has_bfloat16()
    return device.type == "cuda" and torch.cuda.is_bf16_supported(including_emulation=False)


def cpu_has_bfloat16() -> bool:
    """PyTorch 2.6 has no public way to ask."""
    return bool(llvm.get_host_cpu_features().get("avx512bf16"))


def floats_per_piece(device: torch.device) -> int:
    """The size of the largest activation to work on at once; on a CPU, it should stay in cache."""
    return 2**21 if device.type == "cpu" else 2**26


@contextmanager
def threads(n_jobs: int | None) -> Iterator[None]:
    """Unset leaves PyTorch's own choice; -1 is every CPU, -2 all but one."""
    if n_jobs is None:
        yield
        return
    check_count("n_jobs", n_jobs, low=-1024, high=1024)
    if n_jobs == 0:
        raise ValueError("n_jobs must not be 0: give a number of threads, or -1 for every CPU.")
    before = torch.get_num_threads()
    torch.set_num_threads(int(n_jobs) if n_jobs > 0 else max(1, joblib.cpu_count() + 1 + n_jobs))
    try:
        yield
    finally:
        torch.set_num_threads(before)


@contextmanager
def private_random_state(device: torch.device) -> Iterator[None]:
    """Leave the caller's random streams as they were."""
    others = [] if device.type == "cpu" else [device]
    kind = device.type if others else "cuda"
    with _RANDOM_STATE_LOCK, torch.random.fork_rng(others, device_type=kind):
        yield


def seed_iteration(seed: int, iteration: int, device: torch.device) -> None:
    """Each iteration has its own stream, so resuming needs no generator's state."""
    mixed = int(np.random.SeedSequence([seed, iteration]).generate_state(1)[0])
    torch.default_generator.manual_seed(mixed)
    if device.type == "cuda":
        with torch.cuda.device(device):
            torch.cuda.manual_seed(mixed)
    elif device.type == "mps":
        torch.mps.manual_seed(mixed)
