"""What each word says about whether a text is in a model's language."""

from collections.abc import Iterable

import numpy as np
from numpy.typing import NDArray

from comity.compiled.arrays import Arrays
from comity.compiled.jit import kernel
from comity.compiled.keys import find, find_all, home, new_table
from comity.compiled.machine import prefetch
from comity.errors import SettingsError
from comity.text.corpus import Corpus
from comity.text.scanner import KIND, LINK, UNSPACED
from comity.text.tokens import Spellings

UNREADABLE = -35
"""Words are foreign when their weights sum to this or less. A weight is a log odds, in tenths."""
_UNLISTED, _NUMBERS = -128, 2**24
_AHEAD = 96
"""How many tokens it takes to look up while a slot comes from memory."""


class Lexicon:
    """A weight for each known word, and one for unknown words of each kind (Latin, other, unspaced)."""

    def __init__(self, keys: NDArray, weights: NDArray, unknown: Iterable[int]) -> None:
        self.keys, self.weights, self.unknown = keys, weights.astype(np.int8), np.array(list(unknown), np.int8)

    def share_read(self, corpus: Corpus) -> float:
        """The share of these texts that are in this language."""
        sample = corpus.take(np.arange(0, len(corpus), len(corpus) // 5000 + 1))
        _, weights = WordIndex(self, self.keys[:0]).look_up(corpus.words)
        totals = np.diff(np.cumsum(np.append(0, weights[sample.ids]))[sample.rows])
        return float((totals > UNREADABLE).mean())

    def with_jargon(self, corpus: Corpus) -> "Lexicon":
        """With the words that these texts use again and again."""
        is_common = (corpus.word_counts() >= 3) & (corpus.words.kinds <= UNSPACED)
        jargon = corpus.words.keys[is_common & ~np.isin(corpus.words.keys, self.keys)]
        return Lexicon(np.append(self.keys, jargon), np.append(self.weights, np.full(len(jargon), 10)), self.unknown)

    @classmethod
    def learn(cls, corpus: Corpus) -> "Lexicon":
        """From the words of some texts alone, which tells scripts apart better than related languages."""
        counts, kinds, unknown = corpus.word_counts(), corpus.words.kinds, []
        for kind in range(UNSPACED + 1):
            seen = counts[kinds == kind]
            is_in_use = seen.sum() > 0.005 * counts.sum()
            # The share of words seen once estimates how often an unknown word is native (Good-Turing).
            unknown.append(round(-10 * (1 - (seen == 1).sum() / seen.sum()) ** 2) if is_in_use else UNREADABLE)
        known = (counts > 0) & (kinds <= UNSPACED)
        return cls(corpus.words.keys[known], np.where(counts[known] > 2, 15, 0), unknown)

    def arrays(self) -> dict[str, NDArray]:
        return {"keys": self.keys, "weights": self.weights, "unknown": self.unknown}

    @classmethod
    def restore(cls, arrays: Arrays) -> "Lexicon":
        keys = arrays.get("keys", np.uint64, None)
        return cls(keys, arrays.get("weights", np.int8, len(keys)), arrays.get("unknown", np.int8, UNSPACED + 1))


class WordIndex:
    """One hash table for a scorer's words and a lexicon's, so that a token is looked up once for both."""

    def __init__(self, lexicon: Lexicon, scorer_keys: NDArray) -> None:
        places = find_all(new_table(scorer_keys), lexicon.keys)
        keys = np.append(scorer_keys, lexicon.keys[places < 0])
        if len(keys) >= _NUMBERS:
            raise SettingsError(f"A model can know at most {_NUMBERS - 1:,} words.")
        weights = np.append(np.full(len(scorer_keys), _UNLISTED, np.int8), lexicon.weights[places < 0])
        weights[places[places >= 0]] = lexicon.weights[places >= 0]
        # A slot's spare byte holds the weight, which saves a second fetch from memory.
        values = np.arange(len(keys)) + _NUMBERS * (weights.astype(np.int64) - _UNLISTED)
        self.kernel_arguments = new_table(keys, values=values), np.pad(lexicon.unknown, (0, LINK - UNSPACED))

    def look_up(self, words: Spellings) -> tuple[NDArray, NDArray]:
        """Each word's number, which is its place among the scorer's if it is one of them; and its weight."""
        numbers, weights = np.empty(len(words.keys), np.int32), np.empty(len(words.keys), np.int8)
        look_up(words.keys, words.marks, *self.kernel_arguments, numbers, weights)
        return numbers, weights


@kernel
def look_up(
    keys: NDArray, marks: NDArray, table: NDArray, unknown: NDArray, numbers: NDArray, weights: NDArray
) -> None:
    for token in range(min(_AHEAD, keys.size)):
        prefetch(table, home(table, keys[token]))
    for token in range(keys.size):
        prefetch(table, home(table, keys[np.uint64(min(token + _AHEAD, keys.size - 1))]))
        value, kind = find(table, keys[token]), np.uint32(marks[token, KIND])
        is_listed, otherwise = (value >= _NUMBERS) & (kind <= UNSPACED), unknown[kind]
        numbers[token] = value & (_NUMBERS - 1)
        weights[token] = otherwise + is_listed * (value // _NUMBERS + _UNLISTED - otherwise)
