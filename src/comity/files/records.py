"""JSON Lines and JSON arrays. A column of one plain type keeps it; any other stays JSON."""

import functools
import json
from collections.abc import Collection, Iterable, Sequence
from itertools import chain
from operator import attrgetter, methodcaller
from typing import Annotated, Any

import msgspec
import pyarrow as pa
import pyarrow.compute as pc

from comity.errors import DataError
from comity.files.cells import JSON, decode, encoded, trimmed_lines
from comity.files.columns import is_named, listed
from comity.files.notes import Notes
from comity.files.streams import count_lines

RECORD = "\0record"
"""A column of whole records, as they were written. The columns before it are fields of theirs."""

_PLAIN_TYPES = {str: pa.string(), int: pa.int64(), float: pa.float64(), bool: pa.bool_()}
_ADMITTED: dict[pa.DataType, Any] = {
    pa.null(): None,
    pa.string(): str | None,
    pa.int64(): Annotated[int, msgspec.Meta(ge=-(2**63), le=2**63 - 1)] | None,
    pa.float64(): Annotated[float, msgspec.Meta(gt=-(2**53), lt=2**53)] | None,  # with integers that it holds exactly
    pa.bool_(): bool | None,
    JSON: Any,
}
_MAX_FIELDS = 2000
Records = list[dict[str, Any]]


class Parser:
    """Makes tables of records. Their fields and types only ever widen, to fit all that it has seen."""

    def __init__(self, notes: Notes) -> None:
        self.notes, self.lines_done = notes, 0
        self.kinds: dict[str, pa.DataType] = {}

    def learn(self, records: Records) -> None:
        for name in dict.fromkeys(chain.from_iterable(records)):
            if len(self.kinds) > _MAX_FIELDS:
                raise DataError(
                    f"{self.notes.name} has more than {_MAX_FIELDS:,} different fields. Is it a list of records?"
                )
            kinds = {self.kinds.get(name), _type_of([record.get(name) for record in records])} - {None, pa.null()}
            self.kinds[name] = JSON if len(kinds) > 1 else next(iter(kinds), pa.null())

    def parse(self, block: bytes, needed: Collection[str | None] | None = None) -> tuple[list[Any], pa.Array | None]:
        """Records as structs or as dictionaries; and their own bytes, if it took Python's parser to find those."""
        fields = tuple((name, kind if needed is None or name in needed else None) for name, kind in self.kinds.items())
        try:
            rows, own = _decoder(fields).decode_lines(block), None
        except (ValueError, RecursionError):  # a field or a type that is new, or an untidy line
            rows, own = self._untyped(block)
            self.learn(rows)
        self.lines_done += count_lines(block)
        return rows, own

    def read(self, block: bytes, needed: Collection[str | None] | None, keeps_records: bool) -> pa.Table:
        """Lines as a table. Fields that are not `needed` are passed over, and their columns are empty."""
        rows, own = self.parse(block, needed)
        table = self.table(rows, needed)
        if keeps_records:
            table = table.append_column(RECORD, _own_bytes(block, len(rows)) if own is None else own)
        return table

    def table(self, rows: list[Any], needed: Collection[str | None] | None = None) -> pa.Table:
        columns, is_typed = {}, rows and not isinstance(rows[0], dict)
        for place, (name, kind) in enumerate(self.kinds.items()):
            if kind == pa.null() or not (needed is None or name in needed):
                columns[name] = pa.nulls(len(rows), pa.string())
            else:
                values = list(map(attrgetter(f"f{place}") if is_typed else methodcaller("get", name), rows))
                columns[name] = JSON.wrap_array(encoded(values)) if kind == JSON else pa.array(values, kind)
        return pa.table(columns or {"text": pa.nulls(len(rows), pa.string())})

    def _untyped(self, block: bytes) -> tuple[Records, pa.Array | None]:
        try:
            return msgspec.json.Decoder(dict).decode_lines(block), None
        except (ValueError, RecursionError):
            records, kept = [], []
        # Python's parser is slower, but takes NaN and half an emoji, and can name the line of a real fault.
        for number, line in enumerate(block.splitlines(), self.lines_done + 1):
            try:
                items = [(number, item := decode(line.decode()))] if line.strip() else []
            except (ValueError, RecursionError) as error:
                self.notes.bad_row(*_fault(error, number))
                continue
            for record in _records(items, "line", self.notes):
                records.append(record)
                kept.append(line.strip() if isinstance(item, dict) else b'{"text":%b}' % line)
        return records, pa.array(kept, pa.large_string())


@functools.lru_cache(8)
def _decoder(fields: tuple[tuple[str, pa.DataType | None], ...]) -> Any:
    """It refuses any other field or type. A field given no type is checked as JSON, but not decoded."""
    members = [(f"f{place}", _ADMITTED.get(kind, msgspec.Raw), None) for place, (_, kind) in enumerate(fields)]
    names = {f"f{place}": name for place, (name, _) in enumerate(fields)}
    return msgspec.json.Decoder(
        msgspec.defstruct("Record", members, rename=names, forbid_unknown_fields=True, gc=False)
    )


def _own_bytes(block: bytes, count: int) -> pa.Array:
    lines = trimmed_lines(block)
    # In valid JSON no record goes on from "}" to "{", so if the counts agree, each such line is one record.
    if len(lines) == count and pc.all(pc.and_(pc.starts_with(lines, "{"), pc.ends_with(lines, "}"))).as_py():
        return lines
    records = msgspec.json.Decoder(msgspec.Raw).decode_lines(block)
    return pa.array([bytes(record).translate(None, b"\r\n") for record in records], pa.large_string())


def parse_array(content: bytes, wanted: Sequence[str], notes: Notes) -> Records:
    try:
        items = decode(content.decode())
    except (ValueError, RecursionError) as error:
        raise DataError("{}, {}: {}".format(notes.name, *_fault(error, 1))) from None
    items = _unwrapped(items, wanted, notes) if isinstance(items, dict) else items
    if not isinstance(items, list):
        raise DataError(
            f'{notes.name} must hold one array of records, or one record a line. In pandas, pass orient="records".'
        )
    return _records(enumerate(items, 1), "item", notes)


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


def _type_of(values: list[Any]) -> pa.DataType:
    kind, *others = {_PLAIN_TYPES.get(kind, JSON) for kind in set(map(type, values)) - {type(None)}} or [pa.null()]
    try:
        return JSON if others or kind == JSON else pa.array(values, kind).type
    except (OverflowError, ValueError):  # an integer past 64 bits, or half of a surrogate pair
        return JSON
