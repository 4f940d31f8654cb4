"""From a FairClassifier's settings and its rows to a rule."""

from collections.abc import Mapping
from copy import deepcopy
from dataclasses import replace
from typing import Any

import numpy as np
import pandas as pd
from sklearn.utils import assert_all_finite, check_consistent_length, column_or_1d
from sklearn.utils.multiclass import check_classification_targets

from subjfair.base.checks import listing
from subjfair.base.errors import Argument, InputError, warn
from subjfair.base.types import IntArray
from subjfair.base.wording import share
from subjfair.estimator.frozen import UNSEEN_ROWS, is_frozen, refuse_seen_rows, stand_in
from subjfair.estimator.inputs import Inputs, as_table
from subjfair.estimator.learners import Learners
from subjfair.estimator.scoring import FoldModels, Scorer, cross_fit
from subjfair.measures.thresholds import hard_policy
from subjfair.promises.grouping import Grouping
from subjfair.rules.building import check_variety
from subjfair.rules.certified.evidence import CaseEvidence
from subjfair.rules.certified.families.soft import SoftThresholds
from subjfair.rules.certified.issuing import issue
from subjfair.rules.certified.points import Points
from subjfair.rules.certified.search import Search
from subjfair.rules.certified.terms import read_terms
from subjfair.rules.kinds.mixture import MixtureRule
from subjfair.rules.utility import Utility
from subjfair.tables.cases import Cases, read_cases
from subjfair.tables.copies import column_hashes, find_copies

Options = Mapping[str, Any]  # a classifier's parameters


def read_rows(y: Any, sensitive_features: Any, clusters: Any) -> tuple[Any, Cases]:
    """Return the outcomes as the learner takes them, and the checked cases."""
    if y is None:
        raise InputError("FairClassifier requires y to be passed, but the target y is None.")
    values, name = column_or_1d(y, warn=True), getattr(y, "name", None)
    if not pd.isna(values).any():  # A missing outcome is refused below, with its count.
        assert_all_finite(values, input_name="y")
        check_classification_targets(values)
    # NumPy turns a NaN in a list of text into "nan", so a list is read as it came.
    column = {name or 0: y if isinstance(y, list) and np.ndim(y) == 1 else values}
    groups = {} if sensitive_features is None else {"sensitive_features": sensitive_features}
    return values, read_cases({"y": column, **groups}, clusters=clusters)


def fit_rule(options: Options, inputs: Inputs, X: Any, y: Any, cases: Cases) -> MixtureRule:
    """Fit the learner, and certify a rule on its scores if the cases have groups."""
    X, outcomes = inputs.features(X), cases.coded["outcomes"].axis
    check_consistent_length(X, y)
    if len(outcomes) < 2:
        raise InputError(f"y needs two classes or more, but has one class: {listing(y[:1])}.")
    learners = Learners.of(options["estimator"], options["prefit"], X)
    payoffs = Utility.of(options["utility"], outcomes, outcomes.labels)
    payoffs = payoffs.for_actions(outcomes) if payoffs.predicts else payoffs
    seed = options["random_state"]
    legacy = isinstance(seed, np.random.RandomState)  # It is copied, so that two fits agree.
    rng = np.random.default_rng(deepcopy(seed).randint(2**31) if legacy else seed)
    key = rng.bytes(16)
    if "groups" not in cases.coded:
        scorer = Scorer(learners.of_outcomes(X, y, rng), None, np.unique(y), 1)
        warn("fit was given no sensitive_features, so the classifier promises nothing.")
        policy = hard_policy(payoffs.values, scorer.scores(X, None)).T
        check_variety("classifier", policy, np.full(len(y), 1 / len(y)), payoffs.actions.labels)
        models = FoldModels(inputs, [scorer])
        return MixtureRule(models, payoffs, [(1.0, ())], 0 * policy[0], key, "bayes", {})

    asked = {name: options[name] for name in ("criterion", "tolerance", "credibility", "positive")}
    whom = {name: options[name] for name in ("pool", "leave_out")}
    groups = cases.coded["groups"].axis
    terms = read_terms(payoffs, groups.labels, **asked, **whom)
    aware = options["group_aware"]
    scorers, folds, caveats = _score_held_out(learners, X, y, cases, terms.grouping, aware, rng)
    family = SoftThresholds(folds, terms)
    evidence = CaseEvidence(family.held_out, slice(None))
    search = Search(family, [evidence], terms, int(rng.integers(2**63)))
    choice = search.choose()
    inputs = replace(inputs, groups=groups, positions=terms.grouping.positions if aware else None)
    return MixtureRule(
        FoldModels(inputs, scorers),
        payoffs,
        [(weight, candidate.parameters) for weight, candidate in choice.parts],
        choice.constant,
        key,
        "certified",
        {name: value for name, value in asked.items() if value is not None},
        issue(search, choice.policy, "cross-fitting", family.population.sum(axis=0), caveats),
    )


def _score_held_out(
    learners: Learners,
    X: Any,
    y: Any,
    cases: Cases,
    grouping: Grouping,
    aware: bool,
    rng: np.random.Generator,
) -> tuple[list[Scorer], list[Points], list[str]]:
    """Score each row by models that never saw its person, and say where that is in doubt."""
    groups = grouping.positions[cases.coded["groups"].entries]
    people, caveats = _people(X, cases)
    frozen = learners.prefit or is_frozen(learners.outcome)
    if not aware:  # A frozen model cannot be fitted to the groups, so a learner of our own is.
        learners = learners._replace(group=stand_in(X, groups, rng) if frozen else learners.outcome)
    scorers, folds, chances = cross_fit(learners, X, y, groups, people, grouping, rng)
    if frozen:
        if learners.prefit != "unseen":
            refuse_seen_rows(X, y, chances, rng)
        warn(f"The model is frozen, so the promise has a condition. {UNSEEN_ROWS}")
        caveats.append(UNSEEN_ROWS)
    return scorers, folds, caveats


def _people(X: Any, cases: Cases) -> tuple[IntArray | None, list[str]]:
    """Return whose row each one is, as given or as copies show, and any caveat about that."""
    if cases.people is not None:
        return cases.people, []
    labels = {role: coded.entries for role, coded in cases.coded.items()}
    columns = column_hashes(as_table(X)) + column_hashes(pd.DataFrame(labels))
    if not (copies := find_copies(columns, [*labels.values()])):
        return None, []
    if not copies.many:
        return copies.people, []
    caveat = (
        f"{share(1 - (copies.people.max() + 1) / len(copies.people))} of the rows are exact "
        "copies, many more than chance explains, so each set counts as one person. That does not "
        "mend oversampling, which changes the population, or one person's rows that differ."
    )
    warn(caveat, " Say whose row each one is with ", Argument("clusters"), ".")
    return copies.people, [caveat]
