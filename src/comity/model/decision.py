"""From probabilities to a prediction: labels, thresholds and what counts as flagged.

A text's *choice* is its decision as one number: its class's column, or a bit for each label that passes.
"""

from abc import ABC, abstractmethod
from collections.abc import Mapping
from dataclasses import dataclass, field, replace
from functools import cached_property
from typing import Any, ClassVar, Self

import numpy as np
from numpy.typing import NDArray

from comity.compiled.jit import kernel
from comity.errors import SettingsError

MAX_INDEPENDENT_LABELS = 62
NOT_JUDGED = -1
"""The choice for a row without scores."""
LabelValue = str | int | float | bool


@dataclass(frozen=True, kw_only=True)
class Decision(ABC):
    """How a model decides."""

    kind: ClassVar[str]

    labels: tuple[str, ...]
    thresholds: dict[str, float] = field(default_factory=dict)
    aliases: dict[str, str] = field(default_factory=dict)
    """Other names for the labels, such as a class's value in the training file."""

    def __post_init__(self) -> None:
        if len(set(self.labels)) < max(len(self.labels), 1):
            raise SettingsError(f"Labels must differ from each other; got {list(self.labels)}.")
        for label, threshold in self.thresholds.items():
            self.column(label)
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

    def with_thresholds(self, thresholds: Mapping[Any, float]) -> Self:
        """An operator's thresholds, which go before the stored ones."""
        given = {self.labels[self.column(label)]: np.asarray(value).tolist() for label, value in thresholds.items()}
        return self._overruled(given, {label: value for label, value in self.thresholds.items() if label not in given})

    def _overruled(self, given: dict[str, float], kept: dict[str, float]) -> Self:
        return replace(self, thresholds=given | kept)

    @property
    def can_flag(self) -> bool:
        """Whether it is known which predictions are harmful."""
        return True

    @property
    def harmless_label(self) -> str | None:
        """The label that stands for no harm, if there is one."""
        return None

    @property
    def label_values(self) -> tuple[LabelValue, ...]:
        """The labels as the user wrote them."""
        return self.labels

    @property
    @abstractmethod
    def flagging_columns(self) -> list[int]:
        """The columns of the labels that count as harm."""

    @property
    @abstractmethod
    def class_names(self) -> list[str]:
        """The classes that a learner tells apart."""

    @property
    @abstractmethod
    def rule(self) -> tuple[NDArray, NDArray]:
        """Classes in the order they are tried, then the candidates for the rest (none, of labels); and thresholds."""

    @property
    def worst_by(self) -> int:
        """The column whose lowest score marks a text's worst passage; or -1, if each label has its own."""
        return -1

    def choose(self, scores: NDArray) -> NDArray:
        """Each row's choice."""
        choices = np.empty(len(scores), np.int64)
        choose(scores, *self.rule, choices)
        return choices

    @abstractmethod
    def predicted(self, choices: NDArray) -> NDArray:
        """Choices as a boolean column per label."""

    @abstractmethod
    def as_targets(self, choices: NDArray) -> NDArray:
        """Choices in the form that scikit-learn's `y` has."""

    @abstractmethod
    def prediction(self, choice: int) -> Any:
        """What users are told of a choice."""

    @abstractmethod
    def is_harmful(self, choices: Any) -> Any:
        """For one choice or an array of them. Where no class is known to be harmless, any may be harmful."""

    def flag(self, choice: int) -> bool | None:
        return self.is_harmful(choice) if choice != NOT_JUDGED and self.can_flag else None

    @abstractmethod
    def harm(self, scores: NDArray) -> NDArray:
        """One score for each row, which ranks them from harmless to harmful."""

    @abstractmethod
    def explained(self, scores: NDArray, choice: int) -> int:
        """The column that accounts for a choice."""

    @abstractmethod
    def force_flag(self, scores: NDArray, rows: NDArray) -> None:
        """Make these rows certain to be flagged."""


@dataclass(frozen=True, kw_only=True)
class ClassDecision(Decision):
    """A text has one class: the first in `thresholds` that reaches its own, or else the likeliest of the rest."""

    kind = "classes"

    values: tuple[LabelValue, ...] = ()
    """What is predicted for each class: the user's own values, where `labels` are their names."""
    harmless: str | None = None

    def __post_init__(self) -> None:
        super().__post_init__()
        if len(self.labels) < 2:
            raise SettingsError(f"A model needs two classes or more; got {list(self.labels)}.")
        if len(self.values) not in (0, len(self.labels)):
            raise SettingsError("Each label needs one value.")
        _ = self.harmless_column

    @cached_property
    def harmless_column(self) -> int | None:
        return None if self.harmless is None else self.column(self.harmless)

    @property
    def can_flag(self) -> bool:
        return self.harmless is not None

    @property
    def harmless_label(self) -> str | None:
        return self.harmless

    @property
    def label_values(self) -> tuple[LabelValue, ...]:
        return self.values or self.labels

    @cached_property
    def flagging_columns(self) -> list[int]:
        return [column for column in range(len(self.labels)) if column != self.harmless_column]

    @property
    def class_names(self) -> list[str]:
        return list(self.labels)

    @property
    def worst_by(self) -> int:
        return self.harmless_column or 0

    def predicted(self, choices: NDArray) -> NDArray:
        return choices[:, None] == np.arange(len(self.labels))

    def as_targets(self, choices: NDArray) -> NDArray:
        return np.array(self.label_values)[choices]

    def prediction(self, choice: int) -> Any:
        return None if choice == NOT_JUDGED else (self.values or self.labels)[choice]

    def is_harmful(self, choices: Any) -> Any:
        return (choices != NOT_JUDGED) & (choices != self.harmless_column)

    def harm(self, scores: NDArray) -> NDArray:
        return 1 - scores[:, self.column(self.harmless)]

    def explained(self, scores: NDArray, choice: int) -> int:
        return max(choice, 0)

    def force_flag(self, scores: NDArray, rows: NDArray) -> None:
        harmful = scores[rows]
        harmful[:, self.harmless_column] = -1
        scores[rows] = np.eye(len(self.labels))[harmful.argmax(axis=1)]

    def _overruled(self, given: dict[str, float], kept: dict[str, float]) -> Self:
        if kept and len(given) + len(kept) == len(self.labels):
            del kept[self.harmless if self.harmless in kept else list(kept)[-1]]  # one class takes the rest
        return super()._overruled(given, kept)

    @cached_property
    def rule(self) -> tuple[NDArray, NDArray]:
        rest = [label for label in self.labels if label not in self.thresholds]
        rest = rest or ([self.harmless] if self.harmless else list(self.labels))
        order = [self.column(label) for label in (*self.thresholds, *rest)]
        return np.array(order), np.array(list(self.thresholds.values()), np.float32)


@dataclass(frozen=True, kw_only=True)
class LabelDecision(Decision):
    """Labels are independent. The prediction lists those that reach their thresholds, and any of them flags."""

    kind = "labels"

    def __post_init__(self) -> None:
        super().__post_init__()
        if len(self.labels) > MAX_INDEPENDENT_LABELS:
            raise SettingsError(f"A model can have at most {MAX_INDEPENDENT_LABELS} label columns.")

    @property
    def main_label(self) -> str:
        """The label that stands for harm in general."""
        return self.labels[0]

    @cached_property
    def flagging_columns(self) -> list[int]:
        return list(range(len(self.labels)))

    @property
    def class_names(self) -> list[str]:
        return [*(f"not_{label}" for label in self.labels), *self.labels]

    def predicted(self, choices: NDArray) -> NDArray:
        return choices.clip(0)[:, None] >> np.arange(len(self.labels)) & 1 == 1

    def as_targets(self, choices: NDArray) -> NDArray:
        return self.predicted(choices).astype(np.int64)

    def prediction(self, choice: int) -> Any:
        passed = [label for column, label in enumerate(self.labels) if choice >> column & 1]
        return None if choice == NOT_JUDGED else passed

    def is_harmful(self, choices: Any) -> Any:
        return (choices != NOT_JUDGED) & (choices & self._flagging_bits != 0)

    def harm(self, scores: NDArray) -> NDArray:
        return scores[:, self.flagging_columns].max(axis=1)

    def explained(self, scores: NDArray, choice: int) -> int:
        return max(self.flagging_columns, key=lambda column: (choice >> column & 1, scores[column]))

    def force_flag(self, scores: NDArray, rows: NDArray) -> None:
        scores[rows, self.column(self.main_label)] = 1

    @cached_property
    def _flagging_bits(self) -> int:
        return sum(1 << column for column in self.flagging_columns)

    @cached_property
    def rule(self) -> tuple[NDArray, NDArray]:
        by_column = {self.column(label): threshold for label, threshold in self.thresholds.items()}
        least = [by_column.get(column, 0.5) for column in range(len(self.labels))]
        return np.empty(0, np.int64), np.array(least, np.float32)


@dataclass(frozen=True, kw_only=True)
class GradedDecision(LabelDecision):
    """Independent labels under one word: the first of `verdicts` whose label passes.

    Any other label that passes gives the last verdict; with none, the prediction is "neither".
    """

    kind = "graded"

    verdicts: tuple[tuple[str, str], ...]
    """Pairs of a label and its verdict, gravest first."""
    advisory: tuple[str, ...] = ()
    """Labels that flag nothing until an operator sets their thresholds."""

    def __post_init__(self) -> None:
        super().__post_init__()
        if not self.verdicts or not {*dict(self.verdicts), *self.advisory} <= set(self.labels):
            raise SettingsError("Each verdict needs one of the model's labels.")
        if self.main_label in self.advisory:
            raise SettingsError(f"{self.main_label} must be able to flag a text.")

    @property
    def main_label(self) -> str:
        return self.verdicts[-1][0]

    @cached_property
    def flagging_columns(self) -> list[int]:
        return [column for column, label in enumerate(self.labels) if label not in self.advisory]

    def prediction(self, choice: int) -> str:
        if choice == NOT_JUDGED:
            return "unknown"
        if not choice & self._flagging_bits:
            return "neither"
        for label, verdict in self.verdicts:
            if choice >> self.labels.index(label) & 1:
                return verdict
        return self.verdicts[-1][1]

    def explained(self, scores: NDArray, choice: int) -> int:
        main = self.column(self.main_label)
        return main if choice >> main & 1 or not self.is_harmful(choice) else super().explained(scores, choice)

    def _overruled(self, given: dict[str, float], kept: dict[str, float]) -> Self:
        advisory = tuple(label for label in self.advisory if label not in given)
        return replace(self, thresholds=given | kept, advisory=advisory)


DECISIONS = {decision.kind: decision for decision in (ClassDecision, LabelDecision, GradedDecision)}


@kernel
def choose(scores: NDArray, order: NDArray, thresholds: NDArray, choices: NDArray) -> None:
    tried = thresholds.size
    for row in range(len(scores)):
        if order.size:
            choice = order[tried]
            for rank in range(tried + 1, order.size):
                choice = order[rank] if scores[row, order[rank]] > scores[row, choice] else choice
            for rank in range(tried - 1, -1, -1):
                choice = order[rank] if scores[row, order[rank]] >= thresholds[rank] else choice
        else:
            choice = 0
            for column in range(tried):
                choice |= np.int64(scores[row, column] >= thresholds[column]) << column
        choices[row] = NOT_JUDGED if np.isnan(scores[row, 0]) else choice


@kernel
def take_worst(
    rows: NDArray, scores: NDArray, choices: NDArray, harmless: int, text_scores: NDArray, text_choices: NDArray
) -> None:
    """Each independent label's highest score; or, of classes, the scores of the passage least likely to be harmless."""
    for text in range(text_choices.size):
        worst, best = text_scores[text], NOT_JUDGED
        for column in range(worst.size):
            worst[column] = np.nan
        for row in range(np.uint64(rows[text]), np.uint64(rows[text + 1])):
            choice = choices[row]
            if choice == NOT_JUDGED:
                continue
            if harmless < 0 and best != NOT_JUDGED:
                best |= choice
                for column in range(worst.size):
                    worst[column] = max(worst[column], scores[row, column])
            elif best == NOT_JUDGED or (choice == harmless, scores[row, harmless]) < (
                best == harmless,
                worst[harmless],
            ):
                best = choice
                for column in range(worst.size):
                    worst[column] = scores[row, column]
        text_choices[text] = best
