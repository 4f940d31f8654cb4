"""The rule itself in plain words: who gets which decision, and what part the group plays."""

import numpy as np

from subjfair.base import wording
from subjfair.base.checks import listing
from subjfair.base.wording import TextTable
from subjfair.promises.promise import Parity
from subjfair.rules.kinds.base import DecisionRule
from subjfair.rules.kinds.cutoff import CutoffRule, ModelScore
from subjfair.rules.kinds.mixture import MixtureRule
from subjfair.rules.kinds.table import Rule

_MOST_ROWS = 40

READS_GROUP = (
    "This rule reads each person's group, so people who are otherwise alike can get different "
    "decisions. That is unlawful in some places."
)
PROXY = (
    "This rule moves people's {} by what their features say of their group. That makes the "
    "features a proxy for the group, and the law may treat it like reading the group itself."
)
LAW = (
    "Different cut-offs by race or sex are unlawful in some places. In the United States that "
    "includes tests for hiring (Civil Rights Act of 1991, 42 U.S.C. § 2000e-2(l)) and credit (the "
    "Equal Credit Opportunity Act and Regulation B). That is why a rule is blind to the group "
    "unless it is asked to read it. This is not legal advice."
)


def reads_group(rule: DecisionRule) -> bool:
    """Say whether a rule is known to read the group, by itself or among its features."""
    return bool(getattr(rule, "group_aware", False) or rule.settings.get("reads_group"))


def use_of_group(rule: DecisionRule) -> list[str]:
    """Say if the group or a proxy for it moves decisions, and what the law makes of that."""
    if reads_group(rule):
        return [READS_GROUP, LAW]
    if isinstance(rule, CutoffRule):
        return [PROXY.format("cut-offs"), LAW] if len(set(rule.values)) > 1 else []
    moved = rule.settings.get("fairness_weight")
    if (promise := rule.certificate) and not rule.settings.get("monotone"):
        moved = promise.constrained and any(isinstance(p, Parity) for p in promise.promises)
    return [PROXY.format("odds"), LAW] if moved else []


def the_rule(rule: DecisionRule) -> list[TextTable | str]:
    """Say how a rule decides, and set it out in a table."""
    if isinstance(rule, CutoffRule):
        return _cutoffs(rule)
    if isinstance(rule, Rule):
        return _table(rule)
    table = rule.to_pandas()
    if isinstance(rule, MixtureRule):
        text = (
            "A model scores each person. Their chance of each decision is the average of what the "
            "parts below give them, and the decision is drawn with that chance. A hard threshold "
            "gives the decision that the score favours. A soft threshold is a sliding scale, "
            f"tuned to keep the promise.{_features(rule)}"
        )
        rows = [
            [part[0].upper() + part[1:], wording.share(w)] for part, w in table["weight"].items()
        ]
        return [text, _abridged("The parts of the rule", ["Part", "Weight"], rows)]
    text = (
        "Each term pushes towards each decision, and the decision is drawn with chances that grow "
        "with the sum of its pushes. A number's term is one standard deviation of it."
    )
    rows = [[str(term), *(f"{push:+.3f}" for push in row)] for term, *row in table.itertuples()]
    return [text, _abridged("Each term's push, in log odds", ["Term", *_decisions(rule)], rows)]


def _cutoffs(rule: CutoffRule) -> list[TextTable | str]:
    side = "below" if rule.lower_is_better else "above"
    chosen, other = (rule.payoffs.actions.labels[at] for at in (rule.selected, 1 - rule.selected))
    cutoffs, whose = rule.cutoffs.to_dict(), "their group's cut-off"
    heading = "Group"
    if len(set(rule.values)) == 1:
        cutoffs, whose = {"Everyone": rule.values[0]}, "the cut-off, which is the same for everyone"
    elif not rule.group_aware:
        heading = "If the features left no doubt of the group"
        whose = (
            "their own cut-off. That is the average of the groups' cut-offs, weighted by how "
            "likely their features make each group"
        )

    def who(cutoff: float) -> str:
        if np.isinf(cutoff):
            return "all" if (cutoff > 0) == rule.lower_is_better else "none"
        return f"{cutoff:,.8g} or {side}"

    text = (
        f"A person gets the decision {chosen!r} if their score is at or {side} {whose}. Everyone "
        f"else gets the decision {other!r}.{_score(rule)}"
    )
    rows = [[str(group), who(cutoff)] for group, cutoff in cutoffs.items()]
    return [text, TextTable("The cut-offs", [heading, "Scores that are selected"], rows)]


def _score(rule: CutoffRule) -> str:
    if not isinstance(rule.source, ModelScore):
        return "" if rule.source is None else f" The score is the column {rule.source!r}."
    weights = rule.source.weights
    if sorted(weights) != [0, 1] or "stakes" in rule.settings:
        return " The score is what a model expects to gain by selecting them." + _features(rule)
    outcome = rule.payoffs.outcomes.labels[weights.argmax()]
    text = f" The score is a model's estimate of their chance of the outcome {outcome!r}."
    return text + _features(rule)


def _features(rule: DecisionRule) -> str:
    named = [name for name in rule.levels if isinstance(name, str)]
    return f" The rule reads {listing(named, most=_MOST_ROWS)}." if named else ""


def _table(rule: Rule) -> list[TextTable | str]:
    if rule.formula:  # Its table is of real people, whom a report must not show.
        return [
            "The rule works out each person's chance of each decision from "
            f"{rule.formula.regression.source} of the outcome, and draws one.{_features(rule)}"
        ]
    names = rule.cells.names if rule.cells.is_named else ["features"]
    text = (
        f"The rule looks a person up by their {wording.joined(names)}, and draws the decision with "
        "the chances in their row."
    )
    labels, policy = rule.cells.labels, [*rule.policy[: _MOST_ROWS + 1]]
    if not rule.cells.is_complete:
        labels, policy = ["Any combination not listed", *labels], [rule.fallback, *policy]
    rows = [
        [str(label), *map(wording.share, odds)] for label, odds in zip(labels, policy, strict=False)
    ]
    header = [" / ".join(map(str, names)), *_decisions(rule)]
    return [text, _abridged("The chance of each decision", header, rows, len(labels))]


def _decisions(rule: DecisionRule) -> list[str]:
    return [f"Decision {action}" for action in rule.payoffs.actions.labels]


def _abridged(title: str, header: list[str], rows: list[list[str]], total: int = 0) -> TextTable:
    if len(rows) > _MOST_ROWS:
        title += f" (the first {_MOST_ROWS} of {total or len(rows):,} rows)"
    return TextTable(title, header, rows[:_MOST_ROWS])
