"""The two theorems, against enumeration and against plain simulation."""

import itertools

import numpy as np
import pytest
from scipy import stats

import subjfair as sf
from subjfair.rules.certified.cutoffs.ranks import Box
from subjfair.rules.certified.cutoffs.sequence import passes_exactly
from subjfair.rules.certified.limits import Limits
from tests.certified.terms import terms_of
from tests.cutoffs.scores import applicants, fit, most_misses, true_rates, true_ratio

pytestmark = pytest.mark.filterwarnings("ignore::subjfair.SubjfairWarning")


def passes(terms, hits, sizes):
    hits, sizes = np.array(hits, float), np.array(sizes, float)
    limits, risk = Limits.of(terms, terms.promises), 1 - terms.credibility
    return passes_exactly(np.append(sizes - hits, hits), np.tile(sizes, 2), limits, risk)


@pytest.mark.parametrize("promise", [sf.Ratio(at_least=0.5), sf.Gap("demographic_parity", 0.4)])
def test_the_exact_test_never_passes_more_often_than_its_risk(promise):
    sizes, terms = (24, 36), terms_of(promise, credibility=0.9)
    outcomes = itertools.product(*(range(n + 1) for n in sizes))
    passed = np.reshape([passes(terms, hits, sizes) for hits in outcomes], np.add(sizes, 1))
    high = np.linspace(0.001, 1, 400)
    low = 0.5 * high if isinstance(promise, sf.Ratio) else high - 0.4
    worst = 0
    for rates in ((high[low >= 0], low[low >= 0]), (low[low >= 0], high[low >= 0])):
        first, second = (
            stats.binom.pmf(np.arange(n + 1), n, rate[:, None])
            for n, rate in zip(sizes, rates, strict=True)
        )
        worst = max(worst, np.einsum("ri,ij,rj->r", first, passed, second).max())
    assert 0.02 < worst <= 0.1


def test_on_many_rows_the_exact_test_is_as_sharp_as_the_normal_one():
    n, terms = 100_000, terms_of(sf.Ratio())
    sd = np.sqrt((0.64 * 0.25 + 0.24) / n)
    found = [passes(terms, [n / 2, round(n * (0.4 + z * sd))], [n, n]) for z in (1.6, 1.75)]
    assert found == [False, True]


def test_a_budget_is_tested_by_clopper_and_pearson():
    largest = int(stats.binom.ppf(0.05, 500, 0.3)) - 1
    terms = terms_of(sf.Share(at_most=0.3))
    assert [passes(terms, [k], [500]) for k in (largest, largest + 1)] == [True, False]


def brackets(box, rng, draws=40_000):
    """Return the order statistics of uniform numbers on either side of each range."""
    ends = []
    for fewest, most, n in zip(*(each.astype(int) for each in box), strict=True):
        ordered = np.pad(np.sort(rng.random((draws, n))), [(0, 0), (1, 0)])
        ends.append(np.column_stack([ordered, np.ones(draws)])[:, [fewest, most + 1]])
    return np.transpose(ends, (2, 0, 1))


@pytest.mark.parametrize(
    "box", [([40, 25], [42, 27], [80, 50]), ([75, 47, 28], [80, 49, 30], [80, 50, 30])]
)
@pytest.mark.parametrize("promise", [sf.Ratio(at_least=0.75), sf.Gap("demographic_parity", 0.2)])
def test_the_risk_of_a_box_is_the_sum_over_pairs(box, promise):
    box = Box(*np.array(box, float))
    low, high = brackets(box, np.random.default_rng(0))
    ratio = isinstance(promise, sf.Ratio)
    pairs = itertools.permutations(range(len(low)), 2)
    risk = sum(np.mean(low[a] < (0.75 * high[b] if ratio else high[b] - 0.2)) for a, b in pairs)
    error = 4.5 * np.sqrt(2 * risk / 40_000)
    assert risk - error < box.alpha(terms_of(promise, len(low))) < 1.06 * risk + error


@pytest.mark.parametrize("promise", [sf.Share(at_most=0.4), sf.Share(at_least=0.22)])
def test_the_risk_of_a_budget_covers_unknown_group_sizes(promise):
    alone = Box(*np.array([[58], [60], [200]], float))
    limit, ends = promise.stated, (stats.beta(61, 140).sf, stats.beta(58, 143).cdf)
    exact = ends[promise.at_least > 0](limit)
    assert exact <= alone.alpha(terms_of(promise)) <= 1.2 * exact

    box = Box(*np.array([[60, 10], [60, 10], [120, 100]], float))
    low, high = brackets(box, np.random.default_rng(0))
    for first in stats.beta(120, 100).ppf([0.01, 0.99]):
        parts = [first, 1 - first]
        risk = np.mean((parts @ high > promise.at_most) | (parts @ low < promise.at_least))
        assert risk <= box.alpha(terms_of(promise))


@pytest.mark.slow
@pytest.mark.parametrize(
    "options",
    [
        {"group_aware": True},
        {"group_aware": True, "step": 0.25},
        {"group_aware": True, "exact": False},
        {},
        {"exact": False},
    ],
    ids=str,
)
def test_four_fifths_is_kept_as_often_as_promised_and_is_not_far_off(options):
    runs, options = 120, {"credibility": 0.8, **options}
    step = options.pop("step", None)
    rules = (fit(*applicants(1500, seed, step=step), rng=seed, **options) for seed in range(runs))
    ratios = np.array([*map(true_ratio, rules)])
    assert (ratios < 0.8).sum() <= most_misses(runs, 0.2)
    assert np.median(ratios) < 0.9


@pytest.mark.slow
def test_three_groups_keep_a_ratio_and_a_budget_together():
    runs, shares, kept = 60, (0.4, 0.3, 0.3), []
    for seed in range(runs):
        promises = [sf.Ratio(), sf.Share(at_most=0.4)]
        cases = applicants(5000, seed, shares)
        rule = fit(*cases, promises=promises, group_aware=True, credibility=0.8, rng=seed)
        assert rule.certificate.basis == "theorem"
        assert true_rates(rule) @ shares > 0.35
        kept.append(true_ratio(rule) >= 0.8 and true_rates(rule) @ shares <= 0.4)
    assert runs - sum(kept) <= most_misses(runs, 0.2)
