"""One scorer for naive Bayes, SVMs and logistic regression."""

from dataclasses import dataclass
from typing import Any, Self

import numpy as np
from numpy.typing import NDArray

from comity.compiled.arrays import Arrays
from comity.compiled.jit import kernel
from comity.features.matrix import Matrix
from comity.features.vectoriser import Vectoriser
from comity.model.scorers.base import Evidence, Scorer
from comity.text.tokens import Tokens


@dataclass
class LinearScorer(Scorer):
    """`weights` has a row per feature. Naive Bayes also keeps its counts and log probabilities per class."""

    kind = "linear"

    vectoriser: Vectoriser
    weights: NDArray
    bias: NDArray
    class_counts: NDArray | None = None
    log_probabilities: NDArray | None = None

    def __post_init__(self) -> None:
        self.outputs = len(self.bias)

    def margins(self, tokens: Tokens) -> NDArray:
        return linear_margins(self.vectoriser.transform(tokens), self.weights, self.bias)

    def attribute(self, tokens: Tokens, output: int) -> NDArray:
        bounds, columns, values, _ = self.vectoriser.transform(tokens)
        columns, values = columns[: bounds[1]], values[: bounds[1]].astype(np.float64)
        return self.vectoriser.share_out(tokens, columns, values * self.weights[columns, output])

    def evidence(self) -> Evidence:
        values, measure = self.weights[: len(self.vectoriser.phrases)].astype(np.float64), "coefficient"
        if self.class_counts is not None:
            measure = "log odds"
        elif self.vectoriser.settings.char_ngrams:
            values = self.vectoriser.word_totals(self.weights)
            measure = "coefficient, with the word's share of its character n-grams"
        return Evidence(
            self.vectoriser.phrase_names(), values, measure, True, self.class_counts, self.log_probabilities
        )

    def state(self) -> tuple[dict[str, Any], dict[str, NDArray]]:
        settings, arrays = self.vectoriser.state()
        names = ("weights", "bias", "class_counts", "log_probabilities")
        return settings, arrays | {name: getattr(self, name) for name in names if getattr(self, name) is not None}

    @classmethod
    def restore(cls, settings: dict[str, Any], arrays: Arrays) -> Self:
        vectoriser, bias = Vectoriser.restore(settings, arrays), arrays.get("bias", np.float32, None)
        tables = [
            arrays.get(name, np.float32, len(vectoriser.phrases), None) if name in arrays else None
            for name in ("class_counts", "log_probabilities")
        ]
        return cls(vectoriser, arrays.get("weights", np.float32, vectoriser.width, len(bias)), bias, *tables)


def linear_margins(matrix: Matrix, weights: NDArray, bias: NDArray) -> NDArray:
    margins = np.empty((matrix.height, len(bias)), np.float32)
    _multiply(*matrix[:3], weights, bias, margins)
    return margins


@kernel
def _multiply(
    bounds: NDArray, columns: NDArray, values: NDArray, weights: NDArray, bias: NDArray, margins: NDArray
) -> None:
    last = bias.size - 1
    for row in range(len(margins)):
        # Three outputs a pass: their weights share a cache line, and their sums stay in registers.
        for first in range(0, bias.size, 3):
            a, b, c = np.uint64(first), np.uint64(min(first + 1, last)), np.uint64(min(first + 2, last))
            sum_a, sum_b, sum_c = np.float64(bias[a]), np.float64(bias[b]), np.float64(bias[c])
            for entry in range(np.uint64(bounds[row]), np.uint64(bounds[row + 1])):
                column, value = np.uint64(columns[entry]), values[entry]
                sum_a += value * weights[column, a]
                sum_b += value * weights[column, b]
                sum_c += value * weights[column, c]
            margins[row, a], margins[row, b], margins[row, c] = sum_a, sum_b, sum_c
