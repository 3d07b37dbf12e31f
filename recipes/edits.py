"""Edits that may change what a text means, for the teachers to label. Near neighbours show where the line runs."""

import random
import re
import unicodedata
from collections import defaultdict
from collections.abc import Callable, Sequence
from itertools import islice

import pandas as pd

from comity.text.corpus import Corpus
from comity.text.scanner import EMOJI
from comity.text.tokens import Tokeniser
from recipes.corpora import SEEDS

Edit = Callable[[str], str | None]
"""Gives a changed text, or None where it does not apply."""

WORD = re.compile(r"[A-Za-z][A-Za-z']+")
_AUXILIARY = re.compile(r"\b(is|are|am|was|were|should|would|will|can|do|does|did)(n['’]?t| not)?\b", re.IGNORECASE)
_SUBJECT = re.compile(r"\b(I|we|they) (?=[a-z])", re.IGNORECASE)
_PERSON = re.compile(r"\b(people|person|man|woman|guy|girl|friend|kids?|family|dude|men|women)\b")
_PRONOUN = re.compile(r"\[NAME\]|\[RELIGION\]|\b(it|this|that|you|them|they|him|her|he|she)\b(?!['’])", re.IGNORECASE)
_PERSONS = [
    ["you are", "you're", "ur", "I am", "I'm", "he is", "she's", "they are", "we're", "it's", "this is", "that's"],
    ["yourself", "myself", "himself", "herself", "themselves", "itself"],
    ["your", "my", "his", "their", "our", "its"],
    ["you", "u", "I", "me", "he", "she", "him", "they", "them", "we", "it", "someone", "nobody"],
]
_ANY_PERSON = re.compile(rf"\b(?:{'|'.join(word for words in _PERSONS for word in words)})\b(?!['’])", re.IGNORECASE)
_FORMS = ["adjective", "singular", "plural"]


class Editor:
    """Its methods are edits. `texts` supply the emoji, and `vocabulary` the words, commonest first."""

    def __init__(self, texts: Sequence[str], vocabulary: list[str]) -> None:
        self.random, self.vocabulary = random.Random(0), vocabulary
        groups = pd.read_csv(SEEDS / "en" / "groups.tsv", sep="\t")
        self.terms = {form: groups[form].dropna().tolist() for form in _FORMS}
        self.form_of = {term.lower(): form for form in reversed(_FORMS) for term in self.terms[form]}
        self.group = re.compile(rf"\b(?:{_longest_first(self.form_of)})\b", re.IGNORECASE)
        words = Corpus.of([text for text in texts if not text.isascii()], Tokeniser()).words
        self.emoji = words.take((words.kinds == EMOJI).nonzero()[0]).to_list()
        self.any_emoji = re.compile(r"[\u2600-\u27bf\U0001f300-\U0001faff][\U0001f3fb-\U0001f3ff]?")
        self._emoji_for = defaultdict(list)
        for emoji in self.emoji:
            name = unicodedata.name(emoji[0], "").lower().replace(" face", "").split()
            if 0 < len(name) <= 2:
                self._emoji_for[name[-1]].append(emoji)

    def many(self, edit: Edit, texts: Sequence[str], count: int) -> list[str]:
        edited = (edit(self.random.choice(texts)) for _ in range(12 * count * bool(texts)))
        return list(islice(filter(None, edited), count))

    def crossing(self, texts: Sequence[str]) -> Edit:
        """An edit that begins as its text does, and goes on from a word in common as one of `texts` does."""
        endings = defaultdict(list)
        for words in map(str.split, texts):
            for index in range(1, len(words)):
                for shared in (words[index - 1 : index], words[max(index - 2, 0) : index]):
                    endings[" ".join(shared).lower()].append((words, index))

        def cross(text: str) -> str | None:
            words = text.split()
            cut = self.random.randint(1, len(words) or 1)
            # Two words in common keep the grammar better than one.
            keys = [" ".join(words[max(cut - size, 0) : cut]).lower() for size in (2, 1)]
            if found := next((endings[key] for key in keys if len(endings.get(key, ())) > 3), None):
                other, index = self.random.choice(found)
                return " ".join(words[:cut] + other[index:])
            return None

        return cross

    def rewording(self, neighbours: dict[str, list[str]]) -> Edit:
        """An edit that puts a word of like meaning in place of one."""

        def reword(text: str) -> str | None:
            found = [match for match in WORD.finditer(text) if match[0].lower() in neighbours]
            return self._replace_one(text, found, lambda word: neighbours[word.lower()])

        return reword

    def substitute(self, text: str) -> str | None:
        """Put any word of the language into a short text: most are too rare in the corpora to learn."""
        found = [match for match in WORD.finditer(text) if len(match[0]) > 3 and len(text) < 45]
        return self._replace_one(
            text, found, lambda _: [self.vocabulary[int(len(self.vocabulary) * self.random.random() ** 2)]]
        )

    def change_person(self, text: str) -> str | None:
        def alternatives(found: str) -> list[str]:
            return next(words for words in _PERSONS if found.lower() in map(str.lower, words))

        return self._replace_one(text, list(_ANY_PERSON.finditer(text)), alternatives)

    def negate(self, text: str) -> str | None:
        if matches := list(_AUXILIARY.finditer(text)):
            match = self.random.choice(matches)
            verb = match[1] if match[2] else match[1] + self.random.choice([" not", " not", " never"])
            return text[: match.start()] + verb + text[match.end() :]
        if subject := _SUBJECT.search(text):
            return text[: subject.end()] + self.random.choice(["don't ", "do not ", "never "]) + text[subject.end() :]
        return None

    def window(self, text: str) -> str | None:
        words, size = text.split(), self.random.randint(2, 7)
        start = self.random.randrange(max(len(words) - size, 0) + 1)
        return " ".join(words[start : start + size]) if len(words) > size else None

    def swap_group(self, text: str) -> str | None:
        if match := self.group.search(text):
            form = self.form_of.get(match[0].lower(), "adjective")
            return re.sub(rf"\b{match[0]}\b", self.random.choice(self.terms[form]), text)
        return None

    def insert_group(self, text: str) -> str | None:
        """Name a group in a text that had none, so that the name alone predicts nothing."""
        if match := _PERSON.search(text):
            return f"{text[: match.start()]}{self.random.choice(self.terms['adjective'])} {text[match.start() :]}"
        return self._replace_one(text, list(re.finditer(r"\b[Tt]hey\b", text)), lambda _: self.terms["plural"])

    def speak_of_group(self, text: str) -> str | None:
        """Put a group where a text has a name or a pronoun."""
        return self._replace_one(text, list(_PRONOUN.finditer(text)), lambda _: self.terms[self.random.choice(_FORMS)])

    def write_with_emoji(self, text: str) -> str | None:
        """Replace a word by an emoji that Unicode names so."""
        found = [match for match in WORD.finditer(text) if match[0].lower().rstrip("s") in self._emoji_for]
        return self._replace_one(text, found, lambda word: self._emoji_for[word.lower().rstrip("s")])

    def add_emoji(self, text: str) -> str | None:
        return f"{text} {self.random.choice(self.emoji) * self.random.randint(1, 2)}" if len(text) < 80 else None

    def swap_emoji(self, text: str) -> str | None:
        found = self.any_emoji.findall(text)
        return text.replace(self.random.choice(found), self.random.choice(self.emoji)) if found else None

    def _replace_one(self, text: str, found: list[re.Match[str]], choices: Callable[[str], list[str]]) -> str | None:
        if not found:
            return None
        match = self.random.choice(found)
        return text[: match.start()] + self.random.choice(choices(match[0])) + text[match.end() :]


def _longest_first(terms: dict[str, str]) -> str:
    return "|".join(map(re.escape, sorted(terms, key=len, reverse=True)))
