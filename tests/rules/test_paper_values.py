"""The counterexamples to "Subjective Fairness", each with its exact value."""

import itertools

import numpy as np
import pytest
from scipy.special import rel_entr

import subjfair as sf
from tests.worlds import coins, random_joint, rule_with


def utility_of(rule, belief):
    return sf.evaluate(rule, belief).utility


def dependence_of_copying_x(belief):
    return sf.evaluate(rule_with(np.eye(2), belief), belief).dependence


def chain_fitted_to(world):
    """The y → x → z network that unlimited data from `world` leads to."""
    mean = sf.DirichletNetwork("y->x->z").fit_counts(1e13 * world).mean()
    return sf.SampledBelief(mean.expand_dims("draw"))


def test_lemma_3_is_false():
    belief = coins(0.4, 0.9)
    assert utility_of(sf.thompson_rule(belief), belief) == pytest.approx(0.5)
    assert utility_of(sf.dominance_rule(belief), belief) == pytest.approx(0.545)
    assert utility_of(sf.bayes_rule(belief), belief) == pytest.approx(0.65)


@pytest.mark.parametrize(("k", "expected"), [(1, 0.556), (2, 0.5434), (3, 0.54907)])
def test_k_thompson_is_not_monotone(k, expected):
    belief = coins(0.6, 0.3, weights=[0.9, 0.1])
    assert utility_of(sf.thompson_rule(belief, k=k), belief) == pytest.approx(expected, abs=1e-12)


def test_equation_12_is_false():
    worlds = np.array([[[0.4, 0.6], [0.7, 0.3]], [[0.4, 0.6], [0.1, 0.9]]])[..., None] / 2
    belief = sf.SampledBelief(worlds)
    found = sf.smoothness(sf.thompson_rule(belief), belief)
    table = sf.thompson_rule(belief).table
    assert rel_entr(table.loc[0], table.loc[1]).sum() == pytest.approx(np.log(2))
    assert found.information == pytest.approx(0, abs=1e-15)
    assert found.constant == np.inf


@pytest.mark.parametrize("k", [1, 2, 5])
@pytest.mark.parametrize("seed", range(5))
def test_k_thompson_moves_at_most_k_times_the_belief_given_the_cell(k, seed):
    rng = np.random.default_rng(seed)
    worlds = random_joint(rng, (3, 3, 2), n=4)
    beliefs = [sf.SampledBelief(worlds, rng.dirichlet(np.ones(4))) for _ in range(3)]
    rules = [sf.thompson_rule(belief, k=k) for belief in beliefs]
    assert 0 < sf.belief_smoothness(rules, beliefs, given_cell=True).constant <= k + 1e-9


def test_the_k_to_the_minus_a_third_rate_ignores_the_number_of_actions():
    # One safe action pays .9. Each of 99 gambles pays 1 in its own outcome, and each world is sure
    # of one outcome, so Thompson always gambles: its loss is far above what few actions allow.
    n = 99
    belief = sf.SampledBelief(np.eye(n).reshape(n, 1, n, 1))
    utility = np.column_stack([np.eye(n), np.full(n, 0.9)])
    loss = 0.9 - utility_of(sf.thompson_rule(belief, utility), belief)
    assert loss == pytest.approx(0.9 - 1 / n)
    assert np.sqrt(np.log(2) / 2) < loss <= np.sqrt(np.log(n + 1) / 2)


@pytest.mark.parametrize("k", [1, 2, 4, 16])
@pytest.mark.parametrize("seed", range(5))
def test_k_thompson_loses_at_most_root_log_actions_over_2k(k, seed):
    rng = np.random.default_rng(seed)
    belief, utility = sf.SampledBelief(random_joint(rng, (2, 3, 1), n=3)), rng.random((3, 4))
    best = utility_of(sf.bayes_rule(belief, utility), belief)
    loss = best - utility_of(sf.thompson_rule(belief, utility, k), belief)
    assert -1e-12 <= loss <= np.sqrt(np.log(4) / (2 * k))


def test_conditioning_on_the_cell_matters():
    worlds = [
        [[share * (1 - heads), share * heads], [(1 - share) / 2] * 2]
        for share, heads in [(0.9, 0.2), (0.1, 0.9)]
    ]
    belief = sf.SampledBelief(np.array(worlds)[..., None])
    assert sf.dominance_rule(belief).table.loc[0, 1] == pytest.approx(0.27)
    assert sf.thompson_rule(belief).table.loc[0, 1] == pytest.approx(0.1)
    assert sf.bayes_rule(belief).table.loc[0, 1] == 0


def test_the_chain_can_hide_unfairness():
    world = np.zeros((2, 2, 2))
    for x, y in itertools.product(range(2), repeat=2):
        world[x, y, x ^ y] = 0.25
    assert dependence_of_copying_x(sf.SampledBelief([world])) == pytest.approx(0.5)
    assert dependence_of_copying_x(chain_fitted_to(world)) == pytest.approx(0, abs=1e-12)


def test_the_chain_can_invent_unfairness():
    copy = np.array([[0.8, 0.2], [0.2, 0.8]])
    world = np.einsum("yx,yz->xyz", copy, copy) / 2
    assert dependence_of_copying_x(sf.SampledBelief([world])) == pytest.approx(0, abs=1e-12)
    assert dependence_of_copying_x(chain_fitted_to(world)) == pytest.approx(0.02654208, abs=1e-10)


def test_marginal_fairness_is_no_relaxation():
    bits = [np.array([1 - p, p]) for p in (0.1, 0.9)]
    belief = sf.SampledBelief([np.einsum("x,y,z->xyz", bit, [0.5, 0.5], bit) for bit in bits])
    marginal = sf.SampledBelief(belief.mean().expand_dims("draw"))
    assert dependence_of_copying_x(belief) == pytest.approx(0, abs=1e-12)
    assert dependence_of_copying_x(marginal) == pytest.approx(0.2048)


def test_section_2_1_calibration_in_every_world_fails_in_their_mean():
    bits = [np.array([1 - p, p]) for p in (0.1, 0.9)]
    belief = sf.SampledBelief([np.einsum("x,y,z->xyz", [0.5, 0.5], bit, bit) for bit in bits])
    for policy in (np.eye(2), [[0.3, 0.7], [0.5, 0.5]]):  # No rule escapes it.
        found = sf.calibration(rule_with(policy, belief), belief)
        assert found.gap["upper"] == pytest.approx(0, abs=1e-12)
        assert found.marginal_gap == pytest.approx(0.82 - 0.18)
