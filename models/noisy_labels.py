"""The recorded outcome is biased: some minority borrowers who repaid were marked as defaults.

A review of 120 repaid loans found 18 such errors. The model corrects for them, so the belief is
about who really repays, and it carries the review's uncertainty. The numbers are invented.
"""

import numpy as np
import pymc as pm

import subjfair as sf

coords = {
    "history": ["late", "short", "clean"],
    "group": ["majority", "minority"],
    "repaid": [0, 1],
}
mix = np.array([[0.15, 0.10], [0.20, 0.12], [0.35, 0.08]])  # among all applicants, known
loans = np.array([[150, 100], [200, 120], [350, 80]])
marked_repaid = np.array([[45, 26], [112, 57], [315, 61]])

with pm.Model(coords=coords) as model:
    repays = pm.math.sigmoid(pm.Normal("log_odds", 0, 1.5, dims="history"))[:, None]
    error = pm.Beta("error", 1 + 18, 1 + 120 - 18)
    marked = repays * (1 - error * np.array([0, 1]))
    pm.Binomial("records", loans, marked, observed=marked_repaid, dims=("history", "group"))
    joint = pm.math.stack([mix * (1 - repays), mix * repays], axis=-1)
    pm.Deterministic("joint", joint, dims=("history", "group", "repaid"))

belief = sf.from_pymc(model, x="history", y="repaid", chains=2, tune=200, rng=0)
rule = sf.bayes_rule(belief)
print(rule, sf.evaluate(rule, belief), sep="\n\n")
