"""The report of a rule: what it is, what it promises, and what it does to people."""

from dataclasses import replace
from typing import Any

import numpy as np

from subjfair.base import wording
from subjfair.base.errors import InputError
from subjfair.base.wording import TextTable
from subjfair.beliefs.belief import Belief
from subjfair.plots.rules import draw_selection
from subjfair.report import assumptions, belief_sections, small_groups
from subjfair.report.hiding import Hidden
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

_TITLE = "A decision rule and its fairness"


def rule_page(rule: DecisionRule, hide_under: int) -> Page:
    """Lay a rule out from its certificate alone."""
    if not (promise := rule.certificate):
        raise InputError(
            "This rule has no certificate, so its report needs belief=, the belief to judge it by."
        )
    context = (
        "The promise is about everyone whom the rule will decide on, not only the past cases that "
        "it was made from. The other figures are estimates from those cases."
    )
    hidden = small_groups.in_rule(promise, None, hide_under)
    sections = [
        *_own_sections(rule, promise.effects, hidden),
        _assumptions(rule),
        repeat_section(_facts(rule), mcmc=False, data=False),
    ]
    page = Page(_TITLE, promise.promise, context, _warnings(rule, promise.effects), sections)
    return hidden.explained(page, hide_under)


def judged_rule_page(
    rule: DecisionRule,
    belief: Belief,
    positive: Any,
    credibility: float | None,
    seed: int,
    hide_under: int,
) -> Page:
    """Lay a rule out beside the one that seeks utility alone, as a belief sees both."""
    promise, space = rule.certificate, belief.space
    if credibility is None:
        credibility = promise.credibility if promise else 0.95
    comparison = compare_with_unconstrained(
        rule, belief, positive=positive, credibility=credibility, rng=seed
    )
    hidden = small_groups.in_rule(promise, belief, hide_under)
    facts = [*_facts(rule), *belief_sections.facts(belief, credibility, seed, hidden)]
    # A table or a formula does not record these unless it was certified.
    known: dict[str, Any] = {"positive": comparison.positive}
    if rule.levels and space.groups.among(rule.levels):
        known["reads_group"] = True
    rule = replace(rule, settings={**known, **rule.settings})  # type: ignore[type-var]
    effects = (promise and promise.effects) or effects_in(rule, belief)
    sections = [
        *_own_sections(rule, effects, hidden),
        *belief_sections.compared(belief, comparison, seed, hidden),
        _assumptions(rule, hidden.rows(belief_sections.model(belief))),
        belief_sections.diagnostics(rule, belief),
        repeat_section(facts, mcmc=getattr(belief, "diagnostics", None) is not None),
    ]
    denied = comparison.evaluations["fair"].caveats
    doubts = [*denied, *belief.observed.caveats, *belief.caveats, *_warnings(rule, effects)]
    verdict = promise.promise if promise else belief_sections.verdict(comparison, hidden)
    page = Page(
        _TITLE,
        verdict,
        belief_sections.context(belief, comparison),
        [*dict.fromkeys(doubts)],
        sections,
    )
    return hidden.explained(page, hide_under)


def with_later_cases(
    page: Page, rule: DecisionRule, evaluation: Evaluation, hide_under: int
) -> Page:
    """Add what further cases show of the rule, after its own sections, and their doubts first."""
    text = (
        "Each figure here is what further cases say of the population, with its "
        f"{wording.level(evaluation.credibility)} interval."
    )
    hidden = small_groups.in_evaluation(evaluation, hide_under)
    blocks = [text, *map(hidden.block, findings.evaluation_summary(rule, evaluation))]
    if hidden:
        blocks.append(f"The rates of groups under {hide_under} are hidden, and so are the gaps.")
    later = Section(
        "On further cases", [*blocks, *assumptions.listed(evaluation.assumptions, hidden.text)]
    )
    at = [section.heading for section in page.sections].index(assumptions.HEADING)
    sections = [*page.sections[:at], later, *page.sections[at:]]
    doubts = map(hidden.text, evaluation.caveats)
    return page._replace(sections=sections, warnings=[*doubts, *page.warnings])


def _warnings(rule: DecisionRule, effects: Effects | None) -> list[str]:
    return findings.warnings_of(rule, effects) + [READS_GROUP] * reads_group(rule)


def _own_sections(rule: DecisionRule, effects: Effects | None, hidden: Hidden) -> list[Section]:
    sections = [Section("The rule", the_rule(rule))]
    if promise := rule.certificate:
        sections.append(
            Section("The certificate", [*map(hidden.block, findings.certified_gaps(promise))])
        )
        sections.append(Section("What the promise costs", [findings.cost(rule, promise)]))
    if effects:
        sections.append(_who_is_selected(rule, effects, hidden))
    if law := use_of_group(rule):
        sections.append(Section("The group and the law", law))
    return sections


def _who_is_selected(rule: DecisionRule, effects: Effects, hidden: Hidden) -> Section:
    table = effects.by_group.copy()
    if hidden:  # A ratio to a hidden rate would give that rate away.
        for when in ("before", "after"):
            table[f"ratio_{when}"] = table[when] / hidden.frame(table)[when].max()
    said = findings.who_is_selected(rule, replace(effects, by_group=table))
    blocks: list[Block] = [*map(hidden.block, said)]
    shown = replace(effects, by_group=hidden.frame(table))
    if 0 < len(shown.by_group) <= MOST_PLOTTED_GROUPS:
        caption = "Each group's selection rate and impact ratio, before and after."
        blocks.insert(2, picture(lambda: draw_selection(shown), caption))
    if hidden:
        blocks.append("The ratios are to the highest rate that is shown.")
    return Section("Who is selected", blocks)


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
    return Section(assumptions.HEADING, [Bullets(points), values, *more])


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
