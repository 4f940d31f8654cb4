"""Tables from files as people really save them. Every command reads through here."""

import sys
import warnings
from collections import Counter
from collections.abc import Iterable, Iterator, Mapping, Sequence
from functools import partial
from itertools import chain
from pathlib import Path
from typing import Any, NamedTuple

import numpy as np
import pandas as pd
import pyarrow as pa
import pyarrow.compute as pc

from subjfair.base.progress import track
from subjfair.base.types import BoolArray, FilePath, IntArray
from subjfair.tables.files.counting import CountedPart, count_rows
from subjfair.tables.files.parts import Part, as_frame
from subjfair.tables.files.request import TEXT, RawTable, Request, split_lists
from subjfair.tables.files.scanning import Scanner
from subjfair.tables.files.streaming import (
    ColumnReader,
    in_batches,
    read_in_batches,
    settle,
    spooled,
)
from subjfair.tables.files.values import by_side
from subjfair.tables.sources import FIRST_ROWS, FOLLOWED, CountedRows, agreeing

# A longer table is counted as it streams by, and so is a wide one with more than its first rows.
_ROWS_HELD = 200_000
_CELLS_HELD = 4_000_000
_PARTS_HELD = 16
_INTEGER = "(?:0|[1-9][0-9]{0,14})"
_MOST_LABELS = 1_000  # among the first rows. A column with more holds scores or amounts.


def read_table(path: FilePath, files: Sequence[Path] = (), **asked: Any) -> pd.DataFrame:
    """Read the cases in a file, or in the `files` that the path stands for. See `Request`.

    A column holds numbers (yes and no are 1 and 0) or labels, and an empty cell is missing. A file
    that has no reading, or more than one, is refused with the cause.
    """
    return _read(Scanner(Path(path), files, Request(**asked)))


def stream_table(
    path: FilePath, files: Sequence[Path] = (), **asked: Any
) -> Iterator[pd.DataFrame]:
    """Yield the table of `read_table` in batches of rows, with its index and its types.

    Every refusal and note comes before the first batch. Memory grows with the number of distinct
    labels, but not with that of numbers, ids or rows.
    """
    scanner = Scanner(Path(path), files, Request(**asked))
    with spooled(in_batches(part.select(scanner.names) for part in scanner.parts())) as spool:
        readings = {}
        for name in track(scanner.names, "Checking"):
            if not scanner.leaves_out(name, spool.column):
                with scanner.interpreting() as (request, source):
                    readings[name] = settle(name, partial(spool.counted, name), request, source)
        done = 0
        for batch in track(spool.batches(scanner.names), "Working", total=spool.n_batches):
            values = {name: reading(batch.series(name)) for name, reading in readings.items()}
            index = pd.RangeIndex(done, done + len(batch))
            yield pd.DataFrame(values, copy=False).set_axis(index)
            done += len(batch)


def count_table(
    path: FilePath, files: Sequence[Path] = (), *, only_if_long: bool = False, **asked: Any
) -> pd.DataFrame | CountedRows:
    """Read as `read_table` does, but count the equal rows of a large table as they stream by.

    With `only_if_long`, a table that is large only for being wide is returned whole.
    """
    scanner = Scanner(Path(path), files, Request(**asked))
    parts = scanner.parts(_rows_held, ids=None)
    held = []
    n_rows = 0
    for part in parts:
        held.append(part[:])
        n_rows += len(part)
        if n_rows > scanner.n_whole:
            counted = _counted(scanner, held, parts)
            is_long = counted.sizes.sum() > _ROWS_HELD
            return counted.source.load() if only_if_long and not is_long else counted
    return _with_rest(scanner, as_frame(held))


class _Watch:
    """What is noted of likely ids as a file is counted, since it may save a second pass."""

    def __init__(self, scanner: Scanner, followed: pd.DataFrame) -> None:
        self._scanner = scanner
        self._followed = {column: followed[column] for column in scanner.ids}
        self._n_cells = 0
        #: How many rows have the value of one that is followed.
        self.matches: Counter[Any] = Counter()
        #: Every row of these columns and of those that were asked for, unless they are too many.
        self.kept: list[Part] = []

    def asked_for(self, part: Part) -> Part:
        """Take note of a part, and return its columns that are to be counted."""
        narrow = part.select([*self._scanner.names, *self._followed])
        for column in self._followed.keys() & narrow.columns.keys():
            among = _are_among(narrow.columns[column], self._followed[column])
            self.matches[column] += np.count_nonzero(among)
        self._n_cells += len(narrow) * len(narrow.columns)
        self.kept.append(narrow)
        if self._n_cells > _CELLS_HELD:
            self.kept.clear()
        return narrow.select(self._scanner.names)


class _FileSource(NamedTuple):
    """A large file, as a `Source`. In its samples, all but the columns of labels are text."""

    scanner: Scanner  # that counted it
    first: pd.DataFrame  # as the file has them
    labels: Mapping[str, ColumnReader]
    watch: _Watch

    def first_rows(self) -> pd.DataFrame:
        return self._labelled(self.first)

    def like_first(self, n: int, key: Sequence[Any]) -> pd.DataFrame:
        followed = self.first.iloc[:n]
        if any(self.watch.matches.get(column) == FOLLOWED for column in key):
            return self._labelled(followed)
        with warnings.catch_warnings(action="ignore"):  # The first reading gave them.
            parts = self._again().parts(ids=self.scanner.ids, also=key)
            found = as_frame(_agreeing(part, followed, key) for part in parts)
        return self._labelled(found.reindex(columns=followed.columns))

    def load(self, columns: Sequence[Any] | None = None) -> pd.DataFrame:
        scanner = self.scanner
        kept = self.watch.kept
        if kept and columns is not None and {*columns} <= {*scanner.names, *scanner.ids}:
            wanted = [*scanner.names, *columns]
            table = _with_rest(scanner, as_frame(part.select(wanted) for part in kept))
        else:
            table = _read(self._again(), columns)
        for name in table.columns.difference(scanner.names, sort=False):
            table[name] = _compact(table[name])
        return table

    def _again(self) -> Scanner:
        return Scanner(self.scanner.path, self.scanner.files, self.scanner.request)

    def _labelled(self, rows: pd.DataFrame) -> pd.DataFrame:
        return rows.assign(**{name: read(rows[name]).array for name, read in self.labels.items()})


def _rows_held(source: RawTable) -> int:
    room = _CELLS_HELD // len(source.header) if source.n_parts <= _PARTS_HELD else 0
    return min(_ROWS_HELD, max(room, FIRST_ROWS))


def _read(scanner: Scanner, rest: Sequence[Any] | None = None) -> pd.DataFrame:
    """Hold every row. Of any `rest` of the columns, hold those that are listed, or else all."""
    if rest is None:
        parts = (part[:] for part in scanner.parts(lambda _: sys.maxsize))
    else:
        parts = (part.select([*scanner.names, *rest]) for part in scanner.parts(also=rest))
    return _with_rest(scanner, as_frame(parts))


def _compact(cells: pd.Series) -> pd.Series:
    """Hold text as integers, which are quicker to compare, if they give back the very same text."""
    if cells.dtype != TEXT or not cells.str.fullmatch(_INTEGER).fillna(False).all():
        return cells
    return pd.Series(np.asarray(pa.array(cells).cast(pa.int64())), cells.index)


def _with_rest(scanner: Scanner, text: pd.DataFrame) -> pd.DataFrame:
    table = _interpreted(scanner, text, np.ones(len(text), dtype=int))
    rest = text.drop(columns=scanner.names).reset_index(drop=True)
    return pd.concat([table, rest], axis=1)


def _interpreted(scanner: Scanner, text: pd.DataFrame, sizes: IntArray) -> pd.DataFrame:
    """Turn the text into numbers and labels. Each row stands for `sizes` of the files'."""
    values = {}
    for name in track(scanner.names, "Checking", show=len(text) > _ROWS_HELD):
        if not scanner.leaves_out(name, text.get):
            with scanner.interpreting() as (request, source):
                values[name] = read_in_batches(text[name], sizes, request, source)
    return pd.DataFrame(values, pd.RangeIndex(len(text)), copy=False)


def _counted(scanner: Scanner, held: Sequence[Part], later: Iterator[Part]) -> CountedRows:
    first = as_frame(held).iloc[: min(FIRST_ROWS, scanner.n_whole)]
    watch = _Watch(scanner, first.iloc[:FOLLOWED])
    batches: Iterable[CountedPart]
    batches = map(CountedPart.of, in_batches(map(watch.asked_for, chain(held, later))))
    request = scanner.request
    scores, cutoff = request.cut or (None, 0)
    if scores and scores not in split_lists(request.lists, scanner.names):
        sides = partial(by_side, cutoff=cutoff, request=request)
        batches = (batch.rewritten(scores, sides) for batch in batches)
    text, sizes = count_rows(batches)
    table = _interpreted(scanner, text, sizes)
    labels = {
        name: ColumnReader.of(text[name], table[name])
        for name in table
        if name != scores and first[name].nunique() <= _MOST_LABELS
    }
    return CountedRows(table, sizes, _FileSource(scanner, first, labels, watch))


def _agreeing(part: Part, followed: pd.DataFrame, key: Sequence[Any]) -> Part:
    """Return the rows that agree with a followed one. Only those are read in every column."""
    if not part.columns.keys() >= {*key}:
        return part[:0]
    near = np.flatnonzero(_are_among(part.columns[key[0]], followed[key[0]]))
    if len(key) > 1 and len(near):
        keys = as_frame([part.select(key).whole(near)]).set_axis(near)
        near = agreeing(keys, followed, key).index.to_numpy()
    return part.whole(near)


def _are_among(cells: Any, wanted: pd.Series) -> BoolArray:
    if isinstance(cells, pa.Array) and wanted.dtype == TEXT:
        return np.asarray(pc.is_in(cells, pa.array(wanted.array)))
    return np.asarray(pd.Series(cells).isin(wanted.dropna()))
