"""One writer at a time for a monitor's file."""

import os
import sys
import threading
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path

from subjfair.base.types import FilePath

_held: set[tuple[int, Path]] = set()


@contextmanager
def sole_writer(path: FilePath) -> Iterator[None]:
    """Wait for any other writer of a file. The lock ends with its process, and may be nested."""
    # The file itself is replaced on saving, and may not exist yet, so its folder is locked.
    folder = Path(path).resolve().parent
    holder = threading.get_ident(), folder
    if sys.platform == "win32" or holder in _held or not folder.is_dir():
        yield
        return
    import fcntl

    descriptor = os.open(folder, os.O_RDONLY)
    try:
        fcntl.flock(descriptor, fcntl.LOCK_EX)
        _held.add(holder)
        yield
    finally:
        _held.discard(holder)
        os.close(descriptor)
