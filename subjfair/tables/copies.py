"""Rows that are copies of one person, told from rows that are alike by chance."""

from collections.abc import Sequence
from typing import Any, NamedTuple

import narwhals as nw
import numpy as np
import pandas as pd
from numpy.typing import NDArray

from subjfair.base.types import BoolArray, IntArray
from subjfair.tables.rows import CountedRows

Hashes = NDArray[np.uint64]

MANY_COPIES = 0.1  # as a share of the rows, or of one outcome's or one group's
_BEYOND_CHANCE = 3  # Honest samples of real tables have up to twice the expected pairs.
_FEWEST_PEOPLE = 20  # Fewer different rows are a table's cells, not people.
_COMMON = 10  # A row this many times commoner than other copied ones is a common profile.
_OVERSAMPLED = 0.4  # of one outcome's or one group's rows
_ROLES_ALONE = 3  # So few columns, evenly repeated, are a made-up table and not a stacked one.
_ROWS_SEARCHED = 20_000  # where copies are only pointed out
_TOO_FEW_ROWS = 200  # to clear a gap, copies or not
_MIXER = 0x9E3779B97F4A7C15  # odd, so that multiplying by it loses nothing
ROWS_SAMPLED = 200_000  # from the top of a table that is not held in pandas


class Copies(NamedTuple):
    """Whose row each one is, if copies are one person's, and whether they are many."""

    people: IntArray
    many: bool


def column_hashes(frame: pd.DataFrame) -> list[Hashes]:
    """Hash each value of each column."""
    if (frame.dtypes == np.float64).all():  # One call for them all is several times quicker.
        values = frame.to_numpy().T
        return [*pd.util.hash_array(values.ravel()).reshape(values.shape)]
    return [_hashes(column) for _, column in frame.items()]


def row_hashes(columns: Sequence[Hashes]) -> Hashes:
    """Return a hash that only equal rows share."""
    return np.sum(_by_position(columns), axis=0)


def find_copies(columns: Sequence[Hashes], labels: Sequence[IntArray]) -> Copies | None:
    """Return the copies that chance does not explain, among all rows or those of one label."""
    columns = _by_position(columns)
    kinds = pd.factorize(np.sum(columns, axis=0))[0]
    n_kinds = kinds.max() + 1
    if not _FEWEST_PEOPLE <= n_kinds < len(kinds):
        return None
    copied = _copied(columns, kinds, _BEYOND_CHANCE)
    many = _repeats(kinds[copied]) >= MANY_COPIES * len(kinds)
    for among in (own == label for own in labels for label in np.unique(own)):
        # Where the other rows are varied, fewer different ones are enough to be people.
        fewest = _FEWEST_PEOPLE / 2 if n_kinds >= 5 * _FEWEST_PEOPLE else _FEWEST_PEOPLE
        repeats = _repeats(kinds[among])
        if repeats >= _OVERSAMPLED * among.sum() and among.sum() - repeats >= fewest:
            # Each further search is another chance of a false alarm, so it asks for more.
            found = _copied([column[among] for column in columns], kinds[among], 2 * _BEYOND_CHANCE)
            copied[among] |= found
            many |= bool(found.any())
    if many and _repeats(kinds[rest := ~copied]):  # Heavy copies can hide the others.
        copied[rest] = _copied([column[rest] for column in columns], kinds[rest], _BEYOND_CHANCE)
    people = pd.factorize(np.where(copied, kinds, -1 - np.arange(len(kinds))))[0]
    return Copies(people, many) if copied.any() else None


def has_many_copies(table: Any, labels: Sequence[Any], least_columns: int) -> bool:
    """Search a table in memory, if it has enough columns. `labels` are its outcomes and groups."""
    if isinstance(table, CountedRows):
        table = table.sample
    if not isinstance(table, pd.DataFrame):
        frame = nw.from_native(table, pass_through=True)
        if not isinstance(frame, nw.DataFrame):
            return False
        kinds = enumerate(frame.schema.dtypes())
        plain = [
            at for at, kind in kinds if not (kind.is_nested() or kind in (nw.Object, nw.Unknown))
        ]
        table = frame[:ROWS_SAMPLED, plain].to_pandas()
    if table.shape[1] < least_columns or len(table) <= _TOO_FEW_ROWS:
        return False
    if len(table) > _ROWS_SEARCHED:
        # Rows are picked by the value of a varied column, so that copies are picked together.
        varied = np.argmax([len(pd.unique(column)) for column in column_hashes(table.iloc[:1000])])
        picks = pd.util.hash_array(_hashes(table.iloc[:, varied]))
        table = table[picks <= np.partition(picks, _ROWS_SEARCHED)[_ROWS_SEARCHED]]
        table = table.iloc[: 2 * _ROWS_SEARCHED]
    own = [pd.factorize(row_hashes(column_hashes(table[[n]])))[0] for n in labels if n in table]
    copies = find_copies(column_hashes(table), own)
    return bool(copies and copies.many)


def is_stacked(frames: Sequence[pd.DataFrame], sizes: IntArray) -> bool:
    """Say whether many rows come equally often, which tells copies from ties among bare scores."""
    columns = [hashes for frame in frames for hashes in column_hashes(frame)]
    repeats = np.bincount(pd.factorize(row_hashes(columns))[0], sizes).astype(int)
    few = repeats[repeats <= _ROWS_SEARCHED]
    return len(few) > _TOO_FEW_ROWS and _evenly_repeated(few, _BEYOND_CHANCE)


def _copied(columns: Sequence[Hashes], kinds: IntArray, beyond: float) -> BoolArray:
    """Mark the rows that have copies, if those are `beyond` times what chance would give."""
    sizes = np.bincount(kinds)
    rare = (sizes <= _COMMON * np.median(sizes[sizes > 1]))[kinds]
    stacked = len(columns) > _ROLES_ALONE and _evenly_repeated(sizes, beyond)
    # Where most rows have a common profile, the features are too coarse to count pairs by.
    found = stacked or (
        rare.mean() > 0.5
        and _too_many_pairs([column[rare] for column in columns], kinds[rare], beyond)
    )
    return np.asarray(found & rare & (sizes[kinds] > 1))


def _evenly_repeated(sizes: IntArray, beyond: float) -> bool:
    """Whether many rows come exactly k times, as when a table has been stacked k deep.

    If f(k) rows come k times among independent ones, k! f(k) is log-convex, and so has no peak.
    """
    seen = np.append(np.bincount(sizes), 0).astype(float)
    k = np.arange(2, len(seen) - 1)
    neighbours = (k + 1) * (seen[k - 1] + 3) * (seen[k + 1] + 3)
    peaks = k * seen[k] ** 2 > beyond * neighbours
    large = seen[k] >= np.maximum(_FEWEST_PEOPLE, MANY_COPIES * sizes.sum() / k)
    return bool((peaks & large).any())


def _too_many_pairs(columns: Sequence[Hashes], kinds: IntArray, beyond: float) -> bool:
    """Whether identical pairs are far commoner than pairs that differ in one column suggest.

    By chance, rows that agree on all columns but one agree on that one too about as often as any
    two rows do. Copies make many more identical pairs than that, for every column.
    """
    whole, same, n = np.sum(columns, axis=0), _pairs(kinds), len(kinds)
    if not (unlike := n * (n - 1) / 2 - same):
        return False

    def explains(expected: float) -> bool:
        return bool(same <= beyond * (expected + np.sqrt(expected)))

    if_unrelated = unlike
    for column in reversed(columns):  # The outcome and the group come last, and most often explain.
        agree = (_pairs(column) - same) / unlike
        if_unrelated *= agree
        if agree < 1 and explains((_pairs(whole - column) - same) * agree / (1 - agree)):
            return False
    return not explains(if_unrelated)


def _hashes(column: pd.Series) -> Hashes:
    try:
        hashes = pd.util.hash_pandas_object(column, index=False, categorize=False)
    except (TypeError, ValueError):  # Lists, say, or text that is not valid Unicode.
        text = [ascii(v.tolist() if isinstance(v, np.ndarray) else v) for v in column]
        hashes = pd.util.hash_array(np.array(text, dtype=object))
    return np.asarray(hashes)


def _by_position(columns: Sequence[Hashes]) -> list[Hashes]:
    """Scramble each column in its own way, so that a row's sum says which value is where."""
    return [column * np.uint64(pow(_MIXER, at + 1, 2**64)) for at, column in enumerate(columns)]


def _repeats(kinds: IntArray) -> int:
    return len(kinds) - len(pd.unique(kinds))


def _pairs(values: Any) -> float:
    sizes = np.unique(values, return_counts=True)[1]
    return float(sizes @ (sizes - 1) / 2)
