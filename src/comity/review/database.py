"""The SQLite file that holds labels and the queue.

It keeps a rollback journal. With a write-ahead log, a copy of the one file would lack the latest decisions.
"""

import hashlib
import os
import sqlite3
import threading
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import Self

from comity.errors import DataError
from comity.review import schema

# On macOS, a write reaches only the drive's cache without fullfsync.
_PRAGMAS = ("synchronous=EXTRA", "fullfsync=ON", "foreign_keys=ON", "secure_delete=ON", "cache_size=-32000")


class Database:
    """Safe to use from several threads and processes. A write has reached the disk when its transaction ends.

    An older file is upgraded if `create` or `upgrade` is given. Otherwise it is left as it is, and can only be read.
    """

    def __init__(self, path: str | os.PathLike[str], *, create: bool = True, upgrade: bool = False) -> None:
        self.path, self._lock = Path(path), threading.Lock()
        if not create and not self.path.is_file():
            raise DataError(f"There is no feedback file {path}.")
        if not self.path.exists():
            self.path.parent.mkdir(parents=True, exist_ok=True)
            self.path.touch(0o600)  # it will hold what people wrote
        with self._explained():
            self._connection = _connect(path)
            if self._is_current(may_be_blank=create):
                return
            if is_copy := not (create or upgrade):
                file, self._connection = self._connection, _connect(":memory:")
                file.backup(self._connection)
                file.close()
            with self.writing() as database:
                schema.migrate(database)
            self._connection.execute(f"PRAGMA query_only={is_copy}")

    @contextmanager
    def reading(self) -> Iterator[sqlite3.Connection]:
        with self._lock, self._explained(), self._connection:
            self._connection.execute("BEGIN")
            yield self._connection

    @contextmanager
    def writing(self) -> Iterator[sqlite3.Connection]:
        with self._lock, self._explained(), self._connection:
            self._connection.execute("BEGIN IMMEDIATE")
            yield self._connection

    def close(self) -> None:
        with self._lock:
            self._connection.close()

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *error: object) -> None:
        self.close()

    def _is_current(self, may_be_blank: bool) -> bool:
        with self.reading() as database:
            if may_be_blank and not database.execute("SELECT 1 FROM sqlite_master").fetchone():
                return False
            if database.execute("PRAGMA application_id").fetchone()[0] != schema.APPLICATION_ID:
                raise DataError(f"{self.path} is not a comity feedback file.")
            if (version := schema.version_of(database)) > len(schema.MIGRATIONS):
                raise DataError(f"{self.path} was written by a newer release of comity. Upgrade comity to open it.")
        return version == len(schema.MIGRATIONS)

    @contextmanager
    def _explained(self) -> Iterator[None]:
        try:
            yield
        except sqlite3.Error as error:
            raise DataError(f"Cannot use {self.path} for feedback: {error}.") from None


def _connect(path: str | os.PathLike[str]) -> sqlite3.Connection:
    connection = sqlite3.connect(path, timeout=30, isolation_level=None, check_same_thread=False)
    for pragma in _PRAGMAS:
        connection.execute(f"PRAGMA {pragma}")
    return connection


def storable(text: str) -> str:
    """SQLite takes no half of an emoji."""
    return text if text.isascii() else text.encode(errors="replace").decode()


def digest_of(text: str) -> str:
    return hashlib.blake2s(text.encode(errors="replace"), digest_size=16).hexdigest()


def lot_of(text: str) -> int:
    """Tells a text from others in the queue, and gives it a random place among them."""
    return int(digest_of(text)[:16], 16) - 2**63
