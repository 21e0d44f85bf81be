"""Compiled kernels on disk.

A file's name holds a hash of all that its code depends on: the CPU, LLVM, Numba's settings, and
the sources of the kernel's module, of the compiler, and of every tabwise module that those import.
"""

import functools
import hashlib
import itertools
import os
import platform
import re
import sys
import threading
from collections.abc import Callable
from contextlib import suppress
from pathlib import Path
from typing import Any

_PACKAGE = Path(__file__).parents[1]
_IMPORT = re.compile(r"^from (tabwise[\w.]*) import (\([^)]*|.*)", re.MULTILINE)
_DIGEST_SIZE = hashlib.sha256().digest_size
_HARMLESS_SETTINGS = ("NUMBA_CACHE_DIR", "NUMBA_NUM_THREADS")
_PROCESSOR_FIELDS = ("vendor_id", "cpu family", "model", "flags")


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
    source = Path(sys.modules[function.__module__].__file__ or "")
    name = f"{source.stem}.{function.__name__}-{_fingerprint(source)}.kernel"
    if chosen := os.environ.get("NUMBA_CACHE_DIR"):
        return [Path(chosen, "tabwise", name)]
    paths = [source.parent / "__pycache__" / name]
    with suppress(RuntimeError):  # A user may have no home.
        user_cache = os.environ.get("XDG_CACHE_HOME") or Path.home() / ".cache"
        paths.append(Path(user_cache, "tabwise", name))
    return paths


@functools.cache
def _fingerprint(source: Path) -> str:
    seen, pending = set(), [source, _PACKAGE / "jit" / "compiler.py"]
    while pending:
        if (path := pending.pop()) not in seen:
            seen.add(path)
            pending += _inspect(path)[1]
    digests = sorted(_inspect(path)[0] for path in seen)
    return hashlib.sha256(b"".join([_environment(), *digests])).hexdigest()[:20]


@functools.cache
def _inspect(source: Path) -> tuple[bytes, list[Path]]:
    """A source file's hash, and the files of the tabwise modules that it imports at its top."""
    text = source.read_text("utf-8")
    places = []
    for module, names in _IMPORT.findall(text):
        place = _PACKAGE.joinpath(*module.split(".")[1:])
        places.append(place.with_suffix(".py"))
        if place.is_dir():
            places[-1:] = [
                place / f"{name}.py" for name in ("__init__", *re.findall(r"\w+", names))
            ]
    return hashlib.sha256(text.encode()).digest(), [path for path in places if path.is_file()]


@functools.cache
def _environment() -> bytes:
    import llvmlite

    settings = sorted(
        item
        for item in os.environ.items()
        if item[0].startswith("NUMBA_") and item[0] not in _HARMLESS_SETTINGS
    )
    machine = sys.platform, _processor_from_linux() or _processor_from_llvm()
    return repr((llvmlite.__version__, machine, settings)).encode()


def _processor_from_linux() -> list[str]:
    """What tells one x86 processor from another, found without the cost of loading LLVM."""
    with suppress(OSError), open("/proc/cpuinfo", encoding="utf-8", errors="replace") as file:
        first = itertools.takewhile(str.strip, file)
        lines = [line for line in first if line.partition(":")[0].strip() in _PROCESSOR_FIELDS]
        # An emulator shows its host's processor, which is then of another kind.
        if len(lines) == len(_PROCESSOR_FIELDS) and platform.machine() == "x86_64":
            return lines
    return []


def _processor_from_llvm() -> list[str]:
    import llvmlite.binding as llvm

    found = [llvm.get_process_triple(), llvm.get_host_cpu_name()]
    with suppress(RuntimeError):  # Some platforms cannot list their features.
        found.append(llvm.get_host_cpu_features().flatten())
    return found
