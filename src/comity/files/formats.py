"""What a file's name says about it, and the options that say more."""

import os
from dataclasses import dataclass
from pathlib import Path

from comity.errors import SettingsError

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
_COMPRESSIONS = {".gz": "gz", ".zst": "zst", ".zstd": "zst", ".bz2": "bz2", ".xz": "xz", ".zip": "zip"}


@dataclass(frozen=True)
class ReadOptions:
    """What settles a file that is ambiguous. `columns` are names that its header is known to hold."""

    format: str | None = None
    encoding: str | None = None
    delimiter: str | None = None
    sheet: str | None = None
    skip_bad_rows: bool = False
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
