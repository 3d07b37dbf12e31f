"""Moderators' labels, kept in SQLite. See docs/reference.md for the schema."""

import os
import sqlite3
import threading
from collections.abc import Iterable, Iterator, Mapping
from contextlib import contextmanager
from datetime import UTC, datetime
from pathlib import Path
from typing import Any, NamedTuple, Self

from comity.errors import DataError

SCHEMA_VERSION = 1
_APPLICATION_ID = int.from_bytes(b"cmty")
_SCHEMA = """
CREATE TABLE comments (
    id INTEGER PRIMARY KEY AUTOINCREMENT,
    text TEXT NOT NULL UNIQUE,
    community TEXT,
    updated TEXT NOT NULL
);
CREATE TABLE labels (
    comment INTEGER NOT NULL REFERENCES comments ON DELETE CASCADE,
    label TEXT NOT NULL,
    value REAL NOT NULL CHECK (value BETWEEN 0 AND 1),
    exclusive INTEGER NOT NULL,
    PRIMARY KEY (comment, label)
)
"""


class Feedback(NamedTuple):
    id: int
    text: str
    labels: dict[str, float]
    community: str | None
    updated: str


class FeedbackStore:
    """Safe to use from several threads and processes. A write has reached the disk when it returns."""

    def __init__(self, path: str | os.PathLike[str], *, create: bool = True) -> None:
        self.path, self._lock = Path(path), threading.Lock()
        if not create and not self.path.is_file():
            raise DataError(f"There is no feedback file {path}.")
        if not self.path.exists():
            self.path.parent.mkdir(parents=True, exist_ok=True)
            self.path.touch(0o600)  # it will hold what people wrote
        with self._explained():
            self._database = sqlite3.connect(path, timeout=30, isolation_level=None, check_same_thread=False)
            self._database.executescript("PRAGMA synchronous=EXTRA; PRAGMA foreign_keys=ON; PRAGMA secure_delete=ON")
        with self._transaction(writes=create) as database:
            if create and not database.execute("SELECT 1 FROM sqlite_master").fetchone():
                marks = f"PRAGMA application_id={_APPLICATION_ID}; PRAGMA user_version={SCHEMA_VERSION}"
                for statement in f"{_SCHEMA};{marks}".split(";"):
                    database.execute(statement)
            if database.execute("PRAGMA application_id").fetchone()[0] != _APPLICATION_ID:
                raise DataError(f"{path} is not a comity feedback file.")
            if database.execute("PRAGMA user_version").fetchone()[0] > SCHEMA_VERSION:
                raise DataError(f"{path} was written by a newer release of comity. Upgrade comity to open it.")

    def add(
        self, entries: Mapping[str, Mapping[str, float]], *, exclusive: bool = False, community: str | None = None
    ) -> list[int]:
        """Store each text's labels, all or none, and return the ids. The latest value or class wins."""
        ids, now = [], datetime.now(UTC).isoformat(timespec="seconds")
        with self._transaction(writes=True) as database:
            for text, labels in entries.items():
                [(comment,)] = database.execute(
                    "INSERT INTO comments (text, community, updated) VALUES (?, ?, ?) ON CONFLICT (text) DO UPDATE "
                    "SET community = coalesce(excluded.community, community), updated = excluded.updated RETURNING id",
                    (_storable(text), community and _storable(community), now),
                ).fetchall()
                if exclusive:
                    database.execute("DELETE FROM labels WHERE comment = ? AND exclusive", (comment,))
                values = [(comment, label, value, exclusive) for label, value in labels.items()]
                database.executemany("REPLACE INTO labels VALUES (?, ?, ?, ?)", values)
                ids.append(comment)
        return ids

    def entries(self, after: int = 0, limit: int | None = None) -> list[Feedback]:
        """Feedback in order of id."""
        with self._transaction(writes=False) as database:
            rows = database.execute(
                "SELECT id, text, community, updated, label, value FROM "
                "(SELECT * FROM comments WHERE id > ? ORDER BY id LIMIT ?) "
                "JOIN labels ON comment = id ORDER BY id, label",
                (after, -1 if limit is None else limit),
            ).fetchall()
        entries: dict[int, Feedback] = {}
        for comment, text, community, updated, label, value in rows:
            entries.setdefault(comment, Feedback(comment, text, {}, community, updated)).labels[label] = value
        return list(entries.values())

    def delete(self, ids: Iterable[int]) -> int:
        """Erase entries, text and all. Return how many there were."""
        with self._transaction(writes=True) as database:
            return database.executemany(
                "DELETE FROM comments WHERE id = ?", [(id_,) for id_ in ids if abs(id_) < 2**63]
            ).rowcount

    def training_table(self) -> Any:
        """An Arrow table: `id`, `text`, and then a `label` column of classes or a column for each label."""
        import pyarrow as pa

        entries = self.entries()
        with self._transaction(writes=False) as database:
            kinds = dict(database.execute("SELECT DISTINCT label, exclusive FROM labels ORDER BY label"))
        columns = {
            "id": [entry.id for entry in entries],
            "text": pa.array([entry.text for entry in entries], pa.string()),
        }
        classes = {label for label, exclusive in kinds.items() if exclusive}
        if classes:
            columns["label"] = [
                max(classes & set(entry.labels), key=entry.labels.__getitem__, default=None) for entry in entries
            ]
        return pa.table(
            columns | {label: [entry.labels.get(label) for entry in entries] for label in kinds if label not in classes}
        )

    def close(self) -> None:
        self._database.close()

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *error: object) -> None:
        self.close()

    @contextmanager
    def _transaction(self, writes: bool) -> Iterator[sqlite3.Connection]:
        with self._lock, self._explained(), self._database:
            self._database.execute("BEGIN IMMEDIATE" if writes else "BEGIN")
            yield self._database

    @contextmanager
    def _explained(self) -> Iterator[None]:
        try:
            yield
        except sqlite3.Error as error:
            raise DataError(f"Cannot use {self.path} for feedback: {error}.") from None


def _storable(text: str) -> str:
    return text.encode(errors="replace").decode()
