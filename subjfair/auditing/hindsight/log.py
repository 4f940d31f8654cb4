"""A user's log of decisions, checked and put in order."""

from collections.abc import Set
from dataclasses import dataclass
from itertools import islice
from typing import Any

import narwhals as nw
import numpy as np
import pandas as pd
from numpy.typing import NDArray

from subjfair.base.checks import called, check_columns, check_numbers, listing
from subjfair.base.errors import InputError, warn
from subjfair.base.limits import (
    MAX_FUNCTION_ROWS,
    MAX_PAIRWISE_ROWS,
    MAX_SEARCHED_ROWS,
    MAX_TABLE_CONTEXTS,
)
from subjfair.base.types import FloatArray, IntArray
from subjfair.online.labels import as_key
from subjfair.online.precedents.distances import (
    ContextSpace,
    FunctionSpace,
    MetricSpace,
    TableSpace,
)
from subjfair.tables.rows import check_same_rows

_ROW = (tuple, list, np.ndarray)
_ZONED = r"\d[T ]\d.*(?:Z|[+-][\d:]+)\s*$"


@dataclass(frozen=True)
class Log:
    """Decisions from first to last. A code is a position among the distinct contexts."""

    ids: pd.Index
    values: FloatArray
    codes: IntArray
    contexts: pd.DataFrame
    points: NDArray[Any]

    def labels(self, rows: IntArray) -> pd.Index:
        """Return the contexts of some rows, as the user wrote them."""
        # One more is read, so that even an empty result has the contexts' type.
        codes, places = np.unique(np.r_[0, self.codes[rows]], return_inverse=True)
        return pd.Index(_labels(self.contexts.iloc[codes]), tupleize_cols=False)[places[1:]]


def read_log(space: ContextSpace, data: Any, given: dict[str, Any], *, varying_k: bool) -> Log:
    """Read `contexts`, `decisions`, `times` and `ids`, which name columns if there is `data`."""
    given = {name: value for name, value in given.items() if value is not None}
    data = None if data is None else _in_pandas(data)
    columns = {name: _column(name, value, data) for name, value in given.items()}
    if missing := {"contexts", "decisions"} - set(columns):
        raise InputError(f"{missing.pop()} is required.")
    check_same_rows(columns)
    # In a table of distances a tuple is one label, whatever its length or its parts.
    whole = ["contexts"] if isinstance(space, TableSpace) else []
    tables = {name: _table(name, column, whole=name in whole) for name, column in columns.items()}
    contexts = tables.pop("contexts")
    for name, table in tables.items():
        if table.shape[1] != 1:
            raise InputError(f"{name} must be one column, not {table.shape[1]}.")
    single = {name: table.iloc[:, 0] for name, table in tables.items()}

    indexed = [c.index for c in columns.values() if isinstance(c, pd.Series | pd.DataFrame)]
    ids = pd.Index(single["ids"]) if "ids" in single else (indexed or [contexts.index])[0]
    values = _numbers("decisions", single["decisions"])
    codes, kinds, points = _distinct(contexts, space, varying_k)
    order = _chronological(single["times"]) if "times" in single else slice(None)
    return Log(ids.to_flat_index()[order].rename("id"), values[order], codes[order], kinds, points)


def _in_pandas(data: Any) -> pd.DataFrame:
    if isinstance(data, pd.DataFrame):
        return data
    try:
        return nw.from_native(data).lazy().collect().to_pandas()
    except TypeError:
        raise InputError(f"data must be a data frame, not a {type(data).__name__}.") from None


def _column(name: str, value: Any, data: pd.DataFrame | None) -> Any:
    if data is None:
        if isinstance(value, str | Set) or not hasattr(value, "__len__"):
            raise InputError(f"{name} must hold one entry a decision, or name a column of data=.")
        return value
    if isinstance(value, pd.Series | pd.DataFrame | np.ndarray):
        check_same_rows({"data": data, name: value})
        return value
    names = list(value) if isinstance(value, list | tuple) else [value]
    check_columns(names, data.columns)
    return data[names]


def _table(name: str, column: Any, *, whole: bool) -> pd.DataFrame:
    """Return a frame with no missing value, and a column for each part of an entry not `whole`."""
    if not len(column):
        raise InputError("The log has no decisions.")
    if isinstance(column, pd.DataFrame) and column.shape[1] == 1:
        column = column.iloc[:, 0]
    dimensions = getattr(column, "ndim", 1)
    ragged = False
    if dimensions == 1 and any(isinstance(entry, _ROW) for entry in islice(column, 1)):
        if whole:
            column = pd.Series([as_key(entry) for entry in column], dtype=object)
        else:
            column = list(column)
            ragged = len({len(entry) if isinstance(entry, _ROW) else None for entry in column}) > 1
    if ragged or dimensions > 2:
        raise InputError(f"{name} must hold single values, or rows of one length.")
    table = pd.DataFrame(column)
    for label, count in table.isna().sum().items():
        if count:
            where = called(label, name)
            raise InputError(
                f"{where} has no value in {count:,} of {len(table):,} rows. A row that is left "
                "out cannot act as a precedent, so fill those in or drop them yourself."
            )
    return table.reset_index(drop=True)


def _numbers(name: str, column: pd.Series) -> FloatArray:
    name = called(column.name, name)
    if column.dtype.kind in "mM":
        raise InputError(f"{name} must hold numbers, not dates or durations.")
    return check_numbers(name, column, signed=True)


def _distinct(
    contexts: pd.DataFrame, space: ContextSpace, varying_k: bool
) -> tuple[IntArray, pd.DataFrame, NDArray[Any]]:
    """Return each row's code, and each code's context and point in the space."""
    numeric = contexts.items() if isinstance(space, MetricSpace) else ()
    numbers = [_numbers("contexts", column) for _, column in numeric]
    # The first rows usually show that a log is too large, and far sooner than all of them would.
    _check_size(space, len(contexts), _codes(contexts.head(2 * MAX_TABLE_CONTEXTS)), varying_k)
    codes = _codes(contexts)
    _check_size(space, len(contexts), codes, varying_k)
    first = np.empty(codes.max() + 1, dtype=int)
    first[codes] = np.arange(len(codes))
    kinds = contexts.iloc[first]
    if numbers:
        return codes, kinds, np.column_stack(numbers)[first]
    return codes, kinds, space.points([space.key(label) for label in _labels(kinds)])


def _codes(contexts: pd.DataFrame) -> IntArray:
    parts = [column for _, column in contexts.items()]
    return contexts.groupby(parts, sort=False, observed=True).ngroup().to_numpy()


def _check_size(space: ContextSpace, rows: int, codes: IntArray, varying_k: bool) -> None:
    # With a table, so many contexts are not all listed in it, and that is the better message.
    many = codes.max() >= MAX_TABLE_CONTEXTS and not isinstance(space, TableSpace)
    contexts = f"over {MAX_TABLE_CONTEXTS:,} distinct contexts"
    if many and isinstance(space, FunctionSpace):
        cause = f"a distance function and {contexts}"
        limit = MAX_FUNCTION_ROWS
    elif varying_k:
        cause = "a K that varies with time"
        limit = MAX_PAIRWISE_ROWS
    elif many:
        cause = contexts
        limit = MAX_SEARCHED_ROWS
    else:
        return
    if rows > limit:
        raise InputError(
            f"With {cause}, the limit is {limit:,} decisions; the log has {rows:,}. There is no "
            f"limit under a constant K with at most {MAX_TABLE_CONTEXTS:,} distinct contexts."
        )


def _labels(contexts: pd.DataFrame) -> list[Any]:
    # A million rows may be broken, and plain numbers need no respelling.
    parts = [
        part.tolist() if part.dtype.kind in "biuf" else [as_key(entry) for entry in part]
        for _, part in contexts.items()
    ]
    return list(zip(*parts, strict=True)) if len(parts) > 1 else parts[0]


def _chronological(times: pd.Series) -> IntArray:
    if times.dtype.kind == "O":  # It may hold numbers or dates all the same.
        times = times.astype(object).infer_objects()
    if times.dtype.kind not in "iufmM":
        # Only year-first dates have one reading: 01/02/2024 has two.
        text = times.astype(str)
        parsed = pd.to_datetime(text, format="ISO8601", utc=True, errors="coerce")
        unread = parsed.isna() | text.isin(["now", "today"])
        if unread.any():
            raise InputError(
                "Times must be numbers, or dates with the year first such as 2024-01-31 14:05, "
                f"not {listing(text[unread].unique(), most=2)}."
            )
        zoned = text.str.contains(_ZONED)
        if zoned.any() and not zoned.all():
            raise InputError(
                f"Some times have a time zone, as {text[zoned].iloc[0]!r} does, and some have "
                f"none, as {text[~zoned].iloc[0]!r}, so their order is unknown."
            )
        times = parsed
    if tied := times.duplicated(keep=False).sum():
        warn(
            f"{tied:,} of {len(times):,} decisions share their time with another. "
            "They are taken in the order of their rows."
        )
    return times.argsort(kind="stable").to_numpy()
