"""Amounts among comparable people: the mix of strata, and whether the strata agree."""

from typing import NamedTuple

import numpy as np
from scipy.special import chdtrc, ndtr

from subjfair.auditing.numeric.samples import MeanEvidence
from subjfair.base.checks import refusal
from subjfair.base.types import BoolArray, FloatArray, IntArray
from subjfair.evidence.signs.counts import BY_CHANCE
from subjfair.promises.intervals import Interval
from subjfair.tables.cases import Cases

FEWEST_DRAWS = 10  # draws of each group, for a stratum's own gap to be about normal
_TINY = 1e-300


class StrataMix(NamedTuple):
    """Each row's `stratum`, and the `factor` that gives its group the strata's overall shares."""

    stratum: IntArray
    factor: FloatArray
    cells: FloatArray  # the weight in [stratum, group]
    shared: BoolArray  # Which strata are known, and hold every compared group.

    @classmethod
    def of(cls, cases: Cases) -> "StrataMix":
        """Weight the strata that hold every compared group by their compared cases."""
        axis, stratum = cases.coded["strata"]
        n_groups = len(cases.groups)
        flat = np.bincount(stratum * n_groups + cases.group, cases.weight, len(axis) * n_groups)
        cells = flat.reshape(-1, n_groups).astype(float)
        compared = cells[:, : cases.groups.n_compared]
        shared = ~axis.missing & (compared > 0).all(axis=1)
        if not shared.any():
            raise refusal("strata", "has no stratum that holds every group. Use coarser strata.")
        return cls(stratum, np.ones(len(stratum)), cells, shared).over(cases, shared)

    def over(self, cases: Cases, strata: BoolArray) -> "StrataMix":
        """Return the mix of some strata. A group that one of them lacks has no mean there."""
        sizes = self.cells[:, : cases.groups.n_compared].sum(axis=1) * strata
        whole = self.cells[strata].min(axis=0) > 0
        factor = whole[cases.group] * sizes[self.stratum] / self.cells[self.stratum, cases.group]
        return self._replace(factor=factor, shared=strata)

    def means(self, cases: Cases, values: FloatArray) -> FloatArray:
        """Return the mean in each ``[stratum, group]``, or NaN where there is nobody."""
        cell = self.stratum * len(cases.groups) + cases.group
        totals = np.bincount(cell, cases.weight * values, self.cells.size)
        with np.errstate(invalid="ignore"):
            return np.asarray(totals.reshape(self.cells.shape) / self.cells)


def past_tolerance(
    cases: Cases,
    values: FloatArray,
    mix: StrataMix,
    pairs: BoolArray,
    tolerance: float,
    credibility: float,
) -> str | None:
    """Say where the means of some `pairs` are surely over the `tolerance` apart, if anywhere."""
    axis = cases.coded["strata"].axis
    n_compared = cases.groups.n_compared
    n_pairs = pairs.sum()
    means = mix.means(cases, values)
    errors = values - means[mix.stratum, cases.group]
    if tolerance >= np.ptp(values):  # No two means are so far apart, and its square may overflow.
        return None
    draws = mix.cells / cases.design_effect_by(mix.stratum, len(axis))
    second = mix.means(cases, errors**2)
    third = mix.means(cases, errors**3)
    used = ~axis.missing & (np.count_nonzero(draws[:, :n_compared], axis=1) > 1)
    cells = MeanEvidence(*(each[used, :n_compared] for each in (draws, means, second, third)))

    ends = np.full((2, len(axis)), [[np.inf], [-np.inf]])
    np.minimum.at(ends[0], mix.stratum[cases.compared], values[cases.compared])
    np.maximum.at(ends[1], mix.stratum[cases.compared], values[cases.compared])
    # Strata share alpha by their sizes, so that many thin ones cannot hide a large one.
    sizes = cells.draws.sum(axis=1, keepdims=True)
    alpha = (1 - credibility) / n_pairs * sizes / sizes.sum()
    with np.errstate(invalid="ignore", divide="ignore"):
        least, most = (cells.limit(end[used, None], alpha) for end in ends)
    proven = Interval.out_to(least, cells.mean, cells.mean, most).widest(pairs)[0]
    proven *= sizes[:, 0] >= 2 * FEWEST_DRAWS
    if proven.max() > tolerance:
        return f"in {axis.labels[np.flatnonzero(used)[proven.argmax()]]!r}"
    for at in range(1, n_compared):
        p_values = np.where(pairs[at, :at], _p_value(cells, at, tolerance), 1)
        if p_values.min() < BY_CHANCE / n_pairs:
            both = [at, int(p_values.argmin())]
            past = np.ptp(cells.mean[:, both], axis=1) - tolerance
            plainest = np.nanargmax(past * np.sqrt(cells.draws[:, both].min(axis=1)))
            return f"in some of them, most likely {axis.labels[np.flatnonzero(used)[plainest]]!r},"
    return None


def _p_value(cells: MeanEvidence, at: int, tolerance: float) -> FloatArray:
    """Test that all strata keep the tolerance, between one group and each earlier one.

    Larger strata are tested by the χ² of how far past it they are, and thin ones by unbiased
    estimates of their squared gaps.
    """
    gaps = np.nan_to_num(cells.mean[:, [at]] - cells.mean[:, :at])
    fewest = np.minimum(cells.draws[:, [at]], cells.draws[:, :at]) + 1e-9
    variances = np.nan_to_num(cells.second) / (cells.draws - 1).clip(1)
    noise = variances[:, [at]] + variances[:, :at]

    larger = (fewest >= FEWEST_DRAWS) & (noise > 0)
    past = (np.abs(gaps) - tolerance).clip(0)
    statistic = (past**2 / np.where(larger, noise, np.inf)).sum(axis=0)
    by_larger = chdtrc(larger.sum(axis=0).clip(1), statistic)

    excess = (fewest >= 2) * (gaps**2 - noise - tolerance**2)
    by_thin = ndtr(-excess.sum(axis=0) / np.linalg.norm(excess, axis=0).clip(_TINY))
    return np.asarray(np.minimum(by_larger, by_thin))
