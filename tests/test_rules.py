"""An operator's thresholds, word lists and rule on quotations."""

import time

import pyarrow as pa
import pytest
from conftest import ARMENIAN, QUOTING, adapted, as_json, bilingual, trained
from hypothesis import given
from hypothesis import strategies as st

import comity
from comity.text.packing import pack_one
from comity.text.quotations import without_quotations

LABELS = ["toxicity", "severe_toxicity", "profanity", "insult", "threat", "identity_attack"]
RUDE = "you are a stupid idiot"


def unquoted(text):
    data = without_quotations(pack_one(text)).data.tobytes()
    assert len(data) == len(text.encode())
    return " ".join(data.decode().split())


@pytest.mark.parametrize("label", LABELS)
def test_any_threshold_flags(model, tmp_path, label):
    score = model.check(RUDE).scores[label]
    others = dict.fromkeys(LABELS, 1)
    comity.load(model, thresholds=others | {label: score}).save(tmp_path / "m.comity")
    ruled = comity.load(tmp_path / "m.comity")
    assert ruled.check(RUDE)[1:] == ("hate" if label == "identity_attack" else "offensive", True, True)
    assert ruled.explain(RUDE).label == label
    assert ruled.with_rules(thresholds={label: (1 + score) / 2}).check(RUDE)[1:] == ("neither", False, True)


def test_profanity_flags_only_once_its_threshold_is_set(model, tmp_path):
    text, quiet = (
        "this is fucking great",
        model.with_rules(thresholds={name: 1 for name in LABELS if name != "profanity"}),
    )
    assert quiet.check(text).scores["profanity"] >= model.thresholds["profanity"]
    for ruled, flagged in (
        (quiet, False),
        (quiet.with_rules(thresholds={"obscene": model.thresholds["profanity"]}), True),
    ):
        ruled.save(tmp_path / "m.comity")
        for each in (ruled, comity.load(tmp_path / "m.comity", thresholds={"threat": 1})):
            assert (each.check(text).flagged, "fucking" not in each.redact(text)) == (flagged, flagged)


@pytest.mark.parametrize(
    ("entry", "text", "redacted"),
    [
        ("c++", "I like C++, and c too.", "I like ***, and c too."),
        ("c++", "vitamin c", None),
        ("c++", "grade c+", None),
        ("c#", "né c# or c++", "né ** or c++"),
        ("#ad", "an ad, and #ad", "an ad, and ***"),
        (".net", "a net for asp.net", "a net for asp****"),
        ("$5 off", "get $5 off, not 5 off", "get ******, not 5 off"),
        ("learn c++", "learn c or learn c++", "learn c or *********"),
        ("kiwi", "#kiwi and kiwi+", "#**** and ****+"),
        ("👍", "fine 👍🏿", "fine **"),
        ("👍 up", "👍🏻 up", "*****"),
        ("👍🏿", "fine 👍🏻 👍", None),
    ],
)
def test_signs_and_skin_tones(model, entry, text, redacted):
    ruled = model.with_rules(block=[entry])
    assert (ruled.check(text).flagged, ruled.redact(text)) == (redacted is not None, redacted or text)


def test_signs_beside_other_entries(model):
    assert model.with_rules(block=["c", "c++"], allow=["tea"]).redact("tea and c++ and c") == "tea and *** and *"
    assert model.with_rules(block=["c"], allow=["c++"]).check_many(["c++", "c"]).flagged == [False, True]


def test_the_next_texts_signs_do_not_count(model):
    texts = pa.array(["vitamin c", "++ good", "room #", "ad"])
    assert model.with_rules(block=["c++", "#ad"]).check_many(texts).flagged == [False] * 4


def test_spoiler_marks_hide_no_blocked_word():
    assert trained("svm").with_rules(block=["kiwi"]).redact("thanks, k||iw||i") == "thanks, ********"


def test_a_blocked_word_flags_in_any_language_and_blames_only_itself(model):
    for each in (model, adapted(), trained("svm"), trained("svm", "labels")):
        ruled = each.with_rules(block=["զբոսանքի"])
        assert ruled.check(ARMENIAN)[2:] == (True, True)
        assert ruled.redact(ARMENIAN) == ARMENIAN.replace("զբոսանքի", "********")
        assert [passage.flagged for passage in ruled.passages(ARMENIAN)] == [True]


@pytest.mark.parametrize(
    ("text", "left"),
    [
        ("> one\n>> two\n   > three\nmine", "mine"),
        ("&gt; one\r\nmine", "mine"),
        ("mine\r> one\rtoo", "mine too"),
        ("> one\u2028mine", "mine"),
        ("> oneNEWLINE_TOKENmine", "NEWLINE_TOKENmine"),
        ("<p>&gt; one<p>mine<br>&gt; two", "<p> <p>mine<br>"),
        ("a [quote=sam]né[/QUOTE] b [code]x[/code] c", "a b c"),
        ("a [quote]one [quote]two[/quote] three[/quote] b", "a b"),
        ('a <blockquote class="x">one <q>two</q></blockquote> b <pre>x</pre>', "a b"),
        ("a\n```python\nx\n```\nb ```y``` c", "a b c"),
        ("a\n~~~sh\nx\n~~~\nb", "a b"),
        ("[quote]mine [quote]one[/quote] too", "[quote]mine too"),
        *[
            (text, text)
            for text in (
                "3 > 2",
                ">!my spoiler!<",
                "[quote]never closed",
                "never opened[/quote]",
                "``` never closed",
                "[quote]mismatched</blockquote>",
                "signed ~~~~ and again ~~~~",
                'plain "marks" and `code`',
            )
        ],
    ],
)
def test_what_counts_as_a_quotation(text, left):
    assert unquoted(text) == left


def test_quotations_count_unless_they_are_ignored(model, tmp_path):
    comity.load(ignore_quotes=True, block=["kiwi"]).save(tmp_path / "m.comity")
    ruled = comity.load(tmp_path / "m.comity")
    assert [each.check(QUOTING).flagged for each in (model, ruled, ruled.with_rules(ignore_quotes=False))] == [
        True,
        False,
        True,
    ]
    assert ruled.check_many(["> a kiwi", f"> {ARMENIAN}\nThanks.", "[quote]", f"{RUDE}[/quote]"]).flagged == [
        False,
        False,
        False,
        True,
    ]
    assert ruled.redact("[quote]né, you idiot[/quote] No, you idiot") == "[quote]né, you idiot[/quote] No, you *****"


@pytest.mark.parametrize(
    ("opening", "closing"),
    [
        ("[quote]", "[/quote]"),
        ("[quote][code]", "[/quote][/code]"),
        ("[quote=", "<q "),
        ("`", "~"),
        ("\n>", "<br"),
        (">", " "),
    ],
)
def test_hostile_markup_takes_linear_time(opening, closing):
    text, started = opening * 50_000 + closing * 50_000, time.process_time()
    unquoted(text)
    assert time.process_time() - started < 5  # a quadratic search takes minutes


PIECES = [
    *"c+# \n>.",
    "ad",
    "kiwi",
    "tea ",
    " you idiot. ",
    "The bus is late. ",
    "👍",
    "🏿",
    "[q",
    "[quote]",
    "[/quote]",
    "```",
    "дурак ",
]


@pytest.fixture(scope="module")
def ruled(model):
    rules = {"block": ["c++", "#ad", "kiwi", "👍", "c c"], "allow": ["tea", "late. you"], "ignore_quotes": True}
    return [each.with_rules(**rules) for each in (model, trained("svm"), bilingual())]


@given(st.lists(st.lists(st.sampled_from(PIECES), max_size=12).map("".join), min_size=1, max_size=4))
def test_rules_hold_for_any_text_in_any_batch(ruled, texts):
    for model in ruled:
        expected = as_json(map(model.check, texts))
        assert as_json(model.check_many(texts)) == as_json(model.check_many(pa.array(texts), passages=True)) == expected
        for text in texts:
            assert model.check_with_spans(text)[1] == model.explain(text).spans
            assert len(model.redact(text)) == len(text)
