"""Text in any encoding, as blocks of whole lines in UTF-8.

Unless the caller or a byte-order mark names the encoding, charset-normalizer does, from the first
lines that are not plain ASCII. They may lie deep in the file, and until then all candidates agree.
"""

import codecs
import math
import re
from collections.abc import Iterator

import numpy as np

from tabwise.table import limits
from tabwise.table.formats.common.source import Source
from tabwise.table.options import Log, ReadError, ReadOptions

# UTF-32 comes first: its little-endian mark begins with that of UTF-16.
_MARKS = {
    **dict.fromkeys([codecs.BOM_UTF32_LE, codecs.BOM_UTF32_BE], "utf-32"),
    **dict.fromkeys([codecs.BOM_UTF16_LE, codecs.BOM_UTF16_BE], "utf-16"),
    codecs.BOM_UTF8: "utf-8",
}
# The candidates, each with how much more "chaos" than the best one its text may show and still win.
# The library judges text as prose, so with no margins it takes "Köln" for Chinese, in UTF-8 too.
_ENCODINGS = {
    "utf_8": math.inf,  # Other encodings form valid UTF-8 only by rare chance.
    **dict.fromkeys(["cp1252", "latin_1"], 0.5),  # With less, a short row with "£12" is Japanese.
    # Cyrillic, East Asian, Greek, Hebrew, Arabic and Thai, as spreadsheets write them.
    **dict.fromkeys(["cp1251", "koi8_r", "gb18030", "big5", "cp932", "euc_jp", "cp949"], 0),
    **dict.fromkeys(["cp1253", "cp1255", "cp1256", "cp874"], 0),
}
# For a file with zero bytes. Latin-1 stands for all the above, in case the zeros are only padding.
_WIDE_ENCODINGS = {"latin_1": 0.5, "utf_16_le": 0, "utf_16_be": 0}
_START_BYTES, _SAMPLE_BYTES, _SEARCHED_BYTES = 1 << 16, 1 << 12, 1 << 20
_CONTROL_CODES = re.compile("[\x02-\x08\x0e-\x19]")
_ASCII, _FROM_ZERO_UP = bytes(range(128)), bytes(range(ord("0"), 256))
_REPLACEMENT = "\ufffd"


class Text:
    def __init__(self, source: Source, options: ReadOptions, log: Log) -> None:
        self.source, self._options, self._log = source, options, log
        try:
            "".encode(options.encoding or "utf-8")
        except LookupError:
            raise ReadError(
                f"{options.spell('encoding', options.encoding)} is not known."
            ) from None
        start = source.start(_START_BYTES)
        marked = (name for mark, name in _MARKS.items() if start.startswith(mark))
        self._encoding = options.encoding or next(marked, None)
        if self._encoding is None and (zero := start.rfind(0, 0, _SAMPLE_BYTES)) >= 0:
            # The pair of bytes that holds a zero ends a character of UTF-16.
            found = _detect(start[: (zero | 1) + 1], _WIDE_ENCODINGS)
            if found.startswith("utf"):
                self._adopt(found, start)
        sample = start.decode(self._encoding or "latin-1", "replace")
        # One byte in 14 of random data is such a code. Text has none, or a few.
        if len(_CONTROL_CODES.findall(sample)) > max(4, len(sample) // 40):
            raise ReadError("it is neither text nor a Parquet, Arrow or Excel file.")

    def start(self) -> bytes:
        return next(self.chunks(_START_BYTES), b"").removeprefix(codecs.BOM_UTF8)

    def blocks(self, size: int) -> Iterator[tuple[bytes, int]]:
        """Yield blocks of lines that each end in LF, with the number of the first line."""
        rest, line = b"", 1
        for chunk in self.chunks(size):
            # A CR at the very end may be half of a CRLF.
            end = (chunk.rfind(b"\n") + 1) or (chunk.rfind(b"\r", 0, -1) + 1)
            if end:
                block = _plain_line_ends(b"".join((rest, memoryview(chunk)[:end])), line)
                yield block, line
                rest, line = b"", line + block.count(b"\n")
            rest += chunk[end:]
            limits.check_line(len(rest), line)
        if rest:
            yield _plain_line_ends(rest + b"\n", line), line

    def chunks(self, size: int) -> Iterator[bytes]:
        """Yield the text as UTF-8, cut anywhere."""
        chunks, decoder = self.source.chunks(size), None
        for chunk in chunks:
            if self._encoding is None and not chunk.isascii():
                # A character may straddle two chunks, so the choice sees the next one as well.
                chunk += (following := next(chunks, b""))
                sample = _sample(chunk if following else chunk + b"\n")
                self._adopt(_detect(sample, _ENCODINGS), sample)
            if self._encoding is not None and decoder is None:
                decoder = codecs.getincrementaldecoder(self._encoding)()
            yield chunk if decoder is None else self._recode(decoder, chunk)
        if decoder is not None:
            yield self._recode(decoder, b"")

    def _adopt(self, encoding: str, sample: bytes) -> None:
        self._encoding = encoding
        if encoding != "utf-8":
            text = sample[:99].decode(encoding, "replace")
            word = re.search(r"\w{0,20}[^\0-\x7f]\w{0,20}", text)
            self._log.warn(
                f"The text is not UTF-8 and was read as {encoding}, as in "
                f"{word[0] if word else text[:20]!r}. If that is wrong, use "
                f"{self._options.spell('encoding')}."
            )

    def _recode(self, decoder: codecs.IncrementalDecoder, chunk: bytes) -> bytes:
        """A stray byte costs one character, with a warning, unless the encoding was given."""
        state, advice = decoder.getstate(), self._options.spell("encoding")
        try:
            text = decoder.decode(chunk, final=not chunk)
            is_unchanged = self._encoding == "utf-8" and state == decoder.getstate() == (b"", 0)
            return chunk if is_unchanged and decoder.errors == "strict" else text.encode()
        except UnicodeError as error:
            if self._options.encoding or not isinstance(error, UnicodeDecodeError):
                raise ReadError(
                    f"it is not valid {self._encoding} ({error}). Name its encoding with {advice}."
                ) from None
            near = error.object[max(0, error.start - 20) : error.end + 20]
            self._log.warn(
                f"The byte {error.object[error.start]:#x} is not {self._encoding} like the rest, "
                f"and such bytes were read as {_REPLACEMENT!r}, as in "
                f"{near.decode(str(self._encoding), 'replace')!r}. Mend it, or use {advice}.",
                "stray bytes",
            )
        decoder.setstate(state)
        decoder.errors = "replace"
        return decoder.decode(chunk, final=not chunk).encode()


def _sample(chunk: bytes) -> bytes:
    """The first lines that are not ASCII, from a few letters before the first accent."""
    first = len(chunk) - len(chunk.lstrip(_ASCII))
    lines = chunk[max(0, first - 20) : first + _SEARCHED_BYTES].splitlines(keepends=True)
    sample = b"".join(line for line in lines if not line.isascii())
    # No candidate has a byte below "0" inside a character, so the sample can end there.
    return sample[:_SAMPLE_BYTES].rstrip(_FROM_ZERO_UP)


def _detect(sample: bytes, margins: dict[str, float]) -> str:
    from charset_normalizer import from_bytes

    matches = from_bytes(
        sample,
        cp_isolation=list(margins),
        steps=1,
        chunk_size=len(sample),
        threshold=math.inf,  # Codes and symbols look like chaos in any encoding.
        preemptive_behaviour=False,  # A cell that says "charset=big5" declares nothing.
    )
    chaos = {name: match.chaos for match in matches for name in match.could_be_from_charset}
    best = matches[0]  # Latin-1 fits any bytes.
    likely = (n for n, m in margins.items() if m and n in chaos and chaos[n] <= best.chaos + m)
    name = next(likely, best.encoding)
    # As in browsers, Latin-1 is read as Windows-1252, which adds the euro sign and curly quotes.
    return "cp1252" if name == "latin_1" else codecs.lookup(name).name


def _plain_line_ends(block: bytes, first_line: int) -> bytes:
    block = block.removeprefix(codecs.BOM_UTF8) if first_line == 1 else block
    if b"\r" not in block:
        return block
    # Dropping one byte is several times quicker than replacing two, and serves the usual CRLF.
    view = np.frombuffer(block, np.uint8)
    after_returns = view[np.flatnonzero(view[:-1] == ord("\r")) + 1]
    if (after_returns == ord("\n")).all() and not block.endswith(b"\r"):
        return block.replace(b"\r", b"")
    return block.replace(b"\r\n", b"\n").replace(b"\r", b"\n")
