"""From probabilities to a prediction: labels, thresholds and what counts as flagged."""

from collections.abc import Mapping
from dataclasses import dataclass, field, replace
from functools import cached_property
from typing import Any

import numpy as np
from numpy.typing import NDArray

from comity.compiled.jit import kernel
from comity.errors import SettingsError

MAX_INDEPENDENT_LABELS = 62
LabelValue = str | int | float | bool


@dataclass(frozen=True)
class Decision:
    """How a model decides.

    `exclusive` labels are classes, of which a text has one. The first label in `thresholds` that reaches
    its threshold wins; failing that, the likeliest class without a threshold.

    Other labels are independent, and the prediction lists those that reach their thresholds. With
    `verdicts`, it is instead the name of the first verdict whose label does, or else "neither".
    """

    labels: tuple[str, ...]
    exclusive: bool
    thresholds: dict[str, float] = field(default_factory=dict)
    values: tuple[LabelValue, ...] = ()
    """What is predicted for each class: the user's own values, where `labels` are their names."""
    harmless: str | None = None
    verdicts: tuple[tuple[str, str], ...] = ()
    aliases: dict[str, str] = field(default_factory=dict)
    """Class values in the training file, to the labels that were given as their display names."""

    def __post_init__(self) -> None:
        if len(set(self.labels)) < max(len(self.labels), 1 + self.exclusive):
            raise SettingsError(f"Labels must differ from each other; got {list(self.labels)}.")
        if not self.exclusive and len(self.labels) > MAX_INDEPENDENT_LABELS:
            raise SettingsError(f"A model can have at most {MAX_INDEPENDENT_LABELS} label columns.")
        if len(self.values) not in (0, len(self.labels)):
            raise SettingsError("Each label needs one value.")
        for label in (*self.thresholds, *dict(self.verdicts), *filter(None, [self.harmless])):
            self.column(label)
        for label, threshold in self.thresholds.items():
            if not (isinstance(threshold, int | float) and 0 <= threshold <= 1):
                raise SettingsError(f"The threshold for {label} must be from 0 to 1; got {threshold!r}.")

    def column(self, label: Any) -> int:
        """Where a label stands, found by its name in any letter case or by its value in the training file."""
        name = self.aliases.get(str(label), str(label)) if str(label) not in self.labels else str(label)
        if name in self.labels:
            return self.labels.index(name)
        lower = [known.casefold() for known in self.labels]
        if name.casefold() not in lower:
            raise SettingsError(f"The model has no label {label!r}. Its labels are: {', '.join(self.labels)}.")
        return lower.index(name.casefold())

    def with_thresholds(self, thresholds: Mapping[Any, float]) -> "Decision":
        """The given thresholds go before the stored ones."""
        given = {self.labels[self.column(label)]: np.asarray(value).tolist() for label, value in thresholds.items()}
        kept = {label: threshold for label, threshold in self.thresholds.items() if label not in given}
        if self.exclusive and kept and len(given) + len(kept) == len(self.labels):
            del kept[self.harmless if self.harmless in kept else list(kept)[-1]]  # one class takes the rest
        return replace(self, thresholds=given | kept)

    @cached_property
    def main_label(self) -> str:
        """Of independent labels, the one that stands for harm in general."""
        return self.verdicts[-1][0] if self.verdicts else self.labels[0]

    def choose(self, scores: NDArray) -> NDArray:
        """For each row, its class's column; or, for independent labels, a bit for each that passes."""
        choices = np.empty(len(scores), np.int64)
        _choose(scores, *self._rule, self.exclusive, choices)
        return choices

    def outcome(self, choice: int, judged: bool) -> tuple[Any, bool | None]:
        """The prediction for a choice, and whether it is flagged."""
        if self.exclusive:
            is_known = judged and self.harmless is not None
            return (self.values or self.labels)[choice], self.labels[choice] != self.harmless if is_known else None
        if not self.verdicts:
            passed = [label for column, label in enumerate(self.labels) if choice >> column & 1]
            return passed, bool(passed) if judged else None
        if not judged:
            return "unknown", None
        for label, verdict in self.verdicts:
            if choice >> self.labels.index(label) & 1:
                return verdict, True
        return "neither", False

    def explained(self, scores: NDArray, choice: int) -> int:
        """The column that accounts for a prediction."""
        if self.exclusive:
            return choice
        if self.verdicts:
            return self.column(self.main_label)
        return max(range(len(scores)), key=lambda column: (choice >> column & 1, scores[column]))

    def is_harmful(self, choice: int) -> bool:
        """Where no class is known to be harmless, any may be harmful."""
        return self.outcome(choice, judged=True)[1] is not False

    def force_flag(self, scores: NDArray, rows: NDArray) -> None:
        """Make these rows certain to be flagged."""
        if not self.exclusive:
            scores[rows, self.column(self.main_label)] = 1
            return
        harmful = scores[rows]
        harmful[:, self.column(self.harmless)] = -1
        scores[rows] = np.eye(len(self.labels))[harmful.argmax(axis=1)]

    @cached_property
    def _rule(self) -> tuple[NDArray, NDArray]:
        """Columns in the order they are tried, then the candidates for the rest; and the thresholds."""
        thresholds = self.thresholds if self.exclusive else dict.fromkeys(self.labels, 0.5) | self.thresholds
        rest = [label for label in self.labels if label not in thresholds]
        rest = rest or ([self.harmless] if self.harmless else list(self.labels))
        order = [self.column(label) for label in (*thresholds, *rest)]
        return np.array(order), np.array(list(thresholds.values()), np.float32)


@kernel
def _choose(scores: NDArray, order: NDArray, thresholds: NDArray, exclusive: bool, choices: NDArray) -> None:
    tried = thresholds.size
    for row in range(len(scores)):
        choice = 0
        if exclusive:
            choice = order[tried]
            for rank in range(tried + 1, order.size):
                choice = order[rank] if scores[row, order[rank]] > scores[row, choice] else choice
        for rank in range(tried - 1, -1, -1):
            if scores[row, order[rank]] >= thresholds[rank]:
                choice = order[rank] if exclusive else choice | 1 << order[rank]
        choices[row] = choice
