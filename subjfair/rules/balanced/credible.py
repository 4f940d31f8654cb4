"""Rules that trade utility against balance: the credible rule and the marginal rule."""

from typing import Any

import numpy as np

from subjfair.base.checks import check_choice, check_count, check_share
from subjfair.base.errors import InputError, warn
from subjfair.base.types import Seed
from subjfair.beliefs.belief import Belief
from subjfair.measures.choice import stakes
from subjfair.rules.balanced.program import Program
from subjfair.rules.balanced.solvers.ascent import ascend
from subjfair.rules.balanced.solvers.simplex import optimality_gap
from subjfair.rules.building import read_problem, warn_if_constant
from subjfair.rules.kinds.table import Rule

_METHODS = ("exact", "projected", "softmax")
_PAPER_DRAWS = 10
_NEAR_OPTIMUM = 0.01  # as a share of the utility at stake


def credible_rule(
    belief: Belief,
    utility: Any = None,
    fairness_weight: float = 0.5,
    p: float = 2,
    q: float = 2,
    *,
    monotone: bool = False,
    method: str = "exact",
    draws: int | None = None,
    steps: int = 1000,
    step_size: float | None = None,
    rng: Seed = None,
) -> Rule:
    """Return the rule that is most useful and most balanced across the whole belief.

    It maximises (1 − λ) E_β[U] − λ E_β[C(π, θ)], where C = (Σ_{a,y,z} abs(c)^p)^(q/p) and
    c(a, y, z) = P(a, z | y) − P(a | y) P(z | y). C is zero when, given the outcome, the action
    says nothing about the group. For a regression it is the best soft threshold on P(y, z | x) that
    is found, so that it applies to new rows.

    Parameters
    ----------
    belief : Belief
        What is known of the population.
    utility : array, DataFrame or function, optional
        As in `bayes_rule`.
    fairness_weight : float
        λ. At 0 this is the Bayes rule; at 1, the most useful rule with no dependence. C is often
        a hundredth of U or less, so most of the trade-off lies above 0.9: see `frontier`.
        Its effect depends on the units of `utility`.
    p, q : float
        The powers in C, each at least 1.
    monotone : bool
        Whether to forbid a probability of selection that falls as the expected gain rises: within
        each group, if the rule reads it. With more actions, in order, that holds at each level.
    method : {"exact", "projected", "softmax"}
        "exact" solves the convex program to its optimum. The others are the paper's gradient
        ascent, on the probabilities or on softmax weights, and fill in ``rule.trace``.
    draws : int, optional
        Take E_β[C] over this many draws. By default it is exact for a `SampledBelief` and for
        the full network at p = q = 2. Otherwise 2,000 are drawn at p = q = 2, 200 at other powers
        and 10 for gradient ascent.
    steps : int
        The number of gradient steps.
    step_size : float, optional
        A fixed gradient step; by default it adapts.
    rng : int or Generator, optional
        The source of any draws.

    Raises
    ------
    SolverError
        If the exact method cannot show that it reached the optimum.

    Examples
    --------
    >>> import subjfair as sf
    >>> cases = sf.datasets.make_lending(2000, rng=0)
    >>> belief = sf.DirichletNetwork().fit(["income", "district"], "repaid", "group", data=cases)
    >>> fair, plain = sf.credible_rule(belief, fairness_weight=0.95), sf.bayes_rule(belief)
    >>> sf.evaluate(fair, belief).dependence < sf.evaluate(plain, belief).dependence / 10
    True
    """
    if draws is not None:
        draws = check_count("draws", draws)
    belief, payoffs = read_problem(belief, utility)
    if draws is None and method != "exact" and belief.n_fixed_draws() is None:
        draws = _PAPER_DRAWS
    program = Program(belief, payoffs, p, q, monotone=monotone, draws=draws, rng=rng)
    return warn_if_constant(_choose(program, fairness_weight, method, steps, step_size), belief)


def marginal_rule(
    belief: Belief,
    utility: Any = None,
    fairness_weight: float = 0.5,
    p: float = 2,
    q: float = 2,
    *,
    monotone: bool = False,
    method: str = "exact",
    steps: int = 1000,
    step_size: float | None = None,
) -> Rule:
    """Return the rule that is most useful and most balanced in the belief's posterior mean.

    It maximises (1 − λ) E_β[U] − λ C(π, E_β[P_θ]), so it ignores how unsure the belief is. This is
    not a relaxation of `credible_rule`: a rule can be balanced in every draw and not in their
    mean. The arguments are those of `credible_rule`.

    Examples
    --------
    >>> import subjfair as sf
    >>> cases = sf.datasets.make_lending(2000, rng=0)
    >>> belief = sf.DirichletNetwork().fit(["income", "district"], "repaid", "group", data=cases)
    >>> sf.marginal_rule(belief, fairness_weight=0).table.equals(sf.bayes_rule(belief).table)
    True
    """
    belief, payoffs = read_problem(belief, utility)
    program = Program(belief, payoffs, p, q, monotone=monotone, marginal=True)
    return warn_if_constant(_choose(program, fairness_weight, method, steps, step_size), belief)


def _choose(
    program: Program, weight: float, method: str, steps: int, step_size: float | None
) -> Rule:
    weight = check_share("fairness_weight", weight)
    if check_choice("method", method, _METHODS) == "exact":
        return program.best_rule(weight)
    if program.monotone:
        raise InputError(f"method={method!r} cannot keep a rule monotone. Leave it out.")
    if program.formula_only:
        raise InputError(
            f"method={method!r} is for a table of cells. Leave it out for a regression."
        )
    if step_size is not None and not 0 < step_size < np.inf:
        raise InputError(f"step_size must be positive and finite, not {step_size!r}.")
    objective = program.objective(weight)
    policy, trace = ascend(objective, method, check_count("steps", steps), step_size)
    gap = optimality_gap(objective.gradient(policy), policy)
    if gap > _NEAR_OPTIMUM * (stakes(objective.gains) or 1.0):
        warn(
            f"Gradient ascent may have stopped up to {gap:.1e} short of the optimum. "
            "method='exact' reaches it."
        )
    return program.as_rule(policy, weight, trace=trace, solver=method, optimality_gap=gap)
