"""Files in, one file out. Reading, scoring and writing overlap, and memory stays flat."""

import queue
import threading
from collections import Counter
from collections.abc import Callable, Iterator, Sequence
from concurrent.futures import Future, ThreadPoolExecutor
from dataclasses import dataclass, field, replace
from itertools import chain
from typing import Any, NamedTuple

import numpy as np
import pyarrow as pa

from comity.batch.job import Job
from comity.compiled.threads import thread_count
from comity.files.atomic import remove_scratch
from comity.files.columns import guess_text
from comity.files.formats import STANDARD_STREAM
from comity.files.locations import Source, find_files, refuse_overwriting, size_of
from comity.files.reading import Reader
from comity.files.writing import output_format, writing
from comity.progress import Progress, silent

_ROWS_AT_ONCE = 32_768
_MOST_THREADS = 16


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
    totals = Totals()
    pieces = _pieces(sources, job, totals)
    first = next(pieces)
    job = replace(
        job, format=job.format or (first.reader.format if first.reader.format in ("tsv", "jsonl", "json") else "csv")
    )
    empty = job.apply(first.table.slice(0, 0), first.text, first.reader.name)[0]
    if renamed := [
        name for name in empty.schema.names if name.startswith("comity_") and name not in first.table.schema.names
    ]:
        totals.notes.append(f"The input has columns of the same names, so results are in: {', '.join(renamed)}.")

    schema = empty.schema
    if job.format == "feather" and (len(sources) > 1 or first.reader.format != "feather"):
        # A Feather file has one list of categories for a column, and other inputs may bring several.
        fields = [
            pa.field(own.name, own.type.value_type) if pa.types.is_dictionary(own.type) else own for own in schema
        ]
        schema = pa.schema(fields, schema.metadata)

    with writing(output, schema, job.format, job.raw) as writer:

        def score(piece: _Piece) -> tuple[Any, Counter[str], float | None]:
            table, verdicts = job.apply(piece.table, piece.text, piece.reader.name)
            flagged = verdicts.decision.is_harmful(verdicts.choices) & verdicts.decision.can_flag
            counts = Counter(
                rows=len(verdicts),
                flagged=int(flagged.sum()),
                unjudged=int((~verdicts.judged).sum()),
                written=len(table),
            )
            return writer.encode(writer.conformed(table)), counts, piece.share_done

        def write(result: tuple[Any, Counter[str], float | None]) -> None:
            encoded, counts, share = result
            writer.write(encoded)
            if output == STANDARD_STREAM:
                writer.sink.flush()
            totals.counts.update(counts)
            progress("Scoring", totals.counts["rows"], totals.counts["rows"] / share if share else None)

        _overlap(chain([first], pieces), score, write, min(thread_count(threads), _MOST_THREADS))
    totals.counts["escaped"] = writer.escaped
    return totals


def _pieces(sources: Sequence[Source], job: Job, totals: Totals) -> Iterator[_Piece]:
    sizes = np.array([size_of(source.path) or 0 for source in sources])
    reading = replace(job.reading, columns=job.text)
    for source, size, before in zip(sources, sizes, np.cumsum(sizes) - sizes, strict=True):
        reader, text, share = Reader(source, reading), job.text, 0.0
        for table in reader:
            if not text:
                text = (guess_text(table, reader.name),)
                totals.notes += [f"Read texts from column {text[0]!r}."] * (reader.format != "txt")
            starts = range(0, max(len(table), 1), _ROWS_AT_ONCE)
            shares = np.linspace(share, share := reader.share_read or 0, len(starts) + 1)[1:]
            for start, within in zip(starts, shares, strict=True):
                done = float((before + within * size) / sizes.sum()) if sizes.all() else None
                yield _Piece(table.slice(start, _ROWS_AT_ONCE), text, reader, done)
        totals.notes += reader.notes.lines()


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
