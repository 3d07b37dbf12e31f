"""Whether a word is a slur or profanity: by a list, and by the bundled model for the spellings that no list has."""

import functools
import hashlib
import re
import string
import unicodedata
from collections import Counter
from collections.abc import Iterable, Iterator
from pathlib import Path

import numpy as np

from comity.experiment import identities
from comity.model.model import bundled
from comity.text.packing import pack_one
from comity.text.tokens import Spellings

LEXICON = Path(__file__).with_name("lexicon.txt")
"""Each line has an entry's digest, and the languages in which it is rude."""
_AS_LETTERS = str.maketrans("01345679", "oieasgtg")
_STRETCHES = ((r"(.)\1\1", r"\1\1"), (r"(.)\1\1", r"\1"), (r"(.)\1+$", r"\1"))
_RESPELLINGS = ((r"(.)\1+", r"\1"), ("qq|bb", "gg"), ("ph", "f"))
_BY_SCRIPT = {"LATIN": "en", "CYRILLIC": "ru", "ARABIC": "ar", "DEVANAGARI": "hi", "HANGUL": "ko", "CJK": "zh"}
_ENDINGS = ("s", "'s", "es", "z", "ed", "er", "ers", "in", "ing", "y", "ie")
_ROOT_SIZES = range(4, 9)
_COMMON_WORDS = 5000
_SUSPECT, _LIKELY = 0.2, 0.5


def digest(entry: str) -> str:
    """An entry as the lexicon stores it, so that the source holds no list of slurs.

    A word or phrase is its tokens; "*root" masks any word that holds it; "!word" is spared.
    """
    return hashlib.sha256(entry.encode(errors="replace")).hexdigest()[:10]


@functools.cache
def lexicon() -> dict[str, list[str]]:
    return {key: codes for key, *codes in map(str.split, LEXICON.read_text().splitlines())}


def listed_in(entry: str) -> list[str]:
    return lexicon().get(digest(entry), [])


def stems(word: str) -> Iterator[str]:
    return (word.removesuffix(ending) for ending in _ENDINGS if word.endswith(ending))


class Judge:
    """Of the words of one language. One that the bundled model does not read is judged with its first."""

    def __init__(self, code: str) -> None:
        self.code, self._model = code, bundled()
        languages = self._model.pipeline.languages
        self._language = next((language for language in languages if language.code == code), languages[0])
        self.identity_forms = {form for term in identities.built_in() if term.language == code for form in term.forms}
        scripts = Counter(_script(form[0]) for form in self.identity_forms if form) or Counter(["LATIN"])
        self._scripts = {script for script, count in scripts.items() if count > scripts.total() / 5}  # Hindi has two
        self.is_rude = functools.lru_cache(2**16)(self._is_rude)

    @functools.cached_property
    def ranks(self) -> dict[str, int]:
        """The model's words, commonest first."""
        return {word: rank for rank, word in enumerate(self._language.scorer.words.to_list())}  # type: ignore[attr-defined]

    def for_script_of(self, word: str) -> "Judge":
        """The language of a text says nothing of a word in another script."""
        return self if _script(word) in self._scripts else judge_of(_BY_SCRIPT[_script(word)])

    def _is_rude(self, word: str, written: str) -> bool:
        """`word` is the token for what was `written`."""
        if (word,) in self.identity_forms:
            return False
        if codes := listed_in(word):
            # One character has many senses, and another language's obscenity may be a plain word in this one.
            if (self.code in codes and len(word) > 1) or self._scores(word)[1] >= _LIKELY:
                return True
            signs_of_plainness = self._is_common(word), self._is_in_dictionary(word, written)
            if not (all if "en" in codes else any)(signs_of_plainness):
                return True
        # The rest are guesses, so they spare ordinary words that they would catch, such as "spices".
        spellings = _spellings(word.translate(_AS_LETTERS), _STRETCHES)
        if listed_in(f"!{word}") or not any(map(str.isalpha, word)):
            return False
        if self.code == "en" and self._lists_any(_with_roots(spellings)):
            return not self._is_common(word) or self._scores(word)[0] >= _SUSPECT
        return (
            _identity_words().isdisjoint(spellings)
            and self._is_new_spelling(word, written, spellings)
            and not self._is_in_dictionary(word, written)
        )

    def _is_new_spelling(self, word: str, written: str, spellings: set[str]) -> bool:
        """By the model's scores alone, if they are high; if they only raise a doubt, with the list's support."""
        toxicity, rudeness = self._scores(word)
        if self._is_common(word):
            return rudeness >= _LIKELY and self._lists_any(_resembling(word, spellings))
        is_disguised = any(sign == "*" or unicodedata.category(sign) in ("Nd", "So") for sign in written)
        return (
            max(rudeness, toxicity * ("*" in word)) >= _LIKELY
            or self._lists_any(each for each in _spellings(word, _RESPELLINGS) if len(each) > 4)
            or ((is_disguised or toxicity >= _SUSPECT) and self._lists_any(_resembling(word, spellings)))
        )

    def _lists_any(self, entries: Iterable[str]) -> bool:
        return any(self.code in (codes := listed_in(entry)) or "en" in codes for entry in entries)

    def _scores(self, word: str) -> tuple[float, float]:
        """Of the word alone: its toxicity, and the higher of its profanity and identity attack."""
        tokens = self._model.tokeniser(pack_one(word))._replace(rows=np.array([0, 1]), words=Spellings.of([word]))
        row = self._language.calibration(self._language.scorer.margins(tokens))[0].tolist()
        scores = dict(zip(self._model.labels, row, strict=True))
        return scores["toxicity"], max(scores["profanity"], scores["identity_attack"])

    def _is_common(self, word: str) -> bool:
        return self.ranks.get(word, _COMMON_WORDS) < _COMMON_WORDS

    def _is_in_dictionary(self, word: str, written: str) -> bool:
        import simplemma

        try:
            return simplemma.is_known(word, self.code) or simplemma.is_known(written, self.code)
        except ValueError:  # it has none for Chinese and Korean
            return False


judge_of = functools.cache(Judge)


@functools.cache
def _identity_words() -> set[str]:
    """Of any language, with the English names of all the groups."""
    terms = identities.built_in()
    names = {word for term in terms for word in term.group.split()}
    return (
        {form[0] for term in terms for form in term.forms if len(form) == 1}
        | names
        | {name[:-1] for name in names if name.endswith("s")}
    )


def _script(word: str) -> str:
    name = unicodedata.name(word[0], "").partition(" ")[0]
    return name if name in _BY_SCRIPT else "LATIN"


def _spellings(word: str, changes: Iterable[tuple[str, str]]) -> set[str]:
    respelt = {word, *(re.sub(pattern, kept, word) for pattern, kept in changes)}
    return respelt | {stem for spelling in respelt for stem in stems(spelling)}


def _pieces(word: str, sizes: range) -> Iterator[str]:
    return (word[start : start + size] for size in sizes for start in range(len(word) - size + 1))


def _with_roots(spellings: set[str]) -> Iterator[str]:
    for spelling in spellings:
        yield spelling
        yield from (f"*{piece}" for piece in _pieces(spelling, _ROOT_SIZES))


def _resembling(word: str, spellings: set[str]) -> Iterator[str]:
    """What the word may be a compound or a misspelling of."""
    yield from _with_roots(spellings)
    yield from _pieces(word, range(2 if word >= "가" else 4, 12))  # a Korean letter is a syllable
    for spelling in (spelling for spelling in spellings if 4 <= len(spelling) <= 20):
        letters = string.ascii_lowercase if spelling.isascii() else set(spelling)
        for head, tail in ((spelling[:cut], spelling[cut:]) for cut in range(len(spelling) + 1)):
            yield head + tail[1:2] + tail[:1] + tail[2:]
            yield from (head + letter + rest for letter in letters for rest in (tail, tail[1:]))
            yield from [head + tail[1:]] * (len(spelling) > 4)
