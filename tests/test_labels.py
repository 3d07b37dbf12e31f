import numpy as np
import pandas as pd
import pytest
from conftest import LABELS, TEXTS
from hypothesis import given
from hypothesis import strategies as st

import comity
from comity import read_dataset
from comity.datasets.labelled import DataOptions
from comity.datasets.labels import tidy


def classes(data):
    return [data.values[column] for column in data.targets.argmax(axis=1)]


def test_spellings_of_a_label_are_one():
    assert tidy(["1", "1.0", "TRUE", " 0 ", "false", "", None, "1,0"]) == [1, 1, 1, 0, 0, None, None, 1]
    assert tidy(["Toxic", " toxic", "toxic", "OK", "none", "N/A"]) == ["toxic", "toxic", "toxic", "OK", "none", None]


def test_columns_are_found_and_the_choice_is_shown():
    data = read_dataset({"n": range(len(TEXTS)), "Body": TEXTS, "verdict": LABELS})
    assert data.notes == ("Reading texts from column 'Body'.", "Reading labels from column 'verdict'.")
    with pytest.raises(comity.DataError, match="--label with one of: 'a', 'b'"):
        read_dataset({"text": TEXTS, "a": LABELS, "b": LABELS})


def test_display_names_and_the_harmless_class():
    table = {"text": ["a", "b", "c"], "class": ["0", "1", "2"]}
    assert read_dataset(table).harmless is None
    named = read_dataset(table, names={0: "hate", 1: "offensive", 2: "neither"})
    assert (named.labels, named.harmless) == (("hate", "offensive", "neither"), "neither")
    assert read_dataset(table, names={0: "bad", 1: "bad"}, harmless=2).counts == {"bad": 2, "2": 1}


def test_several_labels_with_unknown_cells():
    table = {"text": ["a", "b", "c"], "rude": ["yes", "", "0"], "spam": ["TRUE", "0.25", None]}
    np.testing.assert_array_equal(
        read_dataset(table, label=["rude", "spam"]).targets, [[1, 1], [np.nan, 0.25], [0, np.nan]]
    )
    with pytest.raises(comity.DataError, match="'spam', row 2: found 'maybe'"):
        read_dataset(table | {"spam": ["1", "maybe", "0"]}, label=["rude", "spam"])


def test_ratings_in_a_second_file():
    texts = {"id": ["1.0", "2", "3"], "text": ["a", "b", "unrated"]}
    ratings = {"id": [1, 1, 1, 2, 2, 9], "score": [-2, 0, 1, -1, 1, -2]}
    data = read_dataset(texts, ratings=ratings, label="score")
    assert (data.texts, classes(data)) == (["a", "b"], [1, 0])
    assert data.per_row.summed.tolist() == [-1, 0]
    assert data.per_row.agreement.tolist() == pytest.approx([1 / 3, 1 / 2])
    assert "Left out 1 rating of" in " ".join(data.notes)


def test_ratings_in_the_same_file():
    table = {
        "thread": [1, 1, 1, 2, 2],
        "text": ["hi"] * 5,
        "vote": ["bad", "ok", "bad", "ok", "ok"],
        "stars": [5, 1, 4, 1, 2],
    }
    data = read_dataset(table, label="vote", on=["thread", "text"])
    assert (classes(data), data.per_row.agreement.tolist()) == (["bad", "ok"], pytest.approx([2 / 3, 1]))
    assert classes(read_dataset(table, label="stars", on="thread", aggregate="mean")) == [1, 0]


def test_vote_counts_give_agreement():
    data = read_dataset({"text": ["a", "b"], "label": [0, 1], "yes": [1, 3], "no": [2, 0]}, votes=["yes", "no"])
    assert data.per_row.agreement.tolist() == pytest.approx([2 / 3, 1])


def test_the_published_rating_files(corpora):
    folder = corpora / "ratings"
    detox = read_dataset(
        folder / "toxicity_annotated_comments.tsv", ratings=folder / "toxicity_annotations.tsv", label="toxicity_score"
    )
    assert (len(detox), detox.counts["1"]) == (3581, 171)  # one of the 3,582 comments is blank
    keys, frame = (
        ["conv_id", "prev_agent", "prev_user", "agent", "user"],
        pd.read_csv(folder / "convabuse_annotations.csv", keep_default_na=False),
    )
    shares = frame[frame.user.str.strip() != ""].groupby(keys).abusive.mean()
    chat = read_dataset(folder / "convabuse_annotations.csv", text="user", label="abusive", on=keys)
    assert (len(chat), chat.counts["1"]) == (len(shares), (shares > 0.5).sum())


def test_a_files_own_split_is_honoured():
    table = {"text": list("abcd"), "label": [0, 1, 0, 1], "Split": ["Train", "dev", "TEST", ""]}
    assert [part.texts for part in read_dataset(table).split(0)] == [["a", "b", "d"], ["c"]]
    with pytest.raises(comity.DataError, match="--split none"):
        read_dataset(table | {"Split": list("wxyz")})


@given(st.integers(0, 1000))
def test_splits_are_stratified_and_keep_duplicates_together(seed):
    data = comity.Dataset.of(
        TEXTS + [f"RT @a: {text.upper()}" for text in TEXTS[:40]] * 2 + ["@b " + text for text in TEXTS[:40]],
        LABELS + LABELS[:40] * 3,
    )
    train, test = data.split(seed)
    retweets = [
        {text.lower().split(" ", 2 if text[0] == "R" else 1)[-1] for text in part.texts if "@" in text[:4]}
        for part in (train, test)
    ]
    assert retweets[0].isdisjoint(retweets[1])
    assert [test.counts[label] / data.counts[label] for label in data.labels] == pytest.approx([0.2, 0.2], abs=0.015)
    assert data.split(seed)[1].texts == test.texts != data.split(seed + 1)[1].texts


def test_the_summary_says_what_matters():
    data = comity.Dataset.of(["same text", "Same  text", " ", "other", "more"], [0, 1, 1, None, 1])
    assert data.summary() == [
        "Left out 1 row with an empty text.",
        "Left out 1 row with no label.",
        "3 rows: 1 of '0' (33%), 2 of '1' (67%).",
        "Found 1 row with another's text, and 1 repeated text with conflicting labels.",
    ]


@pytest.mark.parametrize(
    ("labels", "message"),
    [
        (["ok"] * len(TEXTS), "only one class"),
        (["typo", *LABELS[1:]], "class 'typo' has 1 different text"),
        (range(len(TEXTS)), "looks like an id"),
        (LABELS[1:], "473 texts but 472 labels"),
    ],
)
def test_labels_that_cannot_be_learnt(labels, message):
    with pytest.raises(comity.DataError, match=message):
        comity.train(TEXTS, labels)


def test_every_reading_option_can_be_passed_on():
    assert set(DataOptions.__annotations__) == set(read_dataset.__kwdefaults__)
