"""Counting rows in the engine that holds them, so that only the counts come back."""

from collections.abc import Mapping, Sequence
from typing import Any

import narwhals as nw
import numpy as np
import pandas as pd

from subjfair.base.checks import check_columns, check_numbers, too_many_values
from subjfair.base.errors import InputError
from subjfair.base.types import FloatArray, IntArray

_FIRST_LOOK = 2_000
_SIZE, _TOTAL, _LEAST, _GIVEN = (f"_subjfair_{name}" for name in ("size", "sum", "min", "given"))


def count_in_engine(
    data: Any, keys: Sequence[str], weights: str | None, most_values: Mapping[str, int]
) -> tuple[pd.DataFrame, FloatArray, IntArray]:
    """Return the distinct rows of the `keys` columns, with each one's total weight and count."""
    frame = nw.from_native(data, pass_through=True)
    if not isinstance(frame, nw.DataFrame | nw.LazyFrame):
        raise InputError(
            "data must be a pandas, Polars, PyArrow, DuckDB or Dask table, "
            f"not {type(data).__name__}."
        )
    schema = frame.collect_schema()
    check_columns([*keys] if weights is None else [*keys, weights], schema.names())
    if weights is not None and not schema[weights].is_numeric():
        raise InputError(f"The weights in {weights!r} must be numbers, not {schema[weights]}.")
    lazy = frame.lazy()
    # Dask reads every partition to find the first rows, which would double the work.
    if not lazy.implementation.is_dask():
        _refuse_identifiers(lazy, most_values)

    totals = [nw.len().alias(_SIZE)]
    if weights is not None:
        lazy = lazy.with_columns(nw.col(weights).cast(nw.Float64).alias(_TOTAL))
        weight = nw.col(_TOTAL)
        totals += [weight.sum(), weight.min().alias(_LEAST), weight.count().alias(_GIVEN)]
    table = _collect(lazy.group_by(*keys).agg(*totals))
    sizes = table[_SIZE].to_numpy(dtype=np.int64)
    if weights is None:
        return table, sizes.astype(float), sizes
    name = f"weights (column {weights!r})"
    if missing := int(sizes.sum() - table[_GIVEN].sum()):
        raise InputError(f"{name} has {missing:,} missing values.")
    if (table[_LEAST] < 0).any():
        raise InputError(f"{name} has negative values.")
    return table, check_numbers(name, table[_TOTAL]), sizes


def _collect(lazy: nw.LazyFrame[Any]) -> pd.DataFrame:
    # Polars' default engine may load whole columns; its streaming one holds only the counts.
    options = {"engine": "streaming"} if lazy.implementation.is_polars() else {}
    return lazy.collect(**options).to_pandas()  # type: ignore[arg-type]


def _refuse_identifiers(lazy: nw.LazyFrame[Any], most_values: Mapping[str, int]) -> None:
    """Spot an id column from the first rows, before the engine groups the whole table by it."""
    if not most_values:
        return
    first = _collect(lazy.select(*most_values).head(_FIRST_LOOK))
    for column, most in most_values.items():
        if first[column].nunique() < _FIRST_LOOK / 2:
            continue
        if _collect(lazy.select(column).head(2 * most))[column].nunique() > most:
            raise too_many_values(f"Column {column!r}", most)
