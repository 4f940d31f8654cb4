"""A gain and a loss for each applicant."""

import numpy as np
import pandas as pd
import pytest
from scipy.spatial.distance import cdist, pdist
from scipy.special import expit

import subjfair as sf
from subjfair.online.regression.stakes import usual_break_even
from subjfair.online.regression.survey import Survey
from tests.online.helpers import SIGMAS
from tests.online.lending import COEFFICIENTS, applicants, draws_near


def lender(**options):
    return sf.RegressionRatchet(**{"gain": 1, "horizon": 100} | options)


def lend(policy, X, good, gain, loss):
    for row in range(len(X)):
        decision = policy.decide(X[row], gain=gain[row], loss=loss[row])
        policy.observe(decision.id, good[row])
    return policy.history()


def knowing(rng, **options):
    """Return a lender who knows the market, and has seen gains of exp(the second feature)."""
    X, good = applicants(500, rng)
    policy = lender(prior=draws_near(COEFFICIENTS, 0.001, rng), **options)
    policy.learn(X, good, gain=np.exp(X[:, 1]))
    return policy


@pytest.mark.parametrize("fade", [0, 0.01])
def test_no_stakes_make_it_break_a_precedent(fade):
    rng = np.random.default_rng(0)
    X, good = applicants(60, rng)
    X = X.round()
    gain, loss = 10.0 ** rng.integers(-8, 8, (2, 60))
    history = lend(lender(fade=fade), X, good, gain, loss)
    made = history["decision"].to_numpy()
    turn = np.arange(60)
    floors = made - cdist(X, X) - fade * (turn[:, None] - turn)
    assert not np.tril(made[:, None] < floors, -1).any()
    assert (made > history["proposed"]).any()


def test_one_ratio_gives_the_same_decisions_in_any_units():
    X, good = applicants(30, np.random.default_rng(0))
    nothing = [None] * 30
    common = lend(lender(gain=0.5), X, good, nothing, nothing)
    own = lend(lender(gain=9), X, good, np.full(30, 500), np.full(30, 1000))
    assert own["decision"].tolist() == pytest.approx(common["decision"].tolist())


def test_the_usual_break_even_is_of_mean_stakes_and_not_of_the_mean_ratio():
    rng = np.random.default_rng(0)
    kind = rng.integers(2, size=20_000)
    gain = np.where(kind, rng.choice([1, 9], len(kind)), 1)
    loss = np.where(kind, 2, rng.choice([1, 5], len(kind)))
    people = kind[:, None].astype(float)
    found = usual_break_even(people, np.column_stack([gain, loss]), Survey.of(people))
    exact = [np.log(loss[kind == k].mean() / gain[kind == k].mean()) for k in (0, 1)]
    assert found.cumsum() == pytest.approx(exact, abs=0.005)


def test_stakes_that_follow_the_features_move_the_ramp():
    rng = np.random.default_rng(0)
    policy = knowing(rng, lipschitz=0.1)
    people = rng.uniform(-2, 2, size=(12, 2))
    offers = [policy.restarted().decide(c, gain=np.exp(c[1])).value for c in people]
    margin = COEFFICIENTS + np.array([0, 0, 1])
    ramp = 0.1 * (people @ margin[1:]) / np.linalg.norm(margin[1:])
    assert np.ptp(offers - ramp) < 0.03  # The slope of the stakes is shrunk a little.


@pytest.mark.parametrize("metric", ["euclidean", "cityblock", "chebyshev"])
def test_no_stakes_take_a_proposal_above_a_lipschitz_rule(metric):
    rng = np.random.default_rng(0)
    policy = knowing(rng, lipschitz=0.1, distance=metric, fade=1)
    people = [[0, 0], [1, 0], [0, 1], [1, 1]]

    def offers(gain):
        return np.array([policy.restarted().decide(c, gain=gain).proposed for c in people])

    highest = offers(1e3)
    assert offers(1e9).tolist() == highest.tolist()
    assert (offers(0.1) < highest).all()
    assert 0.09 < (pdist(highest[:, None]) / pdist(people, metric)).max() <= 0.1 + 1e-9


def test_one_mistyped_gain_does_not_make_a_poor_risk_pay():
    policy = knowing(np.random.default_rng(0))
    poor = [-2, -1]
    policy.learn([poor], [0], gain=[1e12])
    assert policy.decide(poor, gain=1e12).value == 0


def test_a_replay_counts_each_loan_at_its_own_stakes_and_earns_more_by_them():
    rng = np.random.default_rng(0)
    X, good = applicants(400, rng)
    gain = np.exp(2 * X[:, 1].clip(-2, 2))
    cases = pd.DataFrame({"a": X[:, 0], "b": X[:, 1], "good": good, "gain": gain})
    prior = draws_near(COEFFICIENTS, 0.05, rng)
    policy = lender(
        prior={
            "intercept": prior["intercept"],
            "a": prior["slopes"][:, 0],
            "b": prior["slopes"][:, 1],
        }
    )
    own = sf.replay(policy, ["a", "b"], "good", gain="gain", data=cases, rng=0)
    assert (
        own.profits["policy"].tolist()
        == (own.decisions["policy"] * np.where(good, gain, -1)).tolist()
    )
    assert own.summary.loc[["policy", "reference"], "violations"].tolist() == [0, 0]

    common = lend(lender(prior=prior), X, good, [None] * 400, [None] * 400)["decision"]
    chance = expit(COEFFICIENTS[0] + X @ COEFFICIENTS[1:])
    more = (own.decisions["policy"] - common.to_numpy()) * (chance * (gain + 1) - 1)
    assert more.mean() > SIGMAS * more.sem()


@pytest.mark.parametrize(
    ("call", "name"),
    [
        (lambda p: p.decide([0], gain=0), "gain"),
        (lambda p: p.decide([0], loss=np.nan), "loss"),
        (lambda p: p.decide([0], loss="1"), "loss"),
        (lambda p: p.learn([[0], [1]], [0, 1], gain=[1, -1]), "gain"),
        (lambda p: p.learn([[0], [1]], [0, 1], gain=[1]), "gain has 1"),
        (lambda p: p.learn([[0], [1]], [0, 1], loss=[[1, 1], [1, 1]]), "loss"),
        (lambda p: sf.replay(p, [[0], [1]], [0, 1], loss=[1, None]), "loss"),
        (lambda p: sf.replay(sf.Cafe(sf.online.problems.coin(), 9), [0], [0], gain=[1]), "gain"),
    ],
)
def test_bad_stakes_are_named_and_change_nothing(call, name):
    policy = lender()
    with pytest.raises(sf.InputError, match=name):
        call(policy)
    assert policy.history().empty
    assert policy.to_pandas().empty
