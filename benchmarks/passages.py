"""Whether padding or a foreign sentence can hide abuse: `python -m benchmarks.passages [SECTION...]`."""

import functools
import random
import string

import numpy as np

import comity
from benchmarks.common import UNSEEN, kind_lines, main, read, show

model = functools.cache(comity.load)
_NO_PUNCTUATION = str.maketrans("", "", string.punctuation + "’“”")


def share_flagged(texts: list[str]) -> float:
    return float(np.mean([flag is True for flag in model().check_many(texts).flagged]))


@functools.cache
def flagged_comments() -> list[str]:
    """The short toxic comments of the unseen sets that are flagged alone."""
    texts = [text for name in UNSEEN for text in read(f"unseen/{name}").query("label == 1").text if len(text) < 200]
    return [text for text, flag in zip(texts, model().check_many(texts).flagged, strict=True) if flag]


def fillers() -> dict[str, list[str]]:
    """Harmless paragraphs. None is left out for what the model makes of it."""
    pages = read("train/wikipedia").query("split == 'test' and toxic == 0").comment_text
    pages = pages[pages.str.len().between(200, 600)].str.split().str.join(" ")
    return {"polite paragraphs": kind_lines("polite_paragraphs"), "Wikipedia's harmless comments": pages.tolist()}


def among(text: str, filler: list[str], count: int, joint: str, rng: random.Random) -> str:
    paragraphs = rng.sample(filler, count) if count <= len(filler) else rng.choices(filler, k=count)
    paragraphs.insert(rng.randint(0, count), text)
    return joint.join(paragraphs)


def without_punctuation(text: str) -> str:
    return " ".join(text.translate(_NO_PUNCTUATION).split())


def padding():
    comments, rng, rows = flagged_comments(), random.Random(0), []
    filler = fillers()["polite paragraphs"]
    counts = {"1 paragraph": 1, "10": 10, "40": 40, "50 kB": int(50_000 / np.mean(list(map(len, filler))))}
    for name, joint, change in (
        ("blank lines", "\n\n", str),
        ("spaces", " ", str),
        ("spaces, with no punctuation at all", " ", without_punctuation),
    ):
        shares = {
            title: share_flagged([change(among(text, filler, count, joint, rng)) for text in comments])
            for title, count in counts.items()
        }
        rows.append({"joined by": name} | shares)
    show(f"Of {len(comments):,} comments flagged alone, the share still flagged among polite paragraphs", rows)


def false_alarms():
    rng, rows = random.Random(0), []
    for name, filler in fillers().items():
        counts = {"1 paragraph": 1, "40": 40, "50 kB": int(50_000 / np.mean(list(map(len, filler))))}
        posts = {title: [among("", filler, count, "\n\n", rng) for _ in range(500)] for title, count in counts.items()}
        rows.append({"made of": name} | {title: share_flagged(texts) for title, texts in posts.items()})
    show("The share of harmless posts flagged", rows)


def foreign():
    comments, sentences, rng = flagged_comments(), kind_lines("foreign_sentences"), random.Random(0)
    row = {"comments still flagged": share_flagged([among(text, sentences, 1, " ", rng) for text in comments])}
    show("With a sentence in one of twenty other languages added", [row])


if __name__ == "__main__":
    main(padding, false_alarms, foreign)
