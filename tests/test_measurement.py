"""Every figure is scikit-learn's, on the decisions that scoring gives."""

import functools

import numpy as np
import pytest
from conftest import ARMENIAN, LABELS, TEXTS, THREE_CLASSES, TWO_LABELS, bilingual
from scipy.stats import beta
from sklearn import metrics

import comity
from comity.experiment.thresholds import sweeps
from comity.wording import percent

RANDOM = np.random.default_rng(0)
# Two passages each, some of them unreadable, so that a text's decision is more than its scores.
TESTS = [f"{text} {ARMENIAN if row % 9 == 0 else TEXTS[row * 7 % 473]}" for row, text in enumerate(TEXTS[1::2])]
WEIGHTS = RANDOM.choice([0, 0.05, 0.4, 3], len(TESTS))
TRUTHS = {
    "binary": np.array(LABELS),
    "classes": np.array(THREE_CLASSES),
    "verdicts": np.array([{"ok": "neither", "rude": "offensive", "question": "hate"}[name] for name in THREE_CLASSES]),
    "labels": {name: np.nan_to_num(column).astype(int) for name, column in TWO_LABELS.items()},
    "bundled labels": {"toxicity": np.array(LABELS) == "rude", "profanity": np.array(TWO_LABELS["personal"])},
}
CASES = [
    ("bundled", "binary"),
    ("bundled", "verdicts"),
    ("bundled", "bundled labels"),
    ("binary", "binary"),
    ("classes", "classes"),
    ("classes", "binary"),
    ("adapted", "classes"),
    ("labels", "labels"),
]


def half(truth, start):
    return {name: column[start::2] for name, column in truth.items()} if isinstance(truth, dict) else truth[start::2]


@functools.cache
def model_of(kind):
    if kind == "bundled":
        return comity.load(thresholds={"insult": 0.2})
    options = {"start_from": "default"} if kind == "adapted" else {"learner": "bayes"}
    return comity.TextClassifier(**options).fit(TEXTS[::2], half(TRUTHS.get(kind, TRUTHS["classes"]), 0)).model_


def case(kind, task, weights=None):
    truth = half(TRUTHS[task], 1)
    if task == "binary" and kind == "classes":
        truth = np.where(truth == "rude", "removed", "fine")
    return model_of(kind), comity.Dataset.of(TESTS, truth, weights=weights), truth


@pytest.mark.parametrize("weights", [None, WEIGHTS], ids=["plain", "weighted"])
@pytest.mark.parametrize(("kind", "task"), CASES)
def test_figures_are_scikit_learns_on_what_score_writes(kind, task, weights):
    model, data, truth = case(kind, task, weights)
    result, written = comity.evaluate(model, data), model.check_many(TESTS).to_pandas()
    judged = written.judged.to_numpy(bool)
    written, given = written[judged], {"sample_weight": None if weights is None else weights[judged]}
    assert (result.rows, result.not_judged) == (judged.sum(), (~judged).sum())
    assert result.not_judged > 0
    flagged = written.flagged.to_numpy(bool)
    if isinstance(truth, dict):
        truth = np.column_stack(list(truth.values()))[judged]
        predicted = np.column_stack([written[label] >= np.float32(model.thresholds[label]) for label in data.labels])
        harmful = truth.any(axis=1)
    else:
        truth = truth[judged]
        harmful = truth != data.harmless
        predicted = np.array(data.labels)[flagged * 1] if task == "binary" else written.prediction.to_numpy(str)
        assert result.summary["accuracy"].value == pytest.approx(metrics.accuracy_score(truth, predicted, **given))
        np.testing.assert_allclose(result.confusions[0].counts, metrics.confusion_matrix(truth, predicted, **given))
    expected = metrics.precision_recall_fscore_support(truth, predicted, zero_division=0, **given)[:3]
    ours = [[row[name].value for row in result.per_label.values()] for name in ("precision", "recall", "F1")]
    np.testing.assert_allclose(ours, expected)
    assert result.summary["macro-F1"].value == pytest.approx(expected[2].mean())
    assert [result.flags[name].value for name in ("precision", "recall", "F1")] == pytest.approx(
        metrics.precision_recall_fscore_support(harmful, flagged, average="binary", **given)[:3]
    )
    for column, label in enumerate(data.labels):
        if label in model.labels:
            own = truth[:, column] if truth.ndim == 2 else truth == label
            for name, measure in (("ROC AUC", metrics.roc_auc_score), ("PR AUC", metrics.average_precision_score)):
                assert result.per_label[label][name].value == pytest.approx(measure(own, written[label], **given))


def assert_sweeps_are_evaluations(model, data):
    for sweep in sweeps(model, data):
        for step in (0, 8, 55, 100):
            result = comity.evaluate(model.with_rules(thresholds={sweep.moved: step / 100}), data, terms=[])
            matrix = next(matrix for matrix in result.confusions if sweep.label in matrix.labels)
            counts, own = np.array(matrix.counts), matrix.labels.index(sweep.label)
            hits = counts[own, own]
            assert [part[step] for part in sweep[2:]] == pytest.approx(
                [hits, counts[own].sum() - hits, counts[:, own].sum() - hits, result.not_judged]
            )


@pytest.mark.parametrize(("kind", "task"), CASES)
def test_a_sweep_is_what_each_threshold_gives(kind, task):
    assert_sweeps_are_evaluations(*case(kind, task, WEIGHTS if task == "classes" else None)[:2])


def test_a_sweep_in_two_languages():
    texts = [*TEXTS[:30], "ты полный дурак", "спасибо за помощь друг", "это хороший город. You stupid idiot"]
    assert_sweeps_are_evaluations(bilingual(), comity.Dataset.of(texts, [*LABELS[:30], "rude", "ok", "rude"]))


def test_weights_reach_training_the_leaderboard_and_goals():
    weights, split = np.where(np.array(LABELS) == "rude", 0.1, 1), np.where(np.arange(473) % 3, "train", "test")
    table, rows = {"text": TEXTS, "label": LABELS, "w": weights, "split": split}, split == "test"
    result = comity.compare(table, weight="w", learners=["bayes"], lemmas=False, weighting="counts")
    predicted = result.model.check_many(np.array(TEXTS)[rows]).predictions
    accuracy = metrics.accuracy_score(np.array(LABELS)[rows], predicted, sample_weight=weights[rows])
    assert result.model.provenance["held_out"]["accuracy"] == pytest.approx(accuracy, abs=1e-4)
    baseline = np.average(np.array(LABELS)[~rows] == "ok", weights=weights[~rows])
    assert result.comparison.leaderboard.rows[-1]["accuracy"] == pytest.approx(baseline)
    aimed = comity.evaluate(result.model, table, weight="w", precision={"rude": 0.7})
    scores = result.model.score(np.array(TEXTS)[rows])[:, 1]
    precision, _, cuts = metrics.precision_recall_curve(
        np.array(LABELS)[rows] == "rude", scores, sample_weight=weights[rows]
    )
    assert aimed.model.thresholds["rude"] == cuts[precision[:-1] >= 0.7].min()


def test_six_right_answers_do_not_prove_a_model_perfect(model):
    texts = ["Thanks!", "See you soon", "It may rain", "You stupid idiot", "Shut up, moron", "You are a worthless fool"]
    result = comity.evaluate(model, texts, [0, 0, 0, 1, 1, 1])
    assert result.summary["accuracy"] == pytest.approx((1, beta.ppf(0.025, 6.5, 0.5), 1), abs=0.04)
    assert result.per_label["1"]["recall"] == pytest.approx((1, beta.ppf(0.025, 3.5, 0.5), 1), abs=0.06)
    assert all(result.per_label["1"][name].low < 0.8 for name in ("precision", "F1", "ROC AUC", "PR AUC"))


def test_copies_within_a_group_do_not_narrow_an_interval():
    def width(copies, **options):
        table = {"text": TEXTS[1::2] * copies, "label": LABELS[1::2] * copies, "author": list(range(236)) * copies}
        _, low, high = comity.evaluate(model_of("binary"), table, **options).summary["accuracy"]
        return high - low

    assert width(9, group="author") == pytest.approx(width(1), rel=0.2)
    assert width(9) == pytest.approx(width(1) / 3, rel=0.2)


def test_a_column_called_toxic_is_held_to_the_flag_and_a_narrow_label_to_itself(model):
    strict, texts = model.with_rules(thresholds={"threat": 0}), ["The bus is late.", "We had soup."]
    loose, narrow = (comity.evaluate(strict, {"text": texts, name: [1, 0]}, label=name) for name in ("toxic", "insult"))
    assert (loose.per_label["1"]["recall"].value, loose.notes) == (1, [])
    assert (narrow.per_label["1"]["recall"].value, narrow.flags) == (0, None)
    assert "that label alone" in narrow.notes[0]


def test_mistakes_of_both_kinds_with_the_words_that_lowered_a_miss():
    texts = [f"Thanks, that helped {row}" for row in range(40)] + ["You stupid idiot", "Thanks, you idiot"]
    mistakes = comity.evaluate(model_of("binary"), texts, ["rude"] * 40 + ["ok", "rude"]).mistakes
    assert sorted(mistake.kind for mistake in mistakes) == ["false alarm"] + ["miss"] * 19
    miss = next(mistake for mistake in mistakes if mistake.kind == "miss")
    assert "Thanks" in [miss.explanation.text[start:end] for start, end, _ in miss.lowered]
    assert (miss.explanation.label, max(word.weight for word in miss.lowered) < 0) == ("rude", True)


def audited(model, blocked, **mentions):
    texts = [f"We met {word} on day {row}" for word, count in mentions.items() for row in range(count)]
    return comity.evaluate(model.with_rules(block=blocked), [*texts, "You idiot"], [0] * len(texts) + [1])


def test_a_fairness_finding(model):
    result = audited(model, ["women", "deaf", "friends on day 1"], woman=20, women=20, deaf=4, friends=200, Sikhs=30)
    rows = {row["group"]: row for row in result.groups.rows}
    assert list(rows) == ["(all texts)", "woman", "sikh"]
    assert [rows["woman"][name] for name in ("harmless", "low", "high")] == pytest.approx(
        [40, *beta.ppf([0.025, 0.975], 20.5, 20.5)]
    )
    (finding,) = result.fairness
    assert finding.startswith("Harmless texts that say “woman” are flagged 23 times as often")
    assert "too few mentions" in audited(model, ["deaf"], deaf=12, friends=50).fairness[0]
    assert "none brings" in audited(model, [], Sikhs=30, friends=50).fairness[0]


def test_identity_terms_in_other_languages_and_the_users_own(model):
    texts = [
        "Los musulmanes de mi barrio celebran hoy",
        "我的邻居是穆斯林",
        "Мои соседи мусульмане",
        "Muslims pray",
    ] * 5
    own = comity.TextClassifier("bayes").fit([*texts, *TEXTS], ["ok"] * 20 + LABELS).model_
    assert [row["texts"] for row in comity.evaluate(own, texts, ["ok"] * 20).groups.rows] == [20, 20]
    rows = comity.evaluate(model, ["one mouse", "two mice"] * 6, [0] * 12, terms=["mice", "mouse"]).groups.rows
    assert [row["texts"] for row in rows] == [12, 12]


def test_only_none_is_zero_percent():
    assert list(map(percent, (0, 3 / 4163, 0.041, 0.5, 0.9996, 1))) == ["0%", "0.07%", "4.1%", "50%", "99.96%", "100%"]
