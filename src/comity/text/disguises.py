"""Reading a word that may be in disguise.

Each rule undoes a way of hiding a word, and is narrow enough to leave honest text as it is. All
look-ahead is bounded, so time stays linear in the length of the text.
"""

import numpy as np
from numpy.typing import NDArray

from comity.compiled.jit import helper, inlined
from comity.compiled.keys import find, key_of
from comity.text.characters import (
    DIGIT,
    FOLDED,
    INVISIBLE,
    LATIN,
    LETTER,
    LOOKS_LIKE,
    MARK,
    MAX_FOLDED,
    SYMBOL,
    byte_at,
    class_of,
    folded,
    is_capital,
    is_digit,
    is_letter,
    read,
    starts_with,
    write,
)

MAX_WORD = 64
"""A longer run of letters continues as another token."""
MAX_RUN = 3
"""Repeats of a letter that are kept. Three spares "VIII" and German compounds."""

LETTER_FOR_DIGIT = np.frombuffer(b"oi2eas6t89", np.uint8)
_VOWELS = np.frombuffer(b"aeiou", np.uint8)
_DIV = np.frombuffer(b"div", np.uint8)
_WORD_REACH, _EMPHASIS_REACH = 32, 160
_DOTLESS_I = 0x131
_CYRILLIC_TWINS = np.zeros(0x80, np.int32)
_CYRILLIC_TWINS[list(b"abcehkmnoptuxy0346")] = list(map(ord, "авсенкмпортихуозчб"))


@inlined
def _is_vowel(code: int) -> bool:
    found = False
    for vowel in _VOWELS:
        found |= code | 0x20 == vowel
    return found


@inlined
def is_accented(code: int) -> bool:
    return (code >= 0xC0) & (code < 0x180)


@inlined
def _run_length(data: NDArray, position: int, end: int) -> int:
    length = 1
    while length < _WORD_REACH and byte_at(data, position + length, end) == data[position]:
        length += 1
    return length


@inlined
def _letters_ahead(data: NDArray, position: int, end: int) -> int:
    count = 0
    while count < _WORD_REACH and is_letter(byte_at(data, position + count, end)):
        count += 1
    return count


@helper
def tag_end(data: NDArray, position: int, end: int, version: int) -> int:
    """Where a tag such as <b>, </em>, <h1> or <div> ends, or 0. Other names stay words: "<idiot>" hides nothing."""
    cursor = position + 1 + (byte_at(data, position + 1, end) == ord("/"))
    name = _letters_ahead(data, cursor, end)
    is_tag = 1 <= name <= 2
    if version >= 2:
        is_tag |= name == 3 and starts_with(data, cursor, end, _DIV, 0x20)
        name += name == 1 and data[cursor] | 0x20 == ord("h") and ord("1") <= byte_at(data, cursor + 1, end) <= ord("6")
    cursor += name + (byte_at(data, cursor + name, end) == ord("/"))
    return cursor + 1 if is_tag and byte_at(data, cursor, end) == ord(">") else 0


@helper
def symbol_starts_word(data: NDArray, position: int, end: int) -> bool:
    """Whether a leading $ or @ stands for a letter, unlike those of $5, $TSLA and @name."""
    first, second = byte_at(data, position + 1, end), byte_at(data, position + 2, end)
    if data[position] == ord("$"):
        return is_letter(first) and not (is_capital(first) and is_capital(second))
    # A name does not begin with a doubled consonant.
    return first == second and (first == ord("$") or (is_letter(first) and not _is_vowel(first)))


@helper
def _letter_for_symbol(data: NDArray, start: int, position: int, after: int, end: int, symbol: int) -> int:
    """The letter that a symbol inside a word stands for, or 0 if it ends the word."""
    before, following = np.int64(data[position - 1]), byte_at(data, after, end)
    ahead = _letters_ahead(data, after, end)
    if symbol == ord("$"):
        is_currency = is_capital(before) and not ahead and following != ord("$")
        return 0 if is_currency or is_digit(before) else ord("s")
    if symbol == ord("@"):
        is_address = byte_at(data, after + ahead, end) == ord(".") and is_letter(byte_at(data, after + ahead + 1, end))
        return 0 if is_address or is_digit(following) or position - start > 8 else ord("a")
    if symbol == ord("!"):
        # "wow!great" is two words that lack a space.
        new_sentence = is_capital(following) and not is_capital(before)
        is_inside = position - start <= 2 or ahead <= 2 or position - start <= 3 >= ahead
        return ord("i") if ahead and is_inside and not new_sentence and not _is_vowel(before) else 0
    return ord("*") if symbol == ord("#") and ahead and position - start <= 3 else 0


@helper
def _has_partner(data: NDArray, position: int, end: int, run: int) -> bool:
    """Whether a run of Markdown markers is closed by an equal run before the word ends."""
    inside = _letters_ahead(data, position + run, end)
    partner = position + run + inside
    if not inside or byte_at(data, partner, end) != data[position] or _run_length(data, partner, end) != run:
        return False
    if data[position] == ord("_") and run == 1:
        # Tell st_u_pid from the identifier my_long_name, and from s_p_a_c_e_d letters.
        rest = _letters_ahead(data, partner + 1, end)
        return min(inside, rest) <= 2 and byte_at(data, partner + 1 + rest, end) != ord("_") and inside + rest != 2
    return run <= 3


@helper
def _emphasis_is_open(data: NDArray, begin: int, position: int) -> bool:
    for cursor in range(position - 1, max(begin, position - _EMPHASIS_REACH) - 1, -1):
        if data[cursor] == ord("*") and (cursor == begin or data[cursor - 1] <= ord(" ")):
            return True
    return False


@helper
def _is_spoiler_mark(data: NDArray, begin: int, position: int, end: int) -> bool:
    """Whether Discord's || or Reddit's >! or !< stands here. A lone || is code's "or", which parts words."""
    first, second = data[position], byte_at(data, position + 1, end)
    if first != ord("|") or second != ord("|"):
        return (first == ord(">") and second == ord("!")) or (first == ord("!") and second == ord("<"))
    for cursor in range(max(begin, position - _EMPHASIS_REACH), min(end, position + _EMPHASIS_REACH)):
        if abs(cursor - position) > 1 and data[cursor] == ord("|") == byte_at(data, cursor + 1, end):
            return True
    return False


@helper
def gather(
    data: NDArray, begin: int, start: int, end: int, in_hashtag: bool, version: int, table: NDArray, word: NDArray
) -> tuple[int, int]:
    """Copy the word at `start` into `word` as code points. Return their count and where the word ends."""
    count, position, stop = 0, start, start
    open_marker = np.int64(data[start - 1]) if start > begin else 0
    if open_marker == ord("_") and start > begin + 1 and is_letter(data[start - 2]):
        open_marker = np.int64(0)  # it ended the previous part of an identifier
    while count < MAX_WORD and position < end:
        code, after = read(data, position, end, table)
        kind = class_of(table, code)
        if LATIN <= kind <= MARK:
            if in_hashtag and count and is_capital(code) and ord("a") <= word[count - 1] <= ord("z"):
                break
            # Dropping a long run here, and not later, keeps it within one token.
            repeats = 0
            while repeats < min(count, MAX_RUN) and word[count - 1 - repeats] == code:
                repeats += 1
            if repeats < MAX_RUN or kind == DIGIT:
                word[count] = code
                count += 1
            position = stop = after
            continue
        if kind == INVISIBLE:
            position = after
            is_accent = 0x300 <= code < 0x370 or (version >= 2 and 0x600 <= code < 0x980)
            stop = after if is_accent else stop
            continue
        if kind != SYMBOL:
            break
        if version >= 2 and count and _is_spoiler_mark(data, begin, position, end):
            position += 2
            continue

        symbol, inside = folded(table, code), 0
        next_kind = class_of(table, read(data, after, end, table)[0])
        if not count:
            inside = ord("s") if symbol == ord("$") else ord("a")
        elif symbol == ord("'"):
            inside = symbol if LATIN <= next_kind <= LETTER else 0
        elif symbol in (ord("."), ord(","), ord(":")):
            inside = symbol if next_kind == DIGIT and is_digit(word[count - 1]) else 0
        elif code == ord("<") and data[position] == code and tag_end(data, position, end, version):
            after = tag_end(data, position, end, version)
            if data[after - 2] | 0x20 not in (ord("b"), ord("i"), ord("u"), ord("s"), ord("m")):
                break  # not a tag that styles text, so it may part words
            if version >= 2 and data[after - 3] | 0x20 == ord("l"):
                break  # nor is <li>
            position = after
            continue
        elif code in (ord("*"), ord("_"), ord("~"), ord("`")) and data[position] == code:
            run = _run_length(data, position, end)
            goes_on = LATIN <= class_of(table, read(data, position + run, end, table)[0]) <= LETTER
            closes = code == open_marker
            if goes_on and (closes or _has_partner(data, position, end, run)):
                open_marker = 0 if closes else code
                position += run
                continue
            if code != ord("*") or is_digit(word[count - 1]):
                break
            if not goes_on and (run == 1 or closes or _emphasis_is_open(data, begin, start)):
                break
            # Masked letters, as in f**k.
            for _ in range(min(run, MAX_RUN)):
                word[count] = code
                count += 1
            position = stop = position + run
            continue
        else:
            inside = _letter_for_symbol(data, start, position, after, end, symbol)
        if not inside:
            break
        word[count] = inside
        count += 1
        position = stop = after
    return count, stop


@inlined
def spell(
    word: NDArray,
    count: int,
    keep_accents: bool,
    version: int,
    table: NDArray,
    accented: NDArray,
    letters: NDArray,
    size: int,
) -> tuple[int, int]:
    """Write a gathered word in its plain form. Return the new size of `letters` and the word's class."""
    lowest, highest, has_accent = word[0], word[0], False
    for code in word[:count]:
        lowest, highest, has_accent = min(lowest, code), max(highest, code), has_accent | is_accented(code)
    if version >= 2 and lowest < 0x80 and 0x400 <= highest < 0x460:
        _restore_cyrillic(word, count, table)
    if version >= 2 and has_accent and not keep_accents:
        after, kind = _write_plain(word, count, has_accent, table, letters, size)
        if needs_accents(word, count, accented, letters, size, after):
            return after, kind
    return _write_plain(word, count, keep_accents, table, letters, size)


@helper
def needs_accents(word: NDArray, count: int, accented: NDArray, letters: NDArray, start: int, end: int) -> bool:
    """Whether a word, spelled with its accents in `letters[start:end]`, would be another without them."""
    # A Turkish stem such as "sık" speaks for its inflections, which are too many to list.
    has_stem = count > 3 and word[1] == _DOTLESS_I and find(accented, key_of(letters, start, start + 4)) >= 0
    return has_stem or find(accented, key_of(letters, start, end)) >= 0


@helper
def _restore_cyrillic(word: NDArray, count: int, table: NDArray) -> None:
    """Put Russian letters back where Latin ones or digits stand in for them, unless the word could be Latin."""
    russian = strangers = 0
    for index in range(count):
        code = folded(table, word[index])
        if 0x430 <= code < 0x450:
            russian, strangers = russian + 1, strangers + (table[word[index], LOOKS_LIKE] == 0)
        elif code >= 0x80 or not _CYRILLIC_TWINS[code] or (is_digit(code) and not (russian and index < count - 1)):
            return
    for index in range(count if strangers or 2 * russian > count else 0):
        code = folded(table, word[index])
        word[index] = _CYRILLIC_TWINS[code] if code < 0x80 else word[index]


@helper
def _write_plain(
    word: NDArray, count: int, keep_accents: bool, table: NDArray, letters: NDArray, size: int
) -> tuple[int, int]:
    latin = other = strangers = digits = hidden = pending = 0
    readable, all_capitals = True, True
    for index in range(count):
        code = word[index]
        kind = class_of(table, code)
        if kind == DIGIT:
            digit = folded(table, code) - ord("0")
            readable &= 0 <= digit <= 9 and not is_digit(LETTER_FOR_DIGIT[digit])
            digits += 1
            pending += 1
            continue
        if kind == LATIN:
            hidden += 1 if latin and pending else 0
            latin += 1
            all_capitals &= is_capital(code)
        elif kind == LETTER:
            other += 1
            strangers += table[code, LOOKS_LIKE] == 0
        readable &= pending <= 2 or not latin
        pending = 0
    # Letters of another script are read as Latin only if the word has Latin ones and all of them pass.
    read_as_latin = latin > 0 and strangers == 0
    # Digits are letters only between letters (sh1t, 1d10t), which spares 1st, mp3, h1n1 and x86.
    digits_are_letters = (
        readable and pending <= 2 and hidden > 0 and (latin + other >= 3 or (count >= 5 and not all_capitals))
    )

    previous, run = 0, 0
    for index in range(count):
        code = word[index]
        kind = class_of(table, code)
        plain, is_single = folded(table, code), False
        if kind == DIGIT and digits_are_letters:
            doubled = (index and word[index - 1] == code) or (index + 1 < count and word[index + 1] == code)
            plain = ord("l") if plain == ord("1") and doubled else LETTER_FOR_DIGIT[plain - ord("0")]
        elif table[code, LOOKS_LIKE] and (not keep_accents if kind == LATIN else read_as_latin):
            plain, is_single = table[code, LOOKS_LIKE], True
        run = run + 1 if plain == previous else 1
        previous = plain
        if run <= MAX_RUN or is_digit(plain):
            size = write(letters, size, plain)
        for column in range(FOLDED + 1, FOLDED + MAX_FOLDED):
            if is_single or not table[code, column]:
                break
            size = write(letters, size, table[code, column])
    if latin or other:
        return size, LATIN if read_as_latin else LETTER
    return size, DIGIT if digits else LATIN
