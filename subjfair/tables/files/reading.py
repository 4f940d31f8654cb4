"""Tables from files as people really save them. Every command reads through here."""

import sys
import warnings
from collections import Counter
from collections.abc import Iterator, Mapping, Sequence
from contextlib import ExitStack, contextmanager
from dataclasses import dataclass, replace
from functools import partial
from pathlib import Path
from typing import Any, NamedTuple

import numpy as np
import pandas as pd
import pyarrow as pa
import pyarrow.compute as pc

from subjfair.base.checks import check_choice, check_columns, listing
from subjfair.base.errors import InputError, warn
from subjfair.base.progress import track, working
from subjfair.base.types import FilePath, IntArray
from subjfair.tables.engines import count_parts
from subjfair.tables.files import finding
from subjfair.tables.files.delimited import open_delimited
from subjfair.tables.files.layout import NoCasesError
from subjfair.tables.files.request import TEXT, RawTable, Request, split_lists
from subjfair.tables.files.streaming import settle, spooled
from subjfair.tables.files.typed import open_parquet, open_statistical
from subjfair.tables.files.values import CellError, by_side, read_column
from subjfair.tables.files.workbooks import open_workbook
from subjfair.tables.repeats import ROW_NUMBERS, likely_ids
from subjfair.tables.sources import FIRST_ROWS, FOLLOWED, CountedRows, agreeing
from subjfair.tables.spelling import fold, tidy

_ROWS_HELD = 200_000  # A longer table is counted as it streams by.
# Among several files, a row's number is its line plus this much for each earlier file.
_FILE = 2**40


def read_table(path: FilePath, files: Sequence[Path] = (), **asked: Any) -> pd.DataFrame:
    """Read the cases in a file, or in the `files` that the path stands for. See `Request`.

    A column holds numbers (yes and no are 1 and 0) or labels, and an empty cell is missing. A file
    that has no reading, or more than one, is refused with the cause.
    """
    return _Reader(Path(path), files, Request(**asked)).read(sys.maxsize)


def count_table(
    path: FilePath, files: Sequence[Path] = (), **asked: Any
) -> pd.DataFrame | CountedRows:
    """Read as `read_table` does, but past the first rows, count equal ones as they stream by."""
    return _Reader(Path(path), files, Request(**asked)).read(_ROWS_HELD)


def stream_table(
    path: FilePath, files: Sequence[Path] = (), **asked: Any
) -> Iterator[pd.DataFrame]:
    """Yield the table of `read_table` in batches of rows, with its index and its types.

    Every refusal and note comes before the first batch. Memory grows with the number of distinct
    labels, but not with that of numbers, ids or rows.
    """
    return _Reader(Path(path), files, Request(**asked)).stream()


@dataclass(frozen=True)
class _Unread:
    """The label of a column that nobody asked for, which no column name can be mistaken for."""

    name: str
    position: int | None = None  # if the name alone does not tell it from the others

    def __str__(self) -> str:
        return self.name


class _FileSource(NamedTuple):
    """A long file, as a `Source`. Its samples are text, as the file has it."""

    path: Path
    files: Sequence[Path]
    request: Request
    first: pd.DataFrame
    #: For the columns that were watched as the file was counted: how many rows have the value of
    #: one that is followed. Where those are only the rows themselves, that saves a second pass.
    matches: Mapping[Any, int]

    def first_rows(self) -> pd.DataFrame:
        return self.first

    def like_first(self, n: int, key: Sequence[Any]) -> pd.DataFrame:
        followed = self.first.iloc[:n]
        if any(self.matches.get(column) == FOLLOWED for column in key):
            return followed
        reader = _Reader(self.path, self.files, self.request, watched=[*self.matches])
        with warnings.catch_warnings(action="ignore"):  # The first reading gave them.
            parts = (part.reindex(columns=followed.columns) for part in reader.parts(sys.maxsize))
            return pd.concat(agreeing(part, followed, key) for part in parts)

    def load(self, columns: Sequence[Any] | None = None) -> pd.DataFrame:
        return _Reader(self.path, self.files, self.request).read(sys.maxsize)


class _Reader:
    """Reads files one after another, and then interprets their columns together."""

    def __init__(
        self,
        path: Path,
        files: Sequence[Path],
        request: Request,
        watched: Sequence[Any] | None = None,
    ) -> None:
        if request.decimal is not None:
            check_choice("--decimal", request.decimal, (".", ","))
        self._path = path
        self._files = files or [path]
        self._request = request
        self._held: list[pd.DataFrame] = []
        self._names: list[str] = []
        self._watched = watched  # likely ids, which are read in every row
        self._matches: Counter[Any] = Counter()

    def read(self, n_held: int) -> pd.DataFrame | CountedRows:
        """Hold the first rows, with any `rest` of their columns, and count the others."""
        counted, sizes = count_parts(self._overflow(n_held))
        if not self._held:
            raise InputError(f"Cannot read {self._path}. It has a header but no cases.")
        top = pd.concat(self._held)
        sizes = np.concatenate([np.ones(len(top), dtype=int), sizes])
        table = self._interpret(pd.concat([top[self._names], counted]), sizes)
        if counted is None:
            rest = top.drop(columns=self._names).reset_index(drop=True)
            return pd.concat([table, rest], axis=1)
        first = top.iloc[:FIRST_ROWS]
        source = _FileSource(self._path, self._files, self._request, first, self._matches)
        return CountedRows(table, sizes, source)

    def stream(self) -> Iterator[pd.DataFrame]:
        """Put the text aside, settle how each column is read, and then yield the rows."""
        with spooled(self.parts(0)) as spool:
            if not spool.n_batches:
                raise InputError(f"Cannot read {self._path}. It has a header but no cases.")
            request = self._with_lists_compared()
            readings = {}
            for name in track(self._names, "Checking"):
                if self._may_be_index(name) and pd.concat(spool.column(name)).is_unique:
                    warn(f"Column {name!r} was pandas' index, so it is left out as an id.")
                    continue
                with self._placing():
                    cells = partial(spool.column, name)
                    readings[name] = settle(name, cells, request, self._source)
            done = 0
            for batch in track(spool.batches(), "Working", total=spool.n_batches):
                index = pd.RangeIndex(done, done + len(batch))
                values = {name: reading(batch[name]) for name, reading in readings.items()}
                yield pd.DataFrame(values, copy=False).set_axis(index)
                done += len(batch)

    def parts(self, n_whole: int) -> Iterator[pd.DataFrame]:
        """Yield the files' rows as text, at least the first `n_whole` with any `rest`."""
        for number, file in enumerate(self._files):
            with self._blaming(file), ExitStack() as stack:
                with working("Opening the file"):
                    source = _open(stack.enter_context(finding.unpacked(file)), self._request)
                outside = finding.partition_values(file, self._path)
                named = partial(_named_parts, source, outside, self._request)
                if self._watched is None:
                    is_long = source.n_parts > 1 and n_whole < sys.maxsize and self._request.rest
                    self._watched = _plain_ids(next(named(1, ()), None)) if is_long else []
                for part in filter(len, named(n_whole, self._watched)):
                    self._agree(source, [name for name in part if isinstance(name, str)])
                    part.index += number * _FILE
                    n_whole = max(0, n_whole - len(part))
                    yield part

    def _overflow(self, room: int) -> Iterator[pd.DataFrame]:
        """Hold the files' rows while there is `room`, and yield the later ones."""
        for part in self.parts(room):
            if room:
                self._held.append(part.iloc[:room])
            for column in self._watched or ():
                if column in part:
                    followed = self._held[0][column].iloc[:FOLLOWED]
                    self._matches[column] += _count_among(part[column], followed)
            if len(part) > room:
                yield self._countable(part.iloc[room:][self._names])
            room = max(0, room - len(part))

    def _countable(self, part: pd.DataFrame) -> pd.DataFrame:
        if not (cut := self._request.cut) or cut[0] in split_lists(self._request.lists, part):
            return part
        return part.assign(**{cut[0]: by_side(part[cut[0]], cut[1], self._request)})

    @contextmanager
    def _blaming(self, file: Path) -> Iterator[None]:
        try:
            yield
        except InputError as error:
            if not isinstance(error, NoCasesError) or len(self._files) == 1:
                raise InputError(f"Cannot read {file}. {error}") from None
            warn(f"{file} holds no cases.")

    def _agree(self, source: RawTable, names: list[str]) -> None:
        """Keep the reading that holds for every file."""
        if not self._names:
            self._source = source
            self._names = names
        if odd := sorted({*names} ^ {*self._names}):
            raise InputError(f"It differs from {self._files[0]} in the columns {listing(odd)}.")
        if source.tells_by != self._source.tells_by:
            self._source = replace(self._source, tells_by=None)
        if source.separator in (";", "\t"):
            self._source = replace(self._source, separator=source.separator)

    def _interpret(self, table: pd.DataFrame, sizes: IntArray) -> pd.DataFrame:
        """Turn the text into numbers and labels. Each row stands for `sizes` of the files'."""
        request = self._with_lists_compared()
        values = {}
        for name, column in table.items():
            if self._may_be_index(name) and column.is_unique:
                warn(f"Column {name!r} was pandas' index, so it is left out as an id.")
                continue
            with self._placing():
                values[name] = read_column(column, sizes, request, self._source)
        return pd.DataFrame(values, pd.RangeIndex(len(table)), copy=False)

    def _with_lists_compared(self) -> Request:
        listed = split_lists(self._request.lists, self._names)
        return replace(self._request, compared=[*self._request.compared, *listed])

    def _may_be_index(self, name: str) -> bool:
        asked = [*self._request.named, *split_lists(self._request.lists, self._names)]
        return name == self._source.index and name not in asked

    @contextmanager
    def _placing(self) -> Iterator[None]:
        """Say in which file and row a cell cannot be read."""
        try:
            yield
        except CellError as error:
            number, row = divmod(error.row, _FILE)
            raise InputError(f"Cannot read {self._files[number]}. Row {row} {error}") from None


def _plain_ids(first: pd.DataFrame | None) -> list[Any]:
    """List the likely ids among the columns of text and numbers."""
    if first is None:
        return []
    plain = [name for name, kind in first.dtypes.items() if kind == TEXT or kind.kind in "iuf"]
    return likely_ids(first[plain].iloc[:FIRST_ROWS])


def _count_among(cells: pd.Series, wanted: pd.Series) -> int:
    # Through Arrow, since pandas would turn each wanted cell into an object for every block.
    return int(pc.sum(pc.is_in(pa.array(cells), pa.array(wanted))).as_py())


def _open(path: Path, request: Request) -> RawTable:
    suffix = path.suffix.lower()
    if suffix in finding.TEXT_FILES:
        return open_delimited(path, request)
    if suffix in finding.WORKBOOKS:
        return open_workbook(path, request)
    if suffix not in (*finding.PARQUET, *finding.STATISTICAL):
        raise InputError("Save it as .csv, .tsv, .parquet or .xlsx.")
    if request.header:
        raise InputError("It names its own columns, so leave out --columns.")
    return (open_parquet if suffix in finding.PARQUET else open_statistical)(path, request)


def _named_parts(
    source: RawTable, outside: dict[str, str], request: Request, n_held: int, watched: Sequence[Any]
) -> Iterator[pd.DataFrame]:
    """Yield a file's columns under the caller's names. Those `outside` it have one value each."""
    names = [" ".join(tidy(name).split()) for name in source.header]
    width = len(names)
    outside = {name: value for name, value in outside.items() if name not in names}
    positions = _select([*names, *outside], request)
    taken = sorted({at for same in positions.values() for at in same})
    unnamed = [at for at, name in enumerate(names) if request.everything and not name]
    unread = [
        _Unread(name, at if names.count(name) > 1 else None)
        for at, name in enumerate([*names, *outside])
    ]
    n_whole = n_held if request.rest and not request.everything else 0
    also = [at for at, label in enumerate(unread) if label in watched and at not in taken]
    parts = source.parts([at for at in (*taken, *unnamed, *also) if at < width], n_whole)
    for part in track(parts, "Reading", total=source.n_parts):
        columns = dict(part.items())
        for at, value in enumerate(outside.values(), start=width):
            columns[at] = pd.Series(value, part.index, TEXT)
        for at in [at for at in unnamed if columns[at].str.strip().ne("").any()]:
            warn(f"Column {at + 1} has no name, so it is left out.")
            unnamed.remove(at)
        for name, (at, *twins) in positions.items():
            if any(columns[twin].str.strip().ne(columns[at].str.strip()).any() for twin in twins):
                numbers = listing(position + 1 for position in positions[name])
                raise InputError(f"Columns {numbers} share the name {name!r}. Rename all but one.")
        rest = {
            unread[at]: cells
            for at, cells in columns.items()
            if at in also or (n_whole > 0 and at not in taken)
        }
        n_whole -= len(part)
        named = {name: columns[same[0]] for name, same in positions.items()}
        yield pd.DataFrame(named | rest, part.index, copy=False)
    for name in (name for name, same in positions.items() if len(same) > 1):
        warn(f"Column {name!r} comes more than once with the same values, so it is read once.")


def _select(names: Sequence[str], request: Request) -> dict[str, list[int]]:
    """Return the positions of each column to be read, under the caller's spelling."""
    wanted = list(dict.fromkeys([*request.named, *split_lists(request.lists, names)]))
    positions = {name: _positions(name, names) for name in wanted}
    taken = [at for same in positions.values() for at in same]
    if same := [name for name in wanted if taken.count(positions[name][0]) > 1]:
        raise InputError(f"The names {listing(same)} mean the same column.")
    if not request.everything:
        return positions
    for at, name in enumerate(names):
        if at == 0 and at not in taken and fold(name) in ROW_NUMBERS:
            warn(f"Column {name!r} names the rows, so it is left out.")
        elif name and at not in taken:
            positions[name] = _positions(name, names)
    return dict(sorted(positions.items(), key=lambda item: item[1]))


def _positions(name: str, names: Sequence[str]) -> list[int]:
    exact = [position for position, other in enumerate(names) if other == tidy(name)]
    found = exact or [position for position, other in enumerate(names) if fold(other) == fold(name)]
    if not found:
        check_columns([name], [other for other in names if other])
    return found
