"""How many of a batch's people were in earlier batches.

If a batch's people were in r earlier ones on average, it adds 1 + 2r times as much to the variance
of a total as new people would. Summed over the batches, that is Kish's design effect of people.
"""

from collections.abc import Sequence
from typing import NamedTuple

import numpy as np
from scipy.special import gammainc, gammaincinv

from subjfair.auditing.monitor.people import CLUSTERS, ORDER, People, is_id
from subjfair.auditing.monitor.sketches import Sketch, look_up
from subjfair.base.types import BoolArray, FloatArray, IntArray
from subjfair.evidence.signs.counts import BY_CHANCE

_TINY = 1e-300
_SAME_ROLL = 0.4  # of the digests. Among other people, few match.


class Overlap(NamedTuple):
    """What the sketches show of a new batch."""

    returns: FloatArray  # [group]: the mean number of earlier batches that a person was in
    shared: FloatArray  # [earlier batch]: the share of its people. NaN if nothing can tell.
    source: str | None = None  # that shows it best


def estimate_overlap(
    found: Sequence[People],
    earlier: Sequence[Sequence[Sketch]],
    group: IntArray,
    size: FloatArray,
    alpha: float,
) -> Overlap:
    """Look a batch's people up, given each row's `group` and the `size` of its cluster.

    Matches count only where chance would give so many with a probability under `alpha`.
    """
    n_groups = int(group.max()) + 1
    best = Overlap(np.zeros(n_groups), np.full(len(earlier), np.nan))
    for people in found:
        source = people.sketch.source
        sketches = {at: s for at, each in enumerate(earlier) if (s := _partner(source, each))}
        if not sketches:
            continue
        renumbered = _is_renumbered(people.sketch, [*sketches.values()])
        compared = {at: s for at, s in sketches.items() if not (renumbered and s.roll)}
        shares = np.zeros((len(earlier), n_groups + 1))
        if compared:
            shares[[*compared]] = _shares(people, [*compared.values()], group, size, alpha)
        totals = shares.sum(axis=0).clip(0)
        returns = np.maximum(totals[:-1], totals[-1])
        shared = best.shared.copy()
        # Rows in another order, or numbered anew, can still be the same people.
        telling = [at for at in compared if source != ORDER or shares[at, -1] > 0]
        shared[telling] = np.fmax(shared[telling], shares[telling, -1])
        clearest = source if returns.max() > best.returns.max() else best.source
        best = Overlap(np.maximum(best.returns, returns), shared, clearest)
    return best


def _partner(source: str, sketches: Sequence[Sketch]) -> Sketch | None:
    """Find the sketch of the same thing. One batch may name as clusters what another does not."""
    for each in sketches:
        if each.source == source:
            return each
    ids = (each for each in sketches if CLUSTERS in (source, each.source) and is_id(each.source))
    return next(ids, None) if is_id(source) else None


def _is_renumbered(own: Sketch, earlier: Sequence[Sketch]) -> bool:
    """Whether serial numbers belong to other groups than they did in the latest batches."""
    rolls = [each.roll for each in earlier if each.roll][-3:]
    alike = [mine == theirs for roll in rolls for mine, theirs in zip(own.roll, roll, strict=False)]
    return sum(alike) < _SAME_ROLL * len(alike)


def _shares(
    people: People, earlier: Sequence[Sketch], group: IntArray, size: FloatArray, alpha: float
) -> FloatArray:
    """Return the share of each group, and last of everyone, that is in each earlier batch."""
    n_groups = int(group.max()) + 1
    group = group[people.rows]
    squares = size[people.rows] ** 2
    sampled, sketch, person = look_up(earlier, people.places)

    def by_group(part: IntArray, who: IntArray, values: FloatArray, n_parts: int) -> FloatArray:
        sums = np.bincount(part * n_groups + group[who], values[who], n_parts * n_groups)
        sums = sums.reshape(n_parts, n_groups)
        return np.column_stack([sums, sums.sum(axis=1)])

    def of_matches(values: FloatArray) -> FloatArray:
        return by_group(sketch, person, values, len(earlier))

    def of_sampled(values: FloatArray) -> FloatArray:
        # Each sketch samples the first so many people, so these are running totals.
        ends, place = np.unique(sampled, return_inverse=True)
        who = np.arange(ends[-1])
        stretch = np.searchsorted(ends, who, side="right")
        return np.asarray(by_group(stretch, who, values, len(ends)).cumsum(axis=0)[place])

    ones = np.ones(len(group))
    looked_up = of_sampled(ones)
    matches = of_matches(ones)
    false_matches = np.array([each.false_matches for each in earlier])[:, None]
    sampled_shares = np.array([each.share for each in earlier])[:, None]
    usual, most = _chance_ties(people.sketch, np.array([each.ties for each in earlier])[:, None])
    expected = looked_up * false_matches + sampled_shares * most
    # People with many rows may be the ones who come back, and they weigh the most.
    weighted = of_matches(squares) / of_sampled(squares).clip(_TINY)
    observed = np.maximum(matches / looked_up.clip(_TINY), weighted)
    by_chance = np.minimum(false_matches + usual / people.sketch.n, 0.9)
    shares = (looked_up > 0) * (observed - by_chance) / (1 - by_chance)

    each_alpha = alpha / (matches.size + n_groups + 1)
    one_by_one = shares.clip(0) * _is_too_many(matches, expected, each_alpha)
    # A few from each of many batches show only in the total.
    in_total = _is_too_many(matches.sum(axis=0), expected.sum(axis=0), each_alpha)
    return np.where(in_total & (shares.sum(axis=0) > one_by_one.sum(axis=0)), shares, one_by_one)


def _chance_ties(own: Sketch, other_ties: IntArray) -> tuple[FloatArray, FloatArray]:
    """Return how many values of two independent batches match: as a rule, and at most on average.

    Whatever their distributions, the mean is at most twice the geometric mean of the expected ties
    inside each, by the Cauchy–Schwarz inequality.
    """
    usual = 2 * np.sqrt(own.ties * other_ties)
    if is_id(own.source):
        return usual, usual
    most_own = gammaincinv(own.ties + 1, 1 - BY_CHANCE)
    distinct, which = np.unique(other_ties.ravel(), return_inverse=True)
    most_others = gammaincinv(distinct + 1, 1 - BY_CHANCE)[which, None]
    return usual, 2 * np.sqrt(most_own * most_others)


def _is_too_many(count: FloatArray, mean: FloatArray, alpha: float) -> BoolArray:
    """Say whether at least this `count` has a Poisson probability under a small `alpha`."""
    found = count > mean + np.sqrt(mean)  # The others are not rare, and far more numerous.
    found[found] = gammainc(count[found], mean[found]) < alpha
    return np.asarray(found)
