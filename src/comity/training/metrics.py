"""How good a set of predictions is. All measures come from each label's hits, false alarms and misses."""

import re
from collections.abc import Callable
from dataclasses import dataclass

import numpy as np
from numpy.typing import NDArray

from comity.errors import SettingsError
from comity.model.decision import ClassDecision, Decision

REJECTIONS, FALSE_ALARMS, MISSES, HITS = range(4)
_UNKNOWN = 4
_BOOTSTRAP_DRAWS = 1000


def outcomes(targets: NDArray, predicted: NDArray) -> NDArray:
    """For each row and label, which of the four outcomes it is."""
    return np.where(np.isnan(targets), _UNKNOWN, 2 * (targets >= 0.5) + predicted).astype(np.int8)


def tally(cases: NDArray) -> NDArray:
    """Counts of `outcomes`, of shape (labels, 4)."""
    return np.array([np.bincount(column, minlength=5)[:_UNKNOWN] for column in cases.T])


def resampled_tallies(cases: NDArray, seed: int) -> NDArray:
    """The tallies of bootstrap samples of the rows: (draws, labels, 4)."""
    patterns, counts = np.unique(np.ascontiguousarray(cases).view(f"V{cases.shape[1]}"), return_counts=True)
    draws = np.random.default_rng(seed).multinomial(len(cases), counts / len(cases), _BOOTSTRAP_DRAWS)
    kinds = patterns.view(np.int8).reshape(len(counts), -1, 1) == np.arange(_UNKNOWN)
    return np.tensordot(draws.astype(np.float64), kinds.astype(np.float64), 1)


def interval(draws: NDArray) -> tuple[float, float]:
    """The central 95%."""
    low, high = np.nanquantile(draws, [0.025, 0.975]).tolist()
    return low, high


def precision(counts: NDArray) -> NDArray:
    return counts[..., HITS] / np.maximum(counts[..., HITS] + counts[..., FALSE_ALARMS], 1)


def recall(counts: NDArray) -> NDArray:
    return counts[..., HITS] / np.maximum(counts[..., HITS] + counts[..., MISSES], 1)


def f1(counts: NDArray) -> NDArray:
    return (
        2 * counts[..., HITS] / np.maximum(2 * counts[..., HITS] + counts[..., FALSE_ALARMS] + counts[..., MISSES], 1)
    )


def false_alarm_rate(counts: NDArray) -> NDArray:
    return counts[..., FALSE_ALARMS] / np.maximum(counts[..., FALSE_ALARMS] + counts[..., REJECTIONS], 1)


def _macro_mean(values: NDArray, counts: NDArray) -> NDArray:
    """Labels with no true case do not count."""
    occurs = counts[..., HITS] + counts[..., MISSES] > 0
    return (values * occurs).sum(axis=-1) / np.maximum(occurs.sum(axis=-1), 1)


def _share(cases: NDArray, counts: NDArray) -> NDArray:
    return cases / np.maximum(counts.sum(axis=-1), 1)


_OF_CLASSES: dict[str, Callable[[NDArray], NDArray]] = {
    "macro-f1": lambda counts: _macro_mean(f1(counts), counts),
    "balanced-accuracy": lambda counts: _macro_mean(recall(counts), counts),
    "accuracy": lambda counts: _share(counts[..., HITS], counts).sum(axis=-1),
}
# An independent label is also right where it is rightly absent.
_OF_LABELS = _OF_CLASSES | {
    "balanced-accuracy": lambda counts: _macro_mean((recall(counts) + 1 - false_alarm_rate(counts)) / 2, counts),
    "accuracy": lambda counts: _share(counts[..., HITS] + counts[..., REJECTIONS], counts).mean(axis=-1),
}


@dataclass(frozen=True)
class Measure:
    """macro-f1, balanced-accuracy, accuracy, or recall:LABEL@PRECISION."""

    name: str
    label: str | None = None
    least_precision: float = 0.0

    @classmethod
    def parse(cls, text: str) -> "Measure":
        name = text.lower().replace("_", "-")
        if name in _OF_CLASSES:
            return cls(name)
        if match := re.fullmatch(r"recall:(.+)@(0?\.\d+|1(?:\.0*)?)", text):
            return cls(text, match[1], float(match[2]))
        raise SettingsError(
            f"The measure must be macro-f1, balanced-accuracy, accuracy or like recall:hate@0.6; got {text!r}."
        )

    def __call__(self, counts: NDArray, decision: Decision) -> NDArray:
        """The measure of a tally, or of each of many."""
        if self.label is not None:
            own = counts[..., decision.column(self.label), :]
            # Falling short of the precision costs in step with the shortfall, so that near misses still rank.
            return recall(own) * np.minimum(precision(own) / max(self.least_precision, 1e-9), 1) ** 8
        measures = _OF_CLASSES if isinstance(decision, ClassDecision) else _OF_LABELS
        return measures[self.name](counts)


def threshold_for(scores: NDArray, truth: NDArray, goal: str, wanted: float) -> float | None:
    """The lowest threshold with the wanted "precision", or the highest with the wanted "recall"; None if none has."""
    order = np.argsort(-scores, kind="stable")
    hits, is_last_of_tie = np.cumsum(truth[order]), np.append(np.diff(scores[order]) < 0, True)
    reached = hits / (np.arange(len(hits)) + 1 if goal == "precision" else max(truth.sum(), 1)) >= wanted
    candidates = np.flatnonzero(reached & is_last_of_tie)
    return float(scores[order[candidates[-1 if goal == "precision" else 0]]]) if len(candidates) else None
