"""What each person's loan earns and costs, and the break-even that is usual for their features.

A decision binds whoever comes later with like features, whatever their stakes. So in the long run
a fair lender can follow only the stakes that the features predict.
"""

from collections.abc import Mapping
from numbers import Real
from typing import Any

import numpy as np

from subjfair.base.checks import called, check_numbers, refusal
from subjfair.base.types import FloatArray
from subjfair.online.regression.gaussian import weak_prior, with_intercept
from subjfair.online.regression.survey import Survey
from subjfair.tables.rows import aligned_frames

_LARGEST = 1e100  # Sums must stay finite.
_ROUNDING = 1e-9  # in log odds
_CAP = 0.99  # the quantile of the loans' sizes, past which a loan counts for no more


def check_amount(name: str, value: Any) -> float:
    """Return one gain or loss."""
    if isinstance(value, bool) or not isinstance(value, Real) or not 0 < float(value) <= _LARGEST:
        raise refusal(name, f"must be a number above 0 and at most {_LARGEST:g}, not {value!r}.")
    return float(value)


def read_amounts(X: Any, **given: Any) -> dict[str, list[float]]:
    """Return whichever of `gain` and `loss` is given, with a value for each row of `X`."""
    amounts = {}
    for name, values in given.items():
        if values is None:
            continue
        frame = aligned_frames({"X": X, name: values})[name]
        if frame.shape[1] != 1:
            raise refusal(name, "must be one column.")
        column = called(frame.columns[0], name)
        numbers = check_numbers(column, frame.iloc[:, 0], signed=True)
        amounts[name] = [check_amount(column, number) for number in numbers.tolist()]
    return amounts


def stakes_of(amounts: Mapping[str, Any], gain: float, loss: float, rows: int = 1) -> FloatArray:
    """Return ``stakes[row, (gain, loss)]``, with this `gain` or `loss` where none is given."""
    stakes = np.empty((rows, 2))
    stakes[:, 0] = amounts.get("gain", gain)
    stakes[:, 1] = amounts.get("loss", loss)
    return stakes


def break_even(stakes: FloatArray) -> FloatArray:
    """Return the log odds of a good outcome at which each loan earns nothing."""
    return np.asarray(np.log(stakes[..., 1]) - np.log(stakes[..., 0]))


def capped(stakes: FloatArray) -> FloatArray:
    """Scale down the very largest loans, so that one mistyped amount cannot set a precedent."""
    sizes = stakes.sum(axis=1)
    cap = np.quantile(sizes, _CAP, method="lower")
    return np.asarray(stakes * (np.minimum(sizes, cap) / sizes)[:, None])


def usual_break_even(people: FloatArray, stakes: FloatArray, survey: Survey) -> FloatArray:
    """Return the intercept and slopes of ln(mean loss / mean gain), given the features.

    That is the log odds in a logistic regression of each loss, as a share of gain plus loss.
    """
    level = np.zeros(people.shape[1] + 1)
    own = break_even(stakes)
    if np.ptp(own) < _ROUNDING:
        level[0] = own[0]
        return level
    stakes = capped(stakes)
    level[0] = break_even(stakes.sum(axis=0))
    weights = stakes / stakes.sum(axis=1).mean()
    tame = ~survey.wild(people).any(axis=1)
    design = with_intercept(people[tame])
    prior = weak_prior(survey, level)
    return prior.given(design, weights[tame, 1], sizes=weights[tame].sum(axis=1)).mean


def above_usual(features: FloatArray, stakes: FloatArray, usual: FloatArray) -> FloatArray:
    """Return how far each break-even lies above the `usual` one for those features, or else 0."""
    excess = break_even(stakes) - usual[0] - features @ usual[1:]
    return np.where(excess > _ROUNDING, excess, 0.0)
