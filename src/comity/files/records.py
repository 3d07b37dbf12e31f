"""JSON Lines and JSON arrays. A column of one plain type keeps it; any other stays JSON, exactly."""

import json
from collections.abc import Iterable, Iterator, Sequence
from itertools import chain
from typing import Any

import msgspec
import pyarrow as pa

from comity.errors import DataError
from comity.files.columns import is_named, listed
from comity.files.notes import Notes

_PLAIN_TYPES = {str: pa.string(), int: pa.int64(), float: pa.float64(), bool: pa.bool_()}
_MAX_FIELDS = 2000
_RECORDS_AT_ONCE = 20_000
_DECODER = msgspec.json.Decoder(dict)
Records = list[dict[str, Any]]


def parse_lines(blocks: Iterator[bytes], notes: Notes) -> Iterator[Records]:
    done = 0
    for block in blocks:
        try:
            yield _DECODER.decode_lines(block)
        except (msgspec.DecodeError, RecursionError):
            # Python's parser is slower, but takes NaN and half an emoji, and can name the line of a real fault.
            items = {}
            for number, line in enumerate(block.splitlines(), done + 1):
                try:
                    if line.strip():
                        items[number] = json.loads(line.decode())
                except (ValueError, RecursionError) as error:
                    notes.bad_row(*_fault(error, number))
            yield _records(items.items(), "line", notes)
        done += block.count(b"\n")


def parse_array(content: bytes, wanted: Sequence[str], notes: Notes) -> Iterator[Records]:
    try:
        items = json.loads(content.decode())
    except (ValueError, RecursionError) as error:
        raise DataError("{}, {}: {}".format(notes.name, *_fault(error, 1))) from None
    items = _unwrapped(items, wanted, notes) if isinstance(items, dict) else items
    if not isinstance(items, list):
        raise DataError(
            f'{notes.name} must hold one array of records, or one record a line. In pandas, pass orient="records".'
        )
    for first in range(0, max(len(items), 1), _RECORDS_AT_ONCE):
        yield _records(enumerate(items[first : first + _RECORDS_AT_ONCE], first + 1), "item", notes)


def _unwrapped(item: dict[str, Any], wanted: Sequence[str], notes: Notes) -> Any:
    """An export wraps its one list in an object; but an object may also be the only record."""
    lists = [key for key, value in item.items() if isinstance(value, list)]
    texts = [key for key, value in item.items() if isinstance(value, str)]
    if len(lists) == 1 and (dict in map(type, item[lists[0]][:1]) or not is_named(texts, wanted)):
        notes.add(f"read the records in {listed(lists)}")
        return item[lists[0]]
    return [item] if is_named(texts, wanted) or (not lists and (texts or "." in "".join(wanted))) else None


def is_record(line: bytes) -> bool:
    try:
        return isinstance(json.loads(line), dict)
    except (ValueError, RecursionError):
        return False


def _fault(error: Exception, line: int) -> tuple[str, str]:
    if isinstance(error, json.JSONDecodeError):
        return f"line {line + error.lineno - 1}, column {error.colno}", f"not valid JSON ({error.msg})."
    return f"line {line}", "the JSON is nested too deeply, or holds an endless number."


def _records(items: Iterable[tuple[int, Any]], unit: str, notes: Notes) -> Records:
    records = []
    for number, item in items:
        if item is None or isinstance(item, dict | str):
            records.append(item if isinstance(item, dict) else {"text": item})
        else:
            notes.bad_row(f"{unit} {number}", f"expected an object or a string, but found {type(item).__name__}.")
    return records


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
