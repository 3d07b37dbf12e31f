"""From a scorer's margins to a probability for each label."""

import math
from dataclasses import dataclass
from functools import cached_property

import numpy as np
from numpy.typing import NDArray

from comity.compiled.jit import kernel


@dataclass(frozen=True)
class Calibration:
    """Each margin is scaled and shifted, then goes through a softmax (`exclusive` labels) or a sigmoid.

    Without `squash` the margins are probabilities already, as a forest's are. For each pair of columns
    in `implications`, the second is raised to at least the first.
    """

    exclusive: bool
    scale: tuple[float, ...]
    shift: tuple[float, ...]
    squash: bool = True
    implications: tuple[tuple[int, int], ...] = ()

    @classmethod
    def plain(cls, exclusive: bool, outputs: int, squash: bool = True) -> "Calibration":
        return cls(exclusive, (1.0,) * outputs, (0.0,) * outputs, squash)

    @cached_property
    def columns(self) -> int:
        return 2 if self.exclusive and len(self.scale) == 1 else len(self.scale)

    def output_for(self, column: int) -> tuple[int, int]:
        """The scorer's output behind a label's column, and its sign: two classes share one output."""
        return (0, 2 * column - 1) if self.columns > len(self.scale) else (column, 1)

    @cached_property
    def _arrays(self) -> tuple[NDArray, NDArray]:
        return np.array([self.scale, self.shift], np.float32), np.array(self.implications, np.int64).reshape(-1, 2)

    def __call__(self, margins: NDArray) -> NDArray:
        scores = np.empty((len(margins), self.columns), np.float32)
        _calibrate(margins, *self._arrays, self.exclusive, self.squash, scores)
        return scores


@kernel
def _calibrate(
    margins: NDArray, line: NDArray, implications: NDArray, exclusive: bool, squash: bool, scores: NDArray
) -> None:
    outputs, one = margins.shape[1], np.float32(1)
    first = scores.shape[1] - outputs
    for row in range(len(margins)):
        if np.isnan(margins[row, 0]):
            for column in range(scores.shape[1]):
                scores[row, column] = np.nan
            continue
        largest = np.float32(-np.inf)
        for output in range(outputs):
            scores[row, first + output] = margins[row, output] * line[0, output] + line[1, output]
            largest = max(largest, scores[row, first + output])
        if squash and exclusive and outputs > 1:
            total = np.float32(0)
            for column in range(outputs):
                scores[row, column] = math.exp(scores[row, column] - largest)
                total += scores[row, column]
            for column in range(outputs):
                scores[row, column] /= total
        else:
            for column in range(first, first + outputs):
                value = scores[row, column]
                scores[row, column] = one / (one + math.exp(-value)) if squash else min(max(value, 0), one)
        if first:
            scores[row, 0] = one - scores[row, 1]
        for pair in range(len(implications)):
            narrow, broad = implications[pair, 0], implications[pair, 1]
            scores[row, broad] = max(scores[row, broad], scores[row, narrow])
