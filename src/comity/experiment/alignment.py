"""A model's answers on a dataset, in that dataset's own labels."""

from dataclasses import dataclass

import numpy as np
from numpy.typing import NDArray

from comity.datasets.dataset import ClassDataset, Dataset
from comity.errors import DataError, SettingsError
from comity.files.columns import listed
from comity.model.decision import ClassDecision, Decision, GradedDecision, LabelDecision
from comity.model.model import Model
from comity.model.verdict import Verdicts


@dataclass(frozen=True, kw_only=True)
class Answers:
    """Arrays have a column per label of `decision`. `model_labels` names the model's label behind each."""

    decision: Decision
    targets: NDArray
    scores: NDArray
    predicted: NDArray
    model_labels: list[str | None]

    def harm(self) -> tuple[NDArray, NDArray, NDArray] | None:
        """The truth, score and prediction for harm of any kind, if it is known which labels are harmful."""
        if not self.decision.can_flag:
            return None
        columns = self.decision.flagging_columns
        truth, flagged = np.any(self.targets[:, columns] >= 0.5, axis=1), np.any(self.predicted[:, columns], axis=1)
        return truth, self.decision.harm(self.scores), flagged


def answer(model: Model, data: Dataset, threads: int | None, *, judge: bool = True) -> tuple[Dataset, Answers]:
    """The rows that the model judges, and its answers on them."""
    verdicts = model.check_many(data.texts, threads, judge=judge)
    judged = np.flatnonzero(verdicts.judged)
    if len(data) and not len(judged):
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
    return Answers(
        decision=data.decision,
        targets=data.targets,
        scores=verdicts.scores[:, columns],
        predicted=own.predicted(verdicts.choices)[:, columns],
        model_labels=[own.labels[column] for column in columns],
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
    )


def _as_verdicts(own: Decision, data: Dataset, verdicts: Verdicts) -> Answers | None:
    """The data's classes are the model's verdicts, such as hate, offensive and neither."""
    steps, classes = _steps(own), [label.casefold() for label in data.labels]
    ladder = [*steps, "neither"]
    if not steps or set(classes) != set(ladder):
        return None
    at_least = np.maximum.accumulate(verdicts.scores[:, [own.column(label) for label in steps.values()]], axis=1)
    shares = np.diff(at_least, axis=1, prepend=0, append=1)
    predictions = np.array(verdicts.predictions, str)
    return Answers(
        decision=ClassDecision(labels=data.labels, harmless=data.harmless),
        targets=data.targets,
        scores=shares[:, [ladder.index(name) for name in classes]],
        predicted=predictions[:, None] == np.array(classes),
        # Only the gravest verdict depends on one threshold alone.
        model_labels=[steps[name] if name == ladder[0] else None for name in classes],
    )


def _as_harm(own: Decision, data: Dataset, verdicts: Verdicts) -> Answers | None:
    """The data's classes are harmful and harmless, though it may have texts of only one."""
    if len(data.labels) > 2 or not (data.harmless or data.labels == ("1",)) or not own.can_flag:
        return None
    harmless, labels, targets = data.harmless or "0", data.labels, data.targets
    if len(labels) == 1:
        labels = (harmless, "harmful" if data.harmless else "1")
        targets = np.tile(np.array(labels) == data.labels[0], (len(data), 1))
    name, score, flagged = (
        _harm_of_labels(own, data, verdicts) if isinstance(own, LabelDecision) else _harm_of_classes(own, verdicts)
    )
    is_harmful = np.array(labels) != harmless
    return Answers(
        decision=ClassDecision(labels=labels, harmless=harmless),
        targets=targets.astype(np.float32),
        scores=np.where(is_harmful, score[:, None], 1 - score[:, None]),
        predicted=flagged[:, None] == is_harmful,
        model_labels=[name if harmful else None for harmful in is_harmful],
    )


def _harm_of_classes(own: Decision, verdicts: Verdicts) -> tuple[str | None, NDArray, NDArray]:
    """The harmful class if there is only one, and each text's score and flag."""
    name = own.labels[own.flagging_columns[0]] if len(own.labels) == 2 else None
    return name, own.harm(verdicts.scores), own.is_harmful(verdicts.choices)


def _harm_of_labels(own: LabelDecision, data: Dataset, verdicts: Verdicts) -> tuple[str | None, NDArray, NDArray]:
    """The label that the data's column is named for, with its scores and predictions; or else the model's flag."""
    column = _column(own, data.label_name, data)
    if column is None:
        return own.main_label, verdicts.scores[:, own.column(own.main_label)], own.is_harmful(verdicts.choices)
    return own.labels[column], verdicts.scores[:, column], own.predicted(verdicts.choices)[:, column]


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
