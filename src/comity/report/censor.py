"""Masks slurs and profanity in what is shown. It has no bearing on scores."""

import re
from collections.abc import Iterable, Iterator
from itertools import chain, pairwise

from comity.model.model import bundled
from comity.report.rudeness import Judge, judge_of, listed_in, stems
from comity.text.joining import LONGEST_WORD
from comity.text.packing import character_offsets, pack_one
from comity.text.scanner import EMOJI, LINK, MENTION, OTHER_SCRIPT, UNSPACED
from comity.text.tokens import Tokeniser

LONGEST_PHRASE = 5
"""In tokens."""


class Censor:
    """Call it on a text. `extra` words and phrases are masked besides the built-in ones.

    >>> Censor(["pineapple"])("Pineapples are shit")
    'P********s are s**t'
    """

    def __init__(self, extra: Iterable[str] = (), *, enabled: bool = True) -> None:
        self.enabled = enabled
        entries = list(map(Tokeniser().split, extra))
        self._extra = frozenset(map(" ".join, entries))
        self._longest = max([LONGEST_PHRASE, *map(len, entries)])

    @classmethod
    def of(cls, choice: "bool | Censor") -> "Censor":
        return choice if isinstance(choice, Censor) else cls(enabled=choice)

    def __call__(self, text: str, language: str | None = None) -> str:
        """The text at the same length, so that offsets into it still hold. Its language is found if not given."""
        if not self.enabled:
            return text
        characters = list(text)
        for start, end in self._ranges(text, judge_of(language or bundled().check(text).language or "en")):
            first, last = (start + 1, end - 1) if end - start > 2 else (end - 1, end)
            characters[first:last] = "*" * (last - first)
        return "".join(characters)

    def _ranges(self, text: str, judge: Judge) -> Iterator[tuple[int, int]]:
        tokens = Tokeniser()(pack_one(text))
        words, kinds = tokens.words.to_list(), tokens.words.kinds.tolist()
        places = character_offsets(text, tokens.byte_ranges).tolist()
        phrases = [
            range(first, stop)
            for first in range(len(words))
            for stop in range(first + 1, min(first + self._longest, len(words)) + 1)
        ]
        spelt = {phrase: tuple(words[phrase.start : phrase.stop]) for phrase in phrases}
        judges = list(map(judge.for_script_of, words))
        identities = (phrase for phrase in phrases if spelt[phrase] in judges[phrase.start].identity_forms)
        spared = set(chain.from_iterable(identities))
        for phrase in phrases:
            entry = " ".join(spelt[phrase])
            if not self._extra.isdisjoint([entry, *stems(entry)]):
                yield from (places[token] for token in phrase)
            elif len(phrase) > 1 and (listed_in(entry) or listed_in(entry.removesuffix("s"))):
                yield from (places[token] for token in phrase if token not in spared)
        for word, run in _words(words, kinds, places):
            start, end = places[run[0]][0], places[run[-1]][1]
            if kinds[run[0]] in (MENTION, LINK):
                parts = re.finditer(r"[A-Z]?[a-z\d]+|[A-Z\d]+", text[start:end])
                yield from (
                    (start + part.start(), start + part.end())
                    for part in parts
                    if judges[run[0]].is_rude(part[0].lower(), part[0]) or part[0].lower() in self._extra
                )
            elif not spared.issuperset(run) and judges[run[0]].is_rude(word, text[start:end]):
                yield start, end


def _words(words: list[str], kinds: list[int], places: list[list[int]]) -> Iterator[tuple[str, range]]:
    """Each word with its tokens. Chinese characters join into words, and so do letters that an emoji parts."""
    first = 0
    while first < len(words):
        stop = first + 1
        for end in range(first + 2, min(first + LONGEST_WORD, len(words)) + 1):
            if kinds[first] == UNSPACED and "".join(words[first:end]) in judge_of("zh").ranks:
                stop = end
        yield "".join(words[first:stop]), range(first, stop)
        three = range(first, min(first + 3, len(words)))
        is_parted = (
            len(three) == 3 and kinds[first + 1] == EMOJI and max(kinds[first], kinds[first + 2]) <= OTHER_SCRIPT
        )
        if is_parted and all(places[one][1] == places[other][0] for one, other in pairwise(three)):
            yield words[first] + words[first + 2], three
        first = stop
