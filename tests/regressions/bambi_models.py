"""Bambi models of every family, with draws that need no MCMC and PyMC's own word on them."""

import warnings

import numpy as np
import pandas as pd
from scipy.special import expit

from subjfair.mcmc.containers import container
from subjfair.mcmc.sampling import without_noise

TOWNS = ["Wem", "Ely", "Rye", "Hay"]


def people(n, seed=0):
    """Return rows with an outcome of each kind."""
    rng = np.random.default_rng(seed)
    is_b = rng.random(n) < 0.4
    x = rng.normal(size=n) - 0.6 * is_b
    town = rng.integers(len(TOWNS), size=n)
    real = 0.3 + 0.6 * x + 0.1 * town + rng.normal(0, 0.7, n)
    amount = rng.gamma(3, np.exp(0.4 * x) / 3)
    trials = rng.integers(4, 12, n)
    follow_up = rng.uniform(0.8, 3, n)
    grade = np.searchsorted([-0.6, 0.7], 1.2 * x + rng.logistic(size=n))
    return pd.DataFrame(
        {
            "x": x,
            "cost": rng.uniform(0.3, 1.1, n),
            "town": np.take(TOWNS, town),
            "group": np.where(is_b, "b", "a"),
            "real": real,
            "amount": amount,
            "share": expit(real),
            "angle": rng.vonmises(0.3 * x, 3),
            "visits": rng.poisson(np.exp(0.5 + 0.4 * x)),
            "trials": trials,
            "hits": rng.binomial(trials, expit(x)),
            "passed": 1 * (real > 0),
            "grade": pd.Categorical.from_codes(grade, ["low", "mid", "high"], ordered=True),
            "spent": amount * (rng.random(n) > 0.3),
            "time": np.minimum(amount, follow_up),
            "status": np.where(amount > follow_up, "right", "none"),
        }
    )


def built(formula, rows, family="gaussian", alias=None, **options):
    """Return a model whose parameters are the same in PyMC as in its fit."""
    import bambi as bmb

    with warnings.catch_warnings(action="ignore"), without_noise():
        formula = bmb.Formula(*np.atleast_1d(formula).tolist())
        model = bmb.Model(formula, rows, family=family, center_predictors=False, **options)
        if alias:
            model.set_alias(alias)
        model.build()
    return model


def scattered(model, n=20, scale=0.15):
    """Return draws around a PyMC model's initial point, as a fit, and PyMC's log likelihood."""
    import pytensor
    from pymc.initial_point import make_initial_point_expression

    rng = np.random.default_rng(0)
    with warnings.catch_warnings(action="ignore"), without_noise():
        start = make_initial_point_expression(
            free_rvs=model.free_RVs,
            rvs_to_transforms=model.rvs_to_transforms,
            initval_strategies=model.rvs_to_initial_values,
            return_transformed=True,
        )
        start = pytensor.function([], start, mode="FAST_COMPILE")()
        variables = [*model.free_RVs, *model.deterministics]
        outputs = [*model.replace_rvs_by_values(variables)]
        outputs += model.logp(model.observed_RVs[:1], sum=False)
        values = [model.rvs_to_values[each] for each in model.free_RVs]
        run = pytensor.function(values, outputs, mode="FAST_COMPILE", on_unused_input="ignore")
        points = [[each + rng.normal(0, scale, each.shape) for each in start] for _ in range(n)]
        *draws, log_likelihood = map(np.array, zip(*(run(*each) for each in points), strict=True))
    posterior = {
        variable.name: np.array(np.split(own, 2))
        for variable, own in zip(variables, draws, strict=True)
        if "__obs__" not in model.named_vars_to_dims.get(variable.name, ())
    }
    coords = {dim: [*labels] for dim, labels in model.coords.items() if labels is not None}
    dims = {name: [*own] for name, own in model.named_vars_to_dims.items() if name in posterior}
    for name, own in dims.items():  # Bambi's fit puts the groups last.
        order = np.argsort([dim.endswith("__factor_dim") for dim in own], kind="stable")
        posterior[name] = posterior[name].transpose(0, 1, *order + 2)
        dims[name] = [own[at] for at in order]
    return container({"posterior": posterior}, coords=coords, dims=dims), log_likelihood


def log_likelihood_of(belief):
    return np.vstack(belief.to_arviz(rng=0).log_likelihood["outcomes"].to_numpy())
