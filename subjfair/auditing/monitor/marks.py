"""Digests of a whole batch, by which it is known if it comes again."""

import hashlib
from collections.abc import Collection
from typing import NamedTuple

import numpy as np
import pandas as pd
from scipy.special import gammaln

from subjfair.base.types import IntArray

_DIGEST_BYTES = 4
_HIDDEN = 64 * np.log(2)  # With this many orders, billions of them share each digest.
_MOST_MARKED = 20_000  # Past this many rows, equal counts are no coincidence.
# Trying every set of values would undo the digest of fewer, or of a column with few values.
_FEWEST_MARKED = 16
_DISTINCT = 0.9  # A column this varied holds ids or measurements.


class Marks(NamedTuple):
    """Short digests of a whole batch, from which no row can be recovered."""

    order: str | None  # of the decisions and groups, if they are in no particular order
    ids: list[str]  # of the sorted values in each unread column that tells people apart


def mark_batch(cells: IntArray, table: pd.DataFrame | None, read: Collection[str]) -> Marks:
    """Mark a batch, given a number for each row's decision and group, and its whole table."""
    sequence = pd.factorize(cells)[0]
    sizes = np.bincount(sequence)
    log_orders = gammaln(len(cells) + 1) - gammaln(sizes + 1).sum()
    shuffled = np.count_nonzero(np.diff(sequence)) >= 2 * len(sizes) and log_orders > _HIDDEN
    order = _digest(sequence.astype("<i8").tobytes()) if shuffled else None
    if table is None or not _FEWEST_MARKED <= len(table) <= _MOST_MARKED:
        return Marks(order, [])
    marked = (_mark_column(column) for name, column in table.items() if name not in read)
    return Marks(order, sorted({digest for digest in marked if digest}))


def columns_differ(marks: Marks, earlier: Marks) -> bool:
    """Say whether each of two batches has a column that the other lacks."""
    own = set(marks.ids)
    other = set(earlier.ids)
    return bool(own - other and other - own)


def _mark_column(column: pd.Series) -> str | None:
    """Digest a column's values as any format would hold them, if they tell people apart."""
    text = pd.Series([str(value).strip() for value in column.dropna()], dtype=object)
    text = text[text != ""]
    numbers = pd.to_numeric(text, errors="coerce")
    if len(text) and numbers.notna().all():
        if numbers.min() in (0, 1) and (np.diff(np.sort(numbers)) == 1).all():
            return None  # Every batch may number its rows like this.
        text = pd.Series([f"{x:.6g}" if x % 1 else str(int(x)) for x in numbers])
    varied = text.nunique() >= max(_FEWEST_MARKED, _DISTINCT * len(column))
    return _digest(ascii(sorted(text)).encode()) if varied else None


def _digest(content: bytes) -> str:
    return hashlib.blake2b(content, digest_size=_DIGEST_BYTES).hexdigest()
