"""The paper's worked examples, and counterexamples to the statements that need correcting."""

import itertools
from fractions import Fraction

import numpy as np
import pytest

import subjfair as sf
from subjfair.online import FairAcrossTime, UnconstrainedLearner, problems
from tests.online.helpers import MAY_BE_STUCK, feed, known_utility, one_context

THREE = [(0.24, 0.02, 0.70, 0.04), (0.02, 0.24, 0.70, 0.04), (0.07, 0.07, 0.05, 0.81)]


def test_example_4s_static_rule():
    rule = sf.lipschitz_rule(problems.two_applicants(), "known")
    assert rule.to_dict() == {"A": 0.5, "B": 1}
    assert rule.attrs["utility"] == pytest.approx(127 / 120)


@pytest.mark.parametrize(
    ("criterion", "totals"),
    [
        ("across_time", ["11/10", "127/60", "127/40"]),
        ("hindsight", ["11/10", "3113/1440", "55649/17280"]),
    ],
)
def test_example_4s_best_totals(criterion, totals):
    problem = problems.two_applicants()

    def allowed(past, context, x):
        guard = sf.HindsightGuard(problem.distance, criterion=criterion)
        return all(guard.decide(*step).precedent is None for step in [*past, (context, x)])

    def best(past, left):
        if not left:
            return 0
        return sum(
            weight
            * max(
                problem.expected_utility(x, context, "known")
                + best([*past, (context, x)], left - 1)
                for x in (0, 0.5, 1)
                if allowed(past, context, x)
            )
            for context, weight in problem.context_weights.items()
        )

    expected = [float(Fraction(total)) for total in totals]
    assert [best([], horizon) for horizon in (1, 2, 3)] == pytest.approx(expected, abs=1e-12)


def test_hindsight_can_beat_the_static_rule_by_more_than_proposition_1_allows():
    pair = np.arange(6) // 2
    distance = np.where(pair[:, None] == pair, 0.1, 1.0) * (1 - np.eye(6))
    signs = np.array([-1, 1] * 3)
    static = sf.lipschitz_rule(known_utility(lambda x, c: signs[c] * x, distance), 0)

    def gain(seen):
        """The next step's expected gain from proposing 0 to the bad and 1 to the good."""
        guard = sf.HindsightGuard(distance)
        for context in seen:
            guard.decide(context, max(signs[context], 0))
        values = [max(guard.floor(context), signs[context], 0) for context in range(6)]
        return signs @ values / 6 - static.attrs["utility"]

    sets = [frozenset(s) for size in range(7) for s in itertools.combinations(range(6), size)]
    gains, chances, total = {s: gain(s) for s in sets}, {frozenset(): 1.0}, 0
    for horizon in range(1, 13):
        total += sum(chance * gains[seen] for seen, chance in chances.items())
        assert total == pytest.approx(2.7 * (1 - (5 / 6) ** horizon))
        following = dict.fromkeys(sets, 0.0)
        for (seen, chance), context in itertools.product(chances.items(), range(6)):
            following[seen | {context}] += chance / 6
        chances = following
    assert total > 2  # 2B, as utilities lie in [-1, 1]


def test_fairness_across_time_has_linear_regret():
    for horizon in (100, 10**6):
        result = sf.simulate(FairAcrossTime(problems.slow_learning(1), horizon), runs=2, rng=0)
        assert result.mean_regret == pytest.approx(horizon / 2)


def test_without_the_constraint_regret_is_bounded():
    slow = sf.simulate(UnconstrainedLearner(problems.slow_learning(2), 10**6), runs=2, rng=0)
    assert slow.to_pandas().regret.tolist() == pytest.approx([0, 1])
    coin = sf.simulate(UnconstrainedLearner(problems.coin(), 10**6), runs=500, rng=0)
    assert coin.to_pandas().regret.max() < 2


@pytest.mark.parametrize(("nudge", "likelier"), [(0.001, 0), (-0.001, 1)])
def test_when_two_hypotheses_qualify_at_once_cafe_takes_the_likelier(nudge, likelier):
    chances = [np.add(THREE[0], [0, 0, nudge, -nudge]), *THREE[1:]]
    assert feed(sf.Cafe(one_context(chances), 10), [0, 1, 1, 0, 2]).chosen == likelier


def test_two_hypotheses_can_qualify_at_once():
    outcomes = [0, 1, 1, 0, 2]
    likelihoods = np.cumprod(np.array(THREE)[:, outcomes], axis=1)
    passed = np.maximum.accumulate(likelihoods[:, None] / likelihoods, axis=2) > 10
    qualified = (passed | np.eye(3, dtype=bool)[..., None]).all(axis=1)
    assert qualified.sum(axis=0).tolist() == [0, 0, 0, 0, 2]
    policy = feed(sf.Cafe(one_context(THREE), 10), outcomes[:-1])
    assert policy.exploring
    assert feed(policy, outcomes[-1:]).chosen in (0, 1)


def test_cafe_can_exit_to_an_unlikely_hypothesis_and_bayesian_cafe_does_not():
    outcomes = [0, 3, 2, 1, 1, 1]
    policy = feed(sf.Cafe(one_context(THREE), 10), outcomes[:-1])
    assert policy.exploring
    assert feed(policy, outcomes[-1:]).chosen == 2
    assert policy.posterior[2] == pytest.approx(0.111, abs=5e-4)
    assert feed(sf.BayesianCafe(one_context(THREE), 10), outcomes).exploring


def error_after(steps, make, chances):
    """The exact probability, under hypothesis 0, of having chosen another."""
    return sum(
        np.prod(np.take(chances[0], outcomes))
        for outcomes in itertools.product(range(len(chances[0])), repeat=steps)
        if feed(make(), outcomes).chosen not in (0, None)
    )


def test_cafes_error_can_pass_one_in_t_but_not_w_minus_one_in_t():
    chances = [(0.82, 0.09, 0.09), (0.01, 0.98, 0.01), (0.01, 0.01, 0.98)]
    problem = one_context(chances)
    assert 1 / 10 < error_after(3, lambda: sf.Cafe(problem, 10), chances) <= 2 / 10


@pytest.mark.parametrize("prior", [0.2, 0.5, 0.9])
def test_bayesian_cafes_error_is_within_its_bound(prior):
    chances = [(0.75, 0.25), (0.25, 0.75)]
    problem = one_context(chances, prior=[prior, 1 - prior])
    error = error_after(7, lambda: sf.BayesianCafe(problem, 20), chances)
    assert 0 < error <= (1 - prior) / (prior * 20)


def test_with_two_equally_likely_hypotheses_bayesian_cafe_is_cafe():
    problem = problems.coin()
    for outcomes in itertools.product((0, 1), repeat=7):
        plain, bayesian = (feed(kind(problem, 20), outcomes) for kind in (sf.Cafe, sf.BayesianCafe))
        assert plain.history().decision.equals(bayesian.history().decision)
        assert plain.chosen == bayesian.chosen


@pytest.mark.parametrize("kind", [sf.Cafe, sf.BayesianCafe])
@pytest.mark.parametrize("wins", range(1, 9))
def test_odds_of_exactly_t_do_not_end_exploration(kind, wins):
    policy = feed(kind(problems.coin(), 3**wins), [0] * wins)
    assert policy.exploring
    assert feed(policy, [0]).chosen == "A"


def test_under_a_varying_k_one_precedent_a_context_is_not_enough():
    guard = sf.HindsightGuard([[0, 1], [1, 0]], lambda s: 1 / s, labels=["A", "B"])
    for _ in range(4):
        guard.decide("B", 1)
    decision = guard.decide("A", 0)
    assert (decision.value, decision.precedent) == (0.75, 1)


def test_under_a_varying_k_fairness_across_time_can_become_infeasible():
    distance = [[0, 1], [1, 0]]
    guard = sf.HindsightGuard(distance, lambda s: 1 / s, labels=["A", "B"], criterion="across_time")
    guard.decide("A", 0)
    guard.decide("B", 1)
    with pytest.raises(sf.InputError, match="No decision for 'B' is fair across time"):
        guard.decide("B", 1)
    assert len(guard.history()) == 2

    result = sf.audit_hindsight(
        [0, 1, 1], [0, 1, 1], distance=distance, lipschitz=lambda s: 1 / s, criterion="across_time"
    )
    assert result.violations.unavoidable.to_dict() == {2: True}


@pytest.mark.slow
@MAY_BE_STUCK
def test_early_losses_mislead_naive_updating_but_not_the_policy():
    rng, problem, runs = np.random.default_rng(0), problems.coin(), 400
    naive_errors = errors = 0
    for outcomes in (rng.random((runs, 100)) < 0.25).astype(int):
        arrivals = np.arange(100) + 20 * (outcomes == 0)
        in_arrival_order = outcomes[np.argsort(arrivals, kind="stable")]
        naive_errors += feed(sf.Cafe(problem, 100), in_arrival_order[:50]).chosen == "B"

        policy = sf.Cafe(problem, 100)
        for step in range(100):
            policy.decide(0)
            for earlier in np.flatnonzero(arrivals == step):
                policy.observe(earlier + 1, outcomes[earlier])
        errors += policy.chosen == "B"
    assert naive_errors > runs / 2  # The chance of each is 0.6, four standard errors higher.
    assert errors <= 9  # The chance of each is 1 in 244, so more has probability 1e-5.
