import copy
import json
import os
import subprocess
import sys
from dataclasses import replace
from pathlib import Path

import numpy as np
import pytest
from conftest import LABELS, ROOT, TEXTS, bilingual, trained
from hypothesis import given
from hypothesis import strategies as st

import comity
from comity.files.atomic import replacing
from comity.model import storage
from comity.model.model import BUNDLED

SAVED = Path(__file__).with_name("saved")
KINDS = ["bayes", "forest", "network"]


@pytest.fixture(scope="module")
def files(tmp_path_factory):
    folder = tmp_path_factory.mktemp("models")
    for learner in KINDS:
        trained(learner, "classes").save(folder / learner)
    bilingual().with_rules(block=["c++"], allow=["you are"], ignore_quotes=True).save(folder / "bilingual")
    return folder


@pytest.mark.parametrize(
    ("damage", "message"),
    [
        (lambda content: content[: len(content) // 2], "cut short"),
        (lambda content: b"", "not a comity model"),
        (lambda content: b"text,label\n" * 9, "not a comity model"),
        (lambda content: content[:-1] + bytes([content[-1] ^ 1]), "damaged or edited"),
        (lambda content: content.replace(b"question", b"Question"), "damaged or edited"),
        (lambda content: content.replace(b'format\\": 2', b'format\\": 3'), "newer release"),
        (lambda content: content.replace(b'tokeniser\\": 2', b'tokeniser\\": 3'), "newer release"),
    ],
)
def test_a_bad_file_gets_a_clear_error(files, tmp_path, damage, message):
    (tmp_path / "bad").write_bytes(damage((files / "bayes").read_bytes()))
    with pytest.raises(comity.ModelFileError, match=message):
        comity.load(tmp_path / "bad")


def test_the_bundled_file_is_whole_and_maps_as_it_reads():
    """`load` maps it without a check."""
    assert storage.mapped(BUNDLED).checksum() == storage.read(BUNDLED).checksum()


def test_a_missing_file_is_named():
    with pytest.raises(comity.ModelFileError, match="no model file at defualt"):
        comity.load("defualt")


def _places(value, path=()):
    children = value.items() if isinstance(value, dict) else enumerate(value[:3]) if isinstance(value, list) else ()
    return [path] * bool(path) + [
        place for key, child in children if key != "provenance" for place in _places(child, (*path, key))
    ]


@given(st.sampled_from([*KINDS, "bilingual"]), st.data())
def test_a_forged_file_is_refused_or_harmless(files, learner, data):
    """The checksum is right, so only the checks of shapes and indices stand before the kernels."""
    contents = storage.read(files / learner)
    arrays, description = dict(contents.arrays), copy.deepcopy(contents.description)
    if data.draw(st.booleans()):
        *parents, last = data.draw(st.sampled_from(_places(description)))
        target = description
        for key in parents:
            target = target[key]
        target[last] = data.draw(st.sampled_from([None, -1, 0, 9, 2**70, 0.5, "x", "", [], [[9, 9]], {}, True]))
    else:
        name = data.draw(st.sampled_from(sorted(arrays)))
        array = arrays[name].copy()
        array.flat[data.draw(st.integers(0, array.size - 1))] = np.array(
            data.draw(st.sampled_from([-2, -1, 0, 1, 2**31 - 1]))
        ).astype(array.dtype)
        arrays[name] = data.draw(
            st.sampled_from([array, array, array[:-1], array[:0], array[..., :0], array.T, array.astype(np.float64)])
        )
    storage.write(files / "forged", storage.Contents(description, arrays))
    try:
        model = comity.load(files / "forged")
    except comity.ModelFileError:
        return
    text = "you are an idiot, zzyzx? 你"
    assert model.score([text]).shape == (1, len(model.labels))
    assert model.check(text).scores.keys() == set(model.labels)
    assert len(model.explain(text).words) > 0
    assert len(model.passages(f"{text} ты полный дурак")) > 0


def test_fuzzing_with_bounds_checks(tmp_path_factory):
    """Compiled code checks no bounds, so the property tests run once more with the checks compiled in."""
    cache = ROOT / ".pytest_cache" / "bounds-checked"
    environment = os.environ | {"NUMBA_BOUNDSCHECK": "1", "NUMBA_CACHE_DIR": str(cache)}
    chosen = [
        "tests/test_tokeniser.py",
        "tests/test_passages.py",
        "tests/test_chain.py",
        "tests/test_network.py::test_the_scorer_reads_passages_as_the_trainer_does",
        "tests/test_pipeline.py::test_languages_are_those_of_a_plain_search",
        "tests/test_pipeline.py::test_every_view_of_any_text_agrees",
        "tests/test_rules.py::test_rules_hold_for_any_text_in_any_batch",
        "tests/test_storage.py::test_a_forged_file_is_refused_or_harmless",
        "tests/test_files.py::test_any_text_survives_csv",
    ]
    result = subprocess.run(
        [sys.executable, "-m", "pytest", "-q", "-x", *chosen], cwd=ROOT, env=environment, capture_output=True, text=True
    )
    assert result.returncode == 0, result.stdout[-3000:]


@pytest.mark.parametrize("name", KINDS)
def test_files_of_format_1_keep_their_scores(name):
    expected = json.loads((SAVED / "scores-1.json").read_text())
    np.testing.assert_allclose(
        comity.load(SAVED / f"{name}-1.comity").score(expected["texts"]), expected[name], atol=1e-6
    )


@pytest.mark.parametrize("name", KINDS)
def test_other_models_of_format_1_still_score_texts_whole(name):
    expected = json.loads((SAVED / "more-scores-1.json").read_text())["whole"]
    np.testing.assert_allclose(
        comity.load(SAVED / f"{name}-1.comity").score(expected["texts"]), expected[name], atol=1e-6
    )


def test_a_descendant_of_format_1_keeps_its_sentences_scores_and_reads_by_passage():
    expected = json.loads((SAVED / "more-scores-1.json").read_text())["descendant"]
    model = comity.load(SAVED / "descendant-1.comity")
    verdicts = model.check_many(expected["texts"])
    np.testing.assert_allclose(verdicts.scores, expected["scores"], atol=1e-6)
    assert (verdicts.predictions, model.languages) == (expected["predictions"], ["en"])
    sentences = ["Thanks for all the help.", "You are an idiot.", "Why is this so slow?"]
    np.testing.assert_array_equal(model.score([" ".join(sentences)])[0], model.score(sentences).max(axis=0))
    assert [model.labels[column] for column in model.decision.flagging_columns] == [
        label for label in model.labels if label != "profanity"
    ]


@pytest.mark.parametrize("name", ["network", "descendant"])
def test_a_file_and_its_children_keep_tokeniser_version_1(tmp_path, name):
    parent = comity.load(SAVED / f"{name}-1.comity")
    child = comity.TextClassifier(start_from=parent).fit(TEXTS[:60], LABELS[:60]).model_
    for model in (parent, child):
        model.save(tmp_path / "m.comity")
        contents = storage.read(tmp_path / "m.comity")
        assert (contents.format, contents.tokeniser) == (2, 1)
        assert len(comity.load(tmp_path / "m.comity").explain("id||io||t").words) == 3
    assert child.pipeline.by_passage == (name == "descendant")
    assert len(trained("network").explain("id||io||t").words) == 1


def test_a_file_of_format_2_keeps_its_verdicts():
    expected, model = json.loads((SAVED / "scores-2.json").read_text()), comity.load(SAVED / "bilingual-2.comity")
    verdicts = model.check_many(expected["texts"])
    np.testing.assert_allclose(verdicts.scores, np.array(expected["scores"], float), atol=1e-6)
    assert (verdicts.predictions, list(verdicts.languages)) == (expected["predictions"], expected["languages"])


def test_a_scorer_that_languages_share_is_saved_once(tmp_path):
    english, russian = bilingual().pipeline.languages
    shared = replace(bilingual().pipeline, languages=(english, replace(russian, scorer=english.scorer)))
    comity.Model(shared).save(tmp_path / "m.comity")
    parts = {name.partition("/")[0] for name in storage.read(tmp_path / "m.comity").arrays}
    assert parts == {"scorer0", "lexicon0", "identifier"}
    first, second = comity.load(tmp_path / "m.comity").pipeline.languages
    assert first.scorer is second.scorer


def test_feedback_of_schema_1_keeps_opening():
    data = comity.read_dataset(SAVED / "feedback-1.db")
    assert (data.texts, data.labels) == (["Camping noob.", "Nice shot!"], ("insult", "toxicity"))
    np.testing.assert_array_equal(data.targets, [[1, 1], [np.nan, 0]])


def test_a_failed_write_leaves_the_old_file(tmp_path):
    (tmp_path / "file").write_text("old")
    with pytest.raises(KeyboardInterrupt), replacing(tmp_path / "file") as scratch:
        scratch.write_text("half")
        raise KeyboardInterrupt
    assert [(path.name, path.read_text()) for path in tmp_path.iterdir()] == [("file", "old")]
