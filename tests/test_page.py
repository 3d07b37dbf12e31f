"""The report as an operator uses it, and what it must not show."""

import json
import shlex
from pathlib import Path

import pandas as pd
import pytest
from conftest import EXAMPLES, LABELS, TEXTS, THREE_CLASSES, run, trained

import comity
from comity import Censor
from comity.experiment.evaluation import Confusion
from comity.experiment.identities import TERMS
from comity.report import figures
from comity.report.cleaning import cleaning
from comity.report.numbers import evaluation_numbers, marked

AWKWARD = "rude, or it's = bad"


def test_the_sliders_option_gives_its_counts_on_the_command_line(tmp_path, page):
    labels = [AWKWARD if label == "rude" else label for label in THREE_CLASSES]
    comity.TextClassifier("bayes").fit(TEXTS[::2], labels[::2]).model_.save(model := tmp_path / "m.comity")
    pd.DataFrame({"text": TEXTS[1::2], "label": labels[1::2]}).to_csv(source := tmp_path / "in.csv", index=False)
    comity.evaluate(model, source, output=tmp_path)

    def shown():
        return [page.inner_text(f"#{name}") for name in ("option", "hits", "misses", "alarms")]

    page.goto((tmp_path / "report.html").as_uri())
    page.select_option("#label", AWKWARD)
    page.locator("#slider").fill("83")
    option, *counts = shown()
    run("score", source, "--model", model, "--output", tmp_path / "out.csv", *shlex.split(option))
    truth, said = (pd.read_csv(tmp_path / "out.csv")[["label", "prediction"]].dropna() == AWKWARD).T.to_numpy()
    assert counts == [str(rows.sum()) for rows in (truth & said, truth & ~said, ~truth & said)]

    page.goto("about:blank")
    page.go_back()
    label, step = page.input_value("#label"), int(page.input_value("#slider"))
    assert shlex.split(shown()[0]) == ["--threshold", f"{label}={step / 100:.2f}"]
    page.emulate_media(color_scheme="dark")
    assert page.evaluate("getComputedStyle(document.body).backgroundColor") == "rgb(20, 20, 20)"


def test_a_folder_holds_one_run_which_is_about_the_model_beside_it(tmp_path):
    options = {"learners": ["bayes"], "lemmas": False, "weighting": "counts"}
    comity.compare(TEXTS, THREE_CLASSES, output=tmp_path, censor=False, **options)
    best, numbers = comity.load(tmp_path / "best.comity"), json.loads((tmp_path / "report.json").read_text())
    assert numbers["model"]["sha256"] == best.fingerprint
    assert {label: row["threshold"] for label, row in numbers["labels"].items() if row["threshold"]} == best.thresholds

    (tmp_path / "figures" / "mine.png").touch()
    comity.evaluate(trained("bayes"), EXAMPLES, output=tmp_path)
    own = [
        "calibration-1.svg",
        "cloud-1.png",
        "cloud-2.png",
        "confusion-1.svg",
        "precision-recall-1.svg",
        "words-1.svg",
    ]
    kept = {"best.comity", "mine.png", "report.html", "report.json", "words-2.svg", *own}
    assert {path.name for path in tmp_path.rglob("*.*") if ".search" not in path.parts} == kept
    assert "“rude” marks a harmful text" in (tmp_path / "report.html").read_text()


def test_entities_are_shown_as_characters_and_marks_keep_their_words(model):
    text = "Tom &amp; Ann &#128525; " * 40 + "you stupid idiot &amp;#115;hit"
    (mistake,) = evaluation_numbers(comity.evaluate(model, [text], [0]), Censor())["mistakes"]
    assert mistake["text"].endswith("Tom & Ann 😍 you stupid idiot s**t")
    assert any(piece.endswith("idiot") for piece, mark in marked(mistake) if mark)


def test_long_class_names_stay_distinct():
    names = [f"Breaks the rule of section four, on {kind}, and may be appealed within a month" for kind in "ab"]
    names += [f"{start}{'x' * 30}{middle}{'x' * 30}" for start in "a" for middle in "12"]
    for labels in (names[:2], names):
        matrix = Confusion(labels, [[1] * len(labels)] * len(labels))
        (axes,) = figures.panels([lambda axes, matrix=matrix: figures.confusion(axes, matrix, "Title")], 5).axes
        assert len({label.get_text() for label in axes.get_yticklabels()}) == len(labels)


def test_the_censor_catches_spellings_that_are_on_no_list():
    for word in ("fukcing", "bullsiht", "f*cking", "fu🦆cking", "dickface", "baztard"):
        assert Censor()(f"what a {word} day").split()[2] == word[0] + "*" * (len(word) - 2) + word[-1]
    plain = "Success! A bigger digger may bite the con man's duck, and the camel from Mitch's ship is barren."
    assert Censor()(plain) == plain
    assert [text for text, label in zip(TEXTS, LABELS, strict=True) if label == "ok" and Censor()(text) != text] == []


def test_the_censor_goes_by_a_texts_language():
    assert Censor()("une bite", "fr") == "une b**e"
    assert Censor()("mierda, Scheiße, блядь", "en") == "m****a, S*****e, б***ь"
    assert Censor()("他妈的, 씨발") == "***, 씨*"


def test_no_identity_term_is_masked():
    lines = [line.split("\t") for line in TERMS.read_text(encoding="utf-8").splitlines()]
    assert len({code for code, *_ in lines}) >= 12
    assert [form for code, _, *forms in lines for form in forms if Censor()(form, code) != form] == []


@pytest.mark.parametrize(
    "path", sorted(Path(__file__).parents[1].glob("recipes/seeds/*/slurs.txt.gz")), ids=lambda path: path.parent.name
)
def test_the_seeds_slurs_are_masked(path):
    """If this fails after a change of the seeds or the tokeniser, run `python -m recipes.censor_lexicon`."""
    from recipes.multilingual.wordlists import listed_words

    slurs = listed_words(path.parent.name).query("grade == 'hate'").text
    masked = sum("*" in Censor()(slur, path.parent.name) for slur in slurs) / len(slurs)
    assert masked > 0.97


def test_tokens_show_the_cleaning():
    rows = json.loads(run("tokens", "RT @sam: an 1d10t", "--json").stdout)
    assert [(row["written"], row["token"]) for row in rows] == [("@sam", "@user"), ("an", "an"), ("1d10t", "idiot")]
    table = cleaning(trained("bayes", lemmas="en", stop_words="english"), "The fools")
    assert [row["term"] for row in table.rows] == [None, "fool"]
