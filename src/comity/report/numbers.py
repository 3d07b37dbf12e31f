"""Results as plain data for JSON. Texts are censored here, before anything can be written."""

import html
import platform
import re
from collections.abc import Iterator
from dataclasses import asdict, replace
from importlib.metadata import version
from itertools import groupby
from typing import Any

from comity.experiment.comparison import Comparison
from comity.experiment.evaluation import Evaluation
from comity.experiment.fairness import Audit
from comity.experiment.identities import built_in
from comity.experiment.mistakes import Mistake
from comity.experiment.tables import Estimate
from comity.report.censor import Censor

_EXCERPT = 600
_ENTITY = re.compile(r"&(?:amp;)*(#?\w+;)")


def evaluation_numbers(evaluation: Evaluation, censor: Censor) -> dict[str, Any]:
    def plain(figures: dict[str, Any]) -> dict[str, Any]:
        return {
            _key(name): value._asdict() if isinstance(value, Estimate) else value for name, value in figures.items()
        }

    provenance, (groups, fairness) = evaluation.model.provenance, censored_audit(evaluation, censor)
    settings = {name: value for name, value in provenance.get("settings", {}).items() if name != "stop_words"}
    return {
        "source": evaluation.source,
        "rows": evaluation.rows,
        "not_judged": evaluation.not_judged,
        "notes": evaluation.notes,
        **plain(evaluation.summary),
        "flags": evaluation.flags and plain(evaluation.flags),
        "labels": {label: plain(figures) for label, figures in evaluation.per_label.items()},
        "confusion": [{"rows": "actual", "columns": "predicted", **asdict(matrix)} for matrix in evaluation.confusions],
        "curves": {label: asdict(curves) for label, curves in evaluation.curves.items()},
        **{_key(table.title): [plain(row) for row in table.rows] for table in (*evaluation.agreement, groups) if table},
        "fairness": fairness,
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


def censored_audit(evaluation: Evaluation, censor: Censor) -> Audit:
    """The built-in terms stay readable, though one may look like a slur of another language."""
    table, terms = evaluation.groups, {term.heading for term in built_in()}
    if table is None or all(row["group"] in terms for row in table.rows[1:]):
        return Audit(table, evaluation.fairness)
    rows = [row | {"group": censor(row["group"])} for row in table.rows]
    return Audit(replace(table, rows=rows), list(map(censor, evaluation.fairness)))


def marked(mistake: dict[str, Any]) -> Iterator[tuple[str, str | None]]:
    """A mistake's text in pieces, each with "spans", "lowered" or None for the list that holds it."""
    marks: list[str | None] = [None] * len(mistake["text"])
    for name in ("lowered", "spans"):
        for start, end in mistake[name]:
            marks[start:end] = [name] * (end - start)
    for mark, pairs in groupby(zip(mistake["text"], marks, strict=True), lambda pair: pair[1]):
        yield "".join(character for character, _ in pairs), mark


def _mistake(mistake: Mistake, censor: Censor) -> dict[str, Any]:
    """With an excerpt around the first marked word, and the offsets of the marks within it."""
    marks = {"spans": mistake.explanation.spans, "lowered": mistake.lowered}
    first = min((span.start for span in marks["lowered"] or marks["spans"]), default=0)
    whole = mistake.explanation.text
    start = max(first - _EXCERPT // 3, 0) if len(whole) > _EXCERPT else 0

    # Censored with room to spare, so that a word cut by the excerpt's edge is still recognised.
    origin, stop = max(start - 200, 0), start + _EXCERPT

    def readable(end: int) -> str:
        return _ENTITY.sub(lambda entity: html.unescape(f"&{entity[1]}"), whole[origin:end])

    before = len(readable(start))
    text = censor(readable(stop + 200))[before : len(readable(stop))]
    ranges = {
        name: [
            [min(max(len(readable(end)) - before, 0), len(text)) for end in span[:2]]
            for span in spans
            if span.end > start and span.start < stop
        ]
        for name, spans in marks.items()
    }
    about = {name: getattr(mistake, name) for name in ("row", "kind", "actual", "predicted", "confidence")}
    return about | {"text": text, **ranges, "is_excerpt": len(whole) > _EXCERPT}


def _key(title: str) -> str:
    return title.lower().replace("'", "").replace("-", "_").replace(" ", "_")
