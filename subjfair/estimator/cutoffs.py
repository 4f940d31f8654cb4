"""A classifier with no coin flips: cut-offs on one model's score."""

import numpy as np

from subjfair.estimator.frozen import n_terms, steady_stand_in
from subjfair.estimator.held_out import Fitting
from subjfair.rules.certified.cutoffs.choosing import certified_cutoffs, first_selecting
from subjfair.rules.certified.grounds import grounds_of
from subjfair.rules.kinds.cutoff import CutoffRule, WeightedScore
from subjfair.rules.kinds.explaining import score_weights
from subjfair.rules.kinds.models import Estimates

_ROWS_FOR_EACH_TERM = 20


def fit_cutoffs(fitting: Fitting, exact: bool | None) -> CutoffRule:
    """Certify a cut-off for each group, which a blind rule averages by P(z | x), or one for all."""
    terms = fitting.terms
    X = fitting.cases["features"]
    selected = first_selecting(terms)
    adjusted = not fitting.aware and not fitting.monotone
    if adjusted:
        is_default = fitting.inputs.text is not None
        fitting = fitting.with_group_learner(
            fitting.learners.outcome if is_default else steady_stand_in(X)
        )
        exact = bool(exact)
    # The rule will use the average of the folds' models of the group. That is like each of them
    # only if they agree, as linear models do when they have many rows for each term.
    crossed = adjusted and fitting.frozen_whole and not exact
    crossed &= "strata" not in fitting.cases.coded  # Those audit the very rule that is used.
    if crossed:
        slopes = n_terms(X) * (len(terms.groups) - 1)
        crossed = _ROWS_FOR_EACH_TERM * slopes <= len(fitting.cases)
    models, cases, estimates = fitting.cross_fitted() if crossed else fitting.fitted_once()

    advantage = np.asarray(terms.advantage)
    weights = score_weights(advantage) if fitting.stakes is None else advantage * models.mean_stake
    source = WeightedScore(models, weights)
    cases = cases.assign(score=source.of(estimates))
    if adjusted:
        cases = cases.assign(shares=estimates.shares.T)
    if crossed:
        folds = [scorer.estimates(cases["features"], None) for scorer in models.scorers]
        cases = cases.assign(
            final_score=cases["score"], final_shares=Estimates.mean(folds).shares.T
        )
    seed = int(fitting.rng.integers(2**32))
    grounds = grounds_of(cases, terms, "posterior", aware=fitting.aware, caveats=fitting.caveats)
    cutoffs, certificate = certified_cutoffs(
        cases.assign(features=None), terms, grounds, aware=fitting.aware, exact=exact, seed=seed
    )
    return CutoffRule(
        source=source,
        groups=terms.groups.axis,
        positions=terms.groups.positions,
        values=cutoffs,
        group_aware=fitting.aware,
        lower_is_better=False,
        payoffs=fitting.payoffs,
        selected=selected,
        settings=fitting.settings,
        certificate=certificate,
    )
