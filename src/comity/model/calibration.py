"""From a scorer's margins to a probability for each label."""

import math
from dataclasses import dataclass
from functools import cached_property

import numpy as np
from numpy.typing import NDArray

from comity.compiled.jit import inlined, kernel
from comity.compiled.machine import flat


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
    def kernel_arguments(self) -> tuple[NDArray, NDArray, bool, bool]:
        implications = np.array(self.implications, np.int64).reshape(-1, 2)
        return np.array([self.scale, self.shift], np.float32), implications, self.exclusive, self.squash

    def __call__(self, margins: NDArray) -> NDArray:
        scores = np.empty((len(margins), self.columns), np.float32)
        calibrate(margins, *self.kernel_arguments, scores)
        return scores


@inlined
def _sigmoid(logit: float) -> np.float32:
    """To float32's precision, by arithmetic alone: unlike a call of `exp`, that runs on vectors. NaN stays NaN."""
    small = -np.float64(-80 if logit < -80 else 80 if logit > 80 else logit) / 256
    power = 1.0
    for term in range(8, 0, -1):
        power = 1 + power * small * (1 / term)
    for _ in range(8):
        power *= power
    return np.float32(1) / np.float32(1 + power)


@kernel
def calibrate(
    margins: NDArray, line: NDArray, implications: NDArray, exclusive: bool, squash: bool, scores: NDArray
) -> None:
    outputs, one, cells = margins.shape[1], np.float32(1), flat(scores, np.float32)
    first, is_softmax = scores.shape[1] - outputs, squash and exclusive and outputs > 1
    for row in range(len(margins)):
        scores[row, 0] = 0
        for output in range(outputs):
            scores[row, np.uint64(first + output)] = margins[row, output] * line[0, output] + line[1, output]
    for cell in range(0 if is_softmax or not squash else cells.size):
        cells[cell] = _sigmoid(cells[cell])
    for cell in range(0 if squash else cells.size):
        cells[cell] = 0 if cells[cell] < 0 else one if cells[cell] > 1 else cells[cell]
    for row in range(len(margins) if is_softmax else 0):
        largest, total = scores[row, 0], np.float32(0)
        for column in range(outputs):
            largest = max(largest, scores[row, column])
        for column in range(outputs):
            scores[row, column] = math.exp(scores[row, column] - largest)
            total += scores[row, column]
        for column in range(outputs):
            scores[row, column] /= total
    for row in range(len(margins) if first else 0):
        scores[row, 0] = one - scores[row, 1]
    for pair in range(len(implications)):
        narrow, broad = np.uint64(implications[pair, 0]), np.uint64(implications[pair, 1])
        for row in range(len(margins)):
            scores[row, broad] = max(scores[row, broad], scores[row, narrow])
