"""What a rule will do in the population, with the uncertainty of a belief."""

from collections.abc import Sequence
from dataclasses import astuple, dataclass
from typing import Any, cast

import numpy as np
import pandas as pd

from subjfair.base.checks import check_count, check_kind, check_share, listing
from subjfair.base.display import Result
from subjfair.base.errors import InputError, warn
from subjfair.base.types import FloatArray, Label, Seed
from subjfair.base.wording import interval, level
from subjfair.beliefs.belief import Belief
from subjfair.measures.dependence import check_powers
from subjfair.measures.intervals import SUMMARY, summarise
from subjfair.measures.quadratic import dirichlet_dependence
from subjfair.measures.tables import apply_policy, expected_utility, normalised
from subjfair.promises.criteria import CRITERIA
from subjfair.promises.labels import Labels
from subjfair.promises.rates import rates_of
from subjfair.rules.building import read_problem
from subjfair.rules.kinds.base import DecisionRule, decision_scores
from subjfair.rules.utility import Utility
from subjfair.tables.column import as_label


@dataclass(frozen=True, eq=False, repr=False)
class Evaluation(Result):
    """The posterior of a rule's utility, dependence, rates and gaps.

    Attributes
    ----------
    summary : DataFrame
        Rows ``utility``, ``dependence`` and one for each gap; columns mean, lower and upper.
    by_group : DataFrame
        Index (group, metric); columns n, mean, lower and upper. `n` counts the belief's cases
        behind the rate. A rate with no data is NaN, and doubt about it stays in the gaps.
    draws : DataFrame
        The rows of `summary` in each world, with the world's ``weight``.
    credibility : float
        The probability that each equal-tailed interval holds.
    """

    summary: pd.DataFrame
    by_group: pd.DataFrame
    draws: pd.DataFrame
    credibility: float

    @property
    def utility(self) -> float:
        """The expected utility for each person, E_β[U]."""
        return float(self.summary.loc["utility", "mean"])

    @property
    def dependence(self) -> float:
        """E_β[C]: the smallest ε for which the rule is ε-credibly fair."""
        return float(self.summary.loc["dependence", "mean"])

    @property
    def gaps(self) -> pd.DataFrame:
        """The rows of `summary` that give the largest difference in rates between two groups."""
        return self.summary.drop(["utility", "dependence"]).rename_axis("criterion")

    def describe(self) -> str:
        """Say what the rule earns and how unequal its rates are."""
        utility, odds = self.summary.loc["utility"], self.summary.loc["equalized_odds"]
        unknown = self.by_group.index[self.by_group["mean"].isna()].unique("group")
        parts = [f"The rule's expected utility is {utility['mean']:.3g} a person."]
        if np.isnan(odds["mean"]):
            parts.append("No two groups can be compared, so nothing is known of its gaps.")
        else:
            parts.append(
                "Between people with the same outcome, its rates differ across groups by up to "
                f"{odds['mean']:.1%} ({level(self.credibility)} interval {odds['lower']:.1%} to "
                f"{odds['upper']:.1%})."
            )
        if len(unknown):
            parts.append(f"There is no data for some rate of {listing(unknown)}.")
        return " ".join(parts)

    def to_pandas(self) -> pd.DataFrame:
        """Return `summary`."""
        return self.summary.copy()


def evaluate(
    rule: DecisionRule,
    belief: Belief,
    utility: Any = None,
    *,
    positive: Any = None,
    groups: Sequence[Any] | None = None,
    criteria: str | Sequence[str] = (),
    p: float | None = None,
    q: float | None = None,
    credibility: float = 0.95,
    draws: int = 2000,
    rng: Seed = None,
) -> Evaluation:
    """Return the posterior of a rule's utility, dependence and gaps in rates.

    Dependence is C = (Σ |c(a, y, z)|^p)^(q/p), with c = P(a, z | y) − P(a | y) P(z | y). It weighs
    a group by its size, so it can be tiny while a small group is treated very differently: read
    the gaps beside it. A gap is the largest difference between two groups in P(a | z)
    (demographic parity), in P(a | y, z) (equalized odds), or in that at the positive outcome
    (equal opportunity). Uncertainty about a small group widens the gaps, as it should for a bound.

    Parameters
    ----------
    rule : Rule
        The rule, which may come from another belief over the same features.
    belief : Belief
        What is known of the population.
    utility : array or DataFrame, optional
        Another utility table for the same actions; by default the rule's own.
    positive : label, optional
        The positive outcome; 1 if the outcomes are 0 and 1. Without one, equal opportunity is left
        out and the rates are named by action and outcome.
    groups : list, optional
        The groups that the gaps compare; by default all.
    criteria : list of str, optional
        Further gaps to measure, such as "false_positive_rate". A promised one is always measured.
    p, q : float, optional
        The powers in C; by default the rule's own, or 2.
    credibility : float
        The probability that each interval holds.
    draws : int
        How many worlds to draw. A `SampledBelief` uses all of its own. The mean utility is exact,
        and so is the mean dependence of the full network at p = q = 2.
    rng : int or Generator, optional
        The source of the draws.

    Examples
    --------
    >>> import subjfair as sf
    >>> cases = sf.datasets.make_lending(2000, rng=0)
    >>> belief = sf.DirichletNetwork().fit("income", "repaid", "group", data=cases)
    >>> sf.evaluate(sf.bayes_rule(belief), belief, rng=0).gaps.index.tolist()
    ['demographic_parity', 'equal_opportunity', 'equalized_odds']
    """
    policy, payoffs = policy_and_payoffs(rule, belief, utility)
    credibility = check_share("credibility", credibility, ends=False)
    p, q = (own if given is None else given for own, given in zip(rule.powers, (p, q), strict=True))
    check_powers(p, q)
    space = belief.space
    labels = payoffs.labels(rule.positive_outcome(positive))
    compared = _positions(space.groups.labels, groups)

    rng = np.random.default_rng(rng)
    decisions, weights = belief.decided_worlds(policy, check_count("draws", draws), rng)
    asked = [criteria] if isinstance(criteria, str) else [*criteria]
    asked += [name for name in rule.criteria if rates_of(CRITERIA[name], labels)]
    quantities = pd.DataFrame(decision_scores(decisions, payoffs, (p, q), labels, asked, compared))
    summary = pd.DataFrame(
        summarise(quantities.to_numpy(), weights, credibility), quantities.columns, SUMMARY
    )
    on_average = apply_policy(policy, belief.mean_joint())
    summary.loc["utility", "mean"] = float(expected_utility(on_average, payoffs.values))
    if p == q == 2 and (concentration := belief.joint_concentration()) is not None:
        summary.loc["dependence", "mean"] = dirichlet_dependence(concentration)(policy)

    rates = _named_rates(decisions, belief.observed.table.sum(axis=0), labels)
    by_group = _by_group(rates, space.groups.labels, weights, credibility)
    if belief.observed.table.any() and groups is None and (doubt := denial(rule, summary)):
        warn(doubt)
    return Evaluation(summary, by_group, quantities.assign(weight=weights), credibility)


def denial(rule: DecisionRule, summary: pd.DataFrame) -> str:
    """Say if a belief, perhaps a later one, denies the rule's promise."""
    promise = rule.certificate
    if not promise or promise.pooled or promise.left_out or promise.criterion not in summary.index:
        return ""
    if not (gap := summary.loc[promise.criterion])["lower"] > promise.tolerance:
        return ""
    return (
        f"These cases do not support the promise: they put the gap at {interval(gap)}. "
        "Certify the rule again on them."
    )


def rule_of(given: Any, name: str = "rule", wanted: str = "a Rule") -> DecisionRule:
    """Return a rule as it is, or a fitted classifier's."""
    if hasattr(given, "get_params") and hasattr(given, "credibility"):
        if not hasattr(given, "certificate_"):
            raise InputError("The classifier is not fitted, so it has no rule yet. Call fit first.")
        given = given.rule_
    check_kind(name, given, DecisionRule, wanted)
    return cast(DecisionRule, given)


def policy_and_payoffs(
    rule: DecisionRule, belief: Belief, utility: Any
) -> tuple[FloatArray, Utility]:
    """Line a rule and its utility up with a belief's cells and outcomes."""
    check_kind("rule", rule, DecisionRule, "a Rule")
    actions = rule.payoffs.actions
    payoffs = read_problem(belief, rule.payoffs if utility is None else utility, actions.labels)
    return rule.policy_on(belief.space.cells), payoffs.for_actions(actions)


def _positions(labels: list[Label], chosen: Sequence[Any] | None) -> list[int]:
    if chosen is None:
        return list(range(len(labels)))
    chosen = [chosen] if isinstance(chosen, str) else chosen
    wanted = {as_label(group) for group in chosen}
    if len(wanted) < 2 or not wanted <= set(labels):
        raise InputError(
            f"groups must be two or more of {listing(labels, most=20)}, not {listing(chosen)}."
        )
    return [i for i, label in enumerate(labels) if label in wanted]


def _named_rates(
    decisions: FloatArray, cases: FloatArray, labels: Labels
) -> dict[str, tuple[FloatArray, FloatArray]]:
    """Return each metric's ``cases[group]`` and ``rates[draw, group]``."""
    overall, given = (normalised(each, 1, np.nan) for each in (decisions.sum(axis=2), decisions))
    outcomes, actions, positive, selected = astuple(labels)
    if selected is not None and len(outcomes) == 2:
        return {
            "selection_rate": (cases.sum(axis=0), overall[:, selected]),
            "true_positive_rate": (cases[positive], given[:, selected, positive]),
            "false_positive_rate": (cases[1 - positive], given[:, selected, 1 - positive]),
        }
    rates = {}
    for a, action in enumerate(actions):
        rates[f"P({action})"] = cases.sum(axis=0), overall[:, a]
        for y, outcome in enumerate(outcomes):
            rates[f"P({action} | {outcome})"] = cases[y], given[:, a, y]
    return rates


def _by_group(
    rates: dict[str, tuple[FloatArray, FloatArray]],
    groups: list[Label],
    weights: FloatArray,
    credibility: float,
) -> pd.DataFrame:
    cases, draws = (np.stack(parts, axis=-1) for parts in zip(*rates.values(), strict=True))
    index = pd.MultiIndex.from_product([groups, list(rates)], names=["group", "metric"])
    table = pd.DataFrame(summarise(draws, weights, credibility).reshape(-1, 3), index, SUMMARY)
    if cases.any():  # Without cases of its own, a rate would only repeat the prior.
        table[cases.ravel() == 0] = np.nan
    table.insert(0, "n", cases.ravel())
    return table
