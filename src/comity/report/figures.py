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
from comity.files.atomic import write_file
from comity.report.fonts import drawable, families_for, single_font
from comity.wording import percent

if TYPE_CHECKING:
    from comity.experiment.evaluation import Confusion
    from comity.experiment.ranking import Curves
    from comity.experiment.tables import Estimate

FOR, AGAINST, GREY, INK = "#D55E00", "#0072B2", "#6b7280", "#374151"
_SERIES = (FOR, AGAINST, "#009E73", "#CC79A7", "#E69F00", "#56B4E9", "#000000")
_DASHES = ("-", "--", "-.", ":")
FIGURE_FORMATS = ("png", "svg", "pdf")
_MOST_CELLS_WITH_FIGURES = 20


class _Figure(Figure):
    """Shows in a notebook even where pyplot was never started."""

    def _repr_png_(self) -> bytes:
        return rendered(self, "png")


def panels(
    draws: Sequence[Callable[[Axes], None]], height: float, title: str | None = None, *, width: float = 4.8
) -> Figure:
    """A figure with a panel for each drawing, three to a row."""
    columns = min(len(draws), 3) if len(draws) != 4 else 2
    rows = math.ceil(len(draws) / columns)
    figure = _Figure((width * columns, height * rows + 0.4 * bool(title)), layout="constrained")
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
    write_file(path, rendered(figure, kind))


def rendered(figure: Figure, kind: str) -> bytes:
    figure.savefig(buffer := io.BytesIO(), format=kind, dpi=150, metadata={"Date": None} if kind == "svg" else None)
    return buffer.getvalue()


def _short(text: str, most: int = 28) -> str:
    """Without its middle, as names mostly differ at one end or the other."""
    text = drawable(" ".join(text.split()))
    return text if len(text) <= most else f"{text[: most // 2]}…{text[1 - most // 2 :]}"


def _distinct(names: Sequence[str], width: int) -> list[str]:
    """On two lines at most, without an opening that the long ones share. Any that then look alike are numbered."""
    most = 2 * width - 4
    long = [name for name in names if len(name) > most]
    shared = os.path.commonprefix(long).rfind(" ") + 1 if len(long) > 1 else 0  # noqa: RUF071
    names = [f"…{name[shared:]}" if shared and len(name) > most else name for name in names]
    short = [textwrap.fill(_short(name, most), width) for name in names]
    return short if len(set(short)) == len(short) else [f"{place}. {name}" for place, name in enumerate(short, 1)]


def _wrapped(text: str, width: int) -> str:
    return textwrap.fill(_short(text, 3 * width - 6), width)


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
    # Sizes follow the weights, but from a legible least: one strong word must not shrink the rest to specks.
    least, most = min(weights), max(weights)
    sizes = {word: 0.42 + 0.58 * (weight - least) / (most - least or 1) for word, weight in sizes.items()}
    picture = WordCloud(
        font,
        440,
        270,
        scale=2,
        background_color="white",
        random_state=0,
        prefer_horizontal=1,
        max_font_size=40,
        margin=10,
        relative_scaling=1,
        min_font_size=14,
    )
    picture.color_func = lambda word, font_size, **_: FOR if font_size > 24 else INK
    axes.imshow(picture.generate_from_frequencies(sizes).to_array(), interpolation="none")


def confusion(axes: Axes, matrix: "Confusion", title: str) -> None:
    counts, size = np.array(matrix.counts), len(matrix.labels)
    names, totals = _distinct(matrix.labels, 22), counts.sum(axis=1, keepdims=True)
    shares = counts / np.where(totals, totals, 1)
    axes.pcolormesh(*[np.arange(size + 1) - 0.5] * 2, shares, cmap="Blues", vmin=0, vmax=1, edgecolor="white")
    for (row, column), share in np.ndenumerate(shares):
        if size <= _MOST_CELLS_WITH_FIGURES and (share or size <= 4):
            text = f"{percent(share)}\n{counts[row, column]:,.1f}".removesuffix(".0")
            colour, points = "white" if share > 0.62 else "black", 10 if size <= 4 else 8
            axes.text(column, row, text, ha="center", va="center", color=colour, fontsize=points)
    is_crowded, points = size * max(map(len, names)) > 33, min(10 if size <= 4 else 9, 400 // size)
    turned: dict[str, Any] = {
        "rotation": 90 if size > 6 else 35,
        "ha": "right",
        "va": "center",
        "rotation_mode": "anchor",
    }
    axes.set_xticks(range(size), names, fontsize=points, **turned if is_crowded else {})
    axes.set_yticks(range(size), names, fontsize=points)
    axes.set(xlabel="Predicted", ylabel="Actual (each row adds up to 100%)", ylim=(size - 0.5, -0.5))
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
    names = _distinct(list(series), 48)
    columns = 3 if max(map(len, names)) <= 15 else 1
    axes.figure.legend(handles, names, fontsize=9, loc="outside lower center", ncols=columns, frameon=False)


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
    axes.set(ylim=(len(estimates) - 0.4, -0.6), xlabel=_wrapped(measure, 40))
    axes.grid(axis="x", color="#e5e7eb")
