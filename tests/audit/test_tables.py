"""The audit's tables against pandas, in every engine, and within its limits."""

import itertools
import tracemalloc

import duckdb
import numpy as np
import pandas as pd
import polars as pl
import pyarrow as pa
import pytest

import subjfair as sf
from subjfair.evidence.gaps import draw_gaps
from subjfair.promises.promise import Gap
from subjfair.promises.rates import Rates
from tests.audit.rows import assert_same, audit_of, rows_of


def random_rows(n_outcomes=2, n_actions=2):
    rng = np.random.default_rng(0)
    sizes = {"y": n_outcomes, "d": n_actions, "band": 2, "w": 4}
    table = pd.DataFrame({name: rng.integers(size, size=600) for name, size in sizes.items()})
    return table.assign(z=rng.choice(["a", "b", "c"], 600))


def shares(table, event, given):
    return pd.crosstab([table[c] for c in [*given, "z"]], table[event], normalize="index")


def widest(table, event, given):
    """Return the largest difference between two groups in any set of events, by brute force."""
    rates = shares(table, event, given)
    sets = np.array(list(itertools.product([0, 1], repeat=rates.shape[1])))
    return np.ptp((rates @ sets.T).stack().unstack("z").to_numpy(), axis=1).max()


@pytest.mark.parametrize("shape", [(2, 2), (2, 3), (3, 2), (4, 3), (2, 5)])
def test_observed_gaps_match_cross_tabulation(shape):
    table = random_rows(*shape).drop(columns="w")
    gaps = audit_of(table, positive=1, selected=1).gaps
    selected = shares(table, "d", [])[1]
    expected = {
        "demographic_parity": widest(table, "d", []),
        "impact_ratio": selected.min() / selected.max(),
        "equal_opportunity": widest(table[table.y == 1], "d", []),
        "equalized_odds": widest(table, "d", ["y"]),
        "predictive_parity": np.ptp(shares(table[table.d == 1], "y", [])[1]),
        "calibration": widest(table, "y", ["d"]),
    }
    assert gaps["observed"].to_dict() == pytest.approx(expected)
    for column in ("observed", "mean"):
        assert gaps[column].between(gaps["lower"], gaps["upper"]).all()


def test_without_a_selecting_decision_opportunity_spans_every_action():
    table = random_rows(2, 3).drop(columns="w")
    result = audit_of(table)
    assert "impact_ratio" not in result.gaps.index
    gap = result.gaps.loc["equal_opportunity", "observed"]
    assert gap == pytest.approx(widest(table[table.y == 1], "d", []))
    rate = result.by_group.loc[("b", "P(decision=2 | outcome=0)"), "observed"]
    assert rate == pytest.approx(shares(table, "d", ["y"]).loc[(0, "b"), 2])


@pytest.mark.parametrize("options", [{}, {"positive": 1, "selected": 1}, {"selected": 1}])
def test_naming_the_selecting_decision_does_not_hide_a_gap_in_the_others(options):
    decisions, groups = [0, 1] * 2000 + [1, 2] * 2000, ["a"] * 4000 + ["b"] * 4000
    gaps = sf.audit([0, 0, 1, 1] * 2000, decisions, sensitive_features=groups, **options).gaps
    assert gaps.loc["equal_opportunity", ["observed", "verdict"]].tolist() == [0.5, "exceeds"]


@pytest.mark.parametrize(("guesses", "gap"), [(["b"] * 6, 0), (["b"] * 3 + ["c"] * 3, 1)])
def test_a_classifier_need_not_predict_every_class(guesses, gap):
    result = sf.audit(list("abcabc"), guesses, sensitive_features=list("fffmmm"))
    assert result.gaps.loc["equalized_odds", "observed"] == gap
    assert result.by_group.loc[("f", "P(decision=a)"), "observed"] == 0


def test_a_positive_outcome_that_never_occurs_is_accepted_with_a_warning():
    with pytest.warns(sf.SubjfairWarning, match="nobody has the positive one"):
        result = sf.audit(
            ["bad"] * 4, [0, 1, 1, 1], sensitive_features=list("aabb"), positive="good"
        )
    assert result.by_group.loc["a", "n"][
        ["true_positive_rate", "false_positive_rate"]
    ].tolist() == [0, 2]


@pytest.mark.parametrize("stray", [1.01, -0.2, np.inf])
def test_scores_that_are_not_probabilities_are_refused(stray):
    scores = np.r_[np.linspace(0.8, 1, 20), np.linspace(0, 0.2, 19), stray].repeat(5)
    with pytest.raises(sf.InputError, match="neither whole nor probabilities"):
        sf.audit(None, scores, sensitive_features=["a"] * 100 + ["b"] * 100)


def test_rounding_does_not_turn_probabilities_into_labels():
    result = sf.audit(
        None, [1 + 1e-12, 0.8, 0.2, -1e-12], sensitive_features=list("aabb"), randomized=True
    )
    assert result.gaps.loc["demographic_parity", "observed"] == pytest.approx(0.8)


@pytest.mark.parametrize(
    ("decisions", "groups", "named"),
    [
        (["yes", "no"] * 2, ["Male", " male", "f", "f"], "' male', 'Male'"),
        (["yes", "no"] * 2, [1, "1", 2, 2], "1, '1'"),
    ],
)
def test_two_spellings_of_a_group_are_pointed_out(decisions, groups, named):
    with pytest.warns(sf.SubjfairWarning, match=f"{named}, which are counted apart"):
        sf.audit(None, decisions, sensitive_features=groups, positive="yes")


@pytest.mark.parametrize("seed", [-1, 1.5, "7"])
def test_a_seed_must_be_a_whole_number(seed):
    with pytest.raises(sf.InputError, match="rng must be a whole number"):
        audit_of(random_rows(), rng=seed)


def test_named_rates_and_the_shape_of_the_tables():
    result = audit_of(rows_of(a=(1, 2, 3, 5), b=(4, 4, 4, 4)))
    assert result.by_group.loc["a", "observed"].to_dict() == pytest.approx(
        {
            "selection_rate": 4 / 11,
            "true_positive_rate": 1 / 3,
            "false_positive_rate": 3 / 8,
            "false_negative_rate": 2 / 3,
            "positive_predictive_value": 1 / 4,
            "false_omission_rate": 2 / 7,
            "base_rate": 3 / 11,
        }
    )
    assert result.by_group.index.names == ["group", "metric"]
    assert result.by_group.columns.tolist() == ["n", "observed", "mean", "lower", "upper"]
    assert result.gaps.index.name == "criterion"
    assert result.gaps.columns.tolist() == ["observed", "mean", "lower", "upper", "verdict"]


def test_each_column_alone_is_the_audit_by_that_column():
    table = random_rows()
    table.loc[:20, "z"] = None
    alone = audit_of(table, ["z", "band"]).by_column
    assert list(alone) == ["z", "band"]
    for column, result in alone.items():
        assert_same(result, audit_of(table, column))


def in_dask(table):
    return pytest.importorskip("dask.dataframe").from_pandas(table, npartitions=3)


@pytest.mark.parametrize(
    "engine",
    [pl.from_pandas, lambda t: pl.from_pandas(t).lazy(), pa.table, duckdb.from_df, in_dask],
)
def test_every_engine_gives_the_same_audit(engine):
    table = random_rows()
    table.loc[:20, "z"] = None
    options = {"sensitive_features": ["z", "band"], "counts": "w", "rng": 0}
    assert_same(sf.audit("y", "d", data=engine(table), **options), audit_of(table, ["z", "band"]))


def test_an_unseeded_audit_names_the_seed_that_repeats_it():
    first = audit_of(random_rows(), rng=None)
    assert_same(audit_of(random_rows().iloc[::-1], rng=first.seed), first)


def test_fractions_that_are_also_outcomes_are_labels():
    grades = [0, 0.5, 1] * 10
    result = sf.audit(grades, grades, sensitive_features=["a", "b"] * 15)
    assert result.by_group.loc[("a", "P(decision=0.5 | outcome=0.5)"), "observed"] == 1


@pytest.mark.parametrize("option", ["selected", "positive"])
def test_a_selecting_decision_that_never_occurs_is_accepted_with_a_warning(option):
    with pytest.warns(sf.SubjfairWarning, match="nobody counts as selected"):
        result = sf.audit(None, ["deny"] * 4, sensitive_features=list("aabb"), **{option: "lend"})
    assert result.selection["selected"].tolist() == [0, 0]


def test_a_label_that_is_both_number_and_text_is_refused():
    with pytest.raises(sf.InputError, match="as a number and as text"):
        sf.audit(None, [0, "0", 1, "1"], sensitive_features=list("aabb"))


def test_probabilities_are_read_from_an_engine_too():
    chances = np.random.default_rng(0).random(3000)
    table = pl.DataFrame({"d": chances, "z": ["a", "b"] * 1500})
    result = sf.audit(None, "d", sensitive_features="z", data=table, randomized=True)
    rates = result.selection["selection_rate"]
    assert rates.tolist() == pytest.approx([chances[::2].mean(), chances[1::2].mean()])


def test_a_table_of_probabilities_is_refused():
    with pytest.raises(sf.InputError, match="decisions must be one column, not 2"):
        sf.audit([0, 1], [[0.2, 0.8], [0.6, 0.4]], sensitive_features=["a", "b"])


def test_too_many_groups_or_entries_are_refused():
    rows = np.arange(20_000)
    crossed = pd.DataFrame({"town": rows % 97, "age": rows % 31})
    with pytest.raises(sf.InputError, match=r"3,007 groups.*'town'"):
        sf.audit(rows % 2, rows % 2, sensitive_features=crossed)
    with pytest.raises(sf.InputError, match="past the audit's limit"):
        sf.audit(rows % 100, rows // 200, sensitive_features=rows % 2)


def test_memory_does_not_grow_with_draws():
    table = np.full((2, 1, 1000), 5.0)
    criteria = {Gap(): Rates("decision", np.eye(2)[1:], np.ones((1, 1)))}
    peaks = []
    for draws in (500, 2000):
        tracemalloc.start()
        draw_gaps(table, criteria, draws, np.random.default_rng(0))
        peaks.append(tracemalloc.get_traced_memory()[1])
        tracemalloc.stop()
    assert peaks[1] < 1.1 * peaks[0] < 100e6


def test_labels_stay_text_when_printed():
    result = audit_of(rows_of(**{"<b>\x1b[2J": (1, 0, 0, 1), "b": (9, 9, 9, 9)}))
    assert r"<b>\x1b[2J" in repr(result)
    assert "&lt;b&gt;" in result._repr_html_()


def test_the_plot_shows_the_intervals_and_the_observed_values():
    result = audit_of(rows_of(**{"$a$": (5, 0, 2, 3), "b": (0, 0, 2, 3)}))
    ax = sf.plots.plot_audit(result, "true_positive_rate")
    drawn = {line.get_label(): line.get_xdata()[0] for line in ax.lines}
    assert drawn == pytest.approx({"Estimate": 6 / 7, "Observed": 1})
    assert ax.collections[0].get_segments()[0][:, 0] == pytest.approx([0.541, 0.996], abs=5e-4)
    assert [text.get_text() for text in ax.texts] == ["no data"]
    assert ax.get_yticklabels()[0].get_text().startswith(r"\$a\$")
    assert sf.plots.plot_audit(result, ax=ax) is ax
    with pytest.raises(sf.InputError, match="metric must be one of"):
        sf.plots.plot_audit(result, "accuracy")
