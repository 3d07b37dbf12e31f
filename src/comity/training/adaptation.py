"""How a user's labels relate to those of the model that training starts from."""

from dataclasses import replace

import numpy as np

from comity.datasets.dataset import Dataset
from comity.files.columns import find_column
from comity.model.model import Model

ANCHOR_WEIGHT = 0.3
"""The say of the parent's own scores, where the user gave no label."""
_REHEARSED_TEXTS = 4000


def shared_labels(parent: Model, data: Dataset) -> list[int] | None:
    """The parent's column for each of the user's, if they are all labels of the parent's own."""
    is_yes_or_no = data.exclusive and len(data.labels) == 2 and data.harmless is not None
    if parent.decision.exclusive or (data.exclusive and not is_yes_or_no):
        return None
    found = [find_column(parent.labels, name) for name in ([data.label_name] if data.exclusive else data.labels)]
    return None if None in found else [parent.labels.index(name) for name in found if name]


def widened(parent: Model, data: Dataset, columns: list[int], seed: int) -> tuple[Dataset, np.ndarray]:
    """The data with all the parent's labels, its scores standing in for the missing ones; and each cell's weight."""
    texts = data.texts + _rehearsal(parent, seed)
    given = np.full((len(texts), len(parent.labels)), np.nan, np.float32)
    given[: len(data), columns] = (
        1 - data.targets[:, [data.labels.index(data.harmless or "")]] if data.exclusive else data.targets
    )
    anchors = replace(parent, allow=(), block=()).score(texts)
    # A text that the user calls harmless cannot stay an insult, nor can a threat stay harmless.
    for narrow, broad in parent.calibration.implications:
        anchors[:, narrow] = np.fmin(anchors[:, narrow], given[:, broad])
        anchors[:, broad] = np.fmax(anchors[:, broad], given[:, narrow])
    targets, weights = np.where(np.isnan(given), anchors, given), np.where(np.isnan(given), ANCHOR_WEIGHT, 1)
    weights[: len(data)] *= data.extras.get("weight", np.ones(len(data)))[:, None]
    return Dataset(texts, targets, parent.decision.labels, exclusive=False), weights


def _rehearsal(parent: Model, seed: int) -> list[str]:
    """Strings of words that the parent knows. Keeping its scores on them stops a few one-sided labels, such as
    a week of removed comments, from dragging every other text along."""
    evidence, random = parent.scorer.evidence(), np.random.default_rng(seed)
    by_frequency = 1 / (np.arange(len(evidence.terms)) + 5)
    by_effect = np.exp(evidence.values.max(axis=1).astype(np.float64).clip(max=8)) * by_frequency
    chances = 0.92 * by_frequency / by_frequency.sum() + 0.08 * by_effect / by_effect.sum()
    words = np.array(evidence.terms, object)[random.choice(len(chances), (_REHEARSED_TEXTS, 14), p=chances)]
    return [" ".join(row[:size]) for row, size in zip(words, random.integers(1, 15, len(words)), strict=True)]


def start_outputs(parent: Model, data: Dataset) -> tuple[tuple[int, float, float], ...]:
    """For each new output: the parent's output that it starts as, with a scale and a shift."""
    decision, line = parent.decision, parent.calibration
    verdicts = {verdict: label for label, verdict in decision.verdicts}

    def logit_of(label: str, factor: float = 1.0) -> tuple[int, float, float]:
        column = decision.column(label)
        output, factor = (0, factor * (2 * column - 1)) if line.columns > len(line.scale) else (column, factor)
        return output, factor * line.scale[output], factor * line.shift[output]

    def harm(factor: float) -> tuple[int, float, float]:
        if not decision.exclusive:
            return logit_of(decision.main_label, factor)
        return logit_of(decision.harmless, -factor) if decision.harmless else (0, 0.0, 0.0)

    def start(label: str) -> tuple[int, float, float]:
        known = find_column(parent.labels, verdicts.get(label, decision.aliases.get(label, label)))
        if data.exclusive and len(data.labels) == 2 and data.harmless:
            return harm(-1 if label == data.harmless else 1)
        if known:
            return logit_of(known, 0.5 if data.exclusive and not decision.exclusive else 1)
        if not data.exclusive:
            return harm(0.5)
        return harm(0 if data.harmless is None else -0.5 if label == data.harmless else 0.5)

    return tuple(map(start, data.labels[1:] if data.exclusive and len(data.labels) == 2 else data.labels))
