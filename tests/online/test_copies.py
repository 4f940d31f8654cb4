"""Copies and pickles of problems, policies and the guard."""

import copy
import pickle

import joblib
import numpy as np
import pytest

import subjfair as sf
from subjfair.online import UnconstrainedLearner, problems
from tests.online.helpers import FAIR_POLICIES, MAY_BE_STUCK, execute, feed, play

COIN = problems.coin()
POLICIES = [*FAIR_POLICIES, UnconstrainedLearner]


@pytest.fixture(params=["in memory", "with a ledger"])
def ledger(request, tmp_path):
    return None if request.param == "in memory" else tmp_path / "ledger.db"


@pytest.mark.parametrize("duplicate", [copy.copy, copy.deepcopy])
def test_a_trial_on_a_copy_of_a_guard_sets_no_precedent(duplicate, ledger):
    guard = sf.HindsightGuard("euclidean", 100, ledger=ledger)
    guard.decide([0], 5000)
    trial = duplicate(guard)
    assert trial.decide([1], 0).value == 4900
    trial.decide([0], 9000)
    assert (guard.decide([0], 0).value, trial.floor([0])) == (5000, 9000)
    assert guard.history().decision.tolist() == [5000, 5000]
    assert trial.history().decision.tolist() == [5000, 4900, 9000]


@pytest.mark.parametrize("duplicate", [copy.copy, copy.deepcopy])
@pytest.mark.parametrize("kind", POLICIES)
def test_a_copy_of_a_policy_goes_its_own_way(kind, duplicate, ledger):
    policy = feed(kind(COIN, 100, ledger=ledger), [0, 1])
    trial = feed(duplicate(policy), [0] * 8)
    assert trial.history().equals(feed(kind(COIN, 100), [0, 1] + [0] * 8).history())
    assert feed(policy, [1]).history().equals(feed(kind(COIN, 100), [0, 1, 1]).history())


def test_a_copy_has_what_others_wrote_before_it_and_nothing_after(tmp_path):
    path = tmp_path / "ledger.db"
    guard, other = (sf.HindsightGuard([[0]], ledger=path) for _ in range(2))
    other.decide(0, 5)
    trial = copy.deepcopy(guard)
    other.decide(0, 7)
    assert trial.decide(0, 0).value == 5
    assert execute(path, "SELECT value FROM events WHERE kind = 'decision'") == [(5,), (7,)]


@pytest.mark.parametrize("kind", [*POLICIES, sf.HindsightGuard])
def test_pickling_with_a_ledger_is_refused_and_the_advice_works(kind, tmp_path):
    arguments = ([[0]],) if kind is sf.HindsightGuard else (COIN, 100)
    decision = (0, 1.0) if kind is sf.HindsightGuard else (0,)
    real = kind(*arguments, ledger=tmp_path / "ledger.db")
    real.decide(*decision)
    with pytest.raises(sf.InputError, match=r"cannot be pickled.*ledger\.db.*copy\.deepcopy"):
        pickle.dumps(real)
    assert pickle.loads(pickle.dumps(copy.deepcopy(real))).decide(*decision).id == 2
    assert len(real.history()) == 1


def constant_risk(x, context, risk):
    return risk


ARGUMENTS = {"bank": (constant_risk, 0.25, [0.1, 0.4], ["anyone"], [[0]]), "loans": ("scaled",)}


@MAY_BE_STUCK
@pytest.mark.parametrize("name", problems.__all__)
def test_every_ready_made_problem_and_policy_on_it_survives_a_pickle(name):
    problem = getattr(problems, name)(*ARGUMENTS.get(name, ()))
    truth = problem.hypotheses[-1]
    point = 0.3, problem.contexts[-1], truth
    thawed = pickle.loads(pickle.dumps(problem))
    assert thawed.expected_utility(*point) == problem.expected_utility(*point) != 0
    for kind in POLICIES:
        policy = kind(problem, 50)
        play(policy, truth, 10, np.random.default_rng(0))
        pair = policy, pickle.loads(pickle.dumps(policy))
        first, second = (play(each, truth, 20, np.random.default_rng(1)) for each in pair)
        assert first == second


@pytest.mark.filterwarnings("ignore:This process.*multi-threaded:DeprecationWarning")
def test_joblib_runs_simulations_in_other_processes():
    policies = [kind(problems.loans(), 100) for kind in (sf.Cafe, sf.Ratchet)]
    jobs = (joblib.delayed(sf.simulate)(policy, runs=5, rng=0) for policy in policies)
    # This backend uses plain pickle, where the default one could send a lambda too.
    results = joblib.Parallel(2, backend="multiprocessing")(jobs)
    for policy, result in zip(policies, results, strict=True):
        assert result.regret.equals(sf.simulate(policy, runs=5, rng=0).regret)
