"""A population with continuous features, and real posteriors of its outcome that need no MCMC."""

import numpy as np
import pandas as pd
from scipy.special import expit

import subjfair as sf
from subjfair.measures.logistic import Laplace

NAMES = {"outcome": "repaid", "sensitive_features": "sex"}
PROFIT = pd.DataFrame({"refuse": [0, 0], "review": [-1, 0.7], "approve": [-3, 1]})


def applicants(n, seed=0, bias=0.0):
    rng = np.random.default_rng(seed)
    female = rng.random(n) < 0.4
    income, debt = rng.normal(size=(2, n)) + np.outer([-0.8, 0.8], female)
    town = rng.choice(["Ely", "Rye", "Wem"], n)
    logit = 0.3 + 1.4 * income - 0.5 * debt + 0.6 * (town == "Rye") + bias * female
    repaid, sex = (rng.random(n) < expit(logit)).astype(int), np.where(female, "f", "m")
    return pd.DataFrame(
        {"income": income, "debt": debt, "town": town, "sex": sex, "repaid": repaid}
    )


CASES, NEW, EVERYONE = applicants(600), applicants(300, 1), applicants(30_000, 2)


def design(rows):
    return np.column_stack(
        [np.ones(len(rows)), rows["income"], rows["debt"], rows["town"] == "Rye"]
    )


def posterior(cases, terms=design, n=400):
    """Return a function from rows to draws of their chances."""
    x, y = terms(cases), cases["repaid"].to_numpy()
    fit = Laplace.of(x, y, np.ones(len(y)), np.full(x.shape[1], 0.25))
    slopes = fit.draws(n, np.random.default_rng(0))
    return lambda rows: expit(slopes @ terms(rows).T)


def believe(model, cases=CASES, fit=None, **options):
    return sf.from_regression(model, fit, data=cases, **NAMES | options)


def assert_rules_follow_draws(belief, draws, utility=None, rows=NEW):
    """Compare three rules on new rows with sums over ``draws[draw, row, outcome]``."""
    draws = np.stack([1 - draws, draws], axis=-1) if draws.ndim == 2 else draws
    values = np.eye(draws.shape[2]) if utility is None else utility.to_numpy()
    each = np.eye(values.shape[1])
    expected = {
        sf.bayes_rule: each[(draws.mean(axis=0) @ values).argmax(axis=1)],
        sf.thompson_rule: each[(draws @ values).argmax(axis=2)].mean(axis=0),
        sf.dominance_rule: draws.mean(axis=0) @ each[values.argmax(axis=1)],
    }
    for make, p_action in expected.items():
        np.testing.assert_allclose(make(belief, utility).probabilities(rows), p_action, atol=1e-9)


def true_gap(rule):
    p_action = rule.probabilities(EVERYONE).iloc[:, 1]
    rates = p_action.groupby([EVERYONE["repaid"], EVERYONE["sex"]]).mean().unstack()
    return np.ptp(rates.to_numpy(), axis=1).max()


def true_accuracy(rule):
    return rule.probabilities(EVERYONE).to_numpy()[EVERYONE.index, EVERYONE["repaid"]].mean()
