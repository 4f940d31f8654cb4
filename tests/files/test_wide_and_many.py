"""A wide file, and a folder of many, keep every guard that one narrow file has."""

import json
from pathlib import Path

import numpy as np
import pandas as pd
import pytest

import subjfair as sf
from subjfair.cli.files import FileOptions
from subjfair.tables.files import delimited, reading, typed
from subjfair.tables.files.reading import read_table
from subjfair.tables.sources import FIRST_ROWS, CountedRows

AUDIT = "--decision hired --sensitive sex"
N_PEOPLE = FIRST_ROWS + 1000


@pytest.fixture
def people():
    """Nobody has an id, and no one column tells people apart."""
    rng = np.random.default_rng(0)
    table = pd.DataFrame(rng.integers(300, size=(N_PEOPLE, 6))).add_prefix("x")
    return table.assign(sex=rng.choice(["f", "m"], N_PEOPLE), hired=rng.integers(2, size=N_PEOPLE))


@pytest.fixture
def all_are_wide(monkeypatch):
    monkeypatch.setattr(reading, "_CELLS_HELD", 1)
    monkeypatch.setattr(delimited, "_BLOCK", 2**17)


def save(table, form):
    if form == "folder":
        Path("a.folder").mkdir()
        for start in range(0, len(table), 3000):
            table[start : start + 3000].to_csv(f"a.folder/{start}.csv", index=False)
    else:
        getattr(table, f"to_{form}")(f"a.{form}", index=False)
    return f"a.{form}"


@pytest.mark.slow
@pytest.mark.usefixtures("all_are_wide")
@pytest.mark.parametrize("form", ["csv", "parquet", "folder"])
@pytest.mark.parametrize("kind", ["honest", "stacked", "panel"])
def test_people_who_come_again_late_are_found_as_in_pandas(kind, form, people, result):
    with_ids = people.assign(k=np.arange(N_PEOPLE) * 7)
    table = {
        "honest": people,
        "stacked": pd.concat([people, people]),
        "panel": pd.concat([with_ids, with_ids.assign(x0=people["x1"])]),
    }[kind].reset_index(drop=True)
    expected = sf.audit(None, "hired", sensitive_features="sex", data=table, rng=0)
    statuses = {each.code: each.status for each in expected.assumptions}
    assert (statuses["independent_rows"] == "allowed for") == (kind != "honest")
    if kind == "panel":  # The second wave spells its groups in another way.
        table.loc[N_PEOPLE:, "sex"] = table["sex"].str.upper()
    gaps = result(f"audit {save(table, form)} {AUDIT}")["gaps"]
    assert [gap["upper"] for gap in gaps.values()] == pytest.approx([*expected.gaps["upper"]])


@pytest.mark.usefixtures("all_are_wide")
def test_a_wide_file_is_counted_and_only_what_is_asked_for_is_loaded(people, tmp_path):
    people.assign(x1=people["x1"].map("{:03}".format)).to_csv(tmp_path / "a.csv", index=False)
    data, _ = FileOptions().read_audited(tmp_path / "a.csv", ["sex"], ["hired"])
    assert isinstance(data, CountedRows)
    counts = dict(zip(data.table.itertuples(index=False, name=None), data.sizes, strict=True))
    assert counts == people.value_counts(["hired", "sex"]).to_dict()
    unread = [name for name in data.source.first_rows() if str(name) in ("x0", "x1")]
    loaded = data.source.load(unread).rename(columns=str)
    assert [*loaded] == ["hired", "sex", "x0", "x1"]
    assert loaded["x0"].tolist() == people["x0"].tolist()
    assert loaded["x1"].str.len().eq(3).all()


@pytest.mark.parametrize("suffix", ["csv", "parquet"])
def test_watched_ids_are_loaded_without_the_file(suffix, people, run, monkeypatch):
    monkeypatch.setattr(reading, "_ROWS_HELD", 5000)
    monkeypatch.setattr(delimited, "_BLOCK", 2**17)
    monkeypatch.setattr(typed, "_BATCH", 4000)
    people["customer_id"] = people.index * 7
    path = Path(save(people, suffix))
    data, _ = FileOptions().read_audited(path, ["sex"], ["hired"])
    path.unlink()
    loaded = data.source.load([data.source.first_rows().columns[-1]]).rename(columns=str)
    assert loaded.to_dict("list") == people[["hired", "sex", "customer_id"]].to_dict("list")


@pytest.mark.slow
@pytest.mark.usefixtures("all_are_wide")
def test_a_monitor_knows_a_wide_batch_that_was_shuffled(people, result):
    people.to_csv("a.csv", index=False)
    people.sample(frac=1, random_state=0).to_csv("b.csv", index=False)
    first = result(f"monitor state.json a.csv {AUDIT}")
    again = result("monitor state.json b.csv")
    assert again["notes"] != first["notes"]
    assert sf.load("state.json").history.index.get_level_values(0).nunique() == 1


@pytest.mark.slow
@pytest.mark.usefixtures("all_are_wide")
@pytest.mark.parametrize("prefix", ["a", "z"], ids=["coarse columns first", "varied columns first"])
@pytest.mark.parametrize("n_shared", [0, N_PEOPLE // 2])
def test_a_monitor_counts_the_people_that_a_wide_file_shares_with_a_frame(prefix, n_shared, result):
    rng = np.random.default_rng(0)
    n_rows = 2 * N_PEOPLE
    flag = rng.integers(2, size=n_rows)
    coarse = pd.DataFrame({f"{prefix}{at}": flag for at in range(30)})
    varied = pd.DataFrame(rng.integers(300, size=(n_rows, 6))).add_prefix("m")
    people = coarse.join(varied).assign(sex=rng.choice(["f", "m"], n_rows))
    people["hired"] = rng.integers(2, size=n_rows)
    monitor = sf.Monitor(sf.Gap("demographic_parity", at_most=0.05))
    monitor.update(None, "hired", sensitive_features="sex", data=people[:N_PEOPLE])
    monitor.save("state.json")

    later = people[N_PEOPLE - n_shared :][:N_PEOPLE]
    later.sample(frac=1, random_state=0).to_csv("b.csv", index=False)
    result(f"monitor state.json b.csv {AUDIT}")
    returns = json.loads(Path("state.json").read_text())["batches"][-1]["returns"]
    # The sketch samples about 512 people, so a half has a standard error of 0.03 in each group.
    assert returns == pytest.approx([n_shared / N_PEOPLE] * 2, abs=0.15)


@pytest.mark.slow
@pytest.mark.usefixtures("all_are_wide")
def test_a_monitor_knows_people_whose_first_columns_are_filled_only_at_the_top(result):
    rng = np.random.default_rng(0)
    n_rows = 3 * FIRST_ROWS
    is_filled = np.arange(n_rows)[:, None] < FIRST_ROWS
    first = pd.DataFrame(rng.integers(9, size=(n_rows, 26)) * is_filled).add_prefix("a")
    varied = pd.DataFrame(rng.integers(300, size=(n_rows, 6))).add_prefix("m")
    people = first.join(varied).assign(sex=rng.choice(["f", "m"], n_rows))
    for name in ("a.csv", "b.csv"):
        people.assign(hired=rng.integers(2, size=n_rows)).to_csv(name, index=False)
        result(f"monitor state.json {name} {AUDIT}")
    returns = json.loads(Path("state.json").read_text())["batches"][-1]["returns"]
    assert returns == pytest.approx([1, 1], abs=0.15)


@pytest.mark.parametrize(
    ("last_lines", "message"),
    [
        ("9,f", "row 82 has 2"),
        ("sex,score,hired", "Row 82 looks like the header again"),
        ("Total,36,36", "Row 82 looks like a total"),
        (",36,36", "Row 82 looks like a total"),
        ("\nSource: the registry,,", "Row 83 looks like a note"),
        ("NA,0.5,1", "Row 82 has 'NA'"),
        ('f,"0.5,1', "Row 82 has a quotation mark"),
        ("f\xe9,0.5,1", "not UTF-8"),
    ],
)
def test_a_fault_in_a_late_file_is_refused_by_name(last_lines, message, hiring, refusal):
    Path("a").mkdir()
    for at in range(12):
        text = hiring.to_csv(index=False) + (last_lines if at == 10 else "")
        Path(f"a/{at}.csv").write_text(text, encoding="latin-1")
    said = refusal(f"audit a {AUDIT}")
    assert "10.csv" in said
    assert message in said


def test_a_late_file_may_have_its_own_layout(hiring, tmp_path):
    texts = [
        hiring.to_csv(index=False),
        hiring.to_csv(index=False),
        hiring.iloc[:, ::-1].to_csv(index=False, sep="|"),
        "Applicants\n\n" + hiring.to_csv(index=False, lineterminator="\r"),
        "\ufeff" + hiring.to_csv(index=False, lineterminator="\r\n"),
    ]
    for at, text in enumerate(texts):
        (tmp_path / f"{at}.csv").write_bytes(text.encode())
    expected = pd.concat([hiring] * len(texts), ignore_index=True)
    pd.testing.assert_frame_equal(FileOptions().read(tmp_path), expected, check_dtype=False)


@pytest.mark.parametrize("encoding", ["utf-8-sig", "utf-16"])
@pytest.mark.parametrize("end", ["\n", "\r\n", "\r"])
@pytest.mark.parametrize("block", [1, 7, 64])
def test_blocks_may_end_anywhere(block, end, encoding, tmp_path, monkeypatch):
    monkeypatch.setattr(delimited, "_BLOCK", block)
    notes = [f"é{end}€{end}{at}" if at % 3 == 0 else f"ü{at}" for at in range(12)]
    rows = "".join(f'{at},"{note}"{end}' for at, note in enumerate(notes))
    (tmp_path / "a.csv").write_bytes(f"Título{end}{end}n,note{end}{rows}".encode(encoding))
    table = read_table(tmp_path / "a.csv", columns=["n"], text=["note"], encoding=encoding)
    assert table.to_dict("list") == {"n": [*range(12)], "note": notes}


@pytest.mark.slow
@pytest.mark.usefixtures("all_are_wide")
def test_copies_are_found_though_none_is_of_the_first_rows(result):
    rng = np.random.default_rng(0)
    n_rows = 2 * FIRST_ROWS
    people = pd.DataFrame(rng.integers(1500, size=(n_rows + 250, 24))).add_prefix("x")
    people["hired"] = people.index % 2
    oversampled = people[n_rows:].sample(n_rows, replace=True, random_state=rng)
    table = pd.concat([people[:n_rows].assign(sex="m"), oversampled.assign(sex="f")])
    gaps = result(f"audit {save(table, 'csv')} {AUDIT}")["gaps"]
    # A rate of a half among 250 people has a standard error of 0.03.
    assert gaps["demographic_parity"]["upper"] > 0.03
