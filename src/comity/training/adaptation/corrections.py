"""Learning from labels that may be no fair sample, such as a model's mistakes or a week of removed comments.

Taken at face value, mistakes teach a network to invert itself, and removals teach it that everything is toxic. So:

- The parent's scores on ordinary text, and on short pieces of the labelled texts, are rehearsed beside the labels.
- Labels that raise scores and labels that lower them get about equal say, so their mix moves no threshold.
- Only word vectors learn, except so far as the labels confirm the parent's verdicts, as a fair sample's would.

The constants were chosen on development rows: `python -m benchmarks.feedback development`.
"""

from dataclasses import dataclass, replace
from functools import cached_property
from itertools import compress

import numpy as np
from numpy.typing import NDArray
from threadpoolctl import threadpool_limits

from comity.datasets.dataset import Dataset
from comity.model.languages import Language
from comity.model.model import Model
from comity.model.scorers.network import NetworkScorer
from comity.model.verdict import Verdicts
from comity.progress import Progress
from comity.text.corpus import Corpus
from comity.training.adaptation.outputs import network_of, shared_targets
from comity.training.adaptation.rehearsal import pieces, rehearsed, spread
from comity.training.learners.network import common_words, extended, harm_weights, schedule_for
from comity.training.learners.network.trainer import Schedule, Trainer, scores_of
from comity.training.options import TrainingOptions

_UNLABELLED_SAY = 0.3
"""That of the parent's scores for the labels that the user did not give."""
_NET_PULL = 4.0
"""How far one side may outweigh the other, in rows that the parent gets wholly wrong."""
_REHEARSED, _MOST_PIECES = 6000, 3000
_BOLDLY_LEARNT = 70
_INERTIA, _NEW_WORDS_INERTIA = 0.1, 0.001
_FOREIGN_PACE = 40
"""The words of an unread language start from nothing, where adapting's usual steps would barely move them."""


def contradicts(parent: Model, data: Dataset) -> bool:
    """Whether the labels are mostly the parent's mistakes, both among the texts that it flags and among the rest."""
    verdicts = parent.check_many(data.texts, judge=False)
    is_right, is_flagged = _is_right(verdicts, _targets(parent, data)), parent.decision.is_harmful(verdicts.choices)
    sides = is_right[is_flagged], is_right[~is_flagged]
    return parent.decision.can_flag and all(side.sum() < len(side) / 3 for side in sides)


def _targets(parent: Model, data: Dataset) -> NDArray:
    targets = shared_targets(parent.decision, data)
    assert targets is not None
    return targets


def _is_right(verdicts: Verdicts, targets: NDArray) -> NDArray:
    return ((verdicts.decision.predicted(verdicts.choices) == (targets >= 0.5)) | np.isnan(targets)).all(axis=1)


def _cut(pull: NDArray, opposite: NDArray) -> NDArray:
    return np.minimum((opposite + _NET_PULL) / pull, 1)


@dataclass(frozen=True, kw_only=True)
class Corrections:
    """Rows for the language at `number` among the parent's, in its labels. Calibration and thresholds are kept."""

    parent: Model
    number: int
    data: Dataset
    settings: TrainingOptions
    progress: Progress

    def learnt(self) -> Language:
        data, trust, params = self.data, self._trust, self.settings.params
        sentences = rehearsed(self.parent, self.number, data.unlabelled)
        rehearsal = sentences + self._pieces(round(_MOST_PIECES * (1 - trust)))
        trainer, scores = self._start(data.texts + rehearsal)
        targets, weights = self._lessons(scores[: len(data)], unlabelled_say=_UNLABELLED_SAY * trust)
        weights *= self._balance(weights * (targets - scores[: len(data)]))

        is_given = ~np.isnan(self._given).all(axis=0)
        say = np.where(is_given, 1, _UNLABELLED_SAY) * np.interp(trust, [0, 1], [2, 0.4])
        targets = np.vstack([targets, scores[len(data) :]])
        weights = np.vstack([weights, np.tile(say, (len(rehearsal), 1))])
        passes = params["epochs"] * np.clip(6000 / len(data), 1, 3)
        labelled = np.resize(np.arange(len(data)), max(round(passes * len(data)), 1))
        # The more corrections, the more rehearsal it takes to hold everything else in place.
        count = max(_REHEARSED, len(rehearsal), round(2 * len(labelled) * (1 - trust)))
        rows = np.append(labelled, len(data) + np.resize(np.arange(len(rehearsal)), count))

        # Many a correction is one moderator's slip. Their noise adds up, so each of many gets a shorter step.
        boldness = np.clip(30 * np.sqrt(_BOLDLY_LEARNT / max((~self._is_right).sum(), 1)), 7.5, 30)
        schedule = Schedule(
            epochs=1,
            batch_size=int(np.clip(len(data) // 100, 64, 256)),
            learning_rate=params["learning_rate"] * trust / 2,
            vector_rate=params["vector_rate"] * np.interp(trust, [0, 1], [boldness, 7.5]),
            dropout=0,
            word_dropout=0,
            trains_subwords=False,
        )
        # A new word has nothing to forget, so it learns at full pace.
        is_new = np.arange(len(trainer.weights.word_vectors)) >= len(self._network.word_keys)
        inertia = np.where(is_new, _NEW_WORDS_INERTIA, _INERTIA)
        return self._fit(trainer, rows, targets[rows], weights[rows], schedule, inertia)

    def relearnt(self) -> Language:
        """For a language that the parent does not read, where it has nothing worth keeping."""
        trainer, scores = self._start(self.data.texts)
        targets, weights = self._lessons(scores, unlabelled_say=_UNLABELLED_SAY)
        schedule = schedule_for(self.settings.params, len(self.data))
        schedule = replace(schedule, vector_rate=_FOREIGN_PACE * schedule.vector_rate)
        return self._fit(trainer, np.arange(len(self.data)), targets, weights, schedule)

    @property
    def _language(self) -> Language:
        return self.parent.pipeline.languages[self.number]

    @property
    def _network(self) -> NetworkScorer:
        return network_of(self._language)

    @cached_property
    def _line(self) -> NDArray:
        """The calibration's scales and shifts."""
        return np.array([self._language.calibration.scale, self._language.calibration.shift], np.float32)

    @cached_property
    def _given(self) -> NDArray:
        """With a column for each output: two classes share one."""
        return _targets(self.parent, self.data)[:, -self._network.outputs :]

    @property
    def _is_softmax(self) -> bool:
        return self._language.calibration.exclusive and self._network.outputs > 1

    @cached_property
    def _verdicts(self) -> Verdicts:
        return self.parent.check_many(self.data.texts)

    @cached_property
    def _is_right(self) -> NDArray:
        return _is_right(self._verdicts, _targets(self.parent, self.data))

    @cached_property
    def _trust(self) -> float:
        """From 0 for mistakes alone or one side alone, to 1 where both flags and passes are often confirmed."""
        decision, learnt = self.parent.decision, self.parent.provenance.get("data", {})
        # A parent agrees with the rows that it has learnt from, however they were chosen.
        is_same_file = self.data.files and learnt.get("source") == self.data.source
        is_fresh = self.data.per_row.number > (learnt.get("last_row", 0) if is_same_file else 0)
        is_flagged = decision.is_harmful(self._verdicts.choices)
        groups = [is_flagged, ~is_flagged] if decision.can_flag else [is_flagged]
        confirmed = min((self._is_right & group & is_fresh).sum() / ((group & is_fresh).sum() + 5) for group in groups)
        return float(np.interp(confirmed, [0.2, 0.4], [0, 1]))

    def _pieces(self, most: int) -> list[str]:
        """In a mistake, a word that the parent never met is the likeliest cause, so it is left free to change."""
        confirmed, disputed = (
            pieces(spread(list(compress(self.data.texts, rows)), most)) for rows in (self._is_right, ~self._is_right)
        )
        corpus = Corpus.of(disputed, self.settings.tokeniser)
        is_new = ~np.isin(corpus.words.keys, self._network.word_keys) & (corpus.word_counts() >= 2)
        new_words = np.diff(np.cumsum(np.append(0, is_new[corpus.ids]))[corpus.rows])
        return spread([*confirmed, *compress(disputed, new_words == 0)], most)

    def _start(self, texts: list[str]) -> tuple[Trainer, NDArray]:
        """A trainer whose margins are the parent's calibrated logits, and its scores of the texts."""
        by_passage, (scale, shift) = self.parent.pipeline.by_passage, self._line
        corpus = Corpus.of(texts, self.settings.tokeniser, by_passage=by_passage)
        words, weights = extended(self._network, common_words(corpus.take(np.arange(len(self.data)))))
        weights = weights._replace(
            output_weights=weights.output_weights * scale, output_bias=weights.output_bias * scale + shift
        )
        harm = harm_weights(self.parent.decision if by_passage else None)
        trainer = Trainer(weights, words, corpus, harm, by_character=self._network.by_character)
        with threadpool_limits(1, "blas"):
            return trainer, scores_of(trainer.margins(np.arange(len(texts))), softmax=self._is_softmax)

    def _lessons(self, scores: NDArray, *, unlabelled_say: float) -> tuple[NDArray, NDArray]:
        """Targets and their weights. The parent's scores stand in for the labels that were not given."""
        given, anchors = self._given, scores.copy()
        # A text that the user calls harmless cannot stay an insult, nor can a threat stay harmless.
        for narrow, broad in self._language.calibration.implications:
            anchors[:, narrow] = np.fmin(anchors[:, narrow], given[:, broad])
            anchors[:, broad] = np.fmax(anchors[:, broad], given[:, narrow])
        weights = np.where(np.isnan(given), np.where(anchors == scores, unlabelled_say, _UNLABELLED_SAY), 1)
        row_weights = self.data.weights / max(self.data.weights.mean(), 1e-12)
        return np.where(np.isnan(given), anchors, given), weights * row_weights[:, None]

    def _balance(self, pulls: NDArray) -> NDArray:
        """A factor for each cell, which cuts each label's stronger side down to about the pull of its weaker."""
        is_given = ~np.isnan(self._given)
        gains, losses = ((side * pulls * is_given).clip(0) + 1e-9 for side in (1, -1))
        if self._is_softmax:  # each pair of classes has two sides
            to, away = (side / side.sum(axis=1, keepdims=True) for side in (gains, losses))
            flows = to.T @ losses
            return ((to @ _cut(flows, flows.T)) * away).sum(axis=1, keepdims=True)
        up, down = gains.sum(axis=0), losses.sum(axis=0)
        factors = np.where(pulls > 0, _cut(up, down), _cut(down, up))
        return np.where(is_given, factors, factors.mean(axis=1, keepdims=True, where=is_given))

    def _fit(
        self,
        trainer: Trainer,
        rows: NDArray,
        targets: NDArray,
        weights: NDArray,
        schedule: Schedule,
        inertia: NDArray | None = None,
    ) -> Language:
        with threadpool_limits(1, "blas"):
            trainer.fit(
                rows,
                targets.astype(np.float32),
                weights.astype(np.float32),
                softmax=self._is_softmax,
                schedule=schedule,
                random=np.random.default_rng(self.settings.seed),
                inertia=inertia,
                progress=self.progress,
            )
        learnt, (scale, shift) = trainer.weights, self._line
        learnt = learnt._replace(
            output_weights=learnt.output_weights / scale, output_bias=(learnt.output_bias - shift) / scale
        )
        scorer = NetworkScorer(trainer.vocabulary, learnt.quantised(), self._network.by_character)
        return replace(self._language, scorer=scorer)
