"""Fairness as smoothness: Definition 2 of "Subjective Fairness", in both of its forms."""

import itertools
from collections.abc import Sequence
from dataclasses import dataclass
from typing import Any

import numpy as np
import pandas as pd

from subjfair.base.checks import check_choice, check_count
from subjfair.base.errors import InputError, warn
from subjfair.base.limits import MAX_SMOOTHNESS_CELLS, batch_sizes
from subjfair.base.progress import track
from subjfair.base.types import FloatArray, Label, Seed
from subjfair.beliefs.belief import Belief
from subjfair.beliefs.dirichlet import DirichletBelief
from subjfair.measures.choice import predictive
from subjfair.measures.divergences import DIVERGENCES, network_kl, network_total_variation
from subjfair.measures.networks import STRUCTURES
from subjfair.measures.tables import normalised
from subjfair.presenting.result import Result
from subjfair.rules.evaluating.lining_up import policy_and_payoffs
from subjfair.rules.kinds.table import Rule

_ROUNDING = 1e-13


@dataclass(frozen=True, eq=False, repr=False)
class Smoothness(Result):
    """The smallest k for which Δ(treatments) ≤ k · D(information), and where it is reached.

    Attributes
    ----------
    constant : float
        That k. It is infinite if equal information gets unequal treatment, or if under KL one
        treatment rules out an action that the other allows.
    pair : tuple
        The worst two cells or, from `belief_smoothness`, the positions of the worst two beliefs.
    cell : label or None
        From `belief_smoothness`, the cell in which those beliefs are worst.
    treatment, information : float
        Δ and D for that pair.
    divergence : str
        Which divergence measured them.
    """

    constant: float
    pair: tuple[Any, Any]
    cell: Label | None
    treatment: float
    information: float
    divergence: str

    def describe(self) -> str:
        """Say how smooth the rule is."""
        first, second = self.pair
        where = (
            f"cells {first!r} and {second!r}"
            if self.cell is None
            else f"beliefs {first} and {second}, in cell {self.cell!r}"
        )
        if np.isinf(self.constant):
            return f"No constant makes the rule smooth: see {where}."
        return f"The rule is smooth with constant {self.constant:.4g}, reached at {where}."

    def to_pandas(self) -> pd.DataFrame:
        """Return the constant and the two divergences, as one row."""
        row = {name: getattr(self, name) for name in ("constant", "treatment", "information")}
        return pd.DataFrame(row, pd.Index([self.divergence], name="divergence"))


def smoothness(rule: Rule, belief: Belief, divergence: str = "kl") -> Smoothness:
    """Check that people with similar prospects get similar probabilities.

    Finds the smallest k with Δ(π(· | x), π(· | x′)) ≤ k · D(P_β(y | x), P_β(y | x′)) for every
    ordered pair of cells (equation 7).

    Parameters
    ----------
    rule : Rule
        The rule to check.
    belief : Belief
        The belief that says which people are similar.
    divergence : {"kl", "total_variation"}
        Both Δ and D.

    Examples
    --------
    >>> import subjfair as sf
    >>> truth = sf.datasets.lending_population()
    >>> round(sf.smoothness(sf.dominance_rule(truth), truth).constant, 6)
    1.0
    >>> sf.smoothness(sf.bayes_rule(truth), truth).constant
    inf
    """
    measure = DIVERGENCES[check_choice("divergence", divergence, DIVERGENCES)]
    belief, policy, _ = policy_and_payoffs(rule, belief, None)
    if not 2 <= len(policy) <= MAX_SMOOTHNESS_CELLS:
        raise InputError(
            f"Smoothness compares every pair of cells, so it takes from 2 to "
            f"{MAX_SMOOTHNESS_CELLS:,} of them, not {len(policy):,}."
        )
    prospects = predictive(belief.mean_joint())
    labels = belief.space.cells.labels
    found = []
    for first in track(range(len(policy)), "Comparing cells", show=len(policy) > 2000):
        others = np.delete(np.arange(len(policy)), first)
        at, *worst = _worst(
            measure(policy[first], policy[others]), measure(prospects[first], prospects[others])
        )
        found.append((worst, (labels[first], labels[others[at]])))
    (constant, treatment, information), pair = max(found, key=_severity)
    return Smoothness(constant, pair, None, treatment, information, divergence)


def belief_smoothness(
    rules: Sequence[Rule],
    beliefs: Sequence[Belief],
    divergence: str = "kl",
    *,
    given_cell: bool = False,
    draws: int = 20_000,
    rng: Seed = None,
) -> Smoothness:
    """Check that a small change of belief makes only a small change in anyone's probabilities.

    Finds the smallest k with Δ(π(β, x), π(β′, x)) ≤ k · D(β, β′) for every cell and every ordered
    pair of the beliefs (equation 8).

    Parameters
    ----------
    rules, beliefs : lists
        Two or more beliefs, and the rule that was chosen under each. The beliefs must be Dirichlet
        networks with the same structure and labels, or sampled beliefs over the same draws.
    divergence : {"kl", "total_variation"}
        Both Δ and D.
    given_cell : bool
        Compare β(· | x) with β′(· | x) instead. It is in this form that the k-Thompson rule has a
        constant of at most k.
    draws : int
        The draws that estimate the total variation between two Dirichlet networks. Every other
        case is exact.
    rng : int or Generator, optional
        The source of those draws.

    Examples
    --------
    >>> import subjfair as sf
    >>> beliefs = [sf.DirichletNetwork().fit_counts([[[4], [n]]]) for n in (5, 6)]
    >>> sf.belief_smoothness([sf.thompson_rule(b) for b in beliefs], beliefs).constant < 1
    True
    """
    measure = DIVERGENCES[check_choice("divergence", divergence, DIVERGENCES)]
    if len(rules) != len(beliefs) or len(rules) < 2:
        raise InputError("Give two or more beliefs, and one rule for each.")
    lined_up = [policy_and_payoffs(r, b, None) for r, b in zip(rules, beliefs, strict=True)]
    beliefs, policies, _ = zip(*lined_up, strict=True)
    if any(belief.space.coords != beliefs[0].space.coords for belief in beliefs):
        raise InputError("The beliefs must have the same cells, outcomes and groups.")
    if any(rule.payoffs.actions.labels != rules[0].payoffs.actions.labels for rule in rules):
        raise InputError("The rules must have the same actions, in the same order.")
    draws = check_count("draws", draws)
    generator = np.random.default_rng(rng)

    found = []
    for i, j in itertools.permutations(range(len(beliefs)), 2):
        distances = _between(beliefs[i], beliefs[j], divergence, given_cell, draws, generator)
        at, *worst = _worst(measure(policies[i], policies[j]), distances)
        found.append((worst, ((i, j), beliefs[0].space.cells.labels[at])))
    (constant, treatment, information), (pair, cell) = max(found, key=_severity)
    if np.isinf(treatment) and any(rule.policy_error is not None for rule in rules):
        warn("The infinite constant may come from a small probability that was estimated as zero.")
    return Smoothness(constant, pair, cell, treatment, information, divergence)


def _worst(treatment: FloatArray, information: FloatArray) -> tuple[int, float, float, float]:
    """Return the position of the largest ratio, the ratio and its two terms."""
    # Equal treatment meets any constant, and so does any treatment of infinitely different people.
    binding = (treatment > _ROUNDING) & np.isfinite(information)
    with np.errstate(divide="ignore"):
        ratios = np.divide(treatment, information.clip(0), np.zeros(len(treatment)), where=binding)
    tied = np.flatnonzero(ratios == ratios.max())
    at = int(tied[information[tied].argmin()])
    return at, float(ratios[at]), float(treatment[at]), float(information[at])


def _severity(found: tuple[list[float], Any]) -> tuple[float, float]:
    """Among equal ratios, such as infinite ones, the most similar pair is the worst."""
    (ratio, _, information), _ = found
    return ratio, -information


def _between(
    first: Belief,
    second: Belief,
    divergence: str,
    given_cell: bool,
    draws: int,
    rng: np.random.Generator,
) -> FloatArray:
    """Return D(β, β′) for each cell."""
    if (
        isinstance(first, DirichletBelief)
        and isinstance(second, DirichletBelief)
        and first.network.structure == second.network.structure
    ):
        both = STRUCTURES[first.network.structure], first.concentration, second.concentration
        if divergence == "kl":
            return network_kl(*both, given_cell=given_cell)
        sizes = list(batch_sizes(draws, first.space.size))
        estimates = [network_total_variation(*both, n, rng, given_cell=given_cell) for n in sizes]
        return np.asarray(np.average(estimates, axis=0, weights=sizes))

    if first.n_fixed_draws() and first.n_fixed_draws() == second.n_fixed_draws():
        (joint_draws, weights), (others, other_weights) = (
            map(np.concatenate, zip(*belief.joint_draws(draws, rng), strict=True))
            for belief in (first, second)
        )
        if np.allclose(joint_draws, others, rtol=1e-9, atol=0):
            tilt = (
                joint_draws.sum(axis=(2, 3)).T if given_cell else np.ones(joint_draws.shape[1::-1])
            )
            probabilities = (normalised(tilt * each, axis=-1) for each in (weights, other_weights))
            return DIVERGENCES[divergence](*probabilities)
    raise InputError(
        "The beliefs must be Dirichlet networks of one structure, or weights on the same draws."
    )
