"""Rows that are copies of one person, told from rows that are alike by chance."""

from collections.abc import Sequence

import numpy as np
import pandas as pd
from numpy.typing import ArrayLike

from subjfair.base.types import BoolArray, IntArray
from subjfair.tables.hashing import Hashes, by_position

FEWEST_PEOPLE = 20  # Fewer different rows are a table's cells, not people.
_BEYOND_CHANCE = 3  # Honest samples of real tables have up to twice the expected pairs.
_COMMON = 10  # A row this many times commoner than other copied ones is a common profile.
_STACKED = 0.1  # the least share of the rows that a stack is seen in
_OVERSAMPLED = 0.4  # of one outcome's or one group's rows
_MORE_THAN_TIES = 5  # rows alike, where only a score tells people apart
_ALONE = 0.4  # of such sets must be the only ones with their score


def find_copies(
    columns: Sequence[Hashes], labels: Sequence[IntArray], *, has_features: bool = True
) -> IntArray | None:
    """Return each row's cluster, if some rows are copies that chance does not explain.

    They are sought among all rows, and among those of each value of the `labels`.
    """
    scrambled = by_position(columns)
    kinds = pd.factorize(np.sum(scrambled, axis=0))[0]
    sizes = np.bincount(kinds)
    if not FEWEST_PEOPLE <= len(sizes) < len(kinds):
        return None
    if (depth := int(np.gcd.reduce(sizes))) > 1:  # The whole table is stacked that deep.
        clusters = _in_sets_of(depth, kinds)
        layer = np.unique(clusters, return_index=True)[1]
        inner = find_copies(
            [column[layer] for column in columns],
            [label[layer] for label in labels],
            has_features=has_features,
        )
        return clusters if inner is None else inner[clusters]

    alone = None if has_features else _have_their_score_alone(columns, kinds)

    def copied_among(rows: BoolArray, beyond: float) -> BoolArray:
        telling = alone is None or _are_more_than_ties(kinds[rows], alone[rows])
        return _copied([column[rows] for column in scrambled], kinds[rows], beyond, telling)

    copied = copied_among(np.ones(len(kinds), dtype=bool), _BEYOND_CHANCE)
    for among in (label == value for label in labels for value in np.unique(label)):
        if _is_mostly_repeats(kinds[among], len(sizes)):
            # Each further search is another chance of a false alarm, so it asks for more.
            copied[among] |= copied_among(among, 2 * _BEYOND_CHANCE)
    if not copied.any():
        return None
    if (rest := ~copied).any():  # Heavy copies can hide lighter ones.
        copied[rest] = copied_among(rest, _BEYOND_CHANCE)

    # A common profile is many people, each taken to be copied as often as the others are.
    typical = int(np.median(sizes[kinds[copied]]))
    set_sizes = np.where(copied, sizes[kinds], 1)
    if copied.mean() > 0.5:
        set_sizes[~copied & (sizes[kinds] > 1)] = typical
    return _in_sets_of(set_sizes, kinds)


def _in_sets_of(size: ArrayLike, kinds: IntArray) -> IntArray:
    """Number the sets that equal rows make, when taken `size` at a time."""
    turn = pd.Series(kinds).groupby(kinds).cumcount().to_numpy() // size
    return np.asarray(pd.factorize(turn * (kinds.max() + 1) + kinds)[0])


def _is_mostly_repeats(kinds: IntArray, n_kinds_overall: int) -> bool:
    # Where the other rows are varied, fewer different ones are enough to be people.
    fewest = FEWEST_PEOPLE / 2 if n_kinds_overall >= 5 * FEWEST_PEOPLE else FEWEST_PEOPLE
    return bool(fewest <= len(pd.unique(kinds)) <= (1 - _OVERSAMPLED) * len(kinds))


def _copied(columns: Sequence[Hashes], kinds: IntArray, beyond: float, telling: bool) -> BoolArray:
    """Mark the rows that have copies, if those are `beyond` times what chance would give.

    Unless the columns are `telling`, only a stack can be seen.
    """
    sizes = np.bincount(kinds)
    repeated = sizes[kinds] > 1
    if not repeated.any():
        return repeated
    rare = sizes[kinds] <= _COMMON * np.median(sizes[sizes > 1])
    if _has_peak(sizes, beyond):
        return np.asarray(rare & repeated)
    # Common profiles are too coarse to count pairs by.
    if telling and rare.mean() > 0.5:
        found = _has_too_many_pairs([column[rare] for column in columns], kinds[rare], beyond)
        return np.asarray(found & rare & repeated)
    return np.zeros_like(repeated)


def _have_their_score_alone(columns: Sequence[Hashes], kinds: IntArray) -> BoolArray:
    """Mark the rows whose score, the most varied column, is shared only by identical rows."""
    score = max((pd.factorize(column)[0] for column in columns), key=np.max)
    return np.asarray(np.bincount(score)[score] == np.bincount(kinds)[kinds])


def _are_more_than_ties(kinds: IntArray, alone: BoolArray) -> bool:
    """Whether most rows are in large sets of identical ones, many of them `alone` at their score.

    A rounded score, or a tree's, is shared by people of several groups and outcomes.
    """
    large = np.bincount(kinds)[kinds] >= _MORE_THAN_TIES
    n_alone = len(np.unique(kinds[large & alone]))
    n_sets = len(np.unique(kinds[large]))
    return bool(large.mean() >= 0.5 and n_alone >= max(FEWEST_PEOPLE / 2, _ALONE * n_sets))


def _has_peak(sizes: IntArray, beyond: float) -> bool:
    """Whether many rows come exactly k times, as when much of a table is stacked k deep.

    If f(k) rows come k times among independent ones, k! f(k) is log-convex, and so has no peak.
    """
    seen = np.append(np.bincount(sizes), 0).astype(float)
    k = np.arange(2, len(seen) - 1)
    neighbours = (k + 1) * (seen[k - 1] + 3) * (seen[k + 1] + 3)
    peaks = k * seen[k] ** 2 > beyond * neighbours
    large = seen[k] >= np.maximum(FEWEST_PEOPLE, _STACKED * sizes.sum() / k)
    return bool((peaks & large).any())


def _has_too_many_pairs(columns: Sequence[Hashes], kinds: IntArray, beyond: float) -> bool:
    """Whether identical pairs are far commoner than pairs that differ in one column suggest.

    By chance, rows that agree on all columns but one agree on that one too about as often as any
    two rows do. Copies make many more identical pairs than that, for every column.
    """
    identical = _equal_pairs(kinds)
    different = len(kinds) * (len(kinds) - 1) / 2 - identical
    if not different:
        return False

    def explains(expected: float) -> bool:
        return bool(identical <= beyond * (expected + np.sqrt(expected)))

    whole = np.sum(columns, axis=0)
    if_unrelated = different
    for column in reversed(columns):  # The outcome and the group come last, and most often explain.
        agree = (_equal_pairs(column) - identical) / different
        if_unrelated *= agree
        differing_here_alone = _equal_pairs(whole - column) - identical
        if agree < 1 and explains(differing_here_alone * agree / (1 - agree)):
            return False
    return not explains(if_unrelated)


def _equal_pairs(values: ArrayLike) -> float:
    sizes = np.unique(values, return_counts=True)[1]
    return float(sizes @ (sizes - 1) / 2)
