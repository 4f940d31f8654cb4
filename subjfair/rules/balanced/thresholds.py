"""Balanced rules from a regression: the best soft threshold, which applies to any row."""

from dataclasses import replace

import numpy as np
from scipy.optimize import minimize

from subjfair.base.types import FloatArray
from subjfair.beliefs.regressions.belief import RegressionBelief
from subjfair.measures.choice import relative_to_best, stakes
from subjfair.measures.thresholds import soft_gradient, soft_parts
from subjfair.rules.balanced.solvers.objective import Objective
from subjfair.rules.kinds.formulas import Formula, FromDraws, FromScores
from subjfair.rules.kinds.regression_scores import RegressionScores

_HEAVIEST = 0.9999  # At λ = 1 every balanced rule would tie.
_LOG_LIMIT = 8.0
_SHARPNESS = (0.0, 10.0)  # of the Bayes rule, at the two starting points


def best_threshold(belief: RegressionBelief, objective: Objective, utility: FloatArray) -> Formula:
    """Return the formula that does best by an objective over the belief's cells."""
    if objective.fairness_weight == 0 or 1 in (utility.shape[1], belief.space.shape[2]):
        return FromDraws(belief.doubted_regression, "bayes")
    scores = RegressionScores.of(belief)
    joint = scores.joint(belief.rows)
    weight = min(objective.fairness_weight, _HEAVIEST)
    objective = replace(objective, gains=relative_to_best(objective.gains), fairness_weight=weight)
    unit = (1 - weight) * (stakes(objective.gains) or 1.0)
    gains = (utility - utility[:, :1]) / (np.ptp(relative_to_best(utility)) or 1.0)
    bayes = np.repeat(gains.T, belief.space.shape[2], axis=1)

    def loss(flat: FloatArray) -> tuple[float, FloatArray]:
        parts = soft_parts(parameters := flat.reshape(bayes.shape), joint)
        gradient = soft_gradient(parameters, joint, parts, objective.gradient(parts[0].T).T)
        return -objective.parts(parts[0].T)[0] / unit, -gradient.ravel() / unit

    bounds = [(-_LOG_LIMIT, _LOG_LIMIT)] * len(joint) + [(None, None)] * bayes[1:].size
    search = {
        "jac": True,
        "bounds": bounds,
        "options": {"maxiter": 300, "ftol": 1e-8, "gtol": 1e-7},
    }
    found = (minimize(loss, (each * bayes).ravel(), **search) for each in _SHARPNESS)
    return FromScores(scores, min(found, key=lambda each: each.fun).x.reshape(bayes.shape))
