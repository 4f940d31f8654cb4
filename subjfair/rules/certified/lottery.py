"""A lottery on models' scores: soft thresholds, diluted until they pass on held-out rows."""

from collections.abc import Sequence
from typing import NamedTuple

import numpy as np

from subjfair.base.types import FloatArray, IntArray
from subjfair.rules.certificate import Certificate
from subjfair.rules.certified.checking import Check
from subjfair.rules.certified.evidence import CaseEvidence
from subjfair.rules.certified.families.soft import SoftThresholds
from subjfair.rules.certified.issuing import Grounds, issue
from subjfair.rules.certified.points import Points
from subjfair.rules.certified.scored import ScoredCases
from subjfair.rules.certified.search import Search
from subjfair.rules.certified.terms import Terms
from subjfair.rules.kinds.models import Estimates

# With fewer, over 1% of the population would score outside the range that the rows show.
_ENOUGH_PEOPLE = 200


class Lottery(NamedTuple):
    """The pieces of a `MixtureRule`."""

    parts: list[tuple[float, Sequence[FloatArray]]]
    constant: FloatArray
    rising: bool
    certificate: Certificate


class FoldedCases(NamedTuple):
    """Cases in folds, with the estimates of models that never saw them."""

    cases: ScoredCases
    fold: IntArray
    estimates: Estimates
    aware: bool
    #: The estimates that the rule will use, if those did see the cases.
    final: Estimates | None = None

    def lottery(self, terms: Terms, monotone: bool, grounds: Grounds, seed: int) -> Lottery:
        """Return the most useful mixture found that keeps the promises."""
        cases, rising = self.cases, terms.has_one_score and (self.aware or monotone)
        groups = np.arange(len(terms.grouping) if self.aware else 1)[:, None]
        points = cases.points(terms, self.estimates.scores, cases.group * self.aware == groups)
        folds, final = self._folds(points, self.estimates), []
        if self.final is None:
            for_tuning = self._folds(cases.smoothed(points, terms), self.estimates)
        else:  # Leaving a case out moves its score away from its outcome, which tuning would find.
            for_tuning = final = self._folds(points._replace(scores=self.final.scores), self.final)
        family = SoftThresholds(folds, terms, rising, for_tuning, final)
        held, ranking = Points.join(folds), family.ranking
        evidence = [CaseEvidence(held, slice(len(held.counts)))]
        if final:
            evidence.append(CaseEvidence(Points.join(final), slice(len(held.counts), None)))
        check = Check(evidence, terms, seed)
        choice, free = Search(family, check).choose(), family.unconstrained.policy
        if rising and self.estimates.stakes is not None:  # Only equal stakes are in one order.
            ranking = ranking._replace(block=np.arange(len(ranking.block)))
        certificate = issue(check, family.population, ranking, choice.policy, free, grounds)
        parts = [(weight, candidate.parameters) for weight, candidate in choice.parts]
        return Lottery(parts, choice.constant, rising, certificate)

    def _folds(self, points: Points, estimates: Estimates) -> list[Points]:
        folds = (np.flatnonzero(self.fold == k) for k in range(self.fold.max() + 1))
        return [self._with_extremes(points.take(rows), rows, estimates) for rows in folds]

    def _with_extremes(self, points: Points, rows: IntArray, estimates: Estimates) -> Points:
        """Add imagined points for people whom a fold's rows may have missed."""
        chances, shares, stakes = estimates
        groups, extremes = np.eye(len(shares)), []
        if self.aware:  # Each group gets the extreme scores of any group.
            extremes.append(chances[:, rows[chances[:, rows].argmax(axis=1)]])
        if self.cases.weight.sum() / self.cases.design_effect < _ENOUGH_PEOPLE:
            extremes.append(np.eye(len(chances)))
        for each in extremes:
            members = groups.repeat(each.shape[1], axis=1)
            usual = None if stakes is None else np.ones(members.shape[1])
            scores = Estimates(np.tile(each, len(groups)), members, usual).scores
            support = members > 0 if self.aware else np.ones((1, members.shape[1]), bool)
            points = points.with_imagined(scores, support)
        return points
