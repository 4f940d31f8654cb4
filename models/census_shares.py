"""A small survey says who repays, and a census says who applies.

The survey oversampled the minority, so its own mix of applicants would mislead. The model takes
P(income, group) from the census and learns only the risk. The numbers are invented.
"""

import numpy as np
import pymc as pm

import subjfair as sf

coords = {"income": ["low", "middle", "high"], "group": ["majority", "minority"], "repaid": [0, 1]}
census = np.array([[0.20, 0.05], [0.35, 0.04], [0.35, 0.01]])
surveyed = np.array([[30, 60], [50, 45], [50, 15]])
repaid = np.array([[11, 20], [31, 29], [44, 13]])

with pm.Model(coords=coords) as model:
    log_odds = pm.Normal("log_odds", 0, 1.5, dims="income")
    repays = pm.math.sigmoid(log_odds)[:, None]
    pm.Binomial("survey", surveyed, repays, observed=repaid, dims=("income", "group"))
    joint = pm.math.stack([census * (1 - repays), census * repays], axis=-1)
    pm.Deterministic("joint", joint, dims=("income", "group", "repaid"))

belief = sf.from_pymc(model, x="income", y="repaid", chains=2, tune=200, rng=0)
rule = sf.credible_rule(belief, fairness_weight=0.9)
print(rule, sf.evaluate(rule, belief), sep="\n\n")
