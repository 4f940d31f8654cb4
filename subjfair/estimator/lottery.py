"""A classifier's lottery: soft thresholds on each fold's scores, diluted until they pass."""

from subjfair.estimator.frozen import stand_in
from subjfair.estimator.held_out import Fitting
from subjfair.rules.certified.lottery import FoldedCases
from subjfair.rules.kinds.mixture import MixtureRule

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
    grounds = cases.grounds(
        terms, "cross-fitting", held.assumptions, fitting.aware, caveats=fitting.caveats
    )
    if fitting.stakes is not None and terms.has_one_score and (fitting.aware or fitting.monotone):
        grounds = grounds._replace(notes=[*grounds.notes, _BY_STAKES.format(fitting.stakes)])
    folded = FoldedCases(cases, held.fold, held.estimates, fitting.aware)
    found = folded.lottery(terms, fitting.monotone, grounds, int(rng.integers(2**63)))
    scorers = held.models.scorers
    return MixtureRule(
        held.models._replace(scorers=scorers * ((held.fold.max() + 1) // len(scorers))),
        fitting.payoffs,
        found.parts,
        found.constant,
        key,
        "certified",
        fitting.settings,
        found.certificate,
        found.rising,
    )
