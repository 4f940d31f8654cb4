"""Dealing cases into the parts on which a rule is chosen and checked."""

from collections.abc import Sequence
from typing import Any
from zlib import crc32

import numpy as np

from subjfair.base.types import FloatArray, IntArray
from subjfair.tables.cases import Cases

N_FOLDS = 5


def deal(counts: FloatArray, rng: np.random.Generator) -> FloatArray:
    """Send each case to a fold at random. A fraction of a case goes to one fold, whole."""
    whole = np.floor(counts)
    even = np.full(N_FOLDS, 1 / N_FOLDS)
    fractions = (counts - whole)[..., None] * rng.multinomial(1, even, counts.shape)
    return np.moveaxis(rng.multinomial(whole.astype(np.int64), even) + fractions, -1, 0)


def deal_clusters(cluster: IntArray, rng: np.random.Generator) -> IntArray:
    """Return each row's fold. A cluster's rows stay together."""
    numbers, own = np.unique(cluster, return_inverse=True)
    return np.asarray(rng.permutation(len(numbers))[own] % N_FOLDS)


def into_folds(cases: Cases, rng: np.random.Generator) -> Cases:
    """Give each row the value "fold". A count is shared out, and a cluster is not."""
    if cases.cluster is None and (cases.weight != 1).any():
        parts = deal(cases.weight, rng)
        fold, rows = np.nonzero(parts)
        return cases.take(rows, parts[fold, rows]).assign(fold=fold)
    whose = np.arange(len(cases)) if cases.cluster is None else cases.cluster
    return cases.assign(fold=deal_clusters(whose, rng))


def into_even_folds(cases: Cases, rng: np.random.Generator) -> Cases:
    """Do the same, with each outcome and group spread evenly over the folds."""
    if cases.cluster is None and (cases.weight > 1).any():
        return into_folds(cases, rng)
    kind = cases.outcome * (cases.group.max() + 1) + cases.group
    whose = np.arange(len(cases)) if cases.cluster is None else cases.cluster
    _, first, person = np.unique(whose, return_index=True, return_inverse=True)
    turn = np.lexsort([rng.random(len(first)), kind[first]]).argsort()
    return cases.assign(fold=turn[person] % N_FOLDS)


def without_empty_folds(cases: Cases) -> Cases:
    """Number the folds that have cases from 0."""
    return cases.assign(fold=np.unique(cases["fold"], return_inverse=True)[1])


def split(
    weight: FloatArray,
    cluster: IntArray | None,
    share: float,
    rng: np.random.Generator,
    columns: Sequence[Any],
) -> FloatArray:
    """Set each person aside with probability `share`, and return each row's weight set aside.

    Without a `cluster`, a row stands for as many people as its weight. The rows' `columns` go into
    the seed: otherwise one seed would take the same ranks from every sorted table of one length.
    """
    hashes = [crc32(np.asarray(each, "<f8").tobytes()) for each in columns]
    rng = np.random.default_rng([int(rng.integers(2**32)), *hashes])
    if cluster is not None:
        return np.asarray(weight * (rng.random(cluster.max() + 1) < share)[cluster])
    whole = np.floor(weight)
    fraction = (weight - whole) * (rng.random(len(weight)) < share)
    return np.asarray(rng.binomial(whole.astype(np.int64), share) + fraction)
