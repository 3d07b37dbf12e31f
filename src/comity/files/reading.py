"""The one reader: any supported file as a series of Arrow tables."""

import io
import os
import zipfile
from collections.abc import Iterable, Iterator
from contextlib import ExitStack
from itertools import chain
from typing import Any

import pyarrow as pa

from comity.errors import DataError
from comity.files import records
from comity.files.columns import distinct_names, find_column, header_row, listed, named_header, plain
from comity.files.delimited import DELIMITERS, read_delimited, sniff, without_empty_rows
from comity.files.formats import MAX_WHOLE_FILE_BYTES, ReadOptions, find_files, format_of
from comity.files.streams import Stream, whole_lines

_BATCH_BYTES = 2**22
_SIGNATURES = {b"PAR1": "parquet", b"ARROW1": "feather", b"PK\x03\x04": "xlsx", b"SQLite format 3\0": "feedback"}


class Reader:
    """Iterate to get the tables; there is always at least one. `format` is known once the first has come."""

    def __init__(self, path: str, options: ReadOptions) -> None:
        self.path, self.options = path, options
        self.name, self.format = path, options.format or format_of(path)
        self.share_read: float | None = None

    def __iter__(self) -> Iterator[pa.Table]:
        with ExitStack() as closing:
            try:
                stream = Stream(self.path, closing)
                self.name = stream.name
                self.format = next(
                    (kind for start, kind in _SIGNATURES.items() if stream.head.startswith(start)), self.format
                )
                binary = {
                    "parquet": self._parquet,
                    "feather": self._feather,
                    "xlsx": self._xlsx,
                    "feedback": self._feedback,
                }
                yield from binary.get(self.format or "", self._text)(stream)
            except (OSError, pa.ArrowException, zipfile.BadZipFile) as error:
                raise DataError(f"Cannot read {self.name}: {getattr(error, 'strerror', None) or error}") from None

    def _text(self, stream: Stream) -> Iterator[pa.Table]:
        for table in self._text_tables(stream):
            self.share_read = stream.share_read
            yield table

    def _text_tables(self, stream: Stream) -> Iterator[pa.Table]:
        chunks = stream.decoded(self.options.encoding)
        head = next(chunks, b"")
        chunks, first_line = chain([head], chunks), head.lstrip().partition(b"\n")[0]
        if self.format in (None, "jsonl") and head.lstrip()[:16].translate(None, b" \t\r\n").startswith((b"[{", b'["')):
            self.format = "json"
        if self.format in (None, "json") and records.is_record(first_line):
            is_wrapper = self.format == "json" and first_line.strip() == head.strip() and b"[" in first_line
            self.format = "json" if is_wrapper else "jsonl"
        if self.format == "json":
            batches = list(records.parse_array(stream.whole(chunks), self.name))
            schema = records.common_schema(batches, self.name)
            return (records.to_table(batch, schema) for batch in batches)
        blocks = whole_lines(chunks, self.name)
        first = next(blocks, b"")
        if self.format == "jsonl":
            return self._json_lines(chain([first], blocks), stream.is_file)
        if self.format in ("csv", "tsv") and not first.strip():
            raise DataError(f"{self.name} is empty: it needs at least a row of column names.")
        if first and self.options.format != "txt":
            delimiters = self.options.delimiter or ("\t" + DELIMITERS if self.format == "tsv" else DELIMITERS)
            layout = sniff(first, delimiters, self.options.columns)
            is_table = layout.is_named and (
                self.options.columns or (len(layout.names) > 1 and layout.header_lines == 1)
            )
            if self.format in ("csv", "tsv") or is_table or self.options.delimiter:
                self.format = "tsv" if layout.delimiter == "\t" else "csv"
                return read_delimited(first, blocks, layout, self.name)
        self.format = "txt"
        return (pa.table({"text": pa.array(block.splitlines(), pa.string())}) for block in chain([first], blocks))

    def _json_lines(self, blocks: Iterator[bytes], can_read_twice: bool) -> Iterator[pa.Table]:
        schema = None
        if can_read_twice:  # a field may first appear on the last line
            with ExitStack() as closing:
                again = whole_lines(Stream(self.path, closing).decoded(self.options.encoding), self.name)
                schema = records.common_schema(records.parse_lines(again, self.name), self.name)
        for batch in records.parse_lines(blocks, self.name):
            schema = schema if can_read_twice else records.common_schema([batch], self.name, schema)
            yield records.to_table(batch, schema)

    def _seekable(self, stream: Stream) -> Any:
        return self.path if stream.is_file and not stream.compression else io.BytesIO(stream.whole())

    def _parquet(self, stream: Stream) -> Iterator[pa.Table]:
        import pyarrow.parquet

        with pyarrow.parquet.ParquetFile(self._seekable(stream), pre_buffer=False, buffer_size=2**20) as file:
            about, done = file.metadata, 0
            if not about.num_rows:
                yield file.schema_arrow.empty_table()
            for index in range(about.num_row_groups):
                group = about.row_group(index)
                size = max(1, min(group.num_rows * _BATCH_BYTES // max(group.total_byte_size, 1), 2**16))
                for batch in file.iter_batches(size, [index], use_threads=False):
                    done += batch.num_rows
                    self.share_read = done / about.num_rows
                    yield pa.table(batch).replace_schema_metadata()

    def _feather(self, stream: Stream) -> Iterator[pa.Table]:
        with pa.ipc.open_file(self._seekable(stream)) as file:
            if not file.num_record_batches:
                yield file.schema.empty_table()
            for index in range(file.num_record_batches):
                self.share_read = (index + 1) / file.num_record_batches
                yield pa.table(file.get_batch(index)).replace_schema_metadata()

    def _xlsx(self, stream: Stream) -> Iterator[pa.Table]:
        import fastexcel

        content = stream.whole()
        if sum(part.file_size for part in zipfile.ZipFile(io.BytesIO(content)).infolist()) > MAX_WHOLE_FILE_BYTES:
            raise DataError(
                f"{self.name} unpacks to over the limit of {MAX_WHOLE_FILE_BYTES >> 20} MB. Save it as CSV."
            )
        try:
            book = fastexcel.read_excel(content)
            names = [self.options.sheet] if self.options.sheet else book.sheet_names
            sheets = {name: book.load_sheet(name, header_row=None, dtypes="string") for name in names}
            tables = {name: pa.table(sheet.to_arrow()) for name, sheet in sheets.items() if sheet.height}
        except fastexcel.FastExcelError as error:
            raise DataError(f"Cannot read {self.name} as a workbook: {error}") from None
        tables = {name: without_empty_rows(table) for name, table in tables.items()}
        tops = {name: [list(row.values()) for row in table.slice(0, 200).to_pylist()] for name, table in tables.items()}
        filled = [name for name, top in tops.items() if any(plain(cell) for row in top for cell in row)]
        fitting = [name for name in filled if named_header(tops[name], self.options.columns) is not None] or filled
        if len(fitting) != 1:
            raise DataError(
                f"{self.name} has {len(fitting)} sheets that could hold the texts. "
                f"Pass --sheet with one of: {listed(fitting or names)}."
            )
        table, top = tables[fitting[0]], tops[fitting[0]]
        header = header_row(top, self.options.columns)
        self.share_read = 1
        yield table.slice(header + 1).rename_columns(distinct_names(top[header]))

    def _feedback(self, stream: Stream) -> Iterator[pa.Table]:
        from comity.review.store import FeedbackStore

        with FeedbackStore(self.path, create=False) as store:
            yield store.training_table()


def read_whole(paths: Iterable[str | os.PathLike[str]], options: ReadOptions) -> tuple[pa.Table, str | None]:
    """Files as one table, and their format. Columns are matched by name, in any letter case."""
    tables: list[pa.Table] = []
    for path in find_files(paths):
        reader = Reader(path, options)
        for table in reader:
            known = tables[0].schema.names if tables else []
            tables.append(table.rename_columns([find_column(known, name) or name for name in table.schema.names]))
    try:
        return pa.concat_tables(tables, promote_options="permissive"), reader.format
    except pa.ArrowException as error:
        raise DataError(f"The files' columns do not agree in type: {error}") from None


def read_lines(path: str | os.PathLike[str]) -> list[str]:
    """The lines of a word list that are not blank."""
    return [line.strip() for line in read_whole([path], ReadOptions("txt"))[0]["text"].to_pylist() if line.strip()]
