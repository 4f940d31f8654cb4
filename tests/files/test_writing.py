import csv

import numpy as np
import openpyxl
import pandas as pd
import pytest

from subjfair.base.errors import InputError, SubjfairWarning
from subjfair.tables.files.reading import read_table
from subjfair.tables.files.writing import write_batches, write_table

FORMULAS = ["=1+1", "+A1", "-A1", "@SUM(A1)", "\t=1", "\r=1", " =1", "-1+1"]


@pytest.mark.parametrize("suffix", ["csv", "TSV", "parquet", "xlsx"])
def test_a_table_comes_back_as_it_was_written(tmp_path, suffix):
    frame = pd.DataFrame(
        {
            "id": ["007", "-5", "1e3"],
            "décision": ['say "when", or\twait', "two\nlines", None],
            "gain": [-0.3, np.nan, 1 / 3],
        }
    )
    write_table(frame, tmp_path / f"out.{suffix}")
    pd.testing.assert_frame_equal(read_table(tmp_path / f"out.{suffix}", text=["id"]), frame)
    assert [path.name for path in tmp_path.iterdir()] == [f"out.{suffix}"]


@pytest.mark.parametrize("dtype", [object, "string", "category"])
def test_a_text_file_disarms_formulas_and_keeps_numbers(tmp_path, dtype):
    frame = pd.DataFrame({"=name": pd.Series([*FORMULAS, "a\r=1", None], dtype=dtype), "n": -1.5})
    before = frame.copy()
    with pytest.warns(SubjfairWarning, match="apostrophe"):
        write_table(frame, tmp_path / "out.csv")
    with (tmp_path / "out.csv").open(newline="") as file:
        names, numbers = zip(*csv.reader(file), strict=True)
    assert names == ("'=name", *(f"'{text}" for text in FORMULAS), "a\r=1", "")
    assert set(numbers) == {"n", "-1.5"}
    pd.testing.assert_frame_equal(frame, before)


@pytest.mark.parametrize(("name", "separator"), [("out.csv", ","), ("out.tsv", "\t")])
def test_batches_give_the_text_that_pandas_writes(tmp_path, name, separator):
    frame = pd.DataFrame(
        {
            "text": ["a,b", "a\tb", 'a"b', "", None, "Ås"],
            "float": [1.0, np.nan, -np.inf, 1e22, 123456789012.0, 0.1],
            "single": np.float32([0.7, 1, 2, 3, 4, np.nan]),
            "whole": pd.array([2**62, None, -1, 0, 1, 2], "Int64"),
            "truth": [True, False] * 3,
            "day": pd.to_datetime(["2020-01-01", None] * 3),
            "label": pd.Categorical([1, "two", None] * 2),
            "nothing": None,
            7: [10**30, 1.5, "x"] * 2,
        }
    )
    write_batches([frame[:1], frame[1:1], frame[1:]], tmp_path / name)
    expected = frame.to_csv(sep=separator, index=False, lineterminator="\r\n")
    assert (tmp_path / name).read_bytes().decode() == expected


def test_a_text_file_keeps_every_digit_of_a_number(tmp_path):
    rng = np.random.default_rng(0)
    numbers = rng.normal(size=2000) * 10.0 ** rng.integers(-30, 30, 2000)
    write_table(pd.DataFrame({"x": numbers}), tmp_path / "out.csv")
    assert [*map(float, (tmp_path / "out.csv").read_text().split()[1:])] == numbers.tolist()


@pytest.mark.parametrize("suffix", ["csv", "parquet", "xlsx"])
def test_a_table_with_no_rows_has_its_header(tmp_path, suffix):
    write_table(pd.DataFrame({"a": [1.5], "b": ["x"]})[:0], tmp_path / f"out.{suffix}")
    read = getattr(pd, "read_excel" if suffix == "xlsx" else f"read_{suffix}")
    assert read(tmp_path / f"out.{suffix}").columns.tolist() == ["a", "b"]


def test_a_sheet_keeps_text_as_text_and_numbers_as_numbers(tmp_path):
    texts = [*FORMULAS[:4], "#N/A", "007"]
    write_table(pd.DataFrame({"=name": texts, "n": -2, "key": 2**53 + 1}), tmp_path / "out.xlsx")
    names, numbers, keys = openpyxl.load_workbook(tmp_path / "out.xlsx").active.columns
    assert [(cell.value, cell.data_type) for cell in names] == [(t, "s") for t in ["=name", *texts]]
    assert {(cell.value, cell.data_type) for cell in numbers[1:]} == {(-2, "n")}
    assert keys[1].value == "9007199254740993"


def test_parquet_takes_labels_of_mixed_types(tmp_path):
    write_table(pd.DataFrame({"decision": [1, "refer", "=1"]}), tmp_path / "out.parquet")
    assert pd.read_parquet(tmp_path / "out.parquet")["decision"].tolist() == ["1", "refer", "=1"]


@pytest.mark.parametrize(
    ("values", "name", "message"),
    [
        (["a"], "out.json", "end its name in .csv"),
        (["a\x1b[0m"], "out.xlsx", "a cell cannot hold"),
        (["a" * 32_768], "out.xlsx", "a cell cannot hold"),
        (np.zeros(2**20), "out.xlsx", "a sheet holds 1,048,575 rows"),
    ],
)
def test_a_refusal_leaves_the_old_file(tmp_path, values, name, message):
    openpyxl.Workbook().save(tmp_path / name)
    old = (tmp_path / name).read_bytes()
    with pytest.raises(InputError, match=message):
        write_table(pd.DataFrame({"v": values}), tmp_path / name)
    assert [path.read_bytes() for path in tmp_path.iterdir()] == [old]
