import matplotlib.pyplot as plt
import numpy as np
import pytest

import subjfair as sf
from subjfair.mcmc.containers import USES_DATATREE, az
from tests.mcmc.checks import assert_mean

pytestmark = [
    pytest.mark.pymc,
    # ArviZ's own plots make calls that matplotlib and xarray have deprecated.
    pytest.mark.filterwarnings("ignore:Dataset.to_array is deprecated"),
    pytest.mark.filterwarnings("ignore:Passing a dict or None as alias_mapping"),
]

DERIVED = ["utility", "dependence", "demographic_parity", "equal_opportunity", "equalized_odds"]


@pytest.fixture(scope="module")
def belief():
    cases = sf.datasets.make_lending(600, rng=0)
    return sf.DirichletNetwork().fit(["income", "district"], "repaid", "group", data=cases)


@pytest.fixture(scope="module")
def draws(belief):
    return belief.to_arviz(sf.bayes_rule(belief), rng=0)


def test_derived_quantities_agree_with_their_closed_forms(belief, draws):
    exact = sf.evaluate(sf.bayes_rule(belief), belief, rng=0)
    assert_mean(draws.posterior["utility"].to_numpy(), exact.utility)
    assert_mean(draws.posterior["dependence"].to_numpy(), exact.dependence)


def test_summary_r_hat_and_effective_size(draws):
    summary = az.summary(draws, var_names=[*DERIVED, "p_group"])
    assert summary.index.tolist() == [*DERIVED, "p_group[majority]", "p_group[minority]"]
    r_hat, size = az.rhat(draws, var_names=DERIVED), az.ess(draws, var_names=DERIVED)
    # The size of 2,000 independent draws is estimated to about 130, with a long tail below.
    assert all(r_hat[name] < 1.01 and size[name] > 1100 for name in DERIVED)


@pytest.mark.slow
@pytest.mark.parametrize("plot", ["plot_trace", "plot_forest"])
def test_trace_and_forest_plots_name_the_quantities(draws, plot):
    getattr(az, plot)(draws, var_names=["utility", "equalized_odds"])
    texts = plt.gcf().findobj(plt.Text)
    assert any("equalized_odds" in text.get_text() for text in texts)


@pytest.mark.slow
@pytest.mark.filterwarnings("ignore:Variables counts in .* look discrete")
def test_posterior_predictive_check(belief, draws):
    predicted = draws.posterior_predictive["counts"]
    assert (predicted.sum(["cell", "outcome", "group"]) == 600).all()
    assert_mean(predicted.to_numpy(), 600 * belief.mean().to_numpy())
    assert np.array_equal(draws.observed_data["counts"], belief.counts)
    if USES_DATATREE:
        az.plot_ppc_dist(draws, num_samples=10)
    else:
        az.plot_ppc(draws, num_pp_samples=10)
    drawn = plt.gcf().axes[0]
    assert len(drawn.lines) + len(drawn.collections) >= 10


def test_fractional_weights_stay_fractional_and_no_cases_give_no_predictions():
    weighted = sf.DirichletNetwork().fit_counts(np.full((2, 2, 2), 2.5)).to_arviz(rng=0)
    assert (weighted.observed_data["counts"] == 2.5).all()
    given = sf.SampledBelief(np.full((3, 2, 2, 2), 1 / 8)).to_arviz(draws=10, rng=0)
    assert not hasattr(given, "posterior_predictive")
