"""The report of a rule, beside the rule that seeks utility alone."""

from collections.abc import Callable, Mapping
from functools import partial
from typing import Any

import numpy as np
import pandas as pd
from matplotlib.axes import Axes

from subjfair.auditing import group_wording as wording
from subjfair.auditing.group_wording import TextTable
from subjfair.base.display import Result
from subjfair.base.errors import InputError, SolverError
from subjfair.beliefs.belief import Belief
from subjfair.plots.rules import plot_frontier, plot_rates
from subjfair.plots.style import COLOURS
from subjfair.report import assumptions
from subjfair.report.certificate import certificate_section, doubts_about
from subjfair.report.page import (
    Block,
    Bullets,
    Facts,
    Page,
    Section,
    fingerprint,
    mcmc_blocks,
    picture,
    rate_blocks,
    repeat_section,
)
from subjfair.rules.comparison import ENOUGH_CASES, Comparison, compare_with_unconstrained
from subjfair.rules.rule import Rule
from subjfair.rules.tradeoff import frontier
from subjfair.tables.positive import find_positive

_NAMES = ("Unconstrained", "This rule")


def rule_page(
    rule: Rule, belief: Belief, positive: Any, credibility: float | None, seed: int
) -> Page:
    """Lay a rule out, from the same comparison that ``subjfair fit`` prints."""
    promise = rule.certificate
    positive = rule.settings.get("positive") if positive is None else positive
    if credibility is None:
        credibility = promise.credibility if promise else 0.95
    criterion = promise.criterion if promise else "equalized_odds"
    comparison = compare_with_unconstrained(
        rule, belief, positive=positive, credibility=credibility, rng=seed
    )
    sections = [
        *([certificate_section(promise, *_usefulness(comparison))] if promise else []),
        _overview(comparison),
        _rates(comparison),
        _trade_off(belief, comparison, criterion, positive, seed),
        _assumptions(rule, belief),
        _diagnostics(rule, belief),
        _repeat(rule, belief, credibility, seed),
    ]
    verdict = promise.promise if promise else _verdict(comparison)
    context = _context(rule, belief, positive, credibility)
    doubts = [*belief.caveats, *(doubts_about(promise, comparison) if promise else ())]
    return Page("A decision rule and its fairness", verdict, context, doubts, sections)


def _verdict(comparison: Comparison) -> str:
    both = comparison.evaluations
    if len(both["fair"].by_group.index.unique("group")) < 2:
        return "There is only one group, so this report says nothing of fairness between groups."
    gaps = comparison.large_group_gaps or {key: each.gaps for key, each in both.items()}
    free, own = (wording.points(each.loc["equalized_odds", "mean"]) for each in gaps.values())
    among = "the groups with enough cases" if comparison.large_group_gaps else "groups"
    name, write = _usefulness(comparison)
    return (
        f"This rule makes no promise: for people with the same outcome, it leaves a gap of about "
        f"{own} percentage points between {among} (unconstrained, {free}), at an expected "
        f"{name.lower()} of {write(both['fair'].utility)} "
        f"(unconstrained, {write(both['unconstrained'].utility)})."
    )


def _context(rule: Rule, belief: Belief, positive: Any, credibility: float) -> str:
    n, outcomes = belief.cases.table.sum(), belief.space.outcomes.labels
    reads = f" It reads {wording.joined(rule.cells.names)}." if rule.cells.is_named else ""
    at = find_positive(outcomes, positive)
    return (
        f"The rule is judged on {wording.cases(n) if n else 'a given model of the population'} in "
        f"{len(belief.space.groups):,} groups.{reads}"
        + ("" if at is None else f" The positive outcome is {outcomes[at]!r}.")
        + " Beside it stands the unconstrained rule, which seeks utility alone. Each figure is "
        f"what these cases say of the population, with its {wording.level(credibility)} interval."
    )


def _usefulness(comparison: Comparison) -> tuple[str, Callable[[float], str]]:
    """Return the name of the rule's utility, and how to write it."""
    if comparison.rules["fair"].payoffs.is_accuracy:
        return "Accuracy", wording.share
    return "Utility", "{:.3f}".format


def _overview(comparison: Comparison) -> Section:
    name, write = _usefulness(comparison)
    both = comparison.evaluations
    utilities = [
        "{} ({} to {})".format(*map(write, each.summary.loc["utility"])) for each in both.values()
    ]
    title = "The largest gap in rates between two groups (0% is equal treatment)"
    blocks: list[Block] = [
        TextTable("How useful the rules are", ["For each person", *_NAMES], [[name, *utilities]]),
        _gaps_table(title, {key: each.gaps for key, each in both.items()}),
    ]
    if comparison.small_groups:
        blocks.append(
            f"Groups with under {ENOUGH_CASES} cases of some outcome are so uncertain that they "
            f"widen these gaps for any rule: {wording.some(comparison.small_groups)}."
        )
    if comparison.large_group_gaps:
        title = "The same gaps, between the other groups"
        blocks.append(_gaps_table(title, comparison.large_group_gaps))
    meanings = [
        (wording.title(criterion), f"Asks that {wording.CRITERION_MEANINGS[criterion]}.")
        for criterion in both["fair"].gaps.index
    ]
    return Section("What the rule gains and gives up", [*blocks, Facts(meanings)])


def _gaps_table(title: str, gaps: Mapping[str, pd.DataFrame]) -> TextTable:
    rows = [
        [wording.title(criterion), *(wording.interval(g.loc[criterion]) for g in gaps.values())]
        for criterion in gaps["fair"].index
    ]
    return TextTable(title, ["Criterion", *_NAMES], rows)


def _rates(comparison: Comparison) -> Section:
    both = dict(zip(_NAMES, comparison.evaluations.values(), strict=True))
    tables = {}
    for metric in comparison.evaluations["fair"].by_group.index.unique("metric"):
        rates = [each.by_group.xs(metric, level="metric") for each in both.values()]
        counted = rates[0]["n"].any()  # A belief that was given, not fitted, has no cases.
        rows = [
            [
                str(group),
                wording.count(n),
                *(
                    wording.interval(r.iloc[i]) if n or not counted else wording.NO_DATA
                    for r in rates
                ),
            ]
            for i, (group, n) in enumerate(rates[0]["n"].items())
        ]
        tables[metric] = TextTable(wording.metric_title(metric), ["Group", "Cases", *_NAMES], rows)
    blocks: list[Block] = [*rate_blocks(tables, partial(plot_rates, both))]
    if any(metric.startswith("P(") for metric in tables):
        key = (
            "P(a) is the share who get the decision a, and P(a | b) is that share among the people "
            "whose outcome is b."
        )
        blocks.insert(0, key)
    return Section("Rates by group", blocks)


def _trade_off(
    belief: Belief, comparison: Comparison, criterion: str, positive: Any, seed: int
) -> Section:
    own, large = comparison.evaluations["fair"], comparison.large_group_gaps
    groups = [g for g in belief.space.groups.labels if g not in comparison.small_groups]
    try:
        curve = frontier(
            belief,
            comparison.rules["fair"].utility,
            positive=positive,
            groups=groups if large else None,
            credibility=own.credibility,
            rng=seed,
        )
    except (InputError, SolverError) as error:
        return Section("The trade-off", [f"The trade-off could not be traced. {error}"])
    gap = (large["fair"] if large else own.gaps).loc[criterion, "mean"]

    def draw() -> Axes:
        ax = plot_frontier(curve, criterion)
        ax.plot(gap, own.utility, "*", color=COLOURS[-1], markersize=14, label=_NAMES[1])
        ax.legend(loc="lower right", frameon=False)
        return ax

    text = (
        "Each dot is a rule that could have been chosen. From right to left, more weight (λ) goes "
        "to treating groups alike and less to utility. The star is this rule."
    )
    among = ", leaving out the small groups" if large else ""
    caption = f"Utility against the {wording.words(criterion)} gap{among}."
    return Section("The trade-off", [text, picture(draw, caption)])


def _assumptions(rule: Rule, belief: Belief) -> Section:
    points = [assumptions.SAMPLE, assumptions.OUTCOMES]
    if rule.certificate:
        points = [*rule.certificate.assumptions]
    if (rule.policy.max(axis=1) < 1 - 1e-6).any():
        points.append(
            "Some decisions are drawn at random, so two people with the same features can get "
            "different ones."
        )
    points += [
        "If the rule was chosen on these same cases, the estimates can flatter it, since it was "
        "tuned to their noise. Only a certified rule's promise allows for that.",
        assumptions.SCOPE,
    ]
    utility = rule.utility
    values = TextTable(
        "The utility of each decision, which the rule was chosen by",
        ["Outcome", *(f"Decision {action}" for action in utility.columns)],
        [[str(outcome), *(f"{u:g}" for u in row)] for outcome, *row in utility.itertuples()],
    )
    blocks: list[Block] = [Bullets(points), values]
    if isinstance(belief, Result):  # Its description names the model and the prior.
        totals = belief.to_pandas()
        header = ["Group", *(f"Outcome {outcome}" for outcome in totals.columns)]
        rows = [
            [str(group), *(f"{value:,.10g}" if value >= 1 else f"{value:.3g}" for value in row)]
            for group, row in zip(belief.space.groups.labels, totals.to_numpy(), strict=True)
        ]
        blocks.append(TextTable(belief.describe(), header, rows))
    return Section("What this assumes", blocks)


def _diagnostics(rule: Rule, belief: Belief) -> Section:
    blocks: list[Block] = [*belief.caveats] or ["The model of the population raised no warning."]
    if checks := getattr(belief, "diagnostics", None):
        blocks = mcmc_blocks(checks) + [c for c in belief.caveats if c not in checks.problems]
    if (gap := rule.settings.get("optimality_gap")) is not None:
        blocks.append(
            f"The solver proved that no rule beats this one's objective by over {gap:.1e}."
        )
    if error := rule.standard_error.to_numpy().max():
        blocks.append(f"The rule's probabilities were simulated, to within about {error:.2g}.")
    return Section("Diagnostics", blocks)


def _repeat(rule: Rule, belief: Belief, credibility: float, seed: int) -> Section:
    settings = "".join(
        f", {wording.words(name)} {f'{value:g}' if isinstance(value, float) else value}"
        for name, value in rule.settings.items()
    )
    labels, cases = belief.space.coords, belief.cases.table
    facts = [
        ("Rule", f"{rule.method}{settings}"),
        ("Intervals", f"credibility {credibility:g}"),
        ("Seed", str(seed)),
        ("Data fingerprint", fingerprint(labels, cases) if cases.any() else "no cases"),
        # The same cases under another prior or model give another belief.
        ("Belief fingerprint", fingerprint(labels, belief.mean_joint())),
        ("Rule fingerprint", fingerprint(rule.cells.labels, np.round(rule.policy, 6))),
    ]
    return repeat_section(facts, mcmc=getattr(belief, "diagnostics", None) is not None)
