"""Identity terms in each language, and the texts that mention them."""

import functools
from collections import Counter, defaultdict
from collections.abc import Sequence
from itertools import pairwise
from pathlib import Path
from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray

from comity.features.terms import lemma
from comity.model.model import bundled
from comity.text.corpus import Corpus
from comity.text.tokens import Tokeniser

TERMS = Path(__file__).with_name("identities.tsv")
"""Model-written. Each line has a language, a group's English name, and its forms, of which the first heads them."""


class Term(NamedTuple):
    """Terms with the same `group` are one. A term with no `language` counts in any."""

    group: str
    language: str | None
    heading: str
    forms: list[tuple[str, ...]]


@functools.cache
def built_in() -> list[Term]:
    lines = [line.split("\t") for line in TERMS.read_text(encoding="utf-8").splitlines()]
    forms = iter(tokenised([form for line in lines for form in line[2:]]))
    return [Term(group, code, own[0], [next(forms) for _ in own]) for code, group, *own in lines]


def tokenised(texts: Sequence[str]) -> list[tuple[str, ...]]:
    corpus = Corpus.of(list(texts), Tokeniser())
    words = np.array(corpus.words.to_list(), object)[corpus.ids].tolist()
    return [tuple(words[start:stop]) for start, stop in pairwise(corpus.rows.tolist())]


def mentions(texts: list[str], terms: Sequence[str] | None) -> dict[str, NDArray]:
    """The rows that mention each of the user's terms, or else of the built-in ones, in any of its forms."""
    corpus = Corpus.of(texts, Tokeniser())
    index = _Index(corpus)
    found = [
        (term, np.unique(np.concatenate(parts)))
        for term in (built_in() if terms is None else _inflected(terms, list(index.numbers)))
        if (parts := [index.rows_with(form) for form in term.forms if index.knows(form)])
    ]
    # "Rum" is a Greek in Turkish alone. Where the language is not known, any term counts.
    languages = np.full(len(texts), None)
    if terms is None and found:
        rows = np.unique(np.concatenate([rows for _, rows in found]))
        languages[rows] = bundled().check_many([texts[row] for row in rows.tolist()]).languages
    members, headings = defaultdict(list), defaultdict[str, Counter[str]](Counter)
    for term, rows in found:
        rows = rows[(languages[rows] == term.language) | ~languages[rows].astype(bool)]
        members[term.group].append(rows)
        headings[term.group][term.heading] += len(rows)
    merged = defaultdict[str, list[NDArray]](list)
    for group, parts in members.items():
        merged[headings[group].most_common(1)[0][0]] += parts
    return {heading: rows for heading, parts in merged.items() if len(rows := np.unique(np.concatenate(parts)))}


def _inflected(terms: Sequence[str], vocabulary: list[str]) -> list[Term]:
    """Each term with its plural, and with the words that share its English lemma."""
    kin = defaultdict(list)
    for word in vocabulary:
        kin[lemma(word, "en")].append(word)
    result = []
    for term, tokens in zip(terms, tokenised(terms), strict=True):
        if tokens:
            *first, last = tokens
            root = lemma(last, "en")
            forms = [(*first, word) for word in {last, f"{last}s", *kin[root]}]
            result.append(Term(" ".join([*first, root]), None, term, forms))
    return result


class _Index:
    """Where each word of a corpus stands."""

    def __init__(self, corpus: Corpus) -> None:
        self.corpus, self.numbers = corpus, {word: number for number, word in enumerate(corpus.words.to_list())}
        self._places, self._bounds = np.argsort(corpus.ids), np.cumsum(np.append(0, corpus.word_counts()))

    def knows(self, form: tuple[str, ...]) -> bool:
        return bool(form) and all(word in self.numbers for word in form)

    def rows_with(self, form: tuple[str, ...]) -> NDArray:
        first, ids, bounds = self.numbers[form[0]], self.corpus.ids, self.corpus.rows
        starts = self._places[self._bounds[first] : self._bounds[first + 1]]
        rows = np.searchsorted(bounds, starts, side="right") - 1
        matches = starts + len(form) <= bounds[rows + 1]
        for offset, word in enumerate(form[1:], 1):
            matches &= ids.take(starts + offset, mode="clip") == self.numbers[word]
        return rows[matches]
