"""What the plots of an audit share: they take one audit, or an audit by class."""

from typing import Any

from subjfair.auditing.classes import ClassAudit
from subjfair.base.checks import check_kind


def parts_of(result: Any, kind: type, called: str) -> list[Any]:
    """Return the audit of each class, which must be of that `kind`."""
    parts = [*result.parts.values()] if isinstance(result, ClassAudit) else [result]
    check_kind("result", parts[0], kind, called)
    return parts
