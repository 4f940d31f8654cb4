"""Rows that are copies of one person, told from rows that are alike by chance."""

from collections.abc import Sequence
from typing import Any, NamedTuple

import numpy as np
import pandas as pd
from numpy.typing import NDArray

from subjfair.base.types import IntArray

Hashes = NDArray[np.uint64]

_BEYOND_CHANCE = 3  # Honest samples of real tables have up to twice the expected pairs.
_FEWEST_PEOPLE = 20  # Fewer different rows are a table's cells, not people.
_COMMON = 10  # A row this many times commoner than other copied ones is a common profile.
MANY_COPIES = 0.1  # as a share of the rows


class Copies(NamedTuple):
    """Whose row each one is, if identical rows are one person's, and the share that repeat."""

    people: IntArray
    share: float


def column_hashes(frame: pd.DataFrame) -> list[Hashes]:
    """Hash each value of each column."""
    return [
        pd.util.hash_pandas_object(column, index=False, categorize=False).to_numpy()
        for _, column in frame.items()
    ]


def row_hashes(columns: Sequence[Hashes]) -> Hashes:
    """Return a hash that only equal rows share."""
    return np.sum(_by_position(columns), axis=0)


def find_copies(columns: Sequence[Hashes]) -> Copies | None:
    """Return the copies, unless chance explains as many identical rows.

    By chance, rows that agree on all columns but one agree on that one too about as often as any
    two rows do. Copies make far more identical pairs than that, for every column.
    """
    columns = _by_position(columns)
    whole = np.sum(columns, axis=0)
    kinds = pd.factorize(whole)[0]
    sizes = np.bincount(kinds)
    if sizes.max() == 1 or len(sizes) < _FEWEST_PEOPLE:
        return None
    rare = (sizes <= _COMMON * np.median(sizes[sizes > 1]))[kinds]
    same, n = _pairs(kinds[rare]), rare.sum()
    unlike = n * (n - 1) / 2 - same
    agree = np.array([(_pairs(column[rare]) - same) / unlike for column in columns])
    nearly = np.array([_pairs((whole - column)[rare]) - same for column in columns])
    varied = agree < 1
    expected = max(unlike * agree.prod(), *(nearly[varied] * agree[varied] / (1 - agree[varied])))
    if same <= _BEYOND_CHANCE * (expected + np.sqrt(expected)):
        return None
    people = pd.factorize(np.where(rare, kinds, -1 - np.arange(len(kinds))))[0]
    return Copies(people, 1 - (people.max() + 1) / len(people))


def _by_position(columns: Sequence[Hashes]) -> list[Hashes]:
    """Scramble each column in its own way, so that a row's sum says which value is where."""
    return [pd.util.hash_array(column + np.uint64(at)) for at, column in enumerate(columns)]


def _pairs(values: Any) -> float:
    sizes = np.bincount(pd.factorize(values)[0])
    return float(sizes @ (sizes - 1) / 2)
