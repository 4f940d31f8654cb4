"""Students with a numeric outcome, and models of it whose posteriors need no MCMC."""

import numpy as np
import pandas as pd

import subjfair as sf

NAMES = {"outcome": "grade", "sensitive_features": "group"}
LEVELS = ["admit", "scholarship"]


def students(n, seed=0):
    rng = np.random.default_rng(seed)
    is_b = rng.random(n) < 0.35
    test = rng.normal(size=n) - 0.8 * is_b
    return pd.DataFrame(
        {
            "test": test,
            "cost": rng.uniform(0.3, 1.1, n),
            "group": np.where(is_b, "b", "a"),
            "grade": 0.2 + 0.6 * test + rng.normal(0, 0.8, n),
        }
    )


CASES, HELD_OUT, NEW = students(500), students(2000, 1), students(40, 2)
EVERYONE = students(20_000, 3)


def admission(y, rows):
    return {"refuse": 0, "admit": y}


def offers(y, rows):
    return {"refuse": 0, "admit": y, "scholarship": 2 * y - rows["cost"]}


def exact_draws(cases, n=400):
    """Draw from a normal regression's posterior under the reference prior."""
    rng = np.random.default_rng(0)
    x = np.column_stack([np.ones(len(cases)), cases["test"]])
    fitted, (squares,), *_ = np.linalg.lstsq(x, cases["grade"])
    sigma = np.sqrt(squares / rng.chisquare(len(x) - 2, n))
    noise = rng.multivariate_normal([0, 0], np.linalg.inv(x.T @ x), n)
    intercept, slope = (fitted + sigma[:, None] * noise).T
    return {"intercept": intercept, "slope": slope, "sigma": sigma}


def as_fit(draws):
    from subjfair.mcmc.containers import container

    halves = {name: np.array(np.split(each, 2)) for name, each in draws.items()}
    return container({"posterior": halves}, coords={}, dims={})


def normal_model(cases, power=1):
    import pymc as pm

    with pm.Model() as model:
        mu = pm.Flat("intercept") + pm.Flat("slope") * pm.Data("test", cases["test"]) ** power
        pm.Normal("grade", mu, pm.HalfFlat("sigma"), observed=cases["grade"])
    return model


def normal_belief(cases=CASES, **options):
    fit = as_fit(exact_draws(cases))
    return sf.from_regression(normal_model(cases), fit, data=cases, **NAMES | options)


def true_worth(rows):
    mean = 0.2 + 0.6 * rows["test"].to_numpy()
    return np.column_stack([0 * mean, mean, 2 * mean - rows["cost"]])


def true_utility(rule, rows=EVERYONE):
    policy = rule.probabilities(rows).to_numpy()
    return (policy * true_worth(rows)[:, : policy.shape[1]]).sum(axis=1).mean()


def reached(rule, rows=EVERYONE):
    """Return each row's probability of each later action, or a better one."""
    return rule.probabilities(rows).iloc[:, :0:-1].cumsum(axis=1).iloc[:, ::-1]


def true_ratios(rule, rows=EVERYONE):
    rates = reached(rule, rows).groupby(rows["group"]).mean()
    return rates.min() / rates.max()
