"""Finding the header, and the columns that hold texts and labels."""

import functools
import re
from collections import Counter
from collections.abc import Collection, Sequence
from typing import Any

import pyarrow as pa
import pyarrow.compute as pc

from comity.errors import DataError
from comity.files.cells import decoded, is_json

TEXT_NAMES = frozenset(["text", "comment", "comments", "commenttext", "tweet", "message", "body", "content", "post"])
_CHAT_NAMES = frozenset(["messages", "conversation", "conversations"])
_PART_KEYS = ("text", "content", "value", "body", "message", "parts")
_NUMBER = re.compile(r"\s*[+-]?\d[\d.,:/ -]*")
_LABEL_NAMES = frozenset(["label", "labels", "class", "target", "category", "toxic", "toxicity", "istoxic"])


def plain(name: str | None) -> str:
    """A name without its letter case, spaces, underscores and hyphens."""
    return re.sub(r"[\s_-]+", "", (name or "").casefold())


def is_named(row: Sequence[str], wanted: Sequence[str]) -> bool:
    """Whether a row holds a wanted name, or else a usual name for the text column."""
    return not ({plain(name) for name in wanted} or TEXT_NAMES).isdisjoint(map(plain, row))


def header_row(rows: Sequence[Sequence[str]], wanted: Sequence[str]) -> int:
    """The first row that is not blank, unless that is plainly a title: a row of data must never become the header."""
    spans = [max((place for place, cell in enumerate(row, 1) if cell.strip()), default=0) for row in rows]
    filled = [index for index, span in enumerate(spans) if span]
    if not filled:
        return 0
    first, usual = filled[0], max(Counter(filter(None, spans)).items(), key=lambda entry: entry[::-1])[0]
    fitting = (
        index for index in filled if spans[index] >= usual or (spans[index] > 1 and is_named(rows[index], wanted))
    )
    header = next(fitting)
    if wanted and usual == 1:  # in a single column, only its name can tell the header from a title
        header = next((index for index in filled[:30] if is_named(rows[index], wanted)), header)
    if header == first or any(map(_NUMBER.fullmatch, rows[header])):
        return first
    names, below = rows[header], [rows[index] for index in filled if index > header]
    follows_gap = not spans[header - 1]
    if is_named(names, wanted):
        # "comment" may also be a value in a column of kinds, with no sentences below it.
        place = next(place for place, name in enumerate(names) if is_named([name], wanted))
        texts = [cell.strip() for row in below for cell in row[place : place + 1]]
        is_header = follows_gap or bool(wanted) or any(" " in text or not text.isascii() for text in texts)
    else:
        is_set_apart = follows_gap or len(rows[first]) >= usual or rows[first][0].startswith(("#", "sep="))
        is_table = all(names[1:usual]) and set(map(len, below)) == {len(names)}
        is_header = is_set_apart and is_table and not is_named(rows[first], wanted)
    return header if is_header else first


def distinct_names(names: Sequence[str]) -> list[str]:
    result: dict[str, None] = {}
    for name in names:
        result[unused_name(name.strip(), result)] = None
    return list(result)


def unused_name(name: str, taken: Collection[str]) -> str:
    candidates = (name if count == 1 else f"{name}_{count}" for count in range(1, len(taken) + 2))
    return next(candidate for candidate in candidates if candidate not in taken)


def workable(table: pa.Table) -> pa.Table:
    """The same cells in layouts that Arrow can filter and join, and with no name twice."""
    if len(set(table.schema.names)) < table.num_columns:
        table = table.rename_columns(distinct_names(table.schema.names))
    schema = pa.schema(map(_workable, table.schema), table.schema.metadata)
    return table if schema == table.schema else table.cast(schema)


def _workable(field: pa.Field) -> pa.Field:
    kind = field.type
    if pa.types.is_dictionary(kind):  # pandas picks the index's width by the number of categories
        kind = pa.dictionary(pa.int32(), _workable(pa.field("", kind.value_type)).type, kind.ordered)
    elif pa.types.is_struct(kind):
        kind = pa.struct(map(_workable, kind))
    elif pa.types.is_large_list(kind):
        kind = pa.large_list(_workable(kind.value_field))
    elif pa.types.is_fixed_size_list(kind):
        kind = pa.list_(_workable(kind.value_field), kind.list_size)
    elif pa.types.is_string_view(kind) or pa.types.is_binary_view(kind):  # Polars' layouts
        kind = pa.large_string() if pa.types.is_string_view(kind) else pa.large_binary()
    return field.with_type(kind)


def find_column(names: Sequence[str], wanted: str) -> str | None:
    return wanted if wanted in names else next((name for name in names if plain(name) == plain(wanted)), None)


def find_root(names: Sequence[str], path: str) -> str | None:
    """The column of this name, or else the one where this dotted path starts."""
    name = find_column(names, path)
    return find_column(names, path.split(".")[0]) if name is None else name


def column(table: Any, path: str, source: str, joins_lists: bool = False, may_lack: bool = False) -> Any:
    """A column by name, or a nested field by a dotted path. With `joins_lists`, a list gives its texts as one.

    A few rows `may_lack` a field; that all rows do is a mistake in the path.
    """
    if (name := find_root(table.schema.names, path)) is None:
        raise DataError(f"{source} has no column {path!r}. Its columns are: {listed(table.schema.names)}.")
    values, rest = table[name], [] if plain(name) == plain(path) else path.split(".")[1:]
    while rest and pa.types.is_struct(values.type) and values.type.get_field_index(rest[0]) >= 0:
        values = pc.struct_field(values, rest.pop(0))
    is_list = isinstance(values.type, pa.ListType | pa.LargeListType | pa.FixedSizeListType)
    if not (is_json(values.type) or (joins_lists and is_list)):
        if rest:
            raise DataError(f"{source} has no field {path!r}: {name} is {values.type}.")
        return values
    place = f"{source}: {path}"
    try:
        cells = values.to_pylist() if is_list else decoded(values)
        texts = [_text_in(cell, rest, joins_lists, place) for cell in cells]
    except RecursionError:
        raise DataError(f"{place} is nested too deeply.") from None
    if not may_lack and any(cells) and all(text is None for text in texts):
        raise DataError(
            f"{source}: no record has text in {path!r}. Name the field by a dotted path, as in {name}.body."
        )
    return pa.array([text and text.encode(errors="replace") for text in texts], pa.string())


def _text_in(value: Any, path: list[str], joins_lists: bool, place: str, is_part: bool = False) -> str | None:
    if value is None or isinstance(value, str):
        return None if path and not is_part else value
    if isinstance(value, list) and joins_lists:
        # Strings between objects are one text with inline formatting, as Telegram writes it.
        separator = "" if {str, dict} <= set(map(type, value)) else "\n"
        return separator.join(filter(None, [_text_in(part, path, True, place, True) for part in value])) or None
    if isinstance(value, dict) and path:
        return _text_in(value.get(path[0]), path[1:], joins_lists, place, is_part) or None
    if isinstance(value, dict) and is_part:
        texts = [_text_in(value[key], path, joins_lists, place, True) for key in _PART_KEYS if key in value]
        return "\n".join(filter(None, texts)) or None
    if isinstance(value, dict | list):
        raise DataError(f"{place} is not text but a nested value with {listed(list(value))}. Use a dotted path.")
    return None if path and not is_part else str(value)


def text_column(table: Any, paths: Sequence[str], source: str, may_lack: bool = False) -> Any:
    """The texts of one column, or of several with a line break between them."""
    return functools.reduce(_joined, (_texts(table, path, source, may_lack) for path in paths))


def _texts(table: Any, path: str, source: str, may_lack: bool) -> Any:
    values = column(table, path, source, joins_lists=True, may_lack=may_lack)
    if pa.types.is_nested(values.type):
        raise DataError(
            f"{source}: {path} is not text but {values.type}. Name a field in it, as in --text {path}.body."
        )
    try:
        return values if values.type == pa.string() else values.cast(pa.large_string())
    except pa.ArrowException as error:
        raise DataError(f"{source}: {path} holds {values.type} values that are not text: {error}") from None


def _joined(*pair: Any) -> Any:
    first, second, separator = (part.cast(pa.large_string()) for part in (*pair, pa.scalar("\n")))
    filled = [pc.if_else(pc.equal(part, ""), None, part) for part in (first, second)]
    return pc.coalesce(pc.binary_join_element_wise(*filled, separator), *filled, first, second)


def guess_text(table: Any, source: str) -> str:
    names = table.schema.names
    candidates = [name for name in names if plain(name) in TEXT_NAMES]
    candidates = candidates or [name for name in names if plain(name) in _CHAT_NAMES and not _is_flat(table[name])]
    if len(candidates) != 1:
        candidates = [name for name in candidates or names if _is_prose(table[name])] or candidates
    if len(names) == 1:
        candidates = names
    if len(candidates) != 1:
        raise DataError(
            f"{source}: which column holds the text? Pass --text with one of: {listed(candidates or names)}."
        )
    words = len(candidates[0].split())
    if words > 3 or (words > 1 and (any(map(_NUMBER.fullmatch, names)) or candidates[0].endswith((".", "!")))):
        raise DataError(
            f"{source} seems to have no header: its first row holds {listed(candidates)}. "
            "Add a row of column names, or pass that name to --text."
        )
    return candidates[0]


def guess_label(table: pa.Table, others: Sequence[str], source: str) -> str:
    names = [name for name in table.schema.names if name not in others]
    candidates = [name for name in names if plain(name) in _LABEL_NAMES] or [
        name for name in names if _is_class(table[name])
    ]
    if not names:
        raise DataError(f"{source} has no label column: every column is in use for something else.")
    if len(candidates) != 1:
        raise DataError(
            f"{source}: which column holds the label? Pass --label with one of: {listed(candidates or names)}."
        )
    return candidates[0]


def _is_prose(values: Any) -> bool:
    if values.type not in (pa.string(), pa.large_string()):
        return False
    sample = [text for text in values[:500].to_pylist() if text]
    wordy = sum(
        any(map(str.isalpha, text)) and (text.count(" ") >= 2 or (len(text) > 8 and not text.isascii()))
        for text in sample
    )
    return wordy > 0.3 * len(sample)


def _is_flat(values: Any) -> bool:
    return not (pa.types.is_nested(values.type) or is_json(values.type) or pa.types.is_null(values.type))


def _is_class(values: Any) -> bool:
    return _is_flat(values) and 2 <= len(values.drop_null().unique()) <= min(20, len(values) / 2)


def listed(names: Sequence[Any], most: int = 20) -> str:
    shown = ", ".join(repr(name[:40] if isinstance(name, str) else name) for name in names[:most])
    return shown + (f" and {len(names) - most:,} more" if len(names) > most else "")
