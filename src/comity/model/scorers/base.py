"""What every scorer offers."""

from abc import ABC, abstractmethod
from dataclasses import dataclass
from typing import Any, ClassVar, Self

from numpy.typing import NDArray

from comity.compiled.arrays import Arrays
from comity.text.tokens import Tokens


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

    @abstractmethod
    def margins(self, tokens: Tokens) -> NDArray:
        """float32, of shape (texts, outputs)."""

    @abstractmethod
    def attribute(self, tokens: Tokens, output: int) -> NDArray:
        """Each token's push on one output, for a single text."""

    @abstractmethod
    def evidence(self) -> Evidence: ...

    @abstractmethod
    def state(self) -> tuple[dict[str, Any], dict[str, NDArray]]:
        """Settings fit for JSON, and arrays: all that `restore` needs."""

    @classmethod
    @abstractmethod
    def restore(cls, settings: dict[str, Any], arrays: Arrays) -> Self:
        """Rebuild a scorer from untrusted input. Raises ValueError unless kernels can safely use it."""
