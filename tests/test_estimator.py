import numpy as np
import pandas as pd
import pytest
from conftest import LABELS, LEARNERS, TEXTS, TWO_LABELS, trained
from sklearn.base import clone
from sklearn.exceptions import NotFittedError
from sklearn.linear_model import LogisticRegression
from sklearn.model_selection import GridSearchCV, StratifiedKFold, cross_val_score
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import FunctionTransformer

import comity
from comity import TextClassifier
from comity.training.fitter import Fitter
from comity.training.options import TrainingOptions
from comity.training.tuning import calibrate

FOLDS = StratifiedKFold(3, shuffle=True, random_state=0)


@pytest.mark.parametrize("learner", LEARNERS)
def test_every_learner_learns_and_repeats_itself(learner):
    assert cross_val_score(TextClassifier(learner), TEXTS, LABELS, cv=FOLDS, scoring="roc_auc").mean() > 0.8
    again = TextClassifier(learner, threads=1).fit(TEXTS, LABELS)
    np.testing.assert_array_equal(again.predict_proba(TEXTS), trained(learner).score(TEXTS))


def test_pipeline_clone_and_grid_search():
    pipeline = make_pipeline(FunctionTransformer(lambda frame: frame["text"]), TextClassifier("logistic"))
    search = GridSearchCV(
        clone(pipeline),
        {"textclassifier__C": [1e-4, 3], "textclassifier__ngrams": [(1, 1)]},
        cv=FOLDS,
        scoring="neg_log_loss",
    )
    search.fit(pd.DataFrame({"text": TEXTS}), LABELS)
    assert search.best_params_["textclassifier__C"] == 3
    assert search.predict(pd.DataFrame({"text": ["you stupid idiot"]})).tolist() == ["rude"]
    with pytest.raises(NotFittedError):
        TextClassifier().predict(["a"])


@pytest.mark.parametrize("values", [(10, 2), (False, True), ("b", "a"), (0.0, 1.0)])
def test_the_users_label_values_come_back(values, tmp_path):
    fitted = TextClassifier("bayes").fit(TEXTS, np.array([values[label == "rude"] for label in LABELS]))
    assert fitted.classes_.tolist() == sorted(values)
    assert fitted.predict(["you stupid idiot", None]).tolist() == [values[1], None]
    fitted.model_.save(tmp_path / "m")
    prediction = comity.load(tmp_path / "m").check("you stupid idiot").prediction
    assert (prediction, type(prediction)) == (values[1], type(values[1]))


@pytest.mark.parametrize("learner", LEARNERS)
def test_an_unknown_label_is_not_a_no(learner):
    hidden = [np.nan if label == "rude" and row % 2 else label == "rude" for row, label in enumerate(LABELS)]
    as_unknown, as_no = (
        TextClassifier(learner).fit(TEXTS, pd.DataFrame(TWO_LABELS | {"rude": column}))
        for column in (hidden, np.nan_to_num(hidden))
    )
    rows = [text for text, value in zip(TEXTS, hidden, strict=True) if value != value]
    assert as_unknown.predict(rows).shape == (len(rows), 2)
    assert as_unknown.predict_proba(rows)[:, 0].mean() > as_no.predict_proba(rows)[:, 0].mean() + 0.1


def test_row_and_class_weights_move_the_scores():
    def mean_score(weights=None, **options):
        return (
            TextClassifier("logistic", textbook=True, **options)
            .fit(TEXTS, LABELS, weights)
            .predict_proba(TEXTS)[:, 1]
            .mean()
        )

    heavy = mean_score([5 if label == "rude" else 1 for label in LABELS])
    assert heavy > mean_score() + 0.05
    assert mean_score(class_weight={"rude": 5}) == pytest.approx(heavy)


def test_calibration_follows_the_row_weights():
    weights = np.where(np.array(LABELS) == "rude", 0.15, 1)
    plain, weighted = (
        TextClassifier().fit(TEXTS, LABELS, given).predict_proba(["hm"])[0, 1] for given in (None, weights)
    )
    assert weighted < plain / 2
    with pytest.raises(comity.DataError, match="weight of 0 or more"):
        TextClassifier().fit(TEXTS, LABELS, -weights)


def test_undersampling_spares_the_held_out_rows():
    fitter, settings = (
        Fitter(comity.Dataset.of(TEXTS, LABELS)),
        TrainingOptions.of("bayes", undersample=1, textbook=True),
    )
    assert sorted(fitter.cross_validate(settings).rows) == list(range(len(TEXTS)))
    assert fitter.fit(settings).scorer.bias == pytest.approx(0)  # equal priors


def test_calibration_is_platt_scaling():
    random = np.random.default_rng(0)
    margins = random.normal(size=(20_000, 1)).astype(np.float32)
    truth = random.random(20_000) < 1 / (1 + np.exp(-2.5 * margins[:, 0] + 1))
    expected = LogisticRegression(C=np.inf).fit(margins, truth).predict_proba(margins)
    np.testing.assert_allclose(calibrate(margins, truth[:, None] * 1.0, True, 3.0)(margins), expected, atol=2e-3)


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ({"learner": "tree"}, "no learner"),
        ({"ngrams": (1, 9)}, "within 1 to 3"),
        ({"alpha": 1}, "no parameter of svm"),
        ({"C": -1}, "positive"),
        ({"token_pattern": "("}, "not a regular expression"),
        ({"lemmas": "xx"}, "no lemmas"),
        ({"measure": "best"}, "measure must be"),
        ({"learner": "svm", "start_from": "default"}, "adapts a network"),
        ({"learner": "network", "ngrams": 2}, "takes no ngrams"),
        ({"learner": "forest", "params": {"max_samples": 7}}, "max_samples"),
        ({"learner": "xgboost", "params": {"subsample": 7}}, "subsample"),
        ({"class_weight": {"nice": 2}}, "class_weight names"),
    ],
)
def test_a_bad_setting_is_named(options, message):
    with pytest.raises(comity.SettingsError, match=message):
        TextClassifier(**options).fit(TEXTS, LABELS)
