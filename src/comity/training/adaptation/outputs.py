"""How a user's labels relate to those of the model that training starts from."""

from dataclasses import replace

import numpy as np
from numpy.typing import NDArray
from scipy.special import logit

from comity.datasets.dataset import ClassDataset, Dataset
from comity.errors import SettingsError
from comity.files.columns import find_column
from comity.model.calibration import Calibration
from comity.model.decision import ClassDecision, Decision, GradedDecision, LabelDecision
from comity.model.languages import Language
from comity.model.model import Model
from comity.model.scorers.network import NetworkScorer
from comity.training.adaptation.routes import plain

_EDGE = 1e-4


def network_of(language: Language) -> NetworkScorer:
    if not isinstance(language.scorer, NetworkScorer):
        raise SettingsError(
            f"Only a network can be adapted, and that model is {language.scorer.kind}. "
            "Start from 'default', or from a model that was trained with --learner network."
        )
    return language.scorer


def shared_targets(decision: Decision, data: Dataset) -> NDArray | None:
    """The data's targets with a column for each of the model's labels, if it has no label that the model lacks."""
    if isinstance(decision, ClassDecision):
        if not isinstance(data, ClassDataset) or data.harmless not in (None, decision.harmless):
            return None
        given = np.column_stack([1 - data.outputs, data.outputs]) if len(data.labels) == 2 else data.outputs
        names, unknown = [decision.aliases.get(label, label) for label in data.labels], 0.0
    elif (labelled := data.as_labels()) is not None:
        given, names, unknown = labelled.outputs, list(labelled.labels), np.nan
    elif data.labels in (("1",), (data.harmless,)):  # a column of one value, such as removals give
        given, names, unknown = data.outputs * (data.harmless is None), [data.label_name], np.nan
    else:
        return None
    found = [find_column(decision.labels, name) for name in names]
    if None in found:
        return None
    targets = np.full((len(data), len(decision.labels)), unknown, np.float32)
    targets[:, [decision.column(name) for name in found]] = given
    return targets


def relabelled(parent: Model, data: Dataset) -> Model:
    """The parent as a model of the data's labels, before any training. Each network gets a new last layer alone."""
    scores = plain(parent).check_many(data.texts, judge=False).scores
    harms = logit(_harm_scores(parent.decision, scores).astype(np.float64).clip(_EDGE, 1 - _EDGE))
    languages = tuple(_Logits(language, data, harms).relabelled() for language in parent.pipeline.languages)
    by_passage = parent.pipeline.by_passage and data.decision.can_flag  # or no passage is the worst
    return replace(parent, pipeline=replace(plain(parent).pipeline, languages=languages, by_passage=by_passage))


def _harm_scores(decision: Decision, scores: NDArray) -> NDArray:
    if isinstance(decision, LabelDecision):
        return scores[:, decision.column(decision.main_label)]
    return decision.harm(scores) if decision.can_flag else np.full(len(scores), 0.5)


class _Logits:
    """New logits in terms of one language's. Each is a weight for every output of its network, then a constant.

    `harms` are the parent's logits of harm on the data's rows.
    """

    def __init__(self, language: Language, data: Dataset, harms: NDArray) -> None:
        self.language, self.decision, self.data, self.harms = language, language.decision, data, harms
        self.one = np.eye(network_of(language).outputs + 1)[-1]

    def relabelled(self) -> Language:
        data, network = self.data, network_of(self.language)
        logits, thresholds = self._for_classes() if isinstance(data, ClassDataset) else self._for_labels()
        mixing, weights = np.column_stack(logits), network.weights
        weights = weights._replace(
            output_weights=(weights.output_weights @ mixing[:-1]).astype(np.float32),
            output_bias=(np.append(weights.output_bias, 1) @ mixing).astype(np.float32),
        )
        return replace(
            self.language,
            scorer=NetworkScorer(lambda: network.words, weights, network.by_character),
            calibration=Calibration.plain(isinstance(data, ClassDataset), len(logits)),
            decision=replace(data.decision, thresholds=thresholds),
        )

    def _for_labels(self) -> tuple[list[NDArray], dict[str, float]]:
        known = {label: name for label in self.data.labels if (name := self._namesake(label))}
        logits = [self._own(known[label]) if label in known else self._guess(label) for label in self.data.labels]
        return logits, {label: self.decision.thresholds.get(known.get(label, ""), 0.5) for label in self.data.labels}

    def _for_classes(self) -> tuple[list[NDArray], dict[str, float]]:
        """If one class is harmless, the others share what the parent flags."""
        labels, harmless = self.data.labels, self.data.harmless
        known = {label: name for label in labels if (name := self._namesake(label))}
        if harmless is None or not self.decision.can_flag:
            logits = [self._own(known[label]) if label in known else self._guess(label) for label in labels]
            return logits[1:] if len(labels) == 2 else logits, {}
        harm, threshold = self._harm()
        harmful = [label for label in labels if label != harmless]
        if len(labels) == 2:
            return [harm if labels[0] == harmless else -harm], {harmful[0]: threshold}
        lead = self._beyond(harm, threshold)
        kinds = {label: self._kind(known[label]) for label in harmful if label in known}
        rest = sorted((label for label in harmful if label not in known), key=lambda label: -self._mean_harm(label))
        # Of the classes that the parent does not know, the most harmful stands for harm in general, if none does yet.
        first = int(any(not kind.any() for kind in kinds.values()))
        kinds |= {label: -2 * min(rank, 1) * self.one for rank, label in enumerate(rest, first)}
        return [(-lead if label == harmless else lead + kinds[label]) / 2 for label in labels], {}

    def _namesake(self, label: str) -> str | None:
        verdicts = self.decision.verdicts if isinstance(self.decision, GradedDecision) else ()
        names = self.decision.aliases | {verdict: behind for behind, verdict in verdicts}
        return find_column(self.decision.labels, names.get(label, label))

    def _own(self, label: str) -> NDArray:
        line = self.language.calibration
        output, sign = line.output_for(self.decision.column(label))
        return sign * (line.scale[output] * np.eye(len(self.one))[output] + line.shift[output] * self.one)

    def _harm(self) -> tuple[NDArray, float]:
        """The parent's logit of harm in general, and its threshold."""
        decision = self.decision
        if isinstance(decision, LabelDecision):
            return self._own(decision.main_label), decision.thresholds.get(decision.main_label, 0.5)
        harmless, harmful = decision.harmless_label, [decision.labels[at] for at in decision.flagging_columns]
        if harmless is None:
            return 0 * self.one, 0.5
        if len(harmful) == 1:
            return self._own(harmful[0]), decision.thresholds.get(harmful[0], 0.5)
        return np.mean([self._own(label) for label in harmful], axis=0) - self._own(harmless), 0.5

    def _kind(self, label: str) -> NDArray:
        """How far one of the parent's labels leads harm in general."""
        if not isinstance(self.decision, LabelDecision):
            harmful = [self._own(self.decision.labels[at]) for at in self.decision.flagging_columns]
            return 2 * (self._own(label) - np.mean(harmful, axis=0))
        if label == self.decision.main_label:
            return 0 * self.one
        return self._beyond(self._own(label), self.decision.thresholds.get(label, 0.5))

    def _beyond(self, logits: NDArray, threshold: float) -> NDArray:
        return logits - logit(np.clip(threshold, _EDGE, 1 - _EDGE)) * self.one

    def _guess(self, label: str) -> NDArray:
        """What harm says about a label that the parent does not know, by linear discriminant analysis."""
        targets = self.data.targets[:, self.data.labels.index(label)]
        yes, no = self.harms[targets >= 0.5], self.harms[targets < 0.5]
        odds = np.log((len(yes) + 1) / (len(no) + 1))
        if not (len(yes) and len(no)):
            return odds * self.one
        spread = np.append(yes - yes.mean(), no - no.mean()).var() + 1  # a few rows must not give a steep line
        slope = (yes.mean() - no.mean()) / spread
        return slope * self._harm()[0] + (odds - slope * (yes.mean() + no.mean()) / 2) * self.one

    def _mean_harm(self, label: str) -> float:
        return float(np.average(self.harms, weights=self.data.targets[:, self.data.labels.index(label)] + 1e-9))
