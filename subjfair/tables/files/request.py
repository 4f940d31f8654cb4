"""What a command asks of a file, and what each format gives back."""

import re
from collections.abc import Callable, Iterable, Iterator, Sequence
from dataclasses import dataclass
from typing import Literal

import pandas as pd

from subjfair.tables.files.parts import Part
from subjfair.tables.spelling import fold

TEXT = pd.StringDtype("pyarrow")


@dataclass(frozen=True)
class Request:
    """The columns to read, and the options of the same names that say how.

    Names match ignoring case and spaces, and come back as they are spelled here.
    """

    columns: Sequence[str] | None = None  # By default, all of them.
    lists: Sequence[str] = ()  # Each is a column, or else several with commas between them.
    others: bool = False  # Whether to read the remaining columns too.
    # Whether to keep unread columns as they are, to tell people apart.
    rest: bool = False
    text: Sequence[str] = ()  # Ids, which stay text. They need not be among `columns`.
    labels: Sequence[str] = ()  # These stay text too, but `missing` applies to them.
    codes: Sequence[str] = ()  # These hold labels, however many of those look like numbers.
    # In these and in `lists`, a word that may mean missing is never guessed to be a label.
    compared: Sequence[str | None] = ()
    # A column of scores, and a cut-off. Only their side of it is kept once rows are counted.
    cut: tuple[str, float] | None = None

    header: Sequence[str] | None = None  # --columns
    encoding: str | None = None
    decimal: str | None = None
    sheet: str | None = None
    missing: Sequence[str] = ()
    not_missing: Sequence[str] = ()

    @property
    def everything(self) -> bool:
        """Whether columns are read without being named."""
        return self.others or self.columns is None

    @property
    def named(self) -> list[str]:
        """The columns that must be there, apart from the `lists`."""
        return list(dict.fromkeys([*(self.columns or ()), *self.text, *self.labels]))

    @property
    def sought(self) -> list[str]:
        """The names by which the header is known."""
        return [*self.named, *self.lists, *(n for typed in self.lists for n in typed.split(","))]


@dataclass(frozen=True)
class RawTable:
    """One file's table, before its values are interpreted.

    ``parts(positions, n)`` yields the columns at those positions as text.
    At least the first n rows come with the other columns too.
    """

    header: Sequence[str]
    parts: Callable[[Sequence[int], int], Iterator[Part]]
    n_parts: int = 1  # roughly
    separator: str | None = None
    # How the file tells the label NA from a missing value, if it does.
    tells_by: Literal["quotes", "types"] | None = None
    index: str | None = None  # the column that was pandas' index


def count_named(cells: Iterable[str], names: Iterable[str]) -> int:
    """Count the names that a row holds."""
    return len({fold(cell) for cell in cells} & {fold(name) for name in names})


def split_lists(lists: Iterable[str], present: Iterable[object]) -> list[str]:
    """Split names at their commas, but for a name that is one of the columns `present`."""
    whole = {fold(name) for name in present if isinstance(name, str)}
    return [
        name
        for typed in lists
        for name in ([typed] if fold(typed) in whole else re.split(r"\s*,\s*", typed.strip(", ")))
    ]
