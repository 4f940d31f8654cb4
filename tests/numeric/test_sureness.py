"""The bounds miss no more often than they say. Low credibilities make misses quick to count."""

import numpy as np
import pytest
from scipy.stats import beta, norm

import subjfair as sf
from subjfair.auditing.numeric.margins import GroupFigure
from subjfair.auditing.numeric.samples import MeanEvidence, SortedSample, quantile_figures
from subjfair.auditing.rankings.band import CutoffBand, least_rate
from subjfair.auditing.rankings.quality import auc_figure
from subjfair.auditing.rankings.verdicts import CutoffJudge
from subjfair.promises.labels import read_labels
from tests.numeric.people import assert_rare

PARITY, LABELS = sf.Gap("demographic_parity"), read_labels(None, [0, 1], None, 1)


def sample(values):
    return SortedSample(np.sort(values), np.ones(len(values)))


def band_of(groups, credibility):
    everyone, ones = sample(np.concatenate(groups)), np.ones(len(groups))
    return CutoffBand(everyone, [[*map(sample, groups)]], LABELS, ones, 1, credibility)


@pytest.mark.parametrize("promise", [PARITY, sf.Ratio()])
def test_the_band_holds_at_every_cut_off_at_once(promise):
    rng, cutoffs = np.random.default_rng(0), np.linspace(-2, 2, 80)
    high, low = norm.sf(cutoffs), norm.sf(cutoffs + 0.4)
    truth, missed = promise.distance(high, low), []
    for _ in range(300):
        band = band_of([rng.normal(0, 1, 1500), rng.normal(-0.4, 1, 1000)], 0.8)
        _, lower, upper = band.at(promise, cutoffs)
        missed.append(((truth < lower) | (truth > upper)).any())
    assert_rare(missed, 0.2)


@pytest.mark.parametrize("steps", [5, 10**9])
def test_many_like_groups_and_tiny_ones_do_not_exceed_by_chance(steps):
    rng = np.random.default_rng(0)
    groups = ([rng.integers(steps, size=n) for n in [1, 3, *[600] * 10]] for _ in range(100))
    cutoffs = np.linspace(0, steps, 30)
    assert_rare([band_of(each, 0.9).at(PARITY, cutoffs)[1].any() for each in groups], 0.1)


def test_a_top_share_is_bounded_for_the_populations_own_cut_off():
    # Just over half are in the first group, so the top half is nearly all of it and nobody else.
    # A sample's top half often reaches into the second, where the ratio is no longer 0.
    rng, missed = np.random.default_rng(0), []
    for first in rng.binomial(4000, 0.502, 60):
        band = band_of([1 + rng.random(first), rng.random(4000 - first)], 0.95)
        missed.append(CutoffJudge(band, [sf.Ratio()], 1, False).top([0.5])["lower"].iloc[0] > 0)
    assert_rare(missed, 0.05)


@pytest.mark.parametrize("risk", [0.02, 1e-4, 1e-9])
def test_the_quick_limit_is_just_under_clopper_and_pearsons(risk):
    hits, misses = np.meshgrid(*[np.geomspace(1, 1e7, 60).round()] * 2)
    exact, rate = beta.ppf(risk, hits, misses + 1), hits / (hits + misses)
    widened = (rate - least_rate(hits, misses, risk)) / (rate - exact)
    assert 1 - 1e-6 <= widened.min() <= widened.max() < 1.3


@pytest.mark.parametrize("end", [0, 1])
def test_a_means_limit_is_the_bayesian_bootstraps_with_a_case_at_the_end(end):
    rng, values = np.random.default_rng(0), np.linspace(0, 0.9, 40) ** 8
    drawn = rng.dirichlet(np.ones(41), 40_000) @ np.append(values, end)
    errors = values - values.mean()
    limit = MeanEvidence(40, values.mean(), *(np.mean(errors**k) for k in (2, 3))).limit(end, 0.05)
    assert np.mean(drawn > limit if end else drawn < limit) == pytest.approx(0.05, abs=0.01)


@pytest.mark.parametrize(("n", "stray"), [(400, 0.3), (15, 0.05)])
def test_an_aucs_limits_hold_even_where_a_small_sample_looks_perfect(n, stray):
    # A stray case of either outcome is ranked past all of the other's.
    rng, truth, found = np.random.default_rng(0), (1 - stray) ** 2, []
    for _ in range(500):
        low, high = rng.random((2, n)) < stray
        cells = [sample(np.where(low, 3, 1))], [sample(np.where(high, 0, 2))]
        found.append(auc_figure(*cells, np.ones(1)).limits(0.1))
    assert_rare(np.array(found)[:, 0, 0] > truth, 0.1)
    assert_rare(np.array(found)[:, 1, 0] < truth, 0.1)


@pytest.mark.parametrize("means", [[0] * 8, [0, 5]])
def test_a_gaps_bounds_allow_for_the_number_of_pairs(means):
    def gap(seen):
        figure = GroupFigure(seen, seen, lambda r: (seen + norm.ppf(r), seen - norm.ppf(r)))
        return figure.gap(len(means), 0.9)

    _, lower, upper = np.transpose([*map(gap, np.random.default_rng(0).normal([means] * 500))])
    assert_rare(lower > np.ptp(means), 0.1)
    assert_rare(upper < np.ptp(means), 0.1)


def test_medians_that_jump_between_ties_in_both_groups_are_still_bounded():
    # Both true medians are 1 from a tie at 0, where each sample's is nearly half the time.
    rng, upper = np.random.default_rng(0), []
    for up, down in 1.0 * (rng.random((400, 2, 401)) < 0.501):
        median = quantile_figures([sample(up), sample(-down)], np.ones(2))["median"]
        upper.append(median.gap(2, 0.95)[2])
    assert_rare(np.array(upper) < 2, 0.05)


def test_a_long_tail_that_most_samples_miss_is_not_cleared():
    rng, z, upper = np.random.default_rng(0), np.arange(200) % 2, []
    for amounts in z * rng.lognormal(0, 2, (150, 200)):
        result = sf.audit_amounts(None, amounts, sensitive_features=z, credibility=0.9)
        upper.append(result.gaps.loc["mean", "upper"])
    assert_rare(np.array(upper) < np.exp(2), 0.1)


def test_strata_with_one_case_of_a_noisy_group_still_show_its_noise():
    z, strata = np.arange(1500) % 3 == 0, np.arange(1500) // 3
    amounts = z * np.where(strata % 2, 6, -4) + strata % 7
    gap = sf.audit_amounts(None, amounts, sensitive_features=z, strata=strata).gaps.loc["mean"]
    assert gap["observed"] == pytest.approx(1)
    assert 1 < (gap["upper"] - 1) / (norm.ppf(0.95) * 5 / np.sqrt(500)) < 1.25


def test_the_gap_in_calibration_has_the_normal_bounds_on_many_rows():
    x, z, y = np.indices((2, 2, 2)).reshape(3, -1)
    weights = 10_000 * np.array([7, 3, 7, 3, 5, 5, 3, 7])
    result = sf.audit_scores(y, x, sensitive_features=z, sample_weight=weights)
    observed, lower, upper, _ = result.gaps.loc["calibration_by_bin"]
    # Two bins and two ways round share the lower bound's risk.
    reach = norm.ppf([0.05 / 4, 0.95]) * np.sqrt((0.25 + 0.21) / 100_000)
    assert [lower - observed, upper - observed] == pytest.approx(reach, rel=0.01)
