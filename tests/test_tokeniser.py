import numpy as np
import pytest
from hypothesis import example, given
from hypothesis import strategies as st

from comity.text.packing import Packed, TextColumn, character_offsets, pack_one
from comity.text.tokens import Spellings, Tokeniser

split = Tokeniser().split
FRAGMENTS = [
    *"aAbisNTwh1305 \n.,!?\"':/@#$*_~`<>&;-(|\\",
    *[
        "ooo",
        "www.",
        "http://",
        "RT ",
        "&amp;",
        "&#128514;",
        "&#x",
        "NEWLINE_TOKEN",
        "<b>",
        "||",
        ">!",
        "!<",
        "word",
        "don't",
        "a b c",
        "x" * 15,
    ],
    *["é", "\u0301", "\u200b", "\u200d", "о", "你", "ก", "ั", "🇺", "👍", "🏿", "ß", "ﬃ", "\ud83d", "\0", "…", "’"],
    *["año", "sık", "ééè", "İ", "Жж", "дурак", "कि", "한", "ع", "َ", "<h1>", "5||5||"],
]
tricky = st.lists(st.sampled_from(FRAGMENTS), max_size=25).map("".join)
any_text = st.one_of(tricky, st.text(st.characters(exclude_categories=[]), max_size=60))


@pytest.mark.parametrize(
    ("text", "tokens"),
    [
        ("RT @some_one: Look https://a.example/x?y=1 now", "@user look <link> now"),
        ("#GoHomeNow #plain", "go home now plain"),
        ("fish &amp; chips &#128514;&#x1F602; caf&eacute; AT&T", "fish chips 😂 😂 cafe at t"),
        ("Don't, won’t; 'quoted'", "don't won't quoted"),
        ("nooooooo WAYYYYY!!!!!!", "nooo wayyy !"),
        ("f**k sh*t f***", "f**k sh*t f***"),
        ("**very bad** and *so* is **it**", "very bad and so is it"),
        ("oneNEWLINE_TOKENNEWLINE_TOKENtwoTAB_TOKENthree", "one two three"),
        ("ok👍🏿👍 ❤️ 👨‍👩‍👧", "ok 👍🏿 👍 ❤ 👨‍👩‍👧"),
        ("a<br>b <idiot>", "a b idiot"),
        ("<li>one</li><li>t<i>w</i>o</li>", "one two"),
        ("<DIV><h1>one</h1>two</div>three<div/>four <h7> <dive>", "one two three four h7 dive"),
        ("你好。สวัสดี", "你 好 . ส วั ส ดี"),
        ("Straße नमस्ते مرحبا 안녕", "strasse नमस्ते مرحبا 안녕"),
        ("año ano sık sik imbécil", "año ano sık sik imbecil"),
        ("أَنْتَ كبـــير ज़रा ёж 這個", "انت كبير जरा еж 这 个"),
        ("дypaк, д у р а к", "дурак дурак"),
    ],
)
def test_social_text_and_scripts(text, tokens):
    assert split(text) == tokens.split(" ")


@pytest.mark.parametrize(
    "disguise",
    [
        *[
            "IDIOT",
            "i\u200bdi\u00adot",
            "i\u0336d\u0336i\u0336o\u0336t\u0336",
            "ídïøt",
            "ｉｄｉｏｔ",
            "𝓲𝓭𝓲𝓸𝓽",
            "ⓘⓓⓘⓞⓣ",
            "ɪᴅɪᴏᴛ",
        ],
        *["🅸🅳🅸🅾🆃", "🇮 🇩 🇮 🇴 🇹", "іdіоt", "ΙDΙΟΤ", "1d10t", "id!ot", "i d i o t", "i.d.i.o.t", "i-d-i-o-t", "i_d_i_o_t"],
        *["id**io**t", "**id**iot", "id~~io~~t", "id_io_t", "id<b>io</b>t", "&#105;diot"],
    ],
)
def test_a_disguise_is_undone_and_located(disguise):
    text = f"né such {disguise} here"
    tokens = Tokeniser()(pack_one(text))
    assert tokens.words.to_list() == ["ne", "such", "idiot", "here"]
    start, end = character_offsets(text, tokens.byte_ranges)[2]
    assert text[start:end] == disguise.removeprefix("**")


@pytest.mark.parametrize("disguise", ["id||io||t", "||id||iot", "i||d||i||o||t", "id>!io!<t", "||idiot||"])
def test_spoiler_marks_hide_no_word(disguise):
    for padding in ("", " and so on" * 10):  # the general path, and the short cut
        assert split(f"an {disguise} here{padding}")[:3] == ["an", "idiot", "here"]


def test_a_lone_pair_of_bars_parts_words_and_version_1_keeps_its_rules():
    assert split("if ready||waiting") == ["if", "ready", "waiting"]
    assert Tokeniser(version=1).split("id||io||t") == ["id", "io", "t"]
    assert Tokeniser(version=1).split("one<li>two") == ["onetwo"]
    assert Tokeniser(version=1).split("<div><h1>") == ["div", "h1"]


def test_symbols_for_letters():
    assert split("lo$er b@stard @ttack k1ll ki11er") == ["loser", "bastard", "attack", "kill", "killer"]


@pytest.mark.parametrize(
    "text",
    [
        "3.14 1,000,000 12:30 10000",
        "1st mp3 h1n1 x86 1080p b2b covid19 i18n",
        "viii xxiii",
        "🇺🇸 🇩🇪",
        "привет сор оса",
        "καλημέρα ναι",
        "u r a pal",
    ],
)
def test_honest_text_is_left_alone(text):
    assert split(text) == text.split()


def test_honest_punctuation_parts_words():
    assert (
        " ".join(split("wow!great my_long_name x, y, z $5 $TSLA U.S.A.")) == "wow ! great my long name x y z 5 tsla usa"
    )


def test_options():
    assert Tokeniser(keep_accents=True).split("Các bạn") == ["các", "bạn"]
    tokens = Tokeniser(r"\w\w+")(pack_one("é Été, a b2"))
    assert tokens.words.to_list() == ["été", "b2"]
    assert character_offsets("é Été, a b2", tokens.byte_ranges).tolist() == [[2, 5], [9, 11]]


@given(any_text)
def test_tokens_are_ordered_ranges_of_the_text(text):
    tokens = Tokeniser()(pack_one(text))
    places = character_offsets(text, tokens.byte_ranges)
    assert (np.diff([0, *places.ravel(), len(text)]) >= 0).all()
    assert (places[:, 1] > places[:, 0]).all()
    words = tokens.words.to_list()
    assert all(word and not any(map(str.isspace, word)) for word in words)
    assert (Spellings.of(words).keys == tokens.words.keys).all()


@given(tricky, st.sampled_from([Tokeniser(), Tokeniser(version=1), Tokeniser(keep_accents=True)]))
@example("5||5||", Tokeniser())
def test_the_short_cut_gives_the_general_tokens(text, tokeniser):
    data = pack_one(text).data[:79]  # too near the buffer's end for the short cut
    offsets, padded = np.array([0, len(data)]), np.frombuffer(data.tobytes() + b"z" * 100, np.uint8)
    general, quick = tokeniser(Packed(data, offsets)), tokeniser(Packed(padded, offsets))
    assert quick.words.to_list() == general.words.to_list()
    assert (quick.byte_ranges == general.byte_ranges).all()
    assert (quick.words.kinds == general.words.kinds).all()
    assert (quick.words.keys == general.words.keys).all()


@given(st.lists(any_text, min_size=1, max_size=6))
def test_neighbours_in_a_batch_change_nothing(texts):
    tokens = Tokeniser()(TextColumn(texts).pack(range(len(texts)))[0])
    words = tokens.words.to_list()
    assert [words[start:stop] for start, stop in zip(tokens.rows, tokens.rows[1:], strict=False)] == list(
        map(split, texts)
    )


@given(st.binary(max_size=200))
def test_invalid_utf8_stays_in_bounds(content):
    tokens = Tokeniser()(Packed(np.frombuffer(content, np.uint8), np.array([0, len(content)])))
    assert tokens.byte_ranges.max(initial=0) <= len(content)
    assert len(tokens.words.to_bytes()) <= 3 * len(content)


def test_every_character_fits_the_buffers():
    texts = [chr(code) * 2 for code in range(0x20000)]
    column = TextColumn(texts)
    for packed in (packed for chunk in column.chunks for packed in column.pack(chunk)):
        tokens = Tokeniser()(packed)
        spelled = np.diff(tokens.words.marks[tokens.rows, 2])
        assert (spelled <= 3 * (np.diff(packed.offsets) - 1)).all()


def test_a_huge_word_or_run_is_read_whole():
    assert "".join(split("ab" * 50_000)) == "ab" * 50_000
    assert "".join(split("a b " * 25_000)) == "ab" * 25_000
