"""The errors of which a model was surest, with the words behind them. Many turn out to be errors in the labels."""

from itertools import chain, zip_longest
from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray

from comity.datasets.dataset import Dataset
from comity.experiment.alignment import Answers
from comity.model.blame import BLAME_SHARE
from comity.model.decision import ClassDecision
from comity.model.explanation import Explanation, Span
from comity.model.model import Model

KINDS = MISS, FALSE_ALARM, WRONG_CLASS = "miss", "false alarm", "wrong class"
_LEAST_WEIGHT = 0.05


class Mistake(NamedTuple):
    """For a miss, `explanation` is of the label that was missed, and `lowered` has the words that spoke against it."""

    row: int
    actual: str
    predicted: str
    confidence: float
    explanation: Explanation
    kind: str
    lowered: list[Span]


def worst_mistakes(model: Model, data: Dataset, answers: Answers, count: int) -> list[Mistake]:
    """Surest first. Each kind gets an equal share of the count, so that the commonest cannot crowd out the others."""
    decision, truth, is_wrong = answers.decision, answers.targets >= 0.5, answers.wrong_cells
    are_classes = isinstance(decision, ClassDecision)
    if are_classes:
        is_wrong &= answers.predicted
    confidence = np.where(is_wrong, np.where(answers.predicted, answers.scores, 1 - answers.scores), -1)
    rows = np.flatnonzero(is_wrong.any(axis=1))
    rows = rows[np.argsort(-confidence[rows].max(axis=1), kind="stable")]
    columns = confidence[rows].argmax(axis=1)
    actual = truth[rows].argmax(axis=1) if are_classes else columns
    kinds = _kinds(answers, rows, columns, actual)
    in_turn = chain.from_iterable(zip_longest(*(np.flatnonzero(kinds == kind)[:count].tolist() for kind in KINDS)))

    def mistake(place: int) -> Mistake:
        row, kind, text = rows[place], str(kinds[place]), data.texts[rows[place]]
        labels = [decision.labels[actual[place]], decision.labels[columns[place]]]
        if not are_classes:
            labels[kind == MISS] = f"not {labels[0]}"
        if kind == MISS:
            why, lowered = _why_missed(model, text, answers.model_labels[actual[place]])
        else:
            why, lowered = model.explain(text, None if are_classes else answers.model_labels[columns[place]]), []
        number, sureness = int(data.per_row.number[row]), float(confidence[row].max())
        return Mistake(number, labels[0], labels[1], sureness, why, kind, lowered)

    return list(map(mistake, sorted([place for place in in_turn if place is not None][:count])))


def _kinds(answers: Answers, rows: NDArray, columns: NDArray, actual: NDArray) -> NDArray:
    if not isinstance(answers.decision, ClassDecision):
        return np.where(answers.predicted[rows, columns], FALSE_ALARM, MISS)
    harmless = answers.decision.harmless_column
    return np.select([columns == harmless, actual == harmless], [MISS, FALSE_ALARM], WRONG_CLASS)


def _why_missed(model: Model, text: str, label: str | None) -> tuple[Explanation, list[Span]]:
    """Where no one label was missed, the words that count are those for the harmless class."""
    why = model.explain(text, label or model.decision.harmless_label)
    sign = 1 if label is None and model.decision.harmless_label else -1
    least = max(_LEAST_WEIGHT, BLAME_SHARE * max((sign * word.weight for word in why.words), default=0))
    return why, [word for word in why.words if sign * word.weight >= least]
