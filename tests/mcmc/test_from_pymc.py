import numpy as np
import pandas as pd
import pymc as pm
import pytest
import xarray as xr

import subjfair as sf
from subjfair.mcmc.containers import container
from subjfair.mcmc.diagnostics import diagnose
from subjfair.mcmc.sampling import sample
from tests.worlds import example

pytestmark = [pytest.mark.pymc, pytest.mark.usefixtures("interpreted")]

COORDS = {"group": ["m", "f"], "town": ["Å", "007"], "result": ["good", "bad"], "age": [30, 20, 40]}
ROLES = {"x": ["age", "town"], "y": "result", "z": ["group"]}
COUNTS = xr.DataArray(example(0).integers(1, 30, (2, 2, 2, 3)), COORDS)


def exact_draws(chains=2, **groups):
    table = np.random.default_rng(0).dirichlet(COUNTS.data.ravel(), size=(chains, 400))
    posterior = {"table": table.reshape(chains, 400, *COUNTS.shape), "first": table[..., :2]}
    dims = {"table": list(COORDS), "first": ["group"]}
    return container({"posterior": posterior, **groups}, coords=COORDS, dims=dims)


def two_modes():
    coords = {"cell": ["a", "b"], "outcome": [0, 1], "group": ["all"]}
    with pm.Model(coords=coords) as model:
        lean = pm.Normal("lean", 0, 30) / 30  # So far apart that no step of tuning leaps between.
        pm.Normal("size", lean**2, 0.05, observed=1.0)
        agreement = pm.math.sigmoid(lean * np.array([[1, -1], [-1, 1]]))
        pm.Deterministic("joint", agreement[..., None] / 2, dims=list(coords))
    return model


@pytest.fixture(scope="module")
def belief():
    counts = COUNTS.sortby("age").transpose("age", ...)
    return sf.from_pymc(exact_draws(), joint="table", counts=counts, **ROLES)


def test_labels_come_from_the_coords_in_any_order_of_dims(belief):
    own = exact_draws().posterior["table"].mean(["chain", "draw"])
    at = {"cell": "20 / 007", "outcome": "bad", "group": "f"}
    theirs = {"age": 20, "town": "007", "result": "bad", "group": "f"}
    assert float(belief.mean().sel(at)) == pytest.approx(float(own.sel(theirs)))
    assert belief.counts.sel(at) == COUNTS.sel(theirs)
    likelier = own.sum("group").idxmax("result").to_series()
    assert sf.bayes_rule(belief).decide(likelier.index.to_frame()).tolist() == likelier.tolist()


def test_crossed_groups_leave_the_models_own_dimension_its_labels():
    belief = sf.from_pymc(exact_draws(), joint="table", x="age", y="result", z=["group", "town"])
    posterior = belief.to_arviz().posterior
    assert posterior["model_group"].to_numpy().tolist() == ["m", "f"]
    assert posterior["group"].to_numpy().tolist() == ["m / Å", "m / 007", "f / Å", "f / 007"]


def test_it_saves_and_updates(belief, tmp_path):
    belief.save(tmp_path / "belief.json")
    opened = sf.load(tmp_path / "belief.json")
    assert opened.to_arviz(rng=0).posterior["first"].equals(belief.to_arviz().posterior["first"])
    assert opened.mean().equals(belief.mean())
    assert "world" in opened.to_pymc().named_vars
    updated = opened.update(pd.DataFrame({"town": ["Å"], "age": [30]}), ["good"], ["m"])
    likelihood = belief.mcmc.pooled("joint")[:, 0, 0, 0]
    assert np.allclose(updated.weights, likelihood / likelihood.sum())


def test_chains_stuck_in_different_modes_make_a_rule_warn():
    starts = [{"lean": 30.0}, {"lean": -30.0}]
    options = {"chains": 2, "draws": 100, "tune": 50, "init": "adapt_diag", "initvals": starts}
    with pytest.warns(sf.SubjfairWarning, match="MCMC") as caught:
        belief = sf.from_pymc(two_modes(), nuts_sampler="pymc", rng=0, **options)
    assert "chains disagree" in str(caught[0].message)
    with pytest.warns(sf.SubjfairWarning) as caught:
        sf.credible_rule(belief)
    assert "chains disagree" in str(caught[0].message)


def test_a_seed_repeats_and_an_interrupt_is_not_a_result():
    def interrupt(trace, draw):
        if draw.draw_idx == 25:
            raise KeyboardInterrupt

    options = {"chains": 1, "draws": 20, "tune": 20, "rng": 3}
    first, second = (sample(two_modes(), **options).pooled("lean") for _ in range(2))
    assert np.array_equal(first, second)
    with pytest.raises(KeyboardInterrupt):
        sample(two_modes(), callback=interrupt, nuts_sampler="pymc", **options)


@pytest.mark.parametrize(
    ("draws", "message"),
    [
        ({"chains": 1}, "cannot be checked"),
        ({"sample_stats": {"diverging": np.eye(2, 400, dtype=bool)}}, "2 of 800 MCMC draws"),
    ],
)
def test_a_users_own_run_is_checked(draws, message):
    with pytest.warns(sf.SubjfairWarning, match=message):
        sf.from_pymc(exact_draws(**draws), joint="table", **ROLES)


def test_effective_size_follows_autocorrelation_and_constants_are_skipped():
    noise = np.random.default_rng(0).normal(size=(4, 8000))
    sticky, stuck = (np.repeat(noise[:, : 8000 // n], n, axis=1) for n in (4, 1000))
    found = diagnose({"free": noise, "sticky": sticky, "stuck": stuck, "fixed": 0 * noise})
    assert found.table.index.tolist() == ["free", "sticky", "stuck"]
    # An effective size of thousands is estimated to about 3%, and one of dozens hardly at all.
    assert found.table["ess_bulk"].tolist()[:2] == pytest.approx([32_000, 8000], rel=0.25)
    assert "for stuck, and needs 100" in found.problems[-1]


@pytest.mark.parametrize(
    ("source", "arguments", "message"),
    [
        (two_modes, {"joint": "table"}, "no variable 'table', only 'lean', 'joint'"),
        (two_modes, {"joint": "lean"}, "'lean' has no dims"),
        (two_modes, {"y": "repaid"}, "but x, y and z name 'cell', 'repaid', 'group'"),
        (two_modes, {"random_seed": 1}, "rng="),
        (dict, {}, "what pm.sample returns"),
        (exact_draws, {"draws": 5}, "already sampled"),
        (exact_draws, {"joint": "table", **ROLES, "counts": np.ones(24)}, "counts has shape"),
        (exact_draws, {"joint": "table", **ROLES, "counts": COUNTS[:1]}, "label 'group'"),
    ],
)
def test_mistakes_are_named(source, arguments, message):
    with pytest.raises(sf.InputError, match=message):
        sf.from_pymc(source(), **arguments)


def test_a_conditional_table_is_not_taken_for_the_joint():
    groups = {"posterior": {"joint": np.full((2, 10, 3, 2, 1), 0.5)}}
    draws = container(groups, coords={}, dims={"joint": ["cell", "outcome", "group"]})
    with pytest.raises(sf.InputError, match="must sum to 1, but draw 0 sums to 3"):
        sf.from_pymc(draws)
