import numpy as np
import pandas as pd
import pymc as pm
import pytest
from scipy import stats
from scipy.special import expit, softmax

import subjfair as sf
from subjfair.mcmc.containers import az
from subjfair.mcmc.logistic import logistic_model
from tests.mcmc.checks import assert_calibrated, assert_mixed, ignore_caveats, normal_scores
from tests.worlds import example

pytestmark = [pytest.mark.slow, pytest.mark.pymc, ignore_caveats]

FEATURES = ["score", "distance", "owner"]
BRIEF = sf.LogisticNetwork(draws=150, tune=80, chains=1)


def applicants(n, seed):
    """Score predicts repayment and leans with the group; distance tells only of the group."""
    rng = example(seed)
    minority, repaid = rng.random(n) < 0.4, rng.integers(2, size=n)
    return pd.DataFrame(
        {
            "score": 600 + 50 * (1.6 * repaid - 1.6 * minority + rng.normal(size=n)),
            "distance": 1.2 * minority + rng.normal(size=n),
            "owner": np.where(rng.random(n) < 0.3 + 0.2 * repaid, "yes", "no"),
            "repaid": repaid,
            "group": np.where(minority, "minority", "majority"),
        }
    )


def observed(rule, cases):
    approved = rule.probabilities(cases)[1]
    rates = approved.groupby([cases["repaid"], cases["group"]]).mean().unstack()
    accuracy = np.where(cases["repaid"], approved, 1 - approved).mean()
    return accuracy, (rates["majority"] - rates["minority"]).abs().max()


@pytest.fixture(scope="module")
def belief():
    network = sf.LogisticNetwork(draws=300, tune=100, chains=2)
    return network.fit(FEATURES, "repaid", "group", data=applicants(500, 0), rng=0)


@pytest.fixture(scope="module")
def rule(belief):
    return sf.parametric_rule(belief, fairness_weight=0.97, rng=0)


def test_the_model_is_a_softmax_regression_for_any_numbers_of_classes():
    rng = np.random.default_rng(0)
    design, counts = rng.normal(size=(9, 2)), rng.random((9, 3, 4)) * (rng.random((9, 3, 1)) < 0.7)
    coords = {"term": range(2), "outcome": range(3), "group": range(4)}
    model = logistic_model(design, counts, 1.5, coords)
    outcome, group, likelihood = pm.draw(
        [model["outcome_slopes"], model["group_slopes"], sum(model.potentials)], random_seed=0
    )
    chances = softmax(design @ outcome, 1)[..., None] * softmax(np.tensordot(design, group, 1), 2)
    assert likelihood == pytest.approx((counts * np.log(chances)).sum())


def test_the_chains_mix(belief):
    assert_mixed(belief)


def test_simulation_based_calibration():
    rng, fits = np.random.default_rng(0), []
    x = stats.zscore(rng.normal(size=(120, 4)))
    design = np.column_stack([np.ones(120), x])
    while len(fits) < 5:
        outcome, group = rng.normal(0, 1.5, 5), rng.normal(0, 1.5, (5, 2))
        y = rng.binomial(1, expit(design @ outcome))
        z = rng.binomial(1, expit((design * group.T[y]).sum(axis=1)))
        if np.ptp(y) == 0 or np.ptp(z) == 0:  # Choosing by the data leaves the posterior alone.
            continue
        posterior = BRIEF.fit(x, y, z, rng=rng).mcmc
        scores = [
            normal_scores(truth, np.diff(posterior.pooled(name))[..., 0])
            for name, truth in (("outcome_slopes", outcome), ("group_slopes", group))
        ]
        fits.append(np.hstack(scores))
    assert_calibrated(fits)


def test_the_rule_is_fairer_on_new_people_and_evaluate_foresees_it(belief, rule):
    new = applicants(100_000, 1)
    plain = sf.parametric_rule(belief, fairness_weight=0, rng=0)
    (accuracy, gap), (plain_accuracy, plain_gap) = observed(rule, new), observed(plain, new)
    assert gap < plain_gap / 2
    assert accuracy - 0.5 > (plain_accuracy - 0.5) / 2
    for one, truth in ((rule, [accuracy, gap]), (plain, [plain_accuracy, plain_gap])):
        summary = sf.evaluate(one, belief, credibility=0.998, rng=0).summary
        summary = summary.loc[["utility", "equalized_odds"]]
        assert ((summary["lower"] < truth) & (truth < summary["upper"])).all()


def test_without_fairness_it_is_nearly_the_bayes_rule(belief):
    profit = pd.DataFrame({"refuse": [0, 0], "approve": [-5, 1]})
    rule = sf.parametric_rule(belief, profit, fairness_weight=0, rng=0)
    best, found = (sf.evaluate(r, belief, draws=1) for r in (sf.bayes_rule(belief, profit), rule))
    assert best.utility - 0.003 < found.utility <= best.utility


def test_offsets_and_a_forbidden_action_change_nothing(belief, rule):
    utility = np.column_stack([np.eye(2), [-1e9, -1e9]]) + np.array([[1e9], [-1e6]])
    other, new = sf.parametric_rule(belief, utility, fairness_weight=0.97, rng=0), applicants(50, 3)
    np.testing.assert_allclose(other.probabilities(new)[[0, 1]], rule.probabilities(new), atol=1e-9)
    assert not other.probabilities(new)[2].any()


@pytest.mark.filterwarnings("ignore:The parametric rule is nearly constant")
def test_at_full_weight_it_earns_as_much_as_the_best_constant_rule(belief):
    # Refusing everyone earns 0, and a coin toss loses about 5.
    rule = sf.parametric_rule(belief, [[0, -20], [0, 1]], fairness_weight=1, rng=0)
    assert sf.evaluate(rule, belief, draws=1).utility > -1e-9


def test_decisions_are_repeatable_and_survive_saving(rule, tmp_path):
    new = applicants(2000, 2)
    rule.save(tmp_path / "rule.json")
    decisions = rule.decide(new, ids=new.index)
    some = new.iloc[::-3]
    again = sf.load(tmp_path / "rule.json").decide(some, ids=some.index)
    assert again.equals(decisions.loc[some.index])
    chances = rule.probabilities(new)[1]
    assert abs(decisions.sum() - chances.sum()) < 4.5 * np.sqrt(chances @ (1 - chances))
    assert "local optimum" in repr(rule)


def test_a_rule_on_exact_values_is_not_judged_by_their_bins(rule):
    binned = sf.DirichletNetwork().fit(FEATURES, "repaid", "group", applicants(99, 0), bins=2)
    with pytest.raises(sf.InputError, match="binned 'score'"):
        sf.evaluate(rule, binned)


def test_arviz_gets_the_real_chains(belief, rule):
    draws = belief.to_arviz(rule, rng=0)
    assert np.array_equal(draws.posterior["group_slopes"], belief.mcmc.posterior["group_slopes"])
    assert draws.posterior["term"].to_numpy().tolist() == belief.terms
    assert draws.sample_stats["diverging"].shape == (2, 300)
    assert az.rhat(draws, var_names=["utility"])["utility"] < 1.05
    assert draws.observed_data["counts"].sum() == 500
    assert draws.posterior_predictive["counts"].shape == (2, 300, 2, 2)


def test_the_belief_saves_and_becomes_a_model(belief, tmp_path):
    belief.save(tmp_path / "belief.json")
    opened = sf.load(tmp_path / "belief.json")
    assert opened.draws(3, rng=0).equals(belief.draws(3, rng=0))
    assert opened.diagnostics.table.equals(belief.diagnostics.table)
    model = opened.to_pymc()
    joint, slopes = pm.draw([model["joint"], model["outcome_slopes"]], random_seed=0)
    outcome = joint.sum(axis=2) / joint.sum(axis=(1, 2))[:, None]
    assert np.allclose(outcome, softmax(belief.design @ slopes, axis=1))


def test_a_really_bad_fit_makes_a_rule_warn_and_an_update_is_a_refit():
    network = sf.LogisticNetwork(draws=15, tune=1, chains=2)
    cases = applicants(200, 0)
    with pytest.warns(sf.SubjfairWarning, match="MCMC"):
        early = network.fit(FEATURES, "repaid", "group", data=cases[:120], rng=0)
    with pytest.warns(sf.SubjfairWarning, match="MCMC"):
        updated = early.update(FEATURES, "repaid", "group", data=cases[120:], rng=0)
    assert updated.counts.sum() == 200
    assert updated.features.columns[0].centre == pytest.approx(cases["score"].mean())
    with pytest.warns(sf.SubjfairWarning) as caught:
        sf.parametric_rule(updated, rng=0)
    assert updated.caveats
    assert set(updated.caveats) <= {str(warning.message) for warning in caught}
