"""Time rules from regressions on 100,000 rows under 2,000 draws, beside plain NumPy.

python -m benchmarks.speed_regression [scoring] [reports]
"""

import sys
import tempfile
import tracemalloc
import warnings

import bambi as bmb
import numpy as np
import pandas as pd
import pymc as pm
from scipy.special import expit

import subjfair as sf
from benchmarks.timing import seconds
from subjfair.mcmc.containers import container
from subjfair.measures.logistic import Laplace

COLUMNS = [f"x{at}" for at in range(10)]
TERMS = " + ".join(COLUMNS)


def people(n, rng):
    z = rng.integers(2, size=n)
    x = pd.DataFrame(rng.normal(0.1 * z[:, None], size=(n, len(COLUMNS))), columns=COLUMNS)
    score = x.sum(axis=1) / 2
    y = 1 * (rng.random(n) < expit(score))
    return x.assign(y=y, grade=rng.normal(score / 2), cost=rng.uniform(0.5, 1.5, n), z=z)


def offers(y, rows):
    return {"refuse": 0, "admit": y, "scholarship": 2 * y - rows["cost"]}


def pass_mark(y, rows):
    return {"refuse": 0, "admit": np.where(y > 0, 1, -rows["cost"])}


def bambi_belief(cases, outcome, family, **options):
    """Return a belief whose draws are from Laplace's approximation, since sampling is not timed."""
    rng = np.random.default_rng(0)
    x = cases[COLUMNS].to_numpy()
    y = cases[outcome].to_numpy()
    posterior = {}
    if family == "bernoulli":
        slopes = Laplace.of(x, y, np.ones(len(y)), np.ones(len(COLUMNS))).draws(2000, rng)
    else:
        mean, (squares,), *_ = np.linalg.lstsq(x, y)
        slopes = rng.multivariate_normal(mean, np.linalg.inv(x.T @ x) * squares / len(y), 2000)
        posterior["sigma"] = np.sqrt(squares / rng.chisquare(len(y), (2, 1000)))
    posterior |= dict(zip(COLUMNS, slopes.T.reshape(-1, 2, 1000), strict=True))
    fit = container({"posterior": posterior}, coords={}, dims={})
    model = bmb.Model(f"{outcome} ~ 0 + {TERMS}", cases, family=family)
    return sf.from_regression(model, fit, outcome=outcome, sensitive_features="z", **options)


def scoring(rng):
    cases, new = people(500, rng), people(100_000, rng)
    names = {"data": cases, "outcome": "y", "sensitive_features": "z"}
    bambi = bambi_belief(cases, "y", "bernoulli")
    slopes = np.column_stack([bambi.fit.pooled(name) for name in COLUMNS])
    with pm.Model() as model:
        logits = pm.Data("x", cases[COLUMNS]) @ pm.Normal("slopes", shape=len(COLUMNS))
        pm.Bernoulli("y", logit_p=logits, observed=cases["y"])

    def function(rows):
        return expit(slopes @ rows[COLUMNS].to_numpy().T)

    def plain():
        parts = np.array_split(new[COLUMNS].to_numpy(), 100)
        return np.concatenate([(expit(slopes @ x.T) > 0.5).mean(axis=0) for x in parts])

    gaussian = bambi_belief(cases, "grade", "gaussian")
    rules = {
        "Thompson, a function": sf.thompson_rule(sf.from_regression(function, **names)),
        "Thompson, PyMC": sf.thompson_rule(
            sf.from_regression(model, **names, tune=200, chains=2, rng=0, progress=False)
        ),
        "Thompson, Bambi": sf.thompson_rule(bambi),
        "Thompson, Gaussian, three actions": sf.thompson_rule(gaussian, offers),
        "Thompson, Gaussian, a step": sf.thompson_rule(gaussian, pass_mark),
        "Bayes, Gaussian, three actions": sf.bayes_rule(gaussian, offers),
        "Dominance, Gaussian, three actions": sf.dominance_rule(gaussian, offers),
    }
    print(f"NumPy: {(least := seconds(plain)):.2f} s")
    for name, rule in rules.items():
        taken = seconds(lambda rule=rule: rule.probabilities(new), 3)
        tracemalloc.start()
        rule.probabilities(new)
        peak = tracemalloc.get_traced_memory()[1] / 1e9
        tracemalloc.stop()
        print(f"{name}: {taken:.2f} s, {taken / least:.1f}× the time, {peak:.2f} GB", flush=True)


def reports(rng):
    """Time a report with its belief, beside the scoring of the rows that were fitted."""
    for n in (2000, 20_000, 100_000):
        cases = people(n, rng)
        rules = {
            "Bernoulli": (bambi_belief(cases, "y", "bernoulli"), None),
            "Gaussian": (bambi_belief(cases, "grade", "gaussian", outcome_bands=[0]), offers),
        }
        for name, (belief, utility) in rules.items():
            rule = sf.thompson_rule(belief, utility)
            least = seconds(lambda rule=rule, cases=cases: rule.probabilities(cases), 3)
            with tempfile.TemporaryDirectory() as folder:
                taken = seconds(
                    lambda r=rule, b=belief: sf.write_report(r, f"{folder}/r.html", belief=b), 3
                )
            print(
                f"{n:,} rows, {name}: {taken:.1f} s, {taken / least:.1f}× the scoring", flush=True
            )


if __name__ == "__main__":
    warnings.simplefilter("ignore")
    for part in sys.argv[1:] or ["scoring", "reports"]:
        {"scoring": scoring, "reports": reports}[part](np.random.default_rng(0))
