"""An event, and the row with a checksum that stores it."""

import json
import zlib
from collections.abc import Sequence
from datetime import UTC, datetime
from typing import Any, NamedTuple

from subjfair.online.labels import as_key


class Event(NamedTuple):
    """One thing that happened. docs/methods/ledger.md says which fields each kind fills."""

    kind: str
    decision: int
    context: Any = None
    value: Any = None
    proposed: Any = None
    outcome: int | None = None
    witness: float | None = None
    setup: Any = None
    checksum: int = 0  # of the ledger up to and including this event, once it is in one


def as_row(position: int, event: Event) -> tuple[Any, ...]:
    """Return the columns before the checksum, exactly as SQLite will give them back."""
    context, setup = (
        None if part is None else json.dumps(part, allow_nan=False)
        for part in (event.context, event.setup)
    )
    # SQLite stores −0.0 as 0.0.
    value, proposed, witness = (
        None if x is None else float(x) + 0.0 for x in (event.value, event.proposed, event.witness)
    )
    start = position, datetime.now(UTC).isoformat(), event.kind, event.decision
    return (*start, context, value, proposed, event.outcome, witness, setup)


def as_event(row: Sequence[Any], checksum: int) -> Event:
    """Read the columns before the checksum."""
    _, _, kind, decision, context, value, proposed, outcome, witness, setup = row
    context = as_key(json.loads(context)) if context else None
    setup = json.loads(setup) if setup else None
    return Event(kind, decision, context, value, proposed, outcome, witness, setup, checksum)


def running_checksum(row: Sequence[Any], previous: int) -> int:
    """Carry the CRC-32 of the earlier rows on through one more."""
    return zlib.crc32(json.dumps(row).encode(), previous)
