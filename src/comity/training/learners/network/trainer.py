"""The network in floating point: forward, backward, and the loop that trains it."""

from collections.abc import Callable, Iterator
from dataclasses import dataclass
from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray
from scipy import special

from comity.compiled.keys import find_all, new_table
from comity.features.subwords import subwords_of
from comity.model.scorers.network import VECTOR_LIMIT, Weights
from comity.progress import Progress, silent
from comity.text.corpus import Corpus
from comity.text.joining import joined
from comity.text.passages import Passages
from comity.text.tokens import Spellings
from comity.training.learners.network import kernels

_MAX_BATCH_TOKENS = 100_000


@dataclass(frozen=True, kw_only=True)
class Sizes:
    """`word` and `subword` are the widths of the two vectors that a word is read by."""

    word: int = 32
    subword: int = 32
    buckets: int = 2**15
    channels: int = 128
    hidden: int = 64


@dataclass(frozen=True, kw_only=True)
class Schedule:
    epochs: float
    batch_size: int
    learning_rate: float
    vector_rate: float
    dropout: float
    """Share of channels hidden from the head."""
    word_dropout: float
    """A word seen n times is read by its subwords alone with chance d / (d + sqrt(n))."""
    trains_subwords: bool = True


class Pass(NamedTuple):
    """What the forward pass leaves for the backward one."""

    words: NDArray
    own_rows: NDArray
    tokens: NDArray
    passages: NDArray
    vectors: NDArray
    cells: NDArray
    sources: NDArray
    states: NDArray
    peaks: NDArray
    kept: NDArray
    hidden: NDArray
    worst: NDArray
    """For each text and output, the passage that gave its margin."""
    margins: NDArray


def random_weights(words: int, outputs: int, random: np.random.Generator, *, sizes: Sizes) -> Weights:
    channels, hidden, inputs = sizes.channels, sizes.hidden, sizes.word + sizes.subword

    def normal(spread: float, *shape: int) -> NDArray:
        return spread * random.standard_normal(shape, np.float32)

    # Channels start with memories of every length, from one word to a sentence.
    bias = np.concatenate([np.linspace(0, 0.95, channels), np.zeros(channels)]).astype(np.float32)
    return Weights(
        word_vectors=normal(0.02, words, sizes.word),
        subword_vectors=normal(0.05, sizes.buckets, sizes.subword),
        cell_weights=normal(0.4 / inputs**0.5, inputs, 2 * channels),
        cell_bias=bias,
        hidden_weights=normal(2 / channels**0.5, channels, hidden),
        hidden_bias=np.zeros(hidden, np.float32),
        output_weights=normal(1 / hidden**0.5, hidden, outputs),
        output_bias=np.zeros(outputs, np.float32),
    )


def scores_of(margins: NDArray, *, softmax: bool) -> NDArray:
    return special.softmax(margins, axis=1) if softmax else special.expit(margins)


class Trainer:
    """Trains `weights` in place on one corpus. Words outside `vocabulary` are read by their subwords.

    If the corpus has passages, each of a text's margins is its highest in any passage. Classes have a `harm` for
    each output instead, and take all their margins from the passage where these add up to most.
    """

    def __init__(
        self,
        weights: Weights,
        vocabulary: Spellings,
        corpus: Corpus,
        harm: NDArray | None = None,
        *,
        by_character: bool = True,
    ) -> None:
        corpus = joined(corpus, vocabulary)
        self.weights, self.vocabulary, self.corpus, self._harm = weights, vocabulary, corpus, harm
        self._own_rows = find_all(new_table(vocabulary.keys), corpus.words.keys)
        self._buckets, self._bucket_bounds = subwords_of(corpus.words, len(weights.subword_vectors), by_character)
        self._slots = np.zeros(max(len(self._own_rows), len(weights.subword_vectors)), np.int32)
        self._lengths = np.diff(corpus.rows)

    def embed(self, words: NDArray, own_rows: NDArray) -> NDArray:
        vectors = np.empty((len(words), len(self.weights.cell_weights)), self.weights.cell_weights.dtype)
        kernels.embed(words, own_rows, self._bucket_bounds, self._buckets, *self.weights.tables, vectors)
        return vectors

    def forward(
        self, batch: NDArray, hidden_words: Callable[[NDArray], NDArray] | None = None, kept: NDArray | None = None
    ) -> Pass:
        """`hidden_words` picks the words that go without their own vector; `kept` scales each text's channels."""
        weights, texts = self.weights, self.corpus.take(batch)
        dtype, channels, size = weights.cell_weights.dtype, len(weights.hidden_weights), len(texts.ids)
        passages, rows = texts.passages or Passages.whole(texts.rows)
        words, tokens, sources = np.empty((3, size), np.int32)
        words = words[: kernels.number_words(texts.ids, self._slots, words, tokens)]
        own_rows = self._own_rows[words]
        if hidden_words is not None:
            own_rows[hidden_words(words)] = -1
        vectors = self.embed(words, own_rows)
        cells = vectors @ weights.cell_weights
        cells += weights.cell_bias
        cells = cells.reshape(len(words), 2, channels)
        states, peaks = np.empty((size + 1, channels), dtype), np.empty((len(passages), channels), dtype)
        kernels.recur(passages, tokens, cells, sources, states, peaks)
        kept = np.ones((len(passages), 1), dtype) if kept is None else np.repeat(kept, np.diff(rows), axis=0)
        hidden = np.maximum((peaks * kept) @ weights.hidden_weights + weights.hidden_bias, 0)
        margins = hidden @ weights.output_weights + weights.output_bias
        harms = margins if self._harm is None else (margins @ self._harm.astype(dtype))[:, None]
        worst = np.empty((len(batch), harms.shape[1]), np.int64)
        kernels.pick_worst(rows, harms, worst)
        return Pass(
            words=words,
            own_rows=own_rows,
            tokens=tokens,
            passages=passages,
            vectors=vectors,
            cells=cells,
            sources=sources,
            states=states,
            peaks=peaks,
            kept=kept,
            hidden=hidden,
            worst=worst,
            margins=margins[worst, np.arange(margins.shape[1])],
        )

    def backward(self, run: Pass, margin_gradients: NDArray) -> tuple[Weights, NDArray]:
        """Gradients, with a row for each of `run.own_rows` and of the subword buckets, which are also returned."""
        weights, outputs = self.weights, margin_gradients.shape[1]
        margins = np.zeros((len(run.passages), outputs), run.cells.dtype)
        margins[run.worst, np.arange(outputs)] = margin_gradients
        used = np.flatnonzero(margins.any(axis=1))
        margins, peaks, kept, activations = margins[used], run.peaks[used], run.kept[used], run.hidden[used]
        hidden = (margins @ weights.output_weights.T) * (activations > 0)
        cells, carried = np.zeros_like(run.cells), np.empty_like(run.states[0])
        peak_gradients = (hidden @ weights.hidden_weights.T) * kept
        kernels.recur_backward(
            run.passages[used], run.tokens, run.cells, run.sources, run.states, peaks, peak_gradients, carried, cells
        )
        kernels.clip_backward(run.cells.reshape(-1), cells.reshape(-1))
        cells = cells.reshape(len(cells), len(weights.cell_bias))
        vectors = cells @ weights.cell_weights.T
        subwords, buckets = (np.empty_like(weights.subword_vectors), np.empty(len(weights.subword_vectors), np.int32))
        count = kernels.spread_to_subwords(
            run.words, self._bucket_bounds, self._buckets, vectors, self._slots, buckets, subwords
        )
        gradients = Weights(
            word_vectors=vectors,
            subword_vectors=subwords[:count],
            cell_weights=run.vectors.T @ cells,
            cell_bias=np.ones(len(cells), cells.dtype) @ cells,
            hidden_weights=(peaks * kept).T @ hidden,
            hidden_bias=hidden.sum(axis=0),
            output_weights=activations.T @ margins,
            output_bias=margins.sum(axis=0),
        )
        return gradients, buckets[:count]

    def margins(self, rows: NDArray) -> NDArray:
        parts = [self.forward(batch).margins for batch in self._batches(rows, 1024)]
        return np.concatenate([np.empty((0, len(self.weights.output_bias)), np.float32), *parts])

    def fit(
        self,
        rows: NDArray,
        targets: NDArray,
        row_weights: NDArray,
        *,
        softmax: bool,
        schedule: Schedule,
        random: np.random.Generator,
        inertia: NDArray | None = None,
        progress: Progress = silent,
    ) -> None:
        """Minimise weighted cross-entropy. `targets` and `row_weights` line up with `rows`.

        A word's first step is of full size however slight its gradient, unless the word has `inertia`: the squared
        gradient that it is taken to have had before.
        """
        weights, channels = self.weights, len(self.weights.hidden_weights)
        counts = self.corpus.take(rows).word_counts()
        chances = schedule.word_dropout / (schedule.word_dropout + np.sqrt(counts + 1e-9))
        energies = [np.zeros(len(table), np.float32) for table in weights.tables]
        if inertia is not None:
            energies[0] += inertia / schedule.batch_size**2
        moments = [np.zeros((2, array.size), np.float32) for array in weights.layers]
        order = np.concatenate([random.permutation(len(rows)) for _ in range(int(np.ceil(schedule.epochs)))])
        order, done = order[: int(schedule.epochs * len(rows))], 0
        for step, batch in enumerate(self._batches(rows[order], schedule.batch_size), 1):
            chosen, done = order[done : done + len(batch)], done + len(batch)
            kept = (random.random((len(batch), channels), np.float32) >= schedule.dropout) / np.float32(
                1 - schedule.dropout
            )
            run = self.forward(batch, lambda words: random.random(len(words)) < chances[words], kept)
            scores = scores_of(run.margins, softmax=softmax)
            gradients, buckets = self.backward(
                run, (scores - targets[chosen]) * row_weights[chosen] / schedule.batch_size
            )

            share = done / len(order)
            pace = min(share / 0.03, (1 - share) / 0.97 + 0.01)
            steps = list(zip(weights.tables, energies, (run.own_rows, buckets), gradients.tables, strict=True))
            for table, energy, used, gradient in steps if schedule.trains_subwords else steps[:1]:
                kernels.step_rows(table, energy, used, gradient, pace * schedule.vector_rate, VECTOR_LIMIT)
            self.step_layers(gradients, moments, pace * schedule.learning_rate, step)
            progress("Training the network", done, len(order))

    def step_layers(self, gradients: Weights, moments: list[NDArray], rate: float, step: int) -> None:
        for array, gradient, moment in zip(self.weights.layers, gradients.layers, moments, strict=True):
            kernels.step_adam(array.reshape(-1), gradient.reshape(-1), *moment, rate, step)

    def _batches(self, rows: NDArray, size: int) -> Iterator[NDArray]:
        """Up to `size` rows at a time; fewer where they are long, which bounds the memory for their states."""
        ends, start = np.cumsum(self._lengths[rows]), 0
        while start < len(rows):
            stop = min(start + size, max(int(np.searchsorted(ends, ends[start] + _MAX_BATCH_TOKENS)), start + 1))
            yield rows[start:stop]
            start = stop
