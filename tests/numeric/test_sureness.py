"""The bounds miss no more often than they say. Low credibilities make misses quick to count."""

import warnings

import numpy as np
import pytest
from scipy.stats import beta, norm

import subjfair as sf
from subjfair.auditing.numeric.figures import GroupFigure
from subjfair.auditing.numeric.samples import MeanEvidence, quantile_figures
from subjfair.auditing.scores.band import CutoffBand, least_rate
from subjfair.auditing.scores.quality import ScoreBins, auc_figure
from subjfair.auditing.scores.verdicts import CutoffJudge
from subjfair.measures.sorted_sample import SortedSample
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


@pytest.mark.slow
def test_a_long_tail_that_most_samples_miss_is_not_cleared():
    rng, z, upper = np.random.default_rng(0), np.arange(200) % 2, []
    for amounts in z * rng.lognormal(0, 2, (150, 200)):
        result = sf.audit_amounts(None, amounts, sensitive_features=z, credibility=0.9)
        upper.append(result.gaps.loc["mean", "upper"])
    assert_rare(np.array(upper) < np.exp(2), 0.1)


@pytest.mark.filterwarnings("ignore:Many more rows are exact copies")
def test_strata_with_one_case_of_a_noisy_group_still_show_its_noise():
    z, strata = np.arange(1500) % 3 == 0, np.arange(1500) // 3
    amounts = z * np.where(strata % 2, 6, -4) + strata % 7
    gap = sf.audit_amounts(None, amounts, sensitive_features=z, strata=strata).gaps.loc["mean"]
    assert gap["observed"] == pytest.approx(1)
    assert 1 < (gap["upper"] - 1) / (norm.ppf(0.95) * 5 / np.sqrt(500)) < 1.25


def test_the_gap_in_calibration_has_the_normal_bounds_on_many_rows():
    x, z, y = np.indices((2, 2, 2)).reshape(3, -1)
    weights = 10_000 * np.array([7, 3, 7, 3, 5, 5, 3, 7])
    result = sf.audit_scores(y, x, sensitive_features=z, counts=weights)
    observed, lower, upper, _ = result.gaps.loc["calibration_by_bin"]
    # Two bins and two ways round share the lower bound's risk.
    reach = norm.ppf([0.05 / 4, 0.95]) * np.sqrt((0.25 + 0.21) / 100_000)
    assert [lower - observed, upper - observed] == pytest.approx(reach, rel=0.01)


def test_a_stratum_where_a_group_has_two_cases_may_hide_a_gap():
    # A seventh of everyone is in the second stratum. Half of the second group there would be
    # charged, but a quarter of the samples look like this one.
    z, strata, amounts = [0, 0, 1, 1, 0, 1], [0, 0, 0, 0, 1, 1], [0, 1, 0, 1, 0, 0]
    weights = [830, 20, 830, 20, 300, 2]
    result = sf.audit_amounts(None, amounts, sensitive_features=z, strata=strata, counts=weights)
    assert result.gaps.loc["mean", "upper"] > 0.5 * 302 / 2002


def test_strata_with_one_cluster_of_each_group_show_all_their_noise():
    ids, amounts = np.arange(2000), np.random.default_rng(0).random(2000)
    given = {"sensitive_features": ids % 2, "strata": ids // 2}
    alone = sf.audit_amounts(None, amounts, **given)
    for size in (0.001, 20):
        with warnings.catch_warnings(action="ignore", category=sf.SubjfairWarning):
            many = sf.audit_amounts(
                None, amounts, clusters=ids, sample_weight=0 * ids + size, **given
            )
        np.testing.assert_allclose(many.by_group["upper"], alone.by_group["upper"], rtol=1e-3)


def test_the_imagined_case_is_as_heavy_as_the_heaviest_cluster():
    # If each of the ten large clusters differs with chance .2, a tenth of samples show none.
    ids = np.arange(4000)
    z, y, weights = ids % 2, ids // 2 % 2, np.where((ids % 4 == 3) & (ids < 40), 10, 1)
    given = {"sensitive_features": z, "clusters": ids, "sample_weight": weights}
    assert sf.audit_scores(y, y, **given).gaps.loc["auc", "upper"] > 0.2 * 100 / 1090
    nobody = sf.audit_scores(ids == 0, 2 + (ids == 0), **given)
    assert nobody.gaps.loc["demographic_parity", "upper"] > 0.2 * 100 / 2090
    assert nobody.by_group.loc[(1, "base_rate"), "upper"] > 0.2 * 100 / 2090
    bins = sf.audit_scores(ids == 0, 2 + y, **given).gaps.loc["calibration_by_bin"]
    assert bins["upper"] > 0.2 * 100 / 1090
    means = sf.audit_amounts(None, y * (1 - z), **given).by_group
    assert means.loc[(1, "mean"), "upper"] > 0.2 * 100 / 2090


@pytest.mark.parametrize("lower", [False, True])
def test_a_few_large_clusters_at_the_top_of_the_scores_count_as_few(lower):
    # Four to one among five clusters is chance, though 120 to 30 among single rows would not be.
    ids = np.arange(40_000)
    z, weights = np.where(ids < 5, ids == 0, ids % 2), np.where(ids < 5, 30, 1)
    given = {"sensitive_features": z, "clusters": ids, "sample_weight": weights}
    scores = np.where(ids < 5, 11, ids // 2 % 10) * (-1 if lower else 1)
    result = sf.audit_scores(None, scores, lower_is_better=lower, **given)
    assert result.gaps.loc["impact_ratio", "verdict"] == "undecided"


def test_calibration_allows_for_chance_in_the_scores_where_outcomes_are_rare():
    rng, z, lower = np.random.default_rng(0), np.arange(20_000) % 2, []
    for scores in rng.random((60, 20_000)) ** 30:
        cells = [sample(scores[z == group]) for group in (0, 1)]
        everyone, none = sample(scores), [sample(scores[:0])] * 2
        bins = ScoreBins.of([cells, none], everyone, everyone.values, np.ones(2), 1)
        lower.append(bins.figure(bins.expected).gap(2, 0.95)[1])
    assert_rare(np.array(lower) > 0, 0.05)


@pytest.mark.parametrize(("shift", "wrong"), [(0, "exceeds"), (0.12, "within")])
def test_where_groups_lie_in_a_bin_neither_feigns_a_gap_nor_hides_one(shift, wrong):
    # The rate climbs within each tenth of the scores, and the second group lies at its top.
    x, z, y = np.indices((100, 2, 2)).reshape(3, -1)
    rate = 0.3 + 0.04 * (x % 10) - shift * z
    mass = np.where((x % 10 < 5) == z, 2000, 8000) * np.where(y, rate, 1 - rate)
    result = sf.audit_scores(y, x, sensitive_features=z, counts=mass.round())
    assert result.gaps.loc["calibration_by_bin", "verdict"] != wrong


def test_a_limit_that_is_no_number_bounds_nothing():
    seen = np.array([0.0, 1])
    assert GroupFigure(seen, seen, lambda _: (seen * np.nan,) * 2).gap(2, 0.95) == (1, 0, np.inf)
