"""A file, an object or standard input as blocks of whole UTF-8 lines, whatever its compression and encoding."""

import codecs
import io
import sys
import zipfile
from collections.abc import Iterator
from contextlib import ExitStack, contextmanager
from typing import Any

import numpy as np
from xopen import xopen

from comity.errors import ComityError, DataError
from comity.files.formats import MAX_RECORD_BYTES, MAX_WHOLE_FILE_BYTES, STANDARD_STREAM, compression_of, format_of
from comity.files.locations import in_store, open_binary, size_of
from comity.files.notes import Notes

BLOCK_BYTES = 2**21
_MARKS = {codecs.BOM_UTF32_LE: "utf-32", codecs.BOM_UTF16_LE: "utf-16", codecs.BOM_UTF16_BE: "utf-16"}
_CODECS = {"Shift_JIS": "cp932", "EUC-KR": "cp949", "Big5": "big5hkscs"}  # what browsers mean by these names


class Stream:
    """From a pipe, each read returns whatever has arrived, so that a line can be answered at once."""

    file: Any
    """The content, unpacked."""

    def __init__(self, path: str, closing: ExitStack, notes: Notes) -> None:
        self.path, self.notes, self.name = path, notes, notes.name
        self.size, self.format = size_of(path), format_of(path)
        raw = open(sys.stdin.fileno(), "rb", closefd=False) if path == STANDARD_STREAM else open_binary(path)  # noqa: SIM115
        # Each read from a store is a request.
        self._raw = closing.enter_context(io.BufferedReader(raw, 4 * BLOCK_BYTES) if in_store(path) else raw)
        with self._unpacking():
            # Only its name tells zstd that starts with a skippable frame.
            codec: Any = "zst" if compression_of(path) == "zst" else None
            self.file = closing.enter_context(xopen(self._raw, "rb", threads=0, format=codec))
            if self.file.peek(4).startswith(b"PK\x03\x04"):
                self.file = closing.enter_context(self._unzipped())
            self.head: bytes = self.file.peek(16)

    def _unzipped(self) -> Any:
        """The one file of an archive. A workbook is an archive too, and stays as it is."""
        file = self.file if self.size and self.file is self._raw else io.BufferedReader(io.BytesIO(self.whole()))
        archive = zipfile.ZipFile(file)
        if "[Content_Types].xml" in archive.namelist():
            file.seek(0)
            return file
        names = [name for name in archive.namelist() if not name.endswith("/") and "/." not in f"/{name}"]
        if len(names) != 1:
            raise DataError(f"{self.name} holds {len(names):,} files, not one. Unpack it, and give the folder.")
        self.format = format_of(names[0]) or self.format
        return archive.open(names[0])

    @contextmanager
    def _unpacking(self) -> Iterator[None]:
        try:
            yield
        except ComityError:
            raise
        except Exception as error:  # each codec has a class of its own
            raise DataError(f"Cannot read {self.name}, which may be damaged or cut short: {error}") from None

    @property
    def share_read(self) -> float | None:
        return self._raw.tell() / self.size if self.size else None

    def chunks(self) -> Iterator[bytes]:
        read = self.file.read1 if self.size is None and self.file is self._raw else self.file.read
        with self._unpacking():
            while chunk := read(BLOCK_BYTES):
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

    def seekable(self) -> Any:
        """The content for one of Arrow's readers."""
        if not self.size or self.file is not self._raw:
            return io.BytesIO(self.whole())
        return self._raw.raw if in_store(self.path) else self.path

    def decoded(self, encoding: str | None) -> Iterator[bytes]:
        """The content as UTF-8, without a byte-order mark. The first block that is not ASCII settles the encoding."""
        decoder, lines = None, 0
        for chunk in self.chunks():
            if decoder is None and (encoding or not chunk.isascii() or b"\0" in chunk):
                encoding = codecs.lookup(encoding or self._encoding(chunk)).name
                decoder = codecs.getincrementaldecoder("utf-8-sig" if encoding == "utf-8" else encoding)()
            try:
                if decoder and not (encoding == "utf-8" and decoder.getstate() == (b"", 0) and chunk.isascii()):
                    chunk = decoder.decode(chunk).encode()
            except UnicodeError as error:
                line = lines + 1 + getattr(error, "object", b"")[: getattr(error, "start", 0)].count(b"\n")
                raise DataError(
                    f"{self.name}, line {line}: this is not {encoding} text. Name it, as in --encoding cp1252."
                ) from None
            lines += count_lines(chunk)
            yield chunk
        if decoder and decoder.getstate()[0]:
            raise DataError(f"{self.name} ends in the middle of a character. Is it cut short, or not {encoding}?")

    def _encoding(self, chunk: bytes) -> str:
        if marked := next((name for mark, name in _MARKS.items() if chunk.startswith(mark)), None):
            return marked
        # UTF-8 with a damaged byte is still UTF-8: any other reading would garble all the rest.
        valid, mended = (codecs.utf_8_decode(chunk, errors)[0] for errors in ("ignore", "replace"))
        is_unicode = len(valid) - len(valid.encode("ascii", "ignore")) >= len(mended) - len(valid)
        if chunk.count(0) > is_unicode * len(chunk) // 10:
            raise DataError(f"{self.name} is not text, or is UTF-16 with no byte-order mark: --encoding utf-16-le.")
        if is_unicode:
            return "utf-8"
        import chardetng_py

        guess = chardetng_py.detect(b"\n".join([line for line in chunk.splitlines() if not line.isascii()][:1000]))
        self.notes.add(f"not Unicode, so read as {guess}. If letters look wrong, name another with --encoding")
        return _CODECS.get(guess, guess)


def count_lines(chunk: bytes) -> int:
    return int(np.count_nonzero(np.frombuffer(chunk, np.uint8) == ord("\n")))  # quicker than `count`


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
