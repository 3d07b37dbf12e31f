"""From passages to a text's verdict, in one language or several."""

import csv
import pickle
import random
from dataclasses import replace
from itertools import pairwise

import numpy as np
import pytest
from conftest import ARMENIAN, FLAGS, LABELS, TEXTS, adapted, as_json, bilingual, trained
from hypothesis import given
from hypothesis import strategies as st

import comity
from comity.model.identifier import Identifier, entry_costs
from comity.model.lexicon import UNREADABLE
from comity.text.packing import pack_one
from comity.text.passages import FIRST, LANGUAGE, STOP, UNREAD, Passages
from comity.text.tokens import Spellings

RUDE = "You are a stupid idiot."
POLITE = [
    f"{who} {what} {when}."
    for who in ("The library", "Our team", "My neighbour", "The council")
    for what in ("will share the schedule", "published a short guide", "opened the garden", "thanked the volunteers")
    for when in ("on Monday", "after the meeting", "this spring")
]
PIECES = [RUDE, *POLITE[:2], ARMENIAN, "ты полный дурак", "你好", "moron", "not", "zzyzx", "🙂", "!", ".", '"', "\n"]
mixed = st.lists(st.sampled_from([*PIECES, "and so it goes on " * 6]), max_size=10).map(" ".join)


@pytest.fixture(scope="module")
def models(model):
    russian = bilingual().pipeline.languages[1]
    whole = replace(bilingual().pipeline, languages=(trained("svm").pipeline.languages[0], russian), by_passage=False)
    return {
        "default": model,
        "adapted": adapted(),
        "bilingual": bilingual(),
        "bilingual, whole": comity.Model(whole),
        "svm": trained("svm", "labels"),
        "forest": trained("forest", "classes"),
        "network": trained("network"),
    }


def rows_of(passages):
    return np.array([list(each.scores.values()) for each in passages], np.float32)


def test_the_plain_cases(model):
    assert dict(zip(FLAGS, model.check_many(list(FLAGS)).flagged, strict=True)) == FLAGS
    assert [model.check(text).language for text in FLAGS] == ["en"] * 4 + [None] * 2


@pytest.mark.parametrize("name", ["default", "adapted"])
@pytest.mark.parametrize("count", [1, 10, 40])
def test_polite_padding_hides_nothing(models, name, count):
    model, chance = models[name], random.Random(count)
    sentences = chance.sample(POLITE, count)
    sentences.insert(chance.randrange(count + 1), RUDE)
    text = " ".join(sentences)
    assert model.check_many([text, text.replace(".", "")]).flagged == [True, True]
    np.testing.assert_array_equal(rows_of(model.passages(text)), model.score(sentences))


@given(mixed)
def test_a_texts_scores_are_the_highest_of_its_passages(model, text):
    verdict, passages = model.check(text), model.passages(text)
    assert bool(verdict.flagged) == any(each.flagged for each in passages)
    if verdict.judged:
        assert list(verdict.scores.values()) == np.nanmax(rows_of(passages), axis=0).tolist()


@given(mixed)
def test_a_text_has_the_class_of_its_worst_passage(text):
    verdict, passages = adapted().check(text), [each for each in adapted().passages(text) if each.judged]
    if verdict.judged:
        worst = min(passages, key=lambda each: each.scores["ok"])
        assert (verdict.scores, verdict.prediction) == (worst.scores, worst.prediction)
    else:
        assert not any(each.flagged for each in passages)


@pytest.mark.parametrize("learner", ["svm", "forest", "network"])
def test_other_models_score_texts_whole_yet_give_passages(learner):
    model, sentences = trained(learner), [POLITE[0], RUDE, POLITE[20]]
    text = " ".join(sentences)
    assert model.explain(text).margin != model.explain(RUDE).margin
    assert [text[each.start : each.end] for each in model.passages(text)] == sentences
    np.testing.assert_allclose(rows_of(model.passages(text)), model.score(sentences), atol=1e-6)


@given(st.lists(st.one_of(mixed, mixed, st.text(max_size=30)), min_size=1, max_size=4))
def test_every_view_of_any_text_agrees(models, texts):
    for model in models.values():
        many = model.check_many(texts, spans=True, passages=True)
        assert as_json(many) == as_json(map(model.check, texts))
        np.testing.assert_array_equal(many.scores, model.score(texts))
        for row, (text, verdict) in enumerate(zip(texts, many, strict=True)):
            why = model.explain(text)
            assert many.spans[row] == why.spans == model.check_with_spans(text)[1]
            assert model.redact(text) == why.redacted()
            assert verdict.flagged or not why.spans
            numbers = [*verdict.scores.values(), why.margin, many.flagged_shares[row]]
            assert (np.isnan(numbers) == (not verdict.judged)).all()
            pieces = [text[each.start : each.end] for each in model.passages(text)]
            assert many.worst_passages[row] in (pieces if verdict.judged else [None])


UNREAD_SENTENCES = [ARMENIAN, "今日はとてもいい天気ですね", "en dat is echt niet zo erg als jij denkt"]


@pytest.mark.parametrize("foreign", UNREAD_SENTENCES)
@pytest.mark.parametrize(
    "layout",
    ["{own}. {foreign}", "{foreign}\n{own}", "{own} {foreign}", "{foreign} {own}", "{foreign} {own} {foreign}"],
)
def test_harm_that_is_found_wins_and_the_unread_is_never_clean(model, foreign, layout):
    rude, kind = (layout.format(own=own, foreign=foreign) for own in ("you are a stupid idiot", "thanks for the help"))
    assert model.check(rude)[1:] == ("offensive", True, True)
    assert "idiot" not in model.redact(rude)
    assert foreign in model.redact(rude)
    assert {each.language for each in model.passages(rude)} == {"en", None}
    assert model.check(kind)[1:] == ("unknown", None, False)


def test_a_foreign_name_leaves_a_text_judged(model):
    assert model.check("Thanks for the fix, Дмитрий.").flagged is False


def test_a_chinese_name_leaves_a_text_judged(model):
    assert model.check("Thanks for the fix, 李明.").flagged is False


def test_a_verdict_keeps_its_four_fields_and_its_language(model):
    verdict = pickle.loads(pickle.dumps(model.check(RUDE)))
    assert (len(verdict), verdict.language) == (4, "en")
    assert "nan" not in model.check(ARMENIAN)._repr_html_()


def test_the_estimator_always_gives_probabilities():
    classifier = comity.TextClassifier("bayes").fit(TEXTS, LABELS)
    assert np.isnan(classifier.model_.score([ARMENIAN])).all()
    np.testing.assert_allclose(classifier.predict_proba(list(FLAGS)).sum(axis=1), 1, atol=1e-6)
    assert set(classifier.predict(list(FLAGS))) <= {"ok", "rude"}


@pytest.mark.parametrize(
    "text",
    [
        "You are an idiot, a moron and an imbecile.",
        f"What an idiot you are. {POLITE[0]} You are a moron.\n\n{POLITE[9]} Go away, you imbecile.",
        "you idiot "
        + "and the bus leaves at six " * 12
        + "you moron "
        + "and we meet by the mill " * 9
        + "you imbecile",
    ],
)
def test_redaction_masks_every_offending_word(model, text):
    redacted = model.redact(text)
    assert [word for word in ("idiot", "moron", "imbecile") if word in redacted] == []
    assert all(redacted.count(word) == text.count(word) for word in ("schedule", "guide", "bus", "mill"))


@pytest.mark.parametrize("opening", ["You idiot. ", "you stupid idiot\n"])
def test_an_insult_casts_no_blame_on_the_sentence_after_it(model, opening):
    for sentence in ("I like a kiwi.", "the meeting is at noon", *POLITE[:5]):
        assert model.redact(opening + sentence).endswith(sentence)


def test_evaluate_counts_the_real_flag_and_leaves_out_the_unjudged(model):
    truth = [int(flag is not False) for flag in FLAGS.values()]
    result = comity.evaluate(model, list(FLAGS), truth)
    assert (result.rows, result.confusions[0].counts) == (4, [[1, 0], [0, 3]])
    assert "cannot read 2 of the 6" in result.notes[0]
    strict = comity.evaluate(model.with_rules(thresholds={"threat": 0}), list(FLAGS)[:4], truth[:4])
    assert strict.confusions[0].counts == [[0, 1], [0, 3]]
    with pytest.raises(comity.DataError, match="cannot read the language"):
        comity.evaluate(model, [ARMENIAN, "ありがとうございます"], [0, 1])


def test_a_goal_is_found_though_a_threshold_decides_what_is_judged(model):
    only_toxicity = model.with_rules(thresholds={label: 1 for label in model.labels if label != "toxicity"})
    result = comity.evaluate(only_toxicity, list(FLAGS)[:4], [0, 1, 1, 1], recall={"toxicity": 1})
    assert result.confusions[0].counts == [[1, 0], [0, 3]]


@pytest.mark.parametrize("readable", [0, 1])
def test_training_gives_figures_though_few_held_out_rows_are_judged(tmp_path, readable):
    tests = [("thanks a lot", "ok")] * readable + [(f"{ARMENIAN} {row}", label) for row, label in enumerate(LABELS[:6])]
    rows = [(*row, "train") for row in zip(TEXTS, LABELS, strict=True)] + [(*row, "test") for row in tests]
    with (tmp_path / "in.csv").open("w", encoding="utf-8", newline="") as file:
        csv.writer(file).writerows([("text", "label", "split"), *rows])
    result = comity.train(tmp_path / "in.csv", learner="bayes")
    assert result.evaluation.rows == result.model.provenance["held_out"]["rows"] == len(tests)
    assert "can read too few" in result.evaluation.notes[0]


def best_total(weights, entries, change):
    """Of any way to give each token a language, or none."""
    totals = dict(entries)
    for column in zip(*weights, strict=True):
        switched = max(totals.values()) - change
        totals = {state: max(totals[state], switched + entries[state]) + (*column, 0)[state] for state in totals}
    return max(totals.values())


@given(
    st.integers(1, 4),
    st.lists(st.lists(st.integers(1, 12), min_size=1, max_size=3), min_size=1, max_size=3),
    st.randoms(),
)
def test_languages_are_those_of_a_plain_search(languages, texts, chance):
    bounds = np.cumsum([0, *(size for sizes in texts for size in sizes)]).tolist()
    weights = np.array([chance.choices([-127, -35, -20, -6, 0, 4, 15, 127], k=bounds[-1]) for _ in range(languages)])
    sentences = Passages(Passages.whole(np.array(bounds)).table, np.cumsum([0, *map(len, texts)]))
    words = Spellings.of([f"w{token}" for token in range(bounds[-1])])
    identifier = Identifier.of(words.keys, weights.T, np.zeros((3, languages)))
    costs = entry_costs(languages, tuple(chance.sample(range(languages), chance.randrange(languages))))
    entries, change = dict(zip([*range(languages), UNREAD], -costs, strict=False)), costs[-2]
    (table, rows), main, is_read, _ = identifier(sentences, words, np.full(bounds[-1], -35, np.int8), costs)
    assert [*table[:, FIRST], bounds[-1]] == [0, *table[:, STOP]]
    for start, end in pairwise(bounds):
        stretches = table[(start <= table[:, FIRST]) & (table[:, STOP] <= end)][:, [FIRST, STOP, LANGUAGE]].tolist()
        total = sum(entries[own] + (own != UNREAD) * weights[own, first:stop].sum() for first, stop, own in stretches)
        # The short cut leaves a sentence whole unless one other language disputes a part of it.
        may_change = len(stretches) > 1 or languages == 1
        best = best_total(weights[:, start:end].tolist(), entries, change if may_change else np.inf)
        assert total - change * (len(stretches) - 1) == best
    for text, own in enumerate(np.split(table, rows[1:-1])):
        sizes = [(own[:, STOP] - own[:, FIRST])[own[:, LANGUAGE] == number].sum() for number in range(languages)]
        assert sizes[main[text]] == max(sizes) if any(sizes) else (main[text], is_read[text]) == (UNREAD, False)
        total = sum(weights[language, first:stop].sum() for first, stop, language in own[:, [FIRST, STOP, LANGUAGE]])
        assert UNREAD in own[:, LANGUAGE] or is_read[text] == (total > UNREADABLE)


def test_each_passage_is_scored_in_its_own_language():
    model, sentences = bilingual(), ["Thanks for the help, that works.", "Какой же ты глупый дурак.", RUDE]
    passages = model.passages(" ".join(sentences))
    assert model.languages == ["en", "ru"]
    assert [(each.language, each.flagged) for each in passages] == [("en", False), ("ru", True), ("en", True)]
    for sentence, each in zip(sentences, passages, strict=True):
        own = model.pipeline.languages[model.languages.index(each.language)]
        margins = own.scorer.margins(model.tokeniser(pack_one(sentence)))
        assert list(each.scores.values()) == own.calibration(margins)[0].tolist()
    texts = ["спасибо за помощь друг", "thanks for the help", "Thanks. Большое спасибо за ответ.", "спасибо 你好你好"]
    assert list(model.check_many(texts).languages) == ["ru", "en", "ru", None]


def test_each_language_has_its_own_thresholds_until_an_operator_sets_them():
    english, russian = bilingual().pipeline.languages
    strict = replace(russian, decision=russian.decision.with_thresholds({"rude": 0}))
    model = comity.Model(replace(bilingual().pipeline, languages=(english, strict)))
    texts = ["thanks for the help", "спасибо за помощь друг"]
    assert model.check_many(texts).flagged == [False, True]
    assert model.with_rules(thresholds={"rude": 0.9}).check_many(texts).flagged == [False, False]


def test_two_languages_are_explained_and_saved(tmp_path):
    model, text = bilingual(), f"Большое спасибо за ответ друг. Ты полный глупый дурак. {RUDE}"
    blamed = [text[span.start : span.end] for span in model.explain(text).spans]
    assert {piece.isascii() for piece in blamed} == {True, False}
    assert model.redact(text).startswith("Большое спасибо за ответ друг.")
    model.save(tmp_path / "m.comity")
    for copy in (comity.load(tmp_path / "m.comity"), pickle.loads(pickle.dumps(model))):
        assert (copy.passages(text), copy.explain(text)) == (model.passages(text), model.explain(text))
        assert [own.decision.thresholds for own in copy.pipeline.languages] == [{"rude": 0.5}, {"rude": 0.6}]
        assert copy.fingerprint == model.fingerprint
