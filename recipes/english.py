"""The word weights by which the bundled model tells English from other languages."""

import math
from collections import Counter

import numpy as np
import wordfreq

from comity.model.lexicon import UNREADABLE, Lexicon
from comity.text.corpus import Corpus
from comity.text.scanner import WORD
from comity.text.tokens import Spellings, Tokeniser

# Other scripts need no list: the tokeniser tells them apart.
LATIN_SCRIPT = "ca cs da de es fi fil fr hu id is it lt lv ms nb nl pl pt ro sh sk sl sv tr vi"
_RARE, _COMMON = 2e-7, 1.5e-5


def common_words() -> list[str]:
    return [word for word in wordfreq.top_n_list("en", 70_000) if word.isalpha()]


def _frequencies(language: str, most: int) -> Counter:
    """By token, so without accents."""
    table, words = wordfreq.get_frequency_dict(language, "small" if language != "en" else "large"), Counter()
    listed = [word for word in list(table)[:most] if word.replace("'", "").isalpha()]
    corpus = Corpus.of(listed, Tokeniser())
    spellings = corpus.words.to_list()
    for word, first, size in zip(listed, corpus.rows, np.diff(corpus.rows), strict=False):
        if size == 1 and corpus.words.kinds[corpus.ids[first]] == WORD:
            words[spellings[corpus.ids[first]]] += table[word]
    return words


def english(corpus: Corpus) -> Lexicon:
    """`corpus` adds the slang and misspellings of English comments."""
    native, foreign = _frequencies("en", 60_000), Counter()
    counts = corpus.word_counts()
    native |= {
        word: count / counts.sum() for word, count in zip(corpus.words.to_list(), counts, strict=True) if count > 8
    }
    for language in LATIN_SCRIPT.split():
        foreign |= _frequencies(language, 12_000)
    weights = {}
    for word in sorted(native.keys() | foreign.keys()):
        odds = math.log((native[word] + _RARE) / (foreign[word] + _RARE))
        if odds > 0:
            weights[word] = min(5 + 8 * odds, 25)
        elif native[word] > _COMMON or (native[word] > 2e-6 and odds > -4):
            weights[word] = 0  # "die" and "was" must not count against a short English text
        elif foreign[word] > 2.5e-5:
            # One word settles it only if it is long and plainly foreign: others may be names.
            weights[word] = max(6 * odds, UNREADABLE if len(word) > 4 and odds < -5.5 else -22)
    kept = sorted(weights, key=lambda word: -max(native[word], foreign[word] / 20))[:70_000]
    return Lexicon(
        Spellings.of(kept).keys, np.rint([weights[word] for word in kept]), (-4, UNREADABLE, UNREADABLE), "en"
    )
