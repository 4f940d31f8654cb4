"""A finite set of hypotheses in PyMC and ArviZ, and checks on draws that are to serve as such."""

from collections.abc import Sequence
from typing import Any

import numpy as np

from subjfair.base.errors import warn
from subjfair.base.types import FloatArray, IntArray, Seed
from subjfair.mcmc.chains import Chains
from subjfair.mcmc.diagnostics import diagnose

_CHAINS = 4


def hypothesis_model(
    prior: FloatArray,
    probabilities: FloatArray,
    situations: IntArray,
    outcomes: IntArray,
    *,
    names: Sequence[str],
) -> Any:
    """Build w ~ Categorical(prior) and outcome ~ Categorical(probabilities[w, situation])."""
    import pymc as pm

    with pm.Model(coords={"hypothesis": names, "case": range(len(outcomes))}) as model:
        w = pm.Categorical("w", p=prior)
        pm.Deterministic("is_true", 1.0 * pm.math.eq(np.arange(len(prior)), w), dims="hypothesis")
        if len(outcomes):
            table = pm.Data("probabilities", probabilities)
            pm.Categorical("outcome", p=table[w][situations], observed=outcomes, dims="case")
    return model


def exact_draws(posterior: FloatArray, names: Sequence[str], draws: int, rng: Seed) -> Any:
    """Return independent draws of that model's variables, in ArviZ's container."""
    from subjfair.mcmc.containers import container

    w = np.random.default_rng(rng).choice(len(posterior), size=(_CHAINS, draws), p=posterior)
    is_true = 1.0 * (w[..., None] == np.arange(len(posterior)))
    return container(
        {"posterior": {"w": w, "is_true": is_true}},
        coords={"hypothesis": names},
        dims={"is_true": ["hypothesis"]},
    )


def check_fit(fit: Any, names: Sequence[str]) -> None:
    """Warn of each check that the named variables fail."""
    chains = Chains.of(fit)
    quantities = {name: chains.posterior[name] for name in names}
    for problem in diagnose(quantities, chains.divergences).problems:
        warn(problem)
