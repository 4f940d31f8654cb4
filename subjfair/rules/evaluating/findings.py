"""A rule beside the unconstrained one in plain words, the same in the terminal and the report."""

from collections.abc import Callable, Mapping

import pandas as pd

from subjfair.base import wording
from subjfair.base.wording import ENOUGH_CASES, TextTable
from subjfair.promises.criteria import CRITERIA, METRICS
from subjfair.rules.certificate import Certificate
from subjfair.rules.evaluating.comparison import Comparison
from subjfair.rules.kinds.table import Rule

RULE_NAMES = ("Unconstrained", "This rule")


def usefulness(rule: Rule) -> tuple[str, Callable[[float], str]]:
    """Return the name of the rule's utility, and how to write it."""
    return ("Accuracy", wording.share) if rule.payoffs.is_accuracy else ("Utility", "{:.3f}".format)


def certified_gaps(promise: Certificate) -> list[TextTable | str]:
    """Return each gap as it was certified."""
    rows = [
        [
            wording.title(criterion) + (" (promised)" if criterion == promise.criterion else ""),
            wording.interval(gap),
            wording.share(gap["bound"]),
            wording.share(gap["probability"]),
        ]
        for criterion, gap in promise.gaps.iterrows()
    ]
    bound = f"At most ({wording.level(promise.credibility)} sure)"
    header = ["Criterion", "Gap", bound, "Chance within the tolerance"]
    table = TextTable("The gaps as certified, between the groups in the promise", header, rows)
    note = (
        "The certificate also tests the rule on cases that played no part in choosing it, so its "
        "gaps can be larger than the plain estimates below."
    )
    return [table, note] if promise.basis == "cross-fitting" else [table]


def overview(comparison: Comparison) -> list[TextTable | str]:
    """Return both rules' utility and gaps, and what small groups do to the gaps."""
    name, write = usefulness(comparison.rules["fair"])
    both = comparison.evaluations
    utilities = [
        "{} ({} to {})".format(*map(write, each.summary.loc["utility"])) for each in both.values()
    ]
    title = "The largest gap in rates between any two groups (0% is equal treatment)"
    blocks: list[TextTable | str] = [
        TextTable(
            "How useful the rules are", ["For each person", *RULE_NAMES], [[name, *utilities]]
        ),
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
    return blocks


def criteria_explained(comparison: Comparison) -> list[tuple[str, str]]:
    """Return each criterion of the gaps, with what it asks."""
    return [
        (wording.title(criterion), f"Asks that {CRITERIA[criterion].meaning}.")
        for criterion in comparison.evaluations["fair"].gaps.index
    ]


def rate_tables(comparison: Comparison) -> dict[str, TextTable]:
    """Return each metric by group, under both rules."""
    tables = {}
    for metric in comparison.evaluations["fair"].by_group.index.unique("metric"):
        both = [e.by_group.xs(metric, level="metric") for e in comparison.evaluations.values()]
        rows = [
            [str(group), wording.count(n), *(wording.interval(rates.iloc[i]) for rates in both)]
            for i, (group, n) in enumerate(both[0]["n"].items())
        ]
        header = ["Group", "Cases", *RULE_NAMES]
        tables[metric] = TextTable(_rate_title(metric, comparison), header, rows)
    return tables


def _gaps_table(title: str, gaps: Mapping[str, pd.DataFrame]) -> TextTable:
    rows = [
        [wording.title(criterion), *(wording.interval(g.loc[criterion]) for g in gaps.values())]
        for criterion in gaps["fair"].index
    ]
    return TextTable(title, ["Criterion", *RULE_NAMES], rows)


def _rate_title(metric: str, comparison: Comparison) -> str:
    outcome = comparison.outcome or "the outcome"
    if metric in METRICS:
        given = {"any": "", "positive": f" when {outcome} is {comparison.positive}"}
        when = given.get(METRICS[metric].given, f" when {outcome} is not {comparison.positive}")
        return f"Share who get the decision {comparison.positive}{when} ({wording.words(metric)})"
    form = f"P(decision | {outcome})" if " | " in metric else "P(decision)"
    return f"Share who get a decision, as {form}: {metric}"
