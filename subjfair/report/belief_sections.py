"""What a belief adds to the report of a rule: intervals, the trade-off and diagnostics."""

from dataclasses import replace
from functools import partial

from matplotlib.axes import Axes

from subjfair.base import wording
from subjfair.base.errors import InputError, SolverError
from subjfair.base.wording import TextTable
from subjfair.beliefs.belief import Belief
from subjfair.plots.rules import plot_frontier, plot_rates
from subjfair.plots.style import COLOURS
from subjfair.report.hiding import Hidden
from subjfair.report.page import (
    Block,
    Facts,
    Section,
    fingerprint,
    mcmc_blocks,
    picture,
    rate_blocks,
)
from subjfair.rules.balanced.tradeoff import frontier
from subjfair.rules.evaluating import findings
from subjfair.rules.evaluating.comparison import Comparison
from subjfair.rules.kinds.base import DecisionRule
from subjfair.rules.kinds.table import Rule


def compared(belief: Belief, comparison: Comparison, seed: int, hidden: Hidden) -> list[Section]:
    """Lay out the same comparison that ``subjfair fit`` prints."""
    promise = comparison.rules["fair"].certificate
    criterion = promise.criterion if promise else "equalized_odds"
    sections = [_overview(comparison, hidden), _rates(comparison, hidden)]
    if _has_gaps_to_show(comparison, hidden):
        sections.append(_trade_off(belief, comparison, criterion, seed))
    return sections


def _has_gaps_to_show(comparison: Comparison, hidden: Hidden) -> bool:
    """Say whether no group is hidden, or there are gaps between large groups that are not."""
    left_out = comparison.small_groups if comparison.large_group_gaps else []
    return hidden.groups.keys() <= set(left_out)


def verdict(comparison: Comparison, hidden: Hidden) -> str:
    """Sum up a rule that promises nothing."""
    both = comparison.evaluations
    if len(both["fair"].by_group.index.unique("group")) < 2:
        return "There is only one group, so this report says nothing of fairness between groups."
    if not _has_gaps_to_show(comparison, hidden):
        return "This rule makes no promise, and its groups are too small for gaps to be shown."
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


def context(belief: Belief, comparison: Comparison) -> str:
    """Say what the rule is judged on."""
    n, positive = belief.observed.table.sum(), comparison.positive
    basis = wording.counted(n) if n else "a given model of the population"
    sure = wording.level(comparison.evaluations["fair"].credibility)
    return (
        f"The rule is judged on {basis} in {len(belief.space.groups):,} groups."
        + ("" if positive is None else f" The positive outcome is {positive!r}.")
        + " Beside it stands the unconstrained rule, which seeks utility alone. Each figure is "
        f"what these cases say of the population, with its {sure} interval."
    )


def _overview(comparison: Comparison, hidden: Hidden) -> Section:
    meanings = Facts(findings.criteria_explained(comparison))
    blocks = findings.overview(comparison)
    n_of_all_groups = len(findings.overview(replace(comparison, large_group_gaps=None)))
    n_hidden = n_of_all_groups if _has_gaps_to_show(comparison, hidden) else len(blocks)
    blocks[:n_hidden] = map(hidden.block, blocks[:n_hidden])
    return Section("What the rule gains and gives up", [*blocks, meanings])


def _rates(comparison: Comparison, hidden: Hidden) -> Section:
    shown = [replace(e, by_group=hidden.frame(e.by_group)) for e in comparison.evaluations.values()]
    both = dict(zip(findings.RULE_NAMES, shown, strict=True))
    tables = {name: hidden.rows(table) for name, table in findings.rate_tables(comparison).items()}
    draw = partial(plot_rates, both) if len(shown[0].by_group) else None
    return Section("Rates by group", rate_blocks(tables, draw))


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


def model(belief: Belief) -> TextTable:
    """Name the model and its prior, above the cases that it has seen."""
    totals = belief.to_pandas()
    header = ["Group", *(f"Outcome {outcome}" for outcome in totals.columns)]
    rows = [
        [str(group), *(f"{value:,.10g}" if value >= 1 else f"{value:.3g}" for value in row)]
        for group, row in zip(belief.space.groups.labels, totals.to_numpy(), strict=True)
    ]
    return TextTable(belief.describe(), header, rows)


def diagnostics(rule: DecisionRule, belief: Belief) -> Section:
    """Return the checks on the belief and on the solver."""
    blocks: list[Block] = [*belief.caveats] or ["The model of the population raised no warning."]
    if checks := getattr(belief, "diagnostics", None):
        blocks = mcmc_blocks(checks) + [c for c in belief.caveats if c not in checks.problems]
    if (gap := rule.settings.get("optimality_gap")) is not None:
        blocks.append(
            f"The solver proved that no rule beats this one's objective by over {gap:.1e}."
        )
    if isinstance(rule, Rule) and (error := rule.standard_error.to_numpy().max(initial=0)):
        blocks.append(f"The rule's probabilities were simulated, to within about {error:.2g}.")
    return Section("Diagnostics", blocks)


def facts(belief: Belief, credibility: float, seed: int, hidden: Hidden) -> list[tuple[str, str]]:
    """Return what repeating the comparison takes."""
    labels, cases = belief.space.coords, belief.observed.table
    return [
        ("Intervals", f"credibility {credibility:g}"),
        ("Seed", str(seed)),
        (
            "Data fingerprint",
            hidden.fingerprint(fingerprint(labels, cases)) if cases.any() else "no cases",
        ),
        # The same cases under another prior or model give another belief.
        ("Belief fingerprint", hidden.fingerprint(fingerprint(labels, belief.mean_joint()))),
    ]
