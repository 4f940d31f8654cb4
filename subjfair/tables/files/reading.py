"""Tables from files as people really save them. Every command reads through here."""

import sys
from collections.abc import Iterator, Sequence
from contextlib import ExitStack, contextmanager
from dataclasses import replace
from pathlib import Path
from typing import Any

import numpy as np
import pandas as pd

from subjfair.base.checks import check_choice, check_columns, listing
from subjfair.base.errors import InputError, warn
from subjfair.base.progress import track, working
from subjfair.base.types import FilePath, IntArray
from subjfair.tables.copies import ROWS_SAMPLED
from subjfair.tables.engines import count_parts
from subjfair.tables.files import finding
from subjfair.tables.files.delimited import open_delimited
from subjfair.tables.files.layout import NoCasesError
from subjfair.tables.files.request import TEXT, RawTable, Request, split_lists
from subjfair.tables.files.typed import open_parquet, open_statistical
from subjfair.tables.files.values import CellError, by_side, read_column
from subjfair.tables.files.workbooks import open_workbook
from subjfair.tables.rows import CountedRows
from subjfair.tables.spelling import fold, tidy

# What R, readr and pandas call a first column of row numbers.
_ROW_NUMBERS = {"rownames", "row.names", "row_names", "rowname", "...1", "unnamed: 0"}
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
    return _Reader(Path(path), files, Request(**asked)).read(ROWS_SAMPLED)


class _Reader:
    """Reads files one after another, and then interprets their columns together."""

    def __init__(self, path: Path, files: Sequence[Path], request: Request) -> None:
        if request.decimal is not None:
            check_choice("--decimal", request.decimal, (".", ","))
        self._path, self._files, self._request = path, files or [path], request
        self._held: list[pd.DataFrame] = []

    def read(self, n_held: int) -> pd.DataFrame | CountedRows:
        """Hold the first rows, with any `rest` of their columns, and count the others."""
        counted, sizes = count_parts(self._overflow(n_held))
        if not self._held:
            raise InputError(f"Cannot read {self._path}. It has a header but no cases.")
        top = pd.concat(self._held)
        sizes = np.concatenate([np.ones(len(top), dtype=int), sizes])
        table = self._interpret(pd.concat([top[self._names], counted]), sizes)
        rest = top.drop(columns=self._names).reset_index(drop=True)
        sample = pd.concat([table.iloc[: len(top)], rest], axis=1)
        return sample if counted is None else CountedRows(table, sizes, sample)

    def _overflow(self, room: int) -> Iterator[pd.DataFrame]:
        """Hold the files' rows as text while there is `room`, and yield the later ones."""
        for number, file in enumerate(self._files):
            with self._blaming(file), ExitStack() as stack:
                with working("Opening the file"):
                    source = _open(stack.enter_context(finding.unpacked(file)), self._request)
                outside = finding.partition_values(file, self._path)
                for part in filter(len, _named_parts(source, outside, self._request, room)):
                    self._agree(source, [name for name in part if isinstance(name, str)])
                    part.index += number * _FILE
                    if room:
                        self._held.append(part.iloc[:room])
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
        if not self._held:
            self._source, self._names = source, names
        if odd := sorted({*names} ^ {*self._names}):
            raise InputError(f"It differs from {self._files[0]} in the columns {listing(odd)}.")
        if source.tells_by != self._source.tells_by:
            self._source = replace(self._source, tells_by=None)
        if source.separator in (";", "\t"):
            self._source = replace(self._source, separator=source.separator)

    def _interpret(self, table: pd.DataFrame, sizes: IntArray) -> pd.DataFrame:
        """Turn the text into numbers and labels. Each row stands for `sizes` of the files'."""
        listed = split_lists(self._request.lists, table)
        request = replace(self._request, compared=[*self._request.compared, *listed])
        values = {}
        for name, column in table.items():
            unasked = name not in (*request.named, *listed)
            if unasked and name == self._source.index and column.is_unique:
                warn(f"Column {name!r} was pandas' index, so it is left out as an id.")
                continue
            try:
                values[name] = read_column(column, sizes, request, self._source)
            except CellError as error:
                number, row = divmod(error.row, _FILE)
                raise InputError(f"Cannot read {self._files[number]}. Row {row} {error}") from None
        return pd.DataFrame(values, pd.RangeIndex(len(table)), copy=False)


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
    source: RawTable, outside: dict[str, str], request: Request, n_held: int
) -> Iterator[pd.DataFrame]:
    """Yield a file's columns under the caller's names. Those `outside` it have one value each."""
    names = [" ".join(tidy(name).split()) for name in source.header]
    width = len(names)
    outside = {name: value for name, value in outside.items() if name not in names}
    positions = _select([*names, *outside], request)
    taken = sorted({at for same in positions.values() for at in same})
    unnamed = [at for at, name in enumerate(names) if request.everything and not name]
    n_whole = n_held if request.rest and not request.everything else 0
    parts = source.parts([at for at in (*taken, *unnamed) if at < width], n_whole)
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
        rest = {at: cells for at, cells in columns.items() if n_whole > 0 and at not in taken}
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
        if at == 0 and at not in taken and fold(name) in _ROW_NUMBERS:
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
