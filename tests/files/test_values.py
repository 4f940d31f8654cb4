import numpy as np
import pandas as pd
import pytest

from subjfair.base.errors import InputError, SubjfairWarning
from subjfair.tables.files.reading import read_table
from subjfair.tables.files.values import respell
from subjfair.tables.spelling import find_label

AGES = [str(age) for age in range(20, 60)]


@pytest.fixture
def read(tmp_path):
    def read(cells, separator=",", **options):
        path = tmp_path / "cases.csv"
        pd.DataFrame({"other": "x", "v": cells}).to_csv(path, sep=separator, index=False)
        return [None if pd.isna(value) else value for value in read_table(path, **options)["v"]]

    return read


@pytest.mark.parametrize(
    ("cells", "options", "values"),
    [
        (["1e3", "+2", ".5", "-0.25", ""], {}, [1000, 2, 0.5, -0.25, None]),
        (["05", "2.5"], {}, [5, 2.5]),
        (["1,5", "1.234,5", "1 000"], {"decimal": ","}, [1.5, 1234.5, 1000]),
        (["1,234.5", "12,34,567", "1'000"], {"decimal": "."}, [1234.5, 1234567, 1000]),
        (["950", "1.250"], {"separator": ";", "decimal": ","}, [950, 1250]),
        (["950", "1.250"], {"separator": ";", "decimal": "."}, [950, 1.25]),
        (["0.125", "1.250"], {"separator": ";"}, [0.125, 1.25]),
        (["None", "EU", ""], {}, ["None", "EU", None]),
        (["yes", "", "No"], {}, [1, None, 0]),
        (["yes", "Y", "no", "N"], {}, [1, 1, 0, 0]),
        (["01.02.2024", "2024-03-01"], {}, ["01.02.2024", "2024-03-01"]),
        (["A1", "B2", "C3", "7"], {}, ["A1", "B2", "C3", "7"]),
        (["ab", "AB", " 07", "1e3", ""], {"text": ["v"]}, ["ab", "AB", "07", "1e3", None]),
    ],
)
def test_values(read, cells, options, values):
    assert read(cells, **options) == values


@pytest.mark.parametrize(
    ("cells", "values", "notice"),
    [
        (["male", "Male", " Male "], ["Male"] * 3, "'male' is read as 'Male'"),
        (["a  b", "a b.", "A B"], ["A B"] * 3, "is read as 'A B'"),
        (["3", "NA", "n/a", "NA"], [3, None, None, None], r"read as missing \(3 of 4 rows"),
        (["TRUE", "NA", "FALSE"], [1, None, 0], "'NA' is read as missing"),
        (["", ""], [None, None], "is empty"),
        (["NA"], [None], "'NA' is read as missing"),
        (["3", "\\N", "#NULL!"], [3, None, None], "read as missing"),
        (["Good", "Bad", "NA"], None, "'NA' is read as a label"),
        ([f"R$ {age}" for age in AGES], None, "units"),
        ([f"${age}k" for age in AGES], None, "units"),
        ([f"{age} km/h" for age in AGES], None, "units"),
        (["007", "07", "7"], None, "codes such as '007'"),
        (["9007199254740993", "9007199254740992"], None, "codes such as"),
        (["0", "1", "2", "3+"], None, r"'3\+' among numbers"),
        (["1", "2", "3", "None", "None"], None, "'None' among numbers"),
        (["yes", "no", "yse"], None, "'yse' among yes and no"),
        ([f"{age} years" for age in AGES], None, "units, as in '20 years'"),
    ],
)
def test_a_judgement_comes_with_a_notice(read, cells, values, notice):
    with pytest.warns(SubjfairWarning, match=notice):
        assert read(cells) == (values or cells)


def test_yes_has_one_spelling_beside_a_third_answer(read):
    with pytest.warns(SubjfairWarning):
        values = read(["yes", "yes", "Y", "1", "TRUE", "no", "withdrawn", "withdrawn"])
    assert values == [*["yes"] * 5, "no", "withdrawn", "withdrawn"]


def test_the_chosen_spelling_does_not_depend_on_row_order(read):
    with pytest.warns(SubjfairWarning):
        assert read(["male", "Male"]) == read(["Male", "male"]) == ["Male", "Male"]


@pytest.mark.parametrize(
    "stray", ["about 30", "#DIV/0!", "None", "90+", "inf", "(3)", "3-", "$5", "12%", "25¹", "1_0"]
)
def test_a_stray_cell_does_not_turn_numbers_into_labels(read, stray):
    with pytest.raises(InputError, match="Row 42 has") as error:
        read([*AGES, stray])
    assert f"{stray!r} in column 'v'" in str(error.value)


@pytest.mark.parametrize(
    ("cells", "options", "message"),
    [
        (["0", "1", "1", "oops"], {}, "Row 5 has 'oops'"),
        ([*AGES, *["unknown"] * 100], {}, "Row 42 has 'unknown'"),
        (["$5", "$6"], {}, "plain number"),
        (["₹5", "₹6"], {}, "plain number"),
        (["950", "1.250"], {"separator": "\t"}, "Row 3 has '1.250'.*--decimal ','"),
        (["950", "1.250", "."], {"separator": ";"}, "Row 3 has '1.250'.*--decimal ','"),
        (["1", "1e999"], {}, "Row 3 has inf"),
        (["1,5", "2,5"], {"separator": ";"}, "Row 2 has '1,5'.*--decimal ','"),
        (["950", "1,234"], {}, "Row 3 has '1,234'.*--decimal ','"),
        (["950", "1.250"], {"separator": ";"}, "Row 3 has '1.250'.*--decimal ','"),
        (["1,5", "2,5"], {"decimal": "."}, "not a number with --decimal '.'"),
        (["1 234,567"], {"decimal": "."}, "not a number with --decimal '.'"),
        (["1,5", "0.125"], {"decimal": ","}, "Row 3 has '0.125'"),
    ],
)
def test_doubtful_numbers_are_refused(read, cells, options, message):
    with pytest.raises(InputError, match=message):
        read(cells, **options)


@pytest.mark.parametrize(
    ("typed", "labels", "found"),
    [
        ("yes", pd.Series([0, 1, np.nan]), 1),
        ("FALSE", np.array([0, 1]), 0),
        ("2.0", {1, 2}, 2),
        (" >50k", ["<=50K", ">50K"], ">50K"),
        ("YES", ["maybe", "true", "yes"], "yes"),
        ("aa", ["AA", "aa"], "aa"),
        ("07", ["7", "07"], "07"),
    ],
)
def test_a_typed_label_is_found(typed, labels, found):
    assert find_label(typed, labels) == found


@pytest.mark.parametrize(("typed", "labels"), [("good", [1, 2]), ("07", [7]), ("Aa", ["AA", "aa"])])
def test_a_typed_label_is_never_guessed(typed, labels):
    with pytest.raises(InputError, match=f"no label '{typed}'. The labels are"):
        find_label(typed, labels)


@pytest.mark.parametrize(
    ("values", "known", "respelled"),
    [
        (["ZU\u0308RICH ", "Bern"], ["Zürich"], ["Zürich", "Bern"]),
        ([1, 2], ["1", "2", "3+"], ["1", "2"]),
        ([1.0, np.nan], ["maybe", "no", "yes"], ["yes", np.nan]),
        (["yes", "0"], [0, 1], [1, 0]),
        ([1, 0], [False, True], [True, False]),
        ([7, 10], ["07", "10"], [7, "10"]),
        ([np.nan], ["a"], [np.nan]),
    ],
)
@pytest.mark.filterwarnings("ignore:.*is read as:subjfair.SubjfairWarning")
def test_a_batch_is_respelled_as_the_rule_knows_it(values, known, respelled):
    index = range(5, 5 + len(values))
    result = respell(pd.Series(values, index, name="v"), known)
    pd.testing.assert_series_equal(result, pd.Series(respelled, index, name="v"))
