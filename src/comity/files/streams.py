"""A file or standard input as blocks of whole UTF-8 lines, whatever its compression and encoding."""

import codecs
import io
import sys
from collections.abc import Iterator
from contextlib import ExitStack
from pathlib import Path

import charset_normalizer
import pyarrow as pa

from comity.errors import DataError
from comity.files.formats import MAX_RECORD_BYTES, MAX_WHOLE_FILE_BYTES, STANDARD_STREAM

BLOCK_BYTES = 2**21
_SIGNATURES = {b"\x1f\x8b": "gzip", b"\x28\xb5\x2f\xfd": "zstd"}


class Stream:
    """From a pipe, each read returns whatever has arrived, so that a line can be answered at once."""

    def __init__(self, path: str, closing: ExitStack) -> None:
        self.name = "standard input" if path == STANDARD_STREAM else path
        self.is_file = path != STANDARD_STREAM and Path(path).is_file()
        source = sys.stdin.fileno() if path == STANDARD_STREAM else path
        self._raw = closing.enter_context(open(source, "rb", closefd=source is path))  # noqa: SIM115
        self.size = Path(path).stat().st_size if self.is_file else None
        self.head: bytes = self._raw.peek(16)
        self.compression = next(
            (name for signature, name in _SIGNATURES.items() if self.head.startswith(signature)), None
        )
        self._read = pa.CompressedInputStream(self._raw, self.compression).read if self.compression else self._raw.read1

    @property
    def share_read(self) -> float | None:
        return self._raw.tell() / self.size if self.size else None

    def chunks(self) -> Iterator[bytes]:
        while chunk := self._read(BLOCK_BYTES):
            yield chunk

    def whole(self, chunks: Iterator[bytes] | None = None) -> bytes:
        content = io.BytesIO()
        for chunk in chunks or self.chunks():
            if content.write(chunk) and content.tell() > MAX_WHOLE_FILE_BYTES:
                raise DataError(
                    f"{self.name} must be read whole, and is over the limit of {MAX_WHOLE_FILE_BYTES >> 20} MB. "
                    "Save it as JSON Lines, CSV or plain Parquet, which have no limit."
                )
        return content.getvalue()

    def decoded(self, encoding: str | None) -> Iterator[bytes]:
        """The content as UTF-8, without a byte-order mark."""
        decoder, lines = None, 0
        for chunk in self.chunks():
            if decoder is None:
                encoding = codecs.lookup(encoding or self._detect(chunk)).name
                decoder = codecs.getincrementaldecoder("utf-8-sig" if encoding == "utf-8" else encoding)()
            try:
                is_ready = encoding == "utf-8" and decoder.getstate() == (b"", 0) and chunk.isascii()
                chunk = chunk if is_ready else decoder.decode(chunk).encode()
            except UnicodeError as error:
                line = lines + 1 + getattr(error, "object", b"")[: getattr(error, "start", 0)].count(b"\n")
                raise DataError(
                    f"{self.name}, line {line}: this is not {encoding} text. Name it, as in --encoding cp1252."
                ) from None
            lines += chunk.count(b"\n")
            yield chunk
        if decoder and decoder.getstate()[0]:
            raise DataError(f"{self.name} ends in the middle of a character. Is it cut short, or not {encoding}?")

    def _detect(self, chunk: bytes) -> str:
        sample = chunk
        if len(chunk) >= 4096 and b"\n" in chunk:  # end on a whole character
            sample = chunk[: chunk.rindex(b"\n") + 1 + chunk.startswith(codecs.BOM_UTF16_LE)]
        elif len(chunk) == BLOCK_BYTES:
            return "utf-8"
        # Comments are messy, so valid Unicode is taken however odd it looks. Only Windows-1252 must look like text.
        matches = charset_normalizer.from_bytes(sample, threshold=100, cp_isolation=["utf_8", "utf_16", "cp1252"])
        match = min(matches, key=lambda match: match.encoding == "cp1252", default=None)
        if match is None or (match.encoding == "cp1252" and match.chaos > 0.5):
            raise DataError(
                f"{self.name} is not text in UTF-8, UTF-16 or Windows-1252. Name its encoding with --encoding."
            )
        return match.encoding


def whole_lines(chunks: Iterator[bytes], name: str) -> Iterator[bytes]:
    """Regroup chunks so that each ends with a line break."""
    rest = b""
    for chunk in chunks:
        cut = chunk.rfind(b"\n") + 1 or chunk.rfind(b"\r", 0, -1) + 1
        if len(rest) + (chunk.find(b"\n") if cut else len(chunk)) > MAX_RECORD_BYTES:
            raise DataError(
                f"{name} has a line over the limit of {MAX_RECORD_BYTES >> 20} MB. Is it a file of comments?"
            )
        if cut:
            yield b"".join([rest, memoryview(chunk)[:cut]])
        rest = chunk[cut:] if cut else rest + chunk
    if rest:
        yield rest + b"\n"
