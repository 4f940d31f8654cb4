"""Input just outside the textbook, on which an audit must not give a clean bill."""

import numpy as np
import pandas as pd
import polars as pl
import pytest
from scipy import stats

import subjfair as sf
from subjfair.promises.bounds import proven_gap
from tests.audit.rows import audit_of, rows_of, run, run_json, totals_of


def headline(result):
    return result.describe().splitlines()[0]


def saved(table, folder):
    table.to_csv(folder / "cases.csv", index=False)
    return folder / "cases.csv"


def whole_scores(copies):
    scores = np.repeat([*range(1, 61), *range(40, 100)], copies)
    return pd.DataFrame({"d": scores, "z": np.repeat(["a", "b"], 60 * copies)})


@pytest.mark.parametrize("copies", [2, 100])
def test_small_shifts_across_many_decisions_add_up(copies):
    with pytest.warns(sf.SubjfairWarning, match="audit the scores at the cut-off"):
        result = sf.audit(None, "d", sensitive_features="z", data=whole_scores(copies), rng=0)
    gap = result.gaps.loc["demographic_parity"]
    assert gap["observed"] == pytest.approx(0.65)
    assert gap["verdict"] == "exceeds"
    assert gap["lower"] < 0.65 < gap["upper"]
    assert "add up to at least" in result.describe()


def test_they_add_up_in_any_order_and_a_fair_scale_is_cleared():
    table = whole_scores(100)
    names = np.random.default_rng(0).permutation(100).astype(str)
    shuffled = sf.audit(None, names[table["d"]], sensitive_features=table["z"], rng=0)
    assert shuffled.gaps.loc["demographic_parity", "lower"] > 0.5
    fair = sf.audit(None, [*"abcde"] * 8000, sensitive_features=[0, 1] * 20_000, rng=0)
    assert fair.gaps["verdict"].tolist() == ["within"]


@pytest.mark.parametrize("tilt", [0, 0.3])
def test_the_bounds_on_many_decisions_cover_the_true_gap(tilt):
    rng, runs = np.random.default_rng(0), 150
    truth = np.array([np.ones(8), 1 + tilt * np.array([1, -1] * 4)]) / 8
    missed = np.zeros(2)
    for _ in range(runs):
        counts = rng.multinomial([300, 100], truth)
        table = pd.DataFrame(
            {"d": [*"abcdefgh"] * 2, "z": np.repeat([0, 1], 8), "w": counts.ravel()}
        )
        gap = sf.audit(
            None, "d", sensitive_features="z", data=table, counts="w", tolerance=1, rng=rng
        ).gaps
        missed += [gap["lower"].item() > tilt / 2, gap["upper"].item() < tilt / 2]
    assert missed.max() <= stats.binom.ppf(1 - 1e-4, runs, 0.05)


def test_the_risk_is_shared_among_all_pairs_of_groups():
    # With the whole risk for each pair, twenty equal groups would seem to differ most times.
    rng, sizes, runs = np.random.default_rng(0), np.full((2, 1, 20), 400), 300
    drawn = (rng.binomial(sizes, 0.5) for _ in range(runs))
    found = sum(proven_gap(hits, sizes - hits, sf.Gap(), 0.95).bound > 0 for hits in drawn)
    assert found <= stats.binom.ppf(1 - 1e-4, runs, 0.05)


def test_scores_that_will_be_cut_are_not_cleared_as_a_lottery(tmp_path):
    scores = np.r_[np.linspace(0.42, 0.62, 20_000), np.linspace(0.39, 0.59, 20_000)]
    table = pd.DataFrame({"y": [0, 1] * 20_000, "d": scores, "z": np.repeat([0, 1], 20_000)})
    with pytest.warns(sf.SubjfairWarning, match="odds of a lottery.*audit the scores"):
        assert "odds of a lottery" in headline(audit_of(table))
    assert "odds of a lottery" in run_json(saved(table, tmp_path))["summary"]
    cut = audit_of(table.assign(d=scores >= 0.5))
    assert cut.selection["selection_rate"].tolist() == pytest.approx([0.6, 0.45], abs=1e-3)
    assert cut.gaps.loc["demographic_parity", "verdict"] == "exceeds"


@pytest.fixture
def lender():
    """One group is approved twice as often, and only the approved have an outcome."""
    table = rows_of(a=(4000, 1000, 2000, 3000), b=(2000, 3000, 1000, 4000))
    return table.assign(y=table["y"].where(table["d"] == 1))


def test_only_approved_rows_get_no_clean_bill(lender):
    with pytest.warns(sf.SubjfairWarning, match="Every decision is the same"):
        result = audit_of(lender.dropna())
    assert set(result.gaps["verdict"]) == {"undecided"}
    assert "cannot clear" in headline(result)


def test_nor_do_they_with_a_few_refusals_among_them(lender):
    table = pd.concat([lender.dropna(), rows_of(a=(0, 20, 0, 20), b=(0, 10, 0, 10))])
    with pytest.warns(sf.SubjfairWarning, match="Almost nobody here was refused"):
        assert "Almost nobody" in headline(audit_of(table))


def test_the_advice_on_missing_outcomes_leads_to_the_gap(lender, tmp_path):
    with pytest.raises(sf.InputError, match="on every row, with y_true=None") as error:
        audit_of(lender)
    assert error.value.argument == "missing_outcomes"
    assert "on every row, with no --outcome" in run(saved(lender, tmp_path)).stderr
    gaps = sf.audit(None, "d", sensitive_features="z", data=lender).gaps
    assert gaps["verdict"].tolist() == ["exceeds", "exceeds"]


def test_unknown_outcomes_filled_in_as_bad_are_noticed(lender):
    with pytest.warns(sf.SubjfairWarning, match="not selected has the same outcome"):
        assert "has the same outcome" in headline(audit_of(lender.fillna(0)))


@pytest.mark.parametrize("labels", [{0: 0, 1: 1}, {0: "no", 1: "yes"}, {0: False, 1: True}])
def test_a_positive_outcome_of_zero_does_not_silently_select_the_refused(labels, tmp_path):
    table = totals_of(a=(1000, 4000, 1000, 4000), b=(250, 4750, 250, 4750))
    table = table.assign(y=table["y"].map(labels), d=table["d"].map(labels))
    with pytest.warns(sf.SubjfairWarning, match=f"give selected={labels[1]!r}"):
        result = audit_of(table, positive=labels[0])
    assert f"Selected means the decision {labels[0]!r}" in headline(result)
    ratio = audit_of(table, positive=labels[0], selected=labels[1]).gaps.loc["impact_ratio"]
    assert ratio[["observed", "verdict"]].tolist() == [pytest.approx(0.25), "exceeds"]
    done = run(saved(table, tmp_path), "--counts", "w", "--positive", labels[0])
    assert "give --selected " in done.stderr


@pytest.mark.parametrize("engine", [pd.DataFrame, pl.from_pandas])
def test_weights_that_are_not_counts_are_pointed_out(engine):
    # The weights of each distinct row add up to a whole number, so only the rows can show it.
    once = rows_of(a=(4, 4, 4, 4))
    table = engine(pd.concat([once.assign(z="a", w=0.75), once.assign(z="b", w=0.25)]))
    with pytest.warns(sf.SubjfairWarning, match="not whole numbers"):
        result = sf.audit("y", "d", sensitive_features="z", data=table, counts="w")
    assert "not whole numbers" in headline(result)


@pytest.mark.parametrize(
    ("n", "engine"), [(20, pd.DataFrame), (20, pl.from_pandas), (5000, pd.DataFrame)]
)
def test_rows_doubled_by_a_join_are_pointed_out(n, engine):
    table = rows_of(a=[n] * 4, b=[n] * 4).rename_axis("id").reset_index()
    assert not audit_of(engine(table)).caveats
    doubled = engine(pd.concat([table, table]))
    with pytest.warns(sf.SubjfairWarning, match="exact copies"):
        assert "exact copies" in headline(audit_of(doubled))
    assert not audit_of(doubled, clusters="id").caveats


def test_a_within_states_what_no_data_can_show():
    fair = (9000, 3000, 2000, 9000)
    table = totals_of(a=fair, b=fair, gone=fair)
    said = headline(audit_of(table.assign(z=table["z"].mask(table["z"] == "gone"))))
    for part in (
        "random sample",
        "weight counts real people",
        "recorded rightly",
        "unknown for 33.3%",
    ):
        assert part in said
