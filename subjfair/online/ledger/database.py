"""One locked, durable SQLite transaction, and what its failures mean."""

import os
import sqlite3
from collections.abc import Iterator
from contextlib import closing, contextmanager
from pathlib import Path

from subjfair.base.errors import FormatError

_LOCK_SECONDS = 60
# The process id behind each open connection. Any other than our own was inherited in a fork.
_CONNECTED: list[int] = []


@contextmanager
def locked(path: Path, *, create: bool = False) -> Iterator[sqlite3.Connection]:
    """Hold the write lock, and commit any rows written if the block ends without an error."""
    process = os.getpid()
    # The child has a copy of SQLite's locks, but not the thread that would release them.
    if set(_CONNECTED) - {process}:
        raise OSError(
            f"Cannot use the ledger {path}: this process was forked while a thread was using a "
            "ledger, and SQLite's locks do not survive that. Fork before starting threads, or "
            "start processes with multiprocessing's 'spawn' or 'forkserver' method."
        )
    address = f"{path.as_uri()}?mode={'rwc' if create else 'rw'}"
    _CONNECTED.append(process)
    try:
        with explained(path):
            connection = sqlite3.connect(
                address, uri=True, timeout=_LOCK_SECONDS, isolation_level=None
            )
        with closing(connection):
            with explained(path):
                # On macOS a plain fsync leaves the data in the drive's cache.
                connection.execute("PRAGMA fullfsync = ON")
                connection.execute("PRAGMA synchronous = EXTRA")
                connection.execute("BEGIN IMMEDIATE")
            yield connection
            # Even an empty commit would wait for every reader to finish.
            if connection.total_changes:
                with explained(path):
                    connection.execute("COMMIT")
    finally:
        _CONNECTED.remove(process)


@contextmanager
def explained(path: Path) -> Iterator[None]:
    """Turn SQLite's errors into `FormatError` if the file is at fault, and `OSError` if not."""
    try:
        yield
    except (sqlite3.DatabaseError, UnicodeDecodeError) as error:
        # The plain code is for a missing table or column. Text that is not UTF-8 has no code.
        code = getattr(error, "sqlite_errorcode", sqlite3.SQLITE_ERROR) & 0xFF
        if code == sqlite3.SQLITE_ERROR or not isinstance(error, sqlite3.OperationalError):
            raise FormatError(f"{path} is damaged, or is not a ledger: {error}.") from None
        message = f"Cannot use the ledger {path}: {error}."
        if code == sqlite3.SQLITE_BUSY:
            message += (
                f" Something else has been reading or writing it for {_LOCK_SECONDS:g} s. "
                "Nothing was recorded."
            )
        raise OSError(message) from None
