"""A small recurrent network in integer arithmetic.

Each word sets a gate and a push for every channel: `state = clip(gate * state + push, 0, 1)`. A gate near
one remembers, zero forgets, and a negative gate lets what came before hold a word back, as "not" does.
The head sees the peak of each channel. Gates and pushes depend on the word alone, so they are ready-made
for known words: a token costs one look-up and a few vector instructions.
"""

import math
from typing import Any, NamedTuple, Self

import numpy as np
from numpy.typing import NDArray

from comity.compiled import lanes
from comity.compiled.arrays import Arrays, require
from comity.compiled.jit import helper, inlined, kernel
from comity.compiled.keys import find, home, new_table
from comity.compiled.lanes import LANES
from comity.compiled.machine import prefetch
from comity.features.subwords import MAX_SUBWORDS, SCRATCH_BYTES, subwords
from comity.model.scorers.base import Evidence, Scorer
from comity.text.scanner import SPELLING
from comity.text.tokens import Spellings, Tokens

CHANNELS = 2 * LANES
"""Fixed, so that the state stays in registers."""
VECTOR_LIMIT, GATE_LIMIT = 127 / 64, 127 / 128
"""The largest values that int8 holds. Training keeps within them."""

_ROW = 2 * CHANNELS
# How many units make 1.0 in each array of Weights. Inputs to each layer are in 256ths.
_UNITS = (64, 64, 2**12, 2**20, 2**12, 2**20, 1, 1)
_TYPES = (np.int8, np.int8, np.int16, np.int32, np.int16, np.int32, np.float32, np.float32)
_CONTEXT = 6
_DOUBT = 2.0
"""Taken off margins before they are compared as probabilities, so that strong words stand out from mild ones."""
_TOKENS_AT_ONCE = 2000
_IN_ORDER = np.empty(0, np.int64)
_EVIDENCE_WORDS = 20_000


class Weights(NamedTuple):
    """In floating point. The columns of `cell_weights` are all the gates, then all the pushes."""

    word_vectors: NDArray
    subword_vectors: NDArray
    cell_weights: NDArray
    cell_bias: NDArray
    hidden_weights: NDArray
    hidden_bias: NDArray
    output_weights: NDArray
    output_bias: NDArray

    def quantised(self) -> "Weights":
        return Weights(*map(_quantised, self, _UNITS, _TYPES))

    def dequantised(self) -> "Weights":
        return Weights(*(array.astype(np.float32) / unit for array, unit in zip(self, _UNITS, strict=True)))


def _quantised(array: NDArray, unit: int, dtype: Any) -> NDArray:
    if dtype is np.float32:
        return array.astype(dtype)
    return np.rint(array.astype(np.float64) * unit).clip(np.iinfo(dtype).min, np.iinfo(dtype).max).astype(dtype)


class NetworkScorer(Scorer):
    """`weights` are quantised, and `words` come commonest first."""

    kind = "network"

    def __init__(self, words: Spellings, weights: Weights) -> None:
        self.words, self.weights, self.outputs = words, weights, len(weights.output_bias)
        # A load takes LANES values whatever the width of a row, so spare rows follow the last.
        spare = LANES // weights.subword_vectors.shape[1]
        self._encoder = (
            _aligned(np.pad(weights.subword_vectors, ((0, spare), (0, 0)))),
            _paired(weights.cell_weights),
            weights.cell_bias,
        )
        self._head = (
            _paired(weights.hidden_weights),
            weights.hidden_bias,
            weights.output_weights.T.flatten(),
            weights.output_bias,
        )
        self._table, self._cells = new_table(words.keys), _aligned(np.empty(len(words.keys) * _ROW, np.int8))
        self._scratch_size = _SCRATCH + len(weights.cell_weights) + len(weights.hidden_bias)
        scratch = np.empty(self._scratch_size, np.int32)
        _encode_all(words.marks, words.letters, weights.word_vectors, *self._encoder, scratch, self._cells)

    def margins(self, tokens: Tokens) -> NDArray:
        return self._margins(tokens.rows, tokens.words)

    def _margins(self, rows: NDArray, words: Spellings, chosen: NDArray = _IN_ORDER) -> NDArray:
        """Row i is the words `chosen[rows[i]:rows[i + 1]]`; by default, all of them in order."""
        margins = np.empty((len(rows) - 1, self.outputs), np.float32)
        scratch = np.empty(self._scratch_size + rows[-1], np.int32)
        _score(rows, chosen, *words, self._table, self._cells, *self._encoder, *self._head, scratch, margins)
        return margins

    def attribute(self, tokens: Tokens, output: int) -> NDArray:
        """How much likelier a word makes the label, averaged over itself alone and its neighbourhood.

        Removing a word from the whole text would show nothing where a second word says the same.
        """
        keys = tokens.words.keys
        weights = np.empty(len(keys))
        for first in range(0, len(keys), _TOKENS_AT_ONCE):
            part = weights[first : first + _TOKENS_AT_ONCE]
            rows, chosen = np.empty(3 * len(part) + 2, np.int64), np.empty((4 * _CONTEXT + 2) * len(part), np.int64)
            _list_contexts(first, len(keys), rows, chosen)
            _compare_contexts(self._margins(rows, tokens.words, chosen[: rows[-1]]), output, part)
        return weights

    def evidence(self) -> Evidence:
        words = self.words.take(np.arange(min(len(self.words.keys), _EVIDENCE_WORDS)))
        margins = self._margins(np.arange(len(words.keys) + 1), words)
        return Evidence(words.to_list(), margins - np.median(margins, axis=0), "margin of the word alone")

    def state(self) -> tuple[dict[str, Any], dict[str, NDArray]]:
        return {}, self.words.arrays() | self.weights._asdict()

    @classmethod
    def restore(cls, settings: dict[str, Any], arrays: Arrays) -> Self:
        words = Spellings.restore(arrays)
        word_size = arrays.get("word_vectors", np.int8, None, None).shape[1]
        buckets, subword_size = arrays.get("subword_vectors", np.int8, None, None).shape
        hidden, outputs = arrays.get("output_weights", np.float32, None, None).shape
        inputs = word_size + subword_size
        require(
            buckets and 0 < subword_size <= LANES and not (hidden % LANES or word_size % 2 or subword_size % 2),
            "the network's sizes are wrong",
        )
        shapes = (len(words.keys), word_size), (buckets, subword_size), (inputs, _ROW), (_ROW,)
        shapes += (CHANNELS, hidden), (hidden,), (hidden, outputs), (outputs,)  # type: ignore[assignment]
        parts = zip(Weights._fields, _TYPES, shapes, strict=True)
        return cls(words, Weights(*(arrays.get(name, dtype, *shape) for name, dtype, shape in parts)))


def _aligned(array: NDArray) -> NDArray:
    """A copy that starts on a cache line."""
    room = np.empty(array.nbytes + 64, np.uint8)
    start = -room.ctypes.data % 64
    copy = room[start : start + array.nbytes].view(array.dtype).reshape(array.shape)
    copy[...] = array
    return copy


def _paired(matrix: NDArray) -> NDArray:
    """A matrix in the order that `add_pair_products` reads: by block of LANES columns, then by pair of rows."""
    rows, columns = matrix.shape
    return _aligned(matrix.reshape(rows // 2, 2, columns // LANES, LANES).transpose(2, 0, 3, 1)).reshape(-1)


# One scratch array serves a call, as each array costs as much to pass as a few words do to score.
_BUCKETS, _SKELETON, _TOTALS, _CELL, _PEAKS, _SCRATCH = np.cumsum(
    [0, MAX_SUBWORDS, SCRATCH_BYTES, _ROW, _ROW // 4, CHANNELS // 2]
).tolist()


@inlined
def _layer(weights: NDArray, bias: NDArray, inputs: NDArray, first: int, count: int, out: NDArray) -> None:
    """`out = inputs[first:count] @ weights[first:count] + bias`."""
    for column in range(0, bias.size, LANES):
        totals = lanes.load(bias, column)
        for row in range(first, count, 2):
            totals = lanes.add_pair_products(weights, column * count + row * LANES, inputs, row, totals)
        lanes.store(out, column, totals)


@helper
def _encode(
    letters: NDArray,
    start: int,
    end: int,
    first: int,
    vectors: NDArray,
    weights: NDArray,
    bias: NDArray,
    scratch: NDArray,
    cell: NDArray,
) -> None:
    """A word's gates and pushes. Its own vector is in the scratch inputs, unless `first` skips past them."""
    count, width = weights.size // _ROW, vectors.shape[1]
    inputs = scratch[_SCRATCH:].view(np.int16)
    pieces = inputs[count - width : count]
    found = subwords(
        letters, start, end, len(vectors) - LANES // width, scratch[_SKELETON:_TOTALS].view(np.uint8), scratch
    )
    total, sums = lanes.zeros(), scratch[_TOTALS:_CELL].view(np.int16)
    for index in range(found):
        total = lanes.add_saturating(total, lanes.load(vectors, scratch[index] * width))
    lanes.store(sums, 0, total)
    scale = np.float32(4 / math.sqrt(max(found, 1)))
    for column in range(width):
        pieces[column] = np.int32(np.rint(scale * np.float32(sums[column])))
    totals = scratch[_TOTALS:_CELL]
    _layer(weights, bias, inputs, first, count, totals)
    for column in range(0, _ROW, LANES):
        lanes.store(cell, column, lanes.to_bytes(lanes.load(totals, column), 13))


@kernel
def _encode_all(
    marks: NDArray,
    letters: NDArray,
    own: NDArray,
    vectors: NDArray,
    weights: NDArray,
    bias: NDArray,
    scratch: NDArray,
    cells: NDArray,
) -> None:
    inputs = scratch[_SCRATCH:].view(np.int16)
    for word in range(len(own)):
        for column in range(own.shape[1]):
            inputs[column] = 4 * own[word, column]
        start, end = marks[word, SPELLING], marks[word + 1, SPELLING]
        _encode(letters, start, end, np.int64(0), vectors, weights, bias, scratch, cells[word * _ROW :])


@inlined
def _advance(state: Any, cells: NDArray, offset: int) -> Any:
    """States are in 256ths, gates and pushes in 128ths. Saturation is the clip at one."""
    push = lanes.add_saturating(lanes.shift_left(lanes.load(cells, offset + CHANNELS), 8), 64)
    total = lanes.add_saturating(lanes.multiply(state, lanes.load(cells, offset)), push)
    return lanes.maximum(lanes.shift_right(total, 7), 0)


@kernel
def _score(
    rows: NDArray,
    chosen: NDArray,
    marks: NDArray,
    keys: NDArray,
    letters: NDArray,
    table: NDArray,
    cells: NDArray,
    vectors: NDArray,
    cell_weights: NDArray,
    cell_bias: NDArray,
    hidden_weights: NDArray,
    hidden_bias: NDArray,
    output_weights: NDArray,
    output_bias: NDArray,
    scratch: NDArray,
    margins: NDArray,
) -> None:
    last, word_size = rows[-1] - 1, cell_weights.size // _ROW - vectors.shape[1]
    ids = scratch[scratch.size - rows[-1] :]
    cell, peaks = scratch[_CELL:_PEAKS].view(np.int8), scratch[_PEAKS:_SCRATCH].view(np.int16)
    hidden = scratch[_SCRATCH : _SCRATCH + hidden_bias.size]

    def word_at(token: int) -> Any:
        return np.uint64(chosen[token] if chosen.size else token)

    for token in range(ids.size):
        prefetch(table, home(table, keys[word_at(min(token + 16, last))]))
        ids[token] = find(table, keys[word_at(token)])

    for row in range(len(margins)):
        low = high = low_peak = high_peak = lanes.zeros()
        for token in range(rows[row], rows[row + 1]):
            ahead = np.int64(ids[np.uint64(min(token + 12, last))]) * _ROW
            for line in range(0, _ROW, 64):
                prefetch(cells, ahead + line)
            offset = np.int64(ids[np.uint64(token)]) * _ROW
            if offset >= 0:
                low, high = _advance(low, cells, offset), _advance(high, cells, offset + LANES)
            else:
                start, end = marks[word_at(token), SPELLING], marks[word_at(token) + np.uint64(1), SPELLING]
                _encode(letters, start, end, word_size, vectors, cell_weights, cell_bias, scratch, cell)
                low, high = _advance(low, cell, np.int64(0)), _advance(high, cell, np.int64(LANES))
            low_peak, high_peak = lanes.maximum(low_peak, low), lanes.maximum(high_peak, high)
        lanes.store(peaks, 0, low_peak)
        lanes.store(peaks, LANES, high_peak)
        _layer(hidden_weights, hidden_bias, peaks, np.int64(0), np.int64(CHANNELS), hidden)
        for output in range(output_bias.size):
            total = np.float32(0)
            for unit in range(0, hidden.size, LANES):
                total += lanes.rectified_dot(output_weights, output * hidden.size + unit, lanes.load(hidden, unit))
            margins[row, output] = output_bias[output] + total * np.float32(2**-20)


@kernel
def _list_contexts(first: int, count: int, rows: NDArray, chosen: NDArray) -> None:
    """Three rows for each token from `first`: itself, its neighbourhood, and that without it. Then an empty row."""
    size = rows[0] = 0
    for row in range(rows.size - 2):
        centre, reach = first + row // 3, _CONTEXT if row % 3 else 0
        for token in range(max(centre - reach, 0), min(centre + reach + 1, count)):
            if token != centre or row % 3 < 2:
                chosen[size] = token
                size += 1
        rows[row + 1] = size
    rows[-1] = size


@kernel
def _compare_contexts(margins: NDArray, output: int, weights: NDArray) -> None:
    def likelihood(row: int) -> float:
        return 1 / (1 + math.exp(_DOUBT - margins[row, output]))

    nothing = likelihood(-1)
    for token in range(weights.size):
        weights[token] = (likelihood(3 * token) - nothing + likelihood(3 * token + 1) - likelihood(3 * token + 2)) / 2
