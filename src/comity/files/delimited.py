"""CSV and TSV. Every cell is read as text, so nothing is retyped.

Arrow parses blocks whose quotes are all in order. It would silently drop a stray quote, or swallow the
rows after one, so any other block goes through Python's strict parser, which also knows line numbers.
"""

import csv
import io
import re
from collections import Counter
from collections.abc import Iterator, Sequence
from itertools import chain
from typing import NamedTuple

import numpy as np
import pyarrow as pa
import pyarrow.csv

from comity.errors import DataError
from comity.files.columns import distinct_names, header_row, named_header
from comity.files.formats import MAX_RECORD_BYTES

DELIMITERS = ",\t;|"
_SAMPLE_LINES = 200
csv.field_size_limit(max(csv.field_size_limit(), MAX_RECORD_BYTES))


class Layout(NamedTuple):
    delimiter: str
    names: list[str]
    header_lines: int
    is_named: bool
    """Whether the header holds a name that was looked for."""
    is_padded: bool = False
    """Whether a space follows each delimiter."""


def sniff(block: bytes, delimiters: str, wanted: Sequence[str]) -> Layout:
    """The delimiter under which the header has the wanted name and the rows are most alike in width."""
    lines = [line.decode() for line in block.splitlines(keepends=True)[:_SAMPLE_LINES]]
    ranked = []
    for delimiter in delimiters:
        reader = csv.reader(lines, delimiter=delimiter)
        rows, ends = zip(*((row, reader.line_num) for row in reader), strict=True)
        if not any(cell.strip() for row in rows for cell in row):
            continue
        header = header_row(rows, wanted)
        names, is_named = rows[header], named_header([rows[header]], wanted) == 0
        widths = Counter(len(row) for row in rows[header:] if row)
        regularity = widths[len(names)] / widths.total() if len(names) > 1 else 0.6
        # A header far down more likely means a wrong delimiter than a long title.
        skipped = sum(any(row) for row in rows[:header])
        is_padded = len(names) > 1 and all(name.startswith(" ") for name in names[1:])
        names = [name.strip().strip('"') for name in names] if is_padded else names
        layout = Layout(delimiter, distinct_names(names), ends[header], is_named, is_padded)
        ranked.append(((is_named, round(regularity - 0.02 * skipped, 1), len(names)), layout))
    return max(ranked, key=lambda entry: entry[0])[1] if ranked else Layout(delimiters[0], ["text"], len(lines), False)


def read_delimited(first: bytes, blocks: Iterator[bytes], layout: Layout, name: str) -> Iterator[pa.Table]:
    parser = _Parser(layout, name)
    header = first.splitlines(keepends=True)[: layout.header_lines]
    pending = b""
    for block in chain([first[sum(map(len, header)) :]], blocks):
        table, pending = parser.parse(pending + block, is_last=False)
        yield table
    if pending:
        yield parser.parse(pending, is_last=True)[0]


class _Parser:
    def __init__(self, layout: Layout, name: str) -> None:
        self.layout, self.name, self.line = layout, name, layout.header_lines + 1
        self.schema = pa.schema([(column, pa.string()) for column in layout.names])
        self.borders = np.isin(np.arange(256), list(f'{layout.delimiter}"\r\n'.encode()))
        delimiter = re.escape(layout.delimiter)
        self.loose_cell = re.compile(rf'"(.*?)"{delimiter}|([^{delimiter}]*){delimiter}')

    def parse(self, block: bytes, is_last: bool) -> tuple[pa.Table, bytes]:
        """The whole records in a block, and the unfinished one at its end."""
        data = np.frombuffer(block, np.uint8)
        quotes, breaks = np.flatnonzero(data == ord('"')), np.flatnonzero(data == ord("\n"))
        is_record_end = np.searchsorted(quotes, breaks) % 2 == 0
        is_orderly = (
            not self.layout.is_padded
            and self.borders[data[quotes[::2] - 1]].all()
            and self.borders[data[quotes[1::2] + 1]].all()
        )
        if (
            is_orderly
            and is_record_end.any()
            and not is_last
            and (self.layout.delimiter != "\t" or is_record_end.all())
        ):
            lines = int(np.flatnonzero(is_record_end)[-1]) + 1
            table = self._quickly(pa.py_buffer(block)[: breaks[lines - 1] + 1])
            if table is not None:
                self.line += lines
                return table, block[breaks[lines - 1] + 1 :]
        return self._carefully(block, is_last)

    def _quickly(self, block: pa.Buffer) -> pa.Table | None:
        try:
            table = pyarrow.csv.read_csv(
                block,
                pyarrow.csv.ReadOptions(column_names=self.schema.names, use_threads=False, block_size=block.size + 1),
                pyarrow.csv.ParseOptions(delimiter=self.layout.delimiter, newlines_in_values=True),
                pyarrow.csv.ConvertOptions(
                    check_utf8=False, column_types=self.schema, null_values=[""], strings_can_be_null=True
                ),
            )
        except pa.ArrowInvalid:
            return None
        return without_empty_rows(table)

    def _carefully(self, block: bytes, is_last: bool) -> tuple[pa.Table, bytes]:
        lines, rows, start = io.StringIO(block.decode(), newline="").readlines(), [], 0
        while start < len(lines):
            reader = csv.reader(
                map(lines.__getitem__, range(start, len(lines))),
                delimiter=self.layout.delimiter,
                skipinitialspace=self.layout.is_padded,
                strict=True,
            )
            try:
                row, used = self._fitted(next(reader)), reader.line_num
            except csv.Error as error:
                if "field limit" in str(error):
                    raise DataError(
                        f"{self.name}, line {self.line + start}: a cell is over the limit of "
                        f"{MAX_RECORD_BYTES >> 20} MB. Is a closing quote missing?"
                    ) from None
                if "end of data" in str(error) and not is_last and len(block) < 2 * MAX_RECORD_BYTES:
                    break  # the next block may close the quote
                row, used = None, 1
            if row is None or (used > 1 and self._are_rows(lines[start : start + used])):
                row, used = self._loosely(lines[start], self.line + start), 1
            rows.append(row)
            start += used
        self.line += start
        columns = [pa.array([row[index] or None for row in rows], pa.string()) for index in range(len(self.schema))]
        return without_empty_rows(pa.table(columns, schema=self.schema)), "".join(lines[start:]).encode()

    def _fitted(self, cells: list[str]) -> list[str] | None:
        width = len(self.schema)
        if not "".join(cells).strip():
            return [""] * width
        return (
            cells[:width] if len(cells) >= width and not any(cells[width:]) and (width > 1 or len(cells) == 1) else None
        )

    def _are_rows(self, lines: list[str]) -> bool:
        """Whether the lines between two quotes are rows of a tab-separated file that quotes nothing."""
        return self.layout.delimiter == "\t" and all(line.count("\t") == len(self.schema) - 1 > 0 for line in lines)

    def _loosely(self, line: str, number: int) -> list[str]:
        """Read one line with its stray quotes as ordinary characters."""
        line, delimiter = line.rstrip("\r\n"), self.layout.delimiter
        if len(self.schema) == 1:
            return [line]
        cells = line.split(delimiter)
        if line.count('"') < 1000:  # beyond that the pattern would be slow
            cells = [quoted.replace('""', '"') or bare for quoted, bare in self.loose_cell.findall(line + delimiter)]
        row = self._fitted(cells) or self._fitted(line.split(delimiter))
        if row is None:
            raise DataError(
                f"{self.name}, line {number}: found {len(cells)} cells where the header has {len(self.schema)}. "
                f"Put quotes around a text that holds {delimiter!r} or a line break, or set --delimiter."
            )
        return row


def without_empty_rows(table: pa.Table) -> pa.Table:
    if not all(values.null_count for values in table.columns):
        return table
    return table.filter(np.any([values.is_valid().to_numpy() for values in table.columns], axis=0))
