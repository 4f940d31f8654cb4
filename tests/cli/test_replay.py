from pathlib import Path

import numpy as np
import pandas as pd
import pytest

import subjfair as sf
from tests.cli.results import assert_refused, summary
from tests.documents import assert_keys_of_sample
from tests.online.lending import applicants

X, GOOD = applicants(200, np.random.default_rng(0))
REPLAY = "replay loans.csv --outcome ended --features income,debt --gain 0.8"
REPAID = f"{REPLAY} --positive repaid"


@pytest.fixture(autouse=True)
def _loans(run):
    table = pd.DataFrame(X, columns=["income", "debt"])
    ended, group = np.where(GOOD, "repaid", "unpaid"), np.where(X[:, 0] > 0, "a", "b")
    table.assign(ended=ended, group=group).to_csv("loans.csv", index=False)


def test_it_gives_the_librarys_figures(run):
    options = "--past 50 --delay 3 --sensitive group --try-fade 0.01 --out made.csv --plot p.svg"
    found = summary(run(f"{REPAID} {options} --json"))
    (policy := sf.RegressionRatchet(0.8, horizon=150)).learn(X[:50], GOOD[:50])
    direct = sf.replay(policy, X[50:], GOOD[50:], delay=3, rng=0)
    assert found["summary"]["policy"] == pytest.approx(direct.summary.loc["policy"].to_dict())
    made = pd.read_csv("made.csv")
    assert made.row.tolist() == [*range(51, 201)]
    assert made.policy.tolist() == pytest.approx(direct.decisions.policy.tolist())
    assert "<svg" in Path("p.svg").read_text()
    assert_keys_of_sample(found, "replay-v1.json")


def test_stakes_may_be_columns(run):
    gain = np.exp(X[:, 1])
    pd.read_csv("loans.csv").assign(margin=gain).to_csv("loans.csv", index=False)
    command = REPAID.replace("--gain 0.8", "--loss 2") + " --gain"
    found = summary(run(f"{command} margin --past 50 --json"))
    policy = sf.RegressionRatchet(7, 2, horizon=150)
    policy.learn(X[:50], GOOD[:50], gain=gain[:50])
    direct = sf.replay(policy, X[50:], GOOD[50:], gain=gain[50:], rng=0)
    assert found["summary"]["policy"] == pytest.approx(direct.summary.loc["policy"].to_dict())
    assert_refused(run, f"{command} debt", "'debt'")
    assert_refused(run, f"{command} margn", "margn")


def test_the_text_has_the_verdict_the_assumption_and_the_costs(run):
    text = " ".join(run(f"{REPAID} --try-lipschitz 0.5 --standardise").stdout.split())
    for part in (
        "All 200 decisions are fair",
        "everyone who applied",
        "promise costs",
    ):
        assert part in text


@pytest.mark.parametrize(
    ("line", "message"),
    [
        (REPLAY, "--positive"),
        (f"{REPAID} --past 200", "leaves none"),
        (f"{REPAID} --features group", "'group'"),
        (f"{REPAID} --fade -1", "--fade"),
        (f"{REPAID} --plot p.doc", ".png"),
        (f"{REPAID} --out loans.csv", "loans.csv"),
    ],
)
def test_bad_input_is_refused(run, line, message):
    assert_refused(run, line, message)


@pytest.mark.parametrize("column", ["debt", "ended"])
def test_a_blank_is_refused_with_its_case(run, column):
    table = pd.read_csv("loans.csv")
    table.loc[136, column] = None
    table.to_csv("loans.csv", index=False)
    assert_refused(run, REPAID, f"{column!r} is blank in 1 row (first in case 137")


def test_a_caveat_is_printed_once(run):
    table = pd.read_csv("loans.csv")
    table.assign(income=1000 * table["income"]).to_csv("loans.csv", index=False)
    printed = run(f"{REPAID} --past 100").output
    assert " ".join(printed.split()).count("scale the features") == 1
