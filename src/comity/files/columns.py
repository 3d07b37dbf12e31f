"""Finding the header, and the columns that hold texts and labels."""

import json
import re
from collections import Counter
from collections.abc import Sequence
from typing import Any

import pyarrow as pa
import pyarrow.compute as pc

from comity.errors import DataError

TEXT_NAMES = frozenset(["text", "comment", "comments", "commenttext", "tweet", "message", "body", "content", "post"])
_LABEL_NAMES = frozenset(["label", "labels", "class", "target", "category", "toxic", "toxicity", "istoxic"])


def plain(name: str | None) -> str:
    """A name without its letter case, spaces, underscores and hyphens."""
    return re.sub(r"[\s_-]+", "", (name or "").casefold())


def named_header(rows: Sequence[Sequence[str | None]], wanted: Sequence[str]) -> int | None:
    """The first row that holds a wanted name, or else a usual name for the text column."""
    names = {plain(name) for name in wanted} or TEXT_NAMES
    return next((index for index, row in enumerate(rows[:30]) if not names.isdisjoint(map(plain, row))), None)


def header_row(rows: Sequence[Sequence[str | None]], wanted: Sequence[str]) -> int:
    """Which row is the header. Titles above it are told by having fewer cells filled than the table has."""
    filled = [sum(bool(plain(cell)) for cell in row) for row in rows]
    usual = Counter(filter(None, filled)).most_common(1)[0][0]
    first_full = next(index for index, count in enumerate(filled) if count >= max(usual - 1, min(usual, 2)))
    named = named_header(rows, wanted)
    if named is None:
        return first_full
    # A title may itself be the word "Comments".
    if filled[named] == 1 and named < first_full and named_header([rows[first_full]], wanted) == 0:
        return first_full
    return named if wanted or named <= first_full + 3 else first_full


def distinct_names(names: Sequence[str | None]) -> list[str]:
    result: list[str] = []
    for name in names:
        result.append(unused_name((name or "").strip(), result))
    return result


def unused_name(name: str, taken: Sequence[str]) -> str:
    candidates = (name if count == 1 else f"{name}_{count}" for count in range(1, len(taken) + 2))
    return next(candidate for candidate in candidates if candidate not in taken)


def find_column(names: Sequence[str], wanted: str) -> str | None:
    return wanted if wanted in names else next((name for name in names if plain(name) == plain(wanted)), None)


def column(table: Any, path: str, source: str) -> Any:
    """A column by name, or a nested field by a dotted path."""
    names = table.schema.names
    name, rest = find_column(names, path), []
    if name is None and "." in path:
        first, *rest = path.split(".")
        name = find_column(names, first)
    if name is None:
        raise DataError(f"{source} has no column {path!r}. Its columns are: {listed(names)}.")
    values = table[name]
    if is_json(values.type):
        return _from_json(values, rest)
    for part in rest:
        if not pa.types.is_struct(values.type) or values.type.get_field_index(part) < 0:
            raise DataError(f"{source} has no field {path!r}: {name} is {values.type}.")
        values = pc.struct_field(values, part)
    return values


def text_column(table: Any, path: str, source: str) -> Any:
    values = column(table, path, source)
    if values.type in (pa.string(), pa.large_string()):
        return values
    if pa.types.is_nested(values.type):
        raise DataError(
            f"{source}: {path} is not text but {values.type}. Name a field in it, as in --text {path}.body."
        )
    return values.cast(pa.large_string())


def is_json(kind: pa.DataType) -> bool:
    return isinstance(kind, pa.JsonType)


def _from_json(values: Any, path: list[str]) -> pa.Array:
    found = []
    for value in values.to_pylist():
        value = json.loads(value or "null")
        for part in path:
            value = value.get(part) if isinstance(value, dict) else None
        if isinstance(value, dict | list):
            raise DataError(
                f"Expected text, but found a nested value with {listed(list(map(str, value)))}. Use a dotted path."
            )
        found.append(value if value is None else str(value).encode(errors="replace"))
    if path and found and not any(found):
        raise DataError(f"No record has text in the field {'.'.join(path)!r}. Check the dotted path.")
    return pa.array(found, pa.string())


def guess_text(table: Any, source: str) -> str:
    names = table.schema.names
    candidates = [name for name in names if plain(name) in TEXT_NAMES]
    if len(candidates) != 1:
        candidates = [name for name in candidates or names if _is_prose(table[name])] or candidates
    if len(names) == 1:
        candidates = names
    if len(candidates) != 1:
        raise DataError(
            f"{source}: which column holds the text? Pass --text with one of: {listed(candidates or names)}."
        )
    if len(candidates[0].split()) > 3:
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
    if len(candidates) != 1:
        raise DataError(
            f"{source}: which column holds the label? Pass --label with one of: {listed(candidates or names)}."
        )
    return candidates[0]


def _is_prose(values: Any) -> bool:
    if values.type not in (pa.string(), pa.large_string(), pa.string_view()):
        return False
    sample = [text for text in values[:500].to_pylist() if text]
    wordy = sum(
        any(map(str.isalpha, text)) and (text.count(" ") >= 2 or (len(text) > 8 and not text.isascii()))
        for text in sample
    )
    return wordy > 0.3 * len(sample)


def _is_class(values: Any) -> bool:
    is_flat = not (pa.types.is_nested(values.type) or is_json(values.type) or pa.types.is_null(values.type))
    return is_flat and 2 <= len(values.drop_null().unique()) <= min(20, len(values) / 2)


def listed(names: Sequence[Any], most: int = 20) -> str:
    shown = ", ".join(repr(name[:40] if isinstance(name, str) else name) for name in names[:most])
    return shown + (f" and {len(names) - most:,} more" if len(names) > most else "")
