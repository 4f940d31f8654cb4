"""What an audit was asked and what it found, before that is put in words."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass

import pandas as pd

from subjfair.auditing.audited import Audited
from subjfair.auditing.groups.methods.outcomes import Extrapolated
from subjfair.auditing.groups.methods.ranged import FollowUp
from subjfair.auditing.groups.tally import Tally
from subjfair.base.types import Label
from subjfair.mcmc.chains import Chains
from subjfair.mcmc.diagnostics import Diagnostics
from subjfair.promises.promise import Promise


@dataclass(frozen=True, eq=False)
class Question:
    """An audit's settings, which hold no rows."""

    promises: Sequence[Promise] | None  # if the user chose them
    tolerance: float
    credibility: float
    seed: int
    pooling: bool
    missing_outcomes: Extrapolated | str | None
    proxy_assumption: str | None
    cutoff: float | None
    median: bool  # Whether the cut-off is the median, which a score must be above.
    columns: Mapping[str, list[str]]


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
        return self.groups.names[self.tally.groups.baseline]

    @property
    def unknown(self) -> float:
        """The number of cases whose group is missing in any column, or is a left-out "Unknown"."""
        return float(self.tally.sampled.everyone[..., self.groups.is_unknown].sum())

    @property
    def incomplete(self) -> bool:
        """Whether some rates are known only within a range."""
        return bool(self.tally.proxy or self.tally.without_outcome.any())
