"""Rules whose model or utility is code: what their files need, and what they refuse."""

import copy
import json
from itertools import product
from pathlib import Path

import numpy as np
import pandas as pd
import pytest
from scipy.special import expit
from typer.testing import CliRunner

import subjfair as sf
from subjfair.cli import app
from subjfair.storage.documents import write_document
from tests.regressions.outcomes import (
    CASES,
    HELD_OUT,
    NAMES,
    NEW,
    admission,
    as_fit,
    exact_draws,
    normal_belief,
    normal_model,
    offers,
    students,
)

pytestmark = pytest.mark.filterwarnings("ignore::subjfair.SubjfairWarning")
SAMPLES = Path(__file__).parents[1] / "samples"
DUMMY = students(3, 9)
IDS = [f"n{at}" for at in range(len(NEW))]
LOOSE = {"promises": sf.Ratio(at_least=0.4), "held_out": HELD_OUT.head(600)}
KINDS = {
    "bayes": sf.bayes_rule,
    "thompson": lambda *given: sf.thompson_rule(*given, k=3, rng=0),
    "dominance": sf.dominance_rule,
    "credible": lambda *given: sf.credible_rule(*given, 0.9, draws=40, rng=0),
    "monotone": lambda *given: sf.credible_rule(*given, 0.9, monotone=True, draws=40, rng=0),
    "lottery": lambda *given: sf.certified_rule(*given, **LOOSE),
    "rising": lambda *given: sf.certified_rule(*given, monotone=True, **LOOSE),
    "cutoffs": lambda *given: sf.certified_rule(*given, randomized=False, **LOOSE),
}
TWO = pd.DataFrame({"refuse": [0, 0], "admit": [-1, 1]}, ["<= 0", "> 0"])
THREE = TWO.assign(scholarship=[-3, 1.5])


def needs_pymc(test):
    return pytest.mark.slow(pytest.mark.pymc(test))


def assert_reopens(rule, path, rows, **given):
    rule.save(path)
    opened = sf.load(path, **given)
    ids = IDS[: len(rows)]
    pd.testing.assert_frame_equal(opened.probabilities(rows), rule.probabilities(rows))
    pd.testing.assert_series_equal(opened.decide(rows, ids=ids), rule.decide(rows, ids=ids))
    assert opened.explains == rule.explains
    if rule.explains:
        pd.testing.assert_frame_equal(opened.explain(rows), rule.explain(rows))
    assert opened.describe()
    opened.save(again := path.with_name("again.json"))
    assert json.loads(again.read_text()) == json.loads(path.read_text())


@pytest.fixture(scope="module")
def banded():
    return normal_belief(CASES.head(150), outcome_bands=[0])


@needs_pymc
@pytest.mark.parametrize(
    ("kind", "utility"),
    [*product(KINDS, [offers, TWO]), *product(["rising", "cutoffs"], [admission, THREE])],
)
def test_every_kind_of_rule_opens_with_its_model_on_dummy_rows(banded, kind, utility, tmp_path):
    given = {"utility": utility} if callable(utility) else {}
    rule = KINDS[kind](banded, utility)
    assert_reopens(rule, tmp_path / "rule.json", NEW, model=normal_model(DUMMY), **given)


def labelled(rows):
    return rows.assign(
        passed=1 * (rows["grade"] > 0),
        level=np.where(rows["test"] > 0, "high", "low"),
        fee=rows["cost"].round(0),
    )


def lending(y, rows):
    return {"refuse": 0, "lend": 2 * y - 1 - 0.2 * rows["fee"]}


def sizes(y, rows):
    return lending(y, rows) | {"more": 5 * y - 3.4}


@pytest.mark.slow
@pytest.mark.parametrize(("kind", "utility"), [*product(KINDS, [sizes]), ("cutoffs", lending)])
def test_a_table_beliefs_rule_decides_without_its_utility(kind, utility, tmp_path, monkeypatch):
    monkeypatch.setitem(LOOSE, "held_out", None)
    cases = labelled(HELD_OUT)
    belief = sf.DirichletNetwork().fit(["level", "fee"], "passed", "group", data=cases)
    if kind == "cutoffs":
        names = {"sensitive_features": "group", "data": cases, "promises": LOOSE["promises"]}
        rule = sf.cutoff_rule("test", "passed", utility=utility, **names)
    else:
        rule = KINDS[kind](belief, utility)
    for given in ({}, {"utility": utility}):
        assert_reopens(rule, tmp_path / "rule.json", labelled(NEW), **given)
    with pytest.raises(sf.FormatError, match="another utility"):
        sf.load(tmp_path / "rule.json", utility=sizes if utility is lending else lending)


def stepping(edge=0.5, column="cost", cap=np.inf, dear=1.0, worth=1.0):
    def utility(y, rows):
        cost = rows[column] * (1 + (rows[column] > dear))
        return {"refuse": 0, "admit": worth * (y > edge) + np.minimum(y, cap) - cost}

    return utility


@pytest.fixture(scope="module")
def saved(banded, tmp_path_factory):
    path = tmp_path_factory.mktemp("code") / "rule.json"
    sf.thompson_rule(banded, stepping()).save(path)
    return path


@needs_pymc
@pytest.mark.parametrize(
    "change",
    [
        {"edge": 0.501},
        {"column": "test"},
        {"column": "fee"},
        {"cap": 3},
        {"dear": 1.01},
        {"worth": 1.0001},
    ],
    ids=str,
)
def test_a_slightly_different_utility_is_refused(saved, change):
    with pytest.raises(sf.FormatError, match="another utility"):
        sf.load(saved, model=normal_model(DUMMY), utility=stepping(**change))


def other_likelihood(rows):
    import pymc as pm

    with pm.Model() as model:
        mu = pm.Flat("intercept") + pm.Flat("slope") * pm.Data("test", rows["test"])
        pm.StudentT("grade", nu=100, mu=mu, sigma=pm.HalfFlat("sigma"), observed=rows["grade"])
    return model


@needs_pymc
def test_another_model_is_refused(saved):
    import pymc as pm

    renamed = normal_model(DUMMY)
    renamed["test"].name = "exam"
    for model in (normal_model(DUMMY, power=3), other_likelihood(DUMMY), renamed, pm.Model()):
        with pytest.raises(sf.FormatError, match="another model"):
            sf.load(saved, model=model, utility=stepping())
    with pytest.raises(sf.FormatError, match="another model"):
        sf.load(saved, belief=normal_belief(HELD_OUT), utility=stepping())


def asked_for(path, **given):
    with pytest.raises(sf.FormatError) as refusal:
        sf.load(path, **given)
    return {name for name in ("model", "utility", "features") if f"{name}=" in str(refusal.value)}


@needs_pymc
def test_missing_code_is_named_all_at_once(saved, banded):
    assert asked_for(saved) == {"model", "utility"}
    assert asked_for(saved, utility=stepping()) == {"model"}
    assert asked_for(saved, utility=stepping(), model="model.py") == {"model"}
    assert asked_for(saved, model=normal_model(DUMMY)) == {"utility"}
    assert asked_for(saved, belief=banded) == {"utility"}
    found = sf.load(saved, belief=banded, utility=stepping()).probabilities(NEW)
    pd.testing.assert_frame_equal(found, sf.thompson_rule(banded, stepping()).probabilities(NEW))


@needs_pymc
def test_a_function_of_features_is_needed_again(tmp_path):
    def features(rows, scale=2):
        return {"test": rows["test"] / scale}

    halved = CASES.assign(test=CASES["test"] / 2)
    fit = as_fit(exact_draws(halved))
    belief = sf.from_regression(normal_model(halved), fit, data=CASES, features=features, **NAMES)
    given = {"model": normal_model(DUMMY), "utility": offers}
    path = tmp_path / "rule.json"
    assert_reopens(sf.thompson_rule(belief, offers), path, NEW, features=features, **given)
    assert asked_for(path, **given) == {"features"}
    assert asked_for(path) == {"model", "features", "utility"}
    with pytest.raises(sf.FormatError, match="features"):
        sf.load(path, features=lambda rows: features(rows, 2.01), **given)


@needs_pymc
def test_a_file_with_code_holds_nobodys_values(saved):
    document = json.loads(saved.read_text())
    numbers = [value for _, value in leaves(document) if isinstance(value, float)]
    assert len(numbers) > 1000
    assert not np.isin(CASES.select_dtypes(float).round(12), np.round(numbers, 12)).any()


@needs_pymc
def test_the_command_takes_code_from_a_file(banded, tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    rule = sf.thompson_rule(banded, offers)
    rule.save("rule.json")
    NEW.assign(id=IDS).to_csv("new.csv", index=False)
    Path("mine.py").write_text(
        "from tests.regressions.outcomes import *\nmodel = normal_model(students(3))"
    )
    command = "decide rule.json new.csv --id id --out out.csv --utility mine.py:offers"
    lacking = CliRunner().invoke(app, command.split())
    assert lacking.exit_code == 1
    assert "--model" in lacking.output
    assert CliRunner().invoke(app, f"{command} --model mine.py:model".split()).exit_code == 0
    assert pd.read_csv("out.csv")["decision"].tolist() == rule.decide(NEW, ids=IDS).tolist()


def test_a_function_is_its_own_model(tmp_path):
    def chances(rows, slope=1.5):
        return expit(np.outer([1.2, slope], rows["test"]))

    names = NAMES | {"outcome": "passed"}
    belief = sf.from_regression(chances, data=labelled(CASES), **names)
    path = tmp_path / "rule.json"
    rule = sf.thompson_rule(belief, lending)
    assert_reopens(rule, path, labelled(NEW), model=chances, utility=lending)
    with pytest.raises(sf.FormatError, match="another model"):
        sf.load(path, model=lambda rows: chances(rows, 1.501), utility=lending)


def leaves(part, path=()):
    """Yield every part of a document, with the way to it."""
    yield path, part
    if isinstance(part, dict | list):
        for key, own in part.items() if isinstance(part, dict) else enumerate(part):
            yield from leaves(own, (*path, key))


def damaged(document):
    """Yield copies in which a key of the model, or a list's first entry, is lost or is another."""
    for path, part in leaves(document):
        is_first = all(key == 0 or isinstance(key, str) for key in path)
        if not is_first or not {"model", "function"} & {*path}:
            continue
        for other in ("lost", [], part * 2 if isinstance(part, list) else -1):
            changed = parent = copy.deepcopy(document)
            for key in path[:-1]:
                parent = parent[key]
            parent[path[-1]] = other
            if other == "lost":
                del parent[path[-1]]
            yield changed


@pytest.mark.slow
def test_a_file_that_is_wrong_under_a_right_checksum_gives_no_traceback(tmp_path):
    row = pd.DataFrame({"test": [0.2], "cost": 0.5, "town": "Ely"})
    refusals = []
    for document in damaged(json.loads((SAMPLES / "rule-v3-bambi.json").read_text())):
        write_document(tmp_path / "rule.json", document)
        try:
            found = sf.load(tmp_path / "rule.json", utility=offers).probabilities(row)
        except (sf.FormatError, sf.InputError) as error:  # The latter is of a changed column.
            refusals.append(error)
        else:
            assert found.to_numpy().sum() == pytest.approx(1)
    assert sum(isinstance(each, sf.FormatError) for each in refusals) > 100
