"""A PyMC regression whose features are `pm.Data` gets a certified rule, by leave-one-out.

The model knows that a cleaner record can only help. The loans are generated.
"""

import pymc as pm

import subjfair as sf

loans, new = sf.datasets.make_lending(2000, rng=0), sf.datasets.make_lending(5, rng=1)
incomes, records = (
    {"low": 0, "middle": 1, "high": 2},
    {"defaults": 0, "late": 1, "short": 2, "clean": 3},
)


def features(rows):
    return {"income": rows["income"].map(incomes), "record": rows["history"].map(records)}


with pm.Model() as model:
    income, record = (pm.Data(name, values) for name, values in features(loans).items())
    level, step = pm.Normal("level", 0, 1.5, shape=3), pm.HalfNormal("step", 1.5)
    pm.Bernoulli("repaid", logit_p=level[income] + step * record, observed=loans["repaid"])

columns = {"outcome": "repaid", "sensitive_features": "group", "features": features}
belief = sf.from_regression(model, data=loans, **columns, chains=2, tune=300, rng=0)
rule = sf.certified_rule(belief, promises=[sf.Ratio(), sf.Share(at_most=0.6)])
print(rule.certificate, rule.decide(new, ids=new.index), sep="\n\n")
