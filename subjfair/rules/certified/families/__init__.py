"""Rule families: whatever proposes rules for the evidence to check."""

from collections.abc import Iterator, Sequence
from typing import NamedTuple, Protocol

from subjfair.base.types import FloatArray


class Candidate(NamedTuple):
    """A rule over a family's points, so that a mixture of rules is the same mixture of arrays."""

    policy: FloatArray  # [action, point]
    parameters: Sequence[FloatArray] = ()  # what applies it to people who are not among the points


class Family(Protocol):
    """A source of rules."""

    #: ``[point, outcome, group]``: the people over whom a rule's utility is averaged.
    population: FloatArray
    #: The best rule with no promise to keep.
    unconstrained: Candidate

    def propose(self) -> Iterator[tuple[float, list[Candidate]]]:
        """Yield rising targets for the bound, each with the rival rules that were tuned for it."""
