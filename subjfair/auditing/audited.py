"""What every audit by group records of itself."""

from collections.abc import Mapping
from dataclasses import dataclass, field

from subjfair.auditing.listing import Listing
from subjfair.base.display import Result
from subjfair.tables.assumptions import Assumptions


@dataclass(frozen=True, eq=False, repr=False, kw_only=True)
class Audited(Result):
    """A result about groups, of which a report can be written."""

    credibility: float
    caveats: tuple[str, ...]
    columns: Mapping[str, list[str]]  # that each argument named
    groups: Listing
    assumptions: Assumptions = field(default_factory=Assumptions)
