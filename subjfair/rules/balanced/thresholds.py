"""Balanced rules from a regression: the best soft threshold, which applies to any row."""

from dataclasses import replace

import numpy as np
from scipy.optimize import minimize

from subjfair.base.types import FloatArray
from subjfair.beliefs.regressions.belief import RegressionBelief
from subjfair.measures.choice import relative_to_best, stakes
from subjfair.measures.thresholds import soft_gradient, soft_parts, unit_of
from subjfair.rules.balanced.solvers.objective import Objective
from subjfair.rules.building import cell_worth
from subjfair.rules.kinds.formulas import FromScores
from subjfair.rules.kinds.regression_scores import RegressionScores
from subjfair.rules.utility import Utility

HEAVIEST = 0.9999  # At λ = 1 every balanced rule would tie.
_LOG_LIMIT = 8.0
_SHARPNESS = (0.0, 10.0)  # of the Bayes rule, at the two starting points


def bayes_threshold(
    belief: RegressionBelief, payoffs: Utility, values: FloatArray, monotone: bool
) -> tuple[FromScores, FloatArray]:
    """Return the Bayes rule as a soft threshold, and the scores of the belief's cells for it."""
    scores = RegressionScores.of(belief, guesses=not monotone)
    if payoffs.table is not None and not monotone:
        gains = (values - values[:, :1]) / (np.ptp(relative_to_best(values)) or 1.0)
        formula = FromScores(scores, np.repeat(gains.T, belief.space.shape[2], axis=1))
        return formula, formula.scores_for(belief.rows)
    worth = cell_worth(belief, values)
    scores = scores._replace(utility=payoffs, unit=unit_of(worth[1:] - worth[0]))
    formula = FromScores(scores, np.empty(0), rising=monotone)
    of_cells = formula.scores_for(belief.rows)
    shape = len(worth), len(of_cells) - len(worth) + 1
    return formula._replace(parameters=np.zeros(shape)), of_cells


def best_threshold(bayes: FromScores, scores: FloatArray, objective: Objective) -> FromScores:
    """Return the formula that does best by an objective over some cells, which have `scores`."""
    weight = min(objective.fairness_weight, HEAVIEST)
    objective = replace(objective, gains=relative_to_best(objective.gains), fairness_weight=weight)
    unit = (1 - weight) * (stakes(objective.gains) or 1.0)
    shape = bayes.parameters.shape

    def loss(flat: FloatArray) -> tuple[float, FloatArray]:
        parts = soft_parts(parameters := flat.reshape(shape), scores)
        gradient = soft_gradient(parameters, scores, parts, objective.gradient(parts[0].T).T)
        return -objective.parts(parts[0].T)[0] / unit, -gradient.ravel() / unit

    starts = [sharpness * bayes.parameters for sharpness in _SHARPNESS]
    if bayes.scores.utility is not None:  # Gains have no weights, so only the divisor sharpens.
        for start, sharpness in zip(starts, _SHARPNESS, strict=True):
            start[0] = 1 - np.log1p(sharpness)
    bounds = [(-_LOG_LIMIT, _LOG_LIMIT)] * shape[1] + [(None, None)] * bayes.parameters[1:].size
    search = {
        "jac": True,
        "bounds": bounds,
        "options": {"maxiter": 300, "ftol": 1e-8, "gtol": 1e-7},
    }
    found = (minimize(loss, start.ravel(), **search) for start in starts)
    return bayes._replace(parameters=min(found, key=lambda each: each.fun).x.reshape(shape))
