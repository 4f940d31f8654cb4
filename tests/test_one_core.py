"""A criterion is one entry, which every part of the package then understands."""

import json
import pickle

import numpy as np
import pandas as pd
import pytest
from typer.testing import CliRunner

import subjfair as sf
from subjfair.cli import app

NAME = "false_positive_rate"
FEATURES = ["income", "history"]
CASES = sf.datasets.make_lending(5000, rng=0)
TRUTH = sf.datasets.lending_population(FEATURES)
BELIEF = sf.DirichletNetwork().fit(FEATURES, "repaid", "group", data=CASES)


def gap_among_defaulters(p_action):
    defaulted = CASES["repaid"] == 0
    return np.ptp(
        pd.Series(np.asarray(p_action))[defaulted].groupby(CASES["group"], observed=True).mean()
    )


def classifier(**settings):
    model = sf.FairClassifier(random_state=0, **settings)
    return model.fit(CASES[FEATURES], CASES["repaid"], sensitive_features=CASES["group"])


def test_the_audit_and_evaluate_measure_it():
    rule = sf.bayes_rule(BELIEF)
    decisions = rule.decide(CASES)
    expected = gap_among_defaulters(decisions)
    result = sf.audit(
        "repaid", decisions, sensitive_features="group", data=CASES, promises=sf.Gap(NAME)
    )
    assert result.gaps.loc[NAME, "observed"] == pytest.approx(expected)
    sample = sf.SampledBelief(BELIEF.counts.expand_dims("draw") / len(CASES))
    assert sf.evaluate(rule, sample, criteria=NAME).gaps.loc[NAME, "mean"] == pytest.approx(
        expected
    )


@pytest.mark.slow
@pytest.mark.parametrize(
    "choose",
    [lambda: sf.certified_rule(BELIEF, criterion=NAME), lambda: classifier(criterion=NAME).rule_],
)
def test_a_rule_of_either_kind_promises_it_and_is_evaluated_and_reported(choose, tmp_path):
    rule = choose()
    assert rule.certificate.limiting_outcome == 0
    assert gap_among_defaulters(rule.probabilities(CASES)[1]) < 0.06
    assert rule.certificate.bound <= 0.05
    found = sf.evaluate(rule, TRUTH)
    assert found.gaps.loc[NAME, "mean"] < 0.1
    assert found.utility == pytest.approx(rule.certificate.utility, abs=0.03)
    sf.write_report(rule, tmp_path / "rule.html", belief=BELIEF, rng=0)
    page = (tmp_path / "rule.html").read_text(encoding="utf-8")
    assert "False positive rate" in page
    assert "Utility against the false positive rate gap" in page


@pytest.mark.slow
def test_the_commands_take_it(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    CASES.assign(approved=CASES["income"] != "low").to_csv("cases.csv", index=False)
    shared = f"cases.csv --outcome repaid --sensitive group --criterion {NAME} --report r.html"

    def run(line):
        assert NAME in CliRunner().invoke(app, f"{line.split()[0]} --help").stdout
        assert "false positive rate" in CliRunner().invoke(app, line).stdout.lower()
        return json.loads(CliRunner().invoke(app, f"{line} --json").stdout)

    assert NAME in run(f"fit {shared} --features income --out rule.json")["fair"]["gaps"]
    assert sf.load("rule.json").certificate.criterion == NAME
    gaps = run(f"audit {shared} --decision approved")["gaps"]
    assert list(gaps) == [NAME]
    assert gaps[NAME]["observed"] == pytest.approx(gap_among_defaulters(CASES["income"] != "low"))


def test_a_classifier_decides_as_its_rule_does():
    model = classifier(group_aware=True)
    X, given = CASES[FEATURES], {"ids": CASES.index, "sensitive_features": CASES["group"]}
    np.testing.assert_array_equal(model.rule_.decide(X, **given), model.predict(X, **given))
    # A rule finds its columns, and the group's, by name.
    np.testing.assert_array_equal(model.rule_.decide(CASES, CASES.index), model.predict(X, **given))
    assert model.rule_.certificate is model.certificate_
    assert model.rule_.to_pandas()["weight"].sum() == pytest.approx(1)


def test_an_error_carries_its_argument_and_a_label_is_never_rewritten(tmp_path, monkeypatch):
    with pytest.raises(sf.InputError) as error:
        sf.certified_rule(BELIEF, leave_out="x")
    copy = pickle.loads(pickle.dumps(error.value))
    assert (copy.argument, copy.args) == ("leave_out", (str(error.value),))
    monkeypatch.chdir(tmp_path)
    pd.DataFrame({"d": ["a pool= b", "c"], "z": [0, 1]}).to_csv("cases.csv", index=False)
    said = CliRunner().invoke(app, "audit cases.csv --decision d --sensitive z").stderr
    assert "'a pool= b'" in said
    assert said.endswith("Give --selected.\n")


@pytest.mark.slow
@pytest.mark.parametrize(
    "command", ["audit --decision repaid", "fit --features income --tolerance 0.1 --out r.json"]
)
def test_the_commands_see_copies_by_the_columns_that_they_do_not_use(
    command, tmp_path, monkeypatch
):
    monkeypatch.chdir(tmp_path)
    roles = "--sensitive group --json" + " --outcome repaid" * command.startswith("fit")
    for times in (1, 3):
        pd.concat([CASES[:500]] * times).to_csv("cases.csv", index_label="applicant")
        found = json.loads(CliRunner().invoke(app, f"{command} cases.csv {roles}").stdout)
        assert len(found.get("certificate", found)["caveats"]) == (times > 1)
