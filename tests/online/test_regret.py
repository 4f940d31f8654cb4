import copy
from collections import Counter

import numpy as np
import pytest
from scipy.stats import ks_2samp

import subjfair as sf
from subjfair.online import QuantileRatchet, UnconstrainedLearner, problems
from tests.online.helpers import ANY_PROBLEM, FAIR_POLICIES, SIGMAS, play, random_problem

INSTANCES = {0: problems.coin(), 1: problems.slow_learning(1), 2: problems.slow_learning(2)}
LOANS = {risk: problems.loans(risk) for risk in ("flat", "scaled")}
CAFE_REGRET = [
    (0, 100, 5.0922, 0.6827),
    (0, 1000, 7.2117, 0.7251),
    (0, 10_000, 9.2517, 0.7535),
    (1, 100, 22.862, 10.356),
    (1, 1000, 109.396, 32.271),
    (1, 10_000, 456.236, 100.925),
    (2, 100, 38.081, 21.872),
    (2, 1000, 313.685, 100.522),
    (2, 10_000, 2054.71, 464.850),
]


def exact_cafe_regret(exponent, horizon):
    """Follow the distribution of wins minus losses, a random walk between two barriers."""
    epsilon = horizon ** (-1 / (exponent + 1))
    lean, stakes = (epsilon ** (exponent / 2), 1) if exponent else (0.5, 0.5)
    barrier = int(np.log(horizon) / np.log((1 + lean) / (1 - lean))) + 1
    totals = []
    for up in ((1 + lean) / 2, (1 - lean) / 2):
        walk, raised, total = np.eye(2 * barrier - 1)[barrier - 1], 0, 0
        for _ in range(horizon):
            total += epsilon + raised * (1 - epsilon)
            raised += up * walk[-1]
            walk = np.convolve(walk, [1 - up, 0, up])[1:-1]
        totals.append(total)
    return stakes * (horizon - totals[0]), stakes * totals[1]


@pytest.mark.slow
@pytest.mark.parametrize(("exponent", "horizon", "under_a", "under_b"), CAFE_REGRET)
def test_simulated_cafe_regret_agrees_with_the_exact_value(exponent, horizon, under_a, under_b):
    exact = exact_cafe_regret(exponent, horizon)
    assert exact == pytest.approx((under_a, under_b), rel=1e-4)
    table = sf.simulate(sf.Cafe(INSTANCES[exponent], horizon), runs=2000, rng=0).to_pandas()
    assert (np.abs(table.regret - np.array(exact)) < SIGMAS * table.standard_error).all()
    assert (table.standard_error < 0.02 * table.regret).all()


def test_a_plain_average_misses_the_rare_costly_mistake():
    policy = sf.Cafe(INSTANCES[0], 10_000)
    # One estimate in 200 does meet the mistake, so take the middle of five.
    plain = [sf.simulate(policy, runs=100, truth="B", rng=seed).mean_regret for seed in range(5)]
    assert np.median(plain) == pytest.approx(0.5)  # The true value is 0.7535.


def mean_and_error(policy, runs):
    return sf.simulate(policy, runs=runs, rng=1).mean.iloc[-1]


@pytest.mark.slow
@pytest.mark.parametrize(
    ("risk", "epsilon", "runs", "expected", "its_error"),
    [
        ("flat", None, 300, 7.39, 0.05),
        ("scaled", 2 / 9, 150, 33.1, 0.3),
        ("scaled", 0.01, 25, 853, 8),
    ],
)
def test_cafes_regret_on_loans(risk, epsilon, runs, expected, its_error):
    mean, error = mean_and_error(sf.Cafe(LOANS[risk], 10_000, epsilon), runs)
    assert abs(mean - expected) < SIGMAS * np.hypot(error, its_error)


@pytest.mark.slow
@pytest.mark.parametrize(
    ("kind", "problem", "runs", "cafe", "share"),
    [
        (sf.Ratchet, INSTANCES[0], 5000, (9.2517 + 0.7535) / 2, 0.96),
        (sf.Ratchet, INSTANCES[1], 1200, (456.236 + 100.925) / 2, 0.52),
        (sf.Ratchet, INSTANCES[2], 600, (2054.71 + 464.85) / 2, 0.42),
        (sf.Ratchet, LOANS["flat"], 500, 7.39, 0.75),
        (sf.Ratchet, LOANS["scaled"], 80, 33.1, 0.37),
        (QuantileRatchet, LOANS["flat"], 300, 7.39, 0.78),
        (QuantileRatchet, LOANS["scaled"], 200, 33.1, 0.45),
    ],
)
def test_the_ratchets_have_less_regret_than_cafe(kind, problem, runs, cafe, share):
    # There are enough runs to put each limit about seven standard errors above the mean.
    mean, error = mean_and_error(kind(problem, 10_000), runs)
    assert mean + 2 * error < share * cafe


def test_the_ratchet_loses_when_low_decisions_are_best():
    regret = sf.simulate(sf.Ratchet(INSTANCES[2], 10_000), runs=200, rng=0).to_pandas().regret
    assert 1.3 < regret["B"] / 464.85 < 1.6


@pytest.mark.slow
@pytest.mark.parametrize("kind", [*FAIR_POLICIES, UnconstrainedLearner])
@pytest.mark.parametrize(("problem", "truth"), [(INSTANCES[1], "A"), (LOANS["flat"], "rising")])
def test_simulate_has_the_distribution_of_a_loop_over_decide_and_observe(kind, problem, truth):
    horizon, runs, rng = 90, 80, np.random.default_rng(0)
    best, fresh = sf.lipschitz_rule(problem, truth), kind(problem, horizon)
    regrets, finals = [], []
    for _ in range(runs):
        policy = copy.deepcopy(fresh, {id(problem): problem})
        made = play(policy, truth, horizon, rng)
        earned = Counter((decision.value, decision.context) for decision in made)
        regrets.append(
            sum(
                count
                * (
                    problem.expected_utility(best[c], c, truth)
                    - problem.expected_utility(x, c, truth)
                )
                for (x, c), count in earned.items()
            )
        )
        finals.append(policy.log_odds()[truth].iloc[-1])

    plain, weighted = (sf.simulate(fresh, runs=1000, rng=0, truth=w) for w in (truth, None))
    # A few looped runs can miss the rare mistakes, and so understate their own spread.
    spread = max(np.std(regrets), plain.to_pandas().standard_error[truth] * 1000**0.5)
    for result in (plain, weighted):
        mean, error = result.to_pandas().loc[truth]
        assert abs(np.mean(regrets) - mean) <= SIGMAS * np.hypot(error, spread / runs**0.5) + 1e-9
        odds = result.log_odds.sel(truth=truth, step=horizon)
        assert ks_2samp(np.round(finals, 6), odds.round(6)).pvalue > 3e-5


@pytest.mark.slow
@ANY_PROBLEM
@pytest.mark.parametrize("kind", [*FAIR_POLICIES, UnconstrainedLearner])
@pytest.mark.parametrize("seed", range(4))
def test_nothing_changes_within_the_margin_that_simulate_skips(kind, seed):
    rng = np.random.default_rng(seed)
    strategy, runs = kind(random_problem(rng), 500).strategy, 3000
    state, made = strategy.start(runs), rng.integers(0, 600, runs)
    shape = state.log_likelihood.shape
    state.log_likelihood += rng.normal(0, 4, shape)
    strategy.weigh(state)
    state.rule = strategy.rule(state, made)

    room = np.clip(strategy.margin(state, made) - 1e-6, 0, 50)
    later = rng.integers(0, 100, runs)
    later[later * strategy.drift > room] = 0
    moved = state[np.arange(runs)]
    moved.log_likelihood += (room - later * strategy.drift)[:, None] * rng.integers(0, 2, shape)
    strategy.weigh(moved)
    assert (room > 0).mean() > 0.5
    assert (moved.beaten == state.beaten)[state.chosen < 0].all()
    assert (strategy.rule(moved, made + later) == state.rule).all()


def test_simulating_is_repeatable_and_leaves_the_policy_alone():
    policy = sf.Ratchet(INSTANCES[0], 1000)
    policy.observe(policy.decide(0).id, 1)
    first, second = (
        sf.simulate(p, runs=20, rng=3) for p in (policy, sf.Ratchet(INSTANCES[0], 1000))
    )
    assert first.regret.equals(second.regret)
    assert len(policy.history()) == 1
    assert (first.decisions.diff("step") >= 0).all()
    assert "Ratchet earns" in repr(first)


def test_the_truth_need_not_be_listed():
    problem = problems.bank(lambda x, c, risk: risk, 0.25, [0.01, 0.6], ["anyone"], [[0]])
    # At a risk of 0.21 a loan loses 0.0125 a unit, yet the safe hypothesis often wins.
    result = sf.simulate(sf.Cafe(problem, 10_000), truth=0.21, rng=0)
    lent = result.decisions.sel(truth="unlisted", step=10_000).mean().item()
    assert result.mean_regret == pytest.approx(0.0125 * 10_000 * lent, rel=0.01)
    assert 0.1 < lent < 0.9


def test_simulate_refuses_what_it_cannot_do():
    with pytest.raises(sf.InputError, match=r"a policy, such as .* not the class"):
        sf.simulate(sf.Cafe)
    with pytest.raises(sf.InputError, match="limit for this problem"):
        sf.simulate(sf.Cafe(INSTANCES[0], 100), runs=10**9)
