"""One labelled dimension of a table: a column, or several crossed."""

import math
from collections.abc import Iterable, Sequence
from dataclasses import dataclass, replace
from functools import cached_property
from typing import Any

import numpy as np
import pandas as pd

from subjfair.base.checks import check_columns, listing
from subjfair.base.errors import InputError
from subjfair.base.types import BoolArray, IntArray, Label
from subjfair.tables.column import MISSING, Column, as_label, positions_in

_MOST_RANKS = 2**62


@dataclass(frozen=True, eq=False)
class Axis:
    """The combinations of values that have been seen, as ``codes[entry, column]``."""

    columns: tuple[Column, ...]
    codes: IntArray

    @classmethod
    def empty(cls, columns: Iterable[Column]) -> "Axis":
        """Return an axis that has seen no rows."""
        columns = tuple(columns)
        return cls(columns, np.empty((0, len(columns)), dtype=np.intp))

    @classmethod
    def of(cls, frame: pd.DataFrame) -> tuple["Axis", IntArray]:
        """Return the axis of a frame's distinct rows, and each row's entry in it."""
        axis, _, rows = cls.empty(Column(as_label(name)) for name in frame.columns).learn(frame)
        return axis, rows

    @classmethod
    def from_labels(
        cls, labels: Iterable[Any], name: Label = 0, *, is_ordered: bool = True
    ) -> "Axis":
        """Return an axis of one column, in the order given, which by default is the user's."""
        levels = tuple(as_label(label) for label in labels)
        if len(set(levels)) < len(levels):
            repeated = pd.Index(levels)[pd.Index(levels).duplicated()]
            raise InputError(f"Labels must differ, but {listing(repeated)} is there twice.")
        return cls((Column(name, levels, is_ordered=is_ordered),), np.arange(len(levels))[:, None])

    def __len__(self) -> int:
        return len(self.codes)

    @property
    def names(self) -> list[Label]:
        """The columns' names; those that had none are numbered from 0."""
        return [column.name for column in self.columns]

    @property
    def is_named(self) -> bool:
        """Whether the user named the columns."""
        return self.names != list(range(len(self.columns)))

    @property
    def is_complete(self) -> bool:
        """Whether every combination of the columns' values has an entry."""
        return len(self) == math.prod(len(column.levels) for column in self.columns)

    @property
    def is_alphabetical(self) -> bool:
        """Whether the entries are words in an order that nobody gave, which no array can follow."""
        return any(column.is_alphabetical for column in self.columns)

    @property
    def missing(self) -> BoolArray:
        """Whether each entry lacks the value of some column."""
        missing = [positions_in(column.levels, [MISSING])[0] for column in self.columns]
        return np.asarray((self.codes == missing).any(axis=1))

    @cached_property
    def labels(self) -> list[Label]:
        """One label for each entry. Crossed values are joined as ``"a / b"``."""
        values = [self._values(i).tolist() for i in range(len(self.columns))]
        if len(values) == 1:
            return list(values[0])
        joined: list[Label] = [" / ".join(map(str, row)) for row in zip(*values, strict=True)]
        if len(set(joined)) == len(joined):
            return joined
        return [" / ".join(map(repr, row)) for row in zip(*values, strict=True)]

    def among(self, names: Iterable[Label]) -> bool:
        """Say whether some column of this axis is among the named ones."""
        return self.is_named and not set(self.names).isdisjoint(names)

    def index(self, name: str) -> pd.Index:
        """Return the entries as a pandas index, with a level for each column."""
        if len(self.columns) == 1:
            return pd.Index(self.labels, name=self.names[0] if self.is_named else name)
        levels = [list(column.levels) for column in self.columns]
        return pd.MultiIndex(levels=levels, codes=list(self.codes.T), names=self.names)

    def learn(self, frame: pd.DataFrame) -> tuple["Axis", IntArray, IntArray]:
        """Add a frame's rows. Return the new axis, where the old entries went, and the rows'."""
        frame = self.select(frame)
        learnt = [column.learn(frame.iloc[:, i]) for i, column in enumerate(self.columns)]
        codes = np.column_stack(
            [
                np.concatenate([positions_in(new.levels, old.levels)[self.codes[:, i]], rows])
                for i, (old, (new, rows)) in enumerate(zip(self.columns, learnt, strict=True))
            ]
        )
        ranks = rank_rows(codes.T)
        distinct = np.empty((ranks.max() + 1, len(self.columns)), dtype=np.intp)
        distinct[ranks] = codes
        axis = Axis(tuple(column for column, _ in learnt), distinct)
        return axis, ranks[: len(self)], ranks[len(self) :]

    def places_of(self, earlier: "Axis") -> IntArray:
        """Return where the entries of an `earlier` axis are, from which `learn` made this one."""
        pairs = zip(self.columns, earlier.columns, earlier.codes.T, strict=True)
        codes = [positions_in(new.levels, old.levels)[own] for new, old, own in pairs]
        return self._entries_of(np.column_stack(codes))

    def locate(self, frame: pd.DataFrame) -> IntArray:
        """Return each row's entry, or -1 for a new combination. A new value is refused."""
        if len(frame) == 0:
            return np.empty(0, dtype=np.intp)
        frame = self.select(frame)
        rows = [column.encode(frame.iloc[:, i]) for i, column in enumerate(self.columns)]
        return self._entries_of(np.column_stack(rows))

    def _entries_of(self, codes: IntArray) -> IntArray:
        ranks = rank_rows(np.vstack([self.codes, codes]).T)
        entries = np.full(ranks.max() + 1, -1)
        entries[ranks[: len(self)]] = np.arange(len(self))
        return entries[ranks[len(self) :]]

    def find(self, frame: pd.DataFrame) -> IntArray:
        """Return each row's entry, or -1 for any row that is new."""
        if len(frame) == 0:
            return np.empty(0, dtype=np.intp)
        both, own, rows = self.learn(frame)
        entries = np.full(len(both), -1)
        entries[own] = np.arange(len(self))
        return entries[rows]

    def locate_known(self, frame: pd.DataFrame, noun: str) -> IntArray:
        """Return each row's entry, and refuse a new combination too."""
        rows = self.locate(frame)
        if (rows < 0).any():
            unseen = Axis.of(frame[rows < 0])[0].labels
            raise InputError(f"The rule was not fitted on the {noun} {listing(unseen)}.")
        return rows

    def match(self, other: "Axis") -> IntArray:
        """Locate the entries of another axis, as `locate` does rows."""
        if other is self:
            return np.arange(len(self))
        if any(len(axis.columns) == 1 and not axis.is_named for axis in (self, other)):
            # Labels that have been through xarray are joined, and have lost their columns.
            positions = positions_in(self.labels, other.labels)
            if (positions >= 0).all():
                return positions
        frame = pd.DataFrame({name: other._values(i) for i, name in enumerate(other.names)})
        frame = self.select(frame)
        columns = []
        for mine, name in zip(self.columns, frame.columns, strict=True):
            edges = other.columns[other.names.index(name)].edges
            if edges is not None:
                check_same_bins(name, edges, mine.edges)
            columns.append(mine if edges is None else replace(mine, edges=None))
        return Axis(tuple(columns), self.codes).locate(frame)

    def _values(self, i: int) -> np.ndarray[Any, Any]:
        return np.array(self.columns[i].levels, dtype=object)[self.codes[:, i]]

    def select(self, frame: pd.DataFrame) -> pd.DataFrame:
        """Pick this axis's columns by name or, where one side has no names, by position."""
        frame = frame.set_axis([as_label(name) for name in frame.columns], axis="columns")
        numbered = set(frame.columns) == set(range(frame.shape[1]))
        if self.is_named and not numbered:
            check_columns(self.names, frame.columns)
            return frame[self.names]
        if frame.shape[1] != len(self.columns):
            wanted: Sequence[Label] = self.names if self.is_named else []
            raise InputError(
                f"Expected {len(self.columns)} columns, as in fitting, but got {frame.shape[1]}."
                + (f" They were {listing(wanted, most=20)}." if wanted else "")
            )
        return frame[self.names] if set(frame.columns) == set(self.names) else frame


def check_same_bins(name: Label, edges: Sequence[float], own: Sequence[float] | None) -> None:
    """Refuse a belief's bins that are not a rule's `own`."""
    if own is None or tuple(edges) != tuple(own):
        raise InputError(
            f"Column {name!r} is binned differently in the rule and the belief. "
            "Fit the belief with bins=rule.bins."
        )


def rank_rows(columns: Iterable[IntArray]) -> IntArray:
    """Number the distinct rows of some columns in sorted order, without forming the full cross."""
    ranks: Any = 0
    size = 1
    for column in columns:
        least = int(column.min(initial=0))
        width = int(column.max(initial=0)) - least + 1
        if size * width > _MOST_RANKS:
            ranks, distinct = pd.factorize(ranks, sort=True)
            size = len(distinct)
        ranks = ranks * width + (column.astype(np.int64) - least)
        size *= width
    return np.asarray(pd.factorize(ranks, sort=True)[0])
