"""Counting rows in the engine that holds them, so that only the counts come back."""

from collections.abc import Callable, Mapping, Sequence
from typing import Any, NamedTuple

import narwhals as nw
import numpy as np
import pandas as pd

from subjfair.base.checks import check_columns, too_many_values
from subjfair.base.errors import InputError
from subjfair.base.types import IntArray
from subjfair.tables.column import EXACT_BELOW
from subjfair.tables.cuts import in_single_precision
from subjfair.tables.sources import FIRST_ROWS

_FIRST_LOOK = 2_000
_MOST_FOLLOWED = 200_000  # rows


class Banded(NamedTuple):
    """A column of numbers, each rounded down to one of the `points`, or else to −∞."""

    column: str
    points: tuple[float, ...]


class EngineSource(NamedTuple):
    """An engine's table, as a `Source`. Columns of lists and objects are passed over."""

    data: Any

    def first_rows(self) -> pd.DataFrame:
        return self._fetch(None, lambda lazy, _: lazy.head(FIRST_ROWS))

    def like_first(self, n: int, key: Sequence[Any], step: int | None = None) -> pd.DataFrame:
        def agreeing(lazy: nw.LazyFrame[Any], aliases: Mapping[str, str]) -> nw.LazyFrame[Any]:
            on = [aliases[name] for name in key]
            keys = lazy.select(on)
            followed = nw.concat([keys.head(n), _every(step, keys)]) if step else keys.head(n)
            return lazy.join(followed.drop_nulls(on[:1]), on=on, how="semi")

        return self._fetch(None, agreeing)

    def spread(self, step: int) -> pd.DataFrame:
        return self._fetch(None, lambda lazy, _: _every(step, lazy))

    def unrepeated(self) -> list[Any]:
        return []

    def load(self, columns: Sequence[Any] | None = None) -> pd.DataFrame:
        return self._fetch(columns, lambda lazy, _: lazy)

    def first_of(self, columns: Sequence[Any]) -> pd.DataFrame:
        """Return some columns of the first rows. Of Dask's, only the first partition is read."""
        in_dask = nw.from_native(self.data).implementation.is_dask()
        source = EngineSource(self.data.partitions[0]) if in_dask else self
        return source._fetch(columns, lambda lazy, _: lazy.head(FIRST_ROWS))

    def most_repeated(self, columns: Sequence[Any], ids: Any) -> pd.DataFrame:
        """Return some columns of the rows that have the commonest `ids`, up to a limit."""

        def pick(lazy: nw.LazyFrame[Any], aliases: Mapping[str, str]) -> nw.LazyFrame[Any]:
            on = aliases[ids]
            sizes = lazy.group_by(on).agg(size=nw.len())
            commonest = sizes.sort("size", descending=True).head(FIRST_ROWS)
            if lazy.implementation.is_dask():  # Its optimiser would drop the column to rank by.
                commonest = nw.from_native(commonest.to_native().persist())
            return lazy.join(commonest.select(on), on=on, how="semi").head(_MOST_FOLLOWED)

        return self._fetch(columns, pick)

    def id_sizes(self, ids: Any, where: Any = None) -> dict[int, int]:
        """Return how many ids have each number of rows, or of rows with a 1 in column `where`."""
        aliases = {ids: "c0"} if where is None else {ids: "c0", where: "c1"}
        lazy, _ = _select(nw.from_native(self.data), aliases)
        if where is not None:
            lazy = lazy.filter(nw.col("c1") == 1)
        sizes = lazy.group_by("c0", drop_null_keys=True).agg(n_rows=nw.len())
        table = _collect(sizes.group_by("n_rows").agg(n_ids=nw.len()))
        return dict(zip(table["n_rows"].tolist(), table["n_ids"].tolist(), strict=True))

    def _fetch(
        self, columns: Sequence[Any] | None, pick: Callable[..., nw.LazyFrame[Any]]
    ) -> pd.DataFrame:
        frame = nw.from_native(self.data)
        if columns is None:
            kinds = frame.collect_schema().items()
            odd = nw.Object, nw.Unknown
            columns = [name for name, kind in kinds if not kind.is_nested() and kind not in odd]
        aliases = {name: f"c{at}" for at, name in enumerate(dict.fromkeys(columns))}
        lazy, ordered = _select(frame, aliases)
        table = _collect(pick(lazy, aliases))
        for alias in ordered:
            table[alias] = table[alias].cat.as_ordered()
        return table.set_axis(list(aliases), axis=1).reset_index(drop=True)


def as_engine_table(data: Any) -> nw.DataFrame[Any] | nw.LazyFrame[Any]:
    """Wrap a table of one of the engines, and refuse anything else."""
    frame = nw.from_native(data, pass_through=True)
    if not isinstance(frame, nw.DataFrame | nw.LazyFrame):
        raise InputError(
            "data must be a pandas, Polars, PyArrow, DuckDB or Dask table, "
            f"not {type(data).__name__}."
        )
    return frame


def rereadable(data: Any) -> Any:
    """Return a table that gives the same rows each time that it is read."""
    return nw.from_native(data).collect().to_native() if may_be_stream(data) else data


def may_be_stream(data: Any) -> bool:
    """Whether DuckDB scans Arrow. It does not say if that is a stream, which one query uses up."""
    frame = nw.from_native(data, pass_through=True)
    in_duckdb = isinstance(frame, nw.LazyFrame) and frame.implementation.is_duckdb()
    return in_duckdb and "ARROW_SCAN" in data.explain()


def count_in_engine(
    data: Any, keys: Sequence[str | Banded], most_values: Mapping[str, int]
) -> tuple[pd.DataFrame, IntArray]:
    """Return the distinct rows of the `keys` columns, and how often each one comes."""
    frame = as_engine_table(data)
    schema = frame.collect_schema()
    read = [key.column if isinstance(key, Banded) else key for key in keys]
    used = list(dict.fromkeys(read))
    check_columns(used, schema.names())
    aliases = {name: f"c{at}" for at, name in enumerate(used)}
    lazy, ordered = _select(frame, aliases)
    # Dask reads every partition to find the first rows, which would double the work.
    if not lazy.implementation.is_dask():
        _refuse_identifiers(lazy, aliases, most_values)

    grouped = [f"b{at}" if isinstance(k, Banded) else aliases[k] for at, k in enumerate(keys)]
    bands = {alias: k for alias, k in zip(grouped, keys, strict=True) if isinstance(k, Banded)}
    for alias, key in bands.items():
        band = _band(key, aliases[key.column], schema[key.column], lazy.implementation.is_dask())
        lazy = lazy.with_columns(band.alias(alias))
    table = _collect(lazy.group_by(*grouped).agg(nw.len().alias("size")))
    for alias in set(ordered) & set(grouped):
        table[alias] = table[alias].cat.as_ordered()
    for alias, key in bands.items():
        table[alias] = np.array([-np.inf, *key.points, np.nan])[
            table[alias].fillna(-1).to_numpy(dtype=int)
        ]
    rows = table[grouped].set_axis(read, axis=1)
    return rows, table["size"].to_numpy(dtype=np.int64)


def _band(key: Banded, alias: str, dtype: Any, in_dask: bool) -> nw.Expr:
    """Count the points that a number reaches, with −1 or a null where it is missing."""
    if not dtype.is_numeric():
        raise InputError(f"Column {key.column!r} must hold numbers to be cut, not {dtype}.")
    points = in_single_precision(np.array(key.points)) if dtype == nw.Float32 else key.points
    number = nw.col(alias).cast(nw.Float64).fill_nan(None)
    first, *others = ((number >= float(point)).cast(nw.Int32) for point in points)
    reached = sum(others, start=first)
    # In Dask, a missing number is less than every point. Elsewhere the comparison is missing too.
    return reached.fill_null(0) - number.is_null().cast(nw.Int32) if in_dask else reached


def to_pandas(frame: nw.DataFrame[Any]) -> pd.DataFrame:
    """Convert a frame, without rounding the long integers of a column that has missing values."""
    table = frame.to_pandas()
    for name, dtype in frame.schema.items():
        became_float = dtype.is_integer() and table[name].dtype.kind == "f"
        if became_float and (table[name].abs() >= EXACT_BELOW).any():
            table[name] = pd.array(frame.get_column(name).to_list(), dtype=str(dtype))
    return table


def _select(
    frame: nw.DataFrame[Any] | nw.LazyFrame[Any], aliases: Mapping[str, str]
) -> tuple[nw.LazyFrame[Any], list[str]]:
    """Pick columns under plain names, since DuckDB reads a.b as a path, and Polars * as a pattern.

    Also list the ordered categories that are counted as unordered.
    """
    names = frame.collect_schema().names()
    native = frame.to_native()
    positions = {alias: names.index(name) for name, alias in aliases.items()}
    ordered = []
    if frame.implementation.is_duckdb():
        native = native.project(", ".join(f"#{at + 1} AS {a}" for a, at in positions.items()))
    elif frame.implementation.is_pyarrow():
        # Each file of a folder brings its own dictionary of categories.
        native = native.select(list(aliases)).rename_columns(list(positions)).unify_dictionaries()
    elif frame.implementation.is_dask():
        native = native[list(aliases)].rename(columns=aliases)
        # Dask cannot join partitions whose ordered categories differ.
        ordered = [a for a, dtype in native.dtypes.items() if getattr(dtype, "ordered", False)]
        if ordered:  # By partition, or Dask would take a table's first rows before this step.
            native = native.map_partitions(_unordered, ordered)
    else:
        native = frame.lazy().select(nw.nth(at).alias(a) for a, at in positions.items())
    return nw.from_native(native).lazy(), ordered


def _every(step: int, lazy: nw.LazyFrame[Any]) -> nw.LazyFrame[Any]:
    """Keep one row in each `step`. Narwhals has no such call for a lazy table."""
    native = lazy.to_native()
    if lazy.implementation.is_duckdb():
        numbered = native.project("*, row_number() OVER () AS position")
        native = numbered.filter(f"position % {step} = 0").project(", ".join(native.columns))
    elif lazy.implementation.is_dask():
        native = native.map_partitions(_rows_apart, step)
    elif lazy.implementation.is_polars():
        native = native.gather_every(step)
    else:
        native = native[::step]
    return nw.from_native(native).lazy()


def _rows_apart(part: pd.DataFrame, step: int) -> pd.DataFrame:
    return part.iloc[::step]


def _unordered(part: pd.DataFrame, columns: Sequence[str]) -> pd.DataFrame:
    return part.assign(**{name: part[name].cat.as_unordered() for name in columns})


def _collect(lazy: nw.LazyFrame[Any]) -> pd.DataFrame:
    # Polars' default engine may load whole columns; its streaming one holds only the counts.
    options = {"engine": "streaming"} if lazy.implementation.is_polars() else {}
    return to_pandas(lazy.collect(**options))  # type: ignore[arg-type]


def _refuse_identifiers(
    lazy: nw.LazyFrame[Any], aliases: Mapping[str, str], most_values: Mapping[str, int]
) -> None:
    """Spot an id column from the first rows, before the engine groups the whole table by it."""
    if not most_values:
        return
    first = _collect(lazy.select(aliases[column] for column in most_values).head(_FIRST_LOOK))
    for column, most in most_values.items():
        alias = aliases[column]
        if first[alias].nunique() < _FIRST_LOOK / 2:
            continue
        if _collect(lazy.select(alias).head(2 * most))[alias].nunique() > most:
            raise too_many_values(f"Column {column!r}", most)
