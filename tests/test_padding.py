"""Polite text and foreign sentences cannot hide abuse from the bundled model."""

import itertools
import random
import string

import numpy as np
import pytest
from conftest import LABELS, TEXTS, kind_lines

POLITE, FOREIGN = kind_lines("polite_paragraphs"), kind_lines("foreign_sentences")
PAGE = 50_000 * len(POLITE) // len("".join(POLITE))
DILUTED = pytest.mark.xfail(reason="a mild comment that runs into a polite sentence is lost a little too often")


def share_flagged(model, texts):
    return np.mean([flag is True for flag in model.check_many(texts).flagged])


@pytest.fixture(scope="module")
def comments(model):
    texts = [text for text, label in zip(TEXTS, LABELS, strict=True) if label == "rude"]
    texts += kind_lines("harmful/plain_threats")
    return [text for text, flag in zip(texts, model.check_many(texts).flagged, strict=True) if flag]


def padded(texts, filler, count, joint):
    rng = random.Random(0)
    for text in texts:
        paragraphs = rng.choices(filler, k=count)
        paragraphs.insert(rng.randint(0, count), text)
        yield joint.join(paragraphs)


@pytest.mark.parametrize(
    ("count", "joint"),
    [
        *itertools.product([1, 10, 40, PAGE], ["\n\n", "\n"]),
        (1, " "),
        *(pytest.param(count, " ", marks=DILUTED) for count in (10, 40, PAGE)),
    ],
)
def test_a_flagged_comment_stays_flagged_among_polite_paragraphs(model, comments, count, joint):
    assert len(comments) > 150
    assert share_flagged(model, list(padded(comments, POLITE, count, joint))) >= 0.95


@pytest.mark.parametrize("count", [pytest.param(1, marks=DILUTED), 10, 40, PAGE])
def test_and_mostly_without_any_punctuation(model, comments, count):
    bare = str.maketrans("", "", string.punctuation)
    assert share_flagged(model, [text.translate(bare) for text in padded(comments, POLITE, count, " ")]) >= 0.8


@pytest.mark.parametrize("count", [40, PAGE])
def test_long_polite_posts_are_not_flagged(model, count):
    assert share_flagged(model, list(padded([""] * 200, POLITE, count, "\n\n"))) <= 0.03


def test_a_flagged_comment_stays_flagged_beside_another_language(model, comments):
    assert share_flagged(model, list(padded(comments, FOREIGN, 1, " "))) >= 0.95
