"""Table cells as lines of CSV, TSV or JSON.

Arrow's writer quotes every text cell, which turns a column of numbers read from CSV into quoted ones, and
it cannot keep a comment from running as a formula. Here cells are quoted only where they must be.
"""

from typing import Any

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc
from numpy.typing import NDArray

from comity.compiled.jit import inlined, kernel
from comity.compiled.machine import WINDOW, bytes_between, first_bits, load_eight, store_eight
from comity.errors import DataError
from comity.files.cells import JSON, decoded, encoded, is_json
from comity.files.records import RECORD

_STARTS_FORMULA = np.isin(np.arange(256), list(b"=+-@\t\r"))
_QUOTE = ord('"')
_SCORE_BYTES = 56
"""Room for nine digits of the smallest float32."""


def as_strings(values: Any) -> Any:
    if pa.types.is_dictionary(values.type):
        return as_strings(values.cast(values.type.value_type))
    if pa.types.is_nested(values.type):
        return pc.if_else(values.is_null(), None, _as_json(values))
    if is_json(values.type):  # a string loses its quotes
        cells = values.cast(pa.large_string())
        if not pc.any(is_string := pc.starts_with(cells, '"')).as_py():
            return cells
        strings = [text and text.encode(errors="replace") for text in decoded(pc.if_else(is_string, cells, None))]
        return pc.coalesce(pa.array(strings, pa.large_string()), cells)
    if values.type in (pa.binary(), pa.large_binary()) or pa.types.is_fixed_size_binary(values.type):
        texts = [value if value is None else value.decode(errors="backslashreplace") for value in values.to_pylist()]
        return pa.array(texts, pa.large_string())
    if isinstance(values.type, pa.BaseExtensionType):  # such as a UUID
        return pa.array([value if value is None else str(value) for value in values.to_pylist()], pa.large_string())
    return pc.cast(values, pa.large_string())


def _as_json(values: Any) -> Any:
    """A column at a time, as a Python object for each nested value would cost more than scoring."""
    values, kind = values.combine_chunks() if isinstance(values, pa.ChunkedArray) else values, values.type
    if pa.types.is_struct(kind) and kind.num_fields:
        members = zip(encoded(kind.names).to_pylist(), map(_as_json, values.flatten()), strict=True)
        parts = [part for key, cells in members for part in (",", f"{key}:", cells)]
        cells = pc.if_else(values.is_null(), None, _concatenated("{", *parts[1:], "}"))
    elif pa.types.is_list(kind) or pa.types.is_large_list(kind):
        offsets = np.append(0, np.cumsum(values.value_lengths().fill_null(0)))
        items = pa.LargeListArray.from_arrays(offsets, _as_json(values.flatten()), mask=values.is_null())
        cells = _concatenated("[", pc.binary_join(items, _concatenated(",")), "]")
    elif kind == JSON or pa.types.is_integer(kind) or pa.types.is_boolean(kind):
        cells = values.cast(pa.large_string())
    elif is_json(kind):  # from a Parquet or Feather file, where it may be indented
        cells = pc.replace_substring_regex(values.cast(pa.large_string()), r"[\r\n]", " ")
    elif kind == pa.string():  # a prediction or a language has few values
        values = values.dictionary_encode()
        cells = encoded(values.dictionary.to_pylist()).take(values.indices)
    else:
        try:  # Python's times stop at microseconds
            cells = encoded((as_strings(values) if getattr(kind, "unit", "") == "ns" else values).to_pylist())
        except (ValueError, OverflowError) as error:
            raise DataError(f"Cannot write {kind} as JSON: {error}. Choose --columns, or write Parquet.") from None
    return cells.fill_null("null")


def _concatenated(*parts: Any) -> Any:
    return pc.binary_join_element_wise(
        *(pa.scalar(part, pa.large_string()) if isinstance(part, str) else part for part in (*parts, ""))
    )


def delimited_lines(table: pa.Table, delimiter: str, escape: bool) -> tuple[memoryview, int]:
    """The rows as text, and how many cells were given a leading apostrophe to stay text."""
    data, offsets = _end_to_end([as_strings(values) for values in table.columns])
    out = np.empty(2 * len(data) + 4 * len(offsets), np.uint8)
    size, escaped = _join(data, offsets, len(table), table.num_columns, ord(delimiter), escape, out)
    return out[:size].data, escaped


def json_lines(table: pa.Table) -> memoryview:
    """The rows as objects. Where the table has the records' own bytes, the later columns are appended to those."""
    names = table.schema.names
    first = names.index(RECORD) + 1 if RECORD in names else 0
    records = table[RECORD] if first else pa.repeat(pa.scalar("{}", pa.large_string()), len(table))
    keys = encoded(names[first:])
    data, offsets = _end_to_end([records, *map(_as_json, table.columns[first:]), keys])
    out = np.empty(len(data) + len(table) * (keys.nbytes + 2 * len(keys) + 1), np.uint8)
    return out[: _append(data, offsets, len(table), len(keys), out)].data


def _end_to_end(columns: list[Any]) -> tuple[NDArray, NDArray]:
    """The bytes of all cells, a column after another, and their offsets."""
    chunks = [chunk for values in columns for chunk in getattr(values, "chunks", [values])]
    _, offsets, data = pa.concat_arrays([*chunks, pa.array([" " * WINDOW], pa.large_string())]).buffers()
    return np.frombuffer(data, np.uint8), np.frombuffer(offsets, np.int64)


def as_decimals(scores: pa.Array) -> pa.Array:
    """Probabilities with the nine digits that give a float32 back, far sooner than their shortest forms are found."""
    digits, offsets = np.empty(len(scores) * _SCORE_BYTES, np.uint8), np.zeros(len(scores) + 1, np.int64)
    validity, values = scores.buffers()
    _write_decimals(np.frombuffer(values, np.float32, len(scores)), digits, offsets)
    buffers = [validity, pa.py_buffer(offsets), pa.py_buffer(digits[: offsets[-1]])]
    return pa.Array.from_buffers(JSON, len(scores), buffers)


@kernel
def _write_decimals(scores: NDArray, digits: NDArray, offsets: NDArray) -> None:
    end = 0
    for row in range(scores.size):
        if scores[row] >= 0:  # a missing score is NaN, and gets no bytes
            start, end, scaled = end, end + 10, np.float64(scores[row]) * 1e8
            while 0 < scaled < 1e8:
                end, scaled = end + 1, scaled * 10
            number = np.uint64(scaled + 0.5)
            for place in range(end - 1, start + 1, -1):
                digits[place], number = np.uint64(ord("0")) + number % np.uint64(10), number // np.uint64(10)
            digits[start], digits[start + 1] = np.uint64(ord("0")) + number, ord(".")
            while end > start + 3 and digits[end - 1] == ord("0"):
                end -= 1
        offsets[row + 1] = end


@inlined
def _copy(data: NDArray, start: int, end: int, out: NDArray, size: int) -> int:
    for position in range(start, end, 8):
        store_eight(out, size + position - start, load_eight(data, position))
    return size + end - start


@kernel
def _append(data: NDArray, offsets: NDArray, rows: int, columns: int, out: NDArray) -> int:
    size = 0
    for row in range(rows):
        last = offsets[row + 1] - 2
        while data[last] <= ord(" "):
            last -= 1
        size = _copy(data, offsets[row], last + 1, out, size)
        for column in range(columns):
            key, cell = (columns + 1) * rows + column, (column + 1) * rows + row
            out[size] = ord(",")
            size += column > 0 or last > offsets[row]  # no comma in an empty object
            size = _copy(data, offsets[key], offsets[key + 1], out, size)
            out[size] = ord(":")
            size = _copy(data, offsets[cell], offsets[cell + 1], out, size + 1)
        out[size], out[size + 1] = ord("}"), ord("\n")
        size += 2
    return size


@inlined
def _is_formula(data: NDArray, start: int, end: int) -> bool:
    while start < end and data[start] == ord(" "):
        start += 1
    if start == end or not _STARTS_FORMULA[data[start]]:
        return False
    # A signed number is no formula: digits, with a point, a comma or an exponent.
    is_number = (data[start] == ord("-") or data[start] == ord("+")) and end > start + 1
    for position in range(start + 1, end):
        byte, after_exponent = data[position], data[position - 1] | 0x20 == ord("e")
        is_part = byte == ord(".") or byte == ord(",") or (byte | 0x20 == ord("e") and start + 1 < position < end - 1)
        is_number &= (
            ord("0") <= byte <= ord("9") or is_part or (after_exponent and (byte == ord("-") or byte == ord("+")))
        )
        if not is_number:
            break
    return not is_number


@kernel
def _join(
    data: NDArray, offsets: NDArray, rows: int, columns: int, delimiter: int, escape: bool, out: NDArray
) -> tuple[int, int]:
    size = escaped = 0
    for row in range(rows):
        for column in range(columns):
            start, end = offsets[column * rows + row], offsets[column * rows + row + 1]
            quotes = special = 0
            for position in range(start, end, WINDOW):
                inside = first_bits(end - position)
                quotes |= bytes_between(data, position, 0, _QUOTE, _QUOTE) & inside
                # Some spreadsheets split on semicolons and tabs whatever the file's delimiter is.
                breaks = bytes_between(data, position, 0, ord("\t"), ord("\r")) | bytes_between(
                    data, position, 0, ord(";"), ord(";")
                )
                special |= (breaks | bytes_between(data, position, 0, delimiter, delimiter)) & inside
            is_quoted = quotes | special != 0 or (columns == 1 and start == end)
            out[size] = _QUOTE
            size += is_quoted
            if escape and _is_formula(data, start, end):
                out[size] = ord("'")
                size, escaped = size + 1, escaped + 1
            if quotes:
                for position in range(start, end):
                    out[size] = out[size + 1] = data[position]
                    size += 1 + (data[position] == _QUOTE)
            else:
                size = _copy(data, start, end, out, size)
            out[size] = _QUOTE
            size += is_quoted
            out[size] = delimiter if column < columns - 1 else ord("\n")
            size += 1
    return size, escaped
