"""Tokens of a batch of texts, and the tokeniser's settings."""

import functools
import re
from collections.abc import Callable
from dataclasses import dataclass
from itertools import pairwise
from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray

from comity.compiled.arrays import Arrays, require
from comity.compiled.jit import kernel
from comity.compiled.keys import PADDING, key_of
from comity.errors import SettingsError
from comity.text.characters import accented_words, unicode_table
from comity.text.disguises import MAX_RUN, MAX_WORD
from comity.text.packing import Packed, pack_one
from comity.text.scanner import END, KIND, SPELLING, START, WORD, scan

TOKENISER_VERSION = 2
"""A model keeps the version that it was trained with. docs/reference.md says how they differ."""
_MAX_GROWTH = 3  # bytes of spelling per byte of text; the worst is "@a", which becomes "@user"


class Spellings(NamedTuple):
    """Normalised spellings, with no Python object for each. Rows of `marks` are as in the scanner."""

    marks: NDArray
    keys: NDArray
    letters: NDArray

    @classmethod
    def of(cls, spellings: list[str]) -> "Spellings":
        encoded = [spelling.encode(errors="surrogatepass") for spelling in spellings]
        return cls.from_bytes(b"".join(encoded), np.fromiter(map(len, encoded), np.int64, len(encoded)))

    @classmethod
    def from_bytes(cls, letters: bytes | NDArray, sizes: NDArray) -> "Spellings":
        marks = np.zeros((len(sizes) + 1, 4), np.int32)
        marks[1:, SPELLING], marks[:, KIND] = np.cumsum(sizes), WORD
        padded = np.concatenate([np.frombuffer(letters, np.uint8), np.zeros(PADDING, np.uint8)])
        words = cls(marks, np.empty(len(sizes), np.uint64), padded)
        _fill_keys(*words)
        return words

    @classmethod
    def concatenate(cls, parts: list["Spellings"]) -> "Spellings":
        parts = parts or [cls.of([])]
        words = cls.from_bytes(b"".join(map(cls.to_bytes, parts)), np.concatenate([part.sizes for part in parts]))
        words.kinds[:] = np.concatenate([part.kinds for part in parts])
        return words

    @classmethod
    def restore(cls, arrays: Arrays) -> "Spellings":
        return cls.stored(arrays)[1]()

    @classmethod
    def stored(cls, arrays: Arrays) -> tuple[int, Callable[[], "Spellings"]]:
        """How many words the arrays hold, and a way to get them later."""
        letters, sizes = (arrays.get("words.letters", np.uint8, None), arrays.get("words.sizes", np.uint32, None))
        require(sizes.sum(dtype=np.int64) == len(letters) < 2**31, "the words do not match their sizes")
        return len(sizes), functools.partial(cls.from_bytes, letters, sizes)

    def arrays(self) -> dict[str, NDArray]:
        return {"words.letters": np.frombuffer(self.to_bytes(), np.uint8), "words.sizes": self.sizes.astype(np.uint32)}

    @property
    def kinds(self) -> NDArray:
        return self.marks[:-1, KIND]

    @property
    def sizes(self) -> NDArray:
        return np.diff(self.marks[:, SPELLING])

    def to_bytes(self) -> bytes:
        return self.letters[: self.marks[-1, SPELLING]].tobytes()

    def to_list(self) -> list[str]:
        letters = self.to_bytes()
        return [letters[a:b].decode(errors="replace") for a, b in pairwise(self.marks[:, SPELLING].tolist())]

    def take(self, indices: NDArray) -> "Spellings":
        positions, bounds = ranges(self.marks[indices, SPELLING], self.marks[indices + 1, SPELLING])
        marks = self.marks[np.append(indices, -1)]
        marks[:, SPELLING] = bounds
        return Spellings(marks, self.keys[indices], np.append(self.letters[positions], np.zeros(PADDING, np.uint8)))


class Tokens(NamedTuple):
    """The tokens of text i are those from `rows[i]` up to `rows[i + 1]`.

    `breaks` are the positions in `texts.data` where a sentence, line or quotation may end.
    """

    texts: Packed
    rows: NDArray
    words: Spellings
    breaks: NDArray

    @property
    def byte_ranges(self) -> NDArray:
        """Each token's start and end in `texts.data`."""
        return self.words.marks[:-1, START : END + 1]

    def without(self, dropped: NDArray) -> "Tokens":
        """These tokens less those marked, which are also blanked in the texts."""
        kept = np.flatnonzero(~dropped)
        data = self.texts.data.copy()
        data[ranges(*self.byte_ranges[dropped].T)[0]] = ord(" ")
        data.flags.writeable = False  # as bytes are, so that one compiled version serves both
        texts, rows = self.texts._replace(data=data), np.searchsorted(kept, self.rows)
        return Tokens(texts, rows, self.words.take(kept), self.breaks)

    def of_text(self, row: int) -> "Tokens":
        """One text's, as if it had been given alone, but for its breaks."""
        (first, stop), (start, end) = self.rows[row : row + 2], self.texts.offsets[row : row + 2]
        marks = self.words.marks[first : stop + 1] - np.array([start, start, 0, 0], np.int32)
        texts = Packed(self.texts.data[start:end], np.array([0, end - start]))
        words = Spellings(marks, self.words.keys[first:stop], self.words.letters)
        return Tokens(texts, np.array([0, stop - first]), words, self.breaks[:0])

    def excerpts(self, firsts: NDArray, stops: NDArray) -> "Tokens":
        """Each range of tokens as a text of its own, to be scored. Their byte ranges do not follow them."""
        chosen, rows = ranges(firsts, stops)
        starts = np.where(stops > firsts, self.words.marks[firsts, START], 0)
        positions, offsets = ranges(starts, np.where(stops > firsts, self.words.marks[stops - 1, END], 0))
        return Tokens(Packed(self.texts.data[positions], offsets), rows, self.words.take(chosen), self.breaks[:0])


@dataclass(frozen=True)
class Tokeniser:
    """Splits texts into normalised tokens.

    `pattern` replaces the built-in rules: its matches, in lower case, are the tokens. Accents go unless
    that would make another word. `keep_accents` keeps all, for languages such as Vietnamese.

    >>> Tokeniser().split("RT @sam: what an 1d10t!!")
    ['@user', 'what', 'an', 'idiot', '!']
    """

    pattern: str | None = None
    keep_accents: bool = False
    version: int = TOKENISER_VERSION

    def __post_init__(self) -> None:
        if not 1 <= self.version <= TOKENISER_VERSION:
            raise SettingsError(f"There is no tokeniser version {self.version}.")
        try:
            re.compile(self.pattern or "")
        except re.error as error:
            raise SettingsError(f"The token pattern {self.pattern!r} is not a regular expression: {error}.") from None

    @property
    def kernel_arguments(self) -> tuple[bool, int, NDArray, NDArray]:
        return self.keep_accents, self.version, unicode_table(self.version), accented_words()

    def __call__(self, texts: Packed) -> Tokens:
        _, rows, marks, keys, letters, breaks = buffers = token_buffers(texts.count, len(texts.data) + 1)
        count, found = scan(texts.data, texts.offsets, *self.kernel_arguments, *buffers)
        if self.pattern:
            return _match(re.compile(self.pattern), texts, breaks[:found])
        return Tokens(texts, rows, Spellings(marks[: count + 1], keys[:count], letters), breaks[:found])

    def split(self, text: str) -> list[str]:
        return self(pack_one(text)).words.to_list()


def token_buffers(texts: int, size: int) -> tuple[NDArray, ...]:
    """What the scanner fills, with room for so many texts of fewer than `size` bytes in all."""
    word, rows = np.empty(MAX_WORD + MAX_RUN, np.int32), np.empty(texts + 1, np.int64)
    marks, keys = np.empty((size, 4), np.int32), np.empty(size, np.uint64)
    return word, rows, marks, keys, np.empty(_MAX_GROWTH * size + PADDING, np.uint8), np.empty(size, np.int32)


def ranges(starts: NDArray, stops: NDArray) -> tuple[NDArray, NDArray]:
    """All the ranges' members in one array, and the bounds of each range within it."""
    sizes = stops.astype(np.int64) - starts
    bounds = np.concatenate([[0], np.cumsum(sizes)])
    return np.arange(bounds[-1]) + np.repeat(starts - bounds[:-1], sizes), bounds


def _match(pattern: re.Pattern[str], texts: Packed, breaks: NDArray) -> Tokens:
    spellings, places, rows = [], [], [0]
    for row in range(texts.count):
        text, done, end = texts.text(row), 0, int(texts.offsets[row])
        for match in pattern.finditer(text):
            if match[0]:
                start = end + len(text[done : match.start()].encode(errors="surrogatepass"))
                done, end = match.end(), start + len(match[0].encode(errors="surrogatepass"))
                spellings.append(match[0].lower())
                places.append((start, end))
        rows.append(len(spellings))
    tokens = Tokens(texts, np.array(rows), Spellings.of(spellings), breaks)
    tokens.byte_ranges[:] = np.reshape(places, (-1, 2))
    return tokens


@kernel
def _fill_keys(marks: NDArray, keys: NDArray, letters: NDArray) -> None:
    for index in range(keys.size):
        keys[index] = key_of(letters, np.int64(marks[index, SPELLING]), np.int64(marks[index + 1, SPELLING]))
