"""Finding the words of a script without spaces, whose characters are each a token."""

from dataclasses import replace
from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray

from comity.compiled.jit import inlined, kernel
from comity.compiled.keys import find, home, key_of, new_table
from comity.compiled.machine import first_bits, leading_zeros, prefetch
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
def _key(marks: NDArray, letters: NDArray, first: int, length: int) -> int:
    start, end = marks[np.uint64(first), SPELLING], marks[np.uint64(first + length), SPELLING]
    return key_of(letters, np.int64(start), np.int64(end))


@inlined
def _likely_lengths(marks: NDArray, letters: NDArray, table: NDArray, sieve: NDArray, first: int) -> int:
    """A bit for each length that a word of several characters may have here. The longest one's slot is fetched."""
    likely, longest = 0, np.uint64(0)
    for length in range(2, LONGEST_WORD + 1):
        if first + length >= len(marks) or marks[np.uint64(first + length - 1), KIND] != UNSPACED:
            break
        key = _key(marks, letters, first, length)
        bit = np.int64(key & _SIEVE_BITS)
        passes = sieve[np.uint64(bit >> 3)] >> (bit & 7) & 1
        likely, longest = likely | passes << length, key if passes else longest
    prefetch(table, home(table, longest))
    return likely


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
    def lengths(token: int) -> int:
        is_character = marks[np.uint64(token), KIND] == UNSPACED and sieve.size > 0
        return _likely_lengths(marks, letters, table, sieve, token) if is_character else 0

    first: int
    stop: int
    row = done = 0
    for passage in passages:
        first, stop = np.int64(passage[FIRST]), np.int64(passage[STOP])
        if passage[LANGUAGE] != language or first == stop:
            continue
        # Each word's start waits for the one before, so all that need not wait is done first.
        for token in range(first, stop):
            prefetch(table, home(table, keys[np.uint64(token)]))
            numbers[np.uint64(token)] = lengths(token)
        while rows[np.uint64(row + 1)] <= first:
            row += 1
        # A word may have begun in the passage before, and may end in the next.
        start, end = first, rows[row + 1]
        while start > max(done, rows[row]) and marks[np.uint64(start - 1), KIND] == UNSPACED:
            start -= 1
        while start < stop:
            likely, number = np.int64(numbers[np.uint64(start)]) if start >= first else lengths(start), -1
            likely, length = likely & first_bits(end - start + 1) | 2, 1
            while likely and number < 0:
                length = 63 - leading_zeros(likely)
                number = find(table, _key(marks, letters, start, length) if length > 1 else keys[np.uint64(start)])
                likely ^= 1 << length
            done, start = start, start + length
            for token in range(max(done, first), min(start, stop)):
                numbers[np.uint64(token)] = number
