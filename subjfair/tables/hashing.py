"""Hashes of values and of rows, by which equal ones are found in columns of any type."""

from collections.abc import Sequence

import numpy as np
import pandas as pd
from numpy.typing import NDArray

Hashes = NDArray[np.uint64]

_MIXER = 0x9E3779B97F4A7C15  # odd, so that multiplying by it loses nothing


def column_hashes(frame: pd.DataFrame) -> list[Hashes]:
    """Hash each value of each column."""
    if (frame.dtypes == np.float64).all():  # One call for them all is several times quicker.
        values = frame.to_numpy().T
        return [*pd.util.hash_array(values.ravel()).reshape(values.shape)]
    return [value_hashes(column) for _, column in frame.items()]


def row_hashes(columns: Sequence[Hashes]) -> Hashes:
    """Return a hash that only equal rows share."""
    return np.sum(by_position(columns), axis=0)


def n_kinds(rows: pd.DataFrame) -> int:
    """Count the different rows."""
    return len(pd.unique(row_hashes(column_hashes(rows))))


def differ_in_first_columns(rows: pd.DataFrame) -> bool:
    """Whether a few columns tell all the rows apart, which spares hashing a wide table."""
    widths = (width for width in (1, 4, 16) if 4 * width <= rows.shape[1])
    return any(n_kinds(rows.iloc[:, :width]) == len(rows) for width in widths)


def by_position(columns: Sequence[Hashes]) -> list[Hashes]:
    """Scramble each column in its own way, so that a row's sum says which value is where."""
    return [column * np.uint64(pow(_MIXER, at + 1, 2**64)) for at, column in enumerate(columns)]


def value_hashes(column: pd.Series) -> Hashes:
    """Hash each value of one column."""
    if isinstance(column.dtype, pd.StringDtype):  # Text is slow to hash, and mostly comes again.
        codes, distinct = pd.factorize(column, use_na_sentinel=False)
        return _hash_each(pd.Series(distinct))[codes]
    return _hash_each(column)


def _hash_each(column: pd.Series) -> Hashes:
    try:
        hashes = pd.util.hash_pandas_object(column, index=False, categorize=False)
    except (TypeError, ValueError):  # Lists, say, or text that is not valid Unicode.
        text = [ascii(v.tolist() if isinstance(v, np.ndarray) else v) for v in column]
        hashes = pd.util.hash_array(np.array(text, dtype=object))
    return np.asarray(hashes)
