"""Reading a table a batch at a time, though its last cell may change how its first one is read.

The text is put aside in a temporary file, each column's reading is settled from its distinct
cells, and the batches are then read by looking their cells up.
"""

import errno
import warnings
from collections.abc import Callable, Iterable, Iterator, Sequence
from contextlib import contextmanager
from functools import partial
from itertools import chain
from tempfile import SpooledTemporaryFile, gettempdir
from typing import IO, NamedTuple

import numpy as np
import pandas as pd
import pyarrow as pa
import pyarrow.compute as pc

from subjfair.base.errors import InputError
from subjfair.base.types import IntArray
from subjfair.tables.files.counting import CountedPart, count_rows
from subjfair.tables.files.parts import Part, as_frame, concatenated
from subjfair.tables.files.request import RawTable, Request
from subjfair.tables.files.values import (
    mostly_repeats,
    read_column,
    read_numbers,
    thin_ids,
    thin_numbers,
    tidied,
)

_BATCH_ROWS = 2**17
_BATCH_CELLS = 2**21
_IN_MEMORY = 2**24  # bytes. A larger spool goes to a file that has no name.


def in_batches(parts: Iterable[Part]) -> Iterator[Part]:
    """Regroup parts of text into ones that are long enough to be quick, and small in memory."""
    waiting: list[Part] = []
    n_waiting = 0
    for part in parts:
        n_rows = min(_BATCH_ROWS, _BATCH_CELLS // max(len(part.columns), 1))
        for start in range(0, len(part), n_rows):
            piece = part[start : start + n_rows]
            if waiting and n_waiting + len(piece) > n_rows:
                yield concatenated(waiting)
                waiting = []
                n_waiting = 0
            waiting.append(piece)
            n_waiting += len(piece)
    if waiting:
        yield concatenated(waiting)


class Spool(NamedTuple):
    """Batches of text, each of whose first column numbers its rows."""

    file: IO[bytes]
    names: Sequence[str]
    n_batches: int

    def batches(self, names: Sequence[str]) -> Iterator[Part]:
        """Yield some columns of the batches, which must be named in their order."""
        fields = [0, *(self.names.index(name) + 1 for name in names)]
        options = pa.ipc.IpcReadOptions(included_fields=fields, use_threads=False)
        reader = pa.ipc.open_file(self.file, options=options)
        for at in range(self.n_batches):
            rows, *columns = reader.get_batch(at).columns
            yield Part(rows.to_numpy(), dict(zip(names, columns, strict=True)))

    def counted(self, name: str) -> Iterator[CountedPart]:
        """Yield one column of each batch, to be counted."""
        return map(CountedPart.of, self.batches([name]))

    def column(self, name: str) -> pd.Series:
        """Return the whole of one column."""
        return as_frame(self.batches([name]))[name]


@contextmanager
def spooled(batches: Iterator[Part]) -> Iterator[Spool]:
    """Put aside one or more batches of text, which have the same columns."""
    first = next(batches)
    options = pa.ipc.IpcWriteOptions(compression="lz4", use_threads=False)
    with SpooledTemporaryFile(_IN_MEMORY) as file:
        try:
            with pa.ipc.new_file(file, _as_record(first).schema, options=options) as writer:
                for batch in chain([first], batches):
                    writer.write_batch(_as_record(batch))
                n_batches = writer.stats.num_record_batches
        except OSError as error:
            if error.errno != errno.ENOSPC:
                raise
            raise InputError(
                f"There is no space to put the cases aside in {gettempdir()}. "
                "Set TMPDIR to a folder that has room."
            ) from None
        yield Spool(file, list(first.columns), n_batches)


def _as_record(batch: Part) -> pa.RecordBatch:
    columns = [pa.array(batch.rows), *batch.columns.values()]
    return pa.record_batch(columns, names=[str(at) for at in range(len(columns))])


class ColumnReader(NamedTuple):
    """How one column is read: what some cells mean, and how to read the ordinary ones."""

    cells: pa.Array
    meanings: pd.Series
    read_ordinary: Callable[[pd.Series], pd.Series] = tidied

    @classmethod
    def of(cls, cells: pd.Series, meanings: pd.Series) -> "ColumnReader":
        """Recall how some cells were read."""
        first = ~cells.duplicated().to_numpy()
        return cls(pa.array(cells[first]), meanings[first])

    def __call__(self, cells: pd.Series) -> pd.Series:
        """Interpret a batch of the column."""
        found = np.asarray(pc.index_in(pa.array(cells), self.cells).fill_null(-1))
        ordinary = found < 0
        values = self.meanings
        if ordinary.any():
            others = self.read_ordinary(cells[ordinary]).astype(values.dtype)
            found = np.where(ordinary, len(values) + np.cumsum(ordinary) - 1, found)
            values = pd.concat([values, others])
        return pd.Series(values.array.take(found), dtype=values.dtype, copy=False)


def settle(
    name: str, batches: Callable[[], Iterable[CountedPart]], request: Request, source: RawTable
) -> ColumnReader:
    """Decide how a column is read, with the refusals and notes that the whole of it would get."""

    def count(thin: Callable[[pd.Series], IntArray] | None) -> tuple[pd.Series, IntArray]:
        text, sizes = count_rows(each.rewritten(name, thin) if thin else each for each in batches())
        return text[name], sizes

    if name in request.text:
        cells, sizes = count(thin_ids)
        return ColumnReader.of(cells, read_column(cells, sizes, request, source))
    holds_numbers = name not in request.labels
    if holds_numbers:
        cells, sizes = count(partial(thin_numbers, request=request, source=source))
        with warnings.catch_warnings(action="ignore"):
            holds_numbers = read_column(cells, sizes, request, source).dtype.kind in "if"
    if not holds_numbers:  # Among labels, every number matters.
        cells, sizes = count(None)
    meanings = read_column(cells, sizes, request, source)
    return ColumnReader(pa.array(cells), meanings, partial(read_numbers, decimal=request.decimal))


def read_in_batches(
    column: pd.Series, sizes: IntArray, request: Request, source: RawTable
) -> pd.Series:
    """Do as `read_column` does, which on millions of numbers needs several copies of their text."""
    if len(column) <= _BATCH_ROWS or mostly_repeats(column):
        return read_column(column, sizes, request, source)
    name = column.name
    batches = [slice(start, start + _BATCH_ROWS) for start in range(0, len(column), _BATCH_ROWS)]

    def counted(rows: slice) -> CountedPart:
        cells = column.array[rows].__arrow_array__().combine_chunks()
        return CountedPart(Part(column.index[rows].to_numpy(), {name: cells}), sizes[rows])

    read = settle(name, lambda: map(counted, batches), request, source)
    return pd.concat((read(column.iloc[rows]) for rows in batches), ignore_index=True)
