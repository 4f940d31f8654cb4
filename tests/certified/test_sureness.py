"""A certificate is as sure as its cases allow, and no surer."""

import numpy as np
import pytest
from scipy import stats
from scipy.optimize import brentq
from sklearn.base import BaseEstimator, ClassifierMixin

import subjfair as sf
from tests.certified.populations import sample, true_gap

COUNTS = np.array([[[90, 50], [20, 25]], [[30, 10], [110, 45]]])  # [cell, outcome, group]
SKEWED = np.einsum("xy,xz->xyz", [[0.9, 0.1], [0.1, 0.9]], [[0.7, 0.3], [0.3, 0.7]]) / 2


class CellShares(ClassifierMixin, BaseEstimator):
    """The shares of the labels in each of two cells: a learner that costs nothing."""

    def fit(self, X, y):
        self.classes_ = np.unique(y)
        self.counts_ = 1 + np.eye(2)[X[:, 0]].T @ (y[:, None] == self.classes_)
        return self

    def predict_proba(self, X):
        return (self.counts_ / self.counts_.sum(axis=1, keepdims=True))[X[:, 0]]


def by_classifier(counts, seed=0, **promise):
    x, y, z = np.argwhere(counts).repeat(counts[counts > 0], axis=0).T
    model = sf.FairClassifier(CellShares(), "demographic_parity", random_state=seed, **promise)
    model.fit(x[:, None], y, sensitive_features=z)
    return model.certificate_, model.predict_proba(np.arange(2)[:, None])


def by_table(counts, seed=0, **promise):
    # The belief is all but sure that every rule is fair, so only held-out cases can object.
    prior = 1e5 * np.repeat([[[9], [1]], [[1], [9]]], 2, axis=2)
    belief = sf.DirichletNetwork(prior=prior).fit_counts(counts)
    rule = sf.certified_rule(belief, criterion="demographic_parity", rng=seed, **promise)
    return rule.certificate, rule.table.to_numpy()


def exact_quantile(level):
    """Return a quantile of the gap between the groups' Jeffreys posteriors, by quadrature."""
    refused, selected = COUNTS.sum(axis=1)
    first, second = (stats.beta(k + 0.5, m + 0.5) for k, m in zip(selected, refused, strict=True))
    rates = first.ppf((np.arange(4000) + 0.5) / 4000)

    def below(gap):
        return np.mean(second.cdf(rates + gap) - second.cdf(rates - gap))

    return brentq(lambda gap: below(gap) - level, 0, 1)


@pytest.mark.parametrize("certify", [by_classifier, by_table])
@pytest.mark.parametrize("credibility", [0.8, 0.95])
def test_the_spread_of_the_posterior_is_the_exact_one(certify, credibility):
    certificate, policy = certify(COUNTS, tolerance=1, credibility=credibility)
    np.testing.assert_array_equal(policy, np.eye(2))
    found, tail = certificate.gaps.loc["demographic_parity"], (1 - credibility) / 2
    for name, level in {"lower": tail, "bound": credibility, "upper": 1 - tail}.items():
        error = np.sqrt(level * (1 - level) / 10_000)
        assert exact_quantile(level - 4.5 * error) < found[name] < exact_quantile(level + 6 * error)


@pytest.mark.slow
def test_the_bound_covers_95_times_in_100_and_not_90():
    # Of 1,000 runs, a bound that covers 90% misses about 100, and passes under once in 100 tries.
    runs, truth = 1000, true_gap(np.eye(2), SKEWED, "demographic_parity")
    found = (by_table(sample(SKEWED, 400, seed), seed, tolerance=1)[0] for seed in range(runs))
    missed = sum(certificate.bound < truth for certificate in found)
    assert stats.binom.ppf(1e-4, runs, 0.045) <= missed <= stats.binom.ppf(1 - 1e-4, runs, 0.055)


@pytest.mark.slow
@pytest.mark.filterwarnings("ignore:.*nearly constant:subjfair.SubjfairWarning")
def test_the_search_does_not_use_up_the_promise():
    # Every gain comes with a gap here, so each rule goes as near the tolerance as it dares.
    runs = 100
    policies = (by_classifier(sample(SKEWED, 400, seed), seed)[1] for seed in range(runs))
    gaps = np.array([true_gap(policy, SKEWED, "demographic_parity") for policy in policies])
    assert (gaps > 0.05).sum() <= stats.binom.ppf(1 - 1e-4, runs, 0.05)
    assert gaps.mean() > 0.03
