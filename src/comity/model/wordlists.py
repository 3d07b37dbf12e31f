"""An operator's allowed and blocked words."""

import os
from collections.abc import Iterable

import numpy as np
from numpy.typing import NDArray

from comity.compiled.jit import kernel
from comity.compiled.keys import combine, find, new_table
from comity.errors import SettingsError
from comity.text.packing import pack_one
from comity.text.tokens import Tokeniser, Tokens


def distinct_entries(entries: Iterable[str]) -> tuple[str, ...]:
    if isinstance(entries, str | os.PathLike):
        raise TypeError("Expected a list of words or phrases, not one string.")
    return tuple(dict.fromkeys(entries))


class WordList:
    """Words and phrases, matched on whole normalised tokens, so that a disguise does not hide one."""

    def __init__(self, entries: Iterable[str], tokeniser: Tokeniser) -> None:
        self.entries = distinct_entries(entries)
        prefixes: dict[int, bool] = {}
        for entry in self.entries:
            keys = tokeniser(pack_one(entry)).words.keys.copy()
            if not len(keys) or tokeniser.split(entry) in (["@user"], ["<link>"]):
                raise SettingsError(f"{entry!r} holds no word to match. Mentions and links cannot be listed.")
            _chain(keys)
            prefixes |= {key: prefixes.get(key, False) for key in keys.tolist()} | {int(keys[-1]): True}
        if self.entries:
            self._table = new_table(np.array(list(prefixes), np.uint64))
            self._is_whole = np.array(list(prefixes.values()))

    def match(self, tokens: Tokens) -> NDArray:
        """Which tokens are part of an entry."""
        matched = np.zeros(len(tokens.words.keys), np.bool_)
        if self.entries:
            _match(tokens.rows, tokens.words.keys, self._table, self._is_whole, matched)
        return matched


@kernel
def _chain(keys: NDArray) -> None:
    for index in range(1, keys.size):
        keys[index] = combine(keys[index - 1], keys[index])


@kernel
def _match(rows: NDArray, keys: NDArray, table: NDArray, is_whole: NDArray, matched: NDArray) -> None:
    for row in range(rows.size - 1):
        for first in range(rows[row], rows[row + 1]):
            key = keys[first]
            for last in range(first, rows[row + 1]):
                key = combine(key, keys[last]) if last > first else key
                prefix = find(table, key)
                if prefix < 0:
                    break
                for token in range(first, last + 1):
                    matched[token] |= is_whole[prefix]
