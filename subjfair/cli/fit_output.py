"""What `subjfair fit` prints, for a reader who knows neither paper or for a program."""

from typing import Any

from subjfair.base import wording
from subjfair.beliefs.belief import Belief
from subjfair.cli.printing import plain_values, say, show
from subjfair.rules.evaluating import findings
from subjfair.rules.evaluating.comparison import Comparison
from subjfair.rules.evaluating.evaluation import Evaluation
from subjfair.tables.column import as_label


def show_fit(belief: Belief, comparison: Comparison) -> None:
    """Print what was fitted, then the utility, the gaps and each group's rates of both rules."""
    rule, credibility = comparison.rules["fair"], comparison.evaluations["fair"].credibility
    features = [
        f"{name} (in bins that end at {', '.join(str(as_label(edge)) for edge in edges)})"
        if (edges := rule.bins.get(name))
        else str(name)
        for name in rule.cells.names
    ]
    say(
        f"Learned from {wording.counted(belief.observed.table.sum())} in "
        f"{len(belief.space.groups)} groups. The rule predicts {comparison.outcome} from "
        f"{'; '.join(features)}.\n"
    )
    if rule.certificate is None:
        say(
            "This rule gives up some utility so that people with the same outcome are treated "
            "more alike across groups; --fairness-weight sets how much. It weighs groups by their "
            "size and promises no particular gap; --tolerance asks for that."
        )
    else:
        show(rule.certificate.describe(), *findings.certified_gaps(rule.certificate))
    say(
        "\nThe unconstrained rule seeks utility alone. Each figure below is what these cases say "
        f"about the population, with its {wording.level(credibility)} interval in brackets. Both "
        "rules were chosen on the same cases, so the figures flatter them a little."
    )
    show(*findings.overview(comparison), "")
    show(*(f"{name}: {meaning}" for name, meaning in findings.criteria_explained(comparison)))
    show(*findings.rate_tables(comparison).values())


def fit_as_json(belief: Belief, comparison: Comparison) -> dict[str, Any]:
    """Return what `show_fit` prints, as plain values."""
    rule = comparison.rules["fair"]
    large = comparison.large_group_gaps or {}
    rules = {
        name: _evaluation_as_json(evaluation)
        | {"large_group_gaps": plain_values(large[name], "index") if large else None}
        for name, evaluation in comparison.evaluations.items()
    }
    return {
        "method": rule.method,
        "settings": rule.settings,
        "certificate": rule.certificate and rule.certificate.to_document(),
        "cases": belief.observed.table.sum(),
        "features": rule.cells.names,
        "bins": rule.bins,
        **rules,
        "small_groups": comparison.small_groups,
    }


def _evaluation_as_json(evaluation: Evaluation) -> dict[str, Any]:
    """Return an evaluation as plain values. An undefined number is null."""
    summary = plain_values(evaluation.summary, "index")
    return {
        "utility": summary.pop("utility"),
        "dependence": summary.pop("dependence"),
        "gaps": summary,
        "by_group": plain_values(evaluation.by_group.reset_index(), "records"),
    }
