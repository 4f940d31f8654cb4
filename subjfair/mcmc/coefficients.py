"""An online logistic regression's intercept and slopes, in PyMC and ArviZ."""

from collections.abc import Sequence
from typing import Any

import numpy as np

from subjfair.base.types import FloatArray, Seed

_CHAINS = 4


def coefficient_model(
    mean: FloatArray,
    root: FloatArray,
    design: FloatArray,
    good: FloatArray,
    drifts: FloatArray,
    *,
    features: Sequence[Any],
) -> Any:
    """Build the regression. The design ends in steps of the intercept, whose sds are `drifts`."""
    import pymc as pm

    with pm.Model(coords={"feature": features, "case": range(len(good))}) as model:
        # Sampled in the prior's own units, so that the features' scales do not slow NUTS.
        coefficients = mean + pm.math.dot(root, pm.Normal("standardised", shape=root.shape[1]))
        pm.Deterministic("slopes", coefficients[1:], dims="feature")
        intercept = coefficients[0]
        if len(drifts):
            steps = drifts * pm.Normal("drift", shape=len(drifts))
            coefficients = pm.math.concatenate([coefficients, steps])
            intercept = intercept + steps.sum()
        pm.Deterministic("intercept", intercept)
        if len(good):
            logits = pm.math.dot(pm.Data("design", design), coefficients)
            pm.Bernoulli("outcome", logit_p=logits, observed=good.astype(int), dims="case")
    return model


def normal_draws(
    mean: FloatArray, root: FloatArray, features: Sequence[Any], draws: int, rng: Seed
) -> Any:
    """Return independent draws of that model's intercept and slopes, in ArviZ's container."""
    from subjfair.mcmc.containers import container

    noise = np.random.default_rng(rng).standard_normal((_CHAINS, draws, root.shape[1]))
    coefficients = mean + noise @ root.T
    return container(
        {"posterior": {"intercept": coefficients[..., 0], "slopes": coefficients[..., 1:]}},
        coords={"feature": features},
        dims={"slopes": ["feature"]},
    )
