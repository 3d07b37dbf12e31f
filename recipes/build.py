"""Build the bundled model: `python -m recipes.build DATA EARLIER`. Each step saves its result, so a rerun resumes."""

import argparse
import copy
import functools
from collections.abc import Callable, Sequence
from dataclasses import dataclass, replace
from pathlib import Path

import numpy as np
import pandas as pd
import torch
from scipy.special import expit
from threadpoolctl import threadpool_limits

from comity.cli.terminal import progress_bar, say
from comity.compiled.threads import thread_count, thread_map
from comity.model.identifier import ONE_LANGUAGE
from comity.model.model import BUNDLED, Model, load
from comity.model.scorers.network import NetworkScorer
from comity.model.scorers.transformer import TransformerScorer
from comity.progress import Progress, silent
from recipes import corpora, english, finishing, student, teacher, vectors
from recipes.augmentation import augmented, calm_posts
from recipes.corpora import LABELS, fingerprints
from recipes.edits import Editor
from recipes.multilingual.build import Languages
from recipes.questions import questions
from recipes.store import Store
from recipes.tempering import tempered

_TEXTS_AT_ONCE = 4000
_TEXTS_FOR_A_TEACHER = 92_000
_TEXTS_FOR_THE_ASSISTANT = 1_600_000
_EVERYDAY_SENTENCES, _CALM_POSTS = 112_000, 70_000
_DRAFT_EPOCHS = 1.5
_SECOND_SAY = 0.4


@dataclass(frozen=True, kw_only=True)
class Build:
    """`excluded` are texts never to train on, beside those of the sets for measuring. The last encoder gives the
    word vectors. `scale` multiplies the number of texts that the teachers label."""

    data: Path
    store: Store
    earlier: Model
    excluded: Sequence[str] = ()
    encoders: Sequence[teacher.Encoder] = teacher.ENCODERS
    assistant: teacher.Encoder = teacher.ASSISTANT
    second_opinion: str = teacher.SECOND_OPINION
    design: student.Design = student.Design()
    scale: float = 1.0
    progress: Progress = silent

    def run(self) -> Model:
        scorer = self.network("student", lambda: self.lessons, self.design)
        return finishing.finished(student.tidied(scorer, self.vocabulary), self.lexicon, self.rows)

    @functools.cached_property
    def lessons(self) -> pd.DataFrame:
        """All that the network learns from."""
        return self.store.table("lessons", self._lessons)

    def _lessons(self) -> pd.DataFrame:
        # One core for each teacher is quicker than all cores for each in turn.
        torch.set_num_threads(max(thread_count() // len(self.encoders), 1))
        _ = self.questions  # once, before the threads want it
        taught = self.combined(self._by_each_teacher(self.answers), self._by_each_teacher(self.second_opinions))
        assistant = self.trained_assistant(taught)
        assisted = pd.concat(self._by_each_teacher(functools.partial(self.assisted, assistant, taught)))
        labelled = pd.concat([taught, assisted.assign(**expit(assisted[LABELS]))])
        everyday = self._by_each_teacher(functools.partial(self.everyday, assistant))
        return self.with_calm_text(self.examples(labelled), everyday)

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
    def texts(self) -> list[str]:
        return self.rows.text[self.rows.split == "train"].tolist()

    @functools.cached_property
    def vocabulary(self) -> list[str]:
        return english.common_words()

    @functools.cached_property
    def lexicon(self) -> english.Lexicon:
        return english.english(self.texts, corpora.foreign_comments(self.data))

    @functools.cached_property
    def vectors(self) -> pd.DataFrame:
        return self.store.table(
            "vectors", lambda: vectors.word_vectors(self.texts, self.vocabulary, self.encoders[-1].name)
        )

    @functools.cached_property
    def questions(self) -> pd.DataFrame:
        def make() -> pd.DataFrame:
            design = replace(self.design, schedule=replace(self.design.schedule, epochs=_DRAFT_EPOCHS))
            draft = finishing.uncalibrated(
                self.network("draft", lambda: self.examples(self.rows.iloc[:0]), design), self.lexicon
            )
            editor, neighbours = Editor(self.texts, self.vocabulary), vectors.neighbours(self.vectors, self.vocabulary)
            return self.unseen(questions(self.rows, editor, neighbours, draft, self.scale))

        return self.store.table("questions", make)

    def trained_teacher(self, number: int) -> TransformerScorer:
        def make() -> TransformerScorer:
            return teacher.train(self.rows, self.encoders[number], number, self.progress)

        return self.store.scorer(f"teacher-{number}", TransformerScorer, make)

    def share(self, number: int) -> pd.DataFrame:
        """One teacher's questions. Their pupils learn the average, from twice the texts that both could label."""
        return self.questions[self.questions.asked].iloc[number :: len(self.encoders)].head(_TEXTS_FOR_A_TEACHER)

    def answers(self, number: int) -> pd.DataFrame:
        return self._logits(
            f"answers/{number}", self.share(number), lambda: teacher.labeller(self.trained_teacher(number))
        )

    def second_opinions(self, number: int) -> pd.DataFrame:
        """On what people really wrote, unless it names a group: the published model takes that for toxicity."""
        own, group = self.share(number), Editor([], []).group
        own = own[(own.source != "edit") & np.array([not group.search(text) for text in own.text], np.bool_)]
        return self._logits(f"opinions/{number}", own, lambda: teacher.published(self.second_opinion))

    @staticmethod
    def combined(answers: list[pd.DataFrame], opinions: list[pd.DataFrame]) -> pd.DataFrame:
        """As probabilities."""
        table, second = pd.concat(answers), pd.concat(opinions).drop(columns="identity_attack")
        differences = (second.reindex(index=table.index, columns=LABELS) - table[LABELS]).fillna(0)
        return table.assign(**expit(table[LABELS] + _SECOND_SAY * differences))

    def trained_assistant(self, taught: pd.DataFrame) -> TransformerScorer:
        def make() -> TransformerScorer:
            return teacher.train_assistant(self.rows, taught, self.assistant, self.progress)

        return self.store.scorer("assistant", TransformerScorer, make)

    def assisted(self, assistant: TransformerScorer, taught: pd.DataFrame, number: int) -> pd.DataFrame:
        rest = self.questions[~self.questions.text.isin(taught.text)].sort_values("lot", kind="stable")
        own = rest.head(_TEXTS_FOR_THE_ASSISTANT).iloc[number :: len(self.encoders)]
        return self._logits(f"assisted/{number}", own, lambda: teacher.labeller(copy.deepcopy(assistant)))

    def _logits(self, name: str, table: pd.DataFrame, load: Callable[[], teacher.Labeller]) -> pd.DataFrame:
        labeller = functools.cache(load)

        def label(first: int) -> pd.DataFrame:
            self.progress(f"Labelling {name}", first, len(table))
            part = table.iloc[first : first + _TEXTS_AT_ONCE].copy()
            part[LABELS] = labeller()(part.text.tolist())
            return part

        firsts = range(0, len(table), _TEXTS_AT_ONCE)
        return pd.concat(self.store.table(f"{name}-{first}", functools.partial(label, first)) for first in firsts)

    def examples(self, labelled: pd.DataFrame) -> pd.DataFrame:
        editor, warm = Editor(self.texts, self.vocabulary), corpora.warm_texts(self.data)
        examples = student.examples(self.rows, labelled)
        # The draft, which has nothing labelled, goes by people's labels alone.
        return self.unseen(augmented(tempered(examples, self.earlier) if len(labelled) else examples, editor, warm))

    def everyday(self, assistant: TransformerScorer, number: int) -> pd.DataFrame:
        own = (
            self.unseen(corpora.everyday_sentences(self.data))
            .head(_EVERYDAY_SENTENCES)
            .iloc[number :: len(self.encoders)]
        )
        logits = self._logits(f"everyday/{number}", own, lambda: teacher.labeller(copy.deepcopy(assistant)))
        return logits.assign(weight=1.0, **expit(logits[LABELS]))

    def with_calm_text(self, table: pd.DataFrame, everyday: list[pd.DataFrame]) -> pd.DataFrame:
        table = pd.concat([table, *everyday], ignore_index=True)
        return pd.concat([table, calm_posts(table, int(_CALM_POSTS * self.scale))], ignore_index=True)

    def network(self, name: str, examples: Callable[[], pd.DataFrame], design: student.Design) -> NetworkScorer:
        def make() -> NetworkScorer:
            with threadpool_limits(1, "blas"):
                return student.train(examples(), self.vectors, design, self.progress)

        return self.store.scorer(name, NetworkScorer, make)

    def _by_each_teacher(self, step: Callable[[int], pd.DataFrame]) -> list[pd.DataFrame]:
        return thread_map(step, range(len(self.encoders)))


def english_of(model: Model) -> Model:
    pipeline = replace(model.pipeline, languages=model.pipeline.languages[:1], identifier=ONE_LANGUAGE)
    return replace(model, pipeline=pipeline)


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("data", type=Path, help="the folder of corpora")
    parser.add_argument("earlier", type=Path, help="the bundled model of release 0.1.0")
    parser.add_argument("--exclude", type=Path, help="a CSV file whose column `text` must not be trained on")
    parser.add_argument("--english", type=Path, help="keep this model's English, and build only the other languages")
    parser.add_argument("--trial", action="store_true", help="leave out Jigsaw's comments, to measure with them")
    parser.add_argument("--work", type=Path, default=Path("build/recipe"), help="where the steps are saved")
    parser.add_argument("--output", type=Path, default=BUNDLED)
    given = parser.parse_args()
    excluded = pd.read_csv(given.exclude).text.tolist() if given.exclude else []
    with progress_bar() as progress:
        build = Build(
            data=given.data, store=Store(given.work), earlier=load(given.earlier), excluded=excluded, progress=progress
        )
        Languages(
            data=given.data,
            store=Store(given.work / "languages"),
            english=english_of(load(given.english)) if given.english else build.run(),
            english_rows=build.rows[build.rows.split == "train"],
            excluded=excluded,
            trial=given.trial,
            progress=progress,
        ).run().save(given.output)
    say(f"Saved {given.output}.")


if __name__ == "__main__":
    main()
