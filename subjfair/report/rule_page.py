"""The report of a rule: what it is, what it promises, and what it does to people."""

from dataclasses import replace
from typing import Any

import numpy as np

from subjfair.base import wording
from subjfair.base.errors import InputError
from subjfair.base.wording import TextTable
from subjfair.beliefs.belief import Belief
from subjfair.plots.rules import draw_selection
from subjfair.report import assumptions, belief_sections
from subjfair.report.page import (
    MOST_PLOTTED_GROUPS,
    Block,
    Bullets,
    Page,
    Section,
    fingerprint,
    picture,
    repeat_section,
)
from subjfair.rules.effects import Effects
from subjfair.rules.evaluating import findings
from subjfair.rules.evaluating.comparison import compare_with_unconstrained, effects_in
from subjfair.rules.evaluating.evaluation import Evaluation
from subjfair.rules.evaluating.statement import READS_GROUP, reads_group, the_rule, use_of_group
from subjfair.rules.kinds.base import DecisionRule
from subjfair.rules.kinds.cutoff import ModelScore
from subjfair.rules.kinds.mixture import MixtureRule
from subjfair.rules.kinds.table import Rule

_TITLE, _ASSUMES = "A decision rule and its fairness", "What this assumes"


def rule_page(rule: DecisionRule) -> Page:
    """Lay a rule out from its certificate alone."""
    if not (promise := rule.certificate):
        raise InputError(
            "This rule has no certificate, so its report needs belief=, the belief to judge it by."
        )
    context = (
        "The promise is about everyone whom the rule will decide on, not only the past cases that "
        "it was made from. The other figures are estimates from those cases."
    )
    sections = [
        *_own_sections(rule, promise.effects),
        _assumptions(rule),
        repeat_section(_facts(rule), mcmc=False, data=False),
    ]
    return Page(_TITLE, promise.promise, context, _warnings(rule, promise.effects), sections)


def judged_rule_page(
    rule: DecisionRule, belief: Belief, positive: Any, credibility: float | None, seed: int
) -> Page:
    """Lay a rule out beside the one that seeks utility alone, as a belief sees both."""
    promise, space = rule.certificate, belief.space
    if credibility is None:
        credibility = promise.credibility if promise else 0.95
    comparison = compare_with_unconstrained(
        rule, belief, positive=positive, credibility=credibility, rng=seed
    )
    facts = [*_facts(rule), *belief_sections.facts(belief, credibility, seed)]
    # A table or a formula does not record these unless it was certified.
    known: dict[str, Any] = {"positive": comparison.positive}
    if rule.levels and space.groups.among(rule.levels):
        known["reads_group"] = True
    rule = replace(rule, settings={**known, **rule.settings})  # type: ignore[type-var]
    effects = (promise and promise.effects) or effects_in(rule, belief)
    sections = [
        *_own_sections(rule, effects),
        *belief_sections.compared(belief, comparison, seed),
        _assumptions(rule, belief_sections.model(belief)),
        belief_sections.diagnostics(rule, belief),
        repeat_section(facts, mcmc=getattr(belief, "diagnostics", None) is not None),
    ]
    denied = comparison.evaluations["fair"].caveats
    doubts = [*denied, *belief.observed.caveats, *belief.caveats, *_warnings(rule, effects)]
    verdict = promise.promise if promise else belief_sections.verdict(comparison)
    return Page(
        _TITLE,
        verdict,
        belief_sections.context(belief, comparison),
        [*dict.fromkeys(doubts)],
        sections,
    )


def with_later_cases(page: Page, rule: DecisionRule, evaluation: Evaluation) -> Page:
    """Add what further cases show of the rule, after its own sections, and their doubts first."""
    text = (
        "Each figure here is what further cases say of the population, with its "
        f"{wording.level(evaluation.credibility)} interval."
    )
    later = Section("On further cases", [text, *findings.evaluation_summary(rule, evaluation)])
    at = [section.heading for section in page.sections].index(_ASSUMES)
    sections = [*page.sections[:at], later, *page.sections[at:]]
    return page._replace(sections=sections, warnings=[*evaluation.caveats, *page.warnings])


def _warnings(rule: DecisionRule, effects: Effects | None) -> list[str]:
    return findings.warnings_of(rule, effects) + [READS_GROUP] * reads_group(rule)


def _own_sections(rule: DecisionRule, effects: Effects | None) -> list[Section]:
    sections = [Section("The rule", the_rule(rule))]
    if promise := rule.certificate:
        sections.append(Section("The certificate", findings.certified_gaps(promise)))
        sections.append(Section("What the promise costs", [findings.cost(rule, promise)]))
    if effects:
        blocks: list[Block] = [*findings.who_is_selected(rule, effects)]
        if len(effects.by_group) <= MOST_PLOTTED_GROUPS:
            caption = "Each group's selection rate and impact ratio, before and after."
            blocks.insert(2, picture(lambda: draw_selection(effects), caption))
        sections.append(Section("Who is selected", blocks))
    if law := use_of_group(rule):
        sections.append(Section("The group and the law", law))
    return sections


def _assumptions(rule: DecisionRule, *more: Block) -> Section:
    promise = rule.certificate
    points = [*promise.assumptions] if promise else [assumptions.SAMPLE, assumptions.OUTCOMES]
    if (rule.policy.max(axis=1) < 1 - 1e-6).any() if isinstance(rule, Rule) else not promise:
        points.append(
            "Some decisions are drawn at random, so two people with the same features can get "
            "different ones."
        )
    points += [
        "Estimates from the cases that the rule was chosen on can flatter it, since it was tuned "
        "to their noise. Only a certified rule's promise allows for that.",
        assumptions.SCOPE,
    ]
    utility = rule.utility
    values = TextTable(
        "The utility of each decision, which the rule was chosen by",
        ["Outcome", *(f"Decision {action}" for action in utility.columns)],
        [[str(outcome), *(f"{u:g}" for u in row)] for outcome, *row in utility.itertuples()],
    )
    return Section(_ASSUMES, [Bullets(points), values, *more])


def _facts(rule: DecisionRule) -> list[tuple[str, str]]:
    settings = "".join(
        f", {wording.words(name)} {f'{value:g}' if isinstance(value, float) else value}"
        for name, value in rule.settings.items()
    )
    facts = [("Rule", f"{rule.method}{settings}")]
    if not isinstance(rule, MixtureRule) and not isinstance(getattr(rule, "source", 0), ModelScore):
        table = rule.to_pandas()  # With no model behind it, this is the whole rule.
        labels = rule.cells.labels if isinstance(rule, Rule) else table.index.tolist()
        facts.append(("Rule fingerprint", fingerprint(labels, np.round(table.to_numpy(), 6))))
    return facts
