"""Where texts are cut, whatever the model."""

import numpy as np
import pyarrow as pa
import pytest
from hypothesis import given
from hypothesis import strategies as st

from comity.text.corpus import Corpus
from comity.text.packing import Packed, TextColumn, character_offsets, pack_one
from comity.text.passages import CONTINUES, FIRST, LONGEST_SENTENCE, STOP, sentences
from comity.text.tokens import Tokeniser

FRAGMENTS = [
    *" \n\r.!?\"'()<>&|,",
    *[
        "word ",
        "The ",
        "a",
        "I",
        "Dr. ",
        ". ",
        "... ",
        "\n\n",
        "<p>",
        "<br",
        "</div>",
        "NEWLINE_TOKEN",
        "&quot;",
        "&#10;",
    ],
    *[
        "…",
        "。",
        "।",
        "“",
        "”",
        "\u2028",
        "\xa0",
        "你",
        "é",
        "🙂",
        "\ud83d",
        "http://a.b",
        "3.14",
        "so it goes on " * 7,
    ],
]
tricky = st.lists(st.sampled_from(FRAGMENTS), max_size=25).map("".join)
any_text = st.one_of(tricky, tricky, st.text(st.characters(exclude_categories=[]), max_size=60))
tokenisers = st.sampled_from([Tokeniser(), Tokeniser(version=1), Tokeniser(r"\w+"), Tokeniser(r"\S+ ?")])


def read(packed, tokeniser=None):
    tokens = (tokeniser or Tokeniser())(packed)
    passages = sentences(tokens).windowed()
    return tokens, passages, passages.byte_ranges(tokens)


def cut(text):
    return [text[start:end] for start, end in character_offsets(text, read(pack_one(text))[2])]


@pytest.mark.parametrize(
    "marked",
    [
        "One here.| Two here!| Three here?!| Four",
        "it works.| so does this",
        "你好。|再见！|好吗？|好",
        "これは本です｡|はい",
        "यह घर है।| वह पेड़ है॥| ठीक",
        "هل هذا جيد؟| نعم۔| حسنا",
        "Τι κάνεις\u037e| Καλά",
        "Բարեւ ձեզ։| Լավ",
        "ሰላም ነው።| እሺ",
        "ကောင်းတယ်။| ဟုတ်",
        "សួស្តី។| បាទ",
        "Привет, друг.| Как дела?",
        "Hola.| ¿Qué tal?| ¡Bien!",
        "Ask Dr. Smith or J. Doe vs. them.| Then go.",
        "It is 3.14 at example.com or https://a.example/b?c today.| Next",
        "Wait... what is it?| Well…| Fine then.",
        "That is fine. 🙂🙂| Next one",
        "(One here.)| [Two here.]| Three",
        'He said "Stop. Go away." and left.| Then I did.',
        "He said “Stop. Go away.”| Then I did.",
        "他说：“你好。再见。”|好。",
        'A 5" nail.| A 6" nail.',
        'He said "stop.| Nobody did.|\nThe end" came.',
    ],
)
def test_sentence_ends(marked):
    for padding in ([], ["and so on " * 9 + "on"]):  # the general path, and the short cut
        assert cut("\n".join([marked.replace("|", ""), *padding])) == [*map(str.strip, marked.split("|")), *padding]


@pytest.mark.parametrize(
    "end", ["\n", "\r\n", "\r", "\v", "\f", "\n\n \n", "NEWLINE_TOKEN", "<br/>", "</P><p>", "<li>"]
)
def test_line_ends(end):
    assert cut(f"one <b>line</b> here{end}another one{end}") == ["one <b>line</b> here", "another one"]


@pytest.mark.parametrize("end", ["\x85", "\u2028", "\u2029"])
def test_line_ends_beyond_ascii(end):
    assert [each.strip() for each in cut(f"one line{end}another one")] == ["one line", "another one"]


@pytest.mark.parametrize("gap", ["&nbsp;", "&#10;", "\xa0", "\u2028"])
def test_a_range_holds_no_part_of_the_gap(gap):
    assert cut(f"One here.{gap}Two here.") == ["One here.", "Two here."]


def test_a_long_quotation_is_cut():
    assert len(cut('"' + "This goes on for a while. " * 20 + '"')) == 20


@pytest.mark.parametrize(
    ("text", "continues"),
    [
        ("I. Will. Go. Away. Right now please, you. Thanks", [0, 1, 1, 0, 0]),
        ("You fool! Bye", [0, 0]),
        ("go\naway\n\nnow", [0, 1, 1]),
        ("this is a line that was much too long and so is\r\nwrapped on to the next", [0, 1]),
        ("this is a line that was much too long and so is\n\nfollowed by a paragraph", [0, 0]),
        ("a line of chat\nand then another one", [0, 0]),
        ("Done.\nNext we go home", [0, 0]),
    ],
)
def test_fragments_and_wrapped_lines_are_context_for_what_follows(text, continues):
    assert read(pack_one(text))[1].table[:, CONTINUES].tolist() == continues


@pytest.mark.parametrize("size", [LONGEST_SENTENCE, LONGEST_SENTENCE + 1, 60, 61, 500])
def test_any_13_tokens_of_run_on_text_share_a_window(size):
    table = read(pack_one("word " * size))[1].table
    assert (len(table) > 1) == (size > LONGEST_SENTENCE)
    assert all(((table[:, FIRST] <= first) & (first + 13 <= table[:, STOP])).any() for first in range(size - 12))


@given(any_text, tokenisers)
def test_passages_are_ordered_and_hold_every_token(text, tokeniser):
    tokens, (table, rows), places = read(pack_one(text), tokeniser)
    firsts, stops = table[:, FIRST], table[:, STOP]
    assert (rows.tolist(), firsts[0], stops[-1], table[0, CONTINUES]) == ([0, len(table)], 0, tokens.rows[1], 0)
    assert (firsts[1:] <= stops[:-1]).all()
    assert (stops - firsts <= LONGEST_SENTENCE).all()
    assert (np.diff(table[:, [FIRST, STOP]], axis=0) > 0).all()
    assert (np.diff(places, axis=0) > 0).all()
    assert ((places[1:, 0] >= places[:-1, 1]) | (firsts[1:] < stops[:-1])).all()
    data = tokens.texts.data.tobytes()
    for (start, end), first, stop in zip(places, firsts, stops, strict=True):
        assert 0 <= start <= end <= len(data)
        assert ((start <= tokens.byte_ranges[first:stop]) & (tokens.byte_ranges[first:stop] <= end)).all()
        data[start:end].decode(errors="surrogatepass")  # no character is cut in two


@given(tricky)
def test_the_short_cut_gives_the_general_passages(text):
    data = pack_one(text).data[:79]  # too near the buffer's end for the short cut
    offsets, padded = np.array([0, len(data)]), np.frombuffer(data.tobytes() + b"z" * 100, np.uint8)
    (_, general, general_places), (_, quick, quick_places) = read(Packed(data, offsets)), read(Packed(padded, offsets))
    assert (quick.table.tolist(), quick_places.tolist()) == (general.table.tolist(), general_places.tolist())


@given(st.lists(any_text, min_size=1, max_size=6), st.sampled_from([list, pa.array]))
def test_neighbours_in_a_batch_change_nothing(texts, container):
    texts = [text.encode(errors="replace").decode() for text in texts]
    (packed,) = TextColumn(container(texts)).pack(range(len(texts)))
    tokens, (table, rows), places = read(packed)
    for row, text in enumerate(texts):
        (_, alone, alone_places), own = read(pack_one(text)), slice(rows[row], rows[row + 1])
        assert (table[own] - [tokens.rows[row], tokens.rows[row], 0, 0]).tolist() == alone.table.tolist()
        assert (places[own] - packed.offsets[row]).tolist() == alone_places.tolist()


@given(st.lists(tricky, min_size=1, max_size=5))
def test_training_sees_the_passages_that_scoring_does(texts):
    corpus = Corpus.of(texts, Tokeniser(), by_passage=True).take(np.arange(len(texts))[::-1])
    expected = read(TextColumn(texts[::-1]).pack(range(len(texts)))[0])[1]
    assert [array.tolist() for array in corpus.passages] == [array.tolist() for array in expected]


@given(st.binary(max_size=200))
def test_invalid_utf8_stays_in_bounds(content):
    assert read(Packed(np.frombuffer(content, np.uint8), np.array([0, len(content)])))[2].max() <= len(content)


@pytest.mark.parametrize("unit", ["\n", ".", '"', '"a', "ab.\n", "。", "你。", "<p", "&", "N", ". 🙂"])
def test_a_text_of_nothing_but_breaks_fits_the_buffers(unit):
    tokens, passages, _ = read(pack_one(unit * 20_000))
    assert passages.table[-1, STOP] == tokens.rows[1]
