"""Whatever in a folder may hold cases is read once, or refused by name."""

import gzip
import shutil
import sys
import zipfile
from pathlib import Path

import pytest

from subjfair.base.errors import InputError
from subjfair.tables.files.finding import find_files
from subjfair.tables.files.reading import read_table

ROWS = "sex,hired\nf,1\nm,0\n"
links = pytest.mark.skipif(sys.platform == "win32", reason="links need a privilege")


@pytest.fixture(autouse=True)
def folder(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    make("cases/a.csv")


def make(*names):
    for name in map(Path, names):
        name.parent.mkdir(parents=True, exist_ok=True)
        name.write_text(ROWS)


def found(path):
    return [file.as_posix() for file in find_files(Path(path))]


@pytest.mark.parametrize(
    "name", ["p.csv.zst", "p.txt", "p.jsonl", "p.json", "p.feather", "000000_0", "_p.csv"]
)
def test_a_file_that_may_hold_cases_is_refused_by_name(name):
    make(f"cases/more/{name}")
    with pytest.raises(InputError, match=name):
        found("cases")


def test_a_second_table_in_a_zip_is_refused_by_name():
    with zipfile.ZipFile("a.zip", "w") as archive:
        archive.writestr("a.csv", ROWS)
        archive.writestr("p.txt", ROWS)
    with pytest.raises(InputError, match=r"p\.txt"):
        read_table("a.zip")


def test_what_holds_no_cases_is_passed_over():
    others = ["~$a.xlsx", "~$a.csv", ".a.csv.crc", "_SUCCESS", "_temporary/0/b.csv", "README.txt"]
    make(*(f"cases/{name}" for name in [*others, "LICENSE", "report.html", "Thumbs.db"]))
    shutil.copy(Path(__file__).parents[1] / "samples/monitor-v1.json", "cases")
    assert found("cases") == found("cases/*.csv") == ["cases/a.csv"]


def test_a_pattern_reads_the_folders_that_it_matches():
    make("cases/year=1/b.csv", "cases/year=2/b.csv")
    assert found("cases/year=*") == ["cases/year=1/b.csv", "cases/year=2/b.csv"]
    assert found("cases/*") == found("cases/**") == found("cases/**/*.csv") == found("cases")


@links
def test_a_linked_subfolder_is_read():
    make("elsewhere/b.csv")
    Path("cases/more").symlink_to("../elsewhere")
    assert found("cases") == ["cases/a.csv", "cases/more/b.csv"]


@links
@pytest.mark.parametrize("given", ["cases", "cases/*.csv"])
@pytest.mark.parametrize("target", ["nowhere.csv", "a.csv", "."])
def test_a_link_to_nothing_or_to_what_is_read_anyway_is_refused(given, target, refusal):
    Path("cases/link.csv").symlink_to(target)
    assert "link.csv" in refusal(f"audit {given} --decision hired --sensitive sex")


def test_a_file_beside_its_packed_self_is_refused():
    Path("cases/a.csv.gz").write_bytes(gzip.compress(ROWS.encode()))
    with pytest.raises(InputError, match=r"a\.csv\.gz"):
        found("cases")


@pytest.mark.parametrize(
    ("log", "name"),
    [
        ("_delta_log/0.json", "Delta"),
        ("metadata/v1.metadata.json", "Iceberg"),
        (".hoodie/1.commit", "Hudi"),
    ],
)
@pytest.mark.parametrize(
    "given", ["lake", "lake/t", "lake/t/data", "lake/t/data/*.parquet", "lake/**/*.parquet"]
)
def test_a_table_that_keeps_old_versions_is_refused(log, name, given):
    make("lake/t/data/old.parquet", "lake/t/data/new.parquet")
    assert len(found(given)) == 2
    make(f"lake/t/{log}")
    with pytest.raises(InputError, match=name):
        found(given)
