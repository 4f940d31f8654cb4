"""Awkward names, categories and long numbers are counted by every engine as pandas counts them."""

from decimal import Decimal

import dask.dataframe as dd
import duckdb
import pandas as pd
import polars as pl
import pyarrow as pa
import pyarrow.parquet as pq
import pytest

import subjfair as sf
from subjfair.tables.rows import gather

fit = sf.DirichletNetwork().fit
CASES = pd.DataFrame(
    {"x": list("aabbab"), "y": [0, 1, 0, 1, 1, 1], "z": list("mfxmqq"), "w": [1, 2, 3, 1, 2, 1]}
)
LONG = 123456789012345678
READERS = {
    "polars": lambda folder: pl.read_parquet(folder / "*.parquet"),
    "polars lazy": lambda folder: pl.scan_parquet(folder / "*.parquet"),
    "pyarrow": pq.read_table,
    "duckdb": lambda folder: duckdb.connect().read_parquet(str(folder / "*.parquet")),
    "dask": dd.read_parquet,
}


@pytest.fixture(params=READERS)
def stored(request, tmp_path):
    """Write each frame as one file of a folder, and open the folder in an engine."""

    def store(*parts):
        for at, part in enumerate(parts):
            part.to_parquet(tmp_path / f"{at}.parquet", index=False)
        return READERS[request.param](tmp_path)

    return store


@pytest.mark.slow
@pytest.mark.parametrize("role", ["z", "w"])
@pytest.mark.parametrize("name", ["a.b", "a\"b'c", " y", "*", "^x.*$", "select", "size", "c0"])
def test_any_name_is_only_a_name(stored, role, name):
    cases = CASES.rename(columns={role: name})
    x, y, z, n = cases.columns
    expected = fit(x, y, z, cases, counts=n).counts
    assert fit(x, y, z, stored(cases), counts=n).counts.identical(expected)


def test_names_that_differ_only_in_case_are_two_columns():
    cases = CASES.rename(columns={"z": "X"})
    relation = duckdb.connect().from_df(CASES).project('x, y, z AS "X"')
    for data in (relation, pl.from_pandas(cases), pa.table(cases), dd.from_pandas(cases, 2)):
        assert fit("x", "y", "X", data).counts.identical(fit("x", "y", "X", cases).counts)


@pytest.mark.parametrize("ordered", [False, True])
def test_files_may_have_different_categories(stored, ordered):
    kind = pd.CategoricalDtype(ordered=ordered)
    parts = [CASES[at : at + 2].astype({"x": kind, "z": kind}) for at in (0, 2, 4)]
    counts = fit("x", "y", "z", stored(*parts), counts="w").counts
    assert counts.sortby("group").equals(fit("x", "y", "z", CASES, counts="w").counts)


def test_ordered_categories_keep_their_order(tmp_path):
    cases = CASES.astype({"z": pd.CategoricalDtype(list("xqfm"), ordered=True)})
    cases[:3].to_parquet(tmp_path / "0.parquet")
    cases[3:].to_parquet(tmp_path / "1.parquet")
    for data in (pq.read_table(tmp_path), dd.read_parquet(tmp_path), dd.from_pandas(cases, 3)):
        assert fit("x", "y", "z", data).counts["group"].to_numpy().tolist() == list("xqfm")


@pytest.mark.parametrize("kind", [pa.int64(), pa.decimal128(18), pa.decimal128(38, 9)], ids=str)
def test_long_labels_are_exact_beside_a_missing_one(stored, kind):
    codes = pa.array([LONG, LONG + 1, None] * 2).cast(pa.decimal128(38, 9)).cast(kind)
    dtype = "Int64" if kind == pa.int64() else object
    cases = CASES.assign(x=pd.array(codes.to_pylist(), dtype=dtype))
    rule = sf.bayes_rule(fit("x", "y", "z", stored(cases)))
    assert rule.table.index.tolist() == [LONG, LONG + 1, "(missing)"]


@pytest.mark.parametrize(
    ("weights", "whole"),
    [
        ([1, 2, 3], True),
        ([1.0, 2.0, 1e20], True),
        ([0.5, 0.5, 1.0], False),
        ([Decimal("1.0"), Decimal("2.0"), Decimal("0.0")], True),
        ([Decimal("1.5"), Decimal("1.5"), Decimal("1.0")], False),
    ],
)
def test_fractional_counts_are_refused_though_their_total_is_whole(stored, weights, whole):
    data = stored(pd.DataFrame({"x": list("aab"), "w": weights}))
    if whole:
        assert gather({"x": "x"}, data=data, counts="w").weights.sum() == sum(weights)
    else:
        with pytest.raises(sf.InputError) as refused:
            gather({"x": "x"}, data=data, counts="w")
        assert refused.value.argument == "counts"
