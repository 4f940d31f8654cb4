"""A belief's cases, counted with whatever an earlier rule's decisions show about them."""

from collections.abc import Callable
from dataclasses import replace
from typing import Any

from subjfair.evidence.signs.past_decisions import past_decision_signs
from subjfair.tables.counts import Counts
from subjfair.tables.engines import rereadable


def observe(count: Callable[..., Counts], x: Any, y: Any, z: Any, **options: Any) -> Counts:
    """Apply a way to `count` cases to a user's arguments."""
    data = options["data"] = rereadable(options["data"])
    return noting_past_decisions(count(x, y, z, **options), data, y, options["counts"])


def noting_past_decisions(cases: Counts, data: Any, outcomes: Any, counts: Any = None) -> Counts:
    """Return the cases with any signs that should stop a certificate."""
    signs = past_decision_signs(data, outcomes, counts)
    return replace(cases, assumptions=cases.assumptions.plus(signs))
