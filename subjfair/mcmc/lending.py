"""The demo's model of who repays, written as a user would write it."""

from typing import Any

import pandas as pd
import pymc as pm


def lending_model(loans: pd.DataFrame) -> Any:
    """Return a logistic regression of ``repaid`` on the grades of ``income`` and ``history``."""
    with pm.Model() as model:
        income = pm.Data("income", loans["income"])
        history = pm.Data("history", loans["history"])
        beta = pm.Normal("beta", 0, 2, shape=3)
        log_odds = beta[0] + beta[1] * income + beta[2] * history
        pm.Bernoulli("repaid", logit_p=log_odds, observed=loans["repaid"])
    return model
