"""Divergences are counted however a sampler records them, and never assumed to be none."""

import warnings

import numpy as np
import pymc as pm
import pytest

import subjfair as sf
from subjfair.mcmc.containers import container
from subjfair.mcmc.hypotheses import check_fit

pytestmark = [pytest.mark.pymc, pytest.mark.usefixtures("interpreted")]

COORDS = {"cell": ["a", "b"], "outcome": [0, 1], "group": ["f", "m"]}


def trace(**stats):
    joint = np.random.default_rng(0).dirichlet(np.ones(8), (2, 400)).reshape(2, 400, 2, 2, 2)
    groups = {"posterior": {"joint": joint}} | ({"sample_stats": stats} if stats else {})
    return container(groups, coords=COORDS, dims={"joint": list(COORDS)})


def two_steps():
    """43 draws diverge: 20 in the first step, 20 in the second, and 3 in both."""
    flags = np.zeros((2, 400, 2), dtype=bool)
    flags[0, :23, 0] = flags[0, 20:30, 1] = flags[1, :13, 1] = True
    return flags


def test_the_count_of_two_steps_survives_saving_and_arviz(tmp_path):
    fit = trace(diverging=two_steps(), energy=np.ones((2, 400, 2)))
    with pytest.warns(sf.SubjfairWarning, match="43 of 800 MCMC draws diverged"):
        belief = sf.from_pymc(fit)
    with pytest.warns(sf.SubjfairWarning, match="43 of 800"):
        check_fit(fit, ["joint"])
    belief.save(tmp_path / "belief.json")
    for same in (belief, sf.load(tmp_path / "belief.json")):
        assert same.diagnostics.divergences == 43
        stats = same.to_arviz().sample_stats
        assert (int(stats["diverging"].sum()), stats["energy"].shape) == (43, (2, 400, 2))


@pytest.mark.parametrize(
    "stats",
    [
        {"divergent__": two_steps().any(axis=2).astype(float)},
        {"is_divergent": two_steps()},
        {"diverging": two_steps().astype(object)},
        {"diverging": np.where(two_steps(), 1, np.nan)},
        {"diverging": two_steps(), "divergences": two_steps().cumsum(axis=1)},
    ],
)
def test_other_names_and_types_are_counted(stats):
    with pytest.warns(sf.SubjfairWarning, match="43 of 800"):
        sf.from_pymc(trace(**stats))


@pytest.mark.parametrize(
    "stats", [{}, {"accept": np.ones((2, 400))}, {"diverging": np.full((2, 400), np.nan)}]
)
def test_no_record_is_not_a_clean_record(stats, tmp_path):
    sf.from_pymc(trace(**stats)).save(tmp_path / "belief.json")
    checks = sf.load(tmp_path / "belief.json").diagnostics
    assert not checks.divergences_recorded
    assert "no record of divergences" in checks.describe()
    assert "no draw diverged" not in checks.describe()


def test_a_clean_record_says_so():
    belief = sf.from_pymc(trace(diverging=np.zeros((2, 400, 2), dtype=bool)))
    assert "no draw diverged" in belief.diagnostics.describe()


def test_pymcs_own_compound_step_is_read():
    with pm.Model(coords=COORDS), warnings.catch_warnings():
        warnings.simplefilter("ignore")
        wide, narrow = pm.Normal("wide"), pm.Normal("narrow", sigma=1e-6)
        joint = pm.math.softmax((wide + narrow) * np.arange(8)).reshape((2, 2, 2))
        pm.Deterministic("joint", joint, dims=list(COORDS))
        # Untuned, every step is a million times too long for the narrow variable.
        steps = [pm.NUTS([wide]), pm.NUTS([narrow])]
        fit = pm.sample(20, tune=0, chains=2, cores=1, step=steps, progressbar=False, random_seed=0)
    assert fit.sample_stats["diverging"].shape == (2, 20, 2)
    with pytest.warns(sf.SubjfairWarning):
        assert sf.from_pymc(fit).diagnostics.divergences == 40
