"""Who counts as selected, where a guess would certify the ratio of the wrong decision."""

import numpy as np
import pandas as pd
import pytest
from scipy.optimize import linprog

import subjfair as sf
from tests.certified.populations import population, sample, true_utility
from tests.cutoffs.scores import applicants, fit, true_ratio

JOINT = population(cells=8)
OFFERS = ["admit", "scholarship"]
UTILITY = pd.DataFrame({"refuse": [0, 0], "admit": [-1, 1], "scholarship": [-4, 1.8]})
SURE = {"promises": [sf.Ratio(at_least=0.9), sf.Share(at_most=0.45)], "credibility": 0.99}


def rates_of_offers(table):
    return table[OFFERS].sum(axis=1).to_numpy() @ JOINT.sum(axis=1) / JOINT.sum(axis=(0, 1))


def most_utility():
    """Solve for the best offers in the population, each of which is the better of the two."""
    gains = (JOINT.sum(axis=2) @ UTILITY[OFFERS].to_numpy()).max(axis=1)
    first, second = (JOINT.sum(axis=1) / JOINT.sum(axis=(0, 1))).T
    limits = [0.9 * first - second, 0.9 * second - first, JOINT.sum(axis=(1, 2))]
    return -linprog(-gains, limits, [0, 0, 0.45], bounds=(0, 1)).fun


def by_table(**options):
    belief = sf.DirichletNetwork().fit_counts(sample(JOINT, 10**6))
    rule = sf.certified_rule(belief, UTILITY, **options)
    return rule, rule.table


def by_hypothesis(**options):
    rule = sf.certified_rule(sf.SampledBelief([JOINT]), UTILITY, trust_model=True, **options)
    return rule, rule.table


def by_classifier(**options):
    counts = sample(JOINT, 10**6)
    cell, outcome, group = np.nonzero(counts)
    model = sf.FairClassifier(utility=UTILITY, random_state=0, **options)
    model.fit(np.eye(8)[cell], outcome, sensitive_features=group, counts=counts[counts > 0])
    return model.rule_, model.rule_.probabilities(np.eye(8))


ways = pytest.mark.parametrize("certify", [by_table, by_hypothesis, by_classifier])


@ways
@pytest.mark.parametrize("promise", [sf.Ratio(), sf.Share(at_most=0.3)])
def test_among_three_actions_it_must_be_said(certify, promise):
    with pytest.raises(sf.InputError) as refused:
        certify(promises=promise)
    assert refused.value.argument == "selected"


@pytest.mark.slow
@ways
def test_the_promises_count_any_offer(certify, tmp_path):
    rule, table = certify(selected=OFFERS, **SURE)
    rates = rates_of_offers(table)
    assert rates.min() / rates.max() > 0.89  # four standard errors past the limit
    assert rates @ JOINT.sum(axis=(0, 1)) < 0.452
    assert true_utility(table.to_numpy(), JOINT, UTILITY.to_numpy()) > 0.7 * most_utility()
    estimate = rule.certificate.gaps.loc["impact_ratio", "mean"]
    assert estimate == pytest.approx(rates.min() / rates.max(), abs=0.01)

    rule.save(tmp_path / "rule.json")
    opened = sf.load(tmp_path / "rule.json")
    assert opened.certificate.selected == tuple(OFFERS)
    assert all(repr(offer) in opened.certificate.promise for offer in OFFERS)


@pytest.mark.slow
def test_evaluate_and_the_report_count_any_offer_too(tmp_path):
    rule, table = by_table(selected=OFFERS, **SURE)
    rates, truth = rates_of_offers(table), sf.SampledBelief([JOINT])
    measured = sf.evaluate(rule, truth).gaps.loc["impact_ratio", "mean"]
    assert measured == pytest.approx(rates.min() / rates.max())
    sf.write_report(rule, tmp_path / "rule.html", belief=truth)


@pytest.mark.parametrize("selected", [[], ["admit", "other"], list(UTILITY)])
def test_it_names_some_of_the_actions(selected):
    with pytest.raises(sf.InputError) as refused:
        by_table(promises=sf.Ratio(), selected=selected)
    assert refused.value.argument == "selected"


@pytest.mark.parametrize(
    ("utility", "positive", "approval"),
    [
        ([[0, 1], [0, -1]], 0, 1),
        (pd.DataFrame({"Refuse": [0, 0], "Approve": [1, -1]}), None, "Approve"),
    ],
)
def test_a_ratio_of_refusals_is_not_taken_for_one_of_approvals(utility, positive, approval):
    score, repaid, group = applicants(4000)
    options = {"utility": utility, "positive": positive, "group_aware": True}
    with pytest.raises(sf.InputError) as refused:
        fit(score, 1 - repaid, group, **options)
    assert refused.value.argument == "selected"
    rule = fit(score, 1 - repaid, group, selected=[approval], credibility=0.9999, **options)
    assert true_ratio(rule) >= 0.8


def test_a_prediction_of_the_positive_outcome_selects_whatever_its_code():
    score, repaid, group = applicants(4000)
    rule = fit(score, 1 - repaid, group, positive=0, group_aware=True, credibility=0.9999)
    assert true_ratio(rule) >= 0.8
    assert rule.decide([3, -3], [0, 0]).tolist() == [0, 1]


def test_an_action_that_earns_the_same_at_every_outcome_is_not_guessed_to_select():
    belief = sf.DirichletNetwork().fit_counts(sample(JOINT, 10**6))
    utility = pd.DataFrame({"detain": [0, 0], "release": [1, -1]})  # The outcome 1 is bad.
    with pytest.raises(sf.InputError) as refused:
        sf.certified_rule(belief, utility, promises=sf.Ratio())
    assert refused.value.argument == "selected"

    rule = sf.certified_rule(belief, utility, promises=sf.Ratio(at_least=0.9), positive=0, rng=0)
    released = rule.table["release"].to_numpy() @ JOINT.sum(axis=1) / JOINT.sum(axis=(0, 1))
    assert released.min() / released.max() > 0.89  # four standard errors past the limit
