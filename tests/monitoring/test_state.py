"""The monitor's file, and the command that keeps it."""

import copy
import json
import pickle
import subprocess
import sys
import time
import warnings
from concurrent.futures import ThreadPoolExecutor, wait
from functools import partial
from pathlib import Path

import numpy as np
import pandas as pd
import pytest
from typer.main import get_command
from typer.testing import CliRunner

import subjfair as sf
from subjfair.cli import app
from tests.documents import assert_keys_of_sample
from tests.monitoring.batches import PARITY, add, drawn, totals

SAMPLE = Path(__file__).parents[1] / "samples" / "monitor-v1.json"
FIRST = ["--decision=d", "--sensitive=z", "--criterion=demographic_parity", "--min-ratio=0.7"]


@pytest.fixture
def tables(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    rng, found = np.random.default_rng(0), []
    for at in range(4):
        table = drawn(rng, 100 + at, **dict.fromkeys("mxa"[: 2 + at // 2], 0.5))
        found.append(table.assign(person=[f"person-{at}-{i}" for i in table.index]))
        found[-1].to_csv(f"{at}.csv", index=False)
    return found


def run(*arguments):
    return CliRunner().invoke(app, ["monitor", "state.json", *arguments], catch_exceptions=False)


def test_a_reopened_monitor_continues_identically(tables):
    kept = sf.Monitor([sf.Gap(), sf.Ratio()], 0.9, positive=1, selected=1)
    kept.save("state.json")
    for table in tables:
        add(kept, table, clusters="person")
        add(sf.load("state.json"), table, clusters="person").save("state.json")
    kept.save("kept.json")
    assert Path("state.json").read_bytes() == Path("kept.json").read_bytes()
    assert "person-" not in Path("state.json").read_text()


def test_the_first_format_opens_and_continues():
    monitor = sf.load(SAMPLE)
    assert monitor.history["observed"].tolist() == pytest.approx([0, 1, 0.02, 0.96])
    assert monitor.verdict == "within"
    assert add(monitor, totals(f={0: 900, 1: 100}, m={0: 500, 1: 500})).verdict == "exceeds"


@pytest.mark.parametrize(
    ("damage", "message"),
    [
        (lambda text: text[:-40], "cut short"),
        (lambda text: text.replace("5000.0", "5001.0", 1), "checksum"),
        (lambda text: text.replace('"checksum"', '"sum"'), "lacks"),
        (lambda text: text.replace('"version": 1', '"version": 3'), "Upgrade"),
    ],
)
def test_damage_is_a_format_error(damage, message, tmp_path):
    (tmp_path / "state.json").write_text(damage(SAMPLE.read_text()))
    with pytest.raises(sf.FormatError, match=message):
        sf.load(tmp_path / "state.json")


def test_saving_cannot_lose_anothers_batch(tables):
    add(sf.Monitor(PARITY), tables[0]).save("state.json")
    one, other = (add(sf.load("state.json"), table) for table in tables[1:3])
    one.save("state.json")
    with pytest.raises(sf.InputError, match="holds a batch that this monitor lacks"):
        other.save("state.json")
    pd.testing.assert_frame_equal(sf.load("state.json").history, one.history)


def test_saving_tells_batches_apart_by_their_counts(tables):
    sf.Monitor(PARITY).save("state.json")
    one, other = (add(sf.load("state.json"), totals(**{z: {0: 5, 1: 5}})) for z in "ab")
    one.save("state.json")
    for monitor in (other, sf.Monitor(PARITY)):
        with pytest.raises(sf.InputError, match="holds a batch that this monitor lacks"):
            monitor.save("state.json")


def test_a_later_releases_file_is_not_overwritten(tables):
    Path("state.json").write_text(SAMPLE.read_text().replace('"version": 1', '"version": 3'))
    with pytest.raises(sf.FormatError, match="Upgrade"):
        sf.Monitor(PARITY).save("state.json")


@pytest.mark.parametrize(("n", "column"), [(5, [34, 51, 29, 62, 40]), (200, [0] * 197 + [1] * 3)])
def test_the_file_says_nothing_of_a_column_that_could_be_guessed(tables, n, column):
    table = tables[0][:n].drop(columns="person")
    add(sf.Monitor(PARITY), table).save("without.json")
    add(sf.Monitor(PARITY), table.assign(private=column)).save("with.json")
    assert Path("with.json").read_bytes() == Path("without.json").read_bytes()


@pytest.mark.skipif(sys.platform == "win32", reason="Windows has no lock on a folder")
def test_commands_that_run_at_once_lose_no_batch(tables, monkeypatch):
    save = sf.Monitor.save
    # Each dawdles between reading the file and writing it, so that without a lock they overlap.
    monkeypatch.setattr(sf.Monitor, "save", lambda *given: (time.sleep(0.3), save(*given)))
    command = partial(get_command(app).main, standalone_mode=False)
    with warnings.catch_warnings(), ThreadPoolExecutor() as pool:
        [*pool.map(command, [["monitor", "state.json", f"{at}.csv", *FIRST] for at in range(2)])]
    assert sorted(set(sf.load("state.json").history["n"])) == [200, 202]


def test_the_command_remembers_its_settings_and_equals_the_library(tables):
    expected = sf.Monitor([PARITY, sf.Ratio(at_least=0.7)])
    for at, table in enumerate(tables):
        assert run(f"{at}.csv", f"--name={at}", *FIRST * (at in (0, 2))).exit_code == 0
        add(expected, table, name=at)
    pd.testing.assert_frame_equal(sf.load("state.json").history, expected.history)
    shown = json.loads(run("--json", "--report=report.html").stdout)
    assert_keys_of_sample(shown, "monitor-status-v1.json")
    assert (shown["verdict"], shown["batches"]) == (expected.verdict, 4)
    assert "Fairness monitor" in Path("report.html").read_text(encoding="utf-8")


def test_the_same_batch_in_another_format_and_order_counts_once(tables):
    run("0.csv", "--outcome=y", *FIRST)
    before = Path("state.json").read_bytes()
    again = tables[0][::-1].assign(d=lambda t: t.d.map({0: "no", 1: "yes"}))
    again.to_excel("again.xlsx", index=False)
    again.to_parquet("again.parquet")
    assert "repeats batch 1" in run("again.xlsx").stderr
    assert "repeats batch 1" in run("again.parquet", "--outcome=y").stderr
    assert Path("state.json").read_bytes() == before


@pytest.mark.parametrize(
    ("arguments", "message"),
    [
        (["1.csv", "--tolerance=0.1"], "promises is [Gap"),
        (["1.csv", "--credibility=0.9"], "--credibility is 0.9, but this monitor"),
        (["1.csv", "--leave-out=m"], "--leave-out is"),
        (["1.csv", "--decision=y"], "--decision is y, but this monitor reads d"),
        (["1.csv", "--report=nowhere/report.html"], "does not exist"),
        (["1.csv", "--report=state.json"], "would replace"),
        (["--name=May"], "none is given"),
    ],
)
def test_bad_input_is_one_line_and_changes_nothing(tables, arguments, message):
    run("0.csv", *FIRST)
    before, done = Path("state.json").read_bytes(), run(*arguments)
    assert (done.exit_code, done.stdout, done.stderr.count("\n")) == (1, "", 1)
    assert message in done.stderr
    assert Path("state.json").read_bytes() == before


def test_threads_that_share_a_monitor_lose_no_batch(tables):
    monitor = sf.Monitor(PARITY)
    rng = np.random.default_rng(0)
    batches = [drawn(rng, 20 + at, a=0.5, b=0.5) for at in range(16)]
    with ThreadPoolExecutor(8) as pool:
        [*pool.map(lambda table: add(monitor, table).save("state.json"), batches)]
    assert sorted(sf.load("state.json").history["n"]) == [len(table) for table in batches]


@pytest.mark.slow
def test_a_save_waits_for_another_process(tables):
    hold = "import filelock; lock = filelock.FileLock('.state.json.lock'); lock.acquire(); "
    command = [sys.executable, "-c", f"{hold}print(flush=True); input()"]
    with (
        ThreadPoolExecutor() as pool,
        subprocess.Popen(command, stdin=subprocess.PIPE, stdout=subprocess.PIPE) as other,
    ):
        other.stdout.readline()
        saving = pool.submit(sf.Monitor(PARITY).save, "state.json")
        assert not wait([saving], timeout=0.3).done
        other.communicate(b"\n")
        saving.result()
    assert Path("state.json").exists()


def test_a_copy_goes_its_own_way(tables):
    monitor = add(sf.Monitor(PARITY), tables[0])
    for copied in (copy.deepcopy(monitor), pickle.loads(pickle.dumps(monitor))):
        assert (len(add(copied, tables[1]).batches), len(monitor.batches)) == (2, 1)
