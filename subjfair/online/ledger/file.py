"""A ledger: events in one SQLite file, which several processes may share."""

import json
import sqlite3
from collections.abc import Iterator
from contextlib import closing, contextmanager
from datetime import UTC, datetime
from pathlib import Path
from typing import Any, NamedTuple

from subjfair.base.errors import FormatError, InputError
from subjfair.base.types import FilePath
from subjfair.online.labels import as_key

FORMAT_VERSION = 1
_APPLICATION_ID = int.from_bytes(b"SJFL")
_LOCK_SECONDS = 60
_SCHEMA = """
CREATE TABLE events (
    position INTEGER PRIMARY KEY,
    recorded TEXT NOT NULL,
    kind TEXT NOT NULL CHECK (kind IN ('setup', 'decision', 'outcome')),
    decision INTEGER CHECK (typeof(decision) = 'integer'),
    context TEXT,
    value REAL CHECK (typeof(value) IN ('real', 'null')),
    proposed REAL,
    outcome INTEGER,
    witness REAL,
    setup TEXT
)
"""


class Event(NamedTuple):
    """One thing that happened. docs/ledger.md says which fields each kind fills."""

    kind: str
    decision: int
    context: Any = None
    value: Any = None
    proposed: Any = None
    outcome: int | None = None
    witness: float | None = None
    setup: Any = None


class Ledger:
    """Reads the events that it has not seen, and appends new ones.

    It connects afresh for each transaction, so there is nothing to close, and it survives a fork.
    """

    def __init__(self, path: FilePath) -> None:
        if str(path) in ("", ":memory:"):
            raise InputError("ledger must be the path of a file. For no ledger, pass None.")
        self.path = Path(path).expanduser().resolve()
        if not self.path.parent.is_dir() or self.path.is_dir():
            raise InputError(f"Cannot keep a ledger at {path}: it must be a file in a folder.")
        with self._connect("rwc") as connection:
            self._prepare(connection)

    @contextmanager
    def transaction(self, known: list[Event]) -> Iterator[list[Event]]:
        """Extend `known` with others' events, and commit those added to the list yielded.

        No other process can write until the block ends.
        """
        with self._connect("rw") as connection:
            self._catch_up(connection, known)
            added: list[Event] = []
            yield added
            for position, event in enumerate(added, len(known) + 1):
                stored = event._replace(context=_encode(event.context), setup=_encode(event.setup))
                row = (position, datetime.now(UTC).isoformat(), *stored)
                connection.execute("INSERT INTO events VALUES (?, ?, ?, ?, ?, ?, ?, ?, ?, ?)", row)

    @contextmanager
    def _connect(self, mode: str) -> Iterator[sqlite3.Connection]:
        address = f"{self.path.as_uri()}?mode={mode}"
        try:
            with closing(
                sqlite3.connect(address, uri=True, timeout=_LOCK_SECONDS, isolation_level=None)
            ) as connection:
                connection.execute("PRAGMA synchronous = EXTRA")
                connection.execute("BEGIN IMMEDIATE")
                yield connection
                connection.execute("COMMIT")
        except sqlite3.OperationalError as error:
            raise OSError(f"Cannot use the ledger {self.path}: {error}.") from None
        except sqlite3.DatabaseError as error:
            raise FormatError(f"{self.path} is damaged, or is not a ledger: {error}.") from None

    def _prepare(self, connection: sqlite3.Connection) -> None:
        application, version, tables = connection.execute(
            "SELECT *, (SELECT count(*) FROM sqlite_master)"
            " FROM pragma_application_id, pragma_user_version"
        ).fetchone()
        # SQLite would read the missing end of a page as zeros, and so as other decisions.
        if self.path.stat().st_size % connection.execute("PRAGMA page_size").fetchone()[0]:
            raise FormatError(f"{self.path} is damaged, or is not a ledger: it is cut short.")
        if not (application or version or tables):
            connection.execute(_SCHEMA)
            connection.execute(f"PRAGMA application_id = {_APPLICATION_ID}")
            connection.execute(f"PRAGMA user_version = {FORMAT_VERSION}")
        elif application != _APPLICATION_ID:
            raise FormatError(f"{self.path} is a database, but not a subjfair ledger.")
        elif version > FORMAT_VERSION:
            raise FormatError(
                f"{self.path} has format version {version}, and this release reads up to "
                f"{FORMAT_VERSION}. Upgrade subjfair to open it."
            )

    def _catch_up(self, connection: sqlite3.Connection, known: list[Event]) -> None:
        rows = connection.execute(
            "SELECT * FROM events WHERE position >= ? ORDER BY position", (len(known),)
        )
        events = (self._read(row) for row in rows)
        if known and next(events, None) != (len(known), known[-1]):
            raise FormatError(f"{self.path} was replaced or edited while it was in use.")
        for position, event in events:
            if position != len(known) + 1:
                raise FormatError(f"{self.path} is damaged: event {len(known) + 1} is missing.")
            known.append(event)

    def _read(self, row: tuple[Any, ...]) -> tuple[int, Event]:
        event = Event(*row[2:])
        try:
            context, setup = (json.loads(text or "null") for text in (event.context, event.setup))
        except ValueError:
            raise FormatError(f"{self.path} is damaged: event {row[0]} cannot be read.") from None
        return row[0], event._replace(context=as_key(context), setup=setup)


def _encode(value: Any) -> str | None:
    return None if value is None else json.dumps(value, allow_nan=False)
