"""A fitted vocabulary of n-grams, which turns tokens into a matrix."""

from dataclasses import dataclass
from functools import cached_property
from typing import Any

import msgspec
import numpy as np
from numpy.typing import NDArray

from comity.compiled.arrays import Arrays
from comity.compiled.keys import find_all, new_table
from comity.features import counting
from comity.features.matrix import Matrix
from comity.features.options import MAX_WORD_NGRAM, FeatureOptions
from comity.features.terms import terms_of_tokens
from comity.text.corpus import Corpus
from comity.text.tokens import Spellings, Tokens


@dataclass(frozen=True)
class Vectoriser:
    """Column j has the key `keys[j]`. Word n-grams come first: `phrases[j]` numbers their `words`, padded
    with -1. The remaining columns are character n-grams. `words` are in order of frequency."""

    settings: FeatureOptions
    words: Spellings
    phrases: NDArray
    keys: NDArray
    idf: NDArray

    @property
    def width(self) -> int:
        return len(self.keys)

    def count(self, terms: Corpus) -> Matrix:
        own_features = own_feature_bound(terms.words, self.settings)
        entries = int(own_features[terms.ids].sum()) + (MAX_WORD_NGRAM - 1) * len(terms.ids)
        matrix = Matrix.allocate(len(terms), entries, self.width)
        try:
            seen = self._idle_tallies.pop()
        except IndexError:
            seen = np.zeros(self.width, np.int32)
        scratch = np.empty(counting.SCRATCH_KEYS, np.uint64)
        counting.count_features(terms.rows, terms.ids, *terms.words, *self._lookup, scratch, seen, *matrix[:3])
        self._idle_tallies.append(seen)
        return matrix

    def weigh(self, counts: Matrix) -> Matrix:
        """Apply the weighting, in place."""
        if self.settings.weighting != "counts":
            counting.weigh(*counts[:3], self.idf, len(self.phrases), self.settings.weighting == "log-tfidf")
        return counts

    def transform(self, tokens: Tokens) -> Matrix:
        return self.weigh(self.count(terms_of_tokens(tokens, self.settings).corpus))

    def share_out(self, tokens: Tokens, columns: NDArray, amounts: NDArray) -> NDArray:
        """Divide the amounts of one text's columns evenly among the tokens that made each."""
        terms, sources = terms_of_tokens(tokens, self.settings)
        keys, bounds = own_feature_keys(terms.words.take(terms.ids), self.settings)
        owners, all_keys = [np.repeat(np.arange(len(terms.ids)), np.diff(bounds))], [keys]
        for size in range(2, self.settings.ngrams[1] + 1):
            keys, starts = phrase_keys(terms, size)
            owners += [starts + offset for offset in range(size)]
            all_keys += [keys] * size
        made = find_all(new_table(self.keys[columns]), np.concatenate(all_keys))
        owner, made = np.concatenate(owners)[made >= 0], made[made >= 0]
        shares = amounts[made] / np.bincount(made)[made]
        return np.bincount(owner if sources is None else sources[owner], shares, len(tokens.words.keys))

    def phrase_names(self) -> list[str]:
        words = self.words.to_list()
        return [" ".join(words[word] for word in phrase if word >= 0) for phrase in self.phrases.tolist()]

    def word_columns(self) -> tuple[NDArray, NDArray]:
        """For every column that a word makes on its own: the word's number, and the column."""
        *_, bounds, columns = self._lookup
        return np.repeat(np.arange(len(bounds) - 1), np.diff(bounds)), columns

    def word_totals(self, weights: NDArray) -> NDArray:
        """For each word n-gram its weights; and for a single word, also its share of each of its character n-grams'.

        That is its share of the texts with the n-gram, so a word takes no blame for a commoner one that it resembles.
        """
        (words, columns), totals = self.word_columns(), weights[: len(self.phrases)].astype(np.float64)
        singles, places = np.flatnonzero(self.phrases[:, 1] < 0), np.full(len(self.words.keys), -1)
        places[self.phrases[singles, 0]] = singles
        is_piece = (places[words] >= 0) & (columns >= len(self.phrases))
        owners, pieces = places[words[is_piece]], columns[is_piece]
        np.add.at(totals, owners, weights[pieces] * np.exp(self.idf[pieces] - self.idf[owners])[:, None])
        return totals

    @cached_property
    def _idle_tallies(self) -> list[NDArray]:
        """Zeroing a new one would cost more than counting a short text."""
        return []

    @cached_property
    def _lookup(self) -> tuple[NDArray, ...]:
        table = new_table(self.keys)
        keys, bounds = own_feature_keys(self.words, self.settings)
        columns = find_all(table, keys)
        known = np.flatnonzero(columns >= 0)
        return (
            _sizes(self.settings),
            table,
            new_table(self.words.keys),
            np.searchsorted(known, bounds),
            columns[known],
        )

    def state(self) -> tuple[dict[str, Any], dict[str, NDArray]]:
        arrays = {"features.phrases": self.phrases, "features.keys": self.keys, "features.idf": self.idf}
        return {"features": msgspec.to_builtins(self.settings)}, arrays | self.words.arrays()

    @classmethod
    def restore(cls, settings: dict[str, Any], arrays: Arrays) -> "Vectoriser":
        words, keys = Spellings.restore(arrays), arrays.get("features.keys", np.uint64, None)
        phrases = arrays.get("features.phrases", np.int32, None, MAX_WORD_NGRAM, within=range(-1, len(words.keys)))
        idf = arrays.get("features.idf", np.float32, len(keys))
        return cls(msgspec.convert(settings["features"], FeatureOptions), words, phrases[: len(keys)], keys, idf)


def _sizes(settings: FeatureOptions) -> NDArray:
    return np.array([*settings.ngrams, *(settings.char_ngrams or (0, 0))])


def own_feature_bound(words: Spellings, settings: FeatureOptions) -> NDArray:
    """At most how many features each word makes on its own."""
    smallest, largest = settings.char_ngrams or (1, 0)
    return (words.sizes + 2) * (largest - smallest + 1) + 1


def own_feature_keys(words: Spellings, settings: FeatureOptions) -> tuple[NDArray, NDArray]:
    """Each word's key followed by those of its character n-grams, and where each word's keys begin."""
    keys = np.empty(own_feature_bound(words, settings).sum(), np.uint64)
    bounds = np.zeros(len(words.keys) + 1, np.int64)
    counting.list_word_keys(*words, _sizes(settings), keys, bounds)
    return keys[: bounds[-1]], bounds


def phrase_keys(terms: Corpus, size: int) -> tuple[NDArray, NDArray]:
    """The key of every run of `size` words, and where it starts in `terms.ids`."""
    room = terms.rows[-1] - terms.rows[0]
    keys, starts = np.empty(room, np.uint64), np.empty(room, np.int64)
    count = counting.list_phrase_keys(terms.rows, terms.ids, terms.words.keys, size, keys, starts)
    return keys[:count], starts[:count]
