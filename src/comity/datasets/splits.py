"""Stratified, seeded splits that keep duplicates together."""

from typing import Any

import numpy as np
from numpy.typing import NDArray

from comity.text.corpus import Corpus
from comity.text.tokens import Tokeniser

TRAINING, DEVELOPMENT, TEST = {"train", "training"}, {"dev", "val", "valid", "validation"}, {"test", "testing"}


def duplicate_groups(texts: Any) -> NDArray:
    """A number for each text, shared by those with the same tokens: a retweet duplicates its original."""
    corpus = Corpus.of(texts, Tokeniser())
    places = (np.arange(len(corpus.ids)) - np.repeat(corpus.rows[:-1], np.diff(corpus.rows))).astype(np.uint64)
    sums = np.cumsum(np.append(np.uint64(0), corpus.words.keys[corpus.ids] * (2 * places + 1)))
    return np.unique(np.diff(sums[corpus.rows]), return_inverse=True)[1]


def strata_of(targets: NDArray) -> NDArray:
    """Each row's rarest label, or one stratum more for rows with none."""
    positive = targets >= 0.5
    ranks = np.argsort(np.argsort(positive.sum(axis=0), kind="stable"))
    return np.where(positive, ranks, len(ranks)).min(axis=1)


def positions(groups: NDArray, strata: NDArray, seed: int) -> NDArray:
    """A random position from 0 to 1 for each row, evenly spread within each stratum and equal within a group.

    Any range of positions is then a stratified sample.
    """
    _, first, members = np.unique(groups, return_index=True, return_inverse=True)
    order = np.random.default_rng(seed).permutation(len(first))
    result, sizes = np.empty(len(first)), np.bincount(members)
    for stratum in np.unique(strata[first]):
        chosen = order[strata[first][order] == stratum]
        # A text pasted a thousand times must not fill a fold by itself.
        weights = np.minimum(sizes[chosen], 1 + len(chosen) // 50)
        result[chosen] = (np.cumsum(weights) - weights / 2) / weights.sum()
    return result[members]
