"""The two orders: how urgently a text needs a moderator, and how much its label would teach."""

from collections.abc import Sequence
from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray

from comity.model.decision import ClassDecision, Decision
from comity.model.model import Model
from comity.model.verdict import Verdicts
from comity.text.packing import TextColumn

UNSURE = np.exp(-1)
"""The doubt of a text whose odds are within a factor of e of a threshold's: from 0.27 to 0.73, around 0.5."""
_UNJUDGED, _FLAGGED = 1.5, 2.0
_BUCKETS = 1024


class Ranks(NamedTuple):
    urgency: NDArray
    """Flagged texts come first, then those that were not judged, then the rest; each by its harm."""
    doubt: NDArray
    """1 on a threshold, and towards 0 far from any. 0 if not judged: the model cannot learn from those."""

    @property
    def needs_a_person(self) -> NDArray:
        return (self.urgency >= _UNJUDGED) | (self.doubt >= UNSURE)


def rank(model: Model, scores: NDArray, is_flagged: NDArray, languages: NDArray) -> Ranks:
    """`languages` are positions among the model's, each of which has its own thresholds."""
    doubt = np.zeros(len(scores))
    for number, language in enumerate(model.pipeline.languages):
        if (rows := languages == number).any():
            doubt[rows] = np.nan_to_num(np.exp(-_distance(language.decision, scores[rows])))
    urgency = model.decision.harm(scores) + _FLAGGED * is_flagged if model.decision.can_flag else doubt
    return Ranks(np.where(np.isnan(scores[:, 0]), _UNJUDGED, urgency), doubt)


def rank_verdicts(model: Model, verdicts: Verdicts) -> Ranks:
    return rank(model, verdicts.scores, verdicts.decision.is_harmful(verdicts.choices), verdicts.language_numbers)


def _distance(decision: Decision, scores: NDArray) -> NDArray:
    """From another outcome, in log odds."""
    is_class = isinstance(decision, ClassDecision)
    if is_class and not decision.thresholds:
        second, first = np.log(np.sort(scores, axis=1)[:, -2:].clip(1e-6)).T
        return first - second
    columns = list(map(decision.column, decision.thresholds)) if is_class else decision.flagging_columns
    thresholds = np.array([decision.thresholds.get(decision.labels[column], 0.5) for column in columns])
    margins = _logit(scores[:, columns]) - _logit(thresholds)
    return np.abs(margins).min(axis=1) if is_class else np.abs(margins.max(axis=1))


def _logit(probabilities: NDArray) -> NDArray:
    clipped = probabilities.clip(1e-6, 1 - 1e-6)
    return np.log(clipped / (1 - clipped))


def most_useful(model: Model, texts: Sequence[str], doubts: Sequence[float], known: Sequence[str]) -> int:
    """The position of the text that is both doubtful and unlike any of those whose labels are `known`."""
    vectors = _word_vectors(model, [*texts, *known])
    likeness = (vectors[: len(texts)] @ vectors[len(texts) :].T).max(axis=1, initial=0)
    return int(np.argmax(np.array(doubts) * (1 - likeness)))


def _word_vectors(model: Model, texts: list[str]) -> NDArray:
    """Hashed bags of the model's own tokens, which see through disguises. Rare words weigh more; rows have length 1."""
    column, vectors, done = TextColumn(texts), np.zeros((len(texts), _BUCKETS), np.float32), 0
    for chunk in column.chunks:
        for packed in column.pack(chunk):
            tokens = model.tokeniser(packed)
            rows = done + np.repeat(np.arange(packed.count), np.diff(tokens.rows))
            vectors[rows, tokens.words.keys % _BUCKETS] = 1
            done += packed.count
    vectors *= np.log(np.e * len(texts) / vectors.sum(axis=0).clip(1))
    return vectors / np.linalg.norm(vectors, axis=1, keepdims=True).clip(1e-9)
