"""Results as plain data for JSON. Texts are censored here, before anything can be written."""

import platform
from dataclasses import asdict, replace
from importlib.metadata import version
from typing import Any

from comity.experiment.breakdowns import Mistake
from comity.experiment.comparison import Comparison
from comity.experiment.evaluation import Evaluation
from comity.experiment.tables import Estimate
from comity.report.censor import Censor

_EXCERPT = 600


def evaluation_numbers(evaluation: Evaluation, censor: Censor) -> dict[str, Any]:
    def plain(figures: dict[str, Any]) -> dict[str, Any]:
        return {
            _key(name): value._asdict() if isinstance(value, Estimate) else value for name, value in figures.items()
        }

    provenance = evaluation.model.provenance
    settings = {name: value for name, value in provenance.get("settings", {}).items() if name != "stop_words"}
    return {
        "source": evaluation.source,
        "rows": evaluation.rows,
        "notes": evaluation.notes,
        **plain(evaluation.summary),
        "labels": {label: plain(figures) for label, figures in evaluation.per_label.items()},
        "confusion": [{"rows": "actual", "columns": "predicted", **asdict(matrix)} for matrix in evaluation.confusions],
        "curves": {label: asdict(curves) for label, curves in evaluation.curves.items()},
        **{
            _key(table.title): [plain(row) for row in table.rows]
            for table in (*evaluation.agreement, censored_groups(evaluation, censor))
            if table
        },
        "mistakes": [_mistake(mistake, censor) for mistake in evaluation.mistakes],
        "model": {"sha256": evaluation.model.fingerprint, "learner": provenance.get("learner"), "settings": settings},
        "seed": evaluation.seed,
        "versions": {"python": platform.python_version()}
        | {name: version(name) for name in ("comity", "numba", "numpy", "scikit-learn")},
    }


def comparison_numbers(comparison: Comparison) -> dict[str, Any]:
    return {
        "measure": comparison.measure,
        "notes": comparison.notes,
        **{_key(table.title): table.records() for table in comparison.tables()},
        "confusion": {name: list(map(asdict, matrices)) for name, matrices in comparison.confusions.items()},
    }


def censored_groups(evaluation: Evaluation, censor: Censor) -> Any:
    groups = evaluation.groups
    return groups and replace(groups, rows=[row | {"group": censor(row["group"])} for row in groups.rows])


def _mistake(mistake: Mistake, censor: Censor) -> dict[str, Any]:
    """With an excerpt around the first span, and the spans' offsets within it."""
    why = mistake.explanation
    start = max(why.spans[0].start - _EXCERPT // 3, 0) if why.spans and len(why.text) > _EXCERPT else 0
    # Censored with room to spare, so that a word cut by the excerpt's edge is still recognised.
    before = min(start, 200)
    text = censor(why.text[start - before : start + _EXCERPT + 200])[before : before + _EXCERPT]
    spans = [
        [span.start - start, min(span.end - start, len(text))] for span in why.spans if span.start - start < len(text)
    ]
    about = {name: getattr(mistake, name) for name in ("row", "actual", "predicted", "confidence")}
    return about | {"text": text, "spans": spans, "is_excerpt": len(text) < len(why.text)}


def _key(title: str) -> str:
    return title.lower().replace("'", "").replace("-", "_").replace(" ", "_")
