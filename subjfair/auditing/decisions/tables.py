"""What an audit was asked and what it found, before that is put in words."""

from abc import abstractmethod
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, replace
from typing import Any

import pandas as pd

from subjfair.auditing.audited import Audited
from subjfair.auditing.decisions.pooling import Pooling
from subjfair.base.types import Label
from subjfair.evidence.bracket import ENDS
from subjfair.evidence.incomplete import FollowUp
from subjfair.evidence.outcomes import Extrapolated
from subjfair.evidence.tally import Tally
from subjfair.mcmc.chains import Chains
from subjfair.mcmc.diagnostics import Diagnostics
from subjfair.promises.promise import Gap, Promise
from subjfair.tables.cases import Cases
from subjfair.tables.cuts import Cutoff
from subjfair.tables.scope import CROSSED, Scope


@dataclass(frozen=True, eq=False)
class Question:
    """An audit's settings, which hold no rows."""

    promises: Sequence[Promise] | None  # if the user chose them
    credibility: float
    seed: int
    tolerance: float = Gap.at_most
    pooling: Pooling | None = None
    missing_outcomes: Extrapolated | str | None = None
    proxy_assumption: str | None = None
    scope: Scope = CROSSED  # whom all of the promises compare
    is_part: bool = False  # Whether it is shown beside other audits, which give its totals away.
    cutoff: float | Mapping[Any, float] | None = None
    median: bool = False  # Whether the cut-off is the median, which a score must be above.

    def cut(self, cases: Cases, argument: str, cutoff: Cutoff | None) -> "Question":
        """Record the `cutoff` at which an argument's scores were read as decisions."""
        if isinstance(cutoff, str):
            return replace(self, cutoff=cases.rows.medians[argument], median=True)
        return replace(self, cutoff=cutoff)


@dataclass(frozen=True, eq=False, repr=False)
class AuditTables(Audited):
    """The tables that `Audit` documents."""

    by_group: pd.DataFrame
    gaps: pd.DataFrame
    reasons: pd.DataFrame
    selection: pd.DataFrame | None
    against_reference: pd.DataFrame
    by_stratum: pd.DataFrame | None
    sensitivity: pd.DataFrame | None
    diagnostics: Diagnostics | None
    question: Question
    tally: Tally
    promises: Sequence[Promise]
    ranged: Mapping[Promise, FollowUp]  # the promises that missing data bear on
    ranged_metrics: Sequence[str]  # the rates that missing data bear on
    bracketed: Sequence[Promise]  # those that rest on a proxy's bracket
    mcmc: Chains | None

    @property
    def tolerance(self) -> float:
        """The largest acceptable gap, as given."""
        return self.question.tolerance

    @property
    def seed(self) -> int:
        """The `rng` that repeats this audit."""
        return self.question.seed

    @property
    def reference(self) -> Label:
        """The group that was named as the reference, or else the largest."""
        return self.groups.names[self.groups.baseline]

    @property
    def unknown(self) -> float:
        """The number of cases whose group is missing in any column, or is a left-out "Unknown"."""
        return float(self.tally.sampled.everyone[..., self.groups.is_unknown].sum())

    def has_ends(self, metric: str) -> bool:
        """Say whether `by_group` gives a metric at both ends of a proxy's bracket."""
        is_metric = self.by_group.index.get_level_values("metric") == metric
        return bool(self.by_group[is_metric].filter(ENDS).notna().any(axis=None))

    @property
    def adjusted_for(self) -> str | None:
        """What makes people comparable: "controls", "strata" or None."""
        if self.tally.controls:
            return "controls"
        return None if self.by_stratum is None else "strata"

    @property
    @abstractmethod
    def columns_alone(self) -> Mapping[Label, "AuditTables"]:
        """The audit by each column alone, if several were crossed."""

    @property
    @abstractmethod
    def overall(self) -> "AuditTables":
        """The same audit without its strata or controls."""
