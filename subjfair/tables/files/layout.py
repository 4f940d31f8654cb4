"""Where the table lies among a file's rows: its header, its cases, and what is neither."""

import re
from collections.abc import Iterable, Iterator, Sequence
from itertools import chain, islice
from typing import TypeAlias

import numpy as np
import pandas as pd
import pyarrow as pa

from subjfair.base.errors import InputError
from subjfair.tables.files.spelling import fold, number_reader, tidy

Row: TypeAlias = tuple[int, list[str]]

# The rows at the top of a file, among which the header must be.
HEAD = 100

_BATCH = 4_000
_TOTAL = r"(?:(?:grand |sub-? ?)?totals?(?:[ :].*)?|.* total|gesamt|summe):?"
_SUMMARY = rf"(?:{_TOTAL}|(?:sum|average|mean):?)"


def count_filled(cells: Iterable[str]) -> int:
    """Count the cells that hold more than spaces."""
    return sum(bool(tidy(cell)) for cell in cells)


def count_named(cells: Iterable[str], wanted: Iterable[str]) -> int:
    """Count the wanted names that a row holds."""
    return len({fold(cell) for cell in cells} & {fold(name) for name in wanted})


def find_table(rows: Iterable[Row], wanted: Sequence[str]) -> pd.DataFrame:
    """Return the cases as text, under their header and indexed by their row in the file."""
    filled = (row for row in rows if "".join(row[1]).strip())
    head = list(islice(filled, HEAD))
    if not head:
        raise InputError("It is empty.")
    top = _find_header([cells for _, cells in head], wanted)
    table = _collect(chain(head[top + 1 :], filled), header=head[top][1])
    if len(table) > 1:
        for find, kind in (
            (_repeated_headers, "the header again"),
            (_labelled_totals, "a total"),
            (_bare_totals, "a total"),
            (_footnotes, "a note"),
        ):
            if found := find(table):
                raise InputError(f"Row {found[0]} looks like {kind}, not a case. Delete it.")
    return table


def _find_header(head: Sequence[list[str]], wanted: Sequence[str]) -> int:
    """Titles are narrower than the table, so the header comes no later than the fullest row."""
    counts = [count_filled(cells) for cells in head]
    fullest = max(counts)
    return max(
        range(counts.index(fullest) + 1),
        key=lambda row: (count_named(head[row], wanted), counts[row] > fullest / 2),
    )


def _collect(rows: Iterator[Row], header: list[str]) -> pd.DataFrame:
    """Pack the rows into Arrow's strings, which take a fraction of the memory of Python's."""
    width = len(header)
    numbers: list[int] = []
    batches: list[pa.Table] = []
    while not batches or len(batches[-1]):
        # One flat list: keeping a list for each row would keep the garbage collector busy.
        flat: list[str] = []
        for number, cells in islice(rows, _BATCH):
            if len(cells) != width:
                raise InputError(
                    f"The header has {width} columns, but row {number} has {len(cells)}. "
                    "Mend or delete that row; a value that holds the separator needs quotes."
                )
            numbers.append(number)
            flat += cells
        columns = [pa.array(flat[start::width], pa.large_string()) for start in range(width)]
        batches.append(pa.table(columns, names=[str(start) for start in range(width)]))
    table = pa.concat_tables(batches).to_pandas(types_mapper=lambda _: pd.StringDtype("pyarrow"))
    return table.set_axis(header, axis=1).set_axis(np.array(numbers, dtype=int))


def _repeated_headers(table: pd.DataFrame) -> list[int]:
    """Find the headers that are left when files are joined end to end."""
    named = [position for position, name in enumerate(table.columns) if name.strip()]
    if len(named) < 2:
        return []
    ends = table.iloc[:, named[-2:]]
    return list(table.index[(ends == list(ends.columns)).all(axis=1)])


def _labelled_totals(table: pd.DataFrame) -> list[int]:
    """Find rows marked "Total" or the like, unless complete cases have that label too."""
    last = [fold(cell) for cell in table.iloc[-1]]
    for position in {0, *(at for at, cell in enumerate(last) if re.fullmatch(_SUMMARY, cell))}:
        rows = table[table.iloc[:, position].str.strip().str.fullmatch(_SUMMARY, case=False)]
        complete = (rows != "").all(axis=1)
        # Under columns of numbers a totals row has no gaps, but its place gives it away.
        if position == 0 and re.fullmatch(_TOTAL, last[0]):
            complete = complete.iloc[:-1]
        if len(rows) and not complete.any():
            return list(rows.index)
    return []


def _bare_totals(table: pd.DataFrame) -> list[int]:
    """Find a last row that has gaps, and otherwise only the sums of the columns above it."""
    last = [tidy(cell) for cell in table.iloc[-1]]
    read = number_reader(None)

    def is_sum(position: int) -> bool:
        total = read(last[position])
        if total is None:
            return False
        above = pd.to_numeric(table.iloc[:-1, position].astype(object), errors="coerce")
        return total != above.max() and bool(np.isclose(total, above.sum(), rtol=1e-9))

    sums = not all(last) and all(is_sum(position) for position, cell in enumerate(last) if cell)
    return [table.index[-1]] if sums else []


def _footnotes(table: pd.DataFrame) -> list[int]:
    """Find rows of one cell each, set apart at the end by a blank row."""
    tail = table.tail(HEAD)
    gaps = np.flatnonzero(np.diff(tail.index) > 1)
    if not len(gaps) or count_filled(table.columns) < 2:
        return []
    block = tail.iloc[gaps[-1] + 1 :]
    return list(block.index) if all(count_filled(row) == 1 for row in block.to_numpy()) else []
