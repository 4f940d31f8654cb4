"""A table too large to hold: its counts, and the samples in which repeated people are sought."""

import warnings
from collections.abc import Callable, Iterable, Iterator, Mapping, Sequence
from functools import partial
from itertools import chain
from typing import Any, NamedTuple

import numpy as np
import pandas as pd
import pyarrow as pa
import pyarrow.compute as pc

from subjfair.base.types import BoolArray, IntArray
from subjfair.tables.files.counting import CountedPart, count_rows
from subjfair.tables.files.holding import hold, interpreted, with_rest
from subjfair.tables.files.parts import Part, as_frame
from subjfair.tables.files.request import TEXT, split_lists
from subjfair.tables.files.scanning import Scanner
from subjfair.tables.files.streaming import ColumnReader, in_batches
from subjfair.tables.files.values import by_side
from subjfair.tables.identifiers import is_measured, labels_of
from subjfair.tables.sources import FIRST_ROWS, FOLLOWED, CountedRows, agreeing

_CELLS_KEPT = 4_000_000
_INTEGER = "(?:0|[1-9][0-9]{0,14})"
_MOST_LABELS = 1_000  # among the first rows. A column with more holds scores or amounts.


def count_files(scanner: Scanner, held: Sequence[Part], later: Iterator[Part]) -> CountedRows:
    """Count a scanner's rows, of which the first were `held` with all their columns."""
    first = as_frame(held).iloc[: min(FIRST_ROWS, scanner.n_whole)]
    watch = _Watch(scanner)
    batches: Iterable[CountedPart]
    batches = map(CountedPart.of, in_batches(map(watch.asked_for, chain(held, later))))
    request = scanner.request
    scores, cutoff = request.cut or (None, 0)
    if scores and scores not in split_lists(request.lists, scanner.names):
        sides = partial(by_side, cutoff=cutoff, request=request)
        batches = (batch.rewritten(scores, sides) for batch in batches)
    text, sizes = count_rows(batches)
    pa.default_memory_pool().release_unused()  # NumPy cannot reuse what the parser has freed.
    table = interpreted(scanner, text, sizes)
    labels = {
        name: ColumnReader.of(text[name], table[name])
        for name in table
        if name != scores and first[name].nunique() <= _MOST_LABELS
    }
    source = _FileSource(scanner, first, labels, watch)
    return CountedRows(table, sizes, source, watch.positions_of(text.index))


class _WatchedId:
    """Some values of a likely id, which are picked as the rows go by, and how often they come."""

    def __init__(self) -> None:
        self._followed = pa.array([], pa.large_string())
        self._n_rows = 0
        self._n_matches = 0

    def see(self, cells: pa.Array) -> None:
        """Follow some of the next rows. The length is not known, so earlier ones lie closer."""
        step = (self._n_rows + len(cells)) // FOLLOWED + 1
        picked = cells.take(_steps(self._n_rows, len(cells), step))
        picked = picked.filter(pc.binary_length(picked).cast(pa.bool_()))
        self._followed = pa.concat_arrays([self._followed, picked.cast(pa.large_string())])
        self._n_matches += pc.is_in(cells, self._followed).true_count
        self._n_rows += len(cells)

    @property
    def is_unrepeated(self) -> bool:
        """Whether each followed value has come only once."""
        return self._n_matches == len(self._followed.unique())


class _Watch:
    """What is noted of likely ids as a file is counted, since it may save a second pass."""

    def __init__(self, scanner: Scanner) -> None:
        self._scanner = scanner
        self._ids = {column: _WatchedId() for column in scanner.ids}
        self._n_cells = 0
        #: Every row of these columns and of those that were asked for, unless they are too many.
        self.kept: list[Part] = []

    def asked_for(self, part: Part) -> Part:
        """Take note of a part, and return its columns that are to be counted."""
        narrow = part.select([*self._scanner.names, *self._ids])
        for column in self._ids.keys() & narrow.columns.keys():
            self._ids[column].see(narrow.columns[column])
        self._n_cells += len(narrow) * len(narrow.columns)
        self.kept.append(narrow)
        if self._n_cells > _CELLS_KEPT:
            self.kept.clear()
        return narrow.select(self._scanner.names)

    def unrepeated(self) -> list[Any]:
        """List the ids in which each followed value has come only once."""
        return [column for column, watched in self._ids.items() if watched.is_unrepeated]

    def positions_of(self, rows: pd.Index) -> IntArray | None:
        """Say how many cases come before some rows of the files, if every row was kept."""
        if not self.kept:
            return None
        return np.searchsorted(np.concatenate([part.rows for part in self.kept]), rows.to_numpy())


class _FileSource(NamedTuple):
    """A large file, as a `Source`. In its samples, all but the columns of labels are text."""

    scanner: Scanner  # that counted it
    first: pd.DataFrame  # as the file has them
    labels: Mapping[str, ColumnReader]
    watch: _Watch

    def first_rows(self) -> pd.DataFrame:
        return self._labelled(self.first)

    def like_first(self, n: int, key: Sequence[Any], step: int | None = None) -> pd.DataFrame:
        followed = _with_key(self.first[[*key]].iloc[:n])

        def pick(part: Part, start: int) -> Part:
            nonlocal followed
            if not part.columns.keys() >= {*key}:
                return part[:0]
            if step and len(at := _steps(start, len(part), step)):
                picked = as_frame([part.select(key).whole(at)])
                followed = pd.concat([followed, _with_key(picked)])
            return _agreeing(part, followed, key)

        return self._sample(pick, key)

    def spread(self, step: int) -> pd.DataFrame:
        def pick(part: Part, start: int) -> Part:
            return part.whole(_steps(start, len(part), step))

        return self._sample(pick, self.scanner.names)

    def unrepeated(self) -> list[Any]:
        return self.watch.unrepeated()

    def load(self, columns: Sequence[Any] | None = None) -> pd.DataFrame:
        scanner = self.scanner
        kept = self.watch.kept
        if kept and columns is not None and {*columns} <= {*scanner.names, *scanner.ids}:
            wanted = [*scanner.names, *columns]
            table = with_rest(scanner, as_frame(part.select(wanted) for part in kept))
        else:
            table = hold(self._again(), columns)
        for name in table.columns.difference(scanner.names, sort=False):
            table[name] = _compact(table[name])
        return table

    def _sample(self, pick: Callable[[Part, int], Part], key: Sequence[Any]) -> pd.DataFrame:
        """Read the file again. `pick` gets each part with its `key`, and its first row's place."""
        found = []
        start = 0
        with warnings.catch_warnings(action="ignore"):  # The first reading gave them.
            for part in self._again().parts(ids=self.scanner.ids, also=key):
                found.append(pick(part, start))
                start += len(part)
        return self._labelled(as_frame(found).reindex(columns=self.first.columns))

    def _again(self) -> Scanner:
        return Scanner(self.scanner.path, self.scanner.files, self.scanner.request)

    def _labelled(self, rows: pd.DataFrame) -> pd.DataFrame:
        return rows.assign(**{name: read(rows[name]).array for name, read in self.labels.items()})


def _compact(cells: pd.Series) -> pd.Series:
    """Hold text as integers, which are quicker to compare, if they give back the very same text."""
    if cells.dtype != TEXT or is_measured(cells):
        return cells
    if not cells.str.fullmatch(_INTEGER).fillna(False).all():
        return cells
    return pd.Series(np.asarray(pa.array(cells).cast(pa.int64())), cells.index)


def _steps(start: int, n_rows: int, step: int) -> IntArray:
    """Pick one in each `step` of some rows, which have `start` others before them."""
    return np.arange(-start % step, n_rows, step)


def _with_key(rows: pd.DataFrame) -> pd.DataFrame:
    """Leave out the rows whose first column is blank, which would agree with very many."""
    return rows[labels_of(rows.iloc[:, 0]) >= 0]


def _agreeing(part: Part, followed: pd.DataFrame, key: Sequence[Any]) -> Part:
    """Return the rows that agree with a followed one. Only those are read in every column."""
    near = np.flatnonzero(_are_among(part.columns[key[0]], followed[key[0]]))
    if len(key) > 1 and len(near):
        keys = as_frame([part.select(key).whole(near)]).set_axis(near)
        near = agreeing(keys, followed, key).index.to_numpy()
    return part.whole(near)


def _are_among(cells: Any, wanted: pd.Series) -> BoolArray:
    if isinstance(cells, pa.Array) and wanted.dtype == TEXT:
        return np.asarray(pc.is_in(cells, pa.array(wanted.array)))
    return np.asarray(pd.Series(cells).isin(wanted.dropna()))
