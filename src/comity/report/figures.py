"""Matplotlib figures, made without pyplot's global state. Colours are Okabe and Ito's colour-blind-safe set."""

import io
import math
import os
import textwrap
from collections.abc import Callable, Mapping, Sequence
from pathlib import Path
from typing import TYPE_CHECKING, Any

import numpy as np
from matplotlib.axes import Axes
from matplotlib.figure import Figure
from matplotlib.text import Text

from comity.errors import SettingsError
from comity.files.atomic import replacing
from comity.report.fonts import drawable, families_for, single_font

if TYPE_CHECKING:
    from comity.experiment.evaluation import Confusion
    from comity.experiment.ranking import Curves
    from comity.experiment.tables import Estimate

FOR, AGAINST, GREY = "#D55E00", "#0072B2", "#6b7280"
_SERIES = (FOR, AGAINST, "#009E73", "#CC79A7", "#E69F00", "#56B4E9", "#000000")
_DASHES = ("-", "--", "-.", ":")
FIGURE_FORMATS = ("png", "svg", "pdf")
_WIDTH = 4.8


class _Figure(Figure):
    """Shows in a notebook even where pyplot was never started."""

    def _repr_png_(self) -> bytes:
        self.savefig(buffer := io.BytesIO(), format="png")
        return buffer.getvalue()


def panels(draws: Sequence[Callable[[Axes], None]], height: float, title: str | None = None) -> Figure:
    """A figure with a panel for each drawing, three to a row."""
    columns = min(len(draws), 3) if len(draws) != 4 else 2
    rows = math.ceil(len(draws) / columns)
    figure = _Figure((_WIDTH * columns, height * rows + 0.4 * bool(title)), layout="constrained")
    for index, draw in enumerate(draws, 1):
        axes = figure.add_subplot(rows, columns, index)
        axes.spines[["top", "right"]].set_visible(False)
        draw(axes)
    if title:
        figure.suptitle(_wrapped(title, 42 * columns), fontsize=13, fontweight="bold")
    for text in figure.findobj(Text):
        text.set(parse_math=False, usetex=False, fontfamily=families_for(text.get_text()))
    return figure


def save_figure(figure: Figure, path: str | os.PathLike[str]) -> None:
    kind = Path(path).suffix.lower().lstrip(".")
    if kind not in FIGURE_FORMATS:
        raise SettingsError(f"Cannot tell what kind of picture {path} is. End its name with .png, .svg or .pdf.")
    with replacing(path) as scratch:
        figure.savefig(scratch, format=kind, dpi=150, metadata={"Date": None} if kind == "svg" else None)


def _short(text: str, most: int = 28) -> str:
    text = drawable(" ".join(text.split()))
    return text if len(text) <= most else text[: most - 1] + "…"


def _wrapped(text: str, width: int) -> str:
    return textwrap.fill(drawable(text), width, max_lines=3, placeholder="…")


def bars(axes: Axes, words: Sequence[str], weights: Sequence[float], title: str, measure: str) -> None:
    # Placed by number, not by name: two words can look alike once censored.
    axes.barh(range(len(words)), weights, color=[FOR if weight > 0 else AGAINST for weight in weights], height=0.75)
    axes.set_yticks(range(len(words)), [_short(word) for word in words], fontsize=9)
    axes.set(ylim=(len(words) - 0.4, -0.6), axisbelow=True)
    axes.set_title(_wrapped(title, 40), fontsize=11, loc="right")
    axes.set_xlabel(_wrapped(measure, 60), fontsize=9, loc="right")
    axes.axvline(0, color=GREY, linewidth=0.8)
    axes.tick_params(axis="y", length=0)
    axes.spines["left"].set_visible(False)
    axes.grid(axis="x", color="#e5e7eb")


def cloud(axes: Axes, words: Sequence[str], weights: Sequence[float], title: str) -> None:
    from wordcloud import WordCloud

    axes.set_axis_off()
    axes.set_title(_wrapped(title, 36), fontsize=11)
    font, sizes = single_font(words), {}
    for word, weight in zip(words, weights, strict=True):
        shown = drawable(word, font)[:30]
        while shown in sizes:
            shown += " "  # keeps apart two words that censor alike
        sizes[shown] = weight
    if not sizes:
        axes.text(0.5, 0.5, "No word speaks for this label", ha="center", color=GREY)
        return
    picture = WordCloud(
        font,
        440,
        270,
        scale=2,
        background_color="white",
        random_state=0,
        prefer_horizontal=1,
        max_font_size=44,
        margin=9,
        relative_scaling=0.7,
        min_font_size=7,
    )
    picture.color_func = lambda word, font_size, **_: FOR if font_size > 24 else GREY
    axes.imshow(picture.generate_from_frequencies(sizes).to_array(), interpolation="none")


def confusion(axes: Axes, matrix: "Confusion", title: str) -> None:
    counts, names = np.array(matrix.counts), [_short(label, 20) for label in matrix.labels]
    shares = counts / counts.sum(axis=1, keepdims=True).clip(1)
    axes.pcolormesh(*[np.arange(len(names) + 1) - 0.5] * 2, shares, cmap="Blues", vmin=0, vmax=1, edgecolor="white")
    if len(names) <= 8:
        for (row, column), share in np.ndenumerate(shares):
            text = f"{share:.0%}\n{counts[row, column]:,}"
            axes.text(
                column,
                row,
                text,
                ha="center",
                va="center",
                color="white" if share > 0.55 else "black",
                fontsize=min(10, 42 / len(names)),
            )
    is_crowded = len(names) * max(map(len, names)) > 33
    axes.set_xticks(range(len(names)), names, rotation=35 * is_crowded, ha="right" if is_crowded else "center")
    axes.set_yticks(range(len(names)), names)
    axes.set(xlabel="Predicted", ylabel="Actual", ylim=(len(names) - 0.5, -0.5))
    axes.set_title(_wrapped(title, 34), fontsize=11)
    axes.spines[:].set_visible(False)
    axes.tick_params(length=0)


def _lines(axes: Axes, series: Mapping[str, tuple[Any, Any]], **style: Any) -> None:
    handles = [
        axes.plot(*points, color=_SERIES[index % len(_SERIES)], linestyle=_DASHES[index % len(_DASHES)], **style)[0]
        for index, points in enumerate(series.values())
    ]
    axes.set(xlim=(0, 1.01), ylim=(0, 1.02))
    axes.grid(color="#e5e7eb")
    axes.legend(handles[:12], [_short(name) for name in series][:12], fontsize=9, loc="best")


def precision_recall(axes: Axes, curves: Mapping[str, "Curves"]) -> None:
    _lines(axes, {label: (curve.recall, curve.precision) for label, curve in curves.items()})
    axes.set(xlabel="Recall", ylabel="Precision", title="Precision against recall")


def calibration(axes: Axes, curves: Mapping[str, "Curves"]) -> None:
    axes.plot([0, 1], [0, 1], color=GREY, linewidth=0.8)
    kept = {
        label: np.array(curve.bin_sizes) >= min(10, max(curve.bin_sizes, default=0) / 10)
        for label, curve in curves.items()
    }
    series = {
        label: (np.array(curve.mean_score)[kept[label]], np.array(curve.share_true)[kept[label]])
        for label, curve in curves.items()
    }
    _lines(axes, series, marker="o", markersize=4)
    axes.set(xlabel="Mean score", ylabel="Share that has the label", title="Calibration")


def intervals(axes: Axes, estimates: Mapping[str, "Estimate"], ties: Sequence[bool], measure: str) -> None:
    for row, ((value, low, high), is_tie) in enumerate(zip(estimates.values(), ties, strict=True)):
        axes.plot([low, high], [row, row], color=FOR if is_tie else AGAINST)
        axes.plot(value, row, "o" if is_tie else "s", color=FOR if is_tie else AGAINST, markersize=5)
    axes.set_yticks(range(len(estimates)), list(estimates), fontsize=9)
    axes.set(ylim=(len(estimates) - 0.4, -0.6), xlabel=_wrapped(measure, 30))
    axes.grid(axis="x", color="#e5e7eb")
