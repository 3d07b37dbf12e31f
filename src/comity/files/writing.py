"""The one writer: Arrow tables to any supported format, atomically."""

import io
import sys
import zipfile
from collections.abc import Iterator
from contextlib import ExitStack, contextmanager, suppress
from pathlib import Path
from typing import Any

import pyarrow as pa
from xopen import xopen

from comity.errors import DataError, SettingsError
from comity.files.atomic import replacing
from comity.files.formats import FORMATS, STANDARD_STREAM, compression_of, format_of
from comity.files.locations import Location
from comity.files.rendering import as_strings, delimited_lines, json_lines

_MAX_SHEET_ROWS, _MAX_SHEET_COLUMNS, _MAX_CELL_CHARACTERS = 1_048_576, 16_384, 32_767


class Writer:
    """`encode` is safe to run in many threads; `write` then takes its results in order."""

    has_fixed_columns = True

    def __init__(self, sink: Any, schema: pa.Schema, raw: bool) -> None:
        self.sink, self.schema, self.raw = sink, schema, raw
        self.escaped = 0
        """Cells that were kept from running as spreadsheet formulas."""
        self.begin()

    def conformed(self, table: pa.Table) -> pa.Table:
        if not self.has_fixed_columns or table.schema == self.schema:
            return table
        if sorted(table.schema.names) == sorted(self.schema.names):
            table = table.select(self.schema.names)
            # Text can hold anything; any other cast could change a value.
            if all(
                own.type in (other.type, pa.string(), pa.large_string(), getattr(other.type, "value_type", None))
                for own, other in zip(self.schema, table.schema, strict=True)
            ):
                with suppress(pa.ArrowException):
                    return table.cast(self.schema)
        raise DataError(
            f"The columns change from ({_described(self.schema)}) to ({_described(table.schema)}). "
            "Write to a folder or to JSON Lines, or choose --columns."
        )

    def begin(self) -> None: ...

    def encode(self, table: pa.Table) -> Any:
        return table

    def write(self, encoded: Any) -> None:
        self.sink.write(encoded)

    def end(self) -> None: ...

    def abandon(self) -> None:
        """Let go of the sink without completing the output."""


class _Csv(Writer):
    delimiter = ","

    def begin(self) -> None:
        self.write(self.encode(pa.table([[name] for name in self.schema.names], self.schema.names)))

    def encode(self, table: pa.Table) -> tuple[memoryview, int]:
        return delimited_lines(table, self.delimiter, escape=not self.raw)

    def write(self, encoded: tuple[memoryview, int]) -> None:
        self.sink.write(encoded[0])
        self.escaped += encoded[1]


class _Tsv(_Csv):
    delimiter = "\t"


class _Lines(Writer):
    """The last column alone, a text a line."""

    def encode(self, table: pa.Table) -> bytes:
        return "".join(
            " ".join((text or "").splitlines()) + "\n" for text in as_strings(table.columns[-1]).to_pylist()
        ).encode()


class _JsonLines(Writer):
    has_fixed_columns = False

    def encode(self, table: pa.Table) -> memoryview:
        return json_lines(table)


class _JsonArray(_JsonLines):
    def begin(self) -> None:
        self.sink.write(b"[")
        self._separator = b"\n"

    def write(self, encoded: memoryview) -> None:
        if encoded:
            self.sink.write(self._separator + bytes(encoded[:-1]).replace(b"\n", b",\n"))
            self._separator = b",\n"

    def end(self) -> None:
        self.sink.write(b"\n]\n")


class _Feather(Writer):
    def begin(self) -> None:
        self.file = pa.ipc.new_file(self.sink, self.schema)

    def write(self, encoded: pa.Table) -> None:
        self.file.write_table(encoded)

    def end(self) -> None:
        self.file.close()


class _Parquet(_Feather):
    def begin(self) -> None:
        import pyarrow.parquet

        # Texts and scores seldom repeat, so a dictionary of them is wasted work.
        repeating = [name for name in self.schema.names if name.endswith("prediction")]
        self.file = pyarrow.parquet.ParquetWriter(
            self.sink, self.schema, use_dictionary=repeating, write_statistics=False, write_batch_size=8192
        )

    def abandon(self) -> None:
        self.file.is_open = False  # or it would write a footer when collected


class _Workbook(Writer):
    def begin(self) -> None:
        import xlsxwriter

        if len(self.schema) > _MAX_SHEET_COLUMNS:
            raise DataError(
                f"{len(self.schema):,} columns do not fit a workbook, which holds {_MAX_SHEET_COLUMNS:,}. "
                "Choose --columns, or write CSV or Parquet."
            )
        self.content = io.BytesIO()  # XlsxWriter would hide the sink's errors in its own
        self.book = xlsxwriter.Workbook(self.content, {"in_memory": True, "nan_inf_to_errors": True})
        self.sheet, self.row = self.book.add_worksheet(), 0
        self.write([self.schema.names])

    def encode(self, table: pa.Table) -> list[Any]:
        def cells(values: Any) -> list[Any]:
            is_exact = pa.types.is_floating(values.type) or pa.types.is_boolean(values.type)
            if pa.types.is_integer(values.type):  # Excel keeps 15 digits
                return [value if value is None or abs(value) < 10**15 else str(value) for value in values.to_pylist()]
            return (values if is_exact else as_strings(values)).to_pylist()

        return list(zip(*map(cells, table.columns), strict=True))

    def write(self, encoded: list[Any]) -> None:
        for row in encoded:
            if self.row >= _MAX_SHEET_ROWS or any(
                isinstance(cell, str) and len(cell) > _MAX_CELL_CHARACTERS for cell in row
            ):
                raise DataError(
                    f"Row {self.row + 1:,} does not fit a workbook, which holds {_MAX_SHEET_ROWS:,} rows and "
                    f"{_MAX_CELL_CHARACTERS:,} characters a cell. Write CSV or Parquet."
                )
            for column, cell in enumerate(row):
                if isinstance(cell, str) and cell.startswith("<r>") and cell.endswith("</r>"):  # XlsxWriter's markup
                    self.sheet.write_rich_string(self.row, column, cell[:1], cell[1:2], cell[2:])
                elif isinstance(cell, str):
                    self.sheet.write_string(self.row, column, cell)
                elif cell is not None:
                    self.sheet.write(self.row, column, cell)
            self.row += 1

    def end(self) -> None:
        self.sheet.freeze_panes(1, 0)
        self.sheet.autofilter(0, 0, self.row - 1, len(self.schema) - 1)
        self.book.close()
        self.sink.write(self.content.getbuffer())


_WRITERS = dict(zip(FORMATS, (_Csv, _Tsv, _JsonLines, _JsonArray, _Parquet, _Feather, _Workbook, _Lines), strict=True))


def output_format(path: Location, format: str | None) -> str:
    format = format or format_of(path)
    if format not in FORMATS:
        raise SettingsError(
            f"Cannot tell what format to write {path} in. End its name with one of: .{', .'.join(FORMATS)}."
        )
    return format


@contextmanager
def writing(path: Location, schema: pa.Schema, format: str | None = None, raw: bool = False) -> Iterator[Writer]:
    """A writer to a file, which appears only once the block ends without an error; or to "-"."""
    kind = _WRITERS[output_format(path, format)]
    with ExitStack() as closing:
        if path == STANDARD_STREAM:
            sink: Any = sys.stdout.buffer
        else:
            sink = closing.enter_context(closing.enter_context(replacing(path)).open("wb"))
            compression: Any = compression_of(path)
            if compression == "zip":
                archive = closing.enter_context(zipfile.ZipFile(sink, "w", zipfile.ZIP_DEFLATED, compresslevel=1))
                sink = closing.enter_context(archive.open(Path(path).stem, "w", force_zip64=True))
            elif compression:  # at the quickest level, as even that is slower than scoring
                sink = closing.enter_context(xopen(sink, "wb", compresslevel=1, threads=0, format=compression))
        writer = kind(sink, schema, raw)
        closing.callback(writer.abandon)
        yield writer
        writer.end()
        sink.flush()


def write_table(table: pa.Table, path: Location, format: str | None = None) -> None:
    with writing(path, table.schema, format) as writer:
        writer.write(writer.encode(table))


def _described(schema: pa.Schema) -> str:
    return ", ".join(f"{field.name}: {field.type}" for field in schema)
