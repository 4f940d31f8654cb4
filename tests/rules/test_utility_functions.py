"""A utility function under beliefs that are tables, and balanced rules that are monotone."""

import itertools
from functools import cache, partial

import numpy as np
import pandas as pd
import pytest
from scipy import optimize, stats
from scipy.special import expit

import subjfair as sf
from subjfair.rules.building import groups_in, read_problem
from subjfair.rules.certified.families.cells import CellOrder
from subjfair.rules.certified.terms import read_terms
from tests.worlds import example, looped_imbalance, random_joint

FEATURES = ["grade", "amount"]
CELLS = pd.DataFrame(itertools.product(range(5), [1, 2]), columns=FEATURES)
LOANS = pd.DataFrame({"refuse": [0, 0], "small": [-0.6, 1], "large": [-3, 2]})
LEND = LOANS[["refuse", "small"]]


def true_joint():
    grade = CELLS["grade"].to_numpy()
    cell_and_group = np.column_stack([0.6 * (grade + 6), 0.4 * (10 - grade)])
    repays = expit(1.3 * (grade - 2) - 0.2 * CELLS["amount"].to_numpy())
    joint = np.column_stack([1 - repays, repays])[..., None] * cell_and_group[:, None]
    return joint / joint.sum()


TRUTH = true_joint()


def sample(n, rng):
    cell, y, z = np.unravel_index(rng.choice(TRUTH.size, n, p=TRUTH.ravel()), TRUTH.shape)
    return CELLS.iloc[cell].assign(repaid=y, group=z).reset_index(drop=True)


CASES = sample(4000, example(0))
HELD_OUT = sample(4000, example(1))


def lend(y, rows):
    return {"refuse": 0, "small": y - (1 - y) * rows["amount"]}


def loans(y, rows):
    return {"refuse": 0, "small": 1.6 * y - 0.6, "large": 2 * y - 2 * (1 - y) * rows["amount"]}


def as_function(table):
    return lambda y, rows: {action: values.to_numpy()[y] for action, values in table.items()}


def values_of(utility):
    """Return ``values[cell, outcome, action]``, by one call for each."""
    utility = utility if callable(utility) else as_function(utility)
    return np.array([[[*utility(y, row).values()] for y in (0, 1)] for _, row in CELLS.iterrows()])


def gains_in(joint, utility):
    return np.einsum("xyz,xya->xa", joint, values_of(utility))


def reached(policy):
    """Return the probability of each later action or a better one."""
    return np.asarray(policy)[:, :0:-1].cumsum(axis=1)[:, ::-1]


def level_scores(joint, utility):
    worth = gains_in(joint, utility) / joint.sum(axis=(1, 2))[:, None]
    levels = range(1, worth.shape[1])
    return np.column_stack([worth[:, at:].max(1) - worth[:, :at].max(1) for at in levels])


def true_ratios(rule):
    people = TRUTH.sum(axis=1)
    rates = reached(rule.probabilities(CELLS)).T @ (people / people.sum(axis=0))
    return (rates.min(axis=1) + 1e-300) / (rates.max(axis=1) + 1e-300)


@cache
def belief_of(kind):
    network = sf.DirichletNetwork().fit(FEATURES, "repaid", "group", data=CASES)
    if kind == "dirichlet":
        return network
    return sf.SampledBelief.over(network.observed, network.draws(400, rng=0).to_numpy())


BELIEFS = ["dirichlet", "sampled"]
certified = partial(sf.certified_rule, promises=[sf.Ratio(at_least=0.7)])
RULES = {
    "bayes": sf.bayes_rule,
    "thompson": partial(sf.thompson_rule, rng=0),
    "thompson of 3": partial(sf.thompson_rule, k=3, draws=2000, rng=0),
    "dominance": sf.dominance_rule,
    "credible": partial(sf.credible_rule, fairness_weight=0.99, rng=0),
    "marginal": partial(sf.marginal_rule, fairness_weight=0.99),
    "monotone": partial(sf.marginal_rule, fairness_weight=0.99, monotone=True),
    "parametric": partial(sf.parametric_rule, fairness_weight=0.9, starts=1, draws=50, rng=0),
}
CERTIFIED = {
    "cross-fitted": {},
    "trusted": {"trust_model": True},
    "held out": {"held_out": HELD_OUT},
    "cross-fitted monotone": {"monotone": True},
    "trusted monotone": {"trust_model": True, "monotone": True},
    "held out monotone": {"held_out": HELD_OUT, "monotone": True},
    "cut-offs": {"held_out": HELD_OUT, "randomized": False, "exact": False},
}


@pytest.mark.parametrize("kind", BELIEFS)
@pytest.mark.parametrize("name", RULES)
def test_a_function_that_equals_a_table_gives_its_rule(name, kind):
    first, second = (RULES[name](belief_of(kind), each) for each in (LOANS, as_function(LOANS)))
    error = 0.07 if name == "thompson of 3" else 1e-4  # 4.5 standard errors of a difference
    np.testing.assert_allclose(first.probabilities(CELLS), second.probabilities(CELLS), atol=error)


@pytest.mark.parametrize("kind", BELIEFS)
def test_bayes_dominance_and_evaluate_by_brute_force(kind):
    belief = belief_of(kind)
    joint = belief.mean_joint()
    gains = gains_in(joint, loans)
    rule = sf.bayes_rule(belief, loans)
    np.testing.assert_array_equal(rule.probabilities(CELLS), np.eye(3)[gains.argmax(axis=1)])
    found = sf.evaluate(rule, belief, draws=200, rng=0)
    assert found.utility == pytest.approx(gains.max(axis=1).sum())
    assert found.summary.loc["utility", "lower"] < found.utility
    assert found.summary.loc["utility", "upper"] > found.utility

    repays = joint[:, 1].sum(axis=1) / joint.sum(axis=(1, 2))
    wanted = np.column_stack([1 - repays, 0 * repays, repays])
    found = sf.dominance_rule(belief, loans).probabilities(CELLS)
    np.testing.assert_allclose(found, wanted, atol=1e-3)


def by_number(y, rows):
    return {"refuse": 0, "small": 1.6 * y - 0.6, "large": 2 * y - (1 - y) * (1 + rows[0])}


@pytest.mark.parametrize("k", [1, 2])
def test_thompson_among_draws_by_brute_force(k):
    joints = random_joint(np.random.default_rng(0), (4, 2, 2), 5)
    rule = sf.thompson_rule(sf.SampledBelief(joints), by_number, k)
    for cell in range(4):
        weights = joints[:, cell].sum(axis=(1, 2))
        repays = joints[:, cell, 1].sum(axis=1) / weights
        wanted = np.zeros(3)
        for draws in map(list, itertools.product(range(5), repeat=k)):
            best = np.argmax([*by_number(repays[draws].mean(), [cell]).values()])
            wanted[best] += np.prod(weights[draws] / weights.sum())
        np.testing.assert_allclose(rule.table.iloc[cell], wanted, atol=1e-12)


def test_thompson_under_a_dirichlet_is_a_betas_tail():
    belief = sf.DirichletNetwork().fit(FEATURES, "repaid", "group", data=CASES[:150])
    alpha = belief.outcome_concentration()
    break_even = CELLS["amount"] / (1 + CELLS["amount"])
    found = sf.thompson_rule(belief, lend).probabilities(CELLS)["small"]
    np.testing.assert_allclose(found, stats.beta.sf(break_even, *alpha.T[::-1]), atol=1e-9)


def slsqp(joints, utility, weight, p, monotone):
    """Return the objective of a balanced rule, and its maximum by another solver."""
    mean = joints.mean(axis=0)
    gains = gains_in(mean, utility)
    rows = np.array([looped_imbalance(np.eye(len(gains)), joint) for joint in joints])

    def objective(policy):
        c = np.einsum("xa,wxyz->wayz", np.reshape(policy, gains.shape), rows)
        dependence = ((np.abs(c) ** p).sum(axis=(1, 2, 3)) ** (2 / p)).mean()
        return np.vdot(gains, policy) - weight / (1 - weight) * dependence

    order = level_scores(mean, utility).argsort(axis=0)

    def steps(flat):
        return np.diff(np.take_along_axis(reached(flat.reshape(gains.shape)), order, 0).T).ravel()

    constraints = [{"type": "eq", "fun": lambda flat: flat.reshape(gains.shape).sum(axis=1) - 1}]
    if monotone:
        constraints.append({"type": "ineq", "fun": steps})
    found = optimize.minimize(
        lambda flat: -objective(flat),
        np.full(gains.size, 1 / gains.shape[1]),
        method="SLSQP",
        bounds=[(0, 1)] * gains.size,
        constraints=constraints,
        options={"ftol": 1e-13, "maxiter": 1000},
    )
    return objective, -found.fun


def rough_belief():
    """A few draws in which the groups differ from cell to cell, so that an order binds."""
    joints = random_joint(np.random.default_rng(0), TRUTH.shape, 3)
    return sf.SampledBelief.over(belief_of("dirichlet").observed, joints), joints


@pytest.mark.parametrize("monotone", [False, True])
@pytest.mark.parametrize("utility", [lend, loans, LOANS])
@pytest.mark.parametrize(
    ("make", "p"), [(sf.credible_rule, 2), (sf.marginal_rule, 2), (sf.credible_rule, 3)]
)
def test_balanced_rules_reach_another_solvers_optimum(make, p, utility, monotone):
    belief, joints = rough_belief()
    joints = joints if make is sf.credible_rule else joints.mean(axis=0)[None]
    objective, best = slsqp(joints, utility, 0.9, p, monotone)
    policy = make(belief, utility, 0.9, p, monotone=monotone).probabilities(CELLS).to_numpy()
    assert objective(policy) == pytest.approx(best, abs=1e-5)


def test_a_monotone_rule_under_a_dirichlet_matches_its_draws():
    belief = belief_of("dirichlet")
    drawn = sf.SampledBelief.over(belief.observed, belief.draws(2000, rng=0).to_numpy())
    rules = [sf.credible_rule(each, loans, 0.99, monotone=True) for each in (belief, drawn)]
    found = [sf.evaluate(rule, belief, draws=10) for rule in rules]
    exact, rough = (each.utility - 99 * each.dependence for each in found)
    assert -1e-6 < exact - rough < 1e-3


@pytest.mark.parametrize("monotone", [False, True])
@pytest.mark.parametrize("utility", [lend, loans, LEND, LEND.iloc[:, ::-1]])
def test_explain_agrees_with_the_probabilities(utility, monotone):
    belief, joints = rough_belief()
    rule = sf.credible_rule(belief, utility, 0.9, monotone=monotone)
    found = rule.explain(CELLS)
    scores, cutoffs, margins, probabilities = (
        found.filter(like=name).to_numpy() for name in ("score", "cutoff", "margin", "probability")
    )
    in_order = utility if callable(utility) else LEND
    policy = rule.probabilities(CELLS)
    policy = policy if callable(utility) else policy[LEND.columns]
    np.testing.assert_allclose(scores, level_scores(joints.mean(axis=0), in_order), atol=1e-12)
    np.testing.assert_allclose(probabilities, reached(policy), atol=1e-12)
    np.testing.assert_allclose(margins, scores - cutoffs)
    for score, cutoff, probability in zip(scores.T, cutoffs.T, probabilities.T, strict=True):
        reaches = probability >= 0.5
        has_cutoff = reaches.any() and (reaches == (score >= score[reaches].min())).all()
        np.testing.assert_array_equal(cutoff, score[reaches].min() if has_cutoff else np.nan)
        assert not monotone or np.diff(probability[score.argsort()]).min() > -1e-6


@pytest.mark.parametrize("kind", BELIEFS)
def test_the_frontier_starts_at_the_bayes_rule(kind):
    belief = belief_of(kind)
    table = sf.frontier(belief, loans, [0, 0.99], draws=50, rng=0).to_pandas()
    table = table.xs("mean", axis="columns", level=1)
    assert table["utility"].iloc[0] == pytest.approx(
        gains_in(belief.mean_joint(), loans).max(1).sum()
    )
    assert table["dependence"].iloc[1] < table["dependence"].iloc[0]


def test_a_parametric_rule_nears_the_bayes_rule():
    belief = belief_of("dirichlet")
    policy = sf.parametric_rule(belief, lend, 0, starts=1, rng=0).probabilities(CELLS)
    gains = gains_in(belief.mean_joint(), lend)
    assert np.vdot(policy, gains) == pytest.approx(gains.max(axis=1).sum(), abs=2e-3)


def assert_certified(kind, utility, name):
    belief = belief_of(kind)
    rule = certified(belief, utility, credibility=0.999, **CERTIFIED[name])
    policy = rule.probabilities(CELLS).to_numpy()
    gains = gains_in(TRUTH, utility)
    assert true_ratios(rule).min() >= 0.7
    assert np.vdot(policy, gains) > gains.sum(axis=0).max() + 0.03
    assert rule.certificate.utility == pytest.approx(np.vdot(policy, gains), abs=0.06)
    if "monotone" in name:
        order = level_scores(belief.mean_joint(), utility).argsort(axis=0)
        assert np.diff(np.take_along_axis(reached(policy), order, 0).T).min() > -1e-9


@pytest.mark.parametrize("utility", [lend, loans])
@pytest.mark.parametrize("kind", BELIEFS)
def test_cutoffs_keep_the_promise_at_each_level(kind, utility):
    assert_certified(kind, utility, "cut-offs")


@pytest.mark.slow
@pytest.mark.parametrize("utility", [lend, loans])
@pytest.mark.parametrize("name", [name for name in CERTIFIED if name != "cut-offs"])
def test_lotteries_keep_the_promise_at_each_level(name, utility):
    assert_certified("sampled" if name == "trusted" else "dirichlet", utility, name)


def test_levels_that_rank_cells_differently_each_rise():
    belief = belief_of("dirichlet")
    _, payoffs = read_problem(belief, loans)
    terms = read_terms(payoffs, groups_in(belief), sf.Ratio(), 0.95, monotone=True)
    order = CellOrder.of(belief, terms, values_of(loans), monotone=True)
    ranks = level_scores(belief.mean_joint(), loans).argsort(axis=0)
    for policy in np.random.default_rng(0).dirichlet([1, 0.1, 1], (50, len(CELLS) + 1)):
        kept = order.kept(policy.T).T
        assert kept.min() >= 0
        np.testing.assert_allclose(kept.sum(axis=1), 1)
        assert np.diff(np.take_along_axis(reached(kept), ranks, 0).T).min() > -1e-12


@pytest.mark.parametrize(
    "name", ["cut-offs", pytest.param("held out monotone", marks=pytest.mark.slow)]
)
def test_a_function_that_equals_a_table_gives_its_certified_rule(name):
    first, second = (
        certified(belief_of("dirichlet"), each, **CERTIFIED[name])
        for each in (LOANS, as_function(LOANS))
    )
    np.testing.assert_allclose(first.table, second.table, atol=1e-3)


def test_a_frontier_of_certified_rules_takes_a_function():
    options = sf.certified_frontier(
        sf.certified_rule,
        belief_of("dirichlet"),
        loans,
        promises=[sf.Ratio()],
        limits=[0.5, 0.9],
        **CERTIFIED["cut-offs"],
    )
    assert options.table["utility"].is_monotonic_decreasing
    assert true_ratios(options.pick(0.9)).min() >= 0.85


@pytest.mark.parametrize(
    ("utility", "cause"),
    [
        (lambda y, rows: y, "dict"),
        (lambda y, rows: {"lend": y}, "two or more"),
        (lambda y: {"refuse": 0, "lend": y}, r"utility\(y, rows\)"),
        (lambda y, rows: {"refuse": 0, "lend": "much"}, "number"),
        (lambda y, rows: {"refuse": 0, "lend": np.ones(7)}, "broadcasts"),
        (lambda y, rows: {"refuse": 0, "lend": np.log(y)}, "infinite"),
        (lambda y, rows: {"refuse": 0, "lend": None}, "undefined"),
        (lambda y, rows: {"refuse": 0, "lend": y - rows["size"]}, "'size'"),
        (lambda y, rows: {"refuse": 0, "lend": y - rows["group"]}, "'group'"),
        (lambda y, rows: {"refuse": 0, "lend": y - rows["amount"].mean()}, "other rows"),
        (lambda y, rows: {"refuse": 0, "lend": y - y.mean()}, "other rows"),
        (lambda y, rows: dict(reversed(lend(y, rows).items())), "order"),
        (lambda y, rows: dict(reversed(loans(y, rows).items())), "order"),
    ],
)
def test_a_bad_function_is_refused(utility, cause):
    with pytest.raises(sf.InputError, match=cause):
        certified(belief_of("dirichlet"), utility)


@pytest.mark.parametrize("utility", [lend, loans])
def test_actions_in_reverse_are_not_explained(utility):
    def backwards(y, rows):
        return dict(reversed(utility(y, rows).items()))

    with pytest.raises(sf.InputError, match="order"):
        sf.credible_rule(belief_of("dirichlet"), backwards, 0).explain(CELLS)


def test_a_binned_column_is_refused():
    cases = CASES.assign(amount=np.random.default_rng(0).uniform(1, 2, len(CASES)))
    belief = sf.DirichletNetwork().fit(FEATURES, "repaid", "group", data=cases, bins={"amount": 3})
    with pytest.raises(sf.InputError, match="'amount'"):
        sf.bayes_rule(belief, lend)
