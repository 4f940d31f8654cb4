"""A ledger's tables: making them, checking them, and bringing format 1 up to date."""

import sqlite3
from pathlib import Path

from subjfair.base.errors import FormatError

FORMAT_VERSION = 2
_APPLICATION_ID = int.from_bytes(b"SJFL")
_FIRST_COLUMNS = {
    "position": "INTEGER PRIMARY KEY",
    "recorded": "TEXT NOT NULL",
    "kind": "TEXT NOT NULL CHECK (kind IN ('setup', 'decision', 'outcome'))",
    "decision": "INTEGER CHECK (typeof(decision) = 'integer')",
    "context": "TEXT",
    "value": "REAL CHECK (typeof(value) IN ('real', 'null'))",
    "proposed": "REAL",
    "outcome": "INTEGER",
    "witness": "REAL",
    "setup": "TEXT",
}
_COLUMNS = {1: _FIRST_COLUMNS, 2: _FIRST_COLUMNS | {"checksum": "INTEGER"}}


def prepare(connection: sqlite3.Connection, path: Path) -> None:
    """Make the tables in an empty file. Refuse any other file unless its structure is sound."""
    application, version, tables, page_size = connection.execute(
        "SELECT application_id, user_version, (SELECT count(*) FROM sqlite_master), page_size"
        " FROM pragma_application_id, pragma_user_version, pragma_page_size"
    ).fetchone()
    # SQLite would read the missing end of a page as zeros, and so as other decisions.
    if path.stat().st_size % page_size:
        raise FormatError(f"{path} is damaged, or is not a ledger: it is cut short.")
    if not (application or version or tables):
        columns = ", ".join(f"{name} {kind}" for name, kind in _FIRST_COLUMNS.items())
        connection.execute(f"CREATE TABLE events ({columns})")
        connection.execute(f"PRAGMA application_id = {_APPLICATION_ID}")
        migrate(connection, [])
        return
    if application != _APPLICATION_ID:
        raise FormatError(f"{path} is a database, but not a subjfair ledger.")

    # A damaged column or page can leave today's rows readable, and spoil them at the next write.
    version = version_of(connection, path)
    found = connection.execute("SELECT name, type FROM pragma_table_info('events')").fetchall()
    if found != [(name, kind.split()[0]) for name, kind in _COLUMNS[version].items()]:
        raise FormatError(f"{path} is damaged: its columns are not those of format {version}.")
    [(verdict,)] = connection.execute("PRAGMA quick_check(1)").fetchall()
    if verdict != "ok":
        raise FormatError(f"{path} is damaged: {verdict.splitlines()[-1]}.")


def version_of(connection: sqlite3.Connection, path: Path) -> int:
    """Return the file's format, which another process may have raised since the last look."""
    [(version,)] = connection.execute("PRAGMA user_version").fetchall()
    if version > FORMAT_VERSION:
        raise FormatError(
            f"{path} has format version {version}, and this release reads up to "
            f"{FORMAT_VERSION}. Upgrade subjfair to open it."
        )
    if version < 1:
        raise FormatError(f"{path} is damaged: it has no format version.")
    return version


def migrate(connection: sqlite3.Connection, of_events: list[int]) -> None:
    """Take format 1 to format 2, within the caller's transaction and so wholly or not at all.

    The checksums are those of the events as they were read, so later damage is not sealed in.
    """
    checksums = [(checksum, position) for position, checksum in enumerate(of_events, 1)]
    last = checksums[-1] if checksums else (0, 0)
    connection.execute("ALTER TABLE events ADD COLUMN checksum INTEGER")
    connection.executemany("UPDATE events SET checksum = ? WHERE position = ?", checksums)
    connection.execute("CREATE TABLE head (position INTEGER, checksum INTEGER)")
    connection.execute("INSERT INTO head (checksum, position) VALUES (?, ?)", last)
    connection.execute("PRAGMA user_version = 2")
