import multiprocessing
import pickle
import subprocess
import sys
from concurrent.futures import ProcessPoolExecutor, ThreadPoolExecutor

import numpy as np
import pandas as pd
import polars as pl
import pyarrow as pa
import pytest
from conftest import LABELS, LEARNERS, TASKS, TEXTS, as_json, trained
from hypothesis import given
from hypothesis import strategies as st

import comity
from comity.text.packing import MAX_TEXT_BYTES, TextColumn

ODD_TEXTS = ["", " \t", "🙂🙂", "a\0b", "line\nbreak", "\ud83d", "word " * 200_000]
SOME = ["you idiot", None, "thanks, né", ""]


@pytest.mark.parametrize(
    "container",
    [
        tuple,
        iter,
        lambda texts: np.array(texts, object),
        lambda texts: np.array(texts, np.dtypes.StringDType(na_object=None)),
        lambda texts: pd.Series(texts, index=[9, 3, 5, 1]),
        lambda texts: pd.Series(texts, dtype=object),
        lambda texts: pd.Series(texts, dtype="string[python]"),
        lambda texts: pd.Series(texts, dtype="category"),
        lambda texts: pd.DataFrame({"text": texts}),
        pl.Series,
        pa.array,
        lambda texts: pa.array(["skipped", *texts], pa.large_string())[1:],
        lambda texts: pa.chunked_array([texts[:1], [], texts[1:]], pa.string()),
    ],
)
def test_any_container_gives_the_same_scores(model, container):
    np.testing.assert_array_equal(model.score(container(SOME)), model.score(SOME))


def test_arrow_is_not_copied():
    array = pa.array(TEXTS)
    assert TextColumn(array).pack(range(len(TEXTS)))[0].data.ctypes.data == array.buffers()[2].address


def test_shapes_and_refusals(model):
    assert model.score([]).shape == (0, 6)
    assert (model.score(["one"]).shape, model.score(["one"]).dtype) == ((1, 6), np.float32)
    assert len(model.check_many([])) == 0
    with pytest.raises(TypeError, match="not one string"):
        model.score("a text")
    with pytest.raises(TypeError, match="Text 1 has type int"):
        model.score(["a", 3])
    with pytest.raises(comity.DataError, match=r"Text 1 has .* the limit"):
        model.score(["a", "b" * (MAX_TEXT_BYTES + 1)])


@pytest.mark.parametrize("learner", ["default", *LEARNERS])
def test_odd_texts_get_results_and_missing_ones_are_not_clean(model, learner):
    model = model if learner == "default" else trained(learner)
    scores = model.score(ODD_TEXTS)
    assert ((scores >= 0) & (scores <= 1)).all()
    assert [len(model.redact(text)) for text in ODD_TEXTS] == list(map(len, ODD_TEXTS))
    for verdict in (model.check(None), next(iter(model.check_many([float("nan"), "fine"])))):
        assert np.isnan(list(verdict.scores.values())).all()
        assert verdict[1:] == ("unknown" if learner == "default" else None, None, False)


@pytest.mark.parametrize("learner", ["default", "svm"])
def test_a_long_text_is_scored_to_its_end(model, learner):
    model, filler = model if learner == "default" else trained(learner), "the " * 250_000
    assert (
        model.score([filler + "you stupid idiot"])[0, -1 if learner == "svm" else 0]
        > model.score([filler])[0, -1 if learner == "svm" else 0]
    )


@given(st.lists(st.text(max_size=40), max_size=5))
def test_one_text_and_many_agree(model, texts):
    assert as_json(model.check_many(texts)) == as_json(map(model.check, texts))


def test_threads_change_nothing(model):
    texts = TEXTS * 30
    expected = model.score(texts, threads=1)
    with ThreadPoolExecutor(4) as pool:
        for scores in pool.map(lambda threads: model.score(texts, threads), [1, 2, 3, None]):
            np.testing.assert_array_equal(scores, expected)


@pytest.mark.filterwarnings("ignore:.*fork")
@pytest.mark.parametrize(
    "method", [method for method in ("fork", "spawn") if method in multiprocessing.get_all_start_methods()]
)
def test_worker_processes(model, method):
    expected = model.score(TEXTS * 10)
    with ProcessPoolExecutor(1, multiprocessing.get_context(method)) as pool:
        np.testing.assert_array_equal(pool.submit(model.score, TEXTS * 10).result(120), expected)


def test_scoring_imports_no_heavy_library():
    program = "import comity, sys; comity.load().explain('you fool'); comity.load().score(['a']); print(*sys.modules)"
    modules = subprocess.run([sys.executable, "-c", program], capture_output=True, text=True, check=True).stdout.split()
    assert {"sklearn", "pandas", "pyarrow", "matplotlib", "torch"}.isdisjoint(modules)


@pytest.mark.parametrize("task", TASKS)
@pytest.mark.parametrize("learner", LEARNERS)
def test_reloaded_equals_original(tmp_path, learner, task):
    model = trained(learner, task)
    model.save(tmp_path / "m.comity")
    for copy in (comity.load(tmp_path / "m.comity"), pickle.loads(pickle.dumps(model))):
        assert list(copy.check_many(TEXTS)) == list(model.check_many(TEXTS))
        assert copy.explain(TEXTS[0]) == model.explain(TEXTS[0])
        assert copy.fingerprint == model.fingerprint


@pytest.mark.parametrize(
    "options", [{}, {"ngrams": 3, "stop_words": "english", "lemmas": True}, {"token_pattern": r"\w+"}]
)
@pytest.mark.parametrize("learner", ["bayes", "svm", "logistic"])
def test_a_linear_explanation_adds_up_to_the_margin(learner, options):
    model = trained(learner, "classes", **options)
    for text in TEXTS[:30]:
        for column, label in enumerate(model.labels):
            why = model.explain(text, label)
            assert sum(word.weight for word in why.words) + model.scorer.bias[column] == pytest.approx(
                why.margin, abs=1e-4
            )


@pytest.mark.parametrize("learner", LEARNERS)
def test_every_learner_blames_the_original_words(learner):
    model, text = trained(learner), "né 🙂 you are an ｉｄｉｏｔ and so stupid"
    why = model.explain(text)
    assert why.label == "rude"
    assert why.spans
    assert text[why.words[5].start : why.words[5].end] == "ｉｄｉｏｔ"
    assert model.explain(text, "ok").spans == []
    assert [word.weight for word in model.explain(text, "ok").words] == pytest.approx(
        [-word.weight for word in why.words]
    )
    assert model.explain("Thanks for the help, that works").spans == []


def test_redaction(model):
    assert model.redact("Well 🙂, you are an 1d10t.") == "Well 🙂, you are an *****."
    assert model.redact("Have a nice day") == "Have a nice day"
    assert "<mark>idiot</mark> &lt;b&gt;" in model.explain("what an idiot <b>")._repr_html_()


def test_thresholds(model):
    text = "what a stupid idea"
    score = model.check(text).scores["toxicity"]
    assert model.with_rules(thresholds={"toxicity": score}).check(text).flagged
    assert not model.with_rules(thresholds={"TOXICITY": score + 0.001, "insult": 1}).check(text).flagged
    assert model.with_rules(thresholds={"identity_attack": 0}).check(text).prediction == "hate"
    for wrong in ({"toxicity": 1.5}, {"toxicity": float("nan")}, {"rudeness": 0.5}):
        with pytest.raises(comity.SettingsError):
            model.with_rules(thresholds=wrong)


@pytest.mark.parametrize("task", ["binary", "classes"])
def test_any_class_obeys_its_threshold(task):
    model = trained("svm", task)
    for column, label in enumerate(model.labels):
        verdicts = model.with_rules(thresholds={label: 0.3}).check_many(TEXTS)
        assert [prediction == label for prediction in verdicts.predictions] == (
            verdicts.scores[:, column] >= np.float32(0.3)
        ).tolist()


def test_allowed_and_blocked_words(model, tmp_path):
    ruled = model.with_rules(allow=["idiot", "gold fish"], block=["gold", "free money"])
    assert ruled.check("the village idiot").flagged is False
    assert ruled.redact("Get FREE m0ney or g.o.l.d") == "Get ********** or *******"
    assert [verdict.flagged for verdict in ruled.check_many(["free", "money", "golden", "my gold fish", "GOLD"])] == [
        False
    ] * 4 + [True]
    assert ruled.score(["gold"])[0, 0] == 1
    assert model.check("gold").flagged is False
    ruled.save(tmp_path / "m.comity")
    assert comity.load(tmp_path / "m.comity").check("gold").flagged
    assert trained("svm", "classes").with_rules(block=["thanks"]).check("thanks").flagged
    with pytest.raises(TypeError):
        model.with_rules(block="gold")


def test_flagged_needs_a_plainly_harmless_class():
    def flagged(names, **options):
        labels = [names[label == "rude"] for label in LABELS]
        return comity.TextClassifier("bayes", **options).fit(TEXTS, labels).model_.check("you stupid idiot").flagged

    assert [flagged(names) for names in ((0, 1), (False, True), ("no", "yes"), ("normal", "abuse"))] == [True] * 4
    assert flagged(("a", "b")) is None
    assert flagged(("a", "b"), harmless="a") is True


def test_a_trained_model_knows_what_it_cannot_read():
    verdict = trained("svm").check("Das ist wirklich eine sehr schlechte Idee gewesen")
    assert verdict[1:] == (None, None, False)
    russian = ["спасибо за помощь друг", "большое спасибо за ответ", "ты полный дурак", "какой же ты дурак"] * 2
    model = comity.TextClassifier().fit([f"{text} {row}" for row, text in enumerate(russian)], [0, 0, 1, 1] * 2).model_
    assert [model.check(text).judged for text in ("ты дурак", "you are a fool", "你好")] == [True, False, False]
