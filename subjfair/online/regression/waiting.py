"""Which late outcomes may be learned from, without favouring those that come sooner."""

from bisect import bisect_left, bisect_right

_LEAST_PATIENCE = 50  # decisions
_STRAGGLERS = 0.1  # how many can be given up on unasked, for each report of the rarer outcome


class Waiting:
    """Counts the decisions, from the first, that are `complete`: reported on, or overdue.

    A decision is overdue after `patience` more. With none given, that is twice the slowest report
    so far, if so few of that age are still awaited that they could hardly move the log odds.
    """

    def __init__(self, patience: int | None) -> None:
        self._patience = patience
        self.made = self.complete = self._slowest = 0
        self.awaited: list[int] = []
        self._reports = [0, 0]  # of each outcome

    def decided(self, awaited: bool) -> None:
        """Note a decision, and whether an outcome is due."""
        self.made += 1
        if awaited:
            self.awaited.append(self.made)

    def reported(self, id: int, outcome: int | None) -> None:
        """Note an outcome, or that there will be none."""
        at = bisect_left(self.awaited, id)
        if self.awaited[at : at + 1] == [id]:
            del self.awaited[at]
        if outcome is not None:
            self._slowest = max(self._slowest, self.made - id)
            self._reports[outcome] += 1

    def advance(self) -> range:
        """Return the ids that have just become complete."""
        start = self.complete
        first = bisect_right(self.awaited, max(start, self._overdue()))
        self.complete = self.awaited[first] - 1 if first < len(self.awaited) else self.made
        return range(start + 1, self.complete + 1)

    def _overdue(self) -> int:
        """Return the last id that is no longer waited for."""
        if self._patience is not None:
            return self.made - self._patience - 1
        last = self.made - max(2 * self._slowest, _LEAST_PATIENCE) - 1
        return last if bisect_right(self.awaited, last) <= _STRAGGLERS * min(self._reports) else 0
