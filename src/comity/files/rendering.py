"""Table cells as lines of CSV or TSV.

Arrow's writer quotes every text cell, which turns a column of numbers read from CSV into quoted ones, and
it cannot keep a comment from running as a formula. Here cells are quoted only where they must be.
"""

import json
from typing import Any

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc
from numpy.typing import NDArray

from comity.compiled.jit import inlined, kernel
from comity.compiled.machine import WINDOW, bytes_between, first_bits, load_eight, store_eight
from comity.files.columns import is_json
from comity.files.records import to_json

_STARTS_FORMULA = np.isin(np.arange(256), list(b"=+-@\t\r"))
_QUOTE = ord('"')
_SCORE_BYTES = 10


def as_strings(values: Any) -> Any:
    if pa.types.is_dictionary(values.type):
        return as_strings(values.cast(values.type.value_type))
    if pa.types.is_nested(values.type):
        return pa.array([None if value is None else to_json(value) for value in values.to_pylist()], pa.large_string())
    if is_json(values.type):
        texts = [value if value is None or value[0] != '"' else _unquoted(value) for value in values.to_pylist()]
        return pa.array(texts, pa.large_string())
    if values.type in (pa.binary(), pa.large_binary()) or pa.types.is_fixed_size_binary(values.type):
        texts = [value if value is None else value.decode(errors="backslashreplace") for value in values.to_pylist()]
        return pa.array(texts, pa.large_string())
    if isinstance(values.type, pa.BaseExtensionType):  # such as a UUID
        return pa.array([value if value is None else str(value) for value in values.to_pylist()], pa.large_string())
    return pc.cast(values, pa.large_string())


def _unquoted(literal: str) -> bytes:
    return json.loads(literal).encode(errors="replace")


def delimited_lines(table: pa.Table, delimiter: str, escape: bool) -> tuple[memoryview, int]:
    """The rows as text, and how many cells were given a leading apostrophe to stay text."""
    columns = [as_strings(values) for values in table.columns]
    chunks = [chunk for values in columns for chunk in getattr(values, "chunks", [values])]
    cells = pa.concat_arrays([*chunks, pa.array([" " * WINDOW], pa.large_string())])
    offsets, data = np.frombuffer(cells.buffers()[1], np.int64), np.frombuffer(cells.buffers()[2], np.uint8)
    out = np.empty(2 * len(data) + 4 * len(cells), np.uint8)
    size, escaped = _join(data, offsets, len(table), len(columns), ord(delimiter), escape, out)
    return out[:size].data, escaped


def as_decimals(scores: pa.Array) -> pa.Array:
    """Probabilities as text with eight decimals, ten times faster than finding their shortest forms."""
    digits = np.empty((len(scores), _SCORE_BYTES), np.uint8)
    _write_decimals(np.frombuffer(scores.buffers()[1], np.float32, len(scores)), digits)
    buffers = [None, pa.py_buffer(_SCORE_BYTES * np.arange(len(scores) + 1)), pa.py_buffer(digits)]
    texts = pa.Array.from_buffers(pa.large_string(), len(scores), buffers)
    return pc.if_else(scores.is_null(), "", texts) if scores.null_count else texts


@kernel
def _write_decimals(scores: NDArray, digits: NDArray) -> None:
    for row in range(scores.size):
        number = np.uint64(np.float64(scores[row]) * 1e8 + 0.5) if scores[row] >= 0 else np.uint64(0)
        for place in range(_SCORE_BYTES - 1, 1, -1):
            digits[row, place], number = np.uint64(ord("0")) + number % np.uint64(10), number // np.uint64(10)
        digits[row, 0], digits[row, 1] = np.uint64(ord("0")) + number, ord(".")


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
                for position in range(start, end, 8):
                    store_eight(out, size + position - start, load_eight(data, position))
                size += end - start
            out[size] = _QUOTE
            size += is_quoted
            out[size] = delimiter if column < columns - 1 else ord("\n")
            size += 1
    return size, escaped
