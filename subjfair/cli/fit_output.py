"""What `subjfair fit` prints, for a reader who knows neither paper or for a program."""

import warnings
from functools import partial
from math import isfinite
from typing import Any, NamedTuple

import pandas as pd

from subjfair.base import wording
from subjfair.base.errors import SubjfairWarning
from subjfair.base.wording import TextTable
from subjfair.beliefs.belief import Belief
from subjfair.cli.fit_input import Past
from subjfair.cli.printing import plain_values
from subjfair.rules.evaluating import findings
from subjfair.rules.evaluating.comparison import Comparison, compare_with_unconstrained
from subjfair.rules.evaluating.evaluation import Evaluation, evaluate
from subjfair.rules.kinds.base import DecisionRule
from subjfair.rules.kinds.cutoff import CutoffRule
from subjfair.rules.kinds.table import Rule
from subjfair.tables.column import as_label


class Fitted(NamedTuple):
    """A rule, and what is said of it."""

    rule: DecisionRule
    blocks: list[TextTable | str]  # for the terminal
    format: str  # of the JSON
    figures: dict[str, Any]
    for_report: dict[str, Any]


def of_scores(rule: DecisionRule, past: Past) -> Fitted:
    """Describe a rule on a score, the user's or the learner's, by its certificate."""
    roles = past.roles
    figures = {
        "model": "score" if roles.score else "learner",
        **_rule_as_json(rule),
        "cases": past.size,
        "features": [roles.score] if roles.score else past.features,
        "cutoffs": _cutoffs_as_json(rule) if isinstance(rule, CutoffRule) else None,
    }
    opening = f"Learned from {wording.counted(past.size)} in {len(past.groups)} groups."
    if roles.score is None:
        opening += f" Logistic regression predicts {roles.outcome} from {'; '.join(past.features)}."
    blocks = findings.rule_summary(rule)
    if rule.certificate:
        blocks.append(" ".join(["The promise assumes:", *rule.certificate.assumptions]))
    return Fitted(rule, [opening, *_spaced(blocks)], "fit_scores", figures, {})


def of_belief(kind: str, rule: DecisionRule, belief: Belief, past: Past, **shared: Any) -> Fitted:
    """Describe a belief's rule, after the checks on any chains."""
    fitted = _of_table(rule, belief, **shared) if isinstance(rule, Rule) else of_scores(rule, past)
    if (checks := getattr(belief, "diagnostics", None)) is None:
        return fitted
    rows = [
        [str(name), f"{r_hat:.3f}", f"{bulk:,.0f}", f"{tail:,.0f}"]
        for name, r_hat, bulk, tail in checks.table.itertuples()
    ]
    table = TextTable(checks.describe(), ["Quantity", "R-hat", "Bulk ESS", "Tail ESS"], rows)
    found = {"quantities": plain_values(checks.table, "index"), "divergences": checks.divergences}
    figures = fitted.figures | {"model": kind, "diagnostics": found}
    return fitted._replace(blocks=[table, "", *fitted.blocks], figures=figures)


def _of_table(rule: Rule, belief: Belief, **shared: Any) -> Fitted:
    """Describe a table beside the unconstrained one. `shared` also goes to the report."""
    comparison = compare_with_unconstrained(rule, belief, **shared)
    large = comparison.large_group_gaps or {}
    rules = {
        name: _evaluation_as_json(evaluation, large.get(name))
        for name, evaluation in comparison.evaluations.items()
    }
    figures = {
        "model": "table",
        **_rule_as_json(rule),
        "cases": belief.observed.table.sum(),
        "features": rule.cells.names,
        "bins": rule.bins,
        **rules,
        "small_groups": comparison.small_groups,
    }
    blocks = _table_in_words(belief, comparison)
    return Fitted(rule, blocks, "fit", figures, {"belief": belief, **shared})


def in_place_of_table(fitted: Fitted, free: DecisionRule, past: Past, **shared: Any) -> Fitted:
    """Give a learner's figures a table's keys, which a program that named no --model expects."""
    table, roles, small = past.table, past.roles, past.small_groups
    large = [group for group in past.groups if group not in small]
    measure = partial(
        evaluate,
        belief=past.for_learner,
        y_true=table[roles.outcome],
        sensitive_features=table[list(roles.sensitive)],
        criteria=fitted.rule.certificate.promises if fitted.rule.certificate else (),
        **past.row_keywords,
        **shared,
    )
    figures = fitted.figures | {"bins": {}, "small_groups": small}
    with warnings.catch_warnings(action="ignore", category=SubjfairWarning):  # Fitting gave them.
        for name, rule in (("unconstrained", free), ("fair", fitted.rule)):
            gaps = measure(rule=rule, groups=large).gaps if small and len(large) >= 2 else None
            figures[name] = _evaluation_as_json(measure(rule=rule), gaps)
    return fitted._replace(format="fit", figures=figures)


def _table_in_words(belief: Belief, comparison: Comparison) -> list[TextTable | str]:
    """Say what was fitted, then the utility, the gaps and each group's rates of both rules."""
    rule, credibility = comparison.rules["fair"], comparison.evaluations["fair"].credibility
    features = [
        f"{name} (in bins that end at {', '.join(str(as_label(edge)) for edge in edges)})"
        if (edges := rule.bins.get(name))
        else str(name)
        for name in rule.cells.names
    ]
    promise: list[TextTable | str] = [
        "This rule gives up some utility so that people with the same outcome are treated "
        "more alike across groups; --fairness-weight sets how much. It weighs groups by their "
        "size and promises no particular gap; --tolerance asks for that."
    ]
    if rule.certificate is not None:
        promise = [rule.certificate.describe(), *_spaced(findings.certified_gaps(rule.certificate))]
    return [
        f"Learned from {wording.counted(belief.observed.table.sum())} in "
        f"{len(belief.space.groups)} groups. The rule predicts {comparison.outcome} from "
        f"{'; '.join(features)}.\n",
        *promise,
        "\nThe unconstrained rule seeks utility alone. Each figure below is what these cases say "
        f"about the population, with its {wording.level(credibility)} interval in brackets. Both "
        "rules were chosen on the same cases, so the figures flatter them a little.",
        *findings.overview(comparison),
        "",
        *(f"{name}: {meaning}" for name, meaning in findings.criteria_explained(comparison)),
        *findings.rate_tables(comparison).values(),
    ]


def _spaced(blocks: list[TextTable | str]) -> list[TextTable | str]:
    return [f"\n{block}" if isinstance(block, str) else block for block in blocks]


def _rule_as_json(rule: DecisionRule) -> dict[str, Any]:
    certificate = rule.certificate and rule.certificate.to_document()
    return {"method": rule.method, "settings": rule.settings, "certificate": certificate}


def _cutoffs_as_json(rule: CutoffRule) -> list[dict[str, Any]]:
    """Keep every digit, since a score may equal its cut-off. JSON has no infinity."""
    return [
        {"group": group, "cutoff": cutoff if isfinite(cutoff) else str(cutoff)}
        for group, cutoff in zip(rule.groups.labels, rule.cutoffs.tolist(), strict=True)
    ]


def _evaluation_as_json(evaluation: Evaluation, large: pd.DataFrame | None) -> dict[str, Any]:
    """Return an evaluation as plain values. An undefined number is null."""
    summary = plain_values(evaluation.summary, "index")
    return {
        "utility": summary.pop("utility"),
        "dependence": summary.pop("dependence"),
        "gaps": summary,
        "by_group": plain_values(evaluation.by_group.reset_index(), "records"),
        "assumptions": evaluation.assumptions.to_document(),
        "large_group_gaps": None if large is None else plain_values(large, "index"),
    }
