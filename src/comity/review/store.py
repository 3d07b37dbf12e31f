"""Moderators' labels. Every decision is kept, and a text's labels are what its decisions add up to."""

import json
import secrets
import sqlite3
from collections.abc import Iterable, Mapping
from datetime import UTC, datetime
from typing import Any, NamedTuple

from comity.review.database import Database, digest_of, lot_of, storable

Labels = Mapping[str, float | None]
"""None withdraws what earlier decisions said of a label."""


class Feedback(NamedTuple):
    id: int
    text: str
    labels: dict[str, float]
    community: str | None
    updated: str


class Correction(NamedTuple):
    """What now overrules the model for one comment. `digest` and `labels` are None once nothing does."""

    revision: int
    comment: int
    digest: str | None
    labels: str | None
    """As JSON."""


class PastDecision(NamedTuple):
    text: str
    labels: dict[str, float]
    undo: str
    made: str


class FeedbackStore(Database):
    def suggest(self, entries: Mapping[str, Labels], *, exclusive: bool = False, community: str | None = None) -> None:
        """Store each text's labels, all or none, only to be learnt from. The latest value or class wins."""
        with self.writing() as database:
            for text, labels in entries.items():
                _decide(database, text, labels, exclusive, community, token=None)

    def correct(
        self,
        text: str,
        labels: Labels,
        *,
        exclusive: bool = False,
        community: str | None = None,
        request_id: str | None = None,
    ) -> tuple[str, Correction]:
        """Store labels that also overrule the model for this text. The string is the token that undoes that.

        Sent again with the same `request_id`, they are still one decision.
        """
        token = digest_of(json.dumps([request_id or secrets.token_hex(), text, labels], sort_keys=True))
        with self.writing() as database:
            stored = database.execute("SELECT comment FROM decisions WHERE token = ?", (token,)).fetchone()
            comment = stored[0] if stored else _decide(database, text, labels, exclusive, community, token)
            return token, _revise(database, comment, text)

    def undo(self, token: str) -> Correction | None:
        """Leave things as if that decision had never been made. None if there is no such decision."""
        with self.writing() as database:
            found = database.execute(
                "SELECT comment, text FROM decisions JOIN comments ON comments.id = comment WHERE token = ?",
                (storable(token),),
            ).fetchone()
            if not found:
                return None
            comment, text = found
            database.execute("DELETE FROM decisions WHERE token = ?", (token,))
            database.execute("DELETE FROM labels WHERE comment = ?", (comment,))
            rest = database.execute(
                "SELECT labels, exclusive, made FROM decisions WHERE comment = ? ORDER BY id", (comment,)
            ).fetchall()
            for labels, exclusive, _ in rest:
                _set_labels(database, comment, json.loads(labels), exclusive)
            if rest:
                database.execute("UPDATE comments SET updated = ? WHERE id = ?", (rest[-1][2], comment))
            else:
                database.execute("UPDATE queue SET comment = NULL WHERE comment = ?", (comment,))
                database.execute("DELETE FROM comments WHERE id = ?", (comment,))
            return _revise(database, comment, text)

    def delete(self, ids: Iterable[int]) -> int:
        """Erase entries, text and all. Return how many there were."""
        deleted = 0
        with self.writing() as database:
            for comment in ids:
                if abs(comment) < 2**63 and database.execute("DELETE FROM comments WHERE id = ?", (comment,)).rowcount:
                    deleted += 1
                    _revise(database, comment, "")
        return deleted

    def corrections(self, after: int = 0) -> list[Correction]:
        """Those that have changed since a revision, in order."""
        with self.reading() as database:
            rows = database.execute("SELECT * FROM corrections WHERE revision > ? ORDER BY revision", (after,))
            return [Correction(*row) for row in rows]

    def latest_decisions(self, limit: int, characters: int) -> list[PastDecision]:
        """Those that can be undone, newest first, with the start of each text."""
        with self.reading() as database:
            rows = database.execute(
                "SELECT substr(text, 1, ?), labels, token, made FROM decisions JOIN comments ON comments.id = comment "
                "WHERE +token IS NOT NULL ORDER BY decisions.id DESC LIMIT ?",
                (characters, limit),
            )
            return [PastDecision(text, _given(json.loads(labels)), token, made) for text, labels, token, made in rows]

    def count(self) -> int:
        with self.reading() as database:
            return database.execute("SELECT count(*) FROM comments").fetchone()[0]

    def entries(self, after: int = 0, limit: int | None = None) -> list[Feedback]:
        """Feedback in order of id."""
        with self.reading() as database:
            return _entries(database, after, limit)

    def training_table(self) -> Any:
        """An Arrow table: `id`, `text`, and then a `label` column of classes or a column for each label.

        If some rows are a fair sample of the files that were reviewed, a last column, `random`, says which.
        """
        import pyarrow as pa

        with self.reading() as database:
            entries = _entries(database, 0, None)
            kinds = dict(database.execute("SELECT DISTINCT label, exclusive FROM labels ORDER BY label"))
            drawn = {id_ for (id_,) in database.execute("SELECT id FROM comments WHERE random OR id IN drawn")}
        columns = {
            "id": [entry.id for entry in entries],
            "text": pa.array([entry.text for entry in entries], pa.string()),
        }
        classes = {label for label, exclusive in kinds.items() if exclusive}
        if classes:
            columns["label"] = [
                max(classes & set(entry.labels), key=entry.labels.__getitem__, default=None) for entry in entries
            ]
        columns |= {label: [entry.labels.get(label) for entry in entries] for label in kinds if label not in classes}
        if drawn:
            columns.setdefault("random", [entry.id in drawn for entry in entries])
        return pa.table(columns)


def _entries(database: sqlite3.Connection, after: int, limit: int | None) -> list[Feedback]:
    rows = database.execute(
        "SELECT id, text, community, updated, label, value FROM "
        "(SELECT * FROM comments WHERE id > ? ORDER BY id LIMIT ?) JOIN labels ON comment = id ORDER BY id, label",
        (after, -1 if limit is None else limit),
    )
    entries: dict[int, Feedback] = {}
    for comment, text, community, updated, label, value in rows:
        entries.setdefault(comment, Feedback(comment, text, {}, community, updated)).labels[label] = value
    return list(entries.values())


def _decide(
    database: sqlite3.Connection, text: str, labels: Labels, exclusive: bool, community: str | None, token: str | None
) -> int:
    now = datetime.now(UTC).isoformat(timespec="seconds")
    [(comment,)] = database.execute(
        "INSERT INTO comments (text, community, updated) VALUES (?, ?, ?) ON CONFLICT (text) DO UPDATE "
        "SET community = coalesce(excluded.community, community), updated = excluded.updated RETURNING id",
        (storable(text), community and storable(community), now),
    ).fetchall()
    database.execute(
        "INSERT INTO decisions (comment, labels, exclusive, token, made) VALUES (?, ?, ?, ?, ?)",
        (comment, json.dumps(labels), exclusive, token, now),
    )
    _set_labels(database, comment, labels, exclusive)
    database.execute("UPDATE queue SET comment = ? WHERE lot = ?", (comment, lot_of(text)))
    return comment


def _given(labels: Labels) -> dict[str, float]:
    return {label: value for label, value in labels.items() if value is not None}


def _set_labels(database: sqlite3.Connection, comment: int, labels: Labels, exclusive: bool) -> None:
    if exclusive:
        database.execute("DELETE FROM labels WHERE comment = ? AND exclusive", (comment,))
    database.executemany("DELETE FROM labels WHERE comment = ? AND label = ?", [(comment, label) for label in labels])
    values = [(comment, label, value, exclusive) for label, value in _given(labels).items()]
    database.executemany("INSERT INTO labels VALUES (?, ?, ?, ?)", values)


def _revise(database: sqlite3.Connection, comment: int, text: str) -> Correction:
    """Bring a comment's correction into line with its decisions, under a new revision."""
    merged: dict[str, float] = {}
    for labels, exclusive in database.execute(
        "SELECT labels, exclusive FROM decisions WHERE comment = ? AND token IS NOT NULL ORDER BY id", (comment,)
    ):
        merged = _given(json.loads(labels) if exclusive else merged | json.loads(labels))
    state = (digest_of(text), json.dumps(merged)) if merged else (None, None)
    [row] = database.execute(
        "REPLACE INTO corrections VALUES (NULL, ?, ?, ?) RETURNING *", (comment, *state)
    ).fetchall()
    return Correction(*row)
