"""Files of any format, read one after another as one run of text."""

import sys
from collections.abc import Callable, Collection, Iterator, Sequence
from contextlib import ExitStack, contextmanager, nullcontext
from dataclasses import replace
from pathlib import Path
from typing import Any

import pandas as pd
import pyarrow as pa

from subjfair.base.checks import check_choice, listing
from subjfair.base.errors import InputError, warn
from subjfair.base.progress import track, working
from subjfair.tables.files import finding
from subjfair.tables.files.delimited import open_delimited
from subjfair.tables.files.layout import NoCasesError
from subjfair.tables.files.naming import Naming
from subjfair.tables.files.parts import Part, as_frame
from subjfair.tables.files.request import RawTable, Request, split_lists
from subjfair.tables.files.typed import open_parquet, open_statistical
from subjfair.tables.files.values import CellError
from subjfair.tables.files.workbooks import open_workbook
from subjfair.tables.following import likely_ids

# Among several files, a row's number is its line plus this much for each earlier file.
_FILE = 2**40
_MANY_FILES = 10  # These share one progress bar.
_ROWS_GLANCED = 2_000  # to see which columns may be ids


class Scanner:
    """Reads some files once, and sees that they are one table."""

    def __init__(self, path: Path, files: Sequence[Path], request: Request) -> None:
        if request.decimal is not None:
            check_choice("--decimal", request.decimal, (".", ","))
        self.path = path
        self.files = files or [path]
        self.request = request
        # These are known once there is a first row.
        self.names: list[str] = []  # of the columns that were asked for
        self.ids: list[Any] = []  # the likely ids, which are read in every row
        self.n_whole = 0
        self._source: RawTable | None = None
        self._naming: Naming | None = None

    def parts(
        self,
        n_whole: Callable[[RawTable], int] = lambda _: 0,
        *,
        ids: Collection[Any] | None = (),
        also: Collection[Any] = (),
    ) -> Iterator[Part]:
        """Yield the rows, with the columns that were asked for and with some of the `rest`.

        The first rows have all of those: `n_whole` says how many, given the first file.
        Every row has the `ids` as text, or if they are None, the likely ones. Every row has the
        columns `also` as they are, and then `Part.whole` can give all the others.
        """
        each_shown = len(self.files) < _MANY_FILES
        source = None
        n_rows = 0
        for number, file in enumerate(track(self.files, "Reading", show=not each_shown)):
            with self._blaming(file), ExitStack() as stack:
                with working("Opening the file") if each_shown else nullcontext():
                    unpacked = stack.enter_context(finding.unpacked(file))
                    source = _open(unpacked, self.request, source)
                outside = finding.partition_values(file, self.path)
                naming = self._naming_of(source, [*outside])
                if not n_rows:
                    self.n_whole = n_whole(source)
                    self.ids = self._likely_ids(source, naming, outside) if ids is None else [*ids]
                parts = self._parts_of(source, naming, self.n_whole - n_rows, also)
                for part in track(parts, "Reading", total=source.n_parts, show=each_shown):
                    if len(part):
                        self._agree(source, naming.names)
                        n_rows += len(part)
                        yield naming.named(replace(part, rows=part.rows + number * _FILE), outside)
                naming.note_twins()
        if not n_rows:
            raise InputError(f"Cannot read {self.path}. It has a header but no cases.")

    @contextmanager
    def interpreting(self) -> Iterator[tuple[Request, RawTable]]:
        """Give what `read_column` needs, and say in which file and row a cell cannot be read."""
        assert self._source is not None
        listed = split_lists(self.request.lists, self.names)
        try:
            yield replace(self.request, compared=[*self.request.compared, *listed]), self._source
        except CellError as error:
            number, row = divmod(error.row, _FILE)
            raise InputError(f"Cannot read {self.files[number]}. Row {row} {error}") from None

    def leaves_out(self, name: str, column: Callable[[str], pd.Series]) -> bool:
        """Whether a column that nobody named is pandas' index of ids. If so, note that."""
        assert self._source is not None
        asked = [*self.request.named, *split_lists(self.request.lists, self.names)]
        if name != self._source.index or name in asked or not column(name).is_unique:
            return False
        warn(f"Column {name!r} was pandas' index, so it is left out as an id.")
        return True

    def _parts_of(
        self, source: RawTable, naming: Naming, n_whole: int, also: Collection[Any]
    ) -> Iterator[Part]:
        if not naming.has_rest:
            return source.parts(naming.to_read(()), 0)
        if source.separator:  # Its lines can be split again for any other column.
            return source.parts(naming.to_read([*self.ids, *also]), n_whole)
        return source.parts(naming.to_read(self.ids), sys.maxsize if also else n_whole)

    def _naming_of(self, source: RawTable, outside: list[str]) -> Naming:
        if self._naming is None or self._naming.given != (source.header, outside):
            self._naming = Naming(source.header, outside, self.request)
        return self._naming

    def _likely_ids(self, source: RawTable, naming: Naming, outside: dict[str, str]) -> list[Any]:
        """Glance at a long table's first rows, for columns of text or numbers that may be ids."""
        if not naming.has_rest or source.n_parts == len(self.files) == 1:
            return []
        parts = source.parts(naming.to_read(()), 0 if source.separator else 1)
        if (part := next(parts, None)) is None:
            return []
        first = naming.named(part.whole(slice(_ROWS_GLANCED)), outside)
        plain = [name for name, cells in first.columns.items() if _may_be_ids(cells)]
        return likely_ids(as_frame([first.select(plain)]))

    @contextmanager
    def _blaming(self, file: Path) -> Iterator[None]:
        try:
            yield
        except InputError as error:
            if not isinstance(error, NoCasesError) or len(self.files) == 1:
                raise InputError(f"Cannot read {file}. {error}") from None
            warn(f"{file} holds no cases.")

    def _agree(self, source: RawTable, names: list[str]) -> None:
        """Keep the reading that holds for every file."""
        if self._source is None:
            self._source = source
            self.names = names
        if odd := sorted({*names} ^ {*self.names}):
            raise InputError(f"It differs from {self.files[0]} in the columns {listing(odd)}.")
        if source.tells_by != self._source.tells_by:
            self._source = replace(self._source, tells_by=None)
        if source.separator in (";", "\t"):
            self._source = replace(self._source, separator=source.separator)


def _may_be_ids(cells: Any) -> bool:
    if isinstance(cells, pa.Array):  # Arrow rules out most columns of a wide file quickly.
        return len(cells.unique()) > 0.9 * len(cells)
    return bool(isinstance(cells.dtype, pd.StringDtype) or cells.dtype.kind in "iuf")


def _open(path: Path, request: Request, earlier: RawTable | None) -> RawTable:
    suffix = path.suffix.lower()
    if suffix in finding.TEXT_FILES:
        return open_delimited(path, request, earlier)
    if suffix in finding.WORKBOOKS:
        return open_workbook(path, request)
    if suffix not in (*finding.PARQUET, *finding.STATISTICAL):
        raise InputError("Save it as .csv, .tsv, .parquet or .xlsx.")
    if request.header:
        raise InputError("It names its own columns, so leave out --columns.")
    return (open_parquet if suffix in finding.PARQUET else open_statistical)(path, request)
