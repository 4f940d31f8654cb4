import itertools

import numpy as np
import pandas as pd
import pytest
from hypothesis import given
from scipy import stats

import subjfair as sf
from subjfair.rules.sampling import thompson
from tests.worlds import coins, looped_utility, random_counts, random_joint, random_shape, seeds

RULES = {
    "bayes": sf.bayes_rule,
    "thompson": lambda belief, utility: sf.thompson_rule(belief, utility, k=2),
    "dominance": sf.dominance_rule,
    "credible": lambda belief, utility: sf.credible_rule(belief, utility, 0.9),
    "marginal": lambda belief, utility: sf.marginal_rule(belief, utility, 0.9),
}


def random_problem(seed):
    rng = np.random.default_rng(seed)
    shape = random_shape(rng)
    utility = rng.integers(0, 3, (shape[1], rng.integers(2, 5)))  # Whole numbers, so that some tie.
    return random_joint(rng, shape, n=3), utility, rng


@pytest.mark.parametrize("name", RULES)
@given(seed=seeds)
def test_rows_sum_to_one_and_none_beats_bayes(name, seed):
    worlds, utility, _ = random_problem(seed)
    belief = sf.SampledBelief(worlds)
    table = RULES[name](belief, utility).table.to_numpy()
    assert (table >= 0).all()
    np.testing.assert_allclose(table.sum(axis=1), 1)
    best = np.einsum("wxyz,ya->xa", worlds / 3, utility).max(axis=1).sum()
    assert looped_utility(table, worlds.mean(axis=0), utility) <= best + 1e-12


@pytest.mark.slow
@pytest.mark.parametrize("name", RULES)
@given(seed=seeds)
def test_relabelling_changes_nothing(name, seed):
    worlds, utility, rng = random_problem(seed)
    x, y, z, a = (rng.permutation(n) for n in (*worlds.shape[1:], utility.shape[1]))
    plain = RULES[name](sf.SampledBelief(worlds), utility).table.to_numpy()
    moved = RULES[name](sf.SampledBelief(worlds[:, x][:, :, y][..., z]), utility[y][:, a])
    np.testing.assert_allclose(moved.table, plain[x][:, a], atol=1e-6)


@given(seed=seeds)
def test_bayes_is_the_best_of_all_deterministic_rules(seed):
    rng = np.random.default_rng(seed)
    world, utility = random_joint(rng, (3, 2, 2)), rng.normal(size=(2, 3))
    every = (np.eye(3)[list(actions)] for actions in itertools.product(range(3), repeat=3))
    found = sf.bayes_rule(sf.SampledBelief([world]), utility).table.to_numpy()
    best = max(looped_utility(policy, world, utility) for policy in every)
    assert looped_utility(found, world, utility) == pytest.approx(best)


@pytest.mark.parametrize("choose", [sf.bayes_rule, sf.thompson_rule, sf.dominance_rule])
def test_ties_are_split_evenly(choose):
    twins = [[1, 0, 0], [0, 1, 1]]
    assert choose(coins(1.0), twins).table.loc[0].tolist() == [0, 0.5, 0.5]
    assert choose(coins(0.5)).table.loc[0].tolist() == [0.5, 0.5]
    table = choose(sf.DirichletNetwork().fit_counts([[[3], [5]]]), twins).table
    assert table.loc[0, 1] == table.loc[0, 2] > 0


@pytest.mark.parametrize(
    ("repaid", "approved"), [(5 / 6 - 1e-6, 0), (5 / 6, 0.5), (5 / 6 + 1e-6, 1)]
)
def test_gain_1_and_loss_5_approves_only_above_five_sixths(repaid, approved):
    utility = pd.DataFrame({"refuse": [0, 0], "approve": [1, -5]}, index=[1, 0])
    for rule in (
        sf.bayes_rule(coins(repaid), utility),
        sf.credible_rule(coins(repaid), utility, 0),
    ):
        assert rule.table.loc[0, "approve"] == approved


@pytest.mark.parametrize("structure", ["full", "y->x->z", "x<-y->z"])
def test_exact_thompson_agrees_with_whole_worlds_weighted_by_the_cell(structure):
    belief = sf.DirichletNetwork(structure).fit_counts(
        random_counts(np.random.default_rng(0), (3, 2, 2), n=25)
    )
    utility, n = [[1, 0.65, 0], [0, 0.6, 1]], 40_000
    exact = sf.thompson_rule(belief, utility)
    worlds = belief.draws(n, rng=1)
    drawn = sf.thompson_rule(sf.SampledBelief(worlds), utility)
    assert not exact.standard_error.any(axis=None)
    # Weighting by P(x) leaves n E[P(x)]² / E[P(x)²] effective draws.
    shares = worlds.sum(["outcome", "group"]).to_numpy()
    effective = shares.sum(axis=0) ** 2 / (shares**2).sum(axis=0)
    assert ((drawn.table - exact.table).abs().max(axis=1) < 4.5 * 0.5 / np.sqrt(effective)).all()


def test_estimated_thompson_lies_within_its_stated_error():
    belief = sf.DirichletNetwork(prior=3).fit_counts([[[2], [4], [0]]])  # Dirichlet(3, 5, 1)
    rule = sf.thompson_rule(belief, [[1, 0], [0, 1], [0, 1]], rng=0)
    exact = stats.beta(3, 6).sf(0.5)
    error = rule.standard_error.loc[0, 0]
    assert error == pytest.approx(np.sqrt(exact * (1 - exact) / 10_000), rel=0.06)
    assert abs(rule.table.loc[0, 0] - exact) < 4 * error


def test_k_thompson_on_a_dirichlet_averages_k_worlds():
    # θ is uniform, so the sum of three is Irwin-Hall: P(sum < 1) = 1/6.
    belief = sf.DirichletNetwork(prior=2).fit_counts([[[0], [0]]])
    rule = sf.thompson_rule(belief, [[1, 0], [0, 2]], k=3, rng=0)
    assert abs(rule.table.loc[0, 0] - 1 / 6) < 4 * rule.standard_error.loc[0, 0]


def test_simulation_agrees_with_enumeration(monkeypatch):
    rng = np.random.default_rng(0)
    belief = sf.SampledBelief(random_joint(rng, (3, 3, 2), n=5), rng.random(5))
    exact = sf.thompson_rule(belief, k=4)
    monkeypatch.setattr(thompson, "_MOST_TERMS", 0)
    drawn = sf.thompson_rule(belief, k=4, rng=0)
    assert drawn.standard_error.any(axis=None)
    # An action that is best a dozen times in 10,000 draws may not turn up at all.
    allowed = 4.5 * drawn.standard_error + 12 / 10_000
    assert ((drawn.table - exact.table).abs() <= allowed).all(axis=None)


@pytest.mark.parametrize("name", RULES)
def test_a_cell_that_never_occurs_is_decided_from_the_base_rate(name):
    world = np.array([[[0.05, 0.05], [0.45, 0.45]], [[0, 0], [0, 0]]])
    table = RULES[name](sf.SampledBelief([world]), None).table
    np.testing.assert_allclose(table.loc[1], table.loc[0])


@pytest.mark.parametrize(
    ("utility", "message"),
    [
        (np.eye(3), "3 rows"),
        ([1, 0], "shaped"),
        ([[1, np.nan], [0, 1]], "missing or infinite"),
        (pd.DataFrame(np.eye(2), index=["no", "yes"]), "no row for the outcome 0, 1"),
        (pd.DataFrame(np.eye(2), columns=["a", "a"]), "twice"),
    ],
)
def test_a_bad_utility_is_named(utility, message):
    with pytest.raises(sf.InputError, match=message):
        sf.bayes_rule(coins(0.5), utility)


def test_an_unfitted_network_is_refused():
    with pytest.raises(sf.InputError, match="fitted belief"):
        sf.bayes_rule(sf.DirichletNetwork())
