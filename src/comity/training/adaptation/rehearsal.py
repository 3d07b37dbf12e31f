"""Ordinary text, on which an adapted model should go on answering as its parent does."""

import json
import lzma
from collections.abc import Sequence
from functools import cache
from pathlib import Path
from typing import NamedTuple

import numpy as np

from comity.model.model import Model
from comity.text.corpus import Corpus
from comity.training.adaptation.outputs import network_of

SENTENCES = Path(__file__).with_name("sentences.json.xz")
MOST_UNLABELLED = 5000
_PIECE_WORDS, _PIECES_EACH, _LONE_WORDS = 5, 20, 3000


class Sentences(NamedTuple):
    """Model-written, in one language. Only `rehearsed` is trained on, so the others can check the result."""

    rehearsed: list[str]
    harmless: list[str]
    abusive: list[str]


class Halves(NamedTuple):
    rehearsed: list[str]
    checked: list[str]


def halves(unlabelled: Sequence[str]) -> Halves:
    """Of a sample of the user's texts. Those that are rehearsed would show no drift."""
    sample = list(dict.fromkeys(spread(unlabelled, MOST_UNLABELLED)))
    return Halves(sample[::2], sample[1::2])


@cache
def _shipped() -> dict[str, Sentences]:
    return {code: Sentences(**own) for code, own in json.loads(lzma.decompress(SENTENCES.read_bytes())).items()}


def sentences_for(model: Model, number: int) -> Sentences | None:
    """Those in one of a model's languages. One that has no name goes by the words that its network knows."""
    language = model.pipeline.languages[number]
    if language.code:
        return _shipped().get(language.code)

    def share_known(sentences: Sentences) -> float:
        corpus = Corpus.of(sentences.harmless, model.tokeniser)
        return float(np.isin(corpus.words.keys, language.scorer.word_keys)[corpus.ids].mean())

    nearest = max(_shipped().values(), key=share_known)
    return nearest if share_known(nearest) > 0.5 else None


def rehearsed(parent: Model, number: int, unlabelled: Sequence[str]) -> list[str]:
    """Texts in one of the parent's languages: comity's, or failing those its commonest words; then the user's."""
    if sentences := sentences_for(parent, number):
        texts = sentences.rehearsed
    else:
        words = network_of(parent.pipeline.languages[number]).words
        texts = words.take(np.arange(min(len(words.keys), _LONE_WORDS))).to_list()
    users = halves(unlabelled).rehearsed
    numbers = parent.check_many(users).language_numbers
    return texts + [text for text, own in zip(users, numbers, strict=True) if own == number]


def pieces(texts: list[str]) -> list[str]:
    """A few words at a time, since a text's score says nothing about any but its worst."""
    return [
        " ".join(words[start : start + _PIECE_WORDS])
        for words in (text.split(None, _PIECE_WORDS * _PIECES_EACH)[: _PIECE_WORDS * _PIECES_EACH] for text in texts)
        for start in range(0, len(words), _PIECE_WORDS)
    ]


def spread(texts: Sequence[str], most: int) -> list[str]:
    """At most so many, from all over."""
    return [texts[row] for row in np.linspace(0, len(texts), min(len(texts), most), endpoint=False, dtype=int)]
