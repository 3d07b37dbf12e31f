"""Matching an operator's words and phrases."""

import re
from collections.abc import Iterable, Iterator

import numpy as np
from numpy.typing import NDArray

from comity.compiled.jit import kernel
from comity.compiled.keys import combine, find, new_table
from comity.errors import SettingsError
from comity.text.packing import pack_one
from comity.text.scanner import EMOJI
from comity.text.tokens import Spellings, Tokeniser, Tokens

_SKIN_TONES = dict.fromkeys(range(0x1F3FB, 0x1F400))
# No token holds these, yet they are all that tells "c++" from "c", or "#ad" from "ad".
_SIGNS = b"#$%+./@"
_SIGNS_BEFORE = re.compile(rb"(?:^|\s)([%s]+)$" % re.escape(_SIGNS))
_SIGNS_AFTER = re.compile(rb"([%s]+)(?:\s|$)" % re.escape(_SIGNS.replace(b".", b"")))
Signs = list[tuple[bytes, bytes]]
"""What must stand right before and right after each token of an entry."""


class WordList:
    """Words and phrases, matched on whole normalised tokens, so that a disguise does not hide one."""

    def __init__(self, entries: Iterable[str], tokeniser: Tokeniser) -> None:
        endings: dict[int, list[Signs]] = {}
        self._has_emoji = False
        for entry in entries:
            tokens = tokeniser(pack_one(entry))
            keys = tokens.words.keys.copy()
            if not len(keys) or tokens.words.to_list() in (["@user"], ["<link>"]):
                raise SettingsError(f"{entry!r} holds no word to match. Mentions and links cannot be listed.")
            _chain(keys)
            for key in keys.tolist():
                endings.setdefault(key, [])
            endings[int(keys[-1])].append(_signs_of(tokens))
            self._has_emoji |= EMOJI in tokens.words.kinds
        self._table, self._signs = new_table(np.array(list(endings), np.uint64)), list(endings.values())
        self._is_entry = np.array([bool(signs) for signs in self._signs], np.bool_)
        self._is_bare = np.array([[] in signs for signs in self._signs], np.bool_)

    def match(self, tokens: Tokens) -> NDArray:
        """Which tokens are part of an entry."""
        matched = np.zeros(len(tokens.words.keys), np.bool_)
        for first, signs in self._search(tokens, self._is_bare, matched):
            matched[first : first + len(signs)] = True
        return matched

    def byte_ranges(self, tokens: Tokens) -> NDArray:
        """Each token's start and end, with the signs that make it part of an entry."""
        bare, places = tokens.byte_ranges, tokens.byte_ranges.copy()
        for first, signs in self._search(tokens, np.zeros_like(self._is_bare), np.empty(len(places), np.bool_)):
            for token, (before, after) in enumerate(signs, first):
                places[token, 0] = min(places[token, 0], bare[token, 0] - len(before))
                places[token, 1] = max(places[token, 1], bare[token, 1] + len(after))
        return places

    def _search(self, tokens: Tokens, is_bare: NDArray, matched: NDArray) -> Iterator[tuple[int, Signs]]:
        """Mark the bare entries in `matched`. Yield the first token and the signs of each other that is found."""
        for keys in (tokens.words.keys, *_without_skin_tones(tokens.words)) if self._has_emoji else [tokens.words.keys]:
            doubts = np.empty((0, 2), np.int64)
            arguments = tokens.rows, keys, self._table, self._is_entry, is_bare, matched
            if count := _match(*arguments, doubts):
                _match(*arguments, doubts := np.empty((count, 2), np.int64))
            for first, entry in doubts.tolist():
                yield from ((first, own) for own in self._signs[entry] if own and _has_signs(tokens, first, own))


def _signs_of(entry: Tokens) -> Signs:
    """Empty for an entry with none."""
    text, places = entry.texts.data.tobytes(), entry.byte_ranges.tolist()
    found = [(_SIGNS_BEFORE.search(text, 0, start), _SIGNS_AFTER.match(text, end)) for start, end in places]
    signs = [(before[1] if before else b"", after[1] if after else b"") for before, after in found]
    return signs if any(map(any, signs)) else []


def _has_signs(tokens: Tokens, first: int, signs: Signs) -> bool:
    # In an Arrow column nothing stands between one text and the next, whose signs must not count.
    row = tokens.rows.searchsorted(first, side="right") - 1
    begin, stop = tokens.texts.offsets[row : row + 2].tolist()
    data, places = tokens.texts.data[begin:stop], (tokens.byte_ranges[first : first + len(signs)] - begin).tolist()
    return all(
        data[max(start - len(before), 0) : start].tobytes() == before
        and data[end : end + len(after)].tobytes() == after
        for (start, end), (before, after) in zip(places, signs, strict=True)
    )


def _without_skin_tones(words: Spellings) -> list[NDArray]:
    """The words' keys as if no emoji had a tone, unless that changes nothing."""
    toned = np.flatnonzero((words.kinds == EMOJI) & (words.sizes > 4))
    if not len(toned):
        return []
    keys = words.keys.copy()
    keys[toned] = Spellings.of([emoji.translate(_SKIN_TONES) for emoji in words.take(toned).to_list()]).keys
    return [keys]


@kernel
def _chain(keys: NDArray) -> None:
    for index in range(1, keys.size):
        keys[index] = combine(keys[index - 1], keys[index])


@kernel
def _match(
    rows: NDArray, keys: NDArray, table: NDArray, is_entry: NDArray, is_bare: NDArray, matched: NDArray, doubts: NDArray
) -> int:
    """Mark the entries that have no signs. Count the others, and list as many as fit in `doubts`."""
    count = 0
    for row in range(rows.size - 1):
        for first in range(rows[row], rows[row + 1]):
            key = keys[first]
            for last in range(first, rows[row + 1]):
                key = combine(key, keys[last]) if last > first else key
                prefix = find(table, key)
                if prefix < 0:
                    break
                if is_bare[prefix]:
                    for token in range(first, last + 1):
                        matched[token] = True
                elif is_entry[prefix]:
                    if count < len(doubts):
                        doubts[count, 0], doubts[count, 1] = first, prefix
                    count += 1
    return count
