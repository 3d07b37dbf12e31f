"""What every scorer offers."""

from abc import ABC, abstractmethod
from dataclasses import dataclass
from functools import cached_property
from typing import Any, ClassVar, Self

import numpy as np
from numpy.typing import NDArray

from comity.compiled.arrays import Arrays
from comity.text.joining import Vocabulary
from comity.text.passages import FIRST, LANGUAGE, STOP, UNREAD
from comity.text.tokens import Tokens

_NO_WORDS = np.empty(0, np.uint64)


@dataclass(frozen=True)
class Evidence:
    """What a scorer relies on: a row per term, and a column per output (one in all if not `signed`)."""

    terms: list[str]
    values: NDArray
    measure: str
    signed: bool = True
    class_counts: NDArray | None = None
    log_probabilities: NDArray | None = None


class Scorer(ABC):
    """Never changes once built, so threads can share it."""

    kind: ClassVar[str]
    outputs: int
    """One for a two-class model, in favour of the second class; otherwise one per label."""
    on_demand = False
    """Whether to prepare each word only when it is met, which is a little slower but spares memory."""

    @property
    def word_keys(self) -> NDArray:
        """The words whose positions here `passage_margins` wants to be given, to save looking them up again."""
        return _NO_WORDS

    @cached_property
    def vocabulary(self) -> Vocabulary:
        return Vocabulary.of(self.word_keys)

    @abstractmethod
    def margins(self, tokens: Tokens) -> NDArray:
        """float32, of shape (texts, outputs)."""

    def passage_margins(self, tokens: Tokens, passages: NDArray, numbers: NDArray) -> NDArray:
        """The margins of each row of a table of passages; NaN for one that is unread.

        `numbers` has each token's position in `word_keys`, or one outside it.
        """
        is_read = passages[:, LANGUAGE] != UNREAD
        margins = np.full((len(passages), self.outputs), np.nan, np.float32)
        margins[is_read] = self.margins(tokens.excerpts(passages[is_read, FIRST], passages[is_read, STOP]))
        return margins

    @abstractmethod
    def attribute(self, tokens: Tokens, output: int) -> NDArray:
        """Each token's push on one output, for a single text."""

    def attribute_passages(self, tokens: Tokens, passages: NDArray, numbers: NDArray, output: int) -> NDArray:
        """Each token's push within its own passage; none outside the passages, which do not overlap."""
        raise NotImplementedError(f"A {self.kind} scorer reads whole texts.")

    @abstractmethod
    def evidence(self) -> Evidence: ...

    @abstractmethod
    def state(self) -> tuple[dict[str, Any], dict[str, NDArray]]:
        """Settings fit for JSON, and arrays: all that `restore` needs."""

    @classmethod
    @abstractmethod
    def restore(cls, settings: dict[str, Any], arrays: Arrays) -> Self:
        """Rebuild a scorer from untrusted input. Raises ValueError unless kernels can safely use it."""
