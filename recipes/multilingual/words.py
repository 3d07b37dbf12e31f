"""How often each language uses each word, as the tokeniser spells it."""

import random

import jieba
import numpy as np
import pandas as pd
import wordfreq

from comity.text.corpus import Corpus
from comity.text.joining import LONGEST_WORD
from comity.text.scanner import UNSPACED
from comity.text.tokens import Tokeniser
from recipes.multilingual.romanising import romanised


def spelled(words: list[str]) -> pd.Series:
    """Each as one token, or as the characters of one Chinese word. What is neither is missing."""
    corpus = Corpus.of(words, Tokeniser())
    spellings, kinds, ids = np.array(corpus.words.to_list(), object), corpus.words.kinds, corpus.ids

    def spelling(own: np.ndarray) -> str | None:
        is_word = (
            kinds[own[0]] <= UNSPACED
            if len(own) == 1
            else 1 < len(own) <= LONGEST_WORD and (kinds[own] == UNSPACED).all()
        )
        return "".join(spellings[own]) if is_word else None

    return pd.Series(list(map(spelling, np.split(ids, corpus.rows[1:-1]))), index=words, dtype=object)


def listed_frequencies(code: str, most: int) -> pd.Series:
    """In written language at large."""
    listed = pd.Series(wordfreq.get_frequency_dict(code)).head(most)
    return _by_spelling(listed[~listed.index.str.contains(r"[0-9.]")])


def seen_frequencies(texts: list[str], least: int = 2) -> pd.Series:
    """In some texts, which have the slang, abuse and misspellings that lists of written language lack."""
    corpus = Corpus.of(texts, Tokeniser())
    counts = pd.Series(corpus.word_counts(), corpus.words.to_list())[corpus.words.kinds <= UNSPACED]
    return counts[counts >= least] / max(len(corpus.ids), 1)


def chinese_frequencies(texts: list[str]) -> pd.Series:
    counts = pd.Series([word for text in texts for word in jieba.cut(text)]).value_counts()
    return _by_spelling(counts[counts >= 3] / counts.sum())


def listed_tokens(code: str, most: int) -> pd.Series:
    """As `listed_frequencies`, but of tokens: a Chinese word counts for each of its characters."""
    listed = pd.Series(wordfreq.get_frequency_dict(code)).head(most)
    corpus = Corpus.of(listed.index.tolist(), Tokeniser())
    totals = pd.Series(np.bincount(corpus.ids, listed.to_numpy().repeat(np.diff(corpus.rows))), corpus.words.to_list())
    return totals[corpus.words.kinds <= UNSPACED]


def romanised_frequencies(frequencies: pd.Series, times: int) -> pd.Series:
    """The sum of so many draws of each Hindi word's spelling."""
    pick, repeated = random.Random(0), frequencies.repeat(times)
    return repeated.groupby(np.array([romanised(word, pick) for word in repeated.index])).sum()


def blend(parts: list[tuple[float, pd.Series]]) -> pd.Series:
    """Of frequencies, each with its share. The commonest come first."""
    sums = pd.concat([share * part for share, part in parts]).groupby(level=0).sum()
    return sums.sort_values(ascending=False, kind="stable")


def _by_spelling(values: pd.Series) -> pd.Series:
    return values.groupby(spelled(values.index.tolist()).to_numpy()).sum().sort_values(ascending=False, kind="stable")
