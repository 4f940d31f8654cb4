"""From a FairClassifier's settings and its rows to a rule."""

from collections.abc import Mapping
from copy import deepcopy
from dataclasses import replace
from typing import Any

import numpy as np

from subjfair.base.errors import Argument, InputError, warn
from subjfair.estimator.cutoffs import fit_cutoffs
from subjfair.estimator.held_out import Fitting
from subjfair.estimator.inputs import Inputs, read_stakes
from subjfair.estimator.learners import Learners
from subjfair.estimator.lottery import fit_lottery
from subjfair.estimator.luck import secret_seed
from subjfair.estimator.models import FoldModels
from subjfair.estimator.scoring import Scorer
from subjfair.estimator.training import Given, Training
from subjfair.measures.thresholds import hard_policy
from subjfair.rules.building import check_variety
from subjfair.rules.certified.terms import label_settings, promised, read_terms, settings_of
from subjfair.rules.kinds.cutoff import CutoffRule
from subjfair.rules.kinds.mixture import MixtureRule
from subjfair.rules.utility import Utility


def fit_rule(
    options: Mapping[str, Any], inputs: Inputs, X: Any, given: Given
) -> MixtureRule | CutoffRule:
    """Fit the learner, and certify a rule on its scores if the cases have groups."""
    stakes = None if options["stakes"] is None else read_stakes(X, options["stakes"])
    rows, outcomes = given.training(inputs.features(X), stakes), given.outcomes
    if rows.stakes is not None and not rows.stakes.any():
        raise InputError("Nothing is at stake in any row of ", Argument("stakes"), ".")
    learners = Learners.of(options["estimator"], options["prefit"], rows.X)
    payoffs = Utility.of(options["utility"], outcomes, outcomes.labels)
    payoffs = payoffs.for_actions(outcomes) if payoffs.predicts else payoffs
    seed = options["random_state"]
    legacy = isinstance(seed, np.random.RandomState)  # It is copied, so that two fits agree.
    rng = np.random.default_rng(deepcopy(seed).randint(2**31) if legacy else seed)
    key = secret_seed(rows, rng)
    if "groups" not in given.cases.coded:
        scorer = Scorer(learners.of_outcomes(rows, given.classes, rng), None, given.classes, 1)
        scorer = scorer.plain(inputs, rows.X, rows.weight)
        settings = label_settings(options["positive"], options["selected"])
        return _unconstrained(FoldModels(inputs, [scorer]), rows, payoffs, key, settings)

    groups = given.cases.coded["groups"].axis
    asked = promised(*(options[name] for name in ("promises", "criterion", "tolerance")))
    whom = [options[name] for name in ("positive", "selected", "pool", "leave_out")]
    terms = read_terms(payoffs, groups.labels, asked, options["credibility"], *whom)
    aware, monotone = bool(options["group_aware"]), terms.check_monotone(options["monotone"])
    flags = {"monotone": monotone, "reads_group": aware or groups.among(inputs.names)}
    fitting = Fitting(
        learners,
        replace(inputs, groups=groups, positions=terms.grouping.positions if aware else None),
        rows._replace(group=terms.grouping.positions[rows.group]),
        given.classes,
        payoffs,
        terms,
        aware,
        monotone,
        None if monotone else options["stakes"],
        settings_of(terms, *whom[:2], **flags, stakes=options["stakes"]),
        given.cases.assumptions,
        rng,
    )
    if not options["randomized"]:
        return fit_cutoffs(fitting, options["exact"])
    if options["exact"]:
        raise InputError(
            "The theorem is about cut-offs, so it needs ", Argument("randomized", "{}=False"), "."
        )
    return fit_lottery(fitting, key)


def _unconstrained(
    models: FoldModels, rows: Training, payoffs: Utility, key: bytes, settings: Mapping[str, Any]
) -> MixtureRule:
    warn("fit was given no sensitive_features, so the classifier promises nothing.")
    policy = hard_policy(payoffs.values, models.scorers[0].estimates(rows.X, None).scores).T
    check_variety("classifier", policy, rows.weight / rows.weight.sum(), payoffs.actions.labels)
    return MixtureRule(models, payoffs, [(1.0, ())], 0 * policy[0], key, "bayes", settings)
