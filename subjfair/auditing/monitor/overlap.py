"""How many of a batch's people were in earlier batches.

If a batch's people were in r earlier ones on average, it adds 1 + 2r times as much to the variance
of a total as new people would. Summed over the batches, that is Kish's design effect of people.
"""

from collections.abc import Sequence
from typing import NamedTuple

import numpy as np
from scipy.special import gammainc, gammaincinv

from subjfair.auditing.monitor.people import CLUSTERS, ORDER, People, is_id
from subjfair.auditing.monitor.sketches import Sketch
from subjfair.base.types import FloatArray, IntArray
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
    same = [each for each in sketches if each.source == source]
    ids = [each for each in sketches if CLUSTERS in (source, each.source) and is_id(each.source)]
    return next(iter(same or ids * is_id(source)), None)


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

    def by_group(values: FloatArray) -> FloatArray:
        sums = np.bincount(group[: len(values)], values, n_groups)
        return np.append(sums, sums.sum())

    matches = np.zeros((len(earlier), n_groups + 1))
    expected = np.zeros_like(matches)
    shares = np.zeros_like(matches)
    for at, sketch in enumerate(earlier):
        matched = sketch.look_up(people.places)
        looked_up = by_group(np.ones(len(matched)))
        usual, most = _chance_ties(people.sketch, sketch)
        matches[at] = by_group(1.0 * matched)
        expected[at] = looked_up * sketch.false_matches + sketch.share * most
        # People with many rows may be the ones who come back, and they weigh the most.
        own = squares[: len(matched)]
        weighted = by_group(own * matched) / by_group(own).clip(_TINY)
        observed = np.maximum(matches[at] / looked_up.clip(_TINY), weighted)
        by_chance = min(sketch.false_matches + usual / people.sketch.n, 0.9)
        shares[at] = (looked_up > 0) * (observed - by_chance) / (1 - by_chance)

    each_alpha = alpha / (matches.size + n_groups + 1)
    one_by_one = shares.clip(0) * (_poisson_tail(matches, expected) < each_alpha)
    # A few from each of many batches show only in the total.
    in_total = _poisson_tail(matches.sum(axis=0), expected.sum(axis=0)) < each_alpha
    return np.where(in_total & (shares.sum(axis=0) > one_by_one.sum(axis=0)), shares, one_by_one)


def _chance_ties(own: Sketch, other: Sketch) -> tuple[float, float]:
    """Return how many values of two independent batches match: as a rule, and at most on average.

    Whatever their distributions, the mean is at most twice the geometric mean of the expected ties
    inside each, by the Cauchy–Schwarz inequality.
    """
    ties = np.array([own.ties, other.ties])
    usual = float(2 * np.sqrt(ties.prod()))
    if is_id(own.source):
        return usual, usual
    return usual, float(2 * np.sqrt(gammaincinv(ties + 1, 1 - BY_CHANCE).prod()))


def _poisson_tail(count: FloatArray, mean: FloatArray) -> FloatArray:
    """Return the probability of at least `count`."""
    return np.where(count > 0, gammainc(count.clip(1), mean), 1.0)
