"""A certificate that a wrong model cannot buy."""

import numpy as np
import pandas as pd
import pytest
from scipy import stats
from scipy.special import expit, logit

import subjfair as sf
from tests.regressions.cases import (
    CASES,
    applicants,
    believe,
    design,
    posterior,
    true_accuracy,
    true_gap,
)

pytestmark = pytest.mark.filterwarnings("ignore::subjfair.SubjfairWarning")
SOUND = posterior(CASES, n=20)
WRONG = {
    "overconfident": lambda rows: expit(8 * logit(SOUND(rows))),
    "missing the main feature": posterior(CASES, lambda rows: design(rows)[:, [0, 2, 3]], n=20),
}


@pytest.mark.slow
@pytest.mark.parametrize("fault", WRONG)
def test_a_wrong_regression_keeps_the_promise(fault):
    belief, runs = believe(WRONG[fault]), 20
    options = {"tolerance": 0.1, "credibility": 0.8}
    rules = [
        sf.certified_rule(belief, held_out=applicants(1000, 10 + s), rng=s, **options)
        for s in range(runs)
    ]
    assert sum(true_gap(rule) > 0.1 for rule in rules) <= stats.binom.ppf(1 - 1e-4, runs, 0.2)
    assert np.mean([*map(true_accuracy, rules)]) > 0.56
    assert true_gap(sf.bayes_rule(belief)) > 0.15


@pytest.mark.slow
@pytest.mark.parametrize("randomized", [False, True])
def test_a_belief_that_insists_on_fairness_is_overruled_by_cases(randomized):
    truth = sf.datasets.lending_population()
    world = truth.mean()
    blind = world.sum("group") * world.sum(["cell", "outcome"])  # The group is independent of all.
    belief = sf.SampledBelief(blind.expand_dims("draw"))
    rows = sf.datasets.make_lending(20_000, rng=0)
    held_out = rows[["income", "history", "district"]], rows["repaid"], rows["group"]
    promise = {"promises": sf.Ratio(at_least=0.9), "credibility": 0.9999}

    def ratio(rule):
        people = world.sum("outcome").to_numpy()
        rates = rule.table[1].to_numpy() @ people / people.sum(axis=0)
        return rates.min() / rates.max()

    assert ratio(sf.certified_rule(belief, trust_model=True, **promise)) < 0.85
    checked = sf.certified_rule(belief, held_out=held_out, randomized=randomized, **promise)
    assert ratio(checked) >= 0.9
    assert checked.certificate.basis == ("cross-fitting" if randomized else "theorem")
    assert randomized or set(checked.table[1]) <= {0, 1}


def test_an_aware_rule_reads_the_group_from_either_place():
    belief, later = believe(SOUND, group_aware=True), applicants(8000, 7)
    promises = [sf.Ratio(), sf.Share(at_most=0.4)]
    rule = sf.certified_rule(belief, promises=promises, held_out=later, randomized=False)
    assert rule.certificate.basis == "theorem"
    expected = SOUND(later).mean(axis=0) >= rule.cutoffs[later["sex"]].to_numpy()
    np.testing.assert_array_equal(rule.decide(later), expected)
    np.testing.assert_array_equal(rule.decide(later.drop(columns="sex"), later["sex"]), expected)


def test_cases_that_cannot_check_are_refused():
    belief, table = believe(SOUND), sf.DirichletNetwork().fit("town", "repaid", "sex", data=CASES)
    some = pd.concat([CASES.iloc[:60], applicants(940, 8)])
    for own, cases in [(belief, CASES), (belief, some), (table, CASES)]:
        with pytest.raises(sf.InputError, match="cases that the belief was fitted to"):
            sf.certified_rule(own, held_out=cases)
    with pytest.raises(sf.InputError, match="groups that the belief lacks: 'x'"):
        sf.certified_rule(belief, held_out=applicants(500, 8).replace("m", "x"))
    with pytest.raises(sf.InputError, match="'repaid'"):
        sf.certified_rule(belief, held_out=applicants(500, 8).drop(columns="repaid"))
    with pytest.raises(sf.InputError, match="Cut-offs on a table need"):
        sf.certified_rule(table, randomized=False)
