"""How a user's labels relate to those of the model that training starts from."""

from dataclasses import replace

import numpy as np

from comity.datasets.dataset import ClassDataset, Dataset, LabelDataset, PerRow
from comity.files.columns import find_column
from comity.model.decision import ClassDecision, GradedDecision, LabelDecision
from comity.model.model import Model
from comity.model.rules import Rules
from comity.training.task import Start

ANCHOR_WEIGHT = 0.3
"""The say of the parent's own scores, where the user gave no label."""
_REHEARSED_TEXTS = 4000


def shared_labels(parent: Model, data: Dataset) -> list[int] | None:
    """The parent's column for each of the user's, if they are all labels of the parent's own."""
    labelled = data.as_labels()
    if labelled is None or not isinstance(parent.decision, LabelDecision):
        return None
    found = [find_column(parent.labels, name) for name in labelled.labels]
    return None if None in found else [parent.labels.index(name) for name in found if name]


def widened(parent: Model, data: Dataset, columns: list[int], seed: int) -> tuple[Dataset, np.ndarray]:
    """The data with all the parent's labels, its scores standing in for the missing ones; and each cell's weight."""
    labelled = data.as_labels()
    assert labelled is not None
    texts = data.texts + _rehearsal(parent, seed)
    given = np.full((len(texts), len(parent.labels)), np.nan, np.float32)
    given[: len(data), columns] = labelled.targets
    anchors = Model(replace(parent.pipeline, rules=Rules())).check_many(texts, judge=False).scores
    # A text that the user calls harmless cannot stay an insult, nor can a threat stay harmless.
    for narrow, broad in parent.calibration.implications:
        anchors[:, narrow] = np.fmin(anchors[:, narrow], given[:, broad])
        anchors[:, broad] = np.fmax(anchors[:, broad], given[:, narrow])
    targets, weights = np.where(np.isnan(given), anchors, given), np.where(np.isnan(given), ANCHOR_WEIGHT, 1)
    weights[: len(data)] *= data.weights[:, None]
    per_row = PerRow.numbered(len(texts))
    return LabelDataset(texts=texts, targets=targets, labels=parent.decision.labels, per_row=per_row), weights


def _rehearsal(parent: Model, seed: int) -> list[str]:
    """Strings of words that the parent knows. Keeping its scores on them stops a few one-sided labels, such as
    a week of removed comments, from dragging every other text along."""
    evidence, random = parent.scorer.evidence(), np.random.default_rng(seed)
    by_frequency = 1 / (np.arange(len(evidence.terms)) + 5)
    by_effect = np.exp(evidence.values.max(axis=1).astype(np.float64).clip(max=8)) * by_frequency
    chances = 0.92 * by_frequency / by_frequency.sum() + 0.08 * by_effect / by_effect.sum()
    words = np.array(evidence.terms, object)[random.choice(len(chances), (_REHEARSED_TEXTS, 14), p=chances)]
    return [" ".join(row[:size]) for row, size in zip(words, random.integers(1, 15, len(words)), strict=True)]


def start_outputs(parent: Model, data: Dataset) -> tuple[Start, ...]:
    """Where each new output starts: as the parent's label of that name, or else as its sense of harm."""
    if isinstance(data, ClassDataset):
        return _class_starts(parent, data)
    return tuple(_namesake(parent, label, 1) or _harm(parent, 0.5) for label in data.labels)


def _class_starts(parent: Model, data: ClassDataset) -> tuple[Start, ...]:
    labels = data.labels[1:] if len(data.labels) == 2 else data.labels
    leanings = [0 if data.harmless is None else -1 if label == data.harmless else 1 for label in labels]
    if len(data.labels) == 2 and data.harmless:
        return (_harm(parent, leanings[0]),)
    # A softmax sets logits against each other, which would double those of independent labels.
    factor = 1 if parent.calibration.exclusive else 0.5
    return tuple(
        _namesake(parent, label, factor) or _harm(parent, leaning / 2)
        for label, leaning in zip(labels, leanings, strict=True)
    )


def _namesake(parent: Model, label: str, factor: float) -> Start | None:
    decision = parent.decision
    verdicts = decision.verdicts if isinstance(decision, GradedDecision) else ()
    names = decision.aliases | {verdict: behind for behind, verdict in verdicts}
    known = find_column(parent.labels, names.get(label, label))
    return _logit(parent, known, factor) if known else None


def _harm(parent: Model, factor: float) -> Start:
    match parent.decision:
        case LabelDecision(main_label=label):
            return _logit(parent, label, factor)
        case ClassDecision(harmless=str(label)):
            return _logit(parent, label, -factor)
    return Start(output=0, scale=0.0, shift=0.0)


def _logit(parent: Model, label: str, factor: float) -> Start:
    line = parent.calibration
    output, sign = line.output_for(parent.decision.column(label))
    return Start(output=output, scale=sign * factor * line.scale[output], shift=sign * factor * line.shift[output])
