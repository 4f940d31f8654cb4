"""The result of `subjfair fit`: a rule, and what it was learned from."""

from dataclasses import dataclass, replace
from pathlib import Path
from typing import Any

import pandas as pd

from subjfair.base.wording import counted
from subjfair.beliefs.belief import Belief
from subjfair.cli.fit_input import Past
from subjfair.mcmc.diagnostics import Diagnostics
from subjfair.presenting.blocks import Section
from subjfair.presenting.findings import Findings
from subjfair.presenting.result import DetailedResult
from subjfair.rules.kinds.base import DecisionRule
from subjfair.rules.kinds.table import Rule
from subjfair.rules.reviewing.comparison import compare_with_unconstrained
from subjfair.rules.reviewing.review import RuleReview
from subjfair.tables.column import as_label

# Every kind of rule has these keys, so that programs read one format.
_OF_SOME_KINDS: dict[str, Any] = {
    "cutoffs": None,
    "bins": {},
    "unconstrained": None,
    "fair": None,
    "small_groups": [],
}


@dataclass(frozen=True, eq=False, repr=False)
class Fitted(DetailedResult):
    """A rule of some `kind`, which was saved at `path`."""

    review: RuleReview
    kind: str
    past: Past
    diagnostics: Diagnostics | None
    path: Path

    @classmethod
    def of(
        cls,
        rule: DecisionRule,
        kind: str,
        past: Past,
        belief: Belief | None,
        path: Path,
        **judging: Any,
    ) -> "Fitted":
        """Set a table beside the unconstrained one. Any other rule has its certificate."""
        comparison = None
        if belief is not None and isinstance(rule, Rule):
            comparison = compare_with_unconstrained(rule, belief, **judging)
        diagnostics = getattr(belief, "diagnostics", None)
        return cls(RuleReview(rule, comparison), kind, past, diagnostics, path)

    def findings(self, hide_under: int = 0) -> Findings:
        """Return the rule's findings, with the checks on any chains."""
        found = self.review.findings(hide_under)
        sections = [*found.sections]
        checks = self.diagnostics
        if checks:
            sections = [section for section in sections if section.heading != "Diagnostics"]
            sections.append(Section("Diagnostics", checks.blocks))
        return replace(
            found,
            kind="fit",
            context=f"{self._learned_from()} {found.context}".strip(),
            sections=sections,
            data=lambda: {
                "rule": str(self.path),
                "model": self.kind,
                "cases": self.past.size,
                "features": self._features,
                **_OF_SOME_KINDS,
                **found.data(),
                "diagnostics": checks
                and {
                    "quantities": checks.table.to_dict("index"),
                    "divergences": checks.divergences,
                },
            },
            sampled=checks is not None,
        )

    def to_pandas(self) -> pd.DataFrame:
        """Return the rule's table."""
        return self.review.to_pandas()

    @property
    def _features(self) -> list[Any]:
        rule = self.review.rule
        score = self.past.roles.score
        if isinstance(rule, Rule):
            return rule.cells.names
        return [score] if score else self.past.features

    def _learned_from(self) -> str:
        past = self.past
        text = f"Learned from {counted(past.size)} in {len(past.groups)} groups."
        if past.roles.score:
            return text
        rule = self.review.rule
        bins = rule.bins if isinstance(rule, Rule) else {}
        features = []
        for name in self._features:
            edges = ", ".join(str(as_label(edge)) for edge in bins.get(name, ()))
            features.append(f"{name} (in bins that end at {edges})" if edges else str(name))
        model = "The rule" if isinstance(rule, Rule) else "Logistic regression"
        return f"{text} {model} predicts {past.roles.outcome} from {'; '.join(features)}."
