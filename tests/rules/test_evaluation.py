import tracemalloc

import numpy as np
import pandas as pd
import pytest
from scipy import stats

import subjfair as sf
from subjfair.beliefs.belief import Belief
from tests.worlds import looped_dependence, looped_utility, random_counts, random_joint, rule_with

FEATURES = ["income", "history", "district"]


@pytest.fixture(scope="module")
def lending():
    cases = sf.datasets.make_lending(3000, rng=0)
    return sf.DirichletNetwork().fit(FEATURES, "repaid", "group", data=cases)


def test_finite_worlds_are_summed_exactly():
    rng = np.random.default_rng(0)
    worlds, weights = random_joint(rng, (4, 3, 2), n=3), np.array([0.01, 0.3, 0.69])
    policy, utility = rng.dirichlet(np.ones(2), 4), rng.random((3, 2))
    belief = sf.SampledBelief(worlds, weights)
    found = sf.evaluate(rule_with(policy, belief, utility), belief, p=1, q=3)
    utilities = np.array([looped_utility(policy, world, utility) for world in worlds])
    assert found.utility == pytest.approx(weights @ utilities)
    assert found.dependence == pytest.approx(
        weights @ [looped_dependence(policy, world, 1, 3) for world in worlds]
    )
    # The first world is too unlikely to reach a 95% interval.
    assert found.summary.loc["utility", ["lower", "upper"]].tolist() == pytest.approx(
        sorted(utilities[1:])
    )


def test_rates_follow_their_beta_posteriors():
    counts = np.array([[[9, 2], [0, 3]], [[1, 6], [5, 4]]])
    belief, n = sf.DirichletNetwork(prior=8).fit_counts(counts), 20_000
    found = sf.evaluate(rule_with(np.eye(2), belief), belief, draws=n, rng=0).by_group
    row = found.loc[0, "true_positive_rate"]  # 5 of 5, under a flat prior
    assert row["n"] == 5
    for column, level in (("lower", 0.025), ("upper", 0.975)):
        error = np.sqrt(level * (1 - level) / n)
        assert stats.beta(6, 1).cdf(row[column]) == pytest.approx(level, abs=4.2 * error)
    mean = found.loc[(1, "false_positive_rate"), "mean"]
    assert mean == pytest.approx(0.7, abs=4.2 * stats.beta(7, 3).std() / np.sqrt(n))


def test_signed_differences_do_not_cancel():
    world = np.zeros((2, 2, 2))
    world[0, 0, 0] = world[1, 1, 0] = world[1, 0, 1] = world[0, 1, 1] = 0.25
    belief = sf.SampledBelief([world])
    gaps = sf.evaluate(rule_with(np.eye(2), belief), belief).gaps["mean"]
    assert gaps.to_dict() == {"demographic_parity": 0, "equal_opportunity": 1, "equalized_odds": 1}


def test_three_actions_have_a_parity_gap_of_a_half():
    belief = sf.SampledBelief(np.eye(2).reshape(1, 2, 1, 2) / 2)
    rule = rule_with([[0.5, 0.5, 0], [0, 0.5, 0.5]], belief, np.zeros((1, 3)))
    assert sf.evaluate(rule, belief).gaps.loc["demographic_parity", "mean"] == 0.5


def test_dependence_can_be_tiny_beside_a_total_gap():
    world = np.einsum("xz,y->xyz", np.diag([0.999, 0.001]), [0.5, 0.5])
    belief = sf.SampledBelief([world])
    found = sf.evaluate(rule_with(np.eye(2), belief), belief)
    assert found.dependence < 1e-5
    assert found.gaps.loc["equalized_odds", "mean"] == 1


def test_a_rate_with_nobody_behind_it_is_undefined():
    world = np.array([[[0.2, 0.2, 0.2], [0, 0, 0]], [[0, 0, 0], [0.2, 0.2, 0]]])
    belief = sf.SampledBelief([world])
    found = sf.evaluate(rule_with(np.eye(2), belief), belief)
    assert found.by_group.loc[(2, "true_positive_rate"), ["mean", "lower", "upper"]].isna().all()
    assert found.gaps.loc["equalized_odds", "mean"] == 0


@pytest.mark.parametrize("prior", [None, 1e-6])
def test_a_group_with_no_positives_has_no_data_and_no_pass(prior):
    counts = np.zeros((2, 2, 3))
    counts[0, 0] = counts[1, 1, :2] = 500
    belief = sf.DirichletNetwork(prior=prior).fit_counts(counts)
    found = sf.evaluate(sf.bayes_rule(belief), belief, rng=0)
    assert np.isnan(found.by_group.loc[(2, "true_positive_rate"), "mean"])
    assert "no data for some rate of 2" in found.describe()
    _, lower, upper = found.gaps.loc["equal_opportunity"]
    assert lower < 0.05 < 0.95 < upper


def test_a_gap_is_undefined_if_only_one_group_has_the_rate():
    world = np.array([[[0.4, 0.4], [0, 0]], [[0, 0], [0.2, 0]]])
    belief = sf.SampledBelief([world])
    gaps = sf.evaluate(rule_with(np.eye(2), belief), belief).gaps
    assert np.isnan(gaps.loc["equal_opportunity", "mean"])


def test_merging_cells_agrees_with_drawing_whole_tables():
    rng = np.random.default_rng(0)
    belief = sf.DirichletNetwork().fit_counts(random_counts(rng, (12, 2, 2), n=40))
    policy = np.array([[1, 0], [0.3, 0.7], [0, 1]])[rng.integers(3, size=12)]
    merged, whole = (
        draw(belief, policy, 6500, rng).joint.reshape(6500, -1)
        for draw in (type(belief).decided_draws, Belief.decided_draws)
    )
    assert stats.ks_2samp(merged, whole).pvalue.min() > 1e-4 / merged.shape[1]


@pytest.mark.slow
def test_memory_does_not_grow_with_the_draws():
    rng = np.random.default_rng(0)
    belief = sf.DirichletNetwork("y->x->z").fit_counts(random_counts(rng, (2000, 2, 5), 10**6))
    rule, peaks = sf.dominance_rule(belief), []
    for draws in (200, 1000):
        tracemalloc.start()
        sf.evaluate(rule, belief, draws=draws, rng=0)
        peaks.append(tracemalloc.get_traced_memory()[1])
        tracemalloc.stop()
    assert peaks[1] < 1.2 * peaks[0]


def test_text_outcomes_need_a_positive_for_equal_opportunity():
    cases = sf.datasets.make_lending(500, rng=0)
    outcome = cases["repaid"].map({0: "lost", 1: "back"})
    belief = sf.DirichletNetwork().fit(cases["income"], outcome, cases["group"])
    rule = sf.bayes_rule(belief)
    unnamed = sf.evaluate(rule, belief, rng=0)
    named = sf.evaluate(rule, belief, positive="back", rng=0)
    assert "equal_opportunity" not in unnamed.gaps.index
    assert named.by_group.loc["minority", "true_positive_rate"].equals(
        unnamed.by_group.loc["minority", "P(back | back)"]
    )
    with pytest.raises(sf.InputError, match="'yes' is not one of 'back', 'lost'"):
        sf.evaluate(rule, belief, positive="yes")


def test_a_rule_is_matched_to_another_belief_by_its_labels(lending):
    rule = sf.credible_rule(lending, None, 0.9)
    everyone = sf.datasets.make_lending(5000, rng=1)
    seen = sf.DirichletNetwork(prior=1e-9).fit(FEATURES[::-1], "repaid", "group", data=everyone)
    chances = rule.probabilities(everyone).to_numpy()
    accuracy = chances[np.arange(5000), everyone["repaid"]].mean()
    assert sf.evaluate(rule, seen, rng=0).utility == pytest.approx(accuracy)
    through_xarray = sf.SampledBelief(lending.mean().expand_dims("draw"))
    assert sf.evaluate(rule, through_xarray).utility == pytest.approx(
        sf.evaluate(rule, lending, rng=0).utility
    )


def test_other_bins_are_refused_and_the_rules_own_accepted():
    rng = np.random.default_rng(0)
    old, new = (
        pd.DataFrame({"v": rng.random(300), "y": rng.integers(2, size=300), "z": [0, 1] * 150})
        for _ in range(2)
    )
    network = sf.DirichletNetwork()
    rule = sf.dominance_rule(network.fit("v", "y", "z", data=old, bins=3))
    with pytest.raises(sf.InputError, match="'v' is binned differently"):
        sf.evaluate(rule, network.fit("v", "y", "z", data=new, bins=3))
    belief = network.fit("v", "y", "z", data=new, bins=rule.bins)
    assert 0.4 < sf.evaluate(rule, belief, rng=0).utility < 0.6


def test_another_utility_is_matched_by_action(lending):
    profit = pd.DataFrame({"refuse": [0, 0], "approve": [-1, 1]})
    rule = sf.bayes_rule(lending, profit)
    own = sf.evaluate(rule, lending, rng=0).utility
    doubled = sf.evaluate(rule, lending, 2 * profit[["approve", "refuse"]], rng=0)
    assert doubled.utility == pytest.approx(2 * own)
    with pytest.raises(sf.InputError, match="column for each of 'refuse', 'approve'"):
        sf.evaluate(rule, lending, profit.rename(columns={"refuse": "deny"}))


def test_gaps_can_be_limited_to_some_groups():
    world = np.einsum("xz,y->xyz", [[0.5, 0.4, 0], [0.5, 0.6, 1]], [0.5, 0.5]) / 3
    belief = sf.SampledBelief([world])
    rule = rule_with(np.eye(2), belief)
    assert sf.evaluate(rule, belief, groups=[0, 1]).gaps["mean"].tolist() == pytest.approx(
        [0.1] * 3
    )
    with pytest.raises(sf.InputError, match="two or more of 0, 1, 2"):
        sf.evaluate(rule, belief, groups=[0, 7])


@pytest.mark.parametrize("kind", ["credible", "marginal"])
def test_the_warm_started_frontier_gives_each_weights_own_rule(lending, kind):
    trade_off = sf.frontier(lending, kind=kind, draws=100, rng=0)
    choose = getattr(sf, f"{kind}_rule")
    for weight, rule in trade_off.rules.items():
        cold = sf.evaluate(choose(lending, None, weight), lending, draws=1)
        assert sf.evaluate(rule, lending, draws=1).utility == pytest.approx(cold.utility, abs=1e-6)
    assert (np.diff(trade_off.table["utility", "mean"]) <= 1e-7).all()


def test_the_frontier_plot_draws_the_tables_bands(lending):
    trade_off = sf.frontier(lending, draws=200, rng=0)
    assert trade_off.table["dependence", "mean"].is_monotonic_decreasing
    ax = sf.plots.plot_frontier(trade_off, "equalized_odds")
    means = trade_off.table[[("equalized_odds", "mean"), ("utility", "mean")]]
    np.testing.assert_allclose(ax.lines[0].get_xydata(), means)
    band = ax.collections[0].get_paths()[0].vertices[:, 1]
    assert band.max() == trade_off.table["utility", "upper"].max()
    assert band.min() == trade_off.table["utility", "lower"].min()


def test_labels_stay_text_in_plots_and_printing():
    nasty = ["$x^{$", "<b>\x1b[2J"]
    belief = sf.DirichletNetwork().fit([0, 0, 1, 1], [0, 0, 1, 1], nasty * 2)
    found = sf.evaluate(sf.bayes_rule(belief), belief, rng=0)
    ax = sf.plots.plot_rates({"one": found, "two": found})
    ax.figure.canvas.draw()
    assert ax.get_yticklabels()[0].get_text().startswith(r"\$x^{\$")
    assert "\x1b" not in repr(belief)
    assert "<b>" not in belief._repr_html_()
