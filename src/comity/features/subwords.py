"""Hashed n-grams, by which the network reads words that it has never seen."""

import numpy as np
from numpy.typing import NDArray

from comity.compiled.jit import helper, inlined, kernel
from comity.compiled.machine import load_eight
from comity.text.characters import is_digit, is_letter
from comity.text.disguises import LETTER_FOR_DIGIT, MAX_RUN
from comity.text.scanner import SPELLING
from comity.text.tokens import Spellings

_MAX_BYTES, _MAX_CHARACTERS = 40, 32
_FIRST_SYLLABIC_BYTE = 0xE3
MAX_SUBWORDS = 3 * _MAX_BYTES
SCRATCH_BYTES = _MAX_BYTES + 10
_SPREAD = np.uint64(0x9E3779B97F4A7C15)


@inlined
def _bucket(piece: int, buckets: int) -> int:
    return ((piece * _SPREAD) >> np.uint64(32)) * np.uint64(buckets) >> np.uint64(32)


@helper
def _wide_subwords(letters: NDArray, start: int, end: int, is_syllabic: bool, buckets: int, out: NDArray) -> int:
    # The hashes of the pieces that end at the latest character, from one character long to five.
    one = two = three = four = five = np.uint64(ord("<"))
    count, length, position = 0, 1, start
    while position <= end and length < _MAX_CHARACTERS:
        byte = letters[position] if position < end else ord(">")
        size = 1 if byte < 0xC0 else 2 if byte < 0xE0 else 3 if byte < 0xF0 else 4
        code = load_eight(letters, position) & np.uint64((1 << 8 * size) - 1) if position < end else np.uint64(byte)
        position += size
        if (code == one and not is_syllabic) or (is_syllabic and is_digit(byte)):
            continue
        five, four, three = four * _SPREAD + code, three * _SPREAD + code, two * _SPREAD + code
        two, one, length = one * _SPREAD + code, code, length + 1
        for width, piece in enumerate((one, two, three) if is_syllabic else (three, four, five)):
            out[count] = _bucket(piece, buckets)
            count += length >= width + (1 if is_syllabic else 3) and piece != ord(">")
    return count


@helper
def subwords(
    letters: NDArray, start: int, end: int, buckets: int, by_character: bool, skeleton: NDArray, out: NDArray
) -> int:
    """Put the bucket of each of a word's pieces in `out`, and return how many there are.

    A piece is 3 to 5 bytes; or, `by_character`, 3 to 5 letters, or 1 to 3 syllables of Korean or Chinese.

    The tokeniser leaves doubtful disguises alone, since a token must stay true to the text. Here a guess
    costs little: a stretched letter counts once, and any digit beside letters is read as a letter.
    """
    has_letters, highest = False, 0
    for position in range(start, min(end, start + _MAX_BYTES)):
        has_letters, highest = has_letters | is_letter(letters[position]), max(highest, letters[position])
    if by_character and highest >= 0x80:
        return _wide_subwords(letters, start, end, highest >= _FIRST_SYLLABIC_BYTE, buckets, out)
    end = min(end, start + _MAX_BYTES)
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
            out[count] = _bucket(load_eight(skeleton, first) & np.uint64((1 << 8 * width) - 1), buckets)
            count += 1
    return count


@kernel
def _list_subwords(
    marks: NDArray, letters: NDArray, buckets: int, by_character: bool, skeleton: NDArray, out: NDArray, bounds: NDArray
) -> None:
    for word in range(bounds.size - 1):
        start, end = marks[word, SPELLING], marks[word + 1, SPELLING]
        own = out[bounds[word] :]
        bounds[word + 1] = bounds[word] + subwords(letters, start, end, buckets, by_character, skeleton, own)


def subwords_of(words: Spellings, buckets: int, by_character: bool) -> tuple[NDArray, NDArray]:
    """All the words' buckets in one array, and where each word's begin."""
    out = np.empty(3 * (words.sizes.sum(dtype=np.int64) + len(words.keys)), np.int32)
    bounds = np.zeros(len(words.keys) + 1, np.int64)
    _list_subwords(words.marks, words.letters, buckets, by_character, np.zeros(SCRATCH_BYTES, np.uint8), out, bounds)
    return out[: bounds[-1]], bounds
