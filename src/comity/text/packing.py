"""Texts of any container, as UTF-8 bytes plus offsets: Arrow's string layout."""

import math
import operator
from collections.abc import Iterable, Mapping
from itertools import pairwise
from typing import Any, NamedTuple

import numpy as np
from numpy.typing import NDArray

from comity.compiled.jit import kernel
from comity.compiled.machine import WINDOW, bytes_between, trailing_zeros
from comity.errors import DataError

MAX_TEXT_BYTES = 16 * 2**20
CHUNK_BYTES = 2**18
"""Texts are worked on in pieces of about this size, so that their tokens stay in the processor's cache."""

_CHUNK_ROWS = 4096
_TERMINATOR = 0xFF  # never part of UTF-8, and read as a space


class Packed(NamedTuple):
    """Text i is `data[offsets[i]:offsets[i + 1]]`; `missing` is None where no text is."""

    data: NDArray
    offsets: NDArray
    missing: NDArray | None = None

    @property
    def count(self) -> int:  # type: ignore[override]
        return len(self.offsets) - 1

    def text(self, row: int) -> str:
        encoded = self.data[self.offsets[row] : self.offsets[row + 1]].tobytes()
        return encoded.removesuffix(bytes([_TERMINATOR])).decode(errors="surrogatepass")

    def pieces(self) -> list["Packed"]:
        """The same texts in runs of about CHUNK_BYTES, sharing this memory."""
        if self.offsets[-1] - self.offsets[0] <= 2 * CHUNK_BYTES:
            return [self]
        cuts = np.searchsorted(self.offsets, np.arange(self.offsets[0], self.offsets[-1], CHUNK_BYTES))
        return [
            Packed(
                self.data[self.offsets[start] : self.offsets[stop]],
                self.offsets[start : stop + 1] - self.offsets[start],
                None if self.missing is None else self.missing[start:stop],
            )
            for start, stop in pairwise(np.unique([*cuts, self.count]))
        ]


class TextColumn:
    """A list, array or table column of texts, packed a chunk at a time."""

    def __init__(self, texts: Any) -> None:
        self._texts = _as_list_or_arrow(texts)
        size = min(max(CHUNK_BYTES // self._typical_length(), 1), _CHUNK_ROWS)
        self.chunks = [range(len(self))[row : row + size] for row in range(0, len(self), size)]

    def _typical_length(self) -> int:
        if not isinstance(self._texts, list):
            return self._texts.nbytes // max(len(self), 1) + 1
        sample = self._texts[:: len(self) // 64 + 1]
        return sum(map(operator.length_hint, sample)) // max(len(sample), 1) + 1

    def __len__(self) -> int:
        return len(self._texts)

    def to_list(self) -> list[str | None]:
        if not isinstance(self._texts, list):
            return self._texts.to_pylist()
        return [_checked(text, row) for row, text in enumerate(self._texts)]

    def pack(self, chunk: range) -> list[Packed]:
        texts = self._texts[chunk.start : chunk.stop]
        if isinstance(texts, list):
            parts = [_pack_list(texts, chunk.start)]
        else:
            parts = [_pack_arrow(array) for array in texts.chunks if len(array)]
        row = chunk.start
        for part in parts:
            if len(part.data) > MAX_TEXT_BYTES:
                sizes = np.diff(part.offsets)
                _check_size(int(sizes.max()) - 1, f"Text {row + sizes.argmax()}")
            row += part.count
        return [piece for part in parts for piece in part.pieces()]


def pack_one(text: Any) -> Packed:
    if not isinstance(text, str):
        return _pack_list([text], 0)
    encoded = text.encode(errors="surrogatepass")
    _check_size(len(encoded), "The text")
    return Packed(np.frombuffer(encoded, np.uint8), np.array((0, len(encoded))))


def character_offsets(text: str, byte_offsets: NDArray) -> NDArray:
    """Offsets into a string's UTF-8, as offsets into the string."""
    if text.isascii():
        return byte_offsets
    return np.searchsorted(np.flatnonzero(pack_one(text).data & 0xC0 != 0x80), byte_offsets)


def _check_size(size: int, subject: str) -> None:
    if size > MAX_TEXT_BYTES:
        raise DataError(f"{subject} has {size:,} bytes; the limit is {MAX_TEXT_BYTES:,}. Split it into parts.")


def _as_list_or_arrow(texts: Any) -> Any:
    if type(texts) is list:
        return texts
    if isinstance(texts, str | bytes):
        raise TypeError("Expected a list or column of texts, not one string. Pass [text], or use check(text).")
    shape: tuple[int, ...] = getattr(texts, "shape", (0,))
    if len(shape) == 2 and shape[1] == 1:
        return np.asarray(texts, object)[:, 0].tolist()
    if len(shape) != 1 or isinstance(texts, Mapping) or not isinstance(texts, Iterable):
        raise TypeError(f"Expected a list or one column of texts; got {type(texts).__name__}.")
    is_arrow = hasattr(texts, "__arrow_c_stream__") or hasattr(texts, "__arrow_c_array__")
    if not is_arrow or str(getattr(texts, "dtype", "")) == "object":
        return texts.tolist() if hasattr(texts, "tolist") else list(texts)

    import pyarrow as pa  # already loaded by whoever made the column, or cheap beside it

    column = pa.chunked_array(texts if hasattr(texts, "__arrow_c_stream__") else [pa.array(texts)])
    is_text = column.type in (pa.string(), pa.large_string(), pa.string_view())
    return column if is_text else column.to_pylist()


def _checked(text: Any, row: int) -> str | None:
    if isinstance(text, str):
        return text
    is_nan = isinstance(text, float | np.floating) and math.isnan(text)
    if text is None or is_nan or type(text).__name__ in ("NAType", "NaTType"):
        return None
    raise TypeError(f"Text {row} has type {type(text).__name__}. Texts must be strings, or None where missing.")


def _pack_list(texts: list[Any], first_row: int) -> Packed:
    missing = None
    try:
        encoded = list(map(str.encode, texts))
    except (TypeError, UnicodeEncodeError):
        texts = [_checked(text, row) for row, text in enumerate(texts, first_row)]
        missing = np.array([text is None for text in texts])
        encoded = [(text or "").encode(errors="surrogatepass") for text in texts]
    # Finding terminators in compiled code is quicker than asking Python for each length.
    encoded.append(bytes(2 * WINDOW))
    data = np.frombuffer(bytes([_TERMINATOR]).join(encoded), np.uint8)
    offsets = np.zeros(len(encoded), np.int64)
    _find_terminators(data, offsets)
    return Packed(data, offsets, missing)


@kernel
def _find_terminators(data: NDArray, offsets: NDArray) -> None:
    position = 0
    for row in range(1, offsets.size):
        found = 0
        while not found:
            found = bytes_between(data, position, 0, _TERMINATOR, _TERMINATOR)
            position += trailing_zeros(found) + 1 if found else WINDOW
        offsets[row] = position


def _pack_arrow(array: Any) -> Packed:
    if array.type == "string_view":  # Polars' layout, which scatters the bytes
        array = array.cast("large_string")
    _, offset_buffer, data_buffer = array.buffers()
    offsets = np.frombuffer(offset_buffer, np.int32 if array.type == "string" else np.int64)
    offsets = offsets[array.offset : array.offset + len(array) + 1].astype(np.int64)
    data = np.frombuffer(data_buffer or b"", np.uint8)[offsets[0] : offsets[-1]]
    data.flags.writeable = False  # as bytes are, so that one compiled version serves both
    missing = array.is_null().to_numpy(zero_copy_only=False) if array.null_count else None
    return Packed(data, offsets - offsets[0], missing)
