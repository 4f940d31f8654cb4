"""A hierarchical model in which groups that share a trait lend each other their cases."""

from collections.abc import Mapping
from typing import Any

import numpy as np
import pymc as pm
import pytensor.tensor as pt

from subjfair.base.types import FloatArray, IntArray, Seed
from subjfair.mcmc.chains import Chains, Coords
from subjfair.mcmc.sampling import sample

# On the log-odds scale. The first leaves the common rate nearly flat on [0, 1]. The second puts
# most groups within a factor of three in odds of what their traits predict, and allows far more.
INTERCEPT_SD = 1.5
SPREAD_SD = 1.0


def pooled_model(
    hits: FloatArray, misses: FloatArray, traits: Mapping[str, IntArray], coords: Coords
) -> Any:
    """Return the model of ``hits[metric, group]``, given each group's level of each trait.

    logit rate = intercept + Σ effect of each trait's level + the group's own effect. Each set of
    effects is normal, with a spread that is learned for each metric.
    """
    n_metrics, n_groups = hits.shape
    levels = {"everyone": np.zeros(n_groups, dtype=int), **traits, "group": np.arange(n_groups)}
    # The cases as rough normal measurements. They only shape the sampler's coordinates.
    measured = np.log((hits + 0.5) / (misses + 0.5))
    noise = 1 / (hits + 0.5) + 1 / (misses + 0.5)

    with pm.Model(coords={**coords, "everyone": ["all"], "term": list(levels)[1:]}) as model:
        spread = pm.HalfNormal("spread", SPREAD_SD, dims=("term", "metric"))
        scales = pt.concatenate([np.full((1, n_metrics), INTERCEPT_SD), spread])[..., None]
        log_odds = pt.zeros(hits.shape)
        for term, (dim, level) in enumerate(levels.items()):
            unexplained = noise + (scales[term + 1 :] ** 2).sum(axis=0)
            effect = _effects(dim, level, scales[term], measured - log_odds, 1 / unexplained)
            log_odds = log_odds + effect[:, level]
        pm.Deterministic("rate", pm.math.sigmoid(log_odds), dims=("metric", "group"))
        # The binomial's log likelihood, written out because weights need not be whole.
        surprise = hits * pt.softplus(-log_odds) + misses * pt.softplus(log_odds)
        pm.Potential("cases", -surprise.sum())
    return model


def _effects(dim: str, level: IntArray, scale: Any, residual: Any, weight: Any) -> Any:
    """Add Normal(0, scale) effects, sampled as standard scores of their approximate posterior.

    Large groups suit a centred form and tiny ones a non-centred form, and an audit has both. This
    change of variables moves between the two, level by level, and leaves the posterior exact.
    """
    zeros = pt.zeros((residual.shape[0], level.max() + 1))
    precision = zeros[:, level].inc(weight) + scale**-2
    evidence = zeros[:, level].inc(weight * residual)
    score = pm.Flat(f"{dim}_score", dims=("metric", dim))
    effect = evidence / precision + score / pt.sqrt(precision)
    prior = pm.logp(pm.Normal.dist(0, scale), effect)
    pm.Potential(f"{dim}_prior", (prior - pt.log(precision) / 2).sum())
    return effect


def sample_pooled(
    hits: FloatArray, misses: FloatArray, traits: Mapping[str, IntArray], coords: Coords, rng: Seed
) -> Chains:
    """Sample `pooled_model`, and keep the rates and the spreads."""
    model = pooled_model(hits, misses, traits, coords)
    return sample(model, target_accept=0.9, var_names=["spread", "rate"], rng=rng)
