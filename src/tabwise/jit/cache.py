"""Compiled kernels on disk.

A file's name holds a hash of all that its code depends on: the CPU, LLVM, Numba's settings, and
the sources of this package and of every kernel module beside the kernel's own. So kernels take
their helpers and constants only from those modules.
"""

import functools
import hashlib
import os
import sys
import threading
from collections.abc import Callable
from contextlib import suppress
from pathlib import Path
from typing import Any

_DIGEST_SIZE = hashlib.sha256().digest_size
_HARMLESS_SETTINGS = ("NUMBA_CACHE_DIR", "NUMBA_NUM_THREADS")


def read(function: Callable[..., Any]) -> tuple[str, bytes] | None:
    """Return a kernel's symbol and object code, unless they are absent or damaged."""
    for path in _paths(function):
        with suppress(OSError):
            content = path.read_bytes()
            digest, body = content[:_DIGEST_SIZE], content[_DIGEST_SIZE:]
            if hashlib.sha256(body).digest() == digest:
                symbol, _, code = body.partition(b"\n")
                return symbol.decode(), code
    return None


def write(function: Callable[..., Any], symbol: str, code: bytes) -> None:
    """Store a kernel in the first place that can be written, if there is one."""
    body = symbol.encode() + b"\n" + code
    for path in _paths(function):
        # Renaming makes the write whole, so processes that compile at once do no harm.
        draft = path.with_suffix(f".{os.getpid()}-{threading.get_ident()}")
        try:
            path.parent.mkdir(parents=True, exist_ok=True)
            draft.write_bytes(hashlib.sha256(body).digest() + body)
            draft.replace(path)
            return
        except OSError:
            with suppress(OSError):
                draft.unlink()


def _paths(function: Callable[..., Any]) -> list[Path]:
    source = Path(function.__code__.co_filename)
    name = f"{source.stem}.{function.__name__}-{_fingerprint(source.parent)}.kernel"
    if chosen := os.environ.get("NUMBA_CACHE_DIR"):
        return [Path(chosen, "tabwise", name)]
    paths = [source.parent / "__pycache__" / name]
    with suppress(RuntimeError):  # A user may have no home.
        user_cache = os.environ.get("XDG_CACHE_HOME") or Path.home() / ".cache"
        paths.append(Path(user_cache, "tabwise", name))
    return paths


@functools.cache
def _fingerprint(folder: Path) -> str:
    import llvmlite
    import llvmlite.binding as llvm

    settings = sorted(
        item
        for item in os.environ.items()
        if item[0].startswith("NUMBA_") and item[0] not in _HARMLESS_SETTINGS
    )
    machine = [sys.platform, llvm.get_process_triple(), llvm.get_host_cpu_name()]
    with suppress(RuntimeError):  # Some platforms cannot list their features.
        machine.append(llvm.get_host_cpu_features().flatten())
    digest = hashlib.sha256(repr((llvmlite.__version__, machine, settings)).encode())
    here = Path(__file__).parent
    for path in sorted(here.glob("*.py")) + sorted(folder.glob("*.py")):
        text = path.read_bytes()
        if path.parent == here or b"tabwise.jit" in text:
            digest.update(text)
    return digest.hexdigest()[:20]
