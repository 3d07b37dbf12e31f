"""The one reader: any supported file as a series of Arrow tables."""

import io
import zipfile
from collections.abc import Iterable, Iterator, Sequence
from contextlib import ExitStack
from itertools import chain
from typing import Any, NamedTuple

import numpy as np
import pyarrow as pa

from comity.errors import DataError
from comity.files import records
from comity.files.columns import distinct_names, find_column, find_root, header_row, is_named, listed, workable
from comity.files.delimited import DELIMITERS, read_delimited, sniff
from comity.files.formats import MAX_WHOLE_FILE_BYTES, STANDARD_STREAM, ReadOptions
from comity.files.locations import Location, Source, find_files
from comity.files.notes import Notes
from comity.files.streams import Stream, whole_lines

_BATCH_BYTES = 2**22
_SIGNATURES = {
    b"PAR1": "parquet",
    b"ARROW1": "feather",
    b"\xff\xff\xff\xff": "arrow_stream",
    b"PK\x03\x04": "xlsx",
    b"SQLite format 3\0": "feedback",
}


class Reader:
    """Iterate to get the tables; there is always at least one. `format` is known once the first has come.

    The rest spares work on JSON Lines. Once `needed` is set, columns that none of its paths lead to may be empty.
    `keeps_records` adds the column RECORD. Unless it `looks_ahead`, later tables may have more columns.
    """

    def __init__(
        self, source: Source, options: ReadOptions, keeps_records: bool = False, looks_ahead: bool = True
    ) -> None:
        self.source, self.options, self.format = source, options, options.format
        self.keeps_records, self.looks_ahead = keeps_records, looks_ahead
        self.needed: Sequence[str] = ()
        self.name = "standard input" if source.path == STANDARD_STREAM else source.path
        self.notes = Notes(self.name, options.skip_bad_rows)
        self.share_read: float | None = None

    def __iter__(self) -> Iterator[pa.Table]:
        with ExitStack() as closing:
            try:
                stream = Stream(self.source.path, closing, self.notes)
                signed = (kind for start, kind in _SIGNATURES.items() if stream.head.startswith(start))
                self.format = next(signed, self.format or stream.format)
                read = getattr(self, f"_{self.format}") if self.format in _SIGNATURES.values() else self._text
                for table in read(stream):
                    if self.format not in ("parquet", "feather"):
                        self.share_read = stream.share_read
                    for name, value in self.source.partitions.items():
                        if name not in table.schema.names:
                            table = table.append_column(name, pa.repeat(pa.scalar(value, pa.string()), len(table)))
                    yield table
            except (OSError, UnicodeError, RecursionError, pa.ArrowException, zipfile.BadZipFile) as error:
                raise DataError(f"Cannot read {self.name}: {getattr(error, 'strerror', None) or error}") from None

    def _text(self, stream: Stream) -> Iterator[pa.Table]:
        chunks = stream.decoded(self.options.encoding)
        head = next(chunks, b"")
        chunks, first_line = chain([head], chunks), head.lstrip().partition(b"\n")[0]
        if self.format in (None, "jsonl") and head.lstrip()[:16].translate(None, b" \t\r\n").startswith((b"[{", b'["')):
            self.format = "json"
        if self.format in (None, "json") and records.is_record(first_line):
            self.format = "json" if self.format and first_line.strip() == head.strip() else "jsonl"
        if self.format == "json":
            parser = records.Parser(self.notes)
            parser.learn(items := records.parse_array(stream.whole(chunks), self.options.columns, self.notes))
            return iter([parser.table(items)])
        blocks = whole_lines(chunks, self.name)
        first = next(blocks, b"")
        if self.format == "jsonl":
            return self._json_lines(chain([first], blocks), can_read_twice=stream.size is not None)
        if self.format in ("csv", "tsv") and not first.strip():
            raise DataError(f"{self.name} is empty: it needs at least a row of column names.")
        if first and self.options.format != "txt":
            delimiters = self.options.delimiter or ("\t" + DELIMITERS if self.format == "tsv" else DELIMITERS)
            layout = sniff(first, delimiters, self.options.columns)
            is_table = is_named(layout.names, self.options.columns) and (
                self.options.columns or (len(layout.names) > 1 and layout.header_lines == 1)
            )
            if self.format in ("csv", "tsv") or is_table or self.options.delimiter:
                self.format = "tsv" if layout.delimiter == "\t" else "csv"
                return read_delimited(first, blocks, layout, self.notes)
        self.format = "txt"
        return (pa.table({"text": pa.array(block.splitlines(), pa.string())}) for block in chain([first], blocks))

    def _json_lines(self, blocks: Iterator[bytes], can_read_twice: bool) -> Iterator[pa.Table]:
        parser = records.Parser(self.notes)
        if can_read_twice:
            parser.kinds = self._fields()
        for block in blocks:
            needed = {find_root(list(parser.kinds), path) for path in self.needed}
            yield parser.read(block, needed or None, self.keeps_records)

    def _fields(self) -> dict[str, pa.DataType]:
        """A field may first appear on the last line. Even a reader that does not look ahead needs the text's."""
        parser, wanted = records.Parser(Notes(self.name, self.options.skip_bad_rows)), self.options.columns
        with ExitStack() as closing:
            chunks = Stream(self.source.path, closing, parser.notes).decoded(self.options.encoding)
            for block in whole_lines(chunks, self.name):
                parser.parse(block)
                names = list(parser.kinds)
                has_text = all(find_root(names, path) for path in wanted) if wanted else is_named(names, ())
                if has_text and not self.looks_ahead:
                    break
        return parser.kinds

    def _checked(self, schema: pa.Schema, batches: Iterator[pa.RecordBatch]) -> Iterator[pa.Table]:
        """Arrow trusts a file's offsets and its UTF-8, and would read out of bounds."""
        for table in map(pa.table, chain([next(batches, schema.empty_table())], batches)):
            for name, values in zip(table.schema.names, table.columns, strict=True):
                try:
                    values.validate(full=True)
                except pa.ArrowException as error:
                    raise DataError(f"{self.name} is damaged in column {name!r}: {error}") from None
            yield workable(table)

    def _parquet(self, stream: Stream) -> Iterator[pa.Table]:
        import pyarrow.parquet

        with pyarrow.parquet.ParquetFile(stream.seekable(), pre_buffer=False, buffer_size=2**20) as file:
            groups, done = map(file.metadata.row_group, range(file.num_row_groups)), 0
            sizes = (min(own.num_rows * _BATCH_BYTES // max(own.total_byte_size, 1), 2**16) or 1 for own in groups)
            batches = (file.iter_batches(size, [index], use_threads=False) for index, size in enumerate(sizes))
            for table in self._checked(file.schema_arrow, chain.from_iterable(batches)):
                self.share_read = (done := done + len(table)) / max(file.metadata.num_rows, 1)
                yield table

    def _feather(self, stream: Stream) -> Iterator[pa.Table]:
        with pa.ipc.open_file(stream.seekable()) as file:
            count = file.num_record_batches
            for done, table in enumerate(self._checked(file.schema, map(file.get_batch, range(count))), 1):
                self.share_read = done / max(count, 1)
                yield table

    def _arrow_stream(self, stream: Stream) -> Iterator[pa.Table]:
        batches = pa.ipc.open_stream(stream.file)
        return self._checked(batches.schema, batches)

    def _xlsx(self, stream: Stream) -> Iterator[pa.Table]:
        import python_calamine

        content = stream.whole()
        if sum(part.file_size for part in zipfile.ZipFile(io.BytesIO(content)).infolist()) > MAX_WHOLE_FILE_BYTES:
            raise DataError(
                f"{self.name} unpacks to over the limit of {MAX_WHOLE_FILE_BYTES >> 20} MB. Save it as CSV."
            )
        try:
            book = python_calamine.load_workbook(io.BytesIO(content))
            names = [self.options.sheet] if self.options.sheet in book.sheet_names else book.sheet_names
            sheets = {name: book.get_sheet_by_name(name, load_merged_cells=False).to_python() for name in names}
        except python_calamine.CalamineError as error:
            raise DataError(f"Cannot read {self.name} as a workbook: {error}") from None
        tops = {name: [list(map(_cell, row)) for row in rows[:200]] for name, rows in sheets.items() if rows}
        headers = {name: header_row(top, self.options.columns) for name, top in tops.items()}
        fitting = [name for name in tops if is_named(tops[name][headers[name]], self.options.columns)] or list(tops)
        if len(fitting) != 1 or self.options.sheet not in (None, *fitting):
            raise DataError(
                f"{self.name}: which sheet holds the texts? Pass --sheet with one of: {listed(fitting or names)}."
            )
        (name,) = fitting
        header, rows = tops[name][headers[name]], sheets[name][headers[name] + 1 :]
        if headers[name]:
            self.notes.add(f"took {listed(header, 3)} as the header, and left out what stands above it")
        rows = [row for row in rows if len(row) == 1 or row.count("") < len(row)]
        columns = [pa.array([_cell(row[index]) or None for row in rows], pa.string()) for index in range(len(header))]
        yield pa.table(columns, distinct_names(header))

    def _feedback(self, stream: Stream) -> Iterator[pa.Table]:
        from comity.review.store import FeedbackStore

        with FeedbackStore(self.source.path, create=False) as store:
            yield store.training_table()


def _cell(value: Any) -> str:
    if isinstance(value, bool):
        return str(value).lower()
    return np.format_float_positional(value, trim="-") if isinstance(value, float) else str(value)


class Whole(NamedTuple):
    table: pa.Table
    format: str | None
    notes: list[str]
    sizes: dict[Source, int]
    """How many rows came from each file."""


def read_whole(paths: Iterable[Location], options: ReadOptions) -> Whole:
    """Files as one table. Columns are matched by name, in any letter case."""
    tables: list[pa.Table] = []
    sources, notes = find_files(paths)
    sizes = dict.fromkeys(sources, 0)
    for source in sources:
        reader = Reader(source, options)
        for table in reader:
            names = [find_column(tables[0].schema.names if tables else [], name) or name for name in table.schema.names]
            tables.append(table if names == table.schema.names else table.rename_columns(names))
            sizes[source] += len(table)
        notes += reader.notes.lines()
    try:
        return Whole(pa.concat_tables(tables, promote_options="permissive"), reader.format, notes, sizes)
    except pa.ArrowException as error:
        raise DataError(f"The files' columns do not agree in type: {error}") from None


def read_lines(path: Location) -> list[str]:
    """The lines of a word list that are not blank."""
    return [line.strip() for line in read_whole([path], ReadOptions("txt")).table["text"].to_pylist() if line.strip()]
