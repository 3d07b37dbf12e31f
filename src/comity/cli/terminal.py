"""Data goes to standard output and messages to standard error. Users' text cannot steer the terminal."""

import functools
import re
import sys
from collections.abc import Iterator
from contextlib import contextmanager
from typing import Any

from comity.experiment.tables import Table
from comity.progress import Progress, silent

_CONTROL = re.compile("[\x00-\x08\x0b-\x1f\x7f-\x9f\u202a-\u202e\u2066-\u2069\ud800-\udfff]")


def safe(text: str) -> str:
    return _CONTROL.sub("\ufffd", text)


def say(message: str) -> None:
    print(safe(message), file=sys.stderr, flush=True)


def show(table: Table) -> None:
    from rich.console import Console
    from rich.table import Table as RichTable
    from rich.text import Text

    grid = RichTable(box=None, pad_edge=False, header_style="dim")
    for name in table.columns:
        grid.add_column(Text(safe(name)), justify="right" if table.is_numeric(name) else "left", overflow="fold")
    for cells in table.cells():
        grid.add_row(*(Text(safe(cell)) for cell in cells))
    console = Console(width=None if sys.stdout.isatty() else 1000)
    console.print(
        Text(safe(table.title), "bold"), grid, *([Text(safe(table.note), "dim")] if table.note else []), "", sep=""
    )


def announce_compilation() -> None:
    from numba.core import event

    class Announcer(event.Listener):
        def on_start(self, _: Any) -> None:
            _say_once("Compiling for this machine. This happens once, and takes ten seconds or so.")

        def on_end(self, _: Any) -> None:
            pass

    event.register("numba:compile", Announcer())


_say_once = functools.cache(say)


@contextmanager
def progress_bar(shown: bool = True) -> Iterator[Progress]:
    """Draws on a terminal only."""
    if not (shown and sys.stderr.isatty()):
        yield silent
        return
    from rich import progress as bars
    from rich.console import Console

    columns = bars.TextColumn("{task.description}"), bars.BarColumn(), bars.TaskProgressColumn()
    with bars.Progress(
        *columns,
        bars.TextColumn("{task.fields[rate]}"),
        bars.TimeRemainingColumn(),
        console=Console(stderr=True),
        transient=True,
        redirect_stdout=False,
    ) as bar:
        task = bar.add_task("Starting", total=None, rate="")

        def update(step: str, done: float, total: float | None) -> None:
            state = bar.tasks[0]
            if step != state.description or done < state.completed:
                bar.reset(task, description=step, rate="")
            rate = f"{done:,.0f} rows, {state.speed:,.0f} a second" if step == "Scoring" and state.speed else ""
            bar.update(task, completed=done, total=total, rate=rate)

        yield update


class SafeOutput:
    """Stands in for standard output when rows of data go straight to a terminal."""

    def __init__(self, terminal: Any) -> None:
        self._terminal, self.buffer = terminal, self

    def write(self, content: Any) -> None:
        self._terminal.write(safe(content if isinstance(content, str) else bytes(content).decode(errors="replace")))

    def __getattr__(self, name: str) -> Any:
        return getattr(self._terminal, name)
