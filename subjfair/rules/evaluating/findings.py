"""What a rule promises and does in plain words, the same in the terminal and the report."""

from collections.abc import Callable, Mapping
from typing import Any

import pandas as pd

from subjfair.base import wording
from subjfair.base.wording import ENOUGH_CASES, TextTable
from subjfair.promises.criteria import CRITERIA, METRICS
from subjfair.promises.promise import Gap, Promise, Ratio, Share
from subjfair.rules.certificate import Certificate
from subjfair.rules.effects import SURE, Effects
from subjfair.rules.evaluating.comparison import Comparison, selection
from subjfair.rules.evaluating.evaluation import Evaluation
from subjfair.rules.evaluating.statement import reads_group, the_rule, use_of_group
from subjfair.rules.kinds.base import DecisionRule
from subjfair.rules.kinds.softmax import ParametricRule
from subjfair.rules.kinds.table import Rule

RULE_NAMES = ("Unconstrained", "This rule")

_SUREST = 0.999  # Draws cannot show certainty.
_BACKING = {
    "theorem": "A theorem backs this, whatever the number of cases. Of all the random samples "
    "that could have been drawn, at most {risk} lead to a rule that breaks the promise.",
    "posterior": "This rests on a statistical estimate from the same cases that chose the "
    "cut-offs, which leaves a risk of about {risk}. No theorem backs it.",
    "cross-fitting": "This rests on testing the rule on cases that played no part in choosing it, "
    "which leaves a risk of about {risk}. So it can look worse than a plain estimate.",
    "belief": "This rests on a model of the population, under which the risk is at most {risk}. "
    "No cases checked it.",
}


def rule_summary(rule: DecisionRule) -> list[TextTable | str]:
    """Return what a rule and its certificate say by themselves, with any warnings last."""
    blocks, effects = the_rule(rule), None
    if promise := rule.certificate:
        blocks += [promise.promise, *certified_gaps(promise), cost(rule, promise)]
        if effects := promise.effects:
            blocks += who_is_selected(rule, effects)
    last = [*warnings_of(rule, effects), *use_of_group(rule)]
    return [*(block for block in blocks if block not in last), *last]


def warnings_of(rule: DecisionRule, effects: Effects | None) -> list[str]:
    """Return what should give a reader pause before anything else."""
    found = [rule.certificate.why_constant()] if rule.certificate else []
    if isinstance(rule, Rule):
        found += rule.caveats
    if effects:
        found += [effects.levelling_down(), effects.inversions() * effects.has_large_inversions]
    return [warning for warning in found if warning]


def usefulness(rule: DecisionRule) -> tuple[str, Callable[[float], str]]:
    """Return the name of the rule's utility, and how to write it."""
    plain = rule.payoffs.is_accuracy and "stakes" not in rule.settings and not _guesses(rule)
    return ("Accuracy", wording.share) if plain else ("Utility", "{:,.3f}".format)


def cost(rule: DecisionRule, promise: Certificate) -> str:
    """Say what the promise gives up."""
    name, write = usefulness(rule)
    own = f"The rule's expected {name.lower()} is {write(promise.utility)}"
    alike = f"Giving everyone the same decision would make it {write(promise.constant_utility)}."
    text = f"{own}. The best rule keeps the promise as it stands, so that costs nothing."
    if promise.constrained:
        lost = promise.utility_given_up
        price = f"{wording.points(lost)} percentage points" if name == "Accuracy" else write(lost)
        text = f"{own}, against {write(promise.unconstrained_utility)} with no promise"
        text += f", so the promise costs {price}." if lost > 0 else "."
    return " ".join([text, alike, *_guesses(rule)])


def certified_gaps(promise: Certificate) -> list[TextTable | str]:
    """Return each promised figure as it was certified, what backs it, and the other gaps."""
    rows = []
    for each in promise.promises:
        found = promise.gaps.loc[each.name]
        write = _ratio if isinstance(each, Ratio) else wording.share
        bound = f"{wording.words(each.side)} {write(found['bound'])}"
        floor = promise.basis == "theorem" or found["probability"] > _SUREST
        kept = "at least " * bool(floor) + wording.share(min(found["probability"], _SUREST))
        estimate = wording.interval(found, each.name)
        rows.append([f"{wording.title(each.name)} (promised)", estimate, bound, kept])
    sure = wording.level(promise.credibility)
    header = ["Figure", f"Estimate ({sure} interval)", "Certified", "Chance it is kept"]
    blocks: list[TextTable | str] = [
        TextTable("What is promised, as certified", header, rows),
        " ".join(map(_meaning, promise.promises)),
        _BACKING[promise.basis].format(risk=wording.level(1 - promise.credibility)),
    ]
    others = promise.gaps.drop([each.name for each in promise.promises])
    if rows := [[wording.title(name), wording.interval(gap)] for name, gap in others.iterrows()]:
        blocks.append(TextTable("Gaps between groups that are not promised", header[:2], rows))
        blocks.append(" ".join(f"{_asks(name)}." for name in others.index))
    return blocks


def who_is_selected(rule: DecisionRule, effects: Effects) -> list[TextTable | str]:
    """Return each group's rates before and after, who gains and loses, and the part of chance."""
    selected = rule.payoffs.actions.labels[selection(rule)]
    rates, changes = [], []
    for group, row in zip(effects.by_group.index, effects.by_group.itertuples(), strict=True):
        ratios = map(_ratio, (row.ratio_before, row.ratio_after))
        rates.append([str(group), *map(wording.share, (row.before, row.after)), *ratios])
        moved = row.people, row.newly_selected, row.newly_refused
        changes.append([str(group), *map(wording.share, moved)])
    chance = "Nobody is decided by chance."
    if effects.by_chance or not rule.certificate or rule.certificate.randomized:
        chance = (
            f"{wording.share(effects.by_chance)} of people are decided by chance: neither "
            f"decision has odds of {wording.level(SURE)} or more for them."
        )
    unscored = isinstance(rule, Rule | ParametricRule)
    within = "Within a group, a" if reads_group(rule) else "A"
    header = ["Group", "Selected before", "Selected after", "Ratio before", "Ratio after"]
    return [
        f"To be selected is to get the decision {selected!r}. Before is the unconstrained rule, "
        "which seeks utility alone, and after is this rule. A group's impact ratio is its rate "
        "over the highest group's. These are estimates, not promises."
        + " A better score means features that make selection likelier to pay off."
        * unscored,
        TextTable("Selection rates and impact ratios", header, rates),
        TextTable(
            "Who gains and who loses, as shares of each group",
            ["Group", "Share of all people", "Newly selected", "No longer selected"],
            changes,
        ),
        chance,
        effects.inversions() or f"{within} better score never lowers the odds of selection.",
    ]


def overview(comparison: Comparison) -> list[TextTable | str]:
    """Return both rules' utility and gaps, and what small groups do to the gaps."""
    blocks = _overview(_named(comparison.evaluations), comparison.rules["fair"])
    if comparison.small_groups:
        blocks.append(
            f"Groups with under {ENOUGH_CASES} cases of some outcome are so uncertain that they "
            f"widen these gaps for any rule: {wording.some(comparison.small_groups)}."
        )
    if comparison.large_group_gaps:
        title = "The same gaps, between the other groups"
        blocks += _gaps_tables(title, _named(comparison.large_group_gaps))
    return blocks


def criteria_explained(comparison: Comparison) -> list[tuple[str, str]]:
    """Return each criterion of the gaps, with what it asks."""
    return [
        (wording.title(criterion), f"Asks that {CRITERIA[criterion].meaning}.")
        for criterion in comparison.evaluations["fair"].gaps.index
        if criterion in CRITERIA
    ]


def rate_tables(comparison: Comparison) -> dict[str, TextTable]:
    """Return each metric by group, under both rules."""
    rule, both = comparison.rules["fair"], _named(comparison.evaluations)
    return _rate_tables(both, rule, comparison.outcome, comparison.positive)


def evaluation_summary(rule: DecisionRule, evaluation: Evaluation) -> list[TextTable | str]:
    """Return one rule's utility, gaps and rates, as some cases show them."""
    alone, labels = {RULE_NAMES[1]: evaluation}, rule.payoffs.labels(rule.positive_outcome())
    positive = None if labels.positive is None else labels.outcomes[labels.positive]
    return [*_overview(alone, rule), *_rate_tables(alone, rule, None, positive).values()]


def _named(both: Mapping[str, Any]) -> dict[str, Any]:
    return dict(zip(RULE_NAMES, both.values(), strict=True))


def _overview(evaluations: Mapping[str, Evaluation], rule: DecisionRule) -> list[TextTable | str]:
    name, write = usefulness(rule)
    utilities = [
        "{} ({} to {})".format(*map(write, each.summary.loc["utility"]))
        for each in evaluations.values()
        if pd.notna(each.utility)
    ]
    header = ["For each person", *evaluations]
    caption = "How useful the rules are" if len(evaluations) > 1 else "How useful the rule is"
    useful = [TextTable(caption, header, [[name, *utilities]])] * bool(utilities)
    title = "The largest gap in rates between any two groups (0% is equal treatment)"
    return [*useful, *_gaps_tables(title, {key: each.gaps for key, each in evaluations.items()})]


def _guesses(rule: DecisionRule) -> list[str]:
    """Return the certificate's notes on a utility that no outcomes back."""
    notes = rule.certificate.notes if rule.certificate else ()
    return [note for note in notes if "the utility" in note]


def _meaning(promise: Promise) -> str:
    if isinstance(promise, Share):
        return f"The budget is that {promise.claim('')}."
    if promise.name == Ratio().name:
        return (
            "The impact ratio is the lowest group's rate of selection over the highest group's, "
            f"and is to be at least {promise.stated:g}."
        )
    within = f"with no group's rate under {promise.stated:g} of another's"
    if isinstance(promise, Gap):
        within = f"to within {100 * promise.at_most:g} percentage points"
    return f"{_asks(promise.criterion)}, {within}."


def _asks(criterion: str) -> str:
    return f"{wording.title(criterion)} asks that {CRITERIA[criterion].meaning}"


def _ratio(value: float) -> str:
    return wording.NO_DATA if pd.isna(value) else f"{value:.3f}"


def _rate_tables(
    evaluations: Mapping[str, Evaluation], rule: DecisionRule, outcome: Any, positive: Any
) -> dict[str, TextTable]:
    tables = {}
    for metric in next(iter(evaluations.values())).by_group.index.unique("metric"):
        each = [e.by_group.xs(metric, level="metric") for e in evaluations.values()]
        rows = [
            [str(group), wording.count(n), *(wording.interval(rates.iloc[i]) for rates in each)]
            for i, (group, n) in enumerate(each[0]["n"].items())
        ]
        title = _rate_title(metric, rule, outcome or "the outcome", positive)
        tables[metric] = TextTable(title, ["Group", "Cases", *evaluations], rows)
    return tables


def _gaps_tables(title: str, gaps: Mapping[str, pd.DataFrame]) -> list[TextTable]:
    """Return the gaps under each named rule, and apart from them any ratio or share."""
    rows = {
        name: [wording.title(name), *(wording.interval(g.loc[name], name) for g in gaps.values())]
        for name in [*gaps.values()][-1].index
    }
    others = [rows.pop(name) for name in [*rows] if name not in CRITERIA]
    tables = [
        TextTable(title, ["Criterion", *gaps], [*rows.values()]),
        TextTable("The other figures", ["Figure", *gaps], others),
    ]
    return [table for table in tables if table.rows]


def _rate_title(metric: str, rule: DecisionRule, outcome: Any, positive: Any) -> str:
    if metric in METRICS:
        value = "positive" if positive is None else positive
        given = {"any": "", "positive": f" when {outcome} is {value}"}
        when = given.get(METRICS[metric].given, f" when {outcome} is not {value}")
        selected = rule.payoffs.actions.labels[selection(rule, positive)]
        return f"Share who get the decision {selected}{when} ({wording.words(metric)})"
    form = f"P(decision | {outcome})" if " | " in metric else "P(decision)"
    return f"Share who get a decision, as {form}: {metric}"
