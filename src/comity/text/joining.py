"""Finding the words of a script without spaces, whose characters are each a token."""

from dataclasses import replace

import numpy as np
from numpy.typing import NDArray

from comity.compiled.jit import inlined, kernel
from comity.compiled.keys import find, home, key_of, new_table
from comity.compiled.machine import prefetch
from comity.text.corpus import Corpus
from comity.text.passages import LANGUAGE, Passages
from comity.text.scanner import KIND, SPELLING, UNSPACED
from comity.text.tokens import Spellings, ranges

LONGEST_WORD = 4
"""In characters."""


def number_words(words: Spellings, rows: NDArray, table: NDArray, passages: Passages, language: int) -> NDArray:
    """Each token's number in a hash table of words, or -1; but 0 in texts that have no passage in the language.

    The characters of the longest listed word each get that word's number, so they stay tokens for word lists to match.
    """
    numbers = np.zeros(len(words.keys), np.int32)
    _number_texts(*words, rows, table, *passages, language, numbers)
    return numbers


def joined(corpus: Corpus, vocabulary: Spellings) -> Corpus:
    """With each character of a longer word of the vocabulary standing for that word, as `number_words` has it."""
    is_character = corpus.words.kinds == UNSPACED
    if not is_character.any():
        return corpus
    texts = np.unique(corpus.rows.searchsorted(np.flatnonzero(is_character[corpus.ids]), side="right") - 1)
    places, rows = ranges(corpus.rows[texts], corpus.rows[texts + 1])
    numbers = number_words(
        corpus.words.take(corpus.ids[places]), rows, new_table(vocabulary.keys), Passages.whole(rows), 0
    )
    ids, is_listed = corpus.ids.copy(), (numbers >= 0) & is_character[corpus.ids[places]]
    ids[places[is_listed]] = len(corpus.words.keys) + numbers[is_listed]
    return replace(corpus, words=Spellings.concatenate([corpus.words, vocabulary]), ids=ids)


@inlined
def _longest_word(marks: NDArray, letters: NDArray, table: NDArray, first: int, stop: int) -> tuple[int, int]:
    number, length = -1, 1
    for last in range(first + 1, min(first + LONGEST_WORD, stop)):
        if marks[last, KIND] != UNSPACED:
            break
        found = find(table, key_of(letters, np.int64(marks[first, SPELLING]), np.int64(marks[last + 1, SPELLING])))
        if found >= 0:
            number, length = found, last + 1 - first
    return number, length


@kernel
def _number_texts(
    marks: NDArray,
    keys: NDArray,
    letters: NDArray,
    rows: NDArray,
    table: NDArray,
    passages: NDArray,
    passage_rows: NDArray,
    language: int,
    numbers: NDArray,
) -> None:
    for row in range(rows.size - 1):
        is_wanted = False
        for passage in range(passage_rows[row], passage_rows[row + 1]):
            is_wanted |= passages[np.uint64(passage), LANGUAGE] == language
        token, stop = rows[row], rows[row + is_wanted]
        while token < stop:
            prefetch(table, home(table, keys[np.uint64(min(token + 32, keys.size - 1))]))
            is_character = marks[token, KIND] == UNSPACED
            number, length = _longest_word(marks, letters, table, token, stop) if is_character else (-1, 1)
            number = find(table, keys[token]) if number < 0 else number
            for _ in range(length):
                numbers[token], token = number, token + 1
