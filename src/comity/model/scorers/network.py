"""A small recurrent network in integer arithmetic.

Each word sets a gate and a push for every channel: `state = clip(gate * state + push, 0, 1)`. A gate near
one remembers, zero forgets, and a negative gate lets what came before hold a word back, as "not" does.
The head sees the peak of each channel. Gates and pushes depend on the word alone, so they are ready-made
for known words: a token costs one look-up and a few vector instructions.
"""

import math
from functools import cached_property
from typing import Any, NamedTuple, Self

import numpy as np
from numpy.typing import NDArray

from comity.compiled import lanes
from comity.compiled.arrays import Arrays, require
from comity.compiled.jit import helper, inlined, kernel
from comity.compiled.keys import find_all, new_table
from comity.compiled.lanes import LANES
from comity.compiled.machine import prefetch
from comity.features.subwords import MAX_SUBWORDS, SCRATCH_BYTES, subwords
from comity.model.scorers.base import Evidence, Scorer
from comity.text.passages import CONTINUES, FIRST, LANGUAGE, STOP, UNREAD, Passages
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
_LOOK_AHEAD = 256
_IN_ORDER = np.empty(0, np.int32)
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

    @property
    def tables(self) -> tuple[NDArray, ...]:
        """The arrays of which a text uses only a few rows."""
        return self.word_vectors, self.subword_vectors

    @property
    def layers(self) -> tuple[NDArray, ...]:
        return self[len(self.tables) :]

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
        self.word_keys, self._cells = words.keys, _aligned(np.empty(len(words.keys) * _ROW, np.int8))
        self._scratch_size = _SCRATCH + len(weights.cell_weights) + len(weights.hidden_bias)
        scratch = np.empty(self._scratch_size, np.int32)
        _encode_all(words.marks, words.letters, weights.word_vectors, *self._encoder, scratch, self._cells)

    def margins(self, tokens: Tokens) -> NDArray:
        return self.passage_margins(tokens, Passages.whole(tokens.rows).table, find_all(self._table, tokens.words.keys))

    def passage_margins(self, tokens: Tokens, passages: NDArray, numbers: NDArray) -> NDArray:
        return self._margins(tokens.words, passages, numbers)

    def attribute(self, tokens: Tokens, output: int) -> NDArray:
        whole, numbers = Passages.whole(tokens.rows).table, find_all(self._table, tokens.words.keys)
        return self.attribute_passages(tokens, whole, numbers, output)

    def attribute_passages(self, tokens: Tokens, passages: NDArray, numbers: NDArray, output: int) -> NDArray:
        """How much likelier a word makes the label, averaged over itself alone and its neighbourhood.

        Removing a word from the whole passage would show nothing where a second word says the same.
        """
        weights, places = np.zeros(len(numbers)), np.zeros(2, np.int64)
        size = min(len(numbers), _TOKENS_AT_ONCE)
        contexts, chosen = np.zeros((3 * size + 1, 4), np.int32), np.empty((4 * _CONTEXT + 2) * size, np.int32)
        while places[0] < len(passages):
            listed = contexts[: _list_contexts(passages, places, contexts, chosen)]
            margins = self._margins(tokens.words, listed, numbers, chosen[: listed[-1, STOP]])
            _compare_contexts(margins, listed, chosen, output, weights)
        return weights

    def evidence(self) -> Evidence:
        numbers = np.arange(min(len(self.word_keys), _EVIDENCE_WORDS), dtype=np.int32)
        words = self.words.take(numbers)
        margins = self._margins(words, Passages.whole(np.arange(len(numbers) + 1)).table, numbers)
        return Evidence(words.to_list(), margins - np.median(margins, axis=0), "margin of the word alone")

    @cached_property
    def _table(self) -> NDArray:
        return new_table(self.word_keys)

    def _margins(self, words: Spellings, passages: NDArray, numbers: NDArray, chosen: NDArray = _IN_ORDER) -> NDArray:
        """The passages are ranges of `chosen`, which are tokens; by default, of all the tokens in order."""
        margins, scratch = np.empty((len(passages), self.outputs), np.float32), np.empty(self._scratch_size, np.int32)
        numbers = numbers[chosen] if len(chosen) else numbers
        _score(
            passages,
            chosen,
            numbers,
            words.marks,
            words.letters,
            self._cells,
            *self._encoder,
            *self._head,
            scratch,
            margins,
        )
        return margins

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
        shapes += (CHANNELS, hidden), (hidden,), (hidden, outputs), (outputs,)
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
_BUCKETS, _SKELETON, _TOTALS, _CELL, _PEAKS, _SHARED_PEAKS, _SCRATCH = np.cumsum(
    [0, MAX_SUBWORDS, SCRATCH_BYTES, _ROW, _ROW // 4, CHANNELS // 2, CHANNELS // 2]
).tolist()


@inlined
def _layer(weights: NDArray, bias: NDArray, inputs: NDArray, first: int, count: int, out: NDArray) -> None:
    """`out = inputs[first:count] @ weights[first:count] + bias`."""
    for column in range(0, bias.size, LANES):
        # Two sums in turn, or each step would wait for the one before.
        totals, others, start = lanes.load(bias, column), lanes.no_totals(), column * count
        for row in range(first, count - 2, 4):
            totals = lanes.add_pair_products(weights, start + row * LANES, inputs, row, totals)
            others = lanes.add_pair_products(weights, start + (row + 2) * LANES, inputs, row + 2, others)
        if (count - first) % 4:
            totals = lanes.add_pair_products(weights, start + (count - 2) * LANES, inputs, count - 2, totals)
        lanes.store(out, column, lanes.add_totals(totals, others))


@helper
def _find_pieces(marks: NDArray, letters: NDArray, word: int, vectors: NDArray, scratch: NDArray) -> int:
    """List a word's subword buckets in the scratch, and start fetching their vectors. Return how many."""
    width, skeleton = vectors.shape[1], scratch[_SKELETON:_TOTALS].view(np.uint8)
    start, end = marks[word, SPELLING], marks[word + 1, SPELLING]
    found = subwords(letters, start, end, len(vectors) - LANES // width, skeleton, scratch)
    for index in range(found):
        prefetch(vectors, scratch[index] * width)
        prefetch(vectors, scratch[index] * width + LANES - 1)
    return found


@helper
def _encode(
    found: int, first: int, vectors: NDArray, weights: NDArray, bias: NDArray, scratch: NDArray, cell: NDArray
) -> None:
    """A word's gates and pushes, from its pieces. Its own vector is in the scratch inputs, unless `first` skips it."""
    count, width = weights.size // _ROW, vectors.shape[1]
    inputs = scratch[_SCRATCH:].view(np.int16)
    pieces = inputs[count - width : count]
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
        found = _find_pieces(marks, letters, word, vectors, scratch)
        _encode(found, np.int64(0), vectors, weights, bias, scratch, cells[word * _ROW :])


@inlined
def _advance(state: Any, cells: NDArray, offset: int) -> Any:
    """States are in 256ths, gates and pushes in 128ths. Saturation is the clip at one."""
    push = lanes.add_saturating(lanes.shift_left(lanes.load(cells, offset + CHANNELS), 8), 64)
    total = lanes.add_saturating(lanes.multiply(state, lanes.load(cells, offset)), push)
    return lanes.maximum(lanes.shift_right(total, 7), 0)


@kernel
def _score(
    passages: NDArray,
    chosen: NDArray,
    numbers: NDArray,
    marks: NDArray,
    letters: NDArray,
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
    word_size, last = cell_weights.size // _ROW - vectors.shape[1], numbers.size - 1
    cell, hidden = scratch[_CELL:_PEAKS].view(np.int8), scratch[_SCRATCH : _SCRATCH + hidden_bias.size]
    peaks, shared = scratch[_PEAKS:_SHARED_PEAKS].view(np.int16), scratch[_SHARED_PEAKS:_SCRATCH].view(np.int16)
    low = high = lanes.zeros()
    done, awaited, found = 0, -1, 0

    def is_known(token: int) -> Any:
        return np.uint64(np.int64(numbers[np.uint64(token)]) * _ROW) < np.uint64(cells.size)

    def pieces_of(token: int) -> int:
        return _find_pieces(marks, letters, np.int64(chosen[token]) if chosen.size else token, vectors, scratch)

    for row in range(len(passages)):
        first, stop = int(passages[row, FIRST]), int(passages[row, STOP])
        if passages[row, LANGUAGE] == UNREAD:
            low = high = lanes.zeros()
            for output in range(output_bias.size):
                margins[row, output] = np.nan
            continue
        if not passages[row, CONTINUES] or first > done:
            low = high = lanes.zeros()
        # Windows overlap, but no token is read twice: the peaks of the shared part are kept for the next one.
        for column in range(0, CHANNELS, LANES):
            lanes.store(peaks, column, lanes.load(shared, column) if first < done else lanes.zeros())
        start = max(first, done)
        overlap = min(max(passages[row + 1, FIRST], start), stop) if row + 1 < len(passages) else stop
        while start < stop:
            done = overlap if start < overlap else stop
            low_peak = high_peak = lanes.zeros()
            for token in range(start, done):
                ahead = np.int64(numbers[np.uint64(min(token + 24, last))]) * _ROW
                for line in range(0, _ROW, 64):
                    prefetch(cells, ahead + line)
                offset = np.int64(numbers[np.uint64(token)]) * _ROW
                if is_known(token):
                    low, high = _advance(low, cells, offset), _advance(high, cells, offset + LANES)
                else:
                    found = found if token == awaited else pieces_of(token)
                    _encode(found, word_size, vectors, cell_weights, cell_bias, scratch, cell)
                    # The next unknown word's pieces are fetched while the known ones between are read.
                    for awaited in range(token + 1, min(token + _LOOK_AHEAD, numbers.size)):
                        if not is_known(awaited):
                            found = pieces_of(awaited)
                            break
                    low, high = _advance(low, cell, np.int64(0)), _advance(high, cell, np.int64(LANES))
                low_peak, high_peak = lanes.maximum(low_peak, low), lanes.maximum(high_peak, high)
            lanes.store(shared, 0, low_peak)
            lanes.store(shared, LANES, high_peak)
            lanes.store(peaks, 0, lanes.maximum(lanes.load(peaks, 0), low_peak))
            lanes.store(peaks, LANES, lanes.maximum(lanes.load(peaks, LANES), high_peak))
            start = done

        _layer(hidden_weights, hidden_bias, peaks, np.int64(0), np.int64(CHANNELS), hidden)
        for output in range(output_bias.size):
            margins[row, output] = output_bias[output]
        for unit in range(0, hidden.size, LANES):
            units = lanes.load(hidden, unit)
            for output in range(output_bias.size):
                total = lanes.rectified_dot(output_weights, output * hidden.size + unit, units)
                margins[row, output] += total * np.float32(2**-20)


@kernel
def _list_contexts(passages: NDArray, places: NDArray, contexts: NDArray, chosen: NDArray) -> int:
    """An empty context, then three for each token that fits: itself, its neighbourhood, and that without it.

    `places` holds the passage and the token to go on from. Return how many contexts are listed.
    """
    count, size = 1, 0
    while places[0] < len(passages):
        first, stop = passages[places[0], FIRST], passages[places[0], STOP]
        for centre in range(max(first, places[1]), stop):
            if count == len(contexts):
                places[1] = centre
                return count
            for kind in range(3):
                contexts[count, FIRST], reach = size, _CONTEXT if kind else 0
                for token in range(max(centre - reach, first), min(centre + reach + 1, stop)):
                    if token != centre or kind < 2:
                        chosen[size] = token
                        size += 1
                contexts[count, STOP] = size
                count += 1
        places[0] += 1
    return count


@kernel
def _compare_contexts(margins: NDArray, contexts: NDArray, chosen: NDArray, output: int, weights: NDArray) -> None:
    def likelihood(row: int) -> float:
        return 1 / (1 + math.exp(_DOUBT - margins[row, output]))

    nothing = likelihood(0)
    for row in range(1, len(contexts), 3):
        weights[chosen[contexts[row, FIRST]]] = (
            likelihood(row) - nothing + likelihood(row + 1) - likelihood(row + 2)
        ) / 2
