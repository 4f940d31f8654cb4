import json

import numpy as np
import pandas as pd
import pytest
from scipy import special, stats

import subjfair as sf
from subjfair.auditing.decisions import audit as audit_module
from subjfair.presenting.blocks import HIDDEN, Detail, Table
from subjfair.presenting.json import as_json
from tests.audit.rows import GAPS, audit_of, run_json, totals_of

pytestmark = [pytest.mark.slow, pytest.mark.pymc]

TRAITS = {"column_1": np.array([0, 0, 1, 1, 2, 2]), "column_2": np.array([0, 1, 0, 1, 0, 1])}

COLUMNS = ["first", "chain"]  # ArviZ has a dimension of the second name.
MODEL = ["mean", "model_lower", "model_upper", "model_probability_past_limit"]
TYPICAL = (140, 60, 40, 160)
TABLE = totals_of(ax=TYPICAL, ay=TYPICAL, bx=TYPICAL, by=(0, 2, 0, 0), cx=TYPICAL, c=TYPICAL)
TABLE = TABLE.assign(first=TABLE.z.str[0], chain=TABLE.z.str[1])


def test_simulation_based_calibration():
    """Metrics share nothing in the model, so one run fits many independent simulations."""
    from subjfair.mcmc.pooled_rates import pooled_model
    from subjfair.mcmc.sampling import sample

    rng, runs = np.random.default_rng(0), 130
    spreads = np.abs(rng.normal(0, 0.6, size=(3, runs)))
    log_odds = rng.normal(0, 1.5, (runs, 1))
    for spread, level in zip(spreads, [*TRAITS.values(), np.arange(6)], strict=True):
        log_odds = log_odds + spread[:, None] * rng.normal(size=(runs, 6))[:, level]
    truth, sizes = special.expit(log_odds), np.array([1, 300, 5, 40, 0, 12])
    hits = rng.binomial(sizes, truth)

    coords = {"metric": range(runs), "group": range(6), "column_1": range(3), "column_2": range(2)}
    model = pooled_model(hits.astype(float), (sizes - hits).astype(float), TRAITS, coords, 0.6)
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


def test_a_tiny_group_borrows_and_a_large_one_stays(audits):
    alone, pooled = (each.by_group.xs("true_positive_rate", level="metric") for each in audits)
    assert alone.loc["b / y", "mean"] == 0.25
    assert pooled.loc["b / y", "mean"] == pytest.approx(0.7, abs=0.1)
    assert pooled.loc["a / x", "mean"] == pytest.approx(0.7, abs=0.01)
    pd.testing.assert_series_equal(pooled.loc["(missing)"], alone.loc["(missing)"])
    missed = audits[1].by_group.xs("false_negative_rate", level="metric")
    np.testing.assert_allclose(missed["mean"], 1 - pooled["mean"])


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


def rates_of(result, metric):
    return result.to_arviz(metric).posterior["rate"].stack(sample=["chain", "draw"]).to_pandas()


def test_pooling_changes_no_bound_and_fills_in_no_rate(audits):
    alone, pooled = audits
    kept = alone.gaps.columns.drop("mean")
    pd.testing.assert_frame_equal(pooled.gaps[kept], alone.gaps[kept])
    pd.testing.assert_frame_equal(pooled.reasons, alone.reasons)
    counted = ["n", "observed"]
    pd.testing.assert_frame_equal(pooled.by_group[counted], alone.by_group[counted])
    assert pooled.by_group.loc["b / y", "false_positive_rate"].drop("n").isna().all()
    assert pooled.against_reference.loc["b / y", "false_positive_rate"].isna().all()


def test_the_models_gaps_are_those_of_its_draws(audits):
    pooled = audits[1]
    selection = rates_of(pooled, "selection_rate")
    widest = np.ptp(rates_of(pooled, "true_positive_rate").to_numpy(), axis=0)
    either = np.maximum(widest, np.ptp(rates_of(pooled, "false_positive_rate").to_numpy(), axis=0))
    ratio = selection.min() / selection.max()
    for name, draws, is_past in [
        ("equal_opportunity", widest, widest > 0.05),
        ("equalized_odds", either, either > 0.05),
        ("impact_ratio", ratio, ratio < 0.8),
    ]:
        expected = [draws.mean(), *np.quantile(draws, [0.05, 0.95]), is_past.mean()]
        assert pooled.gaps.loc[name, MODEL].tolist() == pytest.approx(expected)
        assert 0 < is_past.mean() < 1


def test_every_table_has_the_same_pooled_rates(audits):
    alone, pooled = audits
    draws = rates_of(pooled, "selection_rate")
    means = pooled.by_group["mean"].xs("selection_rate", level="metric")[draws.index]
    np.testing.assert_allclose(means, draws.mean(axis=1))

    hiring = pooled.selection.loc[draws.index]
    np.testing.assert_allclose(hiring["selection_rate"], means)
    np.testing.assert_allclose(hiring["impact_ratio"], means / means.max())
    assert hiring["below_four_fifths"].tolist() == (means < 0.8 * means.max()).tolist()
    for column, as_counted in alone.selection.items():
        name = column if column in ("n", "selected") else f"observed_{column}"
        pd.testing.assert_series_equal(pooled.selection[name], as_counted, check_names=False)

    against = pooled.against_reference.xs("selection_rate", level="metric")
    np.testing.assert_allclose(against["difference"], means - means[pooled.reference])
    np.testing.assert_allclose(against["ratio"], means / means[pooled.reference])
    reference = draws.loc[pooled.reference]
    for name, contrast in [("difference", draws - reference), ("ratio", draws / reference)]:
        assert (contrast.loc["b / y"] < against.loc["b / y", f"{name}_lower"]).mean() == (
            pytest.approx(0.025, abs=0.002)
        )
        assert (contrast.loc["b / y"] > against.loc["b / y", f"{name}_upper"]).mean() == (
            pytest.approx(0.025, abs=0.002)
        )

    assert pooled.overall is pooled
    by_first = pooled.by_column["first"]
    found = by_first.selection["selection_rate"]
    np.testing.assert_allclose(found, rates_of(by_first, "selection_rate").mean(axis=1))
    assert "spread" in by_first.to_arviz().posterior


def test_json_and_the_report_have_the_models_figures(pooled_run):
    result, found, _ = pooled_run
    assert found["pooling"] is True
    assert found["pooling_settings"] == {"prior_scale": 1, "target_accept": 0.95}
    for view, audit in [(found, result), (found["by_column"]["first"], result.by_column["first"])]:
        for name in GAPS:
            figures = [view["gaps"][name][column] for column in MODEL]
            assert figures == pytest.approx(audit.gaps.loc[name, MODEL].tolist())
    for detail in Detail:
        table = tables_with(MODEL[-1], result.findings(), detail)[0]
        pd.testing.assert_frame_equal(table.frame, result.gaps[MODEL])


def tables_with(column, findings, detail=Detail.REPORT):
    blocks = [block for _, blocks in findings.shown(detail) for block in blocks]
    return [each for each in blocks if isinstance(each, Table) and column in each.frame]


def test_a_report_hides_what_the_model_says_of_a_tiny_group(audits):
    findings = audits[1].findings(hide_under=5)
    assert (tables_with(MODEL[-1], findings)[0].frame == HIDDEN).all(axis=None)
    hiring = [each.frame for each in tables_with("selection_rate", findings)[:2]]
    for frame in hiring:
        assert (frame.loc["b / y"].drop("n") == HIDDEN).all()
    assert findings.settings["seed"] == HIDDEN


def test_effects_and_contrasts_have_the_users_names_and_add_up(audits):
    posterior = audits[1].to_arviz().posterior
    assert posterior["term"].values.tolist() == ["first", "chain_column", "group"]
    log_odds = (
        posterior["intercept"]
        + posterior["first_effect"].sel(first="b")
        + posterior["chain_column_effect"].sel(chain_column="y")
        + posterior["group_effect"].sel(group="b / y")
    )
    np.testing.assert_allclose(special.expit(log_odds), posterior["rate"].sel(group="b / y"))
    assert audits[1].reference == "a / x"
    effects = posterior["first_effect"]
    np.testing.assert_allclose(
        posterior["first_contrast"].sel(first_pair="c - a"),
        effects.sel(first="c") - effects.sel(first="a"),
    )


def test_arviz_summarises_one_metric(audits):
    from subjfair.mcmc.containers import az

    for result in audits:
        summary = az.summary(result.to_arviz("true_positive_rate"), round_to="none")
        expected = result.by_group.loc[("a / x", "true_positive_rate"), "mean"]
        assert summary.loc["rate[a / x]", "mean"] == pytest.approx(expected, abs=0.005)
        with pytest.raises(sf.InputError, match="metric"):
            result.to_arviz("height")


def log_evidence(hits, misses, prior_scale):
    """Integrate the model of two groups on a grid: both log odds are normal, given the spread."""
    axis = np.linspace(-8, 8, 321)
    grid = np.stack(np.meshgrid(axis, axis), axis=-1)
    centre = grid.mean(axis=-1)
    apart = grid[..., 0] - grid[..., 1]
    prior = 0
    for spread in stats.halfnorm(scale=prior_scale).ppf((np.arange(100) + 0.5) / 100):
        # The mass of each step, since a small spread is narrower than the grid.
        edges = stats.norm.cdf([apart + 0.025, apart - 0.025], scale=np.sqrt(2) * spread)
        prior += (edges[0] - edges[1]) * stats.norm.pdf(centre, 0, np.sqrt(2.25 + spread**2 / 2))
    likelihood = special.log_expit(grid) @ hits + special.log_expit(-grid) @ misses
    return special.logsumexp(likelihood, b=prior)


def test_loo_is_that_of_leaving_each_person_out_and_integrating_again():
    from subjfair.mcmc.containers import az

    counts = np.array([[30, 2], [20, 8]])  # [hits or misses, group]
    table = totals_of(large=(30, 20, 0, 0), small=(2, 8, 0, 0)).rename(columns={"z": "metric"})
    pooling = sf.Pooling(0.5, 0.9, draws=700, chains=3, max_treedepth=7, init="adapt_diag")
    result = sf.audit(
        None, "d", sensitive_features="metric", counts="w", data=table, pooling=pooling, rng=0
    )
    draws = result.to_arviz()
    assert draws.posterior["metric_column_effect"].shape == (3, 700, 1, 2)

    whole = log_evidence(*counts, 0.5)
    exact = {}
    for row, hit in enumerate([1, 0]):
        for at, group in enumerate(["large", "small"]):
            fewer = counts.copy()
            fewer[row, at] -= 1
            exact[group, hit] = whole - log_evidence(*fewer, 0.5)
    groups = draws.constant_data["case_group"].values
    people = zip(groups, draws.observed_data["hits"].values, strict=True)
    expected = [exact[person] for person in people]
    loo = az.loo(draws, pointwise=True)
    found = loo.elpd_i if hasattr(loo, "elpd_i") else loo.loo_i
    assert len(expected) == counts.sum()
    # The least sure point, a hit in the small group, has a Monte Carlo error of about 0.025.
    np.testing.assert_allclose(found, expected, atol=0.1)
    in_sample = np.log(np.exp(draws.log_likelihood["hits"]).mean(["chain", "draw"]))
    assert np.abs(in_sample - expected).max() > 0.1


@pytest.fixture(scope="module")
def flattened():
    """A prior that makes all rates equal, where one group is singled out."""
    table = totals_of(a=(2500, 2500, 0, 0), b=(2100, 2900, 0, 0), small=(1, 3, 0, 0))
    options = {
        "sensitive_features": "z",
        "counts": "w",
        "promises": [sf.Ratio(), sf.Gap("demographic_parity"), sf.Share(at_most=0.9)],
        "pooling": sf.Pooling(prior_scale=1e-9, draws=300, tune=150),
        "assume": "groups_alike",
        "rng": 0,
    }
    return sf.audit(None, "d", data=table, **options)


def test_no_prior_clears_a_gap_or_explains_one_away(flattened):
    assert flattened.gaps[MODEL[-1]].iloc[:2].tolist() == [0, 0]
    assert flattened.gaps["verdict"].tolist() == ["undecided", "exceeds", "within"]
    assert flattened.gaps.loc["impact_ratio", "lower"] < 0.8
    assert flattened.selection["observed_below_four_fifths"].tolist() == [False, False, True]
    (alike,) = (each for each in flattened.assumptions if each.code == "groups_alike")
    assert alike.sign
    assert json.loads(as_json(flattened.findings()))["gaps"]["share_selected"][MODEL[-1]] is None


def test_pooled_rates_give_the_total_away_so_a_second_group_is_hidden(flattened):
    assert flattened.selection["selection_rate"].tolist() == pytest.approx([0.46] * 3, abs=0.002)
    assert len(flattened.findings(hide_under=5).hidden.groups) == 2
