"""Hashed byte n-grams, by which the network reads words that it has never seen."""

import numpy as np
from numpy.typing import NDArray

from comity.compiled.jit import helper, kernel
from comity.compiled.machine import load_eight
from comity.text.characters import is_digit, is_letter
from comity.text.disguises import LETTER_FOR_DIGIT, MAX_RUN
from comity.text.scanner import SPELLING
from comity.text.tokens import Spellings

_MAX_BYTES = 40
MAX_SUBWORDS = 3 * _MAX_BYTES
SCRATCH_BYTES = _MAX_BYTES + 10
_SPREAD = np.uint64(0x9E3779B97F4A7C15)


@helper
def subwords(letters: NDArray, start: int, end: int, buckets: int, skeleton: NDArray, out: NDArray) -> int:
    """Put the bucket of each of a word's 3- to 5-byte pieces in `out`, and return how many there are.

    The tokeniser leaves doubtful disguises alone, since a token must stay true to the text. Here a guess
    costs little: a stretched letter counts once, and any digit beside letters is read as a letter.
    """
    end = min(end, start + _MAX_BYTES)
    has_letters = False
    for position in range(start, end):
        has_letters |= is_letter(letters[position])
    skeleton[0], size, position = ord("<"), 1, start
    while position < end:
        byte = letters[position]
        is_stretched = position + 2 < end and letters[position + 1] == byte and letters[position + 2] == byte
        position += MAX_RUN if is_stretched and is_letter(byte) else 1
        if is_digit(byte):
            byte = LETTER_FOR_DIGIT[byte - ord("0")] if has_letters else np.uint8(ord("0"))
        skeleton[size] = byte
        size += 1
    skeleton[size] = ord(">")
    count = 0
    for width in range(3, 6):
        for first in range(size + 2 - width):
            mixed = load_eight(skeleton, first) & np.uint64((1 << 8 * width) - 1)
            out[count] = ((mixed * _SPREAD) >> np.uint64(32)) * np.uint64(buckets) >> np.uint64(32)
            count += 1
    return count


@kernel
def _list_subwords(
    marks: NDArray, letters: NDArray, buckets: int, skeleton: NDArray, out: NDArray, bounds: NDArray
) -> None:
    for word in range(bounds.size - 1):
        start, end = marks[word, SPELLING], marks[word + 1, SPELLING]
        bounds[word + 1] = bounds[word] + subwords(letters, start, end, buckets, skeleton, out[bounds[word] :])


def subwords_of(words: Spellings, buckets: int) -> tuple[NDArray, NDArray]:
    """All the words' buckets in one array, and where each word's begin."""
    out, bounds = (np.empty(3 * words.sizes.sum(dtype=np.int64), np.int32), np.zeros(len(words.keys) + 1, np.int64))
    _list_subwords(words.marks, words.letters, buckets, np.zeros(SCRATCH_BYTES, np.uint8), out, bounds)
    return out[: bounds[-1]], bounds
