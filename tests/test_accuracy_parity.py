"""Accuracy parity is one entry of `CRITERIA`, and works wherever a criterion is taken."""

import json

import numpy as np
import pandas as pd
import pytest
from scipy import stats
from typer.testing import CliRunner

import subjfair as sf
from subjfair.cli import app

pytestmark = pytest.mark.filterwarnings("ignore::subjfair.SubjfairWarning")

NAME = "accuracy_parity"
GAP = sf.Gap(NAME, 0.1)
SCORES = np.arange(8)
# P(repaid | score, group). The score says much more in group a, so a cut-off is right more often.
REPAYS = np.array([np.linspace(0.02, 0.98, 8) ** 2, np.linspace(0.3, 0.6, 8)])
REPAYS[0] /= REPAYS[0] + REPAYS[0][::-1]


def people(n, seed=0):
    rng = np.random.default_rng(seed)
    group = rng.integers(2, size=n)
    score = rng.choice(SCORES, n)
    repaid = (rng.random(n) < REPAYS[group, score]).astype(int)
    table = {"group": np.array(["a", "b"])[group], "score": score, "repaid": repaid}
    return pd.DataFrame(table).assign(old=(score >= 4) * 1, new=(score >= 1) * 1)


def true_accuracy(selected):
    """Return each group's, given the probability of selection at each score."""
    return (selected * REPAYS + (1 - selected) * (1 - REPAYS)).mean(axis=1)


def true_gap(rule):
    every = pd.DataFrame({"score": np.tile(SCORES, 2), "group": np.repeat(["a", "b"], 8)})
    selected = rule.probabilities(every[["score"]], every["group"])[1].to_numpy()
    return np.ptp(true_accuracy(selected.reshape(2, 8)))


CASES = people(6000)
NAMED = {"sensitive_features": "group", "data": CASES}
SEEN = (CASES["old"] == CASES["repaid"]).groupby(CASES["group"]).mean()


def test_an_audit_compares_the_shares_of_right_decisions():
    result = sf.audit("repaid", "old", promises=[GAP, sf.Ratio(NAME, 0.5)], rng=0, **NAMED)
    assert result.gaps["observed"].tolist() == pytest.approx([np.ptp(SEEN), SEEN["b"] / SEEN["a"]])
    assert result.gaps["verdict"].tolist() == ["exceeds", "within"]
    by_group = result.by_group.xs("accuracy", level="metric")["observed"]
    assert by_group.tolist() == pytest.approx(SEEN.tolist())
    assert result.reasons.loc[NAME, "group"] == "b"


@pytest.mark.parametrize("option", ["strata", "clusters", "sample_weight"])
def test_an_option_that_changes_nothing_leaves_the_gap(option):
    neutral = np.arange(len(CASES)) if option == "clusters" else np.ones(len(CASES))
    result = sf.audit("repaid", "old", promises=GAP, rng=0, **NAMED, **{option: neutral})
    assert result.gaps.loc[NAME, "observed"] == pytest.approx(np.ptp(SEEN))


@pytest.mark.slow
def test_an_audits_bounds_miss_as_often_as_they_say():
    truth = np.ptp(true_accuracy(SCORES >= 4))
    runs = 200
    misses = np.zeros(2)
    for seed in range(runs):
        given = {"sensitive_features": "group", "data": people(400, seed), "rng": 0}
        gap = sf.audit("repaid", "old", promises=GAP, credibility=0.8, **given).gaps.loc[NAME]
        misses += gap["lower"] > truth, gap["upper"] < truth
    assert misses.max() <= stats.binom.ppf(0.9995, runs, 0.2)


def test_unknown_outcomes_may_all_have_been_right_or_all_wrong():
    table = people(200_000)
    table["repaid"] = table["repaid"].mask(table["score"] == 0)
    given = {"sensitive_features": "group", "data": table, "missing_outcomes": "unknown"}
    gap = sf.audit("repaid", "old", promises=GAP, rng=0, **given).gaps.loc[NAME]
    right = (table["old"] == table["repaid"]).groupby(table["group"]).mean()
    assert gap["lower"] == pytest.approx(np.ptp(right) - 1 / 8, abs=0.015)
    assert gap["upper"] == pytest.approx(np.ptp(right) + 1 / 8, abs=0.015)


def test_scores_are_audited_at_every_cut_off():
    result = sf.audit_scores("repaid", "score", promises=GAP, **NAMED)
    assert result.gaps.loc[NAME, "verdict"] == "exceeds"
    at = result.at(SCORES[1:].tolist()).loc[NAME]
    truth = [np.ptp(true_accuracy(cutoff <= SCORES)) for cutoff in SCORES[1:]]
    assert ((at["lower"] - 0.01 <= truth) & (truth <= at["upper"] + 0.01)).all()
    assert at["observed"].iloc[3] == pytest.approx(np.ptp(SEEN))


def test_models_are_compared_and_batches_monitored():
    found = sf.compare("repaid", ["old", "new"], promises=GAP, rng=0, **NAMED)
    assert found.audits["old"].gaps.loc[NAME, "observed"] == pytest.approx(np.ptp(SEEN))
    assert found.changes["verdict"].tolist() == ["fairer"]
    monitor = sf.Monitor(GAP).update("repaid", "old", **NAMED)
    assert monitor.history["observed"].tolist() == pytest.approx([np.ptp(SEEN)])
    assert monitor.verdict == "exceeds"


def test_a_rule_is_evaluated_on_rows_and_in_a_belief():
    belief = sf.DirichletNetwork().fit("score", "repaid", "group", data=CASES)
    rule = sf.bayes_rule(belief)
    on_rows = {"belief": CASES, "y_true": "repaid", "sensitive_features": "group"}
    for given in (on_rows, {"belief": belief}):
        mean = sf.evaluate(rule, criteria=NAME, rng=0, **given).gaps.loc[NAME, "mean"]
        assert mean == pytest.approx(true_gap(rule), abs=0.045)


def belief_of(cases):
    return sf.DirichletNetwork().fit("score", "repaid", "group", data=cases)


def classifier(cases, **options):
    model = sf.FairClassifier(promises=GAP, random_state=0, **options)
    return model.fit(cases[["score"]], cases["repaid"], sensitive_features=cases["group"]).rule_


def cutoffs(cases, promises=GAP, **options):
    given = {"sensitive_features": "group", "data": cases, "promises": promises}
    return sf.cutoff_rule("score", "repaid", **given, **options)


RULES = {
    "table": lambda cases: sf.certified_rule(belief_of(cases), promises=GAP),
    "trusted": lambda cases: sf.certified_rule(belief_of(cases), promises=GAP, trust_model=True),
    "lottery": classifier,
    "aware lottery": lambda cases: classifier(cases, group_aware=True),
    "learned cut-offs": lambda cases: classifier(cases, randomized=False, group_aware=True),
    "theorem": lambda cases: cutoffs(cases, group_aware=True, exact=True),
    "posterior": lambda cases: cutoffs(cases, group_aware=True, exact=False),
}


@pytest.mark.slow
@pytest.mark.parametrize("kind", RULES)
def test_every_kind_of_rule_keeps_the_promise_and_is_of_use(kind, tmp_path):
    assert np.ptp(true_accuracy(SCORES >= 4)) > 0.25
    RULES[kind](people(20_000)).save(tmp_path / "rule.json")
    rule = sf.load(tmp_path / "rule.json")
    assert rule.certificate.promises == (GAP,)
    assert true_gap(rule) < 0.1 + 0.02  # two standard errors past the bound
    assert rule.certificate.utility > 0.56  # No constant rule reaches 0.53.


@pytest.mark.parametrize("exact", [True, False])
def test_a_constant_rule_is_not_taken_to_keep_it(exact):
    rng = np.random.default_rng(0)
    group = rng.choice(["a", "b"], 2000)
    repaid = rng.random(2000) < np.where(group == "a", 0.95, 0.6)
    table = pd.DataFrame({"group": group, "repaid": repaid * 1, "score": 1.0})
    with pytest.raises(sf.NoRuleError):
        cutoffs(table, exact=exact)


def test_what_has_no_method_is_refused():
    with pytest.raises(sf.InputError, match="outcome"):
        sf.audit(None, "old", promises=GAP, **NAMED)
    with pytest.raises(sf.InputError) as refused:
        sf.certified_rule(belief_of(CASES), promises=[GAP, sf.Share(at_most=0.2)])
    assert refused.value.code == "no_method"
    with pytest.raises(sf.InputError) as refused:
        cutoffs(CASES.assign(repaid=CASES["repaid"][::2]), missing_outcomes="at_random")
    assert refused.value.code == "no_method"


def test_a_mistake_is_never_counted_as_right(tmp_path):
    belief = belief_of(CASES.assign(repaid=1 - CASES["repaid"]))  # Now 1 is a default.
    utility = pd.DataFrame({"lend": [1, -2], "refuse": [0, 0]})
    options = {"promises": sf.Ratio(NAME, 0.75), "selected": "lend"}
    with pytest.raises(sf.InputError) as refused:
        sf.certified_rule(belief, utility, **options)
    assert refused.value.argument == "positive"
    rule = sf.certified_rule(belief, utility, positive=0, **options)
    accuracy = true_accuracy(rule.probabilities(SCORES)["lend"].to_numpy())
    assert accuracy.min() / accuracy.max() > 0.75 - 0.03
    sf.write_report(rule, tmp_path / "rule.html", belief=belief, rng=0)


@pytest.mark.slow
def test_the_commands_take_it(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    CASES.to_csv("cases.csv", index=False)

    def run(line):
        shared = f"cases.csv --outcome repaid --sensitive group --criterion {NAME} --json"
        return json.loads(CliRunner().invoke(app, f"{line} {shared}".split()).stdout)

    assert run("audit --decision old")["gaps"][NAME]["observed"] == pytest.approx(np.ptp(SEEN))
    fitted = run("fit --features score --tolerance 0.1 --out rule.json --report rule.html")
    assert fitted["certificate"]["gaps"][NAME]["bound"] <= 0.1
