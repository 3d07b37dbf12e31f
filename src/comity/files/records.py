"""JSON Lines and JSON arrays. A column of one plain type keeps it; any other stays JSON, exactly."""

import json
from collections.abc import Iterable, Iterator
from itertools import chain
from typing import Any

import msgspec
import pyarrow as pa

from comity.errors import DataError

_PLAIN_TYPES = {str: pa.string(), int: pa.int64(), float: pa.float64(), bool: pa.bool_()}
_MAX_FIELDS = 2000
_RECORDS_AT_ONCE = 20_000
_DECODER = msgspec.json.Decoder(dict)
Records = list[dict[str, Any]]


def parse_lines(blocks: Iterator[bytes], name: str) -> Iterator[Records]:
    done = 0
    for block in blocks:
        try:
            yield _DECODER.decode_lines(block)
        except (msgspec.DecodeError, RecursionError):
            # Python's parser is slower, but takes NaN and half an emoji, and can name the line of a real fault.
            lines = enumerate(map(bytes.decode, block.splitlines()), done + 1)
            yield [_record(_parse(line, name, at), f"{name}, line {at}") for at, line in lines if line.strip()]
        done += block.count(b"\n")


def parse_array(content: bytes, name: str) -> Iterator[Records]:
    items = _parse(content.decode(), name, 1)
    if isinstance(items, dict):  # an export that wraps its one list in an object
        lists = [value for value in items.values() if isinstance(value, list)]
        items = lists[0] if len(lists) == 1 else None
    if not isinstance(items, list):
        raise DataError(f"{name} must hold one array of records, or one record a line.")
    for first in range(0, max(len(items), 1), _RECORDS_AT_ONCE):
        part = enumerate(items[first : first + _RECORDS_AT_ONCE], first + 1)
        yield [_record(item, f"{name}, item {number}") for number, item in part]


def is_record(line: bytes) -> bool:
    try:
        return isinstance(json.loads(line), dict)
    except (ValueError, RecursionError):
        return False


def _parse(text: str, name: str, line: int) -> Any:
    try:
        return json.loads(text)
    except json.JSONDecodeError as error:
        raise DataError(
            f"{name}, line {line + error.lineno - 1}, column {error.colno}: not valid JSON ({error.msg})."
        ) from None
    except (ValueError, RecursionError):
        raise DataError(f"{name}, line {line}: the JSON is nested too deeply, or holds an endless number.") from None


def _record(item: Any, place: str) -> dict[str, Any]:
    if isinstance(item, dict):
        return item
    if item is None or isinstance(item, str):
        return {"text": item}
    raise DataError(f"{place}: expected an object or a string, but found {type(item).__name__}.")


def common_schema(batches: Iterable[Records], name: str, known: pa.Schema | None = None) -> pa.Schema:
    """A schema that fits all the records, and those that `known` fits."""
    kinds: dict[str, set[pa.DataType]] = {field.name: {field.type} for field in known or ()}
    for records in batches:
        for key in dict.fromkeys(chain.from_iterable(records)):
            if len(kinds) > _MAX_FIELDS:
                raise DataError(f"{name} has more than {_MAX_FIELDS:,} different fields. Is it a list of records?")
            kinds.setdefault(key, set()).update(_types_of([record.get(key) for record in records]))
    return pa.schema(
        [(key, pa.json_() if len(found) > 1 else next(iter(found), pa.string())) for key, found in kinds.items()]
    )


def _types_of(values: list[Any]) -> set[pa.DataType]:
    kinds = {_PLAIN_TYPES.get(kind, pa.json_()) for kind in set(map(type, values)) - {type(None)}}
    if len(kinds) == 1 and pa.json_() not in kinds:
        try:
            pa.array(values, *kinds)
        except (OverflowError, ValueError):  # an integer past 64 bits, or half of a surrogate pair
            return {pa.json_()}
    return kinds


def to_table(records: Records, schema: pa.Schema) -> pa.Table:
    columns = []
    for field in schema:
        values = [record.get(field.name) for record in records]
        if field.type == pa.json_():
            values = [None if value is None else to_json(value) for value in values]
        columns.append(pa.array(values, field.type))
    return pa.table(columns, schema=schema) if columns else pa.table({"text": pa.nulls(len(records), pa.string())})


def to_json(value: Any) -> bytes:
    # "backslashreplace" writes half of a surrogate pair as JSON's own escape.
    return json.dumps(value, ensure_ascii=False, default=str).encode(errors="backslashreplace")
