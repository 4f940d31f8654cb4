"""The populations of the promise benchmark. Each is a table that stands for everyone."""

import os
from pathlib import Path
from typing import NamedTuple

import numpy as np
import pandas as pd
from scipy.special import expit


class Population(NamedTuple):
    features: pd.DataFrame
    outcome: np.ndarray
    group: np.ndarray

    def encoded(self):
        """Return standardised numbers and one-hot text, as one array."""
        numbers = self.features.select_dtypes("number")
        scaled = self.features.assign(**(numbers - numbers.mean()) / numbers.std())
        return pd.get_dummies(scaled).to_numpy(float)

    def truth(self, chance, criterion):
        """Return the true accuracy and gap of a rule that selects each row with `chance`."""
        y = self.outcome
        among = {
            "demographic_parity": [y >= 0],
            "equal_opportunity": [y == 1],
            "equalized_odds": [y == 0, y == 1],
        }[criterion]
        groups = [self.group == group for group in pd.unique(self.group)]
        gap = max(np.ptp([chance[rows & group].mean() for group in groups]) for rows in among)
        return np.where(y == 1, chance, 1 - chance).mean(), gap


def read(name):
    return pd.read_csv(Path(os.environ["SUBJFAIR_DATA"]) / f"{name}.csv")


def compas(races=("African-American", "Caucasian"), columns=None):
    table = read("compas").query("race in @races")
    juvenile = ["juv_fel_count", "juv_misd_count", "juv_other_count"]
    features = table[columns or ["age", "priors_count", *juvenile, "c_charge_degree", "sex"]]
    return Population(features, table["two_year_recid"].to_numpy(), pd.factorize(table["race"])[0])


def adult():
    table = read("adult")
    features = table[["age", "education_num", "marital_status", "occupation", "hours_per_week"]]
    features = features.join(np.log1p(table[["capital_gain", "capital_loss"]]))
    rich = table["income"].eq(">50K").to_numpy(int)
    return Population(features, rich, pd.factorize(table["sex"])[0])


def german():
    table = read("german_credit")
    good, young = table["credit"].eq(1).to_numpy(int), table["age"].le(25).to_numpy(int)
    return Population(table.drop(columns=["credit", "age"]), good, young)


def generated(minority, intercept):
    """Return people whose features shift with their group. A linear model is wrong for them."""
    rng = np.random.default_rng(0)
    group = (rng.random(40_000) < minority).astype(int)
    x = rng.normal(size=(len(group), 5)) + np.outer(group, [-0.7, 0.5, 0, 1, 0])
    logit = intercept + x @ [2, 1, 0.5, 0, 0] + 0.5 * x[:, 0] * x[:, 4] + 0.5 * group
    outcome = (rng.random(len(group)) < expit(logit)).astype(int)
    return Population(pd.DataFrame(x, columns=list("abcde")), outcome, group)


POPULATIONS = {
    "compas": compas,
    "adult": adult,
    "compas-3-races": lambda: compas(["African-American", "Caucasian", "Hispanic"]),
    "german": german,
    "minority": lambda: generated(minority=0.05, intercept=0),
    "rare": lambda: generated(minority=0.4, intercept=-5.2),
    "rare-minority": lambda: generated(minority=0.05, intercept=-5.2),
    "compas-cells": lambda: compas(columns=["age_cat", "priors_count", "c_charge_degree"]),
}
