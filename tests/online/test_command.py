import json

import pandas as pd
import pytest
from typer.testing import CliRunner

from subjfair.cli import app
from tests.documents import assert_keys_of_sample

LOG = """loan,day,band,age,income,amount
001,2024-01-02,1,30,2.5,5000
002,2024-01-03,2,33,6.5,3000
=A1,2024-01-01,3,60,2.5,1000
"""
FEATURES = "--decision amount --features age,income --lipschitz 100"


@pytest.fixture
def run(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    (tmp_path / "log.csv").write_text(LOG)
    (tmp_path / "bands.csv").write_text("band,3,2,1,note\n1,2,1,0,a\n2,1,0,1,b\n3,0,1,2,c\n")
    return lambda options: CliRunner().invoke(app, ["audit-hindsight", "log.csv", *options.split()])


def test_it_names_the_precedent_and_the_shortfall(run):
    result = run(f"{FEATURES} --time day --id loan")
    text = " ".join(result.stdout.split())
    assert result.exit_code == 0
    assert "1 of 3 decisions" in text
    assert "002 3,000 001 5,000 5 4,500 1,500" in text
    assert "K that passes is 400" in text


def test_json_and_a_table_of_distances(run):
    result = run("--decision amount --context band --distances bands.csv --lipschitz 1500 --json")
    report = json.loads(result.stdout)
    assert (report["passed"], report["n"], report["smallest_lipschitz"]) == (False, 3, 2000)
    found = [(row["id"], row["precedent"], row["shortfall"]) for row in report["violations"]]
    assert found == [(2, 1, 500), (3, 1, 1000)]
    assert_keys_of_sample(report, "hindsight-audit-v1.json")


def test_lower_can_be_better_and_both_directions_can_count(run):
    assert "All 3 decisions are fair in hindsight" in run(f"{FEATURES} --lower-is-better").stdout
    assert "Not fair across time" in run(f"{FEATURES} --lower-is-better --across-time").stdout


def test_a_fade_is_named_as_the_weaker_promise(run):
    for fade, verdict in ((1000, "Not fair"), (2000, "All 3 decisions are fair")):
        text = " ".join(run(f"{FEATURES} --fade {fade}").stdout.split())
        assert text.startswith(verdict)
        assert f"the weaker promise that lets precedents fade by {fade} a decision" in text
    report = json.loads(run(f"{FEATURES} --fade 1000 --json").stdout)
    assert (report["fade"], [row["limit"] for row in report["violations"]]) == (1000, [3500])
    assert json.loads(run(f"{FEATURES} --json").stdout)["fade"] == 0
    assert "weaker" not in run(FEATURES).stdout


@pytest.mark.parametrize("suffix", ["xlsx", "parquet"])
def test_ids_stay_text_in_the_violations_file(run, suffix):
    assert run(f"{FEATURES} --id loan --out found.{suffix}").exit_code == 0
    read = pd.read_parquet if suffix == "parquet" else lambda path: pd.read_excel(path, dtype=str)
    assert read(f"found.{suffix}").id.tolist() == ["002", "=A1"]


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ("--decision amount --lipschitz 1", "either --features"),
        ("--decision amount --lipschitz 1 --context band", "both --context and --distances"),
        ("--decision amout --lipschitz 1 --features age", "Did you mean 'amount'"),
        ("--decision amount --lipschitz 1 --features age,amount", "different columns"),
        ("--decision amount --lipschitz -1 --features age", "lipschitz"),
        ("--decision amount --lipschitz 1 --features day", "'day' must hold numbers"),
        (f"{FEATURES} --fade -1", "--fade must be a finite number of at least 0"),
        (f"{FEATURES} --fade nan", "--fade must be a finite number of at least 0"),
        (f"{FEATURES} --metric cosine", "euclidean"),
    ],
)
def test_bad_input_gives_one_line_and_no_file(run, tmp_path, options, message):
    result = run(f"{options} --out found.csv")
    assert result.exit_code == 1
    assert message in result.stderr
    assert len(result.stderr.splitlines()) == 1
    assert not (tmp_path / "found.csv").exists()


def test_the_log_is_never_overwritten(run, tmp_path):
    assert run(f"{FEATURES} --out log.csv").exit_code == 1
    assert (tmp_path / "log.csv").read_text() == LOG
