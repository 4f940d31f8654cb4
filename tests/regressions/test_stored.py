"""Saved rules from regressions open, and decide as they did."""

import json
from pathlib import Path

import numpy as np
import pandas as pd
import pytest
from scipy.special import expit

import subjfair as sf
from tests.regressions.cases import believe
from tests.regressions.outcomes import normal_model, offers, students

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


STUDENTS = pd.DataFrame({"test": [-1, 0.2, 0.6, 1.5], "cost": 0.5, "town": ["Ely", "Wem"] * 2})


def assert_decides(rule, refused, decisions):
    np.testing.assert_allclose(rule.probabilities(STUDENTS)["refuse"], refused, atol=2e-4)
    assert "".join(each[0] for each in rule.decide(STUDENTS, ids=[*"abcd"])) == decisions


@pytest.mark.parametrize(
    ("name", "refused", "decisions"),
    [
        ("rule-v3", [0.72499, 0.35235, 0.26394, 0.11230], "rrss"),
        ("cutoff-rule-v2", [1, 0, 0, 0], "raaa"),
        ("mixture-rule-v2", [0.78527, 0, 0, 0], "raas"),
    ],
)
def test_a_bambi_rule_needs_only_its_utility(name, refused, decisions):
    assert_decides(sf.load(SAMPLES / f"{name}-bambi.json", utility=offers), refused, decisions)


@pytest.mark.slow
@pytest.mark.pymc
def test_a_pymc_rule_opens_under_either_generation():
    rule = sf.load(SAMPLES / "rule-v3-pymc.json", model=normal_model(students(2)), utility=offers)
    assert_decides(rule, [0.71453, 0.38191, 0.27784, 0.10813], "rsss")
