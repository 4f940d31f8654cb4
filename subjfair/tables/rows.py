"""Users' arrays, Series, frames and column names, gathered into aligned, weighted rows."""

from collections.abc import Mapping
from dataclasses import dataclass, replace
from numbers import Integral
from typing import Any

import narwhals as nw
import numpy as np
import pandas as pd

from subjfair.base.checks import check_columns, check_numbers, listing
from subjfair.base.errors import InputError
from subjfair.base.types import FloatArray, IntArray
from subjfair.measures.tables import is_whole
from subjfair.tables.cuts import Points, points_of
from subjfair.tables.engines import Banded, count_in_engine, to_pandas


@dataclass(frozen=True)
class Rows:
    """One frame for each argument, row for row.

    A row may stand for many of the user's, if an engine counted them: `sizes` says how many.
    Rows of weight zero are left out, as if they had not been given.
    """

    frames: Mapping[str, pd.DataFrame]
    weights: FloatArray
    sizes: IntArray
    weighted: bool
    whole: bool  # Whether every weight was a whole number.
    weights_column: str | None = None  # if it has a name


@dataclass(frozen=True, eq=False)
class CountedRows:
    """A ``data`` whose equal rows were counted as it was read. That does not make it weighted."""

    table: pd.DataFrame
    sizes: IntArray
    sample: Any  # a table that begins with its first rows, and has all their columns


def gather(
    arguments: Mapping[str, Any],
    *,
    data: Any = None,
    weights: Any = None,
    most_values: Mapping[str, int] | None = None,
    cuts: Mapping[str, Points] | None = None,
) -> Rows:
    """Align `arguments`, which are values or, with `data`, the names of its columns.

    `most_values` gives the most distinct values that an argument's columns may hold, so that an
    engine can refuse an id column before it counts the whole table. It counts the
    columns that an argument's `cuts` name by their bands, which leaves far fewer distinct rows.
    """
    counts = None
    if isinstance(data, CountedRows):
        data, counts = data.table, data.sizes
    elif data is not None and not isinstance(data, pd.DataFrame):
        return _gather_in_engine(arguments, data, weights, most_values or {}, cuts or {})
    given = {**arguments} if weights is None else {**arguments, "weights": weights}
    if data is not None:
        given = {name: columns_of(value, data) for name, value in given.items()}
    frames = aligned_frames(given)
    n_rows = len(next(iter(frames.values())))
    sizes = np.ones(n_rows, dtype=int) if counts is None else counts
    name = None
    if weights is None:
        amounts: FloatArray = np.ones(n_rows)
    elif frames["weights"].shape[1] == 1:
        column = frames.pop("weights").iloc[:, 0]
        name = column.name if isinstance(column.name, str) else None
        what = f"weights (column {name!r})" if name else "weights"
        try:
            amounts = check_numbers(what, column)
        except InputError:
            check_numbers(what, column.repeat(sizes))  # The message counts the user's own rows.
            raise
    else:
        raise InputError("weights must be one column.")
    rows = Rows(frames, amounts * sizes, sizes, weights is not None, is_whole(amounts), name)
    return _without_empty_rows(rows)


def count_once(
    arguments: Mapping[str, Any], data: Any, cuts: Mapping[str, Points], most: Mapping[str, int]
) -> Any:
    """Have an engine count its table, so that several readings of these arguments take one pass."""
    named = {name: _column_names(value) for name, value in arguments.items()}
    if data is None or isinstance(data, pd.DataFrame | CountedRows) or not all(named.values()):
        return data
    uses: dict[str, list[Any]] = {}
    for name, columns in named.items():
        points = points_of(cuts.get(name, {}), columns or [])
        for column in columns or []:
            uses.setdefault(column, []).append(points.get(column))
    keys = [
        column if any(p is None for p in each) else Banded(column, (*np.unique(np.hstack(each)),))
        for column, each in uses.items()
    ]
    limits = {c: limit for name, limit in most.items() for c in named[name] or () if c in keys}
    table, _, sizes, _ = count_in_engine(data, keys, None, limits)
    return CountedRows(table, sizes, data)


def aligned_frames(arguments: Mapping[str, Any]) -> dict[str, pd.DataFrame]:
    """Turn each argument into a frame, and refuse any whose rows do not correspond."""
    frames = {name: as_frame(name, value) for name, value in arguments.items()}
    check_same_rows(
        {name: v if _is_pandas(v) else frames[name].index for name, v in arguments.items()}
    )
    return frames


def check_same_rows(columns: Mapping[str, Any]) -> None:
    """Refuse columns that differ in length, or whose pandas indexes differ."""
    if len({len(column) for column in columns.values()}) > 1:
        lengths = ", ".join(f"{name} has {len(column):,}" for name, column in columns.items())
        raise InputError(f"The numbers of rows differ: {lengths}.")
    indexed = [name for name, column in columns.items() if _is_pandas(column)]
    for name in indexed[1:]:
        if not columns[name].index.equals(columns[indexed[0]].index):
            raise InputError(
                f"{indexed[0]} and {name} have different indexes, so their rows may not be the "
                "same people. Reindex one to the other, or pass arrays to match by position."
            )


def as_frame(name: str, values: Any) -> pd.DataFrame:
    """Return the columns of one argument. Those without names are numbered from 0."""
    if isinstance(values, str) or values is None or np.isscalar(values):
        raise InputError(
            f"{name} must hold one value for each row, not {values!r}. Pass the column itself, "
            "or its name with data= where the call takes that."
        )
    if isinstance(values, np.ndarray) and values.dtype.kind == "U":
        # NumPy writes a missing value among text as this word.
        values = np.where(values == "nan", None, values)  # type: ignore[call-overload]
    elif not _is_pandas(values):
        wrapped = nw.from_native(values, allow_series=True, pass_through=True)
        if isinstance(wrapped, nw.LazyFrame):
            wrapped = wrapped.collect()
        if isinstance(wrapped, nw.Series):
            values = to_pandas(wrapped.to_frame()).iloc[:, 0].rename(wrapped.name or None)
        elif isinstance(wrapped, nw.DataFrame):
            values = to_pandas(wrapped)
    try:
        frame = pd.DataFrame(values)
    except (TypeError, ValueError) as error:
        raise InputError(f"{name} must be one column or a table of columns: {error}") from None
    if frame.columns.has_duplicates:
        repeated = frame.columns[frame.columns.duplicated()]
        raise InputError(f"{name} has more than one column called {listing(repeated)}.")
    if frame.shape[1] == 0 and len(frame):
        raise InputError(f"{name} has no columns.")
    return frame


def _is_pandas(values: Any) -> bool:
    return isinstance(values, pd.Series | pd.DataFrame)


def _column_names(value: Any) -> list[Any] | None:
    if isinstance(value, str):
        return [value]
    if isinstance(value, list | tuple | pd.Index) and all(isinstance(v, str) for v in value):
        return list(value)
    return None


def columns_of(value: Any, data: pd.DataFrame) -> Any:
    """Return the columns that a value names, or the value itself if it names none."""
    names = _column_names(value)
    if names is None and isinstance(value, Integral):
        names = [value]
    elif names is None and isinstance(value, list) and len(value) != len(data):
        names = value if all(np.isscalar(name) and name in data for name in value) else None
    if names is None:
        return value
    check_columns(names, data.columns)
    return data[names]


def _gather_in_engine(
    arguments: Mapping[str, Any],
    data: Any,
    weights: Any,
    most_values: Mapping[str, int],
    cuts: Mapping[str, Points],
) -> Rows:
    columns: dict[str, list[str | Banded]] = {}
    for name, value in arguments.items():
        if not (names := _column_names(value)):
            raise InputError(f"With this kind of data=, {name} must be the names of columns.")
        points = points_of(cuts.get(name, {}), names)
        columns[name] = [Banded(c, tuple(points[c])) if c in points else c for c in names]
    if weights is not None and not isinstance(weights, str):
        raise InputError("With this kind of data=, weights must be the name of a column.")
    keys = list(dict.fromkeys(column for names in columns.values() for column in names))
    limits = {
        column: most
        for name, most in most_values.items()
        for column in columns.get(name, ())
        if isinstance(column, str)
    }
    table, amounts, sizes, whole = count_in_engine(data, keys, weights, limits)
    frames = {
        name: as_frame(name, table.iloc[:, [*map(keys.index, names)]])
        for name, names in columns.items()
    }
    return _without_empty_rows(Rows(frames, amounts, sizes, weights is not None, whole, weights))


def _without_empty_rows(rows: Rows) -> Rows:
    kept = rows.weights > 0
    if not kept.any():
        raise InputError("Every weight is zero." if len(kept) else "There are no rows.")
    if kept.all():
        return rows
    frames = {name: frame[kept] for name, frame in rows.frames.items()}
    return replace(rows, frames=frames, weights=rows.weights[kept], sizes=rows.sizes[kept])
