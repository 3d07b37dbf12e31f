"""Adapting: languages, biased labels, and taking another model's place."""

import functools
from dataclasses import replace

import numpy as np
import pandas as pd
import pytest
from conftest import ARMENIAN, LABELS, ROOT, TEXTS, THREE_CLASSES, bilingual, kind_lines, run, trained
from scipy.special import logit
from sklearn.metrics import roc_auc_score

import comity
from comity.experiment.checkup import Marks
from comity.experiment.succession import retrain
from comity.model.installing import install, previous_path, roll_back
from comity.training.adaptation.rehearsal import sentences_for

RUSSIAN = ["спасибо за помощь друг", "ты полный дурак"]
SHUFFLED_ARMENIAN = [" ".join(np.random.default_rng(seed).permutation(ARMENIAN[:-1].split())) for seed in range(32)]
IS_RUDE = [int(label == "rude") for label in LABELS]
KINDS = {
    side: [
        line
        for path in sorted((ROOT / "benchmarks" / "kinds" / side).glob("*.txt"))
        for line in kind_lines(f"{side}/{path.stem}")
    ]
    for side in ("harmless", "harmful")
}


def child_of(parent, texts, labels, **options):
    return comity.TextClassifier(start_from=parent, **options).fit(texts, labels).model_


def flags(model, texts):
    return np.equal(model.check_many(texts).flagged, True)


def settings_of(model):
    return [(own.code, own.calibration, own.decision) for own in model.pipeline.languages]


@functools.cache
def mistakes():
    """The bundled model's, on every other example."""
    model = comity.load()
    harmless, harmful = KINDS["harmless"][::2], KINDS["harmful"][::2]
    alarms, misses = np.array(harmless)[flags(model, harmless)], np.array(harmful)[~flags(model, harmful)]
    return [*alarms.tolist(), *misses.tolist()], [0] * len(alarms) + [1] * len(misses)


@pytest.mark.parametrize("kind", ["mistakes", "removals", "mistakes in classes of the user's own"])
def test_biased_labels_keep_the_behaviour_on_other_text(model, kind):
    texts, labels = (KINDS["harmful"][::2], [1] * len(KINDS["harmful"][::2])) if kind == "removals" else mistakes()
    child = child_of(model, texts, labels if "classes" in kind else {"toxicity": labels})
    harmless, harmful = KINDS["harmless"][1::2], KINDS["harmful"][1::2]

    def area(judge):
        scores = judge.decision.harm(judge.check_many(harmless + harmful, judge=False).scores)
        return roc_auc_score([0] * len(harmless) + [1] * len(harmful), scores)

    assert area(child) > area(model) - 0.005
    assert flags(child, harmless).mean() < flags(model, harmless).mean() + 0.02
    if kind == "removals":  # one side alone pulls too gently to be sure of turning a verdict
        missed = np.array(texts)[~flags(model, texts)].tolist()
        assert np.nanmean(child.score(missed)[:, 0] - model.score(missed)[:, 0]) > 0
    else:
        assert (flags(child, texts) == labels).sum() > (flags(model, texts) == labels).sum()


@pytest.mark.parametrize("code", comity.load().languages)
def test_each_bundled_language_learns_from_its_own_rows_alone(model, code):
    number = model.languages.index(code)
    harmless = sentences_for(model, number).harmless
    verdicts = model.check_many(harmless)
    own = np.flatnonzero(verdicts.language_numbers == number)
    texts = [harmless[row] for row in own[np.argsort(-verdicts.scores[own, 0])][:5]]
    child = child_of(model, texts, {"toxicity": [0] * 5})
    assert child.score(texts)[:, 0].mean() < model.score(texts)[:, 0].mean() - 0.1
    assert settings_of(child) == settings_of(model)
    pairs = zip(child.pipeline.languages, model.pipeline.languages, strict=True)
    assert [new.code for new, old in pairs if new.scorer is not old.scorer] == [code]


def test_new_slang_is_learnt_from_long_texts_and_their_other_words_are_not(model):
    starts = "honestly I think that you are a", "everyone in this lobby knows he is a", "ok so this player is a total"
    ends = "and that is all there is to it", "since the first round today", "lol", "if you ask me"
    child = child_of(model, [f"{start} grobnak {end}" for start in starts for end in ends], {"toxicity": [1] * 12})
    others = ["my brother says the new guy is a grobnak", "honestly I think that you are a star"]
    slang, kind = (child.score(others) - model.score(others))[:, 0]
    assert slang > 0.15 > abs(kind)


def test_a_model_of_classes_learns_from_one_of_them_and_keeps_its_thresholds(tmp_path):
    parent, texts = bilingual(), [f"ты {word} дурак" for word in ("полный", "глупый", "опять")]
    child_of(parent, texts, ["ok"] * 3).save(tmp_path / "m.comity")
    child = comity.load(tmp_path / "m.comity")
    assert settings_of(child) == settings_of(parent)
    assert (child.score(texts)[:, 1] < parent.score(texts)[:, 1]).all()
    np.testing.assert_array_equal(child.score(TEXTS[:40]), parent.score(TEXTS[:40]))


def test_a_model_of_three_classes_learns_from_two():
    parent = trained("network", "classes")
    texts = [text for text, label in zip(TEXTS, THREE_CLASSES, strict=True) if label == "question"][:6]
    child = child_of(parent, texts, ["ok"] * 5 + ["rude"])
    assert settings_of(child) == settings_of(parent)
    assert (child.score(texts[:5])[:, 0] > 2 * parent.score(texts[:5])[:, 0]).all()
    assert np.mean(np.equal(*(each.check_many(TEXTS).predictions for each in (child, parent)))) > 0.9


@pytest.mark.parametrize(
    ("labels", "expected"),
    [
        ([["fine", "abusive"][rude] for rude in IS_RUDE], ["fine", "abusive"]),
        ([["ok", "vile"][rude] for rude in IS_RUDE], ["ok", "vile"]),
        (THREE_CLASSES, ["ok", "rude"]),
        ([["b", "a"][rude] for rude in IS_RUDE], ["b", "a"]),
        ({"nasty": IS_RUDE, "asks": ["?" in text for text in TEXTS]}, [[], ["nasty"]]),
    ],
)
def test_a_language_without_rows_answers_in_the_users_labels(labels, expected):
    is_fine = isinstance(labels, list) and "fine" in labels
    child = child_of(bilingual(), TEXTS, labels, harmless="fine" if is_fine else None)
    assert child.languages == ["en", "ru"]
    assert child.check_many(RUSSIAN).predictions == expected
    if is_fine:
        np.testing.assert_allclose(child.score(RUSSIAN), bilingual().score(RUSSIAN)[:, ::-1], atol=1e-4)
        assert child.pipeline.languages[1].decision.thresholds == {"abusive": 0.6}


def test_the_estimator_scores_each_text_in_its_own_language():
    fitted = comity.TextClassifier(start_from=bilingual()).fit(RUSSIAN, ["ok", "rude"])
    np.testing.assert_array_equal(fitted.predict_proba([*RUSSIAN, ARMENIAN])[:2], fitted.model_.score(RUSSIAN))
    score = fitted.predict_proba(RUSSIAN)[0, 1]
    assert fitted.decision_function(RUSSIAN)[0] == pytest.approx(logit(score) - logit(0.6), abs=1e-4)
    assert not np.isnan(fitted.predict_proba([ARMENIAN])).any()


@pytest.mark.parametrize("column", ["toxicity", "label"])
def test_rows_in_an_unread_language_are_left_out(model, column):
    table = {"text": TEXTS[:95] + SHUFFLED_ARMENIAN, column: IS_RUDE[:95] + [0, 1] * 16}
    result = comity.train(table, start_from=model)
    assert "Left out 32 of 127 rows" in result.notes[0]
    assert result.model.languages == model.languages
    assert not result.model.check_many(SHUFFLED_ARMENIAN).judged.any()


def test_data_in_an_unread_language_gives_a_model_of_that_alone(model):
    texts = [f"{text} հիմար" if row % 2 else text for row, text in enumerate(SHUFFLED_ARMENIAN)]
    succession = retrain(comity.Dataset.of(texts, {"toxicity": [0, 1] * 16}), model)
    assert (succession.model.labels, succession.model.languages) == (model.labels, [])
    calm, rude, english = succession.model.score([ARMENIAN, f"հիմար {ARMENIAN}", TEXTS[0]])[:, 0]
    assert rude > calm + 0.1 and np.isnan(english)
    assert any("does not read languages" in objection for objection in succession.objections)
    # It has no shipped sentences to rehearse, and can be adapted all the same.
    again = child_of(succession.model, texts[1::2][:5], {"toxicity": [0] * 5})
    assert again.score(texts[1:2])[0, 0] < succession.model.score(texts[1:2])[0, 0]


def test_unlabelled_texts_are_rehearsed(model, tmp_path):
    removed = [f"Zorblat says: {text}" for text in KINDS["harmful"][::8]]
    ordinary = [f"Zorblat says: {text}" for text in KINDS["harmless"]]
    table = {"text": removed, "toxicity": [1] * len(removed)}
    pd.DataFrame({"id": range(400), "body": ordinary[::2]}).to_csv(tmp_path / "posts.csv", index=False)
    blanks = {"text": removed + ordinary[::2], "toxicity": table["toxicity"] + [None] * 400}
    results = [
        comity.train(table, start_from=model),
        comity.train(table, start_from=model, unlabelled=tmp_path / "posts.csv"),
        comity.train(blanks, start_from=model),
    ]
    before = np.nanmean(model.score(ordinary[1::2])[:, 0])
    without, by_file, by_blanks = (np.nanmean(each.model.score(ordinary[1::2])[:, 0]) - before for each in results)
    assert by_file == by_blanks < without / 2
    assert [each.succession.after.unlabelled_flagged is None for each in results] == [True, False, False]


def test_a_servers_rules_count_in_the_figures_and_stay_out_of_the_model(model):
    data, rules = comity.Dataset.of(TEXTS[:10], {"toxicity": IS_RUDE[:10]}), {"thresholds": {"toxicity": 0.05}}
    plain, strict = retrain(data, model), retrain(data, model, rules=rules)
    assert strict.before.ordinary_flagged > plain.before.ordinary_flagged + 0.1
    assert strict.after.ordinary_flagged > plain.after.ordinary_flagged + 0.1
    assert strict.model.thresholds == model.thresholds


def test_only_a_network_can_be_adapted():
    with pytest.raises(comity.SettingsError, match="--learner network"):
        retrain(comity.Dataset.of(TEXTS, LABELS), trained("svm"))


def test_a_worse_ranking_is_an_objection_and_noise_is_none():
    random, truth = np.random.default_rng(0), np.arange(400) < 100
    scores = truth + random.normal(0, 0.5, 400)

    def objections(noise):
        before, after = (Marks(truth, truth, scores + random.normal(0, size, 400)) for size in (0.1, noise))
        return list(after.objections(before))

    assert sum(bool(objections(0.1)) for _ in range(50)) <= 3
    assert "ranks the held-out labels worse" in objections(1)[0]


def test_the_feedback_loop_keeps_rules_refuses_a_worse_model_and_rolls_back(model, tmp_path):
    live, rules = tmp_path / "live.comity", {"allow": ["moron"], "block": ["pineapple"], "ignore_quotes": True}
    ruled = model.with_rules(thresholds={"toxicity": 0.7, "profanity": 0.9}, **rules)
    ruled.save(live)
    texts, labels = mistakes()
    pd.DataFrame({"text": texts, "toxicity": labels}).to_csv(tmp_path / "good.csv", index=False)
    shown = run("train", tmp_path / "good.csv", "--start-from", "default", "--output", live)
    assert "ordinary sentences flagged" in shown.stdout and "comity rollback" in shown.stderr
    child = comity.load(live)
    assert (child.pipeline.rules, settings_of(child)) == (ruled.pipeline.rules, settings_of(ruled))
    assert child.fingerprint != ruled.fingerprint == comity.load(previous_path(live)).fingerprint

    english, *others = model.pipeline.languages
    line = replace(english.calibration, shift=tuple(shift + 2 for shift in english.calibration.shift))
    jumpy = comity.Model(replace(model.pipeline, languages=(replace(english, calibration=line), *others)))
    reckless = {"data": tmp_path / "good.csv", "start_from": jumpy, "output": live}
    with pytest.raises(comity.WorseModelError, match="flags more ordinary text"):
        comity.train(**reckless)
    assert [comity.load(path).fingerprint for path in (live, previous_path(live))] == [
        child.fingerprint,
        ruled.fingerprint,
    ]
    forced = comity.train(force=True, **reckless).model
    assert comity.load(live).fingerprint == forced.fingerprint

    # A word that was blocked since stays blocked.
    forced.with_rules(block=["anchovy"]).save(live)
    run("rollback", live)
    assert comity.load(live).fingerprint == child.with_rules(block=["anchovy"]).fingerprint
    assert roll_back(live).fingerprint == forced.with_rules(block=["anchovy"]).fingerprint


def test_an_operators_thresholds_are_kept_and_tuned_ones_are_not(tmp_path):
    old, path = trained("bayes", "labels"), tmp_path / "m.comity"
    new = trained("svm", "labels")
    assert old.thresholds["personal"] != new.thresholds["personal"]
    old.with_rules(thresholds={"rude": 0.123}).save(path)
    assert install(new, path).thresholds == new.thresholds | {"rude": 0.123} == comity.load(path).thresholds
    # A file of the first release does not say which were tuned.
    replace(old, provenance={}).save(path)
    assert install(new, path).thresholds == old.thresholds


def test_rolling_back_needs_a_previous_model(tmp_path):
    install(trained("svm"), tmp_path / "m.comity")
    with pytest.raises(comity.ModelFileError, match="no previous model"):
        roll_back(tmp_path / "m.comity")
