"""Cutting texts into passages: sentences and lines, and overlapping windows where text runs on."""

from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray

from comity.compiled import lanes
from comity.compiled.jit import helper, inlined, kernel
from comity.compiled.machine import bit_count
from comity.text.characters import SPACE, byte_at, byte_set, class_of, folded, is_digit, is_letter, read, unicode_table
from comity.text.scanner import EMOJI, END, PUNCTUATION, SPELLING, START
from comity.text.scanner import KIND as TOKEN_KIND
from comity.text.tokens import TOKENISER_VERSION, Tokens, ranges

# The columns of `Passages.table`. FIRST and STOP number tokens. A passage that CONTINUES is read with what came
# before it still in mind. LANGUAGE is a position among a model's languages, or UNREAD.
FIRST, STOP, CONTINUES, LANGUAGE = range(4)
UNREAD = -1

LONGEST_SENTENCE = 48
"""In tokens. A longer one is read in windows."""
_STRIDE = 12
"""Windows start this far apart and are twice as long, so any 13 tokens stand together in one."""
_FRAGMENT = 2
"""Passages of so few tokens, an initial aside, are read as one, or "I. Will. Hurt. You." would be harmless."""
_WRAPPED = 8
"""A line of more tokens may have been broken to fit a page, if the next begins in lower case."""
_LONGEST_QUOTATION = 200

_NO_BREAK, _LINE_END, _FULL_STOP, _ELLIPSIS, _QUOTE = range(5)
_LINE_ENDS = np.array([*map(ord, "\n\v\f\r\x85\u2028\u2029")], np.int32)
# Beside those that fold to ".", "!" or "?".
_OTHER_STOPS = np.array([*map(ord, "\u037e։۔܀܁܂߹॥෴།༎။።፧፨᙮។៕᠃᠉᥄᥅᱾᱿‽⁇⁈⁉⸮꓿꘎꘏꛳꛷꡶꡷꣎꣏꤯꧉꩝꩞꩟꯫｡")], np.int32)
_BLOCK_TAGS = np.array(list(map(int.from_bytes, b"p br li td th tr dd dt h1 h2 h3 h4 h5 h6 hr div".split())))
_IS_CONSONANT = byte_set("bcdfghjklmnpqrstvwxz")
_COMMON_BREAKS = np.select([byte_set(".!?"), byte_set("\n"), byte_set('"')], [_FULL_STOP, _LINE_END, _QUOTE]).astype(
    "i1"
)


class Passages(NamedTuple):
    """Text i has the passages `table[rows[i]:rows[i + 1]]`: at least one, even if it has no token."""

    table: NDArray
    rows: NDArray

    @classmethod
    def whole(cls, token_rows: NDArray) -> "Passages":
        """Each text as one passage."""
        table = np.zeros((len(token_rows) - 1, 4), np.int32)
        table[:, FIRST], table[:, STOP] = token_rows[:-1], token_rows[1:]
        return cls(table, np.arange(len(token_rows)))

    def take(self, texts: NDArray, shifts: NDArray) -> "Passages":
        """The passages of some texts, whose tokens have moved by `shifts`."""
        chosen, rows = ranges(self.rows[texts], self.rows[texts + 1])
        table = self.table[chosen]
        table[:, FIRST : STOP + 1] += np.repeat(shifts, np.diff(rows)).astype(np.int32)[:, None]
        return Passages(table, rows)

    def windowed(self) -> "Passages":
        """With each one that is too long replaced by windows."""
        if self.table[-1, STOP] <= LONGEST_SENTENCE:
            return self
        table = np.empty((len(self.table) + self.table[-1, STOP] // _STRIDE, 4), np.int32)
        rows = np.empty_like(self.rows)
        window(*self, table, rows)
        return Passages(table[: rows[-1]], rows)

    def byte_ranges(self, tokens: Tokens) -> NDArray:
        """Each one's start and end in `tokens.texts.data`, with the brackets and marks that cling to it."""
        places = np.empty((len(self.table), 2), np.int64)
        _locate(
            tokens.texts.data,
            tokens.texts.offsets,
            unicode_table(TOKENISER_VERSION),
            tokens.rows,
            tokens.words.marks,
            *self,
            places,
        )
        return places


def sentences(tokens: Tokens) -> Passages:
    """The sentences and lines of texts. A short quotation stays in the sentence that holds it."""
    (data, offsets, _), (marks, _, letters) = tokens.texts, tokens.words
    table, rows = np.empty((len(offsets) + len(tokens.breaks), 4), np.int32), np.empty(len(offsets), np.int64)
    count = cut(
        data, offsets, tokens.breaks, unicode_table(TOKENISER_VERSION), tokens.rows, marks, letters, table, rows
    )
    return Passages(table[:count], rows)


@inlined
def add_passage(table: NDArray, count: int, first: int, stop: int, continues: int, language: int) -> int:
    row = table[np.uint64(count)]
    row[FIRST], row[STOP], row[CONTINUES], row[LANGUAGE] = first, stop, continues, language
    return count + 1


@inlined
def _among(members: NDArray, value: int) -> bool:
    found = False
    for member in members:
        found |= member == value
    return found


@helper
def _rare_break(data: NDArray, position: int, end: int, characters: NDArray) -> tuple[int, int]:
    if data[position] == ord("<"):
        name = 0
        for cursor in range(position + 1 + (byte_at(data, position + 1, end) == ord("/")), position + 6):
            byte = byte_at(data, cursor, end)
            if not (is_letter(byte) or is_digit(byte)):
                break
            name = name << 8 | byte | 0x20
        return _LINE_END if _among(_BLOCK_TAGS, name) else _NO_BREAK, position
    code, after = read(data, position, end, characters)
    plain = folded(characters, code)
    if code == ord("…"):
        return _ELLIPSIS, after
    if plain in (ord("."), ord("!"), ord("?")) or _among(_OTHER_STOPS, code):
        return _FULL_STOP, after
    return _QUOTE if plain == ord('"') else _LINE_END if _among(_LINE_ENDS, code) else _NO_BREAK, after


@inlined
def _break_at(data: NDArray, position: int, end: int, characters: NDArray) -> tuple[int, int]:
    """What kind of break the scanner marked here, and where it ends."""
    byte = data[np.uint64(position)]
    if not _COMMON_BREAKS[byte]:
        return _rare_break(data, position, end, characters)
    is_ellipsis = (byte == ord(".")) & (position > 0) & (data[np.uint64(max(position - 1, 0))] == byte)
    return _ELLIPSIS if is_ellipsis else np.int64(_COMMON_BREAKS[byte]), position + 1


@helper
def _closing_quote(data: NDArray, breaks: NDArray, opening: int, end: int, characters: NDArray) -> int:
    """The break that closes a quotation, if one does so nearby and on the same line; or else `opening`."""
    after = _break_at(data, np.int64(breaks[opening]), end, characters)[1]
    if byte_at(data, after, end) <= ord(" "):
        return opening
    for index in range(opening + 1, breaks.size):
        if breaks[index] >= min(end, after + _LONGEST_QUOTATION):
            break
        kind = _break_at(data, np.int64(breaks[index]), end, characters)[0]
        if kind == _LINE_END:
            break
        if kind == _QUOTE and breaks[index] > after:
            return index
    return opening


@inlined
def _token_at(marks: NDArray, token: int, stop: int, position: int) -> int:
    """The first from `token` that starts at or after a position. A plain loop would mispredict its end each time."""
    while token + lanes.INT_LANES < len(marks):
        passed = 0
        for part in range(4):
            cells = lanes.load(marks, 4 * token + part * lanes.INT_LANES)
            passed += bit_count(lanes.below(cells, position) & 0x11111111 << START)
        token += passed
        if passed < lanes.INT_LANES:
            return min(token, stop)
    while token < stop and marks[np.uint64(token), START] < position:
        token += 1
    return token


@inlined
def _size(marks: NDArray, token: int) -> int:
    return marks[np.uint64(token + 1), SPELLING] - marks[np.uint64(token), SPELLING]


@inlined
def _is_abbreviation(marks: NDArray, letters: NDArray, token: int) -> bool:
    """Whether a word is an initial, or has the shape of "Dr", "Mrs" and "vs"."""
    start, size = np.uint64(marks[np.uint64(token), SPELLING]), _size(marks, token)
    first, second, third = letters[start], letters[start + np.uint64(1)], letters[start + np.uint64(2)]
    has_no_vowel = _IS_CONSONANT[first] & _IS_CONSONANT[second] & ((size == 2) | (size == 3) & _IS_CONSONANT[third])
    return has_no_vowel | (size == 1) & is_letter(first)


@kernel
def cut(
    data: NDArray,
    offsets: NDArray,
    breaks: NDArray,
    characters: NDArray,
    token_rows: NDArray,
    marks: NDArray,
    letters: NDArray,
    table: NDArray,
    rows: NDArray,
) -> int:
    def mark(token: int, column: int) -> int:
        return np.int64(marks[np.uint64(token), column])

    count = index = 0
    for row in range(offsets.size - 1):
        rows[row], end, stop = count, offsets[row + 1], token_rows[row + 1]
        first = token = token_rows[row]
        # The passage in hand continues the last if it has no more tokens than `leeway`.
        leeway, closing, stop_ends = -1, -1, -1
        while index < breaks.size and breaks[np.uint64(index)] < end:
            position, here, index = np.int64(breaks[np.uint64(index)]), index, index + 1
            kind, after = _break_at(data, position, end, characters)
            if (kind == _NO_BREAK) | (kind == _QUOTE) & (position != stop_ends):
                if kind == _QUOTE and here > closing:
                    closing = _closing_quote(data, breaks, here, end, characters)
                continue
            following = np.int64(breaks[np.uint64(index)]) if index < breaks.size else end
            stop_ends = after if kind != _LINE_END else -1
            is_in_run = following == stop_ends < end and _break_at(data, following, end, characters)[0] != _NO_BREAK
            if here < closing or is_in_run:
                continue

            token = _token_at(marks, token, stop, after)
            if not first < token < stop or mark(token - 1, END) > after:
                continue
            byte, has_mark = data[np.uint64(position)], mark(token - 1, TOKEN_KIND) == PUNCTUATION
            initial = data[np.uint64(mark(token, START))]
            goes_on, ends_line = (initial >= ord("a")) & (initial <= ord("z")), kind == _LINE_END
            is_abbreviated = (byte == ord(".")) & _is_abbreviation(marks, letters, max(token - 1 - has_mark, first))
            if is_abbreviated | (kind != _FULL_STOP) & (not ends_line) & goes_on:
                continue
            while (
                token < stop and mark(token, TOKEN_KIND) == EMOJI and mark(token, START) < following and not ends_line
            ):
                token += 1
            if (token < stop) & ((token > first + 1) | (mark(first, TOKEN_KIND) != PUNCTUATION)):
                count = add_passage(table, count, first, token, np.int64(token - first <= leeway), 0)
                size = token - first - (_size(marks, first) == 1)
                is_next_line = mark(token, START) == after + (byte == ord("\r"))
                is_wrapped = ends_line & is_next_line & (not has_mark) & goes_on & (size > _WRAPPED)
                first, leeway = token, stop if is_wrapped else _FRAGMENT if size <= _FRAGMENT else -1
        if count > rows[row] and stop == first + 1 and marks[first, TOKEN_KIND] == PUNCTUATION:
            table[count - 1, STOP] = stop
        else:
            count = add_passage(table, count, first, stop, np.int64(stop - first <= leeway), 0)
    rows[offsets.size - 1] = count
    return count


@kernel
def window(source: NDArray, source_rows: NDArray, table: NDArray, rows: NDArray) -> None:
    count = rows[0] = 0
    for row in range(1, rows.size):
        for passage in source[source_rows[row - 1] : source_rows[row]]:
            first, stop, continues = np.int64(passage[FIRST]), passage[STOP], np.int64(passage[CONTINUES])
            is_long = stop - first > LONGEST_SENTENCE
            while is_long and stop - first > 2 * _STRIDE:
                count = add_passage(table, count, first, first + 2 * _STRIDE, continues, passage[LANGUAGE])
                first, continues = first + _STRIDE, 1
            count = add_passage(table, count, first, stop, continues, passage[LANGUAGE])
        rows[row] = count


@kernel
def _locate(
    data: NDArray,
    offsets: NDArray,
    characters: NDArray,
    token_rows: NDArray,
    marks: NDArray,
    table: NDArray,
    rows: NDArray,
    places: NDArray,
) -> None:
    def step(position: int, limit: int) -> tuple[bool, int]:
        """Whether the character here clings to a word beside it, and where it ends."""
        code, after = read(data, position, limit, characters)
        return class_of(characters, code) != SPACE and not is_letter(code) and code not in (ord("<"), ord(">")), after

    for row in range(offsets.size - 1):
        for passage in range(rows[row], rows[row + 1]):
            first, stop = table[passage, FIRST], table[passage, STOP]
            start, end = (marks[first, START], marks[stop - 1, END]) if stop > first else (offsets[row], offsets[row])
            position = int(marks[first - 1, END]) if first > token_rows[row] else offsets[row]
            if passage > rows[row] and places[passage - 1, 1] <= start:
                position = max(position, places[passage - 1, 1])
            places[passage, 0] = position
            while position < start:
                clings, position = step(position, start)
                places[passage, 0] = places[passage, 0] if clings else position
            limit = marks[stop, START] if stop < token_rows[row + 1] else offsets[row + 1]
            while end < limit and step(end, limit)[0]:
                end = step(end, limit)[1]
            places[passage, 1] = end
