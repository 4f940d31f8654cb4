"""Tables from files as people really save them. Every command reads through here."""

import math
from collections.abc import Iterable, Iterator, Sequence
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
from subjfair.tables.files.values import CellError, read_column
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
    reader = _Reader(Path(path), files, Request(**asked))
    table = pd.concat(reader.parts(math.inf))
    return reader.interpret(table, np.ones(len(table), dtype=int))


def count_table(
    path: FilePath, files: Sequence[Path] = (), **asked: Any
) -> pd.DataFrame | CountedRows:
    """Read as `read_table` does, but past the first rows, count equal ones as they stream by."""
    reader = _Reader(Path(path), files, Request(**asked))
    first: list[pd.DataFrame] = []

    def later() -> Iterator[pd.DataFrame]:
        room = ROWS_SAMPLED
        for part in reader.parts(ROWS_SAMPLED):
            if room:
                first.append(part.iloc[:room])
            if len(part) > room:
                yield part.iloc[room:][reader.names]
            room = max(0, room - len(part))

    counted, sizes = count_parts(later())
    top = pd.concat(first)
    sizes = np.concatenate([np.ones(len(top), dtype=int), sizes])
    if counted is None:
        return reader.interpret(top, sizes)
    table = reader.interpret(pd.concat([top[reader.names], counted]), sizes)
    rest = top.drop(columns=reader.names).reset_index(drop=True)
    return CountedRows(table, sizes, pd.concat([table.iloc[: len(top)], rest], axis=1))


class _Reader:
    """Reads files one after another, and then interprets their columns together."""

    def __init__(self, path: Path, files: Sequence[Path], request: Request) -> None:
        if request.decimal is not None:
            check_choice("--decimal", request.decimal, (".", ","))
        self._path, self._files, self._request = path, files or [path], request
        self._source: RawTable | None = None
        self.names: list[str] = []

    def parts(self, n_whole: float) -> Iterator[pd.DataFrame]:
        """Yield the wanted columns as text, and in the first `n_whole` rows any `rest`."""
        request, n_rows = self._request, 0
        keeps_rest = request.rest and not request.everything
        for number, file in enumerate(self._files):
            with self._blaming(file), ExitStack() as stack:
                with working("Opening the file"):
                    source = _open(stack.enter_context(finding.unpacked(file)), request)
                outside = finding.partition_values(file, self._path)
                room = n_whole - n_rows if keeps_rest else 0
                for part in _named_parts(source, outside, request, room):
                    self._agree(source, [name for name in part if isinstance(name, str)])
                    n_rows += len(part)
                    yield part.set_axis(part.index + number * _FILE)
        if not n_rows:
            raise InputError(f"Cannot read {self._path}. It has a header but no cases.")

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
        if self._source is None:
            self._source, self.names = source, names
        if odd := sorted({*names} ^ {*self.names}):
            raise InputError(f"It differs from {self._files[0]} in the columns {listing(odd)}.")
        if source.tells_by != self._source.tells_by:
            self._source = replace(self._source, tells_by=None)
        if source.separator in (";", "\t"):
            self._source = replace(self._source, separator=source.separator)

    def interpret(self, table: pd.DataFrame, sizes: IntArray) -> pd.DataFrame:
        """Turn the text into numbers and labels. Each row stands for `sizes` of the files'."""
        request, source = self._request, self._source
        assert source is not None
        listed = split_lists(request.lists, self.names)
        request = replace(request, compared=[*request.compared, *listed])
        values = {}
        for name, column in table.items():
            unasked = name not in (*request.named, *listed)
            if name not in self.names:
                values[name] = column.reset_index(drop=True)
            elif unasked and name == source.index and column.is_unique:
                warn(f"Column {name!r} was pandas' index, so it is left out as an id.")
            else:
                try:
                    values[name] = read_column(column, sizes, request, source)
                except CellError as error:
                    number, row = divmod(error.row, _FILE)
                    raise InputError(
                        f"Cannot read {self._files[number]}. Row {row} {error}"
                    ) from None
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
    source: RawTable, outside: dict[str, str], request: Request, n_whole: float
) -> Iterable[pd.DataFrame]:
    """Yield a file's columns under the caller's names. Those `outside` it have one value each."""
    names = [" ".join(tidy(name).split()) for name in source.header]
    width = len(names)
    outside = {name: value for name, value in outside.items() if name not in names}
    positions = _select([*names, *outside], request)
    taken = sorted({at for same in positions.values() for at in same})
    unnamed = [at for at, name in enumerate(names) if request.everything and not name]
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
        if len(part):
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
