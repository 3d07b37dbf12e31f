"""A model's answers on a dataset, in that dataset's own labels."""

from dataclasses import dataclass
from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray

from comity.datasets.dataset import ClassDataset, Dataset
from comity.errors import DataError, SettingsError
from comity.files.columns import listed
from comity.model.decision import ClassDecision, Decision, GradedDecision, LabelDecision
from comity.model.verdict import Verdicts


class Harm(NamedTuple):
    """Harm of any kind, for each row."""

    truth: NDArray
    scores: NDArray
    flagged: NDArray


@dataclass(frozen=True, kw_only=True)
class Answers:
    """Arrays have a column per label of `decision`. `model_labels` names the model's label behind each.

    `flagged` is the model's own flag, or None if the data asks about only part of what the model flags.
    """

    decision: Decision
    targets: NDArray
    scores: NDArray
    predicted: NDArray
    model_labels: list[str | None]
    flagged: NDArray | None

    @property
    def wrong_cells(self) -> NDArray:
        return ((self.targets >= 0.5) != self.predicted) & ~np.isnan(self.targets)

    def harm(self) -> Harm | None:
        """If it is known which labels are harmful."""
        if not self.decision.can_flag:
            return None
        columns = self.decision.flagging_columns
        flagged = np.any(self.predicted[:, columns], axis=1) if self.flagged is None else self.flagged
        return Harm(np.any(self.targets[:, columns] >= 0.5, axis=1), self.decision.harm(self.scores), flagged)


def answer(data: Dataset, verdicts: Verdicts) -> tuple[Dataset, Answers]:
    """The rows that are judged, and the answers on them."""
    judged = np.flatnonzero(verdicts.judged)
    if not len(judged):
        raise DataError(f"The model cannot read the language of {data.source}. Train a model on texts like these.")
    data = data.take(judged)
    return data, aligned(data, verdicts.take(judged))


def aligned(data: Dataset, verdicts: Verdicts) -> Answers:
    """By the first reading of the data's labels that fits the model. No harm is predicted for an unjudged row."""
    own = verdicts.decision
    readings = (_as_classes, _as_verdicts, _as_harm) if isinstance(data, ClassDataset) else (_as_labels,)
    for reading in readings:
        if answers := reading(own, data, verdicts):
            return answers
    raise DataError(
        f"{data.source} has the labels {listed(data.labels)}, but the model has {listed([*own.labels, *_steps(own)])}. "
        "Map the file's classes with --names (as in 0=hate,1=offensive,2=neither), "
        "or name one of two classes --harmless."
    )


def _as_labels(own: Decision, data: Dataset, verdicts: Verdicts) -> Answers | None:
    """The data's independent labels are among the model's."""
    if not isinstance(own, LabelDecision) or (columns := _columns(own, data)) is None:
        return None
    general = [own.column(own.main_label)] if isinstance(own, GradedDecision) else own.flagging_columns
    return Answers(
        decision=data.decision,
        targets=data.targets,
        scores=verdicts.scores[:, columns],
        predicted=own.predicted(verdicts.choices)[:, columns],
        model_labels=[own.labels[column] for column in columns],
        flagged=own.is_harmful(verdicts.choices) if set(general) <= set(columns) else None,
    )


def _as_classes(own: Decision, data: Dataset, verdicts: Verdicts) -> Answers | None:
    """The data's classes are among the model's."""
    if not isinstance(own, ClassDecision) or (columns := _columns(own, data)) is None:
        return None
    targets = np.zeros_like(verdicts.scores)
    np.add.at(targets.T, columns, data.targets.T)
    return Answers(
        decision=own,
        targets=targets,
        scores=verdicts.scores,
        predicted=own.predicted(verdicts.choices),
        model_labels=list(own.labels),
        flagged=own.is_harmful(verdicts.choices) if own.can_flag else None,
    )


def _as_verdicts(own: Decision, data: Dataset, verdicts: Verdicts) -> Answers | None:
    """The data's classes are the model's verdicts, such as hate, offensive and neither."""
    steps, classes = _steps(own), [label.casefold() for label in data.labels]
    ladder = [*steps, "neither"]
    if not steps or set(classes) != set(ladder):
        return None
    at_least = np.maximum.accumulate(verdicts.scores[:, [own.column(label) for label in steps.values()]], axis=1)
    shares = np.diff(at_least, axis=1, prepend=0, append=1)
    cases, codes = verdicts.cases
    predictions = np.array([own.prediction(choice) for choice in cases], str)
    return Answers(
        decision=ClassDecision(labels=data.labels, harmless=data.harmless),
        targets=data.targets,
        scores=shares[:, [ladder.index(name) for name in classes]],
        predicted=(predictions[:, None] == np.array(classes))[codes],
        model_labels=[steps.get(name) for name in classes],
        flagged=own.is_harmful(verdicts.choices),
    )


def _as_harm(own: Decision, data: Dataset, verdicts: Verdicts) -> Answers | None:
    """The data's classes are harmful and harmless, though it may have texts of only one."""
    if len(data.labels) > 2 or not (data.harmless or data.labels in (("0",), ("1",))) or not own.can_flag:
        return None
    harmless, labels, targets = data.harmless or "0", data.labels, data.targets
    if len(labels) == 1:
        labels = (harmless, "harmful" if data.harmless else "1")
        targets = np.tile(np.array(labels) == data.labels[0], (len(data), 1))
    flagged = own.is_harmful(verdicts.choices)
    if not isinstance(own, LabelDecision):
        name = own.labels[own.flagging_columns[0]] if len(own.labels) == 2 else None
        score, predicted = own.harm(verdicts.scores), flagged
    elif (column := _named_column(own, data)) is None:
        name, predicted = own.main_label, flagged
        score = verdicts.scores[:, own.column(name)] if isinstance(own, GradedDecision) else own.harm(verdicts.scores)
    else:
        name, score = own.labels[column], verdicts.scores[:, column]
        predicted, flagged = own.predicted(verdicts.choices)[:, column], None
    is_harmful = np.array(labels) != harmless
    return Answers(
        decision=ClassDecision(labels=labels, harmless=harmless),
        targets=targets.astype(np.float32),
        scores=np.where(is_harmful, score[:, None], 1 - score[:, None]),
        predicted=predicted[:, None] == is_harmful,
        model_labels=[name if harmful else None for harmful in is_harmful],
        flagged=flagged,
    )


def _named_column(own: LabelDecision, data: Dataset) -> int | None:
    """The label that the data's column is named for. A loose name for harm in general, such as "toxic", is none."""
    column = _column(own, data.label_name, data)
    is_loose = column == own.column(own.main_label) and data.label_name.casefold() != own.main_label.casefold()
    return None if is_loose else column


def _steps(decision: Decision) -> dict[str, str]:
    """The label behind each verdict, gravest first."""
    return {verdict: label for label, verdict in decision.verdicts} if isinstance(decision, GradedDecision) else {}


def _columns(decision: Decision, data: Dataset) -> list[int] | None:
    """The decision's column for each of the data's labels, if it has them all."""
    found = [column for label in data.labels if (column := _column(decision, label, data)) is not None]
    return found if len(found) == len(data.labels) else None


def _column(decision: Decision, label: str, data: Dataset) -> int | None:
    for name in (label, *(value for value, alias in data.aliases.items() if alias == label)):
        try:
            return decision.column(name)
        except SettingsError:
            continue
    return None
