"""Where the table lies among a file's rows: its header, its cases, and what is neither."""

import re
from collections.abc import Iterable, Iterator, Sequence
from itertools import chain, islice
from typing import TypeAlias

import numpy as np
import pandas as pd
import pyarrow as pa

from subjfair.base.errors import InputError, warn
from subjfair.tables.spelling import fold, number_reader, tidy

Row: TypeAlias = tuple[int, list[str]]

# The rows at the top of a file, among which the header must be.
HEAD = 100

_BATCH = 4_000
_TOTAL = r"(?:grand |sub-? ?)?totals?|gesamt|summe"
_SUMMARY = rf"(?:(?:{_TOTAL})(?:[ :].*)?|.* total|sum|average|mean):?"


def count_filled(cells: Iterable[str]) -> int:
    """Count the cells that hold more than spaces."""
    return sum(bool(tidy(cell)) for cell in cells)


def count_named(cells: Iterable[str], wanted: Iterable[str]) -> int:
    """Count the wanted names that a row holds."""
    return len({fold(cell) for cell in cells} & {fold(name) for name in wanted})


def find_table(rows: Iterable[Row], wanted: Sequence[str], decimal: str | None) -> pd.DataFrame:
    """Return the cases as text, under their header and indexed by their row in the file."""
    filled = (row for row in rows if "".join(row[1]).strip())
    head = list(islice(filled, HEAD))
    if not head:
        raise InputError("It is empty.")
    top = _find_header([cells for _, cells in head], wanted)
    table = _collect(chain(head[top + 1 :], filled), header=head[top][1])
    if len(table) > 1:
        for kind, found in (
            ("the header again", _repeated_headers(table)),
            ("a total", _totals(table, decimal)),
            ("a note", _footnotes(table)),
        ):
            if found:
                raise InputError(f"Row {found[0]} looks like {kind}, not a case. Delete it.")
        if table.shape[1] == 1 and np.ptp(table.index) >= len(table):
            warn("Blank rows are skipped. If they are cases, add a column of ids to keep them.")
    return table


def _find_header(head: Sequence[list[str]], wanted: Sequence[str]) -> int:
    """Pick the first row that has the most wanted names and is too wide to be a title."""
    # The first cell always counts, since pandas and R leave its name empty.
    widths = [count_filled(cells[1:]) + 1 for cells in head]
    named = [count_named(cells, wanted) for cells in head]
    widest = widths.index(max(widths))
    # Below the widest row, one name among other cells is just a value.
    rows = [at for at, width in enumerate(widths) if at <= widest or named[at] >= min(width, 2)]
    top = max(rows, key=lambda at: (named[at], widths[at] > widths[widest] / 2))
    # A title may list the names too.
    return widest if widest == top + 1 and named[widest] == named[top] > 1 else top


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
                    "Mend it: a value with the separator needs quotes, and row names a heading."
                )
            numbers.append(number)
            flat += cells
        columns = [pa.array(flat[start::width], pa.large_string()) for start in range(width)]
        batches.append(pa.table(columns, names=[str(start) for start in range(width)]))
    table = pa.concat_tables(batches).to_pandas(types_mapper=lambda _: pd.StringDtype("pyarrow"))
    return table.set_axis(header, axis=1).set_axis(np.array(numbers, dtype=int))


def _repeated_headers(table: pd.DataFrame) -> list[int]:
    """Find the headers that are left when files are joined end to end."""
    named = {at: tidy(name) for at, name in enumerate(table.columns) if tidy(name)}
    for at in named:
        # The second file brings its byte-order mark, which also hides a quotation mark.
        table = table[table.iloc[:, at].str.strip('\ufeff" ').isin(list(named.values()))]
    return list(table.index) if len(named) > 1 else []


def _totals(table: pd.DataFrame, decimal: str | None) -> list[int]:
    """Find rows that sum up others. A case may be called "Total loss", so a word is not enough."""
    top = table.head(HEAD).map(tidy)
    usually_filled = set(np.flatnonzero((top != "").mean() >= 0.5))
    lettered = set(np.flatnonzero(top.map(str.casefold).map(str.islower).mean() >= 0.5))
    last = [fold(cell) for cell in table.iloc[-1]]
    marked = [at for at, cell in enumerate(last) if re.fullmatch(_SUMMARY, cell)]
    for at in {0, *marked}:
        rows = table[table.iloc[:, at].str.strip().str.fullmatch(_SUMMARY, case=False)]
        # A total leaves out the labels that cases have, or stands alone at the foot.
        expected = (usually_filled & lettered) - {at} or usually_filled
        gaps = (rows.iloc[:, list(expected)] == "").any(axis=1)
        if at == 0 and re.fullmatch(rf"(?:{_TOTAL})(?: ?[:(].*)?", last[0]):
            gaps.iloc[-1:] = True
        if len(rows) and gaps.all():
            return list(rows.index)

    marked_alone = any(table.iloc[:, at].eq(table.iat[-1, at]).sum() == 1 for at in marked)
    has_gaps = not all(last[at] for at in usually_filled)
    found = (marked_alone or has_gaps) and _ends_in_sums(table, decimal, marked=marked_alone)
    return [table.index[-1]] if found else []


def _ends_in_sums(table: pd.DataFrame, decimal: str | None, *, marked: bool) -> bool:
    """Say whether the last row is a word, in any language, and the sums above it.

    A row that is `marked` as a summary may hold the means instead.
    """
    read, last = number_reader(decimal), [tidy(cell) for cell in table.iloc[-1]]
    numbers = {at: number for at, cell in enumerate(last) if (number := read(cell)) is not None}
    words = count_filled(last) - len(numbers)
    by_chance = words and not marked and len(table) <= 3

    def sums_up(at: int, number: float) -> bool:
        above = table.iloc[:-1, at].map(lambda cell: read(tidy(cell))).astype(float)
        results = [above.sum(), above.mean()] if marked else [above.sum()]
        return number != above.max() and bool(np.isclose(number, results, rtol=1e-4).any())

    if not numbers or words > 1 or by_chance:
        return False
    return all(sums_up(at, number) for at, number in numbers.items())


def _footnotes(table: pd.DataFrame) -> list[int]:
    """Find rows of one cell each, set apart at the end by a blank row."""
    tail = table.tail(HEAD)
    gaps = np.flatnonzero(np.diff(tail.index) > 1)
    if not len(gaps) or count_filled(table.columns) < 2:
        return []
    block = tail.iloc[gaps[-1] + 1 :]
    return list(block.index) if all(count_filled(row) == 1 for row in block.to_numpy()) else []
