"""Which files to read, and what their names say about them."""

import glob
import os
from collections.abc import Iterable
from dataclasses import dataclass
from pathlib import Path

from comity.errors import DataError, SettingsError

STANDARD_STREAM = "-"
MAX_RECORD_BYTES = 16 * 2**20
MAX_WHOLE_FILE_BYTES = 256 * 2**20
"""For JSON arrays and workbooks, which cannot be read a piece at a time."""

FORMATS = ("csv", "tsv", "jsonl", "json", "parquet", "feather", "xlsx", "txt")
_SUFFIXES = {name: name for name in FORMATS} | {
    "tab": "tsv",
    "ndjson": "jsonl",
    "pq": "parquet",
    "arrow": "feather",
    "xlsm": "xlsx",
    "text": "txt",
    "db": "feedback",
    "sqlite": "feedback",
    "sqlite3": "feedback",
}
_COMPRESSIONS = {".gz": "gzip", ".zst": "zstd", ".zstd": "zstd"}


@dataclass(frozen=True)
class ReadOptions:
    """What settles a file that is ambiguous. `columns` are names that its header is known to hold."""

    format: str | None = None
    encoding: str | None = None
    delimiter: str | None = None
    sheet: str | None = None
    columns: tuple[str, ...] = ()

    def __post_init__(self) -> None:
        if self.format not in (None, *FORMATS):
            raise SettingsError(f"There is no format {self.format!r}. Choose from: {', '.join(FORMATS)}.")
        if self.delimiter in ("tab", r"\t"):
            object.__setattr__(self, "delimiter", "\t")
        if self.delimiter is not None and (len(self.delimiter.encode()) != 1 or self.delimiter in '"\r\n'):
            raise SettingsError(f"The delimiter must be one ASCII character, or 'tab'; got {self.delimiter!r}.")
        try:
            b"\0\0\0\0".decode(self.encoding or "utf-8")
        except LookupError:
            raise SettingsError(f"There is no encoding {self.encoding!r}. Try utf-8, utf-16 or cp1252.") from None


def compression_of(path: str | os.PathLike[str]) -> str | None:
    return _COMPRESSIONS.get(Path(path).suffix.lower())


def format_of(path: str | os.PathLike[str]) -> str | None:
    name = Path(path).with_suffix("") if compression_of(path) else Path(path)
    return _SUFFIXES.get(name.suffix.lower().lstrip("."))


def find_files(patterns: Iterable[str | os.PathLike[str]]) -> list[str]:
    """Paths, globs and folders as a list of files. A folder gives its data files, at any depth."""
    files = []
    for pattern in map(str, patterns):
        is_literal = pattern == STANDARD_STREAM or Path(pattern).exists()
        found = []
        for match in [pattern] if is_literal else sorted(glob.glob(pattern, recursive=True)):  # noqa: PTH207
            found += _data_files(Path(match)) if match != STANDARD_STREAM and Path(match).is_dir() else [match]
        if not found:
            raise DataError(f"{pattern} holds no data files." if is_literal else f"There is no file {pattern}.")
        files += found
    return list(dict.fromkeys(files))


def _data_files(folder: Path) -> list[str]:
    # Names that start with these are hidden, or a tool's own bookkeeping (Spark, Excel).
    return [
        str(path)
        for path in sorted(folder.rglob("*"))
        if path.is_file() and format_of(path) and not any(part[0] in "._~" for part in path.relative_to(folder).parts)
    ]
