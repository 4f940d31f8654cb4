"""A hierarchical model in which groups that share a trait lend each other their cases."""

from collections.abc import Mapping
from typing import Any

import numpy as np
import pymc as pm
import pytensor.tensor as pt

from subjfair.base.types import FloatArray, IntArray, Seed
from subjfair.mcmc.chains import Chains, Coords
from subjfair.mcmc.sampling import sample

INTERCEPT_SD = 1.5  # On the log-odds scale, it leaves the common rate nearly flat on [0, 1].


def pooled_model(
    hits: FloatArray,
    misses: FloatArray,
    traits: Mapping[str, IntArray],
    coords: Coords,
    prior_scale: float,
) -> Any:
    """Return the model of ``hits[metric, group]``, given each group's level of each trait.

    logit rate = intercept + Σ effect of each trait's level + the group's own effect. Each set of
    effects is normal, with a spread that is learned for each metric from a half-normal prior.
    """
    n_groups = hits.shape[1]
    levels = {"everyone": np.zeros(n_groups, dtype=int), **traits, "group": np.arange(n_groups)}
    # The cases as rough normal measurements. They only shape the sampler's coordinates.
    measured = np.log((hits + 0.5) / (misses + 0.5))
    noise = 1 / (hits + 0.5) + 1 / (misses + 0.5)

    with pm.Model(coords={**coords, "everyone": ["all"], "term": list(levels)[1:]}) as model:
        spread = pm.HalfNormal("spread", prior_scale, dims=("term", "metric"))
        variances = [
            INTERCEPT_SD**2,
            *(spread[term, :, None] ** 2 for term in range(len(levels) - 1)),
        ]
        log_odds = 0
        for term, (dim, level) in enumerate(levels.items()):
            unexplained = sum(variances[term + 1 :], start=noise)
            log_odds += _effects(dim, level, variances[term], measured - log_odds, 1 / unexplained)
        pm.Deterministic("log_odds", log_odds, dims=("metric", "group"))
        pm.Deterministic("rate", pm.math.sigmoid(log_odds), dims=("metric", "group"))
        # The binomial's log likelihood, written out because weights need not be whole.
        surprise = hits * pt.softplus(-log_odds) + misses * pt.softplus(log_odds)
        pm.Potential("cases", -surprise.sum())
    return model


def _effects(dim: str, level: IntArray, variance: Any, residual: Any, weight: Any) -> Any:
    """Return each group's normal effect, sampled as a standard score of its rough posterior.

    Large groups suit a centred form and tiny ones a non-centred form, and an audit has both. This
    change of variables moves between the two, level by level, and leaves the posterior exact.
    """
    members = np.eye(level.max() + 1)[level]
    precision = _through(weight, members) + 1 / variance
    evidence = _through(weight * residual, members)
    score = pm.Flat(f"{dim}_score", dims=("metric", dim))
    effect = evidence / precision + score / pt.sqrt(precision)
    # The normal log density, with the log Jacobian of the change of variables.
    pm.Potential(f"{dim}_prior", -(effect**2 / variance + pt.log(variance * precision)).sum() / 2)
    pm.Deterministic(f"{dim}_effect", effect, dims=("metric", dim))
    return _through(effect, members.T)


def _through(values: Any, members: FloatArray) -> Any:
    """Return ``values @ members``. PyTensor's product is slow where it finds no BLAS to link."""
    if members.all():
        return values.sum(axis=1, keepdims=True) * members[0]
    return values if np.array_equal(members, np.eye(len(members))) else values @ members


def sample_pooled(model: Any, rng: Seed, **options: Any) -> Chains:
    """Sample a `pooled_model`, and keep the rates, the effects and their spreads."""
    kept = ["spread", *(variable.name for variable in model.deterministics)]
    return sample(model, var_names=kept, progress=False, rng=rng, **options)
