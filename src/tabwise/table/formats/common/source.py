"""The bytes of a file, unpacked, as often as they are asked for.

The readers look at the start of a file before they read it, and sometimes come back for one
column. So a pipe is first copied to a temporary file, which also keeps memory bounded.
"""

import bz2
import gzip
import io
import lzma
import os
import shutil
import sys
import tempfile
import zipfile
import zlib
from collections.abc import Callable, Iterator
from contextlib import ExitStack, contextmanager
from pathlib import Path
from typing import IO, Any

from tabwise.table import limits
from tabwise.table.options import ReadError, listed

_PACKERS: dict[bytes, Callable[..., Any]] = {
    b"\x1f\x8b\x08": gzip.open,
    b"\xfd7zXZ\x00": lzma.open,
    **{b"BZh%d1AY&SY" % level: bz2.open for level in range(1, 10)},
}
_PACKED_SUFFIXES = {".gz", ".bz2", ".xz", ".zip"}
_ZSTANDARD = b"\x28\xb5\x2f\xfd"
_ZIP = b"PK\x03\x04"
# zipfile raises RuntimeError for a password, and NotImplementedError for a method it lacks.
UNPACKING_FAULTS = (
    EOFError,
    OSError,
    RuntimeError,
    ValueError,
    lzma.LZMAError,
    zipfile.BadZipFile,
    zlib.error,
)
_COPY_BYTES = 1 << 20

Readable = str | os.PathLike[str] | IO[bytes] | IO[str]


def describe(source: Readable) -> str:
    if source == "-":
        return "standard input"
    name = source if isinstance(source, str | os.PathLike) else getattr(source, "name", None)
    return os.fspath(name) if isinstance(name, str | os.PathLike) else "the stream"


class Source:
    """A local file or a stream. `cleanup` removes whatever had to be copied."""

    def __init__(self, source: Readable, cleanup: ExitStack) -> None:
        self._cleanup = cleanup
        self.path = self._locate(source)
        self.size = self.path.stat().st_size
        self._bytes_read = 0
        with self.path.open("rb") as file:
            start = file.read(16)
        if start.startswith(_ZSTANDARD):
            raise ReadError("it is compressed with Zstandard. Pipe it through `zstd -dc`.")
        self._unpack = next((f for magic, f in _PACKERS.items() if start.startswith(magic)), None)
        self._member = self._only_member() if start.startswith(_ZIP) else None
        self.suffix = _inner_suffix(self._member or describe(source))

    def _locate(self, source: Readable) -> Path:
        if source == "-":
            return self._copy(_read_all(sys.stdin.buffer))
        if not isinstance(source, str | os.PathLike):
            if not hasattr(source, "read"):
                raise TypeError(f"Expected a path or an open file, not {type(source).__name__}.")
            return self._copy(_read_all(source))
        # An absolute path is never mistaken for a URL by the libraries underneath.
        path = Path(os.path.expanduser(source)).absolute()
        if path.is_dir():
            raise ReadError("it is a folder. Name one file in it.")
        if path.is_file():
            return path
        with open(os.path.expanduser(source), "rb") as pipe:
            return self._copy(_read_all(pipe))

    def _copy(self, chunks: Iterator[bytes]) -> Path:
        folder = tempfile.mkdtemp(prefix="tabwise-")
        self._cleanup.callback(shutil.rmtree, folder, ignore_errors=True)
        path = Path(folder, "table")
        try:
            with path.open("wb") as file:
                file.writelines(chunks)
        except OSError as error:
            # A full disk names no file, and this one need not be the disk of the user's own files.
            if error.errno and not error.filename:
                error.filename = os.fspath(path)
            raise
        return path

    def _only_member(self) -> str | None:
        """The one file in a zip archive, or None if the archive is itself a workbook."""
        with unpacking(), zipfile.ZipFile(self.path) as archive:
            names = archive.namelist()
        if "[Content_Types].xml" in names or "mimetype" in names:
            return None
        # macOS adds a shadow of each file to the archives that it makes.
        names = [name for name in names if not name.endswith("/") and "__MACOSX" not in name]
        if len(names) != 1:
            raise ReadError(f"the archive must hold one table, and holds: {listed(names)}.")
        return names[0]

    @property
    def is_packed(self) -> bool:
        return bool(self._unpack or self._member)

    def chunks(self, size: int) -> Iterator[bytes]:
        """Yield the unpacked bytes from the start. `share_read` follows, for progress bars."""
        with ExitStack() as stack:
            file = stream = stack.enter_context(self.path.open("rb"))
            if self.is_packed:
                stack.enter_context(unpacking())
                stream = stack.enter_context(self._open_packed(file))
            total = 0
            while chunk := stream.read(size):
                total += len(chunk)
                limits.check_unpacked(total, self.size)
                self._bytes_read = file.tell()
                yield chunk

    def share_read(self) -> float:
        return self._bytes_read / max(1, self.size)

    def _open_packed(self, file: io.BufferedReader) -> Any:
        if self._unpack:
            return self._unpack(file)
        return zipfile.ZipFile(file).open(str(self._member))

    def start(self, size: int) -> bytes:
        return next(self.chunks(size), b"")

    def unpacked_path(self) -> Path:
        """A plain file, for the formats that are read by seeking."""
        return self._copy(self.chunks(_COPY_BYTES)) if self.is_packed else self.path


@contextmanager
def unpacking() -> Iterator[None]:
    try:
        yield
    except ReadError:
        raise
    except UNPACKING_FAULTS as error:
        raise ReadError(f"it cannot be unpacked; it may be cut short ({error}).") from None


def _read_all(stream: IO[Any]) -> Iterator[bytes]:
    while chunk := stream.read(_COPY_BYTES):
        yield chunk.encode() if isinstance(chunk, str) else chunk


def _inner_suffix(name: str) -> str:
    suffixes = [suffix.lower() for suffix in Path(name).suffixes]
    return next((suffix for suffix in reversed(suffixes) if suffix not in _PACKED_SUFFIXES), "")
