"""Saving destroys no other file and opens none to others, and a command leaves nothing behind."""

import errno
import gzip
import json
import os
import shutil
import signal
import stat
import subprocess
import sys
from pathlib import Path

import openpyxl
import pandas as pd
import pytest
from matplotlib.figure import Figure

import subjfair as sf
from subjfair.base.atomic import atomic_path
from subjfair.tables.files.writing import write_table

SAMPLES = Path(__file__).parents[1] / "samples"
posix = pytest.mark.skipif(sys.platform == "win32", reason="needs modes and signals")


def sample(name):
    return lambda path: shutil.copy(SAMPLES / name, path)


def text(content):
    return lambda path: path.write_text(content)


def workbook(path):
    book = openpyxl.Workbook()
    book.create_sheet("Budget")
    book.save(path)


def plot(path):
    with atomic_path(path, "plot") as temporary:
        Figure(figsize=(1, 1)).savefig(temporary)


def report(path):
    sf.write_report(sf.load(SAMPLES / "certified-rule-v1.json"), path)


def belief():
    return sf.DirichletNetwork().fit([0, 1], [0, 1], ["f", "m"])


FILES = {
    "rule": sample("cutoff-rule-v1.json"),
    "belief": sample("belief-v2.json"),
    "monitor": sample("monitor-v1.json"),
    "ledger": sample("ledger-v2-policy.db"),
    "result": sample("audit-v1.json"),
    "workbook": workbook,
    "own json": text('{"rule": {"format": "subjfair.rule"}, "format": "ours"}'),
    "own page": text("<!DOCTYPE html><p>Our policy"),
    "own pdf": text("%PDF-1.4 Our contract"),
    "table": text("id,decision\n1,0\n"),
}
SAVES = {
    "rule": (".json", lambda path: sf.bayes_rule(belief()).save(path)),
    "belief": (".json", lambda path: belief().save(path)),
    "monitor": (".json", lambda path: sf.Monitor(sf.Gap("demographic_parity")).save(path)),
    "report": (".html", report),
    "table": (".csv", lambda path: write_table(pd.DataFrame({"a": [1]}), path)),
    "sheet": (".xlsx", lambda path: write_table(pd.DataFrame({"a": [1]}), path)),
    "parquet": (".parquet", lambda path: write_table(pd.DataFrame({"a": [1]}), path)),
    **{suffix: (suffix, plot) for suffix in (".png", ".svg", ".pdf")},
}


@pytest.mark.parametrize("saved", SAVES)
def test_a_file_of_another_kind_is_untouched(saved, tmp_path):
    suffix, save = SAVES[saved]
    path = tmp_path / f"old{suffix}"
    for held in FILES.keys() - ({saved} - {"monitor"}):
        FILES[held](path)
        before = path.read_bytes()
        with pytest.raises(sf.InputError):
            save(path)
        assert path.read_bytes() == before, held


@posix
@pytest.mark.parametrize("saved", SAVES)
def test_an_empty_file_and_its_own_kind_are_replaced_with_their_mode(saved, tmp_path):
    suffix, save = SAVES[saved]
    path = tmp_path / f"old{suffix}"
    path.touch()
    for mode in (0o600, 0o664):
        path.chmod(mode)
        os.utime(path, (0, 0))
        save(path)
        assert stat.S_IMODE(path.stat().st_mode) == mode
        assert path.stat().st_size > 0
        assert path.stat().st_mtime > 0


@pytest.mark.parametrize("change", [{"sort_keys": True, "indent": 2}, None])
def test_a_rule_replaces_any_rule_even_reformatted_or_cut_short(change, tmp_path):
    old = (SAMPLES / "cutoff-rule-v1.json").read_text()
    path = tmp_path / "rule.json"
    path.write_text(json.dumps(json.loads(old), **change) if change else old[:100])
    sf.bayes_rule(belief()).save(path)
    assert json.loads(path.read_text())["format"] == "subjfair.rule"


@posix
def test_the_temporary_file_is_private_and_a_new_file_is_as_any_other(tmp_path):
    (tmp_path / "old.csv").touch(mode=0o600)
    with atomic_path(tmp_path / "old.csv", "table") as temporary:
        assert stat.S_IMODE(temporary.stat().st_mode) == 0o600
    write_table(pd.DataFrame({"a": [1]}), tmp_path / "new.csv")
    (tmp_path / "other").touch()
    assert (tmp_path / "new.csv").stat().st_mode == (tmp_path / "other").stat().st_mode


@pytest.mark.parametrize(
    ("line", "name", "held"),
    [
        ("fit absent.csv --outcome y --sensitive z --out", "a.json", "monitor"),
        ("fit absent.csv --outcome y --sensitive z --out r.json --report", "a.csv", "table"),
        ("decide absent.json absent.csv --out", "a.db", "ledger"),
        ("decide absent.json absent.csv --out", "a.xlsx", "workbook"),
        ("audit absent.csv --decision d --sensitive z --report", "a.json", "rule"),
        ("audit-scores absent.csv --score s --sensitive z --report", "a.html", "own page"),
        ("audit-amounts absent.csv --amount s --sensitive z --report", "a.db", "ledger"),
        ("monitor m.json absent.csv --decision d --sensitive z --report", "a.json", "monitor"),
        ("replay absent.csv --outcome y --features x --gain 1 --plot", "a.pdf", "own pdf"),
        (
            "audit-hindsight no.csv --decision d --features x --lipschitz 1 --out",
            "a.csv",
            "rule",
        ),
    ],
)
def test_a_command_refuses_before_it_reads_anything(line, name, held, refusal):
    FILES[held](Path(name))
    before = Path(name).read_bytes()
    assert name in refusal(f"{line} {name}")
    assert Path(name).read_bytes() == before


@pytest.mark.parametrize("saved", SAVES)
def test_a_full_disk_names_the_file(saved, tmp_path, monkeypatch):
    def fill(_):
        raise OSError(errno.ENOSPC, os.strerror(errno.ENOSPC))

    suffix, save = SAVES[saved]
    monkeypatch.setattr(os, "fsync", fill)
    with pytest.raises(OSError, match="No space") as caught:
        save(tmp_path / f"new{suffix}")
    assert caught.value.filename == str(tmp_path / f"new{suffix}")
    assert not list(tmp_path.glob(f"*{suffix}"))


# The command waits where it would open the unpacked table, so that the signal cannot miss.
WAITING = """
import time, subjfair.cli, subjfair.tables.files.scanning as scanning
scanning.open_delimited = lambda *_: (print("unpacked", flush=True), time.sleep(600))
subjfair.cli.main()
"""


@pytest.mark.slow
@posix
def test_sigterm_leaves_no_unpacked_table_and_no_unfinished_output(hiring, tmp_path):
    (tmp_path / "a.csv.gz").write_bytes(gzip.compress(hiring.to_csv().encode()))
    line = "fit a.csv.gz --outcome hired --sensitive sex --out rule.json"
    with subprocess.Popen(
        [sys.executable, "-c", WAITING, *line.split()],
        cwd=tmp_path,
        env={**os.environ, "TMPDIR": str(tmp_path)},
        stdout=subprocess.PIPE,
    ) as command:
        assert command.stdout.readline() == b"unpacked\n"
        assert list(tmp_path.glob("*/table.csv"))
        command.terminate()
    assert command.returncode == 128 + signal.SIGTERM
    assert [path.name for path in tmp_path.iterdir()] == ["a.csv.gz"]
