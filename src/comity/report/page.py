"""report.html: one page that opens offline, with its figures and numbers saved beside it."""

import base64
import json
import re
import shlex
from collections import defaultdict
from dataclasses import replace
from pathlib import Path
from typing import Any

import jinja2
import pyarrow as pa

from comity.experiment.comparison import Comparison, written
from comity.experiment.evaluation import Evaluation
from comity.experiment.thresholds import Sweep, sweeps
from comity.files.atomic import write_file
from comity.files.writing import write_table
from comity.model.model import Model
from comity.progress import Progress
from comity.report import figures, headline
from comity.report.censor import Censor
from comity.report.numbers import censored_audit, comparison_numbers, evaluation_numbers, marked
from comity.report.pictures import MOST_PANELS, SECTIONS, pictures
from comity.report.words import words
from comity.wording import counted, percent

_TEMPLATES = jinja2.Environment(
    loader=jinja2.PackageLoader("comity.report", "."),
    autoescape=True,
    undefined=jinja2.StrictUndefined,
    trim_blocks=True,
)
_TEMPLATES.globals.update(counted=counted, headline=headline, marked=marked, percent=percent, written=written)
_FIGURE_NAME = re.compile(rf"({'|'.join(SECTIONS)})-\d+\.(svg|png)")


def write_report(
    folder: Path,
    evaluation: Evaluation,
    *,
    comparison: Comparison | None = None,
    saved: Model | None = None,
    data_summary: list[str],
    censor: Censor,
    command: str | None,
    progress: Progress,
) -> None:
    """In place of the folder's earlier report. `saved` is the model beside it, which may have been refitted."""
    progress("Drawing the report", 0, 1)
    swept = sweeps(evaluation.model, evaluation.data, judge=evaluation.judge)
    is_refitted = saved is not None and saved.pipeline is not evaluation.model.pipeline
    if saved:
        evaluation = _describing(evaluation, saved, is_refitted)
    vocabulary = words(evaluation.model, language=evaluation.language, top=12, censor=censor)
    planned, files, shown = list(pictures(evaluation, comparison, vocabulary)), {}, defaultdict[str, list](list)
    for done, picture in enumerate(planned, 1):
        kind, media = ("png", "png") if picture.section == "cloud" else ("svg", "svg+xml")
        content = figures.rendered(picture.draw(), kind)
        shown[picture.section].append((picture, f"data:image/{media};base64,{base64.b64encode(content).decode()}"))
        files[f"figures/{picture.section}-{len(shown[picture.section])}.{kind}"] = content
        progress("Drawing the report", done, len(planned))

    numbers = {"command": command and censor(command), "data": data_summary, **evaluation_numbers(evaluation, censor)}
    numbers["thresholds"] = [sweep._asdict() for sweep in swept]
    numbers["words"] = {label: list(zip(*vocabulary.strongest(label), strict=True)) for label in vocabulary.weights}
    if comparison:
        numbers["comparison"] = comparison_numbers(comparison)
    page = _TEMPLATES.get_template("report.html").render(
        evaluation=evaluation,
        comparison=comparison,
        numbers=numbers,
        pictures=shown,
        most_panels=MOST_PANELS,
        groups=censored_audit(evaluation, censor).table,
        sliders=[_slider(sweep, evaluation.model) for sweep in swept],
        is_refitted=is_refitted,
        vocabulary=vocabulary,
    )
    files["report.json"] = json.dumps(numbers, indent=1).encode()
    files["report.html"] = re.sub(r"[\x00-\x08\x0b\x0e-\x1f\u202a-\u202e\u2066-\u2069]", "\ufffd", page).encode(
        errors="replace"
    )
    _remove_report(folder)
    for name, content in files.items():
        write_file(folder / name, content)
    if comparison:
        write_table(pa.Table.from_pylist(comparison.leaderboard.records()), folder / "leaderboard.csv")


def _describing(evaluation: Evaluation, saved: Model, is_refitted: bool) -> Evaluation:
    """With the checksum and thresholds of the model that the reader has."""
    if not is_refitted:
        return replace(evaluation, model=saved)
    per_label = {label: row | {"threshold": saved.thresholds.get(label)} for label, row in evaluation.per_label.items()}
    note = (
        "The figures are from a trial that had not seen the test texts. best.comity has the same settings and has "
        "since learnt from those too; the thresholds, words and checksum shown are its own."
    )
    return replace(evaluation, model=saved, per_label=per_label, notes=[*evaluation.notes, note])


def _slider(sweep: Sweep, model: Model) -> dict[str, Any]:
    """The page puts the threshold in place of the option's last "@"."""
    option = f"--threshold {shlex.quote(f'{sweep.moved}=@')}"
    is_reversed = sweep.moved == model.decision.harmless_label
    return sweep._asdict() | {"option": option, "start": model.thresholds.get(sweep.moved), "is_reversed": is_reversed}


def _remove_report(folder: Path) -> None:
    """An earlier run's files may be uncensored, or of other data. Its model stays, as does what we did not write."""
    numbers = folder / "report.json"
    had_leaderboard = numbers.is_file() and b'\n "comparison": {' in numbers.read_bytes()
    earlier = [path for path in folder.glob("figures/*") if _FIGURE_NAME.fullmatch(path.name)]
    for path in [*earlier, *[folder / "leaderboard.csv"] * had_leaderboard]:
        path.unlink(missing_ok=True)
