"""Tables from files as people really save them. Every command reads through here."""

from collections.abc import Iterator, Sequence
from functools import partial
from pathlib import Path
from typing import Any

import pandas as pd

from subjfair.base.progress import track
from subjfair.base.types import FilePath
from subjfair.tables.files.holding import hold, with_rest
from subjfair.tables.files.large import count_files
from subjfair.tables.files.parts import as_frame
from subjfair.tables.files.request import RawTable, Request
from subjfair.tables.files.scanning import Scanner
from subjfair.tables.files.streaming import in_batches, settle, spooled
from subjfair.tables.sources import FIRST_ROWS, CountedRows

# A table past one of these is counted as it streams by, unless it has only its `FIRST_ROWS`.
_ROWS_HELD = 200_000
_CELLS_HELD = 4_000_000
_PARTS_HELD = 16


def read_table(path: FilePath, files: Sequence[Path] = (), **asked: Any) -> pd.DataFrame:
    """Read the cases in a file, or in the `files` that the path stands for. See `Request`.

    A column holds numbers (yes and no are 1 and 0) or labels, and an empty cell is missing. A file
    that has no reading, or more than one, is refused with the cause.
    """
    return hold(Scanner(Path(path), files, Request(**asked)))


def stream_table(
    path: FilePath, files: Sequence[Path] = (), **asked: Any
) -> Iterator[pd.DataFrame]:
    """Yield the table of `read_table` in batches of rows, with its index and its types.

    Every refusal and note comes before the first batch. Memory grows with the number of distinct
    labels, but not with that of numbers, ids or rows.
    """
    scanner = Scanner(Path(path), files, Request(**asked))
    with spooled(in_batches(part.select(scanner.names) for part in scanner.parts())) as spool:
        readers = {}
        for name in track(scanner.names, "Checking"):
            if not scanner.leaves_out(name, spool.column):
                with scanner.interpreting() as (request, source):
                    readers[name] = settle(name, partial(spool.counted, name), request, source)
        done = 0
        for batch in track(spool.batches(scanner.names), "Working", total=spool.n_batches):
            values = {name: read(batch.series(name)) for name, read in readers.items()}
            index = pd.RangeIndex(done, done + len(batch))
            yield pd.DataFrame(values, copy=False).set_axis(index)
            done += len(batch)


def count_table(
    path: FilePath, files: Sequence[Path] = (), **asked: Any
) -> pd.DataFrame | CountedRows:
    """Read as `read_table` does, but count the equal rows of a large table as they stream by."""
    scanner = Scanner(Path(path), files, Request(**asked))
    parts = scanner.parts(_rows_held, ids=None)
    held = []
    n_rows = 0
    for part in parts:
        held.append(part[:])
        n_rows += len(part)
        if n_rows > scanner.n_whole:
            return count_files(scanner, held, parts)
    return with_rest(scanner, as_frame(held))


def _rows_held(source: RawTable) -> int:
    room = _CELLS_HELD // len(source.header) if source.n_parts <= _PARTS_HELD else 0
    return min(_ROWS_HELD, max(room, FIRST_ROWS))
