"""Build the bundled model: `python -m recipes.build DATA`. Each step saves its result, so a rerun resumes."""

import argparse
import functools
from pathlib import Path

import pandas as pd
from threadpoolctl import threadpool_limits

from comity.cli.terminal import progress_bar, say
from comity.compiled.arrays import Arrays
from comity.files.atomic import replacing
from comity.model import storage
from comity.model.model import BUNDLED
from comity.model.scorers import scorer_class
from comity.text.corpus import Corpus
from comity.text.tokens import Tokeniser
from recipes import corpora, english, student, teacher, variations, vectors
from recipes.ensemble import ensemble_lessons

_TEXTS_AT_ONCE = 5000


def kept_table(path: Path, make) -> pd.DataFrame:
    if not path.exists():
        with replacing(path) as scratch:
            make().to_parquet(scratch)
    return pd.read_parquet(path)


def kept_scorer(path: Path, kind: str, make):
    if not path.exists():
        storage.write(path, storage.Contents(*make().state()))
    contents = storage.read(path)
    return scorer_class(kind).restore(contents.description, Arrays(contents.arrays))


def labelled(folder: Path, table: pd.DataFrame, load_teacher, progress) -> pd.DataFrame:
    load_teacher = functools.cache(load_teacher)

    def label(first: int) -> pd.DataFrame:
        progress("Labelling", first, len(table))
        part = table.iloc[first : first + _TEXTS_AT_ONCE]
        return part.join(pd.DataFrame(teacher.label(load_teacher(), part.text.tolist()), part.index, corpora.LABELS))

    firsts = range(0, len(table), _TEXTS_AT_ONCE)
    return pd.concat(kept_table(folder / f"{first}.parquet", functools.partial(label, first)) for first in firsts)


def build(data: Path, work: Path, output: Path, progress) -> None:
    gathered = kept_table(work / "gathered.parquet", lambda: corpora.gather(data))
    texts, vocabulary = gathered.text[gathered.split == "train"].tolist(), english.common_words()
    varied = kept_table(work / "varied.parquet", lambda: variations.vary(gathered, vocabulary))
    pretrained = kept_table(work / "vectors.parquet", lambda: vectors.word_vectors(texts, vocabulary))

    editor, warm = variations.Editor(texts, vocabulary), corpora.warm_texts(data)
    spans = corpora.span_lessons(corpora.read(data, "train/toxic_spans").query("split == 'train'"), gathered)
    language = english.english(Corpus.of(texts, Tokeniser()))

    def first_teacher():
        scorer = kept_scorer(work / "teacher", "transformer", lambda: teacher.train(gathered, progress))
        scorer.uses_bfloat16 = True
        return scorer.margins_of

    def model(name: str, lessons):
        def train():
            table = student.augmented(pd.concat([*lessons(), spans], ignore_index=True), editor, warm)
            with threadpool_limits(1, "blas"):
                return student.train(table, pretrained, progress)

        scorer = student.tidied(kept_scorer(work / name, "network", train), vocabulary)
        return student.finish(scorer, language, gathered)

    first = labelled(work / "first", varied, first_teacher, progress)
    draft = model("draft", lambda: [student.lessons(gathered, first)])
    doubts = kept_table(work / "doubtful.parquet", lambda: variations.doubtful(gathered, varied, editor, draft))
    second = labelled(work / "second", doubts, teacher.second_opinion, progress)
    final = model(
        "student", lambda: [student.lessons(gathered, first, second), ensemble_lessons(gathered, draft, editor)]
    )
    final.save(output)
    say(f"Saved {output}.")


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("data", type=Path, help="the folder of corpora")
    parser.add_argument("--work", type=Path, default=Path("build/recipe"), help="where the steps are saved")
    parser.add_argument("--output", type=Path, default=BUNDLED)
    with progress_bar() as progress:
        build(**vars(parser.parse_args()), progress=progress)
