"""Groups, time and raters' shares."""

from datetime import date, timedelta

import numpy as np
import pandas as pd
import pytest
from conftest import LABELS, LEARNERS, TEXTS, THREE_CLASSES, TWO_LABELS, trained
from hypothesis import given, settings
from hypothesis import strategies as st
from sklearn.feature_extraction.text import CountVectorizer
from sklearn.linear_model import LogisticRegression
from sklearn.model_selection import KFold, cross_val_score

import comity
from comity import TextClassifier, read_dataset
from comity.text.tokens import Tokeniser
from comity.training.fitter import Fitter
from comity.training.options import TrainingOptions

DAYS = [date(2026, 1, 1) + timedelta(days=row * 37 % 100) for row in range(len(TEXTS))]


@settings(max_examples=25)
@given(st.integers(0, 1000), st.integers(12, 200))
def test_a_group_stays_on_one_side_of_every_split_and_fold(seed, count):
    authors = np.random.default_rng(seed).integers(count, size=len(TEXTS))
    data = read_dataset({"text": TEXTS, "label": LABELS, "author": authors}, group="author")
    train, test = data.split(seed)
    assert set(authors[train.per_row.number - 1]).isdisjoint(authors[test.per_row.number - 1])
    assert 0.08 < len(test) / len(data) < 0.35
    for fitted, held_out in Fitter(data)._folds(TrainingOptions.of(seed=seed)):
        assert set(authors[fitted]).isdisjoint(authors[held_out])


def test_groups_show_that_a_model_only_knows_its_authors():
    authors = np.repeat(np.arange(60), 8)
    names = ["".join(np.random.default_rng(author).choice(list("bcdfghjklmnp"), 7)) for author in authors]
    texts = [f"this is note {row} by {name}" for row, name in enumerate(names)]
    table = {"text": texts, "label": authors % 2, "author": authors}
    leaky, honest = (comity.train(table, **options).evaluation for options in ({}, {"group": "author"}))
    assert leaky.summary["accuracy"].value > 0.95 > 0.75 > honest.summary["accuracy"].value
    sure, modest = (
        TextClassifier().fit(texts, authors % 2, groups=given).predict_proba(texts) for given in (None, authors)
    )
    assert sure.max() > 0.95 > modest.max()


def test_too_few_groups_are_named():
    with pytest.raises(comity.DataError, match="has 2 groups to learn from"):
        comity.train({"text": TEXTS, "label": LABELS, "site": np.arange(473) % 2}, group="site")
    with pytest.raises(comity.DataError, match="one value for each"):
        TextClassifier().fit(TEXTS, LABELS, groups=[1, 2])


@pytest.mark.parametrize("written", [lambda day: day, str, date.toordinal, lambda day: f"{day}T09:30:00+02:00"])
def test_the_latest_rows_are_for_testing(written):
    data = read_dataset({"text": TEXTS, "label": LABELS, "sent": list(map(written, DAYS))}, split_by_time="sent")
    train, test = ([DAYS[number - 1] for number in part.per_row.number] for part in data.split(0, 0.3))
    assert max(train) < min(test)
    assert len(test) / len(TEXTS) == pytest.approx(0.3, abs=0.01)


def test_time_with_groups_and_without_sense(model):
    table = {"text": list("abcde"), "label": [0, 1, 0, 1, 0], "at": [1, 9, 2, 3, 4], "thread": list("xxyzz")}
    assert read_dataset(table, group="thread", split_by_time="at").split(0, 0.4)[1].texts == ["d", "e"]
    assert comity.evaluate(model, table, split_by_time="at").data.texts == ["b"]
    with pytest.raises(comity.DataError, match="'at', row 2: found '3/4/26'"):
        read_dataset(table | {"at": ["1", "3/4/26", "", "", ""]}, split_by_time="at")
    with pytest.raises(comity.DataError, match="time cannot split"):
        read_dataset(table | {"at": [1] * 5}, split_by_time="at").split(0)


@pytest.mark.parametrize("option", ["by", "weight", "group", "split_by_time"])
def test_a_column_with_another_job_is_not_the_label(option):
    table = {"text": TEXTS, "removed": LABELS, "Category": np.arange(473) % 3}
    assert read_dataset(table, **{option: "category"}).label_name == "removed"


@pytest.mark.parametrize("learner", LEARNERS)
def test_shares_are_not_cut_at_a_half(learner):
    shares = {"kind": 0.0, "curt": 0.4, "sharp": 0.6, "vile": 1.0}
    texts = [f"a {word} remark {row}" for row in range(120) for word in shares]
    fitted = TextClassifier(learner).fit(texts, list(shares.values()) * 120)
    assert fitted.classes_.tolist() == [0, 1]
    assert fitted.predict_proba(texts[:4])[:, 1] == pytest.approx(list(shares.values()), abs=0.15)


def test_logistic_regression_on_shares_reaches_the_optimum():
    shares = np.where(np.array(LABELS) == "rude", 0.9, 0.2) - np.arange(473) % 3 / 10
    words = {"weighting": "counts", "ngrams": 1, "char_ngrams": "none", "min_df": 2, "textbook": True}
    ours = TextClassifier("logistic", params={"tol": 1e-5, "max_iter": 2000}, **words).fit(TEXTS, shares)
    counts = CountVectorizer(analyzer=Tokeniser().split, min_df=2).fit(TEXTS)
    peer = LogisticRegression(C=2, solver="liblinear", tol=1e-8)
    peer.fit(counts.transform(TEXTS * 2), [1] * 473 + [0] * 473, np.append(shares, 1 - shares))
    np.testing.assert_allclose(ours.predict_proba(TEXTS), peer.predict_proba(counts.transform(TEXTS)), atol=5e-3)


def test_ratings_as_shares():
    table = {"text": list("aaabbcc"), "vote": ["x", "x", "ok", "ok", "ok", "y", "y"], "spam": [1, 0, None, 0, 0, 1, 1]}
    data = read_dataset(table, label="vote", aggregate="share", names={"x": "bad", "y": "bad"})
    assert (data.labels, data.targets.tolist()) == (("ok", "bad"), [[0, 1], [1, 0], [0, 1]])
    assert data.outputs[:, 0] == pytest.approx([2 / 3, 0, 1])
    both = read_dataset(table | {"rude": [1, 1, 0, 0, 0, 0, 1]}, label=["spam", "rude"], aggregate="share")
    np.testing.assert_allclose(both.outputs, [[1 / 2, 2 / 3], [0, 0], [1, 1 / 2]])


def test_two_labels_in_scikit_learns_scorers():
    labels, folds = pd.DataFrame(TWO_LABELS).fillna(0).astype(int), KFold(2, shuffle=True, random_state=0)
    for scoring in ("roc_auc", "average_precision", "f1_macro"):
        assert (
            cross_val_score(
                TextClassifier("bayes"), TEXTS, labels, cv=folds, scoring=scoring, error_score="raise"
            ).min()
            > 0.7
        )


@pytest.mark.parametrize("labels", [LABELS, [label == "ok" for label in LABELS], TWO_LABELS, THREE_CLASSES])
def test_the_decision_function_agrees_with_predictions(labels):
    fitted = TextClassifier("bayes").fit(TEXTS, labels)
    values = fitted.decision_function(TEXTS)
    if labels is THREE_CLASSES:
        np.testing.assert_array_equal(values.argmax(axis=1), fitted.predict_proba(TEXTS).argmax(axis=1))
    else:
        expected = (values > 0) * 1 if labels is TWO_LABELS else fitted.classes_[(values > 0) * 1]
        np.testing.assert_array_equal(fitted.predict(TEXTS), expected)


def test_a_word_takes_no_blame_for_a_commoner_one_that_it_resembles():
    endings = [f"{word} {row}" for row in range(300) for word in ["zigger"]] + ["bigger", "digger"] * 2
    texts = [*TEXTS, *(f"what a {ending}" for ending in endings)]
    report = comity.words(TextClassifier().fit(texts, LABELS + ["rude"] * 300 + ["ok"] * 4), "rude", censor=False)
    weights = dict(zip(report.evidence.terms, report.weights["rude"], strict=True))
    assert weights["zigger"] > 0 > max(weights["bigger"], weights["digger"])
    assert "idiot" in comity.words(trained("svm"), censor=False).strongest("rude")[0]
