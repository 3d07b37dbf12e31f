"""comity check, comity score."""

import gc
import json
import os
import sys
import time
from pathlib import Path
from typing import TYPE_CHECKING, Annotated, Any

import typer
from typer import Argument, Option

from comity.cli import options
from comity.cli.options import Json, ModelName, Text, Threads, listing, ruled_model, with_groups
from comity.cli.terminal import SafeOutput, progress_bar, safe, say
from comity.errors import DataError, SettingsError

if TYPE_CHECKING:
    from comity.model.explanation import Span
    from comity.model.verdict import Verdict


@with_groups(rules=options.rules)
def check(
    texts: Annotated[
        list[str], Argument(metavar="TEXT...", help="Texts; or '-' for a text on each line of standard input.")
    ],
    rules: dict[str, Any],
    model: ModelName = "default",
    as_json: Json = False,
) -> None:
    """Give the verdict on each text, with the words to blame.

    \b
    Examples:
      comity check "thanks, that helped" "you are an idiot"
      comity check --json --threshold toxicity=0.8 "what a stupid idea"
    """
    loaded = ruled_model(model, rules)
    if texts == ["-"]:
        sys.stdin.reconfigure(encoding="utf-8-sig", errors="replace")  # type: ignore[union-attr]
    for text in (line.rstrip("\r\n") for line in sys.stdin) if texts == ["-"] else texts:
        verdict, spans = loaded.check_with_spans(text)
        if as_json:
            typer.echo(json.dumps({"text": text, **verdict.to_json(), "spans": [span._asdict() for span in spans]}))
        else:
            typer.echo(_described(text, verdict, spans))


def _described(text: str, verdict: "Verdict", spans: list["Span"]) -> str:
    from comity.model.explanation import pieces

    prediction = verdict.prediction if verdict.judged else "unknown"
    name = (", ".join(prediction) or "no label") if isinstance(prediction, list) else str(prediction)
    colour = {True: "red", False: "green", None: "yellow"}[verdict.flagged]
    # Brackets mark the words even where there is no colour.
    text = "".join(
        typer.style(f"[{safe(piece)}]", fg="red", bold=True) if blamed else safe(piece)
        for piece, blamed in pieces(text, spans)
    )
    scores = "  ".join(f"{safe(label)} {score:.2f}" for label, score in verdict.scores.items())
    detail = scores if verdict.judged else "not judged: the model cannot read this language"
    return f"{typer.style(safe(name), fg=colour, bold=True)}: {text}\n  {typer.style(detail, dim=True)}"


def _trim_overhead() -> None:
    """Two savings that only a command may make, as they hold for the whole process."""
    # Imports, spans and nested records are many small objects, which the collector would go over and over.
    gc.set_threshold(200_000)
    import pyarrow

    class WithoutPandas:
        @staticmethod
        def find_spec(name: str, *_: Any) -> None:
            if name == "pandas":
                raise ModuleNotFoundError(name)

    # Arrow would import pandas, a third of start-up, to ask whether a list is a Series. It tries only once.
    sys.meta_path.insert(0, WithoutPandas)
    pyarrow.array([0.5])
    sys.meta_path.remove(WithoutPandas)


@with_groups(rules=options.rules, reading=options.reading)
def score(
    files: Annotated[
        list[str],
        Argument(metavar="FILE...", help="Files, globs or folders, here or at s3:// or gs://; '-' is standard input."),
    ],
    rules: dict[str, Any],
    reading: dict[str, Any],
    text: Text = None,
    model: ModelName = "default",
    output: Annotated[
        str, Option("--output", "-o", metavar="PATH", help="A file; or a folder/, for a resumable file per input.")
    ] = "-",
    format: Annotated[str | None, Option(metavar="NAME", help="The output's format, if its name does not say.")] = None,
    keep: Annotated[
        str | None, Option(metavar="WHICH", help="Write only the 'flagged', the 'clean' or the 'unjudged' rows.")
    ] = None,
    columns: Annotated[
        list[str] | None, Option(metavar="COL", help="The input columns to carry over. Default: all.")
    ] = None,
    spans: Annotated[bool, Option("--spans", help="Add the ranges to blame.")] = False,
    redact: Annotated[bool, Option("--redact", help="Add the text with those ranges masked.")] = False,
    passages: Annotated[
        bool, Option("--passages", help="Add each text's flagged share and its worst passage.")
    ] = False,
    raw: Annotated[bool, Option("--raw", help="Do not escape text that a spreadsheet would run as a formula.")] = False,
    cluster: Annotated[str | None, Option(metavar="ADDRESS", help="Score the files on this Dask scheduler.")] = None,
    threads: Threads = None,
) -> None:
    """Score files of any size: each row gets a score per label, a prediction, flagged, judged and language.

    \b
    Examples:
      comity score comments.csv --output scored.xlsx
      comity score 'dump/*.jsonl.gz' --text data.body --keep flagged --output flagged/
      tail -f chat.log | comity score - --format jsonl
    """
    _trim_overhead()
    from comity.batch.job import Job
    from comity.batch.shards import score_shards
    from comity.batch.streaming import score_stream
    from comity.files.formats import ReadOptions
    from comity.files.locations import find_files

    started = time.perf_counter()
    job = Job(
        model=ruled_model(model, rules),
        text=tuple(text or ()),
        reading=ReadOptions(**reading),
        format=format,
        keep=keep,
        columns=tuple(listing(columns)),
        spans=spans,
        redact=redact,
        passages=passages,
        raw=raw,
    )
    is_folder = (
        output.endswith(("/", os.sep))
        or Path(output).is_dir()
        or (
            output != "-"
            and not Path(output).suffix
            and not Path(output).exists()
            and (bool(cluster) or len(find_files(files)[0]) > 1)
        )
    )
    if cluster and not is_folder:
        raise SettingsError("--cluster writes a file for each input. Give a folder as --output, such as scored/.")
    to_terminal = output == "-" and sys.stdout.isatty()
    if to_terminal:
        sys.stdout = SafeOutput(sys.stdout)
    with progress_bar(not to_terminal) as progress:
        if is_folder:
            totals = score_shards(files, output, job, threads, cluster, progress, warn=say)
        else:
            totals = score_stream(files, output, job, threads, progress)

    counts = totals.counts
    for note in dict.fromkeys(totals.notes):
        say(note)
    say(
        f"Scored {counts['rows']:,} rows in {time.perf_counter() - started:.1f} s: "
        f"{counts['flagged']:,} flagged, {counts['unjudged']:,} not judged."
    )
    if counts["reused"]:
        say(f"{counts['reused']:,} of the files were done already.")
    if keep in ("flagged", "clean") and counts["unjudged"]:
        say("Rows that were not judged are neither flagged nor clean. --keep unjudged writes those.")
    if counts["escaped"]:
        say(
            f"Put an apostrophe before {counts['escaped']:,} cells that a spreadsheet would run as formulas. "
            "--raw leaves them as they are."
        )
    if totals.failures:
        for failure in totals.failures:
            say(failure)
        total = len(totals.failures) + counts["scored"] + counts["reused"]
        raise DataError(f"{len(totals.failures):,} of {total:,} files were not scored. Run again to redo only those.")
