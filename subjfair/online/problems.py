"""Ready-made problems: the examples of Gupta and Kamble, and a lender in a new market."""

from collections.abc import Callable, Sequence
from functools import partial
from numbers import Real
from typing import Any

import numpy as np

from subjfair.base.checks import check_choice, check_numbers
from subjfair.base.errors import InputError
from subjfair.online.models.problem import UtilityModel

__all__ = ["bank", "coin", "loans", "slow_learning", "two_applicants"]

_MARKETS = {
    "rising": (0.05, 0.10, 0.15, 0.30, 0.45),
    "falling": (0.45, 0.30, 0.15, 0.10, 0.05),
    "safe": (0.05, 0.06, 0.08, 0.10, 0.12),
    "risky": (0.25, 0.30, 0.35, 0.40, 0.45),
    "safe middle": (0.35, 0.15, 0.05, 0.15, 0.35),
}


def bank(
    default_probability: Callable[[float, Any, Any], float],
    interest: float,
    hypotheses: Sequence[Any],
    contexts: Sequence[Any],
    distance: Any,
    **options: Any,
) -> UtilityModel:
    """Return the bank of Example 3: a loan x earns β x if repaid (outcome 0), or loses x (1).

    Parameters
    ----------
    default_probability : callable
        ``default_probability(x, context, hypothesis)``.
    interest : float
        β.
    hypotheses, contexts, distance, **options
        As for `UtilityModel`.

    Examples
    --------
    >>> from subjfair.online import problems
    >>> problem = problems.bank(lambda x, c, risk: risk, 0.25, [0.1, 0.3], ["anyone"], [[0]])
    >>> round(problem.expected_utility(1, "anyone", 0.1), 3)
    0.125
    """
    probabilities = partial(_loan_probabilities, default_probability)
    payoffs = partial(_loan_payoffs, float(check_numbers("interest", interest)))
    return UtilityModel(probabilities, payoffs, hypotheses, contexts, distance, **options)


def loans(risk: str = "flat") -> UtilityModel:
    """Return a bank with five equally common bands of applicant, 0 to 4, in an unknown market.

    Interest is 0.25, and neighbouring bands may get loans 0.25 apart. Each of five markets gives
    each band a risk q: "rising" or "falling" with the band, "safe", "risky" or "safe middle".

    Parameters
    ----------
    risk : {"flat", "scaled"}
        A loan x defaults with probability q if "flat", and q x if "scaled".

    Examples
    --------
    >>> import subjfair as sf
    >>> sf.lipschitz_rule(sf.online.problems.loans(), "rising").tolist()
    [1.0, 0.75, 0.5, 0.25, 0.0]
    """
    scaled = check_choice("risk", risk, ("flat", "scaled")) == "scaled"
    bands = np.arange(5)
    return bank(
        partial(_market_risk, scaled),
        interest=0.25,
        hypotheses=list(_MARKETS),
        contexts=bands.tolist(),
        distance=np.abs(bands[:, None] - bands) / 4,
    )


def two_applicants() -> UtilityModel:
    """Return Example 4, whose one hypothesis is "known".

    A comes one time in twelve and always defaults. B always repays, with interest of 1.2. Their
    loans may be 0.5 apart.

    Examples
    --------
    >>> import subjfair as sf
    >>> rule = sf.lipschitz_rule(sf.online.problems.two_applicants(), "known")
    >>> round(rule.attrs["utility"] * 120)
    127
    """
    return bank(
        _only_a_defaults,
        interest=1.2,
        hypotheses=["known"],
        contexts=["A", "B"],
        distance=[[0, 0.5], [0.5, 0]],
        context_weights=[1, 11],
    )


def coin() -> UtilityModel:
    """Return the instance of section 5.3.2, on which regret must grow as log T.

    There is one context, 0. A stake x is won (outcome 0) with probability 0.75 under "A" and
    0.25 under "B", and is otherwise lost. A stake of zero reveals nothing.

    Examples
    --------
    >>> from subjfair.online import problems
    >>> problems.coin().learning_exponent()
    0.0
    """
    return _bet(0)


def slow_learning(exponent: float = 1) -> UtilityModel:
    """Return the instance of section 5.3.1, on which regret must grow about as T^(M/(M+1)).

    There is one context, 0. A stake of x^(1 − M/2) is won (outcome 0) with probability
    (1 + x^(M/2)) / 2 under "A", and lost with that probability under "B".

    Parameters
    ----------
    exponent : float
        M, above 0 and at most 2. Past 2 the stake is unbounded.

    Examples
    --------
    >>> from subjfair.online import problems
    >>> problems.slow_learning(2).learning_exponent()
    2.0
    """
    if not isinstance(exponent, Real) or not 0 < exponent <= 2:
        raise InputError(
            f"exponent must be above 0 and at most 2, not {exponent!r}: "
            "past 2 the payoffs are unbounded, and coin() is the case of 0."
        )
    return _bet(exponent / 2)


def _bet(power: float) -> UtilityModel:
    probabilities = partial(_bet_probabilities, power)
    payoffs = partial(_bet_payoffs, power)
    return UtilityModel(probabilities, payoffs, ["A", "B"], [0], [[0]])


# These are named and not nested, so that the problems can be pickled.


def _loan_probabilities(
    default_probability: Callable[[float, Any, Any], float], x: float, context: Any, hypothesis: Any
) -> tuple[float, float]:
    risk = default_probability(x, context, hypothesis)
    return 1 - risk, risk


def _loan_payoffs(interest: float, x: float, context: Any) -> tuple[float, float]:
    return interest * x, -x


def _market_risk(scaled: bool, x: float, band: int, market: str) -> float:
    return _MARKETS[market][band] * (x if scaled else 1)


def _only_a_defaults(x: float, applicant: str, hypothesis: str) -> float:
    return float(applicant == "A")


def _bet_probabilities(power: float, x: float, context: int, side: str) -> tuple[float, float]:
    edge = x**power if power else 0.5 * bool(x)
    lean = edge if side == "A" else -edge
    return (1 + lean) / 2, (1 - lean) / 2


def _bet_payoffs(power: float, x: float, context: int) -> tuple[float, float]:
    stake = x ** (1 - power)
    return stake, -stake
