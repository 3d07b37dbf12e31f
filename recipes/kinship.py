"""Training in which what is learnt of one word carries over to words of like meaning."""

import numpy as np
from numpy.typing import NDArray

from comity.model.scorers.network import Weights
from comity.text.corpus import Corpus
from comity.text.tokens import Spellings
from comity.training.learners.network import kernels
from comity.training.learners.network.trainer import Trainer

_RATE = 0.25
"""Of the other layers'."""


class KinshipTrainer(Trainer):
    """A word's vector is its own row plus a learnt projection of its `pretrained` one.

    Most words are too rare to learn for themselves. `fold` adds the two up, so scoring pays nothing for this.
    """

    def __init__(self, weights: Weights, words: Spellings, corpus: Corpus, pretrained: NDArray, spread: float) -> None:
        super().__init__(weights, words, corpus)
        self._width = weights.word_vectors.shape[1]
        # The last row stands for a word that goes without its own vector.
        self._pretrained = np.pad(pretrained, ((0, 1), (0, 0)))
        self._projection = spread * np.eye(pretrained.shape[1], self._width, dtype=np.float32)
        self._moments = np.zeros((2, self._projection.size), np.float32)

    def embed(self, words: NDArray, own_rows: NDArray) -> NDArray:
        vectors, self._in_batch = super().embed(words, own_rows), self._pretrained[own_rows]
        vectors[:, : self._width] += self._in_batch @ self._projection
        return vectors

    def step_layers(self, gradients: Weights, moments: list[NDArray], rate: float, step: int) -> None:
        super().step_layers(gradients, moments, rate, step)
        gradient = self._in_batch.T @ gradients.word_vectors[:, : self._width]
        kernels.step_adam(self._projection.reshape(-1), gradient.reshape(-1), *self._moments, _RATE * rate, step)

    def fold(self) -> None:
        self.weights.word_vectors[:] += self._pretrained[:-1] @ self._projection
        self._projection[:] = 0
