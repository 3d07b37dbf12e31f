"""64-bit keys for words and n-grams, and a hash table from key to index.

Saved models depend on `key_of` and `combine`: changing either needs a new tokeniser version.
"""

import numpy as np
from numpy.typing import NDArray

from comity.compiled.arrays import aligned_zeros
from comity.compiled.jit import inlined, kernel
from comity.compiled.machine import folded_product, load_eight

PADDING = 16
"""`key_of` reads this far past the end of its bytes, so buffers carry that much slack."""

# Fractional bits of the square roots of 2, 3 and 5. Each holds a byte that UTF-8 never does,
# so no text can cancel one and zero the product.
_LEFT, _RIGHT, _MIX = (np.uint64(0x6A09E667FFBCC908), np.uint64(0xBB67AE85FFCAA73B), np.uint64(0x3C6EF372FE94F82B))
_FINGERPRINT = np.uint64(0xFFFFFFFF00000000)
_INDEX = np.uint64(0xFFFFFFFF)
_FIRST_BYTES = np.array([(1 << 8 * min(max(count, 0), 8)) - 1 for count in range(-8, 17)], np.uint64)


@inlined
def short_key(low: int, high: int, length: int, seed: int) -> int:
    """The key of up to 16 bytes that are already loaded; those past `length` are ignored."""
    low &= _FIRST_BYTES[np.uint64(length + 8)]
    high &= _FIRST_BYTES[np.uint64(length)]
    mixed = folded_product(low ^ _LEFT, high ^ _RIGHT ^ np.uint64(seed))
    return folded_product(mixed, _MIX)


@inlined
def key_of(data: NDArray, start: int, end: int) -> int:
    key = np.uint64(0)
    while True:
        key = short_key(load_eight(data, start), load_eight(data, start + 8), min(end - start, 16), key)
        start += 16
        if start >= end:
            return key


@inlined
def combine(first: int, second: int) -> int:
    """The key of a sequence, from the key of its beginning and that of its last item."""
    return folded_product(np.uint64(first) ^ _LEFT, np.uint64(second) ^ _RIGHT)


@inlined
def home(table: NDArray, key: int) -> int:
    """The slot where the search for a key starts."""
    return key & np.uint64(table.size - 1)


@inlined
def _probe(table: NDArray, key: int) -> int:
    """The slot that holds the key, or the empty one where it would go."""
    slot = home(table, key)
    while table[slot] and (table[slot] ^ key) & _FINGERPRINT:
        slot = home(table, slot + np.uint64(1))
    return slot


@inlined
def find(table: NDArray, key: int) -> int:
    """The index stored under a key, or -1."""
    return np.int64(table[_probe(table, key)] & _INDEX) - 1


@inlined
def find_or_add(table: NDArray, key: int, index: int) -> int:
    """The index stored under a key, which becomes `index` if the key is new."""
    slot = _probe(table, key)
    if not table[slot]:
        table[slot] = (key & _FINGERPRINT) | np.uint64(index + 1)
    return np.int64(table[slot] & _INDEX) - 1


@kernel
def _add_all(table: NDArray, keys: NDArray, values: NDArray) -> None:
    for index in range(keys.size):
        find_or_add(table, keys[index], values[index])


@kernel
def _find_all(table: NDArray, keys: NDArray, found: NDArray) -> None:
    for index in range(keys.size):
        found[index] = find(table, keys[index])


def new_table(keys: NDArray, capacity: int = 0, *, values: NDArray | None = None, fill: float = 0.5) -> NDArray:
    """A table from each key to its value, by default its position in `keys`, with room for `capacity` keys in all.

    A slot packs the key's top half with the index, so that a look-up touches one cache line.
    """
    table = aligned_zeros(1 << int(max(len(keys), capacity, 1) / fill).bit_length(), np.uint64)
    _add_all(table, keys, np.arange(len(keys)) if values is None else values)
    return table


def find_all(table: NDArray, keys: NDArray) -> NDArray:
    found = np.empty(len(keys), np.int32)
    _find_all(table, keys, found)
    return found


@kernel
def _number(table: NDArray, known: NDArray, count: int, keys: NDArray, numbers: NDArray, fresh: NDArray) -> int:
    before = count
    for position in range(keys.size):
        numbers[position] = find_or_add(table, keys[position], count)
        if numbers[position] == count:
            known[count] = keys[position]
            fresh[count - before] = position
            count += 1
    return count


class Numbering:
    """Gives distinct keys consecutive numbers, in order of first appearance."""

    def __init__(self) -> None:
        self.count = 0
        self._keys = np.empty(0, np.uint64)
        self._table = new_table(self._keys)

    @property
    def keys(self) -> NDArray:
        return self._keys[: self.count]

    def add(self, keys: NDArray) -> tuple[NDArray, NDArray]:
        """Return each key's number, and the positions at which new keys first appear."""
        needed = self.count + len(keys)
        if needed > len(self._keys):
            self._table = new_table(self.keys, needed)
            self._keys = np.concatenate([self.keys, np.empty(len(self._table) // 2 - self.count, np.uint64)])
        numbers, fresh = np.empty(len(keys), np.int32), np.empty(len(keys), np.int64)
        before = self.count
        self.count = _number(self._table, self._keys, before, keys, numbers, fresh)
        return numbers, fresh[: self.count - before]
