import numpy as np
import pandas as pd
import pytest
from scipy import special, stats

import subjfair as sf
from subjfair.auditing.decisions import audit as audit_module
from subjfair.auditing.decisions.pooling import traits_of
from tests.audit.rows import GAPS, audit_of, run_json, totals_of

pytestmark = [pytest.mark.slow, pytest.mark.pymc]

TRAITS = {"column_1": np.array([0, 0, 1, 1, 2, 2]), "column_2": np.array([0, 1, 0, 1, 0, 1])}

COLUMNS = ["first", "second"]
TYPICAL = (140, 60, 40, 160)
TABLE = totals_of(ax=TYPICAL, ay=TYPICAL, bx=TYPICAL, by=(0, 2, 0, 0), cx=TYPICAL, c=TYPICAL)
TABLE = TABLE.assign(first=TABLE.z.str[0], second=TABLE.z.str[1])


def test_simulation_based_calibration():
    """Metrics share nothing in the model, so one run fits many independent simulations."""
    from subjfair.mcmc.pooled_rates import pooled_model
    from subjfair.mcmc.sampling import sample

    rng, runs = np.random.default_rng(0), 130
    spreads = np.abs(rng.normal(size=(3, runs)))
    log_odds = rng.normal(0, 1.5, (runs, 1))
    for spread, level in zip(spreads, [*TRAITS.values(), np.arange(6)], strict=True):
        log_odds = log_odds + spread[:, None] * rng.normal(size=(runs, 6))[:, level]
    truth, sizes = special.expit(log_odds), np.array([1, 300, 5, 40, 0, 12])
    hits = rng.binomial(sizes, truth)

    coords = {"metric": range(runs), "group": range(6), "column_1": range(3), "column_2": range(2)}
    model = pooled_model(hits.astype(float), (sizes - hits).astype(float), TRAITS, coords)
    chains = sample(model, draws=200, tune=200, chains=1, rng=rng, var_names=["rate", "spread"])
    rates = chains.pooled("rate")
    ranks = [
        *(rates < truth).mean(axis=0).T,
        *(chains.pooled("spread") < spreads).mean(axis=0),
        (np.ptp(rates, axis=-1) < np.ptp(truth, axis=-1)).mean(axis=0),
    ]
    assert min(stats.kstest(rank, "uniform").pvalue for rank in ranks) > 1e-4 / len(ranks)


@pytest.fixture(scope="module")
def pooled_run(tmp_path_factory):
    """One fit serves every test: the command runs, and its audit is kept on the way through."""
    folder, results = tmp_path_factory.mktemp("pooled"), []
    TABLE.to_csv(folder / "cases.csv", index=False)

    def keeping(*arguments, audit=audit_module.audit, **options):
        results.append(audit(*arguments, **options))
        return results[-1]

    options = ["--counts", "w", "--pooling", "--report", folder / "audit.html"]
    with pytest.MonkeyPatch.context() as patch:
        patch.setattr(audit_module, "audit", keeping)
        found = run_json(folder / "cases.csv", *options, groups=COLUMNS)
    return results[0], found, (folder / "audit.html").read_text(encoding="utf-8")


@pytest.fixture
def audits(pooled_run):
    return audit_of(TABLE, COLUMNS), pooled_run[0]


def test_a_credibility_that_would_take_hours_to_sample_is_refused():
    with pytest.raises(sf.InputError, match=r"at most 0\.999"):
        audit_of(TABLE, COLUMNS, pooling=True, credibility=0.9999)


def test_settings_for_the_sampler_are_refused_and_not_ignored():
    with pytest.raises(sf.InputError, match="pooling"):
        audit_of(TABLE, COLUMNS, pooling={"target_accept": 0.99})


def test_pooling_does_not_clear_a_small_group_that_is_singled_out():
    groups = dict.fromkeys("abcdefghijklmnopqrs", (2500, 2500, 0, 0))
    table = totals_of(**groups, small=(3, 7, 0, 0))
    given = {"sensitive_features": "z", "counts": "w", "promises": sf.Ratio(), "rng": 0}
    result = sf.audit(None, "d", data=table, pooling=True, **given)
    assert result.gaps["lower"].item() > 0.8
    assert result.gaps["verdict"].item() == "undecided"
    assert "groups_alike" in result.assumptions.refuted


def test_a_tiny_group_borrows_and_a_large_one_stays(audits):
    alone, pooled = (each.by_group.xs("true_positive_rate", level="metric") for each in audits)
    assert alone.loc["b / y", "mean"] == 0.25
    assert pooled.loc["b / y", "mean"] == pytest.approx(0.7, abs=0.1)
    assert pooled.loc["a / x", "mean"] == pytest.approx(0.7, abs=0.01)
    pd.testing.assert_series_equal(pooled.loc["(missing)"], alone.loc["(missing)"])
    missed = audits[1].by_group.xs("false_negative_rate", level="metric")
    np.testing.assert_allclose(missed["mean"], 1 - pooled["mean"])


def test_pooling_neither_makes_a_gap_nor_fills_in_missing_data(audits):
    alone, pooled = (each.gaps.loc[GAPS] for each in audits)
    pd.testing.assert_series_equal(pooled["lower"], alone["lower"])
    # 8,000 draws give 0.446, and the Monte Carlo error of 1,000 is about 0.02.
    assert pooled.loc["equal_opportunity", "upper"] == pytest.approx(0.446, abs=4 * 0.02)
    assert alone.loc["equal_opportunity", "upper"] > 0.7
    assert pooled.loc["equalized_odds", ["upper", "verdict"]].tolist() == [1, "undecided"]
    assert audits[1].by_group.loc["b / y", "false_positive_rate"].drop("n").isna().all()


def test_arviz_holds_the_same_posterior(audits):
    for result in audits:
        draws = result.to_arviz().posterior["rate"].sel(metric="selection_rate", group="b / y")
        expected = result.by_group.loc[("b / y", "selection_rate"), "mean"]
        assert float(draws.mean()) == pytest.approx(expected, abs=4 * 0.2 / np.sqrt(draws.size))
    assert "diverging" in audits[1].to_arviz().sample_stats


def test_the_command_and_its_report_give_the_diagnostics(pooled_run):
    result, found, report = pooled_run
    r_hats = [row["r_hat"] for row in found["diagnostics"]["quantities"]]
    assert r_hats == pytest.approx(result.diagnostics.table["r_hat"].tolist())
    assert max(r_hats) < 1.05
    assert found["notes"] == list(result.diagnostics.failures)
    assert f"{max(r_hats):.3f}" in report


def test_a_pool_keeps_the_traits_on_which_its_members_agree():
    tally = audit_of(TABLE, COLUMNS, pool=["b / x", "c / x"]).tally
    traits, levels = traits_of(tally)
    found = {
        group: [levels[dim][traits[dim][at]] for dim in traits]
        for at, group in enumerate(tally.groups.compared)
    }
    assert sorted(found.values()) == [["a", "x"], ["a", "y"], ["b", "y"], ["b + c", "x"]]
    assert found["b / y"] == ["b", "y"]
