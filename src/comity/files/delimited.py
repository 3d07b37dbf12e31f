"""CSV and TSV. Every cell is read as text, so nothing is retyped.

Arrow parses blocks whose quotes and widths are in order. It would silently drop a stray quote, or swallow the
rows after one, so any other block goes to Python's strict parser, which also knows line numbers.
"""

import csv
import io
from collections import Counter
from collections.abc import Iterator, Sequence
from itertools import chain
from typing import NamedTuple

import numpy as np
import pyarrow as pa
import pyarrow.csv

from comity.errors import DataError
from comity.files.columns import distinct_names, header_row, is_named
from comity.files.formats import MAX_RECORD_BYTES
from comity.files.notes import Notes

DELIMITERS = ",\t;|"
_SAMPLE_LINES = 200
csv.field_size_limit(max(csv.field_size_limit(), MAX_RECORD_BYTES))
# Arrow would catch Ctrl-C and SIGTERM while it parses, and lose them if the block then ends.
pa.enable_signal_handlers(False)


class Layout(NamedTuple):
    delimiter: str
    names: list[str]
    header_lines: int
    has_title: bool
    is_padded: bool
    """Whether a space follows each delimiter."""


def sniff(block: bytes, delimiters: str, wanted: Sequence[str]) -> Layout:
    """The best delimiter gives a first row with the wanted name; else an even table; else that name under a title."""
    lines = [line.decode() for line in block.splitlines(keepends=True)[:_SAMPLE_LINES]]
    ranked = []
    for delimiter in delimiters:
        reader = csv.reader(lines, delimiter=delimiter)
        rows, ends = zip(*((row, reader.line_num) for row in reader), strict=True)
        header = header_row(rows, wanted)
        names, titles = rows[header] or [""], sum(map(any, rows[:header]))
        widths = Counter(len(row) for row in rows[header:] if row)
        # Rows may be short, so a header that splits counts for more than one that does not.
        regularity = 1 + widths[len(names)] / widths.total() if len(names) > 1 else 0
        is_padded = len(names) > 1 and all(name.startswith(" ") for name in names[1:])
        names = [name.strip().strip('"') for name in names] if is_padded else names
        layout = Layout(delimiter, distinct_names(names), ends[header], titles > 0, is_padded)
        has_name, is_even = is_named(names, wanted), regularity == 2
        rank = (
            has_name and not titles,
            is_even and not titles,
            has_name,
            round(regularity - 0.02 * titles, 1),
            len(names),
        )
        ranked.append((rank, layout))
    return max(ranked, key=lambda entry: entry[0])[1]


def read_delimited(first: bytes, blocks: Iterator[bytes], layout: Layout, notes: Notes) -> Iterator[pa.Table]:
    if layout.has_title:
        notes.add(f"took line {layout.header_lines} as the header, and left out what stands above it")
    parser, pending = _Parser(layout, notes), b""
    header = first.splitlines(keepends=True)[: layout.header_lines]
    for block in chain([first[sum(map(len, header)) :]], blocks):
        block = pending + block
        table, pending = parser.quickly(block) or parser.strictly(block, is_last=False)
        if all(values.null_count for values in table.columns):
            is_filled = np.any([values.is_valid().to_numpy() for values in table.columns], axis=0)
            if not is_filled.all():
                notes.add("rows in which every cell is empty", rows=int((~is_filled).sum()))
        yield table
    if pending:
        yield parser.strictly(pending, is_last=True)[0]


class _Parser:
    """Either way of parsing gives the whole records in a block, and the unfinished one at its end."""

    def __init__(self, layout: Layout, notes: Notes) -> None:
        self.layout, self.notes, self.line = layout, notes, layout.header_lines + 1
        self.schema, self.width = pa.schema([(name, pa.string()) for name in layout.names]), len(layout.names)
        self.borders = np.isin(np.arange(256), list(f'{layout.delimiter}"\r\n'.encode()))
        self.has_ids = False
        """Whether the row before started with a number."""

    def quickly(self, block: bytes) -> tuple[pa.Table, bytes] | None:
        data = np.frombuffer(block, np.uint8)
        quotes, breaks = np.flatnonzero(data == ord('"')), np.flatnonzero(data == ord("\n"))
        ends = np.flatnonzero(np.searchsorted(quotes, breaks) % 2 == 0)
        is_orderly = self.borders[data[quotes[::2] - 1]].all() and self.borders[data[quotes[1::2] + 1]].all()
        if not is_orderly or not len(ends) or self.layout.is_padded:
            return None
        if self.layout.delimiter == "\t" and len(ends) < len(breaks):
            tabs = np.diff(np.searchsorted(np.flatnonzero(data == ord("\t")), breaks))
            if (np.delete(tabs, ends[ends < len(tabs)]) == self.width - 1).any():  # a line inside quotes may be a row
                return None
        size = int(breaks[ends[-1]]) + 1
        try:
            table = pyarrow.csv.read_csv(
                pa.py_buffer(block)[:size],
                pyarrow.csv.ReadOptions(column_names=self.schema.names, use_threads=False, block_size=size + 1),
                pyarrow.csv.ParseOptions(
                    delimiter=self.layout.delimiter, newlines_in_values=True, ignore_empty_lines=self.width > 1
                ),
                pyarrow.csv.ConvertOptions(
                    check_utf8=False, column_types=self.schema, null_values=[""], strings_can_be_null=True
                ),
            )
        except pa.ArrowInvalid:
            return None
        self.line += int(ends[-1]) + 1
        return table, block[size:]

    def strictly(self, block: bytes, is_last: bool) -> tuple[pa.Table, bytes]:
        lines, rows, start = io.StringIO(block.decode(), newline="").readlines(), [], 0
        delimiter, is_padded = self.layout.delimiter, self.layout.is_padded
        while start < len(lines):
            rest = map(lines.__getitem__, range(start, len(lines)))
            reader = csv.reader(rest, delimiter=delimiter, skipinitialspace=is_padded, strict=True)
            try:
                cells, used = next(reader), reader.line_num
            except csv.Error as error:
                if "field limit" in str(error):
                    raise DataError(
                        f"{self.notes.name}, line {self.line + start}: a cell is over the limit of "
                        f"{MAX_RECORD_BYTES >> 20} MB. Is a closing quote missing?"
                    ) from None
                if "end of data" in str(error) and not is_last and len(block) < 2 * MAX_RECORD_BYTES:
                    break  # the next block may close the quote
                cells, used = None, 1
            if used > 1 and delimiter == "\t" and self._are_rows(lines[start : start + used], self.line + start):
                cells, used = None, 1
            if row := self._row(cells, lines[start].rstrip("\r\n"), f"line {self.line + start}"):
                rows.append(row)
            start += used
        self.line += start
        columns = [pa.array([row[index] or None for row in rows], pa.string()) for index in range(self.width)]
        return pa.table(columns, schema=self.schema), "".join(lines[start:]).encode()

    def _are_rows(self, lines: list[str], number: int) -> bool:
        """Tab-separated files often quote nothing, so that two stray quotes seem to enclose whole rows."""
        rows = [line.rstrip("\r\n").split("\t") for line in lines]
        if self.width == 1 or any(len(row) != self.width for row in rows):
            return False
        has_id_or_label = any(
            all(cell and set(cell).isdisjoint(' ",') for cell in cells) for cells in zip(*rows, strict=True)
        )
        if not has_id_or_label:
            self.notes.add("quoted cells whose lines could also be rows", f"line {number}")
        return has_id_or_label

    def _row(self, cells: list[str] | None, line: str, place: str) -> list[str] | None:
        """A record at the header's width. `cells` is None if its quotes are not CSV's."""
        delimiter = self.layout.delimiter
        if self.width == 1:
            if cells and len(cells) > 1:
                self.notes.add(f"lines with {delimiter!r} that were read whole, as the header has one name", place)
            return cells if cells and len(cells) == 1 else [line]
        if not line.strip(" "):
            return None
        if cells is None:
            cells = line.split(delimiter)
            is_cut = delimiter != "\t" and sum(cell.count('"') % 2 for cell in cells) > 1
            if len(cells) != self.width or is_cut:
                self.notes.bad_row(
                    place, 'a quote is never closed, or stands in a quoted cell and is not doubled ("").'
                )
                return None
            self.notes.add("rows whose stray quotes were kept as text", place)
        # The second half of a row that a line break cut in two must not pass for a short row.
        is_fragment = len(cells) < self.width and self.has_ids and not cells[0].isdigit()
        if is_fragment or any(cells[self.width :]):
            self.notes.bad_row(
                place,
                f"found {len(cells)} cells where the header has {self.width}. "
                f"Put quotes around a text that holds {delimiter!r} or a line break, or set --delimiter.",
            )
            return None
        if len(cells) < self.width:
            self.notes.add("short rows, whose last cells were taken as empty", place)
        self.has_ids = cells[0].isdigit()
        return cells + [""] * (self.width - len(cells))
