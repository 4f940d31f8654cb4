"""Repayment is known only for those who were approved, and nobody in the lowest band ever was.

The model extends the trend over bands to the lowest, with room for it to break there. It is
sampled by hand, and subjfair is given the draws. The numbers are invented.
"""

import numpy as np
import pymc as pm

import subjfair as sf

coords = {"band": ["D", "C", "B", "A"], "group": ["majority", "minority"], "repaid": [0, 1]}
applied = np.array([[900, 700], [1800, 900], [2400, 700], [2200, 400]])
approved = np.array([0, 80, 260, 250])
repaid = np.array([0, 46, 203, 227])
step = np.array([-2.0, -1.0, 0.0, 1.0])

with pm.Model(coords=coords) as model:
    level = pm.Normal("level", 0, 1.5)
    trend = pm.Normal("trend", 0, 1)
    break_at_lowest = pm.Normal("break_at_lowest", 0, 0.5)
    repays = pm.math.sigmoid(level + trend * step + break_at_lowest * (approved == 0))
    pm.Binomial("loans", approved, repays, observed=repaid, dims="band")
    given_band = pm.math.stack([1 - repays, repays], axis=-1)
    joint = (applied / applied.sum())[..., None] * given_band[:, None]
    pm.Deterministic("joint", joint, dims=("band", "group", "repaid"))
    draws = pm.sample(500, tune=200, chains=2, cores=1, random_seed=0)

belief = sf.from_pymc(draws, x="band", y="repaid")
rule = sf.thompson_rule(belief)
print(rule, sf.evaluate(rule, belief), sep="\n\n")
