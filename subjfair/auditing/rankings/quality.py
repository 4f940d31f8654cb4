"""How well scores rank each group's people, and what they mean in each."""

from collections.abc import Sequence
from functools import partial
from typing import NamedTuple

import numpy as np
import pandas as pd

from subjfair.auditing.numeric.margins import GroupFigure
from subjfair.auditing.numeric.samples import MeanEvidence, SortedSample
from subjfair.base.types import FloatArray, Label
from subjfair.promises.bounds import exact_limits, flat_summary
from subjfair.promises.rates import observed_rates

_BINS = 10


def auc_figure(
    negatives: Sequence[SortedSample], positives: Sequence[SortedSample], effects: FloatArray
) -> GroupFigure:
    """Return each group's AUC, which is a mean over either outcome's cases (DeLong).

    Each of the two means gets an imagined case that is ranked as badly, or as well, as can be. So
    a small group that happens to be ranked perfectly does not seem sure.
    """
    found = np.full((2, 4, len(effects)), np.nan)
    for at, (low, high) in enumerate(zip(negatives, positives, strict=True)):
        if low.n and high.n:
            placed = [(high, _beaten(low, high.values)), (low, 1 - _beaten(high, low.values))]
            for side, (own, places) in enumerate(placed):
                errors = places - (mean := own.weights @ places / own.n)
                squares = own.weights * errors**2 / own.n
                found[side, :, at] = own.n / effects[at], mean, squares.sum(), squares @ errors
    auc, evidence = found[0, 1], MeanEvidence(*found.swapaxes(0, 1))

    def limits(risk: float) -> tuple[FloatArray, FloatArray]:
        below, above = (np.hypot(*(evidence.limit(end, risk) - auc)) for end in (0, 1))
        return (auc - below).clip(0), (auc + above).clip(max=1)

    return GroupFigure(np.add(*_sizes(negatives, positives)), auc, limits)


def _beaten(sample: SortedSample, points: FloatArray) -> FloatArray:
    """Return the share of a sample under each point. A tie counts half."""
    return (sample.below(points) + sample.below(points, "right")) / (2 * sample.n)


def _sizes(*outcomes: Sequence[SortedSample]) -> FloatArray:
    return np.array([[cell.n for cell in outcome] for outcome in outcomes])


def base_rate_figure(
    negatives: Sequence[SortedSample], positives: Sequence[SortedSample], effects: FloatArray
) -> GroupFigure:
    """Return each group's share of positive outcomes."""
    hits, misses = _sizes(positives, negatives)
    limits = partial(exact_limits, hits / effects, misses / effects)
    return GroupFigure(hits + misses, observed_rates(hits, misses), limits)


class ScoreBins(NamedTuple):
    """Outcomes by tenth of everyone's scores, or by score on a short scale, as ``[bin, group]``."""

    hits: FloatArray
    misses: FloatArray
    scores: FloatArray  # the mean, on the user's scale
    expected: FloatArray | None  # the share of hits that they claim, if they are probabilities
    effects: FloatArray

    @classmethod
    def of(
        cls,
        outcomes: Sequence[Sequence[SortedSample]],
        everyone: SortedSample,
        distinct: FloatArray,
        effects: FloatArray,
        sign: int,
    ) -> "ScoreBins":
        """Count the negative and positive `outcomes` of scores that were multiplied by `sign`."""
        tops = distinct
        if len(distinct) > _BINS:
            tops = np.unique(everyone.quantile(np.arange(1, _BINS + 1) / _BINS))
        totals = np.zeros((2, 2, len(tops), len(effects)))
        for outcome, group in np.ndindex(2, len(effects)):
            cell = outcomes[outcome][group]
            ends = np.append(0, cell.values.searchsorted(tops, "right"))
            for at, part in enumerate(map(slice, ends[:-1], ends[1:])):
                weights = cell.weights[part]
                totals[:, outcome, at, group] = weights.sum(), weights @ cell.values[part]
        (misses, hits), sums = totals[:, :, ::sign]
        with np.errstate(invalid="ignore"):
            scores = sign * sums.sum(axis=0) / (hits + misses)
        least, most = sorted(sign * distinct[[0, -1]])
        chances = least >= 0 and most <= 1 and len(distinct) > 2
        return cls(
            hits, misses, scores, (scores if sign > 0 else 1 - scores) if chances else None, effects
        )

    def figure(self) -> GroupFigure:
        """Return the share of positive outcomes, less what the scores claim if they claim any."""
        claimed = 0 if self.expected is None else np.nan_to_num(self.expected)

        def limits(risk: float) -> tuple[FloatArray, FloatArray]:
            least, most = exact_limits(self.hits / self.effects, self.misses / self.effects, risk)
            return least - claimed, most - claimed

        observed = observed_rates(self.hits, self.misses) - claimed
        return GroupFigure(self.hits + self.misses, observed, limits)

    def table(self, groups: list[Label], credibility: float) -> pd.DataFrame:
        """Return ``calibration``."""
        n = self.hits + self.misses
        summary = flat_summary(self.hits / self.effects, self.misses / self.effects, credibility)
        summary[n == 0] = np.nan
        expected = n * np.nan if self.expected is None else self.expected
        observed = observed_rates(self.hits, self.misses)
        values = np.dstack([n, self.scores, expected, observed, summary]).swapaxes(0, 1)
        index = pd.MultiIndex.from_product([groups, range(1, len(n) + 1)], names=["group", "bin"])
        columns = ["n", "score", "expected", "observed", "mean", "lower", "upper"]
        return pd.DataFrame(values.reshape(len(index), -1), index, columns)
