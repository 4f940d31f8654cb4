"""The markets of the lending benchmark: a table's standardised features, outcomes and gain."""

from functools import cache
from typing import NamedTuple

import numpy as np
import pandas as pd

from benchmarks.promise_populations import read


class Market(NamedTuple):
    X: np.ndarray
    good: np.ndarray
    gain: float

    def arrivals(self, n, rng, worsening=False):
        """Return the rows of n applicants. If worsening, bad ones double in the second half."""
        rows = rng.integers(len(self.good), size=n)
        if worsening:
            weights = 2 - self.good
            rows[n // 2 :] = rng.choice(len(weights), n - n // 2, p=weights / weights.sum())
        return rows


def german():
    table = read("german_credit")
    status = table["status"].str[-1].astype(int) - 1
    features = [status, table["month"], np.log(table["credit_amount"]), table["age"]]
    return features, table["credit"].eq(1), 0.25


def adult():
    table = read("adult")
    married = table["marital_status"].eq("Married-civ-spouse")
    features = [table["age"], table["education_num"], table["hours_per_week"], married]
    return features, table["income"].eq(">50K"), 1.0


def compas():
    table = read("compas")
    counts = np.log1p(table["priors_count"]), np.log1p(table.filter(like="juv_").sum(axis=1))
    features = [table["age"], *counts, table["c_charge_degree"].eq("F")]
    return features, table["two_year_recid"].eq(0), 0.5


MARKETS = {"German": german, "Adult": adult, "COMPAS": compas}


@cache
def market(name):
    features, good, gain = MARKETS[name]()
    X = pd.concat(features, axis=1).to_numpy(float)
    return Market((X - X.mean(axis=0)) / X.std(axis=0), good.to_numpy(int), gain)
