"""The commands share their options and their runner."""

import json
from pathlib import Path

import numpy as np
import pytest
from typer.testing import CliRunner

import subjfair as sf
from subjfair.cli import app


@pytest.fixture
def command(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    rng = np.random.default_rng(0)
    cases = sf.datasets.make_lending(1500, scored=True, rng=0)
    cases["old"], cases["new"] = ((cases["score"] > at).astype(int) for at in (650, 620))
    cases["age"] = rng.integers(20, 70, len(cases))
    cases["debt"] = rng.random(len(cases)).round(3)
    cases["town"] = np.where(cases.index < 10, "isle", cases["group"])
    cases.to_csv("cases.csv", index=False)

    def run(line):
        done = CliRunner().invoke(app, [*line.split(), "cases.csv", "--json"])
        assert done.exit_code == 0, done.output
        return json.loads(done.stdout)

    return run


@pytest.mark.parametrize(
    "line",
    [
        "replay --outcome repaid --features debt --gain 1 --past 1300",
        "audit-hindsight --decision debt --features score --lipschitz 0.01",
    ],
)
def test_every_command_with_a_result_writes_a_report(command, line):
    command(f"{line} --report report.html")
    assert "cases.csv" in Path("report.html").read_text(encoding="utf-8")


@pytest.mark.parametrize(
    ("groups", "compared"),
    [
        ("--sensitive age --cut-at 40", ["under 40", "40 and over"]),
        ("--sensitive town --leave-out 2%", ["majority", "minority"]),
    ],
)
def test_a_rule_and_an_audit_compare_the_same_groups(command, groups, compared):
    audited = command(f"audit --decision old {groups}")
    listed = [
        row["group"] for row in audited["selection"] if row["group"] not in audited["left_out"]
    ]
    fitted = command(f"fit --score score --outcome repaid {groups} --out rule.json")
    assert fitted["certificate"]["groups"] == listed == compared


def test_compare_takes_a_reference(command):
    found = command("compare --decision old --decision new --sensitive group --reference majority")
    assert {each["reference"] for each in found["audits"].values()} == {"majority"}
