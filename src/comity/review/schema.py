"""The feedback file's tables. docs/reference.md describes them."""

import sqlite3

APPLICATION_ID = int.from_bytes(b"cmty")

# Step N takes a file from schema N - 1 to N, and a new file takes them all. Never edit one that has been released.
MIGRATIONS = (
    (
        """CREATE TABLE comments (
            id INTEGER PRIMARY KEY AUTOINCREMENT,
            text TEXT NOT NULL UNIQUE,
            community TEXT,
            updated TEXT NOT NULL
        )""",
        """CREATE TABLE labels (
            comment INTEGER NOT NULL REFERENCES comments ON DELETE CASCADE,
            label TEXT NOT NULL,
            value REAL NOT NULL CHECK (value BETWEEN 0 AND 1),
            exclusive INTEGER NOT NULL,
            PRIMARY KEY (comment, label)
        )""",
    ),
    (
        "ALTER TABLE comments ADD COLUMN random INTEGER NOT NULL DEFAULT 0",
        """CREATE TABLE decisions (
            id INTEGER PRIMARY KEY AUTOINCREMENT,
            comment INTEGER NOT NULL REFERENCES comments ON DELETE CASCADE,
            labels TEXT NOT NULL,
            exclusive INTEGER NOT NULL,
            token TEXT UNIQUE,
            made TEXT NOT NULL
        )""",
        "CREATE INDEX decisions_by_comment ON decisions (comment)",
        # Schema 1 did not tell corrections from suggestions, so these get no token and are only learnt from.
        """INSERT INTO decisions (comment, labels, exclusive, made)
            SELECT comment, json_group_object(label, value), exclusive, updated
            FROM labels JOIN comments ON id = comment GROUP BY comment, exclusive""",
        """CREATE TABLE corrections (
            revision INTEGER PRIMARY KEY AUTOINCREMENT,
            comment INTEGER NOT NULL UNIQUE,
            digest TEXT,
            labels TEXT
        )""",
        """CREATE TABLE queue (
            id INTEGER PRIMARY KEY AUTOINCREMENT,
            lot INTEGER NOT NULL,
            urgency REAL NOT NULL,
            doubt REAL NOT NULL,
            expires REAL,
            comment INTEGER REFERENCES comments ON DELETE CASCADE,
            origin TEXT,
            text TEXT NOT NULL
        )""",
        "CREATE UNIQUE INDEX queue_by_lot ON queue (lot)",
        "CREATE INDEX queue_by_urgency ON queue (urgency DESC) WHERE comment IS NULL",
        "CREATE INDEX queue_by_doubt ON queue (doubt DESC) WHERE comment IS NULL",
        "CREATE INDEX queue_live ON queue (urgency) WHERE comment IS NULL AND expires IS NOT NULL",
        "CREATE INDEX queue_by_expiry ON queue (expires) WHERE expires IS NOT NULL",
        "CREATE INDEX queue_by_comment ON queue (comment) WHERE comment IS NOT NULL",
        """CREATE TABLE holds (
            item INTEGER NOT NULL,
            moderator TEXT NOT NULL,
            skipped INTEGER NOT NULL,
            until REAL NOT NULL,
            PRIMARY KEY (item, moderator)
        )""",
        # Counts are kept, because counting a million rows takes longer than a moderator should wait.
        """CREATE TABLE queue_state (
            waiting INTEGER NOT NULL,
            live INTEGER NOT NULL,
            model TEXT,
            stale INTEGER NOT NULL
        )""",
        "INSERT INTO queue_state VALUES (0, 0, NULL, 0)",
        """CREATE TRIGGER count_queued AFTER INSERT ON queue WHEN new.comment IS NULL BEGIN
            UPDATE queue_state SET waiting = waiting + 1, live = live + (new.expires IS NOT NULL);
        END""",
        """CREATE TRIGGER count_dropped AFTER DELETE ON queue WHEN old.comment IS NULL BEGIN
            UPDATE queue_state SET waiting = waiting - 1, live = live - (old.expires IS NOT NULL);
        END""",
        """CREATE TRIGGER count_changed AFTER UPDATE OF comment, expires ON queue BEGIN
            UPDATE queue_state SET
                waiting = waiting + (new.comment IS NULL) - (old.comment IS NULL),
                live = live + (new.comment IS NULL AND new.expires IS NOT NULL)
                    - (old.comment IS NULL AND old.expires IS NOT NULL);
        END""",
        # The rows of files whose lots come before that of any which still waits. All were decided, in whatever order,
        # so they are a fair sample. A random choice among the rows left by the other orders would not be.
        """CREATE VIEW drawn AS SELECT comment FROM queue INDEXED BY queue_by_lot
            WHERE comment IS NOT NULL AND expires IS NULL AND lot < coalesce((
                SELECT lot FROM queue INDEXED BY queue_by_lot
                WHERE comment IS NULL AND expires IS NULL AND id NOT IN (SELECT item FROM holds WHERE skipped)
                ORDER BY lot LIMIT 1
            ), 1e19)""",
    ),
)


def version_of(database: sqlite3.Connection) -> int:
    return database.execute("PRAGMA user_version").fetchone()[0]


def migrate(database: sqlite3.Connection) -> None:
    """Call this within a transaction, so that a file takes every step or none."""
    for step in MIGRATIONS[version_of(database) :]:
        for statement in step:
            database.execute(statement)
    database.execute(f"PRAGMA application_id={APPLICATION_ID}")
    database.execute(f"PRAGMA user_version={len(MIGRATIONS)}")
