"""A survey weight is one sampled person, and a count is many."""

import re
from pathlib import Path

import numpy as np
import pandas as pd
import pytest
from scipy.stats import beta, binom

import subjfair as sf
from subjfair.storage.parts import opened_assumptions, saved_assumptions
from subjfair.tables.assumptions import CODES, OUTCOMES, Assumptions, refuted

PARITY = sf.Gap("demographic_parity", 0.05)
TABLE = pd.DataFrame({"group": list("aabb"), "hired": [0, 1] * 2, "n": [5000, 5000, 5100, 4900]})


def audit(data, **options):
    given = {"sensitive_features": "group", "promises": PARITY, "rng": 0}
    return sf.audit(None, "hired", data=data, **given, **options)


def survey(seed, gap=0.0, n=500):
    rng = np.random.default_rng(seed)
    group = rng.integers(2, size=n)
    hired = rng.random(n) < 0.5 + gap * group
    return pd.DataFrame({"group": group, "hired": 1 * hired, "w": rng.integers(50, 151, n)})


@pytest.mark.parametrize("weight", [0.001, 1, 100, 2.5])
def test_equal_weights_of_any_size_change_nothing(weight):
    rows = survey(0).assign(w=weight)
    pd.testing.assert_frame_equal(audit(rows, sample_weight="w").gaps, audit(rows).gaps)


def test_unequal_weights_are_worth_kishs_effective_size():
    rows = survey(0).assign(hired=lambda rows: 1 * (rows.index == 0))
    own = rows[rows["group"] != rows["group"][0]]
    size = own["w"].sum() ** 2 / (own["w"] ** 2).sum()
    rate = audit(rows, sample_weight="w").by_group.loc[(own["group"].iloc[0], "selection_rate")]
    assert rate["upper"] == pytest.approx(beta.ppf(0.975, 1, size + 1))


@pytest.mark.slow
def test_whole_survey_weights_seldom_clear_a_true_gap():
    runs = 60
    results = (audit(survey(seed, gap=0.055), sample_weight="w") for seed in range(runs))
    cleared = sum(result.gaps["verdict"].item() == "within" for result in results)
    assert cleared <= binom.ppf(1 - 1e-4, runs, 0.05)


def test_a_large_honest_survey_is_cleared():
    assert audit(survey(0, n=40_000), sample_weight="w").gaps["verdict"].item() == "within"


def test_a_table_of_counts_is_refused_as_weights_and_cleared_as_counts():
    with pytest.raises(sf.InputError) as refused:
        audit(TABLE, sample_weight="n")
    assert refused.value.code == "survey_weights"
    assert audit(TABLE, counts="n").gaps["verdict"].item() == "within"
    overruled = audit(TABLE, sample_weight="n", assume=["survey_weights"])
    assert overruled.gaps["verdict"].item() == "undecided"
    assert overruled.assumptions.overruled == ("survey_weights",)


@pytest.mark.parametrize("certain", [0, 100])
def test_probabilities_of_groups_are_refused_as_weights(certain):
    rows, chance = survey(0), np.random.default_rng(1).random(500)
    chance[:certain] = 1
    both = pd.concat([rows.assign(group=0, w=chance), rows.assign(group=1, w=1 - chance)])
    with pytest.raises(sf.InputError) as refused:
        audit(both, sample_weight="w")
    assert refused.value.code == "survey_weights"


def test_weights_that_are_scaled_to_add_up_to_one_are_weights():
    rows = survey(0)
    scaled = rows.assign(w=rows["w"] / rows["w"].sum())
    pd.testing.assert_frame_equal(
        audit(scaled, sample_weight="w").gaps, audit(rows, sample_weight="w").gaps
    )


@pytest.mark.parametrize(
    ("options", "argument"),
    [
        ({"counts": TABLE["n"] / 7}, "counts"),
        ({"counts": "n", "sample_weight": "n"}, "counts"),
        ({"counts": "n", "assume": ["no such code"]}, "assume"),
        ({"counts": "n", "assume": ["chains_converged"]}, "assume"),
    ],
)
def test_what_is_ambiguous_is_refused(options, argument):
    with pytest.raises(sf.InputError) as refused:
        audit(TABLE, **options)
    assert refused.value.argument == argument


def test_a_refuted_assumption_withholds_only_what_rests_on_it():
    signs = [refuted("outcomes_observed", "A sign.", topics=[OUTCOMES])]
    found = Assumptions().plus(signs)
    assert found.withhold("within", sf.Gap("equalized_odds").topics) == "undecided"
    assert found.withhold("exceeds", sf.Gap("predictive_parity").topics) == "undecided"
    assert found.withhold("within", sf.Ratio().topics) == "within"
    with pytest.raises(sf.InputError) as refused:
        found.require(sf.Gap("equal_opportunity").topics)
    assert refused.value.code == "outcomes_observed"
    overruled = Assumptions.given("outcomes_observed").plus(signs)
    assert overruled.withhold("within", sf.Gap().topics) == "within"
    assert opened_assumptions(saved_assumptions(overruled)) == overruled


def test_the_manual_lists_every_code_and_which_cannot_be_overruled():
    page = (Path(__file__).parents[2] / "docs" / "assumptions.md").read_text(encoding="utf-8")
    listed = re.findall(r"^\| `(\w+)`( †)? \|", page.partition("## Codes")[2], re.M)
    assert {code: not mark for code, mark in listed} == {
        code: meaning.can_overrule for code, meaning in CODES.items()
    }
