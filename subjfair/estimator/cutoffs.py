"""A classifier with no coin flips: cut-offs on one model's score."""

import numpy as np

from subjfair.estimator.frozen import n_terms, steady_stand_in
from subjfair.estimator.held_out import Fitting
from subjfair.rules.certified.cutoffs.choosing import certified_cutoffs, require_two_actions
from subjfair.rules.kinds.cutoff import CutoffRule, ModelScore
from subjfair.rules.kinds.explaining import score_weights
from subjfair.rules.kinds.models import Estimates

_ROWS_FOR_EACH_TERM = 20


def fit_cutoffs(fitting: Fitting, exact: bool | None) -> CutoffRule:
    """Certify a cut-off for each group, which a blind rule averages by P(z | x), or one for all."""
    terms, rows = fitting.terms, fitting.rows
    selected, adjusted = require_two_actions(terms), not fitting.aware and not fitting.monotone
    if adjusted:
        own = (
            fitting.learners.outcome if fitting.inputs.text is not None else steady_stand_in(rows.X)
        )
        fitting, exact = fitting.with_group_learner(own), bool(exact)
    # The rule will use the average of the folds' models of the group. That is like each of them
    # only if they agree, as linear models do when they have many rows for each term.
    crossed = adjusted and fitting.frozen_whole and not exact
    if crossed:
        slopes = n_terms(rows.X) * (len(terms.grouping) - 1)
        crossed = _ROWS_FOR_EACH_TERM * slopes <= len(rows.weight)
    held = fitting.cross_fitted() if crossed else fitting.fitted_once()
    advantage = np.asarray(terms.advantage)
    weights = (
        score_weights(advantage) if fitting.stakes is None else advantage * held.models.mean_stake
    )
    source = ModelScore(held.models, weights)
    cases = held.cases(source.of(held.estimates))
    if adjusted:
        cases = cases._replace(shares=held.estimates.shares.T)
    if crossed:
        folds = [scorer.estimates(held.rows.X, None) for scorer in held.models.scorers]
        cases = cases._replace(final_score=cases.score, final_shares=Estimates.mean(folds).shares.T)
    seed = int(fitting.rng.integers(2**32))
    cutoffs, certificate = certified_cutoffs(
        cases, terms, fitting.aware, exact, seed, held.assumptions, caveats=fitting.caveats
    )
    assert fitting.inputs.groups is not None
    return CutoffRule(
        source,
        fitting.inputs.groups,
        terms.grouping.positions,
        cutoffs,
        fitting.aware,
        False,
        fitting.payoffs,
        selected,
        fitting.settings,
        certificate,
    )
