import numpy as np
import pandas as pd
import pytest
import xarray as xr
from hypothesis import given
from scipy import stats

import subjfair as sf
from subjfair.measures.tables import accuracy_in_and_out_of_sample
from tests.worlds import random_counts, seeds

STRUCTURES = ["full", "y->x->z", "x<-y->z"]


def random_cases(rng, n):
    return pd.DataFrame(
        {
            "one": rng.choice(["a", "b", "c", None], n),
            "two": rng.integers(3, size=n),
            "y": rng.choice(["no", "yes"], n),
            "z": rng.choice(["f", "m", "x"], n),
        }
    )


def fit(cases, structure="full", **options):
    return sf.DirichletNetwork(structure).fit(["one", "two"], "y", "z", cases, **options)


def test_the_mean_of_each_structure_by_hand():
    counts = random_counts(np.random.default_rng(0), (3, 2, 2), 30)
    alpha = counts + 0.5
    xy, xz, yz = alpha.sum(axis=2), alpha.sum(axis=1), alpha.sum(axis=0)
    expected = {
        "full": alpha / 36,
        "y->x->z": np.einsum("xy,xz->xyz", xy / 36, xz / xz.sum(axis=1, keepdims=True)),
        "x<-y->z": np.einsum("xy,yz->xyz", xy / 36, yz / yz.sum(axis=1, keepdims=True)),
    }
    for structure, mean in expected.items():
        belief = sf.DirichletNetwork(structure, prior=6).fit_counts(counts)
        np.testing.assert_allclose(belief.mean(), mean)
        draws = belief.draws(25_000, rng=0)
        assert (abs(draws.mean("draw") - mean) < 5 * draws.std("draw") / np.sqrt(25_000)).all()


@pytest.mark.parametrize("prior", [0.6, 24])
def test_each_entry_of_the_full_network_is_beta(prior):
    counts = np.array([[[0, 0], [3, 0]], [[1, 0], [0, 7]], [[0, 2], [0, 0]]])
    draws = sf.DirichletNetwork(prior=prior).fit_counts(counts).draws(5500, rng=0)
    alpha = (counts + prior / 12).ravel()
    for entry, a in zip(draws.values.reshape(5500, -1).T, alpha, strict=True):
        assert stats.kstest(entry, stats.beta(a, alpha.sum() - a).cdf).pvalue > 1e-4 / 12


def test_a_tiny_prior_still_gives_proper_worlds():
    draws = sf.DirichletNetwork(prior=1e-8).fit_counts(np.zeros((5, 2, 3))).draws(200, rng=0)
    np.testing.assert_allclose(draws.sum(["cell", "outcome", "group"]), 1)


@pytest.mark.parametrize("structure", STRUCTURES)
def test_evidence_is_the_product_of_successive_predictions(structure):
    rng = np.random.default_rng(0)
    network = sf.DirichletNetwork(structure, prior=rng.random((3, 2, 2)) + 0.1)
    counts, total = np.zeros((3, 2, 2)), 0.0
    for case in rng.integers([3, 2, 2], size=(25, 3)):
        total += np.log(network.fit_counts(counts).mean().values[tuple(case)])
        counts[tuple(case)] += 1
    assert network.fit_counts(counts).log_evidence == pytest.approx(total)


@pytest.mark.parametrize("structure", STRUCTURES)
def test_evidence_finds_the_structure_behind_the_data(structure):
    rng = np.random.default_rng(0)
    world = sf.DirichletNetwork(structure, prior=40).fit_counts(np.zeros((4, 3, 3))).draws(1, rng=0)
    counts = rng.multinomial(20_000, world.values.ravel()).reshape(4, 3, 3)
    found = sf.DirichletNetwork().fit_counts(counts).compare_structures()
    assert found.index[0] == structure
    assert found["probability"].iloc[0] > 0.99


@pytest.mark.slow
@pytest.mark.parametrize("structure", STRUCTURES)
@given(seed=seeds)
def test_two_updates_equal_one(structure, seed):
    rng = np.random.default_rng(seed)
    cases, cut = random_cases(rng, 30), rng.integers(1, 15)
    first = fit(cases[:cut], structure)
    before = first.mean()
    stepwise = first.update(["one", "two"], "y", "z", cases[cut:20])
    stepwise = stepwise.update(cases[["two", "one"]][20:], cases["y"][20:], cases["z"][20:])
    xr.testing.assert_allclose(stepwise.mean(), fit(cases, structure).mean())
    assert first.mean().equals(before)


@given(seed=seeds)
def test_a_weight_is_that_many_copies_in_any_order(seed):
    rng = np.random.default_rng(seed)
    cases = random_cases(rng, 20).assign(w=[3, *rng.integers(4, size=19)])
    copies = cases.loc[cases.index.repeat(cases["w"])].sample(frac=1, random_state=rng)
    assert fit(cases, counts="w").mean().equals(fit(copies).mean())


def test_the_default_prior_keeps_a_disparity_in_a_sparse_table():
    # 400 cases over 2,000 cells: group 0 lives in the lower half and group 1 in the upper.
    rng, counts = np.random.default_rng(0), np.zeros((2000, 2, 2))
    for y in range(2):
        for z in range(2):
            counts[1000 * z + rng.choice(1000, 50, replace=False), y, z] += 2

    def gap(prior):
        mean = sf.DirichletNetwork(prior=prior).fit_counts(counts).mean()
        upper = mean[1000:].sum(["cell", "outcome"]) / mean.sum(["cell", "outcome"])
        return float(upper[1] - upper[0])

    assert gap(None) == pytest.approx(100 / 101)
    assert gap(counts.size) < 0.05  # One pseudo-count an entry would erase it.


def test_a_table_of_lone_cases_makes_rules_warn():
    rng = np.random.default_rng(0)
    columns = rng.integers(10, size=(300, 3))
    belief = sf.DirichletNetwork().fit(columns, rng.integers(2, size=300), [0, 1] * 150)
    with pytest.warns(sf.SubjfairWarning, match="look better than it is"):
        sf.bayes_rule(belief)


def test_left_out_accuracy_matches_leaving_each_case_out():
    counts = np.random.default_rng(0).integers(4, size=(30, 3))
    right = 0.0
    for (cell, outcome), n in np.ndenumerate(counts):
        rest = counts[cell] - np.eye(3)[outcome]
        right += n * (rest[outcome] == rest.max()) / (rest == rest.max()).sum()
    expected = counts.max(axis=1).sum() / counts.sum(), right / counts.sum()
    assert accuracy_in_and_out_of_sample(counts) == pytest.approx(expected)


def test_columns_and_bins_survive_a_trip_through_xarray():
    cases = random_cases(np.random.default_rng(0), 200)
    belief = fit(cases, bins={"two": [0.5]})
    expected = sf.dominance_rule(belief).probabilities(cases)
    recounted = sf.DirichletNetwork().fit_counts(belief.counts[::-1])
    for copy in (recounted, sf.SampledBelief(belief.mean().expand_dims("draw"))):
        pd.testing.assert_frame_equal(sf.dominance_rule(copy).probabilities(cases), expected)


def test_labelled_counts_and_priors_are_matched_by_label():
    coords = {"cell": ["b", "a"], "outcome": ["no", "yes"], "group": ["f"]}
    counts = xr.DataArray([[[1], [2]], [[3], [4]]], coords)
    prior = xr.DataArray([[[10], [20]], [[30], [40]]], coords).sortby("cell").T
    mean = sf.DirichletNetwork(prior=prior).fit_counts(counts.T).mean()
    xr.testing.assert_allclose(mean, counts * 11 / 110)


@pytest.mark.parametrize(
    ("make", "message"),
    [
        (lambda: sf.DirichletNetwork("x->y"), "structure must be one of"),
        (lambda: sf.DirichletNetwork(prior=0), "positive"),
        (lambda: sf.DirichletNetwork(prior=np.nan), "missing or infinite"),
        (lambda: sf.DirichletNetwork(prior=np.ones((2, 2, 2))).fit([0], [0], [0]), "shape"),
        (lambda: sf.DirichletNetwork().fit_counts(np.ones((2, 2))), "shaped"),
        (lambda: sf.DirichletNetwork().fit_counts([[[-1]]]), "negative"),
        (
            lambda: sf.DirichletNetwork().fit_counts(np.ones((999, 9, 9))).draws(10**6),
            "at most 617",
        ),
    ],
)
def test_bad_arguments_are_named(make, message):
    with pytest.raises(sf.InputError, match=message):
        make()
