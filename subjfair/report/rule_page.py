"""The report of a rule, beside the rule that seeks utility alone."""

from functools import partial
from typing import Any

import numpy as np
from matplotlib.axes import Axes

from subjfair.base import wording
from subjfair.base.errors import InputError, SolverError
from subjfair.base.wording import TextTable
from subjfair.beliefs.belief import Belief
from subjfair.plots.rules import plot_frontier, plot_rates
from subjfair.plots.style import COLOURS
from subjfair.promises.criteria import CRITERIA
from subjfair.report import assumptions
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
from subjfair.rules.balanced.tradeoff import frontier
from subjfair.rules.certificate import Certificate
from subjfair.rules.evaluating import findings
from subjfair.rules.evaluating.comparison import Comparison, compare_with_unconstrained
from subjfair.rules.evaluating.evaluation import denial
from subjfair.rules.kinds.table import Rule


def rule_page(
    rule: Rule, belief: Belief, positive: Any, credibility: float | None, seed: int
) -> Page:
    """Lay a rule out, from the same comparison that ``subjfair fit`` prints."""
    promise = rule.certificate
    if credibility is None:
        credibility = promise.credibility if promise else 0.95
    criterion = promise.criterion if promise else "equalized_odds"
    comparison = compare_with_unconstrained(
        rule, belief, positive=positive, credibility=credibility, rng=seed
    )
    sections = [
        *([_certificate(rule, promise)] if promise else []),
        _overview(comparison),
        _rates(comparison),
        _trade_off(belief, comparison, criterion, seed),
        _assumptions(rule, belief),
        _diagnostics(rule, belief),
        _repeat(rule, belief, credibility, seed),
    ]
    verdict = promise.promise if promise else _verdict(comparison)
    context = _context(rule, belief, comparison.positive, credibility)
    doubts = [*belief.observed.caveats, *belief.caveats]
    if promise:
        denied = denial(rule, comparison.evaluations["fair"].summary)
        doubts += filter(None, [promise.why_constant(), denied])
    return Page("A decision rule and its fairness", verdict, context, doubts, sections)


def _verdict(comparison: Comparison) -> str:
    both = comparison.evaluations
    if len(both["fair"].by_group.index.unique("group")) < 2:
        return "There is only one group, so this report says nothing of fairness between groups."
    gaps = comparison.large_group_gaps or {key: each.gaps for key, each in both.items()}
    free, own = (wording.points(each.loc["equalized_odds", "mean"]) for each in gaps.values())
    among = "the groups with enough cases" if comparison.large_group_gaps else "groups"
    name, write = findings.usefulness(comparison.rules["fair"])
    return (
        f"This rule makes no promise: for people with the same outcome, it leaves a gap of about "
        f"{own} percentage points between {among} (unconstrained, {free}), at an expected "
        f"{name.lower()} of {write(both['fair'].utility)} "
        f"(unconstrained, {write(both['unconstrained'].utility)})."
    )


def _context(rule: Rule, belief: Belief, positive: Any, credibility: float) -> str:
    n = belief.observed.table.sum()
    reads = f" It reads {wording.joined(rule.cells.names)}." if rule.cells.is_named else ""
    basis = wording.counted(n) if n else "a given model of the population"
    return (
        f"The rule is judged on {basis} in {len(belief.space.groups):,} groups.{reads}"
        + ("" if positive is None else f" The positive outcome is {positive!r}.")
        + " Beside it stands the unconstrained rule, which seeks utility alone. Each figure is "
        f"what these cases say of the population, with its {wording.level(credibility)} interval."
    )


def _certificate(rule: Rule, promise: Certificate) -> Section:
    name, write = findings.usefulness(rule)
    meaning = (
        f"The promise is about {wording.words(promise.criterion)}, which asks that "
        f"{CRITERIA[promise.criterion].meaning}, to within "
        f"{100 * promise.tolerance:g} percentage points. The rule's expected {name.lower()} is "
        f"{write(promise.utility)}, against {write(promise.unconstrained_utility)} with no promise "
        f"and {write(promise.constant_utility)} for giving everyone the same decision."
    )
    return Section("The certificate", [meaning, *findings.certified_gaps(promise)])


def _overview(comparison: Comparison) -> Section:
    meanings = Facts(findings.criteria_explained(comparison))
    return Section("What the rule gains and gives up", [*findings.overview(comparison), meanings])


def _rates(comparison: Comparison) -> Section:
    both = dict(zip(findings.RULE_NAMES, comparison.evaluations.values(), strict=True))
    tables = findings.rate_tables(comparison)
    return Section("Rates by group", rate_blocks(tables, partial(plot_rates, both)))


def _trade_off(belief: Belief, comparison: Comparison, criterion: str, seed: int) -> Section:
    own, large = comparison.evaluations["fair"], comparison.large_group_gaps
    groups = [g for g in belief.space.groups.labels if g not in comparison.small_groups]
    try:
        curve = frontier(
            belief,
            comparison.rules["fair"].utility,
            positive=comparison.positive,
            groups=groups if large else None,
            criteria=criterion,
            credibility=own.credibility,
            rng=seed,
        )
    except (InputError, SolverError) as error:
        return Section("The trade-off", [f"The trade-off could not be traced. {error}"])
    gap = (large["fair"] if large else own.gaps).loc[criterion, "mean"]

    def draw() -> Axes:
        ax = plot_frontier(curve, criterion)
        ax.plot(
            gap, own.utility, "*", color=COLOURS[-1], markersize=14, label=findings.RULE_NAMES[1]
        )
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
    totals = belief.to_pandas()
    header = ["Group", *(f"Outcome {outcome}" for outcome in totals.columns)]
    rows = [
        [str(group), *(f"{value:,.10g}" if value >= 1 else f"{value:.3g}" for value in row)]
        for group, row in zip(belief.space.groups.labels, totals.to_numpy(), strict=True)
    ]
    model = TextTable(belief.describe(), header, rows)  # It names the model and the prior.
    return Section("What this assumes", [Bullets(points), values, model])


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
    labels, cases = belief.space.coords, belief.observed.table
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
