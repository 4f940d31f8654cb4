"""Real tables as populations, each with the decisions of a current and a new model."""

import os
from pathlib import Path

import pandas as pd


def read(name):
    return pd.read_csv(Path(os.environ["SUBJFAIR_DATA"], f"{name}.csv"))


def compas(*, every_race=False):
    """Select those with a low COMPAS score, or else those with few priors."""
    table = read("compas")
    if not every_race:
        table = table[table["race"].isin(["African-American", "Caucasian"])]
    decided = {
        "outcome": table["two_year_recid"] == 0,
        "current": table["decile_score"] <= 4,
        "new": table["priors_count"] <= 2,
        "nudged": table["decile_score"] <= 4 + (table["age"] > 45),
    }
    return pd.DataFrame(decided).astype(int).assign(group=table["race"], sex=table["sex"])


def adult(group="sex"):
    """Select graduates who work full time, or else graduates over thirty."""
    table = read("adult")
    graduate = table["education_num"] >= 13
    decided = {
        "outcome": table["income"].astype(str).str.contains(">|1"),
        "current": graduate & (table["hours_per_week"] >= 40),
        "new": graduate & (table["age"] > 30),
    }
    return pd.DataFrame(decided).astype(int).assign(group=table[group])
