"""Saved rules from regressions open, and decide as they did."""

import json
from pathlib import Path

import numpy as np
import pandas as pd
import pytest
from scipy.special import expit

import subjfair as sf
from tests.regressions.cases import believe

SAMPLES = Path(__file__).parents[1] / "samples"
ROWS = pd.DataFrame({"age": [20.37, 30.37, 30.37], "town": ["Å", "007", "Å"]})


@pytest.mark.parametrize(
    ("name", "p_action"), [("draws", [0, 0.8, 0]), ("scores", [0, 0.236706, 0])]
)
def test_a_logistic_formula_opens_alone(name, p_action):
    rule = sf.load(SAMPLES / f"rule-v2-{name}.json")
    np.testing.assert_allclose(rule.probabilities(ROWS).iloc[:, -1], p_action, atol=2e-6)
    assert "The MCMC chains disagree" in rule.describe()


def test_a_users_model_is_known_by_its_fingerprint():
    cases = pd.DataFrame({"income": np.linspace(-2, 2, 30), "sex": [*"fm"] * 15})
    cases["repaid"] = (cases["income"] > 0).astype(int)
    belief = believe(lambda rows: expit(np.outer([1.2, 1.6], rows["income"])), cases)
    rule = sf.load(SAMPLES / "mixture-rule-v1-function.json", belief=belief)
    found = rule.probabilities(pd.DataFrame({"income": [-1, 0.1, 1.5]}))[1]
    np.testing.assert_allclose(found, [0.365459, 0.563382, 0.628644], atol=2e-6)


def test_slopes_that_do_not_fit_their_terms_are_damage(tmp_path):
    document = json.loads((SAMPLES / "rule-v2-draws.json").read_text())
    document["formula"]["regression"]["slopes"] = [[[0.0, 1.0]]]
    (tmp_path / "rule.json").write_text(json.dumps(document))
    with pytest.raises(sf.FormatError, match="slopes do not match"):
        sf.load(tmp_path / "rule.json")
