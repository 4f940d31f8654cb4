"""Tables from files as people really save them. Every command reads through here."""

import sys
import warnings
from collections import Counter
from collections.abc import Iterator, Mapping, Sequence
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
from subjfair.tables.engines import count_parts
from subjfair.tables.files.parts import Part, as_frame, in_batches
from subjfair.tables.files.request import Request, split_lists
from subjfair.tables.files.scanning import Scanner
from subjfair.tables.files.streaming import Reading, settle, spooled
from subjfair.tables.files.values import by_side, read_column
from subjfair.tables.sources import FIRST_ROWS, FOLLOWED, CountedRows, agreeing

# A longer table is counted as it streams by, and so is a wide one with more than its first rows.
_ROWS_HELD = 200_000
_CELLS_HELD = 4_000_000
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
            batches = partial(spool.column, name)
            if not scanner.leaves_out(name, batches):
                with scanner.interpreting() as (request, source):
                    readings[name] = settle(name, batches, request, source)
        done = 0
        for batch in track(spool.batches(), "Working", total=spool.n_batches):
            values = {name: reading(batch[name]) for name, reading in readings.items()}
            index = pd.RangeIndex(done, done + len(batch))
            yield pd.DataFrame(values, copy=False).set_axis(index)
            done += len(batch)


def count_table(
    path: FilePath, files: Sequence[Path] = (), **asked: Any
) -> pd.DataFrame | CountedRows:
    """Read as `read_table` does, but count the equal rows of a large table as they stream by."""
    scanner = Scanner(Path(path), files, Request(**asked))
    parts = scanner.parts(None, _rows_held)
    held = []
    n_rows = 0
    for part in parts:
        held.append(part[:])
        n_rows += len(part)
        if n_rows > scanner.n_whole:
            return _counted(scanner, held, parts)
    return _with_rest(scanner, as_frame(held))


class _FileSource(NamedTuple):
    """A large file, as a `Source`. In its samples, all but the columns of labels are text."""

    scanner: Scanner  # that counted it
    first: pd.DataFrame  # as the file has them
    labels: Mapping[str, Reading]
    #: For the columns that were watched as the file was counted: how many rows have the value of
    #: one that is followed. Where those are only the rows themselves, that saves a second pass.
    matches: Mapping[Any, int]

    def first_rows(self) -> pd.DataFrame:
        return self._labelled(self.first)

    def like_first(self, n: int, key: Sequence[Any]) -> pd.DataFrame:
        followed = self.first.iloc[:n]
        if any(self.matches.get(column) == FOLLOWED for column in key):
            return self._labelled(followed)
        with warnings.catch_warnings(action="ignore"):  # The first reading gave them.
            parts = self._again().parts(key, to_widen=True)
            found = as_frame(_agreeing(part, followed, key) for part in parts)
        return self._labelled(found.reindex(columns=followed.columns))

    def load(self, columns: Sequence[Any] | None = None) -> pd.DataFrame:
        return _read(self._again(), columns)

    def _again(self) -> Scanner:
        return Scanner(self.scanner.path, self.scanner.files, self.scanner.request)

    def _labelled(self, rows: pd.DataFrame) -> pd.DataFrame:
        return rows.assign(**{name: read(rows[name]).array for name, read in self.labels.items()})


def _rows_held(width: int) -> int:
    return min(_ROWS_HELD, max(_CELLS_HELD // width, FIRST_ROWS))


def _read(scanner: Scanner, rest: Sequence[Any] | None = None) -> pd.DataFrame:
    """Hold every row. Of any `rest` of the columns, hold those that are listed, or else all."""
    if rest is None:
        parts = (part[:] for part in scanner.parts(n_whole=lambda _: sys.maxsize))
    else:
        parts = (part.select([*scanner.names, *rest]) for part in scanner.parts(rest))
    return _with_rest(scanner, as_frame(parts))


def _with_rest(scanner: Scanner, text: pd.DataFrame) -> pd.DataFrame:
    table = _interpreted(scanner, text, np.ones(len(text), dtype=int))
    rest = text.drop(columns=scanner.names).reset_index(drop=True)
    return pd.concat([table, rest], axis=1)


def _interpreted(scanner: Scanner, text: pd.DataFrame, sizes: IntArray) -> pd.DataFrame:
    """Turn the text into numbers and labels. Each row stands for `sizes` of the files'."""
    values = {}
    for name in track(scanner.names, "Checking", show=len(text) > _ROWS_HELD):
        if not scanner.leaves_out(name, partial(iter, [text[name]])):
            with scanner.interpreting() as (request, source):
                values[name] = read_column(text[name], sizes, request, source)
    return pd.DataFrame(values, pd.RangeIndex(len(text)), copy=False)


def _counted(scanner: Scanner, held: Sequence[Part], later: Iterator[Part]) -> CountedRows:
    first = as_frame(held).iloc[: min(FIRST_ROWS, scanner.n_whole)]
    followed = first.iloc[:FOLLOWED]
    request = scanner.request
    cut = request.cut
    if cut and cut[0] in split_lists(request.lists, scanner.names):
        cut = None
    matches: Counter[Any] = Counter()

    def batches() -> Iterator[pd.DataFrame]:
        read = [*scanner.names, *scanner.ids]
        for batch in in_batches(part.select(read) for part in chain(held, later)):
            for column in batch.columns.intersection(scanner.ids):
                matches[column] += _are_among(batch[column], followed[column]).sum()
            counted = batch[scanner.names]
            if cut:
                counted = counted.assign(**{cut[0]: by_side(batch[cut[0]], cut[1], request)})
            yield counted

    text, sizes = count_parts(batches())
    assert text is not None
    table = _interpreted(scanner, text, sizes)
    labels = {
        name: Reading.of(text[name], table[name])
        for name in table
        if not (cut and name == cut[0]) and first[name].nunique() <= _MOST_LABELS
    }
    return CountedRows(table, sizes, _FileSource(scanner, first, labels, matches))


def _agreeing(part: Part, followed: pd.DataFrame, key: Sequence[Any]) -> Part:
    """Return the rows that agree with a followed one. Only those are read in every column."""
    keys = as_frame([part.select(key)]).reindex(columns=key).reset_index(drop=True)
    near = keys[_are_among(keys[key[0]], followed[key[0]])]
    return part.whole(agreeing(near, followed, key).index.to_numpy())


def _are_among(cells: pd.Series, wanted: pd.Series) -> BoolArray:
    if cells.dtype != wanted.dtype or not isinstance(cells.dtype, pd.StringDtype):
        return np.asarray(cells.isin(wanted))
    # Through Arrow, since pandas would turn each wanted cell into an object for every batch.
    return np.asarray(pc.is_in(pa.array(cells), pa.array(wanted)))
