"""The compiled tokeniser: bytes in, flat arrays of tokens out."""

import numpy as np
from numpy.typing import NDArray

from comity.compiled.jit import helper, inlined, kernel
from comity.compiled.keys import key_of, short_key
from comity.compiled.machine import load_eight, store_eight, trailing_zeros
from comity.text import characters as chars
from comity.text.characters import byte_at, byte_set, class_of, folded, is_digit, is_letter, read, starts_with, write
from comity.text.disguises import MAX_WORD, gather, spell, symbol_starts_word, tag_end
from comity.text.plain import REACH, plain_tokens, plain_word

# Kinds of token. Those up to UNSPACED are words of some language.
WORD, OTHER_SCRIPT, UNSPACED, NUMBER, EMOJI, PUNCTUATION, MENTION, LINK = range(8)
_NOTHING = -1

# The columns of `marks`, which has a row per token and one to close the last. A token's spelling runs
# from its SPELLING to that of the next row.
START, END, SPELLING, KIND = range(4)


def _ascii(text: str) -> NDArray:
    return np.frombuffer(text.encode(), np.uint8)


_HTTP, _HTTPS, _WWW = _ascii("http://"), _ascii("https://"), _ascii("www.")
_MENTION_SPELLING, _LINK_SPELLING = _ascii("@user"), _ascii("<link>")
_IS_TOKEN = byte_set('.!?"')
_IS_CHAT_WORD = byte_set("aiur")
_IS_RUSSIAN_WORD = byte_set("авикосуя")
"""By a letter's last byte."""
_MAY_BREAK = byte_set("\n\v\f\r<&N") | np.isin(np.arange(256), range(0x80, 0xFF))
_PLAIN_KINDS = np.select([_IS_TOKEN, byte_set("0123456789")], [PUNCTUATION, NUMBER], WORD).astype(np.int8)
"""By a plain token's first byte."""
_LOWER_CASE = np.uint64(0x2020202020202020)
_JOINER, _VARIATION = 0x200D, 0xFE0F
_MAX_EMOJI_BYTES = 48


@inlined
def _copy(letters: NDArray, size: int, spelling: NDArray) -> int:
    for index in range(spelling.size):
        letters[size + index] = spelling[index]
    return size + spelling.size


@helper
def _link_end(data: NDArray, position: int, end: int, table: NDArray) -> int:
    """Where a link that starts here ends, or 0."""
    if not (
        starts_with(data, position, end, _HTTP, 0x20)
        or starts_with(data, position, end, _HTTPS, 0x20)
        or (starts_with(data, position, end, _WWW, 0x20) and is_letter(byte_at(data, position + 4, end)))
    ):
        return 0
    while True:
        code, after = read(data, position, end, table)
        if not ord(" ") < code < 0x7F or code in (ord('"'), ord("<"), ord(">"), ord("]"), ord(")")):
            return position
        position = after


@inlined
def _name_end(data: NDArray, position: int, end: int) -> int:
    while position < end and (is_letter(data[position]) or is_digit(data[position]) or data[position] == ord("_")):
        position += 1
    return position


@inlined
def _read_cluster(
    data: NDArray, position: int, end: int, table: NDArray, letters: NDArray, size: int
) -> tuple[int, int, int]:
    """Read an emoji, a flag, or one character of a script without spaces, with all that attaches to it."""
    code, position = read(data, position, end, table)
    kind, limit = class_of(table, code), size + _MAX_EMOJI_BYTES
    following, after = read(data, position, end, table)
    if kind == chars.REGIONAL:
        if class_of(table, following) == chars.REGIONAL:
            return after, write(letters, write(letters, size, code), following), EMOJI
        return position, write(letters, size, code - 0x1F1E6 + ord("a")), WORD  # alone, it shows as a letter
    size = write(letters, size, folded(table, code))
    attaches = chars.MARK if kind == chars.UNSPACED else chars.SKIN_TONE
    while size < limit:
        if class_of(table, following) == attaches:
            size = write(letters, size, following)
        elif following == _JOINER and class_of(table, read(data, after, end, table)[0]) == chars.EMOJI == kind:
            joined, after = read(data, after, end, table)
            size = write(letters, write(letters, size, _JOINER), joined)
        elif following != _VARIATION:
            break
        position = after
        following, after = read(data, position, end, table)
    return position, size, UNSPACED if kind == chars.UNSPACED else EMOJI


@inlined
def _read_token(
    data: NDArray,
    begin: int,
    position: int,
    end: int,
    in_hashtag: bool,
    keep_accents: bool,
    version: int,
    table: NDArray,
    accented: NDArray,
    word: NDArray,
    letters: NDArray,
    size: int,
) -> tuple[int, int, int]:
    """Read whatever stands at a position. Return where it ends, the new size of `letters`, and its kind."""
    code, after = read(data, position, end, table)
    kind, plain = class_of(table, code), folded(table, code)
    if kind >= chars.UNSPACED:
        return _read_cluster(data, position, end, table, letters, size)
    link_end = _link_end(data, position, end, table) if plain == ord("h") or plain == ord("w") else 0
    if link_end:
        return link_end, _copy(letters, size, _LINK_SPELLING), LINK
    if chars.LATIN <= kind <= chars.LETTER and not in_hashtag and position + REACH <= data.size:
        stop, spelled = plain_word(data, position, end, keep_accents, version, table, accented, word, letters, size)
        if stop:
            return stop, spelled, WORD if kind == chars.LATIN else OTHER_SCRIPT
    is_symbol_word = data[position] in (ord("$"), ord("@")) and symbol_starts_word(data, position, end)
    if chars.LATIN <= kind <= chars.DIGIT or is_symbol_word:
        count, after = gather(data, begin, position, end, in_hashtag, version, table, word)
        size, kind = spell(word, count, keep_accents, version, table, accented, letters, size)
        return after, size, WORD if kind == chars.LATIN else NUMBER if kind == chars.DIGIT else OTHER_SCRIPT
    name_end = _name_end(data, after, end) if code == ord("@") else after
    if name_end > after:
        return name_end, _copy(letters, size, _MENTION_SPELLING), MENTION
    if data[position] == ord("<"):
        return max(after, tag_end(data, position, end, version)), size, _NOTHING
    is_in_name = code == ord(".") and is_letter(byte_at(data, after, end))
    if plain < 0x80 and _IS_TOKEN[plain] and not is_in_name:
        return after, write(letters, size, plain), PUNCTUATION
    return after, size, _NOTHING


@inlined
def _is_one_letter(kind: int, size: int, version: int) -> bool:
    return (kind == WORD) & (size == 1) | (kind == OTHER_SCRIPT) & (size == 2) & (version >= 2)


@inlined
def _spaced_run(data: NDArray, marks: NDArray, letters: NDArray, first: int, count: int, version: int) -> int:
    """How many tokens from `first` are one word's letters, all parted in the same way; at least 1."""
    kind = marks[first, KIND]

    def is_single(token: int) -> bool:
        size = marks[token + 1, SPELLING] - marks[token, SPELLING]
        return marks[token, KIND] == kind and _is_one_letter(kind, size, version)

    def is_word(token: int) -> bool:
        last_byte = letters[marks[token + 1, SPELLING] - 1]
        return _IS_CHAT_WORD[last_byte] or (_IS_RUSSIAN_WORD[last_byte] and token < first + 3)

    if first + 2 >= count or not is_single(first):
        return 1
    gap_start = marks[first, END]
    gap = marks[first + 1, START] - gap_start
    last, chat_only = first, is_word(first)
    while last + 1 < min(count, first + MAX_WORD) and is_single(last + 1):
        same = gap <= 4 and marks[last + 1, START] - marks[last, END] == gap
        for offset in range(gap if same else 0):
            same &= data[marks[last, END] + offset] == data[gap_start + offset] != ord(",")
        if not same:
            break
        last += 1
        chat_only &= is_word(last)
    # "u r a" is three words.
    return last + 1 - first if last >= first + 2 and not (chat_only and data[gap_start] == ord(" ")) else 1


@helper
def _join_spaced_letters(
    data: NDArray, marks: NDArray, keys: NDArray, letters: NDArray, first: int, count: int, version: int
) -> int:
    """Make one token of "w o r d" or "w.o.r.d", in place. Return the new count of tokens."""
    kept = token = first
    while token < count:
        run = _spaced_run(data, marks, letters, token, count, version)
        keys[kept] = key_of(letters, np.int64(marks[token, SPELLING]), np.int64(marks[token + run, SPELLING]))
        marks[kept, START], marks[kept, END] = marks[token, START], marks[token + run - 1, END]
        marks[kept, SPELLING], marks[kept, KIND] = marks[token, SPELLING], marks[token, KIND]
        kept, token = kept + 1, token + run
    return kept


@inlined
def _is_retweet_mark(data: NDArray, marks: NDArray, token: int) -> bool:
    start = marks[token, START]
    return marks[token, END] - start == 2 and data[start] == ord("R") and data[start + 1] == ord("T")


@inlined
def _store(marks: NDArray, keys: NDArray, count: int, start: int, stop: int, size: int, kind: int, key: int) -> None:
    slot = np.uint64(count)
    marks[slot, START], marks[slot, END], marks[slot, SPELLING], marks[slot, KIND] = start, stop, size, kind
    keys[slot] = key


@inlined
def _append(
    marks: NDArray,
    keys: NDArray,
    count: int,
    start: int,
    stop: int,
    size: int,
    after: int,
    kind: int,
    key: int,
    previous: int,
    singles: int,
    version: int,
) -> tuple[int, int, int]:
    """Add a token spelled `letters[size:after]`. Return the new count and size, and how many single letters ran.

    Only one of a run of punctuation is kept, and no full stop after an initial.
    """
    _store(marks, keys, count, start, stop, size, kind, key)
    is_initial = (singles > 0) & (key == short_key(np.uint64(ord(".")), np.uint64(0), 1, 0))
    is_kept = (kind != PUNCTUATION) | ((key != previous) & (not is_initial))
    singles = (singles + is_kept) * (_is_one_letter(kind, after - size, version) | (not is_kept))
    return count + is_kept, size + (after - size) * is_kept, singles


@inlined
def _starts_in_ascii(data: NDArray, position: int) -> bool:
    """Whether the short cut is worth a try, as it is not at the space between two Russian words."""
    return not load_eight(data, position) & np.uint64(0x808080)


@inlined
def _list_bits(mask: int, base: int, out: NDArray, count: int) -> int:
    """Append the position of each set bit. Three a turn, needed or not, spare most windows a mispredicted branch."""
    while True:
        for _ in range(3):
            out[np.uint64(count)] = base + trailing_zeros(mask)
            count, mask = count + (mask != 0), mask & (mask - 1)
        if not mask:
            return count


@kernel
def scan(
    data: NDArray,
    offsets: NDArray,
    keep_accents: bool,
    version: int,
    table: NDArray,
    accented: NDArray,
    word: NDArray,
    rows: NDArray,
    marks: NDArray,
    keys: NDArray,
    letters: NDArray,
    breaks: NDArray,
) -> tuple[int, int]:
    """Tokenise the texts between `offsets`, filling `rows`, `marks`, `keys` and `letters`.

    `breaks` gets each position where a sentence, line or quotation may end. Return how many tokens and breaks.
    """
    count = size = break_count = 0
    for row in range(offsets.size - 1):
        first = rows[row] = count
        position = begin = offsets[row]
        end = offsets[row + 1]
        hashtag_goes_on, next_short_cut = -1, position
        previous, last_kind, singles, is_spaced = np.uint64(0), _NOTHING, 0, False
        while position < end:
            if position >= next_short_cut and position + REACH <= data.size and _starts_in_ascii(data, position):
                starts, lasts, ends, length, trouble = plain_tokens(
                    data, position, end, last_kind == PUNCTUATION, singles > 0
                )
                break_count = _list_bits(ends, position, breaks, break_count)
                while starts:
                    start, stop = position + trailing_zeros(starts), position + trailing_zeros(lasts) + 1
                    starts, lasts = starts & (starts - 1), lasts & (lasts - 1)
                    low, high = (load_eight(data, start) | _LOWER_CASE, load_eight(data, start + 8) | _LOWER_CASE)
                    store_eight(letters, size, low)
                    store_eight(letters, size + 8, high)
                    previous, last_kind = (short_key(low, high, stop - start, 0), _PLAIN_KINDS[np.uint8(low)])
                    _store(marks, keys, count, start, stop, size, last_kind, previous)
                    count, size, singles = (
                        count + 1,
                        size + stop - start,
                        np.int64((stop - start == 1) & (last_kind == WORD)),
                    )
                position, next_short_cut = position + length, position + trouble
                continue

            byte = np.int64(data[np.uint64(position)])
            if byte == ord(" "):
                position += 1
                continue
            start, in_hashtag = position, position == hashtag_goes_on
            position, after, kind = _read_token(
                data, begin, position, end, in_hashtag, keep_accents, version, table, accented, word, letters, size
            )
            if byte == ord("#") or (in_hashtag and kind == WORD):
                hashtag_goes_on, next_short_cut = position, position + 1
            breaks[np.uint64(break_count)] = start
            break_count += (kind == PUNCTUATION) | ((kind == _NOTHING) & _MAY_BREAK[byte])
            if kind == _NOTHING:
                continue
            key = key_of(letters, size, after)
            if kind == MENTION and count > first and _is_retweet_mark(data, marks, count - 1):
                count, size = count - 1, np.int64(marks[count - 1, SPELLING])
                after = _copy(letters, size, _MENTION_SPELLING)
            count, size, singles = _append(
                marks, keys, count, start, position, size, after, kind, key, previous, singles, version
            )
            previous, last_kind, is_spaced = key, kind, is_spaced | (singles >= 3)
        marks[count, SPELLING] = size
        if is_spaced:
            count = _join_spaced_letters(data, marks, keys, letters, first, count, version)
    rows[offsets.size - 1] = count
    marks[count, SPELLING] = size
    return count, break_count
