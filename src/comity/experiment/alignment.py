"""A model's answers on a dataset, in that dataset's own labels."""

from typing import Any, NamedTuple

import numpy as np
from numpy.typing import NDArray

from comity.datasets.dataset import Dataset
from comity.errors import DataError, SettingsError
from comity.files.columns import listed
from comity.model.decision import Decision
from comity.model.model import Model
from comity.training.metrics import predicted_labels


class Answers(NamedTuple):
    """Arrays have a column per label of `decision`. `model_labels` names the model's label behind each."""

    decision: Decision
    targets: NDArray
    scores: NDArray
    predicted: NDArray
    model_labels: list[str | None]
    judged: NDArray

    def harm(self) -> tuple[Any, NDArray, Any] | None:
        """The truth, score and prediction for harm of any kind, if it is known which labels are harmful."""
        if not self.decision.exclusive:
            return (self.targets >= 0.5).any(axis=1), self.scores.max(axis=1), self.predicted.any(axis=1)
        if self.decision.harmless is None:
            return None
        column = self.decision.column(self.decision.harmless)
        return self.targets[:, column] < 0.5, 1 - self.scores[:, column], ~self.predicted[:, column]


def answer(model: Model, data: Dataset, threads: int | None) -> Answers:
    verdicts, own = model.check_many(data.texts, threads), model.decision
    scores, predicted = verdicts.scores, predicted_labels(own.choose(verdicts.scores), own)
    found = [_column(own, label, data) for label in data.labels]
    columns = [column for column in found if column is not None]
    names: list[str | None]

    if own.exclusive and data.exclusive and None not in found:
        targets = np.zeros_like(scores)
        np.add.at(targets.T, columns, data.targets.T)
        return Answers(own, targets, scores, predicted, list(own.labels), verdicts.judged)
    if not own.exclusive and not data.exclusive and None not in found:
        names = [own.labels[column] for column in columns]
        return Answers(
            Decision(data.labels, False),
            data.targets,
            scores[:, columns],
            predicted[:, columns],
            names,
            verdicts.judged,
        )

    # Labels that differ from the model's can still be read as its verdicts, or as harmful against harmless.
    steps = {name: own.column(label) for label, name in own.verdicts}
    if data.exclusive and steps and {label.casefold() for label in data.labels} == {*steps, "neither"}:
        ladder = np.maximum.accumulate(scores[:, list(steps.values())], axis=1)
        order = [[*steps, "neither"].index(label.casefold()) for label in data.labels]
        passed = np.column_stack([predicted[:, list(steps.values())], np.ones(len(scores), np.bool_)]).argmax(axis=1)
        decision = Decision(data.labels, True, harmless=data.harmless)
        shares = np.diff(ladder, axis=1, prepend=0, append=1)
        names = [own.verdicts[0][0] if step == 0 else None for step in order]
        return Answers(decision, data.targets, shares[:, order], passed[:, None] == order, names, verdicts.judged)
    if (
        data.exclusive
        and len(data.labels) <= 2
        and (data.harmless or data.labels == ("1",))
        and (own.harmless or not own.exclusive)
    ):
        if own.exclusive:
            column = own.column(own.harmless)
            score, flagged = 1 - scores[:, column], ~predicted[:, column]
            name = own.labels[1 - column] if len(own.labels) == 2 else None
        else:
            named = _column(own, data.label_name, data)
            column = own.column(own.main_label) if named is None else named
            score, flagged, name = scores[:, column], predicted[:, column], own.labels[column]
        labels = data.labels if len(data.labels) == 2 else (data.harmless, "harmful") if data.harmless else ("0", "1")
        is_harmful = np.array([label != (data.harmless or "0") for label in labels])
        targets = data.targets if len(data.labels) == 2 else np.tile(np.array(labels) == data.labels[0], (len(data), 1))
        return Answers(
            Decision(labels, True, harmless=data.harmless or "0"),
            targets.astype(np.float32),
            np.where(is_harmful, score[:, None], 1 - score[:, None]),
            flagged[:, None] == is_harmful,
            [name if harmful else None for harmful in is_harmful],
            verdicts.judged,
        )
    raise DataError(
        f"{data.source} has the labels {listed(data.labels)}, but the model has {listed([*own.labels, *steps])}. "
        "Map the file's classes with --names (as in 0=hate,1=offensive,2=neither), "
        "or name one of two classes --harmless."
    )


def _column(decision: Decision, label: str, data: Dataset) -> int | None:
    for name in (label, *(value for value, alias in data.aliases.items() if alias == label)):
        try:
            return decision.column(name)
        except SettingsError:
            continue
    return None
