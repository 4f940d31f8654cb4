"""What findings are made of: tables of numbers with units, figures, lists and sections."""

from collections.abc import Callable, Iterable, Mapping, Sequence
from enum import IntEnum
from typing import Any, NamedTuple

import pandas as pd

from subjfair.base.wording import NO_DATA
from subjfair.presenting.units import NUMBER, TEXT, Unit, is_undefined

HIDDEN = "hidden"  # what a table holds in place of a figure that must not be shown
MOST_ROWS = 40  # of a table that is not about groups
# Past these, a figure no longer fits a page or the page drowns in them. The tables stay whole.
MOST_PLOTTED_GROUPS = 30
MOST_PLOTS = 6


class Detail(IntEnum):
    """How much is shown."""

    BRIEF = 1  # in Python and in a notebook
    FULL = 2  # by a command
    REPORT = 3  # to a reviewer


class Field(NamedTuple):
    """A shown column. Its `source` is a frame's column, or those of an estimate and its limits."""

    heading: str
    source: Any
    unit: Unit | Callable[[Mapping[str, Any]], Unit] = NUMBER  # It may depend on the row.

    def text(self, row: Mapping[str, Any]) -> str:
        """Write this field of a row."""
        unit = self.unit if isinstance(self.unit, Unit) else self.unit(row)
        if not isinstance(self.source, list):
            return _written(row[self.source], unit)
        estimate, lower, upper = (row[column] for column in self.source)
        if estimate is HIDDEN or is_undefined(lower):
            return _written(estimate, unit)
        limits = f"{_written(lower, unit)} to {_written(upper, unit)}"
        return limits if is_undefined(estimate) else f"{_written(estimate, unit)} ({limits})"


class Table(NamedTuple):
    """A frame of numbers, and the `fields` that show it. The first of those names the rows."""

    title: str
    frame: pd.DataFrame
    fields: Sequence[Field]

    @classmethod
    def of(cls, title: str, frame: pd.DataFrame, unit: Unit = NUMBER) -> "Table":
        """Show a frame's first rows as they are, with every column in one `unit`."""
        if len(frame) > MOST_ROWS:
            title = f"{title} (the first {MOST_ROWS} of {len(frame):,} rows)".lstrip()
        frame = frame.head(MOST_ROWS)
        levels = [
            Field(_heading(name), f"index {at}", TEXT) for at, name in enumerate(frame.index.names)
        ]
        columns = [Field(_heading(name), at, unit) for at, name in enumerate(frame.columns)]
        frame = frame.set_axis(range(frame.shape[1]), axis="columns")
        frame = frame.rename_axis([level.source for level in levels])
        return cls(title, frame, [*levels, *columns])

    @property
    def header(self) -> list[str]:
        """The fields' headings."""
        return [each.heading for each in self.fields]

    @property
    def rows(self) -> list[list[str]]:
        """The table as text."""
        records = self.frame.reset_index().to_dict("records")
        return [[each.text(record) for each in self.fields] for record in records]


class Figure(NamedTuple):
    """A plot, which is drawn only for a report."""

    draw: Callable[[], Any]  # It returns matplotlib's axes, or a whole figure.
    caption: str


class Bullets(NamedTuple):
    """A list of points."""

    points: Sequence[str]


class Facts(NamedTuple):
    """Names and their values."""

    pairs: Sequence[tuple[str, str]]
    are_clauses: bool = False  # Each then needs a capital where it does not follow a colon.


Block = str | Table | Figure | Bullets | Facts


class Section(NamedTuple):
    """A heading and what stands under it, which is worked out only if it is shown."""

    heading: str
    blocks: Callable[[], Iterable[Block]]
    detail: Detail = Detail.FULL


def _written(value: Any, unit: Unit) -> str:
    if value is None:
        return ""
    if value is HIDDEN:
        return HIDDEN
    return NO_DATA if is_undefined(value) else unit.write(value)


def _heading(name: Any) -> str:
    parts = name if isinstance(name, tuple) else [name]
    return " ".join(str(part) for part in parts if part is not None)
