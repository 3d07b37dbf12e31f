"""comity feedback list, export, delete and clear-queue."""

import json
from pathlib import Path
from typing import Annotated

import typer
from typer import Argument, Option

from comity.cli.options import Json
from comity.cli.terminal import safe, say
from comity.errors import DataError
from comity.review.store import FeedbackStore

app = typer.Typer(
    no_args_is_help=True, rich_markup_mode=None, help="List, export or delete the feedback that a server has stored."
)
File = Annotated[Path, Argument(metavar="FILE", help="The feedback file.")]


@app.command("list")
def list_feedback(
    file: File,
    after: Annotated[int, Option(min=0, max=2**62, metavar="ID", help="Start after this id.")] = 0,
    limit: Annotated[int | None, Option(min=1, max=2**62, metavar="N", help="Show at most this many.")] = None,
    as_json: Json = False,
) -> None:
    """Print each comment with its id and labels. Example: comity feedback list feedback.db --limit 20"""
    with FeedbackStore(file, create=False) as store:
        for entry in store.entries(after, limit):
            labels = " ".join(f"{label}={value:g}" for label, value in entry.labels.items())
            print(
                json.dumps(entry._asdict())
                if as_json
                else safe(f"{entry.id}  {entry.updated}  {labels}  {' '.join(entry.text.split())}")
            )


@app.command()
def export(
    file: File, output: Annotated[Path, Argument(metavar="OUTPUT", help="A .csv, .xlsx, .jsonl, .parquet, ... file.")]
) -> None:
    """Save the feedback as a labelled file. Example: comity feedback export feedback.db labels.csv"""
    from comity.files.locations import refuse_overwriting
    from comity.files.writing import write_table

    refuse_overwriting([output], [file])
    with FeedbackStore(file, create=False) as store:
        table = store.training_table()
    write_table(table, output)
    say(f"Saved {len(table):,} comments as {output}.")


@app.command()
def delete(file: File, ids: Annotated[list[int], Argument(metavar="ID...", help="Ids, as `list` shows them.")]) -> None:
    """Erase comments and their labels for good. Example: comity feedback delete feedback.db 17 18"""
    with FeedbackStore(file, create=False, upgrade=True) as store:
        deleted = store.delete(ids)
    if deleted < len(set(ids)):
        raise DataError(f"Deleted {deleted:,} of {len(set(ids)):,}: the other ids are not in {file}.")
    say(f"Deleted {deleted:,}.")


@app.command()
def clear_queue(file: File) -> None:
    """Erase the texts that wait for review. Decisions stay. Example: comity feedback clear-queue feedback.db"""
    from comity.review.queue import Queue

    with FeedbackStore(file, create=False, upgrade=True) as store:
        say(f"Erased {Queue(store).clear():,} texts that were waiting.")
