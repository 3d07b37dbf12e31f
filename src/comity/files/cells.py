"""Single values as JSON. msgspec is quick; only Python's own module takes NaN and half of a surrogate pair."""

import json
from typing import Any

import msgspec
import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

JSON = pa.json_(pa.large_string())
_ENCODER = msgspec.json.Encoder(enc_hook=str)


def is_json(kind: pa.DataType) -> bool:
    return isinstance(kind, pa.JsonType)


def encoded(values: list[Any]) -> pa.Array:
    """Each value as JSON, and None as a missing cell."""
    try:
        content = _ENCODER.encode_lines(values)
    except UnicodeEncodeError:  # "backslashreplace" writes the half as JSON's own escape
        content = "".join(json.dumps(each, ensure_ascii=False) + "\n" for each in values).encode(
            errors="backslashreplace"
        )
    cells = trimmed_lines(content)
    return pc.if_else(pc.equal(cells, "null"), None, cells)


def decode(text: str) -> Any:
    try:
        return msgspec.json.decode(text)
    except msgspec.DecodeError:
        return json.loads(text)


def decoded(cells: Any) -> list[Any]:
    return [decode(text) if text else None for text in cells.cast(pa.large_string()).to_pylist()]


def trimmed_lines(content: bytes) -> pa.Array:
    offsets = np.append(0, np.flatnonzero(np.frombuffer(content, np.uint8) == ord("\n")) + 1)
    lines = pa.LargeStringArray.from_buffers(len(offsets) - 1, pa.py_buffer(offsets), pa.py_buffer(content))
    return pc.ascii_trim_whitespace(lines)
