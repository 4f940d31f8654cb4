"""Cross-fitted scores for P(y, z | x), from any probabilistic classifier."""

from typing import Any, NamedTuple

import numpy as np
from sklearn.utils import _safe_indexing

from subjfair.base.checks import listing
from subjfair.base.errors import InputError
from subjfair.base.types import FloatArray, IntArray
from subjfair.estimator.inputs import Inputs
from subjfair.estimator.learners import Learners
from subjfair.promises.grouping import Grouping
from subjfair.rules.certified.families.soft import N_FOLDS
from subjfair.rules.certified.points import Points
from subjfair.tables.column import as_label, positions_in

# With fewer, over 1% of the population would score outside the range that the rows show.
_ENOUGH_PEOPLE = 200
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
            shares = probabilities_of(self.group_model, X, np.arange(self.n_groups))
        else:
            shares = np.eye(self.n_groups)[:, [0] if groups is None else groups]
        return _product(probabilities_of(self.outcome_model, X, self.outcomes), shares)


class FoldModels(NamedTuple):
    """A scorer for each fold, and how they read new rows."""

    inputs: Inputs
    scorers: list[Scorer]

    def scores(self, x: Any, sensitive_features: Any) -> list[FloatArray]:
        """Return each fold's scores."""
        groups, features = self.inputs.group_of(x, sensitive_features), self.inputs.features(x)
        return [scorer.scores(features, groups) for scorer in self.scorers]


def cross_fit(
    learners: Learners,
    X: Any,
    y: Any,
    groups: IntArray,
    people: IntArray | None,
    grouping: Grouping,
    rng: np.random.Generator,
) -> tuple[list[Scorer], list[Points], FloatArray]:
    """Return a scorer for each fold, fitted on the other folds, and the cases that it scored.

    One person's rows are in one fold. Last come the held-out ``probabilities[outcome, row]``.
    """
    outcomes, codes = np.unique(y, return_inverse=True)
    kinds, n_groups = codes * len(grouping) + groups, len(grouping)
    _, first, person = np.unique(np.arange(len(y)) if people is None else people, True, True)
    turn = np.lexsort([rng.random(len(first)), kinds[first]]).argsort()[person]
    order = np.argsort(turn, kind="stable")

    scorers, folds, chances = [], [], np.empty((len(outcomes), len(y)))
    for k in range(min(N_FOLDS, len(first))):
        held, rest = order[turn[order] % N_FOLDS == k], np.flatnonzero(turn % N_FOLDS != k)
        seen = _safe_indexing(X, rest)
        group_model = learners.of_groups(seen, groups[rest], rng)
        scorer = Scorer(learners.of_outcomes(seen, y[rest], rng), group_model, outcomes, n_groups)
        scores = scorer.scores(_safe_indexing(X, held), groups[held])
        chances[:, held] = scores.reshape(len(outcomes), n_groups, -1).sum(axis=1)
        counts = np.eye(len(scores))[kinds[held]].reshape(len(held), -1, n_groups)
        points = Points(scores, counts, np.ones((1, len(held)), dtype=bool))
        if group_model is None:
            points = _group_by_group(points, groups[held], grouping)
        if len(first) < _ENOUGH_PEOPLE:
            points = _with_every_corner(points)
        if people is not None:  # The imagined points belong to nobody in the sample.
            imagined = 0, len(points.counts) - len(held)
            points = points._replace(
                people=np.pad(person[held], imagined, constant_values=len(first))
            )
        scorers.append(scorer)
        folds.append(points)
    return scorers, folds, chances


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


def probabilities_of(model: Any, X: Any, labels: Any) -> FloatArray:
    """Return ``probabilities[label, row]``, with zero for a label that the model never saw."""
    known = np.asarray(model.predict_proba(X))
    if not (np.abs(known - 0.5) <= 0.5 + _ROUNDING).all():
        raise InputError(
            f"The estimator's predict_proba gave {known.min():g} to {known.max():g}, which are not "
            "probabilities. CalibratedClassifierCV can supply them."
        )
    classes = getattr(model, "classes_", ())
    at = positions_in(map(as_label, labels), map(as_label, classes))
    if len(at) != known.shape[-1] or (at < 0).any():
        raise InputError(
            f"The estimator's classes_ must name the columns of its predict_proba, each one of "
            f"{listing(labels)}, but they are {listing(classes) or 'missing'}."
        )
    full = np.zeros((len(labels), len(known)))
    full[at] = known.T.clip(0, 1)
    return full


def _product(outcomes: FloatArray, groups: FloatArray) -> FloatArray:
    return (outcomes[:, None] * groups).reshape(-1, outcomes.shape[1])
