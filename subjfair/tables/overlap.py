"""Signs that two sets of cases hold some of the same people."""

from collections.abc import Iterator
from typing import Any, NamedTuple

import numpy as np
import pandas as pd
from scipy.special import gammainc

from subjfair.base.types import FloatArray
from subjfair.measures.tables import normalised
from subjfair.tables.hashing import Hashes, column_hashes, row_hashes, value_hashes
from subjfair.tables.identifiers import is_named_as_id
from subjfair.tables.rows import Rows

_PLAINLY = 5  # standard errors
_BY_CHANCE = 1e-4
_FEWEST_MARKED = 20
_MOST_MARKED = 20_000
_SAME_GROUP = 0.9  # of the people who share an id. A county's id predicts the group less well.
_LEAST_EXPECTED = 0.5  # cases in an entry, for it to count towards Pearson's statistic


class KeyedRows(NamedTuple):
    """Hashes of some rows' keys, and of what those rows hold. They are never saved."""

    is_id: bool  # An id marks a person and their group. An index marks a whole row.
    keys: Hashes
    contents: Hashes

    def recur_in(self, others: "KeyedRows") -> bool:
        """Whether rows that share a key are alike far more often than neighbouring rows are.

        Two samples can both be numbered from 0, and both be sorted, so a shared key is not enough.
        """
        if self.is_id != others.is_id:
            return False
        _, own, theirs = np.intersect1d(self.keys, others.keys, True, return_indices=True)
        if len(own) < _FEWEST_MARKED:
            return False
        alike = np.mean(self.contents[own] == others.contents[theirs])
        by_chance = np.mean(self.contents[own - 1] == others.contents[theirs])
        pooled = (alike + by_chance) / 2
        error = np.sqrt(2 * pooled * (1 - pooled) / len(own))
        return bool(alike - by_chance > _PLAINLY * error and alike >= _SAME_GROUP * self.is_id)


def marks_of(rows: Rows, data: Any) -> Iterator[KeyedRows]:
    """Mark rows by their index, and by any columns of ids. Counted rows have neither."""
    if rows.source or rows.weighting == "counts" or len(rows.weights) < _FEWEST_MARKED:
        return
    step = -(-len(rows.weights) // _MOST_MARKED)
    x, y, z = (rows.frames[name].iloc[::step] for name in "xyz")
    whole = row_hashes([*column_hashes(x), *column_hashes(y), *column_hashes(z)])
    yield _marks(False, x.index.to_frame(index=False), whole)
    group = row_hashes(column_hashes(z))
    if "clusters" in rows.frames:
        yield _marks(True, rows.frames["clusters"].iloc[::step], group)
    if isinstance(data, pd.DataFrame):
        ids = data.loc[:, [*map(is_named_as_id, data.columns)]]
        ids = ids if rows.positions is None else ids.iloc[rows.positions]
        for _, values in ids.iloc[::step].items():
            yield _marks(True, values.to_frame(), group)


def _marks(is_id: bool, keys: pd.DataFrame, contents: Hashes) -> KeyedRows:
    hashes = row_hashes([value_hashes(values) for _, values in keys.items()])
    first = ~pd.Index(hashes).duplicated()
    return KeyedRows(is_id, hashes[first], contents[first])


def too_few_are_new(old: FloatArray, new: FloatArray) -> bool:
    """Whether the `new` cases fall in entries that hold `old` ones more often than others would.

    By Good and Turing, new cases are unlike any old one about as often as those are unique.
    """
    n_old = old.sum()
    if min(n_old, new.sum()) < _FEWEST_MARKED:
        return False
    unique = (old == 1).sum() / n_old
    twice = 2 * (old == 2).sum() / n_old
    variance = (unique * (1 - unique) + twice + 2 / n_old) * (1 / n_old + 1 / new.sum())
    return bool(new[old == 0].sum() / new.sum() < unique - _PLAINLY * np.sqrt(variance))


def fit_too_well(shares: FloatArray, cases: FloatArray) -> bool:
    """Whether ``cases[cell, outcome, group]`` are nearer to the `shares` than chance allows.

    This is the lower tail of Pearson's statistic, within each outcome and group.
    """
    expected = normalised(shares, axis=0) * cases.sum(axis=0)
    used = expected >= _LEAST_EXPECTED
    freedom = used.sum() - used.any(axis=0).sum()
    if not freedom:
        return False
    expected = expected[used]
    # Whole numbers can match exactly by chance, so each is taken to be half a case out.
    statistic = (((cases[used] - expected) ** 2 + 0.25) / expected).sum()
    scale = 2 + (1 / expected).sum() / freedom
    return bool(gammainc(freedom / scale, statistic / scale) < _BY_CHANCE)
