"""Files into the queue."""

from collections.abc import Sequence
from dataclasses import replace
from pathlib import PurePath

from comity.files.columns import guess_text, text_column
from comity.files.formats import ReadOptions
from comity.files.locations import find_files
from comity.files.reading import Reader
from comity.model.model import Model
from comity.progress import Progress, silent
from comity.review.queue import MAX_CHARACTERS, Entry, Queue, shortened
from comity.review.ranking import rank_verdicts


def queue_files(
    queue: Queue,
    model: Model,
    files: Sequence[str],
    text: Sequence[str],
    reading: ReadOptions,
    progress: Progress = silent,
) -> list[str]:
    """Queue every row that has a text, and return notes on that. Doing so again adds only what is new."""
    sources, notes = find_files(files)
    queue.adopt(model)
    before, rows, overlong = queue.waiting(), 0, 0
    for source in sources:
        reader, columns, done = Reader(source, replace(reading, columns=tuple(text))), text, 0
        name = PurePath(reader.name).name
        for table in reader:
            if not columns:
                columns = [guess_text(table, reader.name)]
                notes += [f"Read texts from column {columns[0]!r}."] * (reader.format != "txt")
            texts = text_column(table, columns, reader.name)
            ranks = rank_verdicts(model, model.check_many(texts))
            cells = list(zip(texts.to_pylist(), ranks.urgency.tolist(), ranks.doubt.tolist(), strict=True))
            queue.add_backlog(
                [
                    Entry(shortened(model, cell), urgency, doubt, f"{name}, row {row}")
                    for row, (cell, urgency, doubt) in enumerate(cells, done + 1)
                    if cell and not cell.isspace()
                ]
            )
            overlong += sum(len(cell or "") > MAX_CHARACTERS for cell, *_ in cells)
            done += len(table)
            progress("Queuing", reader.share_read or 0, 1 if reader.share_read else None)
        notes += reader.notes.lines()
        rows += done
    if overlong:
        notes.append(f"Cut {overlong:,} long texts to the {MAX_CHARACTERS:,} characters around their worst passage.")
    queued = max(queue.waiting() - before, 0)
    rest = " The others are empty, repeated, in the queue already or decided." * (queued < rows)
    return [*dict.fromkeys(notes), f"Queued {queued:,} of {rows:,} rows.{rest}"]
