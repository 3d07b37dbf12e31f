"""Finding the words of a script without spaces, whose characters are each a token."""

from dataclasses import replace
from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray

from comity.compiled.jit import inlined, kernel
from comity.compiled.keys import find, home, key_of, new_table
from comity.compiled.machine import leading_zeros, prefetch
from comity.text.corpus import Corpus
from comity.text.passages import FIRST, LANGUAGE, STOP, Passages
from comity.text.scanner import KIND, SPELLING, UNSPACED
from comity.text.tokens import Spellings, ranges

LONGEST_WORD = 4
"""In characters."""
_SIEVE_BITS = np.uint64(2**20 - 1)


class Vocabulary(NamedTuple):
    """A hash table of words, and a bit for each hash of one, which rules most runs of characters out cheaply."""

    table: NDArray
    sieve: NDArray

    @classmethod
    def of(cls, keys: NDArray) -> "Vocabulary":
        bits = np.zeros(int(_SIEVE_BITS) + 1 if len(keys) else 0, np.bool_)
        bits[keys & _SIEVE_BITS] = True
        return cls(new_table(keys), np.packbits(bits, bitorder="little"))

    def numbers(self, words: Spellings, rows: NDArray, passages: NDArray, language: int) -> NDArray:
        """Each token's number, or -1; but 0 outside a table's passages in the language.

        The characters of the longest listed word each get its number, so they stay tokens for word lists to match.
        """
        numbers = np.zeros(len(words.keys), np.int32)
        number_passages(*words, rows, *self, passages, language, numbers)
        return numbers


def joined(corpus: Corpus, vocabulary: Spellings) -> Corpus:
    """With each character of a longer word of the vocabulary standing for that word, as in `Vocabulary.numbers`."""
    is_character = corpus.words.kinds == UNSPACED
    if not is_character.any():
        return corpus
    texts = np.unique(corpus.rows.searchsorted(np.flatnonzero(is_character[corpus.ids]), side="right") - 1)
    places, rows = ranges(corpus.rows[texts], corpus.rows[texts + 1])
    words, whole = corpus.words.take(corpus.ids[places]), Passages.whole(rows).table
    numbers = Vocabulary.of(vocabulary.keys).numbers(words, rows, whole, 0)
    ids, is_listed = corpus.ids.copy(), (numbers >= 0) & is_character[corpus.ids[places]]
    ids[places[is_listed]] = len(corpus.words.keys) + numbers[is_listed]
    return replace(corpus, words=Spellings.concatenate([corpus.words, vocabulary]), ids=ids)


@inlined
def _longest_word(
    marks: NDArray, keys: NDArray, letters: NDArray, table: NDArray, sieve: NDArray, first: int, stop: int
) -> tuple[int, int]:
    """Its number, and how many tokens it has."""

    def key(length: int) -> int:
        start, end = marks[np.uint64(first), SPELLING], marks[np.uint64(first + length), SPELLING]
        return key_of(letters, np.int64(start), np.int64(end))

    likely, length = 0, 0
    while length < min(LONGEST_WORD if sieve.size else 0, stop - first):
        if marks[np.uint64(first + length), KIND] != UNSPACED:
            break
        length += 1
        if length > 1:
            bit = np.int64(key(length) & _SIEVE_BITS)
            likely |= (sieve[np.uint64(bit >> 3)] >> (bit & 7) & 1) << length
    while likely:
        length = 63 - leading_zeros(likely)
        number, likely = find(table, key(length)), likely ^ 1 << length
        if number >= 0:
            return number, length
    return find(table, keys[np.uint64(first)]), 1


@kernel
def number_passages(
    marks: NDArray,
    keys: NDArray,
    letters: NDArray,
    rows: NDArray,
    table: NDArray,
    sieve: NDArray,
    passages: NDArray,
    language: int,
    numbers: NDArray,
) -> None:
    for passage in passages:
        for token in range(passage[FIRST], passage[STOP] if passage[LANGUAGE] == language else 0):
            prefetch(table, home(table, keys[np.uint64(token)]))
    row = done = 0
    for passage in passages:
        first, stop = np.int64(passage[FIRST]), np.int64(passage[STOP])
        if passage[LANGUAGE] != language or first == stop:
            continue
        while rows[np.uint64(row + 1)] <= first:
            row += 1
        # A word may have begun in the passage before, and may end in the next.
        start, end = first, rows[row + 1]
        while start > max(done, rows[row]) and marks[np.uint64(start - 1), KIND] == UNSPACED:
            start -= 1
        while start < stop:
            number, length = _longest_word(marks, keys, letters, table, sieve, start, end)
            for offset in range(LONGEST_WORD):
                numbers[np.uint64(min(max(start + offset, first), stop - 1))] = number
            done, start = start, start + length
