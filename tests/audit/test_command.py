import json

import pytest
from typer.testing import CliRunner

from subjfair.cli import app
from tests.audit.rows import audit_of, rows_of, run, run_json
from tests.documents import flattened, sample

TABLE = rows_of(f=(6, 14, 6, 14), m=(24, 16, 24, 16))


@pytest.fixture
def cases(tmp_path):
    TABLE.assign(band=["old", "young"] * 60).to_csv(tmp_path / "cases.csv", index=False)
    return tmp_path / "cases.csv"


def test_json_still_holds_all_that_version_1_did(cases):
    then, now = sample("audit-v1.json"), flattened(run_json(cases))
    drawn = {key for key in then if key[0] == "gaps" and key[-1] == "more_rows"} | {("summary",)}
    assert then.keys() <= now.keys()
    kept = {key: then[key] for key in then.keys() - drawn}
    assert {key: now[key] for key in kept} == pytest.approx(kept, abs=0.02)


def test_settings_reach_the_library(cases):
    found = run_json(cases, "--tolerance", 0.4, "--credibility", 0.8, "--seed", 7)
    for name, gap in audit_of(TABLE, tolerance=0.4, credibility=0.8, rng=7).gaps.iterrows():
        assert {key: found["gaps"][name][key] for key in gap.index} == pytest.approx(gap.to_dict())


def test_the_verdict_comes_first_and_the_hiring_table_follows(cases):
    lines = [" ".join(line.split()) for line in run(cases).stdout.splitlines()]
    assert lines[0].startswith("The gap between groups exceeds the tolerance of 5 percentage")
    assert "f 40 12 30.0% 0.500 below" in lines
    assert any(line.startswith("Everyone's group is known") for line in lines)


def test_crossed_columns_are_also_shown_alone(cases):
    assert "By band alone" in run(cases, groups=["z", "band"]).stdout
    alone = run_json(cases, groups=["z", "band"])["by_column"]["z"]
    assert alone["gaps"] == run_json(cases)["gaps"]


def test_the_outcome_may_be_left_out(cases):
    done = CliRunner().invoke(app, ["audit", str(cases), "--decision=d", "--sensitive=z", "--json"])
    assert list(json.loads(done.stdout)["gaps"]) == ["demographic_parity", "impact_ratio"]


def test_labels_cannot_steer_the_terminal(tmp_path):
    TABLE.replace("f", "[red]x\x1b[2J").to_csv(tmp_path / "cases.csv", index=False)
    shown = run(tmp_path / "cases.csv").stdout
    assert r"[red]x\x1b[2J" in shown
    assert "\x1b" not in shown


def test_a_report_is_written_beside_clean_json(cases, tmp_path):
    found = run_json(cases, "--report", tmp_path / "audit.html")
    assert found["summary"] in (tmp_path / "audit.html").read_text(encoding="utf-8")


@pytest.mark.parametrize(
    ("report", "groups", "message"),
    [
        ("cases.csv", ["z"], "would replace"),
        ("nowhere/audit.html", ["z"], "does not exist"),
        ("audit.html", ["bnad"], "Did you mean 'band'"),
        ("audit.html", ["z", "Z"], "same column twice"),
    ],
)
def test_bad_input_is_one_line_and_leaves_no_file(cases, report, groups, message):
    before = cases.read_bytes()
    done = run(cases, "--report", cases.parent / report, groups=groups)
    assert (done.exit_code, done.stdout, done.stderr.count("\n")) == (1, "", 1)
    assert message in done.stderr
    assert [path.read_bytes() for path in cases.parent.iterdir()] == [before]
