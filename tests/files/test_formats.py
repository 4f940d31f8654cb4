import datetime
import decimal
import re
import zipfile

import numpy as np
import openpyxl
import pandas as pd
import pyarrow as pa
import pyarrow.parquet as pq
import pytest

from subjfair.base.errors import InputError, SubjfairWarning
from subjfair.tables.files.reading import read_table

ROWS = [["sex", "income", "repaid"], ["Male", 1.234, True], ["Female", 20, False]]
CASES = {"sex": ["Male", "Female"], "income": [1.234, 20], "repaid": [1, 0]}


@pytest.fixture
def workbook(tmp_path):
    def save(change=lambda book: None, **sheets):
        book = openpyxl.Workbook()
        book.remove(book.active)
        for title, rows in sheets.items():
            sheet = book.create_sheet(title)
            for row in rows:
                sheet.append(row)
        change(book)
        book.save(tmp_path / "cases.xlsx")
        return tmp_path / "cases.xlsx"

    return save


@pytest.fixture
def parquet(tmp_path):
    def save(**columns):
        pq.write_table(pa.table(columns), tmp_path / "cases.parquet")
        return tmp_path / "cases.parquet"

    return save


def test_the_table_is_found_among_notes_and_under_a_title(workbook):
    path = workbook(Notes=[["Read me"]], Cases=[["Loans"], [], *[[None, *row] for row in ROWS]])
    assert read_table(path).to_dict("list") == CASES


def test_wanted_names_pick_the_sheet(workbook):
    path = workbook(Key=[["name", "meaning"], ["sex", "As recorded"]], Cases=ROWS)
    assert read_table(path, columns=list(CASES)).to_dict("list") == CASES


def test_two_likely_sheets_need_the_option(workbook):
    path = workbook(Old=ROWS[:2], New=ROWS)
    with pytest.raises(InputError, match=r"sheets 'Old', 'New'. Choose one with --sheet"):
        read_table(path, columns=["sex"])
    with pytest.raises(InputError, match=r"no sheet 'Newer'.*'Old', 'New'"):
        read_table(path, sheet="Newer")
    assert read_table(path, sheet="new").to_dict("list") == CASES


def test_a_hidden_sheet_is_passed_over(workbook):
    path = workbook(lambda book: setattr(book["Old"], "sheet_state", "hidden"), New=ROWS, Old=ROWS)
    assert read_table(path).to_dict("list") == CASES


def test_the_decimal_option_changes_only_numbers_stored_as_text(workbook):
    path = workbook(Cases=[*ROWS, ["Male", "2,5", True]])
    assert read_table(path, decimal=",")["income"].tolist() == [1.234, 20, 2.5]


def test_ids_and_dates_read_as_the_sheet_shows_them(workbook):
    path = workbook(
        lambda book: setattr(book["Cases"]["A2"], "number_format", "000"),
        Cases=[["id", "day"], [7, datetime.date(2024, 3, 1)], ["012", None], [30.0, None]],
    )
    table = read_table(path, text=["id"])
    assert table["id"].tolist() == ["007", "012", "30"]
    assert table["day"][0] == "2024-03-01"


def test_a_merged_cell_fills_all_of_its_rows(tmp_path):
    cases = pd.DataFrame({"sex": ["F", "F", "M", "M"], "id": [1, 2, 3, 4], "y": [0, 1, 1, 0]})
    cases.set_index(["sex", "id"]).to_excel(tmp_path / "cases.xlsx", merge_cells=True)
    assert read_table(tmp_path / "cases.xlsx").to_dict("list") == cases.to_dict("list")


def test_a_merged_title_is_still_a_title(workbook):
    path = workbook(lambda book: book["Cases"].merge_cells("A1:F2"), Cases=[["Loans"], [], *ROWS])
    assert read_table(path).to_dict("list") == CASES


def test_an_error_cell_is_refused_with_its_row(workbook):
    with pytest.raises(InputError, match="Row 5 has '#DIV/0!' in column 'income'"):
        read_table(workbook(Cases=[*ROWS, [], ["Male", "#DIV/0!", True]]))


def test_a_wrong_recorded_size_loses_no_rows(workbook, tmp_path):
    path = tmp_path / "small.xlsx"
    with zipfile.ZipFile(workbook(Cases=ROWS)) as source, zipfile.ZipFile(path, "w") as target:
        assert b"A1:C3" in source.read("xl/worksheets/sheet1.xml")
        for name in source.namelist():
            target.writestr(name, source.read(name).replace(b"A1:C3", b"A1:B2"))
    assert read_table(path).to_dict("list") == CASES


def test_parquet_types_read_as_a_text_file_would(parquet):
    path = parquet(
        group=pa.array(["Male", " male"]).dictionary_encode(),
        repaid=[True, False],
        share=pa.array([0.1, None], pa.float32()),
        price=[decimal.Decimal("1.250"), decimal.Decimal("2.500")],
        whole=[1.0, 2.0],
        id=[123456789012345.0, np.nan],
        key=[2**53 + 1, None],
    )
    with pytest.warns(SubjfairWarning, match="'male' is read as 'Male'"):
        table = read_table(path, text=["id", "key"], decimal=",")
    expected = {
        "group": ["Male", "Male"],
        "repaid": [1, 0],
        "share": [0.1, np.nan],
        "price": [1.25, 2.5],
        "whole": [1, 2],
        "id": ["123456789012345", None],
        "key": ["9007199254740993", None],
    }
    pd.testing.assert_frame_equal(table, pd.DataFrame(expected), check_exact=True)


def test_a_nested_parquet_column_matters_only_if_wanted(parquet):
    path = parquet(age=[30], tags=[["a", "b"]])
    assert read_table(path, columns=["AGE"]).to_dict("list") == {"AGE": [30]}
    with pytest.raises(InputError, match="'tags' holds list"):
        read_table(path)


def test_a_pandas_index_is_not_a_column(tmp_path):
    pd.DataFrame({"age": [30, 40, 50]}, index=[5, 2, 9]).to_parquet(tmp_path / "cases.parquet")
    assert read_table(tmp_path / "cases.parquet").to_dict("list") == {"age": [30, 40, 50]}


def with_saved_values(path, value):
    """Give each formula a saved value, as a program that calculates, or XlsxWriter's 0, does."""
    with zipfile.ZipFile(path) as source:
        parts = {name: source.read(name) for name in source.namelist()}
    with zipfile.ZipFile(path, "w") as target:
        for name, part in parts.items():
            kind = b"" if value else b' t="str"'
            saved = kind + rb">\1<v>" + value + b"</v>"
            target.writestr(name, re.sub(rb">(<f>[^<]*</f>)<v ?(?:/>|></v>)", saved, part))
    return path


@pytest.mark.parametrize("saved", [None, b"0"])
@pytest.mark.parametrize("first", ["=B2>1", 1])
def test_a_formula_with_no_saved_value_is_refused_where_it_is_read(workbook, saved, first):
    path = workbook(Cases=[ROWS[0], ["Male", 2, first], ["Female", 20, "=B3>1"]])
    path = with_saved_values(path, saved) if saved else path
    with pytest.raises(InputError, match=r"C[23] holds a formula"):
        read_table(path)
    assert read_table(path, columns=["income"])["income"].tolist() == [2, 20]


@pytest.mark.parametrize("names", [["=Z1", "=Z2"], ["a", "b"]])
def test_a_sheet_of_nothing_but_formulas_says_so(workbook, names):
    with pytest.raises(InputError, match="formula"):
        read_table(workbook(Cases=[names, ["=Z3", "=Z4"]]), columns=["a"])


@pytest.mark.parametrize(("saved", "value"), [(b"7", 7), (b"", np.nan)])
def test_a_formula_gives_its_saved_value(workbook, saved, value):
    path = with_saved_values(workbook(Cases=[["a", "b"], ["x", 1], ["y", "=Z1"]]), saved)
    np.testing.assert_array_equal(read_table(path)["b"], [1, value])


@pytest.mark.parametrize("marker", ["nan", "N/A", "NA"])
def test_a_word_for_missing_is_no_decision_even_in_a_typed_file(parquet, marker):
    path = parquet(decision=["offer", "reject", marker])
    with pytest.raises(InputError, match="Row 3 "):
        read_table(path, compared=["decision"])
