"""A market whose outcomes follow a known logistic regression."""

import numpy as np
from scipy.special import expit

COEFFICIENTS = np.array([0.5, 1.0, -0.7])


def applicants(n, rng, shift=0.0):
    X = rng.normal(size=(n, 2))
    return X, 1 * (rng.random(n) < expit(COEFFICIENTS[0] + shift + X @ COEFFICIENTS[1:]))


def lend(policy, X, good):
    """Decide on each row, and report at once how each loan ended."""
    values = []
    for row, outcome in zip(X, good, strict=True):
        decision = policy.decide(row)
        values.append(decision.value)
        if decision.value and decision.approved is not False:
            policy.observe(decision.id, outcome)
    return np.array(values)


def draws_near(coefficients, spread, rng):
    noise = spread * rng.normal(size=(2000, len(coefficients)))
    draws = coefficients + noise - noise.mean(axis=0)
    return {"intercept": draws[:, 0], "slopes": draws[:, 1:]}
