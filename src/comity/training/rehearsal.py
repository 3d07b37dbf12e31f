"""Ordinary text, on which an adapted model should go on answering as its parent does."""

import json
import lzma
from functools import cache
from pathlib import Path
from typing import NamedTuple

SENTENCES = Path(__file__).with_name("sentences.json.xz")


class Sentences(NamedTuple):
    """Model-written, in one language. Only `rehearsed` is trained on, so the others can check the result."""

    rehearsed: list[str]
    harmless: list[str]
    abusive: list[str]


@cache
def sentences() -> dict[str, Sentences]:
    """By language code."""
    return {code: Sentences(**own) for code, own in json.loads(lzma.decompress(SENTENCES.read_bytes())).items()}
