"""Reading one character: UTF-8, HTML entities, and what Unicode says about it.

The tables are built by recipes/unicode_tables.py and shipped, so that tokens do not change with the
Unicode version of whichever Python runs a model.
"""

import functools
from pathlib import Path

import numpy as np
from numpy.typing import NDArray

from comity.compiled.jit import helper, inlined
from comity.compiled.keys import new_table
from comity.compiled.machine import store_eight

TABLES = Path(__file__).with_name("unicode.npz")

# Classes of character. The order matters: LATIN to MARK make up words.
SPACE, INVISIBLE, SYMBOL, LATIN, LETTER, DIGIT, MARK, UNSPACED, EMOJI, SKIN_TONE, REGIONAL = range(11)

# The table's columns: a class, the ASCII letter that the character passes for (or 0), and up to three
# code points that it folds to. Rows past PLANES_END hold HTML entities: a name in two halves, a code point.
CLASS, LOOKS_LIKE, FOLDED = 0, 1, 2
MAX_FOLDED = 3
PLANES_END = 0x20000

_NEWLINE_MARKER = np.frombuffer(b"NEWLINE_TOKEN", np.uint8)
_TAB_MARKER = np.frombuffer(b"TAB_TOKEN", np.uint8)
_BLANK = ord(" ")


@functools.cache
def unicode_table(version: int) -> NDArray:
    """Version 2 also evens out the spelling of Arabic, Hindi, Russian and Chinese."""
    with np.load(TABLES) as tables:
        table = np.ascontiguousarray(tables["columns"].T)
        if version >= 2:
            table[tables["changed"]] = tables["changes"]
    return table


@functools.cache
def accented_words() -> NDArray:
    """A hash table of the words that would become other words without their accents, such as "año"."""
    with np.load(TABLES) as tables:
        return new_table(tables["accented"])


def byte_set(members: str) -> NDArray:
    """For each byte, whether it is one of some text's."""
    return np.isin(np.arange(256), list(members.encode()))


@inlined
def is_letter(code: int) -> bool:
    """Whether a byte or code point is an ASCII letter."""
    return ord("a") <= code | 0x20 <= ord("z")


@inlined
def is_digit(code: int) -> bool:
    return ord("0") <= code <= ord("9")


@inlined
def is_capital(code: int) -> bool:
    return ord("A") <= code <= ord("Z")


@inlined
def byte_at(data: NDArray, position: int, end: int) -> int:
    """The byte at a position; past the end of the text, a space."""
    return np.int64(data[np.uint64(position)]) if position < end else _BLANK


@inlined
def starts_with(data: NDArray, position: int, end: int, prefix: NDArray, set_bits: int) -> bool:
    matched = 0
    while matched < prefix.size and byte_at(data, position + matched, end) | set_bits == prefix[matched]:
        matched += 1
    return matched == prefix.size


@inlined
def class_of(table: NDArray, code: int) -> int:
    if code < PLANES_END:
        return np.int64(table[np.uint64(code), CLASS])
    return UNSPACED if code < 0x40000 else INVISIBLE if 0xE0000 <= code < 0xE1000 else SPACE


@inlined
def folded(table: NDArray, code: int) -> int:
    """The first code point that a character folds to."""
    return np.int64(table[np.uint64(code), FOLDED]) if code < PLANES_END else code


@inlined
def read(data: NDArray, position: int, end: int, table: NDArray) -> tuple[int, int]:
    """The code point at a position, and the position after it. Past the end, a space."""
    byte = byte_at(data, position, end)
    if byte < 0x80:
        is_plain = byte != ord("&") and byte != ord("N") and byte != ord("T")
        return (byte, position + 1) if is_plain else _read_escape(data, position, end, table)

    def tail(offset: int) -> int:
        return np.int64(data[np.uint64(position + offset)]) & 0x3F

    if 0xC2 <= byte < 0xE0 and position + 2 <= end:
        return (byte & 0x1F) << 6 | tail(1), position + 2
    if 0xE0 <= byte < 0xF0 and position + 3 <= end:
        return (byte & 0xF) << 12 | tail(1) << 6 | tail(2), position + 3
    if 0xF0 <= byte <= 0xF4 and position + 4 <= end:
        return (byte & 0x7) << 18 | tail(1) << 12 | tail(2) << 6 | tail(3), position + 4
    return _BLANK, position + 1


@helper
def _read_escape(data: NDArray, position: int, end: int, table: NDArray) -> tuple[int, int]:
    byte = np.int64(data[position])
    if byte == ord("&"):
        return _read_entity(data, position, end, table)
    # Wikipedia's Detox corpus writes line breaks and tabs as words, glued to their neighbours.
    marker = _NEWLINE_MARKER if byte == ord("N") else _TAB_MARKER
    if starts_with(data, position, end, marker, 0):
        return ord("\n") if byte == ord("N") else _BLANK, position + marker.size
    return byte, position + 1


@inlined
def _read_entity(data: NDArray, position: int, end: int, table: NDArray) -> tuple[int, int]:
    cursor, code = position + 1, 0
    if byte_at(data, cursor, end) == ord("#"):
        base = 16 if byte_at(data, cursor + 1, end) | 0x20 == ord("x") else 10
        cursor += 2 if base == 16 else 1
        while cursor < position + 12:
            byte = byte_at(data, cursor, end)
            digit = byte - ord("0") if is_digit(byte) else (byte | 0x20) - ord("a") + 10
            if not (is_digit(byte) or is_letter(byte)) or digit >= base:
                break
            code, cursor = code * base + digit, cursor + 1
    else:
        name = 0
        while cursor < position + 9 and ord("0") <= byte_at(data, cursor, end) <= ord("z"):
            if data[cursor] == ord(";"):
                break
            name, cursor = name << 7 | data[cursor], cursor + 1
        if byte_at(data, cursor, end) == ord(";"):
            for row in range(PLANES_END, len(table)):
                if table[row, 0] == name >> 28 and table[row, 1] == name & 0xFFFFFFF:
                    code = table[row, 2]
                    break
    if 0 < code <= 0x10FFFF and byte_at(data, cursor, end) == ord(";"):
        return code, cursor + 1
    return ord("&"), position + 1


@inlined
def write(letters: NDArray, position: int, code: int) -> int:
    """Write a code point as UTF-8 and return the position after it. Eight bytes are overwritten."""
    if code < 0x80:
        encoded, size = np.int64(code), 1
    elif code < 0x800:
        encoded, size = 0x80C0 | code >> 6 | (code & 0x3F) << 8, 2
    elif code < 0x10000:
        encoded, size = 0x8080E0 | code >> 12 | (code & 0xFC0) << 2 | (code & 0x3F) << 16, 3
    else:
        encoded, size = 0x808080F0 | code >> 18 | (code & 0x3F000) >> 4 | (code & 0xFC0) << 10 | (code & 0x3F) << 24, 4
    store_eight(letters, position, encoded)
    return position + size
