"""Ordinary text, on which an adapted model should go on answering as its parent does."""

import json
import lzma
import re
from collections.abc import Sequence
from functools import cache
from pathlib import Path
from typing import NamedTuple

import numpy as np

from comity.model.model import Model
from comity.text.corpus import Corpus
from comity.training.adaptation.outputs import network_of

SENTENCES = Path(__file__).with_name("sentences.json.xz")
_MOST_UNLABELLED = 5000
_PIECED_CHARACTERS, _LONE_WORDS = 600, 3000
_PIECE = re.compile(r"(?:(?:[\u3400-\u9fff]{1,2}|[^\s\u3400-\u9fff]+)\s*){1,4}")
"""Four words. Two Chinese characters count as one."""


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
    sample = list(dict.fromkeys(spread(unlabelled, _MOST_UNLABELLED)))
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
    """The longer texts, a few words at a time. They hold a community's everyday words, which comity's texts lack."""
    found = (_PIECE.findall(text[:_PIECED_CHARACTERS]) for text in texts)
    return [piece for own in found if len(own) > 2 for piece in own]


def spread(texts: Sequence[str], most: int) -> list[str]:
    """At most so many, from all over."""
    return [texts[row] for row in np.linspace(0, len(texts), min(len(texts), most), endpoint=False, dtype=int)]
