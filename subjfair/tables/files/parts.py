"""Some rows of a file. They stay in Arrow, since a pandas frame costs more than a small file."""

from collections.abc import Callable, Iterable, Mapping, Sequence
from dataclasses import dataclass
from itertools import groupby
from typing import Any

import numpy as np
import pandas as pd
import pyarrow as pa

from subjfair.base.types import IntArray


@dataclass(frozen=True)
class Part:
    """Some columns of some rows, under their positions in the file or under their names.

    A column is text in Arrow. Only one that nobody asked for may be a pandas array of any type.
    """

    rows: IntArray  # their numbers in the file
    columns: Mapping[Any, Any]
    # Reads every column at some positions among these rows, if the part lacks some.
    widen: Callable[[IntArray], Mapping[Any, Any]] | None = None

    def __len__(self) -> int:
        return len(self.rows)

    def __getitem__(self, rows: slice) -> "Part":
        return Part(self.rows[rows], {name: cells[rows] for name, cells in self.columns.items()})

    def select(self, names: Iterable[Any]) -> "Part":
        """Keep those of the named columns that there are."""
        return Part(self.rows, {name: self.columns[name] for name in names if name in self.columns})

    def whole(self, which: slice | IntArray = slice(None)) -> "Part":
        """Return some of the rows, with all the columns that can be had."""
        at = np.arange(len(self))[which]
        if self.widen and len(at):
            return Part(self.rows[at], self.widen(at))
        if isinstance(which, slice):
            return self[which]
        return Part(self.rows[at], {name: cells.take(at) for name, cells in self.columns.items()})

    def series(self, name: Any) -> pd.Series:
        """Return one column in pandas."""
        return pd.Series(_joined([self.columns[name]]), self.rows, name=name)


def as_frame(parts: Iterable[Part]) -> pd.DataFrame:
    """Join parts in pandas, indexed by their rows' numbers. Their columns may differ."""

    def layout(part: Part) -> list[tuple[Any, bool]]:
        return [(name, isinstance(cells, pa.Array)) for name, cells in part.columns.items()]

    frames = []
    for _, run in groupby(filter(len, parts), layout):
        alike = list(run)
        columns = {
            name: _joined([part.columns[name] for part in alike]) for name in alike[0].columns
        }
        rows = np.concatenate([part.rows for part in alike])
        frames.append(pd.DataFrame(columns, rows, copy=False))
    return pd.concat(frames) if frames else pd.DataFrame()


def _joined(pieces: Sequence[Any]) -> Any:
    if isinstance(pieces[0], pa.Array):
        return pd.arrays.ArrowStringArray(pa.chunked_array(pieces))
    return pd.concat(pd.Series(piece) for piece in pieces).array


def concatenated(parts: Sequence[Part]) -> Part:
    """Join parts that have the same columns of text."""
    if len(parts) == 1:
        return parts[0]
    columns = {
        name: pa.concat_arrays([part.columns[name] for part in parts]) for name in parts[0].columns
    }
    return Part(np.concatenate([part.rows for part in parts]), columns)
