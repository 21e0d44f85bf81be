"""Text in any encoding, as a stream of UTF-8.

A byte-order mark settles the encoding. Otherwise the choice waits for the first byte that is not
ASCII, which may lie deep in the file: until then all candidates agree.
"""

import codecs
import re
from collections.abc import Iterator
from itertools import chain

from tabwise.table.files import limits
from tabwise.table.files.options import Log, ReadError, ReadOptions
from tabwise.table.files.source import Source

# UTF-32 comes first: its little-endian mark begins with that of UTF-16.
_MARKS = (
    (codecs.BOM_UTF32_LE, "utf-32"),
    (codecs.BOM_UTF32_BE, "utf-32"),
    (codecs.BOM_UTF16_LE, "utf-16"),
    (codecs.BOM_UTF16_BE, "utf-16"),
    (codecs.BOM_UTF8, "utf-8"),
)
# What spreadsheets write outside the Latin alphabet: Cyrillic, Chinese, Japanese, Korean, Greek,
# Hebrew, Arabic and Thai. A short list keeps the detector from choosing something exotic.
_OTHER_SCRIPTS = [
    *("cp1251", "koi8_r", "gb18030", "big5", "cp932", "euc_jp", "cp949"),
    *("cp1253", "cp1255", "cp1256", "cp874"),
]
_SAMPLE_BYTES = 1 << 16
_CONTROL_CODES = re.compile("[\x02-\x08\x0e-\x19]")
_ASCII = bytes(range(128))


class Text:
    def __init__(self, source: Source, options: ReadOptions, log: Log) -> None:
        self.source, self._options, self._log = source, options, log
        start = source.start(_SAMPLE_BYTES)
        self._encoding = self._given() or _marked(start)
        sample = start.decode(self._encoding or "latin-1", "replace")
        # One byte in 14 of random data is such a code. Text has none, or a few.
        if len(_CONTROL_CODES.findall(sample)) > max(4, len(sample) // 40):
            raise ReadError("it is neither text nor a Parquet, Arrow or Excel file.")

    def _given(self) -> str | None:
        name = self._options.encoding
        if name is None:
            return None
        try:
            "".encode(name)
        except LookupError:
            raise ReadError(f"{self._options.spell('encoding', name)} is not known.") from None
        return codecs.lookup(name).name

    def chunks(self, size: int) -> Iterator[bytes]:
        """Yield UTF-8 without its mark. What was UTF-8 already is checked by whoever parses it."""
        chunks = self._convert(self.source.chunks(size))
        yield next(chunks, b"").removeprefix(codecs.BOM_UTF8)
        yield from chunks

    def _convert(self, chunks: Iterator[bytes]) -> Iterator[bytes]:
        decoder = None
        for chunk in chunks:
            if self._encoding is None and not chunk.isascii():
                # A character may straddle two chunks, so the guess sees the next one as well.
                chunk += next(chunks, b"")
                self._encoding = self._guess(chunk)
            if self._encoding in (None, "utf-8"):
                yield chunk
                continue
            decoder = decoder or codecs.getincrementaldecoder(str(self._encoding))()
            yield self._decode(decoder, chunk)
        if decoder:
            yield self._decode(decoder, b"")

    def _decode(self, decoder: codecs.IncrementalDecoder, chunk: bytes) -> bytes:
        try:
            return decoder.decode(chunk, final=not chunk).encode()
        except UnicodeError as error:
            raise ReadError(
                f"it is not valid {self._encoding} ({error}). Name its encoding with "
                f"{self._options.spell('encoding')}."
            ) from None

    def _guess(self, chunk: bytes) -> str:
        sample = _foreign_sample(chunk)
        as_utf8 = sample.decode("utf-8", "replace")
        invalid = as_utf8.count("\ufffd") - sample.count("\ufffd".encode())
        valid = len(as_utf8) - len(as_utf8.encode("ascii", "ignore")) - invalid
        # Other encodings form valid UTF-8 only by chance, so this is UTF-8, perhaps with damage.
        if valid > invalid:
            return "utf-8"
        encoding = _legacy_encoding(sample)
        word = re.search(r"\w{0,20}[^\0-\x7f]\w{0,20}", sample.decode(encoding, "replace"))
        self._log.warn(
            f"The text is not UTF-8 and was read as {encoding}, as in {word and word[0]!r}. "
            f"If that is wrong, use {self._options.spell('encoding')}."
        )
        return encoding

    def decode(self, data: bytes, first_line: int) -> str:
        try:
            return data.decode()
        except UnicodeDecodeError as error:
            line = first_line + len((data[: error.start] + b".").splitlines()) - 1
            raise ReadError(
                f"line {line} has the byte {data[error.start]:#x}, which is not UTF-8 like the "
                f"rest. Mend it, or name the encoding with {self._options.spell('encoding')}."
            ) from None

    def whole_lines(self, size: int) -> Iterator[tuple[bytes, int]]:
        """Yield blocks of lines that each end in LF, with the number of the first line."""
        rest, line = b"", 1
        for chunk in chain(self.chunks(size), [b"\n"]):
            data = rest + chunk
            # A CR at the very end may be half of a CRLF.
            end = max(data.rfind(b"\n"), data.rfind(b"\r", 0, -1)) + 1
            block, rest = data[:end], data[end:]
            if b"\r" in block:
                block = block.replace(b"\r\n", b"\n").replace(b"\r", b"\n")
            if block:
                yield block, line
            line += block.count(b"\n")
            limits.check_line(len(rest), line)


def _marked(start: bytes) -> str | None:
    for mark, encoding in _MARKS:
        if start.startswith(mark):
            return encoding
    # Without a mark, UTF-16 shows as a zero in every other byte of its digits and separators.
    even, odd = start[0::2].count(0), start[1::2].count(0)
    if max(even, odd) > len(start) / 8 and max(even, odd) > 8 * min(even, odd):
        return "utf-16-le" if odd > even else "utf-16-be"
    return None


def _foreign_sample(chunk: bytes) -> bytes:
    """Some stretches of the chunk that are not ASCII, each cut between two characters."""
    first = len(chunk) - len(chunk.lstrip(_ASCII))
    start = max(chunk.rfind(b"\n", 0, first) + 1, first - 20)
    lines = chunk[start : start + 16 * _SAMPLE_BYTES].splitlines()
    return b"\n".join(line for line in lines if not line.isascii())[:_SAMPLE_BYTES]


def _legacy_encoding(sample: bytes) -> str:
    # Accents stand among plain letters, whereas other scripts fill whole words with high bytes.
    # The detector is unreliable on the first kind, where Windows-1252 is by far the likeliest.
    runs = [len(run) for run in re.findall(rb"[\x80-\xff]+", sample)]
    if 2 * sum(length for length in runs if length >= 3) > sum(runs):
        from charset_normalizer import from_bytes

        words = b" ".join(re.findall(rb"[\x80-\xff][\x40-\xff]*", sample))
        if match := from_bytes(words, cp_isolation=_OTHER_SCRIPTS).best():
            return match.encoding
    return "cp1252"
