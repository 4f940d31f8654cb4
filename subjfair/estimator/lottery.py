"""A classifier's lottery: soft thresholds on each fold's scores, diluted until they pass."""

import numpy as np

from subjfair.estimator.frozen import stand_in
from subjfair.estimator.held_out import Fitting, HeldOut
from subjfair.rules.certified.checking import Check
from subjfair.rules.certified.evidence import CaseEvidence
from subjfair.rules.certified.families.soft import SoftThresholds
from subjfair.rules.certified.issuing import issue
from subjfair.rules.certified.points import Points
from subjfair.rules.certified.search import Search
from subjfair.rules.kinds.mixture import MixtureRule
from subjfair.rules.kinds.models import Estimates

# With fewer, over 1% of the population would score outside the range that the rows show.
_ENOUGH_PEOPLE = 200
_BY_STAKES = "The odds depend on {!r} too. They rise with the score where that is the same."


def fit_lottery(fitting: Fitting, key: bytes) -> MixtureRule:
    """Certify a mixture of soft thresholds."""
    terms, rows, rng = fitting.terms, fitting.rows, fitting.rng
    if not fitting.aware and not fitting.monotone:
        # A frozen model cannot be fitted to the groups, so a learner of our own is.
        own = stand_in(rows.X, rows.group, rng) if fitting.frozen else fitting.learners.outcome
        fitting = fitting.with_group_learner(own)
    # Odds can follow one score only if there is one model.
    held = fitting.fitted_once() if fitting.monotone else fitting.cross_fitted()
    chances = held.estimates.chances
    cases = held.cases(chances[0] if terms.advantage is None else terms.advantage @ chances)
    grounds = cases.grounds(terms, "cross-fitting", fitting.caveats, randomized=True)
    groups = np.arange(len(terms.grouping) if fitting.aware else 1)[:, None]
    points = cases.points(terms, held.estimates.scores, cases.group * fitting.aware == groups)
    folds, smooth = (
        [_with_extremes(each, held, k, fitting.aware) for k in range(held.fold.max() + 1)]
        for each in (points, cases.smoothed(points, terms))
    )
    rising = terms.has_one_score and (fitting.aware or fitting.monotone)
    family = SoftThresholds(folds, terms, rising, smooth)
    check = Check([CaseEvidence(family.population, slice(None))], terms, int(rng.integers(2**63)))
    choice, free = Search(family, check).choose(), family.unconstrained.policy
    scorers, ranking = held.models.scorers, family.ranking
    if rising and fitting.stakes is not None:  # Only people with equal stakes are in one order.
        ranking = ranking._replace(block=np.arange(len(ranking.block)))
        grounds = grounds._replace(notes=[*grounds.notes, _BY_STAKES.format(fitting.stakes)])
    return MixtureRule(
        held.models._replace(scorers=scorers * (len(folds) // len(scorers))),
        fitting.payoffs,
        [(weight, candidate.parameters) for weight, candidate in choice.parts],
        choice.constant,
        key,
        "certified",
        fitting.settings,
        issue(check, family.population, ranking, choice.policy, free, grounds),
        rising,
    )


def _with_extremes(points: Points, held: HeldOut, fold: int, aware: bool) -> Points:
    """Return a fold's points, and imagined ones for people whom the rows may have missed."""
    rows, (chances, shares, stakes) = np.flatnonzero(held.fold == fold), held.estimates
    own, groups = points.take(rows), np.eye(len(shares))
    extremes = []
    if aware:  # Each group gets the extreme scores of any group.
        extremes.append(chances[:, rows[chances[:, rows].argmax(axis=1)]])
    people = held.rows.people
    if (held.rows.weight.sum() if people is None else len(np.unique(people))) < _ENOUGH_PEOPLE:
        extremes.append(np.eye(len(chances)))
    for each in extremes:
        members = groups.repeat(each.shape[1], axis=1)
        usual = None if stakes is None else np.ones(members.shape[1])
        scores = Estimates(np.tile(each, len(groups)), members, usual).scores
        own = own.with_imagined(
            scores, members > 0 if aware else np.ones((1, members.shape[1]), bool)
        )
    return own
