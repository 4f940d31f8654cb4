import json

import pandas as pd
import pytest
from typer.testing import CliRunner

from subjfair.cli import app


@pytest.fixture
def hiring():
    """12 of 40 women and 24 of 40 men were hired. hiring.xls holds the same rows."""
    return pd.DataFrame(
        {
            "sex": ["f"] * 40 + ["m"] * 40,
            "score": [row % 10 / 10 for row in range(80)],
            "hired": [int(row < 12 or 40 <= row < 64) for row in range(80)],
        }
    )


@pytest.fixture
def run(tmp_path, monkeypatch):
    """Run a command line in an empty folder."""
    monkeypatch.chdir(tmp_path)
    return lambda line: CliRunner().invoke(app, line, catch_exceptions=False)


@pytest.fixture
def result(run):
    """Return a command's JSON."""

    def result(line):
        done = run(f"{line} --json")
        assert done.exit_code == 0, done.output
        return json.loads(done.stdout)

    return result


@pytest.fixture
def refusal(run):
    """Return the one line with which a command is refused."""

    def refusal(line):
        done = run(line)
        assert (done.exit_code, done.stdout, done.stderr.count("\n")) == (1, "", 1), done.output
        return done.stderr

    return refusal
