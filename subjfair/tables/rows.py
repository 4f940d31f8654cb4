"""Users' arrays, Series, frames and column names, gathered into aligned, weighted rows."""

from collections.abc import Mapping
from dataclasses import dataclass, field, replace
from numbers import Integral
from typing import Any, Literal

import narwhals as nw
import numpy as np
import pandas as pd
from numpy.typing import ArrayLike

from subjfair.base.checks import check_columns, check_numbers, listing
from subjfair.base.errors import Argument, InputError
from subjfair.base.types import FloatArray, IntArray
from subjfair.measures.tables import is_whole
from subjfair.tables.cuts import Points, points_of
from subjfair.tables.engines import Banded, EngineSource, count_in_engine, rereadable, to_pandas
from subjfair.tables.sources import CountedRows, Source


@dataclass(frozen=True)
class Rows:
    """One frame for each argument, row for row.

    A row may stand for many of the user's, if an engine counted them: `sizes` says how many. Rows
    with a survey weight are never counted together, since each is a draw of its own. Rows of
    weight zero are left out, as if they had not been given.
    """

    frames: Mapping[str, pd.DataFrame]
    weights: FloatArray
    sizes: IntArray
    weighting: Literal["counts", "sample_weight"] | None = None  # the argument that gave weights
    weights_column: str | None = None  # if it has a name
    positions: IntArray | None = None  # of these rows in the frames, if they are not all of them
    source: Source | None = None  # the engine's table or the file that they were counted from
    firsts: IntArray | None = None  # as in `CountedRows`, by the frames' index
    medians: Mapping[str, float] = field(default_factory=dict)  # at which scores were cut

    @property
    def weighted(self) -> bool:
        """Whether the user gave counts or weights."""
        return self.weighting is not None

    @property
    def sampled(self) -> FloatArray:
        """How many real people each row is, whatever their survey weights."""
        return self.sizes.astype(float) if self.weighting == "sample_weight" else self.weights

    @property
    def columns(self) -> dict[str, list[str]]:
        """The names of the columns that each argument gave, where they had names."""
        given = {name: [*frame.columns] for name, frame in self.frames.items()}
        if self.weighting:
            given[self.weighting] = [self.weights_column]
        return {name: names for name, names in given.items() if isinstance(names[0], str)}

    def is_single(self, argument: str) -> bool:
        """Whether an argument's numbers are in single precision."""
        dtype = self.frames[argument].dtypes.iloc[0]
        return bool(dtype.kind == "f" and dtype.itemsize == 4)

    def first_of(self, faulty: ArrayLike) -> str:
        """Say where the first faulty row is, unless counting has lost the rows' places."""
        index = next(iter(self.frames.values())).index
        if self.firsts is not None:
            return _in_case(self.firsts[index[int(np.argmax(faulty))]])
        return "" if self.source else first_row(index, faulty)

    def take(self, positions: IntArray) -> "Rows":
        """Return some of the rows."""
        return replace(
            self,
            frames={name: frame.iloc[positions] for name, frame in self.frames.items()},
            weights=self.weights[positions],
            sizes=self.sizes[positions],
            positions=positions if self.positions is None else self.positions[positions],
        )

    def one_by_one(self) -> "Rows":
        """Return one row for each of the user's."""
        if (self.sizes == 1).all():
            return self
        single = replace(self, weights=self.weights / self.sizes, sizes=np.ones_like(self.sizes))
        return single.take(np.repeat(np.arange(len(self.sizes)), self.sizes))


def first_row(index: pd.Index, faulty: ArrayLike) -> str:
    """Say where the first faulty row is, to follow a count of them."""
    at = int(np.argmax(faulty))
    if index.equals(pd.RangeIndex(len(index))):
        return _in_case(at)
    return f" (first at the index {index[[at]].tolist()[0]!r})"


def _in_case(at: int) -> str:
    return f" (first in case {at + 1:,}, counting from 1)"


def gather(
    arguments: Mapping[str, Any],
    *,
    data: Any = None,
    weights: Any = None,
    counts: Any = None,
    most_values: Mapping[str, int] | None = None,
    cuts: Mapping[str, Points] | None = None,
) -> Rows:
    """Align `arguments`, which are values or, with `data`, the names of its columns.

    `weights` are survey weights, and `counts` say that a row is that many people. `most_values`
    and `cuts` are as in `count_once`.
    """
    if weights is not None and counts is not None:
        either = Argument("counts"), " if a row is several people, or weights if it is one"
        raise InputError("Give ", *either, ", not both.")
    given = {**arguments, "weights": weights, "counts": counts}
    given = {name: value for name, value in given.items() if name in arguments or value is not None}
    data = count_once(given, data, cuts or {}, most_values or {})
    sizes = source = firsts = None
    if isinstance(data, CountedRows):
        sizes = data.sizes
        source = data.source
        firsts = data.firsts
        data = data.table
    if data is not None:
        given = {name: columns_of(value, data) for name, value in given.items()}
    frames = aligned_frames(given)
    if sizes is None:
        sizes = np.ones(len(next(iter(frames.values()))), dtype=int)
    if not len(sizes):
        raise InputError("There are no rows.")
    rows = Rows(frames, sizes.astype(float), sizes, source=source, firsts=firsts)
    if counts is not None:
        column, each = _read_weights("counts", frames.pop("counts"), sizes)
        _refuse_fractions(each)
        rows = replace(rows, weights=each * sizes, weighting="counts", weights_column=column)
    elif weights is not None:
        column, each = _read_weights("weights", frames.pop("weights"), sizes)
        rows = replace(rows, weights=each * sizes, weighting="sample_weight", weights_column=column)
        rows = rows.one_by_one()
    return _without_empty_rows(rows)


def count_once(
    arguments: Mapping[str, Any], data: Any, cuts: Mapping[str, Points], most: Mapping[str, int]
) -> Any:
    """Have an engine count its table, so that every reading of these arguments shares one pass.

    `most` gives the most distinct values that an argument's columns may hold, so that an id column
    is refused before the whole table is counted. The columns that an argument's `cuts` name are
    counted by their bands, which leaves far fewer distinct rows.
    """
    if data is None or isinstance(data, pd.DataFrame | CountedRows):
        return data
    uses: dict[str, list[Any]] = {}
    limits = {}
    for name, value in arguments.items():
        if not (columns := _column_names(value)):
            raise InputError(f"With this kind of data=, {name} must be the names of columns.")
        points = points_of(cuts.get(name, {}), columns)
        for column in columns:
            uses.setdefault(column, []).append(points.get(column))
            if name in most and column not in points:
                limits[column] = most[name]
    keys = [
        column if any(p is None for p in each) else Banded(column, (*np.unique(np.hstack(each)),))
        for column, each in uses.items()
    ]
    data = rereadable(data)
    table, sizes = count_in_engine(data, keys, limits)
    return CountedRows(table, sizes, EngineSource(data))


def _read_weights(name: str, frame: pd.DataFrame, sizes: IntArray) -> tuple[str | None, FloatArray]:
    """Return the name of a column of weights or counts, if it has one, and its numbers."""
    if frame.shape[1] != 1:
        raise InputError(f"{name} must be one column.")
    values = frame.iloc[:, 0]
    column = values.name if isinstance(values.name, str) else None
    what = f"{name} (column {column!r})" if column else name
    try:
        return column, check_numbers(what, values)
    except InputError:
        check_numbers(what, values.repeat(sizes))  # The message counts the user's own rows.
        raise


def _refuse_fractions(counts: FloatArray) -> None:
    if not is_whole(counts):
        raise InputError(
            Argument("counts", "{}"),
            " must be whole numbers of people. Give survey weights as ",
            Argument("sample_weight"),
            ".",
        )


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
        elif hasattr(values, "__array__") and not hasattr(values, "__iter__"):
            values = np.asarray(values)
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


def _without_empty_rows(rows: Rows) -> Rows:
    kept = rows.weights > 0
    if not kept.any():
        raise InputError("Every weight is zero.")
    return rows if kept.all() else rows.take(np.flatnonzero(kept))
