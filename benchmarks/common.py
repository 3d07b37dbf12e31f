"""The corpora, the peers, and how things are timed."""

import os
import re
import subprocess
import sys
import tempfile
import time
from pathlib import Path

import numpy as np
import pandas as pd

import comity

DATA = Path(os.environ.get("COMITY_DATA", Path(__file__).parents[2] / "shared" / "data"))
COMITY = [sys.executable, "-m", "comity"]
KINDS = Path(__file__).with_name("kinds")
UNSEEN = ["wikipedia", "social_media", "chatbot", "prompts", "talk_pages"]
DAVIDSON_NAMES = {0: "hate", 1: "offensive", 2: "neither"}


def read(name: str) -> pd.DataFrame:
    return pd.read_csv(next(DATA.glob(f"{name}.csv*")), keep_default_na=False, na_values=[""])


def kind_lines(name: str) -> list[str]:
    """Model-written examples, which were written apart from the recipe's seeds and are kept out of training."""
    return (KINDS / f"{name}.txt").read_text(encoding="utf-8").splitlines()


def davidson() -> pd.DataFrame:
    rows = read("train/davidson")
    return pd.DataFrame(
        {
            "text": rows.tweet,
            "label": rows["class"].map(DAVIDSON_NAMES),
            "split": np.where(rows.iloc[:, 0] % 5, "train", "test"),
        }
    )


def race(*contestants, rounds: int = 7) -> list[float]:
    """Each one's best time in seconds. They take turns, so that a busy spell falls on all alike."""
    best = [float("inf")] * len(contestants)
    for _ in range(rounds):
        for index, contestant in enumerate(contestants):
            started = time.perf_counter()
            contestant()
            best[index] = min(best[index], time.perf_counter() - started)
    return best


def process(*command, **options) -> tuple[float, float]:
    """A whole process's seconds and peak megabytes."""
    # Through a small parent of its own: a child's peak starts from that of the process that forked it.
    measure = "import resource as r, subprocess as s, sys, time; t = time.perf_counter()"
    measure += "; s.run(sys.argv[1:], check=True, stdout=s.DEVNULL)"
    measure += "; print(time.perf_counter() - t, r.getrusage(r.RUSAGE_CHILDREN).ru_maxrss / 1024)"
    result = subprocess.run(
        [sys.executable, "-S", "-c", measure, *map(str, command)], capture_output=True, text=True, **options
    )
    if result.returncode:
        raise RuntimeError(result.stderr)
    seconds, megabytes = map(float, result.stdout.split())
    return seconds, megabytes


def cleaned(text: str) -> str:
    """What fastText is given, outside its timing: lower-case words, and each Chinese character apart."""
    return " ".join(re.findall(r"[\u4e00-\u9fff]|[\w']+|[\U0001f300-\U0001faff]", text.lower()))


def train_fasttext(texts, labels, prepare=cleaned, **options):
    import fasttext

    with tempfile.NamedTemporaryFile("w", encoding="utf-8") as file:
        file.writelines(f"__label__{label} {prepare(text)}\n" for text, label in zip(texts, labels, strict=True))
        file.flush()
        # With fewer than ten threads this release leaves part of its matrix uninitialised.
        return fasttext.train_supervised(file.name, wordNgrams=2, dim=16, thread=12, verbose=0, **options)


def textbook_pipeline():
    """The second study's pipeline."""
    from nltk.tokenize import TweetTokenizer
    from sklearn.feature_extraction.text import CountVectorizer
    from sklearn.pipeline import Pipeline
    from sklearn.svm import LinearSVC

    tokenise = TweetTokenizer(preserve_case=False, reduce_len=True, strip_handles=True).tokenize
    return Pipeline([("words", CountVectorizer(tokenizer=tokenise, token_pattern=None)), ("svm", LinearSVC())])


def headline(evaluation: "comity.experiment.evaluation.Evaluation", label: str) -> dict[str, float]:
    own = {
        f"{label} {name}": evaluation.per_label[label][name].value for name in ("precision", "recall", "F1", "ROC AUC")
    }
    return {name: evaluation.summary[name].value for name in ("accuracy", "macro-F1")} | own


def show(title: str, rows: list[dict]) -> None:
    """Print a Markdown table, as the docs hold them."""

    def cell(value) -> str:
        if isinstance(value, float):
            return f"{value:,.0f}" if value >= 100 else f"{value:.1f}" if value >= 1.05 else f"{value:.3f}"
        return "" if value is None else f"{value:,}" if isinstance(value, int) else str(value)

    columns = list(dict.fromkeys(name for row in rows for name in row))
    lines = [columns, ["---"] * len(columns), *([cell(row.get(name)) for name in columns] for row in rows)]
    print(f"\n{title}\n\n" + "\n".join(f"| {' | '.join(line)} |" for line in lines), flush=True)


def main(*sections) -> None:
    """Run the sections named on the command line, or all."""
    for section in sections:
        if section.__name__ in sys.argv[1:] or len(sys.argv) == 1:
            section()
