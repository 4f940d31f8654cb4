"""The best fair rule when the hypothesis is known."""

from typing import Any

import numpy as np
import pandas as pd

from subjfair.base.checks import check_count, check_kind, check_share
from subjfair.base.errors import InputError
from subjfair.base.limits import MAX_GRID_STEPS, MAX_PAIRED_HYPOTHESES
from subjfair.base.types import FloatArray
from subjfair.online.models.lipschitz import Solution
from subjfair.online.models.outcomes import OutcomeModel
from subjfair.online.models.problem import UtilityModel

_STEPS = 256
_STEPS_FOR_MANY = 64


def lipschitz_rule(
    problem: UtilityModel, hypothesis: Any, floor: float = 0.0, *, steps: int = _STEPS
) -> pd.Series:
    r"""Return the K-Lipschitz rule that earns most under one hypothesis.

    .. math:: \max_{\phi: C \to [\text{floor}, 1]} E_c\, \bar u(\phi(c), c, w)
       \quad \text{subject to} \quad |\phi(c) - \phi(c')| \le K d(c, c')

    A floor can raise decisions that were already above it, so this is not clipping. The utility
    is read on a grid. If it is linear or concave there, the rule is the optimum. Otherwise it is
    the best on the whole grid, refined, and earns at most 2 R h less than the optimum, where h
    is the grid's step and R the utility's steepest slope. Ties go to the lower decision.

    Parameters
    ----------
    problem : UtilityModel
    hypothesis : object
        One of the problem's, or other parameters that its `probabilities` accepts.
    floor : float
        The lowest decision allowed.
    steps : int
        The grid's size, at most 10,000. A feature narrower than one step can be missed.

    Returns
    -------
    Series
        The decision for each context. Its ``attrs`` hold the expected ``utility``, the
        utility's ``shape`` ("linear", "concave" or "other") and the ``accuracy``: the most
        utility by which the rule can fall short, with R as measured on the grid.

    Examples
    --------
    >>> import subjfair as sf
    >>> sf.lipschitz_rule(sf.online.problems.two_applicants(), "known").to_dict()
    {'A': 0.5, 'B': 1.0}
    """
    floor = check_share("floor", floor)
    if check_count("steps", steps, least=2) > MAX_GRID_STEPS:
        raise InputError(f"steps is {steps:,}, and the limit is {MAX_GRID_STEPS:,}.")
    model = check_problem(problem).arrays.under(hypothesis)
    solution = best_rule(problem, model, floor, steps)
    rule = pd.Series(solution.rule, problem.arrays.space.labels, name="decision")
    rule.attrs = {
        "utility": float(model.utilities(solution.rule[:, None]).sum()),
        "shape": solution.shape,
        "accuracy": solution.accuracy,
    }
    return rule


def check_problem(problem: Any) -> UtilityModel:
    """Return a `UtilityModel`."""
    check_kind("problem", problem, UtilityModel, "a UtilityModel")
    return problem


def best_rule(
    problem: UtilityModel,
    model: OutcomeModel,
    floor: float = 0.0,
    steps: int = _STEPS,
    polish: bool = True,
) -> Solution:
    """Return the rule that is best on average over the model's prior."""
    solver = problem.arrays.solver
    return solver.solve(lambda x: model.utilities(x) @ model.prior, floor, steps, polish=polish)


def best_rules(problem: UtilityModel, floor: float = 0.0) -> FloatArray:
    """Return ``rules[hypothesis, context]``. Past 64 hypotheses they come from a coarser grid."""
    model = problem.arrays.model
    known = problem.arrays.rules
    if floor not in known:
        few = len(model.hypotheses) <= MAX_PAIRED_HYPOTHESES
        steps = _STEPS if few else _STEPS_FOR_MANY
        shape = len(model.hypotheses), len(model.contexts)
        rules = best_rules(problem).copy() if floor else np.full(shape, -np.inf)
        # A rule that is best with no floor, and clears this one, is still best.
        for w in np.flatnonzero(rules.min(axis=1) < floor).tolist():
            rules[w] = best_rule(problem, model.under(model.hypotheses[w]), floor, steps, few).rule
        known[floor] = rules
    return known[floor]


def exploration_level(problem: UtilityModel, horizon: int, epsilon: float | None) -> float:
    """Return the user's ε, or else T^(−1/(M+1)), raised to the lowest optimal decision."""
    if epsilon is not None:
        return check_share("epsilon", epsilon)
    lowest = float(best_rules(problem).min())
    exponent = problem.learning_exponent()
    if np.isfinite(exponent):
        return max(horizon ** (-1 / (exponent + 1)), lowest)
    if lowest and problem.least_divergence(lowest):
        return lowest
    raise InputError(
        "Small decisions cannot tell some of the hypotheses apart, so there is no default "
        "epsilon. Pass one at which problem.least_divergence(epsilon) is above zero."
    )
