"""A small table of results, which the terminal, reports and notebooks all render."""

import html
from dataclasses import dataclass
from typing import Any, NamedTuple


class Estimate(NamedTuple):
    """A figure with its 95% interval."""

    value: float
    low: float
    high: float


@dataclass(frozen=True)
class Table:
    """`rows` are dicts with the same keys, so `pandas.DataFrame(table.rows)` works."""

    title: str
    rows: list[dict[str, Any]]
    note: str = ""

    @property
    def columns(self) -> list[str]:
        return list(self.rows[0]) if self.rows else []

    def cells(self) -> list[list[str]]:
        return [[shown(value) for value in row.values()] for row in self.rows]

    def is_numeric(self, column: str) -> bool:
        return not any(isinstance(row[column], str | bool) for row in self.rows)

    def records(self) -> list[dict[str, Any]]:
        """The rows with plain values: an interval's ends get columns of their own."""
        return [dict(pair for name, value in row.items() for pair in _flattened(name, value)) for row in self.rows]

    def __str__(self) -> str:
        lines = [self.columns, *self.cells()]
        widths = [max(map(len, column)) for column in zip(*lines, strict=True)]
        return "\n".join(
            [self.title, *("  ".join(map(str.ljust, line, widths)).rstrip() for line in lines), self.note]
        ).strip()

    def _repr_html_(self) -> str:
        def line(tag: str, cells: list[str]) -> str:
            return "<tr>" + "".join(f"<{tag}>{html.escape(cell)}</{tag}>" for cell in cells) + "</tr>"

        body = line("th", self.columns) + "".join(line("td", cells) for cells in self.cells())
        return f"<table><caption>{html.escape(self.title)}</caption>{body}</table><p>{html.escape(self.note)}</p>"


def shown(value: Any) -> str:
    if isinstance(value, Estimate):
        return f"{value.value:.3f} ({value.low:.3f}–{value.high:.3f})"
    if isinstance(value, bool):
        return "yes" if value else "no"
    if isinstance(value, float):
        return f"{value:.3f}"
    return "–" if value is None else f"{value:,}" if isinstance(value, int) else str(value)


def _flattened(name: str, value: Any) -> list[tuple[str, Any]]:
    if isinstance(value, Estimate):
        return [(name, value.value), (f"{name} low", value.low), (f"{name} high", value.high)]
    return [(name, value)]
