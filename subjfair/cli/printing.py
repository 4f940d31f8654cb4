"""Rules and their evaluations in a terminal, for a reader who knows neither paper."""

import json
from collections.abc import Iterable, Mapping, Sequence
from typing import Any

import pandas as pd
from rich import box
from rich.console import Console
from rich.table import Table
from rich.text import Text

from subjfair.auditing.group_wording import interval, some
from subjfair.base.display import printable
from subjfair.beliefs.belief import Belief
from subjfair.rules.comparison import ENOUGH_CASES, Comparison
from subjfair.rules.evaluation import Evaluation
from subjfair.rules.rule import Rule
from subjfair.tables.column import as_label

GAP_NAMES = {
    "demographic_parity": "all people (demographic parity)",
    "equal_opportunity": "positive cases (equal opportunity)",
    "equalized_odds": "cases of one outcome (equalized odds)",
}


def say(text: str = "", *, bold: bool = False) -> None:
    """Print a paragraph. Labels from the data stay text."""
    Console().print(Text(printable(text), style="bold" if bold else ""))


def show_table(title: str, header: Sequence[str], rows: Iterable[Sequence[str]]) -> None:
    """Print a table whose first column names its rows."""
    table = Table(box=box.SIMPLE_HEAD, show_edge=False, pad_edge=False)
    table.add_column(Text(header[0]), overflow="fold")
    for name in header[1:]:
        table.add_column(Text(name), justify="right", overflow="fold")
    for row in rows:
        table.add_row(*(Text(printable(cell)) for cell in row))
    say()
    say(title, bold=True)
    Console().print(table)


def amount(estimate: pd.Series) -> str:
    """Write a utility with its interval."""
    return "{:.3f} ({:.3f} to {:.3f})".format(*estimate[["mean", "lower", "upper"]])


def show_fit(belief: Belief, comparison: Comparison, positive: Any) -> None:
    """Print what was fitted, then the utility, the gaps and each group's rates of both rules."""
    both = list(comparison.evaluations.values())
    rule, outcome = comparison.rules["fair"], belief.space.outcomes.names[0]
    features = [
        f"{name} (in bins that end at {', '.join(str(as_label(edge)) for edge in edges)})"
        if (edges := rule.bins.get(name))
        else str(name)
        for name in rule.cells.names
    ]
    say(
        f"Learned from {belief.cases.table.sum():,.0f} cases in {len(belief.space.groups)} groups. "
        f"The rule predicts {outcome} from {'; '.join(features)}."
    )
    say(f"\n{_how_chosen(rule)}")
    say(
        "\nThe unconstrained rule seeks utility alone. Each figure is what these cases say about "
        f"the population, with its {100 * both[0].credibility:g}% interval in brackets. Both rules "
        "were chosen on the same cases, so the figures flatter them a little."
    )
    names = ["Unconstrained", "Fair rule"]
    accuracy = rule.payoffs.is_accuracy
    write, name = (interval, "Accuracy") if accuracy else (amount, "Utility")
    row = [name, *(write(each.summary.loc["utility"]) for each in both)]
    show_table("How useful the rules are, on average for each person", ["", *names], [row])

    if rule.certificate is not None:
        title = "The largest gap in rates between two of the groups that the promise compares"
        _show_gaps(title, {"Fair rule": rule.certificate.gaps})
    title = "The largest gap in rates between any two groups (0% is equal treatment)"
    _show_gaps(title, {name: each.gaps for name, each in zip(names, both, strict=True)})
    if comparison.small_groups:
        say(
            f"Groups with under {ENOUGH_CASES} cases of some outcome are so uncertain that they "
            f"widen these gaps for any rule: {some(comparison.small_groups)}."
        )
    if comparison.large_group_gaps:
        gaps = dict(zip(names, comparison.large_group_gaps.values(), strict=True))
        _show_gaps("The same gaps, between the other groups", gaps)

    for metric in both[0].by_group.index.unique("metric"):
        rates = [each.by_group.xs(metric, level="metric") for each in both]
        rows = (
            [str(group), f"{n:,.0f}", *(interval(table.iloc[i]) for table in rates)]
            for i, (group, n) in enumerate(rates[0]["n"].items())
        )
        show_table(_rate_title(metric, outcome, positive), ["Group", "Cases", *names], rows)


def _evaluation_as_json(evaluation: Evaluation) -> dict[str, Any]:
    """Return an evaluation as plain values. An undefined number is null."""
    summary = _plain(evaluation.summary, "index")
    return {
        "utility": summary.pop("utility"),
        "dependence": summary.pop("dependence"),
        "gaps": summary,
        "by_group": _plain(evaluation.by_group.reset_index(), "records"),
    }


def fit_as_json(belief: Belief, comparison: Comparison) -> dict[str, Any]:
    """Return what `show_fit` prints, as plain values."""
    rule = comparison.rules["fair"]
    large = comparison.large_group_gaps or {}
    rules = {
        name: _evaluation_as_json(evaluation)
        | {"large_group_gaps": _plain(large[name], "index") if large else None}
        for name, evaluation in comparison.evaluations.items()
    }
    return {
        "method": rule.method,
        "settings": rule.settings,
        "certificate": rule.certificate and rule.certificate.to_document(),
        "cases": belief.cases.table.sum(),
        "features": rule.cells.names,
        "bins": rule.bins,
        **rules,
        "small_groups": comparison.small_groups,
    }


def _how_chosen(rule: Rule) -> str:
    if rule.certificate is not None:
        return rule.certificate.describe()
    return (
        "The fair rule gives up some utility so that people with the same outcome are treated "
        "more alike across groups; --fairness-weight sets how much. It "
        "weighs groups by their size and promises no particular gap; --tolerance asks for that."
    )


def _plain(table: pd.DataFrame, orient: str) -> Any:
    return json.loads(table.to_json(orient=orient, double_precision=15))


def _show_gaps(title: str, gaps: Mapping[str, pd.DataFrame]) -> None:
    criteria = next(iter(gaps.values())).index
    rows = ([GAP_NAMES[c], *(interval(each.loc[c]) for each in gaps.values())] for c in criteria)
    show_table(title, ["Among", *gaps], rows)


def _rate_title(metric: str, outcome: Any, positive: Any) -> str:
    given = f"Share who get the decision {positive}"
    titles = {
        "selection_rate": f"{given} (selection rate)",
        "true_positive_rate": f"{given} when {outcome} is {positive} (true positive rate)",
        "false_positive_rate": f"{given} when {outcome} is not {positive} (false positive rate)",
    }
    form = f"P(decision | {outcome})" if " | " in metric else "P(decision)"
    return titles.get(metric, f"Share who get a decision, as {form}: {metric}")
