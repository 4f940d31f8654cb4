"""The posterior of a rule's whole table of decisions, by a Bayesian bootstrap over cases."""

import numpy as np

from subjfair.base.types import FloatArray, IntArray
from subjfair.evidence.posterior import bootstrap_moments
from subjfair.measures.tables import draw_dirichlet
from subjfair.tables.cases import Cases


def policy_design_effects(cases: Cases, n_outcomes: int) -> tuple[float, FloatArray]:
    """Return how much weight counts as one draw among everyone, and in each group.

    The cases have the values "policy", as ``[row, action]``, and "earned".
    """
    if cases.cluster is None:
        return 1.0, np.ones(len(cases.groups))
    policy = cases["policy"].T
    means = [(1, values) for values in (*policy, np.nan_to_num(cases["earned"]))]
    given_outcomes = [
        (cases.outcome == outcome, probabilities)
        for outcome in range(n_outcomes)
        for probabilities in policy
    ]
    overall = float(cases.together().design_effect(means)[0])
    by_group = cases.design_effect([*means, *given_outcomes])
    # Groups are drawn apart, so a cluster that spans many must not seem many in their total.
    shortfall = overall / float(np.average(by_group[cases.group], weights=cases.weight))
    return overall, by_group * max(shortfall, 1)


def draw_decisions(
    cases: Cases,
    n_outcomes: int,
    design_effects: tuple[float, FloatArray],
    n: int,
    rng: np.random.Generator,
) -> FloatArray:
    """Return the shares of the population in ``decisions[draw, action, outcome, group]``."""
    overall, by_group = design_effects
    shape = n_outcomes, len(cases.groups)
    kind = np.ravel_multi_index((cases.outcome, cases.group), shape)
    draws = cases.weight / by_group[cases.group]
    counts = np.bincount(kind, draws, np.prod(shape)).astype(float)

    # One pseudo-count in each group, however many outcomes there are.
    group_shares = draw_dirichlet(cases.total(cases.weight) / overall + 1, n, rng)
    outcome_shares = draw_dirichlet(counts.reshape(shape).T + 1 / n_outcomes, n, rng)
    people = (group_shares[..., None] * outcome_shares).swapaxes(1, 2)
    rates = draw_dirichlet(_concentration(cases["policy"], kind, draws, counts), n, rng)
    return np.asarray(people[:, None] * rates.swapaxes(1, 2).reshape(n, -1, *shape))


def _concentration(
    policy: FloatArray, kind: IntArray, weights: FloatArray, counts: FloatArray
) -> FloatArray:
    """Return ``α[kind, action]``, the Dirichlet of the mean policy among each kind of people.

    It has the mean and variance of the Bayesian bootstrap, with one pseudo-count that is shared
    among the actions. So the prior does not grow with the number of probabilities, and for those of
    0 and 1 this is Jeffreys' posterior. With many actions, the least certain one sets the spread.
    """

    def total(values: FloatArray) -> FloatArray:
        sums = [np.bincount(kind, weights * column, len(counts)) for column in values.T]
        return np.column_stack(sums) + 1 / policy.shape[1]

    size = counts[:, None] + 1
    mean, variance = bootstrap_moments(total(policy), total(policy**2), size)
    worth = (mean * (1 - mean) / variance.clip(1e-300)).min(axis=1, keepdims=True) - 1
    return np.asarray(mean * np.maximum(worth, size))


def draw_means(
    values: FloatArray, weights: FloatArray, size: float, n: int, rng: np.random.Generator
) -> FloatArray:
    """Draw the mean of `size` independent values, with a pseudo-count at either extreme.

    The draws have three moments of the Bayesian bootstrap. The pseudo-counts allow for a large
    stake, of which a sample often has too few.
    """
    from scipy.stats import pearson3  # Slow to import, and seldom needed.

    if np.isnan(values).any():
        return np.full(n, np.nan)
    values = np.append(values, [values.min(), values.max()])
    weights = np.append(weights * size / weights.sum(), [1, 1])
    mean = np.average(values, weights=weights)
    second, third = (np.average((values - mean) ** k, weights=weights) for k in (2, 3))
    if not second:
        return np.full(n, mean)
    sd = np.sqrt(second / (size + 3))
    skew = 2 * third / ((size + 3) * (size + 4)) / sd**3
    return np.asarray(pearson3.rvs(skew, mean, sd, size=n, random_state=rng))
