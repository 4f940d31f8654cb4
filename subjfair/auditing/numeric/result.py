"""The findings that audits of scores and of amounts have alike."""

from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass, replace
from functools import partial
from typing import Any

import pandas as pd

from subjfair.auditing.audited import Audited
from subjfair.auditing.contrasts import bound_fields, verdict_field
from subjfair.base.types import FloatArray
from subjfair.base.wording import counted, joined, level, spelled
from subjfair.evidence.base import CONTRASTS
from subjfair.evidence.bracket import ENDS
from subjfair.presenting import charts, units
from subjfair.presenting.blocks import Block, Field, Section, Table
from subjfair.presenting.common import CASES, CRITERION, assumed_of_cases, group_field, with_figures
from subjfair.presenting.findings import Findings
from subjfair.presenting.hiding import Hidden, Sum, with_complements
from subjfair.promises.promise import Promise
from subjfair.tables.assumptions import CODES, Assumption, Assumptions
from subjfair.tables.cases import Cases
from subjfair.tables.column import MISSING
from subjfair.tables.scope import Scope

_VERBS = {"exceeds": "exceeds it in", "within": "is within it in", "undecided": "is undecided in"}
_ENDS = [Field(end.title(), end, units.NUMBER) for end in ENDS]
_SIGNIFICANCE = {
    "p_value": Field("p-value", "p_value", units.P_VALUE),
    "shortfall": Field("Shortfall", "shortfall", units.NUMBER),
}


@dataclass(frozen=True, eq=False, repr=False, kw_only=True)
class NumericAudit(Audited):
    """What an audit of numbers found."""

    by_group: pd.DataFrame
    gaps: pd.DataFrame
    against_reference: pd.DataFrame | None
    tolerance: float | None
    people: FloatArray  # in each listed group, whatever their weights or their rows
    assumed: list[str]  # by any verdict
    reading: list[str]  # how the rows were read
    scope: Scope  # whom the gaps compare
    is_part: bool  # Whether it is shown beside other classes, which give its totals away.

    def to_pandas(self) -> pd.DataFrame:
        """Return `gaps`."""
        return self.gaps.copy()

    @property
    def _has_ends(self) -> bool:
        """Whether each figure is given at the two ends of a proxy's bracket."""
        return ENDS[0] in self.gaps

    @property
    def _estimates(self) -> list[str]:
        return [*ENDS] if self._has_ends else ["observed"]

    @property
    def _between(self) -> str:
        """Whom a gap is between."""
        if self.scope.reference is None:
            return "between two groups"
        return f"against {self.groups.called(self.groups.names[0])}"

    def _hidden_groups(self, under: int) -> Hidden:
        """Hide the small groups, and any that would give them away by subtraction."""
        hidden = Hidden.among(self.groups, self.people, under)
        if not self.is_part:
            return hidden
        sizes = dict(zip(self.groups.names, self.people.tolist(), strict=True))
        # People of unknown group cannot be told by their row, so no other is hidden for their sake.
        known = [group for group in hidden.groups if group != MISSING]
        found = {*hidden.groups, *with_complements(known, sizes, [Sum(None, [*sizes])], under)}
        groups = {group: size for group, size in sizes.items() if group in found}
        return replace(hidden, groups=groups, gaps=not found.isdisjoint(self.groups.compared))

    def _findings(
        self,
        hidden: Hidden,
        *,
        kind: str,
        title: str,
        verdicts: Sequence[str],
        sections: Sequence[Section],
        assumed: Sequence[str] = (),
        context: Sequence[str] = (),
        settings: Mapping[str, Any] | None = None,
        data: Mapping[str, Any] | None = None,
    ) -> Findings:
        """Add what both audits say to the `verdicts` and the other parts that are one's own."""
        assumes = f"The figures assume that {joined([*self.assumed, *assumed])}."
        has_outcomes = not {"auc", "bias"}.isdisjoint(self.by_group.index.unique("metric"))
        figures = self.by_group[["n", *self._estimates]].to_numpy()
        return Findings(
            kind=kind,
            title=title,
            headline=" ".join([*verdicts, *self.groups.scope(), assumes, *self.caveats]),
            context=" ".join([*self.reading, *context]),
            sections=[*sections, Section("By group", partial(self._by_group, hidden))],
            caveats=self.caveats,
            assumptions=self.assumptions,
            assumed=assumed_of_cases(outcomes=has_outcomes),
            settings={
                "tolerance": self.tolerance,
                "credibility": self.credibility,
                **(settings or {}),
            },
            columns=self.columns,
            data=lambda: {
                "cases": self.groups.sizes.sum(),
                "unknown": self.groups.unknown,
                "left_out": self.groups.left_out,
                "reading": [*self.reading, *context],
                "gaps": self.gaps,
                "by_group": self.by_group,
                "against_reference": self.against_reference,
                **(data or {}),
            },
            fingerprints=lambda: {"Figures": (self.groups.names, figures)},
            hidden=hidden,
        )

    def _gaps(self, hidden: Hidden, title: str, promises: Sequence[Promise] = ()) -> Table:
        fields = [CRITERION, *bound_fields(units.NUMBER)]
        if self._has_ends:
            fields[1:2] = _ENDS
        if self.gaps["verdict"].notna().any():
            fields.append(verdict_field(promises))
        return hidden.figures(Table(title, self.gaps, fields), [*self._estimates, "lower", "upper"])

    def _by_group(self, hidden: Hidden) -> Iterator[Block]:
        """Yield each metric by group, and against the reference if there is one."""
        seen = "Observed is the figure in these rows."
        estimates = [Field("Observed (interval)", ["observed", "lower", "upper"])]
        if self._has_ends:
            seen = "Weighted and Regressed are the figure in these rows, at the bracket's two ends."
            estimates = [*_ENDS, *bound_fields(units.NUMBER)[1:]]
        yield (
            f"{seen} Bounds and intervals are for the population that they come from, each with "
            f"{level(self.credibility)} credibility."
        )
        fields = [group_field(self.groups.columns), CASES, *estimates]
        frame = self.by_group
        reference = self.groups.names[self.groups.baseline]
        if self.against_reference is not None and reference not in hidden.groups:
            frame = pd.concat([frame, self.against_reference], axis=1)
            fields.append(Field(f"Ratio to {reference}", CONTRASTS[:3]))
            fields.append(Field(f"Difference from {reference}", CONTRASTS[3:]))
        tables = {}
        for metric in frame.index.unique("metric"):
            own = frame.xs(metric, level="metric")
            tests = [field for name, field in _SIGNIFICANCE.items() if _has(own, name)]
            table = Table(spelled(metric, opening=True), own, [*fields, *tests])
            tables[metric] = hidden.rows(table)
        shown = hidden.frame(self.by_group)

        def draw(metric: str) -> Any:
            return charts.draw_metric(shown, metric, self.credibility)

        yield from with_figures(tables, draw if len(shown) else None)


def _has(frame: pd.DataFrame, column: str) -> bool:
    return column in frame and bool(frame[column].notna().any())


def gap_name(metric: str, scope: Scope) -> str:
    """Name a row of ``gaps`` as a promise would."""
    return f"{metric} {scope.name}".rstrip()


def on_gaps(verdicts: pd.Series, tolerance: float, scope: Scope) -> str:
    """Say which gaps are past a tolerance, which are within it, and which are undecided."""
    metrics = verdicts.index.str.split(" ").str[0]  # without whom they compare
    clauses = [
        f"{verb} {joined(map(spelled, metrics[verdicts == verdict]))}"
        for verdict, verb in _VERBS.items()
        if (verdicts == verdict).any()
    ]
    between = "between groups" if scope.reference is None else f"from {scope.reference}"
    return f"Against a tolerance of {tolerance:g}, the gap {between} {'; '.join(clauses)}."


def row_assumptions(cases: Cases, assumptions: Assumptions, *, outcomes: bool) -> list[str]:
    """Return what any verdict takes for granted of the rows."""
    sample = "the rows are a random sample"
    unit = "each row is a different person"
    if cases.is_survey:
        sample = "the weighted rows stand for everyone"
    elif cases.weighting:
        unit = "each weight counts real people"
    if cases.n_clusters:
        unit = "clusters are independent"
    assumed = [sample, unit]
    if outcomes:
        assumed.append("outcomes are recorded correctly")
    for code in ("groups_missing_at_random", "strata_missing_at_random"):
        if Assumption(code) in assumptions:
            assumed.append(CODES[code].statement)
    return assumed


def row_reading(cases: Cases) -> list[str]:
    """Say what was counted."""
    groups = cases.groups
    said = [f"Audited {counted(cases.sampled.sum())}, and compared {groups.n_compared} groups."]
    if cases.is_survey:
        said.append("Figures use the survey weights, and sizes count the sampled rows.")
    if n_clusters := cases.n_clusters:
        said.append(f"Each of the {n_clusters:,} people or clusters counts as one draw.")
    if groups.unknown:
        said.append(f"The group is unknown for {counted(groups.unknown)}, shown as {MISSING}.")
    return said
