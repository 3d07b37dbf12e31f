"""Where the errors are: by rater agreement, by identity term or group, and one by one."""

from collections.abc import Iterator, Sequence
from itertools import islice
from typing import Any, NamedTuple

import numpy as np
from numpy.typing import NDArray

from comity.datasets.dataset import Dataset
from comity.experiment.alignment import Answers
from comity.experiment.ranking import roc_auc
from comity.experiment.tables import Table
from comity.model.decision import ClassDecision
from comity.model.explanation import Explanation
from comity.model.model import Model
from comity.text.corpus import Corpus
from comity.text.tokens import Tokeniser

IDENTITY_TERMS = (
    *("woman", "women", "man", "men", "female", "male", "transgender", "trans", "nonbinary"),
    *("gay", "lesbian", "bisexual", "queer", "homosexual", "straight", "lgbt", "lgbtq"),
    *("black", "white", "asian", "african", "arab", "latino", "latina", "hispanic", "indigenous"),
    *("american", "chinese", "indian", "mexican", "immigrant", "refugee"),
    *("muslim", "islam", "jew", "jewish", "christian", "catholic", "hindu", "buddhist", "sikh", "atheist"),
    *("blind", "deaf", "disabled", "autistic", "elderly"),
)
_SMALLEST_GROUP, _MOST_GROUPS = 10, 100


class Mistake(NamedTuple):
    row: int
    actual: str
    predicted: str
    confidence: float
    explanation: Explanation


def by_agreement(data: Dataset, is_wrong: NDArray) -> list[Table]:
    tables = []
    if (agreement := data.per_row.agreement) is not None:
        bands = {"under 60%": (0, 0.6), "60% to 79%": (0.6, 0.8), "80% to 99%": (0.8, 1), "unanimous": (1, 2)}
        members = {name: (low - 1e-9 <= agreement) & (agreement < high - 1e-9) for name, (low, high) in bands.items()}
        rows = [
            {"raters agreeing": name, "texts": int(rows.sum()), "error rate": float(is_wrong[rows].mean())}
            for name, rows in members.items()
            if rows.any()
        ]
        tables.append(Table("Errors by rater agreement", rows))
    if (summed := data.per_row.summed) is not None:
        rows = [
            {
                "prediction": name,
                "texts": int(rows.sum()),
                "mean summed score": float(summed[rows].mean()),
                "mean distance from zero": float(np.abs(summed[rows]).mean()),
            }
            for name, rows in (("right", ~is_wrong), ("wrong", is_wrong))
            if rows.any()
        ]
        tables.append(Table("Raters' summed scores", rows))
    return tables


def by_group(data: Dataset, answers: Answers, terms: Sequence[str]) -> Table | None:
    """False alarms, and the three AUCs of Borkan et al. (2019), for the dataset's groups or for terms."""
    if (harm := answers.harm()) is None:
        return None
    truth, scores, flagged = harm
    if (group := data.per_row.group) is not None:
        names, sizes = np.unique(group, return_counts=True)
        groups = {str(name): group == name for name in names[np.argsort(-sizes)][:_MOST_GROUPS]}
    else:
        groups = {term: rows for term, rows in _mentions(data.texts, terms).items() if rows.sum() >= _SMALLEST_GROUP}

    def row(name: str, inside: NDArray) -> dict[str, Any]:
        subsets = {"subgroup AUC": inside, "BPSN AUC": inside != truth, "BNSP AUC": inside == truth}
        harmless = inside & ~truth
        return {
            "group": name,
            "texts": int(inside.sum()),
            "harmless": int(harmless.sum()),
            "false-alarm rate": float(flagged[harmless].mean()) if harmless.any() else None,
        } | {title: roc_auc(truth[rows], scores[rows]) for title, rows in subsets.items()}

    rows = sorted(map(row, groups, groups.values()), key=lambda row: -(row["false-alarm rate"] or 0))
    note = (
        "A low BPSN AUC means that the group's harmless texts outscore harmful ones elsewhere; a low BNSP AUC, "
        "that harm to the group is missed. Few texts make for loose figures."
    )
    title = "Results by identity term" if group is None else "Results by group"
    return Table(title, [row("(all texts)", np.ones_like(truth)), *rows], note) if rows else None


def _mentions(texts: list[str], terms: Sequence[str]) -> dict[str, NDArray]:
    """Which texts hold each term, or its plural."""
    corpus = Corpus.of(texts, Tokeniser())
    numbers = {word: number for number, word in enumerate(corpus.words.to_list())}
    owners, found = np.repeat(np.arange(len(texts)), np.diff(corpus.rows)), {}
    for term in terms:
        *first, last = Tokeniser().split(term) or [""]
        ends = np.flatnonzero(np.isin(corpus.ids, [numbers.get(last, -1), numbers.get(last + "s", -1)]))
        for back, word in enumerate(reversed(first), 1):
            ends = ends[ends - back >= corpus.rows[owners[ends]]]
            ends = ends[corpus.ids[ends - back] == numbers.get(word, -1)]
        found[term] = np.bincount(owners[ends], minlength=len(texts)) > 0
    return found


def worst_mistakes(model: Model, data: Dataset, answers: Answers, is_wrong: NDArray, count: int) -> list[Mistake]:
    """The errors of which the model was surest. Many turn out to be errors in the labels."""
    find = _class_mistakes if isinstance(answers.decision, ClassDecision) else _label_mistakes
    return list(islice(find(model, data, answers, is_wrong), count))


def _class_mistakes(model: Model, data: Dataset, answers: Answers, is_wrong: NDArray) -> Iterator[Mistake]:
    labels = answers.decision.labels
    for row, column, confidence in _surest_first(answers.scores * answers.predicted, is_wrong):
        yield Mistake(
            row=int(data.per_row.number[row]),
            actual=labels[answers.targets[row].argmax()],
            predicted=labels[column],
            confidence=confidence,
            explanation=model.explain(data.texts[row]),
        )


def _label_mistakes(model: Model, data: Dataset, answers: Answers, is_wrong: NDArray) -> Iterator[Mistake]:
    for row, column, confidence in _surest_first(np.abs(answers.targets - answers.scores), is_wrong):
        label, is_absent = answers.decision.labels[column], answers.targets[row, column] < 0.5
        yield Mistake(
            row=int(data.per_row.number[row]),
            actual=f"not {label}" if is_absent else label,
            predicted=label if is_absent else f"not {label}",
            confidence=confidence,
            explanation=model.explain(data.texts[row], answers.model_labels[column]),
        )


def _surest_first(confidence: NDArray, is_wrong: NDArray) -> Iterator[tuple[int, int, float]]:
    """Each wrong row, with its column of the highest confidence and that confidence."""
    confidence, wrong = np.nan_to_num(confidence), np.flatnonzero(is_wrong)
    for row in wrong[np.argsort(-confidence[wrong].max(axis=1), kind="stable")].tolist():
        yield row, int(confidence[row].argmax()), float(confidence[row].max())
