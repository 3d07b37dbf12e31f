"""Files in, one file out. Reading, scoring and writing overlap, and memory stays flat."""

import contextlib
import queue
import threading
from collections import Counter
from collections.abc import Callable, Iterator, Sequence
from concurrent.futures import Future, ThreadPoolExecutor
from dataclasses import dataclass, field, replace
from itertools import chain
from pathlib import Path
from typing import Any, NamedTuple

import numpy as np
import pyarrow as pa

from comity.batch.job import Job
from comity.compiled.threads import thread_count
from comity.files.atomic import remove_scratch
from comity.files.columns import column, find_column, guess_text, text_column
from comity.files.formats import STANDARD_STREAM
from comity.files.locations import Source, find_files, refuse_overwriting, size_of
from comity.files.reading import Reader
from comity.files.records import RECORD
from comity.files.writing import output_format, writing
from comity.progress import Progress, silent

_ROWS_AT_ONCE = 32_768
_MOST_THREADS = 16
_JSON = ("jsonl", "json")


@dataclass
class Totals:
    """`counts` has rows, flagged, unjudged, written and escaped; for shards also scored and reused.

    `failures` say why some shards have no output.
    """

    counts: Counter[str] = field(default_factory=Counter)
    notes: list[str] = field(default_factory=list)
    failures: list[str] = field(default_factory=list)

    def add(self, other: "Totals") -> None:
        self.counts.update(other.counts)
        self.notes += other.notes
        self.failures += other.failures


class _Piece(NamedTuple):
    table: pa.Table
    text: Sequence[str]
    reader: Reader
    share_done: float | None


class _LateField(Exception):
    """A record has a field named like a result, and earlier rows were written with that result's name as it is."""


def score_stream(
    files: Sequence[str], output: str, job: Job, threads: int | None = None, progress: Progress = silent
) -> Totals:
    """Score files, globs and folders into `output` ("-" is standard output), in order."""
    sources, notes = find_files(files)
    refuse_overwriting([output], (source.path for source in sources))
    remove_scratch([output])
    totals = Totals(notes=notes)
    totals.add(score_sources(sources, output, job, threads, progress))
    return totals


def score_sources(
    sources: Sequence[Source], output: str, job: Job, threads: int | None, progress: Progress = silent
) -> Totals:
    if output != STANDARD_STREAM:
        job = replace(job, format=output_format(output, job.format))
    is_file = output != STANDARD_STREAM and (size_of(output) is not None or not Path(output).exists())
    # JSON needs no list of fields beforehand. A late one with a result's name is rare enough to start again for.
    if is_file and job.format in _JSON and not job.columns and all(size_of(source.path) for source in sources):
        with contextlib.suppress(_LateField):
            return _score(sources, output, job, threads, progress, looks_ahead=False)
    return _score(sources, output, job, threads, progress, looks_ahead=True)


def _score(
    sources: Sequence[Source], output: str, job: Job, threads: int | None, progress: Progress, looks_ahead: bool
) -> Totals:
    totals = Totals()
    pieces = _pieces(sources, job, totals, looks_ahead)
    first = next(pieces)
    job = replace(job, format=job.format or (first.reader.format if first.reader.format in ("tsv", *_JSON) else "csv"))
    empty = job.apply(first.table.slice(0, 0), first.text, first.reader.name)[0]
    renamed = [_renamed(empty, first)]
    if renamed[0]:
        totals.notes.append(f"The input has columns of the same names, so results are in: {renamed[0]}.")

    schema = empty.schema
    if job.format == "feather" and (len(sources) > 1 or first.reader.format != "feather"):
        # A Feather file has one list of categories for a column, and other inputs may bring several.
        fields = [
            pa.field(own.name, own.type.value_type) if pa.types.is_dictionary(own.type) else own for own in schema
        ]
        schema = pa.schema(fields, schema.metadata)

    with writing(output, schema, job.format, job.raw) as writer:

        def score(piece: _Piece) -> tuple[Any, Counter[str], float | None, str]:
            table, verdicts = job.apply(piece.table, piece.text, piece.reader.name)
            flagged = verdicts.decision.is_harmful(verdicts.choices) & verdicts.decision.can_flag
            counts = Counter(
                rows=len(verdicts),
                flagged=int(flagged.sum()),
                unjudged=int((~verdicts.judged).sum()),
                written=len(table),
            )
            return writer.encode(writer.conformed(table)), counts, piece.share_done, _renamed(table, piece)

        def write(result: tuple[Any, Counter[str], float | None, str]) -> None:
            encoded, counts, share, names = result
            if names != renamed[-1]:
                if not looks_ahead:
                    raise _LateField
                renamed.append(names)
                moved = f"some results are in: {names}" if names else "all results have their own names"
                totals.notes.append(
                    f"From row {totals.counts['rows'] + 1:,} on, the input has other columns, so {moved}."
                )
            writer.write(encoded)
            if output == STANDARD_STREAM:
                writer.sink.flush()
            totals.counts.update(counts)
            progress("Scoring", totals.counts["rows"], totals.counts["rows"] / share if share else None)

        _overlap(chain([first], pieces), score, write, min(thread_count(threads), _MOST_THREADS))
    totals.counts["escaped"] = writer.escaped
    return totals


def _renamed(output: pa.Table, piece: _Piece) -> str:
    own = piece.table.schema.names
    return ", ".join(name for name in output.schema.names if name.startswith("comity_") and name not in own)


def _pieces(sources: Sequence[Source], job: Job, totals: Totals, looks_ahead: bool) -> Iterator[_Piece]:
    sizes = np.array([size_of(source.path) or 0 for source in sources])
    reading, format = replace(job.reading, columns=job.text), job.format
    for source, size, before in zip(sources, sizes, np.cumsum(sizes) - sizes, strict=True):
        keeps_records = format in (None, *_JSON) and not job.columns
        reader, share = Reader(source, reading, keeps_records, looks_ahead), 0.0
        text: Sequence[str] = ()
        for table in reader:
            if not text:
                text, format = _text_paths(table, job, reader, totals), format or reader.format
                reader.needed = (*text, *job.columns) if keeps_records or job.columns else ()
            starts = range(0, max(len(table), 1), _ROWS_AT_ONCE)
            shares = np.linspace(share, share := reader.share_read or 0, len(starts) + 1)[1:]
            for start, within in zip(starts, shares, strict=True):
                done = float((before + within * size) / sizes.sum()) if sizes.all() else None
                yield _Piece(table.slice(start, _ROWS_AT_ONCE), text, reader, done)
        totals.notes += reader.notes.lines()


def _text_paths(first: pa.Table, job: Job, reader: Reader, totals: Totals) -> Sequence[str]:
    """A file's first table must bear out the paths that were given. Later ones may be a single line."""
    first = first.drop_columns([RECORD] * (RECORD in first.schema.names)).slice(0, _ROWS_AT_ONCE)
    text = job.text or (guess_text(first, reader.name),)
    if not job.text and reader.format != "txt":
        totals.notes.append(f"Read texts from column {text[0]!r}.")
    text_column(first, text, reader.name)
    for name in job.columns:
        if find_column(first.schema.names, name) is None:
            column(first, name, reader.name)
    return text


def _overlap(items: Iterator[Any], work: Callable[[Any], Any], finish: Callable[[Any], None], threads: int) -> None:
    """Read here, work in a pool, and finish in order in a thread of its own, which never waits for input."""
    pending: queue.Queue[Future[Any] | None] = queue.Queue(threads + 1)
    errors: list[BaseException] = []

    def finish_all() -> None:
        while future := pending.get():
            try:
                if not errors:
                    finish(future.result())
            except BaseException as error:
                errors.append(error)

    with ThreadPoolExecutor(threads) as pool:
        finisher = threading.Thread(target=finish_all, daemon=True)
        finisher.start()
        try:
            for item in items:
                if errors:
                    break
                pending.put(pool.submit(work, item))
        finally:
            pending.put(None)
            finisher.join()
    if errors:
        raise errors[0]
