"""A population whose true rates are known, for classifiers to be fitted to samples of."""

import numpy as np
import pandas as pd
from scipy.special import expit

import subjfair as sf


def people(n, seed=0, minority=0.4):
    rng = np.random.default_rng(seed)
    z = (rng.random(n) < minority).astype(int)
    X = rng.normal(size=(n, 3)) + np.outer(z, [-1, 1, 0])
    return X, (rng.random(n) < expit(X @ [1.5, 0, 1] + 0.3)).astype(int), z


X, Y, Z = people(1500)
EVERYONE = people(40_000, seed=1)
APPLICANTS = pd.DataFrame(
    {
        "town": np.array(["Ely", "007", "Å"])[np.digitize(X[:, 2], [-0.5, 1])],
        "income": 30_000 + 5_000 * X[:, 0],
        "owner": X[:, 1] > 0.5,
        "amount": np.exp(X[:, 1] / 2),
    }
)
REPAID = pd.Series(np.array(["no", "yes"])[Y], name="repaid")
GROUP = pd.Series(np.array(["a", "b"])[Z], name="group")


def fit(X=X, y=Y, z=Z, estimator=None, **settings):
    rows = {name: settings.pop(name, None) for name in ("clusters", "sample_weight", "assume")}
    model = sf.FairClassifier(estimator, **{"random_state": 0} | settings)
    return model.fit(X, y, sensitive_features=z, **rows)


def assert_opens_alike(model, X, z, folder, **options):
    """Save a classifier, and then the rule that was opened. Return that rule."""
    rule, p_action = model, model.predict_proba(X, z)
    ids = np.arange(len(p_action))
    for name in ("first.json", "second.json"):
        rule.save(folder / name)
        rule = sf.load(folder / name, **options)
        np.testing.assert_array_equal(rule.probabilities(X, z), p_action)
        decided = rule.decide(X, ids=ids, sensitive_features=z)
        assert decided.tolist() == model.predict(X, ids=ids, sensitive_features=z).tolist()
        assert (rule.describe(), rule.levels) == (model.rule_.describe(), model.rule_.levels)
    return rule


def true_gap(model):
    X, y, z = EVERYONE
    rates = pd.DataFrame(model.predict_proba(X, z)).groupby([y, z]).mean()
    return rates.groupby(level=0).agg(np.ptp).max(axis=None)


def true_accuracy(model):
    return model.score(*EVERYONE[:2], sensitive_features=EVERYONE[2])
