"""A rule decides in each engine as it does in pandas."""

import uuid
from dataclasses import replace
from decimal import Decimal
from functools import cache

import dask.dataframe as dd
import duckdb
import numpy as np
import pandas as pd
import polars as pl
import pyarrow as pa
import pytest

import subjfair as sf
from subjfair.rules.kinds.cutoff import CutoffRule
from subjfair.rules.utility import Utility
from subjfair.tables import engines, extending
from subjfair.tables.axis import Axis

pytestmark = pytest.mark.slow


def in_duckdb(frame):
    connection = duckdb.connect()
    connection.from_arrow(pa.Table.from_pandas(frame, preserve_index=False)).create("people")
    return connection.table("people")


# How each engine takes a frame, and gives one back.
ENGINES = {
    "pandas": (pd.DataFrame.copy, pd.DataFrame.copy),
    "pyarrow": (pa.Table.from_pandas, pa.Table.to_pandas),
    "polars": (pl.from_pandas, pl.DataFrame.to_pandas),
    "polars lazy": (lambda x: pl.from_pandas(x).lazy(), lambda x: x.collect().to_pandas()),
    "duckdb": (in_duckdb, lambda x: x.df()),
    "dask": (lambda x: dd.from_pandas(x, npartitions=3), lambda x: x.compute()),
}
FEATURES = ["income", "history", "district"]
HOSTILE = 'x\'); DROP TABLE people; -- "{a}" \\ $1 ?'


@pytest.fixture(params=ENGINES)
def engine(request):
    return ENGINES[request.param]


@pytest.fixture(autouse=True)
def small_batches(monkeypatch):
    """Make a few thousand rows a long table, of several batches beyond the first rows."""
    monkeypatch.setattr(engines, "FIRST_ROWS", 200)
    monkeypatch.setattr(extending, "_ROWS_AT_ONCE", 1100)


def decided(engine, rule, frame, **options):
    convert, collect = engine
    table = convert(frame)
    result = rule.with_decisions(table, **options)
    assert type(result) is type(table)
    found = collect(result)
    pd.testing.assert_frame_equal(found.iloc[:, :-1], collect(table))
    return found[options.get("name", "decision")].tolist()


def cutoffs(groups, values, *, score="score", actions=(0, 1), lower=False, selected=1):
    """Return a rule with ``values[..., group]`` for a frame's sorted groups."""
    axis = Axis.of(pd.DataFrame(groups))[0]
    utility = Utility.of(pd.DataFrame(0.0, [0, 1], list(actions)), Axis.from_labels([0, 1]))
    values = np.array(values, dtype=float)
    aware = values.shape[-1] > 1
    positions = np.arange(len(axis)) * aware
    return CutoffRule(score, axis, positions, values, aware, lower, utility, selected, {}, None)


@cache
def people():
    cases = sf.datasets.make_lending(3000, rng=0)
    rng = np.random.default_rng(0)
    numbers = rng.permutation(3000) + 2**60
    return cases.assign(
        score=rng.normal(cases["repaid"]), number=numbers, text=[f"é {n}" for n in numbers]
    )


@cache
def fitted(kind):
    cases = people()
    given = {"sensitive_features": "group", "data": cases}
    if kind == "cut-offs":
        return sf.cutoff_rule("score", "repaid", group_aware=True, **given)
    if kind in ("table", "certain table"):
        belief = sf.DirichletNetwork().fit(
            ["income", "score"], "repaid", "group", data=cases, bins={"score": 3}
        )
        rule = sf.bayes_rule(belief)
        return replace(rule, policy=0.2 + 0.6 * rule.policy) if kind == "table" else rule
    model = sf.FairClassifier(
        promises=sf.Gap("demographic_parity", at_most=0.1),
        group_aware=kind == "aware learner",
        randomized=kind != "learner's cut-offs",
        random_state=0,
    )
    model.fit(cases[[*FEATURES, "score"]], cases["repaid"], sensitive_features=cases["group"])
    return model.rule_


@pytest.mark.parametrize(
    ("kind", "options"),
    [
        ("cut-offs", {}),
        ("certain table", {}),
        ("table", {"ids": "number"}),
        ("table", {"ids": "text", "rng": 7}),
        ("learner", {"ids": "number"}),
        ("aware learner", {"ids": "text"}),
        ("learner's cut-offs", {}),
    ],
)
def test_each_person_gets_the_decision_of_pandas(engine, kind, options):
    rule = fitted(kind)
    expected = rule.decide(people(), **options).tolist()
    assert 0.05 < np.mean(expected) < 0.95
    assert decided(engine, rule, people(), **options) == expected


@pytest.mark.parametrize("lower", [False, True])
@pytest.mark.parametrize("dtype", [np.float32, np.float64])
def test_scores_beside_a_cutoff_fall_on_the_same_side(engine, dtype, lower):
    long = np.random.default_rng(0).normal(size=40)  # A query must keep all of their digits.
    points = np.array([*long, 0.7, 0.1, -0.30000001, 0, np.inf, -np.inf])
    near = points[:-2].astype(dtype)
    scores = np.concatenate([near, np.nextafter(near, dtype(9)), np.nextafter(near, dtype(-9))])
    groups = np.repeat(range(len(points)), len(scores))
    frame = pd.DataFrame({"score": np.tile(scores, len(points)), "group": groups})
    rule = cutoffs(frame["group"], points, lower=lower, selected=0)
    assert decided(engine, rule, frame) == rule.decide(frame).tolist()


@pytest.mark.parametrize("lower", [False, True])
def test_several_actions_are_reached_in_order_by_crossed_groups(engine, lower):
    rng = np.random.default_rng(0)
    groups = {"old": rng.random(600) < 0.5, "sex": pd.Categorical(rng.choice(["f", "m"], 600))}
    frame = pd.DataFrame({**groups, "score": rng.integers(10, size=600)})
    values = [[2, 5, 7, 3], [6, 3, 7, np.inf]]
    rule = cutoffs(groups, values, actions=["no", "small", "large"], lower=lower)
    expected = rule.decide(frame).tolist()
    assert len(set(expected)) == 3
    assert decided(engine, rule, frame, sensitive_features=["sex", "old"]) == expected


@pytest.mark.parametrize("labels", [["a", None, " "], [1.0, 2.5, 2.5], ["2020-01-01"] * 2 + ["b"]])
def test_groups_are_matched_as_pandas_matches_them(engine, labels):
    frame = pd.DataFrame({"score": np.arange(30.0), "group": labels * 10})
    rule = cutoffs(frame["group"], [10, 20])
    assert decided(engine, rule, frame) == rule.decide(frame).tolist()


@pytest.mark.parametrize("name", [HOSTILE, "a.b", "*", "^s.*$"])
@pytest.mark.parametrize("other", ["b", None])
def test_names_and_labels_stay_text(engine, name, other):
    frame = pd.DataFrame({"c1": 5, name: np.arange(10.0), f"{name} ": [HOSTILE, other] * 5})
    rule = cutoffs(frame[f"{name} "], [3, 7], score=name, actions=[HOSTILE, "yes"])
    assert decided(engine, rule, frame, name=f"{name}!") == rule.decide(frame).tolist()


@pytest.mark.parametrize("row", [0, 2999])
@pytest.mark.parametrize(
    ("kind", "column", "value"),
    [
        ("cut-offs", "score", np.nan),
        ("cut-offs", "score", np.inf),
        ("cut-offs", "group", "martian"),
        ("cut-offs", "group", None),
        ("table", "income", "vast"),
        ("table", "text", None),
        ("learner", "score", np.nan),
    ],
)
def test_what_pandas_refuses_is_refused_wherever_it_is(engine, kind, column, value, row):
    frame = people().astype({"group": object, "income": object})
    frame.loc[row, column] = value
    rule = fitted(kind)
    with pytest.raises(sf.InputError):
        rule.decide(frame, ids="text")
    convert, collect = engine
    # While DuckDB reads a result, it raises only its own errors.
    error = duckdb.Error if row and convert is in_duckdb else sf.InputError
    with pytest.raises(error, match=r"missing|martian|vast|NaN"):
        collect(rule.with_decisions(convert(frame), ids="text"))


def test_a_nan_that_is_no_null_is_refused():
    frame = pl.DataFrame({"score": [*range(500), np.nan]}, strict=False)
    rule = cutoffs(["a"], [3])
    with pytest.raises(sf.InputError):
        rule.with_decisions(frame)
    with pytest.raises(duckdb.InvalidInputException):
        rule.with_decisions(duckdb.connect().from_arrow(frame.to_arrow())).fetchall()


@pytest.mark.parametrize("column", ["score", "group"])
def test_a_gap_in_a_nullable_column_is_refused(column):
    frame = pd.DataFrame({"score": range(500), "group": [0, 1] * 250}, dtype="Int64")
    rule = cutoffs(frame["group"], [100, 200])
    assert rule.with_decisions(frame)["decision"].equals(rule.decide(frame))
    frame.loc[499, column] = None
    with pytest.raises(sf.InputError):
        rule.with_decisions(frame)


def test_a_lottery_needs_ids_that_name_people(engine):
    convert, _ = engine
    for ids in (None, "group"):
        with pytest.raises(sf.InputError) as refusal:
            fitted("table").with_decisions(convert(people()), ids=ids)
        assert refusal.value.argument == "ids"


def test_a_placeholder_for_ids_is_refused_beyond_the_first_rows(engine):
    frame = people().copy()
    frame.loc[2000:, "text"] = "unknown"
    with pytest.raises(sf.InputError) as refusal:
        decided(engine, fitted("table"), frame, ids="text")
    assert refusal.value.argument == "ids"


def test_a_late_placeholder_is_refused_among_ids_that_repeat(engine, monkeypatch):
    monkeypatch.setattr(engines, "_MOST_FOLLOWED", 1000)
    rows = np.arange(3000)
    frame = people().assign(number=np.where(rows < 2000, rows % 150 + 1, 0))
    with pytest.raises(sf.InputError) as expected:
        fitted("table").decide(frame, ids="number")
    with pytest.raises(sf.InputError) as refusal:
        fitted("table").with_decisions(engine[0](frame), ids="number")
    assert str(refusal.value) == str(expected.value)


def test_a_shared_id_is_weighed_against_the_whole_table(engine):
    frame = people().copy()
    frame.loc[:399, "number"] = 0
    with pytest.warns(sf.SubjfairWarning, match="2,601 .* 3,000"):
        expected = fitted("table").decide(frame, ids="number").tolist()
    with pytest.warns(sf.SubjfairWarning, match="2,601 .* 3,000"):
        assert decided(engine, fitted("table"), frame, ids="number") == expected


@pytest.mark.filterwarnings("ignore:.*share one draw")
def test_only_rows_that_are_left_to_chance_count_as_sharing_a_draw(engine):
    policy = fitted("certain table").policy.copy()
    policy[0] = 0.5
    rule = replace(fitted("certain table"), policy=policy)
    drawn = rule.probabilities(people()).max(axis=1) < 1
    harmless = people().assign(number=people()["number"].where(drawn, 0))
    expected = rule.decide(harmless, ids="number").tolist()
    assert decided(engine, rule, harmless, ids="number") == expected
    harmful = people().assign(number=people()["number"].mask(drawn, 0))
    with pytest.raises(sf.InputError):
        rule.decide(harmful, ids="number")
    with pytest.raises(sf.InputError):
        rule.with_decisions(engine[0](harmful), ids="number")


@pytest.mark.parametrize("dtype", ["int16", "uint64", "float32", "float64", "category"])
def test_ids_of_each_accepted_type_get_the_draws_of_pandas(engine, dtype):
    ids = people()["text"] if dtype == "category" else np.arange(3000) + 7.1
    frame = people().assign(number=ids.astype(dtype))
    expected = fitted("table").decide(frame, ids="number").tolist()
    assert decided(engine, fitted("table"), frame, ids="number") == expected


@pytest.mark.parametrize("convert", [pa.table, pl.from_arrow, duckdb.from_arrow])
@pytest.mark.parametrize(
    "ids",
    [
        pa.array([uuid.UUID(int=n).bytes for n in range(50)], pa.uuid()),
        pa.array([b"%d" % n for n in range(50)]),
        pa.array(pd.date_range("2020", periods=50, tz="Europe/Paris")),
        pa.array([Decimal(10**19 + n) for n in range(50)]),
    ],
    ids=["uuid", "bytes", "time", "decimal"],
)
def test_ids_that_engines_spell_in_their_own_ways_are_refused_by_a_lottery(convert, ids):
    frame = people().iloc[:50]
    table = convert(pa.table(frame).append_column("id", ids))
    with pytest.raises(sf.InputError) as refusal:
        fitted("table").with_decisions(table, ids="id")
    assert refusal.value.argument == "ids"
    result = pa.table(fitted("cut-offs").with_decisions(table, ids="id"))
    assert result["decision"].to_pylist() == fitted("cut-offs").decide(frame).tolist()


def test_uuids_that_polars_holds_as_bytes_are_refused_and_their_text_draws_alike():
    rule = fitted("table")
    frame = people().iloc[:200]
    ids = [uuid.UUID(int=7**40 + n) for n in range(200)]
    table = pl.from_arrow(pa.table(frame))
    with pytest.raises(sf.InputError, match="bytes"):
        rule.decide(table.with_columns(id=pl.Series([each.bytes for each in ids])), ids="id")
    as_text = rule.decide(table.with_columns(id=pl.Series([*map(str, ids)])), ids="id")
    assert as_text.tolist() == rule.decide(frame.assign(id=ids), ids="id").tolist()


def test_ids_that_start_again_in_each_partition_are_pointed_out(engine):
    frame = people().assign(number=np.arange(3000) % 1000)
    with pytest.warns(sf.SubjfairWarning, match="share one draw"):
        decided(engine, fitted("table"), frame, ids="number")


def test_a_generator_gives_one_key_however_often_a_result_is_read(engine):
    convert, collect = engine
    rule = fitted("table")
    expected = rule.decide(people(), ids="text", rng=np.random.default_rng(1)).tolist()
    result = rule.with_decisions(convert(people()), ids="text", rng=np.random.default_rng(1))
    assert collect(result)["decision"].tolist() == expected
    assert collect(result)["decision"].tolist() == expected


def test_a_rule_fitted_to_arrays_is_told_its_columns(engine):
    frame = people()
    rule = cutoffs(frame["group"].to_numpy(), [0, 1], score=None)
    with pytest.raises(sf.InputError) as refusal:
        decided(engine, rule, frame)
    assert refusal.value.argument == "features"
    expected = rule.decide(frame["score"], sensitive_features=frame["group"]).tolist()
    assert decided(engine, rule, frame, features="score", sensitive_features="group") == expected


@pytest.mark.parametrize("kind", ["cut-offs", "table"])
def test_a_table_with_no_rows_gets_no_decisions(engine, kind):
    frame = people().astype(dict.fromkeys(["text", "group", *FEATURES], "string")).iloc[:0]
    assert decided(engine, fitted(kind), frame, ids="number") == []


def test_no_column_is_replaced_or_guessed(engine):
    rule = fitted("cut-offs")
    with pytest.raises(sf.InputError) as refusal:
        decided(engine, rule, people(), name="Score")
    assert refusal.value.argument == "name"
    with pytest.raises(sf.InputError, match="score"):
        decided(engine, rule, people()[["repaid", "group"]], sensitive_features="group")


def test_duckdb_keeps_every_type_and_its_connection():
    connection = duckdb.connect()
    connection.execute(
        """CREATE TEMP TABLE people AS SELECT
            range + 4611686018427387904 AS id, range::DECIMAL(38, 0) + 1e20::HUGEINT AS long,
            'low' AS income, range::DECIMAL(9, 2) * 0.001 AS score,
            123456789012345678.91::DECIMAL(30, 2) AS owed,
            [NULL, 'nan'::DOUBLE, 0.1 + range][range % 3 + 1] AS odd,
            ['NULL', NULL, ' a, ''b"\\ ', ''][range % 4 + 1] AS note,
            {'a b': [1, NULL]} AS nested, uuid() AS key, now() AS seen, '\\xFF'::BLOB AS bytes
        FROM range(3000)"""
    )
    table = connection.table("people")
    rule = fitted("table")
    rule.with_decisions(table, ids="id").create("decided")
    result = connection.table("decided")
    assert result.types[:-1] == table.types
    assert result.project("* EXCLUDE decision").except_(table).fetchall() == []
    expected = rule.decide(table.to_arrow_table().to_pandas(), ids="id")
    assert result.df()["decision"].tolist() == expected.tolist()


def test_duckdb_refuses_to_change_a_column():
    table = in_duckdb(people()).project("*, 1::UNION(n INTEGER, t VARCHAR) AS either")
    with pytest.raises(duckdb.Error):
        fitted("table").with_decisions(table, ids="text").fetchall()


def test_no_row_of_a_stream_is_lost_to_the_first_look():
    stream = pa.Table.from_pandas(people()).to_reader(100)
    result = fitted("table").with_decisions(duckdb.connect().from_arrow(stream), ids="text")
    assert result.df()["decision"].tolist() == fitted("table").decide(people(), ids="text").tolist()
