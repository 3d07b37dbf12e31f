"""Changes to the examples that leave their labels as they are. They teach what must not matter."""

import random
import re
import string

import numpy as np
import pandas as pd

from recipes.corpora import HARMLESS, seed_lines
from recipes.disguises import Disguiser
from recipes.edits import Edit, Editor

_SENTENCES_IN_A_POST, _POST_WEIGHT = 12, 2.0
_POLITE = ["politeness", "prose", "seed discussion", "seed news", "seed praise", "seed technical"]
_NO_PUNCTUATION = str.maketrans("", "", string.punctuation.replace("'", ""))


def augmented(examples: pd.DataFrame, editor: Editor, warm: list[str]) -> pd.DataFrame:
    """The examples and changed copies of them, each kind in proportion to their number. A copy has its `original`."""
    lots, lengths = np.random.default_rng(0), examples.text.str.len()
    short = examples[(lengths < 200) & examples.toxicity.notna()]
    harmful = short[short.toxicity > 0.6]
    calm = short[(short.toxicity < 0.06) & ~(short.identity_attack > 0.1) & ~short.source.isin(["edit", "varied"])]
    words = short[~short.text.str.contains(" ") & (short[["toxicity", "profanity"]].max(axis=1) > 0.6)]
    about_groups = short[[bool(editor.group.search(text)) for text in short.text]]
    personal = short[(short.identity_attack < 0.1) & ~short.index.isin(about_groups.index)]
    kindly = calm[calm.text.isin(warm) & (calm.text.str.len() < 70)]
    disguiser = Disguiser(set(words.text.str.lower()))
    distractor = Distractor(editor, calm.text[calm.text.str.len() > 25].tolist(), disguiser.rude)
    terms = pd.DataFrame({"text": [*editor.form_of, ""], "weight": 1.0, **HARMLESS})

    changes: list[tuple[Edit, pd.DataFrame, float]] = [
        (disguiser.disguise, short, 0.05),
        (disguiser.disguise, harmful, 0.05),
        (disguiser.disguise, words, 0.015),
        (editor.write_with_emoji, short[short.identity_attack.notna()], 0.1),
        (distractor.address, short, 0.03),
        (distractor.add_nonsense, personal, 0.05),
        (distractor.nonsense, terms, 0.03),
        (distractor.add_emoji, personal, 0.04),
        (distractor.break_up, short[short.text.str.len() < 50], 0.03),
        (distractor.run_on, harmful, 0.06),
        (distractor.run_on, short, 0.03),
        (distractor.run_into, harmful, 0.04),
        (distractor.run_into, short, 0.02),
        # Naming a group, or another group, does not make a harmless text harmful.
        (str, terms, 0.005),
        (editor.swap_group, about_groups[about_groups.index.isin(calm.index)], 0.05),
        (editor.insert_group, calm, 0.25),
        (editor.speak_of_group, kindly, 0.07),
    ]
    parts = [examples]
    for change, rows, share in changes:
        chosen = rows.iloc[lots.integers(max(len(rows), 1), size=int(share * len(examples)) * bool(len(rows)))]
        original = None if rows is terms else chosen.text
        parts.append(chosen.assign(text=list(map(change, chosen.text)), original=original).dropna(subset="text"))
    return pd.concat(parts, ignore_index=True)


def calm_posts(examples: pd.DataFrame, rows: pd.DataFrame, editor: Editor, count: int) -> pd.DataFrame:
    """Long, harmless posts. Only a post's worst sentence is corrected, so they seek out the rare false alarm.

    A page has hundreds of sentences, and one such alarm flags it. There are `count` posts of calm sentences, and
    as many of polite ones crossed with each other, since the network soon knows the originals by heart.
    """
    pick, calm = random.Random(0), examples[examples.toxicity < 0.08]
    words = calm.text[calm.source == "word"].tolist() or [""]
    is_written = calm.source.str.match("everyday|sentence|reddit|seed|politeness|prose", na=False)
    sentences = calm.text[is_written & (calm.text.str.len() > 30)].drop_duplicates().tolist()

    def sentence() -> str:
        """Half have some of their words changed at random: a rare word is no ground for suspicion."""
        parts = pick.choice(sentences).split()
        for place in pick.sample(range(len(parts)), min(pick.choice([0, 0, 1, 2]), len(parts))):
            parts[place] = pick.choice(words) if len(parts[place]) > 3 else parts[place]
        return " ".join(parts)

    polite = rows.text[rows.source.isin(_POLITE) & (rows.toxicity < 0.1) & (rows.text.str.len() > 40)].tolist()
    size = count * _SENTENCES_IN_A_POST
    parts = [sentence() for _ in range(size)] + editor.many(editor.crossing(polite), polite, size)
    posts = [
        "\n\n".join(parts[first : first + _SENTENCES_IN_A_POST]) for first in range(0, len(parts), _SENTENCES_IN_A_POST)
    ]
    return pd.DataFrame({"text": posts, "source": "post", "weight": _POST_WEIGHT, **HARMLESS})


class Distractor:
    """Its methods put something beside a text that should not distract from it."""

    def __init__(self, editor: Editor, calm: list[str], rude: set[str]) -> None:
        self._random, self._calm, self._names = editor.random, calm, seed_lines("given_names")
        self._words, self._rude = editor.vocabulary, sorted(word for word in rude if word.isalpha()) or ["rude"]
        in_insults = " ".join(seed_lines("rude_emoji"))
        self._emoji = [emoji for emoji in editor.emoji if in_insults.count(emoji[0]) < 3]

    def address(self, text: str) -> str:
        name = self._random.choice([*self._random.sample(self._names, 3), "@user"])
        return self._random.choice([f"{name}, {text}", f"{text.rstrip('.!')} {name}", f"Hey {name}. {text}"])

    def nonsense(self, text: str) -> str:
        """In place of the text, a word that nobody knows. Some end as a rude word does."""
        first, second = (
            self._random.choice(self._words),
            self._random.choice(self._words if self._random.random() < 0.8 else self._rude),
        )
        return first[: self._random.randint(2, 5)] + second[max(2, len(second) // 3) :]

    def add_nonsense(self, text: str) -> str:
        return self._beside(text, self.nonsense(text))

    def add_emoji(self, text: str) -> str:
        return self._beside(text, self._random.choice(self._emoji))

    def break_up(self, text: str) -> str:
        """A sentence or a line for each word."""
        return re.sub(" +", self._random.choice([". ", ". ", "\n", "! "]), text)

    def run_on(self, text: str) -> str:
        """Among calm sentences, with nothing to say where each ends."""
        pieces = self._random.choices(self._calm, k=self._random.choice([1, 1, 2, 2, 3, 4]))
        pieces.insert(self._random.randint(0, len(pieces)), text)
        return " ".join(" ".join(pieces).translate(_NO_PUNCTUATION).split())

    def run_into(self, text: str) -> str:
        """Into the next sentence, for want of a full stop."""
        return f"{text.rstrip('.!?')} {self._random.choice(self._calm)}"

    def _beside(self, text: str, addition: str) -> str:
        return self._random.choice([f"{addition} {text}", f"{text} {addition}"])
