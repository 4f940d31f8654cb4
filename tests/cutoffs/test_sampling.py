"""Survey weights, copies and panels, and the same rows in other tables."""

import json

import duckdb
import numpy as np
import pandas as pd
import polars as pl
import pyarrow as pa
import pytest

import subjfair as sf
from tests.cutoffs.scores import applicants, fit, most_misses, true_ratio

pytestmark = pytest.mark.filterwarnings("ignore:.*nearly constant:subjfair.SubjfairWarning")


def table(n, seed=0, step=None):
    score, repaid, group = applicants(n, seed, step=step)
    return pd.DataFrame({"score": score, "repaid": repaid, "sex": np.array(["m", "f"])[group]})


def from_table(data, **options):
    return fit("score", "repaid", "sex", data=data, group_aware=True, **options)


def assert_same(one, other):
    assert one.cutoffs.to_dict() == other.cutoffs.to_dict()
    assert one.certificate.basis == other.certificate.basis
    pd.testing.assert_frame_equal(one.certificate.gaps, other.certificate.gaps, atol=1e-6)


def width(rule):
    return np.ptp(rule.certificate.gaps.loc["demographic_parity", ["lower", "upper"]])


@pytest.mark.slow
@pytest.mark.parametrize(
    ("step", "options"),
    [(None, {}), (0.02, {}), (0.02, {"sample_weight": "w"}), (0.5, {"clusters": "home"})],
)
def test_one_seed_gives_one_rule_from_every_engine_and_order(step, options):
    rows = table(2000, step=step).assign(w=1 + np.arange(2000) % 7, home=np.arange(2000) // 2)
    shuffled = rows.sample(frac=1, random_state=0)
    expected = from_table(rows, **options)
    for data in (shuffled, pl.from_pandas(rows).lazy(), pa.table(rows), duckdb.from_df(shuffled)):
        assert_same(from_table(data, **options), expected)


def test_a_table_of_counts_gives_the_rule_of_its_rows():
    rows = table(5000, step=0.1)
    rule = from_table(rows.value_counts().reset_index(), counts="count")
    assert rule.certificate.basis == "theorem"
    assert_same(rule, from_table(rows))


@pytest.mark.parametrize("missing_outcomes", [None, "at_random"])
def test_the_scale_of_survey_weights_changes_nothing(missing_outcomes):
    rows, weights = table(1500), np.random.default_rng(1).integers(50, 151, 1500)
    if missing_outcomes:
        rows["repaid"] = rows["repaid"].where(rows.index % 2 == 0)
    options = {"promises": sf.Ratio("equal_opportunity"), "missing_outcomes": missing_outcomes}
    whole, tiny = (from_table(rows, sample_weight=w, **options) for w in (weights, weights / 7e5))
    assert_same(whole, tiny)
    assert whole.certificate.basis == "posterior"
    assert whole.certificate.limiting_cases < 1500
    with pytest.raises(sf.InputError) as refused:
        from_table(rows, sample_weight=weights, exact=True, **options)
    assert refused.value.argument == "exact"


def test_equal_weights_are_no_weights():
    assert_same(from_table(table(1500), sample_weight=np.full(1500, 0.3)), from_table(table(1500)))


def test_a_group_that_was_sampled_more_densely_is_as_sure_as_its_rows():
    rows, loose = table(1500), {"promises": sf.Ratio(at_least=0.1), "exact": False}
    weighted = from_table(rows, sample_weight=np.where(rows["sex"] == "f", 1, 20), **loose)
    assert width(weighted) == pytest.approx(width(from_table(rows, **loose)), rel=0.12)


def surveyed(seed):
    """Sample high scores less often, and give each person the inverse of their chance."""
    rng = np.random.default_rng([seed, 1])
    rows = table(1200, seed)
    chance = np.where(rows["score"] > 0, 0.2, 0.7)
    rows["w"] = (100 / chance).round()
    return rows[rng.random(1200) < chance], {"sample_weight": "w"}


def copied(seed):
    return pd.concat([table(500, seed)] * 6), {}


def in_a_panel(seed):
    rows = pd.concat([table(500, seed).assign(customer_id=range(500))] * 6, ignore_index=True)
    # Each month's score differs a little, and has the same distribution.
    mean = rows["sex"].map({"m": 0.4, "f": -0.3})
    noise = np.random.default_rng([seed, 1]).normal(size=len(rows))
    rows["score"] = mean + np.sqrt(0.99) * (rows["score"] - mean) + 0.1 * noise
    return rows, {}


@pytest.mark.slow
@pytest.mark.parametrize("draw", [surveyed, copied, in_a_panel])
def test_the_promise_holds_and_claims_no_theorem(draw):
    runs, misses = 30, 0
    for seed in range(runs):
        rows, options = draw(seed)
        rule = from_table(rows.assign(sex=(rows["sex"] == "f").astype(int)), **options)
        assert rule.certificate.basis == "posterior"
        misses += true_ratio(rule) < 0.8
    assert misses <= most_misses(runs)


@pytest.mark.parametrize("engine", [pd.DataFrame, pl.from_pandas])
def test_an_id_column_that_nobody_named_gives_the_rule_of_its_clusters(engine):
    rows = engine(in_a_panel(0)[0])
    assert_same(from_table(rows), from_table(rows, clusters="customer_id"))


def test_so_does_an_id_in_the_index():
    rows = in_a_panel(0)[0]
    assert_same(from_table(rows.set_index("customer_id")), from_table(rows, clusters="customer_id"))


def test_the_saved_certificate_says_what_was_found_and_what_was_overruled(tmp_path):
    for assume, status in ((None, "allowed for"), (["independent_rows"], "overruled")):
        from_table(copied(0)[0], assume=assume).save(tmp_path / "rule.json")
        saved = json.loads((tmp_path / "rule.json").read_text())["certificate"]
        statuses = {each["code"]: each["status"] for each in saved["assumptions"]}
        assert statuses["independent_rows"] == status
        assert sf.load(tmp_path / "rule.json").certificate.overruled == tuple(assume or ())
