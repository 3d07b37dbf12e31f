"""Sentences as comity cuts them, so that the network is trained on what it will be shown."""

from collections.abc import Iterable

from comity.text.packing import TextColumn, character_offsets, pack_one
from comity.text.passages import sentences
from comity.text.tokens import Tokeniser


def sentence_ranges(text: str) -> list[list[int]]:
    tokens = Tokeniser()(pack_one(text))
    return character_offsets(text, sentences(tokens).byte_ranges(tokens)).tolist()


def all_sentences(texts: Iterable[str]) -> list[str]:
    """The distinct ones."""
    column, found = TextColumn(texts), []
    for tokens in (Tokeniser()(packed) for chunk in column.chunks for packed in column.pack(chunk)):
        data = tokens.texts.data.tobytes()
        found += [data[start:end].decode() for start, end in sentences(tokens).byte_ranges(tokens).tolist()]
    return list(dict.fromkeys(filter(None, found)))
