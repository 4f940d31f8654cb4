"""Files as statistical packages, archives and public bodies hand them out."""

import csv
import gzip
import sys
import uuid
import zipfile
from pathlib import Path

import numpy as np
import pandas as pd
import pyarrow as pa
import pyarrow.parquet as pq
import pyreadstat
import pytest
import typer

import subjfair as sf
from subjfair.cli import app
from subjfair.tables.files import finding
from subjfair.tables.files.reading import read_table
from subjfair.tables.files.scales import without_scale_ends

AUDIT = "audit {} --decision hired --sensitive sex"
FIT = "fit {} --outcome hired --sensitive sex --out rule.json"
REPLAY = "replay {} --outcome hired --features score --sensitive sex --gain 1"
HINDSIGHT = "audit-hindsight {} --decision hired --features score --lipschitz 1"
CLEAN = {}  # the clean file's audit, made once


@pytest.fixture
def clean(hiring, result):
    hiring.to_csv("clean.csv", index=False)
    if not CLEAN:
        CLEAN.update(result(AUDIT.format("clean.csv")))
    return CLEAN


def write_as_r(table, name, separator=",", corner=('""',)):
    def cell(value):
        return "NA" if pd.isna(value) else f'"{value}"' if isinstance(value, str) else str(value)

    rows = [[*corner, *map(cell, table.columns)]]
    rows += [[f'"{at + 1}"', *map(cell, row)] for at, *row in table.itertuples()]
    Path(name).write_text("".join(separator.join(row) + "\n" for row in rows))


def coded(table):
    return table.assign(sex=table["sex"].map({"f": 1, "m": 2}))


def zipped(table, name):
    with zipfile.ZipFile(name, "w") as archive:
        archive.writestr("data/cases.csv", table.to_csv(index=False))
        archive.writestr("README.txt", "About the data")
        archive.writestr("__MACOSX/data/._cases.csv", b"\x00\x05")


def in_parts(table, name):
    Path(name).mkdir()
    Path(name, "_SUCCESS").touch()
    for number, start in ((2, 0), (10, 40)):
        columns = table.columns[:: 1 if start else -1]
        table[start : start + 40][columns].to_csv(f"{name}/part-{number}.csv", index=False)


def from_sas(_, name):
    """Copy the rows, with sex as codes, and a catalog of labels. ReadStat wrote both."""
    packed = Path(__file__).with_name("hiring_sas.zip")
    if name.endswith(".zip"):
        Path(name).write_bytes(packed.read_bytes())
        return
    with zipfile.ZipFile(packed) as archive:
        archive.extract("formats.sas7bcat")
        rows = archive.read("hiring.sas7bdat")
    Path(name).write_bytes(gzip.compress(rows) if name.endswith(".gz") else rows)


LABELS = {"variable_value_labels": {"sex": {1: "f", 2: "m"}, "hired": {0: "No", 1: "Yes"}}}
SAVERS = {
    **dict.fromkeys(
        ["a.csv.gz", "a.csv.bz2", "a.csv.xz", "a.csv.zip", "a.data"],
        lambda table, name: table.to_csv(name, index=False),
    ),
    "a.zip": zipped,
    "a.dta": lambda table, name: pyreadstat.write_dta(coded(table), name, **LABELS),
    "a.dta.gz": lambda table, name: table.astype({"sex": "category", "score": "float32"}).to_stata(
        name, write_index=False
    ),
    "a.sav": lambda table, name: pyreadstat.write_sav(coded(table), name, **LABELS),
    "a.xpt": pyreadstat.write_xport,
    **dict.fromkeys(["a.sas7bdat", "a.sas7bdat.gz", "sas.zip"], from_sas),
    "a.xls": lambda _, name: Path(name).write_bytes(
        Path(__file__).with_name("hiring.xls").read_bytes()
    ),
    "parts": in_parts,
    "partitioned": lambda table, name: table.to_parquet(name, partition_cols=["sex"]),
}


@pytest.mark.slow
@pytest.mark.parametrize("name", SAVERS)
def test_each_format_gives_the_clean_table(name, hiring, clean, result):
    SAVERS[name](hiring, name)
    table = read_table(name, finding.find_files(Path(name)))
    pd.testing.assert_frame_equal(table, hiring, check_like=True, check_exact=True)
    assert result(AUDIT.format(name)) == clean


@pytest.mark.parametrize("command", [FIT, REPLAY, HINDSIGHT])
def test_every_command_takes_a_pattern_and_the_file_options(command, hiring, clean, result):
    for number in range(2):
        hiring[40 * number :][:40].to_csv(f"{number}.data.gz", index=False, header=False)
    given = result(command.format("*.data.gz") + " --columns sex,score,hired")
    assert given == result(command.format("clean.csv"))


@pytest.mark.parametrize("name", ["a.dta", "a.sav", "a.sas7bdat", "a.xpt", "a.csv.gz", "a.zip"])
def test_a_damaged_file_is_refused(name, refusal):
    Path(name).write_text("sex,hired\nf,1\n")
    assert f"Cannot read {name}. It " in refusal(AUDIT.format(name))


@pytest.mark.parametrize("name", ["a.dta", "a.sav", "a.sas7bdat", "a.xpt", "a.csv.gz"])
def test_a_broken_download_is_refused(name, hiring, refusal):
    SAVERS[name](hiring, name)
    Path(name).write_bytes(Path(name).read_bytes()[:-100])
    assert f"Cannot read {name}. It " in refusal(AUDIT.format(name))


def test_a_damaged_catalog_is_named(hiring, refusal):
    from_sas(hiring, "a.sas7bdat")
    Path("formats.sas7bcat").write_text("sex")
    assert "or its catalog is damaged" in refusal(AUDIT.format("a.sas7bdat"))


def test_a_missing_extra_is_named(refusal, monkeypatch):
    Path("a.dta").touch()
    monkeypatch.setitem(sys.modules, "pyreadstat", None)
    assert "pip install 'subjfair[stats]'" in refusal(AUDIT.format("a.dta"))


def test_labels_on_some_values_of_an_amount_can_be_declared_missing(run):
    ages = pd.DataFrame({"age": [*range(20, 60), 99, 98, np.nan]})
    labels = {"variable_value_labels": {"age": {99: "Refused"}}, "missing_ranges": {"age": [98]}}
    pyreadstat.write_sav(ages, "a.sav", **labels)
    with pytest.raises(sf.InputError, match=r"Row 41 has 'Refused'.*--missing 'Refused'"):
        read_table("a.sav")
    with pytest.warns(sf.SubjfairWarning, match="'Refused' is read as missing"):
        assert read_table("a.sav", missing=["refused"])["age"].count() == 40


@pytest.mark.parametrize("name", ["a.csv.gz", "a.zip", "a.xlsx"])
def test_an_archive_that_unpacks_too_far_is_refused(name, refusal, monkeypatch):
    monkeypatch.setattr(finding, "MAX_UNPACKED_BYTES", 2_000_000)
    rows = b"sex,hired\n" + b"f,1\n" * 1_000_000
    if name.endswith(".gz"):
        Path(name).write_bytes(gzip.compress(rows))
    else:
        with zipfile.ZipFile(name, "w", zipfile.ZIP_DEFLATED) as archive:
            archive.writestr("a.csv", rows)
    assert "unpacks to over 2 MB and over 200 times its size" in refusal(AUDIT.format(name))


def test_a_zip_of_two_tables_is_refused(hiring, refusal):
    zipped(hiring, "a.zip")
    with zipfile.ZipFile("a.zip", "a") as archive:
        archive.writestr("more.csv", "a,b\n1,2\n")
    assert "cases.csv', 'more.csv', and must hold one table" in refusal(AUDIT.format("a.zip"))


def test_a_part_without_cases_is_noted(hiring, clean, result):
    in_parts(hiring, "parts")
    hiring[:0].to_csv("parts/part-0.csv", index=False)
    notes = [f"{Path('parts/part-0.csv')} holds no cases."]
    assert result(AUDIT.format("parts")) == clean | {"notes": notes}


def test_unused_parquet_columns_may_hold_anything(hiring, clean, result):
    odd = {"at": pa.array(range(80), pa.time64("ns")), "tags": [["a"]] * 80, "raw": [b"\xff"] * 80}
    pq.write_table(pa.table({**hiring, **odd}), "a.parquet")
    assert result(AUDIT.format("a.parquet")) == clean


def test_digits_of_another_script_are_numbers(run):
    Path("a.csv").write_text("a,b\n٣,x\n4,y\n", encoding="utf-8")
    assert read_table("a.csv")["a"].tolist() == [3, 4]


def test_a_fault_in_a_folder_names_its_file(hiring, refusal):
    in_parts(hiring, "parts")
    Path("parts/part-3.csv").write_text("sex,score,hired\nf,0.1,1\nf,high,1\n")
    assert "part-3.csv. Row 3 has 'high'" in refusal(FIT.format("parts"))
    Path("parts/part-3.csv").write_text("sex,hired\nf,1\n")
    assert "part-2.csv in the columns 'score'" in refusal(FIT.format("parts"))
    assert "would replace" in refusal(HINDSIGHT.format("parts") + " --out parts/part-3.csv")
    hiring.to_parquet("parts/all.parquet")
    assert "all.parquet' beside its .csv files. Give a pattern" in refusal(AUDIT.format("parts"))


@pytest.mark.parametrize("how", [{}, {"corner": ()}, {"separator": " ", "corner": ()}], ids=str)
def test_r_writes_a_missing_group_as_a_bare_na(how, hiring, result):
    hiring.loc[:2, "sex"] = None
    hiring.to_csv("clean.csv", index=False)
    write_as_r(hiring, "r.csv", **how)
    notes = ["Column 'sex': 'NA' is read as missing (3 of 80 rows)."]
    assert result(AUDIT.format("r.csv")) == result(AUDIT.format("clean.csv")) | {"notes": notes}


def test_a_bare_na_is_not_a_rejection(hiring, refusal):
    hiring["hired"] = hiring["hired"].map({1: "offer", 0: "reject"}).mask(hiring.index < 3)
    write_as_r(hiring, "r.csv")
    assert "missing in 3 of 80 rows" in refusal(AUDIT.format("r.csv") + " --selected offer")


@pytest.mark.parametrize("text", ['"a","b"\n"EU",1\n"NA",2\nNA,3\n', 'a,b\nEU,1\n"NA",2\nNA,3\n'])
def test_a_quoted_na_is_a_label_beside_a_bare_one(text, run):
    Path("a.csv").write_text(text)
    with pytest.warns(sf.SubjfairWarning, match="'NA' is read as"):
        assert read_table("a.csv", compared=["a"])["a"].fillna("-").tolist() == ["EU", "NA", "-"]


@pytest.mark.parametrize("command", [AUDIT, FIT, REPLAY])
def test_where_a_file_cannot_tell_the_command_asks(command, hiring, refusal):
    hiring.loc[4:9, "sex"] = "NA"
    hiring.to_csv("a.csv", index=False)
    message = refusal(command.format("a.csv"))
    assert "Row 6 has 'NA' in column 'sex'" in message
    assert "--missing 'NA' or --not-missing 'NA'" in message


def test_either_answer_settles_it(hiring, result):
    hiring.loc[4:9, "sex"] = "NA"
    hiring.to_csv("a.csv", index=False)
    hiring.to_csv("quoted.csv", index=False, quoting=csv.QUOTE_NONNUMERIC)
    hiring.to_parquet("a.parquet")
    hiring.replace("NA", "").to_csv("empty.csv", index=False)
    label, quoted, typed, missing, empty = (
        result(AUDIT.format(given)) | {"notes": []}
        for given in (
            *("a.csv --not-missing NA", "quoted.csv", "a.parquet"),
            *("a.csv --missing NA", "empty.csv"),
        )
    )
    assert label == quoted == typed != missing == empty


@pytest.mark.parametrize(
    ("fitted", "decided"),
    [("r.csv", "plain.csv --missing NA"), ("r.csv", "r.csv"), ("plain.csv", "r.csv")],
)
def test_deciding_reads_na_as_fitting_did(fitted, decided, hiring, run):
    hiring["school"] = np.where(hiring["hired"], None, "public")
    hiring.to_csv("plain.csv", index=False, na_rep="NA")
    write_as_r(hiring, "r.csv")
    run(FIT.format(fitted) + " --features school --fairness-weight 0")
    assert run(f"decide rule.json {decided} --out out.csv").exit_code == 0
    assert pd.read_csv("out.csv")["decision"].equals(hiring["hired"])


@pytest.mark.parametrize("name", ["rownames", "", "Unnamed: 0"])
def test_row_numbers_are_no_feature(name, hiring, result):
    hiring[::2].to_csv("a.csv", index_label=name)
    assert "left out" in result(FIT.format("a.csv"))["notes"][0]
    assert list(sf.load("rule.json").levels) == ["score"]


def test_row_numbers_can_be_asked_for(hiring, run):
    hiring.to_csv("a.csv", index_label="rownames")
    assert read_table("a.csv", text=["rownames"])["rownames"][79] == "79"


def single_options():
    for name, command in typer.main.get_command(app).commands.items():
        for each in command.params:
            if each.param_type_name == "option" and not each.multiple:
                if each.secondary_opts:
                    yield name, each.opts[0], f"{each.opts[0]} {each.secondary_opts[0]}"
                elif not each.is_flag:
                    yield name, each.opts[0], f"{each.opts[0]} 1 {each.opts[0]}=2"


def test_no_repeated_option_keeps_only_its_last_value(capsys):
    group, options = typer.main.get_command(app), list(single_options())
    assert len(options) > 70
    for name, option, twice in options:
        assert group.main([name, *twice.split()], standalone_mode=False) == 1
        assert capsys.readouterr().err.startswith(f"Error: Give {option} ")


def test_an_option_may_repeat_its_value(clean, result):
    assert result(AUDIT.format("clean.csv") + " --decision hired --json") == clean


@pytest.mark.parametrize("command", [AUDIT, FIT + " --features score", REPLAY])
def test_sensitive_columns_may_have_commas_between_them(command, hiring, result):
    hiring.assign(race=["a", "b"] * 40).to_csv("a.csv", index=False)
    line = command.format("a.csv")
    assert result(line.replace("sex", "sex,race")) == result(f"{line} --sensitive race")


def test_a_sensitive_column_may_have_a_comma_in_its_name(hiring, run, refusal):
    hiring.assign(**{"sex, stated": hiring["sex"].str.upper()}).to_csv("a.csv", index=False)
    for command in (AUDIT, FIT + " --features score"):
        assert "'F'" in run(
            command.format("a.csv --json").replace("sex", "'sex, stated'")
        ).stdout.replace('"', "'")
    assert "same column twice" in refusal(AUDIT.format("a.csv") + ",sex")


def test_a_column_that_comes_twice_is_read_once(hiring, clean, result, refusal):
    twice = pd.concat([hiring, hiring["hired"]], axis=1)
    twice.to_csv("a.csv", index=False)
    notes = ["Column 'hired' comes more than once with the same values, so it is read once."]
    assert result(AUDIT.format("a.csv")) == clean | {"notes": notes}
    twice.iloc[-1, -1] = 1
    twice.to_csv("a.csv", index=False)
    assert "Columns 3, 4 share the name 'hired'" in refusal(AUDIT.format("a.csv"))


@pytest.mark.parametrize("separator", [",", ", ", " ", "   ", "\t"])
def test_columns_names_those_of_a_file_without_a_header(separator, hiring, clean, result):
    Path("a.data").write_text(hiring.to_csv(index=False, header=False).replace(",", separator))
    assert result(AUDIT.format("a.data") + " --columns sex,score,hired") == clean


@pytest.mark.parametrize(
    ("line", "message"),
    [
        (AUDIT.format("a.data"), "Row 1 looks like a case, not a header"),
        ("audit a.data --decision 1 --sensitive f", "name its 3 columns with --columns"),
        ("fit a.data --outcome 0 --sensitive m --out r.json", "looks like a case"),
        (AUDIT.format("a.data") + " --columns sex,hired", "names 2 columns, but row 1 has 3"),
        (AUDIT.format("clean.csv") + " --columns sex,b,hired", "Row 1 looks like a header"),
        (AUDIT.format("a.parquet") + " --columns sex,b,hired", "names its own columns"),
    ],
)
def test_a_case_and_a_header_are_never_taken_for_each_other(line, message, hiring, clean, refusal):
    hiring.to_csv("a.data", index=False, header=False)
    hiring.to_parquet("a.parquet")
    assert message in refusal(line)


@pytest.mark.parametrize("header", ["0,1,2", "name,2019,2020"])
def test_a_header_may_hold_numbers(header, run):
    Path("a.csv").write_text(f"{header}\nann,1,2\nbob,0,2\n")
    assert len(read_table("a.csv", columns=header.split(","))) == 2


def test_a_word_among_numbers_is_missing_once_the_option_says_so(hiring, result, refusal):
    hiring["score"] = [*["Exempt"] * 5, -999.0, *np.arange(74) / 7]
    hiring.to_csv("a.csv", index=False)
    hiring.replace(["Exempt", -999], "").to_csv("empty.csv", index=False)
    assert "give --missing 'Exempt'" in refusal(FIT.format("a.csv"))
    fitted = result(FIT.format("a.csv") + " --missing Exempt --missing -999")
    note = fitted["notes"].pop(0)
    assert note == "Column 'score': 'Exempt', '-999.0' is read as missing (6 of 80 rows)."
    assert fitted == result(FIT.format("empty.csv"))


IDS = [uuid.UUID(int=7**40 + row) for row in range(80)]


@pytest.mark.slow
@pytest.mark.parametrize(
    ("ids", "name"),
    [
        (pa.array([each.bytes for each in IDS], pa.uuid()), "id"),
        (pa.array([each.bytes for each in IDS], pa.binary(16)), "id"),
        (pd.RangeIndex(100, 260, 2, name="id"), "id"),
        (pd.Index(map(str, IDS), name="id"), "id"),
        (pd.Index(map(str, IDS)), "index"),
    ],
    ids=["uuid", "bytes", "range", "named", "unnamed"],
)
def test_parquet_ids_are_read_as_ids(ids, name, hiring, run):
    if isinstance(ids, pd.Index):
        hiring.set_axis(ids).to_parquet("a.parquet")
        assert run(FIT.format("a.parquet")).exit_code == 0
    else:
        pq.write_table(pa.table(hiring).append_column("id", ids), "a.parquet")
        run(FIT.format("a.parquet") + " --features score")
    assert list(sf.load("rule.json").levels) == ["score"]
    run(f"decide rule.json a.parquet --id {name} --out out.csv")
    expected = [str(each) for each in (ids if isinstance(ids, pd.Index) else IDS)]
    assert pd.read_csv("out.csv", dtype=str)[name].tolist() == expected


@pytest.mark.parametrize("name", ["a.dta", "a.sav"])
@pytest.mark.parametrize(
    ("scores", "labels"),
    [
        (range(1, 11), {1: "Poor", 10: "Excellent"}),
        ([1, 4, 6], {1: "Poor", 5: "Fair", 10: "Excellent", 99: "Refused"}),
        (range(-3, 4), {-3: "Against", 3: "For"}),
    ],
)
def test_a_scale_with_labelled_ends_is_numbers(name, scores, labels, run):
    write = pyreadstat.write_dta if name == "a.dta" else pyreadstat.write_sav
    write(pd.DataFrame({"score": scores}), name, variable_value_labels={"score": labels})
    assert read_table(name)["score"].tolist() == [*scores]


@pytest.mark.parametrize(
    ("codes", "labels"),
    [
        ([1, 5], {1: "Agree", 5: "Disagree"}),
        (range(1, 6), {1: "White", 2: "Black", 4: "Asian", 5: "Other"}),
        (range(11), {0: "Not asked", 10: "Don't know"}),
        ([-1, 30, 40, 99], {-1: "Verweigert", 99: "Weiß nicht"}),
    ],
)
def test_labels_that_are_no_scales_ends_stay(codes, labels):
    assert without_scale_ends(labels, pd.Series(codes)) == labels
