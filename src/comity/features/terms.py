"""From tokens to terms: stop words out, lemmas in. The work is done once per distinct word."""

import functools
from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray

from comity.compiled.keys import Numbering, find_all, new_table
from comity.errors import SettingsError
from comity.features.options import FeatureOptions
from comity.text.corpus import Corpus
from comity.text.tokens import Spellings, Tokens


class Terms(NamedTuple):
    """Text i has the terms `words[ids[rows[i]:rows[i + 1]]]`; `sources` are the tokens they came from."""

    corpus: Corpus
    sources: NDArray | None


def terms_of_corpus(corpus: Corpus, settings: FeatureOptions) -> Terms:
    sources = None
    if settings.stop_words:
        is_kept = find_all(_stop_table(settings.stop_words), corpus.words.keys) < 0
        sources = np.flatnonzero(is_kept[corpus.ids])
        corpus = Corpus(corpus.words, corpus.ids[sources], np.searchsorted(sources, corpus.rows))
    if settings.lemmas:
        lemmas = Spellings.of([lemma(word, settings.lemmas) for word in corpus.words.to_list()])
        lemmas.kinds[:] = corpus.words.kinds
        numbers, fresh = Numbering().add(lemmas.keys)
        corpus = Corpus(lemmas.take(fresh), numbers[corpus.ids], corpus.rows)
    return Terms(corpus, sources)


def terms_of_tokens(tokens: Tokens, settings: FeatureOptions) -> Terms:
    if not settings.lemmas:
        ids = np.arange(len(tokens.words.keys), dtype=np.int32)
        return terms_of_corpus(Corpus(tokens.words, ids, tokens.rows), settings)
    ids, fresh = Numbering().add(tokens.words.keys)
    return terms_of_corpus(Corpus(tokens.words.take(fresh), ids, tokens.rows), settings)


@functools.lru_cache(2**18)
def lemma(word: str, language: str) -> str:
    import simplemma

    try:
        return simplemma.lemmatize(word, language).lower() if word.isalpha() else word
    except ValueError:
        raise SettingsError(f"There are no lemmas for {language!r}. Give a two-letter code such as en.") from None


@functools.lru_cache(16)
def _stop_table(stop_words: tuple[str, ...]) -> NDArray:
    return new_table(Spellings.of(list(stop_words)).keys)
