"""Which label is the positive one."""

from collections.abc import Sequence
from typing import Any

from subjfair.base.checks import listing
from subjfair.base.errors import InputError
from subjfair.base.types import Label
from subjfair.tables.column import as_label


def find_positive(labels: Sequence[Label], positive: Any = None) -> int | None:
    """Return the position of `positive`, or else of 1 among labels 0 and 1, or else None."""
    if positive is None:
        return labels.index(1) if set(labels) == {0, 1} else None
    if as_label(positive) not in labels:
        raise InputError(f"The positive label {positive!r} is not one of {listing(labels)}.")
    return labels.index(as_label(positive))


def require_positive(labels: Sequence[Label], positive: Any, purpose: str) -> int:
    """Return the position of the positive label, and ask for it if it is not plain."""
    position = find_positive(labels, positive)
    if position is None:
        raise InputError(
            f"{purpose} needs to know which of {listing(labels)} is positive. Give positive=."
        )
    return position
