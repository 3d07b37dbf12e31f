"""The kernels that list, count and weigh n-grams. Training and scoring share them."""

import math

import numpy as np
from numpy.typing import NDArray

from comity.compiled.jit import helper, inlined, kernel
from comity.compiled.keys import combine, find, home, short_key
from comity.compiled.machine import load_eight, prefetch
from comity.text.scanner import SPELLING

MAX_GRAM_BYTES = 256
"""Character n-grams come from this much of a word at most. Only a custom pattern makes longer words."""
SCRATCH_KEYS = 8 * (MAX_GRAM_BYTES + 2) + 1
_CHARACTERS = np.uint64(1)  # sets a character n-gram's key apart from that of the same word
_AHEAD = 8
_SPACE = np.uint64(ord(" "))


@helper
def _word_keys(marks: NDArray, keys: NDArray, letters: NDArray, word: int, sizes: NDArray, out: NDArray) -> int:
    """Put the keys of a word's own features in `out`: itself, then its character n-grams. Return how many."""
    out[0], count = keys[word], 1
    start = marks[word, SPELLING]
    end = min(marks[word + 1, SPELLING], start + MAX_GRAM_BYTES)
    for first in range(start - 1, end + 1 if sizes[3] else start - 1):
        if start <= first < end and letters[first] & 0xC0 == 0x80:
            continue
        key, position = _CHARACTERS, first
        for size in range(1, sizes[3] + 1):
            if position > end:
                break
            if start <= position < end:
                lead = letters[position]
                width = min(1 if lead < 0x80 else 2 if lead < 0xE0 else 3 if lead < 0xF0 else 4, end - position)
                key = short_key(load_eight(letters, position), np.uint64(0), width, key)
                position += width
            else:
                key = short_key(_SPACE, np.uint64(0), 1, key)
                position += 1
            if size >= sizes[2]:
                out[count] = key
                count += 1
    return count


@kernel
def list_word_keys(
    marks: NDArray, keys: NDArray, letters: NDArray, sizes: NDArray, out: NDArray, bounds: NDArray
) -> None:
    """`sizes` holds the smallest and largest word n-gram, then the same for characters (0 for none)."""
    for word in range(keys.size):
        bounds[word + 1] = bounds[word] + _word_keys(marks, keys, letters, word, sizes, out[bounds[word] :])


@kernel
def list_phrase_keys(rows: NDArray, ids: NDArray, keys: NDArray, size: int, out: NDArray, starts: NDArray) -> int:
    """The key and the first position of every run of `size` words."""
    count = 0
    for row in range(rows.size - 1):
        for first in range(rows[row], rows[row + 1] - size + 1):
            key = keys[ids[first]]
            for position in range(first + 1, first + size):
                key = combine(key, keys[ids[position]])
            out[count], starts[count] = key, first
            count += 1
    return count


@inlined
def _tally(column: int, size: int, seen: NDArray, columns: NDArray) -> int:
    """Count a column, and append it to the row if it is new there. Return the new size."""
    before = seen[np.uint64(column)]
    seen[np.uint64(column)], columns[np.uint64(size)] = before + 1, column
    return size + (before == 0)


@kernel
def count_features(
    rows: NDArray,
    ids: NDArray,
    marks: NDArray,
    keys: NDArray,
    letters: NDArray,
    sizes: NDArray,
    feature_table: NDArray,
    word_table: NDArray,
    word_bounds: NDArray,
    word_columns: NDArray,
    scratch: NDArray,
    seen: NDArray,
    bounds: NDArray,
    columns: NDArray,
    counts: NDArray,
) -> None:
    """Fill a sparse matrix. Known words have their columns ready-made; only new ones pay for n-grams.

    `seen` has a zero for each column, and is left so.
    """

    def key_at(position: int) -> int:
        return keys[np.uint64(ids[np.uint64(min(position, ids.size - 1))])]

    size = bounds[0] = 0
    for row in range(rows.size - 1):
        first = size
        for position in range(rows[row], rows[row + 1]):
            prefetch(word_table, home(word_table, key_at(position + _AHEAD)))
            prefetch(
                feature_table, home(feature_table, combine(key_at(position + _AHEAD - 1), key_at(position + _AHEAD)))
            )
            key = key_at(position)
            word = find(word_table, key)
            if word >= 0:
                for entry in range(word_bounds[word], word_bounds[word + 1]):
                    size = _tally(np.int64(word_columns[np.uint64(entry)]), size, seen, columns)
            else:
                for entry in range(_word_keys(marks, keys, letters, ids[position], sizes, scratch)):
                    column = find(feature_table, scratch[entry])
                    if column >= 0:
                        size = _tally(column, size, seen, columns)
            for last in range(position + 1, min(position + sizes[1], rows[row + 1])):
                key = combine(key, key_at(last))
                column = find(feature_table, key)
                if column >= 0:
                    size = _tally(column, size, seen, columns)
        for entry in range(np.uint64(first), np.uint64(size)):
            own = np.uint32(columns[entry])
            counts[entry], seen[own] = seen[own], 0
        bounds[row + 1] = size


@kernel
def weigh(bounds: NDArray, columns: NDArray, values: NDArray, idf: NDArray, first_char: int, sublinear: bool) -> None:
    """Turn counts into TF-IDF in place. Columns from `first_char` on are scaled apart from the rest."""
    for row in range(bounds.size - 1):
        words = characters = np.float64(0)
        for entry in range(np.uint64(bounds[row]), np.uint64(bounds[row + 1])):
            value = values[entry]
            if sublinear:
                value = _ONE_PLUS_LOG[np.uint64(value)] if value < 64 else np.float32(1) + math.log(value)
            value = values[entry] = value * idf[np.uint64(columns[entry])]
            is_char = columns[entry] >= first_char
            words += value * value * (not is_char)
            characters += value * value * is_char
        word_scale, char_scale = np.float32(1 / math.sqrt(words)), np.float32(1 / math.sqrt(characters))
        for entry in range(np.uint64(bounds[row]), np.uint64(bounds[row + 1])):
            values[entry] *= char_scale if columns[entry] >= first_char else word_scale


_ONE_PLUS_LOG = (1 + np.log(np.arange(64).clip(1))).astype(np.float32)


@kernel
def count_documents(bounds: NDArray, columns: NDArray, rows: NDArray, frequencies: NDArray) -> None:
    for row in rows:
        for entry in range(np.uint64(bounds[row]), np.uint64(bounds[row + 1])):
            frequencies[np.uint64(columns[entry])] += 1


@kernel
def select(
    bounds: NDArray,
    columns: NDArray,
    values: NDArray,
    rows: NDArray,
    renumbered: NDArray,
    new_bounds: NDArray,
    new_columns: NDArray,
    new_values: NDArray,
) -> None:
    """Copy some rows, with each column renumbered, or dropped where its new number is negative."""
    size = new_bounds[0] = 0
    for index in range(rows.size):
        for entry in range(np.uint64(bounds[rows[index]]), np.uint64(bounds[rows[index] + 1])):
            column = renumbered[np.uint64(columns[entry])]
            new_columns[np.uint64(size)], new_values[np.uint64(size)] = column, values[entry]
            size += column >= 0
        new_bounds[index + 1] = size
