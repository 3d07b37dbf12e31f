import json
import warnings

import numpy as np
import pyarrow.feather
import pytest
from conftest import LABELS, LEARNERS, TEXTS, trained
from matplotlib.text import Text
from sklearn.feature_extraction.text import CountVectorizer
from sklearn.naive_bayes import MultinomialNB
from sklearn.svm import LinearSVC

import comity
from comity import Censor
from comity.datasets.dataset import PerRow
from comity.report.figures import save_figure
from comity.text.tokens import Tokeniser

WORDS_ONLY = {"weighting": "counts", "ngrams": 1, "char_ngrams": "none", "min_df": 2}
VECTORISER = CountVectorizer(analyzer=Tokeniser().split, min_df=2).fit(TEXTS)
MARKUP = '<img src=x onerror="alert(1)"></script>$\\frac{$'


def bars(axes):
    return [
        (label.get_text(), bar.get_width()) for label, bar in zip(axes.get_yticklabels(), axes.patches, strict=True)
    ]


def test_plotted_values_are_the_learners_own_for_both_classes():
    model = comity.TextClassifier(
        "svm", class_weight="none", params={"tol": 1e-8, "max_iter": 5000, "bayes_prior": 0}, **WORDS_ONLY
    ).fit(TEXTS, LABELS)
    coefficients = LinearSVC(C=0.1, tol=1e-9, max_iter=10**5).fit(VECTORISER.transform(TEXTS), LABELS).coef_[0]
    report = comity.words(model, top=5, censor=False)
    for axes, sign in zip(report.plot().axes, (-1, 1), strict=True):
        order = np.argsort(-sign * coefficients)[[*range(5), *range(-5, 0)]]
        assert [word for word, _ in bars(axes)] == VECTORISER.get_feature_names_out()[order].tolist()
        assert [value for _, value in bars(axes)] == pytest.approx(sign * coefficients[order], abs=1e-4)
        assert len({bar.get_facecolor() for bar in axes.patches}) == 2
    assert (report.leaning("rude"), report.leaning("ok")) == ("for", "against")


def test_the_naive_bayes_table(tmp_path):
    comity.words(trained("bayes", textbook=True, **WORDS_ONLY), censor=False).save(tmp_path / "words.feather")
    rows = {row["word"]: row for row in pyarrow.feather.read_table(tmp_path / "words.feather").to_pylist()}
    expected = MultinomialNB().fit(VECTORISER.transform(TEXTS), LABELS)
    assert rows.keys() == VECTORISER.vocabulary_.keys()
    for word, column in VECTORISER.vocabulary_.items():
        ok, rude = expected.feature_log_prob_[:, column]
        names = ["count_ok", "count_rude", "log_probability_ok", "log_probability_rude", "ratio", "log_odds_rude"]
        assert [rows[word][name] for name in names] == pytest.approx(
            [*expected.feature_count_[:, column], ok, rude, rude / ok, rude - ok], abs=1e-5
        )


@pytest.mark.parametrize("task", ["classes", "labels"])
@pytest.mark.parametrize("learner", LEARNERS)
def test_every_learner_shows_readable_words(learner, task):
    report, seen = (
        comity.words(trained(learner, task), censor=False),
        {word for text in TEXTS for word in Tokeniser().split(text)},
    )
    for table in report.tables():
        assert {word for row in table.rows for word in row["word"].split()} <= seen
    assert len(report.to_arrow()) == len(report.evidence.terms)


@pytest.mark.parametrize("kind", ["png", "svg", "pdf"])
def test_figures_draw_any_text_unclipped(tmp_path, kind):
    texts = [
        f"{text} {'🤡 蠢 shit shot' if label == 'rude' else '🙏🏽 ধন্যবাদ'}"
        for text, label in zip(TEXTS, LABELS, strict=True)
    ]
    model = comity.TextClassifier(**WORDS_ONLY).fit(
        texts, [MARKUP * 2 if label == "rude" else "ok" for label in LABELS]
    )
    report = comity.words(model, censor=Censor(["shot"]))
    with warnings.catch_warnings(action="error"):  # Matplotlib warns of each missing glyph
        for figure in (report.cloud("$a^$ 🤡"), chart := report.plot("$a^$ " + "long title " * 20)):
            save_figure(figure, tmp_path / f"figure.{kind}")
            assert (tmp_path / f"figure.{kind}").stat().st_size > 5000
    assert [word for word, _ in bars(chart.axes[1])].count("s**t") == 2
    chart.draw_without_rendering()
    labels = [*(text for axes in chart.axes for text in (*axes.get_yticklabels(), axes._right_title)), *chart.texts]
    for box in map(Text.get_window_extent, labels):
        assert 0 <= box.x0 <= box.x1 <= chart.bbox.x1


def test_the_censor():
    censor = Censor(["big pineapple"])
    assert censor("Shit, SHITTY sh1t! fuuuuck, clusterfuck") == "S**t, S****Y s**t! f*****k, c*********k"
    assert censor("@shit_poster big pineapples, one pineapple") == "@s**t_poster b*g p********s, one pineapple"
    readable = "gay Muslim lesbian Jewish queer trans black Niger assess class cocktail Scunthorpe spices 2000"
    assert censor(readable) == readable
    assert Censor(enabled=False)("shit") == "shit"


@pytest.fixture(scope="module")
def folder(tmp_path_factory):
    folder = tmp_path_factory.mktemp("report")
    texts = [
        f"{text} {MARKUP}{' bullshit' * (label == 'rude' and row % 2)}\x1b"
        for row, (text, label) in enumerate(zip(TEXTS, LABELS, strict=True))
    ]
    labels = [MARKUP if (label == "rude") != (row % 15 == 0) else "ok" for row, label in enumerate(LABELS)]
    per_row = PerRow(number=np.arange(len(texts)) + 1, by=np.array([MARKUP, "bullshit"])[np.arange(len(texts)) % 2])
    data = comity.Dataset.of(texts, labels, source=MARKUP, per_row=per_row)
    comity.compare(data, learners=["svm"], lemmas=False, output=folder, command=f"comity compare {MARKUP}")
    return folder


def test_censored_words_are_in_no_file(folder):
    files = [path for path in folder.rglob("*") if path.suffix in (".html", ".json", ".csv", ".svg")]
    assert len(files) > 8
    assert not [path for path in files if "bullshit" in path.read_text()]
    assert "b******t" in (folder / "report.json").read_text()


@pytest.mark.parametrize("width", [375, 1280])
def test_the_page_in_a_browser(folder, page, width):
    page.set_viewport_size({"width": width, "height": 800})
    page.goto((folder / "report.html").as_uri())
    assert MARKUP in page.inner_text("h1")
    assert page.evaluate("[...document.images].every(image => image.naturalWidth && image.alt)")
    assert page.evaluate("document.documentElement.scrollWidth") <= width
    assert page.locator(".mistakes mark").count() > 0

    (curve,) = json.loads((folder / "report.json").read_text())["thresholds"]
    page.locator("#slider").fill("20")
    page.locator("#slider").press("ArrowRight")
    shown = [page.inner_text(f"#{name}") for name in ("value", "hits", "misses", "alarms")]
    assert shown == ["0.21", *(str(curve[name][21]) for name in ("hits", "misses", "false_alarms"))]
    assert [url for url in page.requested if not url.startswith("data:")] == [(folder / "report.html").as_uri()]
