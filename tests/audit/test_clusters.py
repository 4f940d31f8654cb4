"""One person's rows count as one draw from the population."""

import duckdb
import numpy as np
import pandas as pd
import polars as pl
import pytest
from scipy import stats

import subjfair as sf
from subjfair.tables.clusters import Clusters
from tests.audit.rows import audit_of, rows_of, run_json

PEOPLE = rows_of(a=(40, 20, 15, 45), b=(20, 25, 10, 35)).rename_axis("id").reset_index()
PEOPLE["band"] = PEOPLE["id"] % 2
FIVE_TIMES = PEOPLE.loc[PEOPLE.index.repeat(5)]
BOUNDS = ["observed", "mean", "lower", "upper"]


@pytest.mark.parametrize("engine", [pd.DataFrame, pl.from_pandas, duckdb.from_df])
def test_five_copies_of_each_person_show_what_one_does(engine):
    given = {"sensitive_features": ["z", "band"], "rng": 0}
    once = sf.audit("y", "d", data=PEOPLE, **given)
    copied = sf.audit("y", "d", data=engine(FIVE_TIMES), clusters="id", **given)
    for first, second in [(once, copied), (once.by_column["z"], copied.by_column["z"])]:
        pd.testing.assert_frame_equal(first.by_group[BOUNDS], second.by_group[BOUNDS])
        pd.testing.assert_frame_equal(first.gaps, second.gaps)
        more = second.reasons["more_rows"] / first.reasons["more_rows"]
        assert more.dropna().between(4, 6).all()
    assert "210 people" in copied.describe()


def test_the_command_takes_clusters(tmp_path):
    FIVE_TIMES.to_csv(tmp_path / "cases.csv", index=False)
    found = run_json(tmp_path / "cases.csv", "--clusters", "id")["gaps"]
    expected = audit_of(PEOPLE).gaps["upper"].to_dict()
    assert {name: gap["upper"] for name, gap in found.items()} == pytest.approx(expected)


def test_a_row_with_no_cluster_is_refused():
    with pytest.raises(sf.InputError, match="'id' is missing in 1 of 210 rows"):
        audit_of(PEOPLE.assign(id=PEOPLE["id"].mask(PEOPLE["id"] == 3)), clusters="id")


def busy_people(rng, n=400):
    """Those with many rows are the ones selected. Both groups have the same true rate."""
    busy = rng.random(n) < 0.05
    person = np.repeat(np.arange(n), np.where(busy, 10, 1))
    return busy[person].astype(int), person % 2, person


def rivals(rng, n=200):
    """Each cluster is two applicants for one job, one from each group."""
    first = rng.integers(2, size=n)
    return np.r_[first, 1 - first], np.repeat([0, 1], n), np.tile(np.arange(n), 2)


@pytest.mark.slow
@pytest.mark.parametrize("draw", [busy_people, rivals])
def test_a_gap_is_seldom_found_where_there_is_none(draw):
    rng, runs, found = np.random.default_rng(0), 150, np.zeros(2)
    for _ in range(runs):
        decisions, groups, clusters = draw(rng)
        given = {"sensitive_features": groups, "promises": sf.Gap("demographic_parity", 1)}
        both = (sf.audit(None, decisions, clusters=c, rng=0, **given) for c in (clusters, None))
        found += [result.gaps["lower"].item() > 0 for result in both]
    assert found[0] <= stats.binom.ppf(1 - 1e-4, runs, 0.05)
    assert found[1] > found[0]


def test_the_design_effect_is_the_ratio_of_the_true_variances():
    rng = np.random.default_rng(0)
    rates, effects, sizes = [], [], []
    for _ in range(2000):
        selected, _, person = busy_people(rng, n=1000)
        people = Clusters.of(person, 0 * person, 1)
        effects.append(people.design_effect(np.ones(len(person)), selected).item())
        rates.append(selected.mean())
        sizes.append(len(person))
    if_independent = np.mean(rates) * (1 - np.mean(rates)) / np.mean(sizes)
    # Kish's effect is 4.1 here, and the true one 6.9. The variance is known to about 3%.
    assert np.mean(effects) == pytest.approx(np.var(rates) / if_independent, rel=0.15)
