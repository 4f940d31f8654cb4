"""A model of the bar exam that lacks the group: its misfit, and what balancing it does."""

import numpy as np
import pandas as pd
import pytest

import subjfair as sf
from tests.regressions.cases import posterior

pytestmark = pytest.mark.filterwarnings("ignore:The model fits:subjfair.SubjfairWarning")


@pytest.fixture(scope="module")
def students(data_folder):
    table = pd.read_csv(data_folder / "law_school.csv")
    return table.assign(repaid=table["pass_bar"].astype(int))


def believe(rows):
    def terms(some):
        return np.column_stack([np.ones(len(some)), (some["lsat"] - 37) / 5, some["ugpa"] - 3.2])

    model = posterior(rows, terms, n=1000)
    return sf.from_regression(model, data=rows, outcome="repaid", sensitive_features="race")


def test_a_pass_rate_below_every_replica_is_a_misfit(students):
    belief = believe(students)
    fits = belief.predictive_check().by_group["fits"]
    assert not fits[students["race"].value_counts().idxmin()]


def test_a_balanced_rule_that_passes_people_over_says_so_itself(students, tmp_path):
    belief = believe(students.sample(3000, random_state=0))
    utility = pd.DataFrame({"refuse": [0, 0], "admit": [-6, 1]})
    assert not sf.credible_rule(belief, utility, fairness_weight=0).notes
    rule = sf.credible_rule(belief, utility, fairness_weight=0.95, rng=0)
    rule.save(tmp_path / "rule.json")
    (note,) = sf.load(tmp_path / "rule.json", belief=belief).notes
    assert note in rule.describe()
