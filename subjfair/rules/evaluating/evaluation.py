"""What a rule will do in the population, with the uncertainty of a belief or of rows."""

from collections.abc import Iterable, Sequence
from dataclasses import astuple, dataclass, field, replace
from functools import partial
from typing import Any, cast

import numpy as np
import pandas as pd

from subjfair.base.checks import check_count, check_kind, check_share, listing
from subjfair.base.display import Result
from subjfair.base.errors import Argument, InputError, warn
from subjfair.base.types import FloatArray, Label, Seed
from subjfair.base.wording import interval, level, words
from subjfair.beliefs.belief import Belief
from subjfair.measures.dependence import check_powers
from subjfair.measures.intervals import SUMMARY, summarise
from subjfair.measures.quadratic import dirichlet_dependence
from subjfair.measures.tables import normalised
from subjfair.promises.criteria import CRITERIA
from subjfair.promises.labels import Labels
from subjfair.promises.promise import Gap, Parity, Promise, Share, usual_gaps
from subjfair.promises.rates import rates_of
from subjfair.rules.building import read_problem
from subjfair.rules.evaluating.on_rows import DecidedRows
from subjfair.rules.evaluating.promised import denial, figure_in, proven_distance
from subjfair.rules.evaluating.signs import left_out_signs, row_signs
from subjfair.rules.evaluating.worlds import Decided, in_belief
from subjfair.rules.kinds.base import DecisionRule, decision_scores
from subjfair.rules.utility import Utility, refuse_unless_plain
from subjfair.tables.assumptions import BASE_RATES, OUTCOMES, Assumptions
from subjfair.tables.column import as_label

_DRAWS = 2000
_OF_EVERYONE = {OUTCOMES, BASE_RATES, Share.name}  # what utility and dependence rest on


@dataclass(frozen=True, eq=False, repr=False)
class Evaluation(Result):
    """The posterior of a rule's utility, dependence, rates and gaps.

    Attributes
    ----------
    summary : DataFrame
        Rows ``utility``, ``dependence`` and one for each gap, ratio or share; columns mean, lower
        and upper.
    by_group : DataFrame
        Index (group, metric); columns n, mean, lower and upper. `n` counts the cases behind the
        rate. A rate with no data is NaN, and doubt about it stays in the gaps.
    draws : DataFrame
        The rows of `summary` in each world, with the world's ``weight``.
    credibility : float
        The probability that each interval holds. They are equal-tailed, except that on rows a gap's
        reaches as near to parity as an audit's bound would.
    caveats : tuple of str
        What should give pause, such as cases that deny a promise.
    assumptions : Assumptions
        What the figures take for granted. Any that rests on a refuted assumption is NaN.
    """

    summary: pd.DataFrame
    by_group: pd.DataFrame
    draws: pd.DataFrame
    credibility: float
    caveats: tuple[str, ...] = ()
    assumptions: Assumptions = field(default_factory=Assumptions)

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
        """The rows of `summary` that give the gaps between groups, and any ratio or share."""
        return self.summary.drop(["utility", "dependence"]).rename_axis("criterion")

    def describe(self) -> str:
        """Say what the rule earns and how unequal its rates are."""
        rates = self.by_group
        is_withheld = bool(self.assumptions.refuted)
        unknown = rates.index[rates["n"].eq(0) if is_withheld else rates["mean"].isna()]
        unknown = unknown.unique("group")
        parts = [f"The rule's expected utility is {self.utility:.3g} a person."]
        criterion = "equalized_odds"
        among = "Between people with the same outcome, its"
        if criterion not in self.summary.index:
            parts = ["No outcomes were given, so the rule's utility is not known."]
            criterion = "demographic_parity"
            among = "Its"
        elif np.isnan(self.utility):
            parts = ["The rule's utility is not known."]
        gap = self.summary.loc[criterion]
        if pd.notna(gap["mean"]):
            parts.append(
                f"{among} rates differ across groups by up to {gap['mean']:.1%} "
                f"({level(self.credibility)} interval {gap['lower']:.1%} to {gap['upper']:.1%})."
            )
        elif not is_withheld:
            parts.append("No two groups can be compared, so nothing is known of its gaps.")
        parts += [
            f"The {words(name)} is {interval(figure, name)}."
            for name, figure in self.gaps.iterrows()
            if name not in CRITERIA and pd.notna(figure["mean"])
        ]
        if len(unknown):
            parts.append(f"There is no data for some rate of {listing(unknown)}.")
        return " ".join([*parts, *self.caveats])

    def to_pandas(self) -> pd.DataFrame:
        """Return `summary`."""
        return self.summary.copy()


def evaluate(
    rule: Any,
    belief: Any,
    utility: Any = None,
    *,
    y_true: Any = None,
    sensitive_features: Any = None,
    sample_weight: Any = None,
    counts: Any = None,
    clusters: Any = None,
    assume: Any = None,
    positive: Any = None,
    selected: Any = None,
    groups: Sequence[Any] | None = None,
    criteria: str | Promise | Sequence[str | Promise] = (),
    p: float | None = None,
    q: float | None = None,
    credibility: float = 0.95,
    draws: int = _DRAWS,
    rng: Seed = None,
) -> Evaluation:
    """Return the posterior of a rule's utility, dependence and gaps in rates.

    Dependence is C = (Σ abs(c)^p)^(q/p), with c = P(a, z | y) − P(a | y) P(z | y). It weighs
    a group by its size, so it can be tiny while a small group is treated very differently: read
    the gaps beside it. A gap is the largest difference between two groups in P(a | z)
    (demographic parity), in P(a | y, z) (equalized odds), or in that at the positive outcome
    (equal opportunity). Uncertainty about a small group widens the gaps, as it should for a bound.

    Parameters
    ----------
    rule : a rule of any kind, or a fitted FairClassifier
        It may come from another belief over the same features.
    belief : Belief, or rows
        What is known of the population: a belief or, with `sensitive_features`, the features or
        scores that the rule decides on. Use rows that the rule was not fitted to.
    utility : array or DataFrame, optional
        Another utility table for the same actions; by default the rule's own.
    y_true, sensitive_features : optional
        For rows: each one's outcome and group. They are values, or the names of the rows' columns.
        Without outcomes, only selection rates are measured.
    sample_weight, counts, clusters, assume : optional
        For rows, as in `audit`. The first three are values or names too.
    positive : label, optional
        The positive outcome; 1 if the outcomes are 0 and 1. Without one, equal opportunity is left
        out and the rates are named by action and outcome.
    selected : label or list of labels, optional
        The actions that a ratio or a share counts; by default the rule's own. It is asked for
        where nothing makes it plain.
    groups : list, optional
        The groups that the gaps compare; by default all.
    criteria : list of str, Ratio or Share, optional
        Further figures to measure, such as "false_positive_rate" or ``sf.Ratio()``. Whatever the
        rule promises is always measured, and a warning says if the cases deny it.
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
    >>> later = sf.datasets.make_lending(1000, rng=1)
    >>> rule = sf.certified_rule(belief, promises=[sf.Ratio()])
    >>> found = sf.evaluate(rule, later, y_true="repaid", sensitive_features="group", rng=0)
    >>> found.summary.index[-1]
    'impact_ratio'
    """
    rule = rule_of(rule)
    credibility = check_share("credibility", credibility, ends=False)
    p, q = (own if given is None else given for own, given in zip(rule.powers, (p, q), strict=True))
    check_powers(p, q)
    draws = check_count("draws", draws)
    columns = {
        "y_true": y_true,
        "sensitive_features": sensitive_features,
        "sample_weight": sample_weight,
        "counts": counts,
        "clusters": clusters,
    }
    on_rows = not isinstance(belief, Belief)
    has_outcomes = not on_rows or y_true is not None
    _check_basis(belief, columns | {"assume": assume})
    payoffs = _payoffs_on_rows(rule, utility) if on_rows else _payoffs(rule, utility, belief)

    asked = [criteria] if isinstance(criteria, str | Promise) else [*criteria]
    wanted = [each if isinstance(each, Promise) else Gap(each) for each in asked]
    promised = rule.certificate.promises if rule.certificate else ()
    own = _labels(rule, payoffs, None, None, has_outcomes)
    labels = _labels(rule, payoffs, positive, selected, has_outcomes, wanted)
    wanted += [each for each in promised if rates_of(each.compared, labels)]
    figures = {each.name: each for each in [*usual_gaps(labels, of="decision"), *wanted]}

    if on_rows:
        rows = DecidedRows.read(rule, belief, columns, assume, payoffs)
        compared = _positions(rows.cases.coded["groups"].axis.labels, groups)
        assumptions = rows.cases.assumptions.plus(row_signs(rows, rule, own))
        unknown = left_out_signs(rows, labels, compared, [*figures.values()], credibility)
        draw = partial(rows.draw, assumptions.plus(unknown))
    else:
        compared = _positions(belief.space.groups.labels, groups)
        draw = partial(in_belief, rule, belief, payoffs)
    generator = np.random.default_rng(rng)
    found = draw(draws, generator)

    gaps = [each.criterion for each in wanted if isinstance(each, Gap)]
    scores = decision_scores(found.decisions, payoffs, (p, q), labels, gaps, compared)
    members = np.eye(len(found.groups))[:, compared]
    for each in wanted:
        if each.name not in scores:
            scores[each.name] = figure_in(each, found.decisions, labels, members)
    quantities = pd.DataFrame(scores).assign(utility=found.utility)
    if not has_outcomes:
        quantities["dependence"] = np.nan
    summary = pd.DataFrame(
        summarise(quantities.to_numpy(), found.weights, credibility), quantities.columns, SUMMARY
    )
    summary.loc["utility", "mean"] = found.mean_utility
    if on_rows:
        _allow_for_pairs(summary, figures.values(), found, labels, members, credibility)
    elif found.policy is not None and p == q == 2:
        alpha = belief.joint_concentration()
        if alpha is not None:
            summary.loc["dependence", "mean"] = dirichlet_dependence(alpha)(found.policy)
    for name in summary.index:
        if found.assumptions.against(figures[name].topics if name in figures else _OF_EVERYONE):
            summary.loc[name] = quantities[name] = np.nan

    rates = _named_rates(found.decisions, found.cases, labels)
    by_group = _by_group(rates, found, credibility)
    caveats = found.assumptions.caveats
    if rule.certificate:
        doubt = denial(rule.certificate, found, own, credibility)
        if doubt and draws < _DRAWS:  # A few can all pass a limit by chance.
            doubt = denial(rule.certificate, draw(_DRAWS, generator), own, credibility)
        if doubt:
            caveats = (doubt, *caveats)
        if doubt and found.cases.any() and groups is None:
            warn(doubt)
    quantities["weight"] = found.weights
    return Evaluation(summary, by_group, quantities, credibility, caveats, found.assumptions)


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
    payoffs = _payoffs(rule, utility, belief)
    return rule.policy_on(belief.space.cells), payoffs


def _payoffs(rule: DecisionRule, utility: Any, belief: Belief) -> Utility:
    actions, table = rule.payoffs.actions, rule.payoffs if utility is None else utility
    return read_problem(belief, table, actions.labels).for_actions(actions)


def _payoffs_on_rows(rule: DecisionRule, utility: Any) -> Utility:
    own = rule.payoffs
    if utility is None:
        return own
    return Utility.of(utility, own.outcomes, own.actions.labels).for_actions(own.actions)


def _check_basis(basis: Any, about_rows: dict[str, Any]) -> None:
    """Refuse a belief that comes with arguments for rows, and rows without their groups."""
    given = [name for name, value in about_rows.items() if value is not None]
    if isinstance(basis, Belief) and given:
        raise InputError(Argument(given[0]), " is for rows. A belief carries its own.")
    if "sensitive_features" not in given:
        wanted = "a fitted belief, or else rows that come with sensitive_features="
        check_kind("belief", basis, Belief, wanted)


def _allow_for_pairs(
    summary: pd.DataFrame,
    figures: Iterable[Promise],
    found: Decided,
    labels: Labels,
    members: FloatArray,
    credibility: float,
) -> None:
    """Stretch each interval towards parity, as far as no pair of groups rules out."""
    for promise in figures:
        if isinstance(promise, Parity) and pd.notna(summary.loc[promise.name, "mean"]):
            nearest = promise.figure(proven_distance(promise, found, labels, members, credibility))
            _, lower, upper = summary.loc[promise.name]
            summary.loc[promise.name, ["lower", "upper"]] = min(lower, nearest), max(upper, nearest)


def _labels(
    rule: DecisionRule,
    payoffs: Utility,
    positive: Any,
    selected: Any,
    has_outcomes: bool,
    asked: Iterable[Promise] = (),
) -> Labels:
    """Name the positive outcome and, where that is given or plain, the actions that select."""
    labels = payoffs.labels(rule.positive_outcome(positive))
    selected = rule.settings.get("selected") if selected is None else selected
    promised = rule.certificate.promises if rule.certificate else ()
    is_promised = not all(isinstance(each, Gap) for each in promised)
    counts_selected = not all(isinstance(each, Gap) for each in asked)
    # Selection is the rule's own, whatever utility judges it, and a promise has settled it.
    own = rule.payoffs.selecting(rule.positive_outcome(None if is_promised else positive), selected)
    if selected is None and not is_promised:
        try:
            refuse_unless_plain(rule.payoffs, own, "A ratio or a share")
            is_known = counts_selected or labels.selected is not None
        except InputError:
            if counts_selected:
                raise
            is_known = False
        if not is_known:  # The rates are then named by their actions.
            own = replace(own, selected=None)
    labels = replace(labels, selected=own.selected, also_selected=own.also_selected)
    return labels if has_outcomes else replace(labels, outcomes=(), positive=None)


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
    outcomes, actions, positive, selected, also_selected = astuple(labels)
    if also_selected:  # No one action is selection, so each is listed by its own name.
        selected = None
    if selected is not None and not outcomes:
        return {"selection_rate": (cases.sum(axis=0), overall[:, selected])}
    if selected is not None and positive is not None and len(outcomes) == 2:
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
    rates: dict[str, tuple[FloatArray, FloatArray]], found: Decided, credibility: float
) -> pd.DataFrame:
    cases, draws = (np.stack(parts, axis=-1) for parts in zip(*rates.values(), strict=True))
    figures = summarise(draws, found.weights, credibility)  # [group, metric, column]
    for at, metric in enumerate(rates):
        uses_outcomes = " | " in metric or metric.endswith("positive_rate")
        if found.assumptions.against({OUTCOMES if uses_outcomes else BASE_RATES}):
            figures[:, at] = np.nan
    index = pd.MultiIndex.from_product([found.groups, list(rates)], names=["group", "metric"])
    table = pd.DataFrame(figures.reshape(-1, 3), index, SUMMARY)
    if cases.any():  # Without cases of its own, a rate would only repeat the prior.
        table[cases.ravel() == 0] = np.nan
    table.insert(0, "n", cases.ravel())
    return table
