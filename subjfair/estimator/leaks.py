"""Signs that estimates know the outcomes: from training on these rows, or from a feature."""

from typing import Any

import numpy as np

from subjfair.base.types import FloatArray, IntArray
from subjfair.estimator.frozen import MOST_ROWS, held_out_probabilities, own_learners
from subjfair.estimator.inputs import as_table
from subjfair.rules.certified.signs import LEAVES, matches_its_leaves, seen_rows
from subjfair.tables.assumptions import Assumption, refuted
from subjfair.tables.identifiers import labels_of

# A model has seen the rows if, where it is surest, it makes this few of a stand-in's mistakes.
_FEW_MISTAKES = 1 / 20
_ENOUGH_MISTAKES = 20
_NOISY = 0.2  # a stand-in's mistakes, as a share of a constant guess's
_FAR_BETTER = 0.9  # of a stand-in's Brier score
_UNDERSTATED = 0.2  # how far past the model the outcomes lie, as a share of its lead on a stand-in
_PLAINLY = 5  # standard errors
_PERFECT = 0.99  # an accuracy
_FEWEST_ROWS = 50


def outcome_among_features(X: Any, y: IntArray, probabilities: FloatArray) -> list[Assumption]:
    """Look for a column that is the outcome under other labels, if the model uses it."""
    outcomes, y = np.unique(y, return_inverse=True)
    if len(y) < _FEWEST_ROWS or np.mean(probabilities.argmax(axis=0) == y) < _PERFECT:
        return []
    for name, values in as_table(X).items():
        labels = labels_of(values)
        if len(np.unique(labels)) == len(np.unique(labels * len(outcomes) + y)) == len(outcomes):
            sign = f"Column {name!r} gives the outcome away, so the rule only looks perfect."
            return [refuted("features_known_in_advance", sign, "Leave it out of the features.")]
    return []


def seen_in_training(
    X: Any, y: IntArray, weight: FloatArray, probabilities: FloatArray, rng: np.random.Generator
) -> list[Assumption]:
    """Judge ``probabilities[outcome, row]`` beside those of stand-ins that did not see each row."""
    y = np.unique(y, return_inverse=True)[1]
    if matches_its_leaves(probabilities[0], 1.0 * (y == 0), weight):
        return [seen_rows(LEAVES)]
    rows = rng.permutation(len(y))[:MOST_ROWS]
    probabilities = probabilities[:, rows]
    hits = np.eye(len(probabilities))[:, y[rows]]
    foresees = leads = True
    for learner in own_learners(X):
        rival = held_out_probabilities(learner, X, y, rows, rng)
        foresees = foresees and _foresees_surprises(probabilities, rival, y[rows])
        leads = (
            leads
            and ((probabilities - hits) ** 2).sum() < _FAR_BETTER * ((rival - hits) ** 2).sum()
        )
        if not foresees and not leads:
            return []
    if foresees:
        return [seen_rows("it is sure and right just where a model that has not seen them errs")]
    commonest = hits.sum(axis=1).argmax()
    if _leans_to_outcomes(probabilities[commonest], rival[commonest], hits[commonest]):
        return [seen_rows("it leans towards each row's own outcome, further than features allow")]
    return []


def _foresees_surprises(probabilities: FloatArray, rival: FloatArray, y: IntArray) -> bool:
    """Whether a model is sure, and right, just where the outcome was a surprise to its `rival`.

    Where outcomes hold little surprise, a model that is merely better looks the same.
    """
    surest = np.argsort(-probabilities.max(axis=0), kind="stable")
    mistakes = (probabilities.argmax(axis=0) != y)[surest].cumsum()
    surprises = (rival.argmax(axis=0) != y)[surest].cumsum()
    foreseen = surprises[mistakes <= _FEW_MISTAKES * surprises].max(initial=0)
    noisy = surprises[-1] >= _NOISY * (len(y) - np.bincount(y).max())
    return bool(noisy and foreseen >= max(_ENOUGH_MISTAKES, surprises[-1] / 2))


def _leans_to_outcomes(chance: FloatArray, rival: FloatArray, hit: FloatArray) -> bool:
    """Whether the outcomes lie further from the `rival` than the model does, on the model's side.

    In fitting, a forest or a boosted model goes part of the way from what the features say to each
    row's outcome. Regressing outcomes on both then gives the rival a negative slope. A model that
    is merely better leaves it a slope of about zero.
    """
    design = np.column_stack([np.ones(len(hit)), chance, rival])
    inverse = np.linalg.pinv(design)
    slopes = inverse @ hit
    errors = np.sqrt(inverse**2 @ (hit - design @ slopes) ** 2)
    return bool(slopes[1] > 1 and slopes[2] < -max(_UNDERSTATED, _PLAINLY * errors[2]))
