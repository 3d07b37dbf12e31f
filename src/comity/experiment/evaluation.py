"""How well a model does on labelled texts."""

from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass
from typing import Any

import numpy as np
from numpy.typing import NDArray

from comity.datasets.dataset import ClassDataset, Dataset
from comity.experiment.agreement import by_agreement
from comity.experiment.alignment import Answers, aligned, answer
from comity.experiment.fairness import Audit, audit
from comity.experiment.mistakes import Mistake, worst_mistakes
from comity.experiment.ranking import Curves, areas
from comity.experiment.tables import Estimate, Table
from comity.experiment.uncertainty import Bootstrap, estimate
from comity.model.decision import ClassDecision, Decision
from comity.model.model import Model
from comity.model.verdict import Verdicts
from comity.training import metrics
from comity.training.metrics import Measure
from comity.wording import counted

_MEASURES = {"macro-F1": "macro-f1", "accuracy": "accuracy", "balanced accuracy": "balanced-accuracy"}
_PER_LABEL = {"precision": metrics.precision, "recall": metrics.recall, "F1": metrics.f1}
_OF_FLAGS = _PER_LABEL | {"false-alarm rate": metrics.false_alarm_rate}
_FEWEST_JUDGED = 20


@dataclass(frozen=True)
class Confusion:
    """`counts[i][j]` texts were actually `labels[i]` and were predicted to be `labels[j]`; or so much weight."""

    labels: list[str]
    counts: list[list[float]]

    @classmethod
    def all_of(
        cls, targets: NDArray, predicted: NDArray, decision: Decision, weights: NDArray | None
    ) -> list["Confusion"]:
        """One matrix for classes; otherwise one for each label."""
        if isinstance(decision, ClassDecision):
            actual = (targets >= 0.5).T * (1 if weights is None else weights)
            return [cls(list(decision.labels), (actual @ predicted).tolist())]
        counts = metrics.tally(metrics.outcomes(targets, predicted), weights).reshape(-1, 2, 2).tolist()
        return [cls([f"not {label}", label], matrix) for label, matrix in zip(decision.labels, counts, strict=True)]

    def table(self) -> Table:
        rows = [
            {"actual": actual} | {f"predicted {label}": count for label, count in zip(self.labels, row, strict=True)}
            for actual, row in zip(self.labels, self.counts, strict=True)
        ]
        return Table("Confusion matrix", rows)


@dataclass(frozen=True, repr=False, kw_only=True)
class Evaluation:
    """`summary` has macro-F1, accuracy and balanced accuracy; `per_label[label]`, that label's figures.

    `flags` holds `flagged` against harm of any kind, where the labels allow. `rows` counts the texts that were judged.
    """

    model: Model
    data: Dataset
    judge: bool
    language: str | None
    """That of most of the texts."""
    rows: int
    not_judged: int
    notes: list[str]
    summary: dict[str, Estimate]
    flags: dict[str, Any] | None
    per_label: dict[str, dict[str, Any]]
    confusions: list[Confusion]
    curves: dict[str, Curves]
    agreement: list[Table]
    groups: Table | None
    fairness: list[str]
    mistakes: list[Mistake]
    harmless: str | None
    seed: int

    @property
    def source(self) -> str:
        return self.data.source

    @property
    def is_binary(self) -> bool:
        """Whether the labels are just harmful and harmless, so that `flags` says nothing new."""
        return self.harmless is not None and len(self.per_label) == 2

    def overview(self) -> list[Table]:
        def columns(*names: str) -> list[dict[str, Any]]:
            return [{"label": label} | {name: row[name] for name in names} for label, row in self.per_label.items()]

        return [
            Table(
                f"Results on {counted(self.rows, 'text')}",
                columns("texts", *_PER_LABEL),
                "Brackets hold 95% intervals.",
            ),
            Table("Overall", [dict(self.summary)]),
            Table("Scores", columns("ROC AUC", "PR AUC", "calibration error", "threshold")),
            *([Table("Flagged, for any label", [self.flags])] if self.flags and not self.is_binary else []),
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
    terms: Sequence[str] | None = None,
    mistakes: int = 20,
    seed: int = 0,
    threads: int | None = None,
    judge: bool | None = True,
) -> Evaluation:
    """On the rows that the model judges; without `judge`, on all; and with None, on all if it judges too few."""
    verdicts = model.check_many(data.texts, threads, judge=judge is not False)
    if judge is None:
        judge = bool(verdicts.judged.sum() >= min(_FEWEST_JUDGED, len(data) / 2))
        verdicts = verdicts if judge else model.check_many(data.texts, threads, judge=False)
    judged, answers = answer(data, verdicts)
    decision, cases = answers.decision, metrics.outcomes(answers.targets, answers.predicted)
    bootstrap, harm = Bootstrap(judged, seed), answers.harm()
    counts, draws = metrics.tally(cases, judged.weights), bootstrap.for_all_labels(bootstrap.tallies(cases))

    per_label, curves = {}, {}
    for column, label in enumerate(decision.labels):
        known = ~np.isnan(answers.targets[:, column])
        truth, scores = answers.targets[known, column] >= 0.5, answers.scores[known, column]
        curves[label] = Curves.of(truth, scores, judged.weights[known])
        per_label[label] = {
            "texts": int(truth.sum()),
            **_figures(cases[:, column], _PER_LABEL, bootstrap),
            **dict(zip(("ROC AUC", "PR AUC"), areas(truth, scores, bootstrap, known), strict=True)),
            "calibration error": curves[label].calibration_error,
            "threshold": model.thresholds.get(answers.model_labels[column] or ""),
        }
    flags = None
    if harm and answers.flagged is not None:
        sizes = {"harmful": int(harm.truth.sum()), "harmless": int((~harm.truth).sum())}
        flags = sizes | _figures(metrics.outcomes(harm.truth, harm.flagged), _OF_FLAGS, bootstrap)
    groups, fairness = audit(judged, harm, terms) if harm else Audit(None, [])
    return Evaluation(
        model=model,
        data=data,
        judge=judge,
        language=verdicts.language_codes[np.bincount(verdicts.language_numbers[verdicts.judged].clip(0)).argmax()],
        rows=len(judged),
        not_judged=len(data) - len(judged),
        notes=_notes(model, data, verdicts, answers, judge),
        summary={
            title: estimate(Measure(name)(counts, decision), Measure(name)(draws, decision))
            for title, name in _MEASURES.items()
        },
        flags=flags,
        per_label=per_label,
        confusions=Confusion.all_of(answers.targets, answers.predicted, decision, judged.per_row.weight),
        curves=curves,
        agreement=by_agreement(judged, np.any(answers.wrong_cells, axis=1)),
        groups=groups,
        fairness=fairness,
        mistakes=worst_mistakes(model, judged, answers, mistakes),
        harmless=decision.harmless_label,
        seed=seed,
    )


def _figures(
    cases: NDArray, measures: Mapping[str, Callable[[NDArray], NDArray]], bootstrap: Bootstrap
) -> dict[str, Estimate]:
    """Of one label's outcomes."""
    counts = metrics.tally(cases[:, None], bootstrap.weights)[0]
    draws = bootstrap.for_each_label(bootstrap.tallies(cases[:, None]))
    return {name: estimate(of(counts), of(draws)) for name, of in measures.items()}


def _notes(model: Model, data: Dataset, verdicts: Verdicts, answers: Answers, judge: bool) -> list[str]:
    notes = []
    if len(unread := np.flatnonzero(~verdicts.judged)):
        harm = aligned(data.take(unread), verdicts.take(unread)).harm()
        harmful = f", {f'{harm.truth.sum():,}' if harm.truth.any() else 'none'} of them harmful" if harm else ""
        notes.append(
            f"The model cannot read {len(unread):,} of the {len(data):,} texts{harmful}. These figures leave them out."
        )
    if not judge:
        notes.append("The model can read too few of these texts, so these figures take them all to be in its language.")
    if isinstance(data, ClassDataset) and answers.decision.can_flag and answers.flagged is None:
        notes.append(
            f"The column {data.label_name!r} is named for one of the model's labels, so these figures are for that "
            "label alone. Rename it to measure all that the model flags."
        )
    if data.per_row.weight is not None:
        notes.append("Each text counts by its weight.")
    if model.provenance.get("data", {}).get("sha256") == data.fingerprint:
        notes.append("The model was trained on these very rows, so these figures say little about new texts.")
    return notes
