"""`subjfair fit` with the models that are sampled."""

import json

import pandas as pd
import pytest
from typer.testing import CliRunner

import subjfair as sf
from subjfair.cli import app

pytestmark = [pytest.mark.slow, pytest.mark.pymc]
FIT = "fit loans.csv --outcome repaid --sensitive group --features income,history --out rule.json"


@pytest.fixture
def loans(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    cases = sf.datasets.make_lending(600, rng=0)
    cases.to_csv("loans.csv", index_label="id")
    return cases


def run(line):
    return CliRunner().invoke(app, line.split(), catch_exceptions=False)


@pytest.mark.parametrize("model", ["logistic", "hierarchical"])
def test_a_sampled_model_shows_its_checks_and_saves_a_rule(model, loans):
    result = run(f"{FIT} --model {model} --tolerance 0.2" + " --json" * (model == "logistic"))
    if model == "logistic":
        found = json.loads(result.stdout)
        assert found["diagnostics"]["quantities"]["outcome_slopes"]["r_hat"] < 1.05
        assert (found["model"], found["certificate"]["tolerance"]) == (model, 0.2)
    else:
        assert "4 chains of 500 draws" in result.stdout
        assert "R-hat" in result.stdout
    assert run("decide rule.json loans.csv --id id --out decided.csv").exit_code == 0
    expected = sf.load("rule.json").decide(loans, ids=loans.index)
    assert pd.read_csv("decided.csv")["decision"].tolist() == expected.tolist()
    assert expected.nunique() == 2


@pytest.mark.usefixtures("loans")
def test_an_option_that_a_model_would_ignore_is_refused():
    result = run(f"{FIT} --model logistic --bins 3")
    assert result.exit_code == 1
    assert "--bins does not apply to --model logistic" in result.output
