import numpy as np
import pandas as pd
import pymc as pm
import pytest
from pymc.model.transform.conditioning import remove_value_transforms
from scipy import stats

import subjfair as sf
from subjfair.mcmc.sampling import sample
from tests.mcmc.checks import assert_mean

pytestmark = [pytest.mark.pymc, pytest.mark.usefixtures("interpreted")]

COUNTS = np.array([[[9, 1], [2, 6]], [[3, 8], [12, 0]], [[1, 4], [5, 7]]])


def nuts(belief):
    model = belief.to_pymc()
    model.check_bounds = False  # Half of the graph, and the transforms keep every bound anyway.
    options = {"nuts_sampler": "pymc", "init": "adapt_diag", "max_treedepth": 3}
    return sample(model, draws=200, tune=50, chains=1, rng=0, **options).posterior["joint"]


@pytest.mark.parametrize(
    ("structure", "weight"),
    [
        ("full", 1),
        pytest.param("y->x->z", 0.37, marks=pytest.mark.slow),
        pytest.param("x<-y->z", 1, marks=pytest.mark.slow),
    ],
)
def test_nuts_agrees_with_the_exact_posterior(structure, weight):
    belief = sf.DirichletNetwork(structure, prior=12).fit_counts(weight * COUNTS)
    joint, mean = nuts(belief), belief.mean().to_numpy()
    exact = belief.draws(50_000, rng=0).to_numpy()
    assert_mean(joint, mean, exact.std(axis=0))
    off = np.abs(exact - mean)
    assert_mean(np.abs(joint - mean), off.mean(axis=0), off.std(axis=0))


@pytest.mark.parametrize("structure", ["full", "y->x->z", "x<-y->z"])
def test_the_models_density_over_the_exact_posteriors_is_the_evidence(structure):
    counts = 0.37 * COUNTS
    belief = sf.DirichletNetwork(structure, prior=12).fit_counts(counts)
    model = remove_value_transforms(belief.to_pymc())
    point, posterior = {}, 0
    for factor in model.free_RVs:
        dims = model.named_vars_to_dims[factor.name]
        alpha = belief.counts + 1
        alpha = alpha.sum(set(alpha.dims) - set(dims)).transpose(*dims).to_numpy()
        point[factor.name] = np.apply_along_axis(np.random.default_rng(0).dirichlet, -1, alpha)
        rows = (a.reshape(-1, alpha.shape[-1]) for a in (point[factor.name], alpha))
        posterior += sum(map(stats.dirichlet.logpdf, *rows))
    assert model.compile_logp()(point) - posterior == pytest.approx(belief.log_evidence)


def test_crossed_and_text_labels_name_the_dimensions():
    cases = pd.DataFrame(
        {
            "town": ["Å", "Å", "B"],
            "owner": [True, False, True],
            "result": ["bad", "good", "good"],
            "sex": ["f", "m", "m"],
            "age": ["old", "old", "young"],
        }
    )
    belief = sf.DirichletNetwork(prior=18).fit(["town", "owner"], "result", ["sex", "age"], cases)
    prior = pm.sample_prior_predictive(5, model=belief.to_pymc(), random_seed=0)
    joint = prior.prior["joint"]
    assert joint["group"].to_numpy().tolist() == ["f / old", "m / old", "m / young"]
    assert np.allclose(joint.sum(["cell", "outcome", "group"]), 1)
    assert prior.observed_data["counts"].sel(entry="Å / True | bad | f / old") == 1
    assert prior.observed_data["counts"].sel(entry="Å / True | good | f / old") == 0


def test_a_variable_with_one_value_is_not_sampled():
    model = sf.DirichletNetwork(prior=6).fit_counts(COUNTS[:, :, :1]).to_pymc()
    assert "p_group_given_outcome" not in model.named_vars
    assert pm.draw(model["joint"], random_seed=0).sum() == pytest.approx(1)


def test_a_sampled_belief_becomes_a_model_of_its_weighted_worlds():
    worlds = np.array([[0.6, 0.4], [0.1, 0.9], [0.5, 0.5]]).reshape(3, 1, 2, 1)
    belief = sf.SampledBelief(worlds, [1, 2, 1]).update([0], [1], [0])
    chains = sample(belief.to_pymc(), draws=1000, tune=10, chains=1, rng=0)
    assert_mean(chains.posterior["world"][..., None] == np.arange(3), np.array([4, 18, 5]) / 27)
    assert np.array_equal(chains.pooled("joint"), worlds[chains.pooled("world")])
