"""What the figures mean, in words for someone who would use the model."""

from collections.abc import Sequence
from typing import Any

from comity.datasets.dataset import ClassDataset
from comity.experiment.comparison import Comparison
from comity.experiment.evaluation import Evaluation
from comity.experiment.tables import Estimate
from comity.model.model import Model, bundled
from comity.wording import counted, percent

_LEARNERS = {
    "bayes": "a naive Bayes classifier",
    "svm": "a linear support vector machine",
    "logistic": "a logistic regression",
    "forest": "a random forest",
    "xgboost": "a set of boosted trees",
    "network": "a small neural network",
    "transformer": "a fine-tuned transformer",
}
_MOST_LINES = 12


def model_in_words(model: Model) -> str:
    about = model.provenance
    if about == bundled().provenance:
        return "comity's bundled model"
    kind, data = _LEARNERS.get(about.get("learner", ""), "a classifier"), about.get("data", {})
    verb = "adapted to" if "start_from" in about.get("settings", {}) else "trained on"
    return f"{kind}, {verb} {counted(data['rows'], 'text')} of {data['source']}" if "rows" in data else kind


def choice_in_words(comparison: Comparison) -> str:
    rivals = comparison.leaderboard.rows[1:-1]
    ties = sum(row["ties best"] for row in rivals)
    level = f", though {ties} of the others did about as well" * bool(ties)
    return f"It did best of the {len(rivals) + 1} models compared{level}." * bool(rivals)


def labels_in_words(evaluation: Evaluation) -> str:
    data, harmless = evaluation.data, evaluation.harmless
    others = [label for label in evaluation.per_label if label != harmless]
    if not isinstance(data, ClassDataset):
        return f"Each of the labels {_quoted(others)} is a kind of harm. A text may have several, or none."
    if harmless is None:
        return f"Each text is one of {_quoted(others, 'or')}. None is known to mean harmless, so nothing is flagged."
    return (
        f"In the column “{data.label_name}”, {_quoted(others, 'or')} marks a harmful text, which should be flagged, "
        f"and “{harmless}” a harmless one."
    )


def conclusion(evaluation: Evaluation) -> list[str]:
    lines, flags = [], evaluation.flags
    if flags and flags["harmful"]:
        lines.append(f"It flags {_share_of(flags['recall'].value, flags['harmful'], 'harmful text')}.")
    if flags and flags["harmless"]:
        lines.append(
            f"It wrongly flags {_share_of(flags['false-alarm rate'].value, flags['harmless'], 'harmless text')}."
        )
    if flags and evaluation.is_binary:
        return lines
    rows = [
        (label, row) for label, row in evaluation.per_label.items() if label != evaluation.harmless and row["texts"]
    ]
    rows.sort(key=lambda entry: entry[1]["recall"].value)
    for label, row in rows[:_MOST_LINES]:
        found = _share_of(row["recall"].value, row["texts"], f"“{label}” text")
        right = f", and is right {percent(row['precision'].value)} of the times it says so"
        lines.append(f"It recognises {found}{right * bool(row['recall'].value)}.")
    if more := len(rows[_MOST_LINES:]):
        lines.append(f"Those are its weakest labels. The results below have {more} more.")
    return lines


def tiles(evaluation: Evaluation) -> dict[str, Estimate]:
    flags: dict[str, Any] = evaluation.flags or {}
    if not (flags and flags["harmful"] and flags["harmless"]):
        return {"Right answers": evaluation.summary["accuracy"]}
    names = {"Harm found": "recall", "Flags that are right": "precision", "Harmless texts flagged": "false-alarm rate"}
    return {title: flags[name] for title, name in names.items()}


def _share_of(share: float, count: int, noun: str) -> str:
    return f"{percent(share) if share else 'none'} of the {counted(count, noun)}"


def _quoted(labels: Sequence[str], last: str = "and") -> str:
    *rest, final = (f"“{label}”" for label in labels)
    return f"{', '.join(rest)} {last} {final}" if rest else final
