"""A sparse matrix that needs no SciPy."""

from typing import Any, NamedTuple

import numpy as np
from numpy.typing import NDArray

from comity.features import counting


class Matrix(NamedTuple):
    """Compressed rows: row i has `values[bounds[i]:bounds[i + 1]]` in the matching `columns`, unsorted."""

    bounds: NDArray
    columns: NDArray
    values: NDArray
    width: int

    @classmethod
    def allocate(cls, rows: int, entries: int, width: int) -> "Matrix":
        # Pages that are never written cost no memory, so `entries` can be generous.
        return cls(
            np.empty(rows + 1, np.int64), np.empty(entries + 1, np.int32), np.empty(entries + 1, np.float32), width
        )

    @property
    def height(self) -> int:
        return len(self.bounds) - 1

    def document_frequencies(self, rows: NDArray) -> NDArray:
        frequencies = np.zeros(self.width, np.int32)
        counting.count_documents(self.bounds, self.columns, rows, frequencies)
        return frequencies

    def select(self, rows: NDArray, kept: NDArray) -> "Matrix":
        """A copy of these rows, with the columns numbered in `kept`."""
        renumbered = np.full(self.width, -1, np.int32)
        renumbered[kept] = np.arange(len(kept))
        result = Matrix.allocate(len(rows), int((self.bounds[rows + 1] - self.bounds[rows]).sum()), len(kept))
        counting.select(*self[:3], rows, renumbered, *result[:3])
        return result

    def to_scipy(self) -> Any:
        """A view for SciPy. Sorting it in place would disturb other threads, so copy it first."""
        from scipy.sparse import csr_matrix

        size = self.bounds[-1]
        result = csr_matrix((self.height, self.width), dtype=np.float32)
        result.data, result.indices, result.indptr = (
            self.values[:size],
            self.columns[:size],
            self.bounds.astype(np.int32),
        )
        return result
