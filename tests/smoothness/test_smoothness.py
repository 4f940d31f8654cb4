import itertools

import numpy as np
import pytest
from hypothesis import given
from scipy import integrate, stats
from scipy.special import rel_entr

import subjfair as sf
from subjfair.measures.divergences import network_kl, network_total_variation
from subjfair.measures.networks import STRUCTURES, network_draws, network_log_evidence
from tests.worlds import coins, random_joint, random_shape, rule_with, seeds

pytestmark = pytest.mark.filterwarnings("ignore:.* nearly constant")

BY_HAND = {
    "kl": lambda p, q: sum(rel_entr(p, q)),
    "total_variation": lambda p, q: sum(abs(p - q)) / 2,
}


@pytest.mark.parametrize("divergence", BY_HAND)
@given(seed=seeds)
def test_the_constant_and_pair_match_brute_force(divergence, seed):
    rng = np.random.default_rng(seed)
    world = random_joint(rng, random_shape(rng))
    belief, policy = sf.SampledBelief([world]), rng.dirichlet(np.ones(world.shape[1]), len(world))
    prospects, measure = world.sum(axis=2) / world.sum(axis=(1, 2))[:, None], BY_HAND[divergence]
    ratios = {
        (i, j): measure(policy[i], policy[j]) / measure(prospects[i], prospects[j])
        for i, j in itertools.permutations(range(len(world)), 2)
    }
    found = sf.smoothness(rule_with(policy, belief), belief, divergence)
    assert found.constant == pytest.approx(max(ratios.values()))
    assert ratios[found.pair] == pytest.approx(found.constant)


@pytest.mark.parametrize("divergence", BY_HAND)
@given(seed=seeds)
def test_lemmas_1_and_2_hold_with_ties_split_evenly(divergence, seed):
    rng = np.random.default_rng(seed)
    worlds = random_joint(rng, (3, 3, 2), n=4)
    utility = rng.integers(2, size=(3, 3))
    beliefs = [sf.SampledBelief(worlds, rng.dirichlet(np.ones(4))) for _ in range(2)]
    dominance = sf.dominance_rule(beliefs[0], utility)
    assert sf.smoothness(dominance, beliefs[0], divergence).constant <= 1 + 1e-6
    rules = [sf.thompson_rule(belief, utility) for belief in beliefs]
    assert sf.belief_smoothness(rules, beliefs, divergence, given_cell=True).constant <= 1 + 1e-6


def test_lemma_1_fails_unless_the_beliefs_are_conditioned_on_the_cell():
    rare = np.array([[[0.009, 0.001], [0.495, 0.495]], [[0.09, 0.81], [0.05, 0.05]]])[..., None]
    beliefs = [sf.SampledBelief(rare, [1 - w, w]) for w in (0.01, 0.02)]
    rules = [sf.thompson_rule(belief) for belief in beliefs]
    assert sf.belief_smoothness(rules, beliefs).constant > 10
    assert sf.belief_smoothness(rules, beliefs, given_cell=True).constant == pytest.approx(1)


@pytest.mark.parametrize("order", [1, -1])
def test_a_tiny_thompson_probability_is_not_rounded_to_zero(order):
    beliefs = [sf.DirichletNetwork().fit_counts([[[n], [10]][::order]]) for n in (20, 120)]
    found = sf.belief_smoothness([sf.thompson_rule(b) for b in beliefs], beliefs, given_cell=True)
    assert found.constant == pytest.approx(0.0736, abs=1e-4)


def test_the_bayes_rule_jumps_between_close_beliefs():
    beliefs = [coins(0, 1, weights=[w, 1 - w]) for w in (0.1, 0.49, 0.51)]
    rules = [sf.bayes_rule(belief) for belief in beliefs]
    found = sf.belief_smoothness(rules, beliefs, "total_variation")
    assert (found.constant, set(found.pair), found.cell) == (pytest.approx(50), {1, 2}, 0)
    assert "No constant" in repr(sf.belief_smoothness(rules, beliefs))


def test_divergences_between_two_betas_match_integration():
    beliefs = [sf.DirichletNetwork(prior=2).fit_counts([[[3], [n]]]) for n in (5, 7)]
    rules = [sf.thompson_rule(belief) for belief in beliefs]
    densities = [stats.beta(n + 1, 4).pdf for n in (5, 7)]
    for divergence, tolerance in (("kl", 1e-8), ("total_variation", 4 * 0.5 / np.sqrt(20_000))):
        found = sf.belief_smoothness(rules, beliefs, divergence, rng=0)
        first, second = (densities[i] for i in found.pair)
        grid = np.linspace(0, 1, 20_001)
        pointwise = {"kl": rel_entr, "total_variation": lambda p, q: abs(p - q) / 2}[divergence]
        exact = integrate.trapezoid(pointwise(first(grid), second(grid)), grid)
        assert found.information == pytest.approx(exact, abs=tolerance)


@pytest.mark.slow
@pytest.mark.parametrize("structure", STRUCTURES)
@pytest.mark.parametrize("given_cell", [False, True])
def test_network_divergences_match_reweighted_worlds(structure, given_cell):
    # Adding counts to a belief multiplies its density by their likelihood over their evidence.
    rng, network, n = np.random.default_rng(0), STRUCTURES[structure], 100_000
    alpha, extra = rng.random((3, 2, 2)) * 3 + 1, rng.integers(2, size=(3, 2, 2))
    extra[0, 0, 0] = 1  # With no counts added, there would be nothing to measure.
    worlds = network_draws(network, alpha, n, rng)
    likelihood = (extra * np.log(worlds)).sum(axis=(1, 2, 3))
    ratio = np.exp(likelihood - network_log_evidence(network, alpha, extra))
    tilt = worlds.sum(axis=(2, 3)).T if given_cell else np.ones((3, n))
    first, second = (w / w.mean(axis=1, keepdims=True) for w in (tilt, tilt * ratio))

    terms = rel_entr(first, second) - first + second
    found = network_kl(network, alpha, alpha + extra, given_cell=given_cell)
    assert (abs(found - terms.mean(axis=1)) < 5 * terms.std(axis=1) / np.sqrt(n)).all()
    terms = abs(first - second) / 2
    found = network_total_variation(network, alpha, alpha + extra, n, rng, given_cell=given_cell)
    assert (abs(found - terms.mean(axis=1)) < 5 * np.sqrt(2 / n) * terms.std(axis=1)).all()


def test_beliefs_that_cannot_be_compared_are_refused():
    beliefs = [coins(0.2, 0.6), coins(0.3, 0.6)]
    with pytest.raises(sf.InputError, match="same draws"):
        sf.belief_smoothness([sf.bayes_rule(belief) for belief in beliefs], beliefs)
