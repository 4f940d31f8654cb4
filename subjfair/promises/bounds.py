"""Bound: an estimate with its limits, and the one place where a verdict is given."""

from typing import Literal, NamedTuple

Verdict = Literal["within", "exceeds", "undecided"]


class Bound(NamedTuple):
    """An `estimate` of a figure, and the limits that it credibly stays between."""

    estimate: float
    lower: float
    upper: float

    def verdict(self, allowed: tuple[float, float], *, can_clear: bool = True) -> Verdict:
        """Judge the figure against the least and the most that are `allowed`.

        Unless the evidence `can_clear` it, as where a group has no cases, it is never "within".
        `Assumptions.withhold` then takes back a verdict that rests on a refuted assumption.
        """
        least, most = allowed
        if self.lower > most or self.upper < least:
            return "exceeds"
        if can_clear and least <= self.lower and self.upper <= most:
            return "within"
        return "undecided"
