"""A Bambi formula, with an effect for each district, decides on new applicants.

It needs the `bambi` extra. The loans are generated.
"""

import bambi as bmb

import subjfair as sf

loans, new = sf.datasets.make_lending(600, rng=0), sf.datasets.make_lending(5, rng=1)

spread = bmb.Prior("Normal", mu=0, sigma=bmb.Prior("HalfNormal", sigma=0.3))
formula = "repaid ~ income + history + (1 | district)"
model = bmb.Model(formula, loans, family="bernoulli", priors={"1|district": spread})
fit = model.fit(400, 200, chains=2, cores=1, target_accept=0.97, random_seed=0)

belief = sf.from_regression(model, fit, outcome="repaid", sensitive_features="group")
rule = sf.thompson_rule(belief)
print(belief.predictive_check(rng=0), rule.probabilities(new), sep="\n\n")
