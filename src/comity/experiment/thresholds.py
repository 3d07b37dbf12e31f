"""What each threshold would do, and the thresholds that reach a goal."""

from collections.abc import Mapping
from dataclasses import replace
from typing import Any, NamedTuple

import numpy as np
from numpy.typing import NDArray

from comity.datasets.dataset import Dataset
from comity.errors import DataError, SettingsError
from comity.experiment.alignment import aligned, answer
from comity.model.chain import Results
from comity.model.decision import NOT_JUDGED, ClassDecision, take_worst
from comity.model.model import Model
from comity.model.pipeline import Pipeline
from comity.text.packing import TextColumn
from comity.text.passages import LANGUAGE
from comity.training import metrics

STEPS = 100
_SHOWN = metrics.HITS, metrics.MISSES, metrics.FALSE_ALARMS


class Sweep(NamedTuple):
    """The counts for the data's `label`. Entry i is what `evaluate` gives with the threshold of `moved` at i / 100."""

    label: str
    moved: str
    hits: list[float]
    misses: list[float]
    false_alarms: list[float]
    not_judged: list[int]


def sweeps(model: Model, data: Dataset, *, judge: bool = True) -> list[Sweep]:
    """One for each harmful label. They take the model's whole decision, in which its other thresholds have a say."""
    verdicts, scored = model.check_many(data.texts, judge=judge), _Scored.of(model, data.texts, judge)
    answers, result = aligned(data, verdicts), []
    for column in answers.decision.flagging_columns:
        # Several harmful classes that count as one are moved by the harmless class's threshold.
        moved, counts = answers.model_labels[column] or model.decision.harmless_label, []
        assert moved is not None
        for step in range(STEPS + 1):
            pipeline = model.with_rules(thresholds={moved: step / STEPS}).pipeline
            changed = replace(verdicts, decision=pipeline.decision, choices=scored.choices(pipeline))
            cases = metrics.outcomes(answers.targets[:, [column]], aligned(data, changed).predicted[:, [column]])
            weights = changed.judged * (1 if data.per_row.weight is None else data.weights)
            tally = metrics.tally(cases, weights)[0].tolist()
            counts.append([*(tally[kind] for kind in _SHOWN), int((~changed.judged).sum())])
        result.append(Sweep(answers.decision.labels[column], moved, *map(list, zip(*counts, strict=True))))
    return result


class _Scored(NamedTuple):
    """What no threshold changes, so that texts are read only once. Text i's passages begin at `rows[i]`."""

    rows: NDArray
    scores: NDArray
    languages: NDArray
    is_read: NDArray

    @classmethod
    def of(cls, model: Model, texts: list[str], judge: bool) -> "_Scored":
        # A model that flags nothing judges just the texts that it reads whole.
        decision, column = model.decision, TextColumn(texts)
        if isinstance(decision, ClassDecision):
            lenient: dict[Any, float] = {decision.harmless: 0} if decision.can_flag else {}
        else:
            lenient = {decision.labels[place]: 1 for place in decision.flagging_columns}
        read = model.with_rules(thresholds=lenient).pipeline.read
        parts = [
            (np.diff(each.units.rows), each.decided.scores, each.units.table[:, LANGUAGE].clip(0), each.choices)
            for each in (read(packed, judge=judge) for chunk in column.chunks for packed in column.pack(chunk))
        ]
        sizes, scores, languages, choices = map(np.concatenate, zip(*parts, strict=True))
        return cls(np.append(0, sizes.cumsum()), scores, languages, choices != NOT_JUDGED)

    def choices(self, pipeline: Pipeline) -> NDArray:
        """Each text's, as `Pipeline.read` would give them."""
        decision = pipeline.decision
        choices = decision.choose(self.scores)
        for number in np.flatnonzero(np.bincount(self.languages)[1:]) + 1:
            own = self.languages == number
            choices[own] = pipeline.languages[number].decision.choose(self.scores[own])
        worst = Results.empty(len(self.is_read), self.scores.shape[1])
        take_worst(self.rows, self.scores, choices, decision.worst_by, worst.scores, worst.choices)
        is_judged = self.is_read | (decision.is_harmful(worst.choices) & decision.can_flag)
        return np.where(is_judged, worst.choices, NOT_JUDGED)


def with_goals(model: Model, data: Dataset, precision: Mapping[Any, float], recall: Mapping[Any, float]) -> Model:
    """The model with thresholds that give these labels the wanted precision or recall on `data`."""
    (data, answers), thresholds = answer(data, model.check_many(data.texts)), {}
    for goal, wishes in (("precision", precision), ("recall", recall)):
        for label, wanted in wishes.items():
            behind = [name and name.casefold() for name in answers.model_labels]
            column = (
                behind.index(str(label).casefold())
                if str(label).casefold() in behind
                else answers.decision.column(label)
            )
            name, known = answers.model_labels[column], ~np.isnan(answers.targets[:, column])
            if name is None or name in thresholds or not 0 < wanted <= 1:
                raise SettingsError(
                    f"{label} needs a threshold of its own in the model, and one goal above 0 and at most 1."
                )
            # What another label flags stays flagged, whatever this threshold is.
            loosest = model.with_rules(thresholds={name: 1.0})
            regardless = aligned(data, loosest.check_many(data.texts)).predicted[:, column]
            scores = np.where(regardless, 1, answers.scores[:, column])
            truth = answers.targets[known, column] >= 0.5
            found = metrics.threshold_for(scores[known], truth, goal, wanted, data.weights[known])
            if found is None:
                raise DataError(f"No threshold gives {label} a {goal} of {wanted} on {data.source}. Ask for less.")
            thresholds[name] = found
    return model.with_rules(thresholds=thresholds)
