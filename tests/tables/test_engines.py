"""Every engine counts for itself, and all give the belief that pandas gives."""

import datetime
import os

import dask.dataframe as dd
import duckdb
import numpy as np
import pandas as pd
import polars as pl
import pyarrow as pa
import pytest
from distributed import Client, LocalCluster

import subjfair as sf
from subjfair.tables.rows import gather

fit = sf.DirichletNetwork().fit
ENGINES = {
    "polars": pl.from_pandas,
    "polars lazy": lambda frame: pl.from_pandas(frame).lazy(),
    "pyarrow": pa.Table.from_pandas,
    "duckdb": lambda frame: duckdb.connect().from_arrow(pa.Table.from_pandas(frame)),
    "dask": lambda frame: dd.from_pandas(frame, npartitions=4),
}


@pytest.fixture(scope="module")
def dask_cluster():
    # With no address, the scheduler's web server would take a fixed port on every interface.
    options = {"host": "127.0.0.1", "dashboard_address": "127.0.0.1:0", "threads_per_worker": 1}
    with LocalCluster(n_workers=2, processes=True, **options) as cluster, Client(cluster) as client:
        yield client


@pytest.fixture(
    params=[pytest.param(name, marks=[pytest.mark.slow] * ("dask" in name)) for name in ENGINES]
)
def convert(request):
    if request.param == "dask":
        request.getfixturevalue("dask_cluster")
    return ENGINES[request.param]


@pytest.fixture(scope="module")
def cases():
    rng, n = np.random.default_rng(0), 3000
    return pd.DataFrame(
        {
            "town": rng.choice(["Å", "b", None], n),
            "children": pd.array(rng.choice([0, 1, 2, None], n), dtype="Int64"),
            "amount": rng.choice([*np.arange(40) / 4, np.nan], n),
            "day": pd.to_datetime(rng.choice([datetime.date(2020, 1, d) for d in (1, 2)], n)),
            "repaid": rng.random(n) < 0.5,
            "the group": pd.Categorical(rng.choice(["m", "f"], n), ["m", "f", "unused"]),
            "weight": rng.integers(4, size=n),
            "id": np.arange(n),
        }
    )


@pytest.mark.slow
@pytest.mark.parametrize("weights", [None, "weight"])
def test_every_engine_gives_the_same_belief(convert, cases, weights):
    roles = ["town", "children", "amount", "the group"], "repaid", ["the group", "day"]
    options = {"weights": weights, "bins": {"amount": 3}}
    expected = fit(*roles, data=cases, **options)
    belief = fit(*roles, data=convert(cases), **options)
    assert belief.counts.identical(expected.counts)
    twice = belief.update(*roles, convert(cases), weights, assume="independent_rows")
    np.testing.assert_allclose(twice.counts, 2 * expected.counts)


def test_only_the_counts_come_back(convert, cases):
    rows = gather({"y": "repaid", "z": "the group"}, data=convert(cases))
    assert (len(rows.frames["y"]), rows.sizes.sum()) == (4, 3000)


@pytest.mark.slow
@pytest.mark.parametrize(
    ("change", "roles", "message"),
    [
        ({"weight": [-1, 5] * 1500}, ("town", "repaid", "day"), "negative"),
        ({"weight": [np.nan, 5] * 1500}, ("town", "repaid", "day"), "1,500 missing"),
        ({"weight": "x"}, ("town", "repaid", "day"), "must hold numbers"),
        (
            {"repaid": [None, "y", "n"] * 1000, "weight": 1},
            ("town", "repaid", "day"),
            "in 1,000 of",
        ),
        ({}, ("town", "repaid", "id"), "'id' has"),
        ({}, ("twon", "repaid", "day"), "Did you mean 'town'"),
        ({}, ([1, 2], "repaid", "day"), "names of columns"),
    ],
)
def test_every_engine_refuses_the_same_input(convert, cases, change, roles, message):
    with pytest.raises(sf.InputError, match=message):
        fit(*roles, data=convert(cases.assign(**change)), weights="weight")


@pytest.mark.slow
def test_the_dask_cluster_has_two_worker_processes(dask_cluster):
    assert len(set(dask_cluster.run(os.getpid).values())) == 2


def test_other_libraries_columns_can_be_given_directly(cases):
    table = pl.from_pandas(cases)
    belief = fit(
        table.select("town", "children"), table["repaid"], pa.chunked_array([cases["day"]])
    )
    assert belief.counts.equals(fit(["town", "children"], "repaid", "day", cases).counts)
    rule = sf.bayes_rule(fit(["town", "children"], "repaid", "day", cases))
    for other in (table, table.lazy(), table.to_arrow()):
        assert rule.decide(other, "id").equals(rule.decide(cases, "id"))
