"""A file that is counted in blocks gives what the same rows give when read whole."""

import re
from pathlib import Path

import numpy as np
import pandas as pd
import pytest

import subjfair as sf
from subjfair.cli.files import FileOptions
from subjfair.tables.files import counting, delimited, reading, splitting, streaming, typed
from subjfair.tables.reading import read_cases
from subjfair.tables.sources import CountedRows

N = 1500
AUDIT = "audit a.csv --decision hired --outcome good --sensitive sex"


def shrink(patch):
    patch.setattr(reading, "_ROWS_HELD", 500)
    patch.setattr(delimited, "_BLOCK", 9000)
    patch.setattr(streaming, "_BATCH_ROWS", 400)
    patch.setattr(typed, "_BATCH", 300)
    patch.setattr(counting, "_ROWS_MERGED", 200)


def comparable(output):
    """Drop what depends on the order of rows: a fraction's last digits."""
    return re.sub(r"\d+\.\d{11,}", lambda number: f"{float(number[0]):.9g}", output)


@pytest.fixture
def both(run):
    """Return a command's output, which must be the same when counted."""

    def both(line):
        whole = run(f"{line} --json")
        with pytest.MonkeyPatch.context() as patch:
            shrink(patch)
            assert comparable(run(f"{line} --json").output) == comparable(whole.output)
        return comparable(whole.output)

    return both


@pytest.fixture
def cases():
    rng = np.random.default_rng(0)
    columns = {
        "id": np.arange(N) // 2,
        "sex": rng.choice(["f", "m", "M", ""], N),
        "good": rng.choice(["yes", "no"], N),
        "hired": rng.integers(2, size=N),
        "weight": rng.integers(4, size=N),
        "score": rng.random(N),
    }
    return pd.DataFrame(columns)


@pytest.mark.slow
@pytest.mark.parametrize("options", ["", "--counts weight", "--weights weight", "--clusters id"])
def test_the_result_is_the_same(options, cases, both):
    cases.to_csv("a.csv", index=False)
    cases.to_parquet("a.parquet", row_group_size=400)
    output = both(f"{AUDIT} {options}")
    assert '"subjfair.audit"' in output
    assert both(f"{AUDIT} {options}".replace("csv", "parquet")) == output


@pytest.mark.slow
@pytest.mark.parametrize(
    ("row", "options", "message"),
    [
        ("1,f,no,oops,1,0", "", "Row 1402 has 'oops'"),
        ("1,NA,no,1,1,0", "", "Row 1402 has 'NA'"),
        ("1,f,no,,1,0\n1,f,no,,1,0", "", "missing in 2 of 1,502 rows"),
        ("1,f,no,1,-1,0\n1,f,no,1,-1,0", "--weights weight", "has 2 negative"),
        ("1,f,no,1,1", "", "row 1402 has 5"),
        ('1,f,no,1,1,"0', "", "Row 1402 has a quotation mark"),
        ('1,f,no,1,1,"a\nb"\n\n,,,,,\n1,f,no,oops,1,0', "", "Row 1406 has 'oops'"),
        ("id,sex,good,hired,weight,score", "", "Row 1402 looks like the header again"),
        ("Subtotal,,,700,,", "", "Row 1402 looks like a total"),
        ("1,f,no,1,1,0", "--sensitive score", "different values"),
    ],
)
def test_a_late_fault_is_refused_in_the_same_words(row, options, message, cases, both):
    lines = cases.to_csv(index=False).splitlines()
    Path("a.csv").write_text("\n".join([*lines[:1401], row, *lines[1401:]]))
    assert message in both(f"{AUDIT} {options}")


def test_a_last_row_of_sums_is_refused(cases, both):
    Path("a.csv").write_text(f"{cases.to_csv(index=False)},,,{cases['hired'].sum()},,\n")
    assert "Row 1502 looks like a total" in both(AUDIT)


def test_copied_rows_are_still_pointed_out(cases, both):
    cases.loc[cases.index.repeat(3)][:N].to_csv("a.csv", index=False)
    assert "exact copies" in both(AUDIT)


@pytest.mark.filterwarnings("ignore:.*is read as:subjfair.SubjfairWarning")
@pytest.mark.parametrize("score", ["score", "weight"])
def test_counted_scores_are_exact_and_not_weighted(score, cases, run, monkeypatch):
    cases.to_csv("a.csv", index=False)
    shrink(monkeypatch)
    data, groups = FileOptions().read_audited(Path("a.csv"), ["sex"], [score, None])
    assert isinstance(data, CountedRows)
    rows = read_cases({"scores": score, "z": groups}, data=data, audited=True).rows
    assert not rows.weighted
    assert sorted(np.repeat(rows.frames["scores"][score], rows.sizes)) == sorted(cases[score])


@pytest.mark.slow
@pytest.mark.parametrize("end", ["\n", "\r\n", "\r"])
@pytest.mark.parametrize(
    "row", ['7, "x,y"', '7,"x\ny",z', '7,"x""y",z', '7,x"y,z', '7,"x"y,z', '7,",z', ' ,"",', ",,z"]
)
def test_arrow_and_the_csv_module_split_alike(row, end, tmp_path):
    plain = f"1,p,q{end}" * 101
    (tmp_path / "a.csv").write_bytes(f'a,b,c{end}{plain}{row}{end}8,"r",s'.encode())

    def read(module, name, value):
        with pytest.MonkeyPatch.context() as patch:
            patch.setattr(module, name, value)
            try:
                return reading.read_table(tmp_path / "a.csv", columns=["a"], text=["b"]).to_csv()
            except sf.InputError as error:
                return str(error)

    expected = read(splitting, "_has_plain_quotes", lambda *_: False)
    assert {read(delimited, "_BLOCK", len(plain) + past) for past in (-1, 1, 99)} == {expected}


@pytest.mark.slow
@pytest.mark.parametrize("options", ["", "--strata score --cut-at score=0.3", "--missing 0.77777"])
def test_scores_are_cut_as_they_stream_by(options, cases, both):
    cases.loc[[700, 900, 1100], "score"] = 0.77777, 0.51234, 0.5
    cases.to_csv("a.csv", index=False)
    output = both(f"audit a.csv --decision score --cutoff 0.51234 --sensitive sex {options}")
    assert ("is missing" if "missing" in options else '"subjfair.audit"') in output


def test_scores_that_all_differ_are_not_all_held(cases, monkeypatch, tmp_path):
    shrink(monkeypatch)
    cases.to_csv(path := tmp_path / "a.csv", index=False, sep=";", decimal=",")
    data, _ = FileOptions(decimal=",").read_audited(path, ["good"], ["score"], cut=("score", 0.3))
    assert len(data.table) < 600
    assert data.sizes[data.table["score"] >= 0.3].sum() == (cases["score"] >= 0.3).sum()
