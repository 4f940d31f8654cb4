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


def fit(X=X, y=Y, z=Z, estimator=None, clusters=None, **settings):
    model = sf.FairClassifier(estimator, **{"random_state": 0} | settings)
    return model.fit(X, y, sensitive_features=z, clusters=clusters)


def true_gap(model):
    X, y, z = EVERYONE
    rates = pd.DataFrame(model.predict_proba(X, z)).groupby([y, z]).mean()
    return rates.groupby(level=0).agg(np.ptp).max(axis=None)


def true_accuracy(model):
    return model.score(*EVERYONE[:2], sensitive_features=EVERYONE[2])
