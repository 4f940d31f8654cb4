"""The bounds and verdicts, against exact enumeration, simulation and closed forms."""

import itertools

import numpy as np
import pandas as pd
import pytest
from scipy import stats

import subjfair as sf
from subjfair.evidence.gaps import proven_gap
from subjfair.promises.promise import Gap, Ratio
from tests.audit.rows import GAPS, audit_of, totals_of


def lower_bound(hits, sizes, ratio=False):
    hits = np.atleast_2d(hits).astype(float)
    hits, sizes = hits[:, None], np.atleast_2d(sizes)[:, None]
    return proven_gap(hits, sizes - hits, Ratio() if ratio else Gap(), 0.95).bound


@pytest.mark.parametrize("ratio", [False, True])
@pytest.mark.parametrize("sizes", [(1, 1), (1, 40), (3, 12), (25, 25)])
def test_the_lower_bound_errs_at_most_one_time_in_twenty_at_any_true_rates(sizes, ratio):
    samples = np.array(list(itertools.product(*(range(n + 1) for n in sizes))))
    bounds = np.array([lower_bound(hits, np.array(sizes), ratio) for hits in samples])
    for rates in itertools.product([0.001, 0.02, 0.1, 0.3, 0.5, 0.8, 0.99], repeat=2):
        gap = 1 - min(rates) / max(rates) if ratio else max(rates) - min(rates)
        assert stats.binom.pmf(samples, sizes, rates).prod(axis=1)[bounds > gap].sum() <= 0.05


def test_fair_coins_on_compas_groups_rarely_exceed_even_a_tolerance_of_zero(compas):
    sizes = pd.crosstab(compas["two_year_recid"], [compas["race"], compas["sex"]]).to_numpy()
    rng = np.random.default_rng(0)
    for cases in (sizes, sizes[1:], sizes.sum(axis=0)):  # The three criteria's denominators.
        assert (
            np.mean([lower_bound(rng.binomial(cases, 0.5), cases) > 0 for _ in range(500)]) <= 0.05
        )


@pytest.mark.parametrize("rate", [0.002, 0.5])
def test_hundreds_of_tiny_groups_do_not_make_a_gap(rate):
    rng = np.random.default_rng(0)
    sizes = np.r_[100_000, rng.integers(1, 6, 200)]
    assert np.mean([lower_bound(rng.binomial(sizes, rate), sizes) > 0 for _ in range(100)]) <= 0.05


def test_two_large_groups_get_the_textbook_bounds():
    gaps = audit_of(totals_of(a=(3000, 2000, 3000, 2000), b=(2500, 2500, 2500, 2500))).gaps
    sd = np.sqrt((0.6 * 0.4 + 0.5 * 0.5) / 10_000)
    parity = gaps.loc["demographic_parity", ["mean", "lower", "upper"]].tolist()
    # From 4,000 draws, a mean is off by 0.016 sd and a 95% quantile by 0.033. The other is exact.
    assert (abs(parity - (0.1 + np.array([0, -1.96, 1.645]) * sd)) / sd < [0.09, 0.05, 0.17]).all()
    log_sd = np.sqrt((0.4 / 0.6 + 0.5 / 0.5) / 10_000)
    expected = 0.5 / 0.6 * np.exp(np.array([0, -1.645, 1.96]) * log_sd)
    ratio = gaps.loc["impact_ratio", ["mean", "lower", "upper"]].tolist()
    assert (abs(np.log(ratio / expected)) / log_sd < [0.09, 0.17, 0.05]).all()


def test_small_groups_match_plain_beta_draws():
    gap = audit_of(totals_of(a=(1, 0, 0, 0), b=(3, 2, 1, 4))).gaps.loc["demographic_parity"]
    beta = np.random.default_rng(1).beta
    n = 200_000
    flat, errors = np.abs(beta(2, 1, n) - beta(5, 7, n)), 4.2 * np.sqrt(1 / 4000 + 1 / n)
    assert gap["mean"] == pytest.approx(flat.mean(), abs=errors * flat.std())
    worst = np.maximum(1 - beta(4, 7, n), beta(5, 6, n) - beta(1, 1, n))
    assert (worst <= gap["upper"]).mean() == pytest.approx(0.95, abs=errors * np.sqrt(0.95 * 0.05))


def test_a_tiny_group_cannot_hide_a_real_gap_or_earn_a_pass():
    fair, unfair, tiny = (9000, 3000, 2000, 9000), (6000, 6000, 900, 9900), (1, 0, 0, 1)
    assert set(audit_of(totals_of(a=fair, b=fair)).gaps["verdict"]) == {"within"}
    assert set(audit_of(totals_of(a=fair, b=fair, c=tiny)).gaps["verdict"]) == {"undecided"}
    result = audit_of(totals_of(a=fair, b=unfair, c=tiny))
    assert set(result.gaps.loc[[*GAPS, "impact_ratio"], "verdict"]) == {"exceeds"}
    reason = result.reasons.loc["equalized_odds"].tolist()
    assert reason[:3] == ["true_positive_rate", "b", "a"]


def test_the_headline_does_not_clear_decisions_that_fail_four_fifths():
    result = audit_of(totals_of(a=(200, 9800, 200, 9800), b=(100, 9900, 100, 9900)))
    headline = result.describe().splitlines()[0]
    assert "is within the tolerance" in headline
    assert "The impact ratio for the decision 1 is below four fifths." in headline
    assert "lower for b than for a" in headline


def test_an_observed_gap_past_the_tolerance_is_never_within():
    gaps = audit_of(totals_of(a=(1, 0, 1, 0), b=(0, 1, 0, 1)), tolerance=0.95).gaps
    assert set(gaps.loc[GAPS, "verdict"]) == {"undecided"}


@pytest.mark.parametrize(
    ("small", "settled"),
    [
        # This forecast draws from a seed of the audit's own, and would move by 15% with another.
        pytest.param((25, 25, 25, 25), "within", marks=pytest.mark.fixed_seed),
        ((30, 20, 30, 20), "exceeds"),
    ],
)
def test_the_rows_asked_for_settle_the_verdict_and_half_do_not(small, settled):
    def with_more(rows):
        grown = np.round(np.array(small) * (1 + rows / sum(small)))
        return audit_of(totals_of(large=[50_000] * 4, small=grown))

    reason = with_more(0).reasons.loc["demographic_parity"]
    assert reason["group"] == "small"
    verdicts = [with_more(f * reason["more_rows"]).gaps["verdict"].iloc[0] for f in (0.5, 1.25)]
    assert verdicts == ["undecided", settled]


def test_the_limiting_group_is_the_one_short_of_the_cases_that_count():
    result = audit_of(totals_of(few_rows=(50, 50, 50, 50), few_positives=(3, 3, 500, 500)))
    assert result.reasons.loc[GAPS, "group"].tolist() == ["few_rows", *["few_positives"] * 2]


def test_a_gap_on_the_limit_may_never_settle():
    # With the prior's rows the expected selection rates are exactly 0.5 and 0.55.
    result = audit_of(totals_of(a=(49, 49, 49, 49), b=(54, 44, 54, 44)))
    assert result.reasons.loc["demographic_parity", "more_rows"] == np.inf
    assert "may never settle" in result.describe()


@pytest.mark.slow
def test_simulation_based_calibration():
    """Rates drawn from the prior fall below, inside and above the intervals as often as claimed."""
    rng = np.random.default_rng(0)
    places, covered = [], []
    for _ in range(25):
        truth = rng.random((40, 2))  # [group, outcome]
        sizes = rng.choice([1, 2, 5, 30], truth.shape)
        hits = rng.binomial(sizes, truth)
        cells = np.stack([hits[:, 1], (sizes - hits)[:, 1], hits[:, 0], (sizes - hits)[:, 0]], 1)
        table = totals_of(**{f"g{i:02}": row for i, row in enumerate(cells)})
        result = audit_of(table, credibility=0.5, tolerance=1, rng=rng)
        for outcome, metric in enumerate(["false_positive_rate", "true_positive_rate"]):
            rates = result.by_group.xs(metric, level="metric")
            places += [*(truth[:, [outcome]] > rates[["lower", "upper"]].to_numpy()).sum(axis=1)]
        covered.append(np.ptp(truth, axis=0).max() <= result.gaps.loc["equalized_odds", "upper"])
    assert stats.chisquare(np.bincount(places), np.array([1, 2, 1]) * 500).pvalue > 1e-4
    assert stats.binomtest(int(sum(covered)), 25, 0.5, "less").pvalue > 0.001


def test_the_bounds_of_a_gap_cover_its_true_value():
    rng = np.random.default_rng(0)
    truth, groups = np.array([0.30, 0.35, 0.42]), np.repeat([0, 1, 2], [200, 8, 100])
    inside = []
    for _ in range(120):
        decisions = rng.random(len(groups)) < truth[groups]
        gaps = sf.audit(None, decisions, sensitive_features=groups, rng=rng).gaps
        true = [0.12, 0.30 / 0.42]
        inside.append([gaps["lower"] <= true, gaps["upper"] >= true])
    assert np.min(np.mean(inside, axis=0)) >= 0.95 - 3 * np.sqrt(0.05 * 0.95 / 120)
