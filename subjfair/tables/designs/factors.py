"""The labels of a row, which choose among a term's coefficients."""

import math
from collections.abc import Iterator
from dataclasses import dataclass
from typing import Literal, TypeAlias

import numpy as np
import pandas as pd

from subjfair.base.checks import listing
from subjfair.base.errors import Argument, InputError
from subjfair.base.types import IntArray, Label
from subjfair.tables.column import MISSING, Column, factorize, positions_in
from subjfair.tables.designs.expressions import Expression, Known, RowReader, columns_of, evaluate

#: A common effect and a group effect refuse a new level. An open group effect has a cell for it.
FactorKind: TypeAlias = Literal["common", "group", "open"]


@dataclass(frozen=True)
class Coding:
    """The levels of a column, or of an expression such as ``age > 40``."""

    source: Expression
    levels: tuple[Label, ...]

    @property
    def columns(self) -> list[str]:
        """The columns that it reads."""
        return [*dict(columns_of(self.source))]

    def positions(self, rows: RowReader, allow_new: bool) -> IntArray:
        """Return each row's level, or -1 for a new one. A missing value is never a new level."""
        if isinstance(self.source, str):
            codes, labels = rows.labels(self.source)
        else:
            codes, labels = factorize(pd.Series(evaluate(self.source, rows)))
        positions = positions_in(self.levels, labels)
        new = [labels[at] for at in np.flatnonzero(positions < 0)]
        allowed = [label for label in new if allow_new and label not in _NEVER_LEVELS]
        if len(allowed) < len(new):
            known = Column(", ".join(self.columns), (*self.levels, *allowed))
            raise known.refusal(known.name, labels, codes)
        return np.asarray(positions[codes])


_NEVER_LEVELS = (MISSING, "inf", "-inf")


@dataclass(frozen=True)
class DesignFactor:
    """Crossed levels, of which the last coding's vary fastest."""

    codings: tuple[Coding, ...]
    kind: FactorKind

    @property
    def size(self) -> int:
        """The number of cells. If the factor is open, the last is for every new level."""
        return math.prod(len(coding.levels) for coding in self.codings) + (self.kind == "open")

    def columns(self) -> Iterator[tuple[str, Known]]:
        """Yield each column that it reads, with what it may hold."""
        for coding in self.codings:
            if isinstance(coding.source, str):
                yield coding.source, () if self.kind == "open" else coding.levels
            else:
                yield from columns_of(coding.source)

    def cells(self, rows: RowReader) -> IntArray:
        """Return each row's cell."""
        cells = np.zeros(len(rows), dtype=np.intp)
        is_new = np.zeros(len(rows), dtype=bool)
        with_new = []
        for coding in self.codings:
            positions = coding.positions(rows, allow_new=self.kind != "common")
            cells = cells * len(coding.levels) + positions
            if (positions < 0).any():
                is_new |= positions < 0
                with_new += coding.columns
        if with_new and self.kind != "open":
            raise InputError(
                f"These rows have new groups of {listing(with_new)}, for which the model has no "
                "effect. To draw one from the known groups', give from_regression ",
                Argument("sample_new_groups", "{}=True"),
                ".",
            )
        cells[is_new] = self.size - 1
        return cells
