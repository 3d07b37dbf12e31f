"""From the English model to one of many languages."""

import copy
import functools
from collections.abc import Sequence
from dataclasses import dataclass, replace
from pathlib import Path

import numpy as np
import pandas as pd
import wordfreq
from scipy.special import expit
from threadpoolctl import threadpool_limits

from comity.compiled.threads import thread_map
from comity.model.identifier import Identifier
from comity.model.languages import Language
from comity.model.lexicon import Lexicon
from comity.model.model import Model
from comity.model.scorers.network import NetworkScorer
from comity.model.scorers.transformer import TransformerScorer
from comity.progress import Progress, silent
from recipes import english, teacher
from recipes.corpora import LABELS, fingerprints, read, seed_rows
from recipes.multilingual import corpora, finishing, glossary, identification, meanings, student, words
from recipes.multilingual.lessons import Mix, english_examples, word_examples
from recipes.multilingual.tongue import Tongue
from recipes.store import Store
from recipes.student import Design

LANGUAGES = ("es", "pt", "fr", "de", "it", "ru", "tr", "ar", "hi", "zh", "ko", "uk", "pl", "el", "ro")
TEACHER = teacher.Encoder("sentence-transformers/paraphrase-multilingual-MiniLM-L12-v2", 2, 1.6e-4)
_ROWS_OF_A_CORPUS = 1800
_ENGLISH_ROWS = {"seed": 5000, "dynahate": 2000, "wikipedia": 12_000, "sentence": 4000, "word": 8000}
_MEANINGS, _READ_WORDS, _UNREAD_WORDS = 36_000, 100_000, 30_000


@dataclass(frozen=True, kw_only=True)
class Languages:
    """`english_rows` are those that the `english` model learnt from.

    A `trial` leaves out Jigsaw's comments, so that they can measure it. `scale` multiplies the numbers of words.
    """

    data: Path
    store: Store
    english: Model
    english_rows: pd.DataFrame
    excluded: Sequence[str] = ()
    codes: Sequence[str] = LANGUAGES
    encoder: teacher.Encoder = TEACHER
    translator: str = meanings.ENCODER
    design: Design = student.DESIGN
    mix: Mix = Mix()
    trial: bool = False
    scale: float = 1.0
    progress: Progress = silent

    def run(self) -> Model:
        _ = self.tongues, self.teacher  # once, before the threads want them
        with threadpool_limits(1):
            others = thread_map(self.language, self.codes)
        first = replace(self.english.pipeline.languages[0], lexicon=self.lexicon())
        pipeline = replace(self.english.pipeline, languages=(first, *others), identifier=self.identifier())
        return replace(self.english, pipeline=pipeline)

    @functools.cached_property
    def rows(self) -> pd.DataFrame:
        """Of every language that has a corpus, whether it is to be read or not."""
        seeds = [seed_rows(code).assign(language=code) for code in self.codes]
        rows = pd.concat([corpora.corpus_rows(self.data), *seeds], ignore_index=True)
        if not self.trial:
            rows.loc[(rows.source == corpora.JIGSAW) & (rows.split == "test"), "split"] = "train"
        return rows

    @functools.cached_property
    def _held_out(self) -> set[str]:
        texts = [
            self.rows.text[self.rows.split != "train"],
            corpora.measuring_texts(self.data),
            pd.Series(self.excluded),
        ]
        return set(fingerprints(pd.concat(texts).astype(str))) - {""}

    def unseen(self, table: pd.DataFrame) -> pd.DataFrame:
        return table[np.array([text not in self._held_out for text in fingerprints(table.text).tolist()], np.bool_)]

    @functools.cached_property
    def training_rows(self) -> pd.DataFrame:
        return self.unseen(self.rows[self.rows.split == "train"])

    @functools.cached_property
    def english_lessons(self) -> pd.DataFrame:
        return self.store.table("english", lambda: english_examples(self.english_rows, self.english))

    @functools.cached_property
    def tongues(self) -> dict[str, Tongue]:
        return {
            code: Tongue(
                code=code,
                rows=self.training_rows[self.training_rows.language == code],
                parallel=corpora.parallel(self.data, code),
                near=self._translations,
                english=self.english,
                store=self.store,
                scale=self.scale,
            )
            for code in self.codes
        }

    @functools.cached_property
    def teacher(self) -> TransformerScorer:
        """It never sees Jigsaw's comments, so a trial can share it."""

        def make() -> TransformerScorer:
            own, english = (
                rows[(rows.text.str.len() < 240) & rows[LABELS].notna().any(axis=1)].sample(frac=1, random_state=0)
                for rows in (self.training_rows, self.english_lessons.drop_duplicates("text"))
            )
            own = own[own.language.isin(self.codes) & (own.source != corpora.JIGSAW)]
            parts = [
                own.groupby(["language", "source"]).head(_ROWS_OF_A_CORPUS),
                *(english[english.source.str.match(kind)][:count] for kind, count in _ENGLISH_ROWS.items()),
                *(word_examples(tongue.listed[tongue.listed.place < 2]) for tongue in self.tongues.values()),
            ]
            return teacher.tuned(None, pd.concat(parts), self.encoder, self.progress)

        return self.store.scorer("teacher", TransformerScorer, make)

    def taught(self, code: str) -> pd.DataFrame:
        def make() -> pd.DataFrame:
            table = self.tongues[code].questions()
            logits = teacher.labeller(copy.deepcopy(self.teacher))(table.text.tolist())
            return table.assign(**dict(zip(LABELS, expit(logits.T), strict=True)))

        return self.store.table(f"taught/{code}", make)

    def language(self, code: str) -> Language:
        def make() -> NetworkScorer:
            tongue, taught = self.tongues[code], self.taught(code)
            pairs = tongue.glossary(taught)
            lessons = self.unseen(tongue.lessons(taught, self.english_lessons, pairs, self.mix))
            return tongue.network(lessons, pairs, self.design)

        self.progress("Training each language", self.codes.index(code), len(self.codes))
        scorer = self.store.scorer(f"{'trial' if self.trial else 'student'}/{code}", NetworkScorer, make)
        return finishing.language(
            self.english, scorer, self.rows[(self.rows.language == code) & (self.rows.split == "dev")]
        )

    def lexicon(self) -> Lexicon:
        foreign = {code: own.text.tolist() for code, own in self.training_rows.groupby("language")}
        # Often enough to count as words of their language.
        foreign |= {code: own.texts + 4 * own.listed.text.tolist() for code, own in self.tongues.items()}
        return english.english(self.english_rows.text.tolist(), foreign)

    def identifier(self) -> Identifier:
        said = {code: own.text.tolist() for code, own in self.training_rows.groupby("language")}
        said |= {code: own.texts for code, own in self.tongues.items()} | {"en": self.english_rows.text.tolist()}

        def frequencies(code: str, most: int) -> pd.Series:
            listed = words.listed_tokens(code, int(most * self.scale))
            if code == "hi":
                listed = words.blend([(0.5, listed), (0.125, words.romanised_frequencies(listed, 4))])
            return words.blend([(0.6, listed), (0.4, words.seen_frequencies(said[code]))]) if code in said else listed

        known = {code: frequencies(code, _READ_WORDS) for code in ("en", *self.codes)}
        rude = set[str]()
        for code, tongue in self.tongues.items():
            forms = words.spelled(tongue.listed.text[tongue.listed.grade != "group"].tolist()).dropna()
            known[code], rude = words.blend([(1, known[code]), (1e-6, pd.Series(1, forms.unique()))]), rude | set(forms)
        unread = [
            frequencies(code, _UNREAD_WORDS) for code in sorted(wordfreq.available_languages()) if code not in known
        ]
        # One swear word of a language that is not read is enough to leave a text unjudged.
        swearing = words.spelled(read(self.data, "multilingual/swear_words").word.dropna().tolist())
        rude |= set(swearing[swearing.isin(pd.concat(unread).index)])
        return identification.identifier(known, unread, rude)

    def _translations(self, tongue: Tongue) -> pd.DataFrame:
        def of(code: str, texts: list[str]) -> pd.DataFrame:
            listed = meanings.words_of(code, texts, int(_MEANINGS * self.scale))
            table = self.store.table(f"meanings/{code}", lambda: meanings.embedded(listed, self.translator))
            table = table.set_axis(words.spelled(table.index.tolist()).to_numpy())
            return table[table.index.notna() & ~table.index.duplicated()]

        return glossary.translations(of("en", []), of(tongue.code, tongue.texts))
