"""When the regression is fitted and tested again, and the rules that those fits give."""

import copy

from subjfair.base.types import FloatArray
from subjfair.online.regression.casebook import Casebook, Moment
from subjfair.online.regression.proposal import LoanTerms, ProposedRule


class Fits:
    """Notes the moments at which a fit or a test falls due, and does each only when asked."""

    def __init__(self, book: Casebook, terms: LoanTerms, horizon: int, lasts: float) -> None:
        self._book = book
        self._terms = terms
        self._horizon = horizon
        self._lasts = lasts
        self.latest = self._to_test = self._tested = Moment()
        self.misfit: Moment | None = None
        self._proposals: dict[Moment, ProposedRule] = {}

    def move_to(self, now: Moment, *, refit: bool) -> None:
        """Take in the present moment."""
        gap = min(max(1, self.latest.made / 10), self._book.memory / 40)
        if refit or _has_grown(self.latest, now) or now.made - self.latest.made >= gap:
            self.latest = now
        if _has_grown(self._to_test, now):
            self._to_test = now

    def test(self) -> None:
        """Look for a misfit, if a test is due. One that is found stands."""
        if not self.misfit and self._tested != self._to_test:
            self.misfit = self._to_test if self._book.has_changed(self._to_test) else None
            self._tested = self._to_test

    def propose(self, features: FloatArray, stakes: FloatArray, *, hold: bool) -> float:
        """Return the latest fit's decision or, to `hold`, at most that at the misfit."""
        if not self.latest.people:  # The first applicant stands for all.
            (book := copy.deepcopy(self._book)).meet(features.tolist(), stakes)
            return float(self._fit(book, Moment(people=1)).at(features, stakes))
        moments = [self.latest, *([self.misfit] if hold and self.misfit else [])]
        known = self._proposals
        self._proposals = {at: known.get(at) or self._fit(self._book, at) for at in moments}
        return min(float(proposal.at(features, stakes)) for proposal in self._proposals.values())

    def _fit(self, book: Casebook, at: Moment) -> ProposedRule:
        belief = book.posterior(at)
        people = book.recent(at)
        return ProposedRule(belief, self._terms, people, at, self._horizon, self._lasts)


def _has_grown(last: Moment, now: Moment) -> bool:
    return now.cases - last.cases >= min(max(1, last.cases / 50), 500)
