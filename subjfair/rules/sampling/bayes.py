"""The rules that need only the posterior predictive P(y | x): Bayes and stochastic dominance."""

from collections.abc import Callable
from typing import Any

from subjfair.base.types import FloatArray
from subjfair.beliefs.belief import Belief
from subjfair.beliefs.regressions.belief import RegressionBelief
from subjfair.measures.choice import bayes_policy, best_actions, predictive, relative_to_best
from subjfair.measures.tables import by_action
from subjfair.rules.building import (
    build_rule,
    formula_rule,
    read_problem,
    values_in,
    warn_if_constant,
)
from subjfair.rules.kinds.formulas import FromDraws
from subjfair.rules.kinds.table import Rule
from subjfair.rules.utility import Utility


def bayes_rule(belief: Belief, utility: Any = None) -> Rule:
    """Return the rule that maximises expected utility, with no regard to fairness.

    It takes argmax_a Σ_y P(y | x) U(y, a), where P(y | x) is the predictive under the belief given
    x, β(θ | x) ∝ β(θ) P_θ(x). Ties are split evenly.

    Parameters
    ----------
    belief : Belief
        What is known of the population.
    utility : array, DataFrame or function, optional
        ``utility[outcome, action]``. A frame's index names the outcomes and its columns the
        actions; an array's actions are numbered from 0. An array is refused if the outcomes are
        words in no given order. None pays 1 for naming the outcome.

        Or ``utility(y, rows)``, which returns a dict from each action to its utility, in order
        from the least favourable. `y` is an array of outcomes whose last axis is the rows, and
        `rows` maps each column's name to an array. It may read any column of a regression's
        `data`, or a table's features.

    Examples
    --------
    Gaining 1 on a repaid loan and losing 5 on a default, a lender approves only above 5/6:

    >>> import pandas as pd, subjfair as sf
    >>> counts = [[[200], [800]], [[100], [900]]]  # [cell, outcome, group]
    >>> utility = pd.DataFrame({"refuse": [0, 0], "approve": [-5, 1]})
    >>> sf.bayes_rule(sf.DirichletNetwork().fit_counts(counts), utility).table["approve"].tolist()
    [0.0, 1.0]
    """
    return _rule(*read_problem(belief, utility), "bayes", bayes_policy)


def dominance_rule(belief: Belief, utility: Any = None) -> Rule:
    """Return the rule that draws an outcome from P(y | x) and takes the best action for it.

    π(a | x) = Σ_y P(y | x) 1{a is best for y}, with ties split evenly. People with similar
    predictions get similar probabilities, at a cost in utility. The arguments are those of
    `bayes_rule`.

    Examples
    --------
    >>> import subjfair as sf
    >>> belief = sf.SampledBelief([[[[0.7], [0.3]]]])
    >>> sf.dominance_rule(belief).table.loc[0].tolist()
    [0.7, 0.3]
    """
    return _rule(*read_problem(belief, utility), "dominance", _dominance_policy)


def _dominance_policy(joint: FloatArray, utility: FloatArray) -> FloatArray:
    return by_action(predictive(joint), best_actions(relative_to_best(utility)))


def _rule(
    belief: Belief,
    payoffs: Utility,
    method: str,
    policy: Callable[[FloatArray, FloatArray], FloatArray],
) -> Rule:
    if isinstance(belief, RegressionBelief):
        rule = formula_rule(belief, payoffs, FromDraws(belief.doubted_regression, method), method)
    else:
        table = policy(belief.mean_joint(), values_in(belief, payoffs))
        rule = build_rule(belief, payoffs, table, method)
    return warn_if_constant(rule, belief)
