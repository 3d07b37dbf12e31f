"""Files in, one file out. Reading, scoring and writing overlap, and memory stays flat."""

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
from comity.errors import SettingsError
from comity.files.columns import guess_text
from comity.files.formats import STANDARD_STREAM
from comity.files.reading import Reader
from comity.files.writing import output_format, writing
from comity.progress import Progress, silent

_ROWS_AT_ONCE = 32_768
_MOST_THREADS = 16


@dataclass
class Totals:
    """`counts` has rows, flagged, unjudged, written and escaped; for shards also scored and reused."""

    counts: Counter[str] = field(default_factory=Counter)
    notes: list[str] = field(default_factory=list)

    def add(self, other: "Totals") -> None:
        self.counts.update(other.counts)
        self.notes += [note for note in other.notes if note not in self.notes]


class _Piece(NamedTuple):
    table: pa.Table
    text: str
    reader: Reader
    share_done: float | None


def score_stream(
    files: Sequence[str], output: str, job: Job, threads: int | None = None, progress: Progress = silent
) -> Totals:
    """Score the files into `output` ("-" is standard output), in order."""
    if output != STANDARD_STREAM:
        job = replace(job, format=output_format(output, job.format))
        if Path(output).exists() and any(file != STANDARD_STREAM and Path(file).samefile(output) for file in files):
            raise SettingsError(f"{output} is one of the inputs. Write to another file.")
    totals = Totals()
    pieces = _pieces(files, job, totals)
    first = next(pieces)
    job = replace(
        job, format=job.format or (first.reader.format if first.reader.format in ("tsv", "jsonl", "json") else "csv")
    )
    empty = job.apply(first.table.slice(0, 0), first.text, first.reader.name)[0]
    if renamed := [
        name for name in empty.schema.names if name.startswith("comity_") and name not in first.table.schema.names
    ]:
        totals.notes.append(f"The input has columns of the same names, so results are in: {', '.join(renamed)}.")

    with writing(output, empty.schema, job.format, job.raw) as writer:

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


def _pieces(files: Sequence[str], job: Job, totals: Totals) -> Iterator[_Piece]:
    sizes = np.array([0 if file == STANDARD_STREAM else Path(file).stat().st_size for file in files])
    reading = replace(job.reading, columns=tuple(filter(None, [job.text])))
    for file, size, before in zip(files, sizes, np.cumsum(sizes) - sizes, strict=True):
        reader, text, share = Reader(file, reading), job.text, 0.0
        for table in reader:
            if text is None:
                text = guess_text(table, reader.name)
                totals.add(Totals(notes=[f"Read texts from column {text!r}."] * (reader.format != "txt")))
            starts = range(0, max(len(table), 1), _ROWS_AT_ONCE)
            shares = np.linspace(share, share := reader.share_read or 0, len(starts) + 1)[1:]
            for start, within in zip(starts, shares, strict=True):
                done = float((before + within * size) / sizes.sum()) if sizes.all() else None
                yield _Piece(table.slice(start, _ROWS_AT_ONCE), text, reader, done)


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
