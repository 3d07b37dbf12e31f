"""Which figures a report has."""

from collections.abc import Callable, Iterator
from functools import partial
from typing import NamedTuple

from matplotlib.figure import Figure

from comity.experiment.comparison import Comparison
from comity.experiment.evaluation import Confusion, Evaluation
from comity.report import figures
from comity.report.words import WordReport

SECTIONS = ("precision-recall", "calibration", "confusion", "words", "cloud", "leaderboard", "candidate")
MOST_PANELS = 20
"""Of labels, or of models. The page says what it leaves out."""
_CURVES_IN_A_PANEL = 6


class Picture(NamedTuple):
    section: str
    description: str
    draw: Callable[[], Figure]
    is_wide: bool = False


def pictures(evaluation: Evaluation, comparison: Comparison | None, vocabulary: WordReport) -> Iterator[Picture]:
    labels = [label for label in evaluation.curves if not (evaluation.is_binary and label == evaluation.harmless)]
    labels = labels[:MOST_PANELS]
    for first in range(0, len(labels), _CURVES_IN_A_PANEL):
        curves = {label: evaluation.curves[label] for label in labels[first : first + _CURVES_IN_A_PANEL]}
        for section, description, draw in (
            ("precision-recall", "Precision against recall", figures.precision_recall),
            ("calibration", "Scores against how often the label is true", figures.calibration),
        ):
            panel = partial(figures.panels, [partial(draw, curves=curves)], 3.7 + 0.2 * len(curves))
            yield Picture(section, f"{description}: {', '.join(curves)}", panel)
    for matrix in evaluation.confusions[:MOST_PANELS]:
        about = f": {matrix.labels[1]}" * (len(evaluation.confusions) > 1)
        yield _confusion("confusion", matrix, f"Confusion matrix{about}")
    for label in list(vocabulary.weights)[:MOST_PANELS]:
        yield Picture("words", f"The strongest words: {label}", partial(vocabulary.plot, label=label))
        yield Picture("cloud", f"Word cloud: {label}", partial(vocabulary.cloud, label=label))
    if comparison:
        rows = comparison.leaderboard.rows[:-1][:MOST_PANELS]
        estimates, ties = {row["model"]: row[comparison.measure] for row in rows}, [row["ties best"] for row in rows]
        chart = partial(figures.intervals, estimates=estimates, ties=ties, measure=comparison.measure)
        panel = partial(figures.panels, [chart], 0.9 + 0.22 * len(rows), width=6.5)
        yield Picture("leaderboard", "The leading models, with 95% intervals", panel, is_wide=True)
        for name, (matrix, *_) in comparison.confusions.items():
            yield _confusion("candidate", matrix, f"Confusion matrix: {name}")


def _confusion(section: str, matrix: Confusion, title: str) -> Picture:
    size, has_long_names = min(len(matrix.labels), MOST_PANELS), max(map(len, matrix.labels)) > 20
    side = max(3.7, 1.6 + 0.5 * size) + 1.2 * has_long_names
    draw = partial(figures.panels, [partial(figures.confusion, matrix=matrix, title=title)], side, width=side + 1.1)
    return Picture(section, title, draw, is_wide=side > 5.5)
