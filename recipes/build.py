"""Build the bundled model: `python -m recipes.build DATA`. Each step saves its result, so a rerun resumes."""

import argparse
import functools
from pathlib import Path

import numpy as np
import pandas as pd
from threadpoolctl import threadpool_limits

from comity import storage
from comity.arrays import Arrays
from comity.atomic import replacing
from comity.cli.terminal import progress_bar, say
from comity.model import BUNDLED
from comity.scorers import scorer_class
from comity.text.corpus import Corpus
from comity.text.tokens import Tokeniser
from recipes import corpora, english, student, teacher, variations, vectors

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


def build(data: Path, work: Path, output: Path, progress) -> None:
    gathered = kept_table(work / "gathered.parquet", lambda: corpora.gather(data))
    texts, vocabulary = gathered.text[gathered.split == "train"].tolist(), english.common_words()
    varied = kept_table(work / "varied.parquet", lambda: variations.vary(gathered, vocabulary))
    pretrained = kept_table(work / "vectors.parquet", lambda: vectors.word_vectors(texts, vocabulary))

    @functools.cache
    def trained_teacher():
        return kept_scorer(work / "teacher", "transformer", lambda: teacher.train(gathered, progress))

    def labelled(first: int) -> pd.DataFrame:
        progress("Labelling", first, len(varied))
        part = varied.iloc[first : first + _TEXTS_AT_ONCE]
        return part.join(pd.DataFrame(teacher.label(trained_teacher(), part.text.tolist()), part.index, corpora.LABELS))

    def trained_student():
        firsts = np.arange(0, len(varied), _TEXTS_AT_ONCE)
        parts = [
            kept_table(work / "labelled" / f"{first}.parquet", functools.partial(labelled, first)) for first in firsts
        ]
        spans = corpora.span_lessons(corpora.read(data, "train/toxic_spans").query("split == 'train'"), gathered)
        lessons = pd.concat([student.lessons(gathered, pd.concat(parts)), spans], ignore_index=True)
        with threadpool_limits(1, "blas"):
            return student.train(student.augmented(lessons, variations.Editor(texts, vocabulary)), pretrained, progress)

    scorer = kept_scorer(work / "student", "network", trained_student)
    student.finish(scorer, english.english(Corpus.of(texts, Tokeniser())), gathered).save(output)
    say(f"Saved {output}.")


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("data", type=Path, help="the folder of corpora")
    parser.add_argument("--work", type=Path, default=Path("build/recipe"), help="where the steps are saved")
    parser.add_argument("--output", type=Path, default=BUNDLED)
    with progress_bar() as progress:
        build(**vars(parser.parse_args()), progress=progress)
