import numpy as np
import pymc as pm
import pytensor
import pytest
from scipy import stats
from scipy.special import expit, gammaln, softmax, xlogy

import subjfair as sf
from subjfair.mcmc.containers import USES_DATATREE, az
from subjfair.mcmc.hierarchical import collapsed_model
from subjfair.measures.pooling import pooled_prior
from tests.mcmc.checks import (
    assert_calibrated,
    assert_mean,
    assert_mixed,
    ignore_caveats,
    normal_scores,
)
from tests.worlds import example

pytestmark = [pytest.mark.slow, pytest.mark.pymc, ignore_caveats]

SIZES = np.array([1500, 400, 250, 25, 25, 25])
SHIFTED = 2


def true_world():
    """Six groups over 40 cells of rising risk. All are alike, but one sits in riskier cells."""
    risk = np.linspace(-2, 2, 40)
    shift = 0.5 * (np.arange(6) == SHIFTED)
    profile = example(0).normal(size=40)
    cells = softmax(profile[:, None] + risk[:, None] * shift, axis=0) * SIZES / SIZES.sum()
    return cells[:, None] * expit(np.outer(risk, [-1, 1]))[..., None]


@pytest.fixture(scope="module")
def counts():
    return example(1).multinomial(SIZES.sum(), true_world().ravel()).reshape(40, 2, 6)


@pytest.fixture(scope="module")
def belief(counts):
    return sf.HierarchicalNetwork(draws=400, tune=300, chains=2).fit_counts(counts, rng=0)


def test_the_chains_mix(belief):
    assert_mixed(belief)


def test_sparse_groups_are_estimated_better_than_on_their_own(belief, counts):
    def error(joint):
        given = [table / table.sum(axis=0) for table in (np.asarray(joint), true_world())]
        return np.abs(given[0] - given[1])[..., 3:].sum()

    assert error(belief.mean()) < error(sf.DirichletNetwork().fit_counts(counts).mean()) / 2


def test_a_real_disparity_is_not_pooled_away(belief):
    truth = sf.SampledBelief(true_world()[None])
    rule = sf.bayes_rule(truth)
    real, found = (
        sf.evaluate(rule, b, groups=[0, SHIFTED], credibility=0.9, rng=0).gaps.loc["equalized_odds"]
        for b in (truth, belief)
    )
    assert real["mean"] > 0.2
    # Each end moves by about 0.003 from chain to chain, and has 0.015 or more to spare.
    assert real["mean"] / 2 < found["lower"] < real["mean"] < found["upper"]


def test_arviz_gets_the_chains_and_the_exact_mean_agrees_with_them(belief):
    draws = belief.to_arviz(sf.bayes_rule(belief), rng=0)
    assert_mean(draws.posterior["joint"].sum("group").to_numpy(), belief.mean().sum("group").data)
    assert np.array_equal(draws.posterior["pooling"], belief.mcmc.posterior["pooling"])
    assert draws.sample_stats["energy"].shape == (2, 400)
    assert len(az.summary(draws, var_names=["pooling", "equalized_odds"])) == 7
    assert belief.to_arviz(draws=50, chains=1).posterior["tilt"].shape == (1, 50, 2, 6, 1)
    with pytest.raises(sf.InputError, match="has 2 chains of 400 draws"):
        belief.to_arviz(chains=4)


@pytest.mark.filterwarnings("ignore:Estimated shape parameter")  # A case may be alone in its cell.
def test_arviz_can_leave_each_case_out(belief, counts):
    draws = belief.to_arviz(draws=100, rng=0)
    (pointwise,) = draws.log_likelihood.data_vars.values()
    assert pointwise.shape == (2, 100, counts.sum())
    total = xlogy(counts, draws.posterior["joint"].to_numpy()).sum(axis=(2, 3, 4))
    np.testing.assert_allclose(pointwise.to_numpy().sum(axis=2), total)
    found = az.loo(draws)
    assert (found.elpd if USES_DATATREE else found.elpd_loo) < total.max()


def test_it_saves_whole(belief, tmp_path):
    belief.save(tmp_path / "belief.json")
    opened = sf.load(tmp_path / "belief.json")
    assert opened.draws(3, rng=0).equals(belief.draws(3, rng=0))
    assert repr(opened) == repr(belief)


def test_an_update_is_a_refit_that_can_add_labels(counts):
    early = sf.HierarchicalNetwork(draws=5, tune=5, chains=1).fit_counts(counts, rng=0)
    updated = early.update([0, 40], [1, 0], [6, 0], rng=0)
    assert updated.mean().shape == (41, 2, 7)
    assert updated.counts.sum() == counts.sum() + 2


def test_simulation_based_calibration():
    rng, hyperparameters, tables = np.random.default_rng(0), [], []
    totals = np.tile([60, 30, 20, 10, 10, 10, 5, 5], (2, 1))
    for _ in range(3):
        shared, pooling = rng.normal(0, 1.5, (2, 10)), rng.lognormal(3.5, 1.5, 8)
        tilt = rng.normal(0, 3, (2, 8)) * (np.arange(8) > 0)
        tilt -= np.average(tilt, axis=1, weights=totals)[:, None]
        mean = softmax(shared[:, None] + tilt[..., None] * expit(shared[1] - shared[0]), axis=2)
        cells = np.apply_along_axis(rng.dirichlet, 2, pooling[:, None] * mean)
        counts = np.moveaxis(rng.multinomial(totals, cells), 2, 0)
        belief = sf.HierarchicalNetwork(draws=300, tune=200, chains=1).fit_counts(counts, rng=rng)
        truths = {"shared": shared, "pooling": pooling, "tilt": tilt[..., None]}
        scores = [normal_scores(truth, belief.mcmc.pooled(name)) for name, truth in truths.items()]
        hyperparameters.append(np.hstack(scores))
        joint = belief.draws(300, rng=rng).to_numpy()
        tables.append(normal_scores(cells[..., :5].sum(2), joint[:, :5].sum(1) / joint.sum(1)))
    assert_calibrated(hyperparameters)
    assert_calibrated(tables)


def test_the_collapsed_and_the_full_model_have_the_same_prior_and_likelihood(belief):
    counts = np.random.default_rng(0).poisson(1.5, (4, 3, 2))
    counts[0] += 1  # SciPy has no likelihood for an empty table.
    coords = {"cell": range(4), "outcome": range(3), "group": range(2)}
    names = ["shared", "tilt", "pooling"]
    with pytensor.config.change_flags(mode="FAST_COMPILE", cxx=""):
        model, full = collapsed_model(counts, coords), belief.to_pymc()
        *drawn, likelihood = pm.draw([model[name] for name in [*names, "counts"]], random_seed=0)
        concentration = full["p_cell_given_outcome_and_group"].owner.inputs[-1]
        *given, alpha, joint = pm.draw(
            [*(full[name] for name in names), concentration, full["joint"]], random_seed=0
        )
    tables = np.moveaxis(counts, 0, -1)
    orderings = gammaln(tables.sum(axis=-1) + 1).sum() - gammaln(tables + 1).sum()
    expected = stats.dirichlet_multinomial.logpmf(tables, pooled_prior(*drawn), tables.sum(-1))
    assert likelihood + orderings == pytest.approx(expected.sum())
    assert np.allclose(alpha, pooled_prior(*given))
    assert joint.shape == (40, 2, 6)
    assert joint.sum() == pytest.approx(1)


@pytest.mark.parametrize(
    ("shape", "message"), [((3, 2, 1), "two or more of each"), ((60_000, 2, 2), "200,000 entries")]
)
def test_a_table_that_cannot_be_pooled_is_refused(shape, message):
    with pytest.raises(sf.InputError, match=message):
        sf.HierarchicalNetwork().fit_counts(np.ones(shape))
