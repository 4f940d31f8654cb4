"""Telling a batch that comes twice from another that happens to have the same counts."""

import hashlib
from collections.abc import Collection
from typing import Any, NamedTuple

import narwhals as nw
import numpy as np
import pandas as pd
from scipy.special import gammaln, xlogy

from subjfair.base.types import FloatArray, IntArray

_DIGEST_BYTES = 4
_HIDDEN = 64 * np.log(2)  # With this many orders, billions of them share each digest.
_MOST_MARKED = 20_000  # Past this many rows, equal counts are no coincidence.
# Trying every set of values would undo the digest of fewer, or of a column with few values.
_FEWEST_MARKED = 16
_DISTINCT = 0.9  # A column this varied holds ids or measurements.
_SMALL = 100

# Chances of coincidence, as powers of ten, under which equal counts mean a repeat.
_SURE = -6
_IF_COLUMNS_DIFFER = -8  # Another format could have changed how they are written.
_IF_SHUFFLED = -3
_IF_SORTED = -2  # A repeat of sorted rows, or of totals, has no order to be known by.


class Marks(NamedTuple):
    """Short digests of a whole batch, from which no row can be recovered."""

    order: str | None  # of the decisions and groups, if they are in no particular order
    ids: list[str]  # of the sorted values in each unread column that tells people apart


def mark_batch(cells: IntArray, data: Any, read: Collection[str]) -> Marks:
    """Mark a batch, given a number for each row's decision and group, and its whole table."""
    sequence = pd.factorize(cells)[0]
    sizes = np.bincount(sequence)
    log_orders = gammaln(len(cells) + 1) - gammaln(sizes + 1).sum()
    shuffled = np.count_nonzero(np.diff(sequence)) >= 2 * len(sizes) and log_orders > _HIDDEN
    order = _digest(sequence.astype("<i8").tobytes()) if shuffled else None
    frame = data if isinstance(data, pd.DataFrame) else nw.from_native(data, pass_through=True)
    in_memory = isinstance(frame, pd.DataFrame | nw.DataFrame)
    if not in_memory or not _FEWEST_MARKED <= len(frame) <= _MOST_MARKED:
        return Marks(order, [])
    table = frame if isinstance(frame, pd.DataFrame) else frame.to_pandas()
    marked = (_mark_column(column) for name, column in table.items() if name not in read)
    return Marks(order, sorted({digest for digest in marked if digest}))


def columns_differ(marks: Marks, earlier: Marks) -> bool:
    """Say whether each of two batches has a column that the other lacks."""
    own, other = set(marks.ids), set(earlier.ids)
    return bool(own - other and other - own)


def is_repeat(chance: float, n: float, marks: Marks, earlier: Marks, renamed: bool) -> bool:
    """Say whether `n` cases repeat a batch, whose counts they equal with the log10 `chance`."""
    same_order = marks.order is not None and marks.order == earlier.order
    if columns_differ(marks, earlier):
        return not renamed and chance < _IF_COLUMNS_DIFFER
    if same_order:
        return True
    if set(marks.ids) & set(earlier.ids):  # Every batch may use the same seats or serial numbers.
        return not renamed or chance < _IF_SHUFFLED
    limit = _IF_SORTED if marks.order is earlier.order is None else _IF_SHUFFLED
    return not renamed and chance < (limit if n >= _SMALL else _SURE)


def log_chance(counts: FloatArray) -> float:
    """Return log10 of the most that the chance of ``counts[..., sample]`` can be, given sizes."""
    counts = counts.reshape(-1, counts.shape[-1])
    sizes = counts.sum(axis=0)
    each = xlogy(counts, counts / sizes.clip(1e-300)) - gammaln(counts + 1)
    return float((gammaln(sizes + 1).sum() + each.sum()) / np.log(10))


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
