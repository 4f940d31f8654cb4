"""A ledger: events in one SQLite file, which several processes may share."""

import sqlite3
from collections.abc import Iterator
from contextlib import closing, contextmanager
from pathlib import Path
from typing import Any

from subjfair.base.errors import FormatError, InputError
from subjfair.base.types import FilePath
from subjfair.online.ledger.database import explained, locked
from subjfair.online.ledger.events import Event, as_event, as_row, running_checksum
from subjfair.storage.ledger import FORMAT_VERSION, migrate, prepare, version_of


class Ledger:
    """Reads the events that it has not seen, and appends new ones.

    It connects afresh for each transaction, so there is nothing to close.
    """

    def __init__(self, path: FilePath) -> None:
        if str(path) in ("", ":memory:"):
            raise InputError("ledger must be the path of a file. For no ledger, pass None.")
        self.path = Path(path).expanduser().resolve()
        if not self.path.parent.is_dir() or self.path.is_dir():
            raise InputError(f"Cannot keep a ledger at {path}: it must be a file in a folder.")
        with locked(self.path, create=True) as connection, explained(self.path):
            prepare(connection, self.path)

    @contextmanager
    def transaction(self, known: list[Event]) -> Iterator[list[Event]]:
        """Extend `known` with others' events, then with those added to the list yielded.

        No other process can write until the block ends, and the added events are committed.
        """
        added: list[Event] = []
        with locked(self.path) as connection:
            with explained(self.path):
                version = version_of(connection, self.path)
                self._catch_up(connection, known, has_checksums=version > 1)
            yield added
            with explained(self.path):
                # Waiting for a write leaves alone a file that is read-only, or is then refused.
                if added and version < FORMAT_VERSION:
                    migrate(connection, [event.checksum for event in known])
                written = list(_append(connection, known, added))
        known += written

    def _catch_up(
        self, connection: sqlite3.Connection, known: list[Event], *, has_checksums: bool
    ) -> None:
        """Read on from the last known event. Rows of format 1 get the checksums that they lack."""
        columns = "*" if has_checksums else "*, NULL"
        query = f"SELECT {columns} FROM events WHERE position >= ? ORDER BY position"
        checksum = known[-1].checksum if known else 0
        # An unfinished query would keep its lock for as long as an error's traceback lives.
        with closing(connection.execute(query, (len(known),))) as rows:
            if known:
                *row, _ = next(rows, (None, None))
                before = known[-2].checksum if len(known) > 1 else 0
                if row[0] != len(known) or self._read(row, before) != known[-1]:
                    raise FormatError(f"{self.path} was replaced or edited while it was in use.")
            for *row, stored in rows:
                if row[0] != len(known) + 1:
                    raise self._damaged(f"event {len(known) + 1} is missing")
                event = self._read(row, checksum)
                checksum = event.checksum
                if has_checksums and stored != checksum:
                    raise self._damaged(f"event {row[0]} does not match its checksum")
                known.append(event)
        # Rows lost from the end leave a chain that is sound, so its end is stored apart.
        head = "SELECT position, checksum FROM head"
        if has_checksums and connection.execute(head).fetchall() != [(len(known), checksum)]:
            raise self._damaged(f"event {len(known)} is the last, but is not its recorded end")

    def _read(self, row: list[Any], previous: int) -> Event:
        try:
            return as_event(row, running_checksum(row, previous))
        except (TypeError, ValueError):
            raise self._damaged(f"event {row[0]} cannot be read") from None

    def _damaged(self, reason: str) -> FormatError:
        return FormatError(f"{self.path} is damaged: {reason}.")


def _append(
    connection: sqlite3.Connection, known: list[Event], added: list[Event]
) -> Iterator[Event]:
    """Write each added event, and yield it with its checksum."""
    checksum = known[-1].checksum if known else 0
    for position, event in enumerate(added, len(known) + 1):
        row = as_row(position, event)
        checksum = running_checksum(row, checksum)
        connection.execute(f"INSERT INTO events VALUES ({'?, ' * len(row)}?)", (*row, checksum))
        connection.execute("UPDATE head SET position = ?, checksum = ?", (position, checksum))
        yield event._replace(checksum=checksum)
