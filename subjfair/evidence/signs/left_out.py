"""The sign that a least share left out many people, and that they fare unlike the rest."""

from collections.abc import Sequence

import numpy as np

from subjfair.base.errors import Argument
from subjfair.base.types import BoolArray
from subjfair.base.wording import joined, level, share, words
from subjfair.evidence.gaps import proven_gap
from subjfair.evidence.tally import Tally
from subjfair.promises.promise import Parity
from subjfair.tables.assumptions import Assumption, refuted
from subjfair.tables.groups import Groups


def left_out_signs(tally: Tally, cleared: Sequence[Parity], credibility: float) -> list[Assumption]:
    """Look for small groups that add up to more than the least share, and break a promise.

    Crossing columns can cut a large minority into pieces that are each too small to compare.
    """
    groups = tally.groups
    small = np.isin(np.arange(len(groups)), groups.too_small) & ~groups.is_unknown
    together = groups.weights[small].sum() / groups.weights.sum()
    if groups.least_share is None or together < groups.least_share:
        return []
    compared = np.eye(len(groups), dtype=bool)[: groups.n_compared]
    sets = np.vstack([compared, _sets_of(small, groups)])
    draws = tally.everyone / tally.design_effect @ sets.T
    names = []
    for promise in cleared:
        hits, misses = promise.rates(tally.labels).split(draws)
        if proven_gap(hits, misses, promise, credibility).bound > promise.limit:
            names.append(promise.name)
    if not names:
        return [Assumption("left_out_alike")]
    sign = (
        f"The groups under {level(groups.least_share)} add up to {share(together)} of the cases, "
        f"and are surely past the limit on {joined(map(words, names))}, so there is no verdict."
    )
    remedy = "Cross fewer columns, or compare them as one with ", Argument("pool"), "."
    return [refuted("left_out_alike", sign, *remedy, topics=names)]


def _sets_of(small: BoolArray, groups: Groups) -> BoolArray:
    """Return all of the small groups, and those with each column's value, as ``[set, group]``."""
    with_value = [*np.eye(len(groups), dtype=bool)]
    if len(groups.axis.columns) > 1:
        with_value = [
            np.isin(np.arange(len(groups)), groups.positions[codes == code])
            for codes in groups.axis.codes.T
            for code in np.unique(codes)
        ]
    sets = [small, *(small & each for each in with_value)]
    return np.unique([each for each in sets if each.any()], axis=0)
