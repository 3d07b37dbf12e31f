"""A small recurrent network in integer arithmetic.

Each word sets a gate and a push for every channel: `state = clip(gate * state + push, 0, 1)`. A gate near
one remembers, zero forgets, and a negative gate lets what came before hold a word back, as "not" does.
The head sees the peak of each channel. Gates and pushes depend on the word alone, so they are ready-made
for known words: a token costs one look-up and a few vector instructions.
"""

from collections.abc import Callable
from functools import cached_property
from typing import Any, NamedTuple, Self

import numpy as np
from numpy.typing import NDArray

from comity.compiled.arrays import Arrays, aligned, aligned_zeros, require, untouched_zeros
from comity.compiled.keys import find_all
from comity.compiled.lanes import INT_LANES, LANES
from comity.model.scorers import network_kernels as kernels
from comity.model.scorers.base import Evidence, Scorer
from comity.text.passages import STOP, Passages
from comity.text.tokens import Spellings, Tokens

VECTOR_LIMIT, GATE_LIMIT = 127 / 64, 127 / 128
"""The largest values that int8 holds. Training keeps within them."""

# How many units make 1.0 in each array of Weights. Inputs to each layer are in 256ths.
_UNITS = (64, 64, 2**12, 2**20, 2**12, 2**20, 1, 1)
_TYPES = (np.int8, np.int8, np.int16, np.int32, np.int16, np.int32, np.float32, np.float32)
_TOKENS_AT_ONCE = 2000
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
    """`weights` are quantised, and `words` come commonest first. Format 1's subwords were not `by_character`.

    Nothing is worked out before the first text, so a language that is never met costs nothing.
    """

    kind = "network"

    def __init__(self, words: Spellings | Callable[[], Spellings], weights: Weights, by_character: bool = True) -> None:
        self._words, self.weights, self.by_character = words, weights, by_character
        self.outputs = len(weights.output_bias)
        self.scratch = kernels.SCRATCH + len(weights.cell_weights) + len(weights.hidden_bias) + LANES

    @cached_property
    def words(self) -> Spellings:
        return self._words() if callable(self._words) else self._words

    @property
    def word_keys(self) -> NDArray:
        return self.words.keys

    @property
    def cells(self) -> NDArray:
        """A row of gates and pushes for each known word, in 128ths."""
        eager = NetworkScorer(self.words, self.weights, self.by_character) if self.on_demand else self
        return eager.kernel_arguments[0].reshape(len(self.word_keys), -1)

    @cached_property
    def kernel_arguments(self) -> tuple[Any, ...]:
        """The known words' gates and pushes, the encoder of unknown words, and the head, as the kernel takes them."""
        words, weights = self.words, self.weights
        # A load takes LANES values whatever the width of a row, so spare rows follow the last.
        subwords = np.pad(weights.subword_vectors, ((0, LANES // weights.subword_vectors.shape[1]), (0, 0)))
        encoder = self.by_character, aligned(subwords), _paired(weights.cell_weights), weights.cell_bias
        known, size = (words.marks, words.letters, weights.word_vectors), len(words.keys) * len(weights.cell_bias)
        if self.on_demand:
            cells, is_ready = untouched_zeros(size, np.int8), np.zeros(len(words.keys), np.bool_)
        else:
            cells, is_ready = aligned_zeros(size, np.int8), np.zeros(0, np.bool_)
            kernels.encode_all(*known, *encoder, np.empty(self.scratch, np.int32), cells)
        hidden = _paired(weights.hidden_weights), weights.hidden_bias
        return cells, is_ready, *known, *encoder, *hidden, weights.output_weights.T.flatten(), weights.output_bias

    def margins(self, tokens: Tokens) -> NDArray:
        return self.passage_margins(
            tokens, Passages.whole(tokens.rows).table, find_all(self.vocabulary.table, tokens.words.keys)
        )

    def passage_margins(self, tokens: Tokens, passages: NDArray, numbers: NDArray) -> NDArray:
        return self._margins(tokens.words, passages, numbers)

    def attribute(self, tokens: Tokens, output: int) -> NDArray:
        whole, numbers = Passages.whole(tokens.rows).table, find_all(self.vocabulary.table, tokens.words.keys)
        return self.attribute_passages(tokens, whole, numbers, output)

    def attribute_passages(self, tokens: Tokens, passages: NDArray, numbers: NDArray, output: int) -> NDArray:
        """How much likelier a word makes the label, averaged over itself alone and its neighbourhood.

        Removing a word from the whole passage would show nothing where a second word says the same.
        """
        weights, places = np.zeros(len(numbers)), np.zeros(2, np.int64)
        size = min(len(numbers), _TOKENS_AT_ONCE)
        contexts, chosen = np.zeros((3 * size + 1, 4), np.int32), np.empty((4 * kernels.CONTEXT + 2) * size, np.int32)
        while places[0] < len(passages):
            listed = contexts[: kernels.list_contexts(passages, places, contexts, chosen)]
            margins = self._margins(tokens.words, listed, numbers, chosen[: listed[-1, STOP]])
            kernels.compare_contexts(margins, listed, chosen, output, weights)
        return weights

    def evidence(self) -> Evidence:
        numbers = np.arange(min(len(self.word_keys), _EVIDENCE_WORDS), dtype=np.int32)
        words = self.words.take(numbers)
        margins = self._margins(words, Passages.whole(np.arange(len(numbers) + 1)).table, numbers)
        return Evidence(words.to_list(), margins - np.median(margins, axis=0), "margin of the word alone")

    def _margins(
        self, words: Spellings, passages: NDArray, numbers: NDArray, chosen: NDArray = kernels.IN_ORDER
    ) -> NDArray:
        """The passages are ranges of `chosen`, which are tokens; by default, of all the tokens in order."""
        margins, scratch = np.empty((len(passages), self.outputs), np.float32), np.empty(self.scratch, np.int32)
        numbers = numbers[chosen] if len(chosen) else numbers
        kernels.score(passages, chosen, numbers, words.marks, words.letters, *self.kernel_arguments, scratch, margins)
        return margins

    def state(self) -> tuple[dict[str, Any], dict[str, NDArray]]:
        # Not kept, or a checksum would cost the memory of every language.
        words = self._words() if callable(self._words) else self._words
        return {"by_character": self.by_character}, words.arrays() | self.weights._asdict()

    @classmethod
    def restore(cls, settings: dict[str, Any], arrays: Arrays) -> Self:
        count, words = Spellings.stored(arrays)
        word_size = arrays.get("word_vectors", np.int8, None, None).shape[1]
        buckets, subword_size = arrays.get("subword_vectors", np.int8, None, None).shape
        hidden, outputs = arrays.get("output_weights", np.float32, None, None).shape
        channels, inputs = len(arrays.get("hidden_weights", np.int16, None, None)), word_size + subword_size
        require(channels in (LANES, kernels.WIDEST), "the network's width is wrong")
        require(
            buckets and 0 < subword_size <= LANES and not (hidden % INT_LANES or word_size % 2 or subword_size % 2),
            "the network's sizes are wrong",
        )
        shapes = (count, word_size), (buckets, subword_size), (inputs, 2 * channels), (2 * channels,)
        shapes += (channels, hidden), (hidden,), (hidden, outputs), (outputs,)
        parts = zip(Weights._fields, _TYPES, shapes, strict=True)
        weights = Weights(*(arrays.get(name, dtype, *shape) for name, dtype, shape in parts))
        return cls(words, weights, bool(settings.get("by_character")))


def _paired(matrix: NDArray) -> NDArray:
    """A matrix in the order that `add_pair_products` reads: by block of columns, then by pair of rows."""
    rows, columns = matrix.shape
    return aligned(matrix.reshape(rows // 2, 2, columns // INT_LANES, INT_LANES).transpose(2, 0, 3, 1)).reshape(-1)
