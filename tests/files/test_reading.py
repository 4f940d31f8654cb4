import codecs
import threading
import unicodedata

import numpy as np
import pandas as pd
import pytest
from pandas.testing import assert_frame_equal

from subjfair.base.errors import InputError, SubjfairWarning
from subjfair.tables.files.reading import read_table
from subjfair.tables.files.splitting import _in_threads

CLEAN = """\
id,sex,région,age,income,repaid
007,Male,Zürich,34,1234.5,1
012,Female,São Paulo,51,52000.25,0
105,Female,Zürich,29,,1
230,Male,None,60,-3.5,0
"""
CASES = pd.DataFrame(
    {
        "id": ["007", "012", "105", "230"],
        "sex": ["Male", "Female", "Female", "Male"],
        "région": ["Zürich", "São Paulo", "Zürich", "None"],
        "age": [34, 51, 29, 60],
        "income": [1234.5, 52000.25, np.nan, -3.5],
        "repaid": [1, 0, 1, 0],
    }
)
NAMES = list(CASES.columns)
SAVED = {
    "clean": CLEAN,
    "semicolons": CLEAN.replace(",", ";"),
    "tabs": CLEAN.replace(",", "\t"),
    "bars": CLEAN.replace(",", "|"),
    "byte-order mark": '\ufeff"id"' + CLEAN[2:],
    "Windows line ends": CLEAN.replace("\n", "\r\n"),
    "old Mac line ends": CLEAN.replace("\n", "\r"),
    "blank rows": "\n" + CLEAN.replace("\n", "\n \n,,,,,\n"),
    "title": "Loans, 2024\n\n" + CLEAN,
    "padded title": "Loans,,,,,\nSource,Branch,,,,\n" + CLEAN,
    "separator line": "sep=;\n" + CLEAN.replace(",", ";"),
    "separate accents": unicodedata.normalize("NFD", CLEAN),
    "one separate accent": CLEAN.replace("ü", "u\u0308", 1),
    "spaces": CLEAN.replace(",", " ,\u00a0"),
    "space before quotes": CLEAN.replace(",Male", ', "Male"'),
    "trailing separator": CLEAN.replace("\n", ",\n"),
    "yes and no": CLEAN.replace(",1\n", ",Yes\n").replace(",0\n", ",no\n"),
    "true and false": CLEAN.replace(",1\n", ",TRUE\n").replace(",0\n", ",FALSE\n"),
    "one yes": CLEAN.replace(",1\n", ",yes\n", 1),
    "whole numbers with points": CLEAN.replace(",1\n", ",1.0\n"),
    "typeset numbers": CLEAN.replace("52000", "52\u202f000").replace("-", "−"),
}


@pytest.fixture
def read(tmp_path):
    def read(content, name="cases.csv", **options):
        path = tmp_path / name
        path.write_bytes(content.encode() if isinstance(content, str) else content)
        return read_table(path, **options)

    return read


@pytest.mark.slow
@pytest.mark.parametrize("columns", [None, NAMES])
@pytest.mark.parametrize("way", SAVED)
def test_a_file_as_people_save_it_gives_the_clean_result(read, way, columns):
    assert_frame_equal(read(SAVED[way], columns=columns, text=["id"]), CASES)


@pytest.mark.filterwarnings("ignore:.*is read as a label")
@pytest.mark.parametrize("name", ["compas.csv", "adult.csv", "german_credit.csv"])
def test_real_tables_agree_with_pandas(data_folder, name):
    assert_frame_equal(read_table(data_folder / name), pd.read_csv(data_folder / name))


def test_many_rows_keep_their_order(read):
    table = read("a,b\n" + "".join(f"{row},x{row % 7}\n" for row in range(12_000)))
    assert table["a"].tolist() == list(range(12_000))
    assert table["b"].tolist() == [f"x{row % 7}" for row in range(12_000)]


def test_names_come_back_as_the_caller_spelled_them(read):
    table = read(CLEAN, columns=["AGE ", "Re\u0301gion"], text=["Id"])
    assert list(table.columns) == ["AGE ", "Re\u0301gion", "Id"]
    assert table.iloc[0].tolist() == [34, "Zürich", "007"]


def test_the_other_columns_can_come_too(read):
    table = read(CLEAN, columns=["REPAID"], others=True, text=["id"])
    assert_frame_equal(table, CASES.rename(columns={"repaid": "REPAID"}))


def test_an_exact_name_wins_over_another_case(read):
    assert read("x,X\n1,2\n", columns=["X"])["X"].tolist() == [2]


def test_unused_columns_are_not_interpreted(read):
    table = read('a,b,b,c\n1,"1,5",x,3\n2,"2,5",X,oops\n', columns=["a"])
    assert table.to_dict("list") == {"a": [1, 2]}


def test_a_case_is_kept_when_the_wanted_columns_are_empty(read):
    assert read(CLEAN, columns=["income"])["income"].isna().tolist() == [False, False, True, False]
    assert len(read(CLEAN, columns=[])) == 4


def test_wanted_names_find_the_header_under_wide_titles(read):
    table = read("By, Ann\nOn, Monday\na;b\n1,5;x\n", columns=["a", "b"], decimal=",")
    assert table.to_dict("list") == {"a": [1.5], "b": ["x"]}


@pytest.mark.parametrize(
    ("content", "cases"),
    [
        ("By,Ann\nOn,Monday\na,b\n1,x\n", {"a": [1], "b": ["x"]}),
        ("Uses,b,a,,\nid,a,b,c,d\n7,y,x,3,4\n", {"a": ["y"], "b": ["x"]}),
        ("a\n\na,b\n1,2\n", {"a": [1]}),
        ("New cases\nage\n30\n", {"age": [30]}),
        ("sep=;\nage\n30\n", {"age": [30]}),
        ("town\nParis, Texas\nRome, Ohio\n", {"town": ["Paris, Texas", "Rome, Ohio"]}),
        (",smoker\n1,smoker\n2,never\n", {"smoker": ["smoker", "never"]}),
    ],
)
def test_the_header_of_a_narrow_table_is_found(read, content, cases):
    assert read(content, columns=list(cases)).to_dict("list") == cases


def test_one_column_may_have_decimal_commas(read):
    assert read("x\n1,5\n2,25\n", columns=["x"], decimal=",")["x"].tolist() == [1.5, 2.25]


@pytest.mark.parametrize("n_above", [0, 1, 150])
def test_a_blank_row_in_one_column_is_refused_since_later_rows_would_move_up(read, n_above):
    with pytest.raises(InputError, match=f"Row {n_above + 2} "):
        read("age\n" + "30\n" * n_above + '""\n40\n50\n')


def test_one_column_may_have_doubled_line_ends(read):
    assert read("age\r\r\n30\r\r\n40\r\r\n\n")["age"].tolist() == [30, 40]


@pytest.mark.parametrize("quote", ["", '"'])
@pytest.mark.parametrize("n_above", [0, 150])
def test_a_very_long_cell_is_read(read, quote, n_above):
    essay = "word " * 30_000 + "end"
    table = read("n,essay\n" + "1,short\n" * n_above + f"2,{quote}{essay}{quote}\n\n3,short\n")
    assert table["essay"].tolist()[-2:] == [essay, "short"]


@pytest.mark.parametrize("name", ["Sum", "Mean"])
@pytest.mark.parametrize("place", [0, 2, 4])
def test_a_person_with_a_summarys_name_and_no_group_is_a_case(read, name, place):
    rows = ["Ann,f,52000,1", "Bo,m,31000.5,0", "Cy,m,40000,1", "Di,f,28000,1"]

    def with_row(row):
        return "\n".join(["name,sex,pay,hired", *rows[:place], row, *rows[place:]])

    assert len(read(with_row(f"{name},,55000,1"))) == 5
    with pytest.raises(InputError, match=f"Row {place + 2} "):
        read(with_row("Sum,,151000.5,3" if name == "Sum" else "Mean,,37750,0.75"))


def test_a_byte_order_mark_is_dropped_when_utf_8_is_named(read):
    assert_frame_equal(read(SAVED["byte-order mark"], text=["id"], encoding="UTF8"), CASES)


def test_an_unnamed_index_is_left_out_with_a_notice(read):
    with pytest.warns(SubjfairWarning, match="Column 1 has no name"):
        assert_frame_equal(read(CASES.to_csv(), text=["id"]), CASES)


@pytest.mark.parametrize(
    "content",
    [
        "cover,note,n\nTotal,x,1\nPartial,,2\nTotal,,3\n",
        "rating,note,n\nGood,x,1\nPoor,y,2\nAverage,z,3\n",
        "a,b,c\n0,x,1\n1,y,2\n1,,\n",
        "a,b,c\nx,y,Partial\nx,y,Partial\nx,y,Total\n",
        "claim,sex,n\nTheft,F,5\nFire,M,7\nTotal loss,F,4\n",
        "claim,sex,n\nTheft,F,5\nTotal loss,M,\nFire,F,4\n",
        "claim,n,comment\nTheft,5,\nTotal loss,7,\nFire,4,late\n",
        "id,rating,\n1,Good,\n2,Poor,\n4,Average,\n",
        "id,sex,n\na,F,1\nb,M,2\nc,,3\n",
        "id,smoker,drinker\n1,never,never\n2,smoker,drinker\n3,never,drinker\n",
    ],
)
def test_cases_that_resemble_totals_or_headers_are_kept(read, content):
    assert len(read(content)) == 3


@pytest.mark.parametrize(
    ("content", "options", "message"),
    [
        (CLEAN, {"columns": ["incme"]}, "no column 'incme'. Did you mean 'income'"),
        (CLEAN, {"columns": ["Male"]}, "no column 'Male'"),
        (CLEAN, {"columns": ["age", "Age"]}, "'age', 'Age' mean the same column"),
        ("a,b,a\n1,2,3\n", {}, "Columns 1, 3 share the name 'a'"),
        ("Age,AGE\n1,2\n", {"columns": ["age"]}, "Columns 1, 2 share the name 'age'"),
        ("a,b\n1,2\n3,4\n5,6,7\n8,9,10\n", {}, "header has 2 columns, but row 4 has 3"),
        ('a,b,c\n1,"x\ny",3\n\n4,5\n', {}, "header has 3 columns, but row 5 has 2"),
        ('a,b\n1,"x\n2,y\n3,z\n', {}, "Row 2 has a quotation mark"),
        (CLEAN + "Total,,,174,53231.25,2\n", {"columns": ["repaid"]}, "Row 6 looks like a total"),
        (CLEAN + ",Average,,43.5,,0.5\n", {"columns": ["repaid"]}, "Row 6 looks like a total"),
        (CLEAN + ",,,174,53231.25,2\n", {"columns": ["repaid"]}, "Row 6 looks like a total"),
        ("id,y\na,1\nb,1\nTOTAL,2\n", {}, "Row 4 looks like a total"),
        ("g,h,y\nx,u,1\nx Total,,1\nz,u,0\n", {}, "Row 3 looks like a total"),
        (CLEAN + "Totaal,,,174,53231.25,2\n", {"columns": ["repaid"]}, "Row 6 looks like a total"),
        (CLEAN + "Total,-,-,174,-,2\n", {"columns": ["repaid"]}, "Row 6 looks like a total"),
        ("id,x,y\na,3,1\nb,6,0\nMean,4.5,0.5\n", {}, "Row 4 looks like a total"),
        ("id,x\na,3\nb,6\nTotal loans,9\n", {}, "Row 4 looks like a total"),
        ("g;x\na;1.000,5\nb;2,25\n;1.002,75\n", {"decimal": ","}, "Row 4 looks like a total"),
        ("a,b,c\nx,y,z\nc,a,b\nz,x,y\n", {}, "Row 3 looks like the header again"),
        ("a,b,\nx,y,\na,b,c\nx,y,z\n", {"columns": ["a", "b"]}, "Row 3 looks like the header"),
        ("income\n950\n1.250\n", {}, "Row 3 has '1.250'.*--decimal"),
        ("income\n1,5\n2,5\n", {"columns": ["income"]}, "Row 2 has '1,5'.*--decimal"),
        (CLEAN + "\nSource: us,,,,,\nDraft,,,,,\n", {}, "Row 7 looks like a note"),
        (CLEAN + "\ufeff" + CLEAN, {"columns": ["sex"]}, "Row 6 looks like the header again"),
        ("", {}, "It is empty"),
        ("a,b\n", {}, "a header but no cases"),
        (CLEAN.encode("cp1252"), {}, "not UTF-8 text.*--encoding windows-1252"),
        (CLEAN.encode("utf-16"), {}, "not UTF-8 text.*--encoding utf-16"),
        ("a,b\n1,2\n".encode("utf-16-le"), {}, "not UTF-8 text.*--encoding utf-16"),
        (b"a,b\n" + b"1,x\n" * 9000 + b"2,\xe9\n", {}, "not UTF-8 text"),
        (CLEAN, {"encoding": "klingon"}, "'klingon' is not an encoding"),
        (CLEAN, {"decimal": ";"}, "--decimal must be one of"),
        (CLEAN, {"name": "cases.xls"}, "Save it as .csv"),
        (CLEAN, {"name": "cases.xlsx"}, "not an xlsx file"),
        (CLEAN, {"name": "cases.parquet"}, "not a Parquet file"),
    ],
    ids=lambda value: ascii(value)[:30],
)
def test_a_doubtful_file_is_refused_in_one_line(read, content, options, message):
    with pytest.raises(InputError, match=message) as error:
        read(content, **options)
    assert "\n" not in str(error.value)


@pytest.mark.parametrize("encoding", ["windows-1252", "utf-16", "utf-16-be", "utf-8-sig"])
def test_the_encoding_option_settles_it(read, encoding):
    assert_frame_equal(read(codecs.encode(CLEAN, encoding), text=["id"], encoding=encoding), CASES)


def test_a_path_is_only_ever_a_path(read, tmp_path):
    read("a,b\n1,2\n", name="x1.csv")
    assert read("a,b\n3,4\n", name="x[1].CSV")["a"].tolist() == [3]
    assert read("a,b\n5,6\n", name="it's; é.tsv")["a"].tolist() == [5]
    for path in (tmp_path / "*.csv", (tmp_path / "x1.csv").as_uri()):
        with pytest.raises(InputError, match="no such file"):
            read_table(path)
    with pytest.raises(InputError, match="not a file"):
        read_table(tmp_path)


def test_an_abandoned_reading_does_not_wait_for_its_thread():
    released, finished = threading.Event(), threading.Event()

    def slow():
        released.wait(10)
        finished.set()

    reading = _in_threads(iter([lambda: "first", lambda: "second", slow]))
    assert [next(reading), next(reading)] == ["first", "second"]
    reading.close()
    assert not finished.is_set()
    released.set()
