"""report.html: one page that opens offline, with its figures and numbers saved beside it."""

import base64
import json
import re
from functools import partial
from pathlib import Path
from typing import Any, NamedTuple

import jinja2
import pyarrow as pa
from matplotlib.figure import Figure

from comity.experiment.comparison import Comparison, written
from comity.experiment.evaluation import Evaluation
from comity.files.atomic import write_file
from comity.files.writing import write_table
from comity.model.explanation import pieces
from comity.progress import Progress
from comity.report import figures
from comity.report.censor import Censor
from comity.report.numbers import censored_groups, comparison_numbers, evaluation_numbers
from comity.report.words import WordReport, words

_MOST_PANELS, _MOST_INTERVALS = 8, 15
_TEMPLATES = jinja2.Environment(
    loader=jinja2.PackageLoader("comity.report", "."),
    autoescape=True,
    undefined=jinja2.StrictUndefined,
    trim_blocks=True,
)


class Picture(NamedTuple):
    section: str
    description: str
    figure: Figure


def write_report(
    folder: Path,
    evaluation: Evaluation,
    *,
    comparison: Comparison | None = None,
    data_summary: list[str],
    censor: Censor,
    command: str | None,
    progress: Progress,
) -> None:
    progress("Drawing the report", 0, 1)
    vocabulary = words(evaluation.model, top=12, censor=censor)
    pictures = _pictures(evaluation, comparison, vocabulary)
    shown: dict[str, list[tuple[str, str]]] = {}
    for done, picture in enumerate(pictures, 1):
        section = shown.setdefault(picture.section, [])
        kind = "png" if picture.section == "cloud" else "svg"
        path = folder / "figures" / f"{picture.section}-{len(section) + 1}.{kind}"
        figures.save_figure(picture.figure, path)
        media = "image/svg+xml" if kind == "svg" else "image/png"
        section.append((f"data:{media};base64,{base64.b64encode(path.read_bytes()).decode()}", picture.description))
        progress("Drawing the report", done, len(pictures))

    command = command and censor(command)
    numbers = {"command": command, "data": data_summary, **evaluation_numbers(evaluation, censor)}
    numbers["words"] = {label: list(zip(*vocabulary.strongest(label), strict=True)) for label in vocabulary.weights}
    if comparison:
        numbers["comparison"] = comparison_numbers(comparison)
        write_table(pa.Table.from_pylist(comparison.leaderboard.records()), folder / "leaderboard.csv")
    page = _TEMPLATES.get_template("report.html").render(
        evaluation=evaluation,
        comparison=comparison,
        numbers=numbers,
        pictures=shown,
        conclusion=conclusion(evaluation),
        groups=censored_groups(evaluation, censor),
        sliders=_sliders(evaluation),
        vocabulary=vocabulary,
        pieces=pieces,
        written=written,
    )
    write_file(folder / "report.json", json.dumps(numbers, indent=1))
    write_file(folder / "report.html", re.sub(r"[\x00-\x08\x0b\x0e-\x1f\u202a-\u202e\u2066-\u2069]", "\ufffd", page))


def conclusion(evaluation: Evaluation) -> list[str]:
    """What the figures mean for someone who would use the model."""
    lines = []
    for label, row in sorted(evaluation.per_label.items(), key=lambda entry: entry[1]["texts"])[:_MOST_PANELS]:
        recall, precision = row["recall"].value, row["precision"].value
        if label == evaluation.harmless:
            lines.append(
                f"It wrongly flags {1 - recall:.0%} of the {row['texts']:,} “{label}” texts." if row["texts"] else ""
            )
        elif recall:
            lines.append(
                f"It finds {recall:.0%} of the {row['texts']:,} “{label}” texts, "
                f"and is right {precision:.0%} of the times it says “{label}”."
            )
        elif row["texts"]:
            lines.append(f"It finds none of the {row['texts']:,} “{label}” texts.")
    return sorted(filter(None, lines), key=lambda line: line.startswith("It wrongly"))


def _harmful(evaluation: Evaluation) -> list[str]:
    labels = sorted(evaluation.per_label, key=lambda label: evaluation.per_label[label]["texts"])
    return [label for label in labels if label != evaluation.harmless]


def _sliders(evaluation: Evaluation) -> list[dict[str, Any]]:
    return [
        {
            "label": label,
            "hits": evaluation.curves[label].hits,
            "falseAlarms": evaluation.curves[label].false_alarms,
            "threshold": evaluation.per_label[label]["threshold"],
        }
        for label in _harmful(evaluation)
    ]


def _pictures(evaluation: Evaluation, comparison: Comparison | None, vocabulary: WordReport) -> list[Picture]:
    def single(section: str, description: str, draw: Any, height: float = 3.7) -> Picture:
        return Picture(section, description, figures.panels([draw], height))

    curves = (
        evaluation.curves
        if len(evaluation.curves) > 2
        else {label: evaluation.curves[label] for label in _harmful(evaluation)}
    )
    pictures = [
        single(
            "precision-recall",
            "Precision against recall for each label",
            partial(figures.precision_recall, curves=curves),
        ),
        single(
            "calibration", "Scores against how often the label is true", partial(figures.calibration, curves=curves)
        ),
    ]
    for matrix in evaluation.confusions[:_MOST_PANELS]:
        draw = partial(figures.confusion, matrix=matrix, title="Share of each actual class")
        pictures.append(single("confusion", f"Confusion matrix of {', '.join(matrix.labels)}", draw))
    for label in list(vocabulary.weights)[:_MOST_PANELS]:
        pictures.append(Picture("words", f"The strongest words: {label}", vocabulary.plot(label=label)))
        pictures.append(Picture("cloud", f"Word cloud: {label}", vocabulary.cloud(label=label)))
    if comparison:
        rows = comparison.leaderboard.rows[:-1][:_MOST_INTERVALS]
        estimates, ties = ({row["model"]: row[comparison.measure] for row in rows}, [row["ties best"] for row in rows])
        draw = partial(figures.intervals, estimates=estimates, ties=ties, measure=comparison.measure)
        pictures.append(single("leaderboard", "The leading models, with 95% intervals", draw, 0.9 + 0.22 * len(rows)))
        for name, matrices in comparison.confusions.items():
            pictures.append(
                single(
                    "candidate",
                    f"Confusion matrix of {name}",
                    partial(figures.confusion, matrix=matrices[0], title=name),
                    3.4,
                )
            )
    return pictures
