"""A rule's findings, with what a belief and further cases add to them."""

from collections.abc import Iterator
from dataclasses import dataclass, replace
from functools import partial

import pandas as pd

from subjfair.base.wording import joined, level
from subjfair.presenting.blocks import Block, Section
from subjfair.presenting.closing import listed_assumptions
from subjfair.presenting.findings import Findings
from subjfair.presenting.hiding import Hidden
from subjfair.presenting.result import DetailedResult
from subjfair.rules.evaluating.result import Evaluation, gaps_tables, rate_blocks, utility_table
from subjfair.rules.kinds.base import DecisionRule
from subjfair.rules.kinds.findings import usefulness
from subjfair.rules.reviewing.comparison import Comparison
from subjfair.rules.reviewing.in_belief import rate_title, with_belief


@dataclass(frozen=True, eq=False, repr=False)
class RuleReview(DetailedResult):
    """A rule, its `comparison` with the unconstrained one, and its evaluation on `later` cases."""

    rule: DecisionRule
    comparison: Comparison | None = None
    later: Evaluation | None = None

    def findings(self, hide_under: int = 0) -> Findings:
        """Return the rule's own findings, and then the others."""
        if self.comparison:
            found = with_belief(self.rule, self.comparison, hide_under)
        else:
            found = self.rule.findings(hide_under)
        if self.later is None:
            return found
        hidden = self.later.findings(hide_under).hidden
        blocks = partial(_on_further_cases, self.rule, self.later, hidden, hide_under)
        return replace(
            found,
            warnings=[*self.later.caveats_without(hidden), *found.warnings],
            sections=[*found.sections, Section("On further cases", blocks)],
        )

    def to_pandas(self) -> pd.DataFrame:
        """Return the rule's table."""
        return self.rule.to_pandas()


def _on_further_cases(
    rule: DecisionRule, later: Evaluation, hidden: Hidden, hide_under: int
) -> Iterator[Block]:
    yield (
        "Each figure here is what further cases say of the population, with its "
        f"{level(later.credibility)} interval."
    )
    if later.strata:
        yield f"Gaps and ratios are within {joined(later.strata)}, and rates overall."
    own = {"This rule": later}
    yield utility_table(own, *usefulness(rule))
    yield from gaps_tables(later.gaps_title, {"This rule": later.gaps}, hidden)
    labels = rule.payoffs.labels(rule.positive_outcome())
    positive = None if labels.positive is None else labels.outcomes[labels.positive]
    yield from rate_blocks(own, hidden, partial(rate_title, rule, "the outcome", positive))
    if hidden:
        yield f"The rates of groups under {hide_under} are hidden, and so are the gaps."
    yield listed_assumptions(later.assumptions, hidden)
