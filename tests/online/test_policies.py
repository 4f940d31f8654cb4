from concurrent.futures import ThreadPoolExecutor

import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

import subjfair as sf
from subjfair.online import FairAcrossTime, UnconstrainedLearner, problems
from tests.online.helpers import (
    ANY_PROBLEM,
    FAIR_POLICIES,
    feed,
    lend_without_luck,
    one_context,
    play,
    random_problem,
    unfair_decisions,
)

COIN, LOANS = problems.coin(), problems.loans()


def run_roughly(policy, rng, steps):
    """Contexts in any order, outcomes from no listed hypothesis, late and out of order."""
    count, delay = len(policy.problem.contexts), rng.choice([1, 5, 30])
    contexts = rng.integers(0, count, steps)
    contexts = np.sort(contexts) if rng.random() < 0.3 else contexts
    regimes = rng.dirichlet([0.3] * 3, 3)
    decisions, due = [], {}
    for step, context in enumerate(contexts):
        decisions.append(policy.decide(context))
        due.setdefault(step + rng.integers(delay), []).append(decisions[-1].id)
        for id in rng.permutation(due.pop(step, [])):
            policy.observe(id, rng.choice(3, p=regimes[3 * step // steps]))
    return decisions


@pytest.mark.slow
@ANY_PROBLEM
@settings(max_examples=30)
@given(seed=st.integers(0, 2**32), horizon=st.sampled_from([1, 7, 60, 5000]))
def test_no_fair_policy_ever_breaks_a_precedent(seed, horizon):
    rng = np.random.default_rng(seed)
    problem = random_problem(rng)
    for kind in FAIR_POLICIES:
        decisions = run_roughly(kind(problem, horizon), rng, 90)
        assert all(0 <= decision.value <= 1 for decision in decisions)
        assert unfair_decisions(problem, decisions) == []
        if kind is FairAcrossTime:
            assert unfair_decisions(problem, decisions[::-1]) == []


@pytest.mark.slow
@ANY_PROBLEM
@pytest.mark.parametrize("kind", FAIR_POLICIES)
@pytest.mark.parametrize("seed", range(4))
def test_strategies_are_fair_without_help_from_the_precedents(kind, seed):
    problem = random_problem(np.random.default_rng(seed))
    result = sf.simulate(kind(problem, 100), runs=10, rng=seed)
    rules = result.decisions.to_numpy()
    assert (np.diff(rules, axis=2) >= 0).all()
    slack = problem.lipschitz * problem.distance.to_numpy()
    assert (np.abs(rules[..., None] - rules[..., None, :]) <= slack).all()


def test_the_check_catches_the_unconstrained_learner():
    decisions = lend_without_luck(UnconstrainedLearner(LOANS, 100), "risky", 60)
    assert unfair_decisions(LOANS, decisions)


def test_cafe_explores_evenly_and_then_plays_the_winners_floored_rule():
    policy = sf.Cafe(LOANS, 1000, epsilon=0.1)
    values = [d.value for d in lend_without_luck(policy, "rising", 600)]
    assert set(values[:20]) == {0.1}
    assert policy.chosen == "rising"
    assert policy.rule.tolist() == pytest.approx([1, 0.85, 0.6, 0.35, 0.1])
    assert feed(policy, [1] * 200).chosen == "rising"


def test_bayesian_cafe_starts_from_an_earlier_posterior():
    earlier = feed(sf.Ratchet(COIN, 100), [0, 0, 0]).posterior
    policy = feed(sf.BayesianCafe(COIN, 100, prior=earlier[::-1]), [0])
    assert policy.exploring
    assert feed(policy, [0]).chosen == "A"
    assert sf.BayesianCafe(COIN, 100, prior=[1, 0]).decide(0).value == 1


@pytest.mark.slow
def test_the_ratchet_follows_its_formula():
    """Minimise each pair's cost directly, in place of the thresholds found in advance."""
    problem, horizon, rng = problems.loans("scaled"), 400, np.random.default_rng(0)
    names, levels = problem.hypotheses, sf.Ratchet(problem, horizon).strategy.levels
    best = {w: np.maximum(sf.lipschitz_rule(problem, w).to_numpy(), 1 / horizon) for w in names}
    risks = {w: np.array([problem.probabilities(1, c, w)[1] for c in range(5)]) for w in names}

    def regret(w, rules):
        def earned(x):
            return (x * (0.25 - 1.25 * risks[w] * x)).mean(axis=-1)

        return earned(best[w]) - earned(rules)

    def capped(v, w, posterior, ahead):
        psi = np.minimum(best[v], np.maximum(best[w], levels[:, None]))
        p, q = risks[v] * psi, risks[w] * psi
        evidence = (p * np.log(p / q) + (1 - p) * np.log((1 - p) / (1 - q))).mean(axis=1)
        waiting = np.maximum(regret(v, psi), 0) / np.maximum(1 - np.exp(-evidence), 1 / horizon)
        return psi[np.argmin(posterior[v] * waiting + ahead * posterior[w] * regret(w, psi))]

    distinct = 0
    for truth in names[:3]:
        policy, expected = sf.Ratchet(problem, horizon), np.zeros(5)
        for made in range(120):
            posterior = policy.posterior.to_dict()
            for v in names:
                caps = [capped(v, w, posterior, horizon - made) for w in names if w != v]
                expected = np.maximum(expected, np.min(caps, axis=0))
            assert policy.rule.to_numpy() == pytest.approx(expected, abs=1e-6)
            play(policy, truth, 1, rng)
        distinct += policy.history().decision.nunique()
    assert distinct > 15  # The rule did move. Luck gives 78 ± 10.


def test_the_ratchet_does_not_gamble_where_only_the_full_decision_reveals_anything():
    def probabilities(x, c, w):
        return [w, 1 - w] if x > 0.999 else [0.5, 0.5]

    problem = sf.UtilityModel(
        probabilities, lambda x, c: [x, -x], [0.1, 0.9], [0], [[0]], prior=[9, 1]
    )
    assert sf.Ratchet(problem, 100).rule[0] == 0.01


def test_only_the_complete_prefix_of_outcomes_is_learned_from():
    policy = sf.Cafe(COIN, 100)
    for _ in range(7):
        policy.decide(0)
    for id in (7, 2, 3, 4, 5):
        policy.observe(id, 0)
    assert policy.posterior.tolist() == [0.5, 0.5]
    policy.observe(1, 1)
    assert policy.posterior["A"] == pytest.approx(27 / 28)
    assert policy.history().learned.tolist() == [True] * 5 + [False] * 2
    assert policy.history().pending.tolist() == [False] * 5 + [True, False]
    policy.skip(6)
    assert policy.log_odds()["A"].tolist() == pytest.approx(np.log(3) * np.r_[0, -1:5])


def test_cafe_exits_where_it_would_have_had_the_outcomes_come_on_time():
    outcomes, policy = [0] * 5 + [1] * 12, sf.Cafe(COIN, 100)
    ids = [policy.decide(0).id for _ in outcomes]
    for id, outcome in zip(ids[::-1], outcomes[::-1], strict=True):
        policy.observe(id, outcome)
    assert policy.chosen == "A"


@pytest.mark.parametrize(
    ("id", "outcome", "message"),
    [
        (1, 0, "already been recorded"),
        *((id, 0, "unknown") for id in (0, 3, -1, "2", None, True)),
        *((2, outcome, "from 0 to 1") for outcome in (2, -1, 0.5, "0", None, np.nan)),
    ],
)
def test_a_repeated_unknown_or_impossible_report_changes_nothing(id, outcome, message):
    policy = feed(sf.Cafe(COIN, 100), [0])
    policy.decide(0)
    before = policy.history()
    with pytest.raises(sf.InputError, match=message):
        policy.observe(id, outcome)
    assert policy.history().equals(before)


def test_an_unknown_context_is_named_and_uses_no_id():
    policy = sf.Cafe(LOANS, 100)
    with pytest.raises(sf.InputError, match="context 7 is not one of 0, 1, 2, 3, 4"):
        policy.decide(7)
    assert policy.decide(np.int64(4)).id == 1


def test_an_outcome_that_no_hypothesis_allows_is_kept_with_a_warning():
    policy = sf.Ratchet(one_context([(0.7, 0.3, 0), (0.3, 0.7, 0)]), 100)
    with pytest.warns(sf.SubjfairWarning, match="impossible under every hypothesis"):
        feed(policy, [2])
    assert feed(policy, [0]).posterior.tolist() == pytest.approx([0.7, 0.3])


@pytest.mark.parametrize("kind", FAIR_POLICIES[:4])
def test_past_the_horizon_a_policy_still_learns(kind):
    policy = feed(kind(COIN, 50), [1, 1] + [0, 1] * 40)
    assert policy.rule[0] == 0.02
    assert feed(policy, [0] * 12).rule[0] == 1


def test_threads_can_share_a_policy():
    policy = sf.Ratchet(LOANS, 400)

    def serve(number):
        decision = policy.decide(number % 5)
        policy.observe(decision.id, number % 7 == 0)
        return decision

    with ThreadPoolExecutor(4) as pool:
        decisions = sorted(pool.map(serve, range(200)), key=lambda decision: decision.id)
    assert [decision.id for decision in decisions] == list(range(1, 201))
    assert unfair_decisions(LOANS, decisions) == []


@pytest.mark.parametrize("kind", [sf.Cafe, sf.Ratchet])
def test_pairwise_policies_refuse_many_hypotheses(kind):
    problem = one_context([(p, 1 - p) for p in np.linspace(0.1, 0.9, 65)])
    with pytest.raises(sf.InputError, match=r"at most 64 hypotheses.*QuantileRatchet"):
        kind(problem, 100)


@pytest.mark.parametrize("horizon", [0, -5, 2.5, None])
def test_the_horizon_is_a_positive_whole_number(horizon):
    with pytest.raises(sf.InputError, match="horizon"):
        sf.Cafe(COIN, horizon)


def test_an_epsilon_that_reveals_almost_nothing_draws_a_warning():
    def risk(x, context, limit):
        return 0.3 + 0.6 / (1 + np.exp(30 * (limit - x)))

    problem = problems.bank(risk, 0.25, [0.5, 0.8], ["anyone"], [[0]])
    with pytest.warns(sf.SubjfairWarning, match="cannot tell 0.5 from 0.8 within 1,000 outcomes"):
        sf.Cafe(problem, 1000)
    assert sf.Cafe(problem, 1000, epsilon=0.5).epsilon == 0.5
