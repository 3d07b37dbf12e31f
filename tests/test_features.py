"""Given the same tokens, features and scores are scikit-learn's and XGBoost's."""

from dataclasses import replace

import numpy as np
import pytest
import scipy.sparse
import simplemma
import xgboost
from conftest import LABELS, TASKS, TEXTS, trained
from sklearn.ensemble import RandomForestClassifier
from sklearn.feature_extraction.text import CountVectorizer, TfidfVectorizer
from sklearn.linear_model import LogisticRegression
from sklearn.naive_bayes import MultinomialNB
from sklearn.svm import LinearSVC

import comity
from comity.features.options import FeatureOptions
from comity.features.selection import Counts, counting_settings
from comity.text.corpus import Corpus
from comity.text.packing import TextColumn
from comity.text.tokens import Tokeniser

NEW = [*TEXTS[::9], "", "unheardofword 你好 👍 you you you you", "Thanks thanks THANKS, ídiots"]


def tokens_of(texts):
    return Tokeniser()(TextColumn(texts).pack(range(len(texts)))[0])


def reference(settings, train):
    """A function from texts to their matrix, built from scikit-learn alone."""

    def terms(text):
        words = [word for word in Tokeniser().split(text) if word not in settings.stop_words]
        return [
            simplemma.lemmatize(word, "en").lower() if settings.lemmas and word.isalpha() else word for word in words
        ]

    def characters(text):
        sizes = range(settings.char_ngrams[0], settings.char_ngrams[1] + 1)
        return [
            f" {word} "[start : start + size]
            for word in terms(text)
            for size in sizes
            for start in range(len(word) + 3 - size)
        ]

    kind = CountVectorizer if settings.weighting == "counts" else TfidfVectorizer
    shared = {"min_df": settings.min_df} | ({"sublinear_tf": True} if settings.weighting == "log-tfidf" else {})
    parts = [
        kind(tokenizer=terms, lowercase=False, token_pattern=None, ngram_range=settings.ngrams, **shared).fit(train)
    ]
    parts += [kind(analyzer=characters, **shared).fit(train)] if settings.char_ngrams else []
    return lambda texts: scipy.sparse.hstack([part.transform(texts) for part in parts]).tocsr().astype(np.float64)


def products(matrix, other):
    """Equal for two matrices that differ only in the order of their columns."""
    return (matrix.astype(np.float64) @ other.astype(np.float64).T).toarray()


@pytest.mark.parametrize(
    "settings",
    [
        FeatureOptions(),
        FeatureOptions("counts", (1, 3), (1, 5), min_df=1),
        FeatureOptions("tfidf", (2, 3), None),
        FeatureOptions("tfidf", (1, 2), (2, 3), 3, ("the", "a", "is"), "en"),
    ],
)
def test_features_come_from_the_training_rows_alone(settings):
    train, held_out = np.arange(0, len(TEXTS), 2), np.arange(1, len(TEXTS), 2)
    features = Counts(Corpus.of(TEXTS, Tokeniser()), counting_settings(settings)).features(settings, train, held_out)
    expected, ours = reference(settings, TEXTS[::2]), features.train.to_scipy()
    assert ours.shape == expected(TEXTS[::2]).shape
    for matrix, texts in ((features.held_out, TEXTS[1::2]), (features.vectoriser().transform(tokens_of(NEW)), NEW)):
        np.testing.assert_allclose(
            products(matrix.to_scipy(), ours), products(expected(texts), expected(TEXTS[::2])), atol=1e-5
        )


@pytest.mark.parametrize("task", ["binary", "classes"])
@pytest.mark.parametrize("weighting", ["counts", "tfidf"])
def test_naive_bayes(task, weighting):
    model = trained("bayes", task, textbook=True, weighting=weighting, alpha=0.5)
    matrix = reference(model.scorer.vectoriser.settings, TEXTS)
    expected = MultinomialNB(alpha=0.5).fit(matrix(TEXTS), TASKS[task])
    np.testing.assert_allclose(model.score(NEW), expected.predict_proba(matrix(NEW)), atol=1e-5)
    assert model.check_many(NEW).predictions == expected.predict(matrix(NEW)).tolist()


def test_naive_bayes_without_smoothing_is_defined():
    scores = trained("bayes", textbook=True, alpha=0, min_df=1).score([*NEW, "thanks idiot"])
    np.testing.assert_allclose(scores.sum(axis=1), 1, atol=1e-6)


EXACT = {"tol": 1e-9, "max_iter": 2000, "C": 0.5, "bayes_prior": 0}


@pytest.mark.parametrize("task", ["binary", "classes"])
def test_svm(task):
    model = comity.TextClassifier("svm", class_weight="none", params=EXACT).fit(TEXTS, TASKS[task]).model_
    matrix = reference(FeatureOptions(), TEXTS)
    expected = (
        LinearSVC(C=0.5, tol=1e-10, dual=True, max_iter=10**5)
        .fit(matrix(TEXTS), TASKS[task])
        .decision_function(matrix(NEW))
    )
    np.testing.assert_allclose(model.scorer.margins(tokens_of(NEW)).squeeze(), expected, atol=1e-5)


def test_logistic_regression_with_class_weights():
    model = (
        comity.TextClassifier("logistic", textbook=True, class_weight="balanced", params=EXACT)
        .fit(TEXTS, LABELS)
        .model_
    )
    matrix = reference(FeatureOptions(), TEXTS)
    expected = LogisticRegression(C=0.5, tol=1e-10, solver="liblinear", class_weight="balanced").fit(
        matrix(TEXTS), LABELS
    )
    np.testing.assert_allclose(model.score(NEW), expected.predict_proba(matrix(NEW)), atol=1e-5)


def test_the_bayes_prior_is_a_scaling_of_the_features():
    params = EXACT | {"bayes_prior": 1}
    model = comity.TextClassifier("svm", class_weight="none", params=params).fit(TEXTS, LABELS).model_
    matrix, is_rude = reference(FeatureOptions(), TEXTS), np.array(LABELS) == "rude"
    yes, no = ((matrix(TEXTS)[rows] > 0).sum(axis=0).A1 for rows in (is_rude, ~is_rude))
    share = (yes.sum() + 1) / (yes.sum() + no.sum() + 2)
    ratios = np.abs(np.log((yes / share + 3) / (no / (1 - share) + 3))) + 0.1
    scale = scipy.sparse.diags(ratios / np.sqrt(np.average(ratios**2, weights=np.sqrt(yes + no))))
    expected = LinearSVC(C=0.5, tol=1e-10, dual=True, max_iter=10**5).fit(matrix(TEXTS) @ scale, LABELS)
    np.testing.assert_allclose(
        model.scorer.margins(tokens_of(NEW))[:, 0], expected.decision_function(matrix(NEW) @ scale), atol=1e-5
    )


def own_matrices(model):
    return [model.scorer.vectoriser.transform(tokens_of(texts)).to_scipy().sorted_indices() for texts in (TEXTS, NEW)]


@pytest.mark.parametrize("task", ["binary", "classes"])
@pytest.mark.parametrize("weighting", ["counts", "tfidf"])
def test_forest(task, weighting):
    params = {"n_estimators": 15, "min_samples_split": 2, "max_samples": 1.0}
    model = (
        comity.TextClassifier("forest", textbook=True, weighting=weighting, params=params | {"max_columns": 0})
        .fit(TEXTS, TASKS[task])
        .model_
    )
    train, new = own_matrices(model)
    expected = RandomForestClassifier(**params, random_state=0).fit(train, TASKS[task], np.ones(len(TEXTS)))
    np.testing.assert_allclose(model.score(NEW), expected.predict_proba(new), atol=1e-5)
    np.testing.assert_allclose(model.scorer.importances, expected.feature_importances_, atol=1e-6)


@pytest.mark.parametrize("task", ["binary", "classes"])
@pytest.mark.parametrize("weighting", ["counts", "tfidf"])
def test_xgboost_where_absent_means_missing(task, weighting):
    model = (
        comity.TextClassifier("xgboost", textbook=True, weighting=weighting, params={"max_columns": 0})
        .fit(TEXTS, TASKS[task])
        .model_
    )
    train, new = own_matrices(model)
    classes = np.unique(TASKS[task], return_inverse=True)[1]
    expected = xgboost.XGBClassifier(n_estimators=60, max_bin=16, base_score=0.5, n_jobs=1).fit(train, classes)
    np.testing.assert_allclose(model.score(NEW), expected.predict_proba(new), atol=1e-5)


def test_trees_on_chosen_columns_score_as_they_validated():
    model = comity.TextClassifier("xgboost", params={"max_columns": 30}).fit(TEXTS, LABELS).model_
    assert 0 < np.count_nonzero(model.scorer.importances) <= 30
    assert np.mean(np.array(model.check_many(TEXTS).predictions) == LABELS) > 0.75


def test_stop_words_keep_you_and_not():
    settings = trained("svm", stop_words="english").scorer.vectoriser.settings
    assert "the" in settings.stop_words
    assert {"you", "not"}.isdisjoint(settings.stop_words)
    assert replace(settings, stop_words=()) == FeatureOptions()
