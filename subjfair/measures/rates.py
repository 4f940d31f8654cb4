"""Each group's rates and the plain gaps between them.

Every function takes ``decisions[..., action, outcome, group]``, as probabilities or counts. A rate
with nobody behind it is NaN, and a gap spans the groups that have the rate.
"""

import numpy as np

from subjfair.base.types import FloatArray
from subjfair.measures.tables import normalised

CRITERIA = ("demographic_parity", "equal_opportunity", "equalized_odds")


def action_rates(decisions: FloatArray) -> FloatArray:
    """Return P(a | z), as ``rates[..., action, group]``."""
    return normalised(decisions.sum(axis=-2), axis=-2, empty=np.nan)


def conditional_rates(decisions: FloatArray) -> FloatArray:
    """Return P(a | y, z), as ``rates[..., action, outcome, group]``."""
    return normalised(decisions, axis=-3, empty=np.nan)


def spread(rates: FloatArray) -> FloatArray:
    """Return the highest rate less the lowest over the last axis, or NaN with fewer than two."""
    widest = np.fmax.reduce(rates, axis=-1) - np.fmin.reduce(rates, axis=-1)
    return np.where((~np.isnan(rates)).sum(axis=-1) < 2, np.nan, widest)


def gaps(decisions: FloatArray, positive: int | None = None) -> dict[str, FloatArray]:
    """Return the largest difference between two groups in each criterion's rates.

    Demographic parity compares P(a | z), equalized odds P(a | y, z), and equal opportunity
    P(a | y, z) at the `positive` outcome alone; without one it is left out.
    """
    by_outcome = np.fmax.reduce(spread(conditional_rates(decisions)), axis=-2)
    found = {"demographic_parity": np.fmax.reduce(spread(action_rates(decisions)), axis=-1)}
    if positive is not None:
        found["equal_opportunity"] = by_outcome[..., positive]
    found["equalized_odds"] = np.fmax.reduce(by_outcome, axis=-1)
    return found
