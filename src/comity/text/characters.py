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
def unicode_table(version: int = 2) -> NDArray:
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
        return table[np.uint64(code), CLASS]
    return UNSPACED if code < 0x40000 else INVISIBLE if 0xE0000 <= code < 0xE1000 else SPACE


@inlined
def folded(table: NDArray, code: int) -> int:
    """The first code point that a character folds to."""
    return table[np.uint64(code), FOLDED] if code < PLANES_END else code


@inlined
def read(data: NDArray, position: int, end: int, table: NDArray) -> tuple[int, int]:
    """The code point at a position, and the position after it. Past the end, a space."""
    byte = byte_at(data, position, end)
    if byte < 0x80 and byte != ord("&") and byte != ord("N") and byte != ord("T"):
        return byte, position + 1
    return _read_long(data, position, end, table)


@helper
def _read_long(data: NDArray, position: int, end: int, table: NDArray) -> tuple[int, int]:
    byte = np.int64(data[position])
    if byte == ord("&"):
        return _read_entity(data, position, end, table)
    if byte < 0x80:
        # Wikipedia's Detox corpus writes line breaks and tabs as words, glued to their neighbours.
        marker = _NEWLINE_MARKER if byte == ord("N") else _TAB_MARKER
        if starts_with(data, position, end, marker, 0):
            return ord("\n") if byte == ord("N") else _BLANK, position + marker.size
        return byte, position + 1
    size = 2 if byte < 0xE0 else 3 if byte < 0xF0 else 4
    if byte < 0xC2 or byte > 0xF4 or position + size > end:
        return _BLANK, position + 1
    code = byte & (0x7F >> size)
    for offset in range(1, size):
        code = code << 6 | data[position + offset] & 0x3F
    return code, position + size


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
    """Write a code point as UTF-8 and return the position after it."""
    if code < 0x80:
        letters[np.uint64(position)] = code
        return position + 1
    size = 2 if code < 0x800 else 3 if code < 0x10000 else 4
    for offset in range(size - 1, 0, -1):
        letters[position + offset] = 0x80 | code & 0x3F
        code >>= 6
    letters[position] = (0xF00 >> size) & 0xFF | code
    return position + size
