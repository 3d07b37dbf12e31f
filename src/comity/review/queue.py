"""Texts that wait for a moderator. One leaves when it gets a label by any route, and comes back if that is undone."""

import sqlite3
import time
from collections.abc import Sequence
from itertools import chain
from typing import Literal, NamedTuple

from comity.model.model import Model
from comity.review.database import Database, lot_of, storable
from comity.review.ranking import most_useful, rank_verdicts

Order = Literal["worst", "useful"]
HOLD_SECONDS = 300
"""How long the text on one moderator's screen is kept from the others."""
SKIP_SECONDS = 86_400
RANDOM_EVERY = 5
MAX_CHARACTERS = 50_000

# One statement for many rows, because each statement takes the interpreter lock back from scoring.
_ROWS_AT_ONCE = 1000
_RERANKED_AT_ONCE = 200
# Candidates come from every level of doubt, or a flood of near copies would crowd out all others.
_LEVELS = ((1, 96), *((tenth / 10, 16) for tenth in range(9, 0, -1)))
_REMEMBERED, _COMPARED_CHARACTERS = 200, 500
_IS_FREE = """comment IS NULL AND id NOT IN (
    SELECT item FROM holds WHERE until > :now AND skipped = (moderator = :moderator))"""
_MARK_RANDOM = "UPDATE comments SET random = 1 WHERE id IN drawn"


class Entry(NamedTuple):
    text: str
    urgency: float
    doubt: float
    origin: str | None = None


class Item(NamedTuple):
    id: int
    text: str
    origin: str | None
    is_random: bool


class Queue:
    def __init__(self, database: Database) -> None:
        self._database = database

    def add_backlog(self, entries: Sequence[Entry]) -> None:
        """Rows of a file, which wait until they are decided."""
        with self._database.writing() as database:
            database.execute(_MARK_RANDOM)  # the new rows draw lots among the old
            _insert(database, entries, None)

    def add_live(self, entries: Sequence[Entry], seconds: float, limit: int) -> int:
        """Texts that are erased after a time, and the least urgent sooner. Return how many had to make room."""
        with self._database.writing() as database:
            _insert(database, entries, time.time() + seconds)
            return database.execute(
                "DELETE FROM queue WHERE id IN (SELECT id FROM queue INDEXED BY queue_live "
                "WHERE comment IS NULL AND expires IS NOT NULL ORDER BY urgency "
                "LIMIT max(0, (SELECT live FROM queue_state) - ?))",
                (limit,),
            ).rowcount

    def urgency_to_beat(self, limit: int) -> float:
        """What a live text must exceed to get a place."""
        with self._database.reading() as database:
            least = database.execute(
                "SELECT urgency FROM queue INDEXED BY queue_live WHERE comment IS NULL AND expires IS NOT NULL "
                "AND (SELECT live FROM queue_state) >= ? ORDER BY urgency LIMIT 1",
                (limit,),
            ).fetchone()
        return least[0] if least else -1.0

    def waiting(self) -> int:
        with self._database.reading() as database:
            return database.execute("SELECT waiting FROM queue_state").fetchone()[0]

    def sample(self, size: int) -> list[str]:
        """Texts of files that have no label yet, at random: from the last lots, as moderators draw the first."""
        with self._database.reading() as database:
            rows = database.execute(
                "SELECT text FROM queue INDEXED BY queue_by_lot WHERE comment IS NULL AND expires IS NULL "
                "ORDER BY lot DESC LIMIT ?",
                (size,),
            )
            return [text for (text,) in rows]

    def take(self, model: Model, moderator: str, order: Order, wanted: int | None = None) -> Item | None:
        """The `wanted` item if it is free, or else the next. It is held in place of the moderator's last."""
        who = {"moderator": moderator, "wanted": wanted, "now": time.time()}
        with self._database.writing() as database:
            database.execute(
                "DELETE FROM holds WHERE moderator = :moderator AND (NOT skipped OR item = :wanted) OR until < :now",
                who,
            )
            item, drawn = _first(database, who, "WHERE id = :wanted AND {}"), None
            if item is None and order == "useful":
                drawn = _drawn(database, who)
                item = drawn or _most_useful(database, who, model)
            item = item or _first(database, who, "INDEXED BY queue_by_urgency WHERE {} ORDER BY urgency DESC, id")
            if item is None:
                return None
            database.execute("REPLACE INTO holds VALUES (?, ?, 0, ?)", (item, moderator, time.time() + HOLD_SECONDS))
            text, origin = database.execute("SELECT text, origin FROM queue WHERE id = ?", (item,)).fetchone()
        return Item(item, text, origin, is_random=drawn is not None)

    def skip(self, moderator: str, item: int) -> None:
        """Leave an item to the other moderators, for a day."""
        with self._database.writing() as database:
            database.execute("REPLACE INTO holds VALUES (?, ?, 1, ?)", (item, moderator, time.time() + SKIP_SECONDS))

    def forget_skips(self, moderator: str) -> None:
        with self._database.writing() as database:
            database.execute("DELETE FROM holds WHERE moderator = ? AND skipped", (moderator,))

    def expire(self) -> None:
        with self._database.reading() as database:
            is_due = database.execute("SELECT 1 FROM queue WHERE expires < ?", (time.time(),)).fetchone()
        if is_due:
            with self._database.writing() as database:
                database.execute("DELETE FROM queue WHERE expires < ?", (time.time(),))

    def clear(self) -> int:
        """Erase every text that waits, and return their number. Labels stay."""
        with self._database.writing() as database:
            database.execute(_MARK_RANDOM)
            [waiting] = database.execute("SELECT waiting FROM queue_state").fetchone()
            database.execute("DELETE FROM queue")
            database.execute("DELETE FROM holds")
        return waiting

    def adopt(self, model: Model) -> None:
        """If another model ranked the queue, leave all its rows to `rerank`."""
        with self._database.writing() as database:
            database.execute(
                "UPDATE queue_state SET model = :new, stale = (SELECT coalesce(max(id), 0) FROM queue) "
                "WHERE model IS NOT :new",
                {"new": model.fingerprint},
            )

    def rerank(self, model: Model) -> bool:
        """Do a little of what `adopt` left, so that nobody waits long for the file. Return whether any was left."""
        with self._database.reading() as database:
            rows = database.execute(
                "SELECT id, text FROM queue WHERE id <= (SELECT stale FROM queue_state WHERE model = ?) "
                "ORDER BY id DESC LIMIT ?",
                (model.fingerprint, _RERANKED_AT_ONCE),
            ).fetchall()
        if not rows:
            return False
        ids, texts = zip(*rows, strict=True)
        urgency, doubt = rank_verdicts(model, model.check_many(list(texts), threads=1))
        with self._database.writing() as database:
            if database.execute(
                "UPDATE queue_state SET stale = ? WHERE model = ? AND stale >= ?",
                (ids[-1] - 1, model.fingerprint, ids[0]),
            ).rowcount:
                ranks = zip(urgency.tolist(), doubt.tolist(), ids, strict=True)
                database.executemany("UPDATE queue SET urgency = ?, doubt = ? WHERE id = ?", ranks)
        return True


def shortened(model: Model, text: str) -> str:
    """A text over the limit is queued as the part around its worst passage."""
    if len(text) <= MAX_CHARACTERS:
        return text
    worst = model.check_many([text], threads=1, passages=True).worst_passages if model.decision.can_flag else None
    place = text.find(worst[0] or "") if worst else 0
    start = max(0, min(place - MAX_CHARACTERS // 2, len(text) - MAX_CHARACTERS))
    return text[start : start + MAX_CHARACTERS]


def _insert(database: sqlite3.Connection, entries: Sequence[Entry], expires: float | None) -> None:
    """A text is queued once. One that has labels counts as decided; and one from a file does not expire."""
    rows = [
        (lot_of(text), urgency, doubt, origin and storable(origin), storable(text))
        for text, urgency, doubt, origin in entries
    ]
    for start in range(0, len(rows), _ROWS_AT_ONCE):
        some = rows[start : start + _ROWS_AT_ONCE]
        database.execute(
            "INSERT INTO queue (expires, comment, lot, urgency, doubt, origin, text) "
            "SELECT ?, (SELECT id FROM comments WHERE text = column5), * "
            f"FROM (VALUES {', '.join(['(?, ?, ?, ?, ?)'] * len(some))}) WHERE true "
            "ON CONFLICT DO UPDATE SET expires = NULL WHERE excluded.expires IS NULL AND expires IS NOT NULL",
            (expires, *chain.from_iterable(some)),
        )


def _first(database: sqlite3.Connection, who: dict, clauses: str) -> int | None:
    """The braces in `clauses` stand for the condition that an item is free."""
    row = database.execute(f"SELECT id FROM queue {clauses.format(_IS_FREE)} LIMIT 1", who).fetchone()
    return row and row[0]


def _drawn(database: sqlite3.Connection, who: dict) -> int | None:
    """The next by lot, if it is the turn for one. Live texts were chosen by their scores, so are no fair sample."""
    is_turn = "SELECT waiting > live AND (SELECT count(*) + 1 FROM comments) % ? = 0 FROM queue_state"
    if not database.execute(is_turn, (RANDOM_EVERY,)).fetchone()[0]:
        return None
    return _first(database, who, "INDEXED BY queue_by_lot WHERE {} AND expires IS NULL ORDER BY lot")


def _most_useful(database: sqlite3.Connection, who: dict, model: Model) -> int | None:
    start = f"substr(text, 1, {_COMPARED_CHARACTERS})"
    level = f"SELECT id, {start}, doubt FROM queue WHERE {_IS_FREE} AND doubt <= :most ORDER BY doubt DESC LIMIT :count"
    candidates = dict.fromkeys(
        row for most, count in _LEVELS for row in database.execute(level, who | {"most": most, "count": count})
    )
    if not candidates:
        return None
    known = database.execute(
        f"SELECT * FROM (SELECT {start} FROM comments ORDER BY id DESC LIMIT {_REMEMBERED}) "
        f"UNION ALL SELECT {start} FROM holds CROSS JOIN queue ON id = item WHERE NOT skipped"
    )
    ids, texts, doubts = zip(*candidates, strict=True)
    return ids[most_useful(model, texts, doubts, [text for (text,) in known])]
