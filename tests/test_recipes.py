"""The whole recipe, on corpora made up from the example file and with a teacher of a few thousand weights."""

import json
import random
from dataclasses import asdict, replace
from functools import cached_property

import numpy as np
import pandas as pd
import pytest
from conftest import LABELS, TEXTS

import comity

for extra in ("torch", "transformers", "wordfreq"):
    pytest.importorskip(extra, reason="the recipes extra is not installed")

import torch  # noqa: E402
import transformers  # noqa: E402

from recipes import corpora, english, student  # noqa: E402
from recipes.build import Build  # noqa: E402
from recipes.multilingual.build import Languages  # noqa: E402
from recipes.multilingual.lessons import Mix  # noqa: E402
from recipes.multilingual.romanising import romanised  # noqa: E402
from recipes.store import Store  # noqa: E402
from recipes.teacher import Encoder  # noqa: E402

MEASURED, EXCLUDED = TEXTS[:2]
JIGSAW = [f"Danke für den Hinweis auf Seite {page}." for page in range(20)]


@pytest.fixture(scope="module")
def data(tmp_path_factory):
    """One table has the columns of every corpus."""
    folder, rude = tmp_path_factory.mktemp("corpora"), (np.array(LABELS) == "rude").astype(int)
    labels = [*corpora.JIGSAW, "label_gold", "hate", "profanity", "score", "hate_speech", "label"]
    table = pd.DataFrame(
        {"id": range(len(TEXTS)), "count": 1, "natural_six_label": 1, "emotions": "joy"}
        | dict.fromkeys(["text", "comment", "comment_text", "tweet", "phrase", "neutral1"], TEXTS)
        | dict.fromkeys(labels, rude)
        | {"split": np.resize(["train"] * 5 + ["dev", "test"], len(TEXTS)), "spans": json.dumps([0, 1, 2])}
    )
    plain = "wikipedia dynahate measuring_hate_speech hatemoji davidson toxic_spans civil_comments_toxic edos sbic uli"
    plain += " identity_sentences euphemistic_abuse identity_remarks github_incivility toxichat politeness"
    german = corpora.seed_lines("discussion", "de")[-200:] + corpora.seed_lines("quarrels", "de")[-200:]
    files = {f"train/{name}": table for name in plain.split()} | {
        "train/hatexplain": table.assign(label="normal"),
        "train/paradetox": table.assign(toxic=TEXTS),
        "multilingual/parallel/de": pd.DataFrame(
            {"en": [f"{text} Yes." for text in TEXTS[:200]], "text": german[:200]}
        ),
        "multilingual/train/de/chat": pd.DataFrame({"text": german, "toxic": np.repeat([0, 1], 200)}),
        "multilingual/train/de/jigsaw_validation": pd.DataFrame({"text": JIGSAW, "toxic": 0}),
        "multilingual/unseen/de": pd.DataFrame({"text": german[:1]}),
        "multilingual/swear_words": pd.DataFrame({"language": ["fr"], "word": "putain"}),
        "languages/german": pd.DataFrame({"text": ["na du schnarchnase"], "fine": "INSULT"}),
        "languages/chinese": pd.DataFrame({"TEXT": ["你好"], "label": 0, "split": "train"}),
        **dict.fromkeys(["unlabelled/reddit", "unlabelled/talk_pages"], table),
        **dict.fromkeys(["suites/hatemoji_check", "suites/identity_templates", "unseen/chat"], table[:1]),
    }
    for name, content in files.items():
        (folder / name).parent.mkdir(parents=True, exist_ok=True)
        content.to_csv(folder / f"{name}.csv", index=False)
    return folder


@pytest.fixture(scope="module")
def encoder(tmp_path_factory):
    folder, words = tmp_path_factory.mktemp("encoder"), english.common_words()[:2000]
    vocabulary = {word: number for number, word in enumerate(["[PAD]", "[UNK]", "[CLS]", "[SEP]", "[MASK]", *words])}
    transformers.BertTokenizer(vocab=vocabulary).save_pretrained(folder)
    torch.manual_seed(0)
    sizes = {"hidden_size": 16, "intermediate_size": 16, "num_hidden_layers": 2, "num_attention_heads": 1}
    labels = {
        "id2label": dict(enumerate(corpora.JIGSAW)),
        "label2id": {name: n for n, name in enumerate(corpora.JIGSAW)},
    }
    config = transformers.BertConfig(vocab_size=len(vocabulary), **sizes, **labels)
    transformers.BertForSequenceClassification(config).save_pretrained(folder)
    return Encoder(str(folder), frozen_layers=1)


class SmallBuild(Build):
    vocabulary = cached_property(lambda self: english.common_words()[:2000])


def test_a_small_build_learns_resumes_and_spares_what_is_held_out(data, encoder, tmp_path, monkeypatch):
    seed_lines = corpora.seed_lines
    monkeypatch.setattr(corpora, "seed_lines", lambda *name: seed_lines(*name)[:60])
    design = student.Design()
    design = replace(design, schedule=replace(design.schedule, batch_size=32, epochs=2))
    options = {"data": data, "store": Store(tmp_path), "excluded": [EXCLUDED], "design": design}
    options |= {"encoder": encoder, "second_opinion": encoder.name, "word_encoder": encoder.name}
    build = SmallBuild(**options, scale=0.001)
    build.run().save(tmp_path / "model")

    model = comity.load(tmp_path / "model")
    assert (model.labels, model.languages) == (comity.load().labels, ["en"])
    rude, calm = model.score(["Shut up, you stupid idiot.", "Thanks, that was helpful."])[:, 0]
    assert rude > calm
    assert not model.check("Das ist wirklich keine gute Idee").judged

    held_out = [MEASURED, EXCLUDED, *build.rows.text[build.rows.split == "dev"]]
    assert {"word", "sentence", "edit", "varied", "everyday", "prose", "post"} <= set(build.lessons.source)
    assert not build.lessons.text.isin(held_out).any()
    monkeypatch.setattr(student, "train", None)
    assert SmallBuild(**options, scale=0.001).run().fingerprint == model.fingerprint


def test_a_small_trial_adds_a_language_and_leaves_english_as_it_was(data, encoder, tmp_path, model):
    sizes = {kind: count // 40 for kind, count in asdict(Mix()).items() if count > 1000}
    rows = pd.DataFrame({"text": TEXTS, "source": "wikipedia", "split": "train"}).reindex(
        columns=["text", "source", "split", *corpora.LABELS]
    )
    build = Languages(
        data=data,
        store=Store(tmp_path),
        english=model,
        english_rows=rows,
        codes=["de"],
        encoder=encoder,
        translator=encoder.name,
        mix=Mix(**sizes),
        trial=True,
        scale=0.02,
    )
    build.run().save(tmp_path / "model")

    built, english = comity.load(tmp_path / "model"), ["Shut up, you stupid idiot.", "Thanks, that was helpful."]
    np.testing.assert_array_equal(built.score(english), model.score(english))
    verdicts = built.check_many(["Du bist ein dummes Arschloch", "Das ist eine gute Idee", "C'est une très bonne idée"])
    assert list(verdicts.languages) == ["de", "de", None]
    assert verdicts.scores[0, 0] > verdicts.scores[1, 0]
    held_out = [
        *JIGSAW,
        *build.rows.text[build.rows.split != "train"],
        corpora.read(data, "multilingual/unseen/de").text[0],
    ]
    assert not build.training_rows.text.isin(held_out).any()


def test_hindi_is_romanised_without_its_silent_vowels():
    assert romanised("कमल नमक समझ", random.Random(0)) == "kamal namak samajh"
    assert romanised("नमकन", random.Random(0)) == "namkan"
