"""A scikit-learn classifier whose decisions come with a certificate."""

from typing import Any, ClassVar, Self

import narwhals as nw
import numpy as np
import pandas as pd
from sklearn.base import BaseEstimator, ClassifierMixin
from sklearn.utils import (
    check_consistent_length,
    column_or_1d,
    get_tags,
    indexable,
)
from sklearn.utils.validation import check_is_fitted, validate_data

from subjfair.base.checks import check_numbers, listing
from subjfair.base.errors import InputError, warn
from subjfair.base.limits import MAX_OUTCOMES
from subjfair.base.types import FloatArray, IntArray, Label
from subjfair.estimator.inputs import (
    check_indexes,
    read_groups,
    read_outcomes,
    text_columns,
    with_levels,
)
from subjfair.estimator.scoring import Scorer, cross_fit, default_learner, fitted
from subjfair.rules.building import check_variety
from subjfair.rules.certificate import Certificate
from subjfair.rules.certified.crossfit import CrossFitted
from subjfair.rules.certified.family import hard_policy, soft_policy
from subjfair.rules.certified.promise import read_promise
from subjfair.rules.certified.search import certify
from subjfair.rules.kinds.lottery import check_ids, draw_actions
from subjfair.rules.utility import Utility
from subjfair.tables.axis import Axis
from subjfair.tables.checks import warn_if_outcome_is_feature
from subjfair.tables.column import Column
from subjfair.tables.rows import as_frame
from subjfair.tables.space import check_size

_ROUTED = {"sensitive_features": True}


class FairClassifier(ClassifierMixin, BaseEstimator):
    """A randomised classifier with P(gap in the population ≤ tolerance) ≥ credibility.

    The rows are split into five folds. For each, copies of `estimator` and a soft threshold on
    their scores are fitted to the other four, and checked on the fifth. Decisions follow the
    average of the five rules, diluted with a constant one as far as the promise requires.

    Parameters
    ----------
    estimator : classifier with ``predict_proba``, optional
        By default, logistic regression on standardised numbers and one-hot text. A group-blind rule
        also fits a copy of it to the groups.
    criterion, tolerance, credibility
        The promise, as in `certified_rule`.
    utility : array or DataFrame, optional
        ``utility[outcome, action]``; by default 1 for naming the outcome. A square array's rows and
        columns are both the sorted classes. A frame's columns name the actions.
    group_aware : bool
        Whether decisions read `sensitive_features`. That gains utility, and is often unlawful.
    random_state : int or Generator, optional
        The source of the folds, of the decisions, and of any seed that `estimator` lacks.
    positive, pool, leave_out
        As in `certified_rule`.

    Attributes
    ----------
    certificate_ : Certificate or None
        The promise, its assumptions and its cost. None if `fit` was given no groups.
    classes_ : array
        The actions, in the order of `predict_proba`'s columns: normally the sorted outcomes.

    Examples
    --------
    >>> import subjfair as sf
    >>> cases = sf.datasets.make_lending(5000, rng=0)
    >>> X, y, z = cases[["income"]], cases["repaid"], cases["group"]
    >>> model = sf.FairClassifier(tolerance=0.1, random_state=0).fit(X, y, sensitive_features=z)
    >>> model.certificate_.bound <= 0.1
    True
    >>> model.predict_proba(X).shape
    (5000, 2)
    """

    # With metadata routing on, the groups reach every method without being asked for.
    __metadata_request__fit: ClassVar = _ROUTED
    __metadata_request__predict: ClassVar = _ROUTED | {"ids": True}
    __metadata_request__predict_proba: ClassVar = _ROUTED
    __metadata_request__score: ClassVar = _ROUTED

    def __init__(
        self,
        estimator: Any = None,
        criterion: str = "equalized_odds",
        tolerance: float = 0.05,
        credibility: float = 0.95,
        utility: Any = None,
        group_aware: bool = False,
        random_state: Any = None,
        *,
        positive: Any = None,
        pool: Any = None,
        leave_out: Any = None,
    ) -> None:
        self.estimator = estimator
        self.criterion = criterion
        self.tolerance = tolerance
        self.credibility = credibility
        self.utility = utility
        self.group_aware = group_aware
        self.random_state = random_state
        self.positive = positive
        self.pool = pool
        self.leave_out = leave_out

    def fit(self, X: Any, y: Any, *, sensitive_features: Any = None) -> Self:
        """Fit and certify the rule.

        `sensitive_features` holds each row's group; several columns are crossed, and a missing
        value is a group of its own. Without it there is a warning, and no promise.
        """
        # Set last, so that a fit that fails leaves nothing to decide with.
        self.__dict__.pop("certificate_", None)
        check_indexes({"X": X, "y": y, "sensitive_features": sensitive_features})
        warn_if_outcome_is_feature(X, y)
        self._labels: dict[int, Column] = {}
        self._sensitive: list[Label] = []
        X, y = self._features(X, reset=True), read_outcomes(y)
        check_consistent_length(X, y)
        learner = default_learner(X) if self.estimator is None else self.estimator
        if not hasattr(learner, "predict_proba"):
            raise InputError(
                f"estimator needs predict_proba, which {learner!r} lacks. "
                "CalibratedClassifierCV can supply it."
            )
        outcomes, rng = np.unique(y), np.random.default_rng(self.random_state)
        self._set_actions(outcomes)
        self._key = rng.bytes(16)
        self._groups = self._mixture = None
        if sensitive_features is None:
            self._scorers = [Scorer(fitted(learner, X, y, rng), None, outcomes, 1)]
            warn("fit was given no sensitive_features, so the classifier promises nothing.")
            policy = hard_policy(self._payoffs.values, self._scorers[0].scores(X, None)).T
            check_variety("classifier", policy, np.full(len(y), 1 / len(y)), self.classes_.tolist())
            self.certificate_: Certificate | None = None
            return self

        groups, rows = read_groups(sensitive_features, len(y))
        self._sensitive = groups.names if groups.is_named else []
        promise = read_promise(
            self._payoffs.outcomes.labels,
            groups.labels,
            criterion=self.criterion,
            tolerance=self.tolerance,
            credibility=self.credibility,
            positive=self.positive,
            pool=self.pool,
            leave_out=self.leave_out,
        )
        places = promise.places[rows]
        self._scorers, folds = cross_fit(learner, X, y, places, promise, self.group_aware, rng)
        evidence = CrossFitted(folds, promise, self._payoffs.values, rng)
        choice = certify(evidence)
        if self.group_aware:
            self._groups = groups, promise.places
        if promise.tolerance < 1:
            soft = [(w, own) for w, own in zip(choice.path, evidence.parameters, strict=True) if w]
            self._mixture = soft, choice.unconstrained, choice.constant
        self.certificate_ = choice.certificate
        return self

    def predict_proba(self, X: Any, sensitive_features: Any = None) -> FloatArray:
        """Return the probability of each decision, as ``probabilities[row, class]``.

        These are the odds that `predict` draws with, not estimates of the outcome.
        `sensitive_features` is read only by a group-aware rule.
        """
        check_is_fitted(self, "certificate_")
        places = self._places(X, sensitive_features)
        X, utility = self._features(X, reset=False), self._payoffs.values
        if self._mixture is None:  # With nothing to certify, the folds need not be kept apart.
            scores = np.mean([scorer.scores(X, places) for scorer in self._scorers], axis=0)
            return hard_policy(utility, scores).T
        soft, unconstrained, constant = self._mixture
        total = np.zeros(())
        for fold, scorer in enumerate(self._scorers):
            scores = scorer.scores(X, places)
            total = total + unconstrained * hard_policy(utility, scores)
            total += sum(weight * soft_policy(own[fold], scores) for weight, own in soft)
        return np.asarray(np.minimum(total.T / len(self._scorers) + constant, 1))

    def predict(self, X: Any, *, sensitive_features: Any = None, ids: Any = None) -> Any:
        """Draw a decision for each row.

        With `ids`, a person's decision is the same in any batch and any order. Without, a
        `random_state` repeats the decisions for the same batch, so give ids when deciding on people
        one at a time.
        """
        probabilities = self.predict_proba(X, sensitive_features)
        rng = None
        if ids is not None:
            ids = check_ids(X if isinstance(X, pd.DataFrame) else probabilities, ids)
        elif self.random_state is not None:
            # The batch is part of the seed, or the first row of every batch would share its luck.
            batch = pd.util.hash_array(probabilities.round(9).ravel())
            rng = np.random.default_rng([*self._key, int(batch.sum()), len(batch)])
        drawn = draw_actions(pd.DataFrame(probabilities), ids, rng, self._key)
        return self.classes_[drawn.to_numpy()]

    def score(
        self, X: Any, y: Any, sample_weight: Any = None, *, sensitive_features: Any = None
    ) -> float:
        """Return the mean utility, by default accuracy, averaged over the rule's randomness."""
        check_indexes({"X": X, "y": y, "sample_weight": sample_weight})
        if sample_weight is not None:
            sample_weight = check_numbers("sample_weight", sample_weight)
        probabilities = self.predict_proba(X, sensitive_features)
        check_consistent_length(probabilities, y, sample_weight)
        outcomes = Column("y", tuple(self._payoffs.outcomes.labels))
        seen = outcomes.encode(pd.Series(column_or_1d(y), name=getattr(y, "name", None)))
        earned = probabilities * self._payoffs.values[seen]
        return float(np.average(earned.sum(axis=1), weights=sample_weight))

    def __sklearn_tags__(self) -> Any:
        tags = super().__sklearn_tags__()
        if self.estimator is not None:
            tags.input_tags = get_tags(self.estimator).input_tags
        return tags

    def _features(self, X: Any, reset: bool) -> Any:
        """Record or check the columns. A user's own estimator is left to judge their values."""
        if self.estimator is None and not nw.dependencies.is_into_dataframe(X):
            return validate_data(self, X, reset=reset)
        if self.estimator is not None and getattr(X, "ndim", None) == 1:
            return X
        validate_data(self, X, reset=reset, skip_check_array=True)
        if self.estimator is not None:
            return indexable(X)[0]
        frame = as_frame("X", X).infer_objects()
        if reset:
            self._labels = text_columns(frame)
        return with_levels(frame, self._labels, self._sensitive)

    def _set_actions(self, outcomes: Any) -> None:
        if len(outcomes) < 2:
            raise InputError(
                f"y needs two classes or more, but has one class: {listing(outcomes)}."
            )
        axis = Axis.from_labels(outcomes)
        check_size(axis, "classes", MAX_OUTCOMES)
        payoffs = Utility.of(self.utility, axis, axis.labels)
        if payoffs.predicts:
            self.classes_, payoffs = outcomes, payoffs.for_actions(axis)
        else:
            self.classes_ = payoffs.to_pandas().columns.to_numpy()
        self._payoffs = payoffs

    def _places(self, X: Any, sensitive_features: Any) -> IntArray | None:
        if self._groups is None:
            return None
        if sensitive_features is None:
            raise InputError("A group-aware classifier needs sensitive_features to decide.")
        check_indexes({"X": X, "sensitive_features": sensitive_features})
        groups, places = self._groups
        frame = as_frame("sensitive_features", sensitive_features)
        check_consistent_length(X, frame)
        rows = groups.locate(frame)
        if (rows < 0).any():
            unseen = Axis.of(frame[rows < 0])[0].labels
            raise InputError(f"The classifier was not fitted on the group {listing(unseen)}.")
        return np.asarray(places[rows])
