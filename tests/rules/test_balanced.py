import cvxpy as cp
import numpy as np
import pytest
from hypothesis import given
from scipy.optimize import linprog, minimize
from scipy.special import softmax

import subjfair as sf
from subjfair.measures.quadratic import dirichlet_dependence
from subjfair.rules.balanced.program import Program
from subjfair.rules.balanced.solvers import newton
from subjfair.rules.balanced.solvers.simplex import softmax_gradient
from subjfair.rules.utility import Utility
from tests.worlds import (
    looped_dependence,
    looped_imbalance,
    looped_utility,
    random_counts,
    random_joint,
    random_shape,
    seeds,
)

POWERS = [(2, 2), (1, 1), (1, 2), (2, 1), (3, 1.5), (1.5, 3)]


def small_problem(seed=0):
    rng = np.random.default_rng(seed)
    return random_joint(rng, (4, 2, 3), n=3), rng.dirichlet(np.ones(3)), rng.random((2, 3))


def looped_objective(policy, worlds, weights, utility, weight, p, q):
    return sum(
        share
        * (
            (1 - weight) * looped_utility(policy, world, utility)
            - weight * looped_dependence(policy, world, p, q)
        )
        for world, share in zip(worlds, weights, strict=True)
    )


def best_by_slsqp(worlds, weights, utility, weight, p, q):
    """Maximise with SciPy. Bounding |c| and its norm by variables makes the problem smooth."""
    n_cells, n_actions = worlds.shape[1], utility.shape[1]
    units = np.eye(n_cells * n_actions).reshape(-1, n_cells, n_actions)
    gains = np.array([looped_utility(u, np.tensordot(weights, worlds, 1), utility) for u in units])
    to_c = np.array([[looped_imbalance(u, world).ravel() for u in units] for world in worlds])

    def split(v):
        return v[: len(units)], v[len(units) :].reshape(len(worlds), -1)

    def loss(v):
        policy, sizes = split(v)
        dependence = weights @ ((sizes**p).sum(axis=1) + 1e-24) ** (q / p)
        return weight * dependence - (1 - weight) * gains @ policy

    def bounded(v):
        policy, sizes = split(v)
        return np.concatenate([sizes - policy @ to_c, sizes + policy @ to_c]).ravel()

    start = np.concatenate([np.full(len(units), 1 / n_actions), np.full(to_c[:, 0].size, 0.1)])
    rows = {"type": "eq", "fun": lambda v: split(v)[0].reshape(n_cells, -1).sum(axis=1) - 1}
    found = minimize(
        loss,
        start,
        method="SLSQP",
        bounds=[(0, 1)] * len(start),
        constraints=[rows, {"type": "ineq", "fun": bounded}],
        options={"ftol": 1e-14, "maxiter": 1000},
    )
    return -found.fun


@pytest.mark.slow
@pytest.mark.parametrize(("p", "q"), POWERS)
@pytest.mark.parametrize("weight", [0.05, 0.6])
def test_balanced_rules_match_another_solver(p, q, weight):
    worlds, weights, utility = small_problem()
    belief = sf.SampledBelief(worlds, weights)
    cases = {
        sf.credible_rule: (worlds, weights),
        sf.marginal_rule: (belief.mean().values[None], np.ones(1)),
    }
    for choose, over in cases.items():
        policy = choose(belief, utility, weight, p, q).table.to_numpy()
        found = looped_objective(policy, *over, utility, weight, p, q)
        assert found == pytest.approx(best_by_slsqp(*over, utility, weight, p, q), abs=1e-6)


def test_the_closed_form_agrees_with_draws():
    rng = np.random.default_rng(0)
    alpha, policy = rng.gamma(1.0, 1.5, (4, 2, 3)), rng.dirichlet(np.ones(3), 4)
    joint = rng.dirichlet(alpha.ravel(), 400_000).reshape(-1, *alpha.shape)
    given = np.einsum("xa,nxyz->nayz", policy, joint) / joint.sum(axis=(1, 3))[:, None, :, None]
    c = given - given.sum(axis=3, keepdims=True) * given.sum(axis=1, keepdims=True)
    drawn = (c**2).sum(axis=(1, 2, 3))
    error = drawn.std() / np.sqrt(len(drawn))
    assert dirichlet_dependence(alpha)(policy) == pytest.approx(drawn.mean(), abs=4 * error)


def test_the_closed_form_of_one_flat_table():
    # With a = x, c(a, z) = ±(θ00 θ11 − θ01 θ10), whose square has mean (4 + 4 − 2) / (4·5·6·7).
    assert dirichlet_dependence(np.ones((2, 1, 2)))(np.eye(2)) == pytest.approx(4 * 6 / 840)


@given(seed=seeds)
def test_newton_matches_a_dense_quadratic_program(seed):
    rng = np.random.default_rng(seed)
    shape, weight = random_shape(rng), rng.choice([0.3, 0.9, 0.999])
    belief = sf.DirichletNetwork().fit_counts(
        random_counts(rng, shape, rng.choice([5, 200, 10**6]))
    )
    utility = rng.normal(size=(shape[1], rng.integers(2, 5)))
    dense = dirichlet_dependence(belief.concentration).times(np.eye(shape[0]))
    assert np.linalg.eigvalsh(dense).min() > -1e-14

    gains, policy = (
        belief.mean().values.sum(axis=2) @ utility,
        cp.Variable((shape[0], len(utility.T))),
    )
    penalty = sum(cp.quad_form(column, cp.psd_wrap(dense)) for column in policy.T)
    goal = (1 - weight) * cp.sum(cp.multiply(gains, policy)) - weight * penalty
    best = cp.Problem(cp.Maximize(goal), [policy >= 0, cp.sum(policy, axis=1) == 1]).solve(
        "CLARABEL"
    )

    rule = sf.credible_rule(belief, utility, weight)
    found = sf.evaluate(rule, belief, draws=1, rng=0)
    assert (1 - weight) * found.utility - weight * found.dependence == pytest.approx(best, abs=1e-7)
    assert rule.settings["optimality_gap"] < 1e-8


def test_many_draws_approach_the_closed_form():
    belief = sf.DirichletNetwork().fit_counts(random_counts(np.random.default_rng(1), (5, 2, 3)))
    exact = sf.credible_rule(belief, None, 0.9)
    drawn = sf.credible_rule(belief, None, 0.9, draws=20_000, rng=0)
    assert "draws" not in exact.settings
    # The penalty is known to about 1 / √20,000 of itself.
    np.testing.assert_allclose(drawn.table, exact.table, atol=4 / np.sqrt(20_000))


@pytest.mark.parametrize(("p", "q"), POWERS)
def test_gradients_match_finite_differences(p, q):
    worlds, weights, utility = small_problem()
    belief = sf.SampledBelief(worlds, weights)
    objective = Program(belief, Utility.of(utility, belief.space.outcomes), p, q).objective(0.7)
    logits = np.random.default_rng(1).normal(size=(4, 3))
    policy, nudges = softmax(logits, axis=1), 1e-6 * np.eye(12).reshape(12, 4, 3)

    def differences(function, at):
        def value(point):
            return looped_objective(function(point), worlds, weights, utility, 0.7, p, q)

        return np.reshape([(value(at + h) - value(at - h)) / 2e-6 for h in nudges], (4, 3))

    gradient = objective.gradient(policy)
    np.testing.assert_allclose(gradient, differences(lambda table: table, policy), atol=1e-8)
    through_softmax = differences(lambda w: softmax(w, axis=1), logits)
    np.testing.assert_allclose(softmax_gradient(policy, gradient), through_softmax, atol=1e-8)


@pytest.mark.parametrize("method", ["projected", "softmax"])
def test_gradient_ascent_climbs_to_the_optimum_for_its_draws(method):
    belief = sf.DirichletNetwork("y->x->z").fit_counts(
        random_counts(np.random.default_rng(0), (4, 4, 4), 100)
    )
    rule = sf.credible_rule(belief, None, 0.8, method=method, rng=3)
    exact = sf.credible_rule(belief, None, 0.8, draws=10, rng=3)
    worlds, mean = belief.draws(10, rng=3).values, belief.mean().values

    def value(table):
        dependence = np.mean([looped_dependence(table.to_numpy(), world) for world in worlds])
        return 0.2 * looped_utility(table.to_numpy(), mean, np.eye(4)) - 0.8 * dependence

    assert rule.trace["objective"].is_monotonic_increasing
    assert rule.trace["objective"].iloc[-1] == pytest.approx(value(rule.table))
    assert value(rule.table) == pytest.approx(value(exact.table), abs=1e-4)


def test_ascent_that_stops_short_says_so():
    belief = sf.datasets.lending_population()
    with pytest.warns(sf.SubjfairWarning, match="short of the optimum"):
        rule = sf.marginal_rule(belief, method="softmax", steps=2, step_size=0.01)
    assert len(rule.trace) == 3


def test_a_solver_that_stops_short_raises(monkeypatch):
    monkeypatch.setattr(newton, "_ROUNDS", 1)
    with pytest.raises(sf.SolverError, match="short of the optimum"):
        sf.credible_rule(sf.datasets.lending_population(), None, 0.99)


def test_a_cone_solver_that_stops_short_raises(monkeypatch):
    solve = cp.Problem.solve
    monkeypatch.setattr(cp.Problem, "solve", lambda self, **kw: solve(self, max_iter=2, **kw))
    with pytest.raises(sf.SolverError, match="status"):
        sf.credible_rule(sf.datasets.lending_population(), None, 0.5, p=1, q=1)


@pytest.mark.parametrize("choose", [sf.credible_rule, sf.marginal_rule])
def test_weight_zero_is_the_bayes_rule_ties_included(choose):
    belief = sf.DirichletNetwork().fit_counts([[[2, 1], [0, 3]], [[4, 0], [0, 1]]])
    assert choose(belief, None, 0).table.to_numpy().tolist() == [[0.5, 0.5], [1, 0]]


def test_weight_one_gives_the_most_useful_rule_without_dependence():
    world = random_joint(np.random.default_rng(0), (8, 2, 2))
    belief = sf.SampledBelief([world])
    balance = np.array([looped_imbalance(unit[:, None], world).ravel() for unit in np.eye(8)]).T
    gain = world[:, 1].sum(axis=1) - world[:, 0].sum(axis=1)
    best = world[:, 0].sum() - linprog(-gain, A_eq=balance, b_eq=np.zeros(4), bounds=(0, 1)).fun
    found = sf.evaluate(sf.credible_rule(belief, None, 1), belief)
    assert (found.utility, found.dependence) == pytest.approx((best, 0), abs=1e-7)

    unsure = sf.DirichletNetwork().fit_counts(100 * world)
    assert len(sf.credible_rule(unsure, None, 1).table.drop_duplicates()) == 1


def test_the_fork_assumes_that_every_rule_is_balanced():
    belief = sf.DirichletNetwork("x<-y->z").fit_counts(
        random_counts(np.random.default_rng(0), (4, 2, 2))
    )
    assert sf.credible_rule(belief, None, 0.99, rng=0).table.equals(sf.bayes_rule(belief).table)


@pytest.mark.parametrize(
    ("arguments", "message"),
    [
        ({"p": 0.5}, "p must be .* at least 1"),
        ({"q": 0}, "q must be .* at least 1"),
        ({"q": np.nan}, "q must be"),
        ({"fairness_weight": 1.5}, "fairness_weight must be between 0 and 1"),
        ({"method": "newton"}, "method must be one of"),
        ({"draws": 0}, "draws must be"),
        ({"method": "softmax", "step_size": -1}, "step_size must be positive"),
    ],
)
def test_bad_settings_are_named(arguments, message):
    with pytest.raises(sf.InputError, match=message):
        sf.credible_rule(sf.SampledBelief(small_problem()[0]), **arguments)


def test_a_program_too_large_for_draws_is_refused_before_drawing():
    belief = sf.DirichletNetwork("y->x->z").fit_counts(np.full((20_000, 2, 2), 200))
    with pytest.raises(sf.InputError, match="past the solver's limit"):
        sf.credible_rule(belief)
