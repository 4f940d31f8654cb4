"""Where the table lies among a file's rows: its header, its cases, and what is neither."""

import re
from collections.abc import Iterable, Iterator, Sequence
from itertools import chain, islice
from typing import TypeAlias

import numpy as np
import pandas as pd

from subjfair.base.errors import InputError
from subjfair.tables.spelling import fold, number_reader, tidy

Row: TypeAlias = tuple[int, list[str]]

# The rows at the top of a file, among which the header must be.
HEAD = 100

_BATCH = 20_000
_SUMMARY = re.compile(r"(?:grand |sub-? ?)?(?:totals?|sum|summe|gesamt|average|mean)\b|.* total$")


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
    header = head[top][1]
    batches = list(_batches(chain(head[top + 1 :], filled), header))
    table = pd.concat(batches) if batches else pd.DataFrame(columns=header)
    _refuse_summaries(table)
    return table


def _find_header(head: Sequence[list[str]], wanted: Sequence[str]) -> int:
    """Titles are narrower than the table, so the header comes no later than the fullest row."""
    counts = [count_filled(cells) for cells in head]
    fullest = max(counts)
    return max(
        range(counts.index(fullest) + 1),
        key=lambda row: (count_named(head[row], wanted), counts[row] > fullest / 2),
    )


def _batches(rows: Iterator[Row], header: list[str]) -> Iterator[pd.DataFrame]:
    """Pack rows into Arrow's strings, which take a fraction of the memory of Python's."""
    while batch := dict(islice(rows, _BATCH)):
        for number, cells in batch.items():
            if len(cells) != len(header):
                raise InputError(
                    f"Row {number} has {len(cells)} cells and the header has {len(header)}. "
                    "Mend or delete the row; a value that holds the separator needs quotes."
                )
            if cells == header:
                raise InputError(f"Row {number} repeats the header. Delete it.")
        cases = np.array(list(batch.values()), dtype=object)
        yield pd.DataFrame(cases, index=list(batch), columns=header, dtype="string[pyarrow]")


def _refuse_summaries(table: pd.DataFrame) -> None:
    if len(table) < 2:
        return
    last = table.iloc[-1].str.strip().to_numpy()
    filled = np.flatnonzero(last != "")
    rows = _labelled_totals(table, 0) or _labelled_totals(table, filled[0])
    if len(filled) < len(last) and not rows:
        set_apart = len(filled) == 1 and table.index[-1] - table.index[-2] > 1
        if set_apart or _sums_columns(table, filled):
            rows = [table.index[-1]]
    if rows:
        raise InputError(f"Row {rows[0]} looks like a total or a note, not a case. Delete it.")


def _labelled_totals(table: pd.DataFrame, position: int) -> list[int]:
    """Find rows headed "Total", unless that is a label which complete cases have too."""
    column = table.iloc[:, position]
    rows = table[column.str.lower().str.strip().str.match(_SUMMARY.pattern)]
    above_last = rows.drop(table.index[-1], errors="ignore")
    return [] if (above_last != "").all(axis=1).any() else list(rows.index)


def _sums_columns(table: pd.DataFrame, filled: Sequence[int]) -> bool:
    """Say whether the last row holds nothing but the sums of the columns above it."""
    read = number_reader(None)
    for position in filled:
        total = read(table.iat[-1, position].strip())
        if total is None:
            return False
        above = pd.to_numeric(table.iloc[:-1, position].astype(object), errors="coerce")
        if total == above.max() or not np.isclose(total, above.sum()):
            return False
    return True
