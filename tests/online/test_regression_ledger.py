"""The regression ratchet, carried on from its file."""

import shutil
from pathlib import Path

import numpy as np
import pandas as pd
import pytest

import subjfair as sf
from subjfair.measures.logistic import Laplace
from tests.online.lending import applicants, draws_near, lend

SAMPLE = Path(__file__).parents[1] / "samples" / "ledger-v2-regression.db"


@pytest.fixture
def lender(tmp_path):
    usual = {"gain": 1, "horizon": 300, "ledger": tmp_path / "loans.db"}
    return lambda **options: sf.RegressionRatchet(**usual | options)


@pytest.mark.slow
@pytest.mark.parametrize("options", [{}, {"fade": 0.01}, {"lottery": True, "rng": 0}])
def test_reopening_and_sharing_change_no_decision(lender, options):
    X, good = applicants(150, np.random.default_rng(0))
    unbroken, first = lender(ledger=None, **options), lender(**options)
    for policy in (unbroken, first):
        policy.learn(X[:30], good[:30])
    lend(unbroken, X[30:], good[30:])
    lend(first, X[30:70], good[30:70])
    lend(lender(**options | {"rng": 99}), X[70:110], good[70:110])
    lend(first, X[110:], good[110:])
    pd.testing.assert_frame_equal(lender(**options).history(), unbroken.history(), check_exact=True)


def test_reopening_fits_only_the_latest_model(lender, monkeypatch):
    lend(lender(), *applicants(150, np.random.default_rng(0)))
    fits, fit = [], Laplace.of
    monkeypatch.setattr(Laplace, "of", lambda *a, **k: fits.append(1) or fit(*a, **k))
    reopened = lender()
    assert not fits
    reopened.decide([0, 0])
    assert len(fits) == 2  # the rule, and the test for drift


@pytest.mark.parametrize(
    "change",
    [
        {"gain": 2},
        {"lipschitz": 2},
        {"fade": 0.1},
        {"distance": "cityblock"},
        {"lottery": True},
        {"prior": draws_near([0, 0], 1, np.random.default_rng(0))},
    ],
)
def test_other_terms_are_refused(lender, change):
    lender().decide([0])
    with pytest.raises(sf.InputError, match="different problem"):
        lender(**change)


def test_past_cases_follow_names_that_another_process_has_just_fixed(lender, monkeypatch):
    X, good = applicants(100, np.random.default_rng(0))
    table, policy, alone = pd.DataFrame(X, columns=["a", "b"]), lender(), lender(ledger=None)
    record = policy._record

    def overtaken(make):
        lender().decide({"b": 0, "a": 0})
        return record(make)

    with monkeypatch.context() as patch:
        patch.setattr(policy, "_record", overtaken)
        policy.learn(table, good)
    alone.decide({"b": 0, "a": 0})
    alone.learn(table, good)
    pd.testing.assert_frame_equal(policy.posterior, alone.posterior)
    with pytest.warns(sf.SubjfairWarning, match="learned already"):
        policy.learn(table, good)
    assert "from 100 cases" in lender().describe()


def test_a_misfit_is_remembered(lender):
    rng = np.random.default_rng(0)
    prior = draws_near([3, 0, 0], 0.05, rng)
    lend(policy := lender(prior=prior), *applicants(40, rng, -3))
    assert lender(prior=prior).misfit_at == policy.misfit_at < 40


def test_each_applicants_stakes_are_resumed(lender):
    rng = np.random.default_rng(0)
    X, good = applicants(50, rng)
    gain = np.exp(X[:, 1] + rng.normal(size=50))
    unbroken = lender(ledger=None)
    for opened in (lambda: unbroken, lender):
        opened().learn(X[:40], good[:40], gain=gain[:40])
        for row in range(40, 50):
            decision = opened().decide(X[row], gain=gain[row])
            opened().observe(decision.id, good[row])
    pd.testing.assert_frame_equal(lender().history(), unbroken.history(), check_exact=True)
    assert lender().history()["gain"].tolist() == gain[40:].tolist()


def test_the_sample_with_stakes_opens_whole(lender, tmp_path):
    shutil.copy(SAMPLE.with_name("ledger-v2-stakes.db"), tmp_path / "loans.db")
    policy = lender()
    assert policy.history()[["gain", "loss"]].to_numpy().tolist() == [[3, 4], [0.5, 1], [1, 1]]
    fresh = lender(ledger=None)
    fresh.learn([[0], [1], [2]], [0, 1, 1], gain=[1, 2, 3], loss=[4, 4, 5])
    assert policy.restarted().decide([1], gain=2) == fresh.decide([1], gain=2)


def test_the_sample_opens_whole(lender, tmp_path):
    shutil.copy(SAMPLE, tmp_path / "loans.db")
    policy = lender(fade=0.001, lottery=True)
    history = policy.history()
    assert history.context.tolist() == [(1, 0), (-1, 2), (2, 0)]
    assert history.decision.tolist() == pytest.approx([0.7434486, 0.26470588, 1.0])
    assert history.gain.tolist() == history.loss.tolist() == [1, 1, 1]
    assert history.approved.tolist() == [True, False, True]
    assert history.outcome.fillna(-1).tolist() == [1, -1, -1]
    assert policy.posterior.index.tolist() == ["intercept", "income", "debt"]
    assert "from 5 cases" in policy.describe()
    assert policy.decide({"debt": 0, "income": 2}, applicant="c").approved
