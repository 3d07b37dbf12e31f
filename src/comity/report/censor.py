"""Masks slurs and profanity in what is shown. It has no bearing on scores."""

import functools
import hashlib
import re
from collections.abc import Iterable, Iterator
from pathlib import Path

from comity.text.packing import character_offsets, pack_one
from comity.text.scanner import LINK, MENTION
from comity.text.tokens import Tokeniser

LEXICON = Path(__file__).with_name("lexicon.txt")
_AS_LETTERS = str.maketrans("01345679", "oieasgtg")
_ENDINGS = ("s", "'s", "es", "z", "ed", "er", "ers", "in", "ing", "y", "ie")
_LONGEST_PHRASE, _ROOT_SIZES = 4, range(4, 9)


def digest(entry: str) -> str:
    """An entry as the lexicon stores it, so that the source holds no list of slurs.

    A word or phrase is its tokens; "*root" masks any word that holds it; "!word" is spared.
    """
    return hashlib.sha256(entry.encode()).hexdigest()[:10]


@functools.cache
def _lexicon() -> frozenset[str]:
    return frozenset(LEXICON.read_text().split())


class Censor:
    """Call it on a text. `extra` words and phrases are masked besides the built-in ones.

    >>> Censor(["pineapple"])("Pineapples are shit")
    'P********s are s**t'
    """

    def __init__(self, extra: Iterable[str] = (), *, enabled: bool = True) -> None:
        self.enabled = enabled
        entries = list(map(Tokeniser().split, extra))
        self._extra = frozenset(digest(" ".join(entry)) for entry in entries)
        self._longest = max([_LONGEST_PHRASE, *map(len, entries)])
        self._is_rude = functools.lru_cache(2**16)(self._judge)

    @classmethod
    def of(cls, choice: "bool | Censor") -> "Censor":
        return choice if isinstance(choice, Censor) else cls(enabled=choice)

    def __call__(self, text: str) -> str:
        """The text at the same length, so that offsets into it still hold."""
        if not self.enabled:
            return text
        tokens, characters = Tokeniser()(pack_one(text)), list(text)
        words, places = tokens.words.to_list(), character_offsets(text, tokens.byte_ranges).tolist()
        for index, (kind, (start, end)) in enumerate(zip(tokens.words.kinds.tolist(), places, strict=True)):
            if kind in (MENTION, LINK):
                ranges = [
                    (start + part.start(), start + part.end())
                    for part in re.finditer(r"[A-Z]?[a-z\d]+|[A-Z\d]+", text[start:end])
                    if self._is_rude(part[0].lower())
                ]
            else:
                sizes = range(2, min(self._longest, len(words) - index) + 1)
                found = [size for size in sizes if self._is_listed_phrase(words[index : index + size])]
                ranges = places[index : index + max(found, default=self._is_rude(words[index]))]
            for start, end in ranges:
                first, last = (start + 1, end - 1) if end - start > 2 else (end - 1, end)
                characters[first:last] = "*" * (last - first)
        return "".join(characters)

    def _is_listed(self, entry: str) -> bool:
        return digest(entry) in _lexicon() or digest(entry) in self._extra

    def _is_listed_phrase(self, words: list[str]) -> bool:
        return self._is_listed(" ".join(words)) or self._is_listed(" ".join(words).removesuffix("s"))

    def _judge(self, word: str) -> bool:
        if self._is_listed(word) or not self._extra.isdisjoint(map(digest, _stems(word))):
            return True
        # Variants are guesses, so they spare the ordinary words that they would catch, such as "spices".
        return not self._is_listed(f"!{word}") and any(map(self._is_listed, _variants(word)))


def _stems(word: str) -> Iterator[str]:
    return (word.removesuffix(ending) for ending in _ENDINGS if word.endswith(ending))


def _variants(word: str) -> Iterator[str]:
    word = word if word.isdigit() else word.translate(_AS_LETTERS)
    for spelling in {
        word,
        *(
            re.sub(pattern, kept, word)
            for pattern, kept in ((r"(.)\1\1", r"\1\1"), (r"(.)\1\1", r"\1"), (r"(.)\1+$", r"\1"))
        ),
    }:
        yield spelling
        yield from _stems(spelling)
        yield from (
            "*" + spelling[start : start + size] for size in _ROOT_SIZES for start in range(len(spelling) - size + 1)
        )
