"""People and batches count once, and honest batches cost nothing."""

import json
from pathlib import Path

import duckdb
import numpy as np
import pandas as pd
import polars as pl
import pytest
from typer.testing import CliRunner

import subjfair as sf
from subjfair.auditing.monitor.periods import most_apart
from subjfair.auditing.monitor.sketches import portable_hashes
from subjfair.cli import app
from tests.monitoring.batches import PARITY, add, drawn


@pytest.fixture
def rng():
    return np.random.default_rng(0)


def people(rng, n):
    table = drawn(rng, n // 2, a=0.5, b=0.5)[["d", "z"]]
    return table.assign(customer_id=[f"c{i}" for i in rng.choice(10**8, n, replace=False)])


def design_effect(monitor, n_people=None):
    """Return how many times fewer independent people would give the monitor's own bound."""
    batches, reading = monitor.batches, monitor.gaps.iloc[0]
    assert reading.first_batch == 1
    misses, hits = batches.counts.sum(axis=(0, 2))[np.argsort(batches.decisions)]
    if n_people is not None:  # in all of the batches, whatever their rows and weights
        misses, hits = np.array([misses, hits]) * n_people / batches.counts.sum()
    n = len(batches)
    risk = 0.05 * 20 / ((n + 19) * (n + 20)) / 2
    effects = np.geomspace(1, 100, 2000)[:, None, None]
    bounds = most_apart(hits / effects, misses / effects, PARITY, risk)
    return np.interp(reading.bound, bounds, effects.ravel())


def kish(windows):
    rows = pd.concat(windows).index.value_counts()
    return (rows**2).sum() / rows.sum()


def rolling(table, width=400, step=100):
    return [table[at : at + width] for at in range(0, len(table) - width + 1, step)]


def monthly(window):
    return window.loc[window.index.repeat(3)].assign(month=[1, 2, 3] * len(window))


def shuffled(window):
    return window.sample(frac=1, random_state=int(window.index[0]))


def with_features(window):
    codes = window["customer_id"].str[1:].astype(int)
    features = {"age": codes % 60, "debt": codes // 60 % 90, "town": codes // 5400 % 40}
    return shuffled(window)[["d", "z"]].assign(**features, extract=window.index[0])


@pytest.mark.slow
@pytest.mark.parametrize(
    ("change", "options"),
    [
        (monthly, {"clusters": "customer_id"}),
        (monthly, {}),
        (shuffled, {}),
        (lambda w: shuffled(w).rename(columns={"customer_id": "ref"}), {}),
        (lambda w: shuffled(w).assign(w=80.0), {"sample_weight": "w"}),
        (with_features, {}),
        (lambda w: w[["d", "z"]], {}),
        (lambda w: pl.from_pandas(monthly(w)).lazy(), {}),
        (lambda w: duckdb.from_df(shuffled(w)), {}),
    ],
)
def test_windows_that_overlap_count_each_person_once(change, options, rng):
    windows = rolling(people(rng, 900))
    monitor = sf.Monitor(PARITY)
    for at, window in enumerate(windows):
        monitor.update(None, "d", sensitive_features="z", data=change(window), name=at, **options)
    found = design_effect(monitor, sum(map(len, windows)))
    assert found == pytest.approx(kish(windows), rel=0.15)
    assert ("independent_rows", "allowed for") in [(a.code, a.status) for a in monitor.assumptions]


def test_a_few_from_each_of_many_batches_add_up(rng):
    table = people(rng, 6000)
    windows = [table.iloc[rng.choice(6000, 300, replace=False)] for _ in range(25)]
    monitor = sf.Monitor(PARITY)
    for window in windows:
        add(monitor, window)
    assert design_effect(monitor) == pytest.approx(kish(windows), rel=0.2)


def test_one_small_groups_returning_people_are_not_averaged_away(rng):
    table = people(rng, 6000)
    few, others = table[table.z == "a"][:60], table[table.z == "b"]
    monitor = sf.Monitor(PARITY)
    for at in range(4):
        add(monitor, pd.concat([few, others[400 * at : 400 * (at + 1)]]), name=at)
    assert monitor.batches.returns[-1, 0, 0] == pytest.approx(3, abs=0.1)


def test_a_long_table_in_an_engine_is_known_by_its_ids(rng):
    table = people(rng, 36_000)
    monitor = sf.Monitor(PARITY)
    for window in rolling(table, 24_000, 12_000):
        monitor.update(None, "d", sensitive_features="z", data=pl.from_pandas(window).lazy())
    assert monitor.batches.returns[-1, 0] == pytest.approx(0.5, abs=0.15)


def test_serial_numbers_are_the_same_people_only_if_their_groups_are(rng):
    panel, anew = sf.Monitor(PARITY), sf.Monitor(PARITY)
    first = drawn(rng, 150, a=0.5, b=0.5).assign(id=range(300))
    for at in range(4):
        batch = drawn(rng, 150, a=0.5, b=0.5).assign(id=range(300))
        add(anew, batch, name=at)
        add(panel, batch.assign(z=first.z), name=at)
    assert design_effect(panel) == pytest.approx(4, rel=0.05)
    assert design_effect(anew) == pytest.approx(1, rel=0.05)


def test_a_panel_can_still_raise_the_alarm(rng):
    table = people(rng, 1000)
    monitor = sf.Monitor(PARITY)
    for at, rate in enumerate([0.5] * 6 + [0.15]):
        selected = rng.random(1000) < np.where(table.z == "a", rate, 0.5)
        add(monitor, table.assign(d=selected), name=at)
    assert monitor.verdict == "exceeds"


def test_the_same_ids_can_be_said_to_be_other_people(rng):
    monitor = sf.Monitor(PARITY, assume="independent_rows")
    for at in range(3):
        add(
            monitor, drawn(rng, a=0.5, b=0.5).assign(seat=range(500, 700)), clusters="seat", name=at
        )
    assert design_effect(monitor) == pytest.approx(1, rel=0.05)
    assert monitor.assumptions.overruled == ("independent_rows",)


def test_a_small_batch_reshuffled_again_and_again_clears_nothing(rng):
    table = drawn(rng, 20, a=0.5, b=0.5)[["d", "z"]].sort_values("z").assign(d=[0, 1] * 20)
    monitor = sf.Monitor(sf.Gap("demographic_parity", 0.3))
    for at in range(25):
        assert add(monitor, table.iloc[rng.permutation(40)], name=at).verdict == "undecided"


@pytest.mark.slow
def test_many_honest_batches_of_a_real_table_lose_nothing(compas, rng):
    table = compas.iloc[rng.permutation(len(compas))].rename(columns={"sex": "z"})
    table = table.assign(d=1 * (table.pop("decile_score") <= 4), y=1 - table.pop("two_year_recid"))
    monitor = sf.Monitor([sf.Gap("equal_opportunity", 0.15), sf.Ratio()])
    for at in range(36):
        add(monitor, table[200 * at : 200 * (at + 1)], name=at)
        assert not monitor.assumptions.refuted
    assert (len(monitor.batches), monitor.verdict) == (36, "within")
    assert monitor.batches.returns.mean() < 0.05


def test_the_command_follows_ids_from_format_to_format_and_keeps_none(rng, tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    table = people(rng, 600).assign(customer_id=7_000_000 + 13 * np.arange(600))
    monthly(table[:400]).to_csv("a.csv", index=False)
    shuffled(table[200:]).to_parquet("b.parquet")
    for arguments in ("a.csv --decision d --sensitive z", "b.parquet --json"):
        done = CliRunner().invoke(app, f"monitor state.json {arguments}")
    assert "allowed for" in [each["status"] for each in json.loads(done.stdout)["assumptions"]]
    text = Path("state.json").read_text()
    assert json.loads(text)["batches"][1]["returns"] == pytest.approx([0.5, 0.5], abs=0.1)
    assert not any(str(id_) in text for id_ in table["customer_id"][:50])


def test_two_monitors_sketch_the_same_people_differently(rng):
    table = people(rng, 200)
    monitors = [add(add(sf.Monitor(PARITY), people(rng, n)), table) for n in (20, 40)]
    one, other = (monitor.batches.each[1].sketches[0].slots for monitor in monitors)
    assert np.isin(one, other).mean() < 0.1


@pytest.mark.parametrize("options", [{}, {"clusters": "customer_id"}])
def test_a_panel_numbered_from_one_is_known_though_its_groups_change(options, rng):
    table = people(rng, 500).assign(customer_id=range(1, 501))
    monitor = sf.Monitor(PARITY)
    for at in range(4):
        add(monitor, table.assign(z=table["z"].mask(rng.random(500) < 0.1)), name=at, **options)
    np.testing.assert_allclose(monitor.batches.returns[-1], 3, atol=0.1)


@pytest.mark.parametrize(
    "odd",
    ["7", "007", "-0", "1e3", "0.1", "", None, " 7", "nan", "inf", "1e400", "0x10", "9" * 17, "a"],
)
def test_text_is_hashed_alike_in_arrow_and_in_python(odd, rng):
    cells = [*map(str, rng.normal(size=50)), "", "12", odd]
    in_arrow = portable_hashes(pd.Series(cells, dtype="string[pyarrow]"))
    np.testing.assert_array_equal(in_arrow, portable_hashes(pd.Series(cells, dtype=object)))
