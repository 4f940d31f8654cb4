"""Each group's mean amount, overall or at one mix of strata, however skewed the amounts are."""

from typing import NamedTuple

import numpy as np
import pandas as pd

from subjfair.auditing.numeric.margins import GroupFigure
from subjfair.auditing.numeric.rows import GroupedRows
from subjfair.auditing.numeric.samples import MeanEvidence, SortedSample
from subjfair.base.checks import refusal
from subjfair.base.types import BoolArray, FloatArray, IntArray

_TAIL = 10  # the cases that show how long a tail is
_MOST_STRETCH = 3
_MOST_LEFT_OUT = 0.05


class StrataMix(NamedTuple):
    """Each row's `stratum`, and the `factor` that gives its group the strata's overall shares."""

    stratum: IntArray
    factor: FloatArray
    left_out: float  # the cases of compared groups whose stratum is unknown, or lacks a group
    too_narrow: bool  # Those are so many that the rest cannot speak for everyone.
    lacking: float  # the share of cases whose stratum is known, and lacks a group

    @classmethod
    def of(cls, rows: GroupedRows) -> "StrataMix":
        """Weight the strata that hold every compared group by their compared cases."""
        axis, stratum, _ = rows.cases.coded["strata"]
        n_groups = len(rows.groups)
        cells = np.bincount(stratum * n_groups + rows.group, rows.weights, len(axis) * n_groups)
        cells = cells.reshape(-1, n_groups)
        compared = cells[:, : rows.groups.n_compared]
        known = compared.sum(axis=1) * ~axis.missing
        sizes = known * (compared > 0).all(axis=1)
        if not sizes.any():
            raise refusal("strata", "has no stratum that holds every group. Use coarser strata.")
        whole = (cells[sizes > 0] > 0).all(axis=0)  # A group that is only shown may lack some.
        factor = whole[rows.group] * sizes[stratum] / cells[stratum, rows.group]
        left_out = float(compared[sizes == 0].sum())
        narrow = bool(left_out > _MOST_LEFT_OUT * compared.sum())
        return cls(stratum, factor, left_out, narrow, 1 - sizes.sum() / known.sum())


class GroupMeans(NamedTuple):
    """The groups' means, and how much stands behind them."""

    figure: GroupFigure
    draws: FloatArray  # [group]
    carriers: float  # about how many cases the spread of the compared groups rests on


def group_means(
    rows: GroupedRows, values: FloatArray, mix: StrataMix | None, *, signed: bool
) -> GroupMeans:
    """Return the means, whose limits allow for one case beyond any that was seen."""
    factor = np.ones(len(values)) if mix is None else mix.factor
    weights, squares = rows.weights * factor, rows.weights * factor**2
    used = rows.compared & (factor > 0)
    ends = np.full((2, len(rows.groups)), [[np.inf], [-np.inf]])
    np.minimum.at(ends[0], rows.group[factor > 0], values[factor > 0])
    np.maximum.at(ends[1], rows.group[factor > 0], values[factor > 0])
    with np.errstate(invalid="ignore", divide="ignore"):
        # From the group's least, so that rounding cannot move the mean of one same amount.
        total = rows.total(weights)
        means = ends[0] + rows.total(weights * (values - ends[0, rows.group])) / total
        errors = np.where(factor > 0, values - means[rows.group], 0)
        if mix is not None:
            errors = _within_strata(rows, errors, mix.stratum, used) * (factor > 0)
        effects: FloatArray = np.ones(len(means))
        if rows.people is not None:
            effects = rows.people.design_effect(weights, errors, squares)
        draws = total**2 / rows.total(squares) / effects
        moments = (rows.total(squares * errors**k) / rows.total(squares) for k in (2, 3))
        # What was not seen may lie where one case or cluster stands for the most.
        heaviest = rows.heaviest(factor) * draws / total
        evidence = MeanEvidence(draws, means, next(moments), next(moments), heaviest)

    # Any group could have had the extremes of any other.
    order = np.flatnonzero(used)[np.argsort(values[used])]
    pooled = SortedSample(values[order], rows.weights[order] / effects[rows.group[order]])
    least, most = _imagined(pooled)
    lows, highs = ends[0].clip(max=least if signed else max(least, 0)), ends[1].clip(most)

    def limits(risk: float) -> tuple[FloatArray, FloatArray]:
        return evidence.limit(lows, risk), evidence.limit(highs, risk)

    figure = GroupFigure(rows.total(rows.weights * (factor > 0)), means, limits, signed)
    return GroupMeans(figure, draws, _carriers(pooled))


def _within_strata(
    rows: GroupedRows, errors: FloatArray, stratum: IntArray, used: BoolArray
) -> FloatArray:
    """Measure each case or cluster from the other `used` ones of its stratum, in any group.

    A group's only one in a stratum then still shows chance, and so does a gap that varies.
    """
    weights = rows.weights * used
    sizes = np.bincount(stratum, weights)[stratum]
    centred = errors - np.nan_to_num(np.bincount(stratum, weights * errors)[stratum] / sizes)
    own = weights.clip(max=1)
    if rows.people is not None:
        own = pd.Series(weights).groupby([stratum, rows.people.unit]).transform("sum").to_numpy()
    return np.asarray(centred * np.where(sizes > own, sizes / (sizes - own), 1))


def _imagined(sample: SortedSample) -> tuple[float, float]:
    """Return a value beyond each extreme, where a power law would carry the tail's last step."""
    tail, extremes = min(_TAIL / sample.n, 0.5), sample.values[[0, -1]]
    inner, middle = np.array([sample.quantile(tail), sample.from_top(tail)]), sample.quantile(0.5)
    with np.errstate(divide="ignore", invalid="ignore"):
        stretch = np.fmin(np.abs((extremes - middle) / (inner - middle)), _MOST_STRETCH)
    least, most = extremes + stretch * (extremes - inner)
    return least, most


def _carriers(sample: SortedSample) -> float:
    """Return how many equal departures from the median would be as lopsided (Lyapunov's ratio)."""
    sizes = np.abs(sample.values - sample.quantile(0.5))
    if not sizes.any():
        return 0.0
    sizes /= sizes.max()
    return float((sample.weights @ sizes**2) ** 3 / (sample.weights @ sizes**3) ** 2)
