"""The command line. Commands import what they need when they run, so that --help answers at once."""

import atexit
import gc
import os
import signal
import sys
from typing import Annotated

import typer

from comity import __version__
from comity.cli import feedback, inspecting, learning, scoring, serving
from comity.cli.terminal import say
from comity.errors import ComityError

app = typer.Typer(
    add_completion=False,
    no_args_is_help=True,
    pretty_exceptions_enable=False,
    rich_markup_mode=None,
    context_settings={"help_option_names": ["-h", "--help"], "max_content_width": 110},
)
for command in (
    scoring.check,
    scoring.score,
    learning.train,
    learning.rollback,
    learning.compare,
    learning.evaluate,
    inspecting.words,
    inspecting.tokens,
    inspecting.info,
    inspecting.export,
    serving.serve,
    serving.review,
):
    app.command()(command)
app.add_typer(feedback.app, name="feedback")


def _show_version(wanted: bool) -> None:
    if wanted:
        print(f"comity {__version__}")
        raise typer.Exit


@app.callback()
def _root(
    version: Annotated[
        bool, typer.Option("--version", callback=_show_version, is_eager=True, help="Show the version.")
    ] = False,
) -> None:
    """Find toxic comments and hate speech, say why, and learn from your own labels.

    \b
    Examples:
      comity check "you are an idiot"
      comity score comments.csv --output scored.csv
      comity train labelled.csv --output forum.comity
    """


def main() -> None:
    # As an exit, not a death, so that scratch files are removed.
    signal.signal(signal.SIGTERM, lambda number, frame: sys.exit(128 + number))
    atexit.register(gc.freeze)  # or Python's last collections take a tenth of a short command's time
    sys.stdout.reconfigure(errors="replace")  # type: ignore[union-attr]
    try:
        app(prog_name="comity")
    except ComityError as error:
        say(f"Error: {error}")
        sys.exit(1)
    except OSError as error:
        say(f"Error: {error.strerror or error}{f': {error.filename}' if error.filename else ''}")
        os.dup2(os.open(os.devnull, os.O_WRONLY), sys.stdout.fileno())  # or Python fails again, flushing at exit
        sys.exit(1)
    except MemoryError:
        say("Error: out of memory. Try --sample, fewer --threads, or smaller files.")
        sys.exit(1)
