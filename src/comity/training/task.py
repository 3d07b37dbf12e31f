"""What a learner is given, and what it gives back."""

import threading
from collections.abc import Callable, Hashable, Iterator
from dataclasses import dataclass, field
from typing import Any, NamedTuple, TypeVar

import numpy as np
from numpy.typing import NDArray

from comity.features.options import FeatureOptions
from comity.features.selection import Counts, Features, counting_settings
from comity.model.decision import Decision
from comity.model.scorers.base import Scorer
from comity.model.scorers.network import NetworkScorer
from comity.progress import Progress, silent
from comity.text.corpus import Corpus
from comity.text.tokens import Tokeniser

Value = TypeVar("Value")


class LruCache:
    """Keeps the latest few results. Threads that want the same one wait for it, and do not repeat it."""

    def __init__(self, size: int) -> None:
        self._size, self._lock = size, threading.Lock()
        self._entries: dict[Hashable, tuple[threading.Lock, list[Any]]] = {}

    def get(self, key: Hashable, make: Callable[[], Value]) -> Value:
        with self._lock:
            lock, box = self._entries[key] = self._entries.pop(key, (threading.Lock(), []))
            if len(self._entries) > self._size:
                del self._entries[next(iter(self._entries))]
        with lock:
            if not box:
                box.append(make())
            return box[0]


class Texts:
    """Training texts, with the work on them that folds and candidates share."""

    def __init__(self, texts: list[str], keep_matrices: int = 0) -> None:
        self.texts = texts
        self._corpora, self._counts, self._features = LruCache(2), LruCache(2), LruCache(keep_matrices)

    def corpus(self, tokeniser: Tokeniser, *, by_passage: bool = False) -> Corpus:
        return self._corpora.get(
            (tokeniser, by_passage), lambda: Corpus.of(self.texts, tokeniser, by_passage=by_passage)
        )

    def features(self, tokeniser: Tokeniser, settings: FeatureOptions, train: NDArray, held_out: NDArray) -> Features:
        def make() -> Features:
            shared = counting_settings(settings)
            counts = self._counts.get((tokeniser, shared), lambda: Counts(self.corpus(tokeniser), shared))
            return counts.features(settings, train, held_out)

        return self._features.get((tokeniser, settings, train.tobytes(), held_out.tobytes()), make)


@dataclass(frozen=True, kw_only=True)
class Task:
    """One fit. `targets` and `weights` have a row per `train` row and a column per output.

    Targets run from 0 to 1, and an unknown one has no weight. With `softmax` the outputs are rival classes.
    """

    texts: Texts
    train: NDArray
    held_out: NDArray
    targets: NDArray
    weights: NDArray
    softmax: bool
    params: dict[str, Any]
    tokeniser: Tokeniser = Tokeniser()
    feature_settings: FeatureOptions = FeatureOptions()
    start_from: NetworkScorer | None = None
    """It has this task's outputs."""
    passages_by: Decision | None = None
    """For a model that takes a text's worst passage, the decision that says which is worst."""
    seed: int = 0
    threads: int = 1
    progress: Progress = silent

    def features(self) -> Features:
        return self.texts.features(self.tokeniser, self.feature_settings, self.train, self.held_out)

    def strings(self, rows: NDArray) -> list[str]:
        return [self.texts.texts[row] for row in rows.tolist()]

    def problems(self) -> Iterator[tuple[list[int], "Examples"]]:
        """The task as plain classification problems, each with the outputs that it stands for."""
        outputs = list(range(self.targets.shape[1]))
        if self.softmax:
            return iter([(outputs, Examples.of(self.targets * self.weights))])
        return (([output], self.against_rest(output)) for output in outputs)

    def against_rest(self, output: int) -> "Examples":
        """One output as the classes 0 and 1."""
        shares = self.targets[:, output]
        return Examples.of(np.column_stack([1 - shares, shares]) * self.weights[:, [output]])


class Examples(NamedTuple):
    """Training rows with one class each. A row that raters disagree on stands once for each class, with its share."""

    rows: NDArray
    classes: NDArray
    weights: NDArray

    @classmethod
    def of(cls, weights: NDArray) -> "Examples":
        """From a weight for each row and class."""
        rows, classes = np.nonzero(weights)
        return cls(np.ascontiguousarray(rows), classes, weights[rows, classes])


class Fit(NamedTuple):
    """Margins of the held-out rows. Most fits are only for those, so the scorer is built on demand.

    `export` must not hold on to the matrices: those of every fold would stay in memory.
    """

    margins: NDArray
    export: Callable[[], Scorer]


@dataclass(frozen=True)
class Learner:
    fit: Callable[[Task], Fit]
    params: dict[str, Any]
    """Its own parameters, with their defaults."""
    grid: dict[str, list[Any]]
    """What `--tune` tries: parameters, or any other setting."""
    defaults: dict[str, Any] = field(default_factory=dict)
    """Other settings, where this learner wants its own default."""
    adapting: dict[str, Any] = field(default_factory=dict)
    """Defaults for starting from another model."""
    uses_features: bool = True
    gives: str = "logits"
    """What its margins are: "logits", "probabilities", or "distances" that mean nothing until calibrated."""
    fits_once: bool = False
    """Too slow to fit on every fold: one fit serves, calibrated on a tenth of the rows held out from it."""
