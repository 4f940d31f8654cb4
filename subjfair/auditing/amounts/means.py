"""Each group's mean amount, overall or at one mix of strata, however skewed the amounts are."""

from typing import NamedTuple

import numpy as np

from subjfair.auditing.numeric.margins import GroupFigure
from subjfair.auditing.numeric.rows import GroupedRows
from subjfair.auditing.numeric.samples import MeanEvidence, SortedSample
from subjfair.base.checks import refusal
from subjfair.base.types import FloatArray, IntArray

_TAIL = 10  # the cases that show how long a tail is
_MOST_STRETCH = 3
_MOST_LEFT_OUT = 0.05


class StrataMix(NamedTuple):
    """Each row's `stratum`, and the `factor` that gives its group the strata's overall shares."""

    stratum: IntArray
    factor: FloatArray
    left_out: float  # the cases of compared groups whose stratum is unknown, or lacks a group
    too_narrow: bool  # Those are so many that the rest cannot speak for everyone.

    @classmethod
    def of(cls, rows: GroupedRows) -> "StrataMix":
        """Weight the strata that hold every compared group by their compared cases."""
        axis, stratum, _ = rows.cases.coded["strata"]
        n_groups = len(rows.groups)
        cells = np.bincount(stratum * n_groups + rows.group, rows.weights, len(axis) * n_groups)
        cells = cells.reshape(-1, n_groups)
        compared = cells[:, : rows.groups.n_compared]
        sizes = compared.sum(axis=1) * ((compared > 0).all(axis=1) & ~axis.missing)
        if not sizes.any():
            raise refusal("strata", "has no stratum that holds every group. Use coarser strata.")
        whole = (cells[sizes > 0] > 0).all(axis=0)  # A group that is only shown may lack some.
        factor = whole[rows.group] * sizes[stratum] / cells[stratum, rows.group]
        left_out = float(compared[sizes == 0].sum())
        return cls(stratum, factor, left_out, bool(left_out > _MOST_LEFT_OUT * compared.sum()))


class GroupMeans(NamedTuple):
    """The groups' means, and how much stands behind them."""

    figure: GroupFigure
    draws: FloatArray  # [group]
    carriers: float  # about how many cases the spread of the compared groups rests on


def group_means(rows: GroupedRows, values: FloatArray, mix: StrataMix | None) -> GroupMeans:
    """Return the means, whose limits allow for one case beyond any that was seen."""
    factor = np.ones(len(values)) if mix is None else mix.factor
    weights, squares = rows.weights * factor, rows.weights * factor**2
    used = rows.compared & (factor > 0)
    with np.errstate(invalid="ignore", divide="ignore"):
        origin = np.median(values)  # Or rounding would set groups with one same amount apart.
        means = origin + rows.total(weights * (values - origin)) / rows.total(weights)
        errors = np.where(factor > 0, values - means[rows.group], 0)
        if mix is not None:
            errors = _within_strata(errors, mix.stratum, rows.weights * used) * (factor > 0)
        effects: FloatArray = np.ones(len(means))
        if rows.people is not None:
            effects = rows.people.rows_per_draw(weights, errors, squares)
        draws = rows.total(weights) ** 2 / rows.total(squares) / effects
        moments = (rows.total(squares * errors**k) / rows.total(squares) for k in (2, 3))
        evidence = MeanEvidence(draws, means, *moments)

    # Any group could have had the extremes of any other.
    order = np.flatnonzero(used)[np.argsort(values[used])]
    pooled = SortedSample(values[order], rows.weights[order] / effects[rows.group[order]])
    (least, most), signed = _imagined(pooled), bool(values.min() < 0)
    ends = np.full((2, len(means)), [[least if signed else max(least, 0)], [most]])
    np.minimum.at(ends[0], rows.group, np.where(factor > 0, values, np.inf))
    np.maximum.at(ends[1], rows.group, np.where(factor > 0, values, -np.inf))

    def limits(risk: float) -> tuple[FloatArray, FloatArray]:
        return evidence.limit(ends[0], risk), evidence.limit(ends[1], risk)

    figure = GroupFigure(rows.total(rows.weights * (factor > 0)), means, limits, signed)
    return GroupMeans(figure, draws, _carriers(pooled))


def _within_strata(errors: FloatArray, stratum: IntArray, weights: FloatArray) -> FloatArray:
    """Measure each case from the other compared cases of its stratum, whatever their group.

    A group's only case in a stratum then still shows chance, and so does a gap that varies.
    """
    sizes = np.bincount(stratum, weights)[stratum]
    centred = errors - np.nan_to_num(np.bincount(stratum, weights * errors)[stratum] / sizes)
    return np.asarray(centred * sizes.clip(2) / (sizes.clip(2) - 1))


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
