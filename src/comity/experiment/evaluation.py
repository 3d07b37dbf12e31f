"""How well a model does on labelled texts."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from typing import Any

import numpy as np
from numpy.typing import NDArray

from comity.datasets.dataset import Dataset
from comity.errors import DataError, SettingsError
from comity.experiment.alignment import aligned, answer
from comity.experiment.breakdowns import IDENTITY_TERMS, Mistake, by_agreement, by_group, worst_mistakes
from comity.experiment.ranking import Curves, areas
from comity.experiment.tables import Estimate, Table
from comity.model.decision import ClassDecision, Decision
from comity.model.model import Model
from comity.training import metrics
from comity.training.metrics import Measure

_MEASURES = {"macro-F1": "macro-f1", "accuracy": "accuracy", "balanced accuracy": "balanced-accuracy"}
_PER_LABEL = {"precision": metrics.precision, "recall": metrics.recall, "F1": metrics.f1}


@dataclass(frozen=True)
class Confusion:
    """`counts[i][j]` texts were actually `labels[i]` and were predicted to be `labels[j]`."""

    labels: list[str]
    counts: list[list[int]]

    @classmethod
    def all_of(cls, targets: NDArray, predicted: NDArray, decision: Decision) -> list["Confusion"]:
        """One matrix for classes; otherwise one for each label."""
        if isinstance(decision, ClassDecision):
            return [cls(list(decision.labels), ((targets >= 0.5).T.astype(np.int64) @ predicted).tolist())]
        counts = metrics.tally(metrics.outcomes(targets, predicted)).reshape(-1, 2, 2).tolist()
        return [cls([f"not {label}", label], matrix) for label, matrix in zip(decision.labels, counts, strict=True)]

    def table(self) -> Table:
        rows = [
            {"actual": actual} | {f"predicted {label}": count for label, count in zip(self.labels, row, strict=True)}
            for actual, row in zip(self.labels, self.counts, strict=True)
        ]
        return Table("Confusion matrix", rows)


@dataclass(frozen=True, repr=False, kw_only=True)
class Evaluation:
    """`summary` has macro-F1, accuracy and balanced accuracy; `per_label[label]`, that label's figures."""

    model: Model
    source: str
    rows: int
    notes: list[str]
    summary: dict[str, Estimate]
    per_label: dict[str, dict[str, Any]]
    confusions: list[Confusion]
    curves: dict[str, Curves]
    agreement: list[Table]
    groups: Table | None
    mistakes: list[Mistake]
    harmless: str | None
    seed: int

    def overview(self) -> list[Table]:
        def columns(*names: str) -> list[dict[str, Any]]:
            return [{"label": label} | {name: row[name] for name in names} for label, row in self.per_label.items()]

        return [
            Table(
                f"Results on {self.rows:,} texts",
                columns("texts", *_PER_LABEL),
                "Brackets hold 95% bootstrap intervals.",
            ),
            Table("Overall", [dict(self.summary)]),
            Table("Scores", columns("ROC AUC", "PR AUC", "calibration error", "threshold")),
        ]

    def tables(self) -> list[Table]:
        return [
            *self.overview(),
            *(matrix.table() for matrix in self.confusions),
            *self.agreement,
            *filter(None, [self.groups]),
        ]

    def __repr__(self) -> str:
        return "\n\n".join(map(str, self.overview()))

    def _repr_html_(self) -> str:
        return "".join(table._repr_html_() for table in self.tables())


def evaluate(
    model: Model,
    data: Dataset,
    *,
    terms: Sequence[str] = IDENTITY_TERMS,
    mistakes: int = 20,
    seed: int = 0,
    threads: int | None = None,
    judge: bool = True,
) -> Evaluation:
    """On the rows that the model judges; or without `judge`, on all."""
    everything, (data, answers) = data, answer(model, data, threads, judge=judge)
    decision, cases = answers.decision, metrics.outcomes(answers.targets, answers.predicted)
    counts, draws = metrics.tally(cases), metrics.resampled_tallies(cases, seed)
    summary = {
        title: Estimate(float(Measure(name)(counts, decision)), *metrics.interval(Measure(name)(draws, decision)))
        for title, name in _MEASURES.items()
    }
    per_label, curves = {}, {}
    for column, label in enumerate(decision.labels):
        known = ~np.isnan(answers.targets[:, column])
        truth, scores = answers.targets[known, column] >= 0.5, answers.scores[known, column]
        curves[label] = Curves.of(truth, scores)
        per_label[label] = {
            "texts": int(truth.sum()),
            **{
                name: Estimate(float(of(counts[column])), *metrics.interval(of(draws[:, column])))
                for name, of in _PER_LABEL.items()
            },
            **dict(zip(("ROC AUC", "PR AUC"), areas(truth, scores, seed), strict=True)),
            "calibration error": curves[label].calibration_error,
            "threshold": model.thresholds.get(answers.model_labels[column] or ""),
        }

    notes = []
    if unread := len(everything) - len(data):
        notes.append(
            f"The model cannot read {unread:,} of the {len(everything):,} texts. These figures leave them out."
        )
    if not judge:
        notes.append("The model can read too few of these texts, so these figures take them all to be in its language.")
    if model.provenance.get("data", {}).get("sha256") == everything.fingerprint:
        notes.append("The model was trained on these very rows, so these figures say little about new texts.")
    is_wrong: Any = np.isin(cases, (metrics.FALSE_ALARMS, metrics.MISSES)).any(axis=1)
    return Evaluation(
        model=model,
        source=data.source,
        rows=len(data),
        notes=notes,
        summary=summary,
        per_label=per_label,
        confusions=Confusion.all_of(answers.targets, answers.predicted, decision),
        curves=curves,
        agreement=by_agreement(data, is_wrong),
        groups=by_group(data, answers, terms),
        mistakes=worst_mistakes(model, data, answers, is_wrong, mistakes),
        harmless=decision.harmless_label,
        seed=seed,
    )


def with_goals(model: Model, data: Dataset, precision: Mapping[Any, float], recall: Mapping[Any, float]) -> Model:
    """The model with thresholds that give these labels the wanted precision or recall on `data`."""
    (data, answers), thresholds = answer(model, data, None), {}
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
            found = metrics.threshold_for(scores[known], answers.targets[known, column] >= 0.5, goal, wanted)
            if found is None:
                raise DataError(f"No threshold gives {label} a {goal} of {wanted} on {data.source}. Ask for less.")
            thresholds[name] = found
    return model.with_rules(thresholds=thresholds)
