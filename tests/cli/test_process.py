"""The command as a process: how it is started, and how it ends without memory."""

import subprocess
import sys

import numpy as np
import pyarrow as pa
import pyarrow.parquet as pq
import pytest

import subjfair as sf

FIT = "fit cases.parquet --outcome repaid --sensitive group --out rule.json --report report.html"
IMPOSSIBLE = {
    "python": lambda *_, **__: bytearray(2**60),
    "numpy": lambda *_, **__: np.empty(2**60, dtype=np.uint8),
    "pyarrow": lambda *_, **__: pa.allocate_buffer(2**60),
}


@pytest.mark.slow
def test_the_module_is_the_command(run):
    command = [sys.executable, "-m", "subjfair", "audit", "nowhere.csv", "--decision", "d"]
    finished = subprocess.run(command, capture_output=True, text=True, check=False)
    assert finished.returncode == 1
    assert finished.stderr == run("audit nowhere.csv --decision d").stderr


@pytest.mark.parametrize(
    ("library", "step"),
    [
        ("python", "subjfair.cli.fit_rules.fit_belief"),
        ("pyarrow", "pyarrow.parquet.read_schema"),  # whose errors are taken for a damaged file
        pytest.param("numpy", "subjfair.presenting.text.print_findings", marks=pytest.mark.slow),
    ],
)
def test_running_out_of_memory_gives_one_line_and_no_file(
    run, tmp_path, monkeypatch, library, step
):
    sf.datasets.make_lending(500, rng=0).to_parquet("cases.parquet")
    monkeypatch.setattr(step, IMPOSSIBLE[library])
    result = run(FIT)
    assert result.exit_code == 1
    (line,) = result.stderr.splitlines()
    assert "memory" in line
    assert [path.name for path in tmp_path.iterdir()] == ["cases.parquet"]


@pytest.mark.slow
@pytest.mark.skipif(sys.platform != "linux", reason="Only Linux enforces the limit.")
def test_a_file_too_large_for_the_address_space_gives_one_line(tmp_path):
    # One long label, stored once, is 100 GB when every row has its own copy.
    codes = np.arange(100_000, dtype=np.int32) % 2
    group = pa.DictionaryArray.from_arrays(codes, ["a" * 10**6, "b" * 10**6])
    table = pa.table({"income": codes, "repaid": codes, "group": group})
    pq.write_table(table, tmp_path / "cases.parquet", store_schema=False)
    limit = "import resource as r; r.setrlimit(r.RLIMIT_AS, (3 * 2**30, 3 * 2**30))"
    command = [sys.executable, "-c", f"{limit}; import subjfair.cli as c; c.main()", *FIT.split()]
    finished = subprocess.run(command, cwd=tmp_path, capture_output=True, text=True, check=False)
    assert finished.returncode == 1
    (line,) = finished.stderr.splitlines()
    assert "memory" in line
    assert [path.name for path in tmp_path.iterdir()] == ["cases.parquet"]
