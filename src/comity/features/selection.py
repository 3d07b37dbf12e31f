"""Count every n-gram of a corpus once, then cut out the vocabulary that any training rows would give."""

from collections.abc import Callable
from dataclasses import replace
from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray

from comity.compiled.keys import Numbering
from comity.errors import DataError
from comity.features.matrix import Matrix
from comity.features.options import MAX_WORD_NGRAM, FeatureOptions
from comity.features.terms import terms_of_corpus
from comity.features.vectoriser import Vectoriser, own_feature_keys, phrase_keys
from comity.text.corpus import Corpus

_ROWS_AT_ONCE = 20_000


class Features(NamedTuple):
    """Matrices for the training and held-out rows."""

    train: Matrix
    held_out: Matrix
    vectoriser: Callable[[], Vectoriser]


def counting_settings(settings: FeatureOptions) -> FeatureOptions:
    """Settings that agree on this can share a `Counts`."""
    return replace(settings, weighting="counts", min_df=min(settings.min_df, 2), ngrams=(1, settings.ngrams[1]))


class Counts:
    """Holding all rows' n-grams leaks nothing: a column is used only if the training rows alone earn it."""

    def __init__(self, corpus: Corpus, settings: FeatureOptions) -> None:
        self.terms = terms = terms_of_corpus(corpus, settings).corpus
        parts = [_phrases(terms, size, settings.min_df) for size in range(1, settings.ngrams[1] + 1)]
        own_keys, bounds = own_feature_keys(terms.words, settings)
        characters = Numbering()
        characters.add(np.delete(own_keys, bounds[:-1]))
        keys = np.concatenate([*(keys for keys, _ in parts), characters.keys])
        phrases = np.concatenate([phrases for _, phrases in parts])
        self.all = Vectoriser(settings, terms.words, phrases, keys, np.ones(len(keys), np.float32))
        self.matrix = self.all.count(terms)
        self.sizes = np.zeros(len(keys), np.int8)  # in words; 0 for character n-grams
        self.sizes[: len(phrases)] = (phrases >= 0).sum(axis=1)

    def features(self, settings: FeatureOptions, train: NDArray, held_out: NDArray) -> Features:
        frequencies = self.matrix.document_frequencies(train)
        is_wanted = (self.sizes == 0) | (self.sizes >= settings.ngrams[0])
        kept = np.flatnonzero(is_wanted & (frequencies >= settings.min_df))
        if not len(kept):
            raise DataError(f"No word occurs in {settings.min_df} training texts. Add texts, or lower min_df.")
        idf = (np.log((1 + len(train)) / (1 + frequencies[kept])) + 1).astype(np.float32)
        phrases = self.all.phrases[kept[self.sizes[kept] > 0]]
        fitted = Vectoriser(settings, self.terms.words, phrases, self.all.keys[kept], idf)
        seen, unseen = (fitted.weigh(self.matrix.select(rows, kept)) for rows in (train, held_out))
        return Features(seen, unseen, lambda: self._trimmed(fitted, train))

    def _trimmed(self, fitted: Vectoriser, train: NDArray) -> Vectoriser:
        """Keep only words that the training rows use, commonest first."""
        is_training = np.zeros(len(self.terms), np.bool_)
        is_training[train] = True
        ids = self.terms.ids[np.repeat(is_training, np.diff(self.terms.rows))]
        counts = np.bincount(ids, minlength=len(fitted.words.keys))
        order = np.argsort(-counts, kind="stable")[: np.count_nonzero(counts >= fitted.settings.min_df)]
        renumbered = np.full(len(counts) + 1, -1, np.int32)
        renumbered[order] = np.arange(len(order))
        return replace(fitted, words=fitted.words.take(order), phrases=renumbered[fitted.phrases])


def _phrases(terms: Corpus, size: int, least: int) -> tuple[NDArray, NDArray]:
    """The keys and the words of the runs of `size` words that occur at least `least` times."""
    numbering, all_numbers, first_seen = Numbering(), [], []
    for row in range(0, len(terms), _ROWS_AT_ONCE):
        keys, starts = phrase_keys(replace(terms, rows=terms.rows[row : row + _ROWS_AT_ONCE + 1]), size)
        numbers, fresh = numbering.add(keys)
        all_numbers.append(numbers)
        first_seen.append(starts[fresh])
    common = np.flatnonzero(np.bincount(np.concatenate(all_numbers)) >= least)
    phrases = np.full((len(common), MAX_WORD_NGRAM), -1, np.int32)
    phrases[:, :size] = terms.ids[np.concatenate(first_seen)[common, None] + np.arange(size)]
    return numbering.keys[common], phrases
