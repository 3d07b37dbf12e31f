"""The steps that make one language's network."""

import functools
import random
from collections.abc import Callable
from dataclasses import dataclass

import numpy as np
import pandas as pd

from comity.model.model import Model
from comity.model.scorers.network import NetworkScorer
from comity.text.corpus import Corpus
from comity.text.joining import joined
from comity.text.tokens import Spellings, Tokeniser
from comity.training.learners.network import common_words
from comity.training.learners.network.trainer import Trainer
from recipes import student as english_student
from recipes.corpora import LABELS
from recipes.multilingual import glossary, lessons, student, words
from recipes.multilingual.corpora import JIGSAW
from recipes.multilingual.edits import Editor
from recipes.multilingual.romanising import romanised
from recipes.multilingual.wordlists import listed_words
from recipes.sentences import all_sentences
from recipes.store import Store

_LISTED, _COMMON = 80_000, 45_000
_ASKED = {"word": 32_000, "real": 9000, "sentence": 7000}
_RUDE, _UNLIKE = 0.7, 0.5


@dataclass(frozen=True, kw_only=True, eq=False)
class Tongue:
    """`rows` are the language's training rows, seeds included. `near` gives its `glossary.translations`."""

    code: str
    rows: pd.DataFrame
    parallel: pd.DataFrame
    near: Callable[["Tongue"], pd.DataFrame]
    english: Model
    store: Store
    scale: float = 1.0

    @functools.cached_property
    def listed(self) -> pd.DataFrame:
        return listed_words(self.code)

    @functools.cached_property
    def texts(self) -> list[str]:
        return [*self.rows.text, *self.parallel.text]

    @functools.cached_property
    def frequencies(self) -> pd.Series:
        """Commonest first."""
        seen = words.chinese_frequencies if self.code == "zh" else words.seen_frequencies
        return words.blend(
            [(0.7, words.listed_frequencies(self.code, int(_LISTED * self.scale))), (0.3, seen(self.texts))]
        )

    @functools.cached_property
    def everyday(self) -> pd.DataFrame:
        """The parallel sentences, labelled by their English side. Some are misaligned, so the rude ones go."""
        scores = self.english.check_many(self.parallel.en, judge=False).scores
        table = self.parallel.assign(source="everyday", **dict(zip(LABELS, scores.T, strict=True)))
        return table[table.toxicity < 0.3]

    @functools.cached_property
    def calm(self) -> list[str]:
        said = self.rows.text[(self.rows.toxicity < 0.06) & ~(self.rows.profanity > 0.1)].tolist()
        sentences = [text for text in all_sentences(said) if 8 < len(text.encode()) < 160]
        return sentences + self.everyday.text[self.everyday.toxicity < 0.08].tolist()[: max(len(sentences), 5000)]

    def editor(self) -> Editor:
        return Editor(self.code, self.listed, self.frequencies.index[:_COMMON].tolist(), self.calm)

    def questions(self) -> pd.DataFrame:
        """For the teacher. They leave out Jigsaw's comments, so a trial can share its answers."""
        rows = self.rows.sample(frac=1, random_state=0)
        real = rows[~rows.source.str.match(f"seed|{JIGSAW}")].sort_values("toxicity", key=pd.notna, kind="stable")
        # The calm sentences of toxic comments keep a corpus's topics and signatures from taking the blame.
        toxic = real[real.toxicity > 0.5].sort_values("source", key=lambda names: names.map(names.value_counts()))
        kinds = {
            "word": self.frequencies.index,
            "real": real.text[real.text.str.len() < 240],
            "sentence": [text for text in all_sentences(toxic.text) if len(text) < 200],
        }
        table = pd.concat(pd.DataFrame({"text": list(texts), "source": kind}) for kind, texts in kinds.items())
        table = table.drop_duplicates("text")
        return table[table.groupby("source").cumcount() < table.source.map(_ASKED) * self.scale].reset_index(drop=True)

    def glossary(self, taught: pd.DataFrame) -> pd.DataFrame:
        """Without pairs of a rude word and a plain one: a donkey is no insult because "ass" can be."""
        near = self.store.table(f"near/{self.code}", lambda: self.near(self))
        common = glossary.aligned(self.parallel, self.frequencies.index.tolist())
        plain = taught[taught.source == "word"].set_index("text").toxicity
        near, common = (
            pairs[~(self._rudeness(pairs.english) - pairs.foreign.map(plain) > _UNLIKE)] for pairs in (near, common)
        )
        listed = self.listed[~self.listed.english.str.contains(" ")]
        listed = listed.assign(
            text=words.spelled(listed.text.tolist()).fillna(listed.text.set_axis(listed.text)).to_numpy()
        )
        return glossary.glossary(near, common, listed, self.frequencies)

    def with_any_insult(self, pairs: pd.DataFrame, lots: np.random.Generator) -> pd.DataFrame:
        """For each rude English word that the glossary lacks. Were it left out, its neighbours would be blamed."""
        assert isinstance(self.english.scorer, NetworkScorer)
        known = pd.Series(self.english.scorer.words.to_list())
        lacking = known[(self._rudeness(known) > _RUDE) & ~known.isin(pairs.english)].repeat(4)
        insults = lots.choice(self.listed.text[self.listed.grade.isin(["insult", "severe"])].tolist(), len(lacking))
        return pd.concat(
            [pairs, pd.DataFrame({"english": lacking, "foreign": insults, "chance": 1.0})], ignore_index=True
        )

    def lessons(
        self, taught: pd.DataFrame, english: pd.DataFrame, pairs: pd.DataFrame, mix: lessons.Mix
    ) -> pd.DataFrame:
        """`taught` has the teacher's answers, and `english` what the English network learnt from."""
        editor, lots = self.editor(), np.random.default_rng(0)
        native, listed = lessons.native_examples(self.rows, taught, mix), lessons.word_examples(self.listed)
        english = lessons.english_sample(english, mix.glossed + mix.english, lots)
        glossed = english[: mix.glossed].assign(source="glossed")
        parts = [
            native,
            self.everyday,
            lessons.taught_examples(taught[~taught.text.isin(words.spelled(listed.text.tolist()).dropna())]),
            *lessons.augmented(native, listed, editor, mix),
            lessons.calm_examples(editor, mix),
            glossed.assign(text=glossary.glossed(glossed.text.tolist(), self.with_any_insult(pairs, lots), lots)),
        ]
        if self.code == "hi":
            parts += [part.assign(text=self.romanised(part.text.tolist())) for part in (own[::2] for own in parts)]
        return lessons.gathered([*parts, english[mix.glossed :]])

    def network(self, table: pd.DataFrame, pairs: pd.DataFrame, design: english_student.Design) -> NetworkScorer:
        corpus = Corpus.of(table.text, Tokeniser(), by_passage=True)
        longer = self.frequencies.index[:_COMMON].union(words.spelled(self.listed.text.tolist()).dropna())
        vocabulary = common_words(joined(corpus, Spellings.of(longer.tolist())), design.words)
        assert isinstance(self.english.scorer, NetworkScorer)
        weights = student.inherited(self.english.scorer, pairs, vocabulary, design)
        english_student.fit(Trainer(weights, vocabulary, corpus), table, design)
        return NetworkScorer(vocabulary, weights.quantised())

    @staticmethod
    def romanised(texts: list[str]) -> list[str]:
        pick = random.Random(0)
        return [romanised(text, pick) for text in texts]

    def _rudeness(self, english_words: pd.Series) -> pd.Series:
        return pd.Series(self.english.check_many(english_words, judge=False).scores[:, 0], english_words.index)
