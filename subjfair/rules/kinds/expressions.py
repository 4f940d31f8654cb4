"""Cut-offs as expressions, which an engine works out exactly as pandas would."""

from collections.abc import Sequence

import narwhals as nw
import numpy as np

from subjfair.base.types import FloatArray
from subjfair.tables.axis import Axis
from subjfair.tables.column import MISSING, Column
from subjfair.tables.cuts import in_single_precision
from subjfair.tables.extending import EngineColumn

_MOST_GROUPS = 50  # Each nests the expression deeper.


def is_plain_number(score: EngineColumn) -> bool:
    """Whether every engine makes the same float of a score. They round decimals differently."""
    return bool(score.dtype.is_integer() or score.dtype in (nw.Float32, nw.Float64))


def level_reached(score: EngineColumn, cutoffs: FloatArray, lower_is_better: bool) -> nw.Expr:
    """Return how far each row moves up through ``cutoffs[level]``."""
    sign = -1 if lower_is_better else 1
    points = np.maximum.accumulate(sign * cutoffs)  # Nobody skips a level.
    if score.dtype == nw.Float32:
        points = in_single_precision(points)
    number = score.values.cast(nw.Float64)
    reached = [number <= -each if lower_is_better else number >= each for each in points.tolist()]
    first, *others = (each.cast(nw.Int16) for each in reached)
    return sum(others, start=first)


def first_that_holds(conditions: Sequence[nw.Expr], values: Sequence[nw.Expr]) -> nw.Expr:
    """Return the value of each row's first true condition, or −1."""
    found = nw.lit(-1, nw.Int16)
    for condition, value in zip(conditions[::-1], values[::-1], strict=True):
        found = nw.when(condition).then(value).otherwise(found)
    return found


def memberships(groups: Axis, columns: Sequence[EngineColumn]) -> list[nw.Expr] | None:
    """Return whether a row is in each group, unless it takes pandas to match the labels."""
    if len(groups) > _MOST_GROUPS:
        return None
    by_column = []
    for known, column in zip(groups.columns, columns, strict=True):
        if (matches := _matches(known, column)) is None:
            return None
        by_column.append(matches)
    return [
        nw.all_horizontal(
            (matches[code] for matches, code in zip(by_column, codes, strict=True)),
            ignore_nulls=False,
        )
        for codes in groups.codes
    ]


def _matches(known: Column, column: EngineColumn) -> list[nw.Expr] | None:
    """Return whether a row has each of the `known` labels, if plain equality says that."""
    if known.edges is not None or MISSING in known.levels:
        return None
    is_text = column.dtype in (nw.String, nw.Categorical, nw.Enum)
    if is_text and all(isinstance(label, str) for label in known.levels):
        return [column.values.cast(nw.String) == nw.lit(label) for label in known.levels]
    is_whole = column.dtype.is_integer() or column.dtype == nw.Boolean
    if is_whole and all(isinstance(label, int) for label in known.levels):
        return [column.values.cast(nw.Int64) == int(label) for label in known.levels]
    return None
