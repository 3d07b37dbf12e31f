"""Label cells as people write them, turned into classes or numbers."""

import math
import re
import unicodedata
from collections import Counter
from collections.abc import Sequence
from typing import Any

import numpy as np
from numpy.typing import NDArray

from comity.errors import DataError
from comity.files.columns import listed, plain

MAX_CLASSES = 100
_NUMBER = re.compile(r"[+-]?(0|[1-9]\d*)([.,]\d+)?([eE][+-]?\d+)?")
_TRUTHS = {"true": 1, "false": 0}
_ANSWERS = {"yes": 1, "no": 0, "y": 1, "n": 0}
_UNKNOWN = frozenset(["", "nan", "na", "n/a", "#n/a", "null"])
_HARMLESS = re.compile(
    r"neither|normal|ok|okay|clean|harmless|benign|civil|fine|safe|none|neutral|ham|acceptable|approved|nothate"
    r"|(non|not|no)(toxic|hate|hateful|hatespeech|offensive|abusive|abuse|rude|spam|harmful)"
)


def tidy(cells: Sequence[Any]) -> list[Any]:
    """One value for each way of writing the same thing: `1`, `1.0` and `TRUE`, or `Toxic` and ` toxic`.

    Empty cells become None. If any cell is a word, all are: numbers mixed with words are names too.
    """
    counts = Counter(cells)
    meanings = {cell: _meaning(cell) for cell in counts}
    if any(isinstance(meaning, str) for meaning in meanings.values()):
        spellings: dict[Any, str | None] = {None: None}
        for cell in sorted(counts, key=lambda cell: (-counts[cell], str(cell).strip().swapcase())):
            spellings.setdefault(meanings[cell], str(cell).strip())
        meanings = {cell: spellings[meaning] for cell, meaning in meanings.items()}
    return [meanings.get(cell) for cell in cells]


def _meaning(cell: Any) -> Any:
    if isinstance(cell, str):
        cell = " ".join(unicodedata.normalize("NFKC", cell).casefold().split())
        if cell in _UNKNOWN:
            return None
        if not _NUMBER.fullmatch(cell):
            return _TRUTHS.get(cell, cell)
        cell = int(cell) if cell.lstrip("+-").isdigit() and len(cell) < 100 else float(cell.replace(",", "."))
    if isinstance(cell, float):
        return None if math.isnan(cell) else int(cell) if cell.is_integer() else cell
    return cell if cell is None else int(cell) if isinstance(cell, int) else _meaning(str(cell))


def numbers(values: Sequence[Any], name: str, within_unit: bool = False) -> NDArray:
    """Tidied cells as floats, NaN where unknown."""
    meanings = {
        value: _ANSWERS.get(plain(value), _meaning(value)) if isinstance(value, str) else value for value in set(values)
    }
    wrong = {
        value
        for value, number in meanings.items()
        if isinstance(number, str) or (within_unit and number is not None and not 0 <= number <= 1)
    }
    if wrong:
        row = next(row for row, value in enumerate(values) if value in wrong)
        wanted = "0 or 1 (or a share between them)" if within_unit else "a number"
        raise DataError(
            f"Column {name!r}, row {row + 1}: found {values[row]!r}, but each cell must be {wanted}, or empty."
        )
    return np.array([meanings[value] for value in values], np.float64)


def are_shares(values: Sequence[Any]) -> bool:
    """Whether all are numbers from 0 to 1, and some lie between."""
    distinct = set(values) - {None}
    return bool(distinct - {0, 1}) and all(isinstance(value, int | float) and 0 <= value <= 1 for value in distinct)


def classes_of(values: Sequence[Any], name: str) -> list[Any]:
    """The distinct values in sorted order, if they can be classes."""
    counts = Counter(value for value in values if value is not None)
    if len(counts) > MAX_CLASSES or (len(counts) > 10 and len(counts) > counts.total() / 2):
        raise DataError(
            f"{name} has {len(counts):,} different values in {counts.total():,} rows ({listed(list(counts), 3)}), "
            "so it looks like an id or a text. Pass the column of classes as --label."
        )
    return sorted(counts)


def harmless_class(labels: Sequence[str]) -> str | None:
    """The class that is harmless beyond doubt. How common a class is says nothing about that."""
    names = [plain(label) for label in labels]
    if len(names) == 2 and set(names) in ({"0", "1"}, {"0.0", "1.0"}, {"false", "true"}, {"no", "yes"}):
        return labels[names.index(min(names))]
    found = [label for label, name in zip(labels, names, strict=True) if _HARMLESS.fullmatch(name)]
    return found[0] if len(found) == 1 else None
