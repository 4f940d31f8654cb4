"""Cross-fitted scores for P(y, z | x), from any probabilistic classifier."""

from typing import Any, NamedTuple

import numpy as np
import pandas as pd
from sklearn.base import clone
from sklearn.compose import make_column_selector, make_column_transformer
from sklearn.dummy import DummyClassifier
from sklearn.linear_model import LogisticRegression
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import OneHotEncoder, StandardScaler
from sklearn.utils import _safe_indexing

from subjfair.base.errors import InputError
from subjfair.base.types import FloatArray, IntArray
from subjfair.estimator.inputs import Inputs
from subjfair.promises.grouping import Grouping
from subjfair.rules.certified.families.soft import N_FOLDS
from subjfair.rules.certified.points import Points
from subjfair.tables.cases import looks_like_identifier

# With fewer rows, over 1% of people would score outside the range that the rows show.
_ENOUGH_ROWS = 200
_ROUNDING = 1e-6


class Scorer(NamedTuple):
    """A model of the outcome and, for a rule that may not read the group, one of the group."""

    outcome_model: Any
    group_model: Any
    outcomes: Any
    n_groups: int

    def scores(self, X: Any, groups: IntArray | None) -> FloatArray:
        """Return ``scores[outcome × group, row]``, the product P(y | x) P(z | x)."""
        if self.group_model is not None:
            shares = _probabilities(self.group_model, X, np.arange(self.n_groups))
        else:
            shares = np.eye(self.n_groups)[:, [0] if groups is None else groups]
        return _product(_probabilities(self.outcome_model, X, self.outcomes), shares)


class FoldModels(NamedTuple):
    """A scorer for each fold, and how they read new rows."""

    inputs: Inputs
    scorers: list[Scorer]

    def scores(self, x: Any, sensitive_features: Any) -> list[FloatArray]:
        """Return each fold's scores."""
        groups, features = self.inputs.group_of(x, sensitive_features), self.inputs.features(x)
        return [scorer.scores(features, groups) for scorer in self.scorers]


def default_learner(X: Any) -> Any:
    """Return logistic regression on standardised numbers and one-hot text."""
    prepare = StandardScaler()
    if isinstance(X, pd.DataFrame):
        for name, values in X.select_dtypes(exclude="number").items():
            if looks_like_identifier(values.nunique(), len(values)):
                raise InputError(
                    f"Column {name!r} has {values.nunique():,} different values in {len(X):,} "
                    "rows. Leave out an id, and turn a date or a number held as text into a number."
                )
        prepare = make_column_transformer(
            (prepare, make_column_selector(dtype_include="number")),
            remainder=OneHotEncoder(handle_unknown="ignore"),
        )
    return make_pipeline(prepare, LogisticRegression(max_iter=1000))


def fitted(learner: Any, X: Any, labels: Any, rng: np.random.Generator) -> Any:
    """Fit a copy of `learner`, seeding whatever in it has no seed."""
    if len(np.unique(labels)) == 1:  # A rare label can fall wholly in the fold held out.
        return DummyClassifier().fit(X, labels)
    unseeded = [n for n, value in _parameters(learner, "random_state").items() if value is None]
    seeds = {name: int(rng.integers(2**31)) for name in unseeded}
    return clone(learner).set_params(**seeds).fit(X, labels)


def cross_fit(
    learner: Any,
    X: Any,
    y: Any,
    groups: IntArray,
    grouping: Grouping,
    group_aware: bool,
    rng: np.random.Generator,
) -> tuple[list[Scorer], list[Points]]:
    """Return a scorer for each fold, fitted on the other folds, and the cases that it scored."""
    outcomes, codes = np.unique(y, return_inverse=True)
    strata, n_groups = codes * len(grouping) + groups, len(grouping)
    order = np.lexsort([rng.random(len(y)), strata])
    # Weights on the outcome's classes mean nothing for the groups.
    unweighted = clone(learner).set_params(**dict.fromkeys(_parameters(learner, "class_weight")))

    scorers, folds = [], []
    for k in range(min(N_FOLDS, len(y))):
        held, rest = order[k::N_FOLDS], np.sort(np.delete(order, np.s_[k::N_FOLDS]))
        seen = _safe_indexing(X, rest)
        group_model = None if group_aware else fitted(unweighted, seen, groups[rest], rng)
        scorer = Scorer(fitted(learner, seen, y[rest], rng), group_model, outcomes, n_groups)
        scores = scorer.scores(_safe_indexing(X, held), groups[held])
        counts = np.eye(len(scores))[strata[held]].reshape(len(held), -1, n_groups)
        points = Points(scores, counts, np.ones((1, len(held)), dtype=bool))
        scorers.append(scorer)
        if group_aware:
            points = _group_by_group(points, groups[held], grouping)
        folds.append(points if len(y) >= _ENOUGH_ROWS else _with_every_corner(points))
    return scorers, folds


def _group_by_group(points: Points, groups: IntArray, grouping: Grouping) -> Points:
    """Confine each group to its own points, and give it the extreme scores of any group."""
    shape = points.counts.shape[1:]
    by_outcome = points.scores.reshape(*shape, -1).sum(axis=1)
    extreme = by_outcome[:, by_outcome.argmax(axis=1)]
    imagined = np.repeat(np.arange(shape[1]), shape[0])
    scores = _product(np.tile(extreme, shape[1]), np.eye(shape[1])[:, imagined])
    return Points(
        np.hstack([points.scores, scores]),
        np.concatenate([points.counts, np.zeros((len(imagined), *shape))]),
        np.concatenate([groups, imagined]) == np.arange(len(grouping.compared))[:, None],
    )


def _with_every_corner(points: Points) -> Points:
    """Allow for people whose outcome and group the scores are sure of."""
    n_scores, shape = len(points.scores), points.counts.shape[1:]
    groups = np.arange(len(points.support))[:, None]
    support = (np.arange(n_scores) % shape[1] == groups) | (len(groups) == 1)
    return Points.join([points, Points(np.eye(n_scores), np.zeros((n_scores, *shape)), support)])


def _probabilities(model: Any, X: Any, labels: Any) -> FloatArray:
    """Return ``probabilities[label, row]``, with zero for a label that the model never saw."""
    known = np.asarray(model.predict_proba(X))
    if not (np.abs(known - 0.5) <= 0.5 + _ROUNDING).all():
        raise InputError(
            f"The estimator's predict_proba gave {known.min():g} to {known.max():g}, which are not "
            "probabilities. CalibratedClassifierCV can supply them."
        )
    full = np.zeros((len(labels), len(known)))
    full[np.searchsorted(labels, model.classes_)] = known.T.clip(0, 1)
    return full


def _product(outcomes: FloatArray, groups: FloatArray) -> FloatArray:
    return (outcomes[:, None] * groups).reshape(-1, outcomes.shape[1])


def _parameters(learner: Any, name: str) -> dict[str, Any]:
    """Return the parameters called `name`, at any depth of a pipeline."""
    return {key: v for key, v in learner.get_params().items() if key.split("__")[-1] == name}
