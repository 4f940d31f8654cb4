"""People with several rows that nobody declared, found alike in frames, engines and files."""

import json

import dask.dataframe as dd
import duckdb
import numpy as np
import pandas as pd
import polars as pl
import pyarrow as pa
import pytest
from typer.testing import CliRunner

import subjfair as sf
from subjfair.cli import app
from subjfair.tables.files import delimited, reading
from subjfair.tables.following import likely_ids
from subjfair.tables.identifiers import is_named_as_id
from subjfair.tables.reading import read_cases
from subjfair.tables.sources import FIRST_ROWS

ROLES = {"y_true": "repaid", "decisions": "approved", "sensitive_features": "group"}
ENGINES = {
    "pandas": lambda frame: frame,
    "polars": pl.from_pandas,
    "polars lazy": lambda frame: pl.from_pandas(frame).lazy(),
    "pyarrow": lambda frame: pa.Table.from_pandas(frame, preserve_index=False),
    "duckdb": lambda frame: duckdb.connect().from_df(frame),
    "dask": lambda frame: dd.from_pandas(frame.reset_index(drop=True), npartitions=3),
}


def people(n, seed=0):
    rng = np.random.default_rng(seed)
    columns = {
        "group": rng.choice(["a", "b"], n),
        "approved": rng.integers(2, size=n),
        "repaid": rng.integers(2, size=n),
        "income": rng.lognormal(10, 1, n),
        "region": rng.choice(list("nesw"), n),
    }
    return pd.DataFrame(columns)


def panel(n, months, name="customer_id"):
    """Return each person's rows, month after month, with a balance that changes."""
    rows = pd.concat([people(n).drop(columns="income").assign(**{name: range(n)})] * months)
    return rows.assign(balance=np.random.default_rng(1).random(len(rows))).reset_index(drop=True)


def read(data, **options):
    return read_cases(ROLES, data=data, audited=True, **options)


def n_draws(cases):
    return cases.rows.sizes.sum() if cases.cluster is None else len(np.unique(cases.cluster))


@pytest.fixture
def opened(tmp_path, monkeypatch):
    """Give rows to an engine, or to a file that is counted as a long one is."""
    monkeypatch.setattr(reading, "_ROWS_HELD", FIRST_ROWS)
    monkeypatch.setattr(delimited, "_BLOCK", 2**17)

    def open_in(source, rows):
        if source in ENGINES:
            return ENGINES[source](rows)
        path = tmp_path / f"a.{source}"
        getattr(rows, f"to_{source}")(path, index=False)
        return reading.count_table(path, columns=[*ROLES.values()], rest=True)

    return open_in


def bounds(data, **options):
    result = sf.audit("repaid", "approved", sensitive_features="group", data=data, rng=0, **options)
    return result.gaps[["lower", "upper"]]


@pytest.mark.slow
@pytest.mark.parametrize("engine", ENGINES)
def test_a_panel_is_audited_as_with_its_clusters(engine):
    rows = panel(500, 24)
    expected = bounds(rows, clusters="customer_id")
    pd.testing.assert_frame_equal(bounds(ENGINES[engine](rows)), expected)


@pytest.mark.slow
@pytest.mark.parametrize("engine", ENGINES)
def test_copies_are_audited_as_the_people_alone(engine):
    once = people(500)
    pd.testing.assert_frame_equal(bounds(ENGINES[engine](pd.concat([once] * 24))), bounds(once))


@pytest.mark.parametrize("name", ["month", "snapshot_date", "taken"])
def test_a_panel_with_no_id_is_copies_but_for_its_dates(name):
    once = people(500).assign(income=lambda rows: rows["income"].round(-3))
    dates = pd.date_range("2020", periods=24, freq="MS") if name == "taken" else range(24)
    rows = pd.concat([once.assign(**{name: date}) for date in dates])
    pd.testing.assert_frame_equal(bounds(rows), bounds(once))


@pytest.mark.parametrize("kind", ["named", "two levels", "stacked", "joined", "resampled"])
def test_an_index_identifies_people_even_among_bare_columns(kind):
    rows, expected = {
        "named": (panel(300, 12).set_index("customer_id"), 300),
        "two levels": (panel(300, 12).set_index(["customer_id", np.arange(3600) // 300]), 300),
        "stacked": (pd.concat([people(300)] * 3), 300),
        "joined": (pd.concat([people(300, seed) for seed in range(3)]), 900),
        "resampled": (people(3000).sample(900, replace=True, random_state=0), 900),
    }[kind]
    columns = {argument: rows[name] for argument, name in ROLES.items()}
    assert n_draws(read_cases(columns)) == expected


@pytest.mark.slow
@pytest.mark.parametrize("engine", ENGINES)
@pytest.mark.parametrize("kind", ["stack", "panel", "coarse", "honest"])
def test_rows_that_recur_only_far_down_are_found(engine, kind):
    n, once = 21_000, people(21_000)
    rows = {
        "stack": lambda: pd.concat([once, once[:15_000]]),
        "panel": lambda: panel(n, 2),
        "coarse": lambda: pd.concat([once.drop(columns="income")] * 2),
        "honest": lambda: once.assign(id=range(n)),
    }[kind]()
    assert n_draws(read(ENGINES[engine](rows))) == n


@pytest.mark.slow
@pytest.mark.parametrize("suffix", ["csv", "parquet"])
@pytest.mark.parametrize("kind", ["stack", "panel", "honest"])
def test_a_long_file_gives_what_pandas_does(suffix, kind, tmp_path, monkeypatch):
    monkeypatch.setattr(reading, "_ROWS_HELD", 20_000)
    monkeypatch.setattr(delimited, "_BLOCK", 2**18)
    rows = {
        "stack": lambda: pd.concat([people(21_000)] * 3),
        "panel": lambda: panel(21_000, 2),
        "honest": lambda: people(30_000).assign(id=range(30_000)),
    }[kind]()
    path = tmp_path / f"cases.{suffix}"
    getattr(rows, f"to_{suffix}")(path, index=False)
    line = f"audit {path} --outcome repaid --decision approved --sensitive group --json"
    gaps = json.loads(CliRunner().invoke(app, line.split()).stdout)["gaps"]
    expected = bounds(rows)
    assert [gap["upper"] for gap in gaps.values()] == pytest.approx(expected["upper"].tolist())
    assert n_draws(read(rows)) == (30_000 if kind == "honest" else 21_000)


@pytest.mark.slow
@pytest.mark.parametrize("source", [*ENGINES, "csv", "parquet"])
@pytest.mark.parametrize("told_by", ["id", "income", "two columns"])
def test_a_group_that_is_copied_at_the_end_of_a_sorted_table_is_found(source, told_by, opened):
    rng = np.random.default_rng(0)
    n_rows = 2 * FIRST_ROWS
    rows = people(n_rows + 250).assign(group=["a"] * n_rows + ["b"] * 250)
    if told_by == "id":
        rows["customer_id"] = rows.index
    if told_by == "two columns":
        rows = rows.assign(income=rng.integers(900, size=len(rows)))
        rows = rows.assign(debt=rng.integers(900, size=len(rows)))
    rows = pd.concat([rows[:n_rows], *[rows[n_rows:]] * 80], ignore_index=True)
    # A few of the others are alike by chance, where two columns tell them apart.
    assert n_draws(read(opened(source, rows))) == pytest.approx(n_rows + 250, rel=0.005)


@pytest.mark.slow
@pytest.mark.parametrize("source", [*ENGINES, "csv", "parquet"])
@pytest.mark.parametrize("name", ["customer_id", "k"])
def test_a_panel_that_is_sorted_by_group_is_found(source, name, opened):
    rows = panel(2500, 24, name).sort_values(["group", name], ignore_index=True)
    assert rows["group"][:FIRST_ROWS].nunique() == 1
    assert n_draws(read(opened(source, rows))) == 2500


@pytest.mark.slow
@pytest.mark.parametrize("source", ["pandas", "duckdb", "csv"])
def test_different_people_who_are_sorted_by_group_count_apart(source, opened):
    n = 3 * FIRST_ROWS
    rows = people(n).assign(branch=np.arange(n) % 2000).sort_values("group", ignore_index=True)
    assert n_draws(read(opened(source, rows))) == n


@pytest.mark.slow
@pytest.mark.parametrize("source", ["pandas", "duckdb", "csv", "parquet"])
def test_a_few_copies_in_the_very_last_rows_are_found(source, opened):
    n = 5 * FIRST_ROWS
    once = people(n).assign(group=["a"] * (n - 300) + ["b"] * 300, customer_id=range(n))
    rows = pd.concat([once, *[once[-300:]] * 9], ignore_index=True)
    assert n_draws(read(opened(source, rows))) == n


@pytest.mark.slow
@pytest.mark.parametrize("source", ["pandas", "duckdb", "csv"])
def test_blank_ids_do_not_hide_a_panel_whose_people_recur_far_down(source, opened):
    n = 25_000
    rows = panel(n, 2)
    is_blank = rows["customer_id"] % 10 == 0
    rows["customer_id"] = ("c" + rows["customer_id"].astype(str)).mask(is_blank)
    assert n_draws(read(opened(source, rows))) == 0.9 * n + is_blank.sum()


def test_a_stream_that_can_be_read_once_is_counted_whole():
    rows = people(3000)
    stream = pa.Table.from_pandas(rows).to_reader(max_chunksize=500)
    pd.testing.assert_frame_equal(bounds(duckdb.connect().from_arrow(stream)), bounds(rows))


@pytest.mark.parametrize("name", ["customer_id", "k"])
@pytest.mark.parametrize("sizes", ["even", "uneven"])
def test_an_id_is_found_under_any_name(name, sizes):
    rows = panel(300, 12, name)
    if sizes == "uneven":
        rows = rows[rows.index // 300 <= rows[name] % 12]
    assert n_draws(read(rows)) == 300


def test_ids_that_are_numbered_group_by_group_are_found():
    rows = panel(300, 12, "k")
    assert n_draws(read(rows.assign(group=rows["k"] < 100))) == 300


@pytest.mark.parametrize("placeholder", [-1, "unknown"])
@pytest.mark.parametrize(
    ("n", "months"), [(500, 12), pytest.param(25_000, 2, marks=pytest.mark.slow)]
)
def test_a_common_value_for_having_no_id_does_not_hide_a_panel(placeholder, n, months):
    rows = panel(n, months)
    ids = rows["customer_id"]
    rows["customer_id"] = ids.astype(type(placeholder)).mask(ids % 4 > 0, placeholder)
    assert n_draws(read(rows)) == n // 4 + 1


def test_such_a_value_among_different_people_is_not_one_person():
    rows = people(2000).assign(customer_id=np.arange(2000) * (np.arange(2000) % 2))
    assert read(rows).cluster is None


@pytest.mark.slow
@pytest.mark.parametrize("source", ["pandas", "duckdb", "csv"])
def test_copies_far_down_are_found_among_those_who_have_no_id(source, opened):
    n = 30_000
    once = people(n).assign(customer_id=[f"c{at}" for at in range(n)])
    once.loc[::5, "customer_id"] = None
    rows = pd.concat([once, *[once[::5]] * 3], ignore_index=True)
    assert n_draws(read(opened(source, rows))) == n


@pytest.mark.parametrize(("n_people", "n_copies"), [(100, 20), (2000, 1)])
def test_rows_with_no_id_beside_a_panel_count_apart_unless_they_are_copies(n_people, n_copies):
    unnamed = people(n_people, seed=3).rename(columns={"income": "balance"})
    rows = pd.concat([panel(500, 4), *[unnamed] * n_copies], ignore_index=True)
    assert n_draws(read(rows)) == 500 + n_people


@pytest.mark.parametrize("name", ["customer_id", "k"])
@pytest.mark.parametrize(("n_blank", "verdict"), [(10, "within"), (200, "undecided")])
def test_a_panel_in_which_many_have_no_id_has_no_verdict(name, n_blank, verdict):
    rows = panel(500, 12, name)
    rows[name] = rows[name].where(rows[name] >= n_blank)
    given = {"data": rows, "promises": sf.Gap("demographic_parity", 0.5)}
    result = sf.audit(None, "approved", sensitive_features="group", **given)
    assert result.gaps["verdict"].tolist() == [verdict]
    assert result.assumptions.refuted == (("independent_rows",) if n_blank == 200 else ())


def test_no_rule_is_certified_on_such_a_panel():
    rows = panel(500, 12)
    rows["customer_id"] = rows["customer_id"].where(rows["customer_id"] >= 200)
    with pytest.raises(sf.InputError) as refused:
        sf.cutoff_rule("balance", "repaid", sensitive_features="group", data=rows)
    assert refused.value.code == "independent_rows"


@pytest.mark.slow
@pytest.mark.parametrize("source", ["pandas", "duckdb", "csv"])
def test_copies_with_no_id_are_found_in_a_long_panel(source, opened):
    once = people(400).assign(customer_id=[f"c{at}" for at in range(400)])
    once.loc[::2, "customer_id"] = None
    rows = pd.concat([once.assign(month=month) for month in range(100)], ignore_index=True)
    cases = read(opened(source, rows))
    assert n_draws(cases) == 400
    assert not cases.assumptions.refuted


def test_a_few_blank_or_changed_groups_do_not_hide_an_id():
    rows = panel(300, 12)
    rows.loc[::7, "group"] = None
    rows.loc[:9, "group"] = "b"
    assert n_draws(read(rows)) == 300


@pytest.mark.parametrize(
    "column",
    [
        lambda rng, rows: np.where(rows["group"] == "a", 18, 50) + rng.integers(32, size=len(rows)),
        lambda rng, rows: rows["group"] + rng.integers(6, size=len(rows)).astype(str),
        lambda rng, rows: rng.integers(200, size=len(rows)) / 7 + (rows["group"] == "a") / 31,
        lambda rng, rows: rng.integers(200, size=len(rows)),
    ],
    ids=["an age in its band", "a finer category", "a score that reads the group", "a branch"],
)
def test_a_category_is_not_taken_for_an_id(column):
    rows = people(4000)
    assert read(rows.assign(k=column(np.random.default_rng(0), rows))).cluster is None


@pytest.mark.parametrize(
    ("name", "expected"),
    [
        *((name, True) for name in ("id", "customer_id", "PersonID", "Applicant No", "borrower")),
        *((name, False) for name in ("paid", "customer_age", "number_of_credits", "valid")),
    ],
)
def test_names_of_ids(name, expected):
    assert is_named_as_id(name) is expected


def test_the_user_can_say_that_rows_are_different_people_and_that_is_recorded():
    copies = pd.concat([people(500)] * 4)
    cases = read(copies, assume="independent_rows")
    assert cases.cluster is None
    assert cases.assumptions.overruled == ("independent_rows",)
    assert [each.status for each in read(copies).assumptions] == ["allowed for"]


@pytest.mark.parametrize("name", ["Unnamed: 0", "index", "level_0", "row_id", "id"])
def test_row_numbers_do_not_hide_copies(name):
    copies = pd.concat([people(500)] * 4).assign(**{name: range(2000)})
    assert n_draws(read(copies)) == 500


@pytest.mark.slow
@pytest.mark.parametrize("source", ["pandas", "duckdb", "csv"])
def test_row_numbers_do_not_hide_copies_that_lie_far_down(source, opened):
    copies = pd.concat([people(21_000)] * 2, ignore_index=True).reset_index()
    assert n_draws(read(opened(source, copies))) == 21_000


def test_copies_keep_their_survey_weights_and_rows_of_weight_zero_go():
    once = people(500).assign(w=np.arange(500) % 5)
    cases = read(pd.concat([once] * 3), sample_weight="w")
    assert n_draws(cases) == 400
    assert cases.rows.weights.sum() == 3 * once["w"].sum()


@pytest.mark.parametrize("engine", ["pandas", "duckdb"])
def test_a_panel_in_which_good_payers_stay_longer_is_not_oversampled(engine):
    rows = panel(500, 12)
    rows = rows[(rows["repaid"] == 1) | (rows.index < 1500)]
    cases = read(ENGINES[engine](rows))
    assert n_draws(cases) == 500
    assert not cases.assumptions.refuted


@pytest.mark.parametrize("ids", [{}, {"id": range(3000)}], ids=["no ids", "ids"])
def test_oversampling_withholds_only_what_rests_on_base_rates(ids):
    once = people(3000).assign(**ids)
    rows = pd.concat([once, *[once[once["repaid"] == 0]] * 2])
    promises = [sf.Gap("equalized_odds", 0.3), sf.Gap("demographic_parity", 0.3)]
    given = {"sensitive_features": "group", "promises": promises}
    result = sf.audit("repaid", "approved", data=rows, **given)
    assert result.gaps["verdict"].tolist() == ["within", "undecided"]
    assert result.assumptions.refuted == ("natural_base_rates",)
    overruled = sf.audit("repaid", "approved", data=rows, assume="natural_base_rates", **given)
    assert overruled.gaps["verdict"].tolist() == ["within", "within"]


@pytest.mark.parametrize(
    ("name", "outcome", "group"),
    [
        ("compas", "two_year_recid", "race"),
        ("compas", "two_year_recid", "age_cat"),
        ("adult", "income", "sex"),
        ("law_school", "pass_bar", "race"),
        ("mortgages", "low_priced", "race"),
        ("boston_mortgages", "deny", "afam"),
    ],
)
def test_real_people_who_are_alike_by_chance_count_apart(name, outcome, group, data_folder):
    table = pd.read_csv(data_folder / f"{name}.csv")
    roles = {"y_true": outcome, "sensitive_features": group}
    for n in (500, 2000, len(table)):
        assert read_cases(roles, data=table.sample(n, random_state=n), audited=True).cluster is None
    stacked = read_cases(roles, data=pd.concat([table[:2000]] * 3), audited=True)
    assert n_draws(stacked) == 2000


def test_coarse_and_one_hot_columns_are_not_taken_for_copies(compas):
    coarse = pd.get_dummies(compas[["juv_other_count", "score_text", "sex", "two_year_recid"]])
    roles = {"y_true": "two_year_recid", "sensitive_features": "sex_Male"}
    assert read_cases(roles, data=coarse[:2000]).cluster is None


@pytest.mark.parametrize("as_text", [False, True])
def test_likely_ids_are_whole_and_seldom_repeat_or_else_are_one_measurement(as_text):
    rng = np.random.default_rng(0)
    n = 2000
    table = pd.DataFrame(
        {
            "age": rng.integers(18, 70, n),
            "late_repeats": np.arange(n) % (n // 2),
            "height": rng.normal(size=n),
            "weight": rng.normal(size=n),
            "k": np.arange(n) * 3.0,
            "customer_id": rng.permutation(n),
        }
    )
    if as_text:
        table = table.astype(str).astype("string[pyarrow]")
    assert likely_ids(table) == ["customer_id", "k"]
    assert likely_ids(table.drop(columns=["customer_id", "k"])) == ["height"]
    assert likely_ids(table[["age", "late_repeats"]]) == []
