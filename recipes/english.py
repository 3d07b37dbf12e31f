"""The word weights by which the bundled model tells English from other languages."""

import math
from collections import defaultdict
from typing import Any

import numpy as np
import wordfreq

from comity.model.lexicon import UNREADABLE, Lexicon
from comity.text.corpus import Corpus
from comity.text.scanner import WORD
from comity.text.tokens import Spellings, Tokeniser

# Other scripts need no list: the tokeniser tells them apart.
LATIN_SCRIPT = "ca cs da de es fi fil fr hi hu id is it lt lv ms nb nl pl pt ro sh sk sl sv tr vi"
_RARE, _COMMON = 1e-7, 1.5e-5
_WORDS = 130_000


def common_words() -> list[str]:
    return [word for word in wordfreq.top_n_list("en", 70_000) if word.isalpha()]


def _frequencies(language: str, most: int) -> dict[str, float]:
    """By token, so without accents."""
    table = wordfreq.get_frequency_dict(language, "small" if language != "en" else "large")
    listed = [word for word in list(table)[:most] if word.replace("'", "").isalpha()]
    corpus, words = Corpus.of(listed, Tokeniser()), defaultdict[str, float](float)
    spellings, kinds = corpus.words.to_list(), corpus.words.kinds
    for word, first, size in zip(listed, corpus.rows, np.diff(corpus.rows), strict=False):
        if size == 1 and kinds[corpus.ids[first]] == WORD:
            words[spellings[corpus.ids[first]]] += table[word]
    return words


def is_english_enough(native: Any, foreign: Any) -> Any:
    """Whether a word of these frequencies may well be English, even if it is commoner elsewhere."""
    return (native > _COMMON) | ((native > 2e-6) & (55 * native > foreign))


def _raise_to(frequencies: dict[str, float], others: dict[str, float]) -> None:
    for word, frequency in others.items():
        frequencies[word] = max(frequencies.get(word, 0), frequency)


def english(comments: list[str], foreign_comments: dict[str, list[str]]) -> Lexicon:
    """The comments add the slang, abuse and misspellings that lists of written language lack."""
    native, foreign = _frequencies("en", 60_000), defaultdict[str, float](float)
    _raise_to(native, _seen_in(comments, 8))
    for language in LATIN_SCRIPT.split():
        _raise_to(foreign, _frequencies(language, 15_000))
        _raise_to(foreign, _seen_in(foreign_comments.get(language, []), 3))
    weights = {}
    for word in sorted(native.keys() | foreign.keys()):
        odds = math.log((native[word] + _RARE) / (foreign[word] + _RARE))
        if odds > 0:
            weights[word] = min(5 + 8 * odds, 25)
        elif is_english_enough(native[word], foreign[word]):
            weights[word] = 0  # "die" and "was" must not count against a short English text
        elif odds < -2:
            # One word settles it only if it is long and plainly foreign: others may be names.
            weights[word] = max(6 * odds, UNREADABLE if len(word) > 4 and odds < -5.5 else -22)
    kept = sorted(weights, key=lambda word: -max(native[word], foreign[word] / 20))[:_WORDS]
    return Lexicon(Spellings.of(kept).keys, np.rint([weights[word] for word in kept]), (-4, UNREADABLE, UNREADABLE))


def _seen_in(texts: list[str], more_than: int) -> dict[str, float]:
    corpus = Corpus.of(texts, Tokeniser())
    counts = corpus.word_counts() * (corpus.words.kinds == WORD)
    pairs = zip(corpus.words.to_list(), counts.tolist(), strict=True)
    return {word: count / len(corpus.ids) for word, count in pairs if count > more_than}
