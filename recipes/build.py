"""Build the bundled model: `python -m recipes.build DATA`. Each step saves its result, so a rerun resumes."""

import argparse
import functools
from collections.abc import Callable, Sequence
from dataclasses import dataclass, replace
from pathlib import Path

import numpy as np
import pandas as pd
from scipy.special import expit
from threadpoolctl import threadpool_limits

from comity.cli.terminal import progress_bar, say
from comity.model.identifier import ONE_LANGUAGE
from comity.model.model import BUNDLED, Model, load
from comity.model.scorers.network import NetworkScorer
from comity.model.scorers.transformer import TransformerScorer
from comity.progress import Progress, silent
from comity.training.learners.network.trainer import Sizes
from recipes import corpora, english, finishing, questions, student, teacher, vectors
from recipes.augmentation import augmented, calm_posts
from recipes.corpora import LABELS, fingerprints
from recipes.edits import Editor
from recipes.multilingual.build import Languages
from recipes.store import Store

_TEXTS_AT_ONCE = 4000
_WRITTEN, _SECOND_OPINIONS, _EVERYDAY_SENTENCES = 440_000, 240_000, 112_000
_EDITS, _VARIATIONS, _CALM_POSTS = 1_100_000, 440_000, 70_000
_CANDIDATES_PER_EDIT = 3
_SECOND_SAY = 0.5
_COMMITTEE, _WIDE = 4, Sizes(word=64, subword=16, buckets=2**16, channels=128, hidden=64)


@dataclass(frozen=True, kw_only=True)
class Build:
    """`excluded` are texts never to train on, beside those of the sets for measuring. `scale` multiplies the
    number of texts that the teachers label."""

    data: Path
    store: Store
    excluded: Sequence[str] = ()
    encoder: teacher.Encoder = teacher.TEACHER
    second_opinion: str = teacher.SECOND_OPINION
    word_encoder: str = vectors.ENCODER
    design: student.Design = student.Design()
    scale: float = 1.0
    progress: Progress = silent

    def run(self) -> Model:
        def lessons() -> pd.DataFrame:
            return student.drilled(student.smoothed(self.lessons, self.committee()), self.vocabulary)

        scorer = self.network("student", lessons, self.design)
        return finishing.finished(student.tidied(scorer, self.vocabulary), self.lexicon, self.rows)

    @functools.cached_property
    def lessons(self) -> pd.DataFrame:
        """All that the network learns from."""

        def make() -> pd.DataFrame:
            prose = self.unseen(corpora.prose())
            table = self.examples(pd.concat([self.labelled(), prose]))
            rows = pd.concat([self.training_rows, prose])
            posts = calm_posts(table, rows, self._editor(), self._scaled(_CALM_POSTS))
            return pd.concat([table, posts], ignore_index=True)

        return self.store.table("lessons", make)

    def committee(self) -> list[NetworkScorer]:
        designs = [replace(self._brief, sizes=_WIDE, seed=seed) for seed in range(1, _COMMITTEE + 1)]
        return [self.network(f"member-{design.seed}", lambda: self.lessons, design) for design in designs]

    @functools.cached_property
    def _all_rows(self) -> pd.DataFrame:
        return self.store.table("rows", lambda: corpora.all_rows(self.data))

    @functools.cached_property
    def _held_out(self) -> set[str]:
        rows = self._all_rows
        texts = [
            rows.text[rows.split != "train"],
            corpora.measuring_texts(self.data),
            pd.Series(self.excluded, dtype=str),
        ]
        return set(fingerprints(pd.concat(texts))) - {""}

    def unseen(self, table: pd.DataFrame) -> pd.DataFrame:
        """Without any text that is held out: edits can arrive at one by chance."""
        return table[~fingerprints(table.text).isin(self._held_out)]

    @functools.cached_property
    def rows(self) -> pd.DataFrame:
        """The training and development rows."""
        rows = self._all_rows
        return pd.concat([self.unseen(rows[rows.split == "train"]), rows[rows.split == "dev"]], ignore_index=True)

    @functools.cached_property
    def training_rows(self) -> pd.DataFrame:
        return self.rows[self.rows.split == "train"]

    @functools.cached_property
    def texts(self) -> list[str]:
        return self.training_rows.text.tolist()

    @functools.cached_property
    def vocabulary(self) -> list[str]:
        return english.common_words()

    @functools.cached_property
    def lexicon(self) -> english.Lexicon:
        return english.english(self.texts, corpora.foreign_comments(self.data))

    @functools.cached_property
    def vectors(self) -> pd.DataFrame:
        return self.store.table("vectors", lambda: vectors.word_vectors(self.texts, self.vocabulary, self.word_encoder))

    @functools.cached_property
    def draft(self) -> Model:
        """It goes by people's labels and the seeds alone."""
        scorer = self.network("draft", lambda: self.examples(self.rows.iloc[:0]), self._brief)
        return finishing.uncalibrated(scorer, self.lexicon)

    @functools.cached_property
    def written(self) -> pd.DataFrame:
        return self.store.table(
            "written", lambda: self.unseen(questions.by_doubt(questions.written(self.training_rows), self.draft))
        )

    @functools.cached_property
    def made_up(self) -> pd.DataFrame:
        def make() -> pd.DataFrame:
            edits = self._doubtful(functools.partial(questions.edits, self.training_rows), _EDITS)
            return pd.concat([self.unseen(questions.words(self.training_rows, self._editor())), edits])

        return self.store.table("made-up", make)

    @functools.cached_property
    def varied(self) -> pd.DataFrame:
        texts = [text for text in self.written.text.head(_SECOND_OPINIONS) if len(text) < 140]
        return self.store.table(
            "varied", lambda: self._doubtful(functools.partial(questions.variations, texts), _VARIATIONS)
        )

    def _doubtful(self, edit: Callable[[Editor, dict[str, list[str]], int], pd.DataFrame], count: int) -> pd.DataFrame:
        neighbours, count = vectors.neighbours(self.vectors, self.vocabulary), self._scaled(count)
        edits = edit(self._editor(), neighbours, _CANDIDATES_PER_EDIT * count)
        return self.unseen(questions.by_doubt(edits[~edits.text.isin(self.texts)], self.draft).head(count))

    def _editor(self) -> Editor:
        return Editor(self.texts, self.vocabulary)

    @functools.cached_property
    def tuned_teacher(self) -> TransformerScorer:
        def first() -> TransformerScorer:
            return teacher.on_corpora(self.rows, self.encoder, self.progress)

        def second() -> TransformerScorer:
            scorer = self.store.scorer("teacher-0", TransformerScorer, first)
            return teacher.on_seeds(scorer, self.rows, self.encoder, self.progress)

        return self.store.scorer("teacher-1", TransformerScorer, second)

    def answers(self) -> pd.DataFrame:
        everyday = self.unseen(corpora.everyday_sentences(self.data)).head(self._scaled(_EVERYDAY_SENTENCES))
        written = self.written.head(self._scaled(_WRITTEN))
        tables = {"written": written, "everyday": everyday, "made-up": self.made_up, "varied": self.varied}
        labeller = functools.cache(lambda: teacher.labeller(self.tuned_teacher))
        return pd.concat(self._logits(f"answers/{name}", table, labeller) for name, table in tables.items())

    def second_opinions(self) -> pd.DataFrame:
        """On what people wrote, and on lone words, of which the tuned teacher suspects too many.

        Not on a text that names a group: the published model takes that for toxicity.
        """
        group, words = Editor([], []).group, self.made_up[self.made_up.source == "word"]
        labeller = functools.cache(lambda: teacher.published(self.second_opinion))

        def opinions(name: str, table: pd.DataFrame) -> pd.DataFrame:
            own = table[[len(text) < 400 and not group.search(text) for text in table.text]]
            return self._logits(f"opinions/{name}", own.head(self._scaled(_SECOND_OPINIONS)), labeller)

        return pd.concat([opinions("written", self.written), opinions("words", words)]).drop_duplicates("text")

    def labelled(self) -> pd.DataFrame:
        """The teachers' texts, with their blended probabilities."""
        table, second = self.answers(), self.second_opinions().set_index("text").drop(columns="identity_attack")
        logits = table[LABELS].to_numpy()
        differences = np.nan_to_num(second.reindex(index=table.text, columns=LABELS).to_numpy() - logits)
        return table.assign(**dict(zip(LABELS, expit(logits + _SECOND_SAY * differences).T, strict=True)))

    def _logits(self, name: str, table: pd.DataFrame, labeller: Callable[[], teacher.Labeller]) -> pd.DataFrame:
        def label(first: int) -> pd.DataFrame:
            self.progress(f"Labelling {name}", first, len(table))
            part = table.iloc[first : first + _TEXTS_AT_ONCE].copy()
            part[LABELS] = labeller()(part.text.tolist())
            return part

        firsts = range(0, len(table), _TEXTS_AT_ONCE)
        return pd.concat(self.store.table(f"{name}-{first}", functools.partial(label, first)) for first in firsts)

    def examples(self, labelled: pd.DataFrame) -> pd.DataFrame:
        examples = student.examples(self.rows, labelled)
        return self.unseen(augmented(examples, self._editor(), corpora.warm_texts(self.data)))

    def network(self, name: str, examples: Callable[[], pd.DataFrame], design: student.Design) -> NetworkScorer:
        def make() -> NetworkScorer:
            with threadpool_limits(1, "blas"):
                return student.train(examples(), self.vectors, design, self.progress)

        return self.store.scorer(name, NetworkScorer, make)

    @property
    def _brief(self) -> student.Design:
        return replace(self.design, schedule=replace(self.design.schedule, epochs=1))

    def _scaled(self, count: int) -> int:
        return int(count * self.scale)


def english_of(model: Model) -> Model:
    pipeline = replace(model.pipeline, languages=model.pipeline.languages[:1], identifier=ONE_LANGUAGE)
    return replace(model, pipeline=pipeline)


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("data", type=Path, help="the folder of corpora")
    parser.add_argument("--exclude", type=Path, help="a CSV file whose column `text` must not be trained on")
    parser.add_argument("--english", type=Path, help="keep this model's English, and build only the other languages")
    parser.add_argument("--trial", action="store_true", help="leave out Jigsaw's comments, to measure with them")
    parser.add_argument("--work", type=Path, default=Path("build/recipe"), help="where the steps are saved")
    parser.add_argument("--output", type=Path, default=BUNDLED)
    given = parser.parse_args()
    excluded = pd.read_csv(given.exclude).text.tolist() if given.exclude else []
    with progress_bar() as progress:
        build = Build(data=given.data, store=Store(given.work), excluded=excluded, progress=progress)
        Languages(
            data=given.data,
            store=Store(given.work / "languages"),
            english=english_of(load(given.english)) if given.english else build.run(),
            english_rows=build.training_rows,
            excluded=excluded,
            trial=given.trial,
            progress=progress,
        ).run().save(given.output)
    say(f"Saved {given.output}.")


if __name__ == "__main__":
    main()
