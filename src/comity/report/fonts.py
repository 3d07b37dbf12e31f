"""Fonts for any script, and words for the characters that no installed font can draw."""

import functools
import unicodedata
from collections.abc import Iterable

from matplotlib import font_manager

BASE_FAMILY = "DejaVu Sans"


@functools.cache
def _characters(path: str) -> frozenset[int]:
    try:
        font = font_manager.get_font(path)
    except (OSError, RuntimeError):
        return frozenset()
    return frozenset(font.get_charmap()) if font.scalable else frozenset()


@functools.cache
def _fonts() -> dict[str, str]:
    """Family to file: Matplotlib's own font first, then the system's upright ones, sans-serif before others."""
    entries = [
        entry
        for entry in font_manager.fontManager.ttflist
        if entry.style == "normal"
        and entry.weight == 400
        and "mpl-data" not in entry.fname
        and "Color" not in entry.name
    ]
    entries.sort(key=lambda entry: ("Sans" not in entry.name, "Mono" in entry.name, entry.name))
    return {entry.name: entry.fname for entry in entries} | {BASE_FAMILY: font_manager.findfont(BASE_FAMILY)}


@functools.cache
def _family_for(character: str) -> str | None:
    return next(
        (family for family in (BASE_FAMILY, *_fonts()) if ord(character) in _characters(_fonts()[family])), None
    )


def families_for(text: str) -> list[str]:
    return list(dict.fromkeys([BASE_FAMILY, *filter(None, map(_family_for, text))]))


def single_font(texts: Iterable[str]) -> str:
    """The file of the font that can draw the most of these texts."""
    texts = list(texts)
    paths = [_fonts()[family] for family in families_for("".join(texts))]
    return max(paths, key=lambda path: sum(_characters(path).issuperset(map(ord, text)) for text in texts))


def drawable(text: str, font: str | None = None) -> str:
    """The text with each character that the font lacks (by default, that all lack) named, as in ":pile of poo:"."""

    def drawn(character: str) -> str:
        if character == "\n" or (ord(character) in _characters(font) if font else _family_for(character)):
            return character
        if unicodedata.category(character) == "So":
            return f":{unicodedata.name(character, 'symbol').lower()}:"
        return f"[U+{ord(character):04X}]" if character.isprintable() else ""

    return "".join(map(drawn, text))
