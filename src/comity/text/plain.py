"""The tokeniser's short cuts: plain ASCII prose, 64 bytes at a time, and plain words of any alphabet.

They take only stretches in which there is no disguise to undo, and leave the rest to the general path.
A property test holds them to the same tokens.
"""

import numpy as np
from numpy.typing import NDArray

from comity.compiled.jit import inlined
from comity.compiled.machine import WINDOW, bytes_between, bytes_repeated, first_bits, leading_zeros, trailing_zeros
from comity.text import characters as chars
from comity.text.characters import byte_at, byte_set, class_of, folded, is_letter, read, write
from comity.text.disguises import MAX_RUN, MAX_WORD, is_accented, needs_accents

REACH = WINDOW + 16
"""How many bytes from `position` the short cut may read."""
_MAY_JOIN = byte_set("'*_~`<>|$@#")


@inlined
def plain_tokens(
    data: NDArray, position: int, end: int, after_mark: bool, after_single: bool
) -> tuple[int, int, int, int, int]:
    """Bit masks of first bytes, last bytes and breaks; how many bytes they settle; and where to try again.

    The token before may have been a punctuation mark, or a single letter.
    """
    inside = first_bits(end - position)

    def among(low: str, high: str) -> int:
        return bytes_between(data, position, 0, ord(low), ord(high)) & inside

    letters, digits = bytes_between(data, position, 0x20, ord("a"), ord("z")) & inside, among("0", "9")
    apostrophes, stops, colons, slashes = among("'", "'"), among(".", "."), among(":", ":"), among("/", "/")
    cries, quotes, queries = among("!", "!"), among('"', '"'), among("?", "?")
    gaps = among("\0", " ") | among("(", ")") | among("+", "-") | among(";", ";") | among("=", ">") | slashes
    gaps |= bytes_between(data, position, 0x20, ord("{"), ord("}")) | among("%", "%") | among("\xff", "\xff") | ~inside
    words = letters | (apostrophes & letters << 1 & letters >> 1) | digits
    full_stops = stops & ~(letters >> 1)
    punctuation = full_stops | cries | quotes | queries

    repeated, long = bytes_repeated(data, position), words
    for shift in (1, 2, 4, 8):
        long &= long << shift
    repeats, marks = repeated & letters, punctuation & ~((repeated & punctuation) << 1)
    starts, lasts = words & ~(words << 1) | marks, words & ~(words >> 1) | marks

    def following(tokens: int, includes_previous: bool) -> int:
        """The start of the token after each of these: adding carries a bit across the gap between."""
        return (~starts + ((tokens & starts) << 1 | includes_previous)) & starts

    trouble = ~(words | apostrophes | stops | colons | punctuation | gaps) | long | (repeats & repeats << 1)
    trouble |= (cries & letters >> 1) | (colons & slashes >> 1)  # sh!t, and links
    trouble |= words << 1 & (among("|", "|") | among(">", ">"))  # spoilers
    # A number is plain unless it goes on as a word (b4, 1's) or as a longer number (3.14, 12:30, 1,000).
    trouble |= digits & (
        letters << 1 | (letters | apostrophes) >> 1 | (stops | colons | among(",", ",")) >> 1 & (digits >> 2 | -1 << 62)
    )
    # A mark that is repeated after a gap counts once, and a single letter may be an initial or part of a word.
    singles = starts & lasts & letters
    trouble |= following(singles, after_single) & (singles | full_stops) | following(0, after_mark) & marks
    for same in (full_stops, cries, quotes, queries):
        trouble |= following(same, False) & same

    first_trouble = trailing_zeros(trouble)
    length = 64 - leading_zeros(gaps & first_bits(first_trouble))
    settled, resumption = first_bits(length), length if length and not trouble else first_trouble + 1
    return starts & settled, lasts & settled, (punctuation | among("\n", "\r")) & settled, length, resumption


@inlined
def plain_word(
    data: NDArray,
    start: int,
    end: int,
    keep_accents: bool,
    version: int,
    table: NDArray,
    accented: NDArray,
    word: NDArray,
    letters: NDArray,
    size: int,
) -> tuple[int, int]:
    """Spell a word that starts with a letter. Return where it ends, or 0 if it is not plain; and the new size."""
    code, after = read(data, start, end, table)
    script = kind = class_of(table, code)
    position, spelled, count, run, previous, highest, has_accent = start, size, 0, 0, 0, 0, False
    while kind == script or (kind == chars.MARK and script == chars.LETTER):
        plain = folded(table, code)
        run = run + 1 if plain == previous else 1
        if (run > MAX_RUN) | (count == MAX_WORD) | (table[np.uint64(code), chars.FOLDED + 1] != 0):
            return 0, size
        word[np.uint64(count)], spelled = code, write(letters, spelled, plain)
        position, count, previous = after, count + 1, plain
        highest, has_accent = max(highest, code), has_accent | is_accented(code)
        code, after = read(data, position, end, table)
        kind = class_of(table, code)
    if kind == chars.SYMBOL:
        symbol, following = min(folded(table, code), 0xFF), byte_at(data, after, end)
        if _MAY_JOIN[symbol] or (symbol == ord("!") and (is_letter(following) or following == ord("<"))):
            return 0, size
    elif chars.INVISIBLE <= kind <= chars.MARK:
        return 0, size
    if script == chars.LETTER or highest < 0x80 or keep_accents:
        return position, spelled
    if version >= 2 and has_accent and needs_accents(word, count, accented, letters, size, spelled):
        return position, spelled
    spelled, previous = size, 0
    for code in word[:count]:
        plain = np.int64(table[np.uint64(code), chars.LOOKS_LIKE]) or folded(table, np.int64(code))
        run = run + 1 if plain == previous else 1
        spelled, previous = write(letters, spelled, plain) if run <= MAX_RUN else spelled, plain
    return position, spelled
