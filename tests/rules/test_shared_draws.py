"""Different people never share a draw, and groups are never taken for ids."""

import json
from functools import cache

import numpy as np
import pandas as pd
import pytest
from typer.testing import CliRunner

import subjfair as sf
from subjfair.cli import app
from tests.released import calls, second

pytestmark = pytest.mark.filterwarnings("ignore::subjfair.SubjfairWarning")

PAST = second.scored(1500, 0)
PAST["sex"] = np.where(PAST["group"] == "south", "f", "m")  # so that fairness takes a lottery
NEW = second.scored(200, 1)
FEATURES = ["income", "home"]


@cache
def classifier(**settings):
    model = sf.FairClassifier(tolerance=0.05, random_state=0, **settings)
    return model.fit(PAST[FEATURES], PAST["repaid"], sensitive_features=PAST["sex"])


@cache
def rule_of(kind):
    table = sf.DirichletNetwork().fit(FEATURES, "repaid", "sex", PAST[:40])
    scores = {"sensitive_features": "sex", "data": PAST, "promises": [sf.Ratio(at_least=0.5)]}
    return {
        "thompson": lambda: sf.thompson_rule(table),
        "regression": lambda: sf.dominance_rule(second.users_belief()),
        "blind": lambda: classifier().rule_,
        "aware": lambda: classifier(group_aware=True).rule_,
        "cutoffs": lambda: sf.cutoff_rule("merit", "repaid", group_aware=True, **scores),
    }[kind]()


def least_sure(rule):
    """Return the applicant whose decision is most in doubt, and their probability of a 1."""
    chances = rule.probabilities(NEW)[1]
    at = (chances - 0.5).abs().idxmin()
    assert 0.1 < chances[at] < 0.9
    return NEW.loc[[at]], chances[at]


def assert_independent(decisions, chance):
    assert len(set(decisions)) == 2
    error = np.sqrt(chance * (1 - chance) / len(decisions))
    assert np.mean(decisions) == pytest.approx(chance, abs=5 * error)


@pytest.mark.slow
@pytest.mark.parametrize("kind", ["thompson", "regression", "blind"])
@pytest.mark.parametrize("seed", [int, np.random.default_rng, np.random.SeedSequence])
def test_the_first_of_each_pair_has_a_draw_of_their_own(kind, seed):
    rule = rule_of(kind)
    person, chance = least_sure(rule)
    pair = pd.concat([person, NEW[:1]], ignore_index=True)
    assert_independent([rule.decide(pair, rng=seed(7))[0] for _ in range(150)], chance)


@pytest.mark.slow
def test_a_classifier_with_a_random_state_gives_each_applicant_a_draw():
    person, chance = least_sure(rule_of("blind"))
    assert_independent([classifier().predict(person[FEATURES])[0] for _ in range(150)], chance)


def test_large_batches_of_other_people_share_no_draws_and_one_batch_is_repeated():
    rule = rule_of("thompson")
    person, chance = least_sure(rule)
    batches = [pd.concat([person, NEW[at : at + 50]], ignore_index=True) for at in range(150)]
    assert_independent([rule.decide(batch, rng=7)[0] for batch in batches], chance)
    assert rule.decide(NEW, rng=7).equals(rule.decide(NEW, rng=7))


@pytest.mark.filterwarnings("error")
def test_one_generator_that_runs_on_repeats_a_simulation():
    rule = rule_of("thompson")
    person, _ = least_sure(rule)
    generators = [np.random.default_rng(3) for _ in range(2)]
    runs = [[rule.decide(person, rng=each).item() for _ in range(40)] for each in generators]
    assert runs[0] == runs[1]


@pytest.mark.parametrize("options", [[], ["--seed", "7"]])
def test_files_of_one_applicant_do_not_share_a_draw(options, tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    table = pd.DataFrame({"kind": ["a", "a"], "y": [0, 1], "z": ["f", "m"]})
    rule = sf.dominance_rule(sf.DirichletNetwork().fit("kind", "y", "z", table))
    rule.save("rule.json")
    table[:1].to_csv("one.csv", index=False)
    decisions = set()
    for _ in range(30):
        line = ["decide", "rule.json", "one.csv", "--out", "out.csv", *options]
        assert CliRunner().invoke(app, line).exit_code == 0
        decisions.add(pd.read_csv("out.csv")["decision"].item())
        if len(decisions) == 2:
            break
    assert decisions == {0, 1}


def test_the_command_refuses_row_numbers_as_ids(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    rule_of("thompson").save("rule.json")
    least_sure(rule_of("thompson"))[0].assign(row=1).to_csv("one.csv", index=False)
    result = CliRunner().invoke(app, "decide rule.json one.csv --id row --out out.csv")
    assert result.exit_code != 0
    assert not (tmp_path / "out.csv").exists()


def test_ids_that_restart_in_each_batch_are_refused_and_true_ones_are_not():
    rule = sf.dominance_rule(sf.DirichletNetwork().fit(FEATURES, "repaid", "sex", PAST))
    batches = [NEW[at : at + 4] for at in range(0, 40, 4)]
    for batch in [*batches, batches[0], batches[0]]:
        rule.decide(batch, ids=batch.index)
    with pytest.raises(sf.InputError) as refusal:
        [rule.decide(batch, ids=range(4)) for batch in batches]
    assert refusal.value.argument == "ids"


@pytest.mark.parametrize("column", ["sex", "group"])
def test_a_few_values_for_many_people_are_refused_as_ids(column):
    with pytest.raises(sf.InputError) as refusal:
        rule_of("regression").decide(NEW, ids=column)
    assert refusal.value.argument == "ids"


@pytest.mark.parametrize("kind", ["thompson", "regression", "blind", "aware", "cutoffs"])
@pytest.mark.parametrize("saved", [False, True])
def test_groups_after_x_are_groups_for_every_rule(kind, saved, tmp_path):
    rule = rule_of(kind)
    if saved:
        rule.save(tmp_path / "rule.json")
        rule = sf.load(tmp_path / "rule.json", belief=second.users_belief())
    x = NEW.drop(columns="sex")
    named = rule.decide(x, sensitive_features=NEW["sex"], rng=0)
    for groups in (NEW["sex"], NEW["sex"].tolist(), NEW[["sex"]]):
        assert rule.decide(x, groups, rng=0).equals(named)
    assert rule.decide(NEW, "sex", rng=0).equals(named)
    by_id = rule.decide(NEW, ids=NEW.index)
    assert rule.decide(x, NEW["sex"], ids=NEW.index).equals(by_id)
    assert rule.decide(NEW, NEW.index).equals(by_id)


@pytest.mark.slow
@pytest.mark.parametrize("kind", ["thompson", "regression", "blind"])
def test_one_persons_group_is_not_their_id(kind):
    person, chance = least_sure(rule_of(kind))
    decisions = [rule_of(kind).decide(person, person["sex"]).item() for _ in range(150)]
    assert_independent(decisions, chance)


def test_groups_that_a_rule_never_saw_must_be_named():
    rule = sf.load(calls.RELEASED / "rule-credible.json")
    with pytest.raises(sf.InputError) as refusal:
        rule.decide(NEW[:12], NEW["sex"][:12])
    assert refusal.value.argument == "sensitive_features"


def key_of(rule, folder):
    rule.save(folder / "rule.json")
    return json.loads((folder / "rule.json").read_text())["lottery_key"]


@pytest.mark.slow
def test_the_key_of_a_learner_fitted_by_the_command_depends_on_the_rows(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    line = (
        "fit cases.csv --outcome repaid --sensitive sex --features income,years --model learner "
        "--tolerance 0.2 --out fitted.json"
    )
    keys = []
    for rows in (PAST[:500], PAST[:500], PAST[1:501]):
        rows.to_csv("cases.csv", index=False)
        result = CliRunner().invoke(app, line)
        assert result.exit_code == 0, result.output
        keys.append(key_of(sf.load("fitted.json"), tmp_path))
    assert keys[0] == keys[1] != keys[2]


def test_the_key_of_a_certified_regression_depends_on_the_rows(tmp_path):
    rules = [
        sf.certified_rule(second.users_belief(), held_out=rows, tolerance=0.3, rng=0)
        for rows in (PAST[:500], PAST[:500], PAST[500:1000])
    ]
    keys = [key_of(rule, tmp_path) for rule in rules]
    assert keys[0] == keys[1] != keys[2]
