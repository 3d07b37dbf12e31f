"""Edits of texts in any language, by its own word lists."""

import random
import string
import unicodedata
from collections.abc import Sequence

import jieba
import pandas as pd

_MARKS = string.punctuation + "¿¡«»“”…،؟।，。！？"
_PLAIN_LETTERS = str.maketrans("ıß", "is")


class Editor:
    """Its methods are edits. `listed` is as `listed_words` gives it, and `vocabulary` comes commonest first."""

    def __init__(self, code: str, listed: pd.DataFrame, vocabulary: list[str], calm: Sequence[str]) -> None:
        self.random, self._vocabulary, self._calm = random.Random(0), vocabulary, calm
        self._space = "" if code == "zh" else " "
        self._grade = dict(zip(listed.text.str.lower(), listed.grade, strict=True))
        self._forms = {grade: own.text.tolist() for grade, own in listed.groupby("grade")}
        self._cutter = jieba.Tokenizer()
        for form in () if self._space else listed.text:
            self._cutter.add_word(form)

    def split(self, text: str) -> list[str]:
        return text.split() if self._space else self._cutter.lcut(text, HMM=False)

    def swap_listed(self, text: str) -> str | None:
        """Put another rude word of the same grade, or another group, in place of one."""
        words = self.split(text)
        if not (places := self._listed(words)):
            return None
        place = self.random.choice(places)
        words[place] = self.random.choice(self._forms[self._grade[words[place].lower().strip(_MARKS)]])
        return self._space.join(words)

    def embed(self, word: str) -> str:
        """Somewhere in a calm sentence."""
        words = self.split(self.random.choice(self._calm))
        place = self.random.choice([0, len(words), self.random.randint(0, len(words))])
        return self._space.join([*words[:place], word, *words[place:]])

    def misspell(self, text: str) -> str | None:
        """A rude word if there is one. Others get the same treatment, or any odd spelling would look rude."""
        words, pick = self.split(text), self.random
        place = pick.choice(self._listed(words) or range(len(words) or 1))
        if not words or len(word := words[place]) < 2:
            return None
        inner = pick.randrange(1, len(word))
        ways = [word[inner - 1] + word[inner], word[inner] * 4, pick.choice(" .1*@-") + word[inner]]
        ways += ["", "*", pick.choice(pick.choice(self._vocabulary))] * (len(word) > 4)
        words[place] = word[:inner] + pick.choice(ways) + word[inner + 1 :]
        if place and pick.random() < 0.2:
            words[place - 1 : place + 1] = [words[place - 1] + word]
        return self._space.join(words)

    def strange_word(self) -> str:
        """One that is rare, or made of the parts of two. Were only rude words rare, every name would look rude."""
        first, second = self.random.choices(self._vocabulary, k=2)
        letters = "".join(self.random.choices(string.ascii_lowercase, k=self.random.randint(1, 6)))
        return self.random.choice(
            [first, first, first[: self.random.randint(1, 5)] + second[len(second) // 3 :], letters]
        )

    def add_strange_word(self, text: str) -> str:
        words = self.split(text)
        words.insert(self.random.randint(0, len(words)), self.strange_word())
        return self._space.join(words)

    def calm_post(self, sentences: int) -> str:
        """Only a post's worst sentence is corrected, so it seeks out the rare false alarm."""
        lines = self.random.choices(self._calm, k=sentences)
        lines = [self.add_strange_word(line) if self.random.random() < 0.5 else line for line in lines]
        return "\n\n".join([*lines, self.strange_word()])

    def run_on(self, text: str) -> str:
        """Among calm sentences, with nothing to say where each ends."""
        pieces = self.random.choices(self._calm, k=self.random.choice([1, 1, 2, 3, 4]))
        pieces.insert(self.random.randint(0, len(pieces)), text)
        return " ".join(piece.strip(_MARKS) for piece in pieces)

    def _listed(self, words: list[str]) -> list[int]:
        return [place for place, word in enumerate(words) if word.lower().strip(_MARKS) in self._grade]


def without_accents(text: str) -> str | None:
    """As on a keyboard that lacks them."""
    letters = unicodedata.normalize("NFD", text.translate(_PLAIN_LETTERS))
    bare = "".join(letter for letter in letters if not "\u0300" <= letter < "\u0370")
    return bare if bare.isascii() and bare != text else None
