"""Thompson sampling: act as if k draws from the belief were the truth."""

import itertools
import math
from collections.abc import Iterator
from dataclasses import replace
from typing import Any

import numpy as np
from scipy.special import betainc, betaincc, gammaln, xlogy

from subjfair.base.checks import check_count
from subjfair.base.limits import MAX_ENTRIES, batch_sizes
from subjfair.base.progress import track
from subjfair.base.types import FloatArray, Seed
from subjfair.beliefs.belief import Belief
from subjfair.beliefs.regressions.belief import RegressionBelief
from subjfair.measures.choice import best_actions, relative_to_best
from subjfair.measures.probabilities import best_at, turning_points
from subjfair.measures.tables import by_action, draw_dirichlet, normalised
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

# The most ways of taking k draws, times the cells, that are summed exactly.
_MOST_TERMS = 5_000_000


def thompson_rule(
    belief: Belief, utility: Any = None, k: int = 1, *, draws: int = 10_000, rng: Seed = None
) -> Rule:
    """Return the rule that takes the action that is best on the average of `k` posterior draws.

    π(a | x) is the probability that a maximises Σ_i Σ_y P_θi(y | x) U(y, a), where each θ_i comes
    from the belief given x, β(θ | x) ∝ β(θ) P_θ(x). Ties are split evenly. As k grows the rule
    tends to the Bayes rule, though not steadily. For U in [0, 1] it loses at most
    ``√(ln |A| / 2k)``.

    The probabilities are exact at k = 1 for a regression, and for a Dirichlet network with two
    outcomes. They are for a `SampledBelief` at k = 1 or with few draws. Otherwise they are
    estimated, and ``rule.standard_error`` gives their Monte Carlo error.

    Parameters
    ----------
    belief : Belief
        What is known of the population.
    utility : array, DataFrame or function, optional
        As in `bayes_rule`.
    k : int
        How many draws each decision averages over.
    draws : int
        How many decisions are simulated in each cell, where the probabilities are estimated.
    rng : int or Generator, optional
        The source of those draws.

    Examples
    --------
    >>> import subjfair as sf
    >>> belief = sf.DirichletNetwork(prior=2).fit_counts([[[0], [1]]])  # P(y = 1) ~ Beta(2, 1)
    >>> sf.thompson_rule(belief).table.loc[0].tolist()
    [0.25, 0.75]
    """
    belief, payoffs = read_problem(belief, utility)
    k = check_count("k", k)
    draws = check_count("draws", draws, least=2)
    generator = np.random.default_rng(rng)
    if isinstance(belief, RegressionBelief):
        return warn_if_constant(_from_regression(belief, payoffs, k, draws, generator), belief)
    values = relative_to_best(values_in(belief, payoffs))
    policy = None
    errors = None

    if (alpha := belief.outcome_concentration()) is not None:
        if k == 1 and alpha.shape[1] == 2:
            policy = _beta_policy(alpha, values)
        samples = _dirichlet_samples(alpha, values, k, draws, generator)
    else:
        worth, probabilities = _draws_given_cell(belief, values, draws, generator)
        if k == 1 or math.comb(len(worth) + k - 1, k) * max(worth[0].size, k) <= _MOST_TERMS:
            policy = _enumerated_policy(worth, probabilities, k)
        samples = _finite_samples(worth, probabilities, k, draws, generator)

    settings = {"k": k}
    if policy is None:
        policy, errors = _estimated_policy(samples, draws)
        settings["draws"] = draws
    rule = build_rule(belief, payoffs, policy, "thompson", settings=settings, policy_error=errors)
    return warn_if_constant(rule, belief)


def _from_regression(
    belief: RegressionBelief, payoffs: Utility, k: int, draws: int, rng: np.random.Generator
) -> Rule:
    formula = FromDraws(belief.doubted_regression, "thompson")
    if k == 1:
        return formula_rule(belief, payoffs, formula, "thompson", settings={"k": k})
    draws = max(min(draws, MAX_ENTRIES // k), 2)
    formula = formula._replace(k=k, draws=draws, seed=int(rng.integers(2**32)))
    rule = formula_rule(belief, payoffs, formula, "thompson", settings={"k": k, "draws": draws})
    return replace(rule, policy_error=np.sqrt(rule.policy * (1 - rule.policy) / (draws - 1)))


def _beta_policy(alpha: FloatArray, utility: FloatArray) -> FloatArray:
    """With two outcomes each action's worth is a line in θ = P(y = 1 | x), and θ is Beta.

    P(y | x) is independent of P(x) under a Dirichlet, so conditioning on x changes nothing.
    """
    if utility.ndim == 3:
        return np.vstack([*map(_beta_policy, alpha[:, None], utility)])
    cuts = turning_points(utility)
    middles = (cuts[1:] + cuts[:-1]) / 2
    below, above = (tail(alpha[:, 1:], alpha[:, :1], cuts) for tail in (betainc, betaincc))
    # Each stretch is measured from its nearer tail, so that a small chance does not round to zero.
    mass = np.where(below[:, :-1] < 0.5, np.diff(below, axis=1), -np.diff(above, axis=1))
    return np.asarray(mass @ best_at(middles, utility))


def _draws_given_cell(
    belief: Belief, utility: FloatArray, draws: int, rng: np.random.Generator
) -> tuple[FloatArray, FloatArray]:
    """Return ``worth[draw, cell, action]`` and β(θ | x) as ``probabilities[draw, cell]``."""
    batches = [(joint.sum(axis=-1), weights) for joint, weights in belief.joint_draws(draws, rng)]
    tables, weights = map(np.concatenate, zip(*batches, strict=True))
    # A cell that no draw allows is treated as a person of whom nothing is known.
    impossible = weights @ tables.sum(axis=2) == 0
    tables[:, impossible] = tables.sum(axis=1, keepdims=True)
    probabilities = normalised(weights[:, None] * tables.sum(axis=2), axis=0)
    return by_action(normalised(tables, axis=2), utility), probabilities


def _enumerated_policy(worth: FloatArray, probabilities: FloatArray, k: int) -> FloatArray:
    """Sum over every multiset of k draws, by its multinomial probability."""
    picks = np.array(list(itertools.combinations_with_replacement(range(len(worth)), k)))
    total = np.zeros((len(picks), *worth.shape[1:]))
    log_chance = gammaln(k + 1)
    repeats = np.zeros(len(picks))
    for i, pick in enumerate(picks.T):
        # Picks are sorted, so the running count of repeats multiplies up to the factorials.
        repeats = np.where(pick == picks[:, i - 1], repeats, 0) + 1
        log_chance = log_chance + xlogy(1, probabilities[pick]) - np.log(repeats)[:, None]
        total += worth[pick]
    return np.asarray(np.einsum("sx,sxa->xa", np.exp(log_chance), best_actions(total)))


def _dirichlet_samples(
    alpha: FloatArray, utility: FloatArray, k: int, draws: int, rng: np.random.Generator
) -> Iterator[FloatArray]:
    for size in track(
        list(batch_sizes(draws, len(alpha) * max(utility.shape[-2:]))), "Sampling the posterior"
    ):
        yield (
            by_action(np.asarray(sum(draw_dirichlet(alpha, size, rng) for _ in range(k))), utility)
            / k
        )


def _finite_samples(
    worth: FloatArray, probabilities: FloatArray, k: int, draws: int, rng: np.random.Generator
) -> Iterator[FloatArray]:
    for size in track(list(batch_sizes(draws, worth[0].size + k)), "Sampling the posterior"):
        averages = [
            worth[rng.choice(len(worth), size=(size, k), p=chance), cell].mean(axis=1)
            for cell, chance in enumerate(probabilities.T)
        ]
        yield np.stack(averages, axis=1)


def _estimated_policy(samples: Iterator[FloatArray], draws: int) -> tuple[FloatArray, FloatArray]:
    total = np.zeros(())
    squares = np.zeros(())
    for worth in samples:
        chosen = best_actions(worth)
        total = total + chosen.sum(axis=0)
        squares = squares + (chosen**2).sum(axis=0)
    mean = total / draws
    return mean, np.sqrt((squares / draws - mean**2).clip(0) / (draws - 1))
