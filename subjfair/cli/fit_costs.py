"""The costs of errors that `subjfair fit` is given, as a utility."""

from collections.abc import Sequence

import numpy as np
import pandas as pd

from subjfair.base.checks import check_share, listing
from subjfair.base.errors import InputError
from subjfair.base.types import Label


def error_costs(
    labels: Sequence[Label],
    positive: Label | None,
    false_positive: float | None,
    false_negative: float | None,
) -> pd.DataFrame | None:
    """Return the utility that charges for each kind of error, or None for plain accuracy."""
    if false_positive is None and false_negative is None:
        return None
    if len(labels) != 2:
        raise InputError(f"Costs of errors need two outcomes, but there are {listing(labels)}.")
    if positive is None:
        raise InputError(f"Costs of errors need --positive: one of {listing(labels)}.")
    costs = [1.0 if cost is None else cost for cost in (false_positive, false_negative)]
    if not all(0 < cost < np.inf for cost in costs):
        raise InputError(f"The costs of errors must be positive numbers, not {listing(costs)}.")
    if labels[0] == positive:
        costs.reverse()
    return pd.DataFrame([[0, -costs[0]], [-costs[1], 0]], labels, labels)


def weight_for_costs(weight: float, costs: pd.DataFrame | None) -> float:
    """Return the λ that makes `weight` mean the same in any currency: per average error."""
    if costs is None:
        return weight
    scaled = check_share("fairness_weight", weight) * -costs.to_numpy().sum() / 2
    return float(scaled / (scaled + 1 - weight))
