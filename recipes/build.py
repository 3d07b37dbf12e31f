"""Build the bundled model: `python -m recipes.build DATA`. Each step saves its result, so a rerun resumes."""

import argparse
import time
from functools import cached_property
from pathlib import Path

import numpy as np
import pandas as pd

from comity.atomic import replacing
from recipes import corpora

_last_report = 0.0


def progress(step: str, done: float, total: float | None) -> None:
    global _last_report
    if time.monotonic() > _last_report + 15 or done == total:
        _last_report = time.monotonic()
        print(f"{time.strftime('%H:%M:%S')} {step}: {done:,.0f} of {total:,.0f}", flush=True)


def step(make):
    """A table that is made once and kept in the work folder."""

    def table(self: "Build") -> pd.DataFrame:
        path = self.options.work / f"{make.__name__}.parquet"
        if not path.exists():
            with replacing(path) as scratch:
                make(self).to_parquet(scratch, compression="zstd", compression_level=12, use_dictionary=True)
        return pd.read_parquet(path)

    return cached_property(table)


class Build:
    def __init__(self, options: argparse.Namespace) -> None:
        self.options = options

    @step
    def gathered(self) -> pd.DataFrame:
        return corpora.gather(self.options.data)

    @step
    def vocabulary(self) -> pd.DataFrame:
        import wordfreq

        return pd.DataFrame({"word": [word for word in wordfreq.top_n_list("en", 70_000) if word.isalpha()]})

    @step
    def vectors(self) -> pd.DataFrame:
        from recipes.vectors import word_vectors

        return word_vectors(self.gathered.text[self.gathered.split == "train"].tolist(), self.vocabulary.word.tolist())

    @step
    def written(self) -> pd.DataFrame:
        from recipes import writer

        count = int(1_300_000 * self.options.scale)
        return pd.DataFrame({"text": writer.write(self.gathered, self.options.writer, count, progress)})

    @step
    def varied(self) -> pd.DataFrame:
        from recipes.variations import vary

        return vary(self.gathered, self.written.text.tolist(), self.vocabulary.word.tolist(), self.options.scale)

    @step
    def labelled(self) -> pd.DataFrame:
        """The varied texts, and then the development rows, with the teacher's logits in eighths."""
        from recipes import teacher

        scorer = teacher.train(self.gathered, self.options.teacher, progress)
        development = self.gathered[self.gathered.split == "dev"]
        teacher.report(development, teacher.label(scorer, development.text.tolist()))
        table = pd.concat([self.varied, development[["text"]].assign(kind="dev")], ignore_index=True)
        table[corpora.LABELS] = np.rint(8 * teacher.label(scorer, table.text.tolist())).clip(-127, 127).astype(np.int8)
        return table


def parse() -> argparse.Namespace:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("data", type=Path, help="the folder of corpora")
    parser.add_argument("--work", type=Path, default=Path("build/recipe"), help="where steps are saved")
    parser.add_argument("--teacher", default="FacebookAI/roberta-large")
    parser.add_argument("--writer", default="HuggingFaceTB/SmolLM2-135M")
    parser.add_argument("--scale", type=float, default=1.0, help="share of the written and edited texts to make")
    parser.add_argument("--until", default="model", help="the last step to run")
    return parser.parse_args()


if __name__ == "__main__":
    options = parse()
    getattr(Build(options), options.until)
