"""What may be assumed of missing outcomes, and the range in which each assumption leaves them."""

from dataclasses import dataclass, field
from numbers import Real
from typing import Any, NamedTuple

import numpy as np
from scipy.special import expit, logit

from subjfair.base.checks import refusal
from subjfair.base.types import FloatArray
from subjfair.measures.logistic import Laplace

# With fewer of either outcome, a regression has too little to extrapolate from.
FEWEST_OUTCOMES = 10
_PRECISION = np.full(2, 0.01)  # of the intercept, and of the slope per interquartile range


@dataclass(frozen=True, eq=False)
class Extrapolated:
    """The assumption that the missing outcomes are near what a score predicts of them.

    In each group, a logistic regression of the outcome on the score is fitted to the rows that have
    one, and averaged over those that do not. Their true odds of the positive outcome are taken to
    be within a factor `gamma` of that, either way and separately for each group.

    Parameters
    ----------
    scores : array or Series of shape (rows,), or the name of a column
        A number that everyone has, such as the score behind the decisions. An audit needs it. A
        rule extrapolates from its own score by default, and from a probability's log odds.
    gamma : float
        At least 1. The audit also reports the value at which each verdict changes.

    Examples
    --------
    >>> import subjfair as sf
    >>> sf.Extrapolated("score", gamma=2)
    Extrapolated(gamma=2.0)
    """

    scores: Any = field(default=None, repr=False)
    gamma: float = 2.0

    def __post_init__(self) -> None:
        if not isinstance(self.gamma, Real) or not 1 <= float(self.gamma) < np.inf:
            raise refusal("gamma", f"must be a number of at least 1, not {self.gamma!r}.")
        object.__setattr__(self, "gamma", float(self.gamma))


class Filling(NamedTuple):
    """Where the missing outcomes go, as arrays that broadcast to ``[action, unit, draw]``.

    Some follow the known outcomes, which `scale` enlarges. Of the `rest`, a share from `least` to
    `most` is positive, or if those are None, any share has any outcome.
    """

    scale: Any
    rest: FloatArray
    least: FloatArray | None = None
    most: FloatArray | None = None


def at_random(masses: FloatArray, pseudo_counts: FloatArray) -> Filling:
    """Share the missing out like the known, beside `pseudo_counts` that may have any outcome."""
    each = masses[:, -1] / (masses[:, :-1].sum(axis=1) + pseudo_counts)
    return Filling(1 + each, each * pseudo_counts)


def around(masses: FloatArray, reference: FloatArray, gamma: float) -> Filling:
    """Keep the missing outcomes' odds within `gamma` of a `reference`, where it is not NaN."""
    log_odds = logit(reference.clip(1e-12, 1 - 1e-12))
    least = expit(log_odds - np.log(gamma))
    most = expit(log_odds + np.log(gamma))
    return Filling(1, masses[:, -1], np.nan_to_num(least, nan=0), np.nan_to_num(most, nan=1))


def extrapolate(
    table: FloatArray,
    scores: FloatArray,
    positive: int,
    draws: int,
    rng: np.random.Generator | None,
) -> FloatArray:
    """Return the missing cases' foretold ``rate[action, group, draw]``: without `rng`, its mode.

    ``table[action, outcome, group, band]`` has the missing outcome last.
    """
    design = np.column_stack([np.ones(len(scores)), scores])
    found = np.full((len(table), table.shape[2], draws), np.nan)
    for group, counts in enumerate(np.moveaxis(table, 2, 0)):
        hits = counts[:, positive].sum(axis=0)
        sizes = counts[:, :-1].sum(axis=(0, 1))
        if min(hits.sum(), sizes.sum() - hits.sum()) < FEWEST_OUTCOMES:
            continue
        fit = Laplace.of(design, hits, sizes, _PRECISION)
        probabilities = expit(design @ (fit.draws(draws, rng).T if rng else fit.slopes[:, None]))
        for action, missing in enumerate(counts[:, -1]):
            if (there := missing > 0).any():
                masses = missing[there, None].repeat(draws, axis=1)
                masses = (rng.standard_gamma(masses) if rng else masses).clip(1e-300)
                found[action, group] = np.average(probabilities[there], axis=0, weights=masses)
    return found
