"""What every method of an audit gives."""

from typing import NamedTuple, Protocol

import numpy as np

from subjfair.base.types import FloatArray
from subjfair.promises.bounds import Doubt, Proof, least_difference, least_ratio
from subjfair.promises.promise import Parity
from subjfair.promises.rates import Rates

CONTRASTS = [f"{how}{end}" for how in ("ratio", "difference") for end in ("", "_lower", "_upper")]


class Bounded(NamedTuple):
    """The distance that a promise limits. It is NaN where the cases give no estimate."""

    observed: float
    mean: float
    proof: Proof
    most: float
    clearable: bool  # Whether the cases could show it to be within.


class Wait(NamedTuple):
    """What an undecided verdict waits on: a rate, a group, and roughly how many rows."""

    rate: int
    group: int
    more_rows: float


class Method(Protocol):
    """A way to compare the groups of one tally."""

    def bound(self, promise: Parity, rates: Rates) -> Bounded:
        """Bound the largest distance between two compared groups."""

    def wait(self, promise: Parity, rates: Rates) -> Wait:
        """Say what would settle the promise."""

    def summary(self, rates: Rates) -> FloatArray:
        """Return n, observed, mean, lower and upper as ``[condition, event, listed group, 5]``."""

    def against(self, rates: Rates, reference: int) -> FloatArray:
        """Return the `CONTRASTS` as ``[condition, event, compared group, 6]``."""


def contrasts(own: Doubt, other: Doubt) -> FloatArray:
    """Return the `CONTRASTS` of two independent rates, on a new last axis."""
    with np.errstate(divide="ignore", invalid="ignore"):
        ratios = own.rate / other.rate, least_ratio(own, other), 1 / least_ratio(other, own)
    lower, upper = least_difference(own, other), -least_difference(other, own)
    differences = own.rate - other.rate, lower.clip(-1), upper.clip(None, 1)
    return np.stack([*ratios, *differences], axis=-1)
