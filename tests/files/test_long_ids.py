"""Long ids are exact, or refused where their digits are already lost."""

import zipfile
from decimal import Decimal

import numpy as np
import openpyxl
import pandas as pd
import pyarrow as pa
import pyarrow.parquet as pq
import pytest
from typer.testing import CliRunner

import subjfair as sf
from subjfair.cli import app
from subjfair.tables.column import as_label, check_exact_ids
from subjfair.tables.files.reading import read_table
from subjfair.tables.files.values import respell

LONG = 123456789012345678
IDS = [LONG + at for at in range(40)]


@pytest.fixture(scope="module")
def coin():
    """A rule that tosses a coin for everyone."""
    cases = pd.DataFrame({"x": "a", "y": [0, 1], "z": "f"})
    return sf.bayes_rule(sf.DirichletNetwork().fit("x", "y", "z", cases))


def workbook(path, numbers, number_format="General"):
    """Store each number with the very digits given, which openpyxl would round."""
    book = openpyxl.Workbook()
    book.active.append(["id", "x"])
    for at in range(len(numbers)):
        book.active.append([7000 + at, "a"])
        book.active.cell(at + 2, 1).number_format = number_format
    book.save(path)
    with zipfile.ZipFile(path) as file:
        parts = {name: file.read(name).decode() for name in file.namelist()}
    with zipfile.ZipFile(path, "w") as file:
        for name, text in parts.items():
            for at, number in enumerate(numbers):
                text = text.replace(f"<v>{7000 + at}</v>", f"<v>{number}</v>")
            file.writestr(name, text)
    return path


def test_decimals_draw_as_the_same_integers_and_text_do(coin):
    x = pd.DataFrame({"x": ["a"] * len(IDS)})
    expected = coin.decide(x, IDS, rng=1)
    assert expected.nunique() == 2
    for form in (str, Decimal, lambda n: Decimal(f"{n}.000")):
        assert coin.decide(x, [form(n) for n in IDS], rng=1).equals(expected)


def test_short_decimals_keep_their_labels():
    given = ["7", "7.00", "1E+3", "0.10", "-0", "NaN", "Infinity"]
    labels = ["7", "7", "1000", "0.1", "0", "(missing)", "Infinity"]
    assert [str(as_label(Decimal(text))) for text in given] == labels


@pytest.mark.parametrize("kind", [pa.decimal128(20), pa.decimal128(38, 9), pa.int64()], ids=str)
def test_decide_writes_parquet_ids_in_full(coin, kind, tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    coin.save("rule.json")
    pq.write_table(pa.table({"id": pa.array(IDS, kind), "x": ["a"] * len(IDS)}), "new.parquet")
    result = CliRunner().invoke(app, "decide rule.json new.parquet --id id --out out.csv")
    assert result.exit_code == 0, result.output
    written = pd.read_csv("out.csv")
    assert written["id"].tolist() == IDS
    assert written["decision"].tolist() == coin.decide(["a"] * len(IDS), IDS).tolist()


def test_parquet_decimals_are_exact_as_ids_and_as_labels(tmp_path):
    ids = [Decimal(text) for text in ("7", "0.00001", "2.5", "123456789.123456789", f"{LONG}.5")]
    codes = pa.array([LONG, LONG + 1, LONG, LONG, None], pa.decimal128(38, 9))
    pq.write_table(pa.table({"id": ids, "code": codes, "amount": ids}), tmp_path / "a.parquet")
    with pytest.warns(sf.SubjfairWarning, match="'code' is read as labels"):
        table = read_table(tmp_path / "a.parquet", text=["id"])
    assert table["id"].tolist() == ["7", "1e-05", "2.5", "123456789.123456789", f"{LONG}.5"]
    assert table["amount"].tolist() == [float(number) for number in ids]
    assert respell(table["code"], IDS).dropna().tolist() == [LONG, LONG + 1, LONG, LONG]


@pytest.mark.parametrize("ids", [np.array([1, 2.0**53]), np.array([1, 2**24], np.float32)])
def test_parquet_floats_past_their_precision_are_refused(ids, tmp_path):
    pq.write_table(pa.table({"id": ids, "short": ids - 1}), tmp_path / "a.parquet")
    with pytest.raises(sf.InputError, match="more digits than a float keeps"):
        read_table(tmp_path / "a.parquet", text=["id"])
    assert read_table(tmp_path / "a.parquet", text=["short"])["short"][1] == str(int(ids[1]) - 1)


@pytest.mark.parametrize(
    "text",
    ["1.23457E+17", "1,23457E+11", "1E+17", "1.2345678901234568e+17", "1.2E17", f"{2**53}.0"],
)
def test_rounded_ids_in_text_files_are_refused(text, tmp_path):
    (tmp_path / "a.csv").write_text(f"id;x\n5;a\n{text};b\n")
    with pytest.raises(sf.InputError, match=r"Row 3 has .* lost digits"):
        read_table(tmp_path / "a.csv", text=["id"])


def test_ids_that_only_resemble_rounded_ones_are_kept(tmp_path):
    ids = ["1e+05", "1e17", "12345e67", "1.23456789012e+11", f"{2**53 - 1}.0", str(LONG)]
    (tmp_path / "a.csv").write_text("id,x\n" + "".join(f"{text},a\n" for text in ids))
    assert read_table(tmp_path / "a.csv", text=["id"])["id"].tolist() == ids


@pytest.mark.parametrize("number_format", ["General", "0"])
@pytest.mark.parametrize(
    "number",
    ["123456789012345000", "1.23456789012345E+17", "1.234567890123457e+17", "4111111111111110"],
)
def test_a_workbook_that_lost_digits_is_refused(number, number_format, tmp_path):
    path = workbook(tmp_path / "a.xlsx", [5, number], number_format)
    with pytest.raises(sf.InputError, match=r"Row 3 has .* may have become one"):
        read_table(path, text=["id"])
    assert read_table(path, columns=["x"])["x"].tolist() == ["a", "a"]


def test_rounded_codes_in_a_workbook_are_refused_and_other_numbers_noted(tmp_path):
    path = workbook(tmp_path / "a.xlsx", [5, 4111111111111110])
    with pytest.raises(sf.InputError, match="keeps only 15 digits"):
        read_table(path, codes=["id"])
    with pytest.warns(sf.SubjfairWarning) as notes:
        read_table(path)
    assert "keeps only 15 digits" in str(notes[0].message)


@pytest.mark.parametrize("ids", [[10**15 - 1], [4111111111111110, 4111111111111111], IDS[:3]])
def test_a_workbook_that_kept_its_digits_is_read(ids, tmp_path):
    table = read_table(workbook(tmp_path / "a.xlsx", ids), text=["id"])
    assert table["id"].tolist() == list(map(str, ids))


@pytest.mark.parametrize("dtype", [float, "Float64", "float32", "double[pyarrow]", "category", "O"])
def test_large_floats_are_refused_as_ids_and_noted_as_labels(dtype):
    column = pd.Series([1.0, float(LONG), None], name="code").astype(dtype)
    with pytest.raises(sf.InputError, match=r"'code' holds 1.23.* more digits"):
        check_exact_ids(column)
    with pytest.warns(sf.SubjfairWarning, match="different labels may have become one"):
        sf.DirichletNetwork().fit(column, [0, 1, 1], ["f", "m", "f"])


def test_only_a_decimal_that_a_float_would_round_is_refused_as_an_id():
    ids = [Decimal(LONG), Decimal("0.1"), "a", 2.0**53 - 1, Decimal("123456789.123456789")]
    with pytest.raises(sf.InputError, match=r"holds 123456789\.123456789,"):
        check_exact_ids(pd.Series(ids))
