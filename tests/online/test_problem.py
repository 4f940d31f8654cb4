import numpy as np
import pandas as pd
import pytest
from scipy.stats import entropy

import subjfair as sf
from subjfair.online import problems
from tests.online.helpers import feed, one_context, random_problem


def build(**changes):
    arguments = {
        "probabilities": lambda x, c, w: [w, 1 - w],
        "payoffs": lambda x, c: [x, -x],
        "hypotheses": [0.25, 0.75],
        "contexts": ["a", "b", "c"],
        "distance": [[0, 1, 2], [1, 0, 1], [2, 1, 0]],
    }
    return sf.UtilityModel(**arguments | changes)


@pytest.mark.parametrize(
    ("changes", "message"),
    [
        ({"probabilities": lambda x, c, w: [w, w]}, r"\(0, 'a', 0.25\) gave \[0.25, 0.25\]"),
        ({"probabilities": lambda x, c, w: [1 + x * w, -x * w]}, "non-negative"),
        ({"probabilities": lambda x, c, w: [np.nan, w]}, "sum to one"),
        ({"probabilities": lambda x, c, w: w}, "one number for each outcome"),
        ({"probabilities": [0.5, 0.5]}, "must both be functions"),
        ({"payoffs": lambda x, c: [x]}, "payoffs must return one number for each outcome"),
        ({"payoffs": lambda x, c: [x, np.inf]}, "not all finite"),
        ({"distance": [[0, 1, 3], [1, 0, 1], [3, 1, 0]]}, "triangle.*'a' to 'c'.*way of 'b'"),
        ({"distance": [[0, 1, 2], [1, 0, 1], [1, 1, 0]]}, "not symmetric"),
        ({"distance": np.ones((3, 3))}, "from itself"),
        ({"distance": np.eye(3) - 1}, "negative"),
        ({"distance": np.zeros((2, 2))}, "each of the 3 contexts"),
        ({"distance": pd.DataFrame(np.zeros((3, 3)))}, "no entry for the context 'a'"),
        ({"contexts": ["a", "b", "a"]}, "'a' is listed more than once"),
        ({"contexts": {"a", "b", "c"}}, "must be a list"),
        ({"hypotheses": []}, "empty"),
        ({"hypotheses": [0.25, 0.25]}, "more than once"),
        ({"lipschitz": -1}, "lipschitz"),
        ({"lipschitz": np.nan}, "lipschitz"),
        ({"prior": [1, 1, 1]}, "one number for each hypothesis"),
        ({"prior": [0, 0]}, "all zeros"),
        ({"context_weights": {"a": 1, "b": 1}}, "no entry for the context 'c'"),
        ({"context_weights": {"a": 1, "b": 1, "c": 1, "d": 1}}, "exactly one entry"),
    ],
)
def test_a_bad_problem_is_refused_with_its_cause(changes, message):
    with pytest.raises(sf.InputError, match=message):
        build(**changes)


@pytest.mark.parametrize(
    ("hypotheses", "contexts", "limit"),
    [(5001, 1, "5,000"), (2, 301, "300"), (2000, 51, "100,000")],
)
def test_limits_are_refused_before_any_work(hypotheses, contexts, limit):
    with pytest.raises(sf.InputError, match=limit):
        sf.UtilityModel(None, None, range(hypotheses), range(contexts), None)


def test_probabilities_that_go_wrong_between_the_probes_are_still_caught():
    problem = build(probabilities=lambda x, c, w: [w, 1 - w + (x == 0.125)])
    with pytest.raises(sf.InputError, match="sum to one"):
        sf.lipschitz_rule(problem, 0.25)


def test_hypotheses_that_cannot_be_told_apart_are_named():
    chance = {"calm": 0.2, "quiet": 0.2, "storm": 0.7}
    with pytest.warns(sf.SubjfairWarning, match="'calm', 'quiet' apart"):
        problem = build(
            probabilities=lambda x, c, w: [chance[w], 1 - chance[w]], hypotheses=list(chance)
        )
    assert problem.least_divergence(0.5) == 0


def test_labelled_inputs_are_matched_by_label():
    order = ["c", "a", "b"]
    shuffled = build().distance.loc[order, order[::-1]]
    problem = build(distance=shuffled, context_weights=pd.Series([2, 1, 1], order))
    assert problem.distance.equals(build().distance)
    assert problem.context_weights.to_dict() == {"a": 0.25, "b": 0.25, "c": 0.5}


@pytest.mark.parametrize("wrap", [np.array, list, tuple, lambda row: {"risks": np.array(row)}])
def test_hypotheses_and_contexts_can_be_rows_of_numbers(wrap):
    def probabilities(x, context, w):
        risk = (w["risks"] if isinstance(w, dict) else w)[context[0]]
        return [1 - risk, risk]

    rows = [(0.1, 0.9), (0.9, 0.1)]
    problem = build(
        probabilities=probabilities,
        hypotheses=[wrap(row) for row in rows],
        contexts=[(0, 5), (1, 5)],
        distance=[[0, 1], [1, 0]],
    )
    assert sf.lipschitz_rule(problem, wrap(rows[1])).to_dict() == {(0, 5): 0, (1, 5): 1}
    policy = sf.Cafe(problem, 50)
    assert policy.decide(np.array([1, 5])).context == (1, 5)
    assert policy.history().context.tolist() == [(1, 5)]
    assert len(sf.simulate(policy, runs=2, truth=wrap(rows[1]), rng=0).to_pandas()) == 1
    assert "Cafe" in repr(policy) + repr(sf.simulate(policy, runs=2, rng=0))


@pytest.mark.parametrize("seed", range(5))
def test_information_agrees_with_equations_10_to_12(seed):
    problem, x = random_problem(np.random.default_rng(seed)), 0.3
    p = np.array(
        [[problem.probabilities(x, c, w) for c in problem.contexts] for w in problem.hypotheses]
    )
    each = entropy(p[:, None], p[None], axis=3)
    mean = each @ problem.context_weights.to_numpy()
    assert problem.divergence(x, 0).to_numpy() == pytest.approx(each[..., 0])
    assert problem.divergence(x).to_numpy() == pytest.approx(mean)
    assert problem.least_divergence(x) == pytest.approx(np.sort(mean, axis=None)[len(p)])
    assert problem.least_divergence(x) > 0
    assert problem.least_probability(x) == p.min()


@pytest.mark.parametrize("exponent", [0.5, 1, 2])
def test_the_slow_instance_follows_equation_17(exponent):
    problem, lean = problems.slow_learning(exponent), 0.3 ** (exponent / 2)
    assert problem.least_divergence(0.3) == pytest.approx(lean * np.log((1 + lean) / (1 - lean)))
    assert [problem.expected_utility(0.3, 0, w) for w in "AB"] == pytest.approx([0.3, -0.3])
    assert problem.learning_exponent() == exponent
    assert sf.Cafe(problem, 10_000).epsilon == pytest.approx(10_000 ** (-1 / (exponent + 1)))


def test_the_edges_of_the_lower_bound_instances():
    assert problems.slow_learning(1).least_divergence(1) == np.inf
    with pytest.raises(sf.InputError, match="unbounded"):
        problems.slow_learning(2.5)
    assert problems.coin().least_divergence(0) == 0
    assert problems.coin().least_divergence(1e-9) == pytest.approx(np.log(3) / 2)
    with pytest.warns(sf.SubjfairWarning, match="cannot tell 'A' from 'B'"):
        sf.Cafe(problems.coin(), 100, epsilon=0)


def test_the_exponent_survives_divergences_below_rounding_error():
    problem = build(probabilities=lambda x, c, w: [0.5 + w * x**2 / 2, 0.5 - w * x**2 / 2])
    assert problem.learning_exponent() == 4


def test_there_is_no_default_epsilon_if_small_decisions_reveal_nothing():
    def probabilities(x, c, w):
        return [w, 1 - w] if x > 0.2 else [0.5, 0.5]

    with pytest.raises(sf.InputError, match="no default epsilon"):
        sf.Cafe(build(probabilities=probabilities), 100)


def test_the_bank_has_example_3s_utility():
    problem = problems.bank(lambda x, c, w: w * x, 0.3, [0.2, 0.6], ["anyone"], [[0]])
    assert problem.expected_utility(0.5, "anyone", 0.6) == pytest.approx(0.5 * (0.3 - 0.3 * 1.3))


def test_the_posterior_is_bayes_rule_and_resolves_long_odds():
    problem = one_context([[0.75, 0.25], [0.25, 0.75]], prior=[1, 3])
    assert problem.posterior([0] * 3, [0.5] * 3, [0, 0, 1]).tolist() == pytest.approx([0.5, 0.5])
    assert problem.posterior([0] * 101, [1] * 101, [0] * 101)[1] * 3.0**100 == pytest.approx(1)
    with pytest.raises(sf.InputError, match="numbers of rows differ"):
        problem.posterior([0], [0.5, 0.5], [0])


@pytest.mark.parametrize(
    ("hypotheses", "risk"),
    [
        ([np.array([0.05]), np.array([0.15])], lambda x, c, w: (2 * w)[0]),
        ([{"risk": 0.1}, {"risk": 0.3}], lambda x, c, w: w["risk"]),
    ],
)
def test_a_hypothesis_can_be_asked_for_by_its_name_in_results(hypotheses, risk):
    problem = problems.bank(risk, 0.25, hypotheses, ["anyone"], [[0]])
    assert [sf.lipschitz_rule(problem, name).item() for name in problem.prior.index] == [1, 0]


def test_no_evidence_revives_a_hypothesis_with_no_prior():
    problem = one_context([[0.999, 0.001], [0.5, 0.5]], prior=[1, 0])
    assert problem.posterior([0] * 200, [1] * 200, [1] * 200).tolist() == [1, 0]
    assert feed(sf.Ratchet(problem, 100), [1] * 200).posterior.tolist() == [1, 0]


def test_a_missing_value_is_not_a_context():
    with pytest.raises(sf.InputError, match="cannot be None or NaN"):
        build(contexts=[1, 2, None])
