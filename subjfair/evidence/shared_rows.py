"""Two means that are sums over the same rows, in which a row's share may be negative.

Their limits are those of `PairedMeans`. The sums over the rows are taken once, as polynomials in
the multiple of one mean that is taken from the other, so a ratio costs no more than a difference.
"""

from functools import partial
from typing import NamedTuple

import numpy as np

from subjfair.base.types import FloatArray
from subjfair.evidence.contrast import ClusteredMean, fieller_limit
from subjfair.promises.intervals import gamma_quantile

_TINY = 1e-300


class SharedRows(NamedTuple):
    """One mean less a multiple of another. Each array holds a polynomial in that multiple."""

    estimate: FloatArray
    step: FloatArray  # how far pseudo-counts, as adverse as any could be, would lower it
    squares: FloatArray  # the sum of the draws' squared influences
    cubes: FloatArray

    @classmethod
    def of(
        cls, own: ClusteredMean, other: ClusteredMean, counts: FloatArray | float
    ) -> "SharedRows":
        """Sum two means' influences, each entry of which stands for its `counts` of draws."""
        first = own.influence
        second = other.influence
        own_squares = counts * first**2
        other_squares = counts * second**2
        squares = own_squares.sum(), -2 * (counts * first) @ second, other_squares.sum()
        cubes = (
            own_squares @ first,
            -3 * own_squares @ second,
            3 * other_squares @ first,
            -other_squares @ second,
        )
        step = _step_down(own), _step_down(negated(other))
        return cls(*map(np.array, [(own.mean, -other.mean), step, squares, cubes]))

    def with_more_rows(self, times: float) -> "SharedRows":
        """Return the same means from so many `times` the rows."""
        return SharedRows(
            self.estimate, self.step / times, self.squares / times, self.cubes / times**2
        )

    def closer(self, by: float) -> "SharedRows":
        """Lower the first mean and raise the second, so that their difference is less `by` this."""
        return self._replace(estimate=self.estimate - by / 2)

    def least_difference(self, alpha: float, multiple: float = 1.0) -> float:
        """Return the lower limit of the first mean less a `multiple` of the second."""
        powers = float(multiple) ** np.arange(len(self.cubes))
        estimate, step, squares, cubes = (each @ powers[: len(each)] for each in self)
        sd = np.sqrt(np.maximum(squares, 0) + step**2)
        skew = 2 * (step**3 - cubes) / max(sd**3, _TINY)
        return float(estimate - step - sd * gamma_quantile(min(max(skew, 0), 2), alpha))

    def least_ratio(self, alpha: float) -> float:
        """Return the lower limit of the first mean over the second."""
        return fieller_limit(partial(self.least_difference, alpha))


def negated(mean: ClusteredMean) -> ClusteredMean:
    """Return the mean of the values' negatives."""
    return ClusteredMean(-mean.mean, -mean.influence, mean.share, -mean.most, -mean.least)


def _step_down(mean: ClusteredMean) -> float:
    """Return how far one more draw with the largest share, and one with the least, can lower it."""
    from_least = mean.share.max(initial=0) * max(mean.mean - mean.least, 0)
    from_most = -mean.share.min(initial=0) * max(mean.most - mean.mean, 0)
    return float(from_least + from_most)
