import runpy
from pathlib import Path

import numpy as np
import pytest
from scipy import stats
from scipy.special import expit

import subjfair as sf
from tests.mcmc.checks import assert_mean

pytestmark = [
    pytest.mark.slow,
    pytest.mark.pymc,
    pytest.mark.usefixtures("interpreted"),
    # One file calls pm.sample itself, whose tuning can try a step that overflows, and reject it.
    pytest.mark.filterwarnings("ignore:(overflow|invalid value|divide by zero) enc:RuntimeWarning"),
]

MODELS = Path(__file__).parents[2] / "models"


def run(name):
    found = runpy.run_path(str(MODELS / f"{name}.py"))
    assert found["belief"].caveats == ()
    return found


def repays(belief):
    joint = belief.to_arviz().posterior["joint"].sum("group")
    return joint.sel(outcome=1) / joint.sum("outcome")


def test_census_shares_matches_quadrature():
    found = run("census_shares")
    belief, grid = found["belief"], np.linspace(-6, 6, 2001)[:, None]
    hits, trials = found["repaid"].sum(axis=1), found["surveyed"].sum(axis=1)
    density = stats.norm.pdf(grid, 0, 1.5) * stats.binom.pmf(hits, trials, expit(grid))
    assert_mean(repays(belief).to_numpy(), (density * expit(grid)).sum(0) / density.sum(0))
    assert np.allclose(belief.mean().sum("outcome"), found["census"])
    assert belief.to_pymc() is found["model"]


def test_noisy_labels_gives_back_the_repayments_that_were_lost():
    found = run("noisy_labels")
    minority = found["belief"].mean().sel(group="minority").sum("cell")
    recorded = found["marked_repaid"][:, 1].sum() / found["loans"][:, 1].sum()
    assert float(minority[1] / minority.sum()) == pytest.approx(recorded / 0.85, abs=0.02)


def test_selective_labels_is_least_sure_of_the_band_never_approved():
    belief = run("selective_labels")["belief"]
    assert repays(belief).std(["chain", "draw"]).idxmax() == "D"
    assert sf.bayes_rule(belief).decide(["D", "A"]).tolist() == [0, 1]
