"""How good a set of predictions is. All measures come from each label's hits, false alarms and misses."""

import re
from collections.abc import Callable
from dataclasses import dataclass

import numpy as np
from numpy.typing import NDArray

from comity.errors import SettingsError
from comity.model.decision import ClassDecision, Decision

OUTCOMES = 4
REJECTIONS, FALSE_ALARMS, MISSES, HITS = range(OUTCOMES)


def outcomes(targets: NDArray, predicted: NDArray) -> NDArray:
    """For each row and label, which of the four outcomes it is; OUTCOMES where the truth is unknown."""
    return np.where(np.isnan(targets), OUTCOMES, 2 * (targets >= 0.5) + predicted).astype(np.int8)


def tally(cases: NDArray, weights: NDArray | None = None) -> NDArray:
    """Counts of `outcomes`, or their weights, of shape (labels, 4). Whole weights give whole counts."""
    counts = np.array([np.bincount(column, weights, OUTCOMES + 1)[:OUTCOMES] for column in cases.T])
    return counts if weights is None else counts.astype(weights.dtype)


def ratio(part: NDArray, whole: NDArray) -> NDArray:
    """Zero, where the whole is."""
    return part / np.where(whole, whole, 1)


def precision(counts: NDArray) -> NDArray:
    return ratio(counts[..., HITS], counts[..., HITS] + counts[..., FALSE_ALARMS])


def recall(counts: NDArray) -> NDArray:
    return ratio(counts[..., HITS], counts[..., HITS] + counts[..., MISSES])


def f1(counts: NDArray) -> NDArray:
    return ratio(2 * counts[..., HITS], 2 * counts[..., HITS] + counts[..., FALSE_ALARMS] + counts[..., MISSES])


def false_alarm_rate(counts: NDArray) -> NDArray:
    return ratio(counts[..., FALSE_ALARMS], counts[..., FALSE_ALARMS] + counts[..., REJECTIONS])


def _macro_mean(values: NDArray, counts: NDArray) -> NDArray:
    """Labels with no true case do not count."""
    occurs = counts[..., HITS] + counts[..., MISSES] > 0
    return ratio((values * occurs).sum(axis=-1), occurs.sum(axis=-1))


_OF_CLASSES: dict[str, Callable[[NDArray], NDArray]] = {
    "macro-f1": lambda counts: _macro_mean(f1(counts), counts),
    "balanced-accuracy": lambda counts: _macro_mean(recall(counts), counts),
    "accuracy": lambda counts: recall(counts.sum(axis=-2)),
}
# An independent label is also right where it is rightly absent.
_OF_LABELS = _OF_CLASSES | {
    "balanced-accuracy": lambda counts: _macro_mean((recall(counts) + 1 - false_alarm_rate(counts)) / 2, counts),
    "accuracy": lambda counts: ratio(counts[..., HITS] + counts[..., REJECTIONS], counts.sum(axis=-1)).mean(axis=-1),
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


def threshold_for(
    scores: NDArray, truth: NDArray, goal: str, wanted: float, weights: NDArray | None = None
) -> float | None:
    """The lowest threshold with the wanted "precision", or the highest with the wanted "recall"; None if none has."""
    order = np.argsort(-scores, kind="stable")
    weights = np.ones(len(order)) if weights is None else weights[order]
    hits, is_last_of_tie = np.cumsum(truth[order] * weights), np.append(np.diff(scores[order]) < 0, True)
    reached = ratio(hits, np.cumsum(weights) if goal == "precision" else hits[-1:]) >= wanted
    candidates = np.flatnonzero(reached & is_last_of_tie)
    return float(scores[order[candidates[-1 if goal == "precision" else 0]]]) if len(candidates) else None
