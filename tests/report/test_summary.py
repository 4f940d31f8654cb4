"""A report on a regression merges its rows, and must still give the whole belief's figures."""

import numpy as np
import pytest

import subjfair as sf
from subjfair.rules.reviewing.comparison import compare_with_unconstrained
from tests.regressions.cases import CASES, believe, posterior


def by_debt(y, rows):
    return {"no": 0, "yes": (2 * y - 1) * (2 + np.tanh(rows["debt"]))}


@pytest.mark.filterwarnings("ignore:The model fits:subjfair.SubjfairWarning")
@pytest.mark.parametrize(("make", "utility"), [(sf.bayes_rule, None), (sf.thompson_rule, by_debt)])
def test_the_intervals_are_those_of_evaluate(make, utility):
    belief = believe(posterior(CASES))
    rule = make(belief, utility)
    whole = sf.evaluate(rule, belief, rng=0)
    merged = compare_with_unconstrained(rule, belief, rng=0).evaluations["fair"]
    for table in ("summary", "by_group"):
        expected = getattr(whole, table)[["mean", "lower", "upper"]]
        errors = (getattr(merged, table)[[*expected]] - expected).abs()
        # An end of an interval from 1,000 draws has an error of about 0.03 of its width.
        assert (errors.max(axis=1) < 0.2 * (expected["upper"] - expected["lower"])).all()
