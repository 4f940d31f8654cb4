"""A file's columns, under the names that a command gives them."""

from collections.abc import Collection, Mapping, Sequence
from dataclasses import dataclass
from typing import Any

import pyarrow as pa
import pyarrow.compute as pc

from subjfair.base.checks import check_columns, listing
from subjfair.base.errors import InputError, warn
from subjfair.tables.files.parts import Part
from subjfair.tables.files.request import Request, split_lists
from subjfair.tables.repeats import ROW_NUMBERS
from subjfair.tables.spelling import fold, tidy


@dataclass(frozen=True)
class Unread:
    """The label of a column that nobody asked for, which no column name can be mistaken for."""

    name: str
    position: int | None = None  # if the name alone does not tell it from the others

    def __str__(self) -> str:
        return self.name


class Naming:
    """Matches a header to a request. Folders' names may give further columns, `outside` it."""

    def __init__(self, header: Sequence[str], outside: Sequence[str], request: Request) -> None:
        self.given = header, outside
        names = [" ".join(tidy(name).split()) for name in header]
        self._width = len(names)
        self._outside = [name for name in outside if name not in names]
        self._unnamed = [at for at, name in enumerate(names) if request.everything and not name]
        self._positions = _select([*names, *self._outside], request)
        self._taken = sorted({at for same in self._positions.values() for at in same})
        self.names = list(self._positions)
        self._unread = {
            Unread(name, at if names.count(name) > 1 else None): at
            for at, name in enumerate([*names, *self._outside])
            if request.rest and not request.everything and at not in self._taken
        }

    @property
    def has_rest(self) -> bool:
        """Whether columns that nobody asked for may be wanted all the same."""
        return bool(self._unread)

    def to_read(self, also: Collection[Any]) -> list[int]:
        """List the positions of the columns that were asked for, and of the unread ones `also`."""
        unread = [at for label, at in self._unread.items() if label in also]
        return [at for at in (*self._taken, *self._unnamed, *unread) if at < self._width]

    def named(self, part: Part, outside: Mapping[str, str]) -> Part:
        """Label a part's columns, and add those that have one value for the whole file."""
        columns = dict(part.columns)
        for at, name in enumerate(self._outside, start=self._width):
            columns[at] = pa.repeat(pa.scalar(outside[name], pa.large_string()), len(part))
        for at in [at for at in self._unnamed if _has_text(columns[at])]:
            warn(f"Column {at + 1} has no name, so it is left out.")
            self._unnamed.remove(at)
        for name, (at, *twins) in self._positions.items():
            if any(_trimmed(columns[twin]) != _trimmed(columns[at]) for twin in twins):
                numbers = listing(position + 1 for position in self._positions[name])
                raise InputError(f"Columns {numbers} share the name {name!r}. Rename all but one.")
        asked = {name: columns[same[0]] for name, same in self._positions.items()}
        rest = {label: columns[at] for label, at in self._unread.items() if at in columns}
        return Part(part.rows, asked | rest, lambda at: self.named(part.whole(at), outside).columns)

    def note_twins(self) -> None:
        """Say which columns came more than once, now that all their values have been compared."""
        for name in (name for name, same in self._positions.items() if len(same) > 1):
            warn(f"Column {name!r} comes more than once with the same values, so it is read once.")


def _trimmed(cells: pa.Array) -> pa.Array:
    return pc.utf8_trim_whitespace(cells)


def _has_text(cells: pa.Array) -> bool:
    return bool(pc.not_equal(_trimmed(cells), "").true_count)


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
        if at == 0 and at not in taken and fold(name) in ROW_NUMBERS:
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
