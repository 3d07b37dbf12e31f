import numpy as np
import pytest
from conftest import EXAMPLES, LABELS, TEXTS, THREE_CLASSES, TWO_LABELS, trained
from sklearn import metrics
from sklearn.calibration import calibration_curve

import comity
from comity.training.fitter import Fitter

HALF = comity.TextClassifier("bayes").fit(TEXTS[::2], THREE_CLASSES[::2]).model_


def test_figures_equal_scikit_learns():
    truth, verdicts = np.array(THREE_CLASSES[1::2]), HALF.check_many(TEXTS[1::2])
    result = comity.evaluate(HALF, TEXTS[1::2], truth)
    assert [estimate.value for estimate in result.summary.values()] == pytest.approx(
        [
            metrics.f1_score(truth, verdicts.predictions, average="macro"),
            metrics.accuracy_score(truth, verdicts.predictions),
            metrics.balanced_accuracy_score(truth, verdicts.predictions),
        ]
    )
    assert result.confusions[0].counts == metrics.confusion_matrix(truth, verdicts.predictions).tolist()
    expected = np.transpose(metrics.precision_recall_fscore_support(truth, verdicts.predictions)[:3])
    for (label, row), figures, scores in zip(result.per_label.items(), expected, verdicts.scores.T, strict=True):
        assert [row[name].value for name in ("precision", "recall", "F1")] == pytest.approx(figures)
        assert row["ROC AUC"].value == pytest.approx(metrics.roc_auc_score(truth == label, scores))
        assert result.curves[label].share_true == pytest.approx(calibration_curve(truth == label, scores, n_bins=10)[0])


def test_intervals_are_near_a_plain_bootstrap():
    truth, verdicts = np.array(THREE_CLASSES[1::2]) == "rude", HALF.check_many(TEXTS[1::2])
    predicted, scores = np.array(verdicts.predictions) == "rude", verdicts.scores[:, 2]
    samples = np.random.default_rng(0).integers(len(truth), size=(400, len(truth)))
    row = comity.evaluate(HALF, TEXTS[1::2], THREE_CLASSES[1::2]).per_label["rude"]
    for name, measure, values in (
        ("F1", metrics.f1_score, predicted),
        ("ROC AUC", metrics.roc_auc_score, scores),
        ("PR AUC", metrics.average_precision_score, scores),
    ):
        expected = np.quantile([measure(truth[rows], values[rows]) for rows in samples], [0.025, 0.975])
        assert row[name][1:] == pytest.approx(expected, abs=0.015), name


def test_unknown_cells_do_not_count():
    result = comity.evaluate(trained("svm", "labels"), TEXTS, TWO_LABELS)
    assert np.sum(result.confusions[0].counts) == np.count_nonzero(~np.isnan(TWO_LABELS["rude"]))
    assert "trained on these very rows" in result.notes[-1]


def test_the_bundled_model_against_other_label_schemes(model):
    verdicts = model.check_many(TEXTS)
    binary = comity.evaluate(model, TEXTS, LABELS)
    assert binary.per_label["rude"]["ROC AUC"].value == pytest.approx(
        metrics.roc_auc_score(LABELS, verdicts.scores[:, 0])
    )
    assert comity.evaluate(model, TEXTS, ["ok"] * len(TEXTS)).per_label["ok"]["recall"].value == pytest.approx(
        1 - np.mean(model.decision.is_harmful(verdicts.choices))
    )
    three = comity.evaluate(model, ["thanks", "you idiot", "hello"], ["neither", "offensive", "hate"])
    assert three.confusions[0].counts == [[0, 1, 0], [0, 1, 0], [0, 0, 1]]
    assert list(
        comity.evaluate(model, TEXTS, {"toxic": TWO_LABELS["rude"], "insult": TWO_LABELS["rude"]}).per_label
    ) == ["toxic", "insult"]
    with pytest.raises(comity.DataError, match="--names"):
        comity.evaluate(model, TEXTS, THREE_CLASSES)


@pytest.mark.parametrize("goal", ["precision", "recall"])
def test_a_threshold_for_a_goal(goal):
    result = comity.evaluate(HALF, TEXTS[1::2], THREE_CLASSES[1::2], **{goal: {"rude": 0.9}})
    assert 0.9 <= result.per_label["rude"][goal].value < 0.93
    assert result.model.thresholds["rude"] != HALF.thresholds["rude"]


def test_errors_by_agreement_and_by_group():
    texts, truth = TEXTS[1::2], np.array(THREE_CLASSES[1::2])
    verdicts, inside = HALF.check_many(texts), np.arange(len(texts)) % 3 == 0
    wrong = truth != verdicts.predictions
    table = {
        "text": texts,
        "label": truth,
        "for": np.where(wrong, 2, 3),
        "against": wrong * 1,
        "forum": np.where(inside, "a", "b"),
    }
    result = comity.evaluate(HALF, table, votes=["for", "against"], by="forum")
    assert [(row["raters agreeing"], row["error rate"]) for row in result.agreement[0].rows] == [
        ("60% to 79%", 1),
        ("unanimous", 0),
    ]
    group, harmful, scores = (
        next(row for row in result.groups.rows if row["group"] == "a"),
        truth != "ok",
        1 - verdicts.scores[:, 0],
    )
    for name, rows in (
        ("subgroup", inside),
        ("BPSN", (inside & ~harmful) | (~inside & harmful)),
        ("BNSP", (inside & harmful) | (~inside & ~harmful)),
    ):
        assert group[f"{name} AUC"] == pytest.approx(metrics.roc_auc_score(harmful[rows], scores[rows]))
    assert group["false-alarm rate"] == pytest.approx(np.mean(np.array(verdicts.flagged, bool)[inside & ~harmful]))
    by_term = comity.evaluate(HALF, texts, truth, terms=["it"]).groups.rows[1]
    assert by_term["texts"] == sum(not {"it", "its"}.isdisjoint(HALF.tokeniser.split(text)) for text in texts)


def test_a_wrong_label_leads_the_mistakes(model):
    texts, labels = ["Thanks!", "You stupid idiot", "Shut up, moron", "See you soon"], [0, 0, 1, 0]
    assert [mistake[:3] for mistake in comity.evaluate(model, texts, labels).mistakes] == [(2, "0", "1")]


def test_train_refits_on_all_rows_but_the_files_test_split():
    assert comity.train(EXAMPLES).model.provenance["data"]["rows"] == len(TEXTS)
    result = comity.train(
        {"text": TEXTS, "label": LABELS, "split": ["test" if row % 4 == 0 else "train" for row in range(len(TEXTS))]}
    )
    assert (result.model.provenance["data"]["rows"], result.evaluation.rows) == (354, 119)


def test_adapting_on_a_handful_of_rows_spares_the_files_test_split():
    table = {"text": TEXTS[:8], "toxicity": [0, 1] * 4, "split": ["train"] * 6 + ["test"] * 2}
    assert comity.train(table, start_from="default").model.provenance["data"]["rows"] == 6


def test_test_rows_play_no_part_in_the_choice():
    def outcome(flip):
        split = ["test" if row % 4 == 0 else "train" for row in range(len(TEXTS))]
        labels = [(label == "rude") != (flip and part == "test") for label, part in zip(LABELS, split, strict=True)]
        result = comity.compare(
            {"text": TEXTS, "label": labels, "split": split}, learners=["svm", "bayes"], lemmas=False
        )
        return [row["macro-F1"] for row in result.comparison.leaderboard.rows], result.model.score(TEXTS).tolist()

    assert outcome(flip=False) == outcome(flip=True)


def test_compare_covers_the_variants_and_names_ties():
    comparison = comity.compare(EXAMPLES, learners=["svm", "network"], tune=True).comparison
    rows = {row["model"]: row for row in comparison.leaderboard.rows}
    assert {"svm (counts)", "svm (log-tfidf)", "svm (counts, lemmas)", "svm (log-tfidf, lemmas)", "network"} < set(rows)
    assert rows["majority class"]["accuracy"] == pytest.approx(0.6, abs=0.01)
    assert not rows["majority class"]["ties best"]
    assert "cannot tell it apart" in comparison.notes[1]
    assert all(row["tuned"] >= row["default"] for row in comparison.tuning.rows)
    assert "<table>" in comparison._repr_html_()


def test_the_users_grid_and_measure():
    fixed = {"learner": "logistic", "lemmas": False, "weighting": "tfidf"}
    result = comity.train(
        EXAMPLES, grid='{"C": [0.5, 8], "ngrams": ["1-1", [1, 3]]}', measure="recall:rude@0.95", **fixed
    )
    assert "Best of 5 candidates" in result.comparison.notes[0]
    assert result.model.thresholds["rude"] > comity.train(EXAMPLES, **fixed).model.thresholds["rude"]
    with pytest.raises(comity.SettingsError, match="'gamma' is no setting"):
        comity.train(EXAMPLES, grid={"gamma": [1]}, **fixed)


def test_an_interrupted_search_resumes(tmp_path, monkeypatch):
    fits, cross_validate = [], Fitter.cross_validate
    monkeypatch.setattr(Fitter, "cross_validate", lambda *arguments: fits.append(1) or cross_validate(*arguments))
    options = {
        "learner": "svm",
        "grid": {"C": [0.01, 0.3, 1]},
        "lemmas": False,
        "threads": 1,
        "output": tmp_path / "m.comity",
    }

    def interrupt(step, done, total):
        if step == "Searching the grid" and done == 2:
            raise KeyboardInterrupt

    with pytest.raises(KeyboardInterrupt):
        comity.train(EXAMPLES, progress=interrupt, **options)
    assert len(fits) == 4
    comity.train(EXAMPLES, **options)
    assert len(fits) == 8
    assert [path.name for path in tmp_path.iterdir()] == ["m.comity"]


def test_a_spent_budget_still_gives_a_model():
    result = comity.compare(EXAMPLES, tune=True, budget=0)
    assert "Best of 1 candidate by" in result.comparison.notes[0]
    assert "time budget ran out" in result.comparison.notes[-1]


@pytest.mark.parametrize(("label", "verdict"), [("identity_attack", "hate"), ("threat", "offensive")])
def test_evaluation_counts_whatever_label_flags(model, label, verdict):
    strict = model.with_rules(thresholds=dict.fromkeys(model.labels, 1) | {label: 0})
    texts = ["The bus is late again.", "We had soup for lunch.", "It may rain on Monday."]
    assert strict.check_many(texts).predictions == [verdict] * 3

    def recall(classes, of, **options):
        return comity.evaluate(strict, {"text": texts, **classes}, **options).per_label[of]["recall"].value

    assert recall({"removed": [1, 1, 0]}, "1", label="removed") == 1
    assert recall({"toxicity": [1, 1, 0]}, "1", label="toxicity") == 0
    assert recall({"label": ["hate", "offensive", "neither"]}, verdict) == 1
