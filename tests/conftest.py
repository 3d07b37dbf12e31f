import csv
import functools
import json
import os
import shutil
import socket
import subprocess
import sys
from dataclasses import replace
from pathlib import Path

import numpy as np
import pytest
from hypothesis import settings

import comity
from comity.model.identifier import Identifier
from comity.text.corpus import Corpus

ROOT = Path(__file__).parents[1]
EXAMPLES = ROOT / "examples" / "comments.csv"
COMMAND = [sys.executable, "-m", "comity"]
LEARNERS = ["bayes", "svm", "logistic", "forest", "xgboost", "network"]

settings.register_profile("quick", derandomize=True, deadline=None, max_examples=150, database=None)
settings.register_profile("thorough", deadline=None, max_examples=20_000, database=None)
settings.load_profile(os.environ.get("HYPOTHESIS_PROFILE", "quick"))

# No test may reach a cloud or its metadata service, or use this machine's keys. Every such address is a port that we
# hold and never listen on, until the tests of object stores start their own server.
_NOWHERE = socket.socket()
_NOWHERE.bind(("127.0.0.1", 0))
_ADDRESS = f"127.0.0.1:{_NOWHERE.getsockname()[1]}"
for name in [name for name in os.environ if name.startswith(("AWS_", "GOOGLE_"))]:
    del os.environ[name]
os.environ |= {
    "AWS_ENDPOINT_URL": f"http://{_ADDRESS}",
    "AWS_EC2_METADATA_DISABLED": "true",
    "AWS_ACCESS_KEY_ID": "test-key",
    "AWS_SECRET_ACCESS_KEY": "test-secret",
    "AWS_DEFAULT_REGION": "us-east-1",
    "AWS_CONFIG_FILE": os.devnull,
    "AWS_SHARED_CREDENTIALS_FILE": os.devnull,
    "CLOUD_STORAGE_EMULATOR_ENDPOINT": f"http://{_ADDRESS}",
    "GCE_METADATA_ROOT": _ADDRESS,
    "HF_DATASETS_OFFLINE": "1",
}

with EXAMPLES.open(encoding="utf-8", newline="") as file:
    TEXTS, LABELS = map(list, zip(*list(csv.reader(file))[1:], strict=True))
# A second and a third way to label the same texts, which a model can learn.
THREE_CLASSES = ["question" if "?" in text else label for text, label in zip(TEXTS, LABELS, strict=True)]
TWO_LABELS = {
    "rude": [np.nan if row % 7 == 0 else label == "rude" for row, label in enumerate(LABELS)],
    "personal": ["you" in text.lower() for text in TEXTS],
}
TASKS = {"binary": LABELS, "classes": THREE_CLASSES, "labels": TWO_LABELS}

ARMENIAN = "Այսօր երեկոյան երեխաների հետ զբոսանքի ենք գնալու հին քաղաքում."
"""A language that the bundled model does not read."""
# Plain cases, which no retraining should change, with whether each is flagged.
FLAGS = {
    "Thanks for the fix, it works well.": False,
    "You are a stupid idiot.": True,
    "The bus leaves at six.\nYou are a stupid 🙂 moron. Please bring a warm coat.": True,
    f"{ARMENIAN} You are a stupid idiot.": True,
    f"Thanks for the fix, it works well. {ARMENIAN}": None,
    ARMENIAN: None,
}
QUOTING = "> You are a stupid idiot.\n\nThanks for the report, we will look into it."


def kind_lines(name):
    """Model-written examples that the bundled model was not trained on."""
    return (ROOT / "benchmarks" / "kinds" / f"{name}.txt").read_text(encoding="utf-8").splitlines()


@functools.cache
def trained(learner, task="binary", **options):
    return comity.TextClassifier(learner, **options).fit(TEXTS, TASKS[task]).model_


@functools.cache
def adapted():
    """A model of classes that descends from the bundled one."""
    return comity.TextClassifier(start_from="default").fit(TEXTS, LABELS).model_


@functools.cache
def bilingual():
    """English and Russian, each with its own scorer, calibration and thresholds."""
    kind = ["спасибо за помощь друг", "большое спасибо за ответ", "мы пойдём гулять вечером", "это хороший город"]
    rude = ["ты полный дурак", "какой же ты болван", "замолчи глупый дурак", "ты глупый болван"]
    texts = [f"{text} {end}" for end in ("", "сегодня", "опять", "вот", "да", "ну") for text in kind + rude]
    russian = comity.TextClassifier("network").fit(texts, (["ok"] * 4 + ["rude"] * 4) * 6).model_
    parts = zip((trained("network"), russian), ("en", "ru"), (0.5, 0.6), strict=True)
    languages = tuple(
        replace(part.with_rules(thresholds={"rude": threshold}).pipeline.languages[0], code=code)
        for part, code, threshold in parts
    )
    words = Corpus.of(TEXTS + texts, russian.tokeniser).words
    weights = np.column_stack([language.index.look_up(words)[1] for language in languages])
    identifier = Identifier.of(words.keys, weights, np.column_stack([own.lexicon.unknown for own in languages]))
    languages = languages[0], replace(languages[1], lexicon=None)
    return comity.Model(replace(russian.pipeline, languages=languages, identifier=identifier, by_passage=True))


def as_json(verdicts):
    """For comparing, as NaN equals nothing."""
    return [verdict.to_json() for verdict in verdicts]


def run(*arguments, input=None, fails=False, **options):
    """Run the command line in a process of its own."""
    result = subprocess.run(
        [*COMMAND, *map(str, arguments)], input=input, capture_output=True, encoding="utf-8", timeout=240, **options
    )
    assert "Traceback" not in result.stderr, result.stderr
    assert (result.returncode != 0) == fails, result.stderr
    return result


def json_lines(text):
    return [json.loads(line) for line in text.split("\n") if line]


@pytest.fixture(scope="session")
def model():
    return comity.load()


@pytest.fixture(scope="session")
def corpora():
    folder = ROOT.parent / "shared" / "data"
    if not folder.is_dir():
        pytest.skip("the public corpora are not in ../shared/data")
    return folder


@pytest.fixture(scope="module")
def browser():
    path = shutil.which("chromium") or shutil.which("chromium-browser") or shutil.which("google-chrome")
    if not path:
        pytest.skip("Chromium is not on the PATH")
    from playwright.sync_api import sync_playwright

    with sync_playwright() as playwright:
        yield playwright.chromium.launch(executable_path=path)


@pytest.fixture
def page(browser):
    """A page that fails the test on any error in its console, and lists what it fetched."""
    page, errors = browser.new_page(), []
    page.requested = []
    page.on("console", lambda message: message.type == "error" and errors.append(message.text))
    page.on("pageerror", lambda error: errors.append(str(error)))
    page.on("request", lambda request: page.requested.append(request.url))
    yield page
    page.close()
    assert errors == []
