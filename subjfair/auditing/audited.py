"""What every audit by group records of itself."""

from collections.abc import Mapping
from dataclasses import dataclass, field

from subjfair.presenting.result import DetailedResult
from subjfair.tables.assumptions import Assumptions
from subjfair.tables.groups import Groups


@dataclass(frozen=True, eq=False, repr=False, kw_only=True)
class Audited(DetailedResult):
    """A result about groups, of which a report can be written."""

    credibility: float
    caveats: tuple[str, ...]
    columns: Mapping[str, list[str]]  # that each argument named
    groups: Groups
    assumptions: Assumptions = field(default_factory=Assumptions)
