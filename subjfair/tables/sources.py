"""Tables too long to search whole, from which rows can be picked by their values."""

from collections.abc import Sequence
from dataclasses import dataclass
from typing import Any, NamedTuple, Protocol

import pandas as pd

from subjfair.base.types import IntArray
from subjfair.tables.hashing import column_hashes, row_hashes

FIRST_ROWS = 20_000  # A table of up to this many is searched whole.
FOLLOWED = 1_000  # of the first rows, at most, whose people are followed through a longer one


class Source(Protocol):
    """A frame, an engine's table or a file, with all of its columns."""

    def first_rows(self) -> pd.DataFrame:
        """Return the `FIRST_ROWS`."""

    def like_first(self, n: int, key: Sequence[Any], step: int | None = None) -> pd.DataFrame:
        """Return every row that agrees with one of the first `n` in the `key` columns.

        With a `step`, rows about that far apart are followed too, through the whole table.
        """

    def spread(self, step: int) -> pd.DataFrame:
        """Return one row in each `step`."""

    def unrepeated(self) -> list[Any]:
        """List columns in which, as is already known, no row agrees with a followed one."""

    def load(self, columns: Sequence[Any] | None = None) -> pd.DataFrame:
        """Return every row, with at least those columns."""


@dataclass(frozen=True, eq=False)
class CountedRows:
    """A ``data`` whose equal rows were counted as it was read. That does not make it weighted."""

    table: pd.DataFrame
    sizes: IntArray
    source: Source
    firsts: IntArray | None = None  # where each row first came among the cases, if that is known


class FrameSource(NamedTuple):
    """A table in pandas."""

    frame: pd.DataFrame

    def first_rows(self) -> pd.DataFrame:
        return self.frame.iloc[:FIRST_ROWS]

    def like_first(self, n: int, key: Sequence[Any], step: int | None = None) -> pd.DataFrame:
        later = range(n, len(self.frame), step) if step else ()
        return agreeing(self.frame, self.frame.iloc[[*range(n), *later]], key)

    def spread(self, step: int) -> pd.DataFrame:
        return self.frame.iloc[::step]

    def unrepeated(self) -> list[Any]:
        return []

    def load(self, columns: Sequence[Any] | None = None) -> pd.DataFrame:
        return self.frame


def agreeing(rows: pd.DataFrame, others: pd.DataFrame, key: Sequence[Any]) -> pd.DataFrame:
    """Return the rows that agree with one of the `others` in the `key` columns."""
    first, *_ = key
    rows = rows[rows[first].isin(others[first].dropna())]
    if len(key) == 1 or not len(rows):
        return rows
    own, wanted = (row_hashes(column_hashes(each[[*key]])) for each in (rows, others))
    return rows[pd.Series(own).isin(wanted).to_numpy()]
