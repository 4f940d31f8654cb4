"""Survey weights, copies and panels make a belief no surer than its people can."""

import pickle

import numpy as np
import pandas as pd
import pytest
import xarray as xr
from scipy import stats

import subjfair as sf
from tests.certified.populations import population, true_gap

COLUMNS = ["income", "history"], "repaid", "group"
PEOPLE = sf.datasets.make_lending(2000, rng=0).rename_axis("customer_id").reset_index()
OTHERS = sf.datasets.make_lending(2000, rng=1).assign(customer_id=np.arange(2000, 4000))
PANEL = PEOPLE.merge(pd.DataFrame({"month": range(6)}), how="cross")


def fit(data, **options):
    return sf.DirichletNetwork().fit(*COLUMNS, data=data, **options)


@pytest.mark.parametrize(
    ("data", "options"),
    [
        (PANEL, {}),
        (PANEL.rename(columns={"customer_id": "who"}), {"clusters": "who"}),
        (pd.concat([PEOPLE.drop(columns="customer_id").assign(age=np.arange(2000) / 7)] * 3), {}),
        (PEOPLE.assign(w=100), {"weights": "w"}),
        (PEOPLE.assign(w=0.01), {"weights": "w"}),
    ],
    ids=["panel", "clusters", "copies", "large weights", "small weights"],
)
def test_each_person_counts_once(data, options):
    xr.testing.assert_allclose(fit(data, **options).counts, fit(PEOPLE).counts)


def test_counts_are_people_and_a_sign_can_be_overruled():
    assert fit(PEOPLE.assign(n=3), counts="n").counts.sum() == 6000
    belief = fit(PANEL, assume="independent_rows")
    assert belief.counts.sum() == 12_000
    assert sf.certified_rule(belief).certificate.overruled == ("independent_rows",)


@pytest.mark.slow
def test_a_posterior_is_as_wide_as_samples_vary_where_the_heavy_rows_are_unusual():
    rng = np.random.default_rng(0)
    means, spreads = [], []
    for _ in range(100):
        rare = rng.random(1000) < 0.02  # Each of them stands for ten times as many.
        outcome, group = rng.integers(2, size=(2, 1000))
        belief = sf.DirichletNetwork().fit(rare, outcome, group, weights=np.where(rare, 500.0, 50))
        share = belief.draws(100, rng=rng).sel(cell=True).sum(["outcome", "group"])
        means.append(share.mean())
        spreads.append(share.std())
    # A deviation among 100 samples is known to 7%.
    assert np.mean(spreads) == pytest.approx(np.std(means), rel=0.3)


@pytest.mark.slow
@pytest.mark.filterwarnings("ignore:.*(nearly constant|so few cases)")
@pytest.mark.parametrize("design", ["weights", "panel"])
def test_a_certificate_holds_under_weights_and_in_a_panel_whose_features_change(design):
    joint, runs = population(), 12
    broken = 0
    for seed in range(runs):
        rng = np.random.default_rng(seed)
        people = rng.choice(joint.size, 600, p=joint.ravel())
        x, y, z = np.unravel_index(people, joint.shape)
        if design == "weights":
            options = {"weights": rng.integers(50, 150, 600)}
        else:
            x, y, z, who = np.repeat([x, y, z, np.arange(600)], 12, axis=1)
            fresh = (joint.cumsum(0) / joint.sum(0))[:, y, z] < rng.random(len(x))
            x = np.where(rng.random(len(x)) < 0.1, fresh.sum(axis=0), x)
            options = {"clusters": who}
        rule = sf.certified_rule(sf.DirichletNetwork().fit(x, y, z, **options), rng=seed)
        broken += true_gap(rule.table.to_numpy(), joint) > 0.05
    assert broken <= stats.binom.ppf(1 - 1e-3, runs, 0.05)


def test_an_oversampled_group_keeps_the_worth_of_its_own_rows():
    minority = PEOPLE["group"].eq("minority")
    weighted = fit(PEOPLE.assign(w=np.where(minority, 10.0, 100.0)), weights="w")
    assert weighted.counts.sel(group="minority").sum() == pytest.approx(minority.sum() / 10)
    free = {"criterion": "demographic_parity", "tolerance": 1}
    gaps = [sf.certified_rule(b, **free).certificate.gaps.iloc[0] for b in (weighted, fit(PEOPLE))]
    widths = [gap["upper"] - gap["lower"] for gap in gaps]
    assert widths[0] == pytest.approx(widths[1], rel=0.25)


def test_the_rows_survive_a_file_a_pickle_and_an_update(tmp_path):
    weight = np.random.default_rng(0).uniform(50, 150, 4000)
    everyone = pd.concat([PEOPLE, OTHERS], ignore_index=True).assign(w=weight)
    everyone.loc[3990:, "income"] = "high"
    first, second = everyone[everyone["income"] != "high"], everyone[everyone["income"] == "high"]
    belief = fit(first, weights="w")
    belief.save(tmp_path / "belief.json")
    for same in (sf.load(tmp_path / "belief.json"), pickle.loads(pickle.dumps(belief))):
        later = same.update(*COLUMNS, data=second, weights="w")
        xr.testing.assert_allclose(later.counts, fit(everyone, weights="w").counts)


def test_a_sampled_belief_is_not_updated_by_a_weight_as_by_so_many_people():
    worlds = sf.SampledBelief(fit(OTHERS).draws(20, rng=0))
    plain = worlds.update(*COLUMNS, data=PEOPLE)
    for other in (
        worlds.update(*COLUMNS, data=PEOPLE.assign(w=100), weights="w"),
        worlds.update(*COLUMNS, data=PANEL),
    ):
        np.testing.assert_allclose(other.weights, plain.weights)


@pytest.mark.parametrize(
    "again",
    [
        PEOPLE[[*COLUMNS[0], *COLUMNS[1:]]].sample(frac=1, random_state=0, ignore_index=True),
        pd.concat([PEOPLE.tail(200), OTHERS.set_index("customer_id")]).drop(columns="customer_id"),
        PEOPLE.assign(repaid=OTHERS["repaid"]).sample(500, random_state=0, ignore_index=True),
    ],
    ids=["the same rows", "some of them, by their index", "the same people, by their ids"],
)
def test_an_update_refuses_people_whom_the_belief_has_seen(again):
    with pytest.raises(sf.InputError) as refusal:
        fit(PEOPLE).update(*COLUMNS, data=again)
    assert refusal.value.code == "independent_rows"
    later = fit(PEOPLE).update(*COLUMNS, data=again, assume="independent_rows")
    assert later.counts.sum() == len(PEOPLE) + len(again)


@pytest.mark.parametrize("order", [None, ["group", "repaid", "income"]])
def test_other_people_may_be_numbered_and_sorted_alike(order):
    first, second = (
        (rows.sort_values(order, ignore_index=True) if order else rows).assign(id=range(2000))
        for rows in (PEOPLE, OTHERS)
    )
    assert fit(first).update(*COLUMNS, data=second).counts.sum() == 4000


def test_fractions_do_not_say_how_many_people_back_a_certificate():
    belief = sf.DirichletNetwork().fit_counts(fit(PEOPLE).counts * 10.25)
    with pytest.raises(sf.InputError) as refusal:
        sf.certified_rule(belief)
    assert refusal.value.code == "independent_rows"
