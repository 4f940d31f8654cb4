import itertools

import cvxpy as cp
import numpy as np
import pytest

import subjfair as sf
from subjfair.online import problems
from tests.online.helpers import known_utility, random_metric


def assert_lipschitz(rule, slack):
    x = rule.to_numpy()
    assert (np.abs(x[:, None] - x) <= slack).all()
    assert (x >= x[:, None] - slack).all()


@pytest.mark.slow
@pytest.mark.parametrize("floor", [0, 0.17])
@pytest.mark.parametrize("shape", ["linear", "smooth", "kinked"])
@pytest.mark.parametrize("seed", [*range(4), (2, 11)])  # HiGHS stalls on the last, if smooth.
def test_linear_and_concave_utilities_reach_another_solvers_optimum(seed, shape, floor):
    rng = np.random.default_rng(seed)
    distance, weights = random_metric(rng, 7), rng.dirichlet(np.ones(7))
    slope, peak = rng.normal(size=7), rng.random(7)
    x = cp.Variable(7)
    penalty, expression = {
        "linear": (lambda gap: 0, 0),
        "smooth": (lambda gap: 3 * gap**2, 3 * cp.square(x - peak)),
        "kinked": (lambda gap: 2 * abs(gap), 2 * cp.abs(x - peak)),
    }[shape]
    limits = [x[a] - x <= 0.8 * distance[a] for a in range(7)]
    objective = cp.Maximize(weights @ (cp.multiply(slope, x) - expression))
    best = cp.Problem(objective, [x >= floor, x <= 1, *limits]).solve(cp.CLARABEL)

    problem = known_utility(
        lambda x, c: slope[c] * x - penalty(x - peak[c]),
        distance,
        lipschitz=0.8,
        context_weights=weights,
    )
    rule = sf.lipschitz_rule(problem, 0, floor)
    assert rule.attrs["shape"] == ("linear" if shape == "linear" else "concave")
    assert rule.attrs["utility"] == pytest.approx(best, abs=1e-7)
    assert rule.between(floor, 1).all()
    assert_lipschitz(rule, 0.8 * distance)


@pytest.mark.parametrize("seed", range(8))
def test_wavy_utilities_reach_the_best_found_by_brute_force(seed):
    rng = np.random.default_rng(seed)
    distance, floor = random_metric(rng, 3), rng.choice([0, 0.2])
    speed, phase, slope = rng.uniform(8, 25, 3), rng.uniform(0, 6, 3), rng.normal(size=3)

    def utility(x, c):
        return np.sin(speed[c] * x + phase[c]) + slope[c] * x

    grid = np.meshgrid(*[np.linspace(floor, 1, 90)] * 3, sparse=True)
    total = sum(utility(grid[c], c) for c in range(3)) / 3
    for a, b in itertools.combinations(range(3), 2):
        total = np.where(np.abs(grid[a] - grid[b]) <= distance[a, b], total, -np.inf)

    rule = sf.lipschitz_rule(known_utility(utility, distance), 0, floor)
    assert rule.attrs["shape"] == "other"
    assert 0 < rule.attrs["accuracy"] < 0.2
    assert rule.attrs["utility"] >= total.max() - 1e-9
    assert_lipschitz(rule, distance)


def test_a_distant_peak_beats_a_near_one():
    # Alone, context 1 prefers 0.1. Tied to context 0, both do better near 0.9.
    def utility(x, c):
        peaks = [(0.2, 1.0), (1.0, 0.6)][c]
        return peaks[0] * np.exp(-400 * (x - 0.1) ** 2) + peaks[1] * np.exp(-400 * (x - 0.9) ** 2)

    rule = sf.lipschitz_rule(known_utility(utility, [[0, 0.1], [0.1, 0]]), 0)
    assert rule.tolist() == pytest.approx([0.9, 0.9], abs=1e-6)


def test_slack_below_one_grid_step_still_adds_up_along_a_chain():
    places = np.arange(40) * 0.003
    problem = known_utility(
        lambda x, c: {0: -40 * x, 39: x**2}.get(c, 0), np.abs(places[:, None] - places)
    )
    assert sf.lipschitz_rule(problem, 0).iloc[-1] == pytest.approx(0.117)


def test_a_floor_is_not_clipping():
    problem = known_utility(lambda x, c: [-x, 0.5 * x][c], [[0, 0.5], [0.5, 0]])
    assert sf.lipschitz_rule(problem, 0).tolist() == [0, 0.5]
    assert sf.lipschitz_rule(problem, 0, floor=0.1).tolist() == pytest.approx([0.1, 0.6])
    assert sf.lipschitz_rule(problem, 0, floor=1).tolist() == [1, 1]


def test_a_tie_goes_to_the_lower_decision():
    problem = known_utility(lambda x, c: [-x, x, 0][c], 0.25 * (1 - np.eye(3)))
    assert sf.lipschitz_rule(problem, 0).tolist() == [0, 0.25, 0]


def test_the_units_of_utility_do_not_matter():
    for scale in (1e-12, 1e12):
        problem = known_utility(lambda x, c, scale=scale: scale * x * (0.6 - x), [[0]])
        assert sf.lipschitz_rule(problem, 0).iloc[0] == pytest.approx(0.3, abs=1e-6)


def test_the_lowest_optimal_scaled_loan_is_two_ninths():
    problem = problems.loans("scaled")
    assert sf.lipschitz_rule(problem, "risky").iloc[-1] == pytest.approx(2 / 9, abs=1e-7)
    assert sf.Cafe(problem, 10_000).epsilon == pytest.approx(2 / 9, abs=1e-7)


def test_bad_arguments_are_named():
    with pytest.raises(sf.InputError, match="'C' is not one of 'A', 'B'"):
        sf.lipschitz_rule(problems.coin(), "C")
    with pytest.raises(sf.InputError, match="floor"):
        sf.lipschitz_rule(problems.coin(), "A", floor=2)
    with pytest.raises(sf.InputError, match="10,000"):
        sf.lipschitz_rule(problems.coin(), "A", steps=10**6)


@pytest.mark.parametrize("fee", [0, 0.3, 7])
@pytest.mark.parametrize("interest", [0.07, 0.1, 0.13, 0.3, 0.5])
def test_a_loan_that_only_breaks_even_is_a_tie_and_is_not_made(interest, fee):
    risk = interest / (1 + interest)
    problem = sf.UtilityModel(
        lambda x, c, w: [1 - w, w], lambda x, c: [fee + interest * x, fee - x], [risk], [0], [[0]]
    )
    assert sf.lipschitz_rule(problem, risk).tolist() == [0]
