"""The compiled chain gives what the pipeline's steps give when Python calls them one by one."""

import gc
from concurrent.futures import ThreadPoolExecutor

import numpy as np
import pytest
from conftest import ARMENIAN, FLAGS, TEXTS, adapted, as_json, bilingual
from hypothesis import given
from hypothesis import strategies as st

import comity
from comity.compiled.pinned import Pinned
from comity.model import chain, views
from comity.text.joining import LONGEST_WORD, Vocabulary
from comity.text.packing import TextColumn, pack_one
from comity.text.passages import LANGUAGE, Passages
from comity.text.tokens import Spellings, Tokeniser

BUNDLED = comity.load()
PARTS = [
    *FLAGS,
    *TEXTS[:6],
    "Какой же ты глупый дурак.",
    "спасибо за помощь друг",
    "你好你好",
    "\n",
    "…",
    "\ud83d",
    "x",
]
posts = st.lists(st.sampled_from(PARTS) | st.text(max_size=20), max_size=12).map(" ".join)


def assert_as_read(model, texts, language=None):
    column, pipeline = TextColumn(texts), model.pipeline
    for piece in (piece for chunk in column.chunks for piece in column.pack(chunk)):
        quick, full = pipeline.results(piece, language=language), pipeline.read(piece, language=language)
        assert isinstance(quick, chain.Results)
        for name in ("scores", "choices", "languages"):
            np.testing.assert_array_equal(getattr(quick, name), getattr(full, name))


@pytest.mark.parametrize("make", [lambda: BUNDLED, bilingual, adapted])
@given(texts=st.lists(posts | st.none(), min_size=1, max_size=6), is_hinted=st.booleans())
def test_any_texts_get_the_results_of_a_full_reading(make, texts, is_hinted):
    model = make()
    hint = model.languages[-1] if is_hinted else None
    assert_as_read(model, texts, hint)
    full = [views.verdict(model.pipeline, model.pipeline.read(pack_one(text), language=hint)) for text in texts]
    assert as_json(model.check(text, language=hint) for text in texts) == as_json(full)


@pytest.mark.parametrize("unit", ["", "!\n", "a\n", "@a", 'я."?', "дурак idiot ", f"{ARMENIAN} ", "你"])
def test_the_buffers_hold_the_densest_texts(unit):
    longest = unit * ((chain.LONGEST_TEXT - 1) // max(len(unit.encode()), 1))
    assert_as_read(bilingual(), [longest, "you idiot", longest])
    assert_as_read(bilingual(), [unit * 9] * 3000)


@pytest.mark.parametrize("excess", [-1, 0, 1])
def test_a_text_is_read_to_its_end_on_either_side_of_the_limit(excess):
    text = "You are a stupid idiot".rjust(chain.LONGEST_TEXT + excess)
    assert BUNDLED.check(text).flagged
    assert BUNDLED.check_many(["Thanks.", text, "Thanks."]).flagged == [False, True, False]


def test_threads_share_a_model_that_has_yet_to_meet_its_second_language():
    texts = PARTS * 40
    model = bilingual().with_rules()
    with ThreadPoolExecutor(4) as pool:
        assert as_json(pool.map(model.check, texts)) == as_json(bilingual().check_many(texts, spans=True))


def test_the_chain_and_python_share_each_kernel():
    bilingual().check(text := "You idiot. Какой же ты глупый дурак.")
    bilingual().passages(text)
    for kernel in (chain.cut, chain.identify, chain.look_up, chain.number_passages, chain.score, chain.take_worst):
        assert len(kernel.signatures) == 1


def test_pinned_rows_keep_their_type():
    pinned = Pinned((np.zeros(3, np.int32), 1), 2)
    for other in (np.zeros(3, np.int8), np.zeros((3, 1), np.int32), np.zeros(6, np.int32)[::2]):
        with pytest.raises(TypeError):
            pinned[1] = (other, 1)


def test_explaining_leaves_the_collector_running():
    assert BUNDLED.explain("You are a stupid idiot.").spans
    assert gc.isenabled()


@given(
    st.lists(st.text("一二三", min_size=1, max_size=5), unique=True, max_size=12),
    st.lists(st.text("一二三", max_size=12), min_size=1, max_size=3),
    st.randoms(),
)
def test_characters_take_the_longest_word_wherever_passages_end(words, texts, chance):
    expected = []
    for text in texts:
        while text:
            word = next((text[:size] for size in range(LONGEST_WORD, 0, -1) if text[:size] in words), text[0])
            expected += [words.index(word) if word in words else -1] * len(word)
            text = text.removeprefix(word)
    tokens = Tokeniser()(TextColumn(texts).pack(range(len(texts)))[0])
    bounds = np.union1d(tokens.rows, [place for place in range(len(expected)) if chance.random() < 0.3])
    table = Passages.whole(bounds).table
    table[:, LANGUAGE] = chance.choices([0, 1], k=len(table))
    numbers = Vocabulary.of(Spellings.of(words).keys).numbers(tokens.words, tokens.rows, table, 1)
    assert numbers.tolist() == (expected * np.repeat(table[:, LANGUAGE], np.diff(bounds.astype(int)))).tolist()
